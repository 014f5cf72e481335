"""Margins normalised by the k-variance of each class's features (Chuang et al. 2021)."""

from typing import NamedTuple

import numpy as np

from ..errors import NotApplicable
from ..layers import INPUT, LayerChoice, first_with_strides, locate
from ..probe import Probe
from ..registry import Between, measure
from .clustering import distances

# The layers among which the published code takes the input of the first that has strides.
_PUBLISHED = {None: (2, 3, 4, 5), "eighth": (8, 9, 6, 7, 5, 4, 3, 2)}


class _Terms(NamedTuple):
    margin: np.ndarray
    gradient_norm: np.ndarray
    spreads: np.ndarray  # for each class, its share times its k-variance
    steepest: np.ndarray  # for each class, its largest gradient norm


@measure(signed=True, limits={"per_class": Between(2)})
def kv_margin(probe: Probe, *, layer: LayerChoice = None, per_class: int = 200) -> float:
    """Compute minus the median margin, over the k-variances times the Lipschitz constants.

    Both are taken for each class, and their products are averaged.

    Parameters
    ----------
    layer : int or str, optional
        The layer, by index or name, or "eighth". By default it is the first with a kernel.
    per_class : int
        The number of examples of each class.

    Returns
    -------
    float
        A larger value predicts a larger generalization gap.

    References
    ----------
    Chuang et al. (2021).

    Examples
    --------
    >>> task = pgdl.load_task("sample_data/input_data/fashion_vgg")
    >>> table = pgdl.evaluate(task.models["model_6"], task.data, "kv_margin")
    >>> print(f"{table.iloc[0, 0]:.3g}")
    -0.0119
    """
    terms = _terms(probe, layer, per_class)
    return _over(-np.median(terms.margin), terms.spreads @ terms.steepest)


@measure(signed=True, limits={"per_class": Between(2)})
def kv_gn_margin(probe: Probe, *, layer: LayerChoice = None, per_class: int = 200) -> float:
    """Compute minus the median gradient-normalised margin, over the classes' k-variances.

    Parameters
    ----------
    layer : int or str, optional
        The layer, by index or name, or "eighth". By default it is the first with a kernel.
    per_class : int
        The number of examples of each class.

    Returns
    -------
    float
        A larger value predicts a larger generalization gap.

    References
    ----------
    Chuang et al. (2021).

    Examples
    --------
    >>> task = pgdl.load_task("sample_data/input_data/fashion_vgg")
    >>> table = pgdl.evaluate(task.models["model_6"], task.data, "kv_gn_margin")
    >>> print(f"{table.iloc[0, 0]:.3g}")
    -0.0186
    """
    terms = _terms(probe, layer, per_class)
    return _over(-np.median(terms.margin / (terms.gradient_norm + 1e-6)), terms.spreads.sum())


def _terms(probe: Probe, layer: LayerChoice, per_class: int) -> _Terms:
    from scipy.optimize import linear_sum_assignment

    if layer in _PUBLISHED:
        strided = first_with_strides(probe.layers, _PUBLISHED[layer])
        layer = None if strided is None else strided - 1
    at = locate(probe.layers, layer)
    layer = "input" if at == INPUT else at

    def k_variance(x: np.ndarray) -> float:
        half = len(x) // 2
        cost = distances(probe.activations(x[: 2 * half], layer).reshape(2 * half, -1))[
            :half, half:
        ]
        return float(cost[linear_sum_assignment(cost)].mean())

    def compute() -> _Terms:
        x, y = probe.sample(per_class * probe.classes)
        margin, norm, _ = probe.margins(x, y, layer)
        classes = [rows for rows in (np.flatnonzero(y == c) for c in np.unique(y)) if len(rows) > 1]
        counted = sum(map(len, classes))
        spreads = [len(rows) / counted * k_variance(x[rows[: 2 * per_class]]) for rows in classes]
        return _Terms(margin, norm, np.array(spreads), np.array([norm[r].max() for r in classes]))

    return probe.remember(("k-variance", at, per_class), compute)


def _over(margin: float, scale: float) -> float:
    if not scale > 0:
        raise NotApplicable("no class's features vary, or the logits do not depend on them.")
    return float(margin / scale)
