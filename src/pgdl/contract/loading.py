"""A model folder as the Keras model that a 2020 submission expects."""

import functools
import inspect
from pathlib import Path
from typing import Any, Dict, List

import tensorflow as tf

from pgdl.contract.errors import PgdlError, suggestion
from pgdl.contract.files import read_json
from pgdl.contract.weights import INITIAL, TRAINED, read_weights

MAX_LAYERS = 1000
MAX_WEIGHTS = 10**9
MAX_ACTIVATIONS = 10**8

# These run code, read files, or hold other layers that could.
_UNSAFE_LAYERS = {
    *("Lambda", "TFSMLayer", "TorchModuleWrapper", "JaxLayer", "FlaxLayer", "Pipeline", "Wrapper"),
    *("TimeDistributed", "Bidirectional", "RNN", "StackedRNNCells", "SpectralNormalization"),
    *("StringLookup", "IntegerLookup", "TextVectorization", "Layer"),
}
_FORMER_NAMES = {"Convolution2D": "Conv2D", "MaxPool2D": "MaxPooling2D"}
# Only training uses these, and their Keras 2 spellings are not all valid today.
_TRAINING_ONLY = ("_regularizer", "_initializer", "_constraint")
_INPUT_ARGUMENTS = ("input_shape", "batch_input_shape", "batch_shape", "input_dim")


class Sequential(tf.keras.Sequential):
    """A Sequential that also takes `tape=`, and has the tape watch its input."""

    def __call__(self, x: Any, tape: Any = None, *args: Any, **kwargs: Any) -> Any:
        if tape:
            tape.watch(x)
        return super().__call__(x, *args, **kwargs)


# A saved file then names Keras's own class, and opens where this one is not installed.
Sequential.__module__ = tf.keras.Sequential.__module__


def load_model(folder: Path) -> Any:
    """The trained model, with `initial_weights` if the folder has them."""
    model = build_model(read_json(folder / "config.json"), str(folder / "config.json"))
    shapes = [tuple(weight.shape) for weight in model.weights]
    model.set_weights(read_weights(folder / TRAINED, shapes))
    if (folder / INITIAL).exists():
        # Past Keras's attribute tracking, which would wrap the list.
        vars(model)["initial_weights"] = read_weights(folder / INITIAL, shapes)
    return model


def release_models() -> None:
    """Free the models loaded so far, as the 2020 ingestion does before each one."""
    tf.keras.backend.clear_session()


def build_model(config: Dict[str, Any], where: str) -> Any:
    """The untrained model that a config.json describes."""
    definitions = config.get("model_config")
    shape = _whole(config.get("input_shape"))
    if not isinstance(definitions, list) or not 0 < len(definitions) <= MAX_LAYERS:
        raise PgdlError(f"{where}: 'model_config' must be a list of 1 to {MAX_LAYERS} layers.")
    if not (isinstance(shape, list) and shape and all(type(n) is int and n > 0 for n in shape)):
        raise PgdlError(f"{where}: 'input_shape' must list positive sizes, found {shape!r}.")
    layers = []
    weights = 0
    sizes = (None, *shape)
    for position, definition in enumerate(definitions):
        try:
            if isinstance(definition, dict) and definition.get("layer_name") == "InputLayer":
                continue
            layer = _build_layer(definition)
            before = sizes
            sizes = tuple(layer.compute_output_shape(sizes))
            weights += _most_weights(layer, before, sizes)
            if weights > MAX_WEIGHTS or max(_size(before), _size(sizes)) > MAX_ACTIVATIONS:
                raise ValueError(
                    f"the model is past the limit of {MAX_WEIGHTS:,} weights, "
                    f"or of {MAX_ACTIVATIONS:,} values in a layer"
                )
        except Exception as error:  # Keras rejects arguments with errors of every kind
            raise PgdlError(f"{where}: layer {position}: {error}") from None
        layers.append(layer)
    try:
        model = Sequential([tf.keras.Input(tuple(shape)), *layers])
    except (ValueError, TypeError) as error:
        raise PgdlError(f"{where}: the layers do not fit input_shape {shape}: {error}") from None
    return model


