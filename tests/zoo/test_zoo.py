import shutil
import subprocess
import sys

import keras
import numpy as np
import pytest
from helpers import KIT, dense_net, pgdl, read, wait_for

from pgdl.contract.errors import PgdlError
from pgdl.contract.loading import build_model, load_model
from pgdl.contract.reference import read_reference
from pgdl.contract.shards import read_arrays
from pgdl.contract.tasks import find_tasks
from pgdl.support.archives import members_of
from pgdl.zoo.families import layers_of
from pgdl.zoo.recipe import read_recipe
from pgdl.zoo.sources import draw_examples
from pgdl.zoo.training import augment

RECIPE = """
family = "dense"
[data]
source = "digits"
train_size = 30
test_size = 200
[grid]
width = [16, 24]
batch_norm = [false, true]
augmentation = ["none", "mixup"]
depth = 1
learning_rate = 0.02
"""


def assert_accuracies_are_those_of_the_files(task):
    reference = read_reference(task.reference)
    for split, recorded in (("train", reference.train_accuracy), ("test", reference.test_accuracy)):
        x, y = read_arrays(task.folder, split)
        found = [np.mean(np.argmax(load_model(task.folder / m)(x), 1) == y) for m in task.models()]
        assert found == recorded.tolist()


@pytest.mark.slow
def test_a_killed_training_resumes_to_the_same_zoo(here):
    (here / "small.toml").write_text(RECIPE)
    assert "ceiling" in pgdl("zoo", "train", "small.toml", "once", "--workers", 2).text

    command = ["zoo", "train", "small.toml", "twice", "--workers", "1"]
    with subprocess.Popen([sys.executable, "-m", "pgdl", *command]) as run:
        wait_for((here / "twice/input_data/small/model_3").exists)
        run.kill()
    assert not (here / "twice/reference_data").exists()
    finished = here / "twice/input_data/small/model_0/weights.hdf5"
    written = finished.stat().st_mtime_ns
    assert pgdl(*command).code == 0
    assert finished.stat().st_mtime_ns == written

    once, twice = (
        {n: p.read_bytes() for n, p in members_of(here / d).items()} for d in ("once", "twice")
    )
    assert len(once) == 8 * 3 + 3
    assert once == twice
    assert_accuracies_are_those_of_the_files(*find_tasks(here / "once"))

    (here / "small.toml").write_text("seed = 1" + RECIPE)
    assert "this recipe and data did not make" in pgdl(*command).text


@pytest.mark.slow
def test_a_model_that_does_not_fit_is_reported_and_left_out(here):
    np.savez("data.npz", x=np.tile(np.eye(5), (16, 1)), y=np.arange(80) % 5)
    (here / "two.toml").write_text(
        'family = "dense"\nmax_epochs = 40\ndata = {source = "data.npz", train_size = 40}\n'
        "grid = {learning_rate = [0.05, 1e-12], width = 8, depth = 1}"
    )
    run = pgdl("zoo", "train", "two.toml", "zoo", "--workers", 1)
    assert run.code == 1
    assert "model_1 {'learning_rate': 1e-12}: did not fit in 3 attempts" in run.text
    (task,) = find_tasks(here / "zoo")
    assert task.models() == ["model_0"]
    assert list(read(task.reference)) == ["0"]


@pytest.mark.slow
def test_a_model_that_stalls_starts_again_from_other_weights(here):
    # One ReLU unit whose two weights both start below zero is dead for good.
    np.savez("data.npz", x=np.tile(np.eye(2), (40, 1)), y=np.arange(80) % 2)
    (here / "one.toml").write_text(
        'family = "dense"\nmax_epochs = 30\ndata = {source = "data.npz", train_size = 40}\n'
        "grid = {learning_rate = [0.05, 0.06, 0.07], width = 1, depth = 1}"
    )
    run = pgdl("zoo", "train", "one.toml", "zoo", "--workers", 1)
    assert run.code == 0, run.text
    metrics = [model["metrics"] for model in read(find_tasks(here / "zoo")[0].reference).values()]
    assert [each["train_acc"] for each in metrics] == [1] * 3
    assert any("attempts" in each for each in metrics)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("width", "widht", "unknown key 'widht'. Did you mean 'width'"),
        ("[16, 24]", "[16, 16]", "each once"),
        ("[16, 24]", "[16, 0]", "width is 0, but must be a whole number from 1"),
        ('"mixup"', '"mixup+spin"', "joined by"),
        ('family = "dense"', "", "family is missing"),
        ('family = "dense"', 'family = "dense"\nversion = 2', "needs a newer kit"),
        ("= 30", "30", "not valid TOML"),
    ],
)
def test_a_bad_recipe_says_what_is_wrong(tmp_path, old, new, message):
    (tmp_path / "a.toml").write_text(RECIPE.replace(old, new))
    with pytest.raises(PgdlError, match=message):
        read_recipe(tmp_path / "a.toml")


