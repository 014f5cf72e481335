"""What a worker does to check a task's examples, or one of its models."""

from pathlib import Path
from typing import Any

import numpy as np

from pgdl.contract.errors import PgdlError
from pgdl.contract.tasks import shards_of
from pgdl.running.jobs import task_dataset

QUICK_SAMPLE = 200
MAX_SHARD_BYTES = 2**36


def inspect_examples(task_folder: Path, split: str) -> dict[str, Any]:
    """Read every record, and describe the split."""
    from pgdl.contract.shards import read_batches
    from pgdl_measures.families.winner_batches import is_sorted_by_class

    folder, shards = task_folder / "dataset_1" / split, shards_of(task_folder, split)
    shape, labels = None, []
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
    return {"shape": list(shape or ()), "top_label": int(y.max()), "is_sorted": is_sorted}


def inspect_model(folder: Path, examples: dict[str, Any], splits: list[str]) -> dict[str, Any]:
    """Load the model, and give its [accuracy, examples] on each split, or on a small sample."""
    from pgdl.contract.loading import load_model, release_models
    from pgdl.contract.shards import read_batches
    from pgdl_measures import Probe

    release_models()
    model = load_model(folder)
    takes = list(model.input_shape[1:])
    if takes != examples["shape"]:
        raise PgdlError(
            f"{folder / 'config.json'}: input_shape is {takes}, but the training examples "
            f"have shape {examples['shape']}."
        )
    probe = Probe(model, task_dataset(folder.parent))
    if examples["top_label"] >= probe.classes:
        raise PgdlError(
            f"{folder}: the model has {probe.classes} outputs, but the training set has the "
            f"label {examples['top_label']}. Labels must run from 0 to {probe.classes - 1}."
        )

    def accuracy(batches: Any) -> list[float]:
        hits = np.concatenate([probe.logits(x).argmax(axis=1) == y.ravel() for x, y in batches])
        return [float(hits.mean()), len(hits)]

    if not splits:
        return {"train": accuracy([probe.sample(QUICK_SAMPLE)])}
    return {
        split: accuracy(
            (probe.as_seen(x), y)
            for shard in shards_of(folder.parent, split)
            for x, y in read_batches(shard)
        )
        for split in splits
    }
