"""The jobs that check a task's examples, its files of weights, and its models."""

import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pgdl.contract.errors import PgdlError
from pgdl.contract.tasks import shards_of
from pgdl.contract.weights import INITIAL, TRAINED, read_weights
from pgdl.measuring.task_models import LoadedModel
from pgdl_measures.families.winner_batches import is_sorted_by_class

QUICK_SAMPLE = 200
MAX_SHARD_BYTES = 2**36
# Recorded accuracies may come from other arithmetic, or from the last epoch's running average.
TOLERANCE = {"train": 0.02, "test": 0.005}


class Split(NamedTuple):
    shape: list[int]
    top_label: int
    is_sorted: bool


def inspect_examples(task_folder: Path, split: str) -> Split:
    """Read every record, and describe the split."""
    from pgdl.contract.shards import read_batches

    folder = task_folder / "dataset_1" / split
    shards = shards_of(task_folder, split)
    shape = None
    labels = []
    for shard in shards:
        if not 0 < shard.stat().st_size <= MAX_SHARD_BYTES:
            raise PgdlError(f"{shard}: empty, or over the limit of 64 GB. Copy it again.")
        for x, y in read_batches(shard):
            shape = shape or x.shape[1:]
            if x.shape[1:] != shape or y.size != len(x):
                raise PgdlError(
                    f"{shard}: expected inputs of shape {shape} with one label each, found "
                    f"inputs of shape {x.shape[1:]} with labels of shape {y.shape[1:]}."
                )
            if not np.isfinite(x).all():
                raise PgdlError(f"{shard}: holds NaN or infinite inputs. Write it again.")
            if y.min() < 0:
                raise PgdlError(f"{shard}: holds the label {y.min()}. Labels start at 0.")
            labels.append(y.ravel())
    if not labels:
        raise PgdlError(f"{folder}: the {split}ing set is empty. Expected shard_<n>.tfrecord.")
    numbers = [int(shard.stem.split("_")[1]) for shard in shards]
    absent = sorted(set(range(min(numbers[0], 1), min(numbers[-1], 10**5))) - set(numbers))
    if absent:
        raise PgdlError(f"{folder}: shard_{absent[0]}.tfrecord is missing. Copy it again.")
    y = np.concatenate(labels)
    is_sorted = is_sorted_by_class(np.unique(y, return_inverse=True)[1])
    return Split(list(shape or ()), int(y.max()), is_sorted)


def inspect_weights(folder: Path) -> None:
    """Find damaged files of weights, which takes no model."""
    read_weights(folder / TRAINED)
    if (folder / INITIAL).exists():
        read_weights(folder / INITIAL)


def inspect_model(
    examples: Split, recorded: Mapping[str, float], splits: Sequence[str], model: LoadedModel
) -> None:
    """Require that a model fits the examples, and has the accuracies that are recorded for it."""
    from pgdl.contract.shards import read_batches

    folder = model.folder
    takes = list(model.model.input_shape[1:])
    if takes != examples.shape:
        raise PgdlError(
            f"{folder / 'config.json'}: input_shape is {takes}, but the training examples "
            f"have shape {examples.shape}."
        )
    probe = model.probe
    if examples.top_label >= probe.classes:
        raise PgdlError(
            f"{folder}: the model has {probe.classes} outputs, but the training set has the "
            f"label {examples.top_label}. Labels must run from 0 to {probe.classes - 1}."
        )

    def require_accuracy(split: str, batches: Iterable[Any]) -> None:
        hits = np.concatenate([probe.logits(x).argmax(axis=1) == y.ravel() for x, y in batches])
        sampling_noise = 0 if splits else 2 / math.sqrt(len(hits))  # at most four standard errors
        if recorded and abs(hits.mean() - recorded[split]) > TOLERANCE[split] + sampling_noise:
            cause = "untrained or damaged" if split == "train" else "another model's"
            raise PgdlError(
                f"{folder}: {split} accuracy is {hits.mean():.1%}, but the reference "
                f"says {recorded[split]:.1%}. The weights may be {cause}."
            )

    if not splits:
        require_accuracy("train", [probe.sample(QUICK_SAMPLE)])
    for split in splits:
        batches = (b for shard in shards_of(folder.parent, split) for b in read_batches(shard))
        require_accuracy(split, ((probe.as_seen(x), y) for x, y in batches))
