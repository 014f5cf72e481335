"""Studies from a table: a sweep's export, a spreadsheet, or an earlier comparison's values.csv."""

import contextlib
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from pgdl.comparing.runs import roles
from pgdl.comparing.runs.finished import finished
from pgdl.comparing.statistics.sweeps import Sweeps
from pgdl.comparing.study import ACCURACIES, Study
from pgdl.contract.errors import PgdlError, listing
from pgdl.support.cells import folded, name_key
from pgdl.support.columns import CsvTable
from pgdl.support.sheets import unescaped

OWN_START = ["task", "model", "gap"]


class Read(NamedTuple):
    studies: list[Study]
    measures: list[str]
    baseline: str
    sweeps: Sweeps


def read_studies(source: Any, asked: roles.Asked) -> Read:
    """With no measures named, every column of numbers that could be one."""
    table, gap = _with_gap(source, asked)
    is_own = list(table.columns)[:3] == OWN_START
    if is_own:
        table = table.rewritten(unescaped)
    unscored = _before_measures(table) if is_own else []
    grid = [*dict.fromkeys(c for name in asked.hparams for c in table.matching(name))]
    grid = grid or _known_hparams(table, unscored)
    if twice := set(gap) & set(grid):
        raise PgdlError(f"--gap and --hparams both name {listing([*twice])}.")
    by, loss = asked.by and table.find(asked.by), roles.loss_column(table, asked.loss)
    table = table.with_settings([*grid, *filter(None, [by])])
    splitter = "task" if is_own else _task_column(table, [*grid, by or ""])
    try:
        winner = next((column for column in table.columns if name_key(column) == "winner"), "")
        baseline = table.find(asked.baseline) if asked.baseline else winner
    except PgdlError as error:
        raise PgdlError(f"--baseline: {error}") from None
    named = [*map(table.find, filter(table.has, asked.measures)), *filter(None, [baseline])]
    others = [
        column
        for column in table.columns
        if column not in (*gap, splitter, by, *grid, *unscored)
        and column.lower() not in (*roles.IDS, *roles.STATES)
        and (is_own or column in named or not roles.BOOKKEEPING.fullmatch(column))
    ]
    words = [c for c in others if c not in named and not table.is_numeric(c)]
    words = [c for c in words if not is_own or any(table.columns[c])]  # or a measure did not apply
    tasks = [table.path.stem] * len(table.lines)
    if splitter:
        tasks = table.columns[splitter] if is_own else _tasks(table, splitter, grid)
    studies, parts, outcomes = [], [], set[str]()
    for task in filter(None, dict.fromkeys(tasks)):
        part = table.without(rows=[row for row, each in enumerate(tasks) if each != task])
        own_loss = loss if loss and any(part.columns[loss]) else None
        part, notes = finished(part, gap, grid, own_loss)
        study = study_of(task, part, roles.gaps_of(part, gap), grid, by, own_loss)
        study.kinds = {column: list(part.columns[column]) for column in words}
        study.notes[:0] = notes + _pooling(part, list(study.hparams), words)
        outcomes |= set() if is_own else _outcomes(part, others, gap, study.gaps)
        studies.append(study)
        parts.append(part)
    flat = [c for c in others if not is_own and len({x for p in parts for x in p.columns[c]}) < 2]
    fair = [c for c in others if c in named or c not in (*words, *flat, *outcomes)]
    sweeps = {
        name: [c for c in table.matching(name) if c in fair or table.has(name)]
        for name in asked.measures
    }
    names = [column for columns in sweeps.values() for column in columns] if sweeps else fair
    if not names:
        raise PgdlError(f"{table.path}: no numeric column is left to score. Name one to --measure.")
    if baseline and not sweeps and baseline not in names:
        raise PgdlError(f"--baseline: {baseline!r} is not among the columns that are scored.")
    names = list(dict.fromkeys(filter(None, [*names, baseline])))
    for study, part in zip(studies, parts, strict=True):
        _add_measures(study, part, names, named if sweeps else [], is_own)
    notes = studies[0].notes
    if count := tasks.count(""):
        notes.append(f"left out {count} of the file's rows, which have no task or no settings.")
    if not sweeps and (left := [c for c in dict.fromkeys(words + flat) if c not in names]):
        notes.append(f"these hold no numbers that vary, and are not scored: {listing(left, 12)}.")
    offered = [c for name in sweeps for c in table.matching(name)] or others
    if left := [column for column in offered if column in outcomes and column not in names]:
        notes.append(
            "these columns make up the gap or have seen the test set, and are scored only if "
            f"--measure names them: {listing(left, 12)}."
        )
    return Read(studies, names, baseline, sweeps)


