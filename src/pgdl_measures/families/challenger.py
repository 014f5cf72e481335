"""This project's own measure: the error on synthetic examples. See docs/methods.md."""

from typing import Any, Tuple

import numpy as np

from ..estimation.edges import alignment_for
from ..estimation.synthetic import POOL, mixed_examples
from ..probe import Probe
from ..registry import measure
from .robustness import output_margins

CLEAN_SAMPLES = 1000


@measure(signed=True)
def challenger(probe: Probe, *, samples: int = 7000) -> float:
    """Compute the error on synthetic examples, less the error on the training set.

    Each is a mixup of two aligned examples of one class, scaled to keep the class's covariance.

    Parameters
    ----------
    samples : int
        The number of synthetic examples.

    Returns
    -------
    float
        A larger value predicts a larger generalization gap.

    References
    ----------
    This project; see docs/methods.md.

    Examples
    --------
    >>> task = pgdl.load_task("sample_data/input_data/fashion_vgg")
    >>> table = pgdl.evaluate(task.models["model_6"], task.data, "challenger(samples=1000)")
    >>> print(f"{table.iloc[0, 0]:.3g}")
    0.22
    """
    probe.require_continuous()
    inputs, labels = probe.share(("synthetic", samples), lambda: synthetic_examples(probe, samples))
    fresh = output_margins(probe.logits(inputs), labels) <= 0
    seen = output_margins(probe.sample_logits(CLEAN_SAMPLES), probe.sample(CLEAN_SAMPLES).y) <= 0
    return float(fresh.mean() - seen.mean())


def synthetic_examples(probe: Probe, count: int) -> Tuple[Any, np.ndarray]:
    return mixed_examples(*probe.sample(POOL), probe.rng("challenger"), count, alignment_for(probe))
