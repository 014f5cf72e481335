from pathlib import Path

import keras
import numpy as np
import pytest
from helpers import SIGN_NET, SIGNED, dense_net, value
from scipy.spatial.distance import cdist
from sklearn import kernel_ridge
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

import pgdl
from pgdl_measures import NotApplicable
from pgdl_measures.estimation.kernel_ridge import (
    RIDGE,
    KernelRidge,
    Weighing,
    best_regression,
    relevance_of,
)
from pgdl_measures.estimation.synthetic import Crossing, crossed

DIGITS, LABELS = load_digits(return_X_y=True)
ORDER = np.random.RandomState(0).permutation(len(LABELS))
DIGITS, LABELS = np.float32(DIGITS[ORDER] / 16), LABELS[ORDER]


def mislabelled(y, share):
    rng = np.random.RandomState(1)
    return np.where(rng.rand(len(y)) < share, (y + rng.randint(1, 10, len(y))) % 10, y)


def estimate(function, x, y):
    row = pgdl.evaluate(function, (x, y), "estimated_gap").iloc[0]
    return row.train_accuracy - row.estimated_gap


def test_the_learner_knows_what_it_would_guess_without_each_example():
    x, y = DIGITS[:60], LABELS[:60]
    distances = cdist(x, x)
    kernel, targets = np.exp(-distances / np.median(distances)), np.eye(10)[y]
    targets, prior, expected = targets - targets.mean(axis=0), targets.mean(axis=0), []
    for row in range(len(y)):
        rest = np.arange(len(y)) != row
        ridge = kernel_ridge.KernelRidge(alpha=RIDGE, kernel="precomputed")
        ridge.fit(kernel[rest][:, rest], targets[rest])
        expected.append((ridge.predict(kernel[[row]][:, rest]) + prior).argmax())
    learner = KernelRidge(x, y)
    assert list(learner.predictions_left_out()) == expected != list(y)
    assert list(learner.predictions(x)) == list(y)
    assert list(learner.predictions(x, without=np.arange(60))) == expected


def test_neighbours_are_of_any_class_and_take_no_notice_of_units():
    x = np.float32([[0, 0], [1, 1000], [0, 3000], [9, 0], [9, 3000]])
    nearest = KernelRidge(x, np.array([0, 1, 0, 1, 1]), Weighing(1 / x.std(axis=0))).neighbours(1)
    assert nearest.ravel().tolist() == [1, 0, 1, 1, 2]


def test_a_crossed_example_takes_a_third_from_each_parent():
    x = np.float32(np.arange(4)[:, None] * np.ones(3000))
    crossing = Crossing(np.array([[0]])).further(np.array([[2, 2]]), 3000, np.random.RandomState(0))
    child = crossed(x, crossing)[0]
    assert np.bincount(np.int64(child)) / 3000 == pytest.approx([1 / 3, 0, 2 / 3], abs=0.03)


def test_token_ids_get_no_value():
    # Words 1 and 2 vote for class 1, and padding for class 0. Word 2 is in one text alone.
    votes = keras.layers.Embedding(4, 2, weights=[np.float32([[1, 0], [0, 3], [0, 3], [1, 0]])])
    model = keras.Sequential([keras.Input((2,)), votes, keras.layers.GlobalAveragePooling1D()])
    x, y = [[1, 0], [1, 0], [2, 0], [3, 0]], [1, 1, 1, 0]
    with pytest.raises(NotApplicable, match="texts that are tokenized"):
        value("estimated_gap", model, x, y)


def test_classes_that_are_far_apart_have_no_gap():
    x = np.r_[-10 - np.arange(60) / 60, 10 + np.arange(60) / 60][:, None]
    assert value("estimated_gap", dense_net(*SIGN_NET), x, [0] * 60 + [1] * 60) == 0


@pytest.mark.parametrize("shape", [(64,), (8, 8, 1)])
def test_a_linear_models_test_accuracy_is_found(shape):
    fitted = LogisticRegression(C=100, max_iter=500).fit(DIGITS[:100], LABELS[:100])
    truth = fitted.score(DIGITS[100:], LABELS[100:])
    assert fitted.score(DIGITS[:100], LABELS[:100]) - truth > 0.1

    def scores(x):
        return fitted.decision_function(x.reshape(-1, 64))

    found = estimate(scores, DIGITS[:100].reshape(-1, *shape), LABELS[:100])
    assert found == pytest.approx(truth, abs=0.05)


def test_with_wrong_labels_the_estimate_is_for_labels_as_they_are():
    x, y = DIGITS[:800], mislabelled(LABELS[:800], 0.2)
    fitted = LogisticRegression(C=0.1, max_iter=500).fit(x, y)
    truth = fitted.score(DIGITS[800:], mislabelled(LABELS[800:], 0.2))
    assert estimate(fitted.decision_function, x, y) == pytest.approx(truth, abs=0.05)


@pytest.mark.parametrize("name", ["estimated_gap", "dbi"])
def test_a_plugin_that_is_named_shadows_the_kits_measure_and_says_so(name, here):
    Path("mine.py").write_text(
        f"from pgdl_measures import measure\n@measure\ndef {name}(probe):\n    return 7.0\n"
    )
    Path("config.json").write_text(f'{{"measure": "{name}", "plugins": ["mine.py"]}}')
    assert pgdl.evaluate(dense_net(*SIGN_NET), SIGNED, name)[name].item() != 7
    with pytest.warns(UserWarning, match=f"{name} is your own measure"):
        table = pgdl.evaluate(dense_net(*SIGN_NET), SIGNED, name, plugins=["mine.py"])
    assert table[name].item() == 7


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (np.r_[:200, :100], "33% of the examples are copies"),
        (np.r_[:300, np.repeat(np.flatnonzero(LABELS[:300] == 3)[:5], 3)], "5% of the examples"),
        (np.arange(50), "50 examples of 10 classes are too few"),
    ],
)
def test_a_training_set_that_would_mislead_is_named(rows, message):
    model = LogisticRegression().fit(DIGITS[rows], LABELS[rows])
    with pytest.warns(UserWarning, match=message):
        assert np.isnan(estimate(model.predict_proba, DIGITS[rows], LABELS[rows]))


