"""Where jobs run: here, on local workers or on a Dask cluster, isolated alike on the last two."""

import contextlib
import threading
import uuid
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from pgdl.contract.errors import PgdlError
from pgdl.contract.startup import start_tensorflow
from pgdl.running import machine
from pgdl.running.devices import find_device
from pgdl.running.jobs import Batch
from pgdl.running.result import Result
from pgdl.running.worker import Worker, WorkerSetup
from pgdl.support.notes import Failure


@dataclass
class Pool:
    """Nothing is started before the first job, so a run that is all cached starts nothing."""

    workers: int | None = None
    timeout: float | None = None  # for each batch
    scheduler: str | None = None
    threads: int | None = None  # for each worker; by default its share of the cores
    code: Callable[[], Path] | None = None  # gives a copy of the kit for the workers to import
    frameworks: Sequence[str] = ()  # those that the jobs use: "tensorflow" or "torch"
    device: str | None = None  # known once the pool has started
    _run: str = field(default_factory=lambda: uuid.uuid4().hex)
    _executor: Executor | None = None
    _client: Any = None
    _cores: dict[str, machine.Cores] = field(default_factory=dict)  # of each Dask worker

    def __post_init__(self) -> None:
        if self.workers == 0 and (self.timeout or self.scheduler):
            raise PgdlError(
                "--workers 0 runs in this process: leave out --timeout and --scheduler."
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """End the workers. Later jobs get new ones."""
        if self._client:
            with contextlib.suppress(OSError):
                self._client.run(_close_workers, self._run, on_error="ignore")
            self._client.close()
        elif self._executor:
            self._executor.shutdown(wait=False, cancel_futures=True)
            _close_workers(self._run)
        self._executor = self._client = None
        self._run = uuid.uuid4().hex

    @property
    def size(self) -> int:
        """The number of batches to have under way."""
        if self._client:
            return max(2, 2 * sum(self._client.nthreads().values()))
        return self.workers or 1

    def start(self, batches: int) -> list[str]:
        """Start workers for so many batches, side by side. The first time, describe the device."""
        news = []
        if self.frameworks and self.device is None:
            is_remote = self.scheduler is not None
            self.device = "Dask's workers" if is_remote else find_device(*self.frameworks).text
            news.append(self.device)
        if self.workers == 0:
            if "tensorflow" in self.frameworks:
                start_tensorflow(self.threads or machine.thread_limit() or 0)
        elif self.scheduler and not self._executor:
            self._client = _connect(self.scheduler)
            self._executor = self._client.get_executor(pure=False)
        elif not self._executor:
            gpus = find_device(*self.frameworks).gpus
            self.workers = self.workers or len(gpus) or machine.default_workers()
            self.threads = self.threads or machine.threads_for_each(self.workers)
            self._executor = ThreadPoolExecutor(self.workers)
            for _ in range(min(batches, self.workers)):
                self.submit(Batch([], {}))
        return news

    def submit(self, batch: Batch) -> Future[list[Result]]:
        if not self._executor:
            future: Future[list[Result]] = Future()
            future.set_result(list(batch.results()))
            return future
        timeout = self.timeout if any(job.is_timed for job, _ in batch.jobs) else None
        setup = WorkerSetup(self._run, self.code() if self.code else None, self.frameworks)
        threads = self.threads or self._dask_threads()
        return self._executor.submit(_run_isolated, batch, timeout, setup, threads)

    @staticmethod
    def results(future: Future[list[Result]], count: int) -> list[Result]:
        """Return the results of a finished batch of so many jobs."""
        try:
            return future.result()
        except Exception as error:  # the cluster gave the batch up, or went away
            failure = Failure(f"the job was lost: {type(error).__name__}: {error}")
            return [Result(error=failure) for _ in range(count)]

    def _dask_threads(self) -> dict[str, int]:
        jobs = self._client.nthreads()
        if jobs.keys() != self._cores.keys():
            self._cores = self._client.run(machine.own_cores, on_error="ignore")
        limit = machine.thread_limit()  # this process's, since Dask's nanny sets each worker's to 1
        shares = machine.core_shares(self._cores, jobs)
        return {address: min(share, limit or share) for address, share in shares.items()}


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise PgdlError('--scheduler needs Dask: run `pip install ".[cluster]"`.') from None
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise PgdlError(f"{address}: no Dask scheduler answers there ({error}).") from None
    if not client.nthreads():
        warnings.warn(f"{address} has no workers yet; waiting for some to join.", stacklevel=1)
    return client


# Each thread of an executor, ours or Dask's, drives one child process for one run.
_workers: dict[int, Worker] = {}


def _run_isolated(
    batch: Batch, timeout: float | None, setup: WorkerSetup, threads: int | dict[str, int]
) -> list[Result]:
    """`threads` is the child's share of the cores, or that of each Dask worker's children."""
    if isinstance(threads, dict):
        from distributed import get_worker

        host = get_worker()  # one that has only just joined is not among the shares yet
        threads = threads.get(host.address) or max(1, machine.core_count() // host.state.nthreads)
    thread = threading.get_ident()
    if thread in _workers and (_workers[thread].setup, _workers[thread].threads) != (
        setup,
        threads,
    ):
        _workers.pop(thread).close()
    if thread not in _workers:
        _workers[thread] = Worker(setup, threads)
    return _workers[thread].run(batch, timeout)


def _close_workers(run: str) -> None:
    for thread, worker in list(_workers.items()):
        if worker.setup.run == run:
            worker.close()
            del _workers[thread]
