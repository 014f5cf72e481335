import itertools
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import pgdl
from matplotlib.figure import Figure
from scipy.stats import kendalltau

from pgdl import PgdlError, cmi, compare, kendall
from pgdl.comparing.report import figures

ODD_NAME = r"[a]_b & 50% \x $é τ^2~ ‖W‖₂ 模型 #<{"


@pytest.fixture
def runs(here):
    rng = np.random.default_rng(0)
    grid = itertools.product(["none", "flip", "mix"], (0.1, 0.2), (8, 16), (1, 2))
    table = pd.DataFrame(grid, columns=list("abcd")).assign(gap=rng.random(24))
    return table.assign(m=table.gap + rng.random(24))


def compared(*more):
    measures = () if "--measure" in more else ("--measure", "*")
    run = pgdl("compare", "--table", "t.csv", "--out", "out", *measures, *more)
    assert run.code == 0, run.text
    return run, pd.read_csv("out/summary.csv", index_col="measure")


def test_unfinished_runs_and_columns_that_nobody_asked_for_change_nothing(runs):
    extra = runs[:3].assign(State=["crashed", "running", "finished"], gap=[0.5, 0.6, "#DIV/0!"])
    table = pd.concat([runs.assign(State="finished"), extra]).replace({"a": {"none": ""}})
    table = table.assign(commit=["1234567"] + ["ab12cd3"] * 26, ratio=["1/2"] + [1] * 26)
    for name in ("Notes", "Notes", ""):
        table.insert(0, name, "x", allow_duplicates=True)
    table.iloc[:, ::-1].to_csv("t.csv", index=False)
    run, summary = compared("--hparams", "a,b,c,d", "--measure", "M")
    assert "1 crashed (line 26); 1 running (line 27); 1 with no gap (line 28)" in run.text
    assert summary.cmi.to_dict() == {"m": pytest.approx(cmi(runs, "m", "gap", "abcd"))}
    assert "not scored: ratio, commit" in compared("--hparams", "a,b,c,d")[0].text
    asked = pgdl("compare", "--table", "t.csv", "--hparams", "a,b,c,d", "--measure", "ratio")
    assert (asked.code, "line 2: 'ratio' is '1/2'" in asked.text) == (1, True)


def test_measures_must_be_named_and_the_error_gives_a_command_that_runs(runs):
    table = runs.assign(sensitivity=1 - runs.gap, margin_dev=-runs.m)
    table.assign(name=["max pooling", *(f"run {n}" for n in range(23))]).to_csv("my runs.csv")
    refusal = pgdl("compare", "--table", "my runs.csv", "--hparams", "a,b,c,d")
    assert refusal.code == 1
    assert "These hold numbers: m, sensitivity, margin_dev." in refusal.text
    command = shlex.split(refusal.text.splitlines()[-1].replace("--measure sensitivity", ""))
    assert pgdl(*command[1:]).code == 0
    assert pd.read_csv("out/compare/summary.csv").measure.tolist() == ["m", "margin_dev"]
    assert pd.read_csv("out/compare/values.csv").model[0] == "max pooling"


@pytest.mark.parametrize("ids", [[f"t{n}" for n in range(24)], range(24)])
def test_a_log_of_epochs_is_refused_until_its_runs_are_named(runs, ids):
    runs = runs.assign(which=ids)
    early = runs.assign(gap=runs.gap[::-1].to_numpy(), m=1 - runs.m)
    # Each run's last gap and last measure are on separate rows.
    pd.concat([early, runs.assign(m=None), runs.assign(gap=None)]).to_csv("t.csv", index=False)
    refusal = pgdl("compare", "--table", "t.csv", "--hparams", "a,b,c,d", "--measure", "*")
    assert "line 26: 'which' repeats, so these 72 rows may be 24 runs" in refusal.text
    summary = compared("--hparams", "a,b,c,d", "--run", "which")[1]
    assert summary.kendall.to_dict() == {"m": pytest.approx(kendalltau(runs.m, runs.gap)[0])}


@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
def test_cells_that_hold_dicts_are_flattened(runs, suffix):
    results = runs[["gap", "m"]].assign(spare=np.nan).to_dict("records")
    export = pd.DataFrame({"summary": results, "config": runs[list("abcd")].to_dict("records")})
    export.to_csv("t.csv")
    export.to_json("t.jsonl", orient="records", lines=True)
    expected = pytest.approx(cmi(runs, "m", "gap", "abcd"))
    for table in (export, f"t{suffix}"):
        assert compare(table, hparams="a,b,c,d", measures="m").cmi.item() == expected
        assert cmi(table, "m", "gap", "abcd") == expected


