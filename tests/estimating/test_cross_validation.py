"""What can be fitted again is cross-validated, and nothing that it learned leaks into the folds."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits, make_classification
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    ShuffleSplit,
    StratifiedKFold,
    cross_val_predict,
    cross_val_score,
)
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.class_weight import compute_sample_weight

import pgdl

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
X, Y = load_digits(return_X_y=True)
X, Y = X[:400] / 16, Y[:400]
RNG = np.random.default_rng(0)
NOISE, COINS = RNG.normal(size=(200, 1000)), RNG.integers(2, size=200)


def row_of(model, data=(X, Y), **options):
    return pgdl.estimate(model, data, **options).iloc[0]


@pytest.mark.parametrize("cv", [5, 3, KFold(4)])
def test_the_estimate_is_scikit_learns_own_and_the_object_is_not_fitted_again(cv):
    model = DecisionTreeClassifier(random_state=0).fit(X, Y)
    before, row = pickle.dumps(model), row_of(model, cv=cv, seed=7)
    splitter = StratifiedKFold(cv, shuffle=True, random_state=7) if isinstance(cv, int) else cv
    hits = cross_val_predict(model, X, Y, cv=splitter) == Y
    assert row.estimated_accuracy == hits.mean()
    assert row.estimated_balanced_accuracy == pytest.approx(
        pd.Series(hits).groupby(Y).mean().mean()
    )
    assert row.evidence == "cross-validation"
    assert pickle.dumps(model) == before
    assert pgdl.Estimator((X, Y), cv=cv, seed=7)(model) == hits.mean()


def test_a_splitter_need_not_test_each_example_once():
    model, cv = RidgeClassifier().fit(X, Y), ShuffleSplit(1, test_size=0.3, random_state=0)
    assert row_of(model, cv=cv).estimated_accuracy == cross_val_score(model, X, Y, cv=cv).mean()


def test_a_method_and_cv_false_rest_on_stand_ins():
    model = LogisticRegression().fit(X, Y)
    with pytest.warns(UserWarning, match="object itself"):
        bound = row_of(model.predict_proba)
    assert bound.evidence == "stand-ins"
    assert bound.drop("note", errors="ignore").equals(row_of(model, cv=False).rename(bound.name))


def test_groups_keep_a_subject_on_one_side_and_a_row_that_cannot_use_them_says_so():
    # A subject's rows lie together, and its label is a coin's toss.
    subject = np.arange(400) // 5
    frame = pd.DataFrame(RNG.normal(size=(80, 4))[subject] + RNG.normal(size=(400, 4)) / 100)
    frame, y = frame.add_prefix("c"), RNG.integers(2, size=80)[subject]
    model = KNeighborsClassifier(1).fit(frame, y)
    assert "groups=" in row_of(model, (frame, y)).note
    data, models = frame.assign(who=subject, y=y), {"object": model, "method": model.predict_proba}
    table = pgdl.estimate(models, data, label="y", groups="Who", drop="who")
    assert table.low["object"] < 0.5 < table.high["object"] < 0.75
    assert table.note.str.contains("come in groups").to_dict() == {
        "object": False,
        "method": True,
    }
    expected = cross_val_score(model, frame, y, cv=GroupKFold(4), groups=subject).mean()
    found = row_of(model, (frame, y), cv=GroupKFold(4), groups=subject).estimated_accuracy
    assert found == pytest.approx(expected)
    assert "both sides" in row_of(model, (frame, y), cv=KFold(3, shuffle=True), groups=subject).note


def test_a_transformer_is_fitted_again_in_each_fold_and_a_function_is_named():
    selector = SelectKBest(k=30).fit(NOISE, COINS)
    model = LogisticRegression().fit(selector.transform(NOISE), COINS)
    for preprocess in (selector, selector.transform):
        row = row_of(model, (NOISE, COINS), preprocess=preprocess)
        assert row.evidence == "cross-validation"
        assert row.estimated_accuracy < 0.62
    leaky = row_of(model, (NOISE, COINS), preprocess=lambda x: selector.transform(x))
    assert np.isnan(leaky.estimated_accuracy)
    assert "may have learned from them" in leaky.note


def test_a_frozen_part_and_a_fit_that_cannot_be_repeated_fall_back():
    frozen = pytest.importorskip("sklearn.frozen", reason="needs scikit-learn 1.6")
    selector = frozen.FrozenEstimator(SelectKBest(k=20).fit(X, Y))
    models = {
        "frozen": make_pipeline(selector, RidgeClassifier()).fit(X, Y),
        "weighted": RidgeClassifier().fit(X, Y, sample_weight=np.where(Y < 3, 0.01, 1)),
    }
    table = pgdl.estimate(models, (X, Y))
    assert set(table.evidence) == {"stand-ins"}
    assert "would keep what it has learned" in table.note["frozen"]
    assert "a refit differs" in table.note["weighted"]


def test_weights_are_noticed_in_a_model_that_fits_every_example():
    x, y = make_classification(1000, 10, n_informative=5, weights=[0.92], random_state=0)
    weights = compute_sample_weight("balanced", y)
    boosting = partial(HistGradientBoostingClassifier, max_iter=40)
    models = {
        "in its settings": boosting(class_weight="balanced").fit(x, y),
        "in its fit": boosting().fit(x, y, sample_weight=weights),
    }
    table = pgdl.estimate(models, (x, y))
    assert table.evidence["in its settings"] == "cross-validation"
    assert "a refit differs" in table.note["in its fit"]


def test_copies_of_a_rare_class_are_a_leak_although_accuracy_hardly_moves():
    x, y = make_classification(1500, 10, weights=[0.985], class_sep=0.5, random_state=0)
    twice = np.r_[: len(y), np.flatnonzero(y)]
    once, oversampled = (
        row_of(DecisionTreeClassifier(random_state=0).fit(*data), data, metric="f1", positive=1)
        for data in ((x, y), (x[twice], y[twice]))
    )
    assert once.estimated_f1 < 0.4
    assert np.isnan(oversampled.estimated_f1)
    assert "have copies" in oversampled.note


def test_a_search_stands_for_its_best_estimator():
    search = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1, 99]}, cv=2).fit(X, Y)
    row = row_of(search)
    assert row.estimated_accuracy == row_of(search.best_estimator_).estimated_accuracy
    assert row.low < row_of(search.best_estimator_).low  # by what luck could have given it


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cv": 1}, "2 or more folds"),
        ({"cv": iter([])}, "one or more splits"),
        ({"cv": [([0, 1], [1, 2])]}, "both sides"),
        ({"groups": [1, 2]}, "each of the 400"),
        ({"groups": "a"}, "column"),
    ],
)
def test_bad_folds_name_their_cause(options, message):
    with pytest.raises(pgdl.PgdlError, match=message):
        row_of(RidgeClassifier().fit(X, Y), **options)


def test_a_fitted_step_inside_a_function_does_not_leak():
    selector = SelectKBest(k=30).fit(NOISE, COINS)
    for function in (selector.transform, lambda x: selector.transform(x)):
        model = make_pipeline(FunctionTransformer(function), LogisticRegression()).fit(NOISE, COINS)
        row = row_of(model, (NOISE, COINS))
        assert np.isnan(row.estimated_accuracy)
        assert "would keep what it has learned" in row.note
    plain = make_pipeline(FunctionTransformer(np.tanh), RidgeClassifier()).fit(X, Y)
    assert row_of(plain).evidence == "cross-validation"


def test_a_checkpoint_is_never_overwritten(here):
    skorch, torch = pytest.importorskip("skorch"), pytest.importorskip("torch")
    shape = {"module__in_features": 64, "module__out_features": 10, "verbose": 0}
    options = {"criterion": torch.nn.CrossEntropyLoss, "lr": 0.5, **shape}
    x, saver = np.float32(X), skorch.callbacks.Checkpoint(dirname="saved")
    models = {
        name: skorch.NeuralNetClassifier(torch.nn.Linear, callbacks=each, **options).fit(x, Y)
        for name, each in (("plain", []), ("saving", [saver]))
    }
    before = (here / "saved/params.pt").read_bytes()
    table = pgdl.estimate(models, (x, Y))
    assert table.evidence.to_dict() == dict.fromkeys(models, "cross-validation")
    assert (here / "saved/params.pt").read_bytes() == before


def test_groups_that_would_not_keep_alike_rows_together_are_named():
    rows, groups = np.r_[:200, :200], np.arange(400) // 4
    data = X[rows], Y[rows]
    model = KNeighborsClassifier(1).fit(*data)
    assert "note" not in row_of(model, data, groups=rows)
    search = GridSearchCV(model, {}, cv=GroupKFold(2)).fit(X, Y, groups=groups)
    assert "with groups=" in row_of(search).note


def test_a_few_groups_that_agree_give_a_narrow_interval():
    row = row_of(KNeighborsClassifier(1).fit(X, Y), groups=RNG.integers(5, size=400))
    assert row.high - row.low < 0.06


@pytest.mark.parametrize("positive", [None, 8])
def test_every_metric_is_that_of_the_folds_predictions(positive):
    from sklearn.metrics import precision_recall_fscore_support

    model = RidgeClassifier().fit(X, Y)
    cv = KFold(4, shuffle=True, random_state=0)
    predictions = cross_val_predict(model, X, Y, cv=cv)
    classes = positive and [positive]
    expected = precision_recall_fscore_support(Y, predictions, labels=classes, average="macro")
    for name, value in zip(("precision", "recall", "f1"), expected, strict=False):
        row = row_of(model, cv=cv, metric=name, positive=positive)
        assert row[f"estimated_{name}"] == pytest.approx(value)
        assert row[f"{name}_low"] < value <= row[f"{name}_high"]


def test_rows_that_repeat_by_chance_are_cross_validated_and_oversampled_ones_are_not():
    rng = np.random.default_rng(0)
    x = rng.integers(3, size=(600, 3))
    y = np.where(rng.random(600) < 0.9, x.sum(axis=1) % 2, rng.integers(2, size=600))
    for columns in (x, np.eye(3)[x].reshape(600, 9)):
        row = pgdl.estimate(DecisionTreeClassifier().fit(columns, y), (columns, y)).iloc[0]
        assert row.low < 0.95 < row.high

    x = np.tile(rng.integers(4, size=(300, 6)), (2, 1))
    y = np.tile(np.where(rng.random(300) < 0.5, x[:300, 0] % 2, rng.integers(2, size=300)), 2)
    with pytest.warns(UserWarning, match="have copies"):
        table = pgdl.estimate(DecisionTreeClassifier().fit(x, y), (x, y))
    assert table.estimated_accuracy.isna().all()


def test_a_small_class_that_was_oversampled_is_found_among_rows_that_repeat_by_chance():
    rng = np.random.default_rng(0)
    x = rng.integers(3, size=(400, 4))
    y = 1 * (rng.random(400) < np.where(x[:, 0] == 0, 0.4, 0.07))
    rows = rng.permutation(np.r_[np.arange(400), np.repeat(np.flatnonzero(y), 3)])
    model = DecisionTreeClassifier().fit(x[rows], y[rows])
    with pytest.warns(UserWarning, match="have copies"):
        table = pgdl.estimate(model, (x[rows], y[rows]), metric="f1", positive=1)
    assert table.estimated_f1.isna().all()


class Forgetful(KNeighborsClassifier):
    """It fits its training set either way, but is right on new rows only with a fit option."""

    def fit(self, x, y, scales=1):
        self.scales_ = scales
        return super().fit(x * scales, y)

    def predict(self, x):
        return super().predict(x * self.scales_)


def test_a_fit_option_that_shows_only_on_new_rows_is_noticed():
    x = np.random.default_rng(0).normal(size=(400, 2)) * [1, 1000]
    y = (x[:, 0] > 0) * 1
    assert pgdl.estimate(Forgetful(1).fit(x, y), (x, y)).evidence.item() == "cross-validation"
    with pytest.warns(UserWarning, match="a refit differs from it"):
        table = pgdl.estimate(Forgetful(1).fit(x, y, scales=[1, 0]), (x, y))
    assert table.evidence.item() != "cross-validation"
