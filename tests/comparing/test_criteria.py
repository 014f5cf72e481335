import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pgdl
from pgdl.comparing.statistics.intervals import Retrainings, interval
from pgdl.contract.cmi import Grid

CELLS = np.array(list(itertools.product(*map(range, (2, 2, 2, 2, 3)))))
HPARAMS = dict(zip("abcde", CELLS.T, strict=True))
TABLE = pd.DataFrame(
    {
        "width": [1, 1, 1, 2, 2, 2],
        "depth": [1, 2, 3, 1, 2, 3],
        "gap": [1, 2, 3, 4, 5, 6],
        "measure": [1, 3, 2, 4, 3, 9],
    }
)


@given(st.integers(0, 10**6))
def test_kendall_is_tau_b_counted_pair_by_pair(seed):
    table = pd.DataFrame(
        np.random.default_rng(seed).integers(6, size=(20, 2)), columns=["m", "gap"]
    )
    first, second = (np.sign(np.subtract.outer(each, each)) for each in table.to_numpy().T)
    expected = (first * second).sum() / np.sqrt(np.abs(first).sum() * np.abs(second).sum())
    assert pgdl.kendall(table, "m", "gap") == pytest.approx(expected)


def test_granulated_kendall():
    # Width: right, tied, right, so 2/3. Depth: two right of three in both sets, so 1/3.
    assert pgdl.granulated_kendall(TABLE, "measure", "gap", ["width", "depth"]) == pytest.approx(
        0.5
    )


def test_sign_error_is_that_of_the_worst_change():
    # Depth 1 to 2 and depth 2 to 3 are each wrong at one width of two; width is wrong by 1/6.
    assert pgdl.sign_error(TABLE, "measure", "gap", ["width", "depth"]) == 0.5
    mended = TABLE.assign(measure=[1, 2, 3, 1, 5, 6])
    assert pgdl.sign_error(mended, "measure", "gap", ["width", "depth"]) == pytest.approx(1 / 6)


def test_cmi_runs_to_100_and_refuses_blanks():
    table = pd.DataFrame({**HPARAMS, "gap": np.arange(48) * 7 % 48})
    assert pgdl.cmi(table, "gap", "gap", list("abcde")) == pytest.approx(100)
    with pytest.raises(pgdl.PgdlError, match="no finite value in row 3"):
        pgdl.cmi(table.assign(m=table.gap.where(table.index != 3)), "m", "gap", list("abcde"))


def test_random_measures_pass_chance_one_time_in_twenty():
    rng = np.random.default_rng(1)
    table = pd.DataFrame({**HPARAMS, "gap": CELLS @ rng.normal(size=5) + rng.normal(size=48)})
    scores = 100 * Grid(table.gap, HPARAMS).scores(rng.normal(size=(2000, 48)))
    assert np.mean(scores > pgdl.chance(table, "gap", list("abcde"))) == pytest.approx(
        0.05, abs=0.02
    )


@pytest.mark.parametrize("noise", [5, 1, 0.2], ids=["weak", "middling", "strong"])
@pytest.mark.slow
def test_intervals_cover_the_expected_score_and_are_not_too_wide(noise):
    rng = np.random.default_rng(0)
    effects = CELLS @ rng.normal(size=5)
    gaps = effects / effects.std() + 0.3 * rng.normal(size=(1000, 48))
    values, rivals = (gaps + scale * rng.normal(size=gaps.shape) for scale in (noise, 0.7))
    scores, rival_scores = (Grid(gaps[0], HPARAMS).scores(each, gaps) for each in (values, rivals))

    own, paired = [], []
    for zoo in range(150):
        retrainings = Retrainings(Grid(gaps[zoo], HPARAMS))
        draws = retrainings.scores(values[zoo])
        own.append(interval(draws))
        paired.append(interval(draws - retrainings.scores(rivals[zoo])))
    for spans, truth in ((own, scores), (paired, scores - rival_scores)):
        low, high = np.transpose(spans)
        coverage = np.mean((low <= truth.mean()) & (truth.mean() <= high))
        width = np.mean(high - low) / np.ptp(interval(truth))
        print(f"coverage {coverage:.2f}, width {width:.2f} times the scores' own 90% range")
        assert coverage >= 0.85
        assert width <= 1.5
