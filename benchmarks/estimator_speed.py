"""What a call of an Estimator costs, against a bare pass over the same inputs."""

import argparse
import resource
import statistics
import time
import warnings
from collections.abc import Callable

import numpy as np

import pgdl
from pgdl.contract.startup import start_tensorflow
from pgdl_measures.families.estimated_gap import SAMPLES

EXAMPLES = 1000


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=7)
    parser.add_argument("--calls", type=int, default=500, help="for the memory")
    arguments = parser.parse_args()
    start_tensorflow()
    import keras
    import tensorflow as tf

    def network(*layers: keras.Layer) -> keras.Model:
        h = inputs = keras.Input(x.shape[1:])
        for layer in (*layers, keras.layers.Flatten(), keras.layers.Dense(10, "softmax")):
            h = layer(h)
        return keras.Model(inputs, h)

    warnings.simplefilter("ignore")
    x = np.random.RandomState(0).rand(EXAMPLES, 28, 28, 1).astype(np.float32)
    estimator = pgdl.Estimator((x, np.arange(EXAMPLES) % 10))
    model = network(*(keras.layers.Conv2D(n, 3, 2, activation="relu") for n in (32, 64, 64)))
    # The synthetic examples, half as many made from those, and the training examples.
    inputs, run = np.resize(x, (SAMPLES * 3 // 2 + EXAMPLES, *x.shape[1:])), tf.function(model)

    def bare() -> None:
        for start in range(0, len(inputs), 500):
            run(inputs[start : start + 500]).numpy()

    first, _ = seconds(lambda: estimator(model)), bare()
    pairs = [(seconds(lambda: estimator(model)), seconds(bare)) for _ in range(arguments.runs)]
    print(f"first call {first / statistics.median(b for _, b in pairs):.1f} bare passes")
    print(f"later calls {statistics.median(a / b for a, b in pairs):.2f} bare passes")
    model = network()
    for call in range(1, arguments.calls + 1):
        estimator(model)
        if call in (20, arguments.calls):
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
            print(f"peak memory after {call} calls: {peak} MB")
