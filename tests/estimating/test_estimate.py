import copy
import gc
import re
import warnings
import weakref
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from helpers import KIT, dense_net
from helpers import pgdl as command
from sklearn.datasets import load_digits
from sklearn.tree import DecisionTreeClassifier

import pgdl
from pgdl.api import GROWN
from pgdl.estimating.intervals import LEAST_WIDTH

X, Y = load_digits(return_X_y=True)
X, Y = np.float32(X[:200] / 16), Y[:200]
# Two tight groups, far apart, so that no stand-in crosses over: there is no gap.
APART = np.float32(np.r_[-10 - np.arange(88) / 88, 10 + np.arange(12) / 12][:, None])
RARE = np.array([0] * 88 + [1] * 12)


def threshold(at):
    """Predicts class 1 above that value."""
    return dense_net([[0, 1]], [0, -at])


def functional():
    keras.utils.set_random_seed(0)
    inputs = keras.Input((64,))
    hidden = keras.layers.BatchNormalization()(keras.layers.Dense(24, "relu")(inputs))
    model = keras.Model(
        inputs, keras.layers.Dense(10, "softmax")(keras.layers.Dropout(0.3)(hidden))
    )
    model.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy")
    return model


def test_the_table_on_models_whose_accuracy_is_known():
    models = {"lazy": threshold(99), "right": threshold(0), "twin": threshold(1)}
    with pytest.warns(UserWarning, match="uneven") as caught:
        table = pgdl.estimate(models, (APART, RARE))
    assert sum("uneven, from 12.0% to 88.0%" in str(each.message) for each in caught) == 1
    expected = pd.DataFrame(
        {
            "estimated_accuracy": [1, 1, 0.88],
            "low": [1 - LEAST_WIDTH, 1 - LEAST_WIDTH, 0.88 - LEAST_WIDTH],
            "high": [1, 1, 0.88 + LEAST_WIDTH],
            "estimated_balanced_accuracy": [1, 1, 0.5],
            "train_accuracy": [1, 1, 0.88],
            "tied_with_best": [True, True, False],
            "evidence": "stand-ins",
        },
        pd.Index(["right", "twin", "lazy"], name="model"),
    )
    pd.testing.assert_frame_equal(table.drop(columns="note"), expected)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_balanced_prefers_the_model_that_finds_the_rare_class():
    models = {"lazy": threshold(99), "eager": threshold(-10.3)}
    assert list(pgdl.estimate(models, (APART, RARE)).index) == ["lazy", "eager"]
    assert list(pgdl.estimate(models, (APART, RARE), balanced=True).index) == ["eager", "lazy"]
    assert pgdl.Estimator((APART, RARE), balanced=True)(models["lazy"]) == 0.5


def test_a_model_that_is_worse_than_guessing_is_not_called_near_chance():
    with pytest.warns(UserWarning, match=r"12\.0%, worse than always predicting .* \(88\.0%\)"):
        pgdl.evaluate(threshold(-99), (APART, RARE), "mixup")


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_callback_follows_training_without_changing_it_or_tracing_again(monkeypatch):
    plain = functional()
    plain.fit(X, Y, epochs=4, verbose=0)
    model, estimator = functional(), pgdl.Estimator((X, Y))
    history = model.fit(X, Y, epochs=4, verbose=0, callbacks=[estimator.keras_callback()]).history
    assert all(map(np.array_equal, plain.get_weights(), model.get_weights()))
    logged = history["estimated_accuracy"]
    assert logged[0] < logged[-1]
    row = pgdl.evaluate(plain, (X, Y), "estimated_gap").iloc[0]
    assert logged[-1] == pytest.approx(row.train_accuracy - row.estimated_gap)
    monkeypatch.delattr(tf, "function")
    assert estimator(model) == logged[-1]


def test_early_stopping_restores_the_epoch_with_the_best_estimate():
    model, estimator = functional(), pgdl.Estimator((X, Y))
    stop = keras.callbacks.EarlyStopping(
        "estimated_accuracy", mode="max", patience=2, restore_best_weights=True
    )
    run = model.fit(X, Y, epochs=99, verbose=0, callbacks=[estimator.keras_callback(), stop])
    assert len(run.epoch) < 99
    assert estimator(model) == max(run.history["estimated_accuracy"])


