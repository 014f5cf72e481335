"""No command harms what is the user's, wherever its output is aimed."""

import random
import shutil
import stat
from pathlib import Path

import numpy as np
import pytest
from helpers import KIT, SIGN_NET, dense_net, pgdl, write_entry

from pgdl.contract.errors import PgdlError
from pgdl.contract.files import write_text
from pgdl.support.archives import write_zip
from pgdl.support.outputs import require_output, results_in

STORED = KIT / "tests/release/stored"
QUICK = "--workers", 0
USERS = ["results.csv", "summary.csv", "report.html", "run.json", "svm.predict", "scores.txt"]
USERS += ["figures/cost.pdf", ".code/notes.txt", "complexity.py", "b.final.zip", "public/a.txt"]
USERS += ["reference_data/small/model_configs.json", "reference_data/models/model_configs.json"]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_every_command_leaves_its_inputs_and_a_users_folder_as_they_were(root, here):
    rng, x = random.Random(0), np.linspace(-3, 3, 200)[:, None]
    for name in USERS:
        write_text(Path("mine", name), f"{rng.random()}\n")
    dense_net(*SIGN_NET).save("net.keras")
    np.savez("train.npz", x=x, y=x[:, 0] > 0)
    Path("pool.csv").write_text("a\n" + "\n".join(map(str, x[:, 0] + 0.001)))
    Path("scale.csv").write_text("2\n")
    Path("code.py").write_text("def prepare(x):\n    return x * float(open('scale.csv').read())\n")
    Path("models.csv").write_text("model,a\nnet.keras,1\n")
    write_zip(Path("entry.zip"), {"complexity.py": write_entry(here / "entry") / "complexity.py"})
    for name in ("labels.csv", "small.toml", "bundle.zip", "compare/values.csv"):
        shutil.copy(STORED / name, here)
    own = "net.keras", "--data", "train.npz", "--preprocess", "code.py:prepare"
    tasks = "--public", root, "--final", root
    model = root / "input_data/tiny/model_0"
    commands = [
        *(
            [name, where, *QUICK, "--out", "mine"]
            for name in ("score", "compare")
            for where in (root, "no")
        ),
        ["compare", "--table", "values.csv", "--out", "."],
        ["compare", "--table", "values.csv", "--out", "mine"],
        ["pack", "--submission", "entry.zip", "--out", "entry.zip"],
        ["pack", "--submission", "entry", "--out", "entry/complexity.py"],
        ["init", "mine"],
        ["download", "public", "--data", "mine"],
        ["reproduce", "--data", "mine", "--out", "mine"],
        ["zoo", "train", "small.toml", "mine", *QUICK],
        ["zoo", "import", "models.csv", "mine", "--data", "train.npz", "--test", "train.npz"],
        *(
            ["bundle", *tasks, "--out", out]
            for out in ("entry.zip", "mine/b.zip", model / "config.json")
        ),
        *(["rehearse", "bundle.zip", "entry.zip", "--out", o] for o in ("entry.zip", "labels.csv")),
        ["rehearse", "entry.zip", "--shown", "mine"],
        *(
            [name, *own, "--out", out]
            for name in ("rank", "estimate")
            for out in ("net.keras", "train.npz", "code.py", "scale.csv", "labels.csv", "mine")
        ),
        ["estimate", *own, "--unlabelled", "pool.csv", "--out", "pool.csv"],
        ["estimate", *own, "--unlabelled", "pool.csv", "--sheet", "pool.csv", "--ask", 5],
    ]
    before = contents(here)
    for command in rng.sample(commands, len(commands)):
        run = pgdl(*command)
        assert run.code == 1, command
        assert "error:" in run.text
        assert contents(here) == before, command


def test_a_run_removes_its_own_earlier_files_and_no_others(here):
    with results_in(here, ["a.predict", "b.predict", "kept.csv"], []) as results:
        for name in ("a.predict", "b.predict", "kept.csv"):
            write_text(results.folder / name, "1")
    write_text(here / "mine.predict", "1")
    write_text(here / "b.predict", "edited")
    with results_in(here, ["c.predict"], ["*.predict"]):
        assert (here / "a.predict").exists()
    assert {path.name for path in here.glob("[!.]*")} == {"b.predict", "kept.csv", "mine.predict"}
    with pytest.raises(PgdlError, match=r"holds b\.predict"), results_in(here, ["b.predict"], []):
        pass


@pytest.mark.parametrize(
    ("mishap", "left"),
    [(lambda out: 1 / 0, "first"), (lambda out: write_text(out / "a.csv", "edited"), "edited")],
)
def test_a_run_that_fails_or_meets_an_edit_replaces_nothing(here, mishap, left):
    def run(text, meanwhile):
        with results_in(here, ["a.csv", "b.csv"], []) as results:
            write_text(results.folder / "b.csv", text)
            write_text(results.folder / "a.csv", text)
            meanwhile(here)

    run("first", lambda out: None)
    with pytest.raises((ZeroDivisionError, PgdlError)):
        run("second", mishap)
    assert [(here / name).read_text() for name in ("a.csv", "b.csv")] == [left, "first"]


@pytest.mark.parametrize("command", ["score", "compare"])
def test_a_folder_without_a_record_is_refused_and_left_whole(command, tiny_root, here):
    shutil.copytree(STORED / command, "out")
    before = contents(here)
    run = pgdl(command, tiny_root, "--measure", "path_norm", *QUICK, "--out", "out")
    assert run.code == 1
    assert "which the kit did not write" in run.text
    assert contents(here) == before


def test_a_replaced_file_keeps_its_mode_and_its_links(here):
    write_text(here / "private.csv", "old")
    (here / "private.csv").chmod(0o640)
    (here / "link.csv").symlink_to("private.csv")
    write_text(here / "link.csv", "new")
    assert (here / "private.csv").read_text() == "new"
    assert stat.S_IMODE((here / "private.csv").stat().st_mode) == 0o640


def test_an_output_is_checked_without_making_its_folder(here):
    require_output(here / "new/deep/t.CSV", [".csv"])
    assert not list(here.iterdir())
    with pytest.raises(PgdlError, match=r"must end in \.csv"):
        require_output(here / "t.xlsx", [".csv"])
    (here / "s.csv").write_text((STORED / "labels.csv").read_text(), encoding="utf-16")
    with pytest.raises(PgdlError, match="sheet of labels"):
        require_output(here / "s.csv", [".csv"])


@pytest.mark.parametrize(("command", "name"), [("score", "results.csv"), ("compare", "values.csv")])
def test_a_rerun_in_which_every_model_fails_keeps_the_last_results(command, name, tiny_root, here):
    arguments = command, tiny_root, "--submission", "entry", "--workers", 0, "--out", "out"
    write_entry(here / "entry", "return n")
    assert pgdl(*arguments).code == 0
    before = (here / "out" / name).read_text()
    write_entry(here / "entry", "return 1 / 0")
    run = pgdl(*arguments)
    assert run.code == 1
    assert "ZeroDivisionError" in run.text
    assert (here / "out" / name).read_text() == before
