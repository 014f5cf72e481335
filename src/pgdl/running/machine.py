"""Sharing a machine's cores among the workers that run on it."""

import os
import socket
from collections.abc import Mapping
from typing import NamedTuple

THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "TF_NUM_INTRAOP_THREADS",
)
MOST_WORKERS = 8
BYTES_FOR_A_WORKER = 2**32


class Cores(NamedTuple):
    """Those that a process may use."""

    machine: str
    numbers: frozenset[int]


def own_cores() -> Cores:
    has_affinity = hasattr(os, "sched_getaffinity")
    numbers = os.sched_getaffinity(0) if has_affinity else range(os.cpu_count() or 1)
    return Cores(socket.gethostname(), frozenset(numbers))


def core_count() -> int:
    return len(own_cores().numbers)


def core_shares(cores: Mapping[str, Cores], jobs: Mapping[str, int]) -> dict[str, int]:
    """For each Dask worker, its cores over the number of jobs that run on them at once."""

    def share(own: Cores) -> int:
        near = (w for w, c in cores.items() if c.machine == own.machine and c.numbers & own.numbers)
        return max(1, len(own.numbers) // max(1, sum(jobs.get(worker, 0) for worker in near)))

    return {worker: share(own) for worker, own in cores.items()}


def default_workers() -> int:
    """Return the number of workers without a GPU: one for each core that has enough memory."""
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return max(1, min(core_count(), memory // BYTES_FOR_A_WORKER, MOST_WORKERS))


def thread_limit() -> int | None:
    """Return the lowest limit on a process's threads that the user has set, if any."""
    settings = (os.environ.get(name, "").split(",")[0].strip() for name in THREAD_VARIABLES)
    return min((int(text) for text in settings if text.isdecimal() and int(text)), default=None)


def threads_for_each(workers: int) -> int:
    share = max(1, core_count() // workers)
    return min(share, thread_limit() or share)
