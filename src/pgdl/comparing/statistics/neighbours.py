"""Criteria from the pairs of models that differ in one hyperparameter alone."""

from collections.abc import Iterator

import numpy as np

Codes = dict[str, np.ndarray]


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