def _build_layer(definition: Any) -> Any:
    if not isinstance(definition, dict) or not isinstance(definition.get("layer_name"), str):
        raise ValueError(f"expected an object with a 'layer_name', found {definition!r:.60}.")
    arguments = {key: _whole(value) for key, value in definition.items()}
    name = arguments.pop("layer_name")
    base: Any = getattr(tf.keras.layers, _FORMER_NAMES.get(name, name), None)
    if name in _UNSAFE_LAYERS:
        raise ValueError(f"{name} could run code or read files, so a config may not name it.")
    if tf.keras.layers.Layer not in getattr(base, "__mro__", ()):
        raise ValueError(f"{name!r} is no Keras layer. {suggestion(name, dir(tf.keras.layers))}")
    for key, value in list(arguments.items()):
        if key in _INPUT_ARGUMENTS and name != "Embedding":
            del arguments[key]
        elif key.endswith(_TRAINING_ONLY):
            arguments[key] = _training_argument(key, value)
        elif _holds_object(value):
            raise ValueError(f"{key!r} holds an object, which could run code. Give a plain value.")
    if name == "LeakyReLU" and "negative_slope" in inspect.signature(base).parameters:
        arguments.setdefault("negative_slope", arguments.pop("alpha", 0.3))
    arguments.pop("fused", None)  # a hint for speed, which Keras 3 dropped
    if arguments.get("axis") in ([-1], [1], [3]):
        (arguments["axis"],) = arguments["axis"]
    if arguments.get("groups") == 1:  # unknown to TensorFlow 2.2 and to today's DepthwiseConv2D
        del arguments["groups"]
    return _remembering(base)(**arguments)


def _training_argument(key: str, value: Any) -> Any:
    """An initializer, regularizer or constraint, built from Keras's own classes alone."""
    if not isinstance(value, dict):
        return value
    module = getattr(tf.keras, key.rsplit("_", 1)[1] + "s")
    name = str(value.get("class_name"))
    settings = dict(value.get("config") or {})
    kind = getattr(module, name, None) or getattr(module, name.lower(), None)
    if not hasattr(kind, "from_config") and name.lower() not in ("l1", "l2"):
        raise ValueError(f"{key!r} names {name!r}, which is not in {module.__name__}.")
    if any(map(_holds_object, settings.values())):
        raise ValueError(f"{key!r} holds a nested object. Give plain values.")
    settings.pop("dtype", None)
    if name.lower() in ("l1", "l2"):  # their argument was once called `l`
        return tf.keras.regularizers.L1L2(**{name.lower(): next(iter(settings.values()), 0.01)})
    return getattr(module, name)(**settings)


def _holds_object(value: Any) -> bool:
    return isinstance(value, dict) or (isinstance(value, list) and any(map(_holds_object, value)))


@functools.lru_cache(maxsize=None)
def _remembering(base: type) -> type:
    """The layer class, extended to keep `_last_seen_input` as the 2020 kit's layers do."""

    def __call__(self: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
        vars(self)["_last_seen_input"] = x
        return base.__call__(self, x, *args, **kwargs)

    return type(base.__name__, (base,), {"__call__": __call__, "__module__": base.__module__})


def _whole(value: Any) -> Any:
    """128.0 as 128, also inside lists."""
    if isinstance(value, list):
        return [_whole(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _size(shape: Any) -> int:
    return functools.reduce(lambda product, n: product * (n or 1), shape, 1)


def _most_weights(layer: Any, before: Any, after: Any) -> int:
    """A bound on a layer's kernel, known before any memory is taken for it."""
    window: List[int] = list(getattr(layer, "kernel_size", ()))
    if hasattr(layer, "filters") or hasattr(layer, "units"):
        return _size([*window, before[-1], after[-1]])
    return _size([*window, getattr(layer, "input_dim", 1), after[-1]])
