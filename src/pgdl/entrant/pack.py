"""The zip to upload, and the proof that it runs by itself."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import yaml

from pgdl.contract.errors import PgdlError, listing
from pgdl.contract.files import replacing
from pgdl.contract.tasks import find_tasks
from pgdl.entrant.entries import EntryFiles
from pgdl.entrant.programs import alone, program_files
from pgdl.running.result import FILES_OF_AN_ENTRY
from pgdl.support import kit
from pgdl.support.archives import content_of, unpack, write_folder, write_zip
from pgdl_measures.plugins import texts_in

PROOF_TASK = "fashion_vgg"
# What a bundle's default image is known to have, by the names that are imported.
IN_IMAGE = ("tensorflow", "keras", "numpy", "scipy", "sklearn", "pandas", "h5py", "joblib")
OF_EVERY_SYSTEM = ("/bin/", "/etc/", "/proc/", "/sys/", "/usr/")


def require_packages(submission: EntryFiles, also_there: Sequence[str]) -> None:
    """Refuse an entry that imports a package which the platform's image may lack."""
    own = {part.removesuffix(".py") for name in submission.files for part in name.split("/")}
    known = {*sys.stdlib_module_names, *IN_IMAGE, *also_there, *own, "pgdl_measures"}
    if missing := sorted(submission.imports() - known):
        flags = " ".join(f"--has {name}" for name in missing)
        raise PgdlError(
            f"the entry imports {listing(missing)}, which the platform's default image lacks, so "
            f"it would fail there. If your contest's image has that, add {flags}"
        )


def zip_members(submission: EntryFiles) -> dict[str, Path | bytes]:
    """The entry's files, with the kit's measures if it imports them."""
    files = submission.standing_alone()
    if problem := metadata_problem(content_of(files["metadata"])):
        raise PgdlError(f"{files['metadata']!s}: {problem}")
    for source in files.values():
        if isinstance(source, Path) and source.suffix == ".py" and (path := _path_in_full(source)):
            raise PgdlError(
                f"{source}: names {path}, which the platform lacks. {FILES_OF_AN_ENTRY}"
            )
    return files


def _path_in_full(source: Path) -> str | None:
    """Return a file of the user's that a program names by its absolute path."""
    return next((text for text in texts_in(source.read_bytes()) if _is_users_file(text)), None)


def _is_users_file(text: str) -> bool:
    return os.path.isabs(text) and os.path.isfile(text) and not text.startswith(OF_EVERY_SYSTEM)


def metadata_problem(content: bytes) -> str | None:
    advice = 'It should be one line, such as description: "My entry."'
    try:
        metadata = yaml.safe_load(content)
    except yaml.YAMLError as error:
        return f"metadata is not valid YAML ({' '.join(str(error).split())}). {advice}"
    if not isinstance(metadata, dict) or set(metadata) != {"description"}:
        return f"metadata must hold a description and nothing else. {advice}"
    return None


def pack(submission: EntryFiles, path: Path) -> tuple[list[str], str, float]:
    """Write the zip if it runs by itself. Returns its files, a sample model and its value."""
    members = zip_members(submission)
    with replacing(path) as scratch:
        write_zip(scratch, members)
        return list(members), *_prove(scratch)


def _prove(archive: Path) -> tuple[str, float]:
    (task,) = find_tasks(kit.SAMPLE_DATA, PROOF_TASK)
    model = task.models()[0]
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        unpack(archive, scratch / "entry")
        write_folder(scratch / "program", program_files("ingestion_program"))
        for part in (model, "dataset_1/train"):
            shutil.copytree(task.folder / part, scratch / "input" / task.name / part)
        run = subprocess.run(
            [sys.executable, "program/ingestion.py", "input", "output", "program", "entry"],
            cwd=scratch,
            env=alone(scratch),
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
        )
        if run.returncode:
            advice = f"\n{FILES_OF_AN_ENTRY}" if "FileNotFoundError" in run.stderr else ""
            raise PgdlError(
                "the zip fails by itself, so it was not kept, and any zip at --out is an earlier "
                f"one:\n{run.stderr.strip()}{advice}"
            )
        values = json.loads((scratch / "output" / f"{task.name}.predict").read_bytes())
    return f"{task.name}/{model}", values[model]
