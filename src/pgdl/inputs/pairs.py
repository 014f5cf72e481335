"""Inputs and labels in memory, as analysts have them: frames, names and sparse rows."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pgdl.contract.errors import PgdlError, listing, suggestion
from pgdl.inputs.arrays import as_numpy, checked_arrays
from pgdl.inputs.rows import Rows, rows_of
from pgdl.support.cells import name_key
from pgdl.support.notes import Remark


def column_of(frame: pd.DataFrame, name: Any) -> Any:
    """The frame's own spelling of a column's name."""
    alike = [column for column in frame if name_key(str(column)) == name_key(str(name))]
    if name not in frame and len(alike) != 1:
        raise PgdlError(
            f"data: no column is named {name!r}. {suggestion(str(name), map(str, frame))}"
        )
    return name if name in frame else alike[0]


def without(frame: pd.DataFrame, names: Sequence[Any]) -> pd.DataFrame:
    return frame.drop(columns=[column_of(frame, name) for name in names])


def numeric_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """Those that hold numbers, or True and False, in the frame's order."""
    found, words = [], []
    for name, column in frame.items():
        try:
            found.append(column.astype(object).where(column.notna(), np.nan).astype(np.float32))
        except (ValueError, TypeError):
            words.append(str(name))
    if not found:
        raise PgdlError("data: has no numeric columns. Give preprocess=, to make numbers of them.")
    if words:
        warnings.warn(
            f"data: {words} hold no numbers, so they are not inputs.", Remark, stacklevel=1
        )
    if blank := [str(column.name) for column in found if column.isna().any()]:
        raise PgdlError(
            f"data: the columns {listing(blank)} have blanks. Give the preprocess= that filled them "
            "for training."
        )
    return pd.concat(found, axis=1)


def preprocessed(x: Any, preprocess: Any) -> Any:
    """`preprocess` is a function, or a fitted transformer of scikit-learn's kind."""
    function = getattr(preprocess, "transform", preprocess)
    try:
        return function(x.copy() if hasattr(x, "copy") else x)  # it may work in place
    except Exception as error:
        raise PgdlError(f"preprocess failed with {type(error).__name__}: {error}") from error


def named_classes(y: Any) -> tuple[Any, list[str]]:
    """The labels as numbers, and the classes' names if they came as text."""
    is_text = np.ndim(y) and as_numpy(y).dtype.kind in "OUS" and as_numpy(y).size == len(y)
    if not is_text:
        return y, []
    labels = pd.Series(y if np.ndim(y) == 1 else as_numpy(y).ravel())
    if labels.isna().any():
        raise PgdlError(f"data: the label in row {labels.isna().idxmax()} is blank. Drop that row.")
    if pd.to_numeric(labels.astype(object), errors="coerce").notna().all():
        return y, []
    classes = pd.Categorical(labels)  # sorted, unless they came with an order
    return classes.codes, list(map(str, classes.categories))


def examples_of_pair(x: Any, y: Any) -> Rows:
    y, classes = named_classes(y)
    if classes:
        warnings.warn(
            f"classes numbered in this order: {listing(classes, 20)}.", Remark, stacklevel=1
        )
    if not sparse.issparse(x):
        return rows_of(*checked_arrays(x, y, where="data"))
    matrix = sparse.csr_matrix(x, dtype=np.float32)
    labels = checked_arrays(np.empty(x.shape[0]), y, where="data")[1]
    return Rows(len(labels), lambda rows: (matrix[rows].toarray(), labels[rows]))
