"""The zip to upload, and the proof that it runs by itself."""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

from pgdl.contract.errors import PgdlError
from pgdl.contract.files import replacing
from pgdl.contract.tasks import find_tasks
from pgdl.entrant.entries import EntryFiles
from pgdl.entrant.programs import alone, program_files
from pgdl.support import kit
from pgdl.support.archives import content_of, members_of, unpack, write_folder, write_zip
from pgdl_measures.plugins import imported_modules

PROOF_TASK = "fashion_vgg"


def zip_members(submission: EntryFiles) -> dict[str, Path | bytes]:
    """The entry's files, with the kit's measures if it imports them."""
    files = dict(submission.files)
    sources = [content_of(content) for name, content in files.items() if name.endswith(".py")]
    packages = {name.split(".")[0] for source in sources for name in imported_modules(source)}
    if "pgdl_measures" in packages and "pgdl_measures/__init__.py" not in files:
        torch = kit.MEASURES_PACKAGE / "backends" / "torch"  # a contest's models are Keras's
        files.update(members_of(kit.MEASURES_PACKAGE, "pgdl_measures/", skip=(torch,)))
    if problem := metadata_problem(content_of(files["metadata"])):
        raise PgdlError(f"{files['metadata']!s}: {problem}")
    return files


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
            raise PgdlError(
                "the zip fails by itself, so it was not kept, and any zip at --out is an earlier "
                f"one:\n{run.stderr.strip()}"
            )
        values = json.loads((scratch / "output" / f"{task.name}.predict").read_bytes())
    return f"{task.name}/{model}", values[model]
