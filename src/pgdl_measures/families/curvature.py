"""Curvature: how the loss bends around the trained weights, and how its gradients scatter."""

from typing import Callable, List, Tuple

import numpy as np
from scipy import special

from ..errors import NotApplicable
from ..probe import Probe
from ..registry import Between, measure

LANCZOS_VECTORS = 6
ASCENT_BATCH = 128

Point = List[np.ndarray]  # a value for each weight


@measure(signed=True, limits={"tolerance": Between(1e-6, 1)})
def hessian_top(probe: Probe, *, tolerance: float = 0.05, samples: int = 500) -> float:
    """Compute the largest eigenvalue of the mean loss's Hessian, by Lanczos's method.

    Parameters
    ----------
    tolerance : float
        A bound on the residual. The eigenvalue's error is nearer to its square.
    samples : int
        The number of training examples.

    Returns
    -------
    float
        A larger value predicts a larger generalization gap.

    References
    ----------
    Yao et al. (2020), "PyHessian".

    Examples
    --------
    >>> task = pgdl.load_task("sample_data/input_data/fashion_vgg")
    >>> table = pgdl.evaluate(task.models["model_6"], task.data, "hessian_top(samples=50)")
    >>> print(f"{table.iloc[0, 0]:.3g}")
    95.3
    """
    from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

    product, size = _hessian(probe.as_stored(), samples)
    start = product(probe.rng("hessian").randn(size).astype(np.float32))
    if not start.any():  # the loss has rounded to 0
        return 0.0
    operator = LinearOperator((size, size), product, dtype=np.float32)
    count = min(LANCZOS_VECTORS, size)
    try:
        (top,) = eigsh(
            operator,
            1,
            which="LA",
            v0=start,
            ncv=count,
            maxiter=50,
            tol=tolerance,
            return_eigenvectors=False,
        )
    except ArpackError:
        raise NotApplicable("Lanczos's method did not converge. Raise its tolerance.") from None
    return float(top)