def test_a_dataframe_keeps_its_types(runs):
    # As text, these two would be one level, and a list of widths would be a number.
    typed = runs.assign(c=runs.c.map({8: "NA", 16: "-"}), d=runs.d.map({1: (64, 32), 2: (64,)}))
    assert cmi(typed, "m", "gap", "abcd") == cmi(runs, "m", "gap", "abcd")


def test_the_criteria_read_a_table_as_compare_does(runs):
    failed = runs[:1].assign(status="FAILED", gap=9.0, m=-9.0)
    with pytest.warns(UserWarning, match=r"1 failed \(row 24\)"):
        tau = kendall(pd.concat([runs.assign(status="FINISHED"), failed]), "m", "gap")
    assert tau == pytest.approx(kendalltau(runs.m, runs.gap)[0])
    with pytest.raises(PgdlError, match="tasks one, two, whose gaps cannot be pooled"):
        kendall(runs.assign(task=["one", "two"] * 12), "m", "gap")
    with pytest.raises(PgdlError, match="'e' is empty"):
        cmi(runs.assign(e=None), "m", "gap", "abcde")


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
    run, summary = compared("--gap", "value", "--measure", "user_attrs_*")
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
    table = pd.concat([runs.assign(Task=["cifar"] * 23 + ["CIFAR"]), harder])
    table.to_csv("t.csv", index=False)
    summary = compared("--hparams", "a,b,c,d")[1]
    assert list(summary.task) == ["cifar", "svhn"]
    assert list(summary.cmi) == pytest.approx([cmi(runs, "m", "gap", "abcd")] * 2)
    table.replace("CIFAR", "cifra").to_csv("t.csv", index=False)
    refusal = pgdl("compare", "--table", "t.csv", "--hparams", "a,b,c")
    assert "line 25: 'Task' is 'cifra'" in refusal.text
    table.replace("CIFAR", "cifar").rename(columns={"Task": "data"}).to_csv("t.csv", index=False)
    assert "differ in 'data' are scored together" in compared("--hparams", "a,b,c,d")[0].text


def test_states_under_a_header_of_two_rows_are_left_out_or_counted(runs):
    ended = runs[:4].assign(state=["PRUNED", "OOM", "timed out", "done"], gap=[1, 2, 3, np.inf])
    table = pd.concat([runs.assign(state=["done"] * 23 + ["stopped"]), ended])
    names = [*(("params", name) for name in "abcd"), ("own", "gap"), ("own", "m"), ("state", "")]
    table.set_axis(pd.MultiIndex.from_tuples(names), axis=1).to_csv("t.csv")
    run, summary = compared("--hparams", "a,b,c,d")
    assert summary.cmi.to_dict() == {"m": pytest.approx(cmi(runs, "m", "gap", "abcd"))}
    assert "1 pruned (line 27); 1 oom (line 28); 1 timed out (line 29); 1 with no gap" in run.text
    assert "for finished: 23 done, 1 stopped" in run.text


def test_the_latex_marks_a_measure_that_ranks_backwards_and_never_as_best(runs):
    runs.assign(reverse=1 - runs.gap).to_csv("t.csv")
    score, table = compared("--hparams", "a,b,c,d")[1].cmi, Path("out/table.tex").read_text()
    assert score.reverse > score.m
    assert rf"reverse & ${score.reverse:.1f}^{{\dagger}}$" in table
    assert rf"m & $\mathbf{{{score.m:.1f}}}$" in table
    assert "ranks backwards" in table


@pytest.mark.parametrize("prefix", ["param_", "params.", "config/"])
def test_an_exports_settings_are_found_by_their_prefix(runs, prefix):
    runs.rename(columns={name: prefix + name for name in "abcd"}).to_csv("t.csv")
    assert compared()[1].cmi.to_dict() == {"m": pytest.approx(cmi(runs, "m", "gap", "abcd"))}


@pytest.fixture
def log(runs):
    """Three epochs of each run, of which the last is in `runs`."""
    epochs = [runs.assign(run=runs.index, epoch=n, m=runs.m * (n - 1.5)) for n in range(3)]
    return pd.concat(epochs, ignore_index=True)


def test_a_log_is_refused_unless_its_rows_end_with_each_runs_last(runs, log):
    expected = kendalltau(runs.m, runs.gap).statistic
    assert kendall(log, "m", "gap", run="run") == pytest.approx(expected)
    spaces = np.where(log.epoch == 0, "run\N{NO-BREAK SPACE}", "run ")
    spaced = log.assign(run=spaces.astype(object) + log.run.map(str).to_numpy(object))
    assert kendall(spaced, "m", "gap", run="run") == pytest.approx(expected)
    with pytest.raises(PgdlError, match="'run' repeats"):
        kendall(log, "m", "gap")
    for unordered in (
        log[::-1],
        log.sample(frac=1, random_state=0),
        log.assign(epoch=log.epoch / 2)[::-1],
    ):
        with pytest.raises(PgdlError, match="last row does not have its highest 'epoch'"):
            kendall(unordered, "m", "gap", run="run")
    with pytest.raises(PgdlError, match="'a' differs from an earlier row of the same run"):
        cmi(log.assign(run=log.run % 8), "m", "gap", list("abcd"), run="run")


