"""Every benchmark runs to its last line, at a tiny size and on made-up data where it needs some."""

import os
import subprocess

import numpy as np
import pytest
from helpers import KIT, python, read, write_entry

pytestmark = pytest.mark.slow
BENCHMARKS = KIT / "benchmarks"
IMPORTED = ("networks", "selection/mixed", "selection/sets", "peers/for_torch", "peers/race")
# These call other people's programs, which are not in the repository.
NEED_CLONES = ("peers/for_contest",)
# Each script's arguments, and some words of the last thing that it prints.
RUNS = {
    "applications": ("MobileNet --side 32 --images 4 --measures mixup", "peak memory"),
    "audit_speed": ("--rows 300", "peak memory"),
    "estimator_speed": ("--runs 1 --calls 1", "peak memory after 1"),
    "generator_speed": ("--runs 1", "a sampling step"),
    "samples": ("{task} --only mixup_margin --limit 3", "2 times"),
    "scale": ("--tiny", "at the peak"),
    "speed": ("--networks small --runs 1 --examples 100", "peak memory"),
    "tables": ("--rows 60", "60 rows"),
    "torch_speed": ("--runs 1 --examples 30", "nin in PyTorch"),
    "waits": ("{kit} --task {task} --runs 1 --images 2", "102 small classes"),
    "peers/__main__": ("--help", "race PyHessian"),
    "peers/authors_winner": ("clone values.json {task}", ""),
    "selection/audits": ("source --draws 1 --alone", "least_coverage"),
    "selection/estimates": ("spam", "sets_under_60"),
    "selection/few_labels": ("--draws 1 --sources letters", "all:"),
    "selection/prepare": ("source letters.npz --out made", ""),
    "selection/rare_classes": ("--seeds 1 --metrics f1", "chosen by"),
    "selection/situations": ("--only ordinary --tables phoneme", "coverage:"),
}


@pytest.fixture
def inputs(here):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=1100)
    x = np.float32(rng.normal(size=(1100, 4)) + y[:, None])
    for folder in ("source/pacs", "out/selection/data", "keel_ds/data/balanced/raw"):
        (here / folder).mkdir(parents=True)
    np.save("source/pacs/oracle.npy", y[:120])
    np.save("source/pacs/predictions.npy", 1 * (x[:120] > 0.5))
    np.savez("out/selection/data/spam", x=x[:120], y=y[:120], x_test=x[120:], y_test=y[120:])
    np.savez("out/selection/data/letters", x=x[:99], y=y[:99], x_test=x[99:], y_test=y[99:])
    for table in ("source/letter.dat", "keel_ds/data/balanced/raw/phoneme.dat"):
        np.savetxt(table, np.c_[x, y], "%g", ",")
    (here / "keel_ds/__init__.py").touch()
    write_entry(here / "clone")
    git = ["git", "-C", "clone", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init", "-q"], ["commit", "-q", "--allow-empty", "-m", "empty"]):
        subprocess.run([*git, *command], check=True)
    return here


@pytest.mark.parametrize("script", RUNS)
def test_a_benchmark_runs(script, inputs, tiny_root):
    pytest.importorskip("transformers", reason="needs PyTorch and transformers")
    flags, last_words = RUNS[script]
    arguments = [flag.format(task=tiny_root / "input_data/tiny", kit=KIT) for flag in flags.split()]
    done = python(
        BENCHMARKS / f"{script}.py", *arguments, env=os.environ | {"PYTHONPATH": str(inputs)}
    )
    assert done.returncode == 0, done.stderr[-2000:]
    assert last_words in done.stdout
    if script == "peers/authors_winner":
        assert read(inputs / "values.json")["tasks"]["tiny"]["model_5"] == 5
    if script == "selection/prepare":
        assert np.load("made/letters.npz")["x"].shape == (1000, 4)


def test_every_script_is_run_and_has_a_line_in_the_readme():
    scripts = [path.relative_to(BENCHMARKS).with_suffix("") for path in BENCHMARKS.rglob("*.py")]
    assert sorted(map(str, scripts)) == sorted([*RUNS, *IMPORTED, *NEED_CLONES])
    readme = (BENCHMARKS / "README.md").read_text()
    assert [name for name in RUNS if name.removesuffix("/__main__") not in readme] == []
