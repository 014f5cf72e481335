"""Time an audit of 100 models on a million rows of 10 classes."""

import argparse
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
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10**6)
    size = parser.parse_args().rows
    warnings.simplefilter("ignore")
    rng = np.random.RandomState(0)
    y = rng.randint(10, size=size).astype(np.int8)
    predictions = {
        model: np.where(rng.rand(len(y)) < 0.8, y, np.roll(y, 1 + model)) for model in range(100)
    }
    audit, start = timed(pgdl.Audit.from_predictions, predictions)
    rounds = []
    for _ in range(8):
        rows, asking = timed(audit.ask, 25)
        rounds.append([asking, timed(audit.tell, rows, y[rows])[1], timed(audit.table)[1]])
    print(f"reading the predictions: {start:.1f} s")
    for name, seconds in zip(("ask", "tell", "table"), np.max(rounds, axis=0), strict=True):
        print(f"{name}: at most {seconds:.3f} s, or {seconds / start:.2%} of that")
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB")