def test_a_run_that_diverged_loses_and_earlier_models_are_let_go():
    estimator = pgdl.Estimator((APART, RARE), balanced=True)
    model = threshold(0)
    assert estimator(model) == 1
    held, model = weakref.ref(model), threshold(np.nan)
    with pytest.warns(UserWarning, match="NaN or infinite"):
        assert estimator(model) == 0
    assert estimator(threshold(0)) == 1
    gc.collect()
    assert held() is None


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("needs", ["keras", "torch", "lightning", "transformers", "optuna"])
@pytest.mark.slow
def test_the_manuals_recipes_run(needs, here):
    pytest.importorskip(needs, reason=f"needs {needs}")
    if needs == "transformers":
        pytest.importorskip("accelerate", reason="Trainer needs accelerate")
    page = (KIT / "docs/stopping.md").read_text()
    blocks, names = re.findall(r"```python\n(.*?)```", page, re.S), {"__name__": "recipe"}
    exec(blocks[0], names)
    (recipe,) = [block for block in blocks[1:] if block.startswith(f"import {needs}")]
    exec(recipe, names)
    x, y = names["x"][300:], names["y"][300:]
    model = names["model"]
    if needs == "lightning":
        assert names["estimator"](model) == pytest.approx(names["best"].best_model_score.item())
    if needs == "transformers":
        import torch

        history = names["trainer"].state.log_history
        assert names["on_images"](model) == max(each.get("eval_accuracy", 0) for each in history)
        guesses = model.eval()(torch.tensor(x).reshape(-1, 1, 8, 8)).logits.argmax(1).numpy()
        assert np.mean(guesses == y) > 0.6  # a transformer learns little from 300 images
        return
    if needs in ("torch", "lightning"):
        import torch

        guesses = model.eval()(torch.tensor(x)).argmax(1).numpy()
    else:
        guesses = model.predict(x, verbose=0).argmax(1) if needs == "keras" else model.predict(x)
    assert np.mean(guesses == y) > 0.8


def test_a_pytorch_run_ends_the_same_with_and_without_the_estimator():
    torch = pytest.importorskip("torch", reason="needs PyTorch: pip install '.[torch]'")
    nn, rows = torch.nn, torch.utils.data.TensorDataset(torch.tensor(X), torch.tensor(Y))
    start = nn.Sequential(nn.Linear(64, 16), nn.BatchNorm1d(16), nn.Dropout(), nn.Linear(16, 10))

    def trained(is_watched):
        torch.manual_seed(0)
        model, loader = copy.deepcopy(start), torch.utils.data.DataLoader(rows, 50, shuffle=True)
        optimizer = torch.optim.Adam(model.parameters(), 0.01)
        estimator = pgdl.Estimator(loader) if is_watched else lambda _: None
        for x, y in (batch for _ in range(3) for batch in loader):
            nn.functional.cross_entropy(model(x), y).backward()
            estimator(model)
            optimizer.step()
        return model.state_dict().values()

    assert all(map(torch.equal, trained(True), trained(False)))


@pytest.mark.parametrize("workers", [0, 1])
def test_the_command_writes_its_table_and_plot_and_says_what_to_do(here, workers):
    labels = np.where(RARE, "yes", "no")
    pd.DataFrame({"id": range(100), "v": APART[:, 0], "y": labels}).to_csv("t.csv", index=False)
    threshold(99).save("lazy.keras")
    threshold(0).save("right.keras")
    Path("broken.keras").write_text("no")
    arguments = "lazy.keras", "broken.keras", "right.keras", "--data", "t.csv", "--label", "y"
    outputs = "--out", "e.csv", "--plot", "e.png", "--workers", workers
    run = command("estimate", *arguments, *outputs, "--drop", "ID")
    assert run.code == 1
    assert (
        f"Use right. Its test accuracy is about 100% ({1 - LEAST_WIDTH:.0%} to 100%)." in run.text
    )
    table = pd.read_csv("e.csv", index_col="model")
    assert list(table.index) == ["right", "lazy", "broken"]
    assert list(table.estimated_accuracy) == pytest.approx([1, 0.88, np.nan], nan_ok=True)
    assert Path("e.png").read_bytes().startswith(b"\x89PNG")
    if not workers:
        assert "columns that were used: id, v" in command("estimate", *arguments, *outputs).text


def test_an_estimator_warns_of_flipped_labels_at_once_and_of_chance_when_it_lasts():
    with pytest.warns(UserWarning, match="worse than always predicting"):
        assert pgdl.Estimator((APART, 1 - RARE), balanced=True)(threshold(0)) == 0
    estimator, lazy = pgdl.Estimator((APART, RARE), balanced=True), threshold(99)
    with warnings.catch_warnings(action="error", category=UserWarning):
        for _ in range(GROWN - 1):
            estimator(lazy)
    with pytest.warns(UserWarning, match="dead or constant|near chance"):
        estimator(lazy)


def test_sound_models_get_no_advice_that_they_cannot_use():
    models = {"eager": threshold(-10.3), "tree": DecisionTreeClassifier().fit(APART, RARE)}
    assert "note" not in pgdl.estimate(models, (APART, RARE), balanced=True)
    models["tree"] = models["tree"].predict_proba
    assert "note" not in pgdl.estimate(models, (APART, RARE), balanced=True)
