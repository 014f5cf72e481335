"""Entries, predictions, named rows, several values and fits, side by side in one comparison."""

import json
import os
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import SIGN_NET, SIGNED, dense_net, edit_json, pgdl, read, write_entry

import pgdl as api
from pgdl.comparing.statistics.fits import add_fit
from pgdl.comparing.study import Study
from pgdl.contract.cmi import Grid

PLUGIN = """
from pgdl_measures import measure

@measure
def ends(probe, *, scale=1):
    weight = scale * probe.weights()[0][0, 1]
    return {"up": weight, "down": -weight}
"""


def summary():
    return pd.read_csv("out/compare/summary.csv", index_col="measure")


def test_predictions_need_only_the_reference_and_give_the_2020_scorers_scores(here, reference):
    published = reference("published")
    flags = [f"--predictions={folder}" for folder in (published / "predictions").iterdir()]
    assert pgdl("compare", published, *flags).code == 0
    for name, row in summary().iterrows():
        assert row.cmi == pytest.approx(100 * read(published / "scores.json")[name][row.task])


def test_every_kind_of_row_stands_under_its_own_name(here, root):
    write_entry(here / "entry", "return -n")
    (here / "runs").mkdir()
    (here / "runs/tiny.predict").write_text(json.dumps({str(n): n for n in range(8)}))
    (here / "plugin.py").write_text(PLUGIN)
    edit_json(
        root / "reference_data/tiny/model_configs.json",
        lambda models: [own["metrics"].update(train_loss=int(n) / 8) for n, own in models.items()],
    )
    name = "A_name_far_too_long_for_any_column_of_a_table & its_second_half"
    flags = ["--submission", "second=entry", "--predictions", "runs", "--plugin", "plugin.py"]
    flags += ["--measure", "Ours=ends(scale=2)", "--measure", f"{name}=ends.up", "--workers", 0]
    run = pgdl("compare", root, *flags, "--baseline", "second")
    assert run.code == 0, run.text
    rows = summary()
    assert rows.kendall.round(9).to_dict() == {
        "Ours.up": 1,
        "Ours.down": -1,
        name: 1,
        "second": -1,
        "runs": 1,
    }
    assert set(rows.baseline) == {"second"}
    assert rows.worst_change.dropna().to_dict() == dict.fromkeys(
        ["Ours.down", "second"], "a, 0 to 1: 4 of 4 pairs"
    )
    values = pd.read_csv("out/compare/values.csv")
    assert values["Ours.up"].tolist() == list(range(2, 18, 2))
    assert values.train_loss.tolist() == [n / 8 for n in range(8)]
    assert name.replace("&", "&amp;") in (here / "out/compare/report.html").read_text()


def test_an_entry_needs_one_number_and_names_must_differ(here, root):
    (here / "plugin.py").write_text(PLUGIN)
    flags = "--plugin", "plugin.py", "--workers", 0
    assert "Name one, as in ends.up" in pgdl("score", root, "--measure", "ends", *flags).text
    assert "100.00" in pgdl("score", root, "--measure", "ends(scale=3).up", *flags).text
    run = pgdl("compare", root, "--measure", "a=dbi", "--measure", "a=mixup", *flags)
    assert "both named 'a'" in run.text


def test_an_entry_that_fails_on_todays_keras_is_pointed_to_that_of_2020(here, root):
    write_entry(here / "entry", "return model.weights[0].get_shape().num_elements() * n")
    run = pgdl("score", root, "--submission", "entry", "--workers", 0)
    assert run.code == 1
    assert "make env-2020" in run.text


@pytest.mark.slow
def test_an_entry_runs_in_another_python(here, root):
    python = os.environ.get("PGDL_OLD_PYTHON", sys.executable)
    body = "print('noise')\nassert n != 3 or 'FAIL' not in os.environ\n"
    body += f"return n * (sys.executable == {python!r})"
    write_entry(here / "entry", body, "import sys")
    run = pgdl("score", root, "--submission", "entry", "--python", python, "--workers", 1)
    assert read(here / "out/tiny.predict") == {f"model_{n}": n for n in range(8)}, run.text
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FAIL", "1")
        run = pgdl("compare", root, "--submission", "entry", "--python", python, "--workers", 1)
    assert run.code == 1
    assert summary().note["entry"] == "model_3: AssertionError"
    assert "no such program" in pgdl("score", root, "--python", "nowhere/python").text


