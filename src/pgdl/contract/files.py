"""Reading within limits, and writing so that a crash leaves no half of a file."""

import contextlib
import hashlib
import json
import os
import re
import shutil
from pathlib import Path
from typing import Any, Dict, Iterable, Iterator, List, Tuple, Union

from pgdl.contract.errors import PgdlError

MAX_JSON_BYTES = 64 * 2**20
MAX_JSON_DEPTH = 32


def is_stray(name: str) -> bool:
    """Whether an operating system or a tool left this behind."""
    return name.startswith(".") or name in ("__MACOSX", "__pycache__")


def natural_order(name: str) -> List[Union[int, str]]:
    """A sort key that puts shard_2 before shard_10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split("([0-9]+)", name))]


def children(folder: Path) -> List[Path]:
    """A folder's entries in natural order, without strays; none if it does not exist."""
    paths = folder.iterdir() if folder.is_dir() else ()
    kept = [path for path in paths if not is_stray(path.name)]
    return sorted(kept, key=lambda path: natural_order(path.name))


def files_under(folder: Path, skip: Iterable[Path] = ()) -> Iterator[Path]:
    """Every file below a folder, without strays, virtual environments and `skip`."""
    skipped = {path.resolve() for path in skip}
    for path in children(folder):
        if path.resolve() in skipped or (path / "pyvenv.cfg").exists():
            continue
        if path.is_dir():
            yield from files_under(path, skipped | {folder})
        else:
            yield path


def read_json(path: Path) -> Dict[str, Any]:
    """The JSON object in a file. A key given twice is an error: either could be meant."""
    try:
        if path.stat().st_size > MAX_JSON_BYTES:
            raise ValueError(f"it is over the limit of {MAX_JSON_BYTES >> 20} MB")
        text = path.read_bytes()
        if not text.strip():
            raise ValueError("the file is empty")
        content = json.loads(text, object_pairs_hook=_without_repeats)
        _limit_depth(content, MAX_JSON_DEPTH)
    except OSError as error:
        raise PgdlError(f"{path}: cannot be read: {error.strerror}.") from None
    except RecursionError:
        raise PgdlError(f"{path}: nested past the limit of {MAX_JSON_DEPTH} levels.") from None
    except ValueError as error:
        raise PgdlError(f"{path}: not valid JSON: {error}. Mend or restore it.") from None
    if not isinstance(content, dict):
        raise PgdlError(f"{path}: expected a JSON object, found {str(content)[:40]}.")
    return content


def _without_repeats(pairs: List[Tuple[str, Any]]) -> Dict[str, Any]:
    content = {}
    for key, value in pairs:
        if key in content:
            raise ValueError(f"the key {key!r} appears twice")
        content[key] = value
    return content


def _limit_depth(content: Any, levels: int) -> None:
    if isinstance(content, (dict, list)):
        if not levels:
            raise RecursionError
        for item in content.values() if isinstance(content, dict) else content:
            _limit_depth(item, levels - 1)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path that becomes `path` in one step if the block succeeds, with its mode."""
    target = Path(os.path.realpath(str(path)))  # a link stays a link
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".{os.getpid()}.{target.name}")
    try:
        with writing_to(path, scratch):
            scratch.touch(0o600 if target.exists() else 0o666)
            yield scratch
            if target.exists():
                shutil.copymode(str(target), str(scratch))
            scratch.replace(target)
    finally:
        remove(scratch)


@contextlib.contextmanager
def writing_to(path: Path, *aliases: Path) -> Iterator[None]:
    """Name the path in an error that names none, as that of a full disk does not."""
    try:
        yield
    except OSError as error:
        if error.errno and str(error.filename) in map(str, (None, *aliases)):
            raise OSError(error.errno, os.strerror(error.errno), str(path)) from None
        raise


def remove(path: Path) -> None:
    with contextlib.suppress(FileNotFoundError):
        path.unlink()


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(text.encode())


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=1, allow_nan=False) + "\n")


def fingerprint(paths: Iterable[Path], facts: Iterable[str] = ()) -> str:
    """A hash of the files' names and contents. Each must exist, or a change would go unseen."""
    digest = hashlib.sha256(ascii(list(facts)).encode())
    for path in paths:
        digest.update(ascii((path.name, path.stat().st_size)).encode())
        with path.open("rb") as file:
            while file.peek(1):
                digest.update(file.read(2**20))
    return digest.hexdigest()
