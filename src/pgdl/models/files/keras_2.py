"""Rebuilding a model from an HDF5 file of Keras 2, many of which Keras 3 rejects or misreads."""

import inspect
import json
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np

from pgdl.models.files.keras_2_operations import operation

# These run code or read files.
_UNSAFE = (
    *("Lambda", "TFSMLayer", "TorchModuleWrapper", "JaxLayer", "FlaxLayer"),
    *("StringLookup", "IntegerLookup", "TextVectorization"),
)
_RENAMED = {"alpha": "negative_slope", "batch_input_shape": "batch_shape"}
# What only training used, or what was a hint for speed.
_TRAINING_ONLY = ("_initializer", "_regularizer", "_constraint")
_UNUSED = (
    *("batch_input_shape", "implementation", "fused", "input_length", "optional"),
    *("query_shape", "key_shape", "value_shape"),
)
_UNUSED_AT = {
    "time_major": False,
    "groups": 1,
    "ragged": False,
    "renorm": False,
    "noise_shape": None,
    "causal": False,
}
_MODELS = ("Sequential", "Model", "Functional")


def rebuild(file: Any) -> Any:
    """The model in an open HDF5 file, with its weights."""
    is_old = not str(np.char.decode(np.bytes_(file.attrs["keras_version"]))).startswith("3")
    builder = _Builder(is_old)
    spec = json.loads(file.attrs["model_config"], object_hook=_without_tags)
    model = builder.build(spec)
    for name, layer in builder.children[id(model)].items():
        trainable, fixed = builder.weights(layer)
        if trainable or fixed:
            group = file["model_weights"][name]
            arrays = [group[weight] for weight in group.attrs["weight_names"]]
            for weight, array in zip([*trainable, *fixed], arrays, strict=True):
                weight.assign(np.asarray(array))
    for layer in model._flatten_layers():
        if isinstance(layer, keras.layers.Normalization):
            layer.finalize_state()
    return model


def _without_tags(entry: dict[str, Any]) -> Any:
    if entry.get("class_name") == "__keras_tensor__":
        return entry["config"]["keras_history"]
    if entry.get("class_name") == "__ellipsis__":
        return ...
    return (
        tuple(entry["items"])
        if entry.get("class_name") == "__tuple__" and "items" in entry
        else entry
    )


class _Builder:
    def __init__(self, is_old: bool) -> None:
        self._is_old = is_old
        self.children: dict[int, dict[str, Any]] = {}  # each model's layers, in the file's order

    def build(self, spec: dict[str, Any]) -> Any:
        kind = spec["class_name"]
        config = spec["config"]
        if kind not in _MODELS:
            return operation(kind, config) or self._layer(kind, config)
        config = config if isinstance(config, dict) else {"layers": config}  # before Keras 2.2
        layers = {
            definition.get("name") or definition["config"]["name"]: self.build(definition)
            for definition in config["layers"]
        }
        model = (_sequence if kind == "Sequential" else _graph)(config, layers)
        self.children[id(model)] = layers
        return model

    def weights(self, layer: Any) -> tuple[list[Any], list[Any]]:
        """As the file orders them: the trainable ones of every layer, then the others."""
        if id(layer) not in self.children:
            return getattr(layer, "trainable_weights", []), getattr(
                layer, "non_trainable_weights", []
            )
        parts = [self.weights(child) for child in self.children[id(layer)].values()]
        return [w for part in parts for w in part[0]], [w for part in parts for w in part[1]]

    def _layer(self, kind: str, config: dict[str, Any]) -> Any:
        base = getattr(keras.layers, kind, None)
        if kind in _UNSAFE or keras.Layer not in getattr(base, "__mro__", ()):
            raise ValueError(
                f"layer {config.get('name')!r} is a {kind}, whose code is not Keras's own"
            )
        assert base
        known = inspect.signature(base).parameters
        arguments = {}
        for key, value in config.items():
            key = _RENAMED[key] if _RENAMED.get(key) in known else key
            is_unused = key in _UNUSED or (key in _UNUSED_AT and _UNUSED_AT[key] == value)
            if not (is_unused or key.endswith(_TRAINING_ONLY)):
                arguments[key] = self._argument(key, value)
        if kind == "BatchNormalization" and isinstance(arguments["axis"], list):
            (arguments["axis"],) = arguments["axis"]
        is_trainable = arguments.pop("trainable", True)
        if "dtype" not in known and "kwargs" not in known:
            del arguments["dtype"]
        layer = base(**arguments)
        if not is_trainable:
            layer.trainable = False
        return layer

    def _argument(self, key: str, value: Any) -> Any:
        if key == "name":
            return value.replace("/", "_")
        if key == "dtype":
            return value["config"]["name"] if isinstance(value, dict) else value
        if key in ("cell", "cells") and isinstance(value, list):
            return list(map(self.build, value))
        if value == "hard_sigmoid" and self._is_old:
            return _old_hard_sigmoid
        if isinstance(value, dict) and value.get("class_name") == "function":
            return value["config"]
        return self.build(value) if isinstance(value, dict) and "class_name" in value else value


