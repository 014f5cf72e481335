"""The examples of a pool that were asked for, and what their labels mean."""

import contextlib
import difflib
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

from pgdl.audit.classes import class_positions
from pgdl.audit.evidence import SKIPPED
from pgdl.audit.sheet import COLUMNS, LABEL, Question, Sheet, apart
from pgdl.contract.errors import PgdlError, listing
from pgdl.data.dataset import Dataset
from pgdl.data.ids import told_apart
from pgdl.data.labels import meaning
from pgdl.support.cells import PLAIN, matching, name_key
from pgdl.support.sheets import unescaped

OPEN = -1  # in place of a label
FEW_ROWS = 5  # by which a pool may change
FEW_SHARE = 0.02  # or this share of its rows, if that is more
_NEW = re.compile(r"new\s*:\s*(\S.*)", re.I)


class Questions:
    """With a sheet, that is the only record of them."""

    def __init__(
        self,
        pool: Dataset,
        classes: Sequence[Any],
        sheet: Path | None,
        keyed: Dataset | None = None,
    ) -> None:
        """The keys are made from `keyed`, if that is only a part of each example."""
        self.pool = pool
        self.sheet = Sheet(sheet) if sheet else None
        self._kept: dict[str, Question] = {}
        self._ids = told_apart((keyed or pool).ids()) if sheet else []
        self._positions = {example_id: position for position, example_id in enumerate(self._ids)}
        numbers = [class_name for class_name in classes if isinstance(meaning(class_name), float)]
        if sheet and (
            alike := [n for n in numbers if list(map(meaning, numbers)).count(meaning(n)) > 1]
        ):
            raise PgdlError(
                f"a spreadsheet would save the classes {listing(alike)} alike. Rename them."
            )

    def held(self) -> AbstractContextManager[None]:
        return self.sheet.held() if self.sheet else contextlib.nullcontext()

    def all(self) -> list[Question]:
        return sorted(
            self.sheet.read() if self.sheet else self._kept.values(), key=lambda q: q.number
        )

    def position(self, question: Question) -> int | None:
        """None if its example has left the pool."""
        return self._positions.get(question.content) if self.sheet else int(question.content)

    def new(self, number: int, position: int, odds: float, size: int) -> Question:
        if not self.sheet:
            return Question(number, str(position), odds, size)
        cells = apart(self.pool.shown(position))
        return Question(number, self._ids[position], round(odds, 4), size, cells=cells)

    def record(self, changed: Sequence[Question], shown: Mapping[int, Question] = {}) -> None:
        """Keep new or answered questions. The open ones that are `shown` gain any new columns."""
        if not self.sheet:
            self._kept.update((question.content, question) for question in changed)
            return
        for position, question in shown.items():
            cells = apart(self.pool.shown(position))
            if set(map(name_key, cells)) - set(map(name_key, question.cells)):
                changed = [*changed, question._replace(cells=cells)]
        if changed:
            self.sheet.write(changed)

    def answers_elsewhere(self, asked: Sequence[Question], classes: Sequence[Any]) -> list[str]:
        """Return a remark on each column of the user's that has classes where labels are blank."""
        blank = [question.cells for question in asked if not question.label]
        if not (self.sheet and blank):
            return []
        ours = {*COLUMNS, *map(name_key, apart(self.pool.shown(0)))}
        remarks = []
        for name in (name for name in blank[0] if name_key(name) not in ours):
            filled = [unescaped(cells[name]) for cells in blank if cells[name]]
            count = len(filled) - class_positions(filled, classes).count(None)
            if count and 2 * count >= len(filled):
                remarks.append(
                    f"{self.sheet.path}: {count} rows with no label have a class in the column "
                    f"{name!r}. If those are the answers, move them to the column {LABEL!r}."
                )
        return remarks

    def require_same_pool(self, asked: Sequence[Question], size: int) -> None:
        if not (self.sheet and asked):
            return
        present = [(q, at) for q in asked if (at := self.position(q)) is not None]
        lost = len(asked) - len(present)
        then = max((q.pool_size for q in asked), key=lambda n: abs(n - size))
        if lost > min(len(asked) / 4, max(FEW_ROWS, 2 * FEW_SHARE * len(asked))) or not is_about(
            then, size
        ):
            raise PgdlError(
                f"{self.sheet.path}: is from another pool, of {then:,} examples. This one has "
                f"{size:,}, and lacks {lost} of the sheet's. Give the pool that it was made for, "
                "with the same examples shown, or name a new sheet."
            )
        shown = [apart(self.pool.shown(at)) for _, at in present]
        for column in shown[0] if shown else ():
            own = [str(cells[column]).strip() for cells in shown]
            name = _column_of_sheet([question for question, _ in present], column, own)
            if name is None:
                continue
            of_any_row = set(map(meaning, own)) - {""}
            for (question, _), expected in zip(present, own, strict=True):
                cell = unescaped(question.cells[name])
                # A spreadsheet may respell or round a cell, but does not give it another row's.
                if meaning(cell) in of_any_row and not _could_be(cell, expected):
                    raise PgdlError(
                        f"{question.where}: its {name} is that of another row, so its label may be "
                        "too. If only some columns were sorted, undo that."
                    )


