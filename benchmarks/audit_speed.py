"""Time an audit of 100 models on 100,000 unlabelled examples of 10 classes."""

import resource
import time
import warnings
from typing import Any

import numpy as np

import pgdl


def timed(call: Any, *arguments: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return call(*arguments), time.perf_counter() - start


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    rng = np.random.RandomState(0)
    centres, y = rng.randn(10, 8), rng.randint(10, size=100_500)
    x = np.float32(centres[y] + rng.randn(len(y), 8))
    guessed = centres + 0.1 * rng.randn(100, 10, 8)
    models = [lambda x, c=each: x @ c.T - np.square(c).sum(axis=1) / 2 for each in guessed]
    audit, start = timed(lambda: pgdl.Audit(models, (x[:500], y[:500]), unlabelled=x[500:]))
    rounds = []
    for _ in range(8):
        rows, asking = timed(audit.ask, 25)
        rounds.append([asking, timed(audit.tell, rows, y[500:][rows])[1], timed(audit.table)[1]])
    print(f"running the models: {start:.1f} s")
    for name, seconds in zip(("ask", "tell", "table"), np.max(rounds, axis=0), strict=True):
        print(f"{name}: at most {seconds:.3f} s, or {seconds / start:.2%} of that")
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB")
