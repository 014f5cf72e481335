"""Reading the tf.data.Dataset that the contract hands to an entry."""

import functools
import weakref
from typing import Any, Iterator, Tuple

import numpy as np

from .examples import Examples, Stream

_streams: "weakref.WeakKeyDictionary[Any, Stream]" = weakref.WeakKeyDictionary()


def batches_of(dataset: Any) -> Iterator[Tuple[np.ndarray, np.ndarray]]:
    yield from dataset.batch(64).as_numpy_iterator()


def examples_of(dataset: Any) -> Examples:
    """The examples of an unbatched tf.data.Dataset, kept for as long as the dataset lives."""
    if isinstance(dataset, Examples):
        return dataset
    if dataset not in _streams:
        alive: Any = weakref.ref(dataset)  # a strong reference would keep the entry for ever
        _streams[dataset] = Stream(lambda: batches_of(alive()))
    return _streams[dataset]


@functools.lru_cache(maxsize=1)
def shuffled_positions(buffer: int, count: int) -> np.ndarray:
    """Where `repeat().shuffle(buffer, seed=1)` takes its first examples from, under seed 0."""
    import tensorflow as tf

    with tf.Graph().as_default():  # a graph of its own, to leave the caller's seed alone
        tf.random.set_seed(0)
        stream = tf.data.Dataset.range(buffer + count).shuffle(buffer, seed=1)
        first = tf.compat.v1.data.make_one_shot_iterator(stream.batch(count)).get_next()
        with tf.compat.v1.Session(config=tf.compat.v1.ConfigProto(device_count={"GPU": 0})) as run:
            return np.asarray(run.run(first))
