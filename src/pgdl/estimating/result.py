"""The two outcomes: an estimate whose interval holds, or a reason why there is none."""

from typing import NamedTuple

import numpy as np

from pgdl.contract.errors import PgdlError
from pgdl.metrics import Metric
from pgdl_measures import NotApplicable

SYNTHETIC = "stand-ins"  # the public name of that evidence
FOLDS = "cross-validation"
BY_LABELS = "About 50 labels of new examples would settle it: see pgdl.Audit, or --sheet."


class CannotTell(NotApplicable, PgdlError):
    def __init__(self, reason: str, cure: str = "") -> None:
        super().__init__(" ".join(filter(None, [f"no estimate: {reason}", cure, BY_LABELS])))


class MetricValue(NamedTuple):
    value: float
    below: float  # how far its 90% interval extends
    above: float
    # Each example's term in its error. Models of one evidence share their examples, so the noise
    # of a difference is that of the terms' differences.
    terms: np.ndarray


class Estimate(NamedTuple):
    metrics: dict[Metric, MetricValue]  # both accuracies, and any others that the evidence gives
    evidence: str
