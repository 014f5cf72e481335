"""Rows that are no finished run: those that failed, and a spreadsheet's totals."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from pgdl.comparing.runs.table import Runs
from pgdl.contract.errors import PgdlError, listing

# The states in which Optuna, MLflow, W&B, Ray and SLURM leave a run that has not finished.
_UNFINISHED = re.compile(
    r"(\w+\.)?(prun|fail|crash|kill|error|cancel|abort|preempt|interrupt|diverg|oom|out.of.mem"
    r"|time.{0,2}out|running|waiting|pending|queued|scheduled).*",
    re.I,
)
_LAST_ROWS = 6  # among which, or in the first, a spreadsheet has its totals
_TOTALS = ["sum", "mean"]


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
        # A sorted grid's first run may well have the least of everything.
        kinds = _TOTALS + ([] if at == 0 else ["median", "std", "min", "max"])
        is_full = len(own) >= (2 if blank.iloc[at].any() else 3)
        if is_full and _summarises(own, rest[own.index], kinds):
            raise runs.fault(
                numbers.index[at],
                f"its numbers summarise the other rows, {advice} If it is a run, move it to the "
                "middle.",
            )


def _summarises(row: pd.Series, others: pd.DataFrame, kinds: list[str]) -> bool:
    summaries = others.agg(kinds)
    decimals = next((n for n in range(2, 9) if row.round(n).equals(row)), 9)
    is_near = (summaries - row).abs() <= 0.02 * others.std()
    is_near.loc["mean"] |= summaries.loc["mean"].round(decimals) == row
    return bool(is_near.all(axis=1).any() or is_near.loc[_TOTALS].any().all())
