"""What a measure says of the gap beyond what the settings say.

Each is explained by a Bayesian regression on the settings, and every run is predicted from the
others. Kendall's tau is then taken between the two sets of errors.
"""

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy.stats import rankdata

from pgdl.comparing.statistics.intervals import normal_scores
from pgdl.comparing.statistics.kendall import chance_of_best, spread_by_chance, tau
from pgdl.contract.cmi import codes_of, level_of

FEWEST_RUNS = 10
MOST_FEATURES = 600
_HIGHEST_DEGREE = 7  # of the polynomial in one setting
_INTERACTION_ROOM = 200  # features, beyond which no more products of settings are added
_ROUNDS = 12  # of the updates to the priors
_DRAWS = 4000


class Controls:
    def __init__(self, settings: Mapping[str, Sequence[Any]], gaps: np.ndarray) -> None:
        effects = [_effects(list(map(level_of, cells))) for cells in settings.values()]
        bends = (np.hstack([b / k for k, b in enumerate(e[1:], 1)]) for e in effects if e[1:])
        blocks = [block for block in (*(effect[0] for effect in effects), *bends) if block.size]
        for degree in (2, 3, 4):
            room = max(0, _INTERACTION_ROOM - sum(block.shape[1] for block in blocks))
            products = list(itertools.islice(_products(effects, degree), room + 1))
            if not 0 < len(products) <= room:
                break
            blocks.append(np.transpose(products))
        self._blocks = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
        self._gap = None
        if len(gaps) >= FEWEST_RUNS and 0 < len(self._blocks) <= MOST_FEATURES:
            self._x = np.hstack(blocks) - np.hstack(blocks).mean(axis=0)
            self._gram = self._x.T @ self._x
            self._gap = self._fit(gaps)

    def partial_tau(self, values: np.ndarray) -> tuple[float, float]:
        """And the size that it passes one time in twenty if the measure adds nothing."""
        if self._gap is None or not np.ptp(values):
            return np.nan, np.nan
        gap = self._gap
        own = self._fit(values)
        # What the regression misses of the settings' effect is in both errors. At worst that
        # effect is the same in both, and then its part in their agreement is known.
        missed = own.errors_of(gap.fitted) * own.fitted.std() / max(gap.fitted.std(), 1e-9)
        shared = abs(missed @ gap.errors) / np.linalg.norm(gap.errors) / np.linalg.norm(own.errors)
        free = max(1 - max(own.leverage.mean(), gap.leverage.mean()), 1e-3)
        noise = chance_of_best(spread_by_chance(gap.errors) / np.sqrt(free))
        # A threshold leaves errors that agree among runs whose gaps were predicted alike.
        order = np.argsort(gap.predicted)
        first = own.errors[order]
        second = gap.errors[order]
        rough = (tau(first, _beside(second)) + tau(second, _beside(first))) / 2
        chance = min(1, 2 / np.pi * np.arcsin(min(shared, 1)) + max(rough, 0) + noise)
        return tau(own.errors, gap.errors), float(chance)

    def _fit(self, values: np.ndarray) -> "_Fit":
        """Only the values' order counts. Their scale is fitted, as that on which effects add up."""
        y = normal_scores(values)
        sizes = np.bincount(self._blocks)
        shares = (rankdata(values) - 0.5) / len(y)
        penalties = np.ones(len(sizes))
        draws = np.random.RandomState(0).randn(max(1, _DRAWS // len(y)), len(y))
        for _ in range(_ROUNDS):
            y = (y - y.mean()) / y.std()
            inverse = np.linalg.inv(self._gram + np.diag(penalties[self._blocks]))
            weights = inverse @ (self._x.T @ y)
            # MacKay's updates, with a prior of its own for each block of features.
            used = sizes - penalties * np.bincount(self._blocks, inverse.diagonal())
            noise = np.square(y - self._x @ weights).sum() / max(len(y) - 1 - used.sum(), 1)
            spreads = (np.bincount(self._blocks, weights**2) + 1e-3 / sizes) / (used + 0.5)
            penalties = np.clip(noise / spreads, 1e-3, 1e6)
            # With the noise of new runs, or a few could be put in perfect order.
            spread = np.sqrt(noise / max(1 - used.sum() / len(y), 0.1))
            implied = np.sort(self._x @ weights + spread * draws, axis=None)
            y = implied[(shares * len(implied)).astype(int)]
        return _Fit(self._x, self._x @ inverse, y - y.mean())


class _Fit:
    def __init__(self, x: np.ndarray, solved: np.ndarray, y: np.ndarray) -> None:
        self._x = x
        self._solved = solved
        self.leverage = (x * solved).sum(axis=1) + 1 / len(y)
        self.fitted = solved @ (x.T @ y)
        self.errors = self.errors_of(y)
        self.predicted = y - self.errors

    def errors_of(self, y: np.ndarray) -> np.ndarray:
        """Of each run, when it is predicted from the others."""
        return np.asarray((y - self._solved @ (self._x.T @ y)) / (1 - self.leverage))


def _beside(errors: np.ndarray) -> np.ndarray:
    """The sum of each one's three neighbours on either side."""
    return np.convolve(errors, [1, 1, 1, 0, 1, 1, 1], "same")


def _effects(levels: list[Any]) -> list[np.ndarray]:
    """A setting's features by their degree. Its names are of the first."""
    is_number = np.array([isinstance(level, float) and np.isfinite(level) for level in levels])
    names = codes_of("" if is_it else level for level, is_it in zip(levels, is_number, strict=True))
    kinds = np.flatnonzero(np.bincount(names) > 1)[: (MOST_FEATURES + 1) * names.any()]
    numbers = np.array([level for level, is_it in zip(levels, is_number, strict=True) if is_it])
    curves = np.zeros((len(levels), np.clip(len(set(numbers)) - 1, 0, _HIGHEST_DEGREE)))
    if curves.size:
        curves[is_number] = legvander(_evenly(numbers), curves.shape[1])[:, 1:]
    plain = np.hstack([names[:, None] == kinds, curves[:, :1]])
    return [curve - curve.mean(axis=0) for curve in (plain, *curves.T[1:, :, None])]


def _evenly(numbers: np.ndarray) -> np.ndarray:
    """From -1 to 1, on the plain or the log scale, whichever spreads them more evenly."""
    scales = numbers, np.arcsinh(1e3 * numbers / np.abs(numbers[numbers != 0]).min())
    best = max(scales, key=lambda scaled: np.corrcoef(scaled, rankdata(numbers))[0, 1])
    return np.asarray(2 * (best - best.min()) / np.ptp(best) - 1)


def _products(effects: list[list[np.ndarray]], degree: int) -> Iterator[np.ndarray]:
    """Of the features of two or more settings, whose degrees add up to this one."""
    for chosen in itertools.combinations_with_replacement(range(len(effects)), degree):
        powers = Counter(chosen)
        if len(powers) > 1 and all(power <= len(effects[at]) for at, power in powers.items()):
            factors = (effects[at][power - 1].T for at, power in powers.items())
            yield from (np.prod(combination, axis=0) for combination in itertools.product(*factors))
