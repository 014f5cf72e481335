"""A row is a run. This module makes that so, or says why a table's rows may be something else."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.stats import kendalltau

from pgdl.comparing.runs.table import Runs
from pgdl.contract.errors import PgdlError, listing

EACH_ROW = "row"  # for --run, where no column identifies a run
# The states in which Optuna, MLflow, W&B, Ray and SLURM leave a run that has not finished.
_UNFINISHED = re.compile(
    r"(\w+\.)?(prun|fail|crash|kill|error|cancel|abort|preempt|interrupt|diverg|oom|out.of.mem"
    r"|time.{0,2}out|running|waiting|pending|queued|scheduled).*",
    re.I,
)
_LAST_ROWS = 6  # among which, or in the first, a spreadsheet has its totals
_FEW_SWEEPS = 3  # that one table may hold, each with its runs numbered from the start
_NO_LUCK = 1e-4  # a p-value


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
    """Refuse rows that share an id but not their settings, or that do not end at the last step."""
    for name in runs.hparams:
        levels = pd.Series(runs.settings(name), runs.cells.index).map(str)
        levels = levels[runs.cells[name].notna()]
        for row in levels.index[levels != levels.groupby(numbers).transform("first")]:
            raise runs.fault(
                row,
                f"{name!r} differs from an earlier row of the same run. If it follows a schedule, "
                "name a column of its first value as the setting. If these are separate runs, "
                "give --run all the columns that identify one.",
            )
    steps = _steps(_spare_numbers(runs, measured), numbers).groupby(numbers)
    ends_early = (steps.last() < steps.max()).any()
    if len(ends_early) and ends_early.all():
        raise PgdlError(
            f"{runs.path}: a run's last row does not have its highest {ends_early.index[0]!r}. "
            "Sort the rows from the oldest to the newest. If they are so, remove that column."
        )


def _spare_numbers(runs: Runs, measured: Collection[str]) -> pd.DataFrame:
    return runs.numeric.drop(columns=[*runs.hparams, *measured], errors="ignore")


def _steps(numbers: pd.DataFrame, groups: pd.Series) -> pd.DataFrame:
    """Return the columns that may count a run's steps.

    Their values are evenly spaced from zero, or are whole and go one way within every group.
    """
    if numbers.empty:
        return numbers
    changes = numbers.groupby(groups).diff()
    is_one_way = (changes.min() >= 0) | (changes.max() <= 0)
    is_whole = ~(numbers % 1).any()

    def is_ladder(column: pd.Series) -> bool:
        spaces = np.diff(np.union1d(column.dropna(), 0))
        return len(spaces) > 1 and np.allclose(spaces, spaces[0])

    varies = (numbers.groupby(groups).nunique() > 1).any()
    return numbers.loc[:, varies & ((is_whole & is_one_way) | numbers.apply(is_ladder))]


def _last_values(cells: pd.DataFrame, numbers: pd.Series) -> pd.DataFrame:
    """A value that a run logged regularly and then no more, as on divergence, stays empty."""
    is_last = ~numbers.duplicated(keep="last")
    is_filled = cells.notna()
    counts = is_filled.groupby(numbers).cumsum()
    # For each cell, the number of its run's rows since the column last had a value.
    blanks = (~is_filled).groupby(numbers).cumsum()
    age = blanks - blanks.where(is_filled).groupby(numbers).ffill()
    longest_pause = age.where(counts < counts.groupby(numbers).transform("max")).max()
    is_stale = (age > longest_pause + age[is_last].min()) & (counts > 1)
    has_stopped = is_stale & (is_stale[is_last].mean() < 0.5)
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
    last = range(max(3, len(numbers) - _LAST_ROWS), len(numbers))
    for at in [0, *last] if last else ():
        rest = numbers.iloc[:at] if at else numbers.iloc[1:]
        own = numbers.iloc[at][rest.std() > 0].dropna()
        if len(own) >= (2 if blank.iloc[at].any() else 3) and _summarises(own, rest[own.index]):
            raise runs.fault(
                numbers.index[at],
                f"its numbers summarise the other rows, {advice} If it is a run, move it to the "
                "middle.",
            )


def _summarises(row: pd.Series, others: pd.DataFrame) -> bool:
    summaries = others.agg(["sum", "mean", "median", "std", "min", "max"])
    decimals = next((n for n in range(2, 9) if row.round(n).equals(row)), 9)
    is_near = (summaries - row).abs() <= 0.02 * summaries.loc["std"]
    is_near.loc["mean"] |= summaries.loc["mean"].round(decimals) == row
    return bool(is_near.all(axis=1).any() or is_near.loc[["sum", "mean"]].any().all())


def possible_ids(runs: Runs, measured: Collection[str]) -> list[str]:
    """Return the columns with no other role that hold names or whole numbers."""
    others = (column for column in runs.cells if column not in (*runs.hparams, *measured))
    return [c for c in others if c not in runs.numeric or not (runs.numeric[c] % 1).any()]


def _refuse_repeats(runs: Runs, measured: Collection[str]) -> None:
    """An id is known by what it does: its rows have the same settings, or each step once."""
    cells = runs.cells.astype(object).map(str, na_action="ignore")
    hatch = f"If every row is a run of its own, give --run {EACH_ROW}."

    def refusal(what: str, ids: Sequence[str], groups: pd.Series) -> PgdlError:
        return runs.fault(
            cells.index[groups.duplicated()][0],
            f"{what}, so these {len(cells)} rows may be {groups.nunique()} runs, as in a log of "
            f"epochs. --run {','.join(ids)} (run=) takes each run's last value of each column. "
            f"{hatch}",
        )

    settings = cells[list(runs.hparams)]
    spare = _spare_numbers(runs, measured)
    lengths = spare.nunique()
    for column in possible_ids(runs, measured):
        groups = cells[column].ffill()  # a spreadsheet may show an id on its first row alone
        if groups.isna().any() or not 1 < groups.nunique() < len(cells):
            continue
        has_own_settings = runs.hparams and (settings.groupby(groups).nunique() <= 1).all(axis=None)
        as_long = spare.loc[:, lengths == groups.value_counts().max()]
        if has_own_settings or _has_each_step_once(_steps(as_long, groups), groups):
            raise refusal(f"{column!r} repeats", [column], groups)
    if not runs.hparams:
        return
    for row in cells.index[cells.duplicated()]:
        raise runs.fault(row, f"repeats an earlier row in every column. Remove it. {hatch}")
    # With no id, epochs look like seeds, except that the values drift with them.
    groups = settings.groupby([*settings], dropna=False).ngroup()
    values = runs.numeric.filter(measured)
    drifts = values - values.groupby(groups).transform("mean")
    for step, counts in _steps(spare, groups).items():
        counts = counts - counts.groupby(groups).transform("mean")
        for name, drift in drifts.items():
            if kendalltau(counts, drift, nan_policy="omit").pvalue < _NO_LUCK:
                raise refusal(f"{name!r} drifts with {step!r}", runs.hparams, groups)


def _has_each_step_once(steps: pd.DataFrame, groups: pd.Series) -> bool:
    """Return whether some column counts through the same steps in each of several groups."""
    by_group = steps.groupby(groups)
    is_distinct = by_group.nunique().sum() == len(steps)
    counts_alike = is_distinct & (by_group.min().nunique() == 1) & (steps.nunique() > 2)
    return bool(counts_alike.any() and by_group.ngroups > _FEW_SWEEPS)
