"""From Sequential models trained elsewhere, and a CSV of their hyperparameters, to a task."""

import contextlib
import inspect
import json
import shutil
from pathlib import Path
from typing import Any

import keras
import numpy as np

from pgdl.contract.errors import PgdlError
from pgdl.contract.files import write_json
from pgdl.contract.loading import build_model, release_models
from pgdl.contract.shards import write_shards
from pgdl.contract.tasks import Task
from pgdl.contract.weights import TRAINED, write_weights
from pgdl.data.arrays import Arrays
from pgdl.data.splits import read_splits
from pgdl.models.adapters.keras_models import declared_shape, is_compiled_for_regression
from pgdl.models.files.opening import is_for_keras, listed_models, open_model
from pgdl.models.model import REGRESSOR
from pgdl.support.progress import Progress
from pgdl.support.tables import read_table
from pgdl.zoo.build import write_reference
from pgdl.zoo.training import evaluation_function
from pgdl_measures import Probe
from pgdl_measures.backends.layout import is_same_layout
from pgdl_measures.examples import Stream

# The layers that every platform, back to TensorFlow 2.2, builds from the same arguments.
PORTABLE_LAYERS = (
    *("Dense", "Conv1D", "Conv2D", "Conv3D", "DepthwiseConv2D", "SeparableConv2D", "Flatten"),
    *("MaxPooling1D", "MaxPooling2D", "MaxPooling3D", "AveragePooling1D", "AveragePooling2D"),
    *("GlobalAveragePooling1D", "GlobalAveragePooling2D", "GlobalMaxPooling1D"),
    *("GlobalMaxPooling2D", "BatchNormalization", "Dropout", "SpatialDropout2D", "Reshape"),
    *("Activation", "ReLU", "ZeroPadding2D"),
)
_LEFT_OUT = ("name", "dtype", "trainable", "seed", "_initializer", "_regularizer", "_constraint")


def import_zoo(
    sheet: Path,
    data: Path,
    test_data: Path | None,
    label: str | None,
    divide_by: float,
    task: Task,
) -> int:
    """The sheet's `model` column holds paths, relative to it; the others are hyperparameters.

    Returns the number of test examples.
    """
    table = read_table(sheet, ["model"], settings=None)
    paths = listed_models(sheet, table.texts(table.find("model")))
    if odd := [p for p in paths if not is_for_keras(p) or p.name.endswith(".weights.h5")]:
        raise PgdlError(
            f"{odd[0]}: a task holds whole Keras Sequentials, as model.save writes them. "
            "`pgdl compare` takes any other models as they are: see docs/comparing.md."
        )
    hparams = {c: table.settings(c) for c in table.columns if c != table.find("model")}
    if task.folder.exists() or task.reference.exists():
        raise PgdlError(f"{task.folder}: already holds a task. Remove it, or give another --name.")
    shape = declared_shape(open_model(paths[0]))
    train, test = read_splits(data, test_data, label, shape)
    if test is None:
        raise PgdlError(f"{data}: holds no test set, and a gap needs one. Give --test.")
    train, test = ((x.astype(np.float32) / divide_by, y) for x, y in (train, test))
    scratch = task.folder.with_name(f".{task.name}.importing")
    shutil.rmtree(scratch, ignore_errors=True)
    models = {}
    with contextlib.ExitStack() as stack:
        stack.callback(shutil.rmtree, scratch, ignore_errors=True)
        advance = stack.enter_context(Progress().bar(task.name, len(paths)))
        for number, path in enumerate(paths):
            release_models()
            source = open_model(path)
            takes = declared_shape(source)
            if (
                not shape
                or takes != shape
                or not all(is_same_layout(x.shape[1:], shape) for x, _ in (train, test))
            ):
                raise PgdlError(
                    f"{path}: takes inputs of shape {takes}, but the data has {train[0].shape[1:]} "
                    f"and {test[0].shape[1:]}, and the first model takes {shape}."
                )
            train, test = ((x.reshape(-1, *shape), y) for x, y in (train, test))
            metrics = _write_model(source, path, scratch / f"model_{number}", train, test)
            cell = {name: values[number] for name, values in hparams.items()}
            models[number] = cell, {**metrics, "source": path.name}
            advance()
        write_shards(scratch, "train", *_shuffled(*train))
        write_shards(scratch, "test", *test)
        scratch.rename(task.folder)
    write_reference(task, {name: list(dict.fromkeys(v)) for name, v in hparams.items()}, models)
    return len(test[1])


