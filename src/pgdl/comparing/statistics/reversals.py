"""Simpson's paradox: a measure whose sign over all the runs is not its sign within their groups."""

from typing import NamedTuple

import numpy as np

from pgdl.comparing.statistics.kendall import FEWEST, chance_of_best, spread_by_chance, tau
from pgdl.comparing.study import Study
from pgdl.contract.errors import listing

FEW_GROUPS = 12


class Reversal(NamedTuple):
    column: str
    text: str


class Reversals:
    """Looks at the groups of every column that has a few, whether or not they were asked for."""

    def __init__(self, study: Study) -> None:
        self._study = study
        self._partings = {}
        for column in dict.fromkeys(filter(None, [study.by, *study.hparams, *study.kinds])):
            groups = {n: rows for n, rows in study.groups(column).items() if len(rows) >= FEWEST}
            if len(groups) > 1 and (len(groups) <= FEW_GROUPS or column == study.by):
                self._partings[column] = groups

    def of(self, values: np.ndarray) -> Reversal | None:
        gaps = self._study.gaps
        pooled = tau(values, gaps)
        for column, groups in self._partings.items():
            taus = np.array([tau(values[rows], gaps[rows]) for rows in groups.values()])
            weights = np.array([spread_by_chance(gaps[rows]) for rows in groups.values()]) ** -2
            if np.isnan(taus).any():
                continue
            against = -np.sign(pooled) * taus
            is_sure = np.average(against, weights=weights) > chance_of_best(weights.sum() ** -0.5)
            if is_sure or (column == self._study.by and (against > 0).all()):
                within = [
                    f"{group_tau:+.2f} for {name}"
                    for name, group_tau in zip(groups, taus, strict=True)
                ]
                return Reversal(
                    column,
                    f"the pooled tau of {pooled:+.2f} misleads: by {column}, it is "
                    f"{listing(within, FEW_GROUPS)}",
                )
        return None
