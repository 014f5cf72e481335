"""Cross-validating a scikit-learn object, with nothing that it learned left outside the folds."""

import itertools
import numbers
import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from pgdl.contract.errors import PgdlError
from pgdl.inputs.data.reading import column_named, read_training_set
from pgdl.inputs.data.training_set import InMemory, Table, Texts, take
from pgdl.inputs.models.classifier import Classifier
from pgdl.inputs.models.fitted_columns import fitted_frame, parts_of
from pgdl.inputs.models.scikit_learn import ScikitClassifier
from pgdl.ranking.bench import Bench
from pgdl.ranking.intervals import error_terms, folds_reach
from pgdl.ranking.row import Estimate
from pgdl.ranking.verdict import FOLDS
from pgdl.support.notes import note, remark
from pgdl.support.progress import shown_progress
from pgdl_measures.errors import Unreliable
from pgdl_measures.exam import class_means, contents_of, copies_in

COMPARED = 1000  # training examples, on which a refit must guess much as the model does
STRAYING = 0.03  # beyond twice as often as two refits differ
Splits = list[tuple[np.ndarray, np.ndarray]]


class Folds(NamedTuple):
    cv: Any = False  # a number of folds, the user's own splits, or False
    groups: np.ndarray | None = None  # a code for each example


class _Unfit(Exception):
    """Why a model cannot be cross-validated."""


def folds_for(bench: Bench, given: Any, cv: Any, groups: Any) -> Folds:
    """`given` is the user's data, which may hold a column of groups that `drop` has left out."""
    data, cv = bench.data, 5 if cv is None or cv is True else cv
    if isinstance(groups, str):
        whole = read_training_set(given, bench.options.label, awaits_preprocess=True)
        if not (isinstance(whole, Table) and isinstance(whole.inputs, pd.DataFrame)):
            raise PgdlError("groups names a column, but the data is not a CSV file or a DataFrame.")
        groups = whole.inputs[column_named(whole.inputs, groups)]
    if groups is not None:
        groups = pd.factorize(np.ravel(np.asarray(groups)))[0]
        count = len(data.labels.codes) if isinstance(data, InMemory) else len(groups)
        if len(groups) != count or groups.min() < 0 or not groups.any():
            raise PgdlError(
                f"groups: expected two or more, and one for each of the {count} examples."
            )
    if isinstance(cv, numbers.Number | str):
        if cv is not False and not (isinstance(cv, numbers.Integral) and int(cv) >= 2):
            raise PgdlError(f"cv must be 2 or more folds, a splitter or False, not {cv!r}.")
        return Folds(cv, groups)
    return Folds(_splits(cv, data, groups) if isinstance(data, InMemory) else False, groups)


def cross_validated(classifier: Classifier, folds: Folds) -> Estimate | None:
    """None if stand-ins must serve."""
    data = classifier.data
    if not (isinstance(classifier, ScikitClassifier) and isinstance(data, InMemory) and folds.cv):
        return None
    if classifier.model is not classifier.estimator:
        remark("give a scikit-learn object itself, and not its method, to have it cross-validated.")
        return None
    try:
        hits, tested, splits = _out_of_fold(classifier, data, folds)
    except _Unfit as reason:
        note(f"it is not cross-validated, since {reason}. So its estimate rests on stand-ins.")
        return None
    if hasattr(classifier.estimator, "best_estimator_"):
        note("its search chose its settings on these same examples, so the estimate is optimistic.")
    groups, numbered = folds.groups, np.array(classifier.class_numbers)[data.labels.codes]
    if groups is None:
        for doubt in _copies(data, numbered):
            warnings.warn(doubt, stacklevel=1)
    elif any(np.isin(groups[test], groups[train]).any() for train, test in splits):
        warnings.warn(
            "cv puts one group on both sides, so the estimate is too high for new groups.",
            Unreliable,
            1,
        )
    y, (recalled, labels) = numbered[tested], classifier.training_guesses
    terms = error_terms(hits, y, None if groups is None else groups[tested])
    reach = folds_reach(hits.mean(), np.mean(recalled == labels), terms)
    return Estimate(hits.mean(), class_means(hits, y, np.unique(y)).mean(), *reach, FOLDS, terms)