def _old_hard_sigmoid(x: Any) -> Any:
    return keras.ops.clip(0.2 * x + 0.5, 0, 1)  # Keras 3 has the slope 1/6


def _sequence(config: dict[str, Any], layers: dict[str, Any]) -> Any:
    stack = list(layers.values())
    if not isinstance(stack[0], keras.layers.InputLayer):
        shape = config["layers"][0]["config"].get("batch_input_shape")
        shape = shape or config.get("build_input_shape")
        stack = [keras.Input(batch_shape=shape), *stack] if shape else stack
    return keras.Sequential(stack, name=config.get("name"))


def _graph(config: dict[str, Any], layers: dict[str, Any]) -> Any:
    """Call each layer on its inputs, as soon as those exist."""
    calls = [
        (definition["name"], node)
        for definition in config["layers"]
        for node in definition["inbound_nodes"]
    ]
    results = {
        name: [[layer.output]]
        for name, layer in layers.items()
        if isinstance(layer, keras.layers.InputLayer)
    }
    # Keras 2 numbers a nested model's calls from 1, since it counts the one that made it.
    references = list(_references([calls, config["output_layers"]], layers))
    first = {name: min(n for other, n in references if other == name) for name, _ in references}

    def resolved(value: Any) -> Any:
        if _is_reference(value, layers):
            return results[value[0]][value[1] - first.get(value[0], 0)][value[2]]
        if isinstance(value, dict):
            return {key: resolved(item) for key, item in value.items()}
        if isinstance(value, list) and value[:1] == ["_CONSTANT_VALUE"]:
            return value[2]
        return [resolved(item) for item in value] if isinstance(value, list) else value

    def single(values: Any) -> Any:
        return values[0] if isinstance(values, list) and len(values) == 1 else values

    while calls:
        name, node = next(
            (name, node)
            for name, node in calls
            if all(
                n - first[source] < len(results.get(source, ()))
                for source, n in _references(node, layers)
            )
            and node is next(earlier for other, earlier in calls if other == name)
        )
        calls.remove((name, node))
        if isinstance(node, dict):  # as Keras 3 writes it
            arguments = resolved(node["args"])
            options = node["kwargs"]
        else:
            entries = [node] if isinstance(node[0], str) else node
            arguments = [single(resolved(entries))]
            options = (entries[0][3:] or [{}])[0]
        output = layers[name](*arguments, **resolved(options))
        results.setdefault(name, []).append(keras.tree.flatten(output))
    inputs, outputs = (single(resolved(config[key])) for key in ("input_layers", "output_layers"))
    return keras.Model(inputs, outputs, name=config["name"].replace("/", "_"))


def _is_reference(value: Any, layers: dict[str, Any]) -> bool:
    """[a layer's name, which of its calls, which of that call's outputs, ...]"""
    is_long = isinstance(value, list) and len(value) > 2
    return is_long and isinstance(value[0], str) and value[0] in layers


def _references(value: Any, layers: dict[str, Any]) -> Iterator[tuple[str, int]]:
    if _is_reference(value, layers):
        yield value[0], value[1]
    if isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _references(item, layers)
