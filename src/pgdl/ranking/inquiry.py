"""An audit once the models have run: which labels to ask for, and what they show."""

import dataclasses
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from pgdl.contract.errors import PgdlError
from pgdl.inputs.data.arrays import as_numpy
from pgdl.ranking import belief
from pgdl.ranking.belief import Answers, Belief, Reading
from pgdl.ranking.intervals import WIDE, Z
from pgdl.ranking.new_examples import UNLIKE, NewExamples
from pgdl.ranking.questions import Questions
from pgdl.ranking.row import Estimate, Row
from pgdl.ranking.sheet import NOT_ASKED, OPEN, Question, answer_for
from pgdl.ranking.showing import examples_at
from pgdl.ranking.verdict import Wide, table_of
from pgdl.support.notes import Caveat, Doubt
from pgdl_measures.errors import Unreliable

UNLABELLED = "unlabelled examples"
MOST_IN_SHEET = 1000  # open questions
FAR = 0.05
TOO_GOOD = (
    "the labels give an accuracy like that on the training set, and far above the one expected. "
    "Check that the new examples are not copies of training examples in another form."
)
TOO_BAD = (
    "the labels give accuracies far below those expected. Unless the data has changed that much, "
    "check that each label is in its own row, and that the classes are named as in training."
)


class Inquiry:
    def __init__(
        self, rows: Mapping[Any, Row], new: NewExamples, asked: Questions, balanced: bool, seed: int
    ) -> None:
        self._rows, self._new, self._asked = rows, new, asked
        self._balanced, self._seed = balanced, seed
        found = {name: row.estimate for name, row in rows.items() if row.estimate}
        if not found:
            raise PgdlError(f"no model has an estimate: {next(iter(rows.values())).text()}")
        self._names, classes = list(found), len(new.classes)
        guesses = np.array([np.asarray(rows[name].guesses)[new.is_used] for name in found])
        guesses[(guesses < 0) | (guesses > classes)] = classes
        plain, even, below, above = np.array([each[:4] for each in found.values()]).T
        reach = np.maximum((below + above) / 2, WIDE * new.is_shifted)
        chances = belief.first_chances(guesses, plain, new.opinion)
        self._claimed = plain - below, plain + above
        known = Reading(plain, even, reach / Z)
        self._beliefs = [Belief(guesses, chances, known, each, seed) for each in (False, True)]

    def ask(self, count: int = 25) -> np.ndarray:
        """The positions in the pool of so many examples to label. Unanswered ones come first."""
        most = MOST_IN_SHEET if self._asked.sheet else np.inf
        if not (isinstance(count, numbers.Integral) and 0 < int(count) <= most):
            limit = f" to {MOST_IN_SHEET}" if self._asked.sheet else " on"
            raise PgdlError(f"ask for a whole number of labels from 1{limit}, not {count!r}.")
        asked = self._asked.current()
        waiting = [each for each in asked if each.answer == OPEN]
        added = self._drawn(asked, count - len(waiting)) if len(waiting) < count else []
        self._asked.record(added)
        self._asked.write_contact_sheet(waiting + added)
        return np.array([self._asked.position(q) for q in (waiting + added)[:count]], int)

    def tell(self, rows: Any, labels: Any) -> None:
        """The labels at some positions that `ask` gave. None or "?" skips an example."""
        rows, labels = (
            np.atleast_1d(each) for each in (as_numpy(rows), np.array(_listed(labels), object))
        )
        if rows.ndim > 1 or rows.shape != labels.shape:
            raise PgdlError(
                f"found {rows.shape} rows and {labels.shape} labels. Give one for each."
            )
        asked, changed = {self._asked.position(q): q for q in self._asked.current()}, []
        for row, label in zip(rows.tolist(), labels, strict=True):
            if row not in asked:
                raise PgdlError(f"position {row!r} of the pool {NOT_ASKED}.")
            label = "?" if pd.isna(label) or label == "" else label
            changed.append(
                asked[row]._replace(answer=answer_for(label, self._new.classes, f"row {row}"))
            )
        self._asked.record(changed)

    def examples(self, rows: Any) -> Any:
        """The pool's examples at these positions, as given. Those of a folder are paths."""
        return examples_at(self._new.source, rows)

    def table(self) -> pd.DataFrame:
        """As `estimate` gives it, with all the labels so far."""
        asked = self._asked.current()
        answers = self._answers(asked)
        count = len(answers.rows)
        draws = [each.draws(answers) for each in self._beliefs]
        means = np.clip(np.mean(draws, axis=1), 0, 1)
        low, high = self._beliefs[0].interval(answers, draws[0])
        terms = np.array([each - each.mean(axis=0) for each in draws]) / np.sqrt(belief.DRAWS)
        evidence = f"{count} label{'s' * (count > 1)}" if count else UNLABELLED
        is_enough, notes = count >= belief.ENOUGH, self._new.notes + self._asked.doubts()
        notes += [(UserWarning if is_enough else Doubt)(UNLIKE)] * self._new.is_shifted
        notes += self._contradictions(low, high) if count else []
        rows, needless = {}, (Wide, Caveat, Unreliable) if is_enough else Wide
        for name, row in self._rows.items():
            kept = [note for note in row.notes if not isinstance(note, needless)]
            rows[name] = dataclasses.replace(row, notes=kept + notes)
        for at, name in enumerate(self._names):
            plain, even = means[:, at]
            below, above = max(plain - low[at], 0), max(high[at] - plain, 0)
            rows[name].estimate = Estimate(plain, even, below, above, evidence, terms[..., at])
        deciding = draws[self._balanced]
        chances = np.bincount(deciding.argmax(axis=1), minlength=len(low)) / len(deciding)
        outlook = self._outlook(answers, deciding, np.minimum(high, 1) - np.maximum(low, 0), asked)
        if self._balanced:
            ends = np.clip(self._beliefs[1].interval(answers, deciding), 0, 1)[:, means[1].argmax()]
            outlook = f"The balanced figure may be {ends[0]:.0%} to {ends[1]:.0%}. {outlook}"
        return table_of(rows, self._balanced, dict(zip(self._names, chances, strict=True)), outlook)

    def _contradictions(self, low: np.ndarray, high: np.ndarray) -> list[Warning]:
        """Between the labels and the training set, too great to be the estimate's error."""
        (least, most), recalled = self._claimed, [self._rows[n].accuracy for n in self._names]
        if np.any((low > most + FAR) & (high >= np.subtract(recalled, FAR))):
            return [Doubt(TOO_GOOD)]
        is_far_below = np.median(least - high) > FAR
        return [Doubt(TOO_BAD)] if is_far_below and not self._new.is_shifted else []

    def _answers(self, asked: list[Question]) -> Answers:
        given, answered = self._new.labels, [each for each in asked if each.answer >= 0]
        rows = [len(given) + self._asked.places[each.content] for each in answered]
        return Answers(
            np.array([*range(len(given)), *rows], int),
            np.array([*given, *(each.answer for each in answered)], int),
            np.array([1.0] * len(given) + [each.odds for each in answered]),
        )

    def _drawn(self, asked: list[Question], count: int) -> list[Question]:
        new, deciding = self._new, self._beliefs[self._balanced]
        taken = [self._asked.places[each.content] for each in asked]
        left = np.setdiff1d(np.arange(len(new.positions)), np.array(taken, int), True)
        appeal = deciding.appeal(deciding.draws(self._answers(asked)))[len(new.labels) + left]
        last = max((each.number for each in self._asked.all()), default=0)
        places, odds = belief.drawn(appeal, count, np.random.RandomState([self._seed, last]))
        return [
            Question(last + n, new.keys[at], round(float(odds[n - 1]), 4), len(new.positions))
            for n, at in enumerate(new.positions[left[places]], 1)
        ]

    def _outlook(
        self, answers: Answers, draws: np.ndarray, widths: np.ndarray, asked: list[Question]
    ) -> str:
        """Whether the choice is settled, and what more labels would do."""
        left = len(self._new.positions) - sum(each.answer != OPEN for each in asked)
        left = left if self._new.keys else belief.STEPS[-1]
        best, sureness = int(draws.mean(axis=0).argmax()), belief.sureness(draws)
        labels = "more labels" if len(answers.rows) else "labels"
        chance = f"the chance that no other is over a point better is {min(sureness, 0.99):.0%}."
        if sureness < belief.SURE:
            more = self._beliefs[self._balanced].labels_to_settle(answers, draws, left)
            cure = (
                f"About {more} {labels} should settle it." if more else "That takes more examples."
            )
            return f"The choice is not settled: {chance} {cure}"
        if left and (more := belief.ENOUGH - len(answers.rows)) > 0:
            return (
                f"So far, {chance} " * (len(widths) > 1)
                + f"It takes {more} {labels} to check that."
            )
        more = self._beliefs[0].labels_to_narrow(answers, best, widths[best] / 4, left)
        cure = f"About {more} {labels} would halve" if more else "It takes more examples to halve"
        return f"The choice is settled: {chance} " * (len(widths) > 1) + f"{cure} the interval."


def _listed(labels: Any) -> Any:
    """With plain values, even if each is a tensor."""
    if isinstance(labels, list | tuple):
        return list(map(_listed, labels))
    return labels.tolist() if hasattr(labels, "tolist") else labels
