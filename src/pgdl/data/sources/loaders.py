"""A PyTorch Dataset or DataLoader as examples. A Hugging Face dataset reads like a Dataset."""

import copy
import itertools
import sys
from collections.abc import Generator, Iterator, Mapping
from typing import Any

import numpy as np

from pgdl.contract.errors import PgdlError
from pgdl.data.arrays import Arrays, Rows, as_inputs, as_numpy, checked_arrays, sampled_rows
from pgdl.data.sources.batches import (
    ONE_SHAPE,
    ONE_SHARE,
    RANDOM_TRANSFORMS,
    WEIGHTS_IGNORED,
    ending,
    examples_of_stream,
    inputs_in,
    split,
)
from pgdl.data.sources.tokens import NOT_FOR_NEW, kept, tokenized_examples
from pgdl.support.notes import note
from pgdl.support.randomness import seeded
from pgdl_measures.examples import Examples, Stream

CHUNK = 64
# What samplers call the number of processes, and their own place among them.
_PROCESS_COUNTS = {"num_replicas": "rank", "num_processes": "process_index", "world_size": "rank"}
FRUITLESS_DRAWS = 5  # for each example, after which a random sampler has shown all that it draws


def is_iterable_dataset(data: Any) -> bool:
    """By its class's name, so that PyTorch need not be imported."""
    return "IterableDataset" in [kind.__name__ for kind in type(data).__mro__]


def is_loader(data: Any) -> bool:
    """Whether it is a DataLoader, or anything that one could be made of."""
    is_dataset = any(kind.__module__.startswith("torch.utils.data") for kind in type(data).__mro__)
    is_sized = hasattr(data, "__len__") and (
        hasattr(data, "__getitem__") or hasattr(data, "__iter__")
    )
    is_array = hasattr(data, "__array__") or isinstance(data, Mapping)
    return is_dataset or (is_sized and not is_array)


