"""The CSV file of examples that a person labels. docs/reference.md gives its format."""

import re
from collections.abc import Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

from pgdl.contract.errors import PgdlError, listing
from pgdl.inputs.data.labels import meaning, places_among
from pgdl.support.cells import PLAIN, folded, name_key
from pgdl.support.sheets import unescaped, write_csv
from pgdl.support.tables import read_table

VERSION = 1
NUMBER, LABEL, KEY = COLUMNS = "number", "label", "key"
OPEN, SKIPPED = -1, -2
NOT_ASKED = (
    "was not asked for. Its label would bias the figures, since its chance of being chosen is "
    "unknown. Give labels that you drew at random as validation= (--validation)"
)
# One word, so that a spreadsheet leaves it alone, and sorting cannot part what it holds.
_KEY = re.compile(rf"v{VERSION}_(\d+)_([0-9a-f]{{16}}-\d+)_(\d+\.\d+)_(\d+)")


class Question(NamedTuple):
    number: int  # in the order of asking
    content: str
    odds: float  # its chance of being asked, over that of the average example
    pool_size: int
    answer: int = OPEN  # or SKIPPED, or a place among the classes

    @property
    def key(self) -> str:
        return f"v{VERSION}_{self.number}_{self.content}_{self.odds:.4f}_{self.pool_size}"


def answer_for(label: Any, classes: Sequence[Any], where: str) -> int:
    text = str(label).strip()
    (place,) = places_among([text], classes)
    # A class may be called "none", which a dash is not.
    if place is not None and (meaning(text) != "" or folded(text) == folded(str(classes[place]))):
        return place
    if text in ("", "?"):
        return SKIPPED if text else OPEN
    raise PgdlError(
        f"{where}: {text!r} is not one of the classes: {listing(classes, 20)}. Give one of them, "
        "or ? if you cannot tell."
    )


class Sheet:
    """It is read anew for every use, and rewritten with all that a person has added to it."""

    def __init__(self, path: Path, classes: Sequence[Any]) -> None:
        if path.suffix.lower() not in (".csv", ".tsv"):
            raise PgdlError(f"{path}: the sheet's name must end in .csv or .tsv.")
        self.path, self._classes = path, classes

    def read(self) -> list[Question]:
        found: dict[str, Question] = {}
        for line, cells in self._rows()[1].items():
            where = f"{self.path}, line {line}"
            if not cells[KEY] and cells[LABEL]:
                raise PgdlError(f"{where}: has no key, so it {NOT_ASKED}.")
            if not cells[KEY]:
                continue
            answer = answer_for(unescaped(cells[LABEL]), self._classes, where)
            question = _question(cells, where)._replace(answer=answer)
            earlier = found.setdefault(question.content, question)
            if earlier.answer == OPEN:
                found[question.content] = question
            elif answer not in (OPEN, earlier.answer):
                raise PgdlError(f"{where}: number {earlier.number} has another label above.")
        return sorted(found.values())

    def write(self, changed: Sequence[Question], shown: Mapping[str, Mapping[str, Any]]) -> None:
        """`shown` has, by their content, what a person needs to see of the new ones."""
        separator, rows = self._rows()
        kept = list(rows.values())
        labels = {OPEN: "", SKIPPED: "?", **dict(enumerate(map(str, self._classes)))}
        spelled = {name_key(name): name for cells in kept[:1] for name in cells}
        for question in changed:
            own = [cells for cells in kept if cells[KEY] == question.key]
            if not own:
                seen = {_apart(name): cell for name, cell in shown[question.content].items()}
                seen = {
                    name if name in spelled.values() else spelled.get(name_key(name), name): cell
                    for name, cell in seen.items()
                }
                kept += (own := [{NUMBER: question.number, LABEL: "", **seen, KEY: question.key}])
            for cells in own:
                cells[LABEL] = labels[question.answer]
        columns = list({name: None for cells in kept for name in cells})
        lines = ([_number_or_text(cells.get(name, "")) for name in columns] for cells in kept)
        # Excel takes a file for UTF-8 only by its mark.
        write_csv(self.path.resolve(), columns, lines, separator, "utf-8-sig")

    def _rows(self) -> tuple[str, dict[int, dict[str, Any]]]:
        if not self.path.exists():
            return "\t" if self.path.suffix.lower() == ".tsv" else ",", {}
        table = read_table(self.path, [KEY, LABEL])
        own = {table.find(name): name for name in COLUMNS if name in map(name_key, table.columns)}
        columns = {own.get(name, name): cells for name, cells in table.columns.items()}
        return table.separator, {
            line: {name: cells[row] for name, cells in columns.items()}
            for row, line in enumerate(table.lines)
        }


def _question(cells: Mapping[str, str], where: str) -> Question:
    if not (parts := _KEY.fullmatch(cells[KEY])) or not float(parts[3]):
        is_newer = re.match(rf"v(?!{VERSION}_)\d+_", cells[KEY])
        advice = "Upgrade pgdl-kit." if is_newer else "Put back the one that was written."
        raise PgdlError(f"{where}: cannot read the key {cells[KEY]!r}. {advice}")
    if meaning(cells.get(NUMBER) or parts[1]) != int(parts[1]):
        raise PgdlError(
            f"{where}: has the number {cells[NUMBER]}, but the key of number {parts[1]}. If only "
            "some columns were sorted, undo that."
        )
    return Question(int(parts[1]), parts[2], float(parts[3]), int(parts[4]))


def _apart(name: Any) -> str:
    """A name for one of the pool's columns that is none of the sheet's own."""
    return f"{name} (data)" if name_key(str(name)) in (*COLUMNS, "") else str(name).strip()


def _number_or_text(cell: Any) -> Any:
    """A negative number is no formula, and needs no guard."""
    return Decimal(cell) if isinstance(cell, str) and re.fullmatch(f"(?=-){PLAIN}", cell) else cell