def _shuffled(x: np.ndarray, y: np.ndarray) -> Arrays:
    # Class folders come sorted by class, and `winner` follows the order of the shards.
    order = np.random.RandomState(0).permutation(len(y))
    return x[order], y[order]


def _write_model(
    source: Any, path: Path, folder: Path, train: Arrays, test: Arrays
) -> dict[str, float]:
    if not isinstance(source, keras.Sequential):
        raise PgdlError(f"{path}: a PGDL task holds Sequential models only.")
    if not all(np.isfinite(array).all() for array in source.get_weights()):
        raise PgdlError(f"{path}: its weights are not finite, so it diverged. Remove its row.")
    layers, weights = _as_logits(
        [_describe(layer, path) for layer in source.layers], source.get_weights()
    )
    config = {"model_config": layers, "input_shape": list(train[0].shape[1:])}
    model = build_model(json.loads(json.dumps(config)), str(path))
    model.set_weights(weights)
    x, y = (array[:64] for array in train)
    probe = Probe(source, Stream(lambda: iter([(x, y)])))
    if probe.units == 1 and not probe.gives_probabilities and is_compiled_for_regression(source):
        raise PgdlError(f"{path}: {REGRESSOR}")
    expected = probe.logits(probe.as_seen(x))
    if not np.allclose(model(x), expected, atol=0.02 * np.abs(expected).max()):
        raise PgdlError(f"{path}: its outputs change when it is written as a PGDL model.")
    if (top := max(train[1].max(), test[1].max())) >= expected.shape[1]:
        raise PgdlError(
            f"{path}: has {expected.shape[1]} outputs, but the data has the label {top}."
        )
    write_json(folder / "config.json", config)
    write_weights(folder / TRAINED, model)
    evaluate = evaluation_function(model)
    return {"train_acc": evaluate(*train)[0], "test_acc": evaluate(*test)[0]}


def _describe(layer: Any, path: Path) -> dict[str, Any]:
    name = type(layer).__name__
    if name == "Softmax":
        return {"layer_name": "Activation", "activation": "softmax"}
    if name not in PORTABLE_LAYERS:
        raise PgdlError(
            f"{path}: a task cannot hold a {name} layer. Apply any preprocessing to the data "
            f"instead. The layers it can hold: {', '.join(PORTABLE_LAYERS)}."
        )
    defaults = {
        k: p.default for k, p in inspect.signature(getattr(keras.layers, name)).parameters.items()
    }
    arguments = {
        key: value
        for key, value in layer.get_config().items()
        if key in defaults and value != defaults[key] and not key.endswith(_LEFT_OUT)
    }
    return {"layer_name": name, **arguments}


def _as_logits(layers: list[dict[str, Any]], weights: list[np.ndarray]) -> tuple[Any, Any]:
    """Without a final softmax or sigmoid, and with a single unit as two classes."""
    if layers[-1].get("activation") in ("softmax", "sigmoid", "log_softmax"):
        layers[-1]["activation"] = "linear"
        if layers[-1]["layer_name"] == "Activation":
            layers.pop()
    if layers[-1].get("units") == 1:
        layers[-1]["units"] = 2
        count = 1 + layers[-1].get("use_bias", True)
        weights[-count:] = [np.concatenate([0 * array, array], -1) for array in weights[-count:]]
    return layers, weights
