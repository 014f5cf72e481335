"""A measure tried with several options, and its score when the option is chosen elsewhere."""

from collections.abc import Mapping, Sequence

import numpy as np

from pgdl.comparing.statistics.kendall import tau
from pgdl.comparing.study import Study

Sweeps = Mapping[str, Sequence[str]]  # the measures that a list or a pattern stands for


def choose_on_the_others(studies: Sequence[Study], sweep: str, names: Sequence[str]) -> list[str]:
    """Give each study, under the sweep's name, the values of the measure that the others favour."""
    has_grids = all(study.grid for study in studies)

    def score(study: Study, name: str) -> float:
        if name in study.reasons:
            return np.nan
        seeds = study.values[name]
        grid = study.grid if has_grids else None
        scores = [grid.score(of_seed) if grid else tau(of_seed, study.gaps) for of_seed in seeds]
        return float(np.nan_to_num(scores).mean())

    scores = np.array([[score(study, name) for name in names] for study in studies])
    remarks = []
    for at, study in enumerate(studies):
        others = np.delete(scores, at, axis=0)
        others = others[~np.isnan(others).all(axis=1)]
        name = names[np.nan_to_num(others, nan=-1).sum(axis=0).argmax()]
        study.values[sweep] = study.values[name]
        study.seconds[sweep] = study.seconds.get(name, np.nan)
        if not len(others) or name in study.reasons:
            study.reasons[sweep] = study.reasons.get(name, "there is nowhere else to choose it.")
        remarks.append(f"{name}, chosen on the others")
    return remarks
