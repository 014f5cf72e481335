"""What the releases computed and wrote still holds. Never record it again.

`stored/` is b813bfb's, but for the folders that are named after a later release.
"""

import csv
import shutil
from pathlib import Path

import pandas as pd
import pytest
from helpers import KIT, pgdl, read
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression

from pgdl import Audit
from pgdl.contract.loading import load_model
from pgdl.contract.shards import load_dataset
from pgdl.support.archives import unpack
from pgdl_measures import NotApplicable, Probe
from pgdl_measures.expression import parse

STORED = Path(__file__).with_name("stored")
VALUES = read(STORED / "values.json")
# Other rounding can tip one example or one step of a search. The release itself moves the last
# two by 0.0065 and 0.0002 between TensorFlow 2.18 and 2.22.
COARSE = {"sharpness": 0.02, "pac_bayes": 0.02, "constrained_margin": 0.01, "augment_margin": 1e-3}
# Those that the changelog names, on the one model with batch norm. Other tests work them by hand.
CHANGED = {"sharpness": 82047, "pac_bayes": 913.98, "weight_alpha": 9.377}
CHANGED["augment_consistency"] = 10.4437  # which test_peers.py checks
CHANGED["manifold_mixup"] = 0.0903914  # after the ReLU, as test_paper_measures.py checks


@pytest.mark.parametrize("model", VALUES)
@pytest.mark.slow
def test_every_measure_keeps_its_defaults_and_its_value(model):
    folder = KIT / "sample_data/input_data" / model
    probe = Probe(load_model(folder), load_dataset(folder.parent))
    for text, pinned in VALUES[model].items():
        name = text.split("(")[0]
        expression = parse(name)
        assert expression.text == text
        pinned = CHANGED.get(name, pinned) if model == "fashion_vgg/model_6" else pinned
        if pinned is None:
            with pytest.raises(NotApplicable):
                expression.value(probe)
        else:
            assert expression.value(probe) == pytest.approx(pinned, rel=COARSE.get(name, 1e-4)), (
                name
            )


def assert_keeps_its_facts(new, old):
    now, then = read(new), read(old)
    assert now["versions"].keys() >= then.pop("versions").keys()
    if "submission" in then:  # the hash names one kit's reading of the files
        assert now.pop("submission").keys() == then.pop("submission").keys()
    assert {key: now[key] for key in then} == then


def assert_keeps_its_columns(new, old):
    then = pd.read_csv(old).drop(columns="seconds", errors="ignore")
    pd.testing.assert_frame_equal(pd.read_csv(new)[then.columns], then, rtol=1e-4)


@pytest.mark.slow
def test_its_zip_scores_and_gives_the_same_files(tiny_root, here):
    run = pgdl("score", tiny_root, "--submission", STORED / "submission.zip", "--workers", 1)
    assert run.code == 0, run.text
    for name in ("tiny.predict", "scores.json"):
        assert read(here / "out" / name) == pytest.approx(read(STORED / "score" / name))
    assert_keeps_its_facts(here / "out/run.json", STORED / "score/run.json")
    assert_keeps_its_columns("out/results.csv", STORED / "score/results.csv")


@pytest.mark.slow
def test_its_config_and_plugin_run_on_todays_measures(tiny_root, here):
    shutil.copytree(STORED / "entry", here, dirs_exist_ok=True)
    assert "dbi(layer=None" in pgdl("score", tiny_root, "--workers", 0, "--limit", 1).text
    measure = "--measure", "noise_error + 1 / path_norm", "--seed", 3
    assert pgdl("score", tiny_root, *measure, "--workers", 0).code == 0
    assert read(here / "out/tiny.predict") == pytest.approx(read(STORED / "score/tiny.predict"))


@pytest.mark.slow
def test_a_comparison_gives_the_same_files(tiny_root, here):
    names = "--measure", "1 / path_norm", "--measure", "mixup_margin"
    assert pgdl("compare", tiny_root, *names, "--workers", 0, "--out", "out").code == 0
    assert_keeps_its_facts(here / "out/run.json", STORED / "compare/run.json")
    for name in ("values.csv", "summary.csv"):
        assert_keeps_its_columns(here / "out" / name, STORED / "compare" / name)


def test_its_values_csv_opens_as_a_table(here):
    table = "--table", STORED / "compare/values.csv", "--hparams", "a,b,c"
    assert pgdl("compare", *table, "--out", "out").code == 0
    now, then = (
        pd.read_csv(folder / "summary.csv") for folder in (here / "out", STORED / "compare")
    )
    assert now.cmi.tolist() == pytest.approx(then.cmi.tolist())


@pytest.mark.slow
def test_its_bundle_rehearses_its_own_zip_and_todays(here):
    entry = "--plugin", STORED / "entry/my_measures.py", "--measure", "noise_error + 1 / path_norm"
    assert pgdl("pack", *entry, "--seed", 3, "--out", "new.zip").code == 0
    zips = STORED / "bundle.zip", STORED / "submission.zip", "new.zip"
    assert pgdl("rehearse", *zips, "--out", "grades.csv").code == 0
    scores = [float(row["score"]) for row in csv.DictReader((here / "grades.csv").open())]
    assert scores == pytest.approx([read(STORED / "score/scores.json")["task_average_score"]] * 2)


def test_its_recipe_resumes_from_its_training_record(here):
    unpack(STORED / "zoo.zip", here / "zoo")
    reference = here / "zoo/reference_data/small/model_configs.json"
    before = read(reference)
    reference.unlink()
    run = pgdl("zoo", "train", STORED / "small.toml", "zoo", "--workers", 0)
    assert run.code == 0, run.text
    assert read(reference) == before
    weights = "input_data/small/model_0/weights.hdf5"
    unpack(STORED / "zoo.zip", here / "untouched")
    assert (here / "zoo" / weights).read_bytes() == (here / "untouched" / weights).read_bytes()


# That of images is release a5012bb's. That of flat inputs is the method's as it was frozen.
@pytest.mark.parametrize(
    ("model", "pinned"), [("fashion_vgg/model_6", 0.30683), ("digits_dense/model_13", 0.08240)]
)
def test_estimated_gap_keeps_its_value(model, pinned):
    folder = KIT / "sample_data/input_data" / model
    probe = Probe(load_model(folder), load_dataset(folder.parent))
    assert parse("estimated_gap").value(probe) == pytest.approx(pinned, abs=5e-4)


def test_the_sheet_of_951fd99_opens_with_every_label(here):
    x, y = load_digits(n_class=3, return_X_y=True)
    models = {c: LogisticRegression(C=c).fit(x[:150] / 16, y[:150]) for c in (0.001, 1)}
    shutil.copy(STORED / "951fd99/labels.csv", here)
    audit = Audit(models, (x[:150] / 16, y[:150]), unlabelled=x[150:] / 16, sheet="labels.csv")
    assert set(audit.table().evidence) == {"29 labels"}
    assert audit.ask(5).tolist() == read(STORED / "951fd99/open_rows.json")


def test_the_sheet_of_c25dc67_opens_with_every_label(here):
    # That release wrote the column @time twice when it topped the sheet up.
    shutil.copytree(STORED / "c25dc67", here, dirs_exist_ok=True)
    audit = Audit.from_predictions(
        "predictions.csv", examples="text", models="?", sheet="labels.csv"
    )
    assert set(audit.table().evidence) == {"6 labels"}
    audit.ask(5)
    assert pd.read_csv("labels.csv").label.count() == 6