def test_side_by_side_labels_name_both_images(tmp_path):
    y = np.arange(60) % 3
    np.savez(tmp_path / "a.npz", x=y[:, None, None, None] * np.ones((2, 2, 1)), y=y)
    (tmp_path / "a.toml").write_text(
        'family = "vgg"\ngrid = {}\ndata = {source = "a.npz", train_size = 20, side_by_side = true}'
    )
    for x, labels in draw_examples(read_recipe(tmp_path / "a.toml"), tmp_path, None):
        assert x.shape == (20, 2, 4, 1)
        assert (labels == 3 * x[:, 0, 0, 0] + x[:, 0, -1, 0]).all()


def test_house_numbers_repeat_with_their_seed_and_have_both_polarities(tmp_path):
    (tmp_path / "a.toml").write_text(
        'family = "task2_nin"\ngrid = {}\n'
        'data = {source = "house-numbers", train_size = 60, test_size = 5}'
    )
    (x, y), (test_x, _) = draw_examples(read_recipe(tmp_path / "a.toml"), tmp_path, None)
    (again, _), _ = draw_examples(read_recipe(tmp_path / "a.toml"), tmp_path, None)
    assert x.shape == (60, 32, 32, 3)
    assert set(y) == set(range(10))
    assert np.array_equal(x, again)
    assert not (test_x[:, None] == x).all(axis=(2, 3, 4)).any()
    is_light = x[:, 8:24, 12:20].mean(axis=(1, 2, 3)) > x[:, [0, -1]].mean(axis=(1, 2, 3))
    assert 15 < is_light.sum() < 45


def test_task2_nin_has_the_weights_of_the_real_task():
    # The contest's task 2 has from 3.4 to 9.2 million weights.
    settings = {"width": 512, "dropout": 0.0, "batch_norm": False}
    for depth, millions in ((6, 3.4), (12, 9.2)):
        layers = layers_of("task2_nin", {**settings, "depth": depth}, 10)
        model = build_model({"model_config": layers, "input_shape": [32, 32, 3]}, "test")
        assert round(model.count_params() / 1e6, 1) == millions


def test_mixup_blends_inputs_and_targets_alike():
    x, targets = augment(np.eye(6), np.eye(6), ["mixup"], np.random.RandomState(0))
    assert np.array_equal(x, targets)
    assert 0 < np.trace(x) < 6


def test_the_suite_and_the_sample_are_what_the_docs_promise():
    suite = [read_recipe(path) for path in (KIT / "recipes/suite").glob("*.toml")]
    assert len(suite) >= 6
    assert all(len(recipe.cells()) >= 48 and len(recipe.grid) == 5 for recipe in suite)
    assert sum(recipe.sealed for recipe in suite) == 2
    for task in find_tasks(KIT / "sample_data"):
        reference = read_reference(task.reference)
        cells = read_recipe(KIT / f"recipes/sample/{task.name}.toml").cells()
        assert reference.hparams == {name: [cell[name] for cell in cells] for name in cells[0]}
        assert reference.train_accuracy.min() >= 0.99


def test_import_measures_the_accuracies_itself(here):
    # A sigmoid unit with its threshold at t gets t of the ten test points wrong.
    np.savez(
        "d.npz", x_train=[[-9], [9]], y_train=[0, 1], x_test=np.arange(10) + 0.5, y_test=np.ones(10)
    )
    for threshold in (1, 4):
        model = keras.Sequential(
            [keras.Input((1,)), keras.layers.Dropout(0.5), keras.layers.Dense(1, "sigmoid")]
        )
        model.set_weights([np.ones((1, 1)), np.array([-threshold])])
        model.save(f"t{threshold}.keras")
    (here / "mine.csv").write_text("Model;threshold\nt1.keras;1\nt4;4\n")
    command = "zoo", "import", "mine.csv", "zoo", "--data", "d.npz"
    assert pgdl(*command).code == 0
    (task,) = find_tasks(here / "zoo")
    reference = read_reference(task.reference)
    assert reference.hparams == {"threshold": [1, 4]}
    assert reference.gaps() == pytest.approx([0.1, 0.4])
    assert_accuracies_are_those_of_the_files(task)
    assert "already holds a task" in pgdl(*command).text

    shutil.rmtree("zoo")
    keras.Sequential(
        [keras.Input((1,)), keras.layers.Rescaling(2), dense_net([[1, 2]], [0, 0]).layers[0]]
    ).save("t4.keras")
    assert "cannot hold a Rescaling layer" in pgdl(*command).text
    assert not members_of(here / "zoo")
