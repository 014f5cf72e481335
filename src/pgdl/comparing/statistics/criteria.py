"""How well a measure ranks a table of models: a row for each, with its gap and hyperparameters."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from pgdl.comparing.statistics.kendall import tau
from pgdl.contract.cmi import Grid, codes_of, level_of
from pgdl.contract.errors import PgdlError, suggestion
from pgdl.support.cells import unrounded

Codes = dict[str, np.ndarray]


def cmi(table: pd.DataFrame, measure: str, gap: str, hparams: Sequence[str]) -> float:
    """The competition's conditional mutual information, from 0 to 100. Nearly blind to sign."""
    return 100 * Grid(_numbers(table, gap), _codes(table, hparams)).score(_numbers(table, measure))


def chance(table: pd.DataFrame, gap: str, hparams: Sequence[str]) -> float:
    """The CMI that a random measure passes one time in twenty on this grid."""
    return 100 * Grid(_numbers(table, gap), _codes(table, hparams)).chance()


def kendall(table: pd.DataFrame, measure: str, gap: str) -> float:
    """Kendall's tau-b, from -1 to 1; NaN for a constant measure."""
    return tau(_numbers(table, measure), _numbers(table, gap))


def granulated_kendall(
    table: pd.DataFrame, measure: str, gap: str, hparams: Sequence[str]
) -> float:
    """The mean over hyperparameters of the mean tau among models that differ in that one alone.

    Jiang et al. (2019). NaN if no two models differ in just one hyperparameter.
    """
    taus = taus_by_hparam(_numbers(table, measure), _numbers(table, gap), _codes(table, hparams))
    return float(np.mean(list(taus.values()) or np.nan))


def sign_error(table: pd.DataFrame, measure: str, gap: str, hparams: Sequence[str]) -> float:
    """The share of pairs ranked the wrong way, for the worst change of one hyperparameter.

    Dziugaite et al. (2020). A tie in the measure counts half, and equal gaps are left out.
    """
    return worst_sign_error(_numbers(table, measure), _numbers(table, gap), _codes(table, hparams))


def taus_by_hparam(values: np.ndarray, gaps: np.ndarray, codes: Codes) -> dict[str, float]:
    taus = {}
    for name, u, v, sets in _neighbours(codes):
        agreement = np.sign(values[u] - values[v]) * np.sign(gaps[u] - gaps[v])
        taus[name] = float(np.mean(_means(agreement, sets)))
    return taus


def worst_sign_error(values: np.ndarray, gaps: np.ndarray, codes: Codes) -> float:
    errors: list[float] = []
    for name, u, v, _ in _neighbours(codes):
        u, v = u[gaps[u] != gaps[v]], v[gaps[u] != gaps[v]]
        wrong = (1 - np.sign(values[u] - values[v]) * np.sign(gaps[u] - gaps[v])) / 2
        errors.extend(_means(wrong, codes[name][u] * len(gaps) + codes[name][v]))
    return float(max(errors, default=np.nan))


def _neighbours(codes: Codes) -> Iterator[tuple[str, np.ndarray, np.ndarray, np.ndarray]]:
    """For each hyperparameter, the pairs (u, v) that differ in it alone, and each one's set."""
    for name, own in codes.items():
        others = [codes[other] for other in codes if other != name]
        sets = np.zeros_like(own)
        for other in others:
            sets = np.unique(sets * len(own) + other, return_inverse=True)[1]
        # In this order, a model's partners are those after its own level, to the end of its set.
        order = np.argsort(keys := sets * len(own) + own)
        starts = np.searchsorted(keys[order], keys, "right")
        counts = np.searchsorted(sets[order], sets, "right") - starts
        u = np.repeat(np.arange(len(own)), counts)
        v = order[np.arange(len(u)) + (starts + counts - np.cumsum(counts))[u]]
        if len(u):
            yield name, u, v, sets[u]


def _means(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    members = np.unique(groups, return_inverse=True)[1]
    return np.asarray(np.bincount(members, values) / np.bincount(members))


def _column(table: pd.DataFrame, name: str) -> pd.Series:
    if name not in table.columns:
        raise PgdlError(f"the table has no column {name!r}. {suggestion(name, map(str, table))}")
    return table[name]


def _numbers(table: pd.DataFrame, name: str) -> np.ndarray:
    numbers = np.asarray(pd.to_numeric(_column(table, name), errors="coerce"), float)
    if not np.isfinite(numbers).all():
        row = table.index[~np.isfinite(numbers)][0]
        raise PgdlError(f"column {name!r} is not a finite number in row {row}. Drop that row.")
    return numbers


def _codes(table: pd.DataFrame, hparams: Sequence[str]) -> Codes:
    return {name: codes_of(unrounded([*map(level_of, _column(table, name))])) for name in hparams}
