"""How a score would vary if the same grid were trained again.

The grid is fixed, so resampling models would be the wrong experiment. Instead the gap and the
measure are each split into what the hyperparameters explain and a residual, and the residuals
are resampled together. The draws are the same for every measure, so differences are paired.
"""

import itertools

import numpy as np
from scipy.stats import norm, rankdata

from pgdl.contract.cmi import CHANCE_PERCENTILE, Grid

LEVEL = 0.9
DRAWS = 200
# The residuals come from a single zoo, so their spread is itself uncertain. Set by simulation.
WIDENING = 1.2


class Retrainings:
    def __init__(self, grid: Grid, seed: int = 0, draws: int = DRAWS) -> None:
        self._grid = grid
        size = len(grid.gaps)
        self._basis = _explained_space(list(grid.codes.values()))
        leverage = np.square(self._basis).sum(axis=1)
        self._unshrink = 1 / np.sqrt(np.maximum(1 - leverage, 1e-6))
        rng = np.random.RandomState(seed)
        self._donors = rng.randint(size, size=(min(draws, grid.draws()), size))
        self._signs = rng.choice([-1, 1], self._donors.shape)
        self._gaps = self._redrawn(grid.gaps)

    def scores(self, values: np.ndarray) -> np.ndarray:
        """Plausible expected scores, around the observed one."""
        # On the root scale the spread hardly depends on the score, so it can be moved.
        roots = np.sqrt(self._grid.scores(self._redrawn(values), self._gaps))
        moved = np.sqrt(self._grid.score(values)) + WIDENING * (roots - roots.mean())
        return np.asarray(np.clip(moved, 0, 1) ** 2)

    def _redrawn(self, values: np.ndarray) -> np.ndarray:
        normal = normal_scores(values)
        explained = self._basis @ (self._basis.T @ normal)
        residuals = (normal - explained) * self._unshrink
        # Rounded, so that models that are tied and have no residual stay tied.
        return np.asarray(np.round(explained + self._signs * residuals[self._donors], 9))


def interval(draws: np.ndarray) -> tuple[float, float]:
    low, high = np.quantile(draws, [(1 - LEVEL) / 2, (1 + LEVEL) / 2])
    return float(low), float(high)


def normal_scores(values: np.ndarray) -> np.ndarray:
    """The score sees ranks alone, so its interval must too."""
    return np.asarray(norm.ppf((rankdata(values) - 0.5) / len(values)))


def _explained_space(codes: list[np.ndarray]) -> np.ndarray:
    """An orthonormal basis of the pairwise effects; of simpler ones if too little would be left."""
    size = len(codes[0])
    pairs = [a * size + b for a, b in itertools.combinations(codes, 2)]
    for factors in (pairs, codes, [np.zeros(size)]):
        basis = _span_of(np.hstack([factor[:, None] == np.unique(factor) for factor in factors]))
        if basis.shape[1] <= 0.7 * size:
            break
    return np.asarray(basis)


def best_of(noise: np.ndarray, tried: int) -> float:
    """What the best of so many random scores passes one time in twenty.

    The draws are too few to show so far a tail, so beyond their own percentile it is exponential.
    """
    base, chance = np.percentile(noise, [90, CHANCE_PERCENTILE])
    rarely = 1 - CHANCE_PERCENTILE / 100
    further = np.log(rarely / (1 - (1 - rarely) ** (1 / tried))) if tried > 1 else 0
    excess = 10 * np.maximum(noise - base, 0).mean()
    return float(np.minimum(chance + further * excess, 100))


def _span_of(flags: np.ndarray) -> np.ndarray:
    """An orthonormal basis of the columns, from the smaller of their two Gram matrices."""
    design = flags.astype(np.float32)  # which counts exactly
    is_tall = len(flags) > flags.shape[1]
    squares, vectors = np.linalg.eigh(
        np.float64(design.T @ design if is_tall else design @ design.T)
    )
    kept = squares > 1e-7
    return np.asarray(
        design @ (vectors[:, kept] / np.sqrt(squares[kept])) if is_tall else vectors[:, kept]
    )
