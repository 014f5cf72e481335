import csv
import json
import shutil
import zipfile

import numpy as np
import pytest
from helpers import KIT, dense_net, pgdl, python, read, write_entry, write_tiny_task

from pgdl.contract.shards import write_shards
from pgdl.contract.weights import write_weights
from pgdl.running.cache import cache_folder
from pgdl.support.archives import write_zip

PLUGIN = """
from pgdl_measures import Probe, measure

@measure
def logged(probe: Probe, *, factor: float = 1.0) -> float:
    open("calls", "a").write("x")
    return factor * probe.weights()[0][0, 1]
"""


def score(root, *arguments):
    return pgdl("score", root, "--workers", 0, *arguments)


def test_a_run_writes_its_files_and_prints_its_table(root, here):
    run = score(root, "--measure", "frobenius_over_margin + vc_dimension", "--seed", 4)
    assert run.code == 0
    columns = ["task", "models", "score", "chance", "seconds", "budget"]
    assert columns in map(str.split, run.text.splitlines())
    assert "On tiny this is no better than chance. Try the measure `estimated_gap`" in run.text
    record = read(here / "out/run.json")
    assert record["measure"] == "frobenius_over_margin(samples=2000) + vc_dimension"
    assert (record["version"], record["seed"]) == (1, 4)
    assert record["versions"]["numpy"] == np.__version__
    rows = list(csv.DictReader((here / "out/results.csv").open()))
    assert list(rows[0]) == ["task", "model", "measure", "value", "seconds", "error"]
    assert {row["model"]: float(row["value"]) for row in rows} == read(here / "out/tiny.predict")


def test_the_folders_config_is_the_default_and_the_flag_wins(root, here):
    (here / "config.json").write_text('\ufeff{"measure": "vc_dimension", "seed": 7}')
    assert "vc_dimension, seed 7" in score(root, "--limit", 1).text
    assert "winner, seed 7" in score(root, "--limit", 1, "--measure", "winner").text


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"measure": "mixpu"}, "config.json: unknown measure 'mixpu'. Did you mean 'mixup'?"),
        ({"measure": "dbi", "sead": 1}, "unknown key 'sead'. Did you mean 'seed'?"),
        ({"seed": 1}, "'measure' is missing"),
        ({"measure": "dbi", "version": 2}, "version is 2"),
        ({"measure": "dbi", "seed": -1}, "the seed must be"),
        ({"measure": "dbi", "plugins": ["gone.py"]}, "gone.py: no such Python file"),
    ],
)
def test_a_bad_config_is_refused(root, here, config, message):
    (here / "config.json").write_text(json.dumps(config))
    run = score(root)
    assert run.code == 1
    assert message in run.text


def test_a_limit_gives_values_and_leaves_no_earlier_score(root, here):
    entry = write_entry(here / "entry")
    assert "no better than chance" not in score(root, "--submission", entry).text
    assert read(here / "out/scores.json")["task_average_score"] == pytest.approx(100)
    assert score(root, "--submission", entry, "--task", "tiny", "--limit", 2).code == 0
    assert read(here / "out/tiny.predict") == {"model_0": 0, "model_1": 1}
    assert not list(here.glob("out/scores.*"))
    assert "Did you mean 'tiny'?" in score(root, "--task", "tinny").text


def test_every_task_that_is_named_is_scored(root, here):
    for name in ("second", "third"):
        write_tiny_task(root, name)
    entry = write_entry(here / "entry")
    assert score(root, "--submission", entry, "--task", "third", "--task", "tiny").code == 0
    assert sorted(path.stem for path in here.glob("out/*.predict")) == ["third", "tiny"]


@pytest.mark.parametrize("result", ["float('nan')", "None", "'3'", "[1, 2]"])
def test_anything_but_a_number_fails_the_model_and_the_task(root, here, result):
    run = score(
        root, "--submission", write_entry(here / "entry", f"return {result} if n == 2 else n")
    )
    assert run.code == 1
    assert "tiny/model_2: complexity returned" in run.text
    assert list(read(here / "out/tiny.predict").values()) == [0, 1, None, 3, 4, 5, 6, 7]
    assert read(here / "out/scores.json")["task_average_score"] == 0


def test_a_measure_that_does_not_apply_fails_an_entry(root, here):
    run = score(root, "--measure", "augment_margin")
    assert run.code == 1
    assert run.text.count("it needs images") == 1


