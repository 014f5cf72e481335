"""Rows and columns as a data set: an array of two axes, or a DataFrame."""

import contextlib
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pgdl.contract.errors import PgdlError, listing
from pgdl.data.dataset import MOST_SHOWN, Dataset, Function, take
from pgdl.data.ids import as_bytes, hashed
from pgdl.data.labels import meaning
from pgdl.data.texts import Texts, is_prose, require_texts
from pgdl.support.cells import name_key
from pgdl.support.notes import note, remark
from pgdl_measures.estimation.synthetic import Crossing, crossed
from pgdl_measures.estimation.trial import SAMPLES, Trial, flat_trial
from pgdl_measures.perturbations import KEPT_FLOATS, Lazy

MOST_LEVELS = 100  # of a category, that the reference model tells apart
_TEXT_COLUMNS = (
    *(("text", "text_pair"), ("text_a", "text_b"), ("sentence1", "sentence2"), ("0", "1")),
    *(("premise", "hypothesis"), ("question1", "question2"), ("text",), ("sentence",)),
)


class Matrix(Dataset):
    has_own_synthesis = True

    def features(self, rows: np.ndarray, columns: Sequence[int] = ()) -> Function:
        """Numbers with their blanks filled and marked, and a mark for each level of a category."""
        frame = pd.DataFrame(take(self.inputs, rows))
        read = set(columns or range(frame.shape[1]))
        categories = sorted(
            read & {*self.word_columns, *np.flatnonzero(frame.dtypes == "category")}
        )
        quantities = sorted(read - set(categories))
        counts = {place: frame.iloc[:, place].map(str).value_counts() for place in categories}
        levels = {p: sorted(c.index[c > 1][:MOST_LEVELS]) or [""] for p, c in counts.items()}

        def numbers(rows: pd.DataFrame) -> np.ndarray:
            x = rows.iloc[:, quantities].to_numpy(np.float32, na_value=np.nan)
            return np.where(np.isfinite(x), x, np.nan)

        known = pd.DataFrame(numbers(frame))
        means = known.mean().fillna(0).to_numpy(np.float32)
        gaps = known.isna().any().to_numpy()

        def encode(x: Any) -> np.ndarray:
            rows = pd.DataFrame(x)
            fitted_on = numbers(rows)
            marks = [
                rows.iloc[:, p].map(str).to_numpy(object)[:, None] == np.array(levels[p], object)
                for p in levels
            ]
            filled = np.where(np.isnan(fitted_on), means, fitted_on)
            return np.ascontiguousarray(np.hstack([filled, np.isnan(fitted_on[:, gaps]), *marks]))

        return encode

    def trial(self, rows: np.ndarray, y: np.ndarray, rng: np.random.RandomState) -> Trial:
        cross: Any = _crossed if self.columns else crossed
        return flat_trial(take(self.inputs, rows), y, rng, SAMPLES, cross, self.features(rows))


class Frame(Matrix):
    @property
    def columns(self) -> list[Any]:
        return list(self.inputs.columns)

    @cached_property
    def word_columns(self) -> list[int]:
        columns = enumerate(self.inputs.items())
        return [place for place, (name, c) in columns if name in self.faults or _has_words(c)]

    @cached_property
    def prose_columns(self) -> list[int]:
        return [place for place in self.word_columns if is_prose(self.inputs.iloc[:, place])]

    def number_columns(self, suits: Callable[[list[int]], bool]) -> list[int]:
        """True and False count if that width `suits` the model."""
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

    def texts(self, is_wanted: bool) -> Texts | None:
        """Its column of texts, or its two columns of pairs."""
        names = self.inputs.columns
        words = list(names[self.word_columns])
        if not words or not (is_wanted or (len(words) == len(names) and not self.faults)):
            return None
        keys = {name_key(str(name)): name for name in names}
        known = next((usual for usual in _TEXT_COLUMNS if keys.keys() >= set(usual)), None)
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
            parts = [require_texts(self.inputs[name], self.where).astype(str) for name in chosen]
            return Texts(list(zip(*parts, strict=True) if chosen[1:] else parts[0]), self._labels)

        return self.cached("texts", None, make)

    def ids(self) -> list[str]:
        x = self.inputs
        places = sorted(range(x.shape[1]), key=lambda place: name_key(str(x.columns[place])))
        numbers = x.iloc[:, [place for place in places if place not in self.word_columns]]
        words = [_meanings(x.iloc[:, place]) for place in places if place in self.word_columns]
        rows = zip(numbers.to_numpy(np.float32, na_value=np.nan), *words, strict=True)
        return hashed(b"\0".join(map(as_bytes, row)) for row in rows)

    def shown(self, position: int) -> dict[str, Any]:
        return cells_of(self.source if hasattr(self.source, "columns") else self.inputs, position)


def cells_of(frame: pd.DataFrame, position: int) -> dict[str, Any]:
    if frame.shape[1] > MOST_SHOWN:
        return {"position": position}
    cells = ((name, column.iloc[0]) for name, column in frame.iloc[[position]].items())
    return {name: "" if pd.isna(value) is True else str(value) for name, value in cells}


def _crossed(frame: pd.DataFrame, crossing: Crossing) -> Any:
    places = np.arange(len(crossing.sources))
    width = frame.shape[1]

    def make(rows: slice) -> pd.DataFrame:
        columns = (
            c.iloc[crossing.donors(places[rows], j)] for j, (_, c) in enumerate(frame.items())
        )
        made = pd.concat([column.reset_index(drop=True) for column in columns], axis=1)
        made.columns = frame.columns
        own = frame.index[crossing.sources[rows, 0]]
        return made.set_axis(own) if isinstance(own, pd.DatetimeIndex) else made

    is_small = len(places) * width <= KEPT_FLOATS
    return make(slice(None)) if is_small else Lazy((len(places), width), make)


def _meanings(column: pd.Series) -> np.ndarray:
    """So that a frame and its CSV file have the same ids."""
    codes, values = pd.factorize(column.astype(object).map(str))
    values = values.str.removesuffix(" 00:00:00")  # as a CSV file has a date
    return np.asarray(np.array([str(meaning(value)) for value in values], object)[codes])


def _has_words(column: pd.Series) -> bool:
    with contextlib.suppress(ValueError, TypeError):
        if not pd.api.types.is_numeric_dtype(column):
            column.dropna().astype(object).astype(np.float32)
        return bool(column.isna().all())
    return True
