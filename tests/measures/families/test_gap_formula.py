"""Each step from a record of accuracies to the estimated gap, worked by hand."""

import numpy as np
import pytest

from pgdl_measures.estimation.trial import Generation, SoftLabels, Trial
from pgdl_measures.families.estimated_gap import (
    Accuracies,
    accuracies_on,
    accuracy_by_soft_labels,
    gap_from,
)

# It errs on 0.21 of its training set, which with the floor is the learner's rate: its fit is 0.
LOOSE = Accuracies(0.79, 0.69, reference_left_out=0.8, reference_synthetic=0.8, examples=1000)
BY_HEART = LOOSE._replace(training=1.0, synthetic=0.9)


@pytest.mark.parametrize(
    ("found", "gap"),
    [
        (Accuracies(0.9, 0.7), 0.2),  # with no learner, the drop as it is
        (Accuracies(0.7, 0.9), 0),  # and never less than none
        (LOOSE, 0.1),
        (LOOSE._replace(further_drop=0.04), 0.06),  # a further drop is dislike
        (BY_HEART._replace(further_drop=0.04), 0.1),  # unless there was memory left to break
        (BY_HEART._replace(further_drop=0.04, examples=8000), 0.08),  # half as like the learner
        (BY_HEART._replace(reference_synthetic=0.59), 0.05),  # twice as hard: 0.42 against 0.21
        (BY_HEART._replace(reference_synthetic=0.85), 0.15),  # 5 points of memory survive
        # At half of the reference model's accuracy on them, half of its 40 points count.
        (BY_HEART._replace(synthetic=0.3, reference_left_out=0.2, reference_synthetic=0.6), 0.9),
        (LOOSE._replace(reference_synthetic=0.85), 0.1),  # but only in a model that has some
    ],
)
def test_the_drop(found, gap):
    assert gap_from(found) == pytest.approx(gap)


@pytest.mark.parametrize(("examples", "gap"), [(200, 0.1), (300, 0.16), (1000, 0.22), (4000, 0.16)])
def test_the_teacher_counts_for_most_if_it_has_had_the_models_examples_and_enough(examples, gap):
    # By the drop the accuracy is 0.9, and by the teacher 0.82 - 0.08 = 0.74.
    found = BY_HEART._replace(soft_left_out=0.82, probability_lost=0.08, examples=examples)
    assert gap_from(found) == pytest.approx(gap)


def test_the_learners_dislike_counts_for_the_examples_that_it_has_not_seen():
    found = LOOSE._replace(soft_left_out=0.75, further_drop=0.02, reference_shift_loss=0.06)
    # With half of them unseen the dislike is 0.04, so the drop gives 0.73, and the teacher 0.75.
    assert gap_from(found._replace(examples=4000)) == pytest.approx(0.79 - (0.73 + 0.02 * 3 / 8))


def test_the_record_is_read_off_the_guesses():
    y = np.array([0, 0, 0, 1])
    by_class = np.array([1, 0.6]), np.array([0.9, 0.5]), np.array([0.8, 0.4])
    soft = SoftLabels(np.array([0.9, 0.7]), np.array([[0.9, 0.1], [0.3, 0.7]]))
    trial = Trial(y, [Generation(None, y), Generation(None, y[:2])], by_class, soft)
    guesses = [np.array(each) for each in ([0, 0, 0, 0], [0, 0, 1, 1], [0, 1])]
    expected = Accuracies(0.75, 0.75, 0.375, 0.9, 0.8, 0.2, 0.85, 0.2, (0.7 - 0.3) / 2, 9)
    assert accuracies_on(trial, guesses, 9) == pytest.approx(expected)
    # The second stand-in gains 0.3 of class 0's 1.2, and loses 0.7 of class 1's 0.8.
    even = Accuracies(0.5, 5 / 6, 0.25, 0.8, 0.7, 0.2, 0.8, 0.2, (0.7 / 0.8 - 0.3 / 1.2) / 2, 9)
    assert accuracies_on(trial, guesses, 9, balanced=True) == pytest.approx(even)


def test_less_is_given_away_where_the_soft_labels_are_unsure():
    found = BY_HEART._replace(soft_left_out=0.91, probability_lost=0.2, soft_doubt=0.39)
    # The stand-ins are four times as hard, which halves the 0.2, and 0.039 is excused.
    assert accuracy_by_soft_labels(found) == pytest.approx(0.91 - 0.1 + 0.039)
