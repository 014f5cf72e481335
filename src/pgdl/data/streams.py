"""A loader, a tf.data.Dataset, a task or a tokenizer's output as a data set."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from pgdl.contract.errors import PgdlError
from pgdl.data.arrays import Arrays, Drawn, checked_arrays
from pgdl.data.dataset import Dataset, Feed, Function
from pgdl.data.labels import Labels, Numbers
from pgdl_measures.estimation.trial import TOKENIZED
from pgdl_measures.examples import Examples, Sample

HELD = 20_000  # examples, which speak for the whole where it is needed by position


class StreamedDataset(Dataset):
    """A probe samples it as it flows. Its `inputs` and `labels` are those of one large sample."""

    is_whole = False
    is_numbered = True

    def __init__(self, examples: Examples, seed: int) -> None:
        self.flow = examples
        self._seed = seed
        self._cache = {}
        self.where = "data"
        self.flaw = TOKENIZED * bool(examples.longest_text)
        self.has_stored_order = examples.head(1) is not None
        examples.sample(2, seed)  # now, so that a fault in the data is not blamed on each model

    def __getstate__(self) -> dict[str, Any]:
        return {"flow": Drawn(self.flow, self._seed), "_seed": self._seed, "_cache": {}}

    @cached_property
    def inputs(self) -> np.ndarray:
        return self.flow.sample(HELD, self._seed).x

    @cached_property
    def labels(self) -> Labels:
        y = self.flow.sample(HELD, self._seed).y
        return Labels(list(range(y.max() + 1)), y)

    def examples(self, numbers: Numbers, feed: Feed, seed: int) -> Examples:
        return Fed(self.flow, feed, seed)

    def features(self, rows: np.ndarray, columns: Sequence[int] = ()) -> Function | None:
        return None if self.flow.longest_text else super().features(rows)


class Fed(Examples):
    """Examples whose sample is prepared as one batch."""

    def __init__(self, examples: Examples, feed: Feed, seed: int) -> None:
        self.longest_text = examples.longest_text
        self._examples = examples
        self._feed = feed
        x = self.draw(2, seed)[0]
        if self.longest_text and not np.array_equal(x, examples.sample(2, seed).x):
            raise PgdlError("token ids cannot be changed. Leave out preprocess and divide_by.")
        super().__init__(x.shape[1:])

    def draw(self, size: int, seed: int) -> Arrays:
        x, y = self._examples.sample(size, seed)
        self._count = self._examples.count(seed)
        if self._feed.preprocess:
            x, y = checked_arrays(self._feed.preprocess(x), y, "preprocess")
        return self._feed.as_array(x), y

    def head(self, size: int) -> Sample | None:
        head = None if self._feed.preprocess else self._examples.head(size)
        return head and Sample(self._feed.as_array(head.x), head.y)

    def stored_labels(self, size: int) -> np.ndarray | None:
        return None if self._feed.preprocess else self._examples.stored_labels(size)

    def stored_inputs(self, positions: np.ndarray) -> np.ndarray:
        if self._feed.preprocess:
            return super().stored_inputs(positions)
        return np.asarray(self._feed.as_array(self._examples.stored_inputs(positions)))
