"""Zip files: written the same way every time, and unpacked only inside their folder."""

import datetime
import shutil
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from pgdl.contract.errors import PgdlError
from pgdl.contract.files import files_under, replacing, writing_to

MAX_MEMBERS = 1_000_000
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError)

# From a member's name to its content, or to the file that holds it.
Members = Mapping[str, Path | bytes]


def members_of(folder: Path, prefix: str = "", skip: tuple[Path, ...] = ()) -> dict[str, Path]:
    files = files_under(folder, skip)
    return {prefix + path.relative_to(folder).as_posix(): path for path in files}


def write_zip(path: Path, members: Members) -> None:
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, content in sorted(members.items()):
            info = zipfile.ZipInfo(name, _date(name, content))
            info.external_attr = 0o100644 << 16
            info.compress_type = (
                zipfile.ZIP_STORED if name.endswith(".zip") else zipfile.ZIP_DEFLATED
            )
            if isinstance(content, bytes):
                archive.writestr(info, content)
            else:
                info.file_size = content.stat().st_size
                with content.open("rb") as source, archive.open(info, "w") as target:
                    shutil.copyfileobj(source, target)


def _date(name: str, content: Path | bytes) -> tuple[int, int, int, int, int, int]:
    """Equal contents give equal zips, but Python takes a source's date for a sign of change."""
    seconds = zlib.crc32(content_of(content)) % 10**9 if name.endswith(".py") else 0
    return (datetime.datetime(1980, 1, 1) + datetime.timedelta(seconds=seconds)).timetuple()[:6]


def content_of(member: Path | bytes) -> bytes:
    return member if isinstance(member, bytes) else member.read_bytes()


def write_folder(folder: Path, members: Members) -> None:
    for name, content in members.items():
        with replacing(folder / name) as scratch:
            scratch.write_bytes(content_of(content))


def unpack(path: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            for member in members:
                name = PurePosixPath(member.filename.replace("\\", "/"))
                if name.is_absolute() or ".." in name.parts:
                    raise PgdlError(f"{path}: {member.filename!r} would unpack outside its folder.")
            size = sum(m.file_size for m in members)
            free = shutil.disk_usage(folder).free
            if size > free or len(members) > MAX_MEMBERS:
                raise PgdlError(
                    f"{path}: unpacks to {len(members):,} files and {size / 1e9:.1f} GB. The "
                    f"limits are {MAX_MEMBERS:,} files and the {free / 1e9:.1f} GB that are free."
                )
            with writing_to(folder):
                archive.extractall(folder)
    except _DAMAGE as error:
        raise PgdlError(f"{path}: not a readable zip ({error}). Make or fetch it again.") from None


def is_sound(path: Path) -> bool:
    """Whether every member matches its checksum."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except _DAMAGE:
        return False
