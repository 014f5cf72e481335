"""Predictions from any service, prompt or pipeline, as the votes of some models on a pool."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pgdl.audit.classes import Vocabulary, class_positions, vocabulary_of
from pgdl.audit.known_labels import known_labels
from pgdl.audit.prediction_tables import (
    TableLayout,
    WideTable,
    chosen_models,
    is_table,
    require_models,
    wide_table,
)
from pgdl.audit.sheet import Sheet, apart
from pgdl.audit.surrogate import Votes
from pgdl.contract.errors import PgdlError, listing
from pgdl.data.arrays import as_numpy
from pgdl.data.dataset import Dataset
from pgdl.data.forms import as_pandas, in_memory
from pgdl.data.ids import told_apart
from pgdl.support.cells import find_column, name_key

MOST_ANSWERS = 20  # distinct ones, beyond which most of them must repeat
MOST_TRIES = 300  # sets of columns, from which a sheet's keys may have been made
_NESTED = Mapping, list, np.ndarray


class Predictions(NamedTuple):
    vocabulary: Vocabulary
    votes: Votes
    pool: Dataset
    keyed: Dataset  # the part of the pool's examples that a sheet's keys are made from
    known_labels: dict[int, str]  # by position


def read_predictions(
    given: Any,
    examples: Any,
    layout: TableLayout,
    classes: Sequence[Any] | None,
    renamed: Mapping[Any, Any],
    validation: Any,
    sheet: Path | None,
) -> Predictions:
    """`examples` holds one for each row, unless the `layout` names the columns that do."""
    if isinstance(validation, str) and not Path(validation).is_file():
        layout = layout._replace(labels=validation)
    table = None
    if is_table(given):
        table = wide_table(given, layout)
        given = {name: table.cells[name] for name in table.models}
    elif isinstance(given, Mapping) and not layout.shown:
        require_models(given, layout)
        given = {name: given[name] for name in chosen_models(given, layout)}
    else:
        given = None
    if not given:
        raise PgdlError(
            "predictions: expected a table with a column for each model, or a dict by name."
        )
    _require_one_order([*given.values(), examples])
    vocabulary, votes = _votes(given, classes, renamed)
    size = votes.predictions.shape[1]

    shown = keyed = []
    if table and examples is None:
        shown = [find_column(name, table.cells, "predictions") for name in layout.shown]
        shown = keyed = shown or [*filter(None, [table.id])]
        if sheet:
            keyed = _keyed_columns(table.cells, shown, Sheet(sheet))
        visible = list(dict.fromkeys([*keyed, *shown]))
        examples = table.cells[visible] if visible else table.cells.index.to_frame()
    pool = _pool(pd.DataFrame({"position": range(size)}) if examples is None else examples)
    if len(pool) != size:
        raise PgdlError(f"found {size} predictions and {len(pool)} examples. Give one for each.")
    table = table or WideTable(pd.DataFrame(index=range(size)), [])
    labels = {} if validation is None else known_labels(validation, table, shown, layout)
    return Predictions(vocabulary, votes, pool, _pool(examples[keyed]) if keyed else pool, labels)


def _require_one_order(columns: Sequence[Any]) -> None:
    indexes = [column.index for column in columns if isinstance(column, pd.Series | pd.DataFrame)]
    if any(not index.equals(indexes[0]) and set(index) == set(indexes[0]) for index in indexes):
        raise PgdlError("predictions: the same index comes in different orders. Sort them alike.")


def _pool(examples: Any) -> Dataset:
    pool = in_memory(as_pandas(examples), None, "examples", awaits_preprocess=True)
    if pool.columns:  # a long id is no quantity, and must not be rounded like one
        vars(pool)["word_columns"] = list(range(len(pool.columns)))
    return pool


def _votes(
    given: Mapping[Any, Any], classes: Sequence[Any] | None, renamed: Mapping[Any, Any]
) -> tuple[Vocabulary, Votes]:
    columns = {name: _column(name, as_pandas(own), classes or ()) for name, own in given.items()}
    if len(sizes := {len(codes) for codes, _, _ in columns.values()}) > 1 or 0 in sizes:
        raise PgdlError(
            f"predictions: the models have {listing(sorted(sizes))} rows. Give each the same."
        )
    (size,) = sizes
    counted = {
        name: dict(
            zip(answers, np.bincount(codes + 1, minlength=len(answers) + 1)[1:], strict=True)
        )
        for name, (codes, answers, _) in columns.items()
    }
    vocabulary, positions = vocabulary_of(counted, classes, renamed)
    count = len(vocabulary.classes)
    predictions = np.empty(
        (len(columns), size), np.min_scalar_type(-count - len(vocabulary.others) - 2)
    )
    probabilities = None
    for row, (name, (codes, _, own)) in zip(predictions, columns.items(), strict=True):
        row[:] = np.r_[positions[name], -1][codes]
        if own is not None:
            is_class = np.equal.outer(positions[name], np.arange(count))
            probabilities = own @ is_class + (0 if probabilities is None else probabilities)
    if probabilities is not None:
        total = probabilities.sum(axis=1, keepdims=True)
        probabilities = np.log(probabilities / np.maximum(total, 1e-9) + 1e-3)
    return vocabulary, Votes(predictions, count, probabilities)


def _column(
    name: Any, given: Any, declared: Sequence[Any]
) -> tuple[np.ndarray, list[Any], np.ndarray | None]:
    """Return each row's position among a model's answers, those answers, and any probabilities."""
    if not hasattr(given, "columns") and np.ndim(given[:0]) == 1:
        given = _unnested(given)
    if np.ndim(given[:1]) == 2:
        probabilities = as_numpy(given)
        if probabilities.dtype.kind in "biuf":
            probabilities = probabilities.astype(np.float32)
            is_missing = np.isnan(probabilities).all(axis=1)
            present = probabilities[~is_missing]
            if (present >= 0).all() and np.allclose(present.sum(axis=1), 1, atol=0.02):
                answers = list(getattr(given, "columns", range(probabilities.shape[1])))
                codes = np.where(is_missing, -1, probabilities.argmax(axis=1))
                return codes, answers, np.nan_to_num(probabilities)
        raise PgdlError(
            f"predictions: each row of {name!r} must be probabilities that sum to 1. If its cells "
            "hold a class beside other values, put the class in a column of its own."
        )
    codes, distinct = pd.factorize(
        pd.Series(as_numpy(given) if hasattr(given, "detach") else given)
    )
    answers = [int(a) if isinstance(a, float) and a.is_integer() else a for a in distinct.tolist()]
    fractions = [answer for answer in answers if isinstance(answer, float)]
    is_fraction = None in class_positions(fractions, declared)
    if is_fraction or len(answers) > max(MOST_ANSWERS, 0.9 * len(codes)):
        raise PgdlError(
            f"predictions: {name!r} holds values such as {listing(answers, 3)}, which are no "
            "classes. If it is no model, name the models with --model (models=), or leave it out "
            "with --drop (drop=). In Python, a model may be a table of probabilities."
        )
    return codes, answers, None


def _unnested(cells: Any) -> Any:
    """Return cells that hold lists or dicts as a table, with an empty row for an empty cell."""
    first = next((cell for cell in cells if isinstance(cell, _NESTED) or not pd.isna(cell)), None)
    if not isinstance(first, _NESTED):
        return cells
    empty = {} if isinstance(first, Mapping) else [np.nan] * len(first)
    return pd.DataFrame([cell if isinstance(cell, _NESTED) else empty for cell in cells])


def _keyed_columns(cells: pd.DataFrame, shown: list[Any], sheet: Sheet) -> list[Any]:
    """Return the columns that were shown when the sheet began, so that others can be shown now."""
    questions = sheet.read()
    if not questions:
        return shown
    names = {name_key(name): column for name, column in apart({c: c for c in cells}).items()}
    present = [names[key] for key in map(name_key, questions[0].cells) if key in names]

    def candidates() -> Iterator[Sequence[Any]]:
        yield from filter(None, [shown])
        yield from (present[:end] for end in range(len(present), 0, -1))
        for size in range(1, len(present)):
            yield from itertools.combinations(present, size)

    keys = {question.content for question in questions}
    for columns in map(list, itertools.islice(candidates(), MOST_TRIES)):
        if not keys.isdisjoint(told_apart(_pool(cells[columns]).ids())):
            return columns
    return shown
