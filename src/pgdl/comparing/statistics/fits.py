"""A ridge regression of the gap on several measures, scored only on models that it has not seen."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pgdl.comparing.study import Study
from pgdl.contract.errors import PgdlError, listing
from pgdl.measuring.names import split_name
from pgdl.support.cells import matching

FOLDS = 10
PENALTIES = np.geomspace(0.01, 10_000, 13)


class Fit(NamedTuple):
    """How one task's predictions were made, and how much of its gaps' variance they explain."""

    method: str
    r2: float


def add_fit(
    studies: Sequence[Study], given: str, measures: Sequence[str]
) -> tuple[str, dict[str, Fit]]:
    """Give each study the predictions from the columns that a pattern matches.

    Returns the new row's name, and each task's fit.
    """
    name, pattern = split_name(given)
    name = name or f"fit({pattern})"
    columns = [pattern] if pattern in measures else matching(pattern, measures)
    if not columns:
        raise PgdlError(f"--fit {pattern!r} matches none of the columns: {listing(measures, 30)}.")
    if name in measures:
        raise PgdlError(f"two rows are both named {name!r}. Name the fit, as NAME={pattern}")
    usable = []
    for study in studies:
        if blank := [column for column in columns if column in study.reasons]:
            study.add_blank(name, f"it needs {listing(blank)}, which has no values here.")
        else:
            usable.append(study)

    # A product of norms can be too large to square. A column's unit does not change the fit.
    units = {
        column: max((np.abs(study.values[column]).max() for study in usable), default=0) or 1
        for column in columns
    }

    def features(study: Study) -> np.ndarray:
        """Return (seeds, models, columns)."""
        scaled = (study.values[column] / units[column] for column in columns)
        return np.stack(np.broadcast_arrays(*scaled), -1)

    fits = {}
    for study in usable:
        others = [other for other in usable if other is not study]
        if not others and len(study.gaps) < FOLDS:
            study.add_blank(name, f"a fit within one task needs {FOLDS} models.")
            continue
        outcomes = [
            _from_other_tasks(x, [(features(other)[seed], other.gaps) for other in others])
            if others
            else _cross_validated(x, study.gaps)
            for seed, x in enumerate(features(study))
        ]
        scores, predictions = np.swapaxes(outcomes, 0, 1)
        study.values[name] = scores
        if study.seconds:  # the columns of one measure each hold its whole time
            study.seconds[name] = sum({study.seconds[column] for column in columns})
        r2 = 1 - np.square(predictions - study.gaps).mean() / study.gaps.var()
        method = "fitted on the other tasks" if others else f"{FOLDS}-fold cross-validation"
        fits[study.task] = Fit(f"ridge regression of {len(columns)} columns, {method}", float(r2))
    return name, fits


def _from_other_tasks(
    x: np.ndarray, tasks: Sequence[tuple[np.ndarray, np.ndarray]]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the values to rank by, and the predicted gaps, which here are the same."""
    # The score compares models of one task, so the slopes come from differences within tasks.
    ridge = _ridge().fit(
        np.concatenate([own - own.mean(axis=0) for own, _ in tasks]),
        np.concatenate([gaps - gaps.mean() for _, gaps in tasks]),
    )
    offset = np.mean([np.mean(gaps - ridge.predict(own)) for own, gaps in tasks])
    return (ridge.predict(x) + offset,) * 2


def _cross_validated(x: np.ndarray, gaps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the values to rank by, and the predicted gaps.

    The values leave out each fold's intercept. That is low just where the held-out gaps are high,
    and the score, which is nearly blind to sign, would reward it.
    """
    from sklearn.model_selection import KFold

    values = np.empty(len(gaps))
    predictions = np.empty(len(gaps))
    for train, test in KFold(FOLDS, shuffle=True, random_state=0).split(x):
        ridge = _ridge().fit(x[train], gaps[train])
        predictions[test] = ridge.predict(x[test])
        values[test] = predictions[test] - ridge.predict(x.mean(axis=0, keepdims=True))
    return values, predictions


def _ridge() -> Any:
    from sklearn.linear_model import RidgeCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    return make_pipeline(StandardScaler(), RidgeCV(PENALTIES))
