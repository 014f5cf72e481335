"""How far an estimate may be off, from what can be seen of its problem without test data.

The constants give a cover of about 90% on the proving ground's development sets.
"""

import numpy as np
from scipy import special

from pgdl.estimating.result import FOLDS, STAND_INS, MetricValue
from pgdl_measures.estimation.trial import PARENTS
from pgdl_measures.families.estimated_gap import (
    Accuracies,
    accuracy_by_drop,
    accuracy_by_soft_labels,
    gap_from,
)

Z = 1.645  # standard errors, for 90%
LEAST, OF_GAP, OF_DISAGREEMENT = 0.02, 0.1, 0.5
SMALL_CLASS = 15  # examples, below which a table or texts get no figure
IMAGES_LEAST, IMAGES_OF_GAP = 0.05, 0.12
# The share of its hits that a network keeps under a shift, if it hides no memory and if the most.
INDIFFERENT = 0.85, 0.95
HIDDEN_FROM, HIDDEN_OF_LEAD, MOST_HIDDEN = -0.2, 0.3, 0.09
FAR_AHEAD = 0.3  # of the kernel learner, by when a network is taken to know more than its examples
FOLDS_LEAST, FOLDS_OF_GAP = 0.01, 0.1
# Beyond the examples' noise: for the stand-ins' own error, and for the seed's choice of folds.
CLEAR_LEAD = {STAND_INS: 0.03, FOLDS: 0.01}


def stand_in_reach(found: Accuracies, classes: int, may_know_more: bool) -> tuple[float, float]:
    """Below the estimate and above it, for a table or texts.

    The stand-ins of a small class are all made of the same few examples, and so flatter a model.
    """
    by_soft_labels, gap = accuracy_by_soft_labels(found), gap_from(found)
    disagreement = 0 if by_soft_labels is None else abs(by_soft_labels - accuracy_by_drop(found))
    reach = LEAST + Z * _learners_noise(found) + OF_GAP * gap + OF_DISAGREEMENT * disagreement
    smallness = (SMALL_CLASS * classes / found.examples) ** 2
    return reach + gap * smallness, reach + gap * may_know_more


def hidden_memory(found: Accuracies, kept: float) -> float:
    """How much of its gap a network may hide, if it keeps that share of its hits under a shift.

    One that was taught to ignore shifts remembers its examples in their stand-ins too, the more so
    the closer it fits them. One that ignores them by its design hides nothing, and looks the same.
    """
    lead = found.training - (found.learner_left_out or 0)
    most = np.clip(HIDDEN_OF_LEAD * (lead - HIDDEN_FROM), 0, MOST_HIDDEN)
    return float(np.interp(kept, INDIFFERENT, (0, most)))


def image_reach(found: Accuracies) -> tuple[float, float]:
    """A network far ahead of the kernel learner, as a pretrained one is, may have little gap."""
    gap = gap_from(found)
    lead = np.clip((found.training - gap - (found.learner_left_out or 0)) / FAR_AHEAD, 0, 1)
    reach = IMAGES_LEAST + Z * _learners_noise(found) / 2
    return reach, reach + max(lead**2, IMAGES_OF_GAP) * gap


def folds_half_widths(
    gap: float, terms: np.ndarray, examples: float, classes: int
) -> tuple[float, float]:
    """Return how far the interval of a cross-validated metric extends below it and above it.

    A fold learns from fewer examples, which costs more for a large gap or small classes.
    """
    freedom = max(1, len(terms) - 1)  # which matters where the groups are few
    variance = np.square(terms).sum() * (1 + 1 / freedom) + 1 / examples**2  # never quite 0
    below = float(FOLDS_LEAST + special.stdtrit(freedom, 0.95) * np.sqrt(variance))
    return below, below + max(gap, 0) * max(FOLDS_OF_GAP, 1.5 * classes / examples)


def margin(best: MetricValue, other: MetricValue, evidence: str | None) -> float:
    """How far the interval of their difference reaches.

    Rows of one `evidence` share most of their error, so they part sooner than their intervals.
    """
    if evidence is None or best.terms.shape != other.terms.shape:
        return best.below + other.above
    # What one interval has beyond the other is an error that the two do not share.
    own = max(best.below - other.below, 0) + max(other.above - best.above, 0)
    noise = Z * np.linalg.norm(best.terms - other.terms)
    return float(noise + max(CLEAR_LEAD[evidence], own * (evidence == STAND_INS)))


def _learners_noise(found: Accuracies) -> float:
    known = found.learner_left_out or 0
    return float(np.sqrt(known * (1 - known) / min(found.examples, PARENTS)))
