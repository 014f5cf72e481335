"""Fetching the real PGDL data."""

import hashlib
import shutil
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import requests
from requests.adapters import HTTPAdapter, Retry

from pgdl.contract.errors import PgdlError, suggestion
from pgdl.contract.files import remove, writing_to
from pgdl.contract.tasks import find_tasks
from pgdl.support.archives import is_sound, unpack
from pgdl.support.progress import Progress

CHUNK_BYTES = 2**24
ATTEMPTS = 4  # for one part of an archive
# The statuses that Cloud Storage's retry strategy calls transient.
_RETRIES = Retry(ATTEMPTS - 1, backoff_factor=0.5, status_forcelist=(408, 429, *range(500, 600)))


class Archive(NamedTuple):
    name: str
    etag: str  # taken to be its MD5 sum


ARCHIVES = {
    "public": Archive("public_data.zip", "6a05d0b267f0ff22055ecc55b005f391"),
    "development": Archive("phase_one_data.zip", "c73b5040403264a3993aaf174d9f28c4"),
    "final": Archive("phase_two_data.zip", "282e02d46dd68bf571ceb347328d2b1d"),
}


def download(phase: str, folder: Path, base_url: str, progress: Progress) -> Path:
    """The folder `folder/<phase>` of tasks, which appears only once it is whole."""
    if phase not in ARCHIVES:
        raise PgdlError(f"no data is named {phase!r}. {suggestion(phase, ARCHIVES)}")
    archive = ARCHIVES[phase]
    root = folder / phase
    if root.exists():
        find_tasks(root)
        return root
    folder.mkdir(parents=True, exist_ok=True)
    url = f"{base_url.rstrip('/')}/{archive.name}"
    part = folder / f"{archive.name}.part"
    try:
        with requests.Session() as session:
            session.mount(url, HTTPAdapter(max_retries=_RETRIES))
            etag = _fetch(session, url, part, progress)
    except requests.RequestException as error:
        advice = "Run again to resume." if part.exists() else "Check the address, and run again."
        raise PgdlError(f"{url}: the download stopped ({error}). {advice}") from None
    _verify(part, archive, etag)
    scratch = folder / f".{phase}.unpacking"
    shutil.rmtree(scratch, ignore_errors=True)
    unpack(part, scratch)
    find_tasks(scratch)
    scratch.rename(root)
    part.unlink()
    return root


def _fetch(session: requests.Session, url: str, part: Path, progress: Progress) -> str:
    head = session.head(url, timeout=30, allow_redirects=True)
    head.raise_for_status()
    size = int(head.headers.get("Content-Length", 0))
    have = part.stat().st_size if part.exists() else 0
    # Weights hardly compress, so the unpacked copy takes at least as much again.
    needed = 2 * size - have
    free = shutil.disk_usage(part.parent).free
    if needed > free:
        raise PgdlError(
            f"{part.parent}: {needed / 1e9:.1f} GB are needed to download and unpack, but "
            f"{free / 1e9:.1f} GB are free. Make room, or choose another folder."
        )
    with progress.bar(
        f"{part.stem}, {size / 1e9:.1f} GB", -((have - size) // CHUNK_BYTES)
    ) as advance:
        _fetch_parts(session, url, part, size, advance)
    return str(head.headers.get("ETag", "")).strip('"')


def _fetch_parts(
    session: requests.Session, url: str, part: Path, size: int, advance: Callable[[], None]
) -> None:
    have = part.stat().st_size if part.exists() else 0
    drops = 0
    while have < size or not size:
        wanted = {"Range": f"bytes={have}-{have + CHUNK_BYTES - 1}", "Accept-Encoding": "identity"}
        with session.get(url, headers=wanted, stream=True, timeout=60) as reply:
            reply.raise_for_status()
            if reply.status_code != requests.codes.partial_content:
                _fetch_whole(reply, part, advance)
                break
            try:
                _save(reply, part, advance)
                drops = 0
            except requests.RequestException:  # the adapter retries only until a reply begins
                drops += 1
                if drops == ATTEMPTS:
                    raise
            have = part.stat().st_size
            size = int(reply.headers["Content-Range"].split("/")[1])


def _fetch_whole(reply: requests.Response, part: Path, advance: Callable[[], None]) -> None:
    remove(part)
    try:
        _save(reply, part, advance)
    except requests.RequestException as error:
        remove(part)
        raise PgdlError(
            f"{reply.url}: the download stopped ({error}). This server ignores range requests, so "
            "it cannot be resumed. Run again to start over, or give another --url."
        ) from None


def _save(reply: requests.Response, part: Path, advance: Callable[[], None]) -> None:
    with writing_to(part), part.open("ab") as file:
        for chunk in reply.iter_content(CHUNK_BYTES):
            file.write(chunk)
            advance()


def _verify(part: Path, archive: Archive, etag: str) -> None:
    with part.open("rb") as file:
        checksum = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
    if checksum == archive.etag:
        return
    # That the ETag is an MD5 sum is unconfirmed, so the right ETag and a sound zip will also do.
    if etag == archive.etag and is_sound(part):
        warnings.warn(f"{archive.name}: verified by its ETag and CRCs, not by MD5.", stacklevel=1)
        return
    part.unlink()
    raise PgdlError(
        f"{archive.name}: its MD5 sum is {checksum}, not {archive.etag}. It was damaged on the "
        "way, or is another file, and has been removed. Run again."
    )
