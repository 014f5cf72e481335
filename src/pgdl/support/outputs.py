"""Where a run may write: never over its inputs, a sheet of labels, or a stranger in its folder.

The files themselves are written with `contract.files.replacing`, in one step.
"""

import contextlib
import errno
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pgdl.contract.errors import PgdlError, listing
from pgdl.contract.files import fingerprint, read_json, remove, replacing, write_json
from pgdl.support import kit
from pgdl.support.archives import members_of
from pgdl.support.locks import exclusive

RECORD = ".written.json"
RECORD_VERSION = RUN_VERSION = 1
STAGING = ".unfinished"
TABLES = (".csv", ".tsv")
_NEVER_READ_IN_FOLDERS = (*TABLES, ".html")
_SHEET_KEY = re.compile(rb"v\d+_\d+_[0-9a-f]{16}-\d+_")

InputPaths = Iterable[Path | None]


def require_output(path: Path | None, suffixes: Sequence[str], inputs: InputPaths = ()) -> None:
    """Find out before the work, and without touching anything, that a file can be written."""
    if path is None:
        return
    require_writable(path, inputs)
    if path.is_file():
        with path.open("rb") as file:  # without its zeros, UTF-16 reads as ASCII
            if _SHEET_KEY.search(file.read(2**20).replace(b"\0", b"")):
                raise PgdlError(f"{path}: is a sheet of labels. Name another file to write.")
    if path.suffix.lower() not in suffixes:
        raise PgdlError(f"{path}: the name must end in {' or '.join(suffixes)}.")


def require_writable(path: Path, inputs: InputPaths = ()) -> None:
    if path.is_dir():
        raise PgdlError(f"{path}: is a folder. Name a file.")
    if any(_is_part_of(path, given) for given in inputs if given):
        raise PgdlError(f"{path}: is among this run's inputs. Choose another place to write.")
    try:
        if path.exists() and not os.access(path, os.W_OK):
            raise PermissionError(errno.EACCES, "it is read-only")
        nearest = next(filter(Path.exists, path.resolve().parents))
        with tempfile.TemporaryFile(dir=nearest, buffering=0) as trial:
            trial.write(b"?")
    except OSError as error:
        reason = "a file is in the way" if error.errno == errno.ENOTDIR else error.strerror
        raise PgdlError(f"{path}: cannot be written ({reason}). Choose another place.") from None


def _is_part_of(path: Path, given: Path) -> bool:
    if given.is_dir():
        is_inside = given.resolve() in path.resolve().parents
        return is_inside and (path.exists() or path.suffix.lower() not in _NEVER_READ_IN_FOLDERS)
    return path.resolve() == given.resolve() or (
        path.exists() and given.exists() and path.samefile(given)
    )


class ResultsFolder(NamedTuple):
    folder: Path  # where a run writes. Its files move to `out` once all of them are there
    out: Path
    own: Mapping[str, str]  # the hashes of the files that the kit last wrote in `out`

    def is_own(self, name: str) -> bool:
        """Return whether the kit wrote this file in `out`, and nobody has changed it since."""
        path = self.out / name
        return name in self.own and path.is_file() and fingerprint([path]) == self.own[name]

    def is_taken(self, name: str) -> bool:
        return os.path.lexists(self.out / name) and not self.is_own(name)

    def keep_the_last(self, name: str, reasons: Sequence[str] = ()) -> None:
        """Stop a run that has produced nothing, if it would replace this file of an earlier one."""
        if self.is_own(name):
            outcome = f"no model got a value, so the last results in {self.out} are kept."
            raise PgdlError("\n".join([outcome, *reasons]))


@contextlib.contextmanager
def results_in(
    out: Path, names: Sequence[str], outdated: Sequence[str], inputs: InputPaths = ()
) -> Iterator[ResultsFolder]:
    """Hold a folder for these files, which replace the last run's only if the block succeeds.

    The last run's other files then go too, if they match one of the `outdated` patterns.
    """
    inputs = list(inputs)
    for name in names:
        require_writable(out / name, inputs)
    _require_free(ResultsFolder(out, out, _recorded(out)), names)
    with exclusive(out):
        results = ResultsFolder(out / STAGING, out, _recorded(out))
        shutil.rmtree(results.folder, ignore_errors=True)
        try:
            yield results
            _publish(results, [*names, *outdated])
        finally:
            shutil.rmtree(results.folder, ignore_errors=True)


def write_run(folder: Path, **facts: Any) -> None:
    write_json(folder / "run.json", {"version": RUN_VERSION, "versions": kit.versions(), **facts})


def _require_free(results: ResultsFolder, names: Iterable[str]) -> None:
    if taken := list(filter(results.is_taken, names)):
        raise PgdlError(
            f"{results.out}: holds {listing(taken)}, which the kit did not write, or which changed "
            "since it did. Move that away, or choose another --out."
        )


def _publish(results: ResultsFolder, outdated: Sequence[str]) -> None:
    new = members_of(results.folder)
    _require_free(results, new)  # again, since a file may have been edited during the run
    record = {name: results.own[name] for name in results.own if results.is_own(name)}
    for name in list(record):
        if name in new or any(map(Path(name).match, outdated)):
            if name not in new:
                remove(results.out / name)
            del record[name]
    record |= {name: fingerprint([path]) for name, path in new.items()}
    # Until the files are in place, the record also knows the old ones, in case the run is killed.
    write_json(
        results.out / RECORD, {"version": RECORD_VERSION, "files": record, "old": results.own}
    )
    for name, path in new.items():
        with replacing(results.out / name) as scratch:
            shutil.move(path, scratch)
    write_json(results.out / RECORD, {"version": RECORD_VERSION, "files": record})


def _recorded(folder: Path) -> dict[str, str]:
    hashes: dict[str, str] = {}
    with contextlib.suppress(PgdlError, LookupError, TypeError, ValueError):
        record = read_json(folder / RECORD)
        hashes = dict(record["files"])
        for name, old in dict(record.get("old", {})).items():
            if (folder / name).is_file() and fingerprint([folder / name]) == old:
                hashes[name] = old
    return {n: h for n, h in hashes.items() if not Path(n).anchor and ".." not in Path(n).parts}
