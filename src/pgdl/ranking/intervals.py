"""How far an estimate may be off, from what can be seen of its problem without test data.

The constants give a cover of just over 90% on the proving ground's development sets.
"""

import numpy as np
from scipy import special

from pgdl_measures.exam import PARENTS
from pgdl_measures.families.estimated_gap import (
    Accuracies,
    accuracy_by_drop,
    accuracy_by_teacher,
    gap_from,
)

Z = 1.645  # standard errors, for 90%
ON_IMAGES = 0.077, 0.086
WIDE = 0.25  # the least reach of an estimate that is unreliable
LEAST, OF_GAP, OF_DISAGREEMENT = 0.02, 0.1, 0.5
OF_GAP_IF_PRETRAINED = 0.5
FOLDS_LEAST, FOLDS_OF_GAP = 0.01, 0.1


def stand_in_reach(
    found: Accuracies, is_of_words: bool, may_know_more: bool
) -> tuple[float, float]:
    """Below the estimate, and above it."""
    by_teacher, known = accuracy_by_teacher(found), found.yardstick_left_out
    if known is None or (by_teacher is None and not is_of_words):
        return ON_IMAGES
    gap = gap_from(found._replace(wrong_labels=0))
    disagreement = 0 if by_teacher is None else abs(by_teacher - accuracy_by_drop(found))
    noise = np.sqrt(known * (1 - known) / min(found.examples, PARENTS))  # of the yardstick's figure
    reach = LEAST + Z * noise + OF_GAP * gap + OF_DISAGREEMENT * disagreement
    reach /= 1 - found.wrong_labels * found.classes / max(1, found.classes - 1)
    return reach, reach + OF_GAP_IF_PRETRAINED * gap * may_know_more


def folds_reach(
    accuracy: float, training: float, terms: np.ndarray, examples: int
) -> tuple[float, float]:
    """A fold learns from fewer examples, which costs more where the gap is large."""
    freedom = max(1, terms.shape[1] - 1)  # which matters where the groups are few
    variance = np.square(terms[0]).sum() * (1 + 1 / freedom) + 1 / examples**2  # never quite 0
    reach = float(FOLDS_LEAST + special.stdtrit(freedom, 0.95) * np.sqrt(variance))
    return reach, reach + FOLDS_OF_GAP * max(training - accuracy, 0)


def error_terms(hits: np.ndarray, y: np.ndarray, groups: np.ndarray | None = None) -> np.ndarray:
    """For the plain and the balanced accuracy: terms whose squares sum to its variance."""
    _, members, sizes = np.unique(y, return_inverse=True, return_counts=True)
    plain = (hits - hits.mean()) / len(y)
    balanced = (hits - (np.bincount(members, hits) / sizes)[members]) / sizes[members] / len(sizes)
    return np.array([t if groups is None else np.bincount(groups, t) for t in (plain, balanced)])
