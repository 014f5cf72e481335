"""An audit's state: the models' guesses for a pool, the questions, and what the answers show."""

import numbers
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pgdl.audit import design
from pgdl.audit.belief import Votes
from pgdl.audit.metrics import NAMES, SKIPPED, Answers, Evidence, Metric
from pgdl.audit.preview import draw
from pgdl.audit.questions import OPEN, Questions, is_about, read_labels
from pgdl.audit.sheet import NOT_ASKED
from pgdl.contract.errors import PgdlError, listing, suggestion
from pgdl.data.arrays import as_numpy, sampled_rows
from pgdl.data.dataset import Dataset
from pgdl.data.labels import places_among
from pgdl.support.cells import name_key

MOST_IN_SHEET = 1000  # open questions
WORKED_ON = 5000, 50_000, 2_000_000  # the fewest and most rows of a large pool, and the most cells


class Validation(NamedTuple):
    """Labels of examples that were drawn at random. Their guesses follow those for the pool."""

    data: Dataset
    rows: np.ndarray
    labels: np.ndarray


class Findings(NamedTuple):
    evidence: Evidence
    classes: list[Any]
    positions: np.ndarray  # of each of the evidence's rows among all the guesses
    answered: int
    skipped: int
    left: float  # how many more could be asked for
    lost: int  # labelled examples that have left the pool


def metric_name(name: str, balanced: bool) -> str:
    if balanced and name not in ("accuracy", "balanced_accuracy"):
        raise PgdlError(f"balanced and metric={name!r} each say what to choose by. Give one.")
    return "balanced_accuracy" if balanced else name


def metric_of(name: str, positive: Any, classes: Sequence[Any]) -> Metric:
    if (key := name_key(str(name))) not in NAMES:
        raise PgdlError(f"no metric is named {name!r}. {suggestion(str(name), NAMES)}")
    if positive is None:
        return Metric(key)
    if "accuracy" in key:
        raise PgdlError(
            f"{key} is of all the classes. Leave out positive, or choose another metric."
        )
    (place,) = places_among([positive], classes)
    if place is None:
        raise PgdlError(
            f"positive: {positive!r} is not one of the classes: {listing(classes, 20)}."
        )
    return Metric(key, place)


