from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import SIGN_NET, dense_net, pgdl, read, value

from pgdl_measures.estimation import generator
from pgdl_measures.examples import Sample
from pgdl_measures.families import generated_gap

SPY = """
import os
from pgdl_measures.families import generated_gap
generated_gap.trainer = lambda *_: open(os.path.join({here!r}, "trained-again"), "w")
"""
RNG, Y = np.random.RandomState(0), np.arange(200) % 2


def trained(examples, seed, steps, count, state=None):
    train, state = generator.trainer(examples, seed, steps, count), state or {}
    while "samples" not in state:
        state = train(state)
    return state["samples"]


def test_the_generator_learns_each_classs_mean_and_spread():
    x = np.float32(2 * Y[:, None, None, None] + RNG.normal(0, 0.3, (200, 3, 4, 1)))
    samples = trained(Sample(x, Y), 0, steps=250, count=400)
    assert samples.shape == (400, 3, 4, 1)
    for label in (0, 1):
        own = samples[label::2]
        assert (own.mean(), own.std()) == pytest.approx((2 * label, 0.3), abs=0.12)


def test_a_new_trainer_goes_on_from_a_checkpoint_to_the_same_samples(monkeypatch):
    examples = Sample(np.float32(RNG.rand(40, 40, 4, 2)), Y[:40])
    monkeypatch.setattr(generator, "ROUND", 2)
    checkpoint = generator.trainer(examples, 1, 4, 10)({})
    resumed = trained(examples, 1, 4, 10, checkpoint)
    assert resumed.shape == (10, 40, 4, 2)
    assert np.array_equal(resumed, trained(examples, 1, 4, 10))


def test_other_inputs_get_the_stand_ins_of_estimated_gap():
    x = (2 * Y - 1 + RNG.randn(200))[:, None]
    found = [value(name, dense_net(*SIGN_NET), x, Y) for name in ("generated_gap", "estimated_gap")]
    assert found[0] == found[1] != 0


@pytest.mark.slow
def test_one_worker_trains_for_a_task_and_the_values_do_not_depend_on_the_workers(
    here, monkeypatch
):
    # The plugin is also imported in this process, so have its patch undone after the test.
    monkeypatch.setattr(generated_gap, "trainer", generator.trainer)
    Path("spy.py").write_text(SPY.format(here=str(here)))
    measure = "--plugin", "spy.py", "--measure", "generated_gap(steps=3, samples=100)"
    command = "score", "--task", "fashion_vgg", "--limit", 3, *measure
    assert pgdl(*command, "--workers", 2).code == 0
    assert not list(here.glob("trained-*"))  # by a job that had loaded the plugin
    assert pgdl(*command, "--workers", 1, "--no-cache", "--out", "alone").code == 0
    assert read(here / "out/fashion_vgg.predict") == pytest.approx(
        read(here / "alone/fashion_vgg.predict"), abs=0.011
    )


@pytest.mark.slow
def test_a_generator_that_fails_costs_only_its_measure(here, monkeypatch):
    monkeypatch.setattr("pgdl.measuring.generator.trainer_for", lambda *_: 1 / 0)
    measures = "--measure", "generated_gap", "--baseline", "vc_dimension"
    run = pgdl("compare", "--task", "fashion_vgg", *measures, "--workers", 0, "--out", "out")
    assert run.code == 1
    summary = pd.read_csv("out/summary.csv", index_col="measure")
    assert "ZeroDivisionError" in summary.note["generated_gap"]
    assert summary.cmi["vc_dimension"] == pytest.approx(0, abs=1e-6)
