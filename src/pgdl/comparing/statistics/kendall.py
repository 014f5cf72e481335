"""Kendall's tau of runs that need form no grid: its interval, and what chance can give."""

import numpy as np
from scipy import special
from scipy.stats import kendalltau, rankdata

from pgdl.comparing.statistics.intervals import LEVEL

FEWEST = 6  # runs, for an interval or a sign worth telling
RARELY = 0.05
_ROWS = 256


def tau(values: np.ndarray, gaps: np.ndarray) -> float:
    return float(kendalltau(values, gaps).statistic) if len(gaps) > 1 else np.nan


def tau_interval(values: np.ndarray, gaps: np.ndarray) -> tuple[float, float]:
    """For all the runs that the search could have drawn, by a jackknife of Fisher's z."""
    size = len(gaps)
    x, y = (rankdata(array, "min").astype(np.int16) for array in (values, gaps))
    # For each run: the others that agree less those that do not, and those untied in x and in y.
    agreeing = [
        (np.sign(x[at : at + _ROWS, None] - x) * np.sign(y[at : at + _ROWS, None] - y)).sum(axis=1)
        for at in range(0, size, _ROWS)
    ]
    own = np.array([np.concatenate(agreeing), *(size - np.bincount(r)[r] for r in (x, y))], float)
    whole = own.sum(axis=1, keepdims=True) / 2
    if size < FEWEST or not (whole - own)[1:].all():
        return np.nan, np.nan
    # One pair more, which is undecided, keeps z finite.
    (z,), others = (np.arctanh(s / (np.sqrt(a * b) + 1)) for s, a, b in (whole, whole - own))
    error = np.sqrt((size - 1) * others.var()) if np.ptp(others) else np.sqrt(0.437 / (size - 4))
    low, high = np.tanh(z + special.ndtri([(1 - LEVEL) / 2, (1 + LEVEL) / 2]) * error)
    observed = tau(values, gaps)
    return min(float(low), observed), max(float(high), observed)


def spread_by_chance(gaps: np.ndarray) -> float:
    """The standard deviation of a random measure's tau."""
    size = len(gaps)
    ties = np.unique(gaps, return_counts=True)[1].astype(float)
    pairs = size * (size - 1) / 2
    tied = ties * (ties - 1) / 2
    variance = (pairs * (2 * size + 5) - tied @ (2 * ties + 5)) / 9
    return float(np.sqrt(variance / pairs / (pairs - tied.sum()))) if len(ties) > 1 else np.nan


def chance_of_best(spread: float, tried: int = 1) -> float:
    """What the best of so many random taus passes one time in twenty, in either direction."""
    return float(np.minimum(special.ndtri((1 + (1 - RARELY) ** (1 / tried)) / 2) * spread, 1))
