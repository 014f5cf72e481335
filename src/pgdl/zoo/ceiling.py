"""How much a task can say about a measure."""

import numpy as np

from pgdl.contract.reference import Reference


def ceiling(reference: Reference, test_size: int) -> float:
    """The mean score, from 0 to 100, of the gap blurred by a test set's sampling noise.

    The noise is drawn apart for each model. Models that share a test set also share some of
    their errors, so this is on the cautious side.
    """
    grid = reference.grid()
    accuracy = reference.test_accuracy
    deviation = np.sqrt(accuracy * (1 - accuracy) / test_size)
    noise = np.random.RandomState(0).normal(0, deviation, (grid.draws(), len(accuracy)))
    return float(100 * grid.scores(grid.gaps + noise).mean())
