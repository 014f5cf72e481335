import csv
import itertools
import random
import warnings

import h5py
import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from helpers import SIGN_NET, SIGNED, dataset, dense_net, pgdl, python, value
from keras import layers
from PIL import Image

import pgdl as kit
from pgdl_measures import Probe

FOUR = ["winner", "dbi", "mixup", "margin"]
RNG = np.random.default_rng(0)
Y = np.repeat([0, 1, 2], 20)  # sorted, as class folders are
X = np.clip(RNG.normal(80 + 40 * Y[:, None, None, None], 60, (60, 8, 8, 1)), 0, 255).astype(
    np.uint8
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def body(head=None):
    return [
        layers.Conv2D(4, 3, activation="relu", name="first"),
        layers.BatchNormalization(),
        layers.Flatten(),
        layers.Dense(3, head),
    ]


def chain(stack, shape=(8, 8, 1)):
    inputs = outputs = keras.Input(shape)
    for layer in stack:
        outputs = layer(outputs)
    return keras.Model(inputs, outputs)


class Subclassed(keras.Model):
    def __init__(self):
        super().__init__()
        self.stack = body()

    def call(self, x):
        for layer in self.stack:
            x = layer(x)
        return tf.nn.softmax(x)


@pytest.fixture(scope="module")
def plain():
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((8, 8, 1)), *body()])
    # Least squares on half of the examples, so that it is right but not always.
    features = np.array(keras.Sequential(model.layers[:-1])(X[::2]))
    kernel = np.linalg.lstsq(features, np.eye(3)[Y[::2]], rcond=0.03)[0]
    model.layers[-1].set_weights([kernel, np.zeros(3)])
    return model


@pytest.fixture(scope="module")
def expected(plain):
    row = kit.evaluate(plain, (X, Y), FOUR)[FOUR].iloc[0]
    assert row.abs().min() > 0
    return pytest.approx(row.to_numpy(), rel=1e-4)


TWINS = {
    "functional": lambda: chain(body()),
    "nested": lambda: keras.Sequential([keras.Input((8, 8, 1)), chain(body()[:2]), *body()[2:]]),
    "softmax activation": lambda: chain(body("softmax")),
    "softmax layer": lambda: keras.Sequential([keras.Input((8, 8, 1)), *body(), layers.Softmax()]),
    "augmenting": lambda: chain([layers.RandomFlip(), layers.Rescaling(1.0), *body()]),
}


@pytest.mark.parametrize("kind", TWINS)
def test_twins_agree_live_and_from_both_kinds_of_file(plain, expected, tmp_path, kind):
    twin = TWINS[kind]()
    twin.set_weights(plain.get_weights())
    files = [tmp_path / "a.keras", tmp_path / "b.h5"]
    for path in files:
        twin.save(path)
    table = kit.evaluate([twin, *files], (X, Y), [*FOUR, "dbi(layer=-1)", "dbi(layer=first)"])
    assert list(table.index) == [twin.name, "a", "b"]
    last = kit.evaluate(plain, (X, Y), "dbi(layer=3)").iloc[0, 0]
    for _, row in table.iterrows():
        assert row[FOUR].to_numpy(float) == expected
        assert row["dbi(layer=-1)"] == pytest.approx(last, rel=1e-4)
        assert row["dbi(layer=first)"] == row["dbi"]


def test_subclassed_and_never_called_models(plain, expected):
    subclassed = Subclassed()
    subclassed(X[:1].astype("float32"))
    subclassed.set_weights(plain.get_weights())
    table = kit.evaluate({"a": subclassed, "b": keras.Sequential(plain.layers)}, (X, Y), FOUR)
    assert [row == expected for row in table[FOUR].to_numpy()] == [True, True]


def test_normalisation_in_front_is_each_models_own():
    def normalising(mean):
        return keras.Sequential(
            [
                keras.Input((1,)),
                layers.Normalization(mean=mean, variance=1),
                *dense_net(*SIGN_NET).layers,
            ]
        )

    found = [Probe(normalising(mean), dataset(*SIGNED)).logits(np.ones((1, 1))) for mean in (0, 3)]
    assert np.concatenate(found).tolist() == [[-1, 1], [2, -2]]


