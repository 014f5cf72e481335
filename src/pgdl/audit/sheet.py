"""The CSV file of examples that a person labels. docs/reference.md gives its format."""

import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

import filelock

from pgdl.contract.errors import PgdlError
from pgdl.data.labels import meaning
from pgdl.support.cells import PLAIN, name_key
from pgdl.support.sheets import unescaped, write_csv
from pgdl.support.tables import read_table

VERSION = 1
NUMBER = "number"
LABEL = "label"
KEY = "key"
COLUMNS = NUMBER, LABEL, KEY
PATIENCE = 60  # seconds, for another writer to finish
NOT_ASKED = (
    "was not asked for. Its label would bias the estimates, as its sampling probability is "
    "unknown. Give labels that you drew at random as validation= (--validation)"
)
# One word, so that a spreadsheet leaves it alone, and sorting cannot part what it holds.
_KEY = re.compile(rf"v{VERSION}_(\d+)_([0-9a-f]{{16}}-\d+)_(\d+\.\d+)_(\d+)")


class Question(NamedTuple):
    number: int  # in the order of asking
    content: str  # its example's id
    odds: float  # its probability of being asked, over that of the average example left
    pool_size: int
    label: str = ""  # as it was typed
    where: str = ""
    cells: Mapping[str, Any] = {}  # what its labeller saw, or is to see

    @property
    def key(self) -> str:
        return f"v{VERSION}_{self.number}_{self.content}_{self.odds:.4f}_{self.pool_size}"


class Sheet:
    """It is read anew for every use, and rewritten with all that a person has added to it."""

    def __init__(self, path: Path) -> None:
        if path.suffix.lower() not in (".csv", ".tsv"):
            raise PgdlError(f"{path}: the sheet's name must end in .csv or .tsv.")
        self.path = path

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """So that what is read in the block is still there when it is written."""
        path = self.path.resolve()
        try:
            with filelock.FileLock(path.with_name(f".{path.name}.lock"), PATIENCE):
                yield
        except filelock.Timeout:
            raise PgdlError(f"{self.path}: another run is writing to it. Try again.") from None

    def read(self) -> list[Question]:
        """A row that was copied comes twice."""
        questions = []
        for line, cells in self._rows()[1].items():
            where = f"{self.path}, line {line}"
            if not cells[KEY] and cells[LABEL]:
                raise PgdlError(f"{where}: has no key, so it {NOT_ASKED}.")
            if cells[KEY]:
                questions.append(
                    Question(*_parts(cells, where), unescaped(cells[LABEL]), where, cells)
                )
        return questions

    def write(self, changed: Sequence[Question]) -> None:
        separator, rows = self._rows()
        kept = list(rows.values())
        spelled = {name_key(name): name for cells in kept[:1] for name in cells}
        for question in changed:
            own = [cells for cells in kept if cells.get(KEY) == question.key]
            if not own:
                own = [{NUMBER: question.number, LABEL: ""}]
                kept += own
            for cells in own:
                for name, cell in question.cells.items():
                    column = name if name in spelled.values() else spelled.get(name_key(name), name)
                    cells.setdefault(column, cell)
                cells |= {LABEL: question.label, KEY: question.key}
        columns = list({name: None for cells in kept for name in cells})
        lines = ([_number_or_text(cells.get(name, "")) for name in columns] for cells in kept)
        # Excel takes a file for UTF-8 only by its mark.
        write_csv(self.path, columns, lines, separator, "utf-8-sig")

    def _rows(self) -> tuple[str | None, dict[int, dict[str, Any]]]:
        if not self.path.exists():
            return None, {}
        table = read_table(self.path, [KEY, LABEL], keeps_row_labels=True)
        own = {table.find(name): name for name in COLUMNS if name in map(name_key, table.columns)}
        rows: dict[int, dict[str, Any]] = {line: {} for line in table.lines}
        for name, column in table.columns.items():
            # Columns whose names differ only by the guard against formulas are one.
            name = own.get(name, unescaped(name.strip()))
            for cells, cell in zip(rows.values(), column, strict=True):
                if cell and cells.get(name):
                    raise PgdlError(f"{self.path}: two columns are named {name!r}. Rename one.")
                cells[name] = cells.get(name) or cell
        return table.separator, rows


def apart(cells: Mapping[Any, Any]) -> dict[str, Any]:
    """An example's cells, under names that are none of the sheet's own."""
    return {
        f"{name} (data)" if name_key(str(name)) in (*COLUMNS, "") else str(name).strip(): cell
        for name, cell in cells.items()
    }


def _parts(cells: Mapping[str, str], where: str) -> tuple[int, str, float, int]:
    if not (parts := _KEY.fullmatch(cells[KEY])) or not float(parts[3]):
        is_newer = re.match(rf"v(?!{VERSION}_)\d+_", cells[KEY])
        advice = "Upgrade pgdl-kit." if is_newer else "Put back the one that was written."
        raise PgdlError(f"{where}: cannot read the key {cells[KEY]!r}. {advice}")
    if meaning(cells.get(NUMBER) or parts[1]) != int(parts[1]):
        raise PgdlError(
            f"{where}: has the number {cells[NUMBER]}, but the key of number {parts[1]}. If only "
            "some columns were sorted, undo that."
        )
    return int(parts[1]), parts[2], float(parts[3]), int(parts[4])


def _number_or_text(cell: Any) -> Any:
    """A negative number is no formula, and needs no guard."""
    return Decimal(cell) if isinstance(cell, str) and re.fullmatch(f"(?=-){PLAIN}", cell) else cell
