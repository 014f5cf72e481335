"""One phase of a bundle, unpacked and ready for entries."""

from pathlib import Path
from typing import NamedTuple

import yaml

from pgdl.contract.errors import PgdlError, suggestion
from pgdl.hosting.bundle import final_bundle
from pgdl.support.archives import unpack

DEFAULT_TIME_LIMIT = 600
_PARTS = ("ingestion_program", "input_data", "scoring_program", "reference_data")


class Stage(NamedTuple):
    name: str
    folders: dict[str, Path]  # for each of _PARTS
    time_limit: float
    key: str  # of the column that ranks
    is_descending: bool
    hides_output: bool


def open_bundle(bundle: Path, phase: str | None, scratch: Path) -> Stage:
    folder = scratch / "bundle"
    unpack(bundle, folder)
    if not (folder / "competition.yaml").is_file():
        raise PgdlError(f"{bundle}: no competition.yaml at the top of the zip.")
    try:
        competition = yaml.safe_load((folder / "competition.yaml").read_bytes())
        ordered = sorted(competition["phases"], key=lambda phase: phase.get("index", 0))
        phases = {str(candidate["name"]).casefold(): candidate for candidate in ordered}
        if phase and phase.casefold() not in phases:
            advice = suggestion(phase, phases)
            beside = final_bundle(bundle)
            if phase.casefold() == "final":
                if beside.is_file():
                    return open_bundle(beside, phase, scratch / "final")
                advice = f"Put {beside.name}, which was written with it, beside it."
            raise PgdlError(f"{bundle}: no phase named {phase!r}. {advice}")
        chosen = phases[phase.casefold()] if phase else ordered[0]
        if len(chosen["tasks"]) != 1:
            raise PgdlError(f"{bundle}: only a phase with one Codabench task can be rehearsed.")
        (task,) = [
            candidate
            for candidate in competition["tasks"]
            if candidate["index"] == chosen["tasks"][0]
        ]
        column = min(competition["leaderboards"][0]["columns"], key=lambda column: column["index"])
        folders = {part: _unpacked(folder, task[part], scratch / part) for part in _PARTS}
        limit = float(chosen.get("execution_time_limit") or DEFAULT_TIME_LIMIT)
        is_descending = column.get("sorting") != "asc"
        hides = bool(chosen.get("hide_output"))
        return Stage(chosen["name"], folders, limit, column["key"], is_descending, hides)
    except PgdlError:
        raise
    except (yaml.YAMLError, LookupError, TypeError, ValueError, AttributeError) as error:
        raise PgdlError(
            f"{bundle}: competition.yaml is not a version 2 competition with an ingestion "
            f"program ({type(error).__name__}: {error})."
        ) from None


def _unpacked(bundle: Path, name: str, folder: Path) -> Path:
    path = (bundle / name).resolve()
    if not path.is_relative_to(bundle.resolve()) or not path.exists():
        raise PgdlError(f"competition.yaml names {name!r}, which is not in the bundle.")
    if path.is_dir():
        return path
    unpack(path, folder)
    return folder