def test_a_sigmoid_unit_is_two_classes():
    model = keras.Sequential([keras.Input((1,)), layers.Dense(1, "sigmoid")])
    model.set_weights([np.array([[200.0]]), np.zeros(1)])  # far past where a sigmoid saturates
    assert value("margin", model, *SIGNED) == pytest.approx(-2 / np.sqrt(5))


def test_mixed_precision(plain, expected):
    stack = [
        type(each).from_config({**each.get_config(), "dtype": "mixed_bfloat16"}) for each in body()
    ]
    twin = chain(stack)
    twin.set_weights(plain.get_weights())
    row = kit.evaluate(twin, (X, Y), ["dbi", "margin"]).iloc[0]
    assert row[["dbi", "margin"]].to_numpy(float) == pytest.approx(
        expected.expected[[1, 3]], rel=0.05
    )


@pytest.mark.parametrize(
    ("layer", "shape", "kernel_weights"),
    [
        (lambda: layers.Conv1D(2, 3), (64, 1), 6),
        (lambda: layers.Conv3D(2, 2), (4, 4, 4, 1), 16),
        (lambda: layers.DepthwiseConv2D(3, depth_multiplier=2), (8, 8, 1), 18),
        (lambda: layers.SeparableConv2D(2, 3), (8, 8, 1), 9 + 2),
    ],
)
def test_other_convolutions(layer, shape, kernel_weights):
    model = chain([layer(), layers.BatchNormalization(), layers.Flatten(), layers.Dense(3)], shape)
    probe = Probe(model, dataset(X.reshape(-1, *shape), Y))
    assert sum(kernel.array.size for kernel in probe.kernels()[:-1]) == kernel_weights
    table = kit.evaluate(model, (X.reshape(60, -1), Y), [*FOUR, "manifold_mixup"])
    assert table["manifold_mixup"].item() == pytest.approx(table["mixup"].item())  # it is linear
    assert np.isfinite(table[FOUR].to_numpy()).all()


def test_blending_is_refused_where_a_skip_connection_passes_by():
    inputs = keras.Input((64,))
    stem = layers.Dense(8, name="stem")(inputs)
    outputs = layers.Dense(3)(layers.Add()([stem, layers.Dense(8, name="inner")(stem)]))
    names = ["manifold_mixup(layer=stem)", "manifold_mixup(layer=inner)", "mixup"]
    row = kit.evaluate(keras.Model(inputs, outputs), (X - X.mean(), Y), names).iloc[0]
    assert row[names[0]] == pytest.approx(row["mixup"])
    assert np.isnan(row[names[1]])
    assert "a skip connection bypasses layer 'inner'" in row["note"]


def as_npz(folder):
    np.savez(folder / "a.npz", x_train=X, y_train=Y[:, None])
    return folder / "a.npz"


def as_csv(folder):
    pd.DataFrame(X.reshape(60, -1)).assign(Kind=Y).to_csv(folder / "a.csv", sep=";")
    return str(folder / "a.csv")


def as_images(folder):
    for number, (image, label) in enumerate(zip(X, Y, strict=True)):
        (folder / f"class {label}").mkdir(exist_ok=True)
        Image.fromarray(image[..., 0]).save(folder / f"class {label}/{number}.PNG")
    return folder


def piped(y=Y):
    return tf.data.Dataset.from_tensor_slices((X, y))


class Batches(keras.utils.PyDataset):
    def __len__(self):
        return 6

    def __getitem__(self, number):
        return X[10 * number : 10 * number + 10], Y[10 * number : 10 * number + 10]


