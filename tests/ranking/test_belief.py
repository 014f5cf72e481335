"""The statistics of an audit, against sums worked by hand and simulations with a known truth."""

import itertools

import numpy as np
import pytest

from pgdl.ranking import belief
from pgdl.ranking.belief import Answers, Belief, Opinion, Reading

NONE = belief.NO_ANSWERS


def world(accuracies, size=2000, classes=4, shared=0.0, seed=0):
    """Labels, and guesses that err alone, and on a share of the examples all together."""
    rng = np.random.RandomState(seed)
    y = rng.randint(classes, size=size)
    agreed = np.where(rng.rand(size) < shared, (y + 1) % classes, y)
    wrong = (agreed + rng.randint(1, classes, (len(accuracies), size))) % classes
    return y, np.where(rng.rand(*wrong.shape) < np.array(accuracies)[:, None], agreed, wrong)


def believed(guesses, claimed, classes=4, balanced=False, seed=0):
    claimed = np.array(claimed)
    opinion = Opinion(np.full((guesses.shape[1], classes), 1 / classes), np.nan)
    chances = belief.first_chances(guesses, claimed, opinion)
    known = Reading(claimed, claimed, np.full(len(claimed), 0.03))
    return Belief(guesses, chances, known, balanced, seed)


def asked(found, y, count, rng):
    rows, odds = belief.drawn(found.appeal(found.draws(NONE)), count, rng)
    return Answers(rows, y[rows], odds)


def test_the_odds_are_each_draws_chance_over_the_average_of_those_left():
    rng, appeal = np.random.RandomState(0), np.array([1.0, 2, 5])
    draws = [belief.drawn(appeal, 2, rng) for _ in range(4000)]
    firsts = np.bincount([places[0] for places, _ in draws]) / 4000
    assert firsts == pytest.approx([1 / 8, 2 / 8, 5 / 8], abs=0.02)
    odds = next(odds for places, odds in draws if list(places) == [2, 0])
    assert odds == pytest.approx([5 / 8 * 3, 1 / 3 * 2])


def test_the_corrected_accuracy_has_no_bias_over_every_possible_draw():
    y, guesses = np.array([0, 1, 1, 0, 1]), np.array([[0, 1, 0, 1, 1], [0, 0, 0, 0, 0]])
    found, appeal, mean = believed(guesses, [0.9, 0.9], 2), np.array([1.0, 1, 4, 2, 0.5]), 0
    for rows in map(np.array, itertools.permutations(range(5), 3)):
        chances = appeal[rows] / (appeal.sum() - np.cumsum(appeal[rows]) + appeal[rows])
        mean += chances.prod() * found._by_labels(Answers(rows, y[rows], chances * [5, 4, 3]))[0]
    assert mean == pytest.approx([3 / 5, 2 / 5], abs=1e-6)


def test_every_example_may_be_asked_and_those_that_part_the_rivals_more_often():
    _, guesses = world([0.9, 0.9])
    found = believed(guesses, [0.9, 0.9])
    appeal, differ = found.appeal(found.draws(NONE)), guesses[0] != guesses[1]
    assert appeal.mean() == pytest.approx(1)
    assert appeal.min() >= belief.EVEN
    assert appeal[differ].min() > appeal[~differ].max()


@pytest.mark.parametrize(
    ("accuracies", "shared"),
    [([0.9], 0.1), ([0.97, 0.95, 0.9], 0.2), ([0.97, 0.95, 0.9], 0.07), ([0.8, 0.8, 0.7], 0)],
)
def test_the_interval_holds_although_the_training_set_and_all_the_votes_are_wrong(
    accuracies, shared
):
    covered, widths = [], []
    for seed in range(60):
        y, guesses = world(accuracies, shared=shared, seed=seed)
        found = believed(guesses, np.minimum(np.add(accuracies, 0.08), 0.99), seed=seed)
        answers, truth = asked(found, y, 60, np.random.RandomState(seed)), (guesses == y).mean(1)
        low, high = found.interval(answers, found.draws(answers))
        covered.append(np.mean((low <= truth) & (truth <= high)))
        widths.append(high - low)
    assert np.mean(covered) > 0.85
    assert np.mean(widths) < 0.4


def test_labels_find_the_better_model_that_three_with_one_weakness_outvote():
    y, (good, weak) = world([0.9, 0.8])
    guesses = np.array([good, weak, weak, weak])
    found = believed(guesses, [0.85] * 4)
    assert found.draws(NONE).mean(axis=0).argmax() != 0
    draws = found.draws(asked(found, y, 150, np.random.RandomState(0)))
    assert np.mean(draws.argmax(axis=1) == 0) > 0.9


def test_with_every_label_the_balanced_accuracy_is_the_mean_of_the_classes():
    rng = np.random.RandomState(0)
    y = (rng.rand(4000) < 0.1) * 1
    guesses = np.array([np.zeros_like(y), *(np.where(rng.rand(3, 4000) < 0.85, y, 1 - y))])
    everything = Answers(np.arange(4000), y, np.ones(4000))
    recalls = np.mean([(guesses == y)[:, y == label].mean(axis=1) for label in (0, 1)], axis=0)
    for balanced, truth in ((False, (guesses == y).mean(axis=1)), (True, recalls)):
        found = believed(guesses, truth + 0.04, 2, balanced)
        assert found.draws(everything).mean(axis=0) == pytest.approx(truth, abs=0.012)


def test_halving_an_interval_takes_about_four_times_the_labels():
    y, guesses = world([0.8], size=20_000)
    found, answers = believed(guesses, [0.8]), Answers(np.arange(100), y[:100], np.ones(100))
    reach = 1.645 * np.sqrt(0.8 * 0.2 / 100)
    assert found.labels_to_narrow(answers, 0, reach / 2, left=1000) in (300, 400)
    assert found.labels_to_narrow(answers, 0, reach / 2, left=200) is None
