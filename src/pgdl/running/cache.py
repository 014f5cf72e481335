"""The user's one cache: results on disk, under a hash of everything that they depend on."""

import contextlib
import hashlib
import os
import pickle
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import platformdirs

from pgdl.contract.errors import PgdlError
from pgdl.contract.files import files_under, fingerprint, remove, replacing
from pgdl.running.result import Result
from pgdl.support.notes import Failure

T = TypeVar("T")
LIMIT_VARIABLE = "PGDL_CACHE_GB"
DEFAULT_LIMIT_GB = 2.0
LARGE_BYTES = 2**23  # from which the hash of some files is itself worth caching
_ENTRY_NAME = re.compile(r"(\.\d+\.)?[0-9a-f]{32,64}")  # or that of one which was being written
_CHECKSUM_BYTES = hashlib.sha256().digest_size


class Snapshot(NamedTuple):
    """Some files or folders at one moment. Take it before anything reads them."""

    paths: tuple[Path, ...]
    stamp: str  # changes with any write to them

    @classmethod
    def of(cls, *given: Path) -> "Snapshot":
        paths = tuple(path.absolute() for path in given)
        stats = ((file, file.stat()) for _, file in _files(paths))
        stamps = [f"{file} {s.st_size} {s.st_ctime_ns} {s.st_ino}" for file, s in stats]
        return cls(paths, fingerprint([], stamps))

    def is_current(self) -> bool:
        return self == Snapshot.of(*self.paths)


def stamp_of(path: str) -> str:
    """Return a text that changes with any write to a file, or with the names in a folder."""
    if os.path.isdir(path):
        return fingerprint([], sorted(os.listdir(path)))
    return Snapshot.of(Path(path)).stamp


class Key(NamedTuple):
    """What a result depends on, beside the kit and its libraries."""

    facts: Any  # compared by their repr
    files: Sequence[Snapshot] = ()  # compared by their content
    # A hash of what only the loaded subject can show, such as its inputs after preprocessing.
    received: Callable[[Any], str] | None = None


class CacheEntry(NamedTuple):
    """The place of one result. With no path, it holds nothing."""

    path: Path | None = None
    files: Sequence[Snapshot] = ()

    def extended(self, fact: str) -> "CacheEntry":
        path = self.path and self.path.with_name(fingerprint([], [self.path.name, fact]))
        return CacheEntry(path, self.files)

    def get(self) -> Result | None:
        """Return the result, unless it is absent or damaged or a file that it read has changed."""
        if self.path is None:
            return None
        try:
            content = self.path.read_bytes()
            self.path.touch()  # so that the least recently used go first
        except OSError:
            return None
        checksum = content[:_CHECKSUM_BYTES]
        pickled = content[_CHECKSUM_BYTES:]
        if hashlib.sha256(pickled).digest() != checksum:
            return None
        result: Result = pickle.loads(pickled)
        is_current = all(stamp_of(path) == stamp for path, stamp in result.reads.items())
        return result if is_current else None

    def put(self, result: Result) -> None:
        """Keep a result, unless it is a failure or its files have changed in the meantime."""
        is_lasting = not result.has(Failure)
        if self.path and is_lasting and all(files.is_current() for files in self.files):
            pickled = pickle.dumps(result.portable())
            with contextlib.suppress(OSError):  # a run does not need its cache
                self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
                with replacing(self.path) as scratch:
                    scratch.write_bytes(hashlib.sha256(pickled).digest() + pickled)


class Cache:
    """With no folder, it holds nothing and hashes nothing."""

    def __init__(
        self, folder: Path | None = None, code: Any = None, watched: Sequence[Snapshot] = ()
    ) -> None:
        """`code` identifies the kit. Nothing is kept once one of the `watched` has changed."""
        self.folder = folder
        self._code = code
        self._watched = watched
        self._hashes: dict[Snapshot, str] = {}

    def entry(self, key: Key | None) -> CacheEntry:
        if self.folder is None or key is None:
            return CacheEntry()
        hashes = list(map(self._hash, key.files))
        if not all(hashes):
            return CacheEntry()
        name = fingerprint([], [repr(self._code), repr(key.facts), *hashes])
        return CacheEntry(self.folder / name, [*key.files, *self._watched])

    def remember(self, facts: Any, compute: Callable[[], T]) -> T:
        """Return `compute()`, which runs here and only if it is not in the cache."""
        entry = self.entry(Key(facts))
        if (result := entry.get()) is None:
            entry.put(result := Result(compute()))
        value: T = result.value
        return value

    def sizes(self) -> dict[Path, int]:
        """Return each entry's size in bytes, the most recently used first."""
        stats = {}
        for path in self.folder.glob("*") if self.folder else ():
            with contextlib.suppress(OSError):  # another run may have removed it
                if _ENTRY_NAME.fullmatch(path.name):
                    stats[path] = path.stat()
        return {p: stats[p].st_size for p in sorted(stats, key=lambda p: -stats[p].st_mtime_ns)}

    def shrink_to(self, limit: float) -> None:
        """Remove the least recently used entries that do not fit in so many bytes."""
        for path, size in self.sizes().items():
            limit -= size
            if limit < 0 or not size:
                remove(path)

    def _hash(self, files: Snapshot) -> str:
        """Return the hash of the files' names and contents, or nothing if they have changed."""
        if files not in self._hashes:
            entry = self.entry(Key(files.stamp))._replace(files=[files])
            if (result := entry.get()) is None:
                named = list(_files(files.paths))
                result = Result(fingerprint([f for _, f in named], [name for name, _ in named]))
                if sum(file.stat().st_size for _, file in named) >= LARGE_BYTES:
                    entry.put(result)
            self._hashes[files] = result.value if files.is_current() else ""
        return self._hashes[files]


def cache_folder() -> Path:
    folder = platformdirs.user_cache_path("pgdl")
    # The XDG specification says to ignore a relative XDG_CACHE_HOME.
    return folder if folder.is_absolute() else Path.home() / ".cache" / "pgdl"


def limit_in_bytes() -> float:
    text = os.environ.get(LIMIT_VARIABLE) or str(DEFAULT_LIMIT_GB)
    if not re.fullmatch(r"\d*\.?\d+", text):
        raise PgdlError(f"{LIMIT_VARIABLE} is {text!r}. Give a number of gigabytes, such as 0.5.")
    return float(text) * 1e9


def _files(paths: Sequence[Path]) -> Iterator[tuple[str, Path]]:
    """Yield the files that exist, with their names inside any folder, which may be labels."""
    for path in paths:
        for file in files_under(path) if path.is_dir() else filter(Path.is_file, [path]):
            yield str(file.relative_to(path)), file
