"""Studies from a table: a sweep's export, a spreadsheet, or an earlier comparison's values.csv."""

import re
from collections import Counter
from collections.abc import Sequence
from math import inf
from pathlib import Path

import numpy as np

from pgdl.comparing.study import ACCURACIES, Study
from pgdl.contract.cmi import Grid
from pgdl.contract.errors import PgdlError, listing
from pgdl.contract.reference import MAX_MODELS
from pgdl.support.cells import folded, is_missing, name_key, readings
from pgdl.support.columns import CsvTable
from pgdl.support.sheets import unescaped
from pgdl.support.tables import read_table

OWN_START = ["task", "model", "gap"]
_IDS = ("model", "name", "id", "model_id", "run_id", "trial_id", "number")
_STATES = ("state", "status")
_SETTING_PREFIXES = ("params_", "params.", "config/", "param_")  # Optuna, MLflow, Ray, scikit-learn
# What those tools write for their own use. It is scored only if it is named.
_BOOKKEEPING = re.compile(
    r"(mean|std)_(fit|score)_time|(rank|std|split\d+)_(test|train)_.*|params|iter|n_resources"
    r"|experiment_(id|tag)|(start|end)_time|artifact_uri|tags\..*|datetime_\w+|duration"
    r"|system_attrs_.*|pid|timestamp|time_(this_iter_s|total_s|since_restore)|done|date|hostname"
    r"|training_iteration|(iterations|timesteps)_since_restore|(timesteps|episodes)_total|node_ip"
    r"|logdir|checkpoint_dir_name|should_checkpoint|warmup_time",
    re.I,
)
_UNFINISHED = re.compile(
    r"(\w+\.)?(prun|fail|crash|kill|error|cancel|abort|preempt|interrupt|diverg|oom|out.of.mem"
    r"|time.{0,2}out|running|waiting|pending|queued).*",
    re.I,
)


def read_studies(
    path: Path, gap: str, hparams: Sequence[str], measures: Sequence[str], baseline: str | None
) -> tuple[list[Study], list[str], str]:
    """The studies, their measures and the baseline. With no `measures`, all columns of numbers."""
    table = read_table(path, [gap, *hparams], settings=hparams, keeps_strays=False)
    if len(table.lines) > MAX_MODELS:
        raise PgdlError(f"{path}: has {len(table.lines):,} rows, over the limit of {MAX_MODELS:,}.")
    is_own = list(table.columns)[:3] == OWN_START
    if is_own:
        table = table.rewritten(unescaped)
    gap, unscored = table.find(gap), _before_measures(table) if is_own else []
    grid = list(map(table.find, hparams)) or _known_hparams(table, unscored)
    if len({gap, *grid}) <= len(grid):
        raise PgdlError("--gap and --hparams name a column twice.")
    table = table.with_settings(grid)
    chosen = [table.find(name) for name in (*measures, baseline) if name and measures]
    try:
        winner = next((column for column in table.columns if name_key(column) == "winner"), "")
        baseline = table.find(baseline) if baseline else winner
    except PgdlError as error:
        raise PgdlError(f"--baseline: {error}") from None
    splitter = "task" if is_own else _task_column(table, grid)
    others = [
        column
        for column in table.columns
        if column not in (gap, splitter, *grid, *unscored)
        and column.lower() not in (*_IDS, *_STATES)
        and (is_own or column == baseline or not _BOOKKEEPING.fullmatch(column))
    ]
    names = list(dict.fromkeys([*chosen, *filter(None, [baseline])])) if chosen else others
    if baseline and baseline not in names:
        raise PgdlError(f"--baseline: {baseline!r} is not among the columns that are scored.")
    words = [c for c in others if c not in chosen and not is_own and not table.is_numeric(c)]
    names = [name for name in names if name not in words]
    tasks = [path.stem] * len(table.lines)
    if splitter:
        tasks = table.columns[splitter] if is_own else _tasks(table, splitter, grid)
    studies = []
    for task in filter(None, dict.fromkeys(tasks)):
        part = table.without(rows=[row for row, each in enumerate(tasks) if each != task])
        # Tasks share their columns, and leave empty those of the others' grids.
        used = [column for column in grid if not splitter or any(part.columns[column])]
        part, notes = _finished(part, gap, used)
        notes += _pooling(part, used, words)
        studies.append(_study(task, part, gap, used, notes))
        _add_measures(studies[-1], part, names, chosen, is_own)
    if count := tasks.count(""):
        studies[0].notes.append(
            f"left out {count} of the file's rows, which have no task or no settings."
        )
    if words and not chosen:
        studies[0].notes.append(
            f"these columns hold no numbers, and are not scored: {listing(words, 12)}."
        )
    if not any(study.values for study in studies):
        raise PgdlError(f"{path}: no numeric column is left to score.")
    return studies, list(dict.fromkeys(chosen or studies[0].values)), baseline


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
        "rename that column to task. If it is a setting, add it to --hparams."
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
    exported = ([c for c in table.columns if c.startswith(each)] for each in _SETTING_PREFIXES)
    if found := own or next(filter(None, exported), []):
        return found
    raise PgdlError("--table needs --hparams, the columns of the grid, such as width,depth,lr.")


