"""The margin signature of Jiang et al. (2018): five statistics at each of four layers.

pgdl compare --plugin examples/margin_signature.py --measure signature --fit 'signature.*'
"""

import numpy as np

from pgdl_measures import Probe, measure

STATISTICS = ("lower_fence", "q1", "median", "q3", "upper_fence")


@measure
def signature(probe: Probe, *, samples: int = 1000) -> dict:
    """Describe the normalised margins at the input and at three evenly spaced hidden layers."""
    x, y = probe.sample(samples)
    hidden = [at for at, layer in enumerate(probe.layers) if layer.has_kernel][:-1] or ["input"]
    first = hidden[0]
    middle = hidden[len(hidden) // 2]
    last = hidden[-1]
    values = {}
    for name, layer in {"input": "input", "first": first, "middle": middle, "last": last}.items():
        margins, gradient_norms, variances = probe.margins(x, y, layer)
        is_kept = (margins > 0) & (gradient_norms > 0)  # the paper leaves out the errors
        distances = margins[is_kept] / gradient_norms[is_kept] / np.sqrt(variances.sum())
        q1, median, q3 = np.percentile(distances, [25, 50, 75])
        lower = max(q1 - 1.5 * (q3 - q1), distances.min())
        upper = min(q3 + 1.5 * (q3 - q1), distances.max())
        for statistic, value in zip(STATISTICS, (lower, q1, median, q3, upper), strict=True):
            # A wider margin predicts a smaller gap, and the paper's regression is of logarithms.
            values[f"{name}_{statistic}"] = -np.log(value)
    return values
