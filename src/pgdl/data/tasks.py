"""A PGDL task as objects for a notebook."""

import importlib.util
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from pgdl.contract.errors import PgdlError
from pgdl.contract.reference import read_reference
from pgdl.contract.startup import import_quietly
from pgdl.contract.tasks import Task, find_tasks

FRAMEWORKS = ("keras", "torch")


@dataclass(repr=False)
class LoadedTask:
    name: str
    models: Mapping[str, Any]
    data: Any
    gaps: pd.Series
    hparams: pd.DataFrame
    accuracies: pd.DataFrame
    losses: pd.DataFrame
    _task: Task
    _framework: str

    def __repr__(self) -> str:
        return f"<task {self.name!r}, with {len(self.models)} models in {self._framework}>"

    @cached_property
    def test(self) -> Any:
        return _examples(self._task, "test", self._framework) if self._task.shards("test") else None


def load_task(path: str | PathLike[str], framework: str = "keras") -> LoadedTask:
    """Open a PGDL task's models, examples and results.

    Parameters
    ----------
    path : path
        The task's folder, which holds its `model_<id>` folders.
    framework : {"keras", "torch"}
        With "keras", models are `Sequential` and examples are an unbatched `tf.data.Dataset`. With
        "torch", they are an `nn.Sequential` and a `TensorDataset`, with channels first.
        Either way, an example is a pair (x, y), and a model returns logits.

    Returns
    -------
    object
        Its `name`; `models`, a mapping that reads each from disk when it is looked up; `data`, the
        training set; and `test`, the test set or None. By model, it has the Series `gaps` and the
        DataFrames `hparams`, `accuracies` and `losses`, which are empty if they are not recorded.

    Examples
    --------
    >>> task = pgdl.load_task("sample_data/input_data/digits_dense")
    >>> len(task.models), list(task.accuracies)
    (32, ['train_accuracy', 'test_accuracy'])
    """
    if framework not in FRAMEWORKS:
        raise PgdlError(f"framework must be 'keras' or 'torch', not {framework!r}.")
    if framework == "torch" and not importlib.util.find_spec("torch"):
        raise PgdlError('framework="torch" needs PyTorch: run `pip install ".[torch]"`.')
    task, *others = find_tasks(Path(path))
    if others:
        raise PgdlError(f"{path}: holds several tasks. Give one's folder, such as {task.folder}.")
    import_quietly()
    gaps = pd.Series(dtype=float, name="gap")
    tables = [pd.DataFrame() for _ in range(3)]
    if task.reference.exists():
        reference = read_reference(task.reference)
        index = pd.Index(reference.models, name="model")
        gaps = pd.Series(reference.gaps(), index, name="gap")
        accuracies = {
            "train_accuracy": reference.train_accuracy,
            "test_accuracy": reference.test_accuracy,
        }
        columns = reference.hparams, accuracies, reference.losses
        tables = [pd.DataFrame(table, index) for table in columns]
    hparams, accuracy_table, losses = tables
    models = _Models(task, framework)
    data = _examples(task, "train", framework)
    return LoadedTask(
        task.name, models, data, gaps, hparams, accuracy_table, losses, task, framework
    )


def _examples(task: Task, split: str, framework: str) -> Any:
    from pgdl.contract.shards import load_dataset, read_arrays
    from pgdl.data.sources.tf_datasets import task_dataset

    if framework == "keras":
        return task_dataset(task.folder) if split == "train" else load_dataset(task.folder, split)
    import torch

    x, y = map(torch.from_numpy, read_arrays(task.folder, split))
    examples = torch.utils.data.TensorDataset(x.movedim(-1, 1).contiguous(), y.long().flatten())
    examples.is_in_contest_order = split == "train"
    return examples


class _Models(Mapping[str, Any]):
    def __init__(self, task: Task, framework: str) -> None:
        self._folders = {name: task.folder / name for name in task.models()}
        self._framework = framework

    def __getitem__(self, name: str) -> Any:
        from pgdl.contract.loading import load_model

        model = load_model(self._folders[name])
        if self._framework == "keras":
            return model
        from pgdl_measures.backends.torch.from_keras import torch_copy

        return torch_copy(model)

    def __iter__(self) -> Iterator[str]:
        return iter(self._folders)

    def __len__(self) -> int:
        return len(self._folders)