class Labelling:
    def __init__(
        self,
        votes: Votes,
        classes: list[Any],
        pool: Dataset | None,
        metric: Metric,
        sheet: Path | None,
        seed: int,
        validation: Validation | None = None,
    ) -> None:
        self.votes, self.classes, self.metric, self.seed = votes, classes, metric, seed
        self.pool, self.validation = pool, validation
        self._questions = Questions(pool or Dataset([], None), classes, sheet)
        self._eligible = np.arange(len(pool or ()))

    def allow_for(self, is_left_out: Any) -> bool:
        """A sheet may have been drawn from the pool without the rows that this function marks."""
        sizes = {question.pool_size for question in self._questions.all()}
        if any(not is_about(size, len(self._eligible)) for size in sizes):
            rest = np.flatnonzero(~is_left_out())
            if all(is_about(size, len(rest)) for size in sizes):
                self._eligible = rest
                return True
        return False

    def ask(self, count: int) -> np.ndarray:
        questions, most = self._questions, MOST_IN_SHEET if self._questions.sheet else np.inf
        if not (isinstance(count, numbers.Integral) and 0 < int(count) <= most):
            limit = f" to {MOST_IN_SHEET}" if questions.sheet else " on"
            raise PgdlError(f"ask for a whole number of labels from 1{limit}, not {count!r}.")
        with questions.held():
            findings, asked = self.findings(), questions.answers(questions.all())[0]
            taken = {questions.position(q): (q, code) for q, code in asked}
            waiting = {at: q for at, (q, code) in taken.items() if code == OPEN and at is not None}
            if len(waiting) < count:
                evidence, last = findings.evidence, max((q.number for q, _ in asked), default=0)
                appeal = design.appeal(evidence, evidence.reading(self.metric))
                positions = findings.positions[: len(appeal)]
                is_left = ~np.isin(positions, [at for at in taken if at is not None])
                rng, size = np.random.RandomState([self.seed, last]), len(self._eligible)
                places, odds = design.drawn(appeal[is_left], count - len(waiting), rng)
                drawn = enumerate(
                    zip(positions[is_left][places].tolist(), odds.tolist(), strict=True), last + 1
                )
                added = {
                    at: questions.new(number, at, chance, size) for number, (at, chance) in drawn
                }
                questions.record(list(added.values()))
                waiting |= added
        if questions.sheet and waiting and (pictures := questions.pool.pictures(list(waiting))):
            path = questions.sheet.path.with_suffix(".contact.png")
            draw(path, pictures, [each.number for each in waiting.values()])
        return np.array(list(waiting)[:count], int)

    def tell(self, rows: Any, labels: Any) -> None:
        if isinstance(labels, pd.Series) and sorted(labels.index) == sorted(np.ravel(rows)):
            labels = labels.loc[np.ravel(rows)]
        rows, labels = map(np.atleast_1d, (as_numpy(rows), np.array(_listed(labels), object)))
        if rows.ndim > 1 or rows.shape != labels.shape:
            raise PgdlError(
                f"found {rows.shape} rows and {labels.shape} labels. Give one for each."
            )
        with self._questions.held():
            asked, changed = {self._questions.position(q): q for q in self._questions.all()}, []
            for row, label in zip(rows.tolist(), labels, strict=True):
                if row not in asked:
                    raise PgdlError(f"position {row!r} of the pool {NOT_ASKED}.")
                text = "?" if pd.isna(label) else str(label).strip() or "?"
                changed.append(asked.pop(row)._replace(label=text, where=f"row {row}"))
            both = [*changed, *asked.values()]
            read_labels([q.label for q in both], [q.where for q in both], self.classes)
            self._questions.record(changed)

    def findings(self) -> Findings:
        questions, size, given = self._questions, len(self._eligible), self.validation
        everything = questions.all()
        questions.require_same_pool(everything, size)
        asked, classes = questions.answers(everything)
        # A blank or deleted row before the last answer may be a hard one, so it counts as skipped.
        last = max((q.number for q, code in asked if code != OPEN), default=0)
        found = [(questions.position(q), code, q.odds) for q, code in asked if q.number <= last]
        lost = sum(at is None and code >= 0 for at, code, _ in found)
        anywhere = self._eligible[sampled_rows(size, max(0, last - len(found)), self.seed)]
        found = [each for each in found if each[0] is not None] + [
            (at, SKIPPED, 1) for at in anywhere
        ]
        rows, labels, odds = np.array(found, float).reshape(-1, 3).T
        rows, labels = rows.astype(int), np.where(labels < 0, SKIPPED, labels).astype(int)
        weights, left = design.weights(odds, size), size - len(rows)
        if given:
            rows, labels = (
                np.r_[rows, len(self.pool or ()) + given.rows],
                np.r_[labels, given.labels],
            )
            weights = np.r_[weights, np.ones(len(given.rows))]
        fewest, most, cells = WORKED_ON
        room = int(np.clip(cells // max(len(classes), len(self.votes.guesses)), fewest, most))
        counted = (
            self._eligible[np.sort(sampled_rows(size, room, self.seed))]
            if size > room
            else self._eligible
        )
        positions = np.r_[counted, np.setdiff1d(rows, counted)]
        votes = self.votes.at(positions).widened(len(classes))
        answers = Answers(pd.Index(positions).get_indexer(rows), labels, weights)
        evidence, count = (
            Evidence(votes, answers, len(counted), size, self.seed),
            int(np.sum(labels >= 0)),
        )
        return Findings(
            evidence,
            classes,
            positions,
            count,
            len(labels) - count,
            left if self.pool and not given else np.inf,
            lost,
        )

    def example(self, position: int) -> tuple[Dataset, int]:
        """The set that a row of the guesses is from, and its position there."""
        size = len(self.pool or ())
        if self.validation and position >= size:
            return self.validation.data, position - size
        return self._questions.pool, position


def _listed(labels: Any) -> Any:
    """With plain values, even if each is a tensor."""
    if isinstance(labels, list | tuple):
        return list(map(_listed, labels))
    return (
        labels.tolist()
        if hasattr(labels, "tolist")
        else list(labels)
        if hasattr(labels, "to_list")
        else labels
    )
