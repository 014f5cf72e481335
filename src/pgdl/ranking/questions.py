"""The examples of a pool that were asked for, and what became of each."""

from collections.abc import Sequence
from pathlib import Path

from pgdl.contract.errors import PgdlError
from pgdl.ranking.new_examples import NewExamples
from pgdl.ranking.sheet import OPEN, Question, Sheet
from pgdl.ranking.showing import cells_for, draw
from pgdl.support.notes import Doubt

MANY_SKIPPED, MUCH_CHANGED = 0.1, 0.2


class Questions:
    """With a sheet, that is the only record of them."""

    def __init__(self, new: NewExamples, sheet: Path | None) -> None:
        self._new, self._kept = new, dict[str, Question]()
        self.sheet = Sheet(sheet, new.classes) if sheet else None
        self.contact_sheet: Path | None = None
        self.places = {new.keys[position]: place for place, position in enumerate(new.positions)}
        if sheet and any(sheet.resolve().is_relative_to(each) for each in new.folders):
            raise PgdlError(f"{sheet}: is among the images, which its picture would join. Move it.")
        self.all()

    def all(self) -> list[Question]:
        found = self.sheet.read() if self.sheet else list(self._kept.values())
        if self.sheet and 2 * sum(each.content in self.places for each in found) < len(found):
            raise PgdlError(
                f"{self.sheet.path}: most of its rows are not among these unlabelled examples, so "
                "it is from another pool. Give the pool that it was made for, with the same "
                "columns left out (--drop), or name a new sheet."
            )
        return found

    def current(self) -> list[Question]:
        return [each for each in self.all() if each.content in self.places]

    def position(self, question: Question) -> int:
        return int(self._new.positions[self.places[question.content]])

    def record(self, changed: Sequence[Question]) -> None:
        if not self.sheet:
            self._kept.update((each.content, each) for each in changed)
        elif changed:
            shown = {q.content: cells_for(self._new.source, self.position(q)) for q in changed}
            self.sheet.write(changed, shown)

    def write_contact_sheet(self, unanswered: Sequence[Question]) -> None:
        """If the examples are images."""
        waiting = {each.number: self.position(each) for each in unanswered}
        path = self.sheet and self.sheet.path.with_suffix(".contact.png")
        if path and waiting and draw(path, self._new.source, waiting):
            self.contact_sheet = path

    def doubts(self) -> list[Warning]:
        asked, size = self.all(), len(self.places)
        answered = [each for each in asked if each.answer >= 0]
        last = max((each.number for each in asked if each.answer != OPEN), default=0)
        skipped = last - len(answered)
        found: list[Warning] = []
        if skipped > max(2, MANY_SKIPPED * last):
            text = f"{skipped} of {last} examples were skipped, left blank or deleted."
            found.append(Doubt(f"{text} If those are the hard ones, the figures are too high."))
        if lost := sum(each.content not in self.places for each in answered):
            text = f"{lost} labelled examples are no longer in the pool, so they do not count."
            found.append(UserWarning(text))
        if any(abs(size / each.pool_size - 1) > MUCH_CHANGED for each in answered):
            text = "the pool's size has changed much since labels were asked for, so they may not"
            found.append(Doubt(f"{text} speak for it. If the change matters, start a new sheet."))
        return found
