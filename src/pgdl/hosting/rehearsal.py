"""Running entries against a bundle the way Codabench's worker does, but on this machine."""

import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from pgdl.contract.errors import PgdlError
from pgdl.contract.reference import finite
from pgdl.entrant.pack import metadata_problem
from pgdl.entrant.programs import alone
from pgdl.hosting.stage import Stage
from pgdl.support.archives import members_of, unpack, write_folder


class Rehearsal(NamedTuple):
    entry: str
    score: float | None
    seconds: float
    problem: str = ""


def rehearse(stage: Stage, entry: Path, python: str, shown: Path | None = None) -> Rehearsal:
    """`shown` is a folder for what the platform would let the entry's author open."""
    start = time.monotonic()
    score = None
    problem = ""
    with tempfile.TemporaryDirectory() as name:
        root = Path(name).resolve()
        try:
            score = _run_entry(stage, entry, python, root)
        except PgdlError as error:
            problem = str(error).replace(f"{root}/predict/ingested_program", str(entry))
        if shown:
            write_folder(shown, _shown(stage, root, is_scored=not problem))
    return Rehearsal(str(entry), score, time.monotonic() - start, problem)


def _shown(stage: Stage, root: Path, is_scored: bool) -> dict[str, Path]:
    """The detailed results are never hidden, and are sent even when the scoring fails."""
    scoring = root / "score" / "output"
    pages = [*scoring.glob("detailed_results.html"), *scoring.glob("*.html")]
    files = {"detailed_results.html": pages[0]} if pages else {}
    if not stage.hides_output:
        files |= {f"{log.parent.name}.{log.name}": log for log in root.glob("*/std*.txt")}
        files |= members_of(root / "predict" / "output", "predictions/")
        files |= members_of(scoring, "scores/") if is_scored else {}
    return files


def _run_entry(stage: Stage, entry: Path, python: str, root: Path) -> float:
    predict = root / "predict"
    score = root / "score"
    if not entry.is_file():
        raise PgdlError(f"{entry}: not a zip file. `pgdl pack --submission DIR` makes one.")
    submission = predict / "ingested_program"
    unpack(entry, submission)
    if (metadata := _metadata(submission)) is None:
        shutil.copytree(submission, predict / "output")  # the worker takes it for results too
    if doubt := _doubt(metadata):
        warnings.warn(f"{entry}: {doubt}", stacklevel=1)
    # Copies, so that no entry can change what the next one gets.
    shutil.copytree(stage.folders["ingestion_program"], predict / "program")
    shutil.copytree(stage.folders["input_data"], predict / "input_data")
    ingestion_error = _run_program(predict, "input_data", python, stage.time_limit)

    # The platform goes on to score even after ingestion fails.
    shutil.copytree(stage.folders["scoring_program"], score / "program")
    shutil.copytree(stage.folders["reference_data"], score / "input" / "ref")
    shutil.copytree(predict / "output", score / "input" / "res")
    if scoring_error := _run_program(score, "input", python, stage.time_limit):
        raise PgdlError(ingestion_error or scoring_error)
    value = _scores(score / "output").get(stage.key)
    if (number := finite(value)) is None:
        raise PgdlError(f"the leaderboard's column {stage.key} is {value!r}, not a finite number.")
    return number


def _metadata(folder: Path) -> bytes | None:
    paths = (folder / name for name in ("metadata.yaml", "metadata"))
    return next((path.read_bytes() for path in paths if path.is_file()), None)


def _doubt(metadata: bytes | None) -> str | None:
    """What Codabench lets pass in an entry's metadata, though it is not right."""
    if metadata is None:
        return "has no file named metadata. Codabench scores it, but CodaLab would not."
    if not (problem := metadata_problem(metadata)):
        return None
    if re.search(rb"^command\s*:", metadata, re.M):
        return "Codabench would also run the command in its metadata, which a rehearsal does not."
    return f"Codabench scores it, but CodaLab may not: {problem}"


def _run_program(app: Path, inputs: str, python: str, limit: float) -> str:
    """Run app/program's command, with `app` standing for /app. Returns its failure, if any."""
    try:
        words = shlex.split(yaml.safe_load(_metadata(app / "program") or b"")["command"])
    except (yaml.YAMLError, LookupError, TypeError, ValueError, AttributeError):
        raise PgdlError("a program of the bundle has no metadata with a command.") from None
    places = {
        "$input": inputs,
        "$output": "output",
        "$program": "program",
        "$ingestion_program": "program",
        "$submission_program": "ingested_program",
        "$hidden": "input/ref",
    }
    for variable, place in places.items():
        words = [word.replace(variable, f"/app/{place}") for word in words]
    words = [word.replace("/app/", f"{app}/") for word in words]
    command = [python if words[0] in ("python", "python3") else words[0], *words[1:]]
    (app / "output").mkdir(exist_ok=True)
    with (app / "stdout.txt").open("wb") as printed, (app / "stderr.txt").open("w+b") as log:
        process = subprocess.Popen(
            command,
            cwd=app / "program",
            env=alone(app),
            stdin=subprocess.DEVNULL,
            stdout=printed,
            stderr=log,
            process_group=0,
        )
        try:
            status = process.wait(limit)
        except subprocess.TimeoutExpired:
            raise PgdlError(f"it ran past the time limit of {limit:g} s.") from None
        finally:
            with contextlib.suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        log.seek(0)
        last_lines = log.read().decode(errors="replace").strip().splitlines()[-12:]
    if (app / "output" / "metadata").exists():
        raise PgdlError("the output holds a file named metadata, which Codabench refuses.")
    return ("\n".join(last_lines) or f"a program exited with status {status}.") if status else ""


def _scores(output: Path) -> dict[str, Any]:
    for name, parse in (("scores.json", json.loads), ("scores.txt", yaml.safe_load)):
        if (output / name).is_file():
            with contextlib.suppress(ValueError, yaml.YAMLError):
                if isinstance(scores := parse((output / name).read_bytes()), dict):
                    return scores
            raise PgdlError(f"{name} cannot be read as names and scores.")
    raise PgdlError("the scoring program wrote neither scores.json nor scores.txt.")
