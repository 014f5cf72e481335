"""A user's training set and any new examples, read once, with the options for preparing them."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pgdl.contract.errors import PgdlError, suggestion
from pgdl.data.dataset import Dataset
from pgdl.data.reading import Reading, read
from pgdl.models.files.opening import Build, resolved
from pgdl.models.preparation import Preparation
from pgdl.running.cache import Snapshot
from pgdl.running.code import Outside, with_needs
from pgdl.running.result import Result
from pgdl.support.notes import recording_warnings
from pgdl_measures.entry import checked_seed

KINDS = ("images", "sequences")


class Options(NamedTuple):
    """The arguments that all the public functions and the commands share."""

    label: str | None = None
    drop: str | Sequence[str] = ()
    preprocess: Any = None
    divide_by: float = 1.0
    kind: str | None = None
    build: str | Build | None = None
    seed: int = 0

    def checked(self) -> "Options":
        """Return them with files named in full, since a worker may open those from elsewhere."""
        if not 0 < self.divide_by < np.inf:
            raise PgdlError(f"divide_by must be a positive number, not {self.divide_by}.")
        kind = self.kind and str(self.kind).lower().removesuffix("s") + "s"
        if kind and kind not in KINDS:
            raise PgdlError(f"kind must be 'images' or 'sequences', not {self.kind!r}.")
        code = {flag: getattr(self, flag) for flag in ("build", "preprocess")}
        for flag, given in code.items():
            resolved(given, f"--{flag}")
            code[flag] = str(Path(given).absolute()) if isinstance(given, str) else given
        drop = (self.drop,) if isinstance(self.drop, str | int) else tuple(self.drop)
        return self._replace(drop=drop, kind=kind, seed=checked_seed(self.seed), **code)

    def preparation(self, model: Any) -> Preparation:
        """Return how the inputs of the model with this name are prepared."""
        preprocess = resolved(self.preprocess, "--preprocess")
        own = preprocess.get(model) if isinstance(preprocess, Mapping) else preprocess
        return Preparation(own, self.divide_by, self.kind)

    def programs(self) -> list[Path]:
        named = (code for code in (self.build, self.preprocess) if isinstance(code, str))
        return [file for code in named if (file := Path(code.rpartition(":")[0])).is_file()]


class InputFiles(NamedTuple):
    """All that a command's inputs are read from, as it was before they were read."""

    paths: tuple[Path | None, ...]  # of the training set, the validation set and the pool
    options: Options
    snapshots: tuple[Snapshot, ...]  # of those three, and then of the user's code
    facts: str

    @classmethod
    def of(
        cls, data: Path, options: Options, validation: Path | None = None, pool: Path | None = None
    ) -> "InputFiles":
        paths = tuple(path and path.absolute() for path in (data, validation, pool))
        sets = [Snapshot.of(*filter(None, [path])) for path in paths]
        programs = options.programs()
        code = Snapshot.of(
            *(file for program in programs for file in with_needs([program]).values())
        )
        outside = Outside.of(programs)
        options = options.checked()
        facts = repr([options, outside.key("").facts])
        return cls(paths, options, (*sets, code, outside.files), facts)


class Inputs:
    files: InputFiles | None = None  # without them, models run in this process and are not cached

    def __init__(
        self, data: Any, options: Options, validation: Any = None, pool: Any = None
    ) -> None:
        self.options = options.checked()
        self.sources = file_names([pool, validation])
        self.warnings = Result()  # those of reading, which are about every model
        label, drop, preprocess, *_, seed = self.options
        with recording_warnings(self.warnings.notes, self.warnings.others):
            self.data = read(data, Reading(label, drop, seed, preprocess is not None))
            new = Reading(label, (), seed, awaits_preprocess=True, like=self.data)
            test = new._replace(split="test")
            self.validation = None if validation is None else read(validation, test, "validation")
            unlabelled = new._replace(is_labelled=False)
            self.pool = None if pool is None else read(pool, unlabelled, "unlabelled")

    @classmethod
    def from_files(cls, files: InputFiles) -> "Inputs":
        data, validation, pool = files.paths
        inputs = cls(data, files.options, validation, pool)
        inputs.files = files
        return inputs

    @property
    def new_sets(self) -> list[Dataset]:
        return [examples for examples in (self.pool, self.validation) if examples is not None]

    def require_known(self, models: Mapping[Any, Any]) -> None:
        """Require that each name in a dict of `preprocess` functions is a model's."""
        preprocess = resolved(self.options.preprocess, "--preprocess")
        for name in preprocess if isinstance(preprocess, Mapping) else ():
            if name not in list(models):
                advice = suggestion(str(name), map(str, models))
                raise PgdlError(f"preprocess: no model is named {name!r}. {advice}")


def file_names(given: Any) -> list[str]:
    """Return the names of the files among some inputs, without the folders that hold them."""
    inputs = given if isinstance(given, list | tuple) else [given]
    return [Path(path).name for path in inputs if isinstance(path, str | PathLike)]
