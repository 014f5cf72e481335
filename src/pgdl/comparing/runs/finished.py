"""Which rows of a table are runs that have a result."""

import contextlib
import re
from collections import Counter
from collections.abc import Sequence
from math import inf
from statistics import median

import numpy as np

from pgdl.comparing.runs.roles import IDS, STATES
from pgdl.contract.errors import PgdlError, listing
from pgdl.support.cells import is_missing, name_key, readings
from pgdl.support.columns import CsvTable

_UNFINISHED = re.compile(
    r"(\w+\.)?(prun|fail|crash|kill|error|cancel|abort|preempt|interrupt|diverg|oom|out.of.mem"
    r"|time.{0,2}out|running|waiting|pending|queued).*",
    re.I,
)
_SUMMARY = re.compile(
    r"((grand |sub)?totals?|sum|average|avg|mean|median|std|st\.? ?dev|min|max|overall|count|best)"
    r"([.:]?( [^\d]*)?)",
    re.I,
)
_LAST = 6  # rows, among which a spreadsheet has its sums


def finished(
    table: CsvTable, results: Sequence[str], hparams: Sequence[str], loss: str | None = None
) -> tuple[CsvTable, list[str]]:
    """Without the other rows, and a note that counts them. `results` are the gap's columns."""
    cells, rows = table.columns, range(len(table.lines))
    states = [c for c in cells if name_key(c) in STATES and c not in hparams]
    filled = [sum(bool(cells[column][row]) for column in hparams) for row in rows]
    fewest = 1 + (median(filled) > 2)
    # "mean" is a kind of pooling too, but a setting's value comes more than once.
    named = [c for at, c in enumerate(cells) if not at or c in hparams or c.lower() in IDS]
    titles = {column: Counter(cells[column]) for column in named}

    sums, firsts = _sums_and_means(table), dict[tuple[str, ...], int]()

    def cause(row: int) -> str:
        for column in states:
            if _UNFINISHED.fullmatch(cells[column][row]):
                return cells[column][row].lower()
        if any(_is_void(cells[column][row]) for column in results):
            return "with no gap"
        for column, counts in titles.items():
            if counts[cell := cells[column][row]] == 1 and _SUMMARY.fullmatch(cell):
                return f"{cell!r} on line {table.lines[row]}"
            if (
                column.lower() in IDS
                and not cell
                and not any(cells[column][row:])
                and counts[""] < _LAST
            ):
                return f"with no name on line {table.lines[row]}"
        if row in sums:
            return f"of sums or means on line {table.lines[row]}"
        if results and firsts.setdefault(tuple(each[row] for each in cells.values()), row) != row:
            return "repeated whole"
        if hparams and filled[row] < fewest:
            return "with no settings"
        return "with no finite loss" if loss and _is_void(cells[loss][row]) else ""

    causes = {row: found for row in rows if (found := cause(row))}
    counts = ", ".join(f"{count} {each}" for each, count in Counter(causes.values()).items())
    if len(causes) == len(rows):
        raise PgdlError(f"{table.path}: no finished run is left ({counts}). Check the columns.")
    notes = [f"left out {len(causes)} of {len(rows)} runs: {counts}."] if causes else []
    table = table.without(rows=causes)
    for column in states:
        if len(kept := Counter(cell.lower() or "blank" for cell in table.columns[column])) > 1:
            counts = listing([f"{count} {state}" for state, count in kept.most_common()], 8)
            notes.append(f"took these for finished: {counts}. Remove any rows that are not.")
    return table, notes


def _sums_and_means(table: CsvTable) -> set[int]:
    """The last rows whose numbers are all the sums or the means of those above, in any language."""
    numeric = []
    for column in table.columns:
        with contextlib.suppress(PgdlError):  # of words
            numeric.append(table.numbers(column, blanks=True))
    values = np.reshape(numeric, (-1, len(table.lines)))
    for end in range(max(3, len(table.lines) - _LAST), len(table.lines)):
        above = values[:, :end]
        above, own = (each[np.ptp(above, axis=1) > 0] for each in (above, values[:, end:]))
        near = 0.02 * above.std(axis=1, keepdims=True)
        fits = [np.abs(own - f(above, axis=1, keepdims=True)) <= near for f in (np.sum, np.mean)]
        is_sum = (fits[0] | fits[1] | np.isnan(own)).all(axis=0) & (np.isfinite(own).sum(0) > 2)
        if is_sum.any():
            return {end + int(row) for row in np.flatnonzero(is_sum)}
    return set()


def _is_void(cell: str) -> bool:
    return is_missing(cell) or readings(cell).point in (inf, -inf)
