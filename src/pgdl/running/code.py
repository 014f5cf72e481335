"""A run's own copy of its code, so that a file that is saved meanwhile cannot change a value."""

import functools
import hashlib
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from pgdl.contract.errors import PgdlError
from pgdl.contract.files import fingerprint
from pgdl.running.cache import Key, Snapshot
from pgdl.support import kit
from pgdl.support.archives import Members, content_of
from pgdl_measures.expression import names_in
from pgdl_measures.plugins import load_plugins, needs_of


class Sources:
    """The contents of some files, read at one moment."""

    def __init__(self, files: Members) -> None:
        self.paths = [file for file in files.values() if isinstance(file, Path)]
        self._contents = {name: content_of(files[name]) for name in sorted(files)}
        hashes = (hashlib.sha256(content).hexdigest() for content in self._contents.values())
        self.digest = fingerprint([], [*self._contents, *hashes])

    def copy_into(self, home: Path, name: str = "") -> Path:
        """Write them under their hash, so that no remembered path can hold other code."""
        folder = home / self.digest[:16] / name
        for member, content in self._contents.items():
            (folder / member).parent.mkdir(parents=True, exist_ok=True)
            (folder / member).write_bytes(content)
        return folder

    def copier(self, home: Path) -> Callable[[], Path]:
        """Return a function that writes the copy when it is first needed."""
        return functools.cache(lambda: self.copy_into(home))


class Outside(NamedTuple):
    """What some programs use and a copy leaves out: libraries, data and environment variables."""

    files: Snapshot
    variables: dict[str, str]

    @classmethod
    def of(cls, programs: Sequence[Path]) -> "Outside":
        needs = list(map(needs_of, programs))
        places = sorted({place for need in needs for place in need.outside})
        files = (place / "__init__.py" if place.is_dir() else place for place in places)
        names = sorted({name for need in needs for name in need.variables})
        return cls(Snapshot.of(*files), {name: os.environ[name] for name in names})

    def key(self, digest: str) -> Key:
        # By their stamps too, since a library's __init__.py may be the same in two versions.
        return Key([digest, self.files.stamp, self.variables], [self.files])


class Plugins:
    """Files of measures, each with a key of its own, so that an edit reruns only its measures."""

    def __init__(self, files: Sequence[Path], home: Path | None = None) -> None:
        """With a `home`, `files` are copies there."""
        folder = home and Sources(with_needs(files)).copy_into(home)
        self.files = [folder / file.name if folder else file for file in files]
        self._keys: dict[str, Key] = {}
        for original, file in zip(files, self.files, strict=True):
            key = Outside.of([file]).key(Sources(with_needs([file])).digest)
            self._keys |= dict.fromkeys(load_plugins([original]), key)

    def key(self, text: str) -> Key:
        """Return the key of an expression, with the users' code that it runs."""
        used = [self._keys[name] for name in sorted(names_in(text)) if name in self._keys]
        files = [snapshot for key in used for snapshot in key.files]
        return Key([text, *(key.facts for key in used)], files)


def kit_sources() -> Sources:
    """Return the two packages that workers import."""
    files = {
        str(path.relative_to(package.parent)): path
        for package in (kit.PACKAGE, kit.MEASURES_PACKAGE)
        for path in package.rglob("*.py")
    }
    return Sources(files)


def with_needs(programs: Sequence[Path]) -> dict[str, Path]:
    """Return Python files and the user's files that they need, as if they lay in one folder."""
    files: dict[str, Path] = {}
    for program in programs:
        for name, path in needs_of(program).files.items():
            if not files.setdefault(name, path).samefile(path):
                raise PgdlError(f"{path} and {files[name]} each need a name of their own.")
    return files


def files_used_by(*given: str | Path | None) -> list[Path]:
    """Return the files that FILE.py:NAME or a plugin's path stands for, and those they read."""
    programs = (
        Path(program.rpartition(":")[0]) if isinstance(program, str) else program
        for program in given
    )
    needs = [needs_of(file) for file in programs if file and file.is_file()]
    return [
        path for need in needs for path in (*need.files.values(), *need.outside) if path.is_file()
    ]
