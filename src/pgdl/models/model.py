"""The one interface to a model: it predicts a batch, and knows its classes and its columns."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pgdl.contract.errors import PgdlError, listing
from pgdl.data.dataset import Dataset, Feed, size_of, take
from pgdl.data.forms import in_memory
from pgdl.data.images import Decoding
from pgdl.data.labels import Numbers
from pgdl.models.class_order import number_classes
from pgdl.models.preparation import (
    Preparation,
    Prepared,
    applied,
    as_array,
    prepared_alike,
    preprocessed,
)
from pgdl_measures import MeasureError, Probe
from pgdl_measures.backends import network_of
from pgdl_measures.errors import WrongShape
from pgdl_measures.examples import Examples
from pgdl_measures.probe import FEW

ACCURACY_SAMPLE = 5000
BATCH_FLOATS = 2**22
REGRESSOR = "it was compiled for regression, and the measures are for classifiers."


class Model:
    """A network or a function, which takes float32 arrays. Other families override what differs.

    `given` is the user's training set, and `data` is that set as the model takes it.
    """

    takes_arrays = True
    reads_texts = False  # which may be one column of a table
    counts_words = False  # and so knows no more of a word than the training set tells

    def __init__(self, model: Any, data: Dataset, preparation: Preparation, seed: int) -> None:
        self.model = model
        self.given = data
        self.preparation = preparation
        self.seed = seed
        self._probes: dict[Numbers, Probe] = {}
        self.prepared = prepared(data, preparation)
        self.data = self.prepared.data
        if self.reads_texts:
            self.data = self.data.texts(is_wanted=True) or self.data

    @property
    def class_names(self) -> Sequence[Any]:
        """The model's own, in the order of its outputs. Hugging Face's count for named labels."""
        names = getattr(getattr(self.model, "config", None), "id2label", None) or {}
        if type(self.data.labels.classes[0]) is int or names.get(0) == "LABEL_0":
            return ()
        return [names[number] for number in sorted(names)]

    @cached_property
    def class_numbers(self) -> Numbers:
        """Its number for each of the training set's classes."""
        if self.data.is_numbered:
            return ()
        return number_classes(
            self.data, self.class_names, self._class_count, self._sample_predictions
        )

    @property
    def columns_read(self) -> list[int]:
        """The places of those that it reads, if the data has named columns."""
        return self._columns

    def scores(self, batch: Any) -> np.ndarray:
        """A column for each of its classes, from a batch in the form of `data`."""
        probe = self._any_probe()
        x = as_array(batch, self._columns, self.preparation.divide_by)
        return probe.logits(probe.as_seen(x))

    def sample_scores(self, size: int) -> np.ndarray:
        """Those of a few training examples."""
        if self.data.is_whole:
            return self.scores(self.data.sample(size, self.seed)[0])
        return self.predicting_probe.sample_logits(size)

    def predictions(self, inputs: Any) -> np.ndarray:
        """The largest score's place, for any number of such examples."""
        size = self._batch_size(inputs)
        batches = (take(inputs, slice(at, at + size)) for at in range(0, size_of(inputs), size))
        return np.concatenate([self.scores(batch).argmax(axis=1) for batch in batches])

    def batches(self, new: Dataset) -> Iterator[Any]:
        """Examples in the form of `given`, prepared as its training set was."""
        preprocess = self.preparation.preprocess
        if not self.given.is_whole:
            size = max(16, BATCH_FLOATS // math.prod(self._any_probe().input_shape))
            return (prepared_alike(as_array(x), preprocess) for x in new.batches(size, self._feed))
        if preprocess is not None:
            x = prepared_alike(new.as_given, preprocess, self.given)
            new = in_memory(x, None, new.where)
        if self.takes_arrays:
            new.require_filled(self._columns)
        if self.reads_texts:
            new = new.texts(is_wanted=True) or new
        return new.batches(self._batch_size(new.inputs), self._feed)

    def predict(self, new: Dataset) -> np.ndarray:
        """Predict new examples, as places among the training set's classes, or else -1."""
        numbers = self.class_numbers
        if len(set(numbers)) < len(numbers):
            raise PgdlError("the training set spells a class in two ways. Spell it in one.")
        predictions = np.concatenate(
            [self.scores(batch).argmax(axis=1) for batch in self.batches(new)]
        )
        return np.asarray(
            pd.Index(numbers).get_indexer(predictions) if numbers else predictions, np.int32
        )

    @cached_property
    def training_predictions(self) -> tuple[np.ndarray, np.ndarray]:
        """Its predictions for the start of the training sample, and their labels."""
        if self.data.has_own_synthesis:
            numbers = self.class_numbers
            predictions, codes = self._sample_predictions()
            return predictions, np.array(numbers)[codes]
        probe = self.predicting_probe
        return probe.sample_logits(ACCURACY_SAMPLE).argmax(axis=1), probe.sample(ACCURACY_SAMPLE).y

    @property
    def probe(self) -> Probe:
        """What measures see: the model on its prepared numbers."""
        return self._probe_with(self.class_numbers)

    @property
    def predicting_probe(self) -> Probe:
        """One whose largest logit is always the model's prediction."""
        return self.probe

    @cached_property
    def _feed(self) -> Feed:
        """It holds no model, since examples outlive theirs."""
        preprocess, divisor, _ = self.preparation
        is_left = preprocess is not None and not self.given.is_whole
        return Feed(
            functools.partial(as_array, columns=self._columns, divisor=divisor),
            self._decoder(),
            functools.partial(applied, preprocess, None) if is_left else None,
        )

    def _decoder(self) -> Callable[[Any, np.ndarray], np.ndarray]:
        how = self._decoding()
        return lambda images, rows: images.load(rows, how)

    def _batch_size(self, inputs: Any) -> int:
        return max(1, BATCH_FLOATS // math.prod(inputs.shape[1:]))

    def _class_count(self) -> int:
        return self._any_probe().classes

    def _sample_predictions(self) -> tuple[np.ndarray, np.ndarray]:
        inputs, codes = self.data.sample(ACCURACY_SAMPLE, self.seed)
        return self.predictions(inputs), codes

    @cached_property
    def _columns(self) -> list[int]:
        """The places of the named columns that are its inputs, in the training set's order."""
        places = self.data.number_columns(self._takes_columns)
        self.data.require_filled(places)
        return places

    def _takes_columns(self, places: list[int]) -> bool:
        try:
            network_of(self.model, as_array(self.data.inputs[:FEW].fillna(0), places))
        except Exception:  # a function can refuse a width in any way
            return False
        return True

    def _any_probe(self) -> Probe:
        """For running the model, even while its numbers for the classes are being found."""
        likeliest = () if self.data.is_numbered else tuple(range(len(self.data.labels.classes)))
        return next(iter(self._probes.values()), None) or self._probe_with(likeliest)

    def _probe_with(self, numbers: Numbers) -> Probe:
        if numbers not in self._probes:
            probe = self._probes[numbers] = self._probe_of(self._cached_examples(numbers), numbers)
            if probe.units == 1 and not probe.gives_probabilities and self._is_regressor():
                raise PgdlError(REGRESSOR)
        return self._probes[numbers]

    def _probe_of(self, examples: Examples, numbers: Numbers) -> Probe:
        try:
            return Probe(self.model, examples, self.seed)
        except WrongShape as error:
            if not self._columns:
                raise
            raise MeasureError(
                f"{str(error).rstrip('.')}. The {len(self._columns)} columns that were used: "
                f"{listing([self.data.columns[at] for at in self._columns], 40)}. Leave one out "
                "with --drop (drop=), or give the preprocess= that was used in training."
            ) from None

    def _cached_examples(self, numbers: Numbers) -> Examples:
        alike = self._input_key(), self.preparation
        examples = self.data.cached(("examples", numbers), alike, lambda: self._examples(numbers))
        examples.kind = self.preparation.kind
        return examples

    def _input_key(self) -> Any:
        """Equal for the models that can share their examples."""
        return self._decoding(), self._columns

    def _examples(self, numbers: Numbers) -> Examples:
        return self.data.examples(numbers, self._feed, self.seed)

    def _decoding(self) -> Decoding:
        return Decoding()

    def _is_regressor(self) -> bool:
        """Whether a single linear output is a quantity, and not the log-odds of a class."""
        return getattr(getattr(self.model, "config", None), "problem_type", None) == "regression"


def prepared(data: Dataset, preparation: Preparation) -> Prepared:
    """What is not whole in memory is preprocessed later, a batch at a time."""
    preprocess = preparation.preprocess
    if preprocess is None or not data.is_whole:
        return Prepared(data, None)
    return data.cached("preprocessed", preprocess, lambda: preprocessed(data, preprocess))
