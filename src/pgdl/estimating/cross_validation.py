"""Cross-validating a scikit-learn object."""

import numbers
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pgdl.contract.errors import PgdlError
from pgdl.data.dataset import Dataset
from pgdl.data.reading import Reading, column_named, read
from pgdl.estimating.checks import SLIGHT, dependence_in, mean_and_error, weightings
from pgdl.estimating.intervals import Z, folds_half_widths
from pgdl.estimating.refitting import HeldOut, Refits, Splits
from pgdl.estimating.result import FOLDS, CannotTell, Estimate, MetricValue
from pgdl.metrics import Metric, linearised
from pgdl.models.adapters.scikit_learn import ScikitModel

PART = "Say how to part the rows with groups= or cv=, or give them before any oversampling."
TINY_CLASS = 5  # examples
IN_TINY_CLASSES = 0.1  # the most that such classes may hold of all the examples
CONFIRMING_FOLDS = 2
LEAST_DROP = 0.02  # in accuracy, by which grouped folds confirm a leak
SPELLS = 10  # of rows in time, whose errors are taken to be independent


class Folds(NamedTuple):
    cv: Any = False  # a number of folds, the user's own splits, or False
    groups: np.ndarray | None = None  # a code for each example
    is_dealt: bool = True  # whether the splits take no notice of which rows belong together


def folds_for(data: Dataset, given: Any, label: str | None, cv: Any, groups: Any) -> Folds:
    """`given` is the user's data, which may hold a column of groups that `drop` has left out."""
    cv = 5 if cv is None or cv is True else cv
    if isinstance(groups, str):
        whole = read(given, Reading(label, awaits_preprocess=True))
        if not whole.columns:
            raise PgdlError("groups names a column, but the data is not a CSV file or a DataFrame.")
        groups = whole.inputs[column_named(whole.inputs, groups)]
    if groups is not None:
        groups = pd.factorize(np.ravel(np.asarray(groups)))[0]
        count = len(data) if data.is_whole else len(groups)
        if len(groups) != count or groups.min() < 0 or not groups.any():
            raise PgdlError(
                f"groups: expected a column's name, or a group for each of the {count} examples, "
                f"with two or more groups and no blanks."
            )
    if isinstance(cv, numbers.Number | str):
        if cv is not False and not (isinstance(cv, numbers.Integral) and int(cv) >= 2):
            raise PgdlError(f"cv must be 2 or more folds, a splitter or False, not {cv!r}.")
        return Folds(data.is_whole and cv, groups)
    return Folds(data.is_whole and _splits(cv, data, groups), groups, _only_deals(cv))


def cross_validated(model: ScikitModel, folds: Folds, metrics: Sequence[Metric]) -> Estimate:
    """Compute the metrics from all the folds' predictions. Raises Unfit if a refit fails."""
    data = model.data
    groups = folds.groups
    codes = data.labels.codes
    if np.mean(np.bincount(codes)[codes] < TINY_CLASS) > IN_TINY_CLASSES:
        raise CannotTell(f"many classes have under {TINY_CLASS} examples, too few to spare a fold.")
    refits = Refits(model)
    own = folds.cv if isinstance(folds.cv, list) else _searchs_own(model, groups)
    splits = own or _splits(_splitter(folds, codes, model.seed), data, groups)
    if groups is not None and any(np.isin(groups[b], groups[a]).any() for a, b in splits):
        raise CannotTell("cv puts a group on both sides.", "Give a splitter that keeps them apart.")
    held_out = refits.held_out(splits)
    refits.require_alike()
    is_parted = groups is not None or (own and (own is not folds.cv or not folds.is_dealt))
    leakage = 0 if is_parted else _leakage_margin(refits, held_out, data, model.seed)

    rows, predictions = held_out
    labels = codes[rows]
    weights = 1 / np.bincount(rows)[rows]  # so that a row counts once, however often it was tested
    units = _independent_units(rows, groups, len(codes))
    on_training = [refits.as_codes(numbers) for numbers in model.training_predictions]
    values = {}
    for metric in metrics:
        if not (examples := _examples_behind(metric, predictions, labels, weights)):
            continue
        value, terms = linearised(metric, predictions, labels, weights)
        terms = np.bincount(units, terms)
        gap = linearised(metric, *on_training)[0] - value
        classes = len(np.unique(labels)) if metric.positive is None else 1
        below, above = folds_half_widths(gap, terms, examples, classes)
        values[metric] = MetricValue(value, below + leakage + _optimism(model, terms), above, terms)
    return Estimate(values, FOLDS)


