"""Synthetic examples: made from training examples, but unlike any that a model has memorized."""

import enum
import itertools
from typing import Any, Dict, NamedTuple, Tuple

import numpy as np

from ..examples import MAX_SAMPLE_BYTES
from ..perturbations import Lazy, Rng, same_class_pairs

LONGEST_SHIFT = 3  # the longest shift, in steps
STEPS_PER_SIDE = 32
POOL = 4000  # aligned images, up to which a small training set is aligned again
MOST_COPIES = 8
_CACHE_FLOATS = 2**17


class Alignment(enum.Enum):
    """How an image is moved toward a classmate before it is mixed."""

    NONE = enum.auto()
    SHIFT = enum.auto()
    SHIFT_AND_MIRROR = enum.auto()


def mixed_examples(
    x: np.ndarray, y: np.ndarray, rng: Rng, count: int, alignment: Alignment
) -> Tuple[Any, np.ndarray]:
    """Inputs with each class's mean and covariance that are no training example, and labels."""
    pairs = same_class_pairs(y, rng, count)
    versions = x[None]
    if alignment is not Alignment.NONE:  # a small training set is aligned several times over
        room = min(POOL // len(x), MAX_SAMPLE_BYTES // x.nbytes, MOST_COPIES)
        versions = np.empty((max(room, 1), *x.shape), np.float32)
        for version in versions:
            _align_all(x, y, rng, alignment is Alignment.SHIFT_AND_MIRROR, version)
        pairs = np.tile(pairs, (len(versions), 1))[:count]
    chosen = rng.randint(len(versions), size=pairs.shape)
    classes, members = np.unique(y, return_inverse=True)
    means = np.stack([x[y == label].mean(axis=0) for label in classes])
    low = x.min()
    high = x.max()
    root = np.float32(np.sqrt(2))

    def make(rows: Any) -> np.ndarray:
        first, second = (versions[chosen[rows, side], pairs[rows, side]] for side in (0, 1))
        mean = means[members[pairs[rows, 0]]]
        return np.asarray(np.clip(mean + (first + second - 2 * mean) / root, low, high))

    return Lazy((len(pairs), *x.shape[1:]), make).whole_if_small(), y[pairs[:, 0]]


class Crossing(NamedTuple):
    """Which training example gives each value of each synthetic example for a flat input."""

    sources: (
        np.ndarray
    )  # for each synthetic example, its own example and two donors for each generation
    # For each generation, one stream of choices and the place where each example reads it. That
    # saves holding a choice for every value.
    streams: Tuple[Tuple[np.ndarray, np.ndarray], ...] = ()

    def further(self, candidates: np.ndarray, width: int, rng: Rng) -> "Crossing":
        """The next generation: a third of the values from each of two of a row's `candidates`."""
        count = len(candidates)
        donors = np.take_along_axis(
            candidates, rng.randint(candidates.shape[1], size=(count, 2)), axis=1
        )
        stream = rng.randint(3, size=width + 8 * count).astype(np.int8), rng.permutation(8 * count)
        return Crossing(np.hstack([self.sources[:count], donors]), (*self.streams, stream))

    def choices(self, rows: Any, columns: Any) -> np.ndarray:
        """The place in `sources` from which each of these values comes."""
        chosen = np.zeros((), np.int8)
        for generation, (stream, starts) in enumerate(self.streams):
            drawn = stream[starts[rows] + columns]
            chosen = np.where(drawn, drawn + 2 * generation, chosen)
        return chosen

    def donors(self, rows: Any, columns: Any) -> np.ndarray:
        """The training example that gives each of these values."""
        return np.asarray(self.sources[rows, self.choices(rows, columns)])


def crossed(x: np.ndarray, crossing: Crossing) -> Any:
    """The synthetic examples, where the training examples are an array."""
    flat = x.reshape(len(x), -1)
    places = np.arange(len(crossing.sources))
    columns = np.arange(flat.shape[1])

    def make(rows: Any) -> np.ndarray:
        values = flat[crossing.donors(places[rows, None], columns), columns]
        return np.asarray(values.reshape(-1, *x.shape[1:]))

    return Lazy((len(places), *x.shape[1:]), make).whole_if_small()


def _align_all(x: np.ndarray, y: np.ndarray, rng: Rng, may_mirror: bool, out: np.ndarray) -> None:
    """Align each image with a random classmate, by shifts up to a random length."""
    partners = np.arange(len(y))
    pairs = same_class_pairs(y, rng, len(y))
    partners[pairs[:, 0]] = pairs[:, 1]
    lengths = 1 + rng.randint(LONGEST_SHIFT, size=len(y))
    size = max(1, _CACHE_FLOATS // x[0].size)
    for steps in range(1, LONGEST_SHIFT + 1):
        group = np.flatnonzero(lengths == steps)
        for start in range(0, len(group), size):
            rows = group[start : start + size]
            out[rows] = aligned(x[rows], x[partners[rows]], steps, may_mirror)


def shifts(x: np.ndarray, steps: int) -> Dict[Tuple[int, int], np.ndarray]:
    """The images, by each shift of 1 to `steps` steps along their two axes."""
    height, width = x.shape[1:3]
    down, right = (max(1, round(side / STEPS_PER_SIDE)) for side in (height, width))
    padded = np.pad(x, [(0, 0), (steps * down,) * 2, (steps * right,) * 2, (0, 0)], "edge")
    return {
        (i - steps, j - steps): padded[
            :, i * down : i * down + height, j * right : j * right + width
        ]
        for i, j in itertools.product(range(2 * steps + 1), repeat=2)
        if (i, j) != (steps, steps)
    }


def aligned(x: np.ndarray, targets: np.ndarray, steps: int, may_mirror: bool) -> np.ndarray:
    """Shift each image by 1 to `steps` steps, and perhaps mirror it, to lie nearest its target."""
    sides = [x, x[:, :, ::-1]] if may_mirror else [x]
    poses = [pose for side in sides for pose in shifts(side, steps).values()]
    errors = ((pose - targets).reshape(len(x), -1) for pose in poses)
    distances = np.array([np.einsum("ij,ij->i", error, error) for error in errors])
    # The first of those that tie but for rounding, so that every machine takes the same pose.
    best = np.argmax(distances <= distances.min(axis=0) * (1 + 1e-4), axis=0)
    return np.stack([poses[pose][row] for row, pose in enumerate(best)])
