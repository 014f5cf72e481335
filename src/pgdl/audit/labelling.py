"""An audit's state: the models' predictions, the questions, and what the answers show."""

import itertools
import numbers
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pgdl.audit import design
from pgdl.audit.classes import class_positions
from pgdl.audit.evidence import SKIPPED, Answers, Evidence
from pgdl.audit.predictions import Predictions
from pgdl.audit.preview import draw
from pgdl.audit.questions import OPEN, Names, Questions, is_about, read_labels, settled
from pgdl.audit.sheet import NOT_ASKED, Question
from pgdl.audit.surrogate import Votes
from pgdl.contract.errors import PgdlError, listing, suggestion
from pgdl.data.arrays import as_numpy, sampled_rows
from pgdl.data.dataset import Dataset
from pgdl.data.forms import in_memory
from pgdl.metrics import NAMES, Metric
from pgdl.support.cells import name_key

MOST_IN_SHEET = 1000  # open questions
WATCHED = 32  # examples, by which a pool that was shuffled in place is noticed
WORKED_ON = 5000, 50_000, 2_000_000  # the fewest and most rows of a large pool, and the most cells


class Validation(NamedTuple):
    """Labels of examples that were drawn at random. Their predictions follow those for the pool."""

    data: Dataset
    rows: np.ndarray
    labels: np.ndarray


