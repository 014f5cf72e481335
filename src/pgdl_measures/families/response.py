"""Perturbation response: how accuracy falls along an interpolation (Schiff et al. 2021)."""

from typing import Dict

import numpy as np

from ..layers import LayerChoice, locate
from ..perturbations import mixup_logits, other_class_pairs, same_class_pairs
from ..probe import Probe
from ..registry import Limit, measure
from .robustness import output_margins

STRENGTHS = np.linspace(0, 0.5, 11)
_PARTNER: Dict[str, Limit] = {"partner": ("intra", "inter")}


@measure(limits=_PARTNER)
def gi(
    probe: Probe, *, partner: str = "intra", layer: LayerChoice = "input", samples: int = 2000
) -> float:
    """Compute the Gi score, the accuracy that is lost along interpolations of examples.

    It runs from 0, where none is lost, to 1, where all is lost at once.

    Parameters
    ----------
    partner : {"intra", "inter"}
        Whether each example moves toward one of its own class, or of another.
    layer : int or str
        The layer whose outputs are interpolated, by index or name, or "input".
    samples : int
        The number of training examples.

    Returns
    -------
    float
        A larger value predicts a larger generalization gap.

    References
    ----------
    Schiff et al. (2021).

    Examples
    --------
    >>> task = pgdl.load_task("sample_data/input_data/fashion_vgg")
    >>> table = pgdl.evaluate(task.models["model_6"], task.data, "gi(partner=inter)")
    >>> print(f"{table.iloc[0, 0]:.3g}")
    0.116
    """
    return float(_integral(_deficit(probe, partner, layer, samples))[-1] / (STRENGTHS[-1] ** 2 / 2))


@measure(limits=_PARTNER)
def pal(
    probe: Probe, *, partner: str = "intra", layer: LayerChoice = "input", samples: int = 2000
) -> float:
    """Compute the Pal score, the accuracy lost late in an interpolation over that lost early.

    Late is the top 60% of the way, and early the bottom 10%.

    Parameters
    ----------
    partner : {"intra", "inter"}
        Whether each example moves toward one of its own class, or of another.
    layer : int or str
        The layer whose outputs are interpolated, by index or name, or "input".
    samples : int
        The number of training examples.

    Returns
    -------
    float
        A larger value predicts a larger generalization gap.

    References
    ----------
    Schiff et al. (2021).

    Examples
    --------
    >>> task = pgdl.load_task("sample_data/input_data/fashion_vgg")
    >>> table = pgdl.evaluate(task.models["model_6"], task.data, "pal(partner=inter)")
    >>> print(f"{table.iloc[0, 0]:.3g}")
    1.42e+03
    """
    area = _integral(_deficit(probe, partner, layer, samples))
    # A good model loses nothing at the bottom: count at least what one wrong example would.
    least = STRENGTHS[1] ** 2 / 2 / len(probe.sample(samples).y)
    return float((area[-1] - area[4]) / max(area[1], least))


def _deficit(probe: Probe, partner: str, layer: LayerChoice, samples: int) -> np.ndarray:
    """D(t): the integral of the error rate up to each strength."""

    def errors() -> np.ndarray:
        x, y = probe.sample(samples)
        rng = probe.rng("response")
        pairs = (
            same_class_pairs(y, rng, len(y)) if partner == "intra" else other_class_pairs(y, rng)
        )
        logits = mixup_logits(probe, x, pairs, STRENGTHS, layer)
        return np.asarray(np.mean(output_margins(logits, y[pairs[:, 0]]) <= 0, axis=1))

    key = "response", partner, locate(probe.layers, layer), samples
    return _integral(probe.remember(key, errors))


def _integral(heights: np.ndarray) -> np.ndarray:
    return np.append(0, np.cumsum((heights[1:] + heights[:-1]) / 2 * np.diff(STRENGTHS)))
