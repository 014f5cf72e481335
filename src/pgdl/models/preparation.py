"""What the user does to examples before a model gets them: `preprocess` and `divide_by`."""

import contextlib
import copy
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from pgdl.contract.errors import PgdlError, is_for_users
from pgdl.data.arrays import as_inputs
from pgdl.data.dataset import Dataset, size_of, take
from pgdl.data.forms import in_memory, kept_form
from pgdl.data.texts import is_prose
from pgdl.models.fitted_columns import fitted_frame


class Preparation(NamedTuple):
    preprocess: Any = None  # a function, or a fitted transformer of scikit-learn's kind
    divide_by: float = 1.0
    kind: str | None = None


class Prepared(NamedTuple):
    """A whole set after `preprocess`."""

    data: Dataset
    function: Callable[[Any], Any] | None  # which sends made-up rows the same way, if it can


def as_array(inputs: Any, columns: Sequence[int] = (), divisor: float = 1.0) -> np.ndarray:
    """A batch as float32. Of a frame, these `columns` are taken."""
    if isinstance(inputs, pd.DataFrame):
        inputs = inputs.iloc[:, columns].to_numpy(np.float32, na_value=np.nan)
    x = as_inputs(inputs.toarray() if sparse.issparse(inputs) else inputs, "data")
    x = np.asarray(x, np.float32, order="C")
    return x if divisor == 1 else x / np.float32(divisor)


def preprocessed(data: Dataset, preprocess: Any) -> Prepared:
    def function(x: Any) -> Any:
        return kept_form(applied(preprocess, data, x), "preprocess")

    after = in_memory(function(data.as_given), data.labels, "preprocess")
    return Prepared(after, function if _can_take_new_rows(function, data, after) else None)


def prepared_alike(x: Any, preprocess: Any, data: Dataset | None = None) -> Any:
    """New examples after the training set's `preprocess`, which must treat each by itself."""
    if preprocess is None:
        return x
    count = size_of(x)
    start = slice(min(8, max(1, count // 2)))
    whole, part = (
        kept_form(applied(preprocess, data, v), "preprocess") for v in (x, take(x, start))
    )
    if size_of(whole) != count or not _are_alike(take(whole, start), part):
        raise PgdlError(
            "what its preprocess makes of one example depends on the others, or on chance, so it "
            "would prepare new examples unlike the training set. Give one that is already fitted."
        )
    return whole


@contextlib.contextmanager
def failure_named(who: str, data: Dataset | None) -> Iterator[None]:
    """A column of a file that had to stay words is the likeliest cause, so that is told too."""
    try:
        yield
    except Exception as error:
        if is_for_users(error):
            raise
        hints = []
        if data is not None and data.is_from_file and data.word_columns:
            hints = [*map(str, data.faults.values()), "(A CSV's dates stay text.)"]
        cause = " ".join([*str(error).split()[:80], *hints[:1]])
        raise PgdlError(f"{who} failed with {type(error).__name__}: {cause}") from error


def applied(preprocess: Any, data: Dataset | None, x: Any) -> Any:
    is_transformer = hasattr(preprocess, "fit") or not callable(preprocess)
    function = getattr(preprocess, "transform", preprocess) if is_transformer else preprocess
    if data is not None:
        x = data.restore(fitted_frame(preprocess, data, x) if data.columns else x)
    with failure_named("preprocess", data):  # on a copy, since it may work in place
        return function(x.clone() if hasattr(x, "clone") else copy.copy(x))


def _can_take_new_rows(function: Callable[[Any], Any], before: Dataset, after: Dataset) -> bool:
    """Whether it works on each row alone, and does more than look it up by an id or a path."""
    is_table = getattr(after.inputs, "ndim", 1) == 2
    is_listed = getattr(before.inputs, "ndim", 1) == 1
    if not (before.has_own_synthesis and is_table) or (is_listed and not is_prose(before.inputs)):
        return False
    rows = np.linspace(0, size_of(before.inputs) - 1, 4).astype(int)

    def gives(inputs: Any, rows: Any) -> bool:
        inputs = inputs.reset_index(drop=True) if hasattr(inputs, "iloc") else inputs
        return _are_alike(function(inputs), take(after.inputs, rows))

    with contextlib.suppress(ValueError), warnings.catch_warnings(action="ignore"):
        if before.columns and not before.prose_columns:
            mixed = before.inputs.iloc[rows].copy()
            for place in range(1, mixed.shape[1], 2):
                mixed.isetitem(place, mixed.iloc[::-1, place].array)
            if gives(mixed, rows) or gives(mixed, rows[::-1]):
                return False
        return all(gives(take(before.inputs, [row]), [row]) for row in rows)
    return False


def _are_alike(*tables: Any) -> bool:
    arrays = (x.toarray() if sparse.issparse(x) else np.asarray(x) for x in tables)
    frames = (pd.DataFrame(x.reshape(len(x), -1)) for x in arrays)
    try:
        pd.testing.assert_frame_equal(*frames, check_dtype=False, rtol=1e-3, atol=1e-5)
    except AssertionError:
        return False
    return True
