"""Where a task's files are, in either of the two official layouts."""

import re
from pathlib import Path
from typing import List, NamedTuple

from pgdl.contract.errors import PgdlError, suggestion
from pgdl.contract.files import children

REFERENCE_FILE = "model_configs.json"
MODEL_NAME = re.compile(r"model_[0-9]+")
SHARD_NAME = re.compile(r"shard_[0-9]+\.tfrecord")


class Task(NamedTuple):
    name: str
    folder: Path
    reference: Path

    def models(self) -> List[str]:
        paths = children(self.folder)
        return [path.name for path in paths if path.is_dir() and MODEL_NAME.fullmatch(path.name)]

    def shards(self, split: str = "train") -> List[Path]:
        return shards_of(self.folder, split)


def shards_of(task_folder: Path, split: str = "train") -> List[Path]:
    paths = children(task_folder / "dataset_1" / split)
    return [path for path in paths if SHARD_NAME.fullmatch(path.name)]


def find_tasks(root: Path, *only: str) -> List[Task]:
    """Return the tasks under `root`, or only the named ones. `root` may be one task's folder.

    A task that has only models or only a reference is listed too, so that it fails aloud.
    """
    if not root.is_dir():
        advice = "Unpack it first." if root.is_file() else "Check the path."
        raise PgdlError(f"{root}: not a folder. {advice}")
    root = root.resolve()
    if _holds_task(root):
        inputs = root.parent
        names = [root.name]
        references = inputs.parent / "reference_data" if inputs.name == "input_data" else inputs
    else:
        inputs = _descend(root, "input_data")
        references = _descend(root, "reference_data")
        if root.name == "input_data":
            references = root.parent / "reference_data"
        # Inside the two official folders everything is a task, even one that lost its files.
        names = sorted(
            {
                path.name
                for side in (inputs, references)
                for path in children(side)
                if _holds_task(path) or (path.is_dir() and side.name in _OFFICIAL)
            }
        )
    if not names:
        raise PgdlError(
            f"{root}: no tasks found. Expected input_data/<task>/model_<id>/ with "
            f"reference_data/<task>/{REFERENCE_FILE}, or both in <task>/."
        )
    for name in only:
        if name not in names:
            raise PgdlError(f"{root}: no task named {name!r}. {suggestion(name, names)}")
    return [_task(name, inputs, references) for name in names if name in (only or names)]


_OFFICIAL = ("input_data", "reference_data")


def _descend(root: Path, name: str) -> Path:
    return root / name if (root / name).is_dir() else root


def _holds_task(folder: Path) -> bool:
    names = [path.name for path in children(folder)]
    return any(
        name in (REFERENCE_FILE, "dataset_1") or MODEL_NAME.fullmatch(name) for name in names
    )


def _task(name: str, inputs: Path, references: Path) -> Task:
    apart = references / name / REFERENCE_FILE
    inside = inputs / name / REFERENCE_FILE
    return Task(name, inputs / name, inside if inside.exists() and not apart.exists() else apart)
