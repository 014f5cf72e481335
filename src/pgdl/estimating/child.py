"""Refits run in a child process, in a folder of their own, so that the user's is left alone."""

import atexit
import contextlib
import os
import pickle
import sys
import tempfile
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import cloudpickle
import joblib
import numpy as np

from pgdl.estimating.isolation import Unfit
from pgdl.running.jobs import Job
from pgdl.running.pool import Pool
from pgdl.running.run import Execution, run
from pgdl.support.notes import remark
from pgdl_measures.plugins import is_library

IDLE_SECONDS = 30  # after which the child ends. Starting one takes longer than most refits


class _Child:
    """The pool of one worker that this process keeps for refits."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pool = Pool(workers=1)
        self._timer = threading.Timer(IDLE_SECONDS, self._end)
        atexit.register(self._pool.close)

    @contextlib.contextmanager
    def borrowed(self) -> Iterator[Pool]:
        with self._lock:
            self._timer.cancel()
            try:
                yield self._pool
            except BaseException:
                self._pool.close()  # which may still be in the middle of a fit
                raise
            self._timer = threading.Timer(IDLE_SECONDS, self._end)
            self._timer.daemon = True
            self._timer.start()

    def _end(self) -> None:
        with self._lock:
            self._pool.close()


@cache
def _child_of(_process: int) -> _Child:
    """A fork of this process inherits no worker, and so gets one of its own."""
    return _Child()


def map_in_child(function: Callable[[Any], Any], arguments: Sequence[Any], title: str) -> list[Any]:
    """Call a function on each argument in the child. Raises Unfit if any call fails."""
    from sklearn import get_config

    subject = partial(_unpacked, _packed(function), list(sys.path), get_config())
    seeds = np.random.randint(2**31, size=len(arguments))  # noqa: NPY002 - the caller has seeded it
    jobs = [
        Job(number, partial(_call, argument), subject, seed=int(seed))
        for number, (argument, seed) in enumerate(zip(arguments, seeds, strict=True))
    ]
    with _child_of(os.getpid()).borrowed() as pool:
        results = dict(run(jobs, Execution(pool), title))
    for result in results.values():
        if result.error:
            cause = " ".join(str(result.error).split()[:30]).rstrip(".")
            raise Unfit(f"fitting it again failed with {cause}")
        for note in result.notes:
            warnings.warn(note, stacklevel=1)
        for other in result.others:
            remark(str(other))
    return [results[job.name].value for job in jobs]


def _packed(function: Callable[[Any], Any]) -> bytes:
    """Pickle the user's own modules by value: the child may not find them, or not as they are."""
    known = cloudpickle.list_registry_pickle_by_value()
    own = [
        module
        for name, module in list(sys.modules.items())
        if name.split(".")[0] not in ("pgdl", "pgdl_measures", *known)
        and isinstance(file := getattr(module, "__dict__", {}).get("__file__"), str)
        and file.endswith(".py")
        and os.path.isabs(file)
        and "site-packages" not in file  # the quick test, for thousands of modules
        and not is_library(Path(file))
        and module.__name__ == name
    ]
    with contextlib.ExitStack() as stack:
        for module in own:
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            return bytes(cloudpickle.dumps(function))
        except Exception as error:  # an object can refuse in any way
            raise Unfit(f"it cannot be copied into another process ({error})") from None


def _unpacked(function: bytes, search_path: list[str], settings: dict[str, Any]) -> Any:
    from sklearn import set_config

    sys.path[:] = search_path
    set_config(**settings)
    return pickle.loads(function)


def _call(argument: Any, function: Callable[[Any], Any]) -> Any:
    # In threads, since joblib's processes each stay in the folder where they began.
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        joblib.parallel_config("threading"),
    ):
        _guard_writes().append(Path(folder).resolve())
        try:
            return function(argument)
        finally:
            _guard_writes().clear()


@cache
def _guard_writes() -> list[Path]:
    """In the child, stop Python from writing outside the folder in the returned list, if any.

    That protects the user's files from code whose paths cannot be seen beforehand.
    """
    allowed: list[Path] = []

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event != "open" or not allowed:
            return
        name, _, flags = arguments
        # Python and libraries make their scratch files exclusively, which can harm nothing.
        is_writing = flags & (os.O_WRONLY | os.O_RDWR) and not flags & os.O_EXCL
        if is_writing and not isinstance(name, int):
            path = Path(os.fsdecode(name)).resolve()
            if not (path.is_relative_to(allowed[0]) or path.is_char_device() or path.is_dir()):
                raise Unfit(f"a refit would write {path}")

    sys.addaudithook(hook)
    return allowed
