"""The estimate's stand-ins for a table, made in that form, and each model's exam."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pgdl.inputs.data.labels import Numbers
from pgdl.inputs.data.training_set import InMemory, Table, Texts
from pgdl.inputs.models.classifier import Classifier
from pgdl.ranking.text_stand_ins import text_exam, without_own_words
from pgdl_measures.exam import PARENTS, SAMPLES, Exam, flat_exam, judged_by, unjudged_exam
from pgdl_measures.perturbations import KEPT_FLOATS, Lazy
from pgdl_measures.probe import named_rng
from pgdl_measures.stand_ins import Crossing, crossed
from pgdl_measures.yardstick import best_yardstick

MOST_LEVELS = 100  # of a category, that the yardstick tells apart


def is_table_or_texts(classifier: Classifier) -> bool:
    """A table's rows may also be images or token ids, which only a network can tell."""
    data = classifier.data
    if isinstance(data, Table) and classifier.takes_arrays:
        is_from_texts = data.origin is not None and isinstance(data.origin.data, Texts)
        probe = classifier.probe
        return is_from_texts or not (probe.reads_words or len(probe.input_shape) == 3)
    return isinstance(data, Table | Texts)


def exam_in_form(classifier: Classifier) -> Exam:
    """The stand-ins are made before any `preprocess`, and so are the same for every model.

    But the yardstick must see what the model sees, or a column that it ignores would mislead.
    """
    data, seed, numbers = classifier.data, classifier.seed, classifier.class_numbers
    assert isinstance(data, InMemory)
    source, preprocess = data.origin or (data, lambda x: x)
    common = source.cached("exam", (seed, numbers), lambda: _common_exam(source, seed, numbers))
    reads_prose = _reads_prose(source, lambda x: classifier.guesses(preprocess(x)), seed)
    columns = sorted(classifier.columns_read)

    def adapted() -> Exam:
        exam = common
        if reads_prose:  # which the yardstick cannot read
            count, (first, _) = len(exam.labels), exam.generations
            exam = unjudged_exam(range(count), exam.labels, first.inputs[:count])
        if source is not data:
            exam = _preprocessed(exam, preprocess)
        if not (exam.yardstick and isinstance(data, Table) and isinstance(source, Table)):
            return exam
        if source is data and len(columns) in (0, data.inputs.shape[1]):
            return exam
        parents = data.sample(PARENTS, seed)[0]
        as_numbers = encoder(parents, data.word_columns, columns)
        x = as_numbers(parents)
        return judged_by(
            best_yardstick(x, exam.labels), x, exam.labels, exam.generations, as_numbers
        )

    return data.cached("model's exam", (seed, numbers, reads_prose, columns), adapted)


def _common_exam(data: InMemory, seed: int, numbers: Numbers) -> Exam:
    parents, codes = data.sample(PARENTS, seed)
    y, rng = np.array(numbers)[codes], named_rng(seed, "estimated_gap")
    if not isinstance(data, Table):
        return text_exam(parents, y, rng)
    cross: Any = _crossed_matrix if sparse.issparse(parents) else crossed
    if isinstance(parents, pd.DataFrame):
        prose = {p: without_own_words(parents.iloc[:, p], y) for p in data.prose_columns}
        cross = functools.partial(_crossed_frame, prose=prose)
    return flat_exam(parents, y, rng, SAMPLES, cross, encoder(parents, data.word_columns))


def _preprocessed(exam: Exam, preprocess: Callable[[Any], Any]) -> Exam:
    def done(x: Any) -> Any:
        return Lazy(x.shape, lambda at: preprocess(x[at])) if isinstance(x, Lazy) else preprocess(x)

    return exam._replace(generations=[g._replace(inputs=done(g.inputs)) for g in exam.generations])


def _reads_prose(data: InMemory, guess: Callable[[Any], np.ndarray], seed: int) -> bool:
    """Whether the model's guesses depend on a table's columns of sentences."""
    if not (isinstance(data, Table) and data.prose_columns):
        return False
    rows = data.sample(256, seed)[0]
    swapped = rows.copy()
    for place in data.prose_columns:
        swapped.isetitem(place, rows.iloc[::-1, place].array)
    return bool(np.mean(guess(rows) != guess(swapped)) > 0.02)


def _crossed_frame(frame: pd.DataFrame, crossing: Crossing, prose: dict[int, pd.Series]) -> Any:
    """A sentence cannot be crossed, so each row keeps its own, as it stands in `prose`."""
    places, width = np.arange(len(crossing.sources)), frame.shape[1]

    def make(rows: slice) -> pd.DataFrame:
        own = crossing.sources[rows, 0]
        columns = (
            prose[j].iloc[own] if j in prose else column.iloc[crossing.donors(places[rows], j)]
            for j, (_, column) in enumerate(frame.items())
        )
        made = pd.concat([column.reset_index(drop=True) for column in columns], axis=1)
        made.columns = frame.columns
        return (
            made.set_axis(frame.index[own]) if isinstance(frame.index, pd.DatetimeIndex) else made
        )

    is_small = len(places) * width <= KEPT_FLOATS
    return make(slice(None)) if is_small else Lazy((len(places), width), make)


def _crossed_matrix(matrix: Any, crossing: Crossing) -> Any:
    def given_by(choice: int) -> Any:
        part = matrix[crossing.sources[:, choice]].tocoo()
        part.data *= crossing.choices(part.row, part.col) == choice
        return part.tocsr()

    # A sum keeps no zeros, which XGBoost would read otherwise than entries that are absent.
    return sum(map(given_by, range(1, crossing.sources.shape[1])), given_by(0))


def encoder(parents: Any, words: list[int], columns: Sequence[int] = ()) -> Callable[[Any], Any]:
    """For the yardstick: numbers with their blanks filled and marked, and a mark for each level."""
    if sparse.issparse(parents):
        return lambda x: x
    frame = pd.DataFrame(parents)
    read = set(columns or range(frame.shape[1]))
    categories = sorted(read & {*words, *np.flatnonzero(frame.dtypes == "category")})
    quantities = sorted(read - set(categories))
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