def study_of(
    task: str, table: CsvTable, gaps: np.ndarray, grid: list[str], by: str | None, loss: str | None
) -> Study:
    if np.ptp(gaps) == 0:
        raise PgdlError(f"{table.path}: the gaps are all equal, so there is nothing to rank.")
    ids = next((c for c in table.columns if c.lower() in roles.IDS and c not in grid), None)
    models = table.columns[ids] if ids else [f"line {line}" for line in table.lines]
    # A setting may be that of another task alone, or of a row that was left out.
    settings = {name: table.settings_or_none(name) for name in grid if any(table.columns[name])}
    study = Study(task, models, gaps, settings).with_grid()
    if np.mean(gaps < 0) > 0.9:
        study.notes.append(
            "nearly all the gaps are negative, so check their order: a gap is training less test "
            "accuracy, or test less training loss. The other order reverses every measure."
        )
    if loss:
        study.controls[loss] = table.numbers(loss, blanks=True).tolist()
    if by:
        study.controls[by] = table.settings_or_none(by)
        study.score_by(by)
    return study


def _with_gap(source: Any, asked: roles.Asked) -> tuple[CsvTable, list[str]]:
    """A column's own name may have a dash in it, so that is tried before a difference."""
    for flag in ("gap", "by", "loss", "baseline"):
        if not isinstance(getattr(asked, flag) or "", str):
            raise PgdlError(f"{flag} takes the name of one column, not {getattr(asked, flag)!r}.")
    sides = roles.sides(asked.gap)
    if len(sides) > 1:
        with contextlib.suppress(PgdlError):
            table = roles.read_runs(source, [asked.gap], asked.hparams)
            return table, [table.find(asked.gap)]
    table = roles.read_runs(source, sides, asked.hparams)
    return table, list(map(table.find, sides))


def _outcomes(table: CsvTable, columns: list[str], gap: list[str], gaps: np.ndarray) -> set[str]:
    numbers = {}
    for column in columns:
        with contextlib.suppress(PgdlError):
            numbers[column] = table.numbers(column)
    sides = [table.numbers(column) for column in gap if len(gap) > 1]
    return {*filter(roles.is_outcome, columns), *roles.parts_of_gap(numbers, gaps, sides)}


def _task_column(table: CsvTable, hparams: list[str]) -> str | None:
    """The column named task, if it parts the runs into groups and is no id of theirs."""
    for column, cells in table.columns.items():
        if name_key(column) == "task" and column not in hparams:
            return column if 1 < len(set(cells) - {""}) <= len(cells) / 2 else None
    return None


def _tasks(table: CsvTable, column: str, hparams: list[str]) -> list[str]:
    """Each row's task in its first spelling. A row of totals, which has no settings, has none."""
    spellings: dict[str, str] = {}
    tasks = [
        spellings.setdefault(folded(cell), cell) if any(settings) else ""
        for cell, *settings in zip(*(table.columns[c] for c in (column, *hparams)), strict=True)
    ]
    for task, count in Counter(filter(None, tasks)).items():
        if count == 1:
            what = f"is {task!r}, in this row alone. Mend it, or remove the row"
            raise table.fault(table.lines[tasks.index(task)], column, what)
    return tasks


def _pooling(table: CsvTable, hparams: list[str], words: list[str]) -> list[str]:
    """A note for each column, such as a data set's name, that tells repeated settings apart."""
    settings = list(zip(*(table.columns[column] for column in hparams), strict=True))
    repeats = max(Counter(settings).values())
    return [
        f"runs that differ in {column!r} are scored together, as repeats. To score them apart, "
        "name it with --by. If it is a setting, add it to --hparams."
        for column in words
        if len(set(table.columns[column])) <= repeats
        and len(set(zip(settings, table.columns[column], strict=True))) > len(set(settings))
    ]


def _before_measures(table: CsvTable) -> list[str]:
    """In a values.csv, the accuracies end the columns that describe a model."""
    columns = list(table.columns)
    return columns[: columns.index(ACCURACIES[-1]) + 1 if ACCURACIES[-1] in columns else 3]


def _known_hparams(table: CsvTable, unscored: list[str]) -> list[str]:
    own = [column for column in unscored if column not in (*OWN_START, *ACCURACIES)]
    exported = ([c for c in table.columns if c.startswith(each)] for each in roles.SETTING_PREFIXES)
    if found := own or [
        c for c in next(filter(None, exported), []) if not roles.is_label(table, c)
    ]:
        return found
    raise PgdlError(
        "a table needs --hparams (hparams=), its columns of settings, such as width,lr."
    )


def _add_measures(
    study: Study, table: CsvTable, names: list[str], chosen: list[str], is_own: bool
) -> None:
    for name in ACCURACIES if is_own else ():
        if name in table.columns:
            study.accuracies[name] = table.numbers(name, blanks=True)
    for name in names:
        try:
            values = table.numbers(name, blanks=True)
            if blank := [str(table.lines[row]) for row in np.flatnonzero(~np.isfinite(values))]:
                study.reasons[name] = (
                    f"no finite value on line {listing(blank)}. Fill that in, or remove the row."
                )
        except PgdlError as error:
            if name in chosen:
                raise
            values = np.full(len(table.lines), np.nan)
            study.reasons[name] = str(error).removeprefix(str(table.path)).lstrip(",: ")
        study.values[name] = values[None]