def _out_of_fold(
    classifier: ScikitClassifier, data: InMemory, folds: Folds
) -> tuple[np.ndarray, np.ndarray, Splits]:
    """How often each tested example was guessed rightly, which were tested, and the splits."""
    from sklearn.model_selection import cross_validate

    y = np.asarray(classifier.estimator.classes_)[
        np.array(classifier.class_numbers)[data.labels.codes]
    ]
    rows = np.unique(np.linspace(0, len(y) - 1, COMPARED).astype(int))
    right, tests, refits = np.zeros(len(y)), np.zeros(len(y)), []
    try:
        learner, x = _unfitted(classifier, data)
        splits = (
            folds.cv
            if isinstance(folds.cv, list)
            else _splits(_splitter(folds, classifier.seed), data, folds.groups)
        )
        with shown_progress("cross-validating", len(splits)) as advance:
            for train, test in splits:
                options = {"return_estimator": True, "error_score": "raise", "scoring": _unscored}
                (refit,) = cross_validate(learner, x, y, cv=[(train, test)], **options)["estimator"]
                np.add.at(right, test, np.ravel(refit.predict(take(x, test))) == y[test])
                np.add.at(tests, test, 1)
                refits.append((np.ravel(refit.predict(take(x, rows))), np.isin(rows, train)))
                advance()
    except _Unfit:
        raise
    except Exception as error:  # a fit can fail in any way
        cause = " ".join(str(error).split()[:30]).rstrip(".")
        raise _Unfit(f"fitting it again failed with {type(error).__name__}: {cause}") from None
    own = np.ravel(classifier.estimator.predict(classifier.prepare(take(data.inputs, rows))))
    _require_alike(own, refits)
    return right[tests > 0] / tests[tests > 0], np.flatnonzero(tests), splits


def _unfitted(classifier: ScikitClassifier, data: InMemory) -> tuple[Any, Any]:
    """A learner that has learned nothing yet, and its inputs."""
    from sklearn.base import clone
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer

    fitted = getattr(classifier.estimator, "best_estimator_", classifier.estimator)
    before, preprocess = data.unprepared or (data, None)
    transformer = getattr(preprocess, "__self__", preprocess)
    if hasattr(transformer, "get_params"):
        x, divisor = before.as_given, classifier.preparation.divide_by
        x = (
            fitted_frame(transformer, before, x)
            if hasattr(x, "columns") and isinstance(before, Table)
            else x
        )
        division = [FunctionTransformer(lambda x: x / divisor)] if divisor != 1 else []
        fitted, x = (
            make_pipeline(transformer, *division, fitted),
            x.tocsr() if sparse.issparse(x) else x,
        )
    else:
        x = classifier.prepare(data.inputs)
        if preprocess is not None:
            note(
                "its preprocess is a function, which cannot be fitted again in each fold. If that "
                "learned from the labels, the estimate is too high, so give the transformer itself."
            )
    learner, originals = clone(fitted), [part for part, _ in parts_of(fitted)]
    for part, _ in parts_of(learner):
        holds_weights = any(hasattr(type(each), "state_dict") for each in vars(part).values())
        if holds_weights or any(part is original for original in originals):
            raise _Unfit(f"its {type(part).__name__} would keep what it has learned")
    return learner, x


def _require_alike(own: np.ndarray, refits: list[tuple[np.ndarray, np.ndarray]]) -> None:
    """Each refit has its guesses for some training examples, and which of those it learned from."""
    from_own = np.concatenate([(guesses != own)[learned] for guesses, learned in refits]).mean()
    pairs = itertools.pairwise(refits)
    among = np.concatenate([[], *((a != b)[in_a & in_b] for (a, in_a), (b, in_b) in pairs)])
    if from_own > 2 * (among.mean() if len(among) else STRAYING) + STRAYING:
        raise _Unfit(
            f"a refit differs from it on {from_own:.0%} of the training examples, as if it had "
            "been fitted with other data, weights or options"
        )


def _splitter(folds: Folds, seed: int) -> Any:
    from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

    if folds.groups is None:
        return StratifiedKFold(folds.cv, shuffle=True, random_state=seed)
    count = min(folds.cv, folds.groups.max() + 1)
    return StratifiedGroupKFold(count, shuffle=True, random_state=seed)


def _splits(cv: Any, data: InMemory, groups: np.ndarray | None) -> Splits:
    from sklearn.model_selection import check_cv

    codes = data.labels.codes
    try:
        places = np.arange(len(codes))
        splits = [(places[a], places[b]) for a, b in check_cv(cv).split(places, codes, groups)]
    except (ValueError, TypeError, IndexError) as error:
        raise PgdlError(f"cv: cannot split the examples: {error}") from None
    return [(train, test) for train, test in splits if len(test)]


def _copies(data: InMemory, y: np.ndarray) -> list[Warning]:
    x = data.inputs
    if isinstance(x, pd.DataFrame):
        contents = pd.util.hash_pandas_object(x.astype(str), index=False).tolist()
    else:
        contents = list(x) if isinstance(data, Texts) else contents_of(x)
    return list(copies_in(contents, y))


def _unscored(*_: Any) -> float:
    return 0.0
