"""A table's columns as numbers, flags, settings or text, in the number style of its file."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pgdl.contract.errors import PgdlError
from pgdl.support.cells import (
    BLANKS,
    PLAIN,
    find_column,
    folded,
    may_be_list,
    readings,
    unrounded,
)

_FLAGS = {"true": True, "false": False, "": np.nan}
# Most columns are plain numbers with one decimal mark, and are read whole by these.
_PLAIN = {mark: re.compile(rf"(?:{PLAIN}\n)*+".replace(r"\.", f"[{mark}]")) for mark in ".,"}
_SURE = {
    ".": re.compile(r"^(?![+-]?[1-9]\d{0,2}\.\d{3}$).*\.", re.M),
    ",": re.compile(r"^(?![+-]?[1-9]\d{0,2},\d{3}$|[1-9]\d*,[1-9]\d*$).*,", re.M),
}


class CsvTable:
    """Cells are kept as typed. `settings` names the columns that hold levels, not quantities."""

    def __init__(
        self,
        path: Path,
        columns: dict[str, list[str]],
        lines: list[int],
        separator: str,
        settings: Sequence[str] | None,
    ) -> None:
        self.path = path
        self.columns = columns
        self.lines = lines
        self.separator = separator
        self._settings = set(columns if settings is None else map(self.find, settings))

    def find(self, name: str) -> str:
        """Return the column's name as the file spells it."""
        return str(find_column(name, self.columns, self.path))

    def without(self, columns: Collection[str] = (), rows: Collection[int] = ()) -> "CsvTable":
        """The same with some columns left out, or the rows at some positions."""
        if not columns and not rows:
            return self
        kept = sorted(set(range(len(self.lines))) - set(rows))
        cells = {c: [v[row] for row in kept] for c, v in self.columns.items() if c not in columns}
        settings = [column for column in cells if column in self._settings]
        return CsvTable(
            self.path, cells, [self.lines[row] for row in kept], self.separator, settings
        )

    def frame(self) -> tuple[pd.DataFrame, dict[str, PgdlError]]:
        """Flags, numbers and words by line; and why any column with numbers had to stay words."""
        typed = {}
        faults = {}
        for column, cells in self.columns.items():
            try:
                typed[column] = self._typed(column)
            except PgdlError as fault:
                typed[column] = [cell or np.nan for cell in cells]
                faults[column] = fault
        return pd.DataFrame(typed, pd.Index(self.lines, name="line")), faults

    def is_numeric(self, column: str) -> bool:
        """Whether any cell is a number, so that a stray word is an error and hides no column."""
        if not any(readings(cell) != (None, None) for cell in self.columns[column]):
            return False
        # Among decimal points and separating commas, a cell such as "64,32" is a list.
        is_listing = self.separator == "," and self._signs(column) == {"list"}
        return not (is_listing and self._has_points)

    def numbers(self, column: str, blanks: bool = False) -> np.ndarray:
        cells = self.columns[column]
        if _plain_signs(cells) is not None:
            quick = np.array("\n".join(cells).replace(",", ".").split(), float)
            if np.isfinite(quick).all():
                return quick
        if len({cell.endswith("%") for cell in cells if cell.lower() not in BLANKS}) > 1:
            raise PgdlError(f"{self.path}: column {column!r} has % on some values only.")
        style = _verdict(Counter(self._signs(column))) or self._style
        rows = zip(self.lines, cells, strict=True)
        return np.array([self._number(cell, line, column, style, blanks) for line, cell in rows])

    def texts(self, column: str) -> list[str]:
        """A column of settings or labels, none of them empty."""
        for line, cell in zip(self.lines, self.columns[column], strict=True):
            if not cell:
                raise self.fault(line, column, "is empty. Fill it in, or remove the row")
        return self.columns[column]

    def settings(self, column: str) -> list[Any]:
        """A hyperparameter's values. A typing mistake would make a level, so it is an error."""
        texts = self.texts(column)
        if numbers := self._numeric_settings(column):
            return [int(n) if n.is_integer() else n for n in unrounded(numbers)]
        spellings: dict[str, str] = {}
        counts = Counter(map(folded, texts))
        numeric = {
            text for text in set(texts) if readings(text) != (None, None) or may_be_list(text)
        }
        for line, text in zip(self.lines, texts, strict=True):
            if numeric and counts[folded(text)] == 1 and text not in numeric:
                raise self.fault(
                    line, column, f"is {text!r}, once, among numbers. Mend it, or remove the row"
                )
            first = spellings.setdefault(folded(text).rstrip(".,;:"), text)
            if folded(first) != folded(text):
                raise self.fault(
                    line, column, f"is {text!r}, but {first!r} above. Spell both alike"
                )
        return [spellings[folded(text).rstrip(".,;:")] for text in texts]

    def settings_or_none(self, column: str) -> list[Any]:
        """The same, where a blank is the level "none"."""
        blank = {row for row, cell in enumerate(self.columns[column]) if cell.lower() in BLANKS}
        filled = iter(self.without(rows=blank).settings(column))
        return ["none" if row in blank else next(filled) for row in range(len(self.lines))]

    def fault(self, line: int, column: str, what: str) -> PgdlError:
        return PgdlError(f"{self.path}, line {line}: {column!r} {what}.")

    def _typed(self, column: str) -> Any:
        cells = self.columns[column]
        if all(cell.lower() in _FLAGS for cell in cells):
            return [_FLAGS[cell.lower()] for cell in cells]
        if not self.is_numeric(column):
            return [cell or np.nan for cell in cells]
        numbers = self.numbers(column, blanks=True)
        is_whole = (numbers == numbers.round()).all() and np.abs(numbers).max() < 2**53
        return numbers.astype(np.int64) if is_whole else numbers

    def _numeric_settings(self, column: str) -> list[float]:
        """The column as numbers, unless it is text or could be lists, as 100,10 and 100,100 are."""
        try:
            numbers: list[float] = self.numbers(column).tolist()
        except PgdlError:
            return []
        pairs = zip(self.columns[column], numbers, strict=True)
        commas = {cell: number for cell, number in pairs if "," in cell}
        is_sure = self._signs(column) & {"point", "comma"} or not all(map(may_be_list, commas))
        if is_sure or not commas:
            return numbers
        keeps_levels = len(set(commas.values())) == len(commas)
        return numbers if keeps_levels and self._style in ("comma", "list") else []

    def _signs(self, column: str) -> set[str]:
        """Which decimal marks the column shows. "list" is a comma that may not be one."""
        cells = self.columns[column]
        if (plain := _plain_signs(cells)) is not None:
            return plain
        signs = set()
        for cell in set(cells):
            point, comma = readings(cell)
            if (point is None) != (comma is None):
                signs.add("point" if comma is None else "list" if may_be_list(cell) else "comma")
        return signs - {"list"} if "comma" in signs else signs

    @cached_property
    def _has_points(self) -> bool:
        cells = (cell for column in self.columns.values() for cell in column)
        return any("." in cell and readings(cell).point is not None for cell in cells)

    @cached_property
    def _style(self) -> str | None:
        """The decimal mark that the columns of quantities show, for a column that shows none."""
        quantities = [column for column in self.columns if column not in self._settings]
        signs = Counter(sign for column in quantities for sign in self._signs(column))
        if not signs:  # a setting such as 0,5 is a number beyond doubt
            signs = Counter(s for c in self._settings for s in self._signs(c) if s != "list")
        return _verdict(signs)

    def _number(self, cell: str, line: int, column: str, style: str | None, blanks: bool) -> float:
        if blanks and cell.lower() in BLANKS:
            return np.nan
        if not cell:
            raise self.fault(line, column, "is blank. Fill it in, or remove the row")
        point, comma = readings(cell)
        if None not in (point, comma) and point != comma:
            has_point = "." in cell
            if style is None and has_point:
                style = "point"
            elif style == "list" and (not has_point or self.separator == ","):
                style = "point" if has_point else "comma"
            if style not in ("point", "comma"):
                raise self.fault(
                    line, column, f"is {cell!r}: a fraction or thousands? Write it plainly"
                )
            point = point if style == "point" else comma
        number = comma if point is None else point
        if number is None or not (blanks or np.isfinite(number)):
            raise self.fault(line, column, f"is {cell!r}, which is not a plain, finite number")
        return number


def _verdict(signs: Counter[str]) -> str | None:
    if signs["point"] and signs["comma"]:
        return "both"
    return next((sign for sign in ("point", "comma", "list") if signs[sign]), None)


def _plain_signs(cells: list[str]) -> set[str] | None:
    """The mark of a column of plain numbers. None if it holds anything else, or is in doubt."""
    text = "\n".join(cells) + "\n"
    for mark, sign in ((".", "point"), (",", "comma")):
        if text.count("\n") == len(cells) and _PLAIN[mark].fullmatch(text):
            return set() if mark not in text else {sign} if _SURE[mark].search(text) else None
    return None
