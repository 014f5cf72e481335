"""Rows kept beside a sheet, so that the command need not run a model again for each few labels."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pgdl.contract.files import files_under, fingerprint
from pgdl.ranking.bench import Bench
from pgdl.ranking.row import NOTE_KINDS, Estimate, Row, kind_of
from pgdl.running.cache import Cache
from pgdl.running.frozen import with_needs
from pgdl.support import kit


class KeptRows:
    """Each is under a hash of its model, the data, the options and the code. No sheet, no rows."""

    def __init__(
        self, sheet: Path | None, bench: Bench, models: Mapping[Any, Path], balanced: bool
    ) -> None:
        self._paths: dict[Any, Path] = {}
        if not sheet:
            return
        named = (each for each in (bench.options.build, bench.options.preprocess) if each)
        programs = [with_needs([Path(str(each).rpartition(":")[0])]) for each in named]
        code = [
            f for root in (kit.PACKAGE, kit.MEASURES_PACKAGE) for f in sorted(root.rglob("*.py"))
        ]
        code += [file for files in programs for file in files.values()]
        common = [
            *map(_hash, filter(None, bench.paths)),
            repr((bench.options, balanced, kit.versions())),
        ]
        common = [fingerprint(code, common)]
        for name, path in models.items():
            if path.exists():
                key = fingerprint([], [*common, str(name), _hash(path)])
                self._paths[name] = sheet.with_name(f".{sheet.name}.cache") / f"{key[:32]}.json"

    def rows(self) -> dict[Any, Row]:
        found = {name: Cache.get(path) for name, path in self._paths.items()}
        return {name: _row(kept) for name, kept in found.items() if kept}

    def keep(self, name: Any, row: Row) -> None:
        if row.estimate and row.guesses is not None and not row.failed:
            kept = {
                "accuracy": row.accuracy,
                "notes": [(kind_of(note), str(note)) for note in row.notes],
                "others": list(map(str, row.others)),
                "estimate": {**row.estimate._asdict(), "terms": None},  # an audit has its own
                "guesses": row.guesses.tolist(),
            }
            Cache.put(self._paths.get(name), kept)


def _row(kept: dict[str, Any]) -> Row:
    return Row(
        accuracy=kept["accuracy"],
        notes=[NOTE_KINDS[kind](text) for kind, text in kept["notes"]],
        others=list(map(UserWarning, kept["others"])),
        estimate=Estimate(**kept["estimate"]),
        guesses=np.array(kept["guesses"], np.int32),
    )


def _hash(path: Path) -> str:
    """With the names too, since those of folders are labels, and their order is that of guesses."""
    files = list(files_under(path)) if path.is_dir() else [path]
    return fingerprint(files, [str(file.relative_to(path)) for file in files])
