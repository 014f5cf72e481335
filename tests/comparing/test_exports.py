import itertools
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import pgdl
from matplotlib.figure import Figure
from scipy.stats import kendalltau

from pgdl import cmi
from pgdl.comparing.report import figures

ODD_NAME = r"[a]_b & 50% \x $é τ^2~ ‖W‖₂ 模型 #<{"


@pytest.fixture
def runs(here):
    rng = np.random.default_rng(0)
    grid = itertools.product(["none", "flip", "mix"], (0.1, 0.2), (8, 16), (1, 2))
    table = pd.DataFrame(grid, columns=list("abcd")).assign(gap=rng.random(24))
    return table.assign(m=table.gap + rng.random(24))


def compared(*more):
    run = pgdl("compare", "--table", "t.csv", "--out", "out", *more)
    assert run.code == 0, run.text
    return run, pd.read_csv("out/summary.csv", index_col="measure")


def test_unfinished_runs_and_columns_that_nobody_asked_for_change_nothing(runs):
    extra = runs[:3].assign(State=["crashed", "running", "finished"], gap=[0.5, 0.6, "#DIV/0!"])
    totals = pd.DataFrame({"gap": [0.5], "m": [1.0]})
    table = pd.concat([runs.assign(State="finished"), extra, totals]).replace({"a": {"none": ""}})
    table = table.assign(commit=["1234567"] + ["ab12cd3"] * 27, ratio=["#DIV/0!"] + [1] * 27)
    for name in ("Notes", "Notes", ""):
        table.insert(0, name, "x", allow_duplicates=True)
    table.iloc[:, ::-1].to_csv("t.csv", index=False)
    run, summary = compared("--hparams", "a,b,c,d")
    assert "4 of 28 runs: 1 crashed, 1 running, 1 with no gap, 1 with no settings" in run.text
    assert summary.cmi.dropna().to_dict() == {"m": pytest.approx(cmi(runs, "m", "gap", "abcd"))}
    assert list(compared("--hparams", "a,b,c,d", "--measure", "M")[1].index) == ["m"]
    asked = pgdl("compare", "--table", "t.csv", "--hparams", "a,b,c,d", "--measure", "ratio")
    assert (asked.code, "line 2: 'ratio' is '#DIV/0!'" in asked.text) == (1, True)


def test_a_row_whose_cells_have_shifted_is_still_refused(runs):
    Path("t.csv").write_text(runs.to_csv(index=False) + "flip,0.1,8,1,0,5,0.7\n")
    assert "line 26: column 7" in pgdl("compare", "--table", "t.csv", "--hparams", "a,b,c").text


def test_an_optuna_study_goes_to_a_report_with_no_edit(here):
    optuna = pytest.importorskip("optuna", reason="needs optuna")

    def objective(trial):
        rate, depth = trial.suggest_float("rate", 0, 1), trial.suggest_int("depth", 1, 3)
        if trial.suggest_categorical("norm", [None, "batch"]):
            trial.suggest_float("momentum", 0, 1)
        trial.report(rate, 0)
        if trial.number % 4 == 0:
            raise optuna.TrialPruned
        trial.set_user_attr("sharpness", rate + depth / 9)
        return rate

    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    study.optimize(objective, n_trials=40)
    study.trials_dataframe().to_csv("t.csv")
    run, summary = compared("--gap", "value")
    done = study.trials_dataframe().query("state == 'COMPLETE'")
    expected = kendalltau(done.value, done.user_attrs_sharpness).statistic
    assert summary.kendall.to_dict() == {"user_attrs_sharpness": pytest.approx(expected)}
    assert summary[["cmi", "sign_error"]].isna().all(axis=None)
    assert "10 pruned" in run.text
    assert "form no grid" in run.text
    assert "form no grid" in Path("out/report.html").read_text()
    assert f"{expected:.2f}" in Path("out/table.tex").read_text()


def test_the_latex_compiles_with_any_name_and_with_the_figures(runs):
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex on PATH")
    runs.assign(m=-runs.m).rename(columns={"m": ODD_NAME}).to_csv("t.csv")
    compared("--hparams", "a,b,c,d")
    pictures = [rf"\includegraphics{{{path}}}" for path in Path("out/figures").iterdir()]
    assert len(pictures) == 4
    start = r"\documentclass{article}\usepackage{graphicx}\begin{document}\input{out/table}"
    Path("paper.tex").write_text("\n".join([start, *pictures, r"\end{document}"]))
    run = subprocess.run(["pdflatex", "-halt-on-error", "paper"], capture_output=True, check=False)
    assert run.returncode == 0, run.stdout


