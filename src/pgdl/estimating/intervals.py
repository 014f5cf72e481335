"""How far an estimate may be off, from what can be seen of its problem without test data.

The constants give a coverage of about 90% on the benchmark suite's development sets.
"""

import numpy as np
from scipy import special

from pgdl.estimating.result import FOLDS, SYNTHETIC, MetricValue
from pgdl_measures.estimation.trial import PARENTS
from pgdl_measures.families.estimated_gap import (
    Accuracies,
    accuracy_by_drop,
    accuracy_by_soft_labels,
    gap_from,
)

Z = 1.645  # standard errors, for 90%
# Each WIDTH is a half-width.
LEAST_WIDTH = 0.02
WIDTH_PER_GAP = 0.1
WIDTH_PER_DISAGREEMENT = 0.5
SMALL_CLASS = 15  # examples, below which a table or texts get no estimate
IMAGES_LEAST_WIDTH = 0.05
IMAGES_WIDTH_PER_GAP = 0.12
# The share of its hits that a network keeps under a shift, if it hides no overfitting, or the most.
INDIFFERENT = 0.85, 0.95
HIDDEN_FROM = -0.2  # the lead over the reference model, from which overfitting may be hidden
HIDDEN_PER_LEAD = 0.3
MOST_HIDDEN = 0.09
FAR_AHEAD = 0.3  # of the reference model, by when a network is taken to know more than its examples
FOLDS_LEAST_WIDTH = 0.01
FOLDS_WIDTH_PER_GAP = 0.1
# Beyond sampling noise: for the synthetic examples' own bias, and for the seed's choice of folds.
CLEAR_LEAD = {SYNTHETIC: 0.03, FOLDS: 0.01}


def synthetic_half_widths(
    accuracies: Accuracies, classes: int, may_know_more: bool
) -> tuple[float, float]:
    """Return how far the interval for a table or texts extends below the estimate and above it.

    The synthetic examples of a small class all come from a few parents, which biases it upward.
    """
    by_soft_labels = accuracy_by_soft_labels(accuracies)
    gap = gap_from(accuracies)
    disagreement = (
        0 if by_soft_labels is None else abs(by_soft_labels - accuracy_by_drop(accuracies))
    )
    half_width = (
        LEAST_WIDTH
        + Z * _reference_noise(accuracies)
        + WIDTH_PER_GAP * gap
        + WIDTH_PER_DISAGREEMENT * disagreement
    )
    smallness = (SMALL_CLASS * classes / accuracies.examples) ** 2
    return half_width + gap * smallness, half_width + gap * may_know_more


def hidden_overfitting(accuracies: Accuracies, kept: float) -> float:
    """Return the gap that a network may hide, if it keeps that share of its hits under a shift.

    One that was trained on shifted images has also memorized their synthetic versions, the more so
    the closer it fits them. One that ignores shifts by its design hides nothing, and looks the
    same.
    """
    lead = accuracies.training - (accuracies.reference_left_out or 0)
    most = np.clip(HIDDEN_PER_LEAD * (lead - HIDDEN_FROM), 0, MOST_HIDDEN)
    return float(np.interp(kept, INDIFFERENT, (0, most)))


def image_half_widths(accuracies: Accuracies) -> tuple[float, float]:
    """Return how far the interval for images extends below the estimate and above it.

    A network far ahead of the reference model, as a pretrained one is, may have little gap.
    """
    gap = gap_from(accuracies)
    lead = np.clip(
        (accuracies.training - gap - (accuracies.reference_left_out or 0)) / FAR_AHEAD, 0, 1
    )
    half_width = IMAGES_LEAST_WIDTH + Z * _reference_noise(accuracies) / 2
    return half_width, half_width + max(lead**2, IMAGES_WIDTH_PER_GAP) * gap


def folds_half_widths(
    gap: float, terms: np.ndarray, examples: float, classes: int
) -> tuple[float, float]:
    """Return how far the interval of a cross-validated metric extends below it and above it.

    A fold learns from fewer examples, which costs more for a large gap or small classes.
    """
    freedom = max(1, len(terms) - 1)  # which matters where the groups are few
    variance = np.square(terms).sum() * (1 + 1 / freedom) + 1 / examples**2  # never quite 0
    below = float(FOLDS_LEAST_WIDTH + special.stdtrit(freedom, 0.95) * np.sqrt(variance))
    return below, below + max(gap, 0) * max(FOLDS_WIDTH_PER_GAP, 1.5 * classes / examples)


def margin(best: MetricValue, other: MetricValue, evidence: str | None) -> float:
    """How far the interval of their difference reaches.

    Rows of one `evidence` share most of their error, so they part sooner than their intervals.
    """
    if evidence is None or best.terms.shape != other.terms.shape:
        return best.below + other.above
    # What one interval has beyond the other is an error that the two do not share.
    own = max(best.below - other.below, 0) + max(other.above - best.above, 0)
    noise = Z * np.linalg.norm(best.terms - other.terms)
    return float(noise + max(CLEAR_LEAD[evidence], own * (evidence == SYNTHETIC)))


def _reference_noise(accuracies: Accuracies) -> float:
    known = accuracies.reference_left_out or 0
    return float(np.sqrt(known * (1 - known) / min(accuracies.examples, PARENTS)))