def _independent_units(rows: np.ndarray, groups: np.ndarray | None, count: int) -> np.ndarray:
    """Number the tested rows so that those whose errors may go together share a number."""
    if groups is not None:
        return np.asarray(pd.factorize(groups[rows], sort=True)[0])
    if len(np.unique(rows)) == count:
        return rows
    # Only some were tested, as later rows are, and those drift together.
    spells = (rows - rows.min()) * SPELLS // (count - rows.min())
    return np.asarray(pd.factorize(spells, sort=True)[0])


def _examples_behind(
    metric: Metric, predictions: np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> float:
    """Return the metric's divisor in examples, which is 0 where it is undefined."""
    if metric.positive is None:
        return float(weights.sum())
    true, predicted = (weights @ (codes == metric.positive) for codes in (labels, predictions))
    divisor = metric.weight_of_truth * true + (1 - metric.weight_of_truth) * predicted
    return float(divisor) if true else 0.0


def _leakage_margin(refits: Refits, held_out: HeldOut, data: Dataset, seed: int) -> float:
    """Return the accuracy that is lost when near-duplicates share a fold, if that may be noise."""
    if not (dependence := dependence_in(refits.source, seed)):
        return 0.0
    if dependence.gain <= SLIGHT:
        return dependence.gain
    groups = dependence.groups and refits.source.cached("families", seed, dependence.groups)
    if groups is None or np.bincount(groups).max() > len(groups) / 4:
        raise CannotTell(dependence.reason, PART)
    codes = data.labels.codes
    splitter = _splitter(Folds(5, groups), codes, seed, is_stratified=False)
    grouped = refits.held_out(_splits(splitter, data, groups)[:CONFIRMING_FOLDS])
    drops = held_out.hit_rates(codes) - grouped.hit_rates(codes)
    rows = np.flatnonzero(~np.isnan(drops))
    margins = []
    for weights in weightings(codes[rows]):
        drop, noise = mean_and_error(drops[rows], weights, groups[rows])
        if drop > max(LEAST_DROP, Z * noise):
            raise CannotTell(dependence.reason, PART)
        margins.append(max(drop, 0) + noise)
    return max(margins)


def _optimism(model: ScikitModel, terms: np.ndarray) -> float:
    """A search chose on these examples. Luck gave it at most its lead, or the top of noise."""
    scores = getattr(model.estimator, "cv_results_", {}).get("mean_test_score", [0])
    luck = np.linalg.norm(terms) * np.sqrt(2 * np.log(len(scores)))
    return float(min(np.nanmax(scores) - np.nanmedian(scores), luck))


def _searchs_own(model: ScikitModel, groups: np.ndarray | None) -> Splits:
    """Its splitter, unless that only deals the rows out."""
    cv = (
        getattr(model.estimator, "cv", None)
        if hasattr(model.estimator, "best_estimator_")
        else None
    )
    if _only_deals(cv) or groups is not None:
        return []
    try:
        return _splits(cv, model.data, None)
    except PgdlError:
        raise CannotTell(
            "its search parted the rows in a way that cannot be repeated.", PART
        ) from None


def _only_deals(cv: Any) -> bool:
    name = type(cv).__name__.replace("Stratified", "").replace("Repeated", "")
    return name in ("NoneType", "int", "KFold", "ShuffleSplit", "LeaveOneOut")


def _splitter(folds: Folds, codes: np.ndarray, seed: int, is_stratified: bool = True) -> Any:
    from sklearn.model_selection import PredefinedSplit, StratifiedGroupKFold, StratifiedKFold

    if folds.groups is None:
        count = min(folds.cv, max(2, np.bincount(codes).max()))
        return StratifiedKFold(count, shuffle=True, random_state=seed)
    count = min(folds.cv, folds.groups.max() + 1)
    if is_stratified:
        return StratifiedGroupKFold(count, shuffle=True, random_state=seed)
    turns = np.random.RandomState(seed).permutation(folds.groups.max() + 1)
    return PredefinedSplit(turns[folds.groups] % count).split()


def _splits(cv: Any, data: Dataset, groups: np.ndarray | None) -> Splits:
    from sklearn.model_selection import check_cv

    codes = data.labels.codes
    try:
        places = np.arange(len(codes))
        splits = [(places[a], places[b]) for a, b in check_cv(cv).split(places, codes, groups)]
    except (ValueError, TypeError, IndexError) as error:
        raise PgdlError(f"cv: cannot split the examples: {error}") from None
    if not splits or any(np.isin(test, train).any() for train, test in splits):
        raise PgdlError("cv: expected one or more splits, each with no example on both sides.")
    return [(train, test) for train, test in splits if len(test)]