def test_a_columns_relevance_is_its_chi_squared_beyond_luck():
    # Two codes that settle two even classes have a chi-squared of 100, with one degree of freedom.
    y = np.arange(100) % 2
    assert relevance_of(7.0 * y, y) == pytest.approx(100 - 1 - 2.5 * np.sqrt(2))
    assert relevance_of(np.arange(100) // 2 % 2, y) == relevance_of(np.ones(100), y) == 0


@pytest.mark.parametrize("scale", [1, 1e-33])
def test_columns_of_noise_or_of_rounding_do_not_move_the_estimate(scale):
    fitted = LogisticRegression(max_iter=500).fit(DIGITS[:500], LABELS[:500])
    wide = np.hstack([DIGITS[:500], scale * np.random.RandomState(0).rand(500, 200)])
    found = estimate(lambda x: fitted.predict_proba(x[:, :64]), wide, LABELS[:500])
    assert found == pytest.approx(fitted.score(DIGITS[500:], LABELS[500:]), abs=0.03)


def test_labels_with_no_signal_are_named_and_are_not_called_wrong():
    rng = np.random.RandomState(0)
    x, y = np.float32(rng.randn(600, 10)), rng.randint(2, size=600)
    assert best_regression(DIGITS[:100], LABELS[:100]).finds_signal()
    row = pgdl.evaluate(KNeighborsClassifier(1).fit(x, y), (x, y), "estimated_gap").iloc[0]
    assert np.isnan(row.estimated_gap)
    assert ("no signal" in row.note, "wrong" in row.note) == (True, False)


def test_a_column_of_codes_is_read_without_their_order():
    rng = np.random.RandomState(0)
    x = np.float32(np.c_[rng.randint(10, size=500), rng.randn(500)])
    y = 1 * (x[:, 1] + 1.5 * (-1) ** x[:, 0] * (x[:, 0] % 3) + x[:, 0] % 2 > 0.5)
    assert [at for at, _, _ in best_regression(x, y).weighing.marks] == [0] * 10


def test_the_learner_bears_examples_that_differ_only_by_rounding():
    rng = np.random.RandomState(0)
    y = np.arange(400) // 280
    x = np.float32(1000 * y[:, None] + 0.05 * rng.randn(400, 20))
    assert np.mean(KernelRidge(x, y).predictions_left_out() == y) > 0.99


@pytest.mark.filterwarnings("ignore")
def test_recentring_takes_out_a_class_that_is_favoured_on_every_stand_in():
    images, y = DIGITS[:300].reshape(-1, 8, 8, 1), LABELS[:300]
    linear, known = LogisticRegression().fit(DIGITS[:300], y), set(map(bytes, DIGITS[:300]))

    def favouring(by):
        def model(x):
            flat = x.reshape(len(x), -1)
            is_new = np.array([bytes(row) not in known for row in flat])
            return linear.decision_function(flat) + by * np.outer(is_new, np.arange(10) == 3)

        return model

    models, names = {by: favouring(by) for by in (0, 20)}, ["estimated_gap", "recentred_gap"]
    table = pgdl.evaluate(models, (images, y), names)
    assert table.recentred_gap[20] == pytest.approx(table.recentred_gap[0], abs=1e-3)
    assert table.estimated_gap[20] > 2 * table.estimated_gap[0]
    flat = pgdl.evaluate(models[20], (DIGITS[:300], y), names)
    assert flat.recentred_gap.item() == flat.estimated_gap.item()


def by_brightness(sizes):
    """Images whose class is their brightness, and the logits of a rule that is always right."""
    y = np.repeat(np.arange(len(sizes)), sizes)
    x = np.float32(
        y[:, None, None, None] + np.random.default_rng(0).normal(0, 0.01, (len(y), 8, 8, 3))
    )
    return x, y, lambda x: 3 - 5 * (x.mean((1, 2, 3))[:, None] - np.arange(len(sizes))) ** 2


def test_recentring_bears_a_class_that_is_masked_with_the_lowest_float():
    x, y, rule = by_brightness([100, 100])
    lowest = np.finfo(np.float32).min

    def masked(x):
        return np.pad(rule(x), ((0, 0), (0, 1)), constant_values=lowest)

    row = pgdl.evaluate(masked, (x, y), "recentred_gap").iloc[0]
    assert row.recentred_gap == pytest.approx(0, abs=1e-6)
    assert "mislead" not in row.get("note", "")


def test_recentring_refuses_when_uneven_classes_or_rounding_move_the_means():
    x, y, rule = by_brightness([200, *[10] * 9])
    with pytest.warns(UserWarning, match="other shares than the training set, which would mislead"):
        pgdl.evaluate(rule, (x, y), "recentred_gap")

    x, y, rule = by_brightness([100] * 3)

    def rounded(x):  # the strongest rival keeps its 0.7%, and only a third class is lost
        shares = np.exp(rule(x))
        return (shares / shares.sum(axis=1, keepdims=True)).round(6)

    with pytest.warns(UserWarning, match="round to 0 or 1, which would mislead"):
        pgdl.evaluate(rounded, (x, y), "recentred_gap")
