"""Fitting a scikit-learn object again, and checking that the result is the user's model."""

import contextlib
import copy
import itertools
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from pgdl.data.dataset import take
from pgdl.estimating.checks import weightings
from pgdl.estimating.child import map_in_child
from pgdl.estimating.isolation import Unfit, private_copy
from pgdl.models.adapters.scikit_learn import ScikitModel
from pgdl.models.fitted_columns import fitted_frame

Splits = list[tuple[np.ndarray, np.ndarray]]
COMPARED = 1000  # training examples, on which a refit must predict much as the model does
STRAYING = 0.03  # of the predictions, beyond what differs between two refits
FIT_APART = 0.1  # in training accuracy


class HeldOut(NamedTuple):
    """The predictions of every fold, one after another."""

    rows: np.ndarray
    predictions: np.ndarray  # as the data's codes, or -1 for a class that it lacks

    def hit_rates(self, codes: np.ndarray) -> np.ndarray:
        """Return how often each row was predicted rightly, or NaN if it was never held out."""
        right = np.bincount(self.rows, self.predictions == codes[self.rows], len(codes))
        tests = np.bincount(self.rows, minlength=len(codes))
        return np.asarray(right / np.where(tests, tests, np.nan))


class _Behaviour(NamedTuple):
    """What a model predicts, as the data's codes."""

    on_training: np.ndarray
    on_unseen: np.ndarray
    has_learned: np.ndarray  # which of those training examples it was fitted on


class Refits:
    """A transformer that was given as `preprocess` is fitted again with the model."""

    def __init__(self, model: ScikitModel) -> None:
        from sklearn.base import clone
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import FunctionTransformer

        fitted = getattr(model.estimator, "best_estimator_", model.estimator)
        transformer = transformer_of(model)
        self.source = model.given
        if transformer:
            x = model.given.as_given
            divisor = model.preparation.divide_by
            x = (
                model.given.restore(fitted_frame(transformer, model.given, x))
                if model.given.columns
                else x
            )
            division = [FunctionTransformer(lambda x: x / divisor)] if divisor != 1 else []
            fitted = make_pipeline(transformer, *division, fitted)
        else:
            x = model.prepare(model.data.inputs)
            self.source = model.data
        self._x = x.tocsr() if sparse.issparse(x) else x
        self._numbers = pd.Index(model.class_numbers)
        self._classes = np.asarray(model.estimator.classes_)[self._numbers]
        self._codes = model.data.labels.codes
        self._rows = np.unique(np.linspace(0, len(self._codes) - 1, COMPARED).astype(int))
        self._compared = [take(self._x, self._rows)]
        own = model.estimator.predict(model.prepare(take(model.data.inputs, self._rows)))
        on_unseen = []
        if (unseen := _recombined(self._compared[0], model.seed)) is not None:
            with contextlib.suppress(Exception):  # a model may refuse rows that cannot occur
                on_unseen = fitted.predict(copy.deepcopy(unseen))
                self._compared.append(unseen)
        self._own = _Behaviour(self._coded(own), self._coded(on_unseen), self._rows >= 0)
        self._refits: list[_Behaviour] = []
        try:
            self._estimator = private_copy(clone(fitted))
        except Exception as error:
            raise _unfit(error) from None

    def held_out(self, splits: Splits) -> HeldOut:
        refit = partial(
            _refit, self._estimator, self._x, self._classes[self._codes], self._compared
        )
        outcomes = map_in_child(refit, splits, "cross-validating")
        for (train, _), (_, on_training, *on_unseen) in zip(splits, outcomes, strict=True):
            has_learned = np.isin(self._rows, train)
            behaviour = _Behaviour(self._coded(on_training), self._coded(on_unseen), has_learned)
            self._refits.append(behaviour)
        predictions = [self._coded(on_test) for on_test, *_ in outcomes]
        return HeldOut(np.concatenate([test for _, test in splits]), np.concatenate(predictions))

    def as_codes(self, numbers: np.ndarray) -> np.ndarray:
        """Turn the positions of classes among the model's outputs into the data's codes."""
        return np.asarray(self._numbers.get_indexer(numbers))

    def require_alike(self) -> None:
        """Raise Unfit unless the refits agree with the model as they do among themselves."""
        if excess := self._excess_on_training() or self._excess_on_unseen():
            raise Unfit(
                f"a refit differs from it on {excess}, as if it had been fitted with other data, "
                "weights or options"
            )

    def _excess_on_training(self) -> str:
        own = self._own.on_training
        y = self._codes[self._rows]
        from_own = [(refit.on_training != own, refit.has_learned) for refit in self._refits]
        among = [
            (a.on_training != b.on_training, a.has_learned & b.has_learned)
            for a, b in itertools.pairwise(self._refits)
        ]
        drops = [(1.0 * (own == y) - (r.on_training == y), r.has_learned) for r in self._refits]
        evenly, by_class = weightings(y)
        for weights in (evenly, by_class):
            share = _share(from_own, weights)
            if share > 2 * _share(among, weights) + STRAYING or _share(drops, evenly) > FIT_APART:
                return f"{share:.0%} of the training examples"
        return ""

    def _excess_on_unseen(self) -> str:
        """Models that fit every training example can differ only on other inputs."""
        predictions = [refit.on_unseen for refit in self._refits]
        if not len(self._own.on_unseen) or len(predictions) < 3:
            return ""
        own = self._own.on_unseen
        nearest = min(np.mean(refit != own) for refit in predictions)
        furthest = max(np.mean(a != b) for a, b in itertools.combinations(predictions[:20], 2))
        # Weights may move few predictions, but all of them toward the rare classes.
        rarity = -np.log(np.bincount(self._codes, minlength=len(self._classes)) + 1)
        of_refits = rarity[np.array(predictions)].mean(axis=1)
        noise = rarity[own].std() / np.sqrt(len(own)) + 1e-9
        is_shifted = np.abs(of_refits - rarity[own].mean()).min() > np.ptp(of_refits) + noise
        if is_shifted or nearest > furthest + STRAYING:
            return f"{nearest:.0%} of some synthetic examples"
        return ""

    def _coded(self, classes: Any) -> np.ndarray:
        return np.asarray(pd.Index(self._classes).get_indexer(np.ravel(classes)))


