"""Tables with several rows for each run, such as logs of epochs: noticing and merging them."""

import itertools
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.stats import kendalltau

from pgdl.comparing.runs.table import Runs
from pgdl.contract.errors import PgdlError, listing

EACH_ROW = "row"  # for --run, where no column identifies a run
_IF_RUNS = f"If every row is a run of its own, give --run {EACH_ROW}."
_FEW_LEVELS = 4  # of a setting that was not named, which is then not taken for a step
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
        texts = keys.map(lambda cell: " ".join(str(cell).split()))  # with any kind of space
        numbers = texts.groupby([*keys], sort=False).ngroup()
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
    steps = _steps(_spare_numbers(runs, measured), numbers)
    # A step may come again, as after resuming or in a final test, but no new one may come late.
    is_repeat = steps.apply(lambda own: pd.concat([numbers, own], axis=1).duplicated())
    first_times = steps.mask(is_repeat).groupby(numbers)
    ends_early = (first_times.last() < first_times.max()).any()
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
        return len(spaces) > 1 and np.allclose(spaces, spaces[0], rtol=0.05, atol=0)

    varies = (numbers.groupby(groups).nunique() > 1).any()
    return numbers.loc[:, varies & ((is_whole & is_one_way) | numbers.apply(is_ladder))]


def _last_values(cells: pd.DataFrame, numbers: pd.Series) -> pd.DataFrame:
    """A value that a run logged regularly and then no more, as on divergence, stays empty."""
    is_last = ~numbers.duplicated(keep="last")
    is_filled = cells.notna()
    # For each cell, the number of its run's rows since the column last had a value.
    blanks = (~is_filled).groupby(numbers).cumsum()
    age = blanks - blanks.where(is_filled).groupby(numbers).ffill()
    pauses = age.groupby(numbers).shift().where(is_filled).groupby(numbers)
    longest = pauses.transform("max")
    was_regular = longest + 1 <= 2 * (pauses.transform("min") + 1)
    is_stale = was_regular & (age > longest + age[is_last].min())
    has_stopped = is_stale & (is_stale[is_last].mean() < 0.5)
    return cells.groupby(numbers).ffill().mask(has_stopped)[is_last]


def possible_ids(runs: Runs, measured: Collection[str]) -> list[str]:
    """Return the columns with no other role that hold names or whole numbers."""
    others = (column for column in runs.cells if column not in (*runs.hparams, *measured))
    return [c for c in others if c not in runs.numeric or not (runs.numeric[c] % 1).any()]


def _refuse_repeats(runs: Runs, measured: Collection[str]) -> None:
    cells = runs.cells.astype(object).map(str, na_action="ignore")
    settings = cells[list(runs.hparams)]
    spare = _spare_numbers(runs, measured)
    lengths = spare.nunique()

    def steps_of(groups: pd.Series) -> pd.DataFrame:
        """Return the steps that the longest of these groups could hold all of."""
        return _steps(spare.loc[:, lengths == groups.value_counts().max()], groups)

    # An id is known by what it does: its rows have the same settings, or each step once.
    for column in possible_ids(runs, measured):
        groups = cells[column]
        if groups.count() <= len(groups) / 2:  # a spreadsheet may show it on a run's first row
            groups = groups.ffill()
        if pd.isna(groups.iloc[0]) or not 1 < groups.nunique() < groups.count():
            continue
        is_fixed = (settings.groupby(groups).nunique() <= 1).all()
        # Some settings may follow a schedule, but not all.
        has_settings = not runs.hparams or (is_fixed & (settings.nunique() > 1)).any()
        has_steps = has_settings and _has_each_step_once(steps_of(groups), groups)
        if has_steps or (runs.hparams and is_fixed.all()):
            raise _may_be_log(runs, f"{column!r} repeats", [column], groups)

    if runs.hparams:
        for row in cells.index[cells.duplicated()]:
            raise runs.fault(row, f"repeats an earlier row in every column. Remove it. {_IF_RUNS}")
        groups = settings.groupby([*settings], dropna=False).ngroup()
        if cause := _drift(runs.numeric.filter(measured), steps_of(groups), groups):
            raise _may_be_log(runs, cause, runs.hparams, groups)


def _may_be_log(runs: Runs, cause: str, ids: Sequence[str], groups: pd.Series) -> PgdlError:
    return runs.fault(
        groups.index[groups.duplicated()][0],
        f"{cause}, so these {len(groups)} rows may be {groups.nunique()} runs, as in a log of "
        f"epochs. --run {','.join(ids)} (run=) takes each run's last value of each column. "
        f"{_IF_RUNS}",
    )


def _drift(values: pd.DataFrame, steps: pd.DataFrame, groups: pd.Series) -> str:
    """Say which values drift with a step. Only that tells epochs with no id from seeds."""
    is_rising = (steps.groupby(groups).diff().min() >= 0) & (steps.nunique() > _FEW_LEVELS)
    counts, drifts = (
        frame - frame.groupby(groups).transform("mean")
        for frame in (steps.loc[:, is_rising], values)
    )
    for step, name in itertools.product(counts, drifts):
        if kendalltau(counts[step], drifts[name], nan_policy="omit").pvalue < _NO_LUCK:
            return f"{name!r} drifts with {step!r}, which --hparams does not name"
    return ""


def _has_each_step_once(steps: pd.DataFrame, groups: pd.Series) -> bool:
    """Return whether some column counts through the same steps in each of several groups."""
    by_group = steps.groupby(groups)
    is_distinct = by_group.nunique().sum() == groups.count()
    counts_alike = is_distinct & (by_group.min().nunique() == 1) & (steps.nunique() > 2)
    return bool(counts_alike.any() and by_group.ngroups > _FEW_SWEEPS)
