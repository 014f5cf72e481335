"""What the labels say of each model's confusion table on the pool, and so of every metric.

Labelled rows count as they are. For the others, the surrogate model gives a table, and its
residuals on the labelled rows, weighted by the inverse of their sampling probability, correct it.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pgdl.audit import intervals
from pgdl.audit.surrogate import Surrogate, Votes
from pgdl.metrics import ACCURACY, Confusion, Metric, Tangent

SKIPPED = -2  # in place of a label
FOLDS = 5
FEWEST_OF_CLASS = 3  # labels, for an estimate that is about that class alone


class Answers(NamedTuple):
    rows: np.ndarray
    labels: np.ndarray
    weights: np.ndarray  # by which a mean over these rows is unbiased for the pool
    outside: int = 0  # how many of the last ones are from a validation set, and not of the pool


class MetricEstimates(NamedTuple):
    values: np.ndarray  # for each model; NaN if the labels cannot tell
    low: np.ndarray
    high: np.ndarray
    draws: np.ndarray  # (draws, models): what the values might truly be, together
    unknown: np.ndarray  # (models, models): how far skipped rows could move one's lead over another
    tangent: Tangent


class Evidence:
    """The first `counted` rows of the votes are the pool, or a uniform sample of its `size` rows.

    With none counted, the answers are a random sample of an endless stream.
    """

    def __init__(self, votes: Votes, answers: Answers, counted: int, size: int, seed: int) -> None:
        self.votes = votes
        self.answers = answers
        self._counted = counted
        self._size = size
        self._seed = seed
        rows, labels, weights, outside = answers
        self._predictions = votes.predictions[:, rows]
        self._is_known = labels >= 0
        self._truth = np.eye(votes.classes)[labels] * self._is_known[:, None]
        self._labels_of_class = self._truth.sum(axis=0)
        self.probabilities, self._expected = self._cross_fitted()

        is_counted = self._is_known & (rows < counted)
        filled = self.probabilities.copy()
        filled[rows[is_counted]] = self._truth[is_counted]
        shares = np.full(counted, 1 / max(1, counted))
        self._surrogate = Confusion.of(
            votes.predictions[:, :counted], filled * shares[:, None], shares
        )
        parts = weights / max(1, len(rows)) - is_counted / max(1, counted)
        residuals = (self._truth - self._expected) * (parts * self._is_known)[:, None]
        correction = Confusion.of(self._predictions, residuals, parts * (not counted))
        self.unbiased = self._surrogate.plus(correction)

        is_of_pool = np.arange(len(rows)) < len(rows) - outside
        exact = (self._is_known & is_of_pool) / size if counted else np.zeros(len(rows))
        self._labelled = Confusion.of(self._predictions, self._truth * exact[:, None], exact)
        self._unlabelled_share = max(0.0, round(1 - exact.sum(), 12))
        self._unasked_share = 1 - np.sum(is_of_pool) / size if counted else 1

    @cached_property
    def table(self) -> Confusion:
        """The estimated confusion tables, from which every metric is computed."""
        rest = self.unbiased.plus(self._labelled, -1)
        return self._labelled.plus(_nearest_possible(rest, self._unlabelled_share))

    def estimates(self, metric: Metric) -> MetricEstimates:
        values = Tangent.of(metric, self.table, self._is_present).value
        # Noise can leave a rare class with almost no share, where its slopes would be too steep.
        steadied = self.table._replace(true=np.maximum(self.table.true, self._surrogate.true / 2))
        tangent = Tangent.of(metric, steadied, self._is_present)
        residuals = self._residuals(metric, tangent)
        least, middle, most = residuals.terms.sum(axis=1) / max(1, len(self._is_known))
        if metric == ACCURACY:  # in which a skipped row counts as half right
            values = values + residuals.terms[1][~self._is_known].sum(0) / max(1, len(self._truth))
        noise = intervals.bootstrap(residuals, self._seed) * np.sqrt(self._unasked_share)
        if self._counted:  # which may be only a sample of the pool
            draws = np.random.RandomState(self._seed).randn(intervals.DRAWS, 1)
            noise += draws * np.sqrt(1 / self._counted - 1 / self._size) / 2

        if metric.positive is None:
            low = values + np.minimum(least - middle + np.quantile(noise[:, 0], 0.05, 1).min(0), 0)
            high = values + np.maximum(most - middle + np.quantile(noise[:, 2], 0.95, 1).max(0), 0)
            low, high = self._widened(metric, values, low, high)
        else:
            low, high = self.class_intervals(metric)
        lowest, highest = self._bounds(metric)
        values, low, high = np.clip(
            [values, np.minimum(low, values), np.maximum(high, values)], lowest, highest
        )
        values = np.where(self._has_estimate(metric) | (highest - lowest < 1e-12), values, np.nan)
        if metric.name == "precision" and metric.positive is not None:
            values[self.table.predicted[:, metric.positive] == 0] = np.nan

        spans = (residuals.terms[2] - residuals.terms[0])[~self._is_known] / max(
            1, len(self._truth)
        )
        skipped = self._predictions.T[~self._is_known]
        unknown = np.einsum("rab,ra->ab", skipped[:, :, None] != skipped[:, None], spans)
        low, high = np.where(np.isnan(values), np.nan, [low, high])
        draws = values + noise[1, 1]
        return MetricEstimates(values, low, high, draws, (unknown + unknown.T) / 2, tangent)

    def class_intervals(self, metric: Metric) -> tuple[np.ndarray, np.ndarray]:
        """Return the intervals of one class's precision, recall or F1."""
        own = metric.positive
        rest = self.table.plus(self._labelled, -1)
        is_predicted = self._predictions == own
        weights = self.answers.weights / max(1, len(self._truth))
        # Whether a skipped row is of the class is unknown, so its expected part may go either way.
        if_not, if_so = (
            ~self._is_known * weights * (end - self._expected[:, own]) for end in (0, 1)
        )

        def stratum(is_in: np.ndarray, share: np.ndarray, hits: np.ndarray) -> intervals.Stratum:
            size = intervals.effective_size(is_in * self._is_known * weights)
            return intervals.Stratum(share, hits, hits + is_in @ if_not, hits + is_in @ if_so, size)

        share = np.maximum(rest.predicted[:, own], 0)
        among_predicted = stratum(is_predicted, share, rest.right[:, own])
        others = np.maximum(self._unlabelled_share - share, 0)
        missed = stratum(~is_predicted, others, (rest.true - rest.right)[:, own])
        labelled = Confusion(*(part[:, own] for part in self._labelled))
        size = self._size if self._counted else 0
        return intervals.of_one_class(metric, labelled, among_predicted, missed, size, self._seed)

    @cached_property
    def _is_present(self) -> np.ndarray:
        """Mark the classes that have a label, or of which the pool should hold a row."""
        expected_rows = self._surrogate.true[0] * self._size
        return np.asarray((self._labels_of_class > 0) | (expected_rows >= 0.5))

    def _has_estimate(self, metric: Metric) -> bool:
        if metric.positive is None or not self._unasked_share:
            return bool(self._is_known.any())
        return bool(self._labels_of_class[metric.positive] >= FEWEST_OF_CLASS)

    def _bounds(self, metric: Metric) -> tuple[np.ndarray, np.ndarray]:
        """Return the metric if every unlabelled row were wrong, and if every one were right."""
        known = self._labelled
        predicted = self.table.predicted
        open_rows = np.maximum(predicted - known.predicted, 0)
        worst = Confusion(known.right, predicted, known.true + self._unlabelled_share - open_rows)
        best = Confusion(known.right + open_rows, predicted, known.true + open_rows)
        is_sure = self._labels_of_class > 0
        is_possible = is_sure | bool(self._unlabelled_share)
        highest = np.maximum(*(Tangent.of(metric, best, p).value for p in (is_sure, is_possible)))
        return Tangent.of(metric, worst, is_possible).value, highest

    def _widened(
        self, metric: Metric, values: np.ndarray, low: np.ndarray, high: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """In a macro average, a class with no label may have any value, or not occur at all."""
        if metric == ACCURACY or not self._unlabelled_share:
            return low, high
        is_labelled = self._labels_of_class > 0
        total = (self.table.by_class(metric) * is_labelled).sum(axis=1)
        open_classes = np.sum((self.table.predicted > 0) & ~is_labelled, axis=1)
        worst = total / len(is_labelled)
        best = (total + open_classes) / np.maximum(is_labelled.sum() + open_classes, 1)
        return low - np.maximum(values - worst, 0), high + np.maximum(best - values, 0)

    def _residuals(self, metric: Metric, tangent: Tangent) -> intervals.Residuals:
        weights = self.answers.weights[:, None]
        is_known = self._is_known[:, None]
        expected = tangent.worth(self._predictions, self._expected)
        observed = np.where(is_known, tangent.worth(self._predictions, self._truth), expected)
        least, most = (
            np.where(is_known, observed, end) for end in tangent.extremes(self._predictions)
        )
        if metric == ACCURACY:  # a skipped row is likely to be harder than the surrogate knows
            observed = (least + most) / 2
        # Labels that did not come, but might have: so rare errors are never taken to be absent.
        rng = np.random.RandomState(self._seed)
        again = rng.randint(max(1, len(weights)), size=intervals.IMAGINED * bool(len(weights)))
        others = _other_labels(self._expected[again], self._truth[again], metric.positive, rng)
        imagined = tangent.worth(self._predictions[:, again], np.eye(self.votes.classes)[others])
        return intervals.Residuals(
            (np.array([least, observed, most]) - expected) * weights,
            (imagined - expected[again]) * weights[again],
        )

    def _cross_fitted(self) -> tuple[np.ndarray, np.ndarray]:
        """Return probabilities for the pool, and for each answer from a fit without it."""
        rows, labels, *_ = self.answers
        votes = self.votes
        pool = votes.at(np.arange(self._counted))
        folds = np.arange(len(rows)) % FOLDS
        probabilities = np.zeros((self._counted, votes.classes))
        expected = np.zeros_like(self._truth)
        for fold in range(min(FOLDS, max(1, len(rows))) if self._counted else 0):
            is_used = self._is_known & (folds != fold)
            surrogate = Surrogate.fitted(votes.at(rows[is_used]), labels[is_used])
            share = np.mean(folds == fold) if len(rows) else 1
            probabilities += share * surrogate.probabilities(pool)
            expected[folds == fold] = surrogate.probabilities(votes.at(rows[folds == fold]))
        return probabilities, expected


def _nearest_possible(table: Confusion, share: float) -> Confusion:
    """Move a noisy table of some `share` of the rows to one that could be true.

    What is clipped from one class's right predictions goes to the others, so that accuracy stays
    unbiased. But no precision moves further for that than a clipped one did, or the noise of a
    large class would swamp a rare one.
    """
    predicted = np.maximum(table.predicted, 0)
    clipped = np.clip(table.right, 0, predicted)
    rates = np.abs(table.right - clipped) / np.where(predicted > 0, predicted, np.inf)
    room = rates.max(axis=1, keepdims=True) * predicted
    limits = np.maximum(clipped - room, 0), np.minimum(clipped + room, predicted)
    right = _moved_to(np.minimum(table.right.sum(axis=1), share), clipped, *limits)
    # A class can be missed only by the wrong predictions of other classes.
    wrong = np.maximum(share - right.sum(axis=1), 0)
    most = np.maximum(wrong[:, None] - (predicted - right), 0)
    missed = _moved_to(wrong, np.clip(table.true - table.right, 0, most), 0, most)
    return Confusion(right, predicted, right + missed)


def _moved_to(totals: np.ndarray, parts: np.ndarray, low: Any, high: np.ndarray) -> np.ndarray:
    """Move each row of parts toward one of its limits, until it has that total."""
    excess = totals[:, None] - parts.sum(axis=1, keepdims=True)
    movable = np.where(excess > 0, high - parts, parts - low)
    fraction = excess / np.maximum(movable.sum(axis=1, keepdims=True), 1e-300)
    return np.asarray(parts + movable * np.clip(fraction, -1, 1))


def _other_labels(
    probabilities: np.ndarray, truth: np.ndarray, positive: int | None, rng: np.random.RandomState
) -> np.ndarray:
    """Draw what each row might have been instead: a class that some model gave, or the positive."""
    odds = (probabilities + 1e-9) * (1 - truth) + 1e-300
    odds /= odds.sum(axis=1, keepdims=True)
    if positive is not None:
        odds[:, positive] += 1 - truth[:, positive]
    return np.asarray((odds / rng.exponential(size=odds.shape)).argmax(axis=1))
