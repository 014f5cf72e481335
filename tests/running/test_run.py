"""The runner and the cache, on jobs that need no framework."""

import os
import random
from functools import partial
from pathlib import Path

import pytest
from helpers import pgdl

from pgdl.running.cache import Cache, Key, Snapshot, cache_folder
from pgdl.running.jobs import Job
from pgdl.running.machine import threads_for_each
from pgdl.running.pool import Pool
from pgdl.running.result import Result
from pgdl.running.run import Execution, run


def results_of(jobs, **settings):
    return dict(run(jobs, Execution(**settings), "test"))


def test_a_subject_is_loaded_once_and_a_failure_costs_only_the_jobs_that_need_it():
    loads = []

    def load():
        loads.append(1)
        return 10

    results = results_of(
        [
            Job("shared", lambda: 3),
            Job("broken", lambda: 1 / 0),
            Job("plain", lambda ten: ten, load),
            Job(
                "sum",
                lambda ten, three, plain: ten + three + plain,
                load,
                needs=["shared", "plain"],
            ),
            Job("lost", lambda ten, _: ten, load, needs=["broken"]),
        ]
    )
    assert (results["plain"].value, results["sum"].value) == (10, 23)
    assert str(results["lost"].error) == "ZeroDivisionError: division by zero"
    assert loads == [1]


def test_a_job_goes_on_from_its_last_checkpoint(tmp_path):
    calls = []

    def count_to_four(stop_at, checkpoint=0):
        calls.append(checkpoint)
        if checkpoint == stop_at:
            raise OSError("stopped")
        return Result(checkpoint + 1, is_final=checkpoint == 3, seconds=1)

    for stop_at in (2, None):
        job = Job("count", partial(count_to_four, stop_at), key=Key("count"))
        result = results_of([job], cache=Cache(tmp_path))["count"]
    assert (result.value, result.seconds) == (4, 4)
    assert calls == [0, 1, 2, 2, 3]


def test_any_damage_to_an_entry_is_a_miss(tmp_path):
    cache, rng = Cache(tmp_path), random.Random(0)
    assert cache.remember("key", lambda: 0.125) == cache.remember("key", lambda: None) == 0.125
    (path,) = tmp_path.iterdir()
    for number in range(40):
        content = bytearray(path.read_bytes())
        position = rng.randrange(len(content))
        content[position] ^= 1 << rng.randrange(8)
        path.write_bytes(content if number % 2 else content[:position])
        assert cache.remember("key", partial(int, number)) == number


def test_a_file_that_changes_and_changes_back_during_a_job_leaves_no_entry(tmp_path):
    file = tmp_path / "input"
    file.write_text("old")

    def read_while_it_changes():
        for text in ("new!", "old"):
            seen = file.read_text()
            os.replace(Path(f"{file}.next").write_text(text) and f"{file}.next", file)
        return seen

    for function, expected in ((read_while_it_changes, "new!"), (file.read_text, "old")):
        job = Job("read", function, key=Key("read", [Snapshot.of(file)]))
        assert results_of([job], cache=Cache(tmp_path / "cache"))["read"].value == expected


def test_two_versions_of_the_kit_share_no_entry_not_even_a_files_hash(tmp_path, monkeypatch):
    monkeypatch.setattr("pgdl.running.cache.LARGE_BYTES", 0)
    (tmp_path / "input").write_text("large")
    for version in (1, 2):
        cache = Cache(tmp_path / "cache", code=version)
        cache.entry(Key("read", [Snapshot.of(tmp_path / "input")]))
        assert len(cache.sizes()) == version


def test_the_least_recently_used_entries_go_first(tmp_path):
    cache = Cache(tmp_path)
    (tmp_path / "notes.txt").write_text("not the kit's")
    for age, name in enumerate("abc"):
        cache.remember(name, lambda: bytes(1000))
        os.utime(cache.entry(Key(name)).path, (age, age))
    cache.remember("a", lambda: None)
    cache.shrink_to(2900)
    assert [bool(cache.entry(Key(name)).get()) for name in "abc"] == [True, False, True]
    cache.shrink_to(0)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_the_command_shows_and_clears_the_cache():
    Cache(cache_folder()).remember("key", lambda: bytes(2_000_000))
    assert f"{cache_folder()}: 1 results in 2.0 MB" in pgdl("cache").text
    assert "0 results in 0.0 MB" in pgdl("cache", "--clear").text


def test_a_relative_cache_home_is_ignored(monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", "~/.cache")
    assert cache_folder().is_relative_to(Path.home())


@pytest.mark.parametrize(("limit", "threads"), [("", 8), ("3", 3), ("2,1", 2), ("64", 8)])
def test_a_users_limit_on_threads_is_respected(monkeypatch, limit, threads):
    monkeypatch.setattr("pgdl.running.machine.core_count", lambda: 16)
    monkeypatch.setattr(os, "environ", {"OMP_NUM_THREADS": limit})
    assert threads_for_each(workers=2) == threads


def test_a_crash_costs_one_job_and_not_the_others_of_its_subject():
    subject = partial(int, 0)
    functions = {"before": str, "crash": os._exit, "after": float}
    with Pool(workers=1) as pool:
        results = results_of([Job(*each, subject) for each in functions.items()], pool=pool)
    assert [result.value for result in results.values()] == ["0", None, 0.0]
    assert str(results["crash"].error) == "the worker exited with status 0"
