"""The criteria that need no grid, on simulated random searches whose truth is known."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.stats import kendalltau

import pgdl
from pgdl.comparing.statistics import kendall
from pgdl.comparing.statistics.intervals import best_of
from pgdl.comparing.statistics.partial import Controls
from pgdl.contract.cmi import Grid
from pgdl.measuring.names import variants

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def search(rng, runs):
    """Its settings, and a random effect of theirs that bends and interacts, of deviation 1."""
    u, arch, weights = rng.uniform(-1, 1, (3, runs)), rng.integers(3, size=runs), rng.normal(size=7)
    settings = {"lr": 10 ** (1.5 * u[0] - 3), "wd": 10 ** (u[1] - 4), "dropout": (u[2] + 1) / 4}
    terms = *u, (u[0] - 0.2) ** 2, u[0] * u[1], arch / 2, np.sin(2 * u[0]) * (arch == 1)
    effect = weights @ terms
    return settings | {"arch": np.array(["mlp", "cnn", "vit"])[arch]}, effect / effect.std()


@pytest.mark.parametrize("runs", [24, 100])
def test_the_interval_of_tau_covers_that_of_all_possible_runs(runs):
    rng, covered = np.random.default_rng(runs), []
    for noise in (0.3, 0.7, 1.5, 9):
        gaps = search(rng, 40_000)[1] + 0.3 * rng.normal(size=40_000)
        values = np.exp(gaps + noise * rng.normal(size=len(gaps)))
        truth = kendalltau(values, gaps).statistic
        for rows in np.arange(200 * runs).reshape(-1, runs):
            low, high = kendall.tau_interval(values[rows], gaps[rows])
            covered.append(low <= truth <= high)
    print(f"{runs} runs: the intervals cover {np.mean(covered):.1%}")
    assert 0.85 <= np.mean(covered) <= 0.95


@pytest.mark.parametrize(("runs", "least_found"), [(24, 0.25), (100, 0.95)])
@pytest.mark.slow
def test_partial_kendall_finds_only_what_the_settings_do_not_say(runs, least_found):
    rng, passed = np.random.default_rng(runs), []
    for noise in (0.15, 0.3, 0.6) * 40:
        (settings, effect), (own, other) = search(rng, runs), noise * rng.normal(size=(2, runs))
        controls = Controls(settings, effect + own)
        measures = np.exp(effect + other), np.log(settings["lr"]) + other, effect + own + other / 2
        passed.append([abs(tau) > chance for tau, chance in map(controls.partial_tau, measures)])
    echo, rate, telling = np.mean(passed, axis=0)
    print(f"{runs} runs: an echo passes in {echo:.0%}, the rate {rate:.0%}, news {telling:.0%}")
    assert max(echo, rate) <= 0.1
    assert telling >= least_found


@pytest.mark.slow
def test_a_threshold_in_the_settings_is_no_news_either():
    rng, passed = np.random.default_rng(0), []
    for _ in range(40):
        settings, _ = search(rng, 100)
        gaps, values = 2 * (settings["lr"] * settings["wd"] > 1e-7) + rng.normal(0, 0.3, (2, 100))
        tau, chance = Controls(settings, gaps).partial_tau(values)
        passed.append(abs(tau) > chance)
    assert np.mean(passed) <= 0.1


def test_partial_kendall_is_the_tau_of_what_was_added_to_the_settings_effect():
    rng = np.random.default_rng(0)
    (settings, effect), (own, other) = search(rng, 600), 0.4 * rng.normal(size=(2, 600))
    runs = pd.DataFrame(settings).assign(gap=effect + own, m=np.exp(own + other - effect))
    found = pgdl.compare(runs, hparams=list(settings), measures="m").iloc[0]
    assert found.kendall < -0.3
    assert found.partial_kendall == pytest.approx(kendalltau(own, own + other).statistic, abs=0.03)
    allowed = pgdl.compare(runs.assign(train_loss=own), hparams=list(settings), measures="*")
    assert not abs(allowed.partial_kendall[0]) > allowed.partial_chance[0]


def test_the_best_of_twelve_random_measures_passes_its_chance_one_time_in_twenty():
    rng = np.random.default_rng(0)
    cells = np.array([*itertools.product(*map(range, (2, 2, 2, 2, 3)))])
    grid = Grid(cells @ rng.normal(size=5) + rng.normal(size=48), dict(enumerate(cells.T)))
    scores = 100 * grid.scores(rng.random((12 * 400, 48))).reshape(-1, 12).max(axis=1)
    on_a_grid = np.mean(scores > best_of(100 * grid.random_scores(), 12))
    gaps, values = rng.random(30).round(1), rng.random((1000, 12, 30, 1))
    signs = np.sign(np.subtract.outer(gaps, gaps))
    taus = (np.sign(values - values.swapaxes(2, 3)) * signs).sum(axis=(2, 3))
    best = np.abs(taus).max(axis=1) / np.sqrt(30 * 29 * np.abs(signs).sum())
    without = np.mean(best > kendall.chance_of_best(kendall.spread_by_chance(gaps), 12))
    print(f"on a grid {on_a_grid:.1%}, and without one {without:.1%}")
    assert 0.02 <= min(on_a_grid, without) <= max(on_a_grid, without) <= 0.08


@pytest.fixture
def runs():
    """Within an architecture, `norm` ranks backwards. Each `m_` is exact for one of them alone."""
    rng = np.random.default_rng(0)
    size, own = np.repeat([0, 1, 2], 20), rng.random(60)
    table = pd.DataFrame({"arch": np.array(["mlp", "cnn", "vit"])[size], "gap": size + own})
    table = table.assign(**{"hp.lr": rng.random(60), "hp.wd": rng.random(60)}, norm=2 * size - own)
    noise = rng.normal(size=60)
    return table.assign(m_0=own + 0.2 * noise, m_1=own + 5 * noise * (size > 0))


@pytest.mark.parametrize("by", ["arch", None])
def test_a_pooled_sign_that_the_groups_contradict_is_said_first(runs, by):
    with pytest.warns(UserWarning, match=".") as said:
        found = pgdl.compare(runs, hparams="hp.*", measures="norm", by=by)
    assert "by arch, it is -1.00 for cnn, -1.00 for mlp, -1.00 for vit" in str(said[0].message)
    assert found.kendall.tolist()[1:] == [-1] * 3 * bool(by)
    assert found.kendall[0] == pytest.approx(kendalltau(runs.norm, runs.gap).statistic)


def test_a_sweep_is_scored_with_the_option_that_the_other_groups_favour(runs):
    found = pgdl.compare(runs, hparams="hp.*", measures="m_*", by="arch")
    taus = found.dropna(subset="group").pivot(index="group", columns="measure", values="kendall")
    assert taus.m_1.mlp == 1
    assert taus["m_*"].equals(taus.m_0)
    assert found.note.iloc[-1].startswith("m_0, chosen on the others")


def test_a_list_sweeps_an_option():
    assert list(variants("dbi(layer=[0, -1], p=2) * mixup(weight=[0.3, 0.5])")) == [
        f"dbi(layer={layer}, p=2) * mixup(weight={weight})"
        for layer in (0, -1)
        for weight in (0.3, 0.5)
    ]
    assert variants("dbi*mixup") == {"dbi*mixup": "dbi*mixup"}
    with pytest.raises(pgdl.PgdlError, match="stands for 0 measures"):
        variants("dbi(layer=[])")


def test_a_star_takes_every_numeric_column_but_the_gaps_own_and_the_settings(runs):
    table = runs.assign(seen=1 - runs["hp.lr"] / 9).assign(unseen=lambda t: t.seen - t.gap / 4)
    found = pgdl.compare(table.drop(columns="gap"), "seen - unseen", "hp.*", measures="*")
    assert found.measure.tolist() == ["norm", "m_0", "m_1"]
    assert found.kendall[1] == pytest.approx(kendalltau(runs.m_0, runs.gap).statistic)


def test_accuracies_in_two_units_give_no_gap(runs):
    table = runs.assign(train_acc=0.99, test_acc=90 - runs.gap)
    with pytest.raises(pgdl.PgdlError, match="some values are in percent"):
        pgdl.compare(table, "train_acc - test_acc", "hp.*", measures="norm")


def test_float32_settings_and_a_parent_run_change_nothing_and_totals_are_refused():
    rng, names = np.random.default_rng(0), ["params.opt", "params.lr", "params.wd"]
    clean = pd.DataFrame(itertools.product("ab", (0.1, 0.01, 0.001), (0.3, 0.7)), columns=names)
    clean = clean.assign(gap=rng.random(12), m=rng.random(12))
    messy = clean.copy()
    messy.loc[::2, names[1:]] = clean[names[1:]][::2].astype("float32").astype(float)
    expected = pgdl.cmi(clean, "m", "gap", names)
    assert pgdl.cmi(messy, "m", "gap", names) == expected
    parent = pd.DataFrame([{"params.trials": 12}])
    assert pgdl.compare(pd.concat([messy, parent]), measures="m").cmi.tolist() == [expected]
    totals = pd.DataFrame([{names[0]: "Gesamt", **clean[["gap", "m"]].sum()}])
    for extra, cause in ((totals, "may be a row of totals"), (messy[:1], "repeats an earlier row")):
        with pytest.raises(pgdl.PgdlError, match=f"row 12: .*{cause}"):
            pgdl.compare(pd.concat([messy, extra]), measures="m")


@pytest.mark.parametrize("summary", ["mean", "std", "max"])
def test_a_first_or_last_row_that_summarises_the_others_is_known_by_its_numbers(runs, summary):
    runs.loc["Mittel"] = runs.select_dtypes("number").agg(summary).round(3)
    with pytest.raises(pgdl.PgdlError, match="row 60: its numbers summarise the other rows"):
        pgdl.compare(runs, hparams="hp.*", measures="norm")
    if summary == "mean":
        with pytest.raises(pgdl.PgdlError, match="row 0: its numbers summarise the other rows"):
            pgdl.compare(runs[::-1], hparams="hp.*", measures="norm")