def examples_from_loader(data: Any) -> Examples:
    loader = data if hasattr(data, "collate_fn") else None
    dataset = loader.dataset if loader is not None else data
    # Keras's PyDataset, and the wrappers that people put around a loader.
    yields_batches = hasattr(dataset, "on_epoch_end") or not hasattr(dataset, "__getitem__")
    is_stream = is_iterable_dataset(dataset)
    if hasattr(dataset, "on_epoch_end") and len(dataset):
        with seeded(0):
            if isinstance(batch := dataset[0], tuple) and len(batch) == 3:
                note(WEIGHTS_IGNORED)
    if is_stream or yields_batches or (loader is not None and loader.batch_sampler is None):
        return _streamed(data, is_batched=yields_batches or loader is not None)
    positions = np.arange(len(dataset)) if loader is None else _sampled(loader)
    if not len(positions):
        raise PgdlError("data: the dataset is empty.")
    is_custom = (
        loader is not None and getattr(loader.collate_fn, "__name__", "") != "default_collate"
    )

    def collate(items: list[Any]) -> tuple[Any, Any]:
        return split(data.collate_fn(items)) if is_custom else _collated(items)

    def chunks(rows: np.ndarray, size: int = CHUNK) -> Iterator[tuple[Any, Any]]:
        for start in range(0, len(rows), size):
            yield collate([dataset[int(place)] for place in positions[rows[start : start + size]]])

    def fetch(rows: np.ndarray, seed: int = 0) -> Arrays:
        with seeded(seed):
            x, y = zip(*(checked_arrays(*chunk, "data") for chunk in chunks(rows)), strict=True)
        if len({part.shape[1:] for part in x}) > 1:
            raise PgdlError(f"data: its batches differ in shape. {ONE_SHAPE}")
        return np.concatenate(x), np.concatenate(y)

    few = sampled_rows(len(positions), 32, 0)
    with seeded(0):
        if isinstance(next(chunks(few))[0], Mapping):
            return tokenized_examples(chunks(kept(len(positions))))
        is_ragged = (
            is_custom and len({np.shape(x)[1:] for x, _ in chunks(few[: len(few) // 2 * 2], 2)}) > 1
        )
    if not np.array_equal(fetch(few, 0)[0], fetch(few, 1)[0], equal_nan=True):
        raise PgdlError(RANDOM_TRANSFORMS)
    if is_ragged:  # and padding may change a model's outputs
        raise PgdlError(f"data: the loader pads each batch to a length of its own. {ONE_SHAPE}")
    return Rows(len(positions), fetch)


def examples_of_task(data: Any) -> Examples:
    """Read a task's TensorDataset as its shards are read, so that both give the same samples."""
    x, y = data.tensors

    def batches() -> Iterator[Arrays]:
        for inputs, labels in zip(x.split(CHUNK), y.split(CHUNK), strict=True):
            yield as_numpy(inputs.movedim(1, -1).contiguous()), as_numpy(labels)

    return Stream(batches)


def _sampled(loader: Any) -> np.ndarray:
    """Return the positions that a loader draws from, on any process and in any epoch."""
    sampler = loader.batch_sampler
    if not _for_each_process(sampler)[1:]:
        sampler = getattr(sampler, "sampler", sampler)  # whose last, short batch is not dropped
    samplers = _for_each_process(sampler)
    is_drawn = np.zeros(len(loader.dataset), bool)
    fruitless = 0
    for epoch in itertools.count():
        drawn = np.concatenate([_one_epoch(own, epoch) for own in samplers])
        fruitless = fruitless + len(drawn) if is_drawn[drawn].all() else 0
        is_fixed = epoch == 1 and fruitless and is_drawn.sum() == len(np.unique(drawn))
        is_drawn[drawn] = True
        if is_drawn.all() or is_fixed or not len(drawn):
            break
        if fruitless >= FRUITLESS_DRAWS * len(is_drawn):
            break
    if len(samplers) == 1 and not is_drawn.all() and _is_shared(sampler, loader.batch_sampler):
        note(ONE_SHARE)
    return np.flatnonzero(is_drawn)


def _for_each_process(sampler: Any) -> list[Any]:
    """Return a copy of a sampler for each process that it says it serves."""
    for count, place in _PROCESS_COUNTS.items():
        if hasattr(sampler, place) and (processes := getattr(sampler, count, None)):
            copies = [copy.copy(sampler) for _ in range(processes)]
            for number, own in enumerate(copies):
                setattr(own, place, number)
            return copies
    return [copy.copy(sampler)]


def _one_epoch(sampler: Any, epoch: int) -> np.ndarray:
    """Return the positions that a copy of a sampler, or of a batch sampler, gives in an epoch."""
    for name, value in {"epoch": epoch, "generator": None}.items():
        if name in getattr(sampler, "__dict__", ()):
            setattr(sampler, name, value)  # so that the user's own generator is not advanced
    with seeded(epoch):
        items = list(
            itertools.islice(sampler, len(sampler) if hasattr(sampler, "__len__") else 10**6)
        )
    is_batched = items and np.ndim(items[0])
    return np.fromiter(itertools.chain(*items) if is_batched else items, int)


def _is_shared(*parts: Any) -> bool:
    """Whether several processes are training, or one of these says that it serves several."""
    group = sys.modules.get("torch.distributed")
    is_running = group and group.is_available() and group.is_initialized()
    sizes = [getattr(part, name, 1) or 1 for part in parts for name in _PROCESS_COUNTS]
    return bool(max(sizes) > 1 or (group and is_running and group.get_world_size() > 1))


def _collated(items: list[Any]) -> tuple[Any, Any]:
    inputs, labels = zip(*map(split, items), strict=True)
    y = np.stack([as_numpy(label) for label in labels])
    if isinstance(inputs[0], Mapping):
        return {key: [example[key] for example in inputs] for key in inputs[0]}, y
    if hasattr(inputs[0], "getbands"):
        raise PgdlError("data: yields PIL images. Give it the transforms that make them tensors.")
    arrays = [as_numpy(example) for example in inputs]
    if len({array.shape for array in arrays}) > 1:
        raise PgdlError(f"data: its inputs differ in shape. {ONE_SHAPE}")
    return np.stack(arrays), y


def _streamed(data: Any, is_batched: bool) -> Examples:
    turns = itertools.count()

    def batches() -> Generator[tuple[Any, Any], None, None]:
        own = data
        if getattr(data, "generator", None):  # which must not be advanced
            own = copy.copy(data)
            own.generator = None
        with seeded(next(turns)):
            items = (own[i] for i in range(len(own))) if hasattr(own, "on_epoch_end") else iter(own)
            groups = iter(lambda: list(itertools.islice(items, CHUNK)), [])
            pairs = map(split, items) if is_batched else map(_collated, groups)
            is_counted = hasattr(getattr(own, "dataset", own), "__len__")
            yield from ending(pairs, is_counted, "Give it an end, or a __len__ if it is only long.")

    if _is_shared(data, getattr(data, "dataset", None)):
        note(ONE_SHARE)
    return examples_of_stream(batches)


def whole(stream: Any, axes: int) -> np.ndarray:
    """All the inputs of a pool, which must come in one order. An example has so many `axes`."""

    def batches() -> Iterator[np.ndarray]:
        is_indexed = hasattr(stream, "__getitem__") and hasattr(stream, "__len__")
        is_indexed &= not is_iterable_dataset(stream)
        for item in (stream[at] for at in range(len(stream))) if is_indexed else stream:
            x = np.array(as_inputs([inputs_of(item)], "data")[0])
            yield x if x.ndim > axes else x[None]

    pairs = ending(((x, x) for x in batches()), hasattr(stream, "__getitem__"), "Give it an end.")
    parts = [x for x, _ in pairs]
    if len({part.shape[1:] for part in parts}) != 1:
        raise PgdlError("data: expected one or more examples, all of one shape.")
    if not all(map(np.array_equal, parts[:8], batches())):
        raise PgdlError(
            "data: it shuffles, or its transforms are random, so a position would name no "
            "example. Give it as you would a validation set."
        )
    return np.concatenate(parts)


def inputs_of(item: Any) -> Any:
    item = inputs_in(item[0] if isinstance(item, tuple | list) else item)
    if isinstance(item, Mapping):
        raise PgdlError(f"data: {NOT_FOR_NEW}")
    return item
