"""A table of runs: a DataFrame with its own types, or a file whose cells are still text."""

import ast
import contextlib
import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pgdl.contract.errors import PgdlError
from pgdl.support.cells import SPREADSHEET_ERROR, find_column, matching, unrounded
from pgdl.support.columns import CsvTable
from pgdl.support.tables import is_typed_file, read_table, read_typed_file

SETTING_PREFIXES = ("params_", "params.", "config/", "param_")  # Optuna, MLflow, Ray, scikit-learn


class Asked(NamedTuple):
    """What the user says that the columns mean. A measure or a setting may be a pattern."""

    gap: str = "gap"
    hparams: Sequence[str] = ()
    measures: Sequence[str] = ()
    baseline: str | None = None
    by: str | None = None
    loss: str | None = None
    run: Sequence[str] = ()  # the columns that identify a run


@dataclass(frozen=True)
class Runs:
    cells: pd.DataFrame  # by line of the file, or by position. An empty cell is missing
    path: Path
    separator: str | None = None  # of a CSV file, whose cells are text
    hparams: Sequence[str] = ()
    short_names: Mapping[str, str] = field(default_factory=dict)  # such as lr, for config.lr

    def find(self, name: str) -> str:
        return str(find_column(name, self.cells, self.path))

    def has(self, name: str) -> bool:
        return bool(matching(name, self.cells, is_wild=False))

    def matching(self, patterns: Sequence[str]) -> list[str]:
        names = {column: column for column in self.cells}
        names |= {full: short for full, short in self.short_names.items() if short in names}
        columns = []
        for pattern in patterns:
            matches = [] if self.has(pattern) else matching(pattern, names)
            columns += [names[name] for name in matches] or [self.find(pattern)]
        return list(dict.fromkeys(columns))

    def rows(self, chosen: Any) -> "Runs":
        return replace(self, cells=self.cells.loc[chosen])

    def place(self, row: Any) -> str:
        return f"{'line' if self.separator else 'row'} {row}"

    def fault(self, row: Any, what: str) -> PgdlError:
        return PgdlError(f"{self.path}, {self.place(row)}: {what}")

    def numbers(self, column: str) -> np.ndarray:
        """Return a column as floats, with NaN where it is empty."""
        if self.separator:
            return self.text.numbers(column, blanks=True)
        cells = self.cells[column].astype(object)
        numbers = cells.map(_as_number).astype(float)
        for row in cells.index[numbers.isna() & cells.notna()]:
            raise self.fault(row, f"{column!r} is {cells[row]!r}, which is not a number.")
        return np.asarray(numbers)

    @cached_property
    def numeric(self) -> pd.DataFrame:
        """The columns that hold numbers and nothing else."""
        columns = {}
        for column in self.cells:
            with contextlib.suppress(PgdlError):
                columns[column] = self.numbers(column)
        return pd.DataFrame(columns, self.cells.index).dropna(axis=1, how="all")

    def settings(self, column: str) -> list[Any]:
        """Return a hyperparameter's levels, where an empty cell is the level "none"."""
        if self.separator:
            return self.text.settings_or_none(column)
        cells = self.cells[column].astype(object)
        return unrounded(cells.where(cells.notna(), "none").tolist())

    def exported_settings(self) -> list[str]:
        """Return the columns that an export tool has marked as settings."""
        for prefix in SETTING_PREFIXES:
            if columns := [column for column in self.cells if column.startswith(prefix)]:
                return [column for column in columns if not self.is_free_text(column)]
        return []

    def is_free_text(self, column: str) -> bool:
        """Return whether each of many runs has words of its own there, as for a folder."""
        cells = self.cells[column].dropna().astype(str)
        return (
            len(cells) > 5
            and cells.is_unique
            and bool(cells.str.contains("[a-df-z]", case=False).all())
        )

    @cached_property
    def text(self) -> CsvTable:
        columns = self.cells.fillna("").to_dict("list")
        assert self.separator
        return CsvTable(self.path, columns, list(self.cells.index), self.separator, self.hparams)


def read_runs(source: Any, header: Sequence[str]) -> Runs:
    """Read a file or a DataFrame. A CSV file's header is the row that has most of these names."""
    path = source if isinstance(source, Path) else Path("table")
    if isinstance(source, Path) and not is_typed_file(path):
        table = read_table(path, [], keeps_strays=False, likely=header)
        cells = pd.DataFrame(table.columns, table.lines, dtype=object)
        cells = cells.mask(cells.map(lambda cell: not cell or bool(SPREADSHEET_ERROR.match(cell))))
        return _flattened(Runs(cells, path, table.separator))
    frame = read_typed_file(path) if isinstance(source, Path) else source
    frame = frame.to_pandas() if hasattr(frame, "to_pandas") else frame
    if not isinstance(frame, pd.DataFrame) or frame.columns.has_duplicates:
        raise PgdlError("table: give a path, or a DataFrame whose columns have distinct names.")
    named_levels = [name for name in frame.index.names if name and name not in frame]
    frame = frame.reset_index(named_levels).reset_index(drop=True)
    return _flattened(Runs(frame.rename(columns=str), path))


def _flattened(runs: Runs) -> Runs:
    """Give each key of a column of dicts a column, under the key alone if no other has it."""
    cells = runs.cells
    keys: dict[str, str] = {}  # by full name, such as config.lr
    for column in list(cells):
        filled = cells[column].dropna()
        if not filled.empty and _as_dict(filled.iloc[0]) is not None:
            inner = pd.json_normalize([_as_dict(cell) or {} for cell in filled])
            inner = inner.astype(object).map(str, na_action="ignore") if runs.separator else inner
            keys |= {f"{column}.{key}": key for key in inner}
            inner = inner.set_axis(filled.index).add_prefix(f"{column}.")
            cells = cells.drop(columns=column).assign(**inner)
    uses = Counter([*keys.values(), *cells])
    short = {name: key for name, key in keys.items() if uses[key] == 1}
    return replace(runs, cells=cells.rename(columns=short), short_names=short)


def _as_dict(cell: Any) -> dict[str, Any] | None:
    if isinstance(cell, str) and cell.startswith("{"):
        # Python prints NumPy's numbers as calls, and a float that is not finite as a bare word.
        literal = re.sub(r"(?<=: )np\.\w+\(([^()]*)\)", r"\1", cell)
        literal = re.sub(r"(?<=: )(nan|-?inf)(?=[,}])", "None", literal)
        for parse in (json.loads, ast.literal_eval):
            with contextlib.suppress(ValueError, SyntaxError, TypeError):
                return dict(parse(literal))
    return cell if isinstance(cell, dict) else None


def _as_number(cell: Any) -> float:
    with contextlib.suppress(ValueError, TypeError, RuntimeError):
        return float(cell)
    return np.nan
