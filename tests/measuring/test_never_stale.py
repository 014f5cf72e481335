"""Whichever input of a run changes, and whenever, the cache gives what a fresh run gives."""

import json
import os
import random
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import dense_net, pgdl, read

from pgdl.contract.shards import write_shards
from pgdl.contract.weights import write_weights
from pgdl.measuring import measures

pytestmark = pytest.mark.slow

PLUGIN = """
import os, pathlib
from helper import OFFSET
from pgdl_measures import measure

AT_IMPORT = float(open(".".join(["early", "txt"])).read())

@measure
def mine(probe):
    beside = float(pathlib.Path(__file__).with_name("beside.txt").read_text())
    outside = float(open("{outside}").read()) + float(os.environ["MY_SETTING"])
    unnamed = float(pathlib.Path("un" + "named" + ".txt").read_text()) + AT_IMPORT
    numbered = float(pathlib.Path(__file__).with_name(f"part_{{1 + 2}}.txt").read_text())
    of_model = abs(probe.logits(probe.sample(100).x)[:, 1]).sum()
    return {number} + OFFSET + beside + outside + unnamed + numbered + of_model
"""
# The names of its files are put together at run time, so that no reading of the source finds them.
PREPARATION = """
import json, keras, numpy as np

def setting(name):
    return json.load(open(name + ".json"))

def prepare(x):
    return np.where(x[:, 1:] > 0.9, setting("fill"), x) + {number} / 100

def make():
    return keras.Sequential(
        [keras.Input((2,)), keras.layers.Rescaling(setting("scale")), keras.layers.Dense(2)]
    )
"""


def examples(number):
    y = np.arange(60) % 2
    return np.stack([(2 * y - 1) * (1 + number + np.arange(60) / 60), np.cos(np.arange(60))], 1), y


def network(number):
    return dense_net([[-number, number], [0, 0]], [0, 0])


def plugin_changes(here):
    return {
        "plugin": lambda n: Path("code/mine.py").write_text(
            PLUGIN.format(number=n, outside=here / "outside.txt")
        ),
        "helper": lambda n: Path("code/helper.py").write_text(f"OFFSET = {n}"),
        "file beside": lambda n: Path("code/beside.txt").write_text(str(n)),
        "file with a computed name": lambda n: Path("unnamed.txt").write_text(str(n)),
        "that, read at import": lambda n: Path("early.txt").write_text(str(n)),
        "that, beside": lambda n: Path("code/part_3.txt").write_text(str(n)),
        "file elsewhere": lambda n: Path("outside.txt").write_text(str(n)),
    }


def assert_never_stale(changes, values, monkeypatch):
    """Change each input before a run, and then in the middle of one, and back again."""
    Path("code").mkdir()
    monkeypatch.setenv("MY_SETTING", "1")
    for change in changes.values():
        change(1)
    rng, measure_one = random.Random(0), measures._value
    seen = [values()]
    monkeypatch.setenv("MY_SETTING", "2")
    assert values() == values("--no-cache") != seen[0]

    for name in rng.sample(list(changes), len(changes)):
        before, during = rng.sample(range(2, 10), 2)
        changes[name](before)
        fresh = values("--no-cache")
        assert values() == fresh, name
        assert fresh != seen[-1], name
        seen.append(fresh)

        def interrupted(*arguments, change=changes[name], number=during):
            change(number)
            return measure_one(*arguments)

        seed = "--seed", len(seen)  # so that there is something to compute
        with monkeypatch.context() as patch:
            patch.setattr(measures, "_value", interrupted)
            values(*seed)
        for number in (during, before):
            changes[name](number)
            assert values(*seed) == values(*seed, "--no-cache"), name


def test_a_score_of_a_task(root, here, monkeypatch):
    task = root / "input_data/tiny"
    changes = plugin_changes(here) | {
        "weights": lambda n: write_weights(task / "model_1/weights.hdf5", network(n)),
        "shards": lambda n: write_shards(task, "train", *examples(n)),
    }

    def values(*more):
        flags = "--plugin", "code/mine.py", "--measure", "mine", "--limit", 2, "--workers", 0
        run = pgdl("score", root, *flags, *more)
        assert run.code == 0, run.text
        return read(here / "out/tiny.predict")

    assert_never_stale(changes, values, monkeypatch)


def test_a_ranking_of_saved_models(here, monkeypatch):
    def save_weights(number):
        import keras

        layers = [keras.layers.Rescaling(1), keras.layers.Dense(2)]
        model = keras.Sequential([keras.Input((2,)), *layers])
        model.set_weights(network(number).get_weights())
        model.save_weights("next.weights.h5")
        os.replace("next.weights.h5", "net.weights.h5")

    changes = plugin_changes(here) | {
        "weights": save_weights,
        "data": lambda n: np.savez("train.npz", **dict(zip("xy", examples(n), strict=True))),
        "preprocess": lambda n: Path("code/net.py").write_text(PREPARATION.format(number=n)),
        "what it reads": lambda n: Path("fill.json").write_text(json.dumps(n)),
        "what --build reads": lambda n: Path("scale.json").write_text(json.dumps(n)),
    }

    def values(*more):
        model = "net.weights.h5", "--build", "code/net.py:make"
        data = "--data", "train.npz", "--preprocess", "code/net.py:prepare"
        flags = "--plugin", "code/mine.py", "--measure", "mine", "--out", "ranks.csv"
        run = pgdl("rank", *model, *data, *flags, *more)
        assert run.code == 0, run.text
        return pd.read_csv("ranks.csv").mine.item()

    assert_never_stale(changes, values, monkeypatch)
