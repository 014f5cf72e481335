"""One long-lived child process that runs jobs, and whose death costs a single job.

Run as a module, this file is the child: it reads pickled batches and writes pickled results.
"""

import contextlib
import ctypes
import faulthandler
import os
import pickle
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import IO, NamedTuple

from pgdl.contract.startup import start_tensorflow
from pgdl.running.devices import claim_gpu, find_device
from pgdl.running.jobs import Batch
from pgdl.running.machine import THREAD_VARIABLES
from pgdl.running.result import Result
from pgdl.support.notes import DeviceFailure, Failure


class WorkerSetup(NamedTuple):
    run: str  # the pool that owns the worker
    code: Path | None  # the copy of the kit that the child imports
    frameworks: Sequence[str]


class Worker:
    """The parent's handle on a child, which is started when needed and again after a crash."""

    def __init__(self, setup: WorkerSetup, threads: int) -> None:
        self.setup = setup
        self.threads = threads
        self._gpu = claim_gpu(find_device(*setup.frameworks).gpus)
        self._command = [sys.executable, "-P", "-m", __name__, str(threads), *setup.frameworks]
        self._environment = {**os.environ, **dict.fromkeys(THREAD_VARIABLES, str(threads))}
        if self._gpu:
            self._environment["CUDA_VISIBLE_DEVICES"] = self._gpu[0]
        if setup.code:
            folders = filter(None, [str(setup.code), os.environ.get("PYTHONPATH")])
            self._environment["PYTHONPATH"] = os.pathsep.join(folders)
        self._process: subprocess.Popen[bytes] | None = None
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115 - lives as long as the worker
        self._closed = False

    def run(self, batch: Batch, timeout: float | None) -> list[Result]:
        """Return the results of the batch's jobs, up to one that cost the child its life."""
        results: list[Result] = []
        timer = None
        start = time.perf_counter()
        try:
            process = self._started()
            assert process.stdin
            assert process.stdout
            self._log.truncate(0)
            start = time.perf_counter()
            if timeout:
                timer = threading.Timer(timeout, process.kill)
                timer.start()
            pickle.dump(pickle.dumps(batch), process.stdin)
            process.stdin.flush()
            while (result := pickle.load(process.stdout)) is not None:
                results.append(result)
            if results and results[-1].has(DeviceFailure):  # a CUDA context does not recover
                self._reap()
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):  # a pipe has closed
            seconds = time.perf_counter() - start
            status = self._reap()
            if self._closed:
                return []
            if timeout and timer and seconds >= timeout:
                failure = Failure(f"timed out after {timeout:g} s (--timeout)")
                results += [Result(error=failure) for _ in batch.jobs[len(results) :]]
            else:
                results.append(Result(error=self._crash_report(status), seconds=seconds))
        finally:
            if timer:
                timer.cancel()
        return results

    def close(self) -> None:
        self._closed = True
        self._reap()
        self._log.close()
        if self._gpu:
            self._gpu[1].release()

    def _started(self) -> "subprocess.Popen[bytes]":
        if self._closed:
            raise EOFError
        if self._process and self._process.poll() is None:
            return self._process
        # In a process group of its own, so that Ctrl-C reaches the parent alone.
        process = self._process = subprocess.Popen(
            self._command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=self._environment,
            process_group=0,
        )
        assert process.stdout
        pickle.load(process.stdout)  # it is ready, so start-up counts against no job
        return process

    def _reap(self) -> int:
        process = self._process
        if process is None:
            return 0
        if process.returncode is None:
            with contextlib.suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)  # with whatever the job started
        for pipe in filter(None, (process.stdin, process.stdout)):
            with contextlib.suppress(OSError):
                pipe.close()
        return process.wait()

    def _crash_report(self, status: int) -> Failure:
        if status == -signal.SIGKILL:
            cause = "was killed, most likely for running out of memory"
        elif status < 0:
            cause = f"crashed with {signal.Signals(-status).name}"
        else:
            cause = f"exited with status {status}"
        self._log.seek(0)
        printed = self._log.read().decode(errors="replace").split("\nExtension modules:")[0]
        failure = Failure(f"the worker {cause}")
        failure.details = f"{printed.strip()[:3000]}\n{failure}".strip()
        return failure


def _serve(threads: int, tensorflow: bool) -> None:
    # Keep the pipes private: jobs print to the log and read nothing.
    requests = os.fdopen(os.dup(0), "rb")
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    faulthandler.enable(all_threads=False)
    if sys.platform == "linux":  # die with the parent, even inside a call that holds the GIL
        pr_set_pdeathsig = 1
        ctypes.CDLL(None).prctl(pr_set_pdeathsig, signal.SIGKILL)
    batches: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests, batches), daemon=True).start()
    if tensorflow:
        start_tensorflow(threads)
    while True:
        _reply(None, replies)  # which says that it is ready
        for result in pickle.loads(batches.get()).results():
            _reply(result.portable(), replies)


def _reply(result: Result | None, replies: IO[bytes]) -> None:
    replies.write(pickle.dumps(result))
    replies.flush()


def _listen(requests: IO[bytes], batches: "queue.SimpleQueue[bytes]") -> None:
    try:
        while True:
            batches.put(pickle.load(requests))
    finally:  # the parent is gone
        os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    _serve(int(sys.argv[1]), "tensorflow" in sys.argv)
