"""A job, and how a worker runs those that share a subject."""

import contextlib
import functools
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from pgdl.running.cache import CacheEntry, Key
from pgdl.running.reads import reads
from pgdl.running.result import Result, attempt
from pgdl.support.notes import DeviceFailure
from pgdl.support.randomness import seeded


class Job(NamedTuple):
    """A picklable function, which gets its subject and then the values of the jobs it needs."""

    name: Any  # hashable, and its own among the jobs of a run
    function: Callable[..., Any]
    subject: Callable[[], Any] | None = None  # loads it, once for all the jobs that share it
    key: Key | None = None  # without one, the result is never cached
    needs: Sequence[Hashable] = ()
    seed: int = 0  # of the global random streams, for users' code
    is_timed: bool = True  # whether the pool's timeout applies


class Batch(NamedTuple):
    """Jobs that one worker runs in turn, on one load of their subject."""

    jobs: Sequence[tuple[Job, CacheEntry]]
    known: Mapping[Hashable, Result]  # the results that they need from elsewhere

    def results(self) -> Iterator[Result]:
        known = dict(self.known)
        load = functools.cache(lambda subject: subject())
        for job, entry in self.jobs:
            result = known[job.name] = blocked(job, known) or _run(job, entry, load, known)
            yield result
            if result.has(DeviceFailure):  # the others need a new process
                return


def blocked(job: Job, known: Mapping[Hashable, Result]) -> Result | None:
    """Return the job's result if one that it needs has left it nothing to work on."""
    obstacles = (known[name].obstacle() for name in job.needs if name in known)
    return next((Result(error=obstacle) for obstacle in obstacles if obstacle), None)


def _run(
    job: Job, entry: CacheEntry, load: Callable[[Any], Any], known: Mapping[Hashable, Result]
) -> Result:
    def call(function: Callable[..., Any], *more: Any, **options: Any) -> Result:
        def on_subject() -> Any:
            subject = [load(job.subject)] if job.subject else []
            return function(*subject, *more, **options)

        with seeded(job.seed):
            return attempt(on_subject)

    loading = Result()
    if entry.path and job.key and job.key.received:
        loading = call(job.key.received)
        entry = CacheEntry() if loading.error else entry.extended(loading.value)
        loading.error = None  # the job itself will meet it, if it matters
    result = entry.get()
    while result is None or not result.is_final:
        earlier = result
        checkpoint = {"checkpoint": earlier.value} if earlier else {}
        with reads.watching() if entry.path else contextlib.nullcontext():
            result = call(job.function, *(known[name].value for name in job.needs), **checkpoint)
        result.reads = dict(reads.stamps)
        result.seconds += earlier.seconds if earlier else 0
        result.add_notes(loading)
        entry.put(result)
    return result
