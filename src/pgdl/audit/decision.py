"""Which model to use, and whether more labels could still change that."""

from typing import NamedTuple

import numpy as np

from pgdl.audit.evidence import MetricEstimates

POINT = 0.01  # by which another model must be better, to matter
# Above 90%, since whoever looks after every batch gets several tries at a lucky one.
SETTLING_CONFIDENCE = 0.95
FEWEST_TO_SETTLE = 50  # labels
STEPS = (25, 50, 100, 200, 300, 500, 1000, 2000, 5000, 10_000)


class Decision(NamedTuple):
    pick: int
    leader: int  # by the labels alone
    margins: np.ndarray  # how far the 90% interval of each one's distance from the leader reaches
    is_tied: np.ndarray
    probabilities: np.ndarray  # of being the best
    confidence: float  # the probability that no other is over a point better than the leader
    is_settled: bool
    more: (
        int | None
    )  # labels that should settle it, or else halve the interval, if the pool has them


def decide(
    reading: MetricEstimates, count: int, left: float, expected: np.ndarray | None = None
) -> Decision:
    """`count` labels have come, and `left` more can. What was `expected` only breaks a tie."""
    values, draws = (np.nan_to_num(array, nan=-1) for array in (reading.values, reading.draws))
    leader = int(np.lexsort([draws.mean(axis=0), values])[-1])
    leads = draws - draws[:, [leader]] + reading.unknown[leader]
    behind = values[leader] - values
    margins = np.maximum(np.quantile(leads, 0.95, axis=0) + behind, 0)
    is_tied = (behind <= margins + 1e-12) & (values >= 0)
    is_best = draws >= draws.max(axis=1, keepdims=True) - 1e-12
    probabilities = (is_best / is_best.sum(axis=1, keepdims=True)).mean(axis=0)

    def confidence(more: int) -> float:
        shrunk = leads.mean(axis=0) + (leads - leads.mean(axis=0)) * _narrowing(count, more, left)
        return float(np.mean(shrunk.max(axis=1) <= POINT))

    is_settled = (
        values[leader] >= 0
        and confidence(0) >= SETTLING_CONFIDENCE
        and (count >= FEWEST_TO_SETTLE or not left)
    )
    steps = [step for step in STEPS if step < left] + ([int(left)] if 0 < left < np.inf else [])
    if is_settled:
        enough = (step for step in steps if _narrowing(count, step, left) <= 0.55)
    else:
        enough = (
            step
            for step in steps
            if confidence(step) >= SETTLING_CONFIDENCE
            and count + step >= min(FEWEST_TO_SETTLE, count + left)
        )
    pick = leader
    if not is_settled and expected is not None and np.isfinite(expected[is_tied]).all():
        pick = int(np.lexsort([values, np.where(is_tied, expected, -1)])[-1])
    return Decision(
        pick, leader, margins, is_tied, probabilities, confidence(0), is_settled, next(enough, None)
    )


def _narrowing(count: int, more: int, left: float) -> float:
    """What becomes of a standard error."""
    return float(np.sqrt(count / (count + more) * (1 - more / left))) if more else 1.0
