"""What `pgdl compare --table` takes on a sweep of 12 hyperparameters and 3 measures."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

HPARAMS = [f"h{number}" for number in range(12)]


def write_sweep(path: Path, rows: int) -> None:
    rng = np.random.RandomState(0)
    table = pd.DataFrame({h: rng.randint(2 + at % 3, size=rows) for at, h in enumerate(HPARAMS)})
    table["gap"] = table.to_numpy() @ rng.rand(len(HPARAMS)) / 100 + rng.rand(rows) / 50
    for noise, name in enumerate(("winner", "second", "third"), 1):
        table[name] = table.gap + rng.randn(rows) * noise / 100
    table.to_csv(path, index=False)


def cost(path: Path) -> tuple[float, float]:
    """The processor's seconds, which other jobs hardly change, and the peak memory in GB."""
    command = [
        "compare",
        "--table",
        path,
        "--hparams",
        ",".join(HPARAMS),
        "--out",
        path.parent / "out",
    ]
    command += ["--measure", "*", "--no-cache"]
    environment = {**os.environ, "OMP_NUM_THREADS": "1"}
    child = subprocess.Popen(
        [sys.executable, "-m", "pgdl", *command], env=environment, stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e6


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="*", default=[1000, 10_000])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "sweep.csv")
        for rows in arguments.rows:
            write_sweep(path, rows)
            print("{:,} rows: {:.1f} s, {:.2f} GB".format(rows, *cost(path)), flush=True)
