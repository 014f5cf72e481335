"""The forms that a training set takes. Each knows its classes, and how to take rows."""

import contextlib
import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from scipy import sparse

from pgdl.contract.errors import PgdlError, listing
from pgdl.inputs.data.arrays import Drawn, as_inputs, sampled_rows
from pgdl.inputs.data.labels import Labels
from pgdl.support.cells import name_key
from pgdl.support.notes import note, remark
from pgdl_measures.examples import Examples

T = TypeVar("T")
_LETTER_WORDS = "[\u0e00-\u0e7f\u2e80-\u9fff]"  # of scripts that put no spaces between words
WORD = re.compile(rf"{_LETTER_WORDS}|(?:(?!{_LETTER_WORDS})\w)+")
_TEXT_COLUMNS = (
    *(("text", "text_pair"), ("text_a", "text_b"), ("sentence1", "sentence2"), ("0", "1")),
    *(("premise", "hypothesis"), ("question1", "question2"), ("text",), ("sentence",)),
)


class TrainingSet:
    def __init__(self) -> None:
        self._cache: dict[Any, tuple[Any, Any]] = {}

    def cached(self, what: Any, key: Any, make: Callable[[], T]) -> T:
        """What is derived from the data, made again only for a model that has another key."""
        if what not in self._cache or self._cache[what][0] != key:
            self._cache.pop(what, None)  # first, so that the two are never in memory together
            self._cache[what] = key, make()
        found: T = self._cache[what][1]
        return found

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_cache": {}}


class Streamed(TrainingSet):
    """Numbers from a loader, a task or a tokenizer, whose classes are already numbered."""

    def __init__(self, examples: Examples, seed: int) -> None:
        super().__init__()
        self.examples, self._seed = examples, seed
        examples.sample(2, seed)  # now, so that a fault in the data is not blamed on each model

    def as_sample(self, size: int) -> "InMemory":
        """Its classes are all the numbers up to the largest."""
        x, y = self.examples.sample(size, self._seed)
        return in_memory(x, Labels(list(range(y.max() + 1)), y))

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "examples": Drawn(self.examples, self._seed)}


class InMemory(TrainingSet):
    """Examples that can be taken by position. Those that are no table and no texts are arrays."""

    def __init__(self, inputs: Any, labels: Labels) -> None:
        super().__init__()
        self.inputs, self.labels = inputs, labels
        self.as_given = inputs  # as the user gave them, which may be a tensor or a list
        self.origin: Origin | None = None
        self.unprepared: tuple[InMemory, Any] | None = None  # the user's set and `preprocess`

    def sample(self, size: int, seed: int) -> tuple[Any, np.ndarray]:
        """Inputs in their own form, and their classes' places in `labels.classes`."""
        rows = sampled_rows(len(self.labels.codes), size, seed)
        return take(self.inputs, rows), self.labels.codes[rows]


class Origin(NamedTuple):
    """What a set was preprocessed from, if new rows can be sent the same way."""

    data: InMemory
    preprocess: Callable[[Any], Any]


class Texts(InMemory):
    """Strings, or pairs of them."""