FORMS = {
    "one-hot": lambda _: (X.astype(float), np.eye(3)[Y]),
    "no channel axis": lambda _: (X[..., 0].tolist(), pd.Series(Y)),
    "npz": as_npz,
    "csv": as_csv,
    "images": as_images,
    "dataset": lambda _: piped(),
    "one-hot dataset": lambda _: piped(np.eye(3)[Y]),
    "batched": lambda _: piped().batch(7),
    "batched evenly": lambda _: piped(np.eye(3)[Y]).batch(3, drop_remainder=True),
    "keras PyDataset": lambda _: Batches(),
    "of unknown length": lambda _: piped().filter(lambda x, y: y < 9),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_the_data_agrees(plain, expected, tmp_path, form):
    table = kit.evaluate(plain, FORMS[form](tmp_path), FOUR, label="kind")
    assert table[FOUR].to_numpy()[0] == expected


def test_a_reshuffling_dataset_gives_every_model_and_call_one_sample(plain):
    data = piped().shuffle(60).batch(8)
    tables = [kit.evaluate({"a": plain, "b": plain}, data, "margin(samples=20)") for _ in range(2)]
    assert pd.concat(tables).iloc[:, 0].nunique() == 1


def endless():
    spec = tf.TensorSpec((8, 8, 1), tf.uint8), tf.TensorSpec((), tf.int64)
    return tf.data.Dataset.from_generator(
        lambda: itertools.cycle(zip(X, Y, strict=True)), output_signature=spec
    )


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (lambda: piped().repeat(), "endless"),
        (lambda: piped().repeat().filter(lambda x, y: y < 9), "is endless"),
        (endless, "seems endless"),
        (lambda: piped().take(0), "empty"),
        (lambda: (X, Y / 3), "not regression"),
        (lambda: (X, RNG.random((60, 3))), "not one-hot"),
        (lambda: (X, Y[1:]), "60 inputs and 59 labels"),
        (lambda: (X, 2 * Y + np.arange(60) % 2), "0, 1, 2, 3, 4, 5, but the model has 3 classes"),
        (lambda: piped(Y + 1), "found the label 3, but the model has 3 classes"),
        (lambda: (X[:, :4], Y), r"takes inputs of shape \(8, 8, 1\)"),
        (lambda: (X * np.nan, Y), "NaN"),
        (lambda: X, "Give \\(x, y\\)"),
    ],
)
def test_data_with_no_meaning_is_refused(plain, monkeypatch, data, message):
    monkeypatch.setattr("pgdl.data.sources.batches.MAX_UNCOUNTED_EXAMPLES", 500)
    with pytest.raises(ValueError, match=message):
        kit.evaluate(plain, data())


def test_models_with_no_meaning_are_refused():
    inputs = keras.Input((1,))
    with pytest.raises(kit.PgdlError, match="2 outputs"):
        kit.evaluate(keras.Model(inputs, [layers.Dense(2)(inputs) for _ in "ab"]), SIGNED)
    regressor = dense_net([[1]], [0])
    regressor.compile(loss="mse")
    with pytest.raises(kit.PgdlError, match="compiled for regression"):
        kit.evaluate(regressor, SIGNED)


def test_token_ids_are_blended_only_after_their_embedding():
    model = chain([layers.Embedding(256, 4), layers.Flatten(), layers.Dense(3)], (64,))
    row = kit.evaluate(model, (X, Y), ["mixup", "manifold_mixup"]).iloc[0]
    assert np.isnan(row["mixup"])
    assert "token ids" in row["note"]
    assert 0 <= row["manifold_mixup"] <= 1


def test_a_dead_or_unreadable_model_goes_last_and_the_others_go_on(tmp_path):
    (tmp_path / "torn.keras").write_text("?")
    keras.Sequential([keras.Input((1,)), layers.Lambda(lambda x: x), layers.Dense(2)]).save(
        tmp_path / "code.keras"
    )
    models = {
        "dead": dense_net([[0, 0]], [1, 0]),
        "torn": tmp_path / "torn.keras",
        "code": tmp_path / "code.keras",
        "fine": dense_net(*SIGN_NET),
    }
    with pytest.warns(UserWarning, match="dead: dead or constant"):
        table = kit.evaluate(models, SIGNED, "mixup")
    assert table.index[0] == "fine"
    assert table["mixup"].notna().tolist() == [True, False, False, False]
    assert "damaged or cut short" in table.note["torn"]
    assert "Lambda" in table.note["code"]


@pytest.mark.parametrize(
    ("models", "data", "message"),
    [
        ([SIGN_NET], (SIGNED[0], [1, 1, 0, 0]), "worse than always predicting"),
        ([SIGN_NET], (np.multiply(SIGNED[0], 255), SIGNED[1]), "divided by 255"),
        ([SIGN_NET, ([[-1, 1]], [2, -2])], SIGNED, "far apart"),
    ],
)
def test_warnings_come_before_the_numbers_mislead(models, data, message):
    with pytest.warns(UserWarning, match=message):
        kit.evaluate([dense_net(*arrays) for arrays in models], data, "mixup")


