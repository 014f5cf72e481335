"""Studies from a table: a sweep's export, a spreadsheet, or an earlier comparison's values.csv."""

import re
import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pgdl.comparing.runs.logs import one_row_for_each_run, possible_ids
from pgdl.comparing.runs.rows import finished, refuse_totals
from pgdl.comparing.runs.table import Asked, Runs, read_runs
from pgdl.comparing.statistics.sweeps import Sweeps
from pgdl.comparing.study import ACCURACIES, LOSS, Study
from pgdl.contract.errors import PgdlError, listing
from pgdl.contract.reference import MAX_MODELS
from pgdl.measuring.names import split_name
from pgdl.support.cells import folded
from pgdl.support.sheets import unescaped

OWN_START = ["task", "model", "gap"]  # of a values.csv, whose measures follow the accuracies


class TableStudies(NamedTuple):
    studies: list[Study]
    measures: list[str]
    baseline: str
    sweeps: Sweeps


def read_studies(source: Any, asked: Asked, is_comparison: bool = True) -> TableStudies:
    """Return a study for each task of a table. A comparison needs settings and measures."""
    source = Path(source) if isinstance(source, str | PathLike) else source
    runs = read_runs(source, [asked.gap, *_sides(asked.gap), *asked.hparams, *asked.measures])
    runs, asked = _renamed(runs, asked)
    gap = [runs.find(name) for name in ([asked.gap] if runs.has(asked.gap) else _sides(asked.gap))]
    runs, described = _with_settings(runs, asked.hparams)
    if is_comparison and not runs.hparams:
        raise PgdlError(
            "a table needs --hparams (hparams=), its columns of settings, such as width,lr."
        )
    if twice := set(gap) & set(runs.hparams):
        raise PgdlError(f"--gap and --hparams both name {listing([*twice])}.")
    by = asked.by and runs.find(asked.by)
    baseline = asked.baseline or ("winner" if is_comparison and runs.has("winner") else "")
    baseline = baseline and runs.find(baseline)
    named = [runs.find(name) for name in asked.measures if runs.has(name)]

    tables = []
    studies = []
    for task, rows in _tasks(runs, by, is_own=bool(described)).items():
        table = one_row_for_each_run(rows, asked.run, [*gap, *named, baseline, by or ""])
        merged = f"took the last values of {len(table.cells)} runs from {len(rows.cells)} rows."
        merges = [merged] if len(table.cells) < len(rows.cells) else []
        table, notes = finished(table, gap)
        if not described:
            refuse_totals(table)
        study = study_of(task, table, _gaps(table, gap), by, loss_column(runs, asked.loss))
        study.left_out = notes
        study.notes[:0] = merges + notes
        study.accuracies = {name: table.numbers(name) for name in ACCURACIES if name in described}
        tables.append(table)
        studies.append(study)
    # Among several tasks, each has settings of its own.
    for name in () if runs.has("task") else filter(runs.has, asked.hparams):
        if runs.find(name) not in studies[0].hparams:
            raise PgdlError(f"{runs.path}: {name!r} is empty. Fill it in, or leave it out.")

    taken = {*gap, *runs.hparams, *described, *asked.run, by}
    free = [column for column in runs.cells if column not in taken]
    offered = [c for c in free if described or any(c in table.numeric for table in tables)]
    sweeps = {
        pattern: [c for c in runs.matching([pattern]) if c in offered or c in named]
        for pattern in asked.measures
    }
    names = [column for columns in sweeps.values() for column in columns]
    if is_comparison and not names:
        if sweeps or not described:
            raise _ask_for_measures(runs, asked, offered, isinstance(source, Path))
        names = offered
    names = list(dict.fromkeys(filter(None, [*names, baseline])))
    if left := [c for c in runs.matching(asked.measures) if c in free and c not in names]:
        studies[0].notes.append(f"these are not numbers, and are not scored: {listing(left, 12)}.")
    for study, table in zip(studies, tables, strict=True):
        _add_measures(study, table, names)
        words = (c for c in free if c not in table.numeric and c not in names)
        study.kinds = {column: table.cells[column].map(str).tolist() for column in words}
        study.notes += _pooled_kinds(study)
    return TableStudies(studies, names, baseline, sweeps)


def _renamed(runs: Runs, asked: Asked) -> tuple[Runs, Asked]:
    """Rename the column of each measure that is given as NAME=COLUMN."""
    measures = []
    for text in asked.measures:
        name, column = ("", text) if runs.has(text) else split_name(text)
        if name and name in runs.cells:
            raise PgdlError(f"{runs.path}: has a column {name!r} already. Choose another name.")
        if name:
            runs = replace(runs, cells=runs.cells.rename(columns={runs.find(column): name}))
        measures.append(name or text)
    return runs, asked._replace(measures=measures)


def _with_settings(runs: Runs, patterns: Sequence[str]) -> tuple[Runs, list[str]]:
    """Return the table with its settings marked, and a values.csv's columns that are no measure."""
    if list(runs.cells)[:3] != OWN_START:
        return replace(runs, hparams=runs.matching(patterns) or runs.exported_settings()), []
    if runs.separator:
        cells = runs.cells.map(unescaped, na_action="ignore").rename(columns=unescaped)
        runs = replace(runs, cells=cells)
    columns = list(runs.cells)
    accuracies = [name for name in ACCURACIES if name in columns]
    settings = columns[len(OWN_START) : columns.index(accuracies[0])] if accuracies else []
    described = [*OWN_START, *settings, *accuracies, LOSS]
    return replace(runs, hparams=runs.matching(patterns) or settings), described


