"""Flatness: how much the outputs change when the weights or the activations move."""

from typing import Any, Callable, Iterable, List

import numpy as np

from ..errors import NotApplicable
from ..probe import Probe
from ..registry import Between, Limit, measure

SMALLEST_SCALE = 1e-6
LARGEST_SCALE = 1e2
BISECTIONS = 10
ASCENT_BATCH = 64
JACOBIAN_ROWS = 10
_DROP: Limit = Between(0.001, 0.999)

Point = List[np.ndarray]  # a value for each weight


@measure(limits={"drop": _DROP, "steps": Between(1)})
def sharpness(probe: Probe, *, drop: float = 0.1, steps: int = 8, samples: int = 500) -> float:
    """Compute 1/r^2, for the largest box of radius r around the weights that keeps the accuracy.

    The worst point in the box is sought by projected gradient ascent.

    Parameters
    ----------
    drop : float
        The loss of training accuracy that is allowed.
    steps : int
        The number of steps of that ascent.
    samples : int
        The number of training examples.

    Returns
    -------
    float
        A larger value predicts a larger generalization gap.

    References
    ----------
    Jiang et al. (2019), "Fantastic generalization measures and where to find them".

    Examples
    --------
    >>> task = pgdl.load_task("sample_data/input_data/fashion_vgg")
    >>> table = pgdl.evaluate(task.models["model_6"], task.data, "sharpness(samples=50)")
    >>> print(f"{table.iloc[0, 0]:.3g}")
    1.63e+05
    """
    x, y = probe.sample(samples)
    weights, reach = probe.folded_weights()

    def gradients(step: int, point: Point) -> Point:
        rows = (step * ASCENT_BATCH + np.arange(min(ASCENT_BATCH, len(y)))) % len(y)
        return probe.loss_gradients(x[rows], y[rows], point)

    first = gradients(0, weights)  # the same for every radius

    def worst(radius: float) -> Iterable[Point]:
        point = list(weights)
        stride = radius * min(1, 2.5 / steps)
        for step in range(steps):
            for i, gradient in enumerate(gradients(step, point) if step else first):
                if np.any(reach[i]):
                    moved = point[i] - weights[i] + stride * reach[i] * np.sign(gradient)
                    point[i] = weights[i] + np.clip(moved, -radius * reach[i], radius * reach[i])
        return [point]

    return _largest_harmless(probe, samples, worst, 1, drop) ** -2


@measure(limits={"drop": _DROP, "draws": Between(1)})
def pac_bayes(
    probe: Probe, *, relative: bool = False, drop: float = 0.1, draws: int = 4, samples: int = 500
) -> float:
    """Compute 1/s^2, for the scale s of Gaussian weight noise that costs a given accuracy.

    Parameters
    ----------
    relative : bool
        Whether each weight's noise is in proportion to its size.
    drop : float
        The loss of training accuracy that is allowed.
    draws : int
        The number of draws of the noise.
    samples : int
        The number of training examples.

    Returns
    -------
    float
        A larger value predicts a larger generalization gap.

    References
    ----------
    Jiang et al. (2019), "Fantastic generalization measures and where to find them".

    Examples
    --------
    >>> task = pgdl.load_task("sample_data/input_data/fashion_vgg")
    >>> table = pgdl.evaluate(task.models["model_6"], task.data, "pac_bayes(samples=50)")
    >>> print(f"{table.iloc[0, 0]:.3g}")
    851
    """
    weights, reach = probe.folded_weights()
    rng = probe.rng("pac_bayes")

    def noise(weight: np.ndarray, size: Any) -> np.ndarray:
        draw = np.asarray(rng.standard_normal(weight.shape), weight.dtype)
        return np.asarray(draw * np.abs(weight) if relative else draw * size)

    # The same draws at every scale, so that the accuracy falls smoothly.
    noises = [
        [noise(w, r) if np.any(r) else None for w, r in zip(weights, reach)] for _ in range(draws)
    ]

    def shaken(scale: float) -> Iterable[Point]:
        for draw in noises:
            yield [w if n is None else w + scale * n for w, n in zip(weights, draw)]

    return _largest_harmless(probe, samples, shaken, draws, drop) ** -2


@measure
def jacobian_norm(probe: Probe, *, samples: int = 500) -> float:
    """Compute the mean squared entry of the logits' Jacobian, averaged over the layers' inputs.

    Parameters
    ----------
    samples : int
        The number of training examples.

    Returns
    -------
    float
        A larger value predicts a larger generalization gap.

    References
    ----------
    The contest's starting kit (2020).

    Examples
    --------
    >>> task = pgdl.load_task("sample_data/input_data/fashion_vgg")
    >>> table = pgdl.evaluate(task.models["model_6"], task.data, "jacobian_norm(samples=50)")
    >>> print(f"{table.iloc[0, 0]:.3g}")
    0.033
    """
    if not probe.has_own_logits:
        raise NotApplicable("the model makes its probabilities in a way that hides its logits.")
    x = probe.sample(samples).x
    classes = probe.classes
    if classes <= JACOBIAN_ROWS:
        directions = np.broadcast_to(np.eye(classes), (len(x), classes, classes))
    else:  # random signs give the same mean, at a cost that does not grow with the classes
        signs = probe.rng("jacobian").choice([-1, 1], (len(x), JACOBIAN_ROWS, classes))
        directions = signs / np.sqrt(classes)
    return float(probe.jacobian_squares(x, directions).mean())


def _largest_harmless(
    probe: Probe, samples: int, points: Callable[[float], Iterable[Point]], count: int, drop: float
) -> float:
    """The scale at which the mean accuracy at `count` points falls by `drop`, to within 1%."""
    x, y = probe.sample(samples)
    clean = 1 - _errors(probe.sample_logits(samples), y) / len(y)
    if clean < drop:
        raise NotApplicable(f"the training accuracy, {clean:.1%}, cannot fall by {drop:.0%}.")
    # The tolerance keeps a fall of exactly `drop` from being decided by rounding.
    too_many = (1 - clean + drop - 1e-9) * count * len(y)

    def is_harmless(scale: float) -> bool:
        """Stops at the first batch that settles it."""
        errors = 0
        for point in points(scale):
            done = 0
            for logits in probe.logit_batches(x, point):
                errors += _errors(logits, y[done : done + len(logits)])
                done += len(logits)
                if errors >= too_many:
                    return False
        return True

    low = SMALLEST_SCALE
    high = LARGEST_SCALE
    for _ in range(BISECTIONS):
        middle = float(np.sqrt(low * high))
        low, high = (middle, high) if is_harmless(middle) else (low, middle)
    if high == LARGEST_SCALE:
        raise NotApplicable(f"no change of the weights costs {drop:.0%} of training accuracy.")
    return float(np.sqrt(low * high))


def _errors(logits: np.ndarray, y: np.ndarray) -> int:
    return int(np.sum((logits.argmax(axis=1) != y) | ~np.isfinite(logits).all(axis=1)))