def transformer_of(model: Any) -> Any:
    """Its `preprocess`, if that can be fitted again."""
    preprocess = model.preparation.preprocess
    transformer = getattr(preprocess, "__self__", preprocess)
    return transformer if hasattr(transformer, "get_params") else None


def _recombined(x: Any, seed: int) -> Any:
    """Return rows that no fit has seen, by shuffling each column of a table on its own."""
    rng = np.random.default_rng(seed)
    if isinstance(x, pd.DataFrame):
        return x.apply(lambda column: column.iloc[rng.permutation(len(x))].set_axis(x.index))
    return rng.permuted(x, axis=0) if isinstance(x, np.ndarray) and x.ndim == 2 else None


def _refit(
    estimator: Any, x: Any, y: np.ndarray, compared: list[Any], split: tuple[np.ndarray, np.ndarray]
) -> list[np.ndarray]:
    """Fit on one side of a split. Returns the predictions for the other, and for `compared`."""
    from sklearn.model_selection import cross_validate

    options = {"return_estimator": True, "error_score": "raise", "scoring": lambda *_: 0.0}
    (fitted,) = cross_validate(estimator, x, y, cv=[split], **options)["estimator"]
    # Copies, since a step may work in place.
    return [fitted.predict(copy.deepcopy(rows)) for rows in (take(x, split[1]), *compared)]


def _share(comparisons: list[tuple[np.ndarray, np.ndarray]], weights: np.ndarray) -> float:
    total = sum(weights @ compared for _, compared in comparisons)
    differing = sum(weights @ (differs * compared) for differs, compared in comparisons)
    return float(differing / total) if total else STRAYING


def _unfit(error: Exception) -> Unfit:
    cause = " ".join(str(error).split()[:30]).rstrip(".")
    failed = Unfit(f"fitting it again failed with {type(error).__name__}: {cause}")
    return error if isinstance(error, Unfit) else failed
