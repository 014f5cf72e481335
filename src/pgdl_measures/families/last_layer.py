"""The features that the last kernel reads."""

from typing import Callable, Tuple

import numpy as np
from scipy import special

from ..errors import NotApplicable
from ..probe import Probe
from ..registry import measure

BATCH = 128
MISFIT = 0.02  # of the logits' range, which leaves room for 16-bit floats
_NOT_LINEAR = "the logits are not a linear function of the last kernel's inputs."

# Which of the last kernel's inputs, given as (examples, positions, channels), reach the logits.
# A 1x1 convolution that ends a network reads, in effect, the mean.
_READINGS: Tuple[Callable[[np.ndarray], np.ndarray], ...] = (
    lambda h: h.mean(axis=1),
    lambda h: h.reshape(len(h), -1),
    lambda h: h[:, 0],
    lambda h: h[:, -1],
)


@measure
def relative_flatness(probe: Probe, *, samples: int = 2000) -> float:
    """Compute the relative flatness of the last layer.

    It is the trace of each block of its Hessian, times the product of those two classes' weights.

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
    Petzka et al. (2021).

    Examples
    --------
    >>> task = pgdl.load_task("sample_data/input_data/fashion_vgg")
    >>> table = pgdl.evaluate(task.models["model_6"], task.data, "relative_flatness")
    >>> print(f"{table.iloc[0, 0]:.3g}")
    12.2
    """
    h, is_linear = _features(probe, samples)
    kernel = _kernel(probe)
    if not is_linear:
        raise NotApplicable(_NOT_LINEAR)
    probabilities = special.softmax(np.float64(probe.sample_logits(samples)), axis=1)
    products = kernel.T @ kernel
    bends = probabilities @ np.diag(products) - np.sum(
        probabilities @ products * probabilities, axis=1
    )
    return max(0.0, float(np.mean(np.square(h).sum(axis=1) * bends)))


@measure
def neural_collapse(probe: Probe, *, samples: int = 2000) -> float:
    """Compute NC1, the last features' scatter within classes over that between them.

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
    Papyan, Han & Donoho (2020).

    Examples
    --------
    >>> task = pgdl.load_task("sample_data/input_data/fashion_vgg")
    >>> table = pgdl.evaluate(task.models["model_6"], task.data, "neural_collapse")
    >>> print(f"{table.iloc[0, 0]:.3g}")
    0.318
    """
    h, _ = _features(probe, samples)
    labels, members = np.unique(probe.sample(samples).y, return_inverse=True)
    if len(labels) == len(h):
        raise NotApplicable("no class has two examples in the sample.")
    means = np.stack([h[members == label].mean(axis=0) for label in range(len(labels))])
    _, sizes, axes = np.linalg.svd(means - means.mean(axis=0), full_matrices=False)
    kept = sizes > 1e-6 * sizes[0]
    if not kept.any():
        raise NotApplicable("it needs two classes whose features differ.")
    # tr(within @ pinv(between)) / classes, without forming either matrix.
    return float(np.square((h - means[members]) @ axes[kept].T / sizes[kept]).sum() / len(h))


def _kernel(probe: Probe) -> np.ndarray:
    """As (features, classes)."""
    array = probe.kernels()[-1].array.astype(np.float64)
    padding = [(0, 0), (int(probe.units == 1), 0)]
    return np.asarray(np.pad(array.reshape(-1, array.shape[-1]), padding, "constant"))


def _features(probe: Probe, samples: int) -> Tuple[np.ndarray, bool]:
    """The last kernel's inputs, and whether the logits are linear in them.

    Where it is applied at many positions, those are pooled in the way that reproduces the logits.
    """
    probe.require_logits()
    x = probe.sample(samples).x
    kernel = _kernel(probe)
    last = max((at for at, layer in enumerate(probe.layers) if layer.has_kernel), default=0)

    def before(start: int) -> np.ndarray:
        h = probe.layer_inputs(x[start : start + BATCH], last)
        return h.reshape(len(h), -1, h.shape[-1])

    def misfit(h: np.ndarray) -> float:
        if kernel.shape != (h.shape[1], probe.classes):
            return np.inf
        logits = probe.sample_logits(samples)[: len(h)]
        error, span = (
            np.ptp(np.diff(scores), axis=0).max() for scores in (logits - h @ kernel, logits)
        )
        return float(error / (span + 1e-3 * np.abs(logits).max() + 1e-30))

    def compute() -> Tuple[np.ndarray, bool]:
        first = before(0)
        misfits = [misfit(read(first)) for read in _READINGS]
        is_linear = min(misfits) <= MISFIT
        # Something may follow a 1x1 convolution, such as a ReLU, and it still reads those maps.
        is_pointwise = probe.kernels()[-1].array.ndim > 2 and len(kernel) == first.shape[-1]
        if not (is_linear or is_pointwise):
            raise NotApplicable(_NOT_LINEAR)
        read = _READINGS[int(np.argmin(misfits)) if is_linear else 0]
        rest = (np.array(read(before(start))) for start in range(BATCH, len(x), BATCH))
        return np.concatenate([read(first), *rest]).astype(float), is_linear

    return probe.remember(("last features", samples), compute)
