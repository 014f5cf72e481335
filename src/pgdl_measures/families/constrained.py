"""The margin within the data's principal directions (Mouton et al. 2024)."""

from typing import Tuple

import numpy as np

from ..errors import NotApplicable
from ..probe import Probe
from ..registry import Between, measure

PCA_SAMPLES = 1000
FEWEST_DIRECTIONS = 3
MOST_DIRECTIONS = 8
STRIDE = 0.25
NUDGE = 0.01  # of the data's deviation along a direction, for its finite difference


@measure(signed=True, limits={"directions": Between(0, 100), "steps": Between(0, 1000)})
def constrained_margin(
    probe: Probe, *, directions: int = 0, steps: int = 10, samples: int = 200
) -> float:
    """Compute minus the distance to the boundary along the inputs' principal directions.

    Parameters
    ----------
    directions : int
        The number of principal directions. With 0, it is the knee of the explained variance.
    steps : int
        The number of steps toward the boundary. With 0, the distance is a first-order one.
    samples : int
        The number of training examples.

    Returns
    -------
    float
        A larger value predicts a larger generalization gap.

    References
    ----------
    Mouton et al. (2024).

    Examples
    --------
    >>> task = pgdl.load_task("sample_data/input_data/fashion_vgg")
    >>> table = pgdl.evaluate(task.models["model_6"], task.data, "constrained_margin(samples=20)")
    >>> print(f"{table.iloc[0, 0]:.3g}")
    -3.09
    """
    probe.require_continuous()
    probe.require_logits()
    data = probe.sample(PCA_SAMPLES).x
    basis, deviations = probe.share(("principal", directions), lambda: _principal(data, directions))
    x, y = probe.sample(samples)
    start = x.reshape(len(x), -1)
    low = data.min()
    high = data.max()
    farthest = (high - low) * np.sqrt(start.shape[1])

    def boundary(points: np.ndarray, y: np.ndarray) -> Tuple[np.ndarray, ...]:
        """For the nearest boundary: the lead over it, its first-order distance, the way to it."""
        rows = np.arange(len(y))

        def leads(at: np.ndarray) -> np.ndarray:
            logits = probe.logits(at.reshape(-1, *probe.input_shape)).astype(np.float64)
            return np.asarray(logits[rows, y, None] - logits)

        lead = leads(points)
        nudges = zip(basis, NUDGE * deviations)
        slopes = np.stack([(leads(points + size * way) - lead) / size for way, size in nudges], -1)
        steepness = np.maximum(np.linalg.norm(slopes, axis=-1), 1e-30)
        distance = np.clip(lead / steepness, -farthest, farthest)
        distance[rows, y] = np.inf
        nearest = rows, distance.argmin(axis=1)
        way = -(slopes[nearest] / steepness[nearest][:, None]) @ basis
        return lead[nearest], distance[nearest], way

    points = start.copy()
    lead, left, way = boundary(points, y)
    side = np.sign(left)
    moving = np.arange(len(y))
    for _ in range(steps):
        trial = np.clip(points[moving] + STRIDE * left[moving, None] * way[moving], low, high)
        moved_to = boundary(trial, y[moving])
        closer = np.abs(moved_to[0]) < np.abs(lead[moving])
        moving = moving[closer]
        for kept, new in zip((points, lead, left, way), (trial, *moved_to)):
            kept[moving] = new[closer]
        if not len(moving):
            break
    return -float(np.mean(side * np.linalg.norm(points - start, axis=1) + left))


def _principal(x: np.ndarray, count: int) -> Tuple[np.ndarray, np.ndarray]:
    """Unit directions as rows, and the data's standard deviation along each."""
    centred = x.reshape(len(x), -1) - x.mean(axis=0).ravel()
    squares, vectors = np.linalg.eigh(np.asarray(centred @ centred.T, np.float64))
    rank = np.count_nonzero(squares > 1e-6 * squares[-1])
    if not rank:
        raise NotApplicable("the training inputs are all the same.")
    squares = squares[::-1][:rank]
    vectors = vectors[:, ::-1]
    if not count:  # the knee: where the curve lies farthest below the chord between its ends
        knee = 1 + np.argmax(np.linspace(squares[0], squares[-1], rank) - squares)
        count = int(np.clip(knee, FEWEST_DIRECTIONS, MOST_DIRECTIONS))
    lengths = np.sqrt(squares[:count])
    basis = np.asarray((vectors[:, : len(lengths)] / lengths).T, np.float32) @ centred
    # An eigenvector's sign is arbitrary, and a one-sided difference is not indifferent to it.
    basis *= np.sign(basis[np.arange(len(basis)), np.abs(basis).argmax(axis=1)])[:, None]
    return basis, lengths / np.sqrt(len(x))
