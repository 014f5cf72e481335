"""Real worker processes: crashes, kills and a cluster."""

import functools
import os
import signal
import socket
import subprocess
import sys
from unittest import mock

import pytest
from helpers import fake_gpus, pgdl, read, wait_for, write_entry

from pgdl.running.jobs import Job
from pgdl.running.machine import Cores, core_count, core_shares
from pgdl.running.pool import Pool
from pgdl.running.run import Execution, run

pytestmark = pytest.mark.slow

# Notes each call as a file named <model>-<process>, and waits at model 5 while `hold` exists.
WATCHED = """\
open(os.path.join(HERE, f"calls/{n:.0f}-{os.getpid()}"), "w").close()
while n == 5 and os.path.exists(os.path.join(HERE, "hold")):
    time.sleep(0.05)
return n + Probe(model, dataset).sample(9).x.sum() / 100
"""


def is_running(process_id):
    state = subprocess.run(
        ["ps", "-o", "stat=", "-p", str(process_id)], capture_output=True, check=False
    )
    return state.stdout.strip()[:1] not in (b"", b"Z")


@pytest.fixture
def watched(root, here):
    """The command for a watched run, and the predictions of one that was left alone."""
    (here / "calls").mkdir()
    header = f"from pgdl_measures import Probe\nHERE = {str(here)!r}"
    command = [
        "score",
        str(root),
        "--submission",
        str(write_entry(here / "entry", WATCHED, header)),
    ]
    assert pgdl(*command, "--workers", 0, "--out", "alone", "--no-cache").code == 0
    for call in here.glob("calls/*"):
        call.unlink()
    (here / "hold").touch()
    return command, read(here / "alone/tiny.predict")


@pytest.fixture
def spawn():
    started = []

    def start(*arguments):
        # A test run in a shell's background would hand down an ignored Ctrl-C.
        heed = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
        started.append(subprocess.Popen([sys.executable, "-m", *arguments], preexec_fn=heed))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


def caller(here, model):
    return int(wait_for(lambda: list(here.glob(f"calls/{model}-*")))[0].name.split("-")[1])


def test_each_kind_of_failure_costs_one_model(root, here):
    body = """\
if n == 1: raise KeyError("my own bug")
if n == 2: os.abort()
if n == 3: os.kill(os.getpid(), 9)
if n == 4: time.sleep(999)
if n == 5: raise SystemExit(0)
print("noise", flush=True)
return n
"""
    entry = write_entry(here / "entry", body)
    run = pgdl("score", root, "--submission", entry, "--workers", 2, "--timeout", 5)
    assert run.code == 1
    assert list(read(here / "out/tiny.predict").values()) == [0, None, None, None, None, None, 6, 7]
    for words in ("KeyError: 'my own bug'", "entry/complexity.py", "SIGABRT", "out of memory"):
        assert words in run.text
    assert "tiny/model_4: timed out after 5 s" in run.text


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_run_resumes_and_leaves_no_worker(watched, spawn, here, stop):
    command, expected = watched
    run = spawn("pgdl", *command, "--workers", "1")
    worker = caller(here, 5)
    run.send_signal(stop)
    assert run.wait(60) != 0
    wait_for(lambda: not is_running(worker), seconds=20)
    assert not list(here.glob("out/scores.*"))

    (here / "hold").unlink()
    assert pgdl(*command, "--workers", 2 if stop == signal.SIGKILL else 0).code == 0
    assert sorted(call.name[0] for call in here.glob("calls/*")) == list("012345567")
    assert read(here / "out/tiny.predict") == expected
    assert read(here / "out/scores.json") == read(here / "alone/scores.json")


def test_a_dask_cluster_that_loses_a_worker_gives_the_same_values(watched, spawn, here):
    pytest.importorskip("distributed")
    command, expected = watched
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    address, dask = f"tcp://127.0.0.1:{port}", "distributed.cli.dask_"
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    spawn(dask + "scheduler", "--port", port, *local)
    workers = [
        spawn(dask + "worker", address, "--nthreads", "1", "--no-nanny", *local) for _ in "ab"
    ]
    run = spawn("pgdl", *command, "--scheduler", address)

    parent = int(subprocess.check_output(["ps", "-o", "ppid=", "-p", str(caller(here, 5))]))
    (busy,) = [worker for worker in workers if worker.pid == parent]
    busy.kill()
    (here / "hold").unlink()
    assert run.wait(120) == 0
    assert read(here / "out/tiny.predict") == expected
    children = {int(call.name.split("-")[1]) for call in here.glob("calls/*")}
    wait_for(lambda: not any(map(is_running, children)), seconds=20)


def test_cores_are_shared_among_the_jobs_that_run_on_them():
    whole, half = frozenset(range(16)), frozenset(range(8))
    cores = {
        **dict.fromkeys("ab", Cores("one", whole)),
        **{"c": Cores("two", half), "d": Cores("two", whole - half), "e": Cores("three", half)},
    }
    shares = core_shares(cores, {"a": 1, "b": 3, "c": 1, "d": 2, "e": 20})
    assert shares == {"a": 4, "b": 4, "c": 8, "d": 4, "e": 1}


@pytest.mark.parametrize("workers", [1, 2])
def test_dask_workers_on_one_machine_share_its_gpus_and_cores(here, monkeypatch, workers):
    distributed = pytest.importorskip("distributed")
    fake_gpus(here.parent / f"{here.name}-tools", monkeypatch, ["A", "B"])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "71,72")
    monkeypatch.setattr("pgdl.running.machine.thread_limit", lambda: None)  # the nanny sets one
    script = f"touch {here}/$PPID; until [ $(ls {here} | wc -l) = {workers} ]; do sleep 0.1; done"
    script += "; echo $CUDA_VISIBLE_DEVICES $OMP_NUM_THREADS $OPENBLAS_NUM_THREADS $MKL_NUM_THREADS"
    job = functools.partial(subprocess.check_output, script, shell=True, text=True)
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        mock.patch.dict(os.environ),  # which a nanny changes
        distributed.LocalCluster(n_workers=workers, **local) as cluster,
        Pool(timeout=60, scheduler=cluster.scheduler_address, frameworks=["torch"]) as pool,
    ):
        results = run([Job(number, job) for number in range(workers)], Execution(pool), "")
        found = sorted(result.value.split() for _, result in results)
    share = str(max(1, core_count() // workers))
    assert found == [[gpu, share, share, share] for gpu in ("71", "72")[:workers]]