def test_a_sound_call_is_silent_and_leaves_everything_as_it_was(tmp_path):
    model = dense_net(*SIGN_NET)
    model.save(tmp_path / "a.keras")

    def draws(between):
        keras.utils.set_random_seed(1)
        between()
        return random.random(), np.random.random(), float(tf.random.uniform(()))  # noqa: NPY002

    def call():
        with warnings.catch_warnings(action="error", category=UserWarning):
            table = kit.evaluate([model, tmp_path / "a.keras"], SIGNED, ["winner", "sharpness"])
        assert list(table.columns) == ["winner", "sharpness", "train_accuracy"]

    attributes = set(vars(model.layers[0]))
    assert draws(call) == draws(lambda: None)
    assert set(vars(model.layers[0])) == attributes
    assert model(np.ones((1, 1))).numpy().tolist() == [[-1, 1]]
    assert tf.config.experimental.tensor_float_32_execution_enabled()


def test_rank_puts_the_best_on_top_and_says_which_are_tied(here):
    np.savez("train.npz", x=np.linspace(-1, 1, 200), y=np.arange(200) >= 100)
    # frobenius_over_margin ignores the scale, but an idle hidden unit adds to it.
    for name, idle in (("heavy", 9), ("=light", 0), ("same", 0)):
        dense_net([[1, -1, idle]], [0, 0, 0], [[0, 1], [1, 0], [0, 0]], [0, 0]).save(
            f"{name}.keras"
        )
    files, measure = (
        ["heavy.keras", "=light.keras", "same.keras"],
        "frobenius_over_margin(samples=50)",
    )
    run = pgdl(
        "rank",
        *files,
        "--data",
        "train.npz",
        "--measure",
        measure,
        "--repeats",
        3,
        "--out",
        "r.csv",
    )
    assert run.code == 0, run.text
    rows = list(csv.DictReader((here / "r.csv").open()))
    assert list(rows[0]) == ["model", measure, "train_accuracy", f"{measure}_sd", "tied_with"]
    assert [(row["model"], row["tied_with"]) for row in rows] == [
        ("'=light", "same"),
        ("same", ""),
        ("heavy", ""),
    ]
    assert float(rows[0][f"{measure}_sd"]) > 0


def test_keras_2s_depthwise_arguments_are_forgiven(tmp_path):
    model = chain([layers.DepthwiseConv2D(3), layers.Flatten(), layers.Dense(3)])
    model.save(tmp_path / "old.h5")
    with h5py.File(tmp_path / "old.h5", "r+") as file:
        config = file.attrs["model_config"]
        file.attrs["model_config"] = config.replace(
            '"depth_multiplier"', '"groups": 1, "depth_multiplier"'
        )
    assert kit.evaluate([model, tmp_path / "old.h5"], (X, Y), "dbi")["dbi"].nunique() == 1


def test_a_loaded_task_is_measured_as_the_contest_measures_it(tiny_root):
    task = kit.load_task(tiny_root)
    assert task.gaps["model_3"] == pytest.approx(0.13)
    assert task.hparams.loc["model_3"].tolist() == [0, "y", 256]
    x, y = next(task.data.batch(60).as_numpy_iterator())
    table = kit.evaluate(task.models, task.data, "margin(samples=10)")
    assert table.iloc[3, 0] == value("margin(samples=10)", task.models["model_3"], x, y)


@pytest.mark.slow
def test_the_starter_entry_works_everywhere(here, tiny_root, monkeypatch):
    assert pgdl("init", "entry").code == 0
    assert "already holds" in pgdl("init", "entry").text
    monkeypatch.chdir("entry")
    assert "noise_error(scale=0.5" in pgdl("score", tiny_root, "--workers", 0).text
    assert kit.evaluate(dense_net(*SIGN_NET), SIGNED, "1 + noise_error(scale=0)").iloc[0, 0] == 1
    assert pgdl("pack", "--submission", ".").code == 0


def test_importing_the_package_is_quiet_and_light():
    run = python(
        "-c", "import pgdl, sys; print({'numpy', 'pandas', 'tensorflow'} & set(sys.modules))"
    )
    assert (run.stdout, run.stderr) == ("set()\n", "")
