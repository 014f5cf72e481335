"""The estimate's stand-ins for a table or for texts, made in that form."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pgdl.inputs.data.training_set import WORD, InMemory, Table, Texts
from pgdl.inputs.models.classifier import Classifier
from pgdl_measures.exam import PARENTS, SAMPLES, Exam, flat_exam, text_exam
from pgdl_measures.perturbations import KEPT_FLOATS, Lazy
from pgdl_measures.probe import named_rng
from pgdl_measures.stand_ins import Crossing, crossed

MOST_LEVELS = 100  # of a category, that the yardstick tells apart
_SPACED_WORD = re.compile(rf"({WORD.pattern}) ?")


def has_own_stand_ins(classifier: Classifier) -> bool:
    """A table's rows may also be images or token ids, which only the network can tell."""
    data = classifier.data
    if not (isinstance(data, Table) and classifier.takes_arrays):
        return isinstance(data, Table | Texts)
    is_from_texts = data.origin is not None and isinstance(data.origin[0], Texts)
    probe = classifier.probe
    return is_from_texts or not (probe.reads_words or len(probe.input_shape) == 3)


def own_exam(classifier: Classifier) -> Exam:
    """Its stand-ins are made before any `preprocess`, and so are the same for every model."""
    data = classifier.data
    assert isinstance(data, InMemory)
    source, function = data.origin or (data, lambda x: x)
    prose = _prose_read(source, lambda x: classifier.guesses(function(x)), classifier.seed)
    key = classifier.seed, classifier.numbers, prose
    exam = source.kept(("exam", bool(prose)), key, lambda: _exam(source, *key))
    return exam if source is data else data.kept("exam", key, lambda: _through(function, exam))


def _exam(data: InMemory, seed: int, numbers: tuple[int, ...], prose: list[int]) -> Exam:
    parents, codes = data.sample(PARENTS, seed)
    y = np.array(numbers)[codes]
    if isinstance(data, Texts):
        return text_exam(list(parents), y, _texts_like(parents, y))
    if prose:
        stand_ins = parents.copy()
        for place in prose:
            stand_ins.isetitem(place, _texts_like(parents.iloc[:, place], y))
        return text_exam(pd.util.hash_pandas_object(parents, index=False).tolist(), y, stand_ins)
    assert isinstance(data, Table)
    rng = named_rng(seed, "estimated_gap")
    if sparse.issparse(parents):
        return flat_exam(parents, y, rng, SAMPLES, _crossed_matrix)
    cross = _crossed_frame if isinstance(parents, pd.DataFrame) else crossed
    return flat_exam(parents, y, rng, SAMPLES, cross, _encoder(parents, data.word_columns))


def _through(function: Callable[[Any], Any], exam: Exam) -> Exam:
    def prepared(x: Any) -> Any:
        return Lazy(x.shape, lambda rows: function(x[rows])) if isinstance(x, Lazy) else function(x)

    return exam._replace(
        generations=[g._replace(inputs=prepared(g.inputs)) for g in exam.generations]
    )


def _prose_read(data: InMemory, guess: Callable[[Any], np.ndarray], seed: int) -> list[int]:
    """A table's columns of sentences, if the model's guesses depend on them."""
    if not (prose := data.prose_columns if isinstance(data, Table) else []):
        return []
    rows = data.sample(256, seed)[0]
    swapped = rows.copy()
    for place in prose:
        swapped.isetitem(place, rows.iloc[::-1, place].array)
    return prose if np.mean(guess(rows) != guess(swapped)) > 0.02 else []


def _crossed_frame(frame: pd.DataFrame, crossing: Crossing) -> Any:
    places, width = np.arange(len(crossing.sources)), frame.shape[1]

    def make(rows: slice) -> pd.DataFrame:
        columns = (
            c.array.take(crossing.donors(places[rows], j)) for j, (_, c) in enumerate(frame.items())
        )
        typed = (pd.Series(c, dtype=kind) for c, kind in zip(columns, frame.dtypes, strict=True))
        return pd.concat(typed, axis=1).set_axis(frame.columns, axis=1)

    is_small = len(places) * width <= KEPT_FLOATS
    return make(slice(None)) if is_small else Lazy((len(places), width), make)


def _crossed_matrix(matrix: Any, crossing: Crossing) -> Any:
    def given_by(choice: int) -> Any:
        part = matrix[crossing.sources[:, choice]].tocoo()
        part.data *= crossing.choices(part.row, part.col) == choice
        return part.tocsr()

    # A sum keeps no zeros, which XGBoost would read otherwise than entries that are absent.
    return sum(map(given_by, range(1, crossing.sources.shape[1])), given_by(0))


def _encoder(parents: Any, words: list[int]) -> Callable[[Any], np.ndarray]:
    """For the yardstick: numbers with their blanks filled and marked, and a mark for each level."""
    frame = pd.DataFrame(parents)
    categories = sorted({*words, *np.flatnonzero(frame.dtypes == "category")})
    quantities = sorted(set(range(frame.shape[1])) - set(categories))
    counts = {place: frame.iloc[:, place].map(str).value_counts() for place in categories}
    levels = {p: sorted(c.index[c > 1][:MOST_LEVELS]) for p, c in counts.items()}

    def numbers(rows: pd.DataFrame) -> np.ndarray:
        x = rows.iloc[:, quantities].to_numpy(np.float32, na_value=np.nan)
        return np.where(np.isfinite(x), x, np.nan)

    known = pd.DataFrame(numbers(frame))
    means, has_blanks = known.mean().fillna(0).to_numpy(np.float32), known.isna().any().to_numpy()

    def encode(x: Any) -> np.ndarray:
        rows = pd.DataFrame(x)
        found = numbers(rows)
        marks = [
            rows.iloc[:, p].map(str).to_numpy(object)[:, None]
            == np.array(levels[p] or [""], object)
            for p in levels
        ]
        filled = np.where(np.isnan(found), means, found)
        return np.ascontiguousarray(np.hstack([filled, np.isnan(found[:, has_blanks]), *marks]))

    return encode


def _texts_like(texts: Any, y: np.ndarray) -> Any:
    """Each text, or pair of them, without the words that no classmate has."""

    def parts(text: Any) -> tuple[str, ...]:
        return text if isinstance(text, tuple) else (text,) if isinstance(text, str) else ()

    words = (set(map(str.casefold, WORD.findall(" ".join(parts(text))))) for text in texts)
    uses = Counter((word, label) for each, label in zip(words, y, strict=True) for word in each)

    def shared(text: Any, label: int) -> Any:
        if not isinstance(text, str):  # a pair, or a blank
            return tuple(shared(part, label) for part in text) if parts(text) else text
        kept = _SPACED_WORD.sub(lambda word: word[0] * (uses[word[1].casefold(), label] > 1), text)
        return kept.rstrip(" ") or "."  # a model need not take an empty text

    found = list(map(shared, texts, y))
    if isinstance(texts, pd.Series):
        return pd.Series(
            found, texts.index, texts.dtype if texts.dtype != "category" else None, texts.name
        )
    return np.array(found, texts.dtype) if isinstance(texts, np.ndarray) else found
