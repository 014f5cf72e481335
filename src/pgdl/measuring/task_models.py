"""A task's model as the subject of jobs."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pgdl.contract.tasks import Task
from pgdl.contract.weights import INITIAL, TRAINED
from pgdl.measuring.subjects import Subject
from pgdl.running.cache import Key, Snapshot
from pgdl_measures import Probe


@dataclass(frozen=True)
class TaskModel(Subject):
    name: str
    folder: Path
    files: Snapshot
    shards: Snapshot
    seed: int = 0

    def __call__(self) -> "LoadedModel":
        return LoadedModel(self.folder, _dataset(self.folder.parent, self.shards), self.seed)

    def key(self, job: Key, is_of_model: bool = True) -> Key:
        own = [self.shards, self.files] if is_of_model else [self.shards]
        return Key([job.facts, self.seed], [*job.files, *own])


@dataclass
class LoadedModel:
    folder: Path
    dataset: Any
    seed: int

    @functools.cached_property
    def model(self) -> Any:
        from pgdl.contract.loading import load_model, release_models

        release_models()
        return load_model(self.folder)

    @functools.cached_property
    def probe(self) -> Probe:
        return Probe(self.model, self.dataset, self.seed)


def models_of(task: Task, limit: int | None = None) -> list[TaskModel]:
    shards = Snapshot.of(*task.shards())
    folders = [task.folder / name for name in task.models()[:limit]]
    names = "config.json", TRAINED, INITIAL
    return [
        TaskModel(folder.name, folder, Snapshot.of(*(folder / name for name in names)), shards)
        for folder in folders
    ]


@functools.lru_cache(maxsize=1)
def _dataset(task_folder: Path, _shards: Snapshot) -> Any:
    """Return one object for all of a task's models, so that they share its decoded sample."""
    from pgdl.contract.shards import load_dataset

    return load_dataset(task_folder)