class Table(InMemory):
    """A DataFrame, a sparse matrix or an array of two axes."""

    def __init__(
        self,
        inputs: Any,
        labels: Labels,
        where: str = "data",
        faults: Mapping[str, PgdlError] | None = None,
    ) -> None:
        """Only a file has `faults`: why any of its columns with numbers had to stay words."""
        super().__init__(inputs, labels)
        self.where, self.faults = where, faults or {}
        self.is_from_file = faults is not None  # so the columns' types are only the kit's reading

    @cached_property
    def word_columns(self) -> list[int]:
        """The places of a frame's columns that do not hold numbers, or True and False."""
        columns = self.inputs.items() if isinstance(self.inputs, pd.DataFrame) else ()
        return [p for p, (name, c) in enumerate(columns) if name in self.faults or _has_words(c)]

    @cached_property
    def prose_columns(self) -> list[int]:
        return [place for place in self.word_columns if is_prose(self.inputs.iloc[:, place])]

    def number_columns(self, suits: Callable[[list[int]], bool]) -> list[int]:
        """A frame's inputs for a model of arrays. True and False count if that width `suits` it."""
        if self.faults:
            raise next(iter(self.faults.values()))
        names = self.inputs.columns
        places = sorted(set(range(len(names))) - set(self.word_columns))
        if not places:
            raise PgdlError(
                f"{self.where}: has no numeric columns. Give preprocess=, to make some."
            )
        if words := list(names[self.word_columns]):
            remark(f"{self.where}: {words} hold no numbers, so they are not inputs.")
        flags = sorted(set(places) & set(np.flatnonzero(self.inputs.dtypes == "bool")))
        rest = sorted(set(places) - set(flags))
        if not flags or not rest or suits(places):
            return places
        note(
            f"{self.where}: the True/False columns {listing(names[flags])} are not inputs. "
            "Write them as 0 and 1 if they should be."
        )
        return rest

    def require_filled(self, places: Sequence[int]) -> None:
        frame = self.inputs.iloc[:, places]
        blanks = frame.isna() | frame.isin([np.inf, -np.inf])
        if blanks.any(axis=None):
            place = f"{blanks.index.name or 'row'} {blanks.any(axis=1).idxmax()}"
            raise PgdlError(
                f"{self.where}: the columns {listing(blanks.columns[blanks.any()])} have blanks "
                f"or infinities, first in {place}. "
                "Give the preprocess= that filled them for training, or the scikit-learn object."
            )

    def texts(self) -> Texts:
        """A frame's column of texts, or its two columns of pairs."""
        names = self.inputs.columns
        keys = {name_key(str(name)): name for name in names}
        known = next((each for each in _TEXT_COLUMNS if keys.keys() >= set(each)), None)
        words = list(names[self.word_columns])
        if not known and len(words) != 1:
            raise PgdlError(
                f"{self.where}: expected one column of texts, found {words}. Name it 'text', and "
                "the second of a pair 'text_pair'."
            )
        chosen = [keys[key] for key in known] if known else words
        if others := [name for name in words if name not in chosen]:
            note(
                f"the texts are in {listing(chosen)}, and {listing(others)} went unread. Name the "
                "second of a pair 'text_pair', or leave the others out with drop= (--drop)."
            )

        def make() -> Texts:
            columns = [_require_texts(self.inputs[name], self.where).astype(str) for name in chosen]
            return Texts(
                list(zip(*columns, strict=True) if chosen[1:] else columns[0]), self.labels
            )

        return self.cached("texts", None, make)


def in_memory(
    x: Any, labels: Labels, where: str = "data", awaits_preprocess: bool = False
) -> InMemory:
    """The form that suits `x`. If it `awaits_preprocess`, it may be anything."""
    try:
        inputs = kept_form(x, where)
    except PgdlError:
        if awaits_preprocess:
            return InMemory(x, labels)
        raise
    if size_of(inputs) != len(labels.codes):
        counts = f"{size_of(inputs)} inputs and {len(labels.codes)} labels"
        raise PgdlError(f"{where}: found {counts}. Give one for each.")
    data: InMemory = {1: Texts, 2: Table}.get(getattr(inputs, "ndim", 1), InMemory)(inputs, labels)
    data.as_given = x
    return data


def take(inputs: Any, rows: Any) -> Any:
    """Some rows by their positions, in the same form."""
    if isinstance(inputs, list | tuple):
        return inputs[rows] if isinstance(rows, slice) else [inputs[row] for row in rows]
    return getattr(inputs, "iloc", inputs)[rows]


def size_of(inputs: Any) -> int:
    return int(inputs.shape[0]) if hasattr(inputs, "shape") else len(inputs)


def kept_form(x: Any, where: str) -> Any:
    """A frame, a sparse matrix and strings stay what they are. Anything else becomes an array."""
    if isinstance(x, pd.DataFrame) or sparse.issparse(x):
        return x.tocsr() if sparse.issparse(x) else x
    is_listed = isinstance(x, list | tuple) or getattr(x, "ndim", 0) in (1, 2)
    first = next(iter(x), None) if is_listed else None
    if isinstance(first, str):
        _require_texts(pd.Series(x), where)
        return x
    if isinstance(first, list | tuple | np.ndarray) and any(isinstance(v, str) for v in first):
        return pd.DataFrame(list(x)).infer_objects()
    return as_inputs(x, where)


def is_prose(texts: Any) -> bool:
    """Whether they are sentences, and not categories, names or paths."""
    first = [text for text in itertools.islice(texts, 1000) if isinstance(text, str)]
    spaced = (text for text in first if re.search(rf"\s|{_LETTER_WORDS}", text))
    sentences = {text for text in spaced if sum(not w.isdigit() for w in WORD.findall(text)) > 2}
    return 2 * len(sentences) > len(first)


def _require_texts(texts: pd.Series, where: str) -> pd.Series:
    if texts.isna().any():
        place = f"{texts.index.name or 'row'} {texts.isna().idxmax()}"
        raise PgdlError(f"{where}: the text in {place} is blank. Fill it in, or drop that row.")
    return texts


def _has_words(column: pd.Series) -> bool:
    with contextlib.suppress(ValueError, TypeError):
        if not pd.api.types.is_numeric_dtype(column):
            column.dropna().astype(object).astype(np.float32)
        return bool(column.isna().all())
    return True
