"""Reading a CSV file as people save it: any common separator, a title, blank rows, any case."""

import contextlib
import csv
import io
import itertools
import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd
from bs4.dammit import UnicodeDammit

from pgdl.contract.errors import PgdlError, suggestion
from pgdl.support.cells import matching
from pgdl.support.columns import CsvTable

MAX_BYTES = 2**30
_JSON_LINES = (".jsonl", ".ndjson", ".json")
_END = "the end"  # a last row of our own, which only an open quotation would swallow
_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 50  # rows


def read_table(
    path: Path,
    needed: Sequence[str],
    settings: Sequence[str] | None = (),
    keeps_strays: bool = True,
    keeps_row_labels: bool = False,
    likely: Sequence[str] = (),
) -> CsvTable:
    """Read the table whose header has the `needed` names, and most of the `likely` ones.

    With None for `settings`, every column is one. Without `keeps_strays`, a column with no name is
    passed over. A repeated name is then an error only when it is looked up, as it is in a sheet,
    which `keeps_row_labels`.
    """
    if path.stat().st_size > MAX_BYTES:
        raise PgdlError(f"{path}: over the limit of 1 GB. Give a part of it.")
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers", ".parquet"):
        raise PgdlError(f"{path}: not a text file. Save or export it as CSV.")
    text = UnicodeDammit(
        path.read_bytes() or b"\n", user_encodings=["utf-8", "cp1252"]
    ).unicode_markup
    lines = io.StringIO(text or "", newline=None).readlines()
    try:
        with _cells_of_any_length():
            separator, start = _find_header(path, lines, needed, likely)
            header, rows = _parse(path, lines, start, separator)
    except csv.Error as error:
        raise PgdlError(f"{path}: not readable as CSV ({error}).") from None
    if not rows:
        raise PgdlError(f"{path}: has a header but no rows.")
    numbers = list(rows)
    cells = [list(column) for column in zip(*rows.values(), strict=True)]
    # Of a header in two rows, as pandas writes one, the upper alone names some columns.
    above = next(csv.reader(lines[:start][-1:], delimiter=separator), [])
    for place, name in enumerate(above[1 : len(header)], 1):
        if not (keeps_strays or header[place]) and any(cells[place]):
            header[place] = name.strip()
    columns: dict[str, list[str]] = {}
    for place, (name, column) in enumerate(zip(header, cells, strict=True)):
        while name and name in columns and (keeps_row_labels or not keeps_strays):
            name += " "  # which `CsvTable.find` takes for the same name
        if name and name in columns:
            raise PgdlError(f"{path}: two columns are named {name!r}. Rename one.")
        if (name and not (place == 0 and name == "Unnamed: 0")) or (keeps_row_labels and not place):
            columns[name] = column
        # A first column with no name is the row labels.
        elif any(column) and place and keeps_strays:
            line = next(line for line, cell in zip(numbers, column, strict=True) if cell)
            raise PgdlError(f"{path}, line {line}: column {place + 1} has a value but no name.")
    return CsvTable(path, columns, numbers, separator, settings)


def is_typed_file(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", *_JSON_LINES)


def read_typed_file(path: Path) -> pd.DataFrame:
    """Read Parquet or JSON Lines, whose values have types of their own."""
    is_parquet = path.suffix.lower() == ".parquet"
    try:
        if is_parquet:
            return pd.read_parquet(path)
        lines = filter(bytes.strip, path.read_bytes().splitlines())
        return pd.DataFrame([dict(json.loads(line)) for line in lines], dtype=object)
    except (ValueError, TypeError) as error:
        form = "Parquet file" if is_parquet else "file of JSON Lines, with an object on each"
        raise PgdlError(f"{path}: not a readable {form} ({error}).") from None


@contextlib.contextmanager
def _cells_of_any_length() -> Iterator[None]:
    before = csv.field_size_limit(MAX_BYTES)
    try:
        yield
    finally:
        csv.field_size_limit(before)


def _parse(
    path: Path, lines: list[str], start: int, separator: str
) -> tuple[list[str], dict[int, list[str]]]:
    """Return the header, and each row that is not blank by the line on which it starts."""
    reader = csv.reader([*lines[start:], "\n", _END], delimiter=separator, skipinitialspace=True)
    header = [cell.strip() for cell in next(reader)]
    rows = {}
    line = start + reader.line_num + 1
    for cells in reader:
        row = [sys.intern(cell.strip()) for cell in cells]
        for place in (at for at in range(len(header), len(row)) if row[at]):
            raise PgdlError(f"{path}, line {line}: column {place + 1} has a value but no name.")
        # A header can come again, but 0,1,2 may be a row.
        if any(row) and (row != header or "".join(header).isdigit()):
            rows[line] = row[: len(header)] + [""] * (len(header) - len(row))
        line = start + reader.line_num + 1
    last_line, last_row = rows.popitem() if rows else (start + 1, [""])
    if last_row[0] != _END:
        raise PgdlError(f"{path}, line {last_line}: a quotation mark is never closed.")
    return header, rows


def _find_header(
    path: Path, lines: list[str], needed: Sequence[str], likely: Sequence[str]
) -> tuple[str, int]:
    """The separator, and how many lines come before the header."""
    filled = (number for number, line in enumerate(lines) if line.strip())
    top = lines[: 1 + max(itertools.islice(filled, _HEADER_WITHIN), default=0)]
    candidates = []
    for separator in _SEPARATORS:
        reader = csv.reader(top, delimiter=separator, skipinitialspace=True)
        start = 0
        with contextlib.suppress(csv.Error):  # under the wrong separator, a row is one long cell
            for cells in reader:
                if any(map(str.strip, cells)):
                    known = sum(
                        bool(matching(name, map(str.strip, cells), False)) for name in likely
                    )
                    candidates.append(((-known, -len(cells)), start, separator, cells))
                start = reader.line_num
    if not candidates:
        raise PgdlError(f"{path}: the file is empty.")
    candidates.sort(key=lambda candidate: candidate[:3])  # the widest first: a title is narrow
    for _, start, separator, cells in candidates:
        if all(matching(name, cells) for name in needed):
            return separator, start
    seen = [cell.strip() for cell in candidates[0][3]]
    absent = next(name for name in needed if not matching(name, seen))
    raise PgdlError(f"{path}: no column is named {absent!r}. {suggestion(absent, seen)}")
