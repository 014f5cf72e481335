"""Where an assumption fails there is no figure, and where it holds there is one."""

import numpy as np
import pytest
from helpers import KIT
from scipy.signal import lfilter
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, TimeSeriesSplit, cross_val_score

import pgdl

pytestmark = pytest.mark.filterwarnings("ignore")


def drawn(count, seed=0):
    x = np.random.RandomState(seed).randn(count, 9)
    return x[:, 1:], 1 * (x[:, 1] + x[:, 0] > 0)


def repeated(noise):
    (x, y), rng = drawn(150), np.random.RandomState(1)
    rows = rng.permutation(np.arange(600) // 4)
    return x[rows] + noise * rng.randn(600, 8), y[rows]


def drifting():
    x = lfilter([0.2], [1, -0.98], np.random.RandomState(0).randn(600, 9), axis=0)
    return x[:, 1:], 1 * (x[:, 0] > 0)


def both(x, y, **options):
    model = ExtraTreesClassifier(20, random_state=0).fit(x, y)
    return pgdl.estimate({"object": model, "function": model.predict_proba}, (x, y), **options)


@pytest.mark.parametrize(
    ("data", "cause"),
    [(repeated(0), "copies"), (repeated(0.2), "near copies"), (drifting(), "time order")],
)
def test_rows_with_relatives_get_no_figure_and_no_winner(data, cause):
    table = both(*data)
    assert table.estimated_accuracy.isna().all()
    assert table.note.str.contains(cause).all()
    assert table.attrs["advice"].startswith("No model has an estimate")
    with pytest.raises(pgdl.PgdlError, match=cause):
        pgdl.Estimator(data)


@pytest.mark.parametrize("order", [np.arange, lambda _: np.argsort(drawn(600)[1])])
def test_independent_rows_get_a_figure_in_any_order(order):
    x, y = (each[order(600)] for each in drawn(600))
    truth = ExtraTreesClassifier(20, random_state=0).fit(x, y).score(*drawn(5000, 1))
    table = both(x, y, unlabelled=drawn(500, 2)[0])
    assert ((table.low < truth) & (truth < table.high)).all()


def test_a_searchs_own_splitter_says_how_to_part_the_rows():
    model, cv = ExtraTreesClassifier(20, random_state=0), TimeSeriesSplit(5)
    table = pgdl.estimate(GridSearchCV(model, {}, cv=cv).fit(*drifting()), drifting())
    expected = cross_val_score(model, *drifting(), cv=cv).mean()
    assert table.estimated_accuracy.item() == pytest.approx(expected)


def test_a_pool_with_other_shares_of_the_classes_takes_labels():
    x, y = drawn(6000)
    x[:, 0] += 2 * y
    rare = np.r_[np.flatnonzero(y == 0)[:750], np.flatnonzero(y)[:50]]
    pool = np.r_[x[y == 0][750:2150], x[y == 1][50:650]]
    row = pgdl.estimate(
        LogisticRegression().fit(x[rare], y[rare]), (x[rare], y[rare]), unlabelled=pool
    )
    assert row.estimated_accuracy.isna().all()
    assert "in the shares of their classes" in row.note.item()


def test_classes_of_three_cannot_spare_a_fold():
    x, y = drawn(150)[0], np.arange(150) // 3
    assert (
        "too few to spare a fold"
        in pgdl.estimate(LogisticRegression().fit(x, y), (x, y)).note.item()
    )


class Brief(LogisticRegression):
    def fit(self, x, y, is_thorough=False):
        return super().fit(x, y if is_thorough else np.random.permutation(y))  # noqa: NPY002


def test_a_refit_that_learns_less_than_the_model_did_is_not_used():
    x, y = drawn(600)
    row = pgdl.estimate(Brief().fit(x, y, is_thorough=True), (x, y)).iloc[0]
    assert row.evidence == "stand-ins"
    assert row.low < 0.75 < row.high  # the best that any rule can do


def test_a_splitter_that_only_deals_rows_out_does_not_part_relatives():
    assert (
        both(*repeated(0), cv=KFold(5, shuffle=True, random_state=0))
        .estimated_accuracy.isna()
        .all()
    )


def test_networks_that_learned_from_shifted_images_get_no_interval_that_misses():
    task = pgdl.load_task(KIT / "sample_data/input_data/fashion_vgg")
    chosen = task.hparams[task.hparams.depth == 3].groupby("augmentation").head(4)
    table = pgdl.estimate({name: task.models[name] for name in chosen.index}, task.data)
    truth = table.train_accuracy - task.gaps[table.index]
    holds = truth.between(table.low, table.high)
    assert holds[chosen.augmentation != "shift"].all()
    assert table.note[~holds].str.contains("nearly invariant to shifts").all()


def test_a_model_that_ignores_shifts_may_hide_memory():
    # The classes differ in brightness, so this rule gets every image and every stand-in right.
    y = np.arange(400) % 2
    x = np.float32(0.2 * np.random.RandomState(0).rand(400, 8, 8, 1) + 0.6 * y[:, None, None, None])

    def by_brightness(x):
        return np.eye(2)[1 * (x.mean(axis=(1, 2, 3)) > 0.4)]

    row = pgdl.estimate(by_brightness, (x, y)).iloc[0]
    # It fits as the kernel learner does, so it may hide 0.3 * 0.2, and the figure takes half.
    assert (row.estimated_accuracy, row.low, row.high) == pytest.approx((0.97, 0.89, 1))


def test_ten_examples_of_each_class_are_enough_for_folds_and_not_for_stand_ins():
    y = np.arange(120) % 12
    x = np.eye(12)[y] + 0.2 * np.random.RandomState(0).randn(120, 12)
    table = both(x, y)
    assert table.evidence.to_dict() == {"object": "cross-validation", "function": ""}
    assert "120 examples of 12 classes are too few" in table.note["function"]


def test_no_model_is_named_where_most_have_no_figure():
    (x, y), groups = drawn(300), np.arange(300) // 3
    poor, good = LogisticRegression(C=1e-9).fit(x, y), LogisticRegression().fit(x, y)
    models = {"poor": poor, "good": good.predict, "also good": good.predict_proba}
    table = pgdl.estimate(models, (x, y), groups=groups)
    assert table.estimated_accuracy.notna().tolist() == [True, False, False]
    assert not table.tied_with_best.any()
    assert table.attrs["advice"].startswith("Most models have no estimate")
