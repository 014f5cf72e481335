"""The one function that runs jobs, and the settings that say where."""

import contextlib
import os
import tempfile
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from pathlib import Path
from typing import Any, NamedTuple

from pgdl.running.cache import Cache, Snapshot, cache_folder, limit_in_bytes
from pgdl.running.code import kit_sources
from pgdl.running.jobs import Batch, Job, blocked
from pgdl.running.pool import Pool
from pgdl.running.reads import reads
from pgdl.running.result import CODE_FOLDER, Result
from pgdl.support import kit
from pgdl.support.progress import Progress


class Execution(NamedTuple):
    """Where jobs run and what is kept of them. By default, here and nothing."""

    pool: Pool = Pool(workers=0)
    cache: Cache = Cache()
    progress: Progress = Progress()
    code_folder: Path | None = None  # for copies of users' code, where every worker can see it


class RunSettings(NamedTuple):
    """The flags that every command with workers takes."""

    workers: int | None = None
    timeout: float | None = None
    scheduler: str | None = None
    is_cached: bool = True

    @contextlib.contextmanager
    def execution(
        self, out: Path | None = None, frameworks: Sequence[str] = ("tensorflow",)
    ) -> Iterator[Execution]:
        """`out` is a folder that the machines of a cluster share."""
        limit = limit_in_bytes()
        reads.clear()
        # With no workers, a bar would draw over the debugger's prompt.
        progress = Progress(has_bars=self.workers != 0)
        sources = kit_sources()
        cache = Cache(
            cache_folder() if self.is_cached else None,
            code=[sources.digest, kit.versions(), os.environ.get("NVIDIA_TF32_OVERRIDE") == "1"],
            watched=[Snapshot.of(*sources.paths)] if self.workers == 0 else [],
        )
        shared = (out or Path()).resolve() if self.scheduler else None
        with tempfile.TemporaryDirectory(prefix=CODE_FOLDER, dir=shared) as folder:
            code = sources.copier(Path(folder))
            with Pool(self.workers, self.timeout, self.scheduler, None, code, frameworks) as pool:
                try:
                    yield Execution(pool, cache, progress, Path(folder))
                except KeyboardInterrupt:
                    advice = "run the same command again to go on." if cache.folder else ""
                    progress.say("stopped", [advice or "nothing was kept."])
                    raise
                finally:
                    cache.shrink_to(limit)


def run(jobs: Sequence[Job], execution: Execution, title: str) -> Iterator[tuple[Any, Result]]:
    """Yield each job's name and result: first the cached ones, then the others as they finish.

    A job comes after those that it needs. If one of them fails, its error becomes the job's.
    """
    pool, cache, progress, _ = execution
    entries = {job.name: cache.entry(job.key) for job in jobs}
    known: dict[Hashable, Result] = {}
    waiting: dict[Hashable, list[Job]] = {}  # by subject
    running: dict[Future[list[Result]], list[Job]] = {}
    unfinished = Counter(map(_subject, jobs))

    def finish(job: Job, result: Result) -> tuple[Hashable, Result]:
        known[job.name] = result
        unfinished[_subject(job)] -= 1
        if not unfinished[_subject(job)]:
            advance()
        return job.name, result

    with progress.bar(title, len(unfinished)) as advance:
        for job in jobs:
            is_here = job.key and not job.key.received and all(n in known for n in job.needs)
            result = blocked(job, known) or (entries[job.name].get() if is_here else None)
            if result and result.is_final:
                yield finish(job, result)
            else:
                waiting.setdefault(_subject(job), []).append(job)
        if waiting:
            progress.say("device", pool.start(len(waiting)))
        while waiting or running:
            while len(running) < pool.size and (ready := _take_ready(waiting, known)):
                needed = {n: known[n] for job in ready for n in job.needs if n in known}
                batch = Batch([(job, entries[job.name]) for job in ready], needed)
                running[pool.submit(batch)] = ready
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                sent = running.pop(future)
                results = pool.results(future, len(sent))
                for job, result in zip(sent, results, strict=False):
                    if pool.scheduler and job.key and not job.key.received:
                        entries[job.name].put(result)  # the worker's cache may not be this one
                    yield finish(job, result)
                if left := sent[len(results) :]:  # their worker had to be replaced
                    waiting[_subject(left[0])] = left + waiting.get(_subject(left[0]), [])


def _subject(job: Job) -> Hashable:
    return job.subject or job.name


def _take_ready(waiting: dict[Hashable, list[Job]], known: dict[Hashable, Result]) -> list[Job]:
    """Remove and return the jobs that can run now, of the first subject that has any."""
    for subject, jobs in waiting.items():
        ready: dict[Hashable, Job] = {}
        for job in jobs:
            if all(name in known or name in ready for name in job.needs):
                ready[job.name] = job
        if ready:
            waiting[subject] = [job for job in jobs if job.name not in ready]
            if not waiting[subject]:
                del waiting[subject]
            return list(ready.values())
    return []
