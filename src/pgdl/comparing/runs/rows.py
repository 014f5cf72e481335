"""A row is a run. This module makes that so, or says why a table's rows may be something else."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from pgdl.comparing.runs.table import Runs
from pgdl.contract.errors import PgdlError, listing

EACH_ROW = "row"  # for --run, where no column identifies a run
# The states in which Optuna, MLflow, W&B, Ray and SLURM leave a run that has not finished.
_UNFINISHED = re.compile(
    r"(\w+\.)?(prun|fail|crash|kill|error|cancel|abort|preempt|interrupt|diverg|oom|out.of.mem"
    r"|time.{0,2}out|running|waiting|pending|queued|scheduled).*",
    re.I,
)
_LAST_ROWS = 6  # among which a spreadsheet has its totals


def one_row_for_each_run(runs: Runs, ids: Sequence[str], measured: Collection[str]) -> Runs:
    """Keep each run's last value of each column, where the columns `ids` identify a run.

    With none, refuse a table in which a run seems to have several rows.
    """
    if ids and (list(ids) != [EACH_ROW] or runs.has(EACH_ROW)):
        keys = runs.cells[runs.matching(ids)]
        for row in keys.index[keys.isna().all(axis=1)]:
            raise runs.fault(row, f"{listing([*keys])} is empty. Fill it in, or remove the row.")
        numbers = keys.astype(str).groupby([*keys], sort=False, dropna=False).ngroup()
        _require_logs(runs, numbers, measured)
        return replace(runs, cells=_last_values(runs.cells, numbers))
    if not ids:
        _refuse_repeats(runs, measured)
    return runs


def _require_logs(runs: Runs, numbers: pd.Series, measured: Collection[str]) -> None:
    """Refuse rows that share an id but not their settings, or whose steps run backwards."""
    for name in runs.hparams:
        levels = pd.Series(runs.settings(name), runs.cells.index).map(str)
        levels = levels[runs.cells[name].notna()]
        for row in levels.index[levels != levels.groupby(numbers).transform("first")]:
            what = f"{name!r} differs from an earlier row of the same run."
            raise runs.fault(row, f"{what} Give --run all the columns that identify a run.")
    backwards = _counters(runs, numbers, measured, -1)
    if backwards and not _counters(runs, numbers, measured, 1):
        raise PgdlError(
            f"{runs.path}: {backwards[0]!r} falls within every run, so the newest rows may come "
            "first. Sort the rows from the oldest to the newest."
        )


def _counters(runs: Runs, groups: pd.Series, measured: Collection[str], sign: int) -> list[str]:
    """Return the columns of whole numbers that always rise, or always fall, within a group."""
    whole = runs.numeric.filter(possible_ids(runs, measured))
    steps = whole.groupby(groups).diff()[groups.duplicated()]
    return [name for name in steps if len(steps) and (sign * steps[name] > 0).all()]


def _last_values(cells: pd.DataFrame, numbers: pd.Series) -> pd.DataFrame:
    """A value that a run logged on every row and then no more, as on divergence, stays empty."""
    is_last = ~numbers.duplicated(keep="last")
    is_filled = cells.notna().groupby(numbers)
    counts = is_filled.cumsum()
    was_regular = (counts > 1) & (counts == is_filled.cummin().groupby(numbers).cumsum())
    has_stopped = was_regular & cells.isna() & (cells[is_last].notna().mean() > 0.5)
    return cells.groupby(numbers).ffill().mask(has_stopped)[is_last]


def finished(runs: Runs, gap_columns: Sequence[str]) -> tuple[Runs, list[str]]:
    """Leave out the runs with a failed status or no gap. Returns the rest, and notes on that."""
    causes = pd.Series(None, runs.cells.index, object)
    names = filter(runs.has, ("state", "status"))
    states = [column for column in map(runs.find, names) if column not in runs.hparams]
    for column in states:
        status = runs.cells[column].map(str).str.lower()
        causes = causes.mask(status.map(_UNFINISHED.fullmatch).notna(), status)
    rest = runs.rows(causes.isna())
    for column in gap_columns:
        causes[rest.cells.index[~np.isfinite(rest.numbers(column))]] = "with no gap"
    counts = "; ".join(
        f"{len(rows)} {cause} ({listing([*map(runs.place, rows.index)])})"
        for cause, rows in causes.groupby(causes, sort=False)
    )
    if causes.notna().all():
        raise PgdlError(
            f"{runs.path}: no finished run is left: {counts}. If a run's values are on separate "
            "rows, name the column that identifies it with --run (run=)."
        )
    notes = [f"left out {causes.count()} of {len(causes)} runs: {counts}."] if counts else []
    runs = runs.rows(causes.isna())
    for column in states:
        if len(kept := runs.cells[column].fillna("blank").map(str).value_counts()) > 1:
            counts = listing([f"{count} {state}" for state, count in kept.items()], 8)
            notes.append(f"took these for finished: {counts}. Remove any rows that are not.")
    return runs, notes


def refuse_totals(runs: Runs) -> None:
    """Refuse a row with no settings, or a late one whose numbers summarise the rows above."""
    advice = "so it may be a row of totals. Remove it."
    blank = runs.cells[list(runs.hparams)].isna()
    for row in blank.index[blank.all(axis=1)] if len(runs.hparams) > 1 else ():
        raise runs.fault(row, f"has no settings, {advice} If it is a run, fill them in.")
    numbers = runs.numeric.where(np.isfinite)
    for end in range(max(3, len(numbers) - _LAST_ROWS), len(numbers)):
        above = numbers.iloc[:end]
        own = numbers.iloc[end][above.std() > 0].dropna()
        if len(own) >= (2 if blank.iloc[end].any() else 3):
            summaries = above[own.index].agg(["sum", "mean", "median", "std", "min", "max"])
            is_near = (summaries - own).abs() <= 0.02 * summaries.loc["std"]
            if is_near.all(axis=1).any() or is_near.loc[["sum", "mean"]].any().all():
                what = f"its numbers summarise the rows above, {advice} If it is a run, move it up."
                raise runs.fault(numbers.index[end], what)


def possible_ids(runs: Runs, measured: Collection[str]) -> list[str]:
    """Return the columns with no other role that are full of names or whole numbers."""
    others = (column for column in runs.cells if column not in (*runs.hparams, *measured))
    filled = (column for column in others if runs.cells[column].notna().all())
    return [c for c in filled if c not in runs.numeric or not (runs.numeric[c] % 1).any()]


def _refuse_repeats(runs: Runs, measured: Collection[str]) -> None:
    """An id is known by what it does: the rows that share it have the same settings.

    Where none are named, some other column stands for them, and a third must count the steps.
    """
    cells = runs.cells.astype(object).map(str, na_action="ignore")
    hatch = f"If every row is a run of its own, give --run {EACH_ROW}."
    distinct = cells.nunique()
    for column in possible_ids(runs, measured):
        if not 1 < distinct[column] < len(cells):
            continue
        groups = cells.groupby(column)
        if runs.hparams:
            is_id = (groups[list(runs.hparams)].nunique() <= 1).all(axis=None)
        else:
            has_setting = ((groups.nunique() <= 1).all() & (distinct > 1)).any()
            is_id = has_setting and _counters(runs, cells[column], measured, 1)
        if is_id:
            row = cells.index[cells[column].duplicated()][0]
            raise runs.fault(
                row,
                f"{column!r} repeats, so these {len(cells)} rows may be {distinct[column]} runs, "
                f"as in a log of epochs. --run {column} (run=) takes each run's last value of "
                f"each column. {hatch}",
            )
    for row in cells.index[cells.duplicated()] if runs.hparams else ():
        raise runs.fault(row, f"repeats an earlier row in every column. Remove it. {hatch}")