def test_an_earlier_runs_figures_go_and_the_users_stay(runs):
    runs.assign(old=runs.m).to_csv("t.csv")
    compared("--hparams", "a,b,c,d")
    Path("out/figures/mine.pdf").write_text("mine")
    compared("--hparams", "a,b,c,d", "--measure", "m")
    left = {path.name for path in Path("out/figures").iterdir()}
    assert left - {"mine.pdf"} == {
        f"{n}.{k}" for n in ("leaderboard-t", "t-m") for k in ("pdf", "png")
    }
    assert "mine.pdf" in left


def test_a_legend_shows_every_level_apart():
    levels = [
        "_own",
        "augmentation_flip",
        "augmentation_shift",
        *(f"{'x' * 20}{n}{'y' * 20}" for n in "12"),
    ]
    ax = Figure().add_subplot()
    figures.against_gap(ax, np.arange(5), np.arange(5), levels, "m", "augmentation")
    names = [text.get_text() for text in ax.get_legend().get_texts()]
    assert names[:3] == levels[:3]
    assert len(set(names)) == 5


def test_a_task_column_parts_the_runs_and_one_of_another_name_is_pointed_out(runs):
    harder = runs.assign(gap=runs.gap + 1, m=runs.m - 5, Task="svhn")
    totals = pd.DataFrame({"Task": ["Total"], "gap": [0.5]})
    table = pd.concat([runs.assign(Task=["cifar"] * 23 + ["CIFAR"]), harder, totals])
    table.to_csv("t.csv", index=False)
    run, summary = compared("--hparams", "a,b,c,d")
    assert list(summary.task) == ["cifar", "svhn"]
    assert list(summary.cmi) == pytest.approx([cmi(runs, "m", "gap", "abcd")] * 2)
    assert "left out 1 of the file's rows" in run.text
    table.replace("CIFAR", "cifra").to_csv("t.csv", index=False)
    assert (
        "line 25: 'Task' is 'cifra'"
        in pgdl("compare", "--table", "t.csv", "--hparams", "a,b,c").text
    )
    table[:-1].replace("CIFAR", "cifar").rename(columns={"Task": "data"}).to_csv(
        "t.csv", index=False
    )
    assert "differ in 'data' are scored together" in compared("--hparams", "a,b,c,d")[0].text


def test_states_under_a_header_of_two_rows_are_left_out_or_counted(runs):
    ended = runs[:4].assign(state=["PRUNED", "OOM", "timed out", "done"], gap=[1, 2, 3, np.inf])
    table = pd.concat([runs.assign(state=["done"] * 23 + ["stopped"]), ended])
    names = [*(("params", name) for name in "abcd"), ("own", "gap"), ("own", "m"), ("state", "")]
    table.set_axis(pd.MultiIndex.from_tuples(names), axis=1).to_csv("t.csv")
    run, summary = compared("--hparams", "a,b,c,d")
    assert summary.cmi.to_dict() == {"m": pytest.approx(cmi(runs, "m", "gap", "abcd"))}
    assert "1 pruned, 1 oom, 1 timed out, 1 with no gap" in run.text
    assert "for finished: 23 done, 1 stopped" in run.text


def test_the_latex_marks_a_measure_that_ranks_backwards_and_never_as_best(runs):
    runs.assign(reverse=1 - runs.gap).to_csv("t.csv")
    score, table = compared("--hparams", "a,b,c,d")[1].cmi, Path("out/table.tex").read_text()
    assert score.reverse > score.m
    assert rf"reverse & ${score.reverse:.1f}^{{\dagger}}$" in table
    assert rf"m & $\mathbf{{{score.m:.1f}}}$" in table
    assert "ranks backwards" in table


@pytest.mark.parametrize(
    ("prefix", "bookkeeping"),
    [
        ("param_", ["mean_fit_time", "std_score_time", "split0_test_score", "rank_test_score"]),
        ("params.", ["experiment_id", "start_time", "tags.seed"]),
        ("config/", ["pid", "timestamp", "time_total_s", "training_iteration"]),
    ],
)
def test_an_exports_settings_are_found_and_its_bookkeeping_is_scored_only_if_named(
    runs, prefix, bookkeeping
):
    table = runs.rename(columns={name: prefix + name for name in "abcd"})
    table.assign(**dict.fromkeys(bookkeeping, runs.m)).to_csv("t.csv")
    expected = pytest.approx(cmi(runs, "m", "gap", "abcd"))
    assert compared()[1].cmi.to_dict() == {"m": expected}
    assert compared("--measure", bookkeeping[0])[1].cmi.to_dict() == {bookkeeping[0]: expected}
