"""The training set as measures see it: read once, and sampled alike for every model."""

import collections
import hashlib
import heapq
import itertools
import zlib
from typing import Any, Callable, Dict, Iterator, NamedTuple, Optional, Tuple

import numpy as np

from .errors import MeasureError, NotApplicable

MAX_SAMPLE_BYTES = 2**29


class Sample(NamedTuple):
    x: np.ndarray
    y: np.ndarray


Batches = Callable[[], Iterator[Tuple[np.ndarray, np.ndarray]]]


def most_examples(shape: Tuple[int, ...]) -> int:
    return max(2, MAX_SAMPLE_BYTES // (4 * int(np.prod(shape))))


class Examples:
    """A source of samples. Every sample is the start of one seeded order of the examples."""

    pool_size = 5000  # one pass keeps this many, so that most measures need no second one
    # In tokens. If it is not 0, an example is (positions, 3): token id, attention mask and segment.
    longest_text = 0
    kind: Optional[str] = None  # "images" or "sequences", if the user has said which

    def __init__(self, shape: Tuple[int, ...]) -> None:
        self.shape = shape
        self._count = 0
        self.memory: Dict[Any, Any] = {}  # for what measures derive from the examples
        self._pools: Dict[int, Tuple[int, Sample]] = {}

    def sample(self, size: int, seed: int) -> Sample:
        """`size` examples, or as many as there are, or as fit in MAX_SAMPLE_BYTES."""
        most = most_examples(self.shape)
        size = min(size, most)
        capacity, pool = self._pools.pop(seed, (0, None))
        if pool is None or (size > capacity and len(pool.y) == capacity):
            self._pools.clear()
            capacity = max(size, min(self.pool_size, most))
            pool = _checked(*self.draw(capacity, seed))
        self._pools[seed] = capacity, pool
        return Sample(pool.x[:size], pool.y[:size])

    def draw(self, size: int, seed: int) -> Tuple[np.ndarray, np.ndarray]:
        raise NotImplementedError

    def count(self, seed: int) -> int:
        self.sample(1, seed)  # a stream is counted as it is drawn from
        return self._count

    def head(self, size: int) -> Optional[Sample]:
        """The first examples in their stored order, where that order is part of a PGDL task."""
        return None

    def stored_labels(self, size: int) -> Optional[np.ndarray]:
        """Return the labels of `head(size)`, without holding its inputs."""
        return None

    def stored_inputs(self, positions: np.ndarray) -> np.ndarray:
        """Return the inputs at these positions of the stored order."""
        raise NotApplicable("only a PGDL task's examples have a stored order.")


class Stream(Examples):
    """Examples read from start to end, ordered by a hash of their content.

    So the sample is the same however the shards are listed, sorted or shuffled.
    """

    def __init__(self, batches: Batches) -> None:
        first = next(batches(), None)
        if first is None:
            raise MeasureError("the training set is empty.")
        super().__init__(first[0].shape[1:])
        self._batches = batches
        self._head: Tuple[int, Optional[Sample]] = (0, None)
        self._labels: Tuple[int, np.ndarray] = (0, np.zeros(0, np.int64))

    def draw(self, size: int, seed: int) -> Tuple[np.ndarray, np.ndarray]:
        x, y, self._count = first_by_key(self._batches, size, content_key(seed))
        return x, y

    def head(self, size: int) -> Optional[Sample]:
        asked, head = self._head
        if head is None or (size > asked and len(head.y) == asked):
            head = _checked(*map(np.concatenate, zip(*self._start(size))))
            self._head = size, head
        return Sample(head.x[:size], head.y[:size])

    def stored_labels(self, size: int) -> Optional[np.ndarray]:
        if self._is_kept(size):
            head = self.head(size)
            return head and head.y
        asked, labels = self._labels
        if size > asked and len(labels) == asked:
            labels = np.concatenate([_checked(x, y).y for x, y in self._start(size)])
            self._labels = size, labels
        return labels[:size]

    def stored_inputs(self, positions: np.ndarray) -> np.ndarray:
        end = int(positions.max()) + 1
        head = self.head(end) if self._is_kept(end) else None
        if head:
            return np.asarray(head.x[positions])
        inputs = np.empty((len(positions), *self.shape), np.float32)
        start = 0
        for x, _ in self._start(end):
            is_here = (start <= positions) & (positions < start + len(x))
            inputs[is_here] = x[positions[is_here] - start]
            start += len(x)
        return inputs

    def _is_kept(self, size: int) -> bool:
        """Return whether so many stay in memory. More are read again whenever they are needed."""
        return size <= most_examples(self.shape) // 3

    def _start(self, size: int) -> Iterator[Tuple[np.ndarray, np.ndarray]]:
        for x, y in self._batches():
            yield x[:size], y[:size]
            size -= len(y)
            if size <= 0:
                return


SortKey = Callable[[np.ndarray, Any], Any]


def first_by_key(batches: Batches, size: int, key: SortKey) -> Tuple[np.ndarray, np.ndarray, int]:
    """The `size` examples with the least keys, in order, and the count of all, from one pass."""
    counter = itertools.count()
    examples = (
        (np.array(x, np.float32), y) for xs, ys in batches() for x, y, _ in zip(xs, ys, counter)
    )
    chosen = heapq.nsmallest(size, examples, key=lambda example: key(*example))
    return np.stack([x for x, _ in chosen]), np.array([y for _, y in chosen]), next(counter)


def content_key(seed: int) -> SortKey:
    copies: Dict[int, int] = collections.Counter()

    def key(x: np.ndarray, y: Any) -> bytes:
        content = zlib.crc32(np.asarray(y, np.int64).tobytes()) << 32 | zlib.crc32(x.tobytes())
        copies[content] += 1  # so that duplicates are not kept or dropped together
        return hashlib.sha1(b"%d %d %d" % (seed, content, copies[content])).digest()

    return key


def _checked(x: np.ndarray, y: np.ndarray) -> Sample:
    if y.size != len(x) or (y != np.round(y)).any():
        raise MeasureError(f"each label must be one whole number, found {y[0]!r}.")
    sample = Sample(np.asarray(x, np.float32), y.reshape(-1).astype(np.int64))
    if not np.isfinite([sample.x.min(), sample.x.max()]).all():
        raise MeasureError("the training inputs hold NaN or infinite values. Mend or drop them.")
    for array in sample:
        array.flags.writeable = False  # every model shares them
    return sample
