"""Examples that come a batch at a time, perhaps in a new order each time, but never endlessly."""

import contextlib
import itertools
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from pgdl.contract.errors import PgdlError
from pgdl.data.arrays import Arrays, as_inputs, checked_arrays
from pgdl.data.sources.tokens import FIELDS, tokenized_examples
from pgdl.support.notes import note
from pgdl_measures.examples import Examples, content_key, first_by_key

# Data that does not know its length is taken to be endless past either of these.
MAX_UNCOUNTED_EXAMPLES = 2_000_000
MAX_UNCOUNTED_SECONDS = 30
HELD_BYTES = 2**28
ONE_SHAPE = "Give them one size, or pad every batch to one length."
RANDOM_TRANSFORMS = (
    "data: its transforms are random, or it gives other examples each time, but the measures "
    "want the plain training set. Give it with the transforms that you use for validation."
)
ONE_SHARE = "the data may be only one process's share of the training set. Give the whole dataset."
WEIGHTS_IGNORED = "the data has sample weights, which are ignored: every example counts alike."
_LABEL_KEYS = ("labels", "label", "y", "target", "targets")
_INPUT_KEYS = ("pixel_values", "x", "image", "images", "img", "input", "inputs", "features", "data")


def split(batch: Any) -> tuple[Any, Any]:
    """The inputs and the labels of a batch or an example. A text's inputs are a mapping."""
    if isinstance(batch, Mapping):
        label = next((key for key in _LABEL_KEYS if key in batch), None)
        if label is None:
            raise PgdlError(f"data: has the keys {list(batch)}. Name the labels 'labels'.")
        return inputs_in({key: batch[key] for key in batch if key != label}), batch[label]
    if not isinstance(batch, tuple | list) or len(batch) < 2:
        raise PgdlError(f"data: yields a {type(batch).__name__}, not (input, label) or a dict.")
    shapes = [getattr(part, "shape", None) for part in batch]
    if len(batch) in (3, 4) and shapes[0] and set(shapes[:-1]) == {shapes[0]} != {shapes[-1]}:
        return dict(zip(FIELDS, batch[:-1], strict=False)), batch[-1]
    return inputs_in(batch[0]), batch[1]  # any further part is a weight or an index


def inputs_in(inputs: Any) -> Any:
    if not isinstance(inputs, Mapping) or "input_ids" in inputs:
        return inputs
    keys = [key for key in _INPUT_KEYS if key in inputs][:1] or list(inputs)
    if len(keys) != 1:
        raise PgdlError(f"data: several inputs are not supported, but it has {keys}. Give one.")
    return inputs[keys[0]]


def ending(batches: Iterable[Any], is_counted: bool, advice: str) -> Iterator[tuple[Any, Any]]:
    count = 0
    deadline = time.monotonic() + MAX_UNCOUNTED_SECONDS
    for x, y in batches:
        count += len(y)
        if not is_counted and (count > MAX_UNCOUNTED_EXAMPLES or time.monotonic() > deadline):
            raise PgdlError(
                f"data: has not ended after {count:,} examples and seems endless. {advice}"
            )
        yield x, y


def examples_of_stream(source: Callable[[], Generator[tuple[Any, Any], None, None]]) -> Examples:
    """A stream of a modest size is read once and held, since it may not bear a second reading."""
    held = []
    room = HELD_BYTES
    with contextlib.closing(source()) as batches:
        for x, y in batches:
            if isinstance(x, Mapping):
                return tokenized_examples(itertools.chain([(x, y)], batches))
            x, y = checked_arrays(x, y, "data")
            held.append((np.array(x, np.float32), y))  # a loader may write over its last batch
            if (room := room - held[-1][0].nbytes) < 0:
                break
    if not held:
        raise PgdlError("data: the dataset is empty, or can be read only once and is used up.")
    with contextlib.closing(source()) as batches:
        again = [
            np.array(as_inputs(x, "data"), np.float32) for x, _ in itertools.islice(batches, 2)
        ]
    if not again:
        note("the data can be read only once, so the values are of what was left of it.")
    return _Piped(source, held, again, is_held=room >= 0)


class _Piped(Examples):
    pool_size = 20_000  # a second pass might not yield the same examples

    def __init__(
        self, source: Callable[[], Any], start: list[Arrays], again: list[np.ndarray], is_held: bool
    ) -> None:
        """`start` and `again` are how two passes began. If it `is_held`, `start` is the whole."""
        super().__init__(start[0][0].shape[1:])
        self._source = (lambda: start) if is_held else source
        self._is_held = is_held
        self._reshuffles = not all(map(np.array_equal, (x for x, _ in start), again))
        self._expected = {hash(x.tobytes()) for batch in again for x in batch}

    def draw(self, size: int, seed: int) -> Arrays:
        positions = np.random.RandomState(seed)
        by_content = content_key(seed)
        unmet = {*self._expected}

        def key(x: np.ndarray, y: Any) -> Any:
            unmet.discard(hash(x.tobytes()))
            # By position, the draw is that of the same examples as arrays.
            return by_content(x, y) if self._reshuffles else positions.rand()

        x, y, self._count = first_by_key(self._batches, size, key)
        if len(unmet) > len(self._expected) / 4:  # more than a dropped last batch explains
            raise PgdlError(RANDOM_TRANSFORMS)
        return x, y

    def _batches(self) -> Iterator[Arrays]:
        for x, y in (checked_arrays(x, y, "data") for x, y in self._source()):
            if x.shape[1:] != self.shape:
                raise PgdlError(
                    f"data: has inputs of shape {self.shape} and {x.shape[1:]}. {ONE_SHAPE}"
                )
            yield x, y
        if not self._is_held and next(iter(self._source()), None) is None:
            raise PgdlError(
                "data: can be read only once, and is too large to hold. Give a Dataset."
            )
