"""Fitting a scikit-learn object again, and checking that the result is the user's model."""

import itertools
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from pgdl.data.dataset import take
from pgdl.estimating.child import map_in_child
from pgdl.estimating.isolation import Unfit, private_copy
from pgdl.models.adapters.scikit_learn import ScikitModel
from pgdl.models.fitted_columns import fitted_frame

Splits = list[tuple[np.ndarray, np.ndarray]]
COMPARED = 1000  # training examples, on which a refit must guess much as the model does
STRAYING = 0.03  # of the guesses, beyond twice as many as differ between two refits
FIT_APART = 0.1  # in training accuracy


class Refits:
    """A transformer that was given as `preprocess` is fitted again with the model."""

    def __init__(self, model: ScikitModel) -> None:
        from sklearn.base import clone
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import FunctionTransformer

        fitted = getattr(model.estimator, "best_estimator_", model.estimator)
        transformer, self.source = transformer_of(model), model.given
        if transformer:
            x, divisor = model.given.as_given, model.preparation.divide_by
            x = (
                model.given.restore(fitted_frame(transformer, model.given, x))
                if model.given.columns
                else x
            )
            division = [FunctionTransformer(lambda x: x / divisor)] if divisor != 1 else []
            fitted = make_pipeline(transformer, *division, fitted)
        else:
            x, self.source = model.prepare(model.data.inputs), model.data
        self._x = x.tocsr() if sparse.issparse(x) else x
        numbers = np.array(model.class_numbers)[model.data.labels.codes]
        self._y = np.asarray(model.estimator.classes_)[numbers]
        self._rows = np.unique(np.linspace(0, len(self._y) - 1, COMPARED).astype(int))
        self._own = np.ravel(
            model.estimator.predict(model.prepare(take(model.data.inputs, self._rows)))
        )
        self._guesses: list[tuple[np.ndarray, np.ndarray]] = []  # and which rows each refit learned
        try:
            self._learner = private_copy(clone(fitted))
        except Exception as error:
            raise _unfit(error) from None

    def hits(self, splits: Splits) -> np.ndarray:
        """How often each row was guessed rightly when it was held out. NaN if it never was."""
        refit = partial(_refit, self._learner, self._x, self._y, self._rows)
        outcomes = map_in_child(refit, splits, "cross-validating")
        right = np.zeros(len(self._y))
        tests = np.zeros(len(self._y))
        for (train, test), (on_test, on_compared) in zip(splits, outcomes, strict=True):
            np.add.at(right, test, on_test == self._y[test])
            np.add.at(tests, test, 1)
            self._guesses.append((on_compared, np.isin(self._rows, train)))
        return np.asarray(right / np.where(tests, tests, np.nan))

    def require_alike(self) -> None:
        """On the rows that they learned, refits must agree with it as they do among themselves."""
        own, refits, y = self._own, self._guesses, self._y[self._rows]
        from_own = [(guesses != own, learned) for guesses, learned in refits]
        among = [(a != b, in_a & in_b) for (a, in_a), (b, in_b) in itertools.pairwise(refits)]
        _, members, sizes = np.unique(y, return_inverse=True, return_counts=True)
        evenly = np.ones(len(y))
        worse = _share(
            [(1.0 * (own == y) - (guesses == y), learned) for guesses, learned in refits], evenly
        )
        # By class too, since weights move a rare class's guesses most. A tiny one is only noise.
        for weights in (evenly, 1 / np.maximum(sizes, 20)[members]):
            found, usual = (_share(each, weights) for each in (from_own, among))
            if found > 2 * usual + STRAYING or worse > FIT_APART:
                raise Unfit(
                    f"a refit differs from it on {found:.0%} of the training examples, as if it "
                    "had been fitted with other data, weights or options"
                )


def transformer_of(model: Any) -> Any:
    """Its `preprocess`, if that can be fitted again."""
    preprocess = model.preparation.preprocess
    transformer = getattr(preprocess, "__self__", preprocess)
    return transformer if hasattr(transformer, "get_params") else None


def _refit(
    learner: Any, x: Any, y: np.ndarray, compared: np.ndarray, split: tuple[np.ndarray, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Fit on one side of a split. Returns the predictions for the other, and for `compared`."""
    from sklearn.model_selection import cross_validate

    options = {"return_estimator": True, "error_score": "raise", "scoring": lambda *_: 0.0}
    (fitted,) = cross_validate(learner, x, y, cv=[split], **options)["estimator"]
    return np.ravel(fitted.predict(take(x, split[1]))), np.ravel(fitted.predict(take(x, compared)))


def _share(comparisons: list[tuple[np.ndarray, np.ndarray]], weights: np.ndarray) -> float:
    total = sum(weights @ compared for _, compared in comparisons)
    differing = sum(weights @ (differs * compared) for differs, compared in comparisons)
    return float(differing / total) if total else STRAYING


def _unfit(error: Exception) -> Unfit:
    cause = " ".join(str(error).split()[:30]).rstrip(".")
    failed = Unfit(f"fitting it again failed with {type(error).__name__}: {cause}")
    return error if isinstance(error, Unfit) else failed