def study_of(task: str, runs: Runs, gaps: np.ndarray, by: str | None, loss: str | None) -> Study:
    if len(gaps) > MAX_MODELS:
        raise PgdlError(f"{runs.path}: has {len(gaps):,} runs. Give from 1 to {MAX_MODELS:,}.")
    if np.ptp(gaps) == 0:
        raise PgdlError(f"{runs.path}: the gaps are all equal, so there is nothing to rank.")
    ids = (runs.cells[column].dropna().map(str) for column in possible_ids(runs, []))
    models = next((list(names) for names in ids if names.nunique() == len(gaps)), None)
    # A setting may be that of another task alone, or of a run that was left out.
    filled = [name for name in runs.cells if runs.cells[name].notna().any()]
    settings = {name: runs.settings(name) for name in runs.hparams if name in filled}
    study = Study(task, models or [*map(runs.place, runs.cells.index)], gaps, settings).with_grid()
    if empty := [name for name in runs.hparams if name not in filled]:
        study.notes.append(f"these settings are empty, and are left out: {listing(empty, 12)}.")
    if np.mean(gaps < 0) > 0.9:
        study.notes.append(
            "nearly all the gaps are negative, so check their order: a gap is training less test "
            "accuracy, or test less training loss. The other order reverses every measure."
        )
    if loss and loss in filled:
        study.controls[loss] = runs.numbers(loss).tolist()
    if by:
        study.controls[by] = runs.settings(by)
        study.score_by(by)
    return study


def loss_column(runs: Runs, named: str | None) -> str | None:
    return runs.find(named or LOSS) if named or runs.has(LOSS) else None


def _sides(gap: str) -> list[str]:
    """Return the two columns of `train_acc - test_acc`, or else the one."""
    for minus in (r"\s+[-−–]\s+", "[-−–]"):  # noqa: RUF001
        if len(parts := re.split(minus, gap)) == 2 and all(parts):
            return parts
    return [gap]


def _gaps(runs: Runs, columns: list[str]) -> np.ndarray:
    first, *others = map(runs.numbers, columns)
    both = np.concatenate([first, *others])
    are_mixed = min(np.mean((both > 0.2) & (both <= 1)), np.mean(both > 20)) > 0.1
    if others and are_mixed and all("acc" in name.lower() for name in columns):
        raise PgdlError(
            f"{runs.path}: in {columns[0]!r} and {columns[1]!r}, some values are in percent and "
            "some are fractions. Give all in one unit."
        )
    return first - others[0] if others else first


def _tasks(runs: Runs, by: str | None, is_own: bool) -> dict[str, Runs]:
    """Split the rows by the column `task`, unless that is a setting or names single runs."""
    column = runs.has("task") and runs.find("task")
    if not column or column in (*runs.hparams, by):
        return {runs.path.stem: runs}
    names = runs.cells[column].fillna("").map(str)
    if names.is_unique and not is_own:
        return {runs.path.stem: runs}
    tasks = {}
    for _, own in names.groupby(names if is_own else names.map(folded), sort=False):
        if len(own) == 1:
            what = f"{column!r} is {own.iloc[0]!r}, in this row alone. Mend it, or remove the row."
            raise runs.fault(own.index[0], what)
        tasks[own.iloc[0] or runs.path.stem] = runs.rows(own.index)
    return tasks


def _pooled_kinds(study: Study) -> list[str]:
    """Return a note on each column, such as a data set's name, that tells repeats apart."""
    settings = list(zip(*study.codes.values(), strict=True))
    repeats = max(Counter(settings).values(), default=0)
    return [
        f"runs that differ in {column!r} are scored together, as repeats. To score them apart, "
        "name it with --by. If it is a setting, add it to --hparams."
        for column, cells in study.kinds.items()
        if len(set(cells)) <= repeats
        and len(set(zip(settings, cells, strict=True))) > len(set(settings))
    ]


def _add_measures(study: Study, runs: Runs, names: Sequence[str]) -> None:
    for name in names:
        values = runs.numbers(name)
        study.values[name] = values[None]
        if blank := [*map(runs.place, runs.cells.index[~np.isfinite(values)])]:
            study.reasons[name] = (
                f"no finite value in {listing(blank)}. Fill that in, or remove the row. If a "
                "run's values are on separate rows, give --run."
            )


def _ask_for_measures(runs: Runs, asked: Asked, offered: list[str], is_file: bool) -> PgdlError:
    flags = asked._asdict() | {"hparams": ",".join(asked.hparams), "run": ",".join(asked.run)}
    pairs = [(flag, text) for flag, text in flags.items() if text and flag != "measures"]
    pairs += [("measure", column) for column in offered[:30]]
    options = " ".join(f"--{flag} {shlex.quote(text)}" for flag, text in pairs)
    command = f"pgdl compare --table {shlex.quote(str(runs.path))} {options}"
    return PgdlError(
        f"{runs.path}: say which columns are measures, with --measure (measures=). These hold "
        f"numbers: {listing(offered, 100) or 'none'}. Copy this, and delete each column that is "
        "bookkeeping or a result on held-out data:\n    "
        + (command if is_file else f"measures={offered[:30]}")
    )
