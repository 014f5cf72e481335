"""How time and memory grow with the models, the training set and the workers. Needs Linux."""

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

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


def models(scratch: Path, is_tiny: bool) -> None:
    step = 1 if is_tiny else 50
    task = write_task(scratch, "small", 10 * step, 100 * step)
    with keras_pool(1) as pool:
        measure(pool, task, range(1))
        total = first = timed(partial(measure, pool, task, range(step)))
        print(f"{step} models: {first:.1f} s, {gigabytes(pool, 'VmRSS'):.2f} GB")
        for start, end in ((step, 5 * step), (5 * step, 10 * step)):
            total += timed(partial(measure, pool, task, range(start, end)))
            print(
                f"{end} models: {total / first:.2f} times that, {gigabytes(pool, 'VmRSS'):.2f} GB"
            )


def workers(scratch: Path, is_tiny: bool) -> None:
    count = 2 if is_tiny else 12
    task = write_task(scratch, "small", count, 100 if is_tiny else 5000)
    with keras_pool(1, threads=1) as one, keras_pool(2, threads=1) as two:
        turns = [
            [timed(partial(measure, p, task, range(count))) for p in (one, two)] for _ in range(4)
        ]
    print(f"a second worker: {statistics.median(a / b for a, b in turns[1:]):.2f} times as quick")


def examples(scratch: Path, is_tiny: bool) -> None:
    network = "small" if is_tiny else "largest"
    for count in [100] if is_tiny else [50_000, 500_000]:
        task = write_task(scratch / str(count), network, 1, count)
        with keras_pool(1) as pool:
            measure(
                pool, task, range(1), "dbi(samples=120) * mixup(samples=100) + margin(samples=100)"
            )
            peak = gigabytes(pool, "VmHWM")
            print(f"the {network} network, {count:,} images: {peak:.2f} GB at the peak")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (workers, models, examples)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="*", default=parts, choices=parts)
    parser.add_argument("--tiny", action="store_true", help="only see that it runs")
    arguments = parser.parse_args()
    start_tensorflow()
    from networks import write_task

    for name in arguments.only:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder), arguments.tiny)