class Names(NamedTuple):
    """What a label may say."""

    classes: Sequence[Any]
    others: Sequence[Any]  # answers of some models, which a label shows to be classes


def is_about(first: int, second: int) -> bool:
    return abs(first - second) <= max(FEW_ROWS, FEW_SHARE * first)


def read_labels(
    labels: Sequence[str], places: Sequence[str], names: Names
) -> tuple[list[int], list[Any]]:
    """Return each label's class, and the classes with any that the labels add.

    One that no model knows must be declared once, or a typing mistake would count as an error.
    """
    classes = list(names.classes)
    meant = {}
    for label in dict.fromkeys(labels):
        is_known = class_positions([label], [*classes, *names.others]) != [None]
        declared = None if is_known else _NEW.fullmatch(label)
        name = meant[label] = declared[1] if declared else label
        if (is_known or declared) and class_positions([name], classes) == [None]:
            classes.append(name)
    codes = []
    mistakes = []
    positions = class_positions([meant[label] for label in labels], classes)
    for label, position, where in zip(labels, positions, places, strict=True):
        if position is not None:
            codes.append(position)
        elif not label.strip("?"):
            codes.append(SKIPPED if label else OPEN)
        else:
            near = difflib.get_close_matches(label, list(map(str, classes)), 1)
            hint = f" Is it {near[0]!r}?" if near else ""
            mistakes.append(f"{where}: {label!r} is not one of the classes.{hint}")
    if mistakes:
        advice = (
            f"The classes are {listing(classes, 20)}. Type ? if you cannot tell. For a new class, "
            "write 'new: NAME' once."
        )
        raise PgdlError("\n".join([*mistakes, advice]))
    return codes, classes


def settled(asked: Sequence[Question], codes: Sequence[int]) -> list[tuple[Question, int]]:
    """Return one question and answer for each example, since a row of a sheet can be copied."""
    answers: dict[str, tuple[Question, int]] = {}
    for question, code in zip(asked, codes, strict=True):
        _, earlier = answers.setdefault(question.content, (question, code))
        if earlier == OPEN:
            answers[question.content] = question, code
        elif code not in (OPEN, earlier):
            raise PgdlError(f"{question.where}: number {question.number} has another label too.")
    return list(answers.values())


def _column_of_sheet(questions: Sequence[Question], name: str, cells: Sequence[str]) -> str | None:
    """Return the column of that name or, if it was renamed, the one with those cells."""
    columns = [column for column in questions[0].cells if column not in COLUMNS]
    if named := matching(name, columns, is_wild=False):
        return str(named[0])
    expected = Counter(map(meaning, cells))
    for column in columns:
        own = (unescaped(question.cells[column]) for question in questions)
        if Counter(map(meaning, own)) == expected:
            return column
    return None


def _could_be(cell: str, expected: str) -> bool:
    """Return whether a cell is the expected one, to the digits that it shows."""
    seen = meaning(cell)
    true = meaning(expected)
    if isinstance(seen, float) and isinstance(true, float) and re.fullmatch(PLAIN, cell):
        return abs(seen - true) <= 0.5001 * 10.0 ** int(Decimal(cell).as_tuple().exponent)
    return seen == true
