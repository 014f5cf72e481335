"""The competition's metric: conditional mutual information, as the 2020 scorer computed it."""

import copy
import itertools
from typing import Any, Dict, Hashable, Iterable, List, Mapping, Tuple

import numpy as np

from pgdl.contract.errors import PgdlError
from pgdl.contract.ordered_pairs import FEW, MOST, Groups

CHANCE_PERCENTILE = 95
_PILOT = 8  # draws
_OUT_OF_REACH = 4  # standard deviations
_CHUNK = 2**21  # numbers held at once


def level_of(value: Any) -> Hashable:
    """One form for a hyperparameter's value, so that 256, 256.0 and "256" are the same."""
    if isinstance(value, (list, tuple, np.ndarray)):
        return tuple(map(level_of, value))
    text = str(value).strip().lower()
    try:
        number = float({"true": "1", "false": "0"}.get(text, text))
    except ValueError:
        return text
    if "_" in text:  # Python reads both 1_10 and 11_0 as 110
        return text
    return number if number == number else "none"


def codes_of(values: Iterable[Hashable]) -> np.ndarray:
    """Each value's number among the distinct ones, in order of appearance."""
    numbers: Dict[Hashable, int] = {}
    return np.array([numbers.setdefault(value, len(numbers)) for value in values])


class Grid:
    """The models of a task: each one's gap and hyperparameters. Scores run from 0 to 1."""

    def __init__(self, gaps: Any, hparams: Mapping[str, Iterable[Any]]) -> None:
        self.gaps = np.asarray(gaps, float)
        if len(self.gaps) > MOST:
            raise PgdlError(f"{len(self.gaps):,} models are over the score's limit of {MOST:,}.")
        self.codes = {name: codes_of(map(level_of, values)) for name, values in hparams.items()}
        if len(set(self.gaps)) < 2:
            raise PgdlError("the gaps are all equal, so there is nothing to rank.")
        self.pairs: List[Tuple[str, str]] = list(itertools.combinations(self.codes, 2))
        if self.pairs:
            self._group()
        if not self.pairs or not all(
            _entropy(n, total - n).all() for n, total in zip(self._ordered, self._totals)
        ):
            varying = [name for name, codes in self.codes.items() if codes.any()]
            raise PgdlError(
                "the score is 0/0 on this grid: once two hyperparameters are fixed, no models "
                f"with different gaps are left to compare. These vary: {varying}. It needs "
                "three that vary, or repeated seeds."
            )

    def _group(self) -> None:
        size = len(self.gaps)
        gaps = self.gaps[None]
        cells = (self.codes[a] * size + self.codes[b] for a, b in self.pairs)
        groupings = [np.unique(cell, return_inverse=True)[1] for cell in cells]
        self._places = _alike([codes.max() + 1 for codes in groupings], size)
        self._groups = Groups([[groupings[at] for at in places] for places in self._places])
        sizes = [members.sum(axis=0, dtype=float) for members in self._groups.members]
        self._totals = [size[:, :, None] * size[:, None] for size in sizes]
        self._ordered = self._groups.above(gaps, gaps)

    def score(self, values: Any) -> float:
        return float(self.pair_scores(values).min())

    def pair_scores(self, values: Any, gaps: Any = None) -> np.ndarray:
        """The score for each of `pairs`. A leading axis of `values` and `gaps` holds draws."""
        y = np.atleast_2d(np.asarray(values, float))
        x = np.broadcast_to(self.gaps if gaps is None else gaps, y.shape)
        above = self._groups.above
        by_x = self._ordered if gaps is None else above(x, x)
        counts = zip(self._totals, by_x, above(y, y), above(x, y))
        scores = np.empty((len(y), len(self.pairs)))
        for places, (total, n_x, n_y, n_xy) in zip(self._places, counts):
            h_x, h_y = _entropy(n_x, total - n_x), _entropy(n_y, total - n_y)
            h_xy = _entropy(n_xy, n_x - n_xy, n_y - n_xy, total - n_x - n_y + n_xy)
            scores[:, places] = (h_x + h_y - h_xy) / np.maximum(h_x, 1e-300)
        return np.asarray(np.clip(scores, 0, 1)).reshape(*np.shape(values)[:-1], -1)

    def scores(self, values: np.ndarray, gaps: Any = None) -> np.ndarray:
        """The score of each draw in `values`, against the same row of `gaps` if given.

        Among many models, the first draws show which pairs are too high ever to be the least.
        """
        if len(self.gaps) <= 5 * FEW or len(values) <= _PILOT:
            return np.asarray(self._in_chunks(values, gaps).min(axis=1))
        first = self._in_chunks(values[:_PILOT], None if gaps is None else gaps[:_PILOT])
        above = np.sqrt(first) - np.sqrt(first.min(axis=1, keepdims=True))
        is_near = above.mean(axis=0) <= _OUT_OF_REACH * above.std(axis=0, ddof=1)
        near = copy.copy(self)
        near.pairs = list(itertools.compress(self.pairs, is_near))
        near._group()
        rest = near._in_chunks(values[_PILOT:], None if gaps is None else gaps[_PILOT:])
        return np.concatenate([first.min(axis=1), rest.min(axis=1)])

    def _in_chunks(self, values: np.ndarray, gaps: Any) -> np.ndarray:
        step = max(1, _CHUNK // max(len(self.gaps) ** 2, sum(t.size for t in self._totals)))
        chunks = [slice(start, start + step) for start in range(0, len(values), step)]
        parts = [self.pair_scores(values[c], None if gaps is None else gaps[c]) for c in chunks]
        return np.concatenate(parts)

    def draws(self) -> int:
        """How many random draws a simulation on this grid can afford."""
        return int(np.clip(10**8 // len(self.gaps) ** 2, 100, 1000))

    def random_scores(self) -> np.ndarray:
        return self.scores(np.random.RandomState(0).rand(self.draws(), len(self.gaps)))

    def chance(self) -> float:
        """The score that a random measure passes one time in twenty."""
        return float(np.percentile(self.random_scores(), CHANCE_PERCENTILE))

    def notes(self) -> List[str]:
        cells = len(set(zip(*self.codes.values())))
        full = int(np.prod([float(codes.max() + 1) for codes in self.codes.values()]))
        notes = []
        if cells < full:
            notes.append(f"the grid is incomplete ({cells} of {full} cells)")
        if cells < len(self.gaps):
            notes.append(f"settings are repeated ({len(self.gaps)} models in {cells} cells)")
        return [note + "; scored on the groups that exist." for note in notes]


def _alike(groups: List[int], models: int) -> List[List[int]]:
    """The places of the groupings that have as many groups, in lots that are small enough."""
    lots = []
    for count in sorted(set(groups)):
        places = [at for at, group in enumerate(groups) if group == count]
        step = max(1, _CHUNK // (models * count))
        lots += [places[start : start + step] for start in range(0, len(places), step)]
    return lots


def _entropy(*counts: np.ndarray) -> np.ndarray:
    """Summed over the pairs of groups, each of which weighs the same."""
    total = sum(counts)
    shares = [count / total for count in counts]
    bits = -sum(share * np.log2(np.where(share > 0, share, 1)) for share in shares)
    return np.asarray(np.sum(bits, axis=(-2, -1)))
