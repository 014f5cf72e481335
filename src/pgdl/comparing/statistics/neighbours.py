"""Criteria from the pairs of models that differ in one hyperparameter alone."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

Codes = dict[str, np.ndarray]


def taus_by_hparam(values: np.ndarray, gaps: np.ndarray, codes: Codes) -> dict[str, float]:
    taus = {}
    for name, u, v, sets in _neighbours(codes):
        agreement = np.sign(values[u] - values[v]) * np.sign(gaps[u] - gaps[v])
        taus[name] = round(float(np.mean(_means(agreement, sets))), 12) + 0.0  # and never -0.0
    return taus


class Change(NamedTuple):
    """The pairs of models that differ in one hyperparameter alone, by the same two values."""

    hparam: str
    models: tuple[int, int]  # one such pair
    wrong: float  # the pairs that a measure ranks the wrong way. A tie counts half
    pairs: int

    def text(self, settings: Mapping[str, Sequence[Any]]) -> str:
        first, second = (settings[self.hparam][model] for model in self.models)
        return f"{self.hparam}, {first} to {second}: {self.wrong:g} of {self.pairs} pairs"


def worst_change(values: np.ndarray, gaps: np.ndarray, codes: Codes) -> Change | None:
    """Return the change of one hyperparameter whose pairs the measure most often gets wrong."""
    worst = []
    for name, u, v, _ in _neighbours(codes):
        differ = gaps[u] != gaps[v]
        u = u[differ]
        v = v[differ]
        is_wrong = (1 - np.sign(values[u] - values[v]) * np.sign(gaps[u] - gaps[v])) / 2
        changes = codes[name][u] * len(gaps) + codes[name][v]
        _, first, members = np.unique(changes, return_index=True, return_inverse=True)
        wrong = np.bincount(members, is_wrong)
        pairs = np.bincount(members)
        for at in np.lexsort([-pairs, -wrong / pairs])[:1]:
            worst.append(Change(name, (u[first[at]], v[first[at]]), wrong[at], pairs[at]))
    return max(worst, key=lambda change: (change.wrong / change.pairs, change.pairs), default=None)


def worst_sign_error(values: np.ndarray, gaps: np.ndarray, codes: Codes) -> float:
    change = worst_change(values, gaps, codes)
    return float(change.wrong / change.pairs) if change else np.nan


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