def test_pack_refuses_a_package_that_the_image_lacks(here):
    optional = "try:\n    import numba\nexcept ImportError:\n    pass"
    write_entry(here / "entry", "import yaml\nreturn 1", optional)
    run = pgdl("pack", "--submission", "entry")
    assert run.code == 1
    assert run.text.strip().endswith("add --has yaml")
    assert not (here / "dist").exists()


def test_evaluate_takes_functions_and_sweeps():
    def complexity(model, dataset):
        return model.count_params() + len(dataset[1])

    def mixup(probe):
        return {"classes": probe.classes}

    model, data = dense_net(*SIGN_NET), tuple(map(np.array, SIGNED))
    table = api.evaluate(model, data, [complexity, mixup, "Flat=mixup(weight=[0, 1])"])
    expected = {"complexity": 8, "mixup.classes": 2, "Flat(weight=0)": 0, "Flat(weight=1)": 0}
    assert table.iloc[0].to_dict() == {**expected, "train_accuracy": 1}
    assert api.evaluate(model, data, {"seed": lambda probe: probe.seed}, seed=7).seed.item() == 7
    assert dir(api) == sorted(api.__all__)


def grid_of(size):
    return {
        name: list(cells)
        for name, cells in zip("abcd", np.indices(size).reshape(4, -1), strict=True)
    }


def study_of(name, gaps, columns):
    study = Study(name, list(map(str, range(len(gaps)))), gaps, {})
    study.values = {f"x{at}": column[None] for at, column in enumerate(columns.T)}
    return study


@pytest.mark.parametrize("tasks", [pytest.param(1, marks=pytest.mark.slow), 2])
def test_a_fit_of_noise_passes_chance_at_most_one_time_in_ten(tasks):
    hparams = grid_of((3, 3, 3, 2))
    rng = np.random.default_rng(0)
    gaps = np.add(hparams["a"], hparams["b"]) + rng.normal(size=54)
    grid = Grid(gaps, hparams)
    scores = []
    for _ in range(100):
        studies = [study_of(str(n), gaps, rng.normal(size=(54, 30))) for n in range(tasks)]
        name, _ = add_fit(studies, "x*", list(studies[0].values))
        scores.append(grid.score(studies[0].values[name][0]))
    assert np.mean(np.greater(scores, grid.chance())) <= 0.1


def test_a_fit_finds_a_combination_and_never_sees_its_own_tasks_gaps():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2, 48, 2)) + rng.normal(size=(2, 48, 1)) * 5
    gaps = x[..., 0] - x[..., 1]
    table = pd.DataFrame(
        {"gap": gaps[0], "x0": x[0, :, 0], "x1": x[0, :, 1], **grid_of((3, 4, 2, 2))}
    )
    rows = api.compare(
        table, hparams="a,b,c,d", measures=["x0", "Second=x1"], fit="Both=*"
    ).set_index("measure")
    assert rows.kendall["Both"] > 0.95 > 0.5 > rows.kendall[["x0", "Second"]].abs().max()
    assert rows.r2["Both"] > 0.99
    assert "cross-validation" in rows.note["Both"]

    def predictions(own_gaps):
        studies = [study_of("own", own_gaps, x[0]), study_of("other", gaps[1], x[1])]
        return studies[0].values[add_fit(studies, "x*", ["x0", "x1"])[0]][0]

    assert np.array_equal(predictions(gaps[0]), predictions(rng.random(48)))
    assert predictions(gaps[0]) == pytest.approx(gaps[0], abs=0.1)


@pytest.mark.parametrize("tasks", [1, 2])
def test_a_fit_is_the_same_in_any_units(tasks):
    x = np.random.default_rng(0).normal(size=(tasks, 20, 2))

    def predictions(units):
        studies = [study_of(str(n), own.sum(axis=1), own * units) for n, own in enumerate(x)]
        return studies[0].values[add_fit(studies, "x*", ["x0", "x1"])[0]]

    assert predictions([1e200, 1e-200]) == pytest.approx(predictions([1, 1]))


def test_a_comparison_with_no_value_leaves_the_last_one(root, here):
    assert pgdl("compare", root, "--measure", "vc_dimension", "--workers", 0).code == 0
    before = summary()
    run = pgdl("compare", root, "--measure", "augment_margin", "--workers", 0)
    assert (run.code, "it needs images" in run.text) == (1, True)
    assert summary().equals(before)
