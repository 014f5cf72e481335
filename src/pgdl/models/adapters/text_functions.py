"""A plain function from a list of strings to class scores."""

from functools import cached_property
from typing import Any

import numpy as np

from pgdl.models.model import ACCURACY_SAMPLE, Model
from pgdl.models.preparation import failure_named
from pgdl_measures import NotApplicable, Probe
from pgdl_measures.backends.base import units_of
from pgdl_measures.backends.function import scores_in

TEXTS_AT_ONCE = 64


class TextFunction(Model):
    takes_arrays = False
    reads_texts = True

    @property
    def probe(self) -> Probe:
        raise NotApplicable("the measures do not apply to a function of texts. `estimate` does.")

    def scores(self, batch: Any) -> np.ndarray:
        scores = self._scores(batch)
        return scores if scores.shape[1] > 1 else np.pad(scores - self._boundary, [(0, 0), (1, 0)])

    def _scores(self, texts: Any) -> np.ndarray:
        with failure_named("the function", self.data):
            scores = scores_in(self.model(list(texts)), len(texts))
        return scores.reshape(-1, units_of(scores.shape, len(texts)))

    @cached_property
    def _boundary(self) -> float:
        """Between two classes: a single score is a probability if it never leaves 0 to 1."""
        texts = list(self.data.sample(ACCURACY_SAMPLE, self.seed)[0])
        batches = (texts[at : at + TEXTS_AT_ONCE] for at in range(0, len(texts), TEXTS_AT_ONCE))
        return 0.5 * all(np.abs(self._scores(batch) - 0.5).max() <= 0.5 for batch in batches)

    def _class_count(self) -> int:
        return max(2, int(self._scores(self.data.sample(5, self.seed)[0]).shape[1]))

    def _batch_size(self, inputs: Any) -> int:
        return TEXTS_AT_ONCE
