import itertools
import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import pgdl, python, write_tiny_task

HOSTILE = "=<script>alert('$x^$')</script>"
COLUMNS = [
    *("task", "measure", "cmi", "cmi_low", "cmi_high", "chance", "kendall", "granulated_kendall"),
    *("sign_error", "diff_low", "diff_high", "seconds", "note", "baseline"),
    *("kendall_low", "kendall_high", "partial_kendall", "partial_chance", "chance_of_best"),
    "worst_change",
]


@pytest.fixture
def sheet(here):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        itertools.product(range(3), "xy", (0.1, 0.2), (8, 16)), columns=list("abcd")
    )
    table["gap"] = rng.random(24)
    table = table.assign(model=range(24), exact=table.gap, winner=rng.random(24), remark="fine")
    table[HOSTILE], table["holed"] = -table.gap, table.gap.where(table.index != 2)
    table.to_csv("runs.csv")
    flags = "--hparams", "a,b,c,d", "--measure", "*", "--run", "model", "--out", "out"
    return "compare", "--table", "runs.csv", *flags


@pytest.mark.slow
def test_a_table_is_scored_without_tensorflow(sheet, here):
    run = python("-X", "importtime", "-m", "pgdl", *sheet)
    assert run.returncode == 0
    assert "tensorflow" not in run.stderr
    summary = pd.read_csv("out/summary.csv")
    assert list(summary.columns) == COLUMNS
    assert list(summary.measure) == ["exact", "winner", "'" + HOSTILE, "holed"]
    exact, winner, negated, holed = summary.itertuples()
    assert (exact.cmi, exact.kendall, exact.granulated_kendall, exact.sign_error) == pytest.approx(
        (100, 1, 1, 0)
    )
    assert exact.diff_low > 50
    assert (winner.diff_low, winner.diff_high) == (0, 0)
    assert (negated.kendall, negated.sign_error, negated.note) == (-1, 1, "points the wrong way")
    assert np.isnan(holed.cmi)
    assert "line 4" in holed.note
    assert "<script>" not in (here / "out/report.html").read_text()


@pytest.mark.slow
def test_a_measure_that_does_not_apply_is_a_blank_and_averages_stay_fair(root, here):
    write_tiny_task(root, "uninitialised")
    for path in root.glob("input_data/uninitialised/*/weights_init.hdf5"):
        path.unlink()
    names = ["--measure", "distance_from_init", "--measure", "1 / path_norm"]
    run = pgdl("compare", root, *names, "--workers", 0, "--out", "out")
    assert run.code == 0, run.text
    summary = pd.read_csv("out/summary.csv")
    assert summary.cmi.isna().tolist() == [False, False, True, False]
    assert summary.cmi[0] == pytest.approx(100)
    assert "weights_init.hdf5 is missing" in summary.note[2]
    both, alone = run.text.split("tiny, uninitialised (chance")[1].split("\ntiny (chance")
    assert "distance_from_init" not in both
    assert "1 / path_norm" in alone
    values = pd.read_csv("out/values.csv")
    assert values.distance_from_init[:8].tolist() == [2 * n**2 for n in range(1, 9)]


@pytest.mark.slow
def test_its_own_values_of_several_tasks_give_the_same_scores(root, here):
    write_tiny_task(root, "other")
    reference = root / "reference_data/other/model_configs.json"
    reference.write_text(reference.read_text().replace('"c":', '"d":'))
    names = ["--measure=-path_norm", "--baseline", "distance_from_init"]
    run = pgdl("compare", root, *names, "--workers", 0, "--out", "out")
    assert "over the baseline, distance_from_init" in run.text
    values = pd.read_csv("out/values.csv")
    assert list(values.train_accuracy - values.test_accuracy) == pytest.approx(list(values.gap))
    for more in ([], ["--hparams", "a,b,c,d"]):
        again = "--table", "out/values.csv", "--baseline", "distance_from_init", *more
        assert pgdl("compare", *again, "--out", "again").code == 0
        first, second = (pd.read_csv(f"{out}/summary.csv") for out in ("out", "again"))
        pd.testing.assert_frame_equal(first.drop(columns="seconds"), second.drop(columns="seconds"))
    assert set(first.baseline) == {"distance_from_init"}


@pytest.mark.slow
def test_repeats_show_a_measures_own_noise(root, here):
    (here / "luck.py").write_text(
        "from pgdl_measures import measure\n@measure\ndef luck(probe):\n"
        "    return (-1) ** probe.seed * sum(abs(w).sum() for w in probe.weights())\n"
    )
    names = ["--plugin", "luck.py", "--measure", "luck", "--measure", "distance_from_init"]
    assert pgdl("compare", root, *names, "--repeats", 2, "--seed", 4, "--workers", 0).code == 0
    luck, steady = pd.read_csv("out/compare/summary.csv").itertuples()
    assert (luck.kendall, luck.kendall_sd) == pytest.approx((0, 2**0.5))
    assert (steady.kendall, steady.kendall_sd, steady.cmi_sd) == pytest.approx((1, 0, 0))
    page = (here / "out/compare/report.html").read_text()
    assert "<dt>seed</dt><dd>4</dd>" in page
    assert "winner(" in page or "<code>winner</code>" in page


@pytest.mark.slow
def test_a_broken_model_fails_the_comparison_aloud(root, here):
    (root / "input_data/tiny/model_2/weights.hdf5").write_text("?")
    run = pgdl("compare", root, "--measure", "path_norm", "--workers", 0, "--out", "out")
    assert run.code == 1
    assert "model_2" in pd.read_csv("out/summary.csv").note[0]


@pytest.mark.slow
def test_a_broken_model_with_an_extreme_gap_does_not_cost_the_report(root, here):
    folder = root / "input_data/tiny/model_7"
    shutil.copy(folder / "weights_init.hdf5", folder / "weights.hdf5")  # all zeros
    run = pgdl("compare", root, "--measure", "path_norm", "--workers", 0, "--out", "out")
    assert "model_7: train accuracy is 50.0%" in run.text
    assert (here / "out/report.html").exists()


def test_the_report_opens_in_a_browser_with_no_errors_and_no_requests(root, here):
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    if not browser:
        pytest.skip("needs chromium on PATH")
    from playwright.sync_api import sync_playwright

    write_tiny_task(root, "<img src=x onerror=alert(1)>")
    assert pgdl("compare", root, "--measure", "path_norm", "--workers", 0, "--out", "out").code == 0
    events, address = [], (here / "out/report.html").as_uri()
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=browser).new_page(
            viewport={"width": 360, "height": 700}
        )
        for kind in ("request", "console", "pageerror", "dialog"):
            page.on(kind, lambda event: events.append(getattr(event, "url", str(event))))
        page.goto(address)
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        overflow = page.evaluate("document.documentElement.scrollWidth - innerWidth")
        headings = page.locator("h2").all_text_contents()
    assert [event for event in events if not event.startswith("data:")] == [address]
    assert len(widths) == 1 + 2 * 4
    assert min(widths) > 0
    assert overflow <= 0
    assert "<img src=x onerror=alert(1)>" in headings
