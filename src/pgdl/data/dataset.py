"""The one interface to a data set, with or without labels. Its plain form is an array."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from pgdl.contract.errors import PgdlError
from pgdl.data.arrays import Arrays, Rows, as_numpy, sampled_rows
from pgdl.data.ids import as_bytes, hashed
from pgdl.data.labels import Labels, Numbers
from pgdl_measures.estimation.kernel_ridge import KernelRidge
from pgdl_measures.estimation.trial import Trial
from pgdl_measures.examples import Examples
from pgdl_measures.probe import FEW

T = TypeVar("T")
Function = Callable[[Any], Any]
MOST_VALUES = 4096  # of an example, that the reference model reads
MOST_SHOWN = 200  # values of an example, in a sheet


class Feed(NamedTuple):
    """How a network takes examples."""

    as_array: Function  # from a batch in the data's form to float32
    decode: Callable[[Any, np.ndarray], np.ndarray]  # from some of a folder's images to a batch
    preprocess: Function | None = None  # for the forms that cannot be preprocessed as a whole


class Dataset:
    """Examples that can be taken by position. Each form overrides what differs."""

    is_whole = True  # whether it is all in memory, as its user gave it
    is_numbered = False  # whether its labels are a model's own numbers, whatever it calls them
    has_own_synthesis = False  # which are made in its form, and not by a probe from arrays
    is_from_file = False  # if so, the types of its columns are only the kit's reading
    is_from_task = False  # whether it was made from a PGDL task's own dataset
    has_stored_order = False  # whether its examples come in the order of a task's shards
    flaw = ""  # why it can have no synthetic examples
    folder: Any = None  # of its files
    regression_kind: type[KernelRidge] = KernelRidge
    faults: Mapping[str, PgdlError] = {}  # why a file's column with numbers had to stay words

    def __init__(self, inputs: Any, labels: Labels | None, where: str = "data") -> None:
        self.inputs = inputs
        self._labels = labels
        self.where = where
        self.as_given = self.source = inputs  # what a `preprocess` gets, and what a person sees
        self.restore: Function = _unchanged  # gives a batch the type in which the user gave it
        self._cache: dict[Any, tuple[Any, Any]] = {}

    def __len__(self) -> int:
        return size_of(self.inputs)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_cache": {}}

    @property
    def labels(self) -> Labels:
        assert self._labels is not None
        return self._labels

    @property
    def columns(self) -> list[Any]:
        """Their names, if it has any."""
        return []

    @property
    def word_columns(self) -> list[int]:
        """The places of those that hold neither numbers nor True and False."""
        return []

    @property
    def prose_columns(self) -> list[int]:
        return []

    def number_columns(self, suits: Callable[[list[int]], bool]) -> list[int]:
        """The places of the named columns that are inputs for a model of arrays."""
        return []

    def require_filled(self, places: Sequence[int]) -> None:
        """Raise an error if those columns have blanks."""

    def texts(self, is_wanted: bool) -> "Dataset | None":
        """As texts, if it holds nothing else, or if the model wants them and it has some."""
        return None

    def sample(self, size: int, seed: int) -> tuple[Any, np.ndarray]:
        """Inputs in their own form, and their classes' places in `labels.classes`."""
        rows = sampled_rows(len(self), size, seed)
        return take(self.inputs, rows), self.labels.codes[rows]

    def batches(self, size: int, feed: Feed) -> Iterator[Any]:
        return (take(self.inputs, slice(at, at + size)) for at in range(0, len(self), size))

    def examples(self, numbers: Numbers, feed: Feed, seed: int) -> Examples:
        """For a probe, with the model's own `numbers` for the classes."""
        inputs = self.inputs
        y = np.array(numbers)[self.labels.codes]

        def fetch(rows: np.ndarray) -> Arrays:
            return feed.as_array(take(inputs, rows)), y[rows]

        examples = Rows(len(y), fetch)
        examples.pool_size = FEW  # more are at hand, and a sparse row may be very long
        return examples

    def features(self, rows: np.ndarray, columns: Sequence[int] = ()) -> Function | None:
        """What makes the reference model's numbers from a batch, as fitted on those rows."""
        if not (isinstance(self.inputs, np.ndarray) and self.inputs.dtype.kind in "biuf"):
            return None  # only a `preprocess` knows this form
        size = math.prod(self.inputs.shape[1:])
        places = np.sort(np.random.RandomState(0).permutation(size)[:MOST_VALUES])
        return lambda x: np.nan_to_num(np.float32(x.reshape(len(x), -1)[:, places]))

    def trial(self, rows: np.ndarray, y: np.ndarray, rng: np.random.RandomState) -> Trial:
        """Synthetic examples for those rows, whose labels are `y`, if it `has_own_synthesis`."""
        raise NotImplementedError

    def ids(self) -> list[str]:
        """A key for each example that depends on its content alone."""
        return hashed(map(as_bytes, self.inputs))

    def given_at(self, positions: Sequence[int]) -> Any:
        return take(self.source, np.asarray(positions, int))

    def shown(self, position: int) -> dict[str, Any]:
        """The cells that a person needs to label an example."""
        example = take(self.inputs, [position])[0]
        is_row = np.ndim(example) == 1 and len(example) <= MOST_SHOWN
        values = as_numpy(example) if is_row else ()
        cells = {f"x{at}": "" if value != value else str(value) for at, value in enumerate(values)}
        return {"position": position, **cells}

    def pictures(self, positions: Sequence[int]) -> list[np.ndarray]:
        """As (height, width, channels) of bytes. None if the examples are no images."""
        shape = list(getattr(self.inputs, "shape", ()))[1:]
        if len(shape) != 2 and not (len(shape) == 3 and {shape[0], shape[2]} & {1, 3, 4}):
            return []
        x = np.asarray(self.inputs[list(positions)], np.float32)
        x = np.moveaxis(x, 1, -1) if x.ndim == 4 and x.shape[3] not in (1, 3, 4) else x
        return list(map(np.atleast_3d, (255 * (x - x.min()) / (np.ptp(x) or 1)).astype(np.uint8)))

    def cached(self, what: Any, key: Any, make: Callable[[], T]) -> T:
        """What is derived from the data, made again only for a model that has another key."""
        if what not in self._cache or self._cache[what][0] != key:
            self._cache.pop(what, None)  # first, so that the two are never in memory together
            self._cache[what] = key, make()
        value: T = self._cache[what][1]
        return value


def take(inputs: Any, rows: Any) -> Any:
    """Some rows by their positions, in the same form."""
    if isinstance(inputs, list | tuple):
        return inputs[rows] if isinstance(rows, slice) else [inputs[row] for row in rows]
    return getattr(inputs, "iloc", inputs)[rows]


def size_of(inputs: Any) -> int:
    return int(inputs.shape[0]) if hasattr(inputs, "shape") else len(inputs)


def _unchanged(batch: Any) -> Any:
    return batch
