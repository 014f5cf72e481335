"""The arrays-only core, against enumeration and scikit-learn."""

import itertools

import numpy as np
import pytest
from sklearn import metrics

from pgdl.audit import design
from pgdl.audit.decision import decide
from pgdl.audit.evidence import SKIPPED, Answers, Evidence
from pgdl.audit.surrogate import Surrogate, Votes
from pgdl.metrics import Metric


def problem(size, accuracies, classes=3, seed=0):
    rng = np.random.RandomState(seed)
    y = rng.randint(classes, size=size)
    wrong = [(y + rng.randint(1, classes, size)) % classes for _ in accuracies]
    guesses = np.where(rng.rand(len(wrong), size) < np.c_[accuracies], y, wrong)
    return Votes(guesses, classes), y


def evidence_of(votes, rows, labels, odds=None):
    size, odds = votes.predictions.shape[1], np.ones(len(rows)) if odds is None else odds
    return Evidence(votes, Answers(rows, labels, design.weights(odds, size)), size, size, 0)


def test_the_figure_is_unbiased_over_every_draw_however_wrong_the_belief(monkeypatch):
    votes, y = problem(5, [0.8, 0.4])
    monkeypatch.setattr(
        Surrogate, "probabilities", lambda _, votes: np.eye(3)[votes.predictions[1] - 1]
    )
    appeal, total = np.array([1.0, 9, 2, 4, 0.5]), 0
    for rows in map(np.array, itertools.permutations(range(5), 3)):
        chances = appeal[rows] / (appeal.sum() - np.cumsum(appeal[rows]) + appeal[rows])
        shares = evidence_of(votes, rows, y[rows], chances * [5, 4, 3]).unbiased
        total += chances.prod() * shares.right.sum(axis=1)
    assert total == pytest.approx((votes.predictions == y).mean(axis=1))


def test_rows_are_drawn_with_the_odds_that_are_recorded():
    rng, appeal = np.random.RandomState(0), np.array([1.0, 3, 6])
    draws = [design.drawn(appeal, 2, rng) for _ in range(4000)]
    assert np.bincount([rows[0] for rows, _ in draws]) / 4000 == pytest.approx(
        appeal / 10, abs=0.02
    )
    odds = next(odds for rows, odds in draws if rows.tolist() == [2, 0])
    assert odds == pytest.approx([3 * 0.6, 2 * 0.25])


@pytest.mark.parametrize("positive", [None, 1])
@pytest.mark.parametrize("name", ["precision", "recall", "f1"])
def test_with_every_label_a_metric_is_scikit_learns(name, positive):
    votes, y = problem(90, [0.9, 0.5])
    reading = evidence_of(votes, np.arange(90), y).estimates(Metric(name, positive))
    score, labels = getattr(metrics, f"{name}_score"), positive and [positive]
    expected = [score(y, each, labels=labels, average="macro") for each in votes.predictions]
    assert np.array(reading[:3]) == pytest.approx(np.array([expected] * 3))


def test_no_error_among_the_labels_is_not_taken_for_none_in_the_pool():
    y = np.arange(100_000) % 2
    answers = Answers(np.arange(50), y[:50], np.ones(50))
    low = Evidence(Votes(y[None], 2), answers, 0, 0, 0).estimates(Metric()).low
    assert low == pytest.approx([0.952], abs=0.01)  # between Jeffreys's 0.962 and the exact 0.942


def test_the_interval_spans_what_the_skipped_rows_could_be():
    y = np.arange(40) % 2
    labels = np.where(np.arange(40) < 10, SKIPPED, y)
    reading = evidence_of(Votes(y[None], 2), np.arange(40), labels).estimates(Metric())
    assert (reading.low, reading.high) == pytest.approx((0.75, 1))


def test_the_interval_covers_nine_in_ten():
    (votes, y), rng, held = problem(1000, [0.95, 0.9, 0.7]), np.random.RandomState(0), []
    truth, start = (votes.predictions == y).mean(axis=1), evidence_of(votes, y[:0], y[:0])
    appeal = design.acquisition_scores(start, start.estimates(Metric()))
    for _ in range(80):
        rows, odds = design.drawn(appeal, 60, rng)
        reading = evidence_of(votes, rows, y[rows], odds).estimates(Metric())
        held.append((reading.low <= truth) & (truth <= reading.high))
    assert np.mean(held) == pytest.approx(0.93, abs=0.05)


def test_cross_validation_breaks_a_tie_and_nothing_else():
    votes, y = problem(1000, [0.8, 0.8, 0.3])
    reading = evidence_of(votes, np.arange(60), y[:60]).estimates(Metric())
    picks = [decide(reading, 60, 940, np.array(cv)).pick for cv in ([2, 1, 3], [1, 2, 3])]
    assert picks == [0, 1]
