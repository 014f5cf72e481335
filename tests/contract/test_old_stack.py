"""What goes to the platform, on the Python that PGDL_OLD_PYTHON names, as in `make test-2020`."""

import csv
import os
import shutil

import pytest
from helpers import EVERY, KIT, pgdl, python, read

import pgdl as kit
from pgdl.contract.loading import load_model
from pgdl.contract.shards import load_dataset
from pgdl.entrant.programs import program_files
from pgdl.support.archives import unpack, write_folder
from pgdl_measures import Probe
from pgdl_measures.expression import parse

OLD = os.environ.get("PGDL_OLD_PYTHON")
BUILT_IN = list(EVERY.values())
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not OLD, reason="PGDL_OLD_PYTHON is not set; .ci/run sets it"),
]


@pytest.fixture(scope="module")
def platform(tmp_path_factory):
    folder = tmp_path_factory.mktemp("platform")
    assert pgdl("pack", "--measure", "winner", "--out", folder / "entry.zip").code == 0
    unpack(folder / "entry.zip", folder / "entry")
    write_folder(folder / "program", program_files("ingestion_program"))
    return folder


def old(*arguments, cwd):
    run = python(*arguments, executable=OLD, cwd=cwd, timeout=600)
    assert run.returncode == 0, run.stderr
    return run.stdout


@pytest.mark.parametrize("zoo", ["cifar_vgg", "fashion_nin"])
def test_the_zips_winner_matches_the_authors(reference, platform, zoo):
    old(
        "program/ingestion.py",
        reference(f"zoos/{zoo}.zip"),
        "out",
        "program",
        "entry",
        cwd=platform,
    )
    expected = {m: row["winner"] for m, row in read(reference(f"winner/{zoo}.json")).items()}
    assert read(platform / f"out/{zoo}.predict") == pytest.approx(expected, rel=0.01)


def test_every_measure_gives_todays_value_on_a_model_that_keras_2_loads_itself(platform):
    folder = KIT / "sample_data/input_data/fashion_vgg/model_6"  # it has batch norm
    script = f"""
import sys
sys.path[:0] = ["entry", "program"]
from pathlib import Path
from pgdl.contract.loading import load_model
from pgdl.contract.shards import load_dataset
from pgdl_measures import Probe
from pgdl_measures.expression import parse
folder = Path({str(folder)!r})
model = load_model(folder)
model.set_weights(model.initial_weights)
model.load_weights(str(folder / "weights.hdf5"))
probe = Probe(model, load_dataset(folder.parent))
print(*[parse(name).value(probe) for name in {BUILT_IN!r}])
"""
    found = dict(zip(BUILT_IN, map(float, old("-c", script, cwd=platform).split()), strict=True))
    probe = Probe(load_model(folder), load_dataset(folder.parent))
    # Bisections end within 2%, and a rounding can tip their last step.
    assert found == pytest.approx({name: parse(name).value(probe) for name in BUILT_IN}, rel=0.04)


def test_jacobian_norm_goes_through_a_recurrent_layer(platform):
    script = """
import numpy as np, tensorflow as tf
from pgdl_measures.entry import Entry
L, rng = tf.keras.layers, np.random.RandomState(0)
model = tf.keras.Sequential([tf.keras.Input((5, 2)), L.LSTM(4), L.Dense(3)])
model.set_weights([rng.randn(*weight.shape) for weight in model.get_weights()])
data = tf.data.Dataset.from_tensor_slices((rng.rand(9, 5, 2).astype("f"), np.arange(9) % 3))
found = Entry("jacobian_norm").complexity(model, data)
"""
    today = {}
    exec(script, today)
    found = float(old("-c", script + "print(found)", cwd=platform / "entry"))
    assert found == pytest.approx(today["found"], rel=1e-4)


def test_the_bundle_gives_the_scores_of_make_score(platform, here, monkeypatch):
    slowest = shutil.ignore_patterns("house_numbers")
    sample = shutil.copytree(KIT / "sample_data", here / "sample", ignore=slowest)
    monkeypatch.setattr("pgdl.support.kit.SAMPLE_DATA", sample)
    assert pgdl("score", sample, "--measure", "winner", "--workers", 1).code == 0
    assert pgdl("rehearse", platform / "entry.zip", "--python", OLD, "--out", "old.csv").code == 0
    (row,) = csv.DictReader((here / "old.csv").open())
    assert float(row["score"]) == pytest.approx(
        read(here / "out/scores.json")["task_average_score"], abs=1e-9
    )


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_an_h5_with_a_depthwise_layer_loads(here):
    script = """
import numpy as np, tensorflow as tf
L = tf.keras.layers
stack = [L.DepthwiseConv2D(3, input_shape=(6, 6, 2)), L.BatchNormalization()]
model = tf.keras.Sequential(stack + [L.SeparableConv2D(2, 3), L.Flatten(), L.Dense(3, "softmax")])
model.save("old.h5")
tf.keras.Model(model.inputs, model.outputs).save("functional.h5")
x = np.random.RandomState(0).randn(50, 6, 6, 2).astype("f")
np.savez("data.npz", x=x, y=model.predict(x).argmax(axis=1))
"""
    old("-c", script, cwd=here)
    table = kit.evaluate(["old.h5", "functional.h5"], "data.npz", "mixup")
    assert table.train_accuracy.tolist() == [1, 1]
