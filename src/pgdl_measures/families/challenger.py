"""This project's own measure: the error on stand-ins for fresh examples. See docs/methods.md."""

from typing import Any, Tuple

import numpy as np

from ..estimation.edges import alignment_for
from ..estimation.stand_ins import POOL, blended
from ..probe import Probe
from ..registry import measure
from .robustness import output_margins

CLEAN_SAMPLES = 1000


@measure(signed=True)
def challenger(probe: Probe, *, samples: int = 7000) -> float:
    """Error on re-posed same-class blends that keep their class's variance, less training error."""
    probe.require_continuous()
    inputs, labels = probe.share(("stand-ins", samples), lambda: stand_ins(probe, samples))
    fresh = output_margins(probe.logits(inputs), labels) <= 0
    seen = output_margins(probe.sample_logits(CLEAN_SAMPLES), probe.sample(CLEAN_SAMPLES).y) <= 0
    return float(fresh.mean() - seen.mean())


def stand_ins(probe: Probe, count: int) -> Tuple[Any, np.ndarray]:
    return blended(*probe.sample(POOL), probe.rng("challenger"), count, alignment_for(probe))
