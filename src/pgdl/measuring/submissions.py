"""The jobs that run an entry's own `complexity` on the models of a task."""

import contextlib
import functools
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pgdl.contract.errors import is_for_users
from pgdl.contract.submission import load_submission, measure_model
from pgdl.measuring.other_python import OtherPython
from pgdl.measuring.subjects import CHECK
from pgdl.measuring.task_models import LoadedModel, TaskModel
from pgdl.running.code import Outside, Sources
from pgdl.running.jobs import Job
from pgdl.support.archives import Members

OF_2020 = (
    "If the entry was written for the libraries of 2020 (TensorFlow 2.2 and Keras 2), run "
    "`make env-2020` and add --python .venv-2020/bin/python."
)


class Submission:
    """A run's copy of an entry."""

    def __init__(self, name: str, files: Members, home: Path, python: str | None = None) -> None:
        self.name = name
        sources = Sources(files)
        self.digest = sources.digest
        self._folder = sources.copy_into(home, re.sub(r"[^\w.-]|^\.", "_", name))
        self._python = OtherPython.at(python, home) if python else None
        libraries = self._python.libraries if self._python else ""
        self._key = Outside.of(sorted(self._folder.glob("*.py"))).key(self.digest + libraries)

    def jobs(self, models: Sequence[TaskModel]) -> list[Job]:
        function = functools.partial(_value, self._folder, self._python)
        return [
            model.job(self.name, function, self._key, [(model.name, model.seed, CHECK)])
            for model in models
        ]


def _value(entry: Path, python: OtherPython | None, model: LoadedModel, _check: None) -> Any:
    if python:
        return python.value(entry, model.folder)
    try:
        with _own_modules(entry):
            return measure_model(_load_once(entry), model.folder, model.dataset)
    except Exception as error:
        if not (is_for_users(error) or (entry / "config.json").exists()):
            error.add_note(OF_2020)
        raise


_load_once = functools.cache(load_submission)
_modules: dict[Path, dict[str, Any]] = {}


@contextlib.contextmanager
def _own_modules(entry: Path) -> Iterator[None]:
    """Let an entry import its own files alone, as on the platform, even its own pgdl_measures."""
    own_names = {path.stem for path in entry.iterdir() if path.suffix == ".py" or path.is_dir()}
    own_names -= sys.stdlib_module_names | {"pgdl"}

    def swap(modules: dict[str, Any]) -> dict[str, Any]:
        names = [name for name in sys.modules if name.split(".")[0] in own_names]
        taken = {name: sys.modules.pop(name) for name in names}
        sys.modules.update(modules)
        return taken

    ours = swap(_modules.get(entry, {}))
    search_path = list(sys.path)
    sys.path.insert(0, str(entry))
    try:
        yield
    finally:
        sys.path[:] = search_path
        _modules[entry] = swap(ours)
