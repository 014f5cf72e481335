"""Noticing what would make a model's measures mislead."""

import contextlib
from typing import NamedTuple

import numpy as np

from pgdl.models.model import ACCURACY_SAMPLE, Model
from pgdl.models.preparation import Preparation
from pgdl.support.notes import Caveat, Doubt, Misread, note
from pgdl_measures import MeasureError, Probe
from pgdl_measures.backends.base import scaled_layer
from pgdl_measures.perturbations import mean_per_class

NEAR_CHANCE = 0.25  # of the way from predicting the commonest class to being right
FAR_APART = 0.05
UNEVEN = 3  # times as many in the commonest class as in the rarest
CHECKED = 500  # examples, on which a network's steadiness and scale are tried
UNSTEADY = 0.002  # of the logits' size
IMPLAUSIBLE_LOGIT = 200.0


class Health(NamedTuple):
    accuracy: float  # on the training set
    is_dead: bool = False  # whether it predicts one class for everything


UNKNOWN = Health(np.nan)  # of a model that could not be examined


def examine(
    model: Model, is_young: bool = False, is_for_measures: bool = False, expected: float = 1.0
) -> Health:
    """Note what would make its values mislead.

    A model that `is_young` has only begun to train, so it may well be near chance. One that
    reaches the `expected` training accuracy is not suspected of needing another scale for it.
    """
    predictions, y = model.training_predictions
    commonest = np.bincount(y).max() / len(y)
    accuracy = float(np.mean(predictions == y))
    is_near_chance = _is_near(accuracy, commonest) and _is_near(
        mean_per_class(predictions == y, y), 1 / len(set(y))
    )
    is_below_chance = accuracy <= commonest - FAR_APART
    if is_young and is_near_chance and not is_below_chance:
        return Health(accuracy)
    is_dead = is_constant = False
    probe = model.probe if model.takes_arrays else None
    is_unsteady = probe and _is_unsteady(probe, probe.sample(CHECKED).x)
    if is_unsteady:
        note(
            "its output for one example changes between calls or batches, so its measures would be "
            "noise. Turn off dropout or batch norm that runs in training mode. A function that "
            "wraps such a module also changes its statistics with every call.",
            Misread,
        )
    if commonest == 1:
        note("the training examples are all of one class.")
    elif np.ptp(predictions) == 0:
        is_dead = True
        is_constant = bool(probe and not np.ptp(probe.sample_logits(ACCURACY_SAMPLE), 0).any())
        note(
            f"dead or constant: it predicts class {predictions[0]} for every example.",
            Misread if is_constant and is_for_measures else UserWarning,
        )
    if commonest < 1 and not is_constant and is_near_chance:
        level = (
            "worse than always predicting the commonest class" if is_below_chance else "near chance"
        )
        note(
            f"training accuracy is {accuracy:.1%}, {level} ({commonest:.1%}). "
            "Check the scaling of the inputs and the order of the labels.",
            Doubt,
        )
    elif probe and not (is_dead or is_unsteady or probe.reads_words):
        is_prepared = model.preparation != Preparation(kind=model.preparation.kind)
        _examine_scale(probe, is_prepared, expected)
    return Health(accuracy, is_dead)


def note_imbalance(y: np.ndarray) -> None:
    """If the classes are so uneven that plain accuracy may neglect one."""
    sizes = np.unique(y, return_counts=True)[1]
    least, most = sizes.min(), sizes.max()
    if most >= max(UNEVEN * least, least + 5 * np.sqrt(most)):  # and not by the sample's luck
        note(
            f"the classes are uneven, from {least / len(y):.1%} to {most / len(y):.1%} of the "
            "examples, so the most accurate model may neglect the rare ones. To weigh all alike, "
            "go by estimated_balanced_accuracy (--balanced, or balanced=True).",
            Caveat,
        )


def _is_near(accuracy: float, chance: float) -> bool:
    return accuracy < chance + NEAR_CHANCE * (1 - chance)


def _is_unsteady(probe: Probe, x: np.ndarray) -> bool:
    # Batches of one size round alike, and here each example has a new place and new company.
    count = min(len(x) // 3, 16) or 1
    first, second = (
        probe.logits(x.take(at + np.arange(2 * count), 0, mode="wrap")) for at in (0, count)
    )
    change = np.abs(first[count:] - second[:count])
    return bool(change.mean() > UNSTEADY * np.abs(first).mean())


def _examine_scale(probe: Probe, is_prepared: bool, expected: float) -> None:
    """Large logits alone are no fault where the user has said how inputs are prepared."""
    x, y = probe.sample(CHECKED)
    logits = probe.sample_logits(CHECKED)
    # A ReLU network keeps much of its accuracy at the wrong scale, so that alone does not tell.
    with contextlib.suppress(MeasureError):  # token ids, hidden weights, or outputs that overflow
        probe.require_continuous()
        accuracy = np.mean(logits.argmax(axis=1) == y)
        spread = np.median(np.ptp(logits, 1))
        is_large = np.abs(x).max() > 2
        is_loud = is_large and spread > IMPLAUSIBLE_LOGIT and not is_prepared
        if is_loud or (is_large and x.min() >= 0 and accuracy < expected - FAR_APART):
            others = probe.logits(x / 255)
            how = "divided"
        elif np.abs(x).max() <= 1 and accuracy < expected - FAR_APART:
            # The first kernel stands in for the inputs, which must stay plausible.
            weights = scaled_layer(probe.weights(), probe.learned(), 0, 255)
            others = probe.logits(x, weights)
            how = "multiplied"
        else:
            return
        rescaled = np.mean(others.argmax(axis=1) == y)
        if rescaled - accuracy > (-FAR_APART if is_loud else FAR_APART):
            note(
                f"check the scaling: as given, the logits span {spread:.3g}, and with the inputs "
                f"{how} by 255 the accuracy is {rescaled:.1%}. Prepare them just as in training: "
                "--preprocess (preprocess=) can normalise them, and --divide-by rescale them.",
                Misread if rescaled - accuracy > FAR_APART or x.ndim == 4 else UserWarning,
            )
