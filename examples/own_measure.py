"""Write a measure, and score it on a sample task beside the contest's winner.

To enter it in a contest: pgdl pack --plugin examples/own_measure.py --measure noise_error
"""

from pathlib import Path

import numpy as np

import pgdl
from pgdl_measures import Probe, measure


@measure
def noise_error(probe: Probe, *, scale: float = 0.5, samples: int = 1000) -> float:
    """Error rate on training examples with Gaussian noise added."""
    x, y = probe.sample(samples)
    noisy = x + scale * x.std() * probe.rng("noise").randn(*x.shape)
    return float(np.mean(probe.logits(noisy).argmax(axis=1) != y))


if __name__ == "__main__":
    task = pgdl.load_task(Path(__file__).parents[1] / "sample_data/input_data/digits_dense")
    measures = ["noise_error", "dbi * noise_error(scale=1)", "winner"]
    grid = list(task.hparams)
    table = pgdl.evaluate(task.models, task.data, measures).join([task.gaps, task.hparams])
    for name in measures:
        score = pgdl.cmi(table, name, "gap", grid)
        tau = pgdl.kendall(table, name, "gap")
        print(f"{name:28} score {score:5.2f}   tau {tau:5.2f}")
    print(f"One random measure in twenty scores over {pgdl.chance(table, 'gap', grid):.2f}.")
