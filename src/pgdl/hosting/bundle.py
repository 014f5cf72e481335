"""A Codabench competition, as one zip to upload."""

import io
import math
import string
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path

import yaml
from PIL import Image, ImageDraw

from pgdl.contract.errors import PgdlError
from pgdl.contract.files import fingerprint
from pgdl.contract.tasks import REFERENCE_FILE, Task
from pgdl.contract.weights import INITIAL, TRAINED
from pgdl.entrant import entries
from pgdl.entrant.pack import zip_members
from pgdl.entrant.programs import program_files
from pgdl.hosting.contest import PAGES, Contest, competition, model_count
from pgdl.support import kit
from pgdl.support.archives import Members, members_of, write_zip
from pgdl_measures.entry import Entry

QUOTA_BYTES = 15 * 10**9  # of a Codabench account, unless the site raises it


def final_bundle(path: Path) -> Path:
    """The one beside a bundle that holds its final phase, and stays with the host."""
    return path.with_suffix(f".final{path.suffix}")


def is_bundle(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return any(name.endswith("competition.yaml") for name in archive.namelist())


def write_bundle(contest: Contest, path: Path, phases: Sequence[str]) -> None:
    if not 0 < len(contest.title.strip()) <= 256 or not 0 < len(contest.image) <= 128:
        raise PgdlError("Codabench takes a title of 1 to 256 characters, and an image of 1 to 128.")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        programs = _programs(contest)
        parts: dict[str, Members] = {
            **programs,
            "starting_kit": _starting_kit(contest, programs, scratch),
        }
        for phase in phases:
            tasks = contest.tasks(phase)
            parts[f"{phase}_input"] = _inputs(tasks)
            parts[f"{phase}_reference"] = {f"{t.name}/{REFERENCE_FILE}": t.reference for t in tasks}
        members: dict[str, Path | bytes] = {
            "competition.yaml": yaml.safe_dump(
                competition(contest, phases), sort_keys=False
            ).encode(),
            "logo.png": _logo(),
            **{f"pages/{page}": _page(contest, page) for page in (*PAGES.values(), "terms.md")},
        }
        for part, files in parts.items():
            write_zip(scratch / f"{part}.zip", files)
            members[f"{part}.zip"] = scratch / f"{part}.zip"
        write_zip(path, members)


def stored_bytes(path: Path) -> int:
    """What a bundle takes of its host's quota: the upload, and each part once for each use."""
    with zipfile.ZipFile(path) as archive:
        settings = yaml.safe_load(archive.read("competition.yaml"))
        uses = [
            name for entry in (*settings["tasks"], *settings["phases"]) for name in entry.values()
        ]
        sizes = {member.filename: member.file_size for member in archive.infolist()}
    return path.stat().st_size + sum(sizes.get(name, 0) for name in uses if isinstance(name, str))


def shared_models(contest: Contest) -> list[str]:
    """The final phase's models that the feedback phase gives away."""

    def hashes(tasks: list[Task]) -> dict[str, str]:
        return {
            fingerprint([t.folder / m / TRAINED]): f"{t.name}/{m}"
            for t in tasks
            for m in t.models()
        }

    public = hashes(contest.public)
    return [model for digest, model in hashes(contest.final).items() if digest in public]


def _inputs(tasks: list[Task]) -> Members:
    """What an entry may read. Files are named one by one, so that nothing else can slip in."""
    members = {}
    for task in tasks:
        names = ("config.json", TRAINED, INITIAL)
        files = [task.folder / model / name for model in task.models() for name in names]
        for path in filter(Path.exists, [*files, *task.shards("train")]):
            members[f"{task.name}/{path.relative_to(task.folder).as_posix()}"] = path
    return members


def _programs(contest: Contest) -> dict[str, Members]:
    ingestion: dict[str, Path | bytes] = {**program_files("ingestion_program")}
    metadata = yaml.safe_load((kit.ROOT / "ingestion_program" / "metadata").read_bytes())
    metadata["command"] += f" --budget {contest.seconds_per_model:g}"
    ingestion["metadata"] = yaml.safe_dump(metadata, width=1000).encode()
    return {"ingestion_program": ingestion, "scoring_program": program_files("scoring_program")}


def _starting_kit(contest: Contest, programs: dict[str, Members], scratch: Path) -> Members:
    write_zip(scratch / "winner.zip", zip_members(entries.of_measure(Entry())))
    return {
        "README.md": _page(contest, "submitting.md"),
        "winner.zip": scratch / "winner.zip",
        **members_of(kit.ROOT / "sample_submission", "sample_submission/"),
        **{
            f"{name}/{file}": content
            for name in programs
            for file, content in programs[name].items()
        },
    }


def _page(contest: Contest, name: str) -> bytes:
    template = string.Template((kit.TEMPLATES / "pages" / name).read_text(encoding="utf-8"))
    return template.substitute(
        public_models=model_count(contest.public),
        final_models=model_count(contest.final),
        seconds=f"{contest.seconds_per_model:g}",
        image=contest.image,
    ).encode()


def _logo() -> bytes:
    """A training curve and a test curve, and the gap between them."""
    image = Image.new("RGB", (512, 512), "#0072B2")
    for height, colour in ((340, "white"), (220, "#F0B030")):
        curve = [(56 + x, 430 - height * (1 - math.exp(-x / 80))) for x in range(0, 401, 4)]
        ImageDraw.Draw(image).line(curve, colour, width=20, joint="curve")
    content = io.BytesIO()
    image.resize((256, 256), Image.Resampling.LANCZOS).save(content, "PNG")
    return content.getvalue()
