"""A CSV file of examples: a column of labels, and a column for each input."""

import math
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pgdl.contract.errors import PgdlError, listing
from pgdl.inputs.arrays import Arrays, Declared, checked_arrays
from pgdl.support.cells import folded, name_key, readings
from pgdl.support.columns import Table
from pgdl.support.notes import Remark
from pgdl.support.tables import read_table


class Sheet(NamedTuple):
    table: Table
    label: str
    inputs: dict[str, np.ndarray]  # in the file's order
    flags: list[str]  # those of the inputs that are True or False
    labels: np.ndarray
    classes: list[str]  # none if the labels are numbers

    def columns_for(self, takes: Declared) -> tuple[str, ...]:
        """True and False are inputs only if the model's width counts them."""
        numeric = tuple(column for column in self.inputs if column not in self.flags)
        width = math.prod(size or 0 for size in takes) if takes else None
        if width == len(self.inputs) or not numeric:
            return tuple(self.inputs)
        if self.flags:
            warnings.warn(
                f"{self.table.path}: the True/False columns {listing(self.flags)} are not inputs. "
                "Write them as 0 and 1 if they should be.",
                stacklevel=1,
            )
        return numeric

    def arrays(self, columns: tuple[str, ...]) -> Arrays:
        x = np.stack([self.inputs[column] for column in columns], axis=1)
        return checked_arrays(x, self.labels, where=f"{self.table.path}: column {self.label!r}")

    def matching(self, other: "Sheet", columns: tuple[str, ...]) -> tuple[str, ...]:
        """This sheet's names for another's input columns, in the other's order."""
        found = tuple(c if c in self.table.columns else self.table.find(c) for c in columns)
        if words := [column for column in found if column not in self.inputs]:
            raise PgdlError(
                f"{self.table.path}: {listing(words)} hold no numbers, but do in {other.table.path}."
            )
        return found


def read_labelled(path: Path, label: str | None, drop: Sequence[str] = ()) -> tuple[Table, str]:
    """The table without the columns to `drop`, and its own name for the column of labels."""
    if label is None:
        raise PgdlError(f"{path}: for a CSV file, name the column of labels (--label COLUMN).")
    table = read_table(path, [label], settings=[label])
    label = table.find(label)
    return table.without(set(map(table.find, drop)) - {label}), label


def frame_of(table: Table, label: str) -> tuple[pd.DataFrame, np.ndarray]:
    """The inputs as pandas would have read them, blanks and words included, and the labels."""

    def read(column: str) -> Any:
        if (flags := table.flags(column)) is not None:
            return flags > 0
        cells = [cell or np.nan for cell in table.columns[column]]
        if not table.is_numeric(column) or table.has_words(column):
            return cells
        numbers = table.numbers(column, blanks=True)
        return numbers.astype(np.int64) if (numbers % 1 == 0).all() else numbers

    frame = pd.DataFrame({column: read(column) for column in table.columns if column != label})
    return frame, _numbered(table, label)[0]


def sheet_of(table: Table, label: str) -> Sheet:
    path = table.path
    others = [column for column in table.columns if column != label]
    flags = {column: found for column in others if (found := table.flags(column)) is not None}
    inputs = {
        column: flags[column] if column in flags else table.numbers(column)
        for column in others
        if column in flags or table.is_numeric(column)
    }
    if words := [column for column in others if column not in inputs]:
        warnings.warn(
            f"{path}: {words} hold no numbers, so they are not inputs.", Remark, stacklevel=2
        )
    if not inputs:
        raise PgdlError(f"{path}: has no numeric columns beside {label!r}.")
    return Sheet(table, label, inputs, list(flags), *_numbered(table, label))


def texts_in(table: Table, label: str) -> tuple[list[str], np.ndarray, list[str]]:
    """For a text classifier: the texts, their labels, and the classes' names if they have any."""
    # A sentence may well be a number, but a column of numbers starts with one.
    words = [
        c for c, cells in table.columns.items() if c != label and readings(cells[0]) == (None, None)
    ]
    named = [column for column in table.columns if name_key(column) in ("text", "sentence")]
    if len(named or words) != 1:
        raise PgdlError(
            f"{table.path}: expected one column of texts, found {words}. Name it 'text'."
        )
    return table.texts((named or words)[0]), *_labels(table, label)


def _numbered(table: Table, label: str) -> tuple[np.ndarray, list[str]]:
    labels, classes = _labels(table, label)
    if classes:
        order = ", ".join(classes)
        warnings.warn(
            f"{table.path}: classes numbered in this order: {order}.", Remark, stacklevel=1
        )
    return labels, classes


def _labels(table: Table, label: str) -> tuple[np.ndarray, list[str]]:
    if table.is_numeric(label):
        return table.numbers(label), []
    classes, labels = np.unique(list(map(folded, table.texts(label))), return_inverse=True)
    return labels, classes.tolist()
