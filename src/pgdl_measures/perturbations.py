"""Inputs near the training set: mixup examples, and pairs to make them from."""

from typing import Any, Callable, Tuple

import numpy as np

from .errors import NotApplicable
from .layers import INPUT, LayerChoice, locate
from .probe import Probe

Rng = np.random.RandomState
_CHUNK_FLOATS = 2**23
KEPT_FLOATS = 2**25


class Lazy:
    """Inputs that are made a slice at a time, because all of them might not fit in memory."""

    def __init__(self, shape: Tuple[int, ...], make: Callable[[Any], Any]) -> None:
        self.shape = shape
        self._make = make

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> Any:
        return self._make(rows)

    def whole_if_small(self) -> Any:
        """The array itself where that is affordable, so that a task's models can share it."""
        if np.prod(self.shape, dtype=float) > KEPT_FLOATS:
            return self
        return np.concatenate([self[start : start + 64] for start in range(0, len(self), 64)])


def interpolate(first: np.ndarray, second: np.ndarray, weight: Any) -> np.ndarray:
    """(1 - weight) of the first and `weight` of the second; a weight for all, or one each."""
    weight = np.asarray(weight, np.float32).reshape(-1, *[1] * (first.ndim - 1))
    mixed: np.ndarray = second - first
    mixed *= weight
    mixed += first
    return mixed


def mixup_examples(probe: Probe, x: np.ndarray, pairs: np.ndarray, weight: Any) -> Lazy:
    """Return the interpolation of x[i] and x[j] for each row (i, j) of `pairs`."""
    probe.require_continuous()
    weights = np.broadcast_to(weight, len(pairs))
    return Lazy(
        (len(pairs), *x.shape[1:]),
        lambda rows: interpolate(x[pairs[rows, 0]], x[pairs[rows, 1]], weights[rows]),
    )


def mixup_logits(
    probe: Probe, x: np.ndarray, pairs: np.ndarray, weights: Any, layer: LayerChoice
) -> np.ndarray:
    """Return the logits of pairs interpolated at a layer, as (weights, pairs, classes)."""
    at = locate(probe.layers, layer)
    if at == INPUT:
        return np.stack(
            [probe.logits(mixup_examples(probe, x, pairs, weight)) for weight in weights]
        )
    step = max(1, _CHUNK_FLOATS // int(np.prod(probe.layers[at].shape)))
    parts = []
    for start in range(0, len(pairs), step):
        # In a small sample, an example is in many pairs.
        rows, places = np.unique(pairs[start : start + step].ravel(), return_inverse=True)
        first, second = probe.activations(x[rows], at)[places.reshape(-1, 2).T]
        parts.append(
            [probe.logits_from(interpolate(first, second, weight), at) for weight in weights]
        )
    return np.concatenate(parts, axis=1)


def same_class_pairs(y: np.ndarray, rng: Rng, count: int) -> np.ndarray:
    """Up to `count` rows (i, j) of two examples of one class, every example used about equally.

    Each class stands in a shuffled ring. Round r pairs each member with the rth next, so no pair
    comes twice; but a class of two gives both of its orders.
    """
    order = np.lexsort((rng.rand(len(y)), y))
    starts, ends = (np.searchsorted(y[order], y[order], side) for side in ("left", "right"))
    sizes = ends - starts
    ranks = np.arange(len(y)) - starts
    rounds = []
    for r in range(1, sizes.max() // 2 + 1):
        is_new = (2 * r < sizes) | ((2 * r == sizes) & ((ranks < r) | (sizes == 2)))
        first = rng.permutation(np.flatnonzero(is_new))[:count]
        second = starts[first] + (ranks[first] + r) % sizes[first]
        rounds.append(np.stack([order[first], order[second]], axis=1))
        count -= len(first)
        if not count:
            break
    if not rounds:
        raise NotApplicable(
            "no class has two examples in the sample. Raise samples, or give more data."
        )
    return np.concatenate(rounds)


def other_class_pairs(y: np.ndarray, rng: Rng) -> np.ndarray:
    """Each example with a random one of another class."""
    if len(set(y)) < 2:
        raise NotApplicable("the sample holds only one class.")
    return np.array([(i, rng.choice(np.flatnonzero(y != label))) for i, label in enumerate(y)])


def mean_per_class(values: np.ndarray, y: np.ndarray) -> float:
    """The mean over the classes present of each one's mean."""
    sizes = np.bincount(y)
    return float(np.mean(np.bincount(y, values)[sizes > 0] / sizes[sizes > 0]))
