"""Rows of a comparison that are no measures: existing entries, and folders of predictions."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pgdl.comparing.study import Study
from pgdl.contract.errors import PgdlError
from pgdl.contract.reference import by_model
from pgdl.contract.scoring import score_task
from pgdl.contract.tasks import Task
from pgdl.entrant.entries import given_entry
from pgdl.measuring.names import add_named, split_name
from pgdl.measuring.submissions import Submission
from pgdl.running.run import Execution


class OtherRows(NamedTuple):
    submissions: dict[str, Path]
    predictions: dict[str, Path]
    python: str | None = None  # of the environment in which the submissions run

    @classmethod
    def of(
        cls, submissions: Sequence[str], predictions: Sequence[str], python: str | None
    ) -> "OtherRows":
        """Each is a path, which may come after NAME=."""
        if python and not submissions:
            raise PgdlError("--python is for a --submission. The kit's measures run in its own.")
        taken: dict[str, Path] = {}
        kinds = [
            dict(_named(text, taken) for text in given) for given in (submissions, predictions)
        ]
        for folder in kinds[1].values():
            if not any(folder.glob("*.predict")):
                raise PgdlError(f"{folder}: expected a folder with a <task>.predict for each task.")
        return cls(kinds[0], kinds[1], python)

    def names(self) -> list[str]:
        return [*self.submissions, *self.predictions]

    def files(self) -> list[Path]:
        return [*self.submissions.values(), *self.predictions.values()]

    def copied(self, execution: Execution, out: Path) -> list[Submission]:
        assert execution.code_folder
        copies = []
        for name, path in self.submissions.items():
            with tempfile.TemporaryDirectory() as scratch:
                files = given_entry(path, Path(scratch), (out,)).standing_alone()
                copies.append(Submission(name, files, execution.code_folder, self.python))
        return copies

    def add_predictions(self, study: Study, task: Task) -> bool:
        """Add a row for each folder. Returns whether any file that is there cannot be scored."""
        has_failed = False
        for name, folder in self.predictions.items():
            path = folder / f"{task.name}.predict"
            study.columns[name] = [name]
            if not path.exists():
                study.add_blank(name, f"there is no {path.name}.")
            elif error := score_task(task, folder).error:
                study.add_blank(name, error)
                has_failed = True
            else:
                values = by_model(path)
                study.values[name] = np.array([[values[model] for model in study.models]], float)
        return has_failed


def _named(text: str, taken: dict[str, Path]) -> tuple[str, Path]:
    name, given = ("", text) if Path(text).exists() else split_name(text)
    path = Path(given).expanduser()
    if not path.exists():
        raise PgdlError(f"{path}: no such folder or zip.")
    name = name or path.resolve().name.removesuffix(".zip")
    add_named(taken, name, path)
    return name, path