class Findings(NamedTuple):
    evidence: Evidence
    classes: list[Any]
    positions: np.ndarray  # of each of the evidence's rows among all the predictions
    answered: int
    skipped: int
    left: float  # how many more could be asked for
    lost: int  # labelled examples that have left the pool
    remarks: list[str]  # on the sheet
    unrecognised: np.ndarray | None  # each model's share of answers that are no class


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
    (place,) = class_positions([positive], classes)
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
        given: Predictions | None = None,
    ) -> None:
        """`given` is there for an audit that began from predictions, and not from the models."""
        self.votes = votes
        self.classes = classes
        self.metric = metric
        self.seed = seed
        self.pool = pool
        self.validation = validation
        self._vocabulary = given.vocabulary if given else None
        self._others = given.vocabulary.others if given else []
        self._known_labels = given.known_labels if given else {}
        self._questions = Questions(
            pool or Dataset([], None), classes, sheet, given and given.keyed
        )
        self._eligible = np.arange(len(pool or ()))
        self._watched = self._watched_examples()

    @property
    def skip_mark(self) -> str:
        """What a labeller types to skip an example, which is never the name of a class."""
        names = set(map(str, [*self.classes, *self._others]))
        return next(mark for size in itertools.count(1) if (mark := "?" * size) not in names)

    def examples(self, rows: Any) -> Any:
        self._require_unchanged_pool()
        return self._questions.pool.given_at(rows)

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
        questions = self._questions
        most = MOST_IN_SHEET if self._questions.sheet else np.inf
        if not (isinstance(count, numbers.Integral) and 0 < int(count) <= most):
            limit = f" to {MOST_IN_SHEET}" if questions.sheet else " on"
            raise PgdlError(f"ask for a whole number of labels from 1{limit}, not {count!r}.")
        with questions.held():
            findings = self.findings()
            asked, _ = self._answers(questions.all())
            taken = {questions.position(q): (q, code) for q, code in asked}
            waiting = {at: q for at, (q, code) in taken.items() if code == OPEN and at is not None}
            added = {}
            if len(waiting) < count:
                evidence = findings.evidence
                last = max((q.number for q, _ in asked), default=0)
                scores = design.acquisition_scores(evidence, evidence.estimates(self.metric))
                positions = findings.positions[: len(scores)]
                is_left = ~np.isin(
                    positions, [*self._known_labels, *(at for at in taken if at is not None)]
                )
                rng = np.random.RandomState([self.seed, last])
                size = len(self._eligible)
                places, odds = design.drawn(scores[is_left], count - len(waiting), rng)
                drawn = enumerate(
                    zip(positions[is_left][places].tolist(), odds.tolist(), strict=True), last + 1
                )
                added = {
                    at: questions.new(number, at, probability, size)
                    for number, (at, probability) in drawn
                }
            questions.record(list(added.values()), shown=waiting)
            waiting |= added
        if questions.sheet and waiting and (pictures := questions.pool.pictures(list(waiting))):
            path = questions.sheet.path.with_suffix(".contact.png")
            draw(path, pictures, [question.number for question in waiting.values()])
        return np.array(list(waiting)[:count], int)

    def tell(self, rows: Any, labels: Any) -> None:
        if isinstance(labels, pd.Series) and sorted(labels.index) == sorted(np.ravel(rows)):
            labels = labels.loc[np.ravel(rows)]
        rows, labels = map(np.atleast_1d, (as_numpy(rows), np.array(_listed(labels), object)))
        if rows.ndim > 1 or rows.shape != labels.shape:
            raise PgdlError(
                f"found {rows.shape} rows and {labels.shape} labels. Give one for each."
            )
        self._require_unchanged_pool()
        with self._questions.held():
            asked = {self._questions.position(q): q for q in self._questions.all()}
            changed = []
            for row, label in zip(rows.tolist(), labels, strict=True):
                if row not in asked:
                    raise PgdlError(f"position {row!r} of the pool {NOT_ASKED}.")
                text = ("" if pd.isna(label) else str(label).strip()) or self.skip_mark
                changed.append(asked.pop(row)._replace(label=text, where=f"row {row}"))
            both = [*changed, *asked.values()]
            read_labels([q.label for q in both], [q.where for q in both], self._names())
            self._questions.record(changed)

    def findings(self) -> Findings:
        self._require_unchanged_pool()
        questions = self._questions
        size = len(self._eligible)
        everything = questions.all()
        questions.require_same_pool(everything, size)
        asked, (known, classes) = self._answers(everything)
        answers, lost = self._draws(asked, known)
        left = size - len(answers.rows)
        if given := self.validation:
            outside = len(self.pool or ()) + given.rows, given.labels, np.ones(len(given.rows))
            rows, labels, weights = map(np.concatenate, zip(answers[:3], outside, strict=True))
            answers = Answers(rows, labels, weights, outside=len(given.rows))
        is_answered = answers.labels >= 0

        others = [-1 if at is None else at for at in class_positions(self._others, classes)]
        unrecognised = None
        if self._vocabulary:
            labelled = [classes[label] for label in np.unique(answers.labels[is_answered])]
            rows = answers.rows[is_answered]
            self._vocabulary.require_settled(self.votes.predictions, self.metric, rows, labelled)
            strays = len(self.classes) + np.flatnonzero(np.less(others, 0))
            unrecognised = np.array([np.isin(own, strays).mean() for own in self.votes.predictions])

        counted = self._counted(len(classes))
        positions = np.r_[counted, np.setdiff1d(answers.rows, counted)]
        votes = self.votes.at(positions).recoded(len(classes), others)
        answers = answers._replace(rows=pd.Index(positions).get_indexer(answers.rows))
        return Findings(
            Evidence(votes, answers, len(counted), size, self.seed),
            classes,
            positions,
            answered=int(is_answered.sum()),
            skipped=int((~is_answered).sum()),
            left=left if self.pool and not self.validation else np.inf,
            lost=lost,
            remarks=questions.answers_elsewhere(everything, classes),
            unrecognised=unrecognised,
        )

    def _names(self) -> Names:
        is_open = not (self._vocabulary and self._vocabulary.is_declared)
        return Names(self.classes, self._others if is_open else [])

    def _answers(
        self, questions: Sequence[Question]
    ) -> tuple[list[tuple[Question, int]], tuple[dict[int, int], list[Any]]]:
        """Return each question's answer; and the validation labels by row, with all the classes."""
        texts = [*self._known_labels.values(), *(question.label for question in questions)]
        places = [f"validation, row {row}" for row in self._known_labels]
        codes, classes = read_labels(texts, places + [q.where for q in questions], self._names())
        known = dict(zip(self._known_labels, codes, strict=False))
        return settled(questions, codes[len(known) :]), (known, classes)

    def _draws(
        self, asked: Sequence[tuple[Question, int]], known: dict[int, int]
    ) -> tuple[Answers, int]:
        """Return the pool's labelled rows in the order of their drawing, and how many are lost."""
        # A blank or deleted row before the last answer may be a hard one, so it counts as skipped.
        last = max((q.number for q, code in asked if code != OPEN), default=0)
        draws = [
            (self._questions.position(q), code, q.odds) for q, code in asked if q.number <= last
        ]
        lost = sum(row is None and code >= 0 for row, code, _ in draws)
        unasked = np.setdiff1d(self._eligible, [row or 0 for row, _, _ in draws])
        deleted = unasked[sampled_rows(len(unasked), max(0, last - len(draws)), self.seed)]
        draws = [draw for draw in draws if draw[0] is not None]
        drawn = {row for row, _, _ in draws}
        # Validation labels are a uniform sample, as if they had been asked for first.
        first = [(row, code, 1.0) for row, code in known.items() if row not in drawn]
        skipped = [(row, SKIPPED, 1.0) for row in deleted if row not in known]
        rows, labels, odds = np.array([*first, *draws, *skipped], float).reshape(-1, 3).T
        labels = np.where(labels < 0, SKIPPED, labels).astype(int)
        return Answers(rows.astype(int), labels, design.weights(odds, len(self._eligible))), lost

    def _counted(self, classes: int) -> np.ndarray:
        """Return the rows to work on: the whole pool, or a uniform sample of a large one."""
        fewest, most, cells = WORKED_ON
        room = int(np.clip(cells // max(classes, len(self.votes.predictions)), fewest, most))
        if len(self._eligible) <= room:
            return self._eligible
        return np.asarray(
            self._eligible[np.sort(sampled_rows(len(self._eligible), room, self.seed))]
        )

    def _watched_examples(self) -> list[str]:
        """Return the ids of a few examples, as the user's own object now holds them."""
        if not self.pool:
            return []
        rows = np.linspace(0, len(self.pool) - 1, WATCHED).astype(int).tolist()
        return in_memory(self.pool.given_at(rows), None, awaits_preprocess=True).ids()

    def _require_unchanged_pool(self) -> None:
        if self._watched_examples() != self._watched:
            raise PgdlError(
                "the pool has been changed in place since the audit began, so labels would go to "
                "the wrong examples. Start a new audit, and give it a copy that stays as it is."
            )

    def example(self, position: int) -> tuple[Dataset, int]:
        """The set that a row of the predictions is from, and its position there."""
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