def _finished(table: CsvTable, gap: str, hparams: list[str]) -> tuple[CsvTable, list[str]]:
    """Without the runs that have no result, and a note that counts them."""
    states = [c for c in table.columns if name_key(c) in _STATES and c not in hparams]
    causes: dict[str, list[int]] = {}
    for row in range(len(table.lines)):
        ended = [s for c in states if _UNFINISHED.fullmatch(s := table.columns[c][row])]
        if ended:
            causes.setdefault(ended[0].lower(), []).append(row)
        elif is_missing(cell := table.columns[gap][row]) or readings(cell).point in (inf, -inf):
            causes.setdefault("with no gap", []).append(row)
        elif not any(table.columns[column][row] for column in hparams):  # a row of totals
            causes.setdefault("with no settings", []).append(row)
    rows = [row for each in causes.values() for row in each]
    counts = ", ".join(f"{len(each)} {cause}" for cause, each in causes.items())
    if len(rows) == len(table.lines):
        raise PgdlError(f"{table.path}: no finished run is left ({counts}). Check --gap.")
    notes = [f"left out {len(rows)} of {len(table.lines)} runs: {counts}."] if rows else []
    table = table.without(rows=rows)
    for column in states:
        if len(kept := Counter(cell.lower() or "blank" for cell in table.columns[column])) > 1:
            counts = listing([f"{count} {state}" for state, count in kept.most_common()], 8)
            notes.append(f"took these for finished: {counts}. Remove any rows that are not.")
    return table, notes


def _study(task: str, table: CsvTable, gap: str, hparams: list[str], notes: list[str]) -> Study:
    ids = next((c for c in table.columns if c.lower() in _IDS and c not in hparams), None)
    models = table.columns[ids] if ids else [f"line {line}" for line in table.lines]
    settings = {name: table.settings_or_none(name) for name in hparams}
    study = Study(task, models, table.numbers(gap), settings, notes=notes)
    if np.ptp(study.gaps) == 0:
        raise PgdlError(f"{table.path}: the gaps are all equal, so there is nothing to rank.")
    if pair := study.scattered_pair():
        study.is_scattered = True
        study.why_no_grid = (
            f"the settings form no grid: most runs share their {pair[0]} and {pair[1]} with no "
            "other run, as after a random search."
        )
        return study
    try:
        study.grid = Grid(study.gaps, settings)
        study.notes += study.grid.notes()
    except PgdlError as error:
        study.why_no_grid = str(error)
    return study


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
                study.reasons[name] = f"no finite value on line {listing(blank)}."
        except PgdlError as error:
            if name in chosen:
                raise
            values = np.full(len(table.lines), np.nan)
            study.reasons[name] = str(error).removeprefix(str(table.path)).lstrip(",: ")
        study.values[name] = values[None]
