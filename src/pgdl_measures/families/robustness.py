"""Robustness: the error on inputs near the training set."""

import contextlib
from typing import Dict

import numpy as np

from ..errors import NotApplicable
from ..images import augmented
from ..layers import LayerChoice, locate
from ..perturbations import interpolate, mean_per_class, mixup_logits, same_class_pairs
from ..probe import Probe
from ..registry import SHARE, Limit, measure

AUGMENT_LIMITS: Dict[str, Limit] = {
    "augment": ("generic", "specialised"),
    "colour": SHARE,
    "zoom_share": SHARE,
}


@measure(limits={"weight": SHARE})
def mixup(probe: Probe, *, weight: float = 0.5, samples: int = 2000) -> float:
    """Compute the error rate on interpolations of two training examples of one class.

    Classes count equally.

    Parameters
    ----------
    weight : float
        The share of the second example in a mixup example, which is lambda in the paper.
    samples : int
        The number of mixup examples.

    Returns
    -------
    float
        A larger value predicts a larger generalization gap.

    References
    ----------
    Natekar & Sharma (2020), equations 5 to 10.

    Examples
    --------
    >>> task = pgdl.load_task("sample_data/input_data/fashion_vgg")
    >>> table = pgdl.evaluate(task.models["model_6"], task.data, "mixup")
    >>> print(f"{table.iloc[0, 0]:.3g}")
    0.117
    """
    return float(manifold_mixup(probe, layer="input", weight=weight, samples=samples))


@measure(limits={"weight": SHARE})
def manifold_mixup(
    probe: Probe, *, layer: LayerChoice = None, weight: float = 0.5, samples: int = 2000
) -> float:
    """Compute the mixup error when a hidden layer's outputs are interpolated.

    Parameters
    ----------
    layer : int or str, optional
        The layer. By default it is the first whose output is not an affine function of the input.
    weight : float
        The share of the second example in a mixup example, which is lambda in the paper.
    samples : int
        The number of mixup examples.

    Returns
    -------
    float
        A larger value predicts a larger generalization gap.

    References
    ----------
    Natekar & Sharma (2020).

    Examples
    --------
    >>> task = pgdl.load_task("sample_data/input_data/fashion_vgg")
    >>> table = pgdl.evaluate(task.models["model_6"], task.data, "manifold_mixup")
    >>> print(f"{table.iloc[0, 0]:.3g}")
    0.0904
    """
    x, y = probe.sample(samples)
    layer = _first_nonlinear_layer(probe, x[:16]) if layer is None else layer
    pairs = same_class_pairs(y, probe.rng("mixup"), samples)
    (logits,) = mixup_logits(probe, x, pairs, [weight], layer)
    labels = y[pairs[:, 0]]
    return mean_per_class(output_margins(logits, labels) <= 0, labels)


@measure(needs="images", limits=AUGMENT_LIMITS)
def augment_performance(
    probe: Probe,
    *,
    augment: str = "generic",
    colour: float = 0.5,
    zoom_share: float = 1.0,
    samples: int = 1000,
) -> float:
    """Compute the cross-entropy on augmented training images.

    Parameters
    ----------
    augment : {"generic", "specialised"}
        Flips, contrast and zoom; or also hue, saturation and brightness.
    colour : float
        The largest change of hue and brightness.
    zoom_share : float
        The share of the images that are zoomed.
    samples : int
        The number of training examples.

    Returns
    -------
    float
        A larger value predicts a larger generalization gap.

    References
    ----------
    Natekar & Sharma (2020).

    Examples
    --------
    >>> task = pgdl.load_task("sample_data/input_data/fashion_vgg")
    >>> table = pgdl.evaluate(task.models["model_6"], task.data, "augment_performance")
    >>> print(f"{table.iloc[0, 0]:.3g}")
    1.27
    """
    x, y = probe.sample(samples)
    probe.require_logits()
    logits = probe.logits(augmented(x, probe.rng("augment"), augment, colour, zoom_share))
    return float(-log_softmax(logits)[np.arange(len(y)), y].mean())


def _first_nonlinear_layer(probe: Probe, x: np.ndarray) -> int:
    """Interpolating any earlier, as between a convolution and its batch norm, is plain mixup."""
    first = locate(probe.layers, None)
    for position in range(first, len(probe.layers)):
        # A layer does not apply if a skip connection bypasses it, or if the inputs are token ids.
        with contextlib.suppress(NotApplicable):
            probe.require_continuous()
            at_ends = probe.activations(x, position)
            at_midpoints = probe.activations(interpolate(x, x[::-1], 0.5), position)
            curvature = np.abs(at_midpoints - interpolate(at_ends, at_ends[::-1], 0.5)).max()
            if curvature > 1e-3 * np.abs(at_ends).max():
                probe.logits_from(at_ends, position)
                return position
    return first


def output_margins(logits: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The true class's logit minus the strongest other's."""
    is_true = np.arange(logits.shape[-1]) == y[:, None]
    rival = np.where(is_true, -np.inf, logits).max(axis=-1)
    return np.asarray(logits[..., np.arange(len(y)), y] - rival)


def log_softmax(logits: np.ndarray) -> np.ndarray:
    shifted = logits.astype(np.float64) - logits.max(axis=-1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True)))