@pytest.mark.slow
def test_the_cache_serves_only_what_is_unchanged(root, here):
    (here / "mine.py").write_text(PLUGIN)
    task = root / "input_data/tiny"

    def computed(*arguments, measure="logged"):
        (here / "calls").write_text("")
        assert score(root, "--plugin", "mine.py", "--measure", measure, *arguments).code == 0
        return len((here / "calls").read_text())

    assert [computed(), computed(), computed("--no-cache")] == [8, 0, 8]
    assert [computed("--seed", 1), computed(measure="logged(factor=2)")] == [8, 8]
    write_weights(task / "model_3/weights.hdf5", dense_net([[-9, 9], [0, 0]], [0, 0]))
    assert computed() == 1
    assert read(here / "out/tiny.predict")["model_3"] == 9
    write_shards(task, "train", np.array([[-1, 0], [1, 0]]), np.array([0, 1]))
    assert computed() == 8
    (here / "mine.py").write_text(PLUGIN.replace("factor *", "-factor *"))
    assert computed() == 8
    assert read(here / "out/tiny.predict")["model_3"] == -9
    for saved in cache_folder().iterdir():
        saved.write_text("{")
    assert computed() == 8


def test_cached_seconds_count_against_the_budget(root, here):
    entry = write_entry(here / "entry", "time.sleep(2 * (n == 0))\nreturn n")
    assert score(root, "--submission", entry).code == 0
    run = score(root, "--submission", entry, "--budget", 0.2)
    assert run.code == 1
    assert "EXCEEDED" in run.text
    assert list(read(here / "out/tiny.predict").values()) == [0] + ["EXCEEDED"] * 7


def test_without_a_flag_the_budget_is_only_reported(root, here, monkeypatch):
    monkeypatch.setattr("pgdl.cli.entrant.SECONDS_PER_MODEL", 1e-6)
    run = score(root, "--submission", write_entry(here / "entry"))
    assert run.code == 0
    assert "--budget enforces a limit" in run.text
    assert read(here / "out/scores.json")["task_average_score"] == pytest.approx(100)


def test_a_zip_is_a_submission_but_stays_in_its_folder(root, here):
    program = write_entry(here / "entry") / "complexity.py"
    for members, message in [
        ({"complexity.py": program}, "100.00"),
        ({"entry/complexity.py": program}, "inside entry/, but must be at the top"),
        ({"../../escaped.py": program}, "would unpack outside"),
    ]:
        write_zip(here / "entry.zip", members)
        assert message in score(root, "--submission", "entry.zip").text
    assert not (here / "escaped.py").exists()


@pytest.mark.slow
def test_an_edited_root_program_is_the_one_that_is_scored(root, here):
    write_entry(here)
    assert "100.00" in score(root).text
    assert "measure: vc_dimension" in score(root, "--measure", "vc_dimension").text


@pytest.mark.slow
def test_pack_proves_the_zip_that_holds_the_resolved_measure_and_its_plugin(here):
    (here / "mine.py").write_text(PLUGIN.replace("probe.weights()[0][0, 1]", "probe.classes"))
    run = pgdl("pack", "--plugin", "mine.py", "--measure", "logged(factor=3)")
    assert "it gives 30 for" in run.text
    archive = zipfile.ZipFile(here / "dist/submission.zip")
    assert f"it holds {len(archive.namelist())} files" in run.text
    config = {"version": 1, "measure": "logged(factor=3.0)", "seed": 0, "plugins": ["mine.py"]}
    assert json.loads(archive.read("config.json")) == config
    assert archive.read("complexity.py") == (KIT / "complexity.py").read_bytes()
    assert (
        archive.read("pgdl_measures/probe.py") == (KIT / "src/pgdl_measures/probe.py").read_bytes()
    )


@pytest.mark.slow
def test_a_zip_that_leans_on_the_workbench_is_not_kept(here):
    entry = shutil.copytree(KIT / "sample_submission", here / "entry")
    assert pgdl("pack", "--submission", entry).code == 0
    sound = (here / "dist/submission.zip").read_bytes()
    write_entry(entry, header="import pgdl.running.pool")
    assert "the entry imports pgdl, which" in pgdl("pack", "--submission", entry).text
    run = pgdl("pack", "--submission", entry, "--has", "pgdl")
    assert run.code == 1
    assert "No module named 'pgdl.running'" in run.text
    assert [path.read_bytes() for path in (here / "dist").iterdir()] == [sound]


def test_help_and_the_list_of_measures_need_no_tensorflow():
    for command, expected in (("--help", "score"), ("measures", "mixup(weight=0.5")):
        run = python("-X", "importtime", "-m", "pgdl", command)
        assert expected in run.stdout
        assert "tensorflow" not in run.stderr