@measure(signed=True, limits={"draws": Between(1)})
def hessian_trace(probe: Probe, *, draws: int = 16, samples: int = 500) -> float:
    """Estimate the trace of the mean loss's Hessian, by Hutchinson's method.

    Each batch of examples gets random signs of its own, which costs nothing and divides the
    variance.

    Parameters
    ----------
    draws : int
        The number of random vectors for each batch.
    samples : int
        The number of training examples.

    Returns
    -------
    float
        A larger value predicts a larger generalization gap.

    References
    ----------
    Yao et al. (2020), "PyHessian".

    Examples
    --------
    >>> task = pgdl.load_task("sample_data/input_data/fashion_vgg")
    >>> table = pgdl.evaluate(task.models["model_6"], task.data, "hessian_trace(samples=50)")
    >>> print(f"{table.iloc[0, 0]:.3g}")
    450
    """
    probe = probe.as_stored()
    x, y = probe.sample(samples)
    rng = probe.rng("hessian")
    weights = probe.weights()
    learned = probe.learned()
    total = 0.0
    for start in range(0, len(y), ASCENT_BATCH // 2):
        batch = x[start : start + ASCENT_BATCH // 2], y[start : start + ASCENT_BATCH // 2]
        for _ in range(draws):
            signs = [_signs(rng, w.shape) * moves for w, moves in zip(weights, learned)]
            total += len(batch[1]) * _dot(signs, probe.hessian_product(*batch, signs))
    return total / draws / len(y)


@measure(signed=True, limits={"radius": Between(0)})
def sam_sharpness(probe: Probe, *, radius: float = 0.05, samples: int = 500) -> float:
    """Compute the rise in the mean loss after one step along its gradient.

    Parameters
    ----------
    radius : float
        The length of the step.
    samples : int
        The number of training examples.

    Returns
    -------
    float
        A larger value predicts a larger generalization gap.

    References
    ----------
    Foret et al. (2021), "Sharpness-aware minimization".

    Examples
    --------
    >>> task = pgdl.load_task("sample_data/input_data/fashion_vgg")
    >>> table = pgdl.evaluate(task.models["model_6"], task.data, "sam_sharpness")
    >>> print(f"{table.iloc[0, 0]:.3g}")
    0.193
    """
    probe = probe.as_stored()
    x, y = probe.sample(samples)
    weights = probe.weights()
    slopes = _learned(probe, probe.loss_gradients(x, y, weights))
    stride = radius / (np.sqrt(_dot(slopes, slopes)) or 1)
    moved = [w + stride * slope for w, slope in zip(weights, slopes)]
    return _loss(probe.logits(x, moved), y) - _loss(probe.sample_logits(samples), y)


@measure(limits={"radius": Between(0), "steps": Between(1)})
def adaptive_sharpness(
    probe: Probe, *, radius: float = 0.002, steps: int = 10, samples: int = 512
) -> float:
    """Compute the worst rise in loss when each weight moves by a share of itself.

    The logits are normalised, and the value is the mean over batches of 128.

    Parameters
    ----------
    radius : float
        The share by which a weight may move.
    steps : int
        The number of steps of gradient ascent.
    samples : int
        The number of training examples.

    Returns
    -------
    float
        A larger value predicts a larger generalization gap.

    References
    ----------
    Andriushchenko et al. (2023).

    Examples
    --------
    >>> task = pgdl.load_task("sample_data/input_data/fashion_vgg")
    >>> table = pgdl.evaluate(task.models["model_6"], task.data, "adaptive_sharpness(samples=50)")
    >>> print(f"{table.iloc[0, 0]:.3g}")
    0.0127
    """
    if probe.classes < 3:
        raise NotApplicable("with two classes, normalised logits keep nothing but their sign.")
    probe = probe.as_stored()
    x, y = probe.sample(samples)
    weights = probe.weights()
    bounds = _learned(probe, [radius * np.abs(w) for w in weights])

    def rise(x: np.ndarray, y: np.ndarray) -> float:
        best = weights
        stride = 2.0
        first, pull = _normalised_loss(probe.logits(x), y)
        worst = first
        slopes = probe.weight_gradients(x, pull, best)
        for _ in range(steps):
            moves = zip(best, weights, bounds, slopes)
            point = [np.clip(b + stride * r * np.sign(s), w - r, w + r) for b, w, r, s in moves]
            loss, pull = _normalised_loss(probe.logits(x, point), y)
            if loss > worst:
                best = point
                worst = loss
                slopes = probe.weight_gradients(x, pull, point)
            else:
                stride /= 2
        return worst - first

    parts = np.array_split(np.arange(len(y)), max(1, len(y) // ASCENT_BATCH))
    return float(np.mean([rise(x[rows], y[rows]) for rows in parts]))


@measure
def fisher_rao(probe: Probe, *, samples: int = 500) -> float:
    """Compute the empirical Fisher-Rao norm of the weights.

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
    Liang et al. (2019).

    Examples
    --------
    >>> task = pgdl.load_task("sample_data/input_data/fashion_vgg")
    >>> table = pgdl.evaluate(task.models["model_6"], task.data, "fisher_rao")
    >>> print(f"{table.iloc[0, 0]:.3g}")
    3.92
    """
    probe = probe.as_stored()
    slopes = probe.gradient_products(*probe.sample(samples), _learned(probe, probe.weights()))
    return float(np.sqrt(np.mean(np.square(slopes, dtype=np.float64))))


@measure
def gradient_noise(probe: Probe, *, samples: int = 500) -> float:
    """Compute the variance of the examples' gradients, summed over the weights.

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
    Jiang et al. (2019), "Fantastic generalization measures and where to find them".

    Examples
    --------
    >>> task = pgdl.load_task("sample_data/input_data/fashion_vgg")
    >>> table = pgdl.evaluate(task.models["model_6"], task.data, "gradient_noise(samples=50)")
    >>> print(f"{table.iloc[0, 0]:.3g}")
    87.9
    """
    probe = probe.as_stored()
    x, y = probe.sample(samples)
    total = _learned(probe, probe.loss_gradients(x, y, probe.weights()))
    squares = np.square(probe.gradient_norms(x, y), dtype=np.float64)
    return max(0.0, float(squares.mean() - _dot(total, total) / len(y) ** 2))


def _hessian(probe: Probe, samples: int) -> Tuple[Callable[[np.ndarray], np.ndarray], int]:
    """As a product with flat vectors over the learned weights, and their number."""
    x, y = probe.sample(samples)
    weights = probe.weights()
    learned = probe.learned()
    sizes = [w.size * moves for w, moves in zip(weights, learned)]

    def product(flat: np.ndarray) -> np.ndarray:
        parts = zip(np.split(np.ravel(flat), np.cumsum(sizes)[:-1]), weights)
        products = probe.hessian_product(
            x, y, [p.reshape(w.shape) if p.size else 0 * w for p, w in parts]
        )
        return np.concatenate([part.ravel() for part, size in zip(products, sizes) if size])

    return product, sum(sizes)


def _loss(logits: np.ndarray, y: np.ndarray) -> float:
    own = logits.astype(np.float64)
    return float(np.mean(special.logsumexp(own, axis=1) - own[np.arange(len(y)), y]))


def _normalised_loss(logits: np.ndarray, y: np.ndarray) -> Tuple[float, np.ndarray]:
    """That of centred logits of length 1, and its gradient in the logits."""
    centred = logits - logits.mean(axis=1, keepdims=True, dtype=np.float64)
    length = np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-10)
    unit = centred / length
    pull = special.softmax(unit, axis=1) - np.eye(unit.shape[1])[y]
    return _loss(unit, y), (pull - unit * np.sum(pull * unit, axis=1, keepdims=True)) / length


def _learned(probe: Probe, point: Point) -> Point:
    return [array * moves for array, moves in zip(point, probe.learned())]


def _dot(first: Point, second: Point) -> float:
    return float(sum(np.sum(a * b, dtype=np.float64) for a, b in zip(first, second)))


def _signs(rng: np.random.RandomState, shape: Tuple[int, ...]) -> np.ndarray:
    size = int(np.prod(shape))
    bits = np.unpackbits(np.frombuffer(rng.bytes(size // 8 + 1), np.uint8))[:size]
    return np.asarray(2 * bits.astype(np.float32) - 1).reshape(shape)
