"""Inputs and labels as checked arrays, and as examples that measures draw from."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pgdl.contract.errors import PgdlError
from pgdl_measures.examples import Examples

Arrays = tuple[np.ndarray, np.ndarray]
Declared = tuple[int | None, ...] | None  # a model's input shape, as far as it is known


class Rows(Examples):
    """Examples that can be fetched by position."""

    def __init__(self, count: int, fetch: Callable[[np.ndarray], Arrays]) -> None:
        super().__init__(fetch(np.arange(1))[0].shape[1:])
        self._count = count
        self.fetch = fetch

    def draw(self, size: int, seed: int) -> Arrays:
        return self.fetch(sampled_rows(self._count, size, seed))


class Drawn(Examples):
    """One seed's sample of other examples, which unlike a stream can be pickled."""

    def __init__(self, examples: Examples, seed: int) -> None:
        super().__init__(examples.shape)
        self.longest_text = examples.longest_text
        self._count = examples.count(seed)
        self._sample = examples.sample(self.pool_size, seed)

    def draw(self, size: int, seed: int) -> Arrays:
        return self._sample


def rows_of(x: np.ndarray, y: np.ndarray) -> Rows:
    return Rows(len(x), lambda rows: (x[rows], y[rows]))


def sampled_rows(count: int, size: int, seed: int) -> np.ndarray:
    """By position and not by content, so that a CSV's rounding cannot change the draw."""
    return np.argsort(np.random.RandomState(seed).rand(count))[:size]


def as_numpy(values: Any) -> np.ndarray:
    if hasattr(values, "detach"):  # a PyTorch tensor, on any device and in any precision
        values = values.detach().cpu()
        values = values.float() if values.is_floating_point() else values
    return np.asarray(values)


def checked_arrays(x: Any, y: Any, where: str) -> Arrays:
    x = as_inputs(x, where)
    y = class_numbers(y, where)
    if len(x) != len(y):
        raise PgdlError(f"{where}: found {len(x)} inputs and {len(y)} labels. Give one for each.")
    return x, y


def as_inputs(x: Any, where: str) -> np.ndarray:
    if isinstance(x, dict):
        raise PgdlError(f"{where}: several inputs are not supported. Give one.")
    try:
        array = as_numpy(x)
        array = array.astype(np.float32) if array.dtype == object else array
    except (ValueError, TypeError) as error:
        raise PgdlError(f"{where}: inputs must be numbers of one shape ({error}).") from None
    if array.dtype.kind in "USc" or not array.ndim:
        raise PgdlError(f"{where}: expected numbers, found {array.dtype} inputs {array.shape}.")
    return array[:, None] if array.ndim == 1 else array


def class_numbers(y: Any, where: str) -> np.ndarray:
    numbers = whole_numbers(as_numpy(y), where)
    if numbers.min() < 0:
        raise PgdlError(f"{where}: found the label {numbers.min()}. Number the classes from 0.")
    return numbers


def whole_numbers(y: np.ndarray, where: str) -> np.ndarray:
    if not y.ndim or not len(y):
        raise PgdlError(f"{where}: found no list of labels. Give one label for each example.")
    try:
        y = y.astype(float).reshape(len(y), -1)
    except (ValueError, TypeError):
        raise PgdlError(f"{where}: found the label {y[0]!r}. Number the classes from 0.") from None
    if y.shape[1] > 1:
        if not _is_one_hot(y):
            raise PgdlError(
                f"{where}: labels have {y.shape[1]} columns but are not one-hot. Regression and "
                "several outputs have no meaning here: give one class for each example."
            )
        return np.asarray(y.argmax(axis=1))
    odd = y[~np.isfinite(y) | (y != np.round(y))]
    if len(odd):
        raise PgdlError(
            f"{where}: found the label {odd[0]:g}, but a class is a name or a whole number. "
            "The measures are for classifiers, not regression."
        )
    return y[:, 0].astype(np.int64)


def _is_one_hot(y: np.ndarray) -> bool:
    """Smoothed or not: each row gives the same share to its class, and the rest evenly."""
    shares = np.sort(y)
    top = shares[0, -1]
    rest = shares[:, :-1]
    is_even = np.ptp(shares[:, -1]) < 1e-3 and np.ptp(rest) < 1e-3
    return bool(is_even and 0 <= rest.min() < top - 1e-3 and abs(shares[0].sum() - 1) < 0.01)