def test_a_log_is_known_whatever_became_of_its_ids_and_settings(log):
    log = log.sort_values(["run", "epoch"])
    longer = pd.concat([log, log.assign(epoch=log.epoch + 3, m=log.m + 9)])
    for table, cause in (
        (log.assign(b=log.b * 0.9**log.epoch), "'run' repeats"),
        (log.assign(run=log.run.where(log.epoch == 0)), "'run' repeats"),
        (log.assign(run=log.run.mask(log.index == 30)), "'run' repeats"),
        (longer.drop(columns="run"), "'m' drifts with 'epoch'.* --run a,b,c,d "),
    ):
        with pytest.raises(PgdlError, match=cause):
            cmi(table, "m", "gap", list("abcd"))
    with pytest.raises(PgdlError, match="'run' repeats"):
        kendall(log[["run", "epoch", "m", "gap"]], "m", "gap")


def test_seeds_and_sweeps_that_are_numbered_alike_are_no_log(runs):
    rng = np.random.default_rng(1)
    seeds = pd.concat(runs.assign(seed=n, gap=rng.random(24), m=rng.random(24)) for n in range(5))
    expected = pytest.approx(kendalltau(seeds.m, seeds.gap).statistic)
    with pytest.warns(UserWarning, match="repeated"):
        assert compare(seeds, hparams="a,b,c,d", measures="m").kendall.item() == expected
    sweeps = runs.assign(study=["first", "second"] * 12, number=np.arange(24) // 2)
    assert kendall(sweeps, "m", "gap") == pytest.approx(kendalltau(runs.m, runs.gap).statistic)


@pytest.mark.parametrize("rows_for_an_epoch", [1, 2])
def test_a_run_that_diverged_does_not_get_an_earlier_epochs_gap(runs, log, rows_for_an_epoch):
    log.loc[(log.run == 0) & (log.epoch == 2), "gap"] = np.nan
    if rows_for_an_epoch == 2:
        log = pd.concat([log.assign(m=None), log.assign(gap=None)]).sort_index(kind="stable")
    with pytest.warns(UserWarning, match="left out 1 of 24 runs"):
        tau = kendall(log, "m", "gap", run="run")
    assert tau == pytest.approx(kendalltau(runs.m[1:], runs.gap[1:]).statistic)


def test_a_log_may_repeat_its_steps_and_each_run_has_its_own_pace(runs, log):
    expected = pytest.approx(kendalltau(runs.m, runs.gap).statistic)
    final_test = runs.assign(run=runs.index, epoch=0, m=None)  # as Lightning writes it
    assert kendall(pd.concat([log, final_test]), "m", "gap", run="run") == expected

    long = pd.concat(runs.assign(run=runs.index, epoch=n) for n in range(11)).reset_index()
    is_slow = (long.run == 1) & (long.epoch % 5 > 0)
    has_diverged = (long.run == 0) & (long.epoch > 7)
    with pytest.warns(UserWarning, match=r"left out 1 of 24 runs: 1 with no gap \(row 240\)"):
        kendall(long.assign(gap=long.gap.mask(is_slow | has_diverged)), "m", "gap", run="run")


def test_a_sorted_grid_and_a_setting_that_is_not_named_are_ordinary(runs):
    table = runs.assign(gap=np.arange(24) % 4 + np.arange(24) / 99, m=np.arange(24))
    table = table.assign(b=2.0 ** np.arange(24), depth=np.arange(24) % 4)
    assert cmi(table.assign(b=runs.b), "gap", "gap", list("abc")) == pytest.approx(100)
    expected = kendalltau(table.m, table.gap).statistic
    assert kendall(table[["b", "gap", "m"]], "m", "gap") == pytest.approx(expected)


def test_a_key_of_two_dicts_must_be_named_in_full(runs):
    results = runs[["gap", "m"]].assign(b=runs.m).to_dict("records")
    export = pd.DataFrame({"summary": results, "config": runs[list("abcd")].to_dict("records")})
    with pytest.raises(PgdlError, match=r"no column is named 'b'.*config\.b"):
        compare(export, hparams="a,b,c,d", measures="m")
    score = compare(export, hparams="config.*", measures="m").cmi.item()
    assert score == pytest.approx(cmi(runs, "m", "gap", "abcd"))
