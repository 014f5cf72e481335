"""The examples that `winner` reads: those that its authors' released program draws.

That program takes minibatches by their position in the stored training set. Where it would give
no value, `winner_fallback` draws them instead.
"""

import itertools
import math
import warnings
from typing import Any, Iterator, List, NamedTuple, Optional

import numpy as np

from ..examples import Sample, most_examples
from ..perturbations import Lazy, mixup_examples
from ..probe import Probe
from ..tf_data import shuffled_positions
from . import winner_fallback

BATCHES = 10
CLUSTERING_BATCH_SIZE = 120
MIXUP_EXAMPLES_PER_CLASS = 10
SHUFFLE_BUFFER = 5000
CLASSES_COUNTED_IN = 50  # examples at the start of the shuffled stream


class MixupPairs(NamedTuple):
    """The same-class pairs of all minibatches. A small training set has a pair in several."""

    distinct: np.ndarray  # each pair once, as two positions, in the order of the classes
    row: np.ndarray  # for each pair of each minibatch, its row in `distinct`
    label: np.ndarray
    class_in_batch: np.ndarray  # a number for each combination of a class and a minibatch
    sample: Optional[np.ndarray]  # what the positions refer to, if not the stored training set


def clustering_batches(probe: Probe) -> Iterator[Sample]:
    """Yield the minibatches that have a Davies-Bouldin index."""
    labels = _stored_labels(probe)
    batches: List[np.ndarray] = []
    if labels is not None:
        drawn = _shuffled(len(labels)).reshape(BATCHES, CLUSTERING_BATCH_SIZE)
        batches = [rows for rows in drawn if winner_fallback.can_cluster(labels[rows])]
    if labels is None or not batches:
        yield from winner_fallback.clustering_batches(probe, BATCHES, CLUSTERING_BATCH_SIZE)
        return
    held = max(1, _examples_held(probe) // CLUSTERING_BATCH_SIZE)
    for start in range(0, len(batches), held):
        rows = np.array(batches[start : start + held])
        inputs = probe.stored_inputs(rows.ravel()).reshape(*rows.shape, *probe.input_shape)
        yield from map(Sample, inputs, labels[rows])


def mixup_pairs(probe: Probe) -> MixupPairs:
    """Return the pairs, which all models of a task share."""
    probe.require_continuous()
    start = _stored_labels(probe)

    def draw() -> MixupPairs:
        table = None if start is None else _same_class_pairs(probe, start)
        sample = None
        if table is None:
            sample, table = winner_fallback.mixup_sample(probe, BATCHES * MIXUP_EXAMPLES_PER_CLASS)
        label = table[:, 0]
        batch = table[:, 1]
        unordered = np.c_[label, np.sort(table[:, 2:], axis=1)]
        distinct, row = np.unique(unordered, axis=0, return_inverse=True)
        return MixupPairs(distinct[:, 1:], row.ravel(), label, label * BATCHES + batch, sample)

    return probe.share(("winner's pairs", probe.classes), draw)


def interpolations(probe: Probe, pairs: MixupPairs, weight: float) -> Iterator[Any]:
    """Yield the interpolation of each distinct pair, in parts that fit in memory."""

    def interpolate(part: np.ndarray) -> Lazy:
        if pairs.sample is not None:
            return mixup_examples(probe, pairs.sample, part, weight)
        positions, rows = np.unique(part, return_inverse=True)
        return mixup_examples(probe, probe.stored_inputs(positions), rows.reshape(-1, 2), weight)

    parts = math.ceil(len(np.unique(pairs.distinct)) / _examples_held(probe))
    if parts > 1:
        yield from map(interpolate, np.array_split(pairs.distinct, parts))
    else:
        key = "winner's mixup examples", probe.classes, weight
        yield probe.share(key, lambda: interpolate(pairs.distinct).whole_if_small())


def is_sorted_by_class(y: np.ndarray) -> bool:
    """Return whether the label changes far less often than in a shuffled set."""
    expected = (len(y) - 1) * (1 - np.sum((np.bincount(y) / len(y)) ** 2))
    return bool(len(y) >= 50 and np.count_nonzero(np.diff(y)) <= 0.25 * expected)


def _same_class_pairs(probe: Probe, start: np.ndarray) -> Optional[np.ndarray]:
    """Return a row (label, minibatch, first position, second position) for each pair."""
    classes = 1 + int(start[_shuffled(len(start))[:CLASSES_COUNTED_IN]].max())
    batch_size = MIXUP_EXAMPLES_PER_CLASS * classes
    labels = probe.stored_labels(BATCHES * batch_size)
    assert labels is not None
    batches = np.arange(BATCHES * batch_size).reshape(BATCHES, batch_size) % len(labels)
    table = []
    for label in range(classes):
        members = [rows[labels[rows] == label].tolist() for rows in batches]
        if min(map(len, members)) >= 2:  # the program leaves out any other class
            for batch, rows in enumerate(members):
                table += [(label, batch, *pair) for pair in itertools.combinations(rows, 2)]
    return np.array(table) if table else None


def _stored_labels(probe: Probe) -> Optional[np.ndarray]:
    labels = probe.stored_labels(SHUFFLE_BUFFER + BATCHES * CLUSTERING_BATCH_SIZE)
    if labels is not None and is_sorted_by_class(labels):
        warnings.warn(
            "the training set is sorted by class, and winner depends on its order. "
            "Shuffle the shards, or use dbi*mixup.",
            stacklevel=1,
        )
    return labels


def _shuffled(size: int) -> np.ndarray:
    return np.asarray(shuffled_positions(SHUFFLE_BUFFER, BATCHES * CLUSTERING_BATCH_SIZE) % size)


def _examples_held(probe: Probe) -> int:
    """A third of the limit, since the kept start and two parts can be in memory together."""
    return max(2, most_examples(probe.input_shape) // 3)
