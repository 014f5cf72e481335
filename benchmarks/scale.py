"""How time and memory grow with the models, the training set and the workers. Needs Linux."""

import argparse
import itertools
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from pgdl.contract.cmi import Grid
from pgdl.contract.startup import start_tensorflow
from pgdl.contract.tasks import find_tasks
from pgdl.measuring.measures import measure_jobs
from pgdl.measuring.subjects import CHECK
from pgdl.measuring.task_models import models_of
from pgdl.running.cache import Key
from pgdl.running.code import Plugins
from pgdl.running.jobs import Job
from pgdl.running.pool import Pool
from pgdl.running.run import Execution, run

keras_pool = partial(Pool, frameworks=["tensorflow"])


def timed(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def measure(pool: Pool, task: Path, models: range, text: str = "winner") -> None:
    subjects = models_of(*find_tasks(task))[models.start : models.stop]
    # The networks are untrained, so they would fail the real check of their accuracy.
    checks = [subject.job(CHECK, bool, Key(CHECK)) for subject in subjects]
    jobs = checks + measure_jobs(subjects, [text], Plugins([]), checked_with=0)
    for _, result in run(jobs, Execution(pool), text):
        if result.error:
            sys.exit(result.reason())


def gigabytes(pool: Pool, field: str) -> float:
    """A field of the status of a pool's only worker."""
    ((_, status),) = run([Job(field, Path("/proc/self/status").read_text)], Execution(pool), field)
    return int(status.value.split(field + ":")[1].split()[0]) / 1e6


def models(scratch: Path) -> None:
    task = write_task(scratch, "small", 500, 5000)
    with keras_pool(1) as pool:
        measure(pool, task, range(1))
        total = first = timed(partial(measure, pool, task, range(50)))
        print(f"50 models: {first:.1f} s, {gigabytes(pool, 'VmRSS'):.2f} GB")
        for start, end in ((50, 250), (250, 500)):
            total += timed(partial(measure, pool, task, range(start, end)))
            print(
                f"{end} models: {total / first:.2f} times that, {gigabytes(pool, 'VmRSS'):.2f} GB"
            )


def workers(scratch: Path) -> None:
    task = write_task(scratch, "small", 12, 5000)
    with keras_pool(1, threads=1) as one, keras_pool(2, threads=1) as two:
        turns = [
            [timed(partial(measure, p, task, range(12))) for p in (one, two)] for _ in range(4)
        ]
    print(f"a second worker: {statistics.median(a / b for a, b in turns[1:]):.2f} times as quick")


def examples(scratch: Path) -> None:
    for count in (50_000, 500_000):
        task = write_task(scratch / str(count), "largest", 1, count)
        with keras_pool(1) as pool:
            measure(
                pool, task, range(1), "dbi(samples=120) * mixup(samples=100) + margin(samples=100)"
            )
            print(f"19 M weights, {count:,} images: {gigabytes(pool, 'VmHWM'):.2f} GB at the peak")


def scorer(_: Path) -> None:
    for levels in ((3, 2, 1, 2, 2, 2, 2), (2,) * 10):
        cells = np.array(list(itertools.product(*map(range, levels))))
        gaps, values = np.random.default_rng(0).random((2, len(cells)))
        hparams = {str(i): column for i, column in enumerate(cells.T)}
        seconds = timed(lambda: Grid(gaps, hparams).score(values))  # noqa: B023
        print(f"scoring {len(cells):,} models: {seconds:.3f} s")


def start(_: Path) -> None:
    ask = partial(subprocess.check_output, [sys.executable, "-m", "pgdl", "--help"])
    print(f"pgdl --help: {statistics.median(timed(ask) for _ in range(9)):.2f} s")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (start, scorer, workers, models, examples)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="*", default=parts, choices=parts)
    chosen = parser.parse_args().only
    start_tensorflow()
    from networks import write_task

    for name in chosen:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder))
