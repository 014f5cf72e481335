"""Separability: the distance to the decision boundary, on clean and on perturbed inputs."""

from typing import Any, Dict

import numpy as np

from ..errors import NotApplicable
from ..images import augmented
from ..layers import LayerChoice
from ..perturbations import Lazy, mixup_examples, same_class_pairs
from ..probe import Probe
from ..registry import SHARE, Limit, measure
from .robustness import AUGMENT_LIMITS

_LIMITS: Dict[str, Limit] = {"summary": ("signature", "mean"), "variance": ("total", "trimmed")}


@measure(signed=True, limits=_LIMITS)
def margin(
    probe: Probe,
    *,
    layer: LayerChoice = None,
    summary: str = "signature",
    variance: str = "total",
    samples: int = 1000,
) -> float:
    """Compute minus the normalised distance from a layer's features to the decision boundary.

    Parameters
    ----------
    layer : int or str, optional
        The layer, by index or name, or "input". By default it is the first with a kernel.
    summary : {"signature", "mean"}
        The mean of the three quartiles and two fences, or the plain mean.
    variance : {"total", "trimmed"}
        What the distance is normalised by: the sum of the features' variances, or their 5%-trimmed
        mean.
    samples : int
        The number of training examples.

    Returns
    -------
    float
        A larger value predicts a larger generalization gap.

    References
    ----------
    Natekar & Sharma (2020), equations 11 to 13.

    Examples
    --------
    >>> task = pgdl.load_task("sample_data/input_data/fashion_vgg")
    >>> table = pgdl.evaluate(task.models["model_6"], task.data, "margin")
    >>> print(f"{table.iloc[0, 0]:.3g}")
    -0.00723
    """
    return -_summarise(distribution(probe, *probe.sample(samples), layer, variance), summary)


@measure(needs="images", signed=True, limits={**_LIMITS, **AUGMENT_LIMITS})
def augment_margin(
    probe: Probe,
    *,
    augment: str = "generic",
    colour: float = 0.5,
    zoom_share: float = 1.0,
    layer: LayerChoice = None,
    summary: str = "signature",
    variance: str = "total",
    samples: int = 1000,
) -> float:
    """Compute `margin` on augmented training images.

    Parameters
    ----------
    augment : {"generic", "specialised"}
        Flips, contrast and zoom; or also hue, saturation and brightness.
    colour : float
        The largest change of hue and brightness.
    zoom_share : float
        The share of the images that are zoomed.
    layer : int or str, optional
        The layer, by index or name, or "input". By default it is the first with a kernel.
    summary : {"signature", "mean"}
        The mean of the three quartiles and two fences, or the plain mean.
    variance : {"total", "trimmed"}
        What the distance is normalised by: the sum of the features' variances, or their 5%-trimmed
        mean.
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
    >>> table = pgdl.evaluate(task.models["model_6"], task.data, "augment_margin")
    >>> print(f"{table.iloc[0, 0]:.3g}")
    -0.00128
    """
    x, y = probe.sample(samples)
    images = augmented(x, probe.rng("augment"), augment, colour, zoom_share)
    return -_summarise(distribution(probe, images, y, layer, variance), summary)


@measure(signed=True, limits={**_LIMITS, "weight": SHARE})
def mixup_margin(
    probe: Probe,
    *,
    weight: float = 0.5,
    layer: LayerChoice = None,
    summary: str = "signature",
    variance: str = "total",
    samples: int = 1000,
) -> float:
    """Compute `margin` on interpolations of two training examples of one class.

    Parameters
    ----------
    weight : float
        The share of the second example in a mixup example, which is lambda in the paper.
    layer : int or str, optional
        The layer, by index or name, or "input". By default it is the first with a kernel.
    summary : {"signature", "mean"}
        The mean of the three quartiles and two fences, or the plain mean.
    variance : {"total", "trimmed"}
        What the distance is normalised by: the sum of the features' variances, or their 5%-trimmed
        mean.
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
    >>> table = pgdl.evaluate(task.models["model_6"], task.data, "mixup_margin")
    >>> print(f"{table.iloc[0, 0]:.3g}")
    -0.00494
    """
    x, y = probe.sample(samples)
    pairs = same_class_pairs(y, probe.rng("mixup"), samples)
    mixed = mixup_examples(probe, x, pairs, weight)
    return -_summarise(distribution(probe, mixed, y[pairs[:, 0]], layer, variance), summary)


@measure(signed=True, limits={**_LIMITS, "step": SHARE})
def adversarial_margin(
    probe: Probe,
    *,
    step: float = 0.01,
    layer: LayerChoice = None,
    summary: str = "signature",
    variance: str = "total",
    samples: int = 1000,
) -> float:
    """Compute `margin` after one gradient-sign step against it.

    Parameters
    ----------
    step : float
        The step's size, as a share of the data's range.
    layer : int or str, optional
        The layer, by index or name, or "input". By default it is the first with a kernel.
    summary : {"signature", "mean"}
        The mean of the three quartiles and two fences, or the plain mean.
    variance : {"total", "trimmed"}
        What the distance is normalised by: the sum of the features' variances, or their 5%-trimmed
        mean.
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
    >>> table = pgdl.evaluate(task.models["model_6"], task.data, "adversarial_margin")
    >>> print(f"{table.iloc[0, 0]:.3g}")
    -0.00346
    """
    probe.require_continuous()
    x, y = probe.sample(samples)
    low, high = x.min(), x.max()

    def attack(rows: Any) -> np.ndarray:
        direction = np.sign(probe.input_gradients(x[rows], y[rows]))
        return np.asarray(np.clip(x[rows] - step * (high - low) * direction, low, high))

    return -_summarise(distribution(probe, Lazy(x.shape, attack), y, layer, variance), summary)


def distribution(
    probe: Probe, x: Any, y: np.ndarray, layer: LayerChoice = None, variance: str = "total"
) -> np.ndarray:
    """Each example's first-order distance to the boundary, over the features' spread."""
    margins, norms, variances = probe.margins(x, y, layer)
    if variance == "trimmed":
        cut = len(variances) // 20
        spread = np.sqrt(np.sort(variances)[cut : len(variances) - cut].mean())
    else:
        spread = np.sqrt(variances.sum())
    # Where the gradient vanishes, the first-order distance is undefined.
    sloped = norms > 0
    if not (spread > 0 and sloped.any()):
        raise NotApplicable("the layer's output or the logits are constant: the network is dead.")
    return np.asarray(margins[sloped] / norms[sloped].astype(np.float64) / spread)


def _summarise(values: np.ndarray, summary: str) -> float:
    if summary == "mean":
        return float(values.mean())
    low, median, high = np.percentile(values, [25, 50, 75])
    whisker = 1.5 * (high - low)
    fences = max(low - whisker, values.min()), min(high + whisker, values.max())
    return float(np.mean([low, median, high, *fences]))
