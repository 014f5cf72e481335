"""What `winner` reads where its authors' program gives no value: a seeded sample.

That is so for data with no stored order, and where no minibatch holds enough of any class.
"""

from typing import List, Tuple

import numpy as np

from ..errors import NotApplicable
from ..examples import Sample
from ..perturbations import same_class_pairs
from ..probe import Probe

MOST_PAIRS = 5000
FEWEST_EXAMPLES = 1000


def can_cluster(y: np.ndarray) -> bool:
    """Return whether these labels have a Davies-Bouldin index: two classes, and two of one."""
    return 1 < len(set(y)) < len(y)


def clustering_batches(probe: Probe, count: int, size: int) -> List[Sample]:
    """Split a sample into minibatches, or take all of it if it is smaller than one."""
    x, y = probe.sample(count * size)
    size = min(size, len(y))
    parts = [slice(start, start + size) for start in range(0, len(y) - size + 1, size)]
    batches = [Sample(x[rows], y[rows]) for rows in parts if can_cluster(y[rows])]
    if not batches:
        raise NotApplicable(f"it needs two classes, and two examples of one, in {size} examples.")
    return batches


def mixup_sample(probe: Probe, per_class: int) -> Tuple[np.ndarray, np.ndarray]:
    """Return a sample's inputs, and a row (label, 0, first, second) for each same-class pair."""
    x, y = probe.sample(max(per_class * probe.classes, FEWEST_EXAMPLES))
    pairs = same_class_pairs(y, probe.rng("winner"), MOST_PAIRS)
    return x, np.c_[y[pairs[:, 0]], np.zeros(len(pairs), int), pairs]
