"""A classifier of scikit-learn's kind, which gets its examples in the user's own form."""

import copy
import functools
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pgdl.contract.errors import PgdlError
from pgdl.data.dataset import Dataset
from pgdl.data.forms import in_memory, kept_form
from pgdl.data.labels import Numbers
from pgdl.models.fitted_columns import (
    categories_in,
    dropped_by,
    fitted_frame,
    names_of,
    parts_of,
    places_of,
)
from pgdl.models.model import Model
from pgdl.models.preparation import Preparation, as_array, failure_named
from pgdl_measures import NotApplicable, Probe
from pgdl_measures.examples import Examples
from pgdl_measures.perturbations import Lazy

_SCORES = ("predict_proba", "decision_function", "predict_log_proba")
ROWS_AT_ONCE = 4096


def estimator_in(model: Any) -> Any:
    """The fitted classifier that `model` is, or is a method of; or else None."""
    is_method = getattr(model, "__name__", "") in ("predict", *_SCORES)
    owner = getattr(model, "__self__", None) if is_method else None if callable(model) else model
    return owner if hasattr(owner, "predict") and hasattr(owner, "classes_") else None


class ScikitModel(Model):
    takes_arrays = False

    def __init__(self, model: Any, data: Dataset, preparation: Preparation, seed: int) -> None:
        self.estimator = estimator_in(model)
        self._names = names_of(self.estimator)
        if np.ndim(self.class_names[0]):
            raise PgdlError("it has several outputs. The measures need one class for each example.")
        self._method = getattr(model, "__name__", "predict")
        self._width: int = getattr(self.estimator, "n_features_in_", 0)
        parts = [part for part, _ in parts_of(self.estimator)]
        self._is_network = any(hasattr(part, "module_") for part in parts)  # skorch's
        self.counts_words = any(hasattr(part, "build_analyzer") for part in parts)
        self.reads_texts = self.counts_words and not self._names
        super().__init__(model, data, preparation, seed)

    @property
    def class_names(self) -> list[Any]:
        return list(self.estimator.classes_)

    def prepare(self, batch: Any) -> Any:
        """What the estimator takes, from a batch in the training set's own form."""
        divisor = self.preparation.divide_by
        if self.data.columns and isinstance(batch, pd.DataFrame):
            if self._names:
                batch = self.given.restore(fitted_frame(self.estimator, self.data, batch))
            elif self._takes_words:
                batch = batch.to_numpy(object)
            else:
                batch = batch.iloc[:, self._columns].to_numpy(float, na_value=np.nan)
        if self._is_network and isinstance(batch, np.ndarray) and batch.dtype.kind == "f":
            return as_array(batch, (), divisor).copy()
        return copy.deepcopy(batch) if divisor == 1 else batch / divisor  # a step may work in place

    @cached_property
    def probe(self) -> Probe:
        """The probe of the estimator, or of a Pipeline's last step if its inputs are no numbers."""
        if self._takes_numbers():
            return self._probe_with(self.class_numbers)
        if not (hasattr(self.estimator, "steps") and self.data.is_whole):
            raise NotApplicable(
                "the measures do not apply to a model that takes categories, blanks or texts as "
                "they are. `estimate` does."
            )
        last = self.estimator[-1]
        inputs = self.prepare(self.data.inputs)
        inputs = self.estimator[:-1].transform(inputs) if len(self.estimator) > 1 else inputs
        method = last if self.model is self.estimator else getattr(last, self._method)
        data = in_memory(inputs, self.data.labels)
        return ScikitModel(method, data, Preparation(), self.seed).probe

    @cached_property
    def predicting_probe(self) -> Probe:
        return Probe(
            self._function(self._method), self._cached_examples(self.class_numbers), self.seed
        )

    def scores(self, batch: Any) -> np.ndarray:
        return self._scores(self._method, self.prepare(batch))

    def _scores(self, method: str, inputs: Any) -> np.ndarray:
        """A column for each class. Those of `predict` are 1 for its prediction, and else -1."""
        with failure_named(f"its {method}", self.data):
            scores = np.asarray(getattr(self.estimator, method)(inputs))
        if method == "predict":
            return np.where(scores.reshape(-1, 1) == np.asarray(self.class_names), 1.0, -1.0)
        scores = np.column_stack([0 * scores, scores]) if scores.ndim == 1 else scores
        if scores.shape[1] != len(self.class_names):
            raise PgdlError(
                f"its {method} has {scores.shape[1]} columns, and not one for each class."
            )
        return scores

    def _function(self, method: str) -> Callable[[np.ndarray], np.ndarray]:
        """From a probe's arrays to scores, through the form that the estimator was fitted on."""
        inputs = self.data.inputs if self.data.is_whole else None
        if self._names and self.data.columns:
            restore: Any = functools.partial(pd.DataFrame, columns=self._names)
        else:
            restore = sparse.csr_matrix if sparse.issparse(inputs) else np.asarray
        return lambda x: self._scores(method, restore(x))

    def _probe_of(self, examples: Examples, numbers: Numbers) -> Probe:
        offered = (name for name in _SCORES if hasattr(self.estimator, name))
        method = next(offered, "predict") if self._method == "predict" else self._method
        return Probe(self._function(method), examples, self.seed)

    def _takes_numbers(self) -> bool:
        if not self.data.has_own_synthesis or getattr(self.data.inputs, "ndim", 1) == 1:
            return not self.data.has_own_synthesis
        x = kept_form(self.prepare(self.data.inputs), "data")
        kinds = x.dtypes if isinstance(x, pd.DataFrame) else [x.dtype]
        has_levels = isinstance(x, pd.DataFrame) and categories_in(self.estimator, self.data)
        if has_levels or not all(map(pd.api.types.is_numeric_dtype, kinds)):
            return False
        return not np.any(pd.isna(x.data if sparse.issparse(x) else x))

    @cached_property
    def _columns(self) -> list[int]:
        if not self.data.columns:
            return []
        if self._names:
            return places_of(self._names, self.data)
        return self.data.number_columns(self._takes_columns)

    @property
    def columns_read(self) -> list[int]:
        dropped = dropped_by(self.estimator)
        if self._names and self._columns:
            return [p for p, n in zip(self._columns, self._names, strict=True) if n not in dropped]
        return list(range(self._width)) if self._takes_words else self._columns

    @cached_property
    def _takes_words(self) -> bool:
        """Whether it was fitted on a frame's values, words and all, but without their names."""
        return bool(self.data.word_columns) and self._width == len(self.data.columns)

    def _takes_columns(self, places: list[int]) -> bool:
        return len(places) == self._width

    def _class_count(self) -> int:
        return len(self.class_names)

    def _batch_size(self, inputs: Any) -> int:
        return super()._batch_size(inputs) if isinstance(inputs, Lazy) else ROWS_AT_ONCE
