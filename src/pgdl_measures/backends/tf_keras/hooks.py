"""Looking inside any Keras model, on Keras 2 or 3, and leaving it as it was."""

import contextlib
import re
from typing import Any, Callable, Dict, Iterator, List, Optional, Sequence

import tensorflow as tf

_layers = tf.keras.layers
# Layers whose arithmetic is fixed by their config and their weights, with nothing else baked in.
_PLAIN = tuple(
    getattr(_layers, name)
    for name in (
        *("Conv1D", "Conv2D", "Conv3D", "Dense", "BatchNormalization", "Activation", "ReLU"),
        *("MaxPooling2D", "AveragePooling2D", "GlobalAveragePooling2D", "GlobalMaxPooling2D"),
        *("Dropout", "Flatten"),
    )
)
_IRRELEVANT = re.compile("name|rate|seed|.*_(initializer|regularizer|constraint)")
STOCK = "stock_layer"  # in the name of each operation that one of Keras's own layers makes
BLIND = ("Shape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike")
_HEADS = ("Softmax", "LogSoftmax", "Sigmoid")

Visit = Callable[[int, Any, Any], Any]


def leaves(layer: Any) -> List[Any]:
    """The layers that compute, nested models and blocks opened, preprocessing left out."""
    if _is_preprocessing(layer) or isinstance(layer, _layers.InputLayer):
        return []
    if isinstance(layer, tf.keras.Model):
        inner = layer.layers
    elif from_keras(type(layer).call):
        return [layer]
    else:
        inner = [
            child for child in getattr(layer, "_layers", ()) if isinstance(child, _layers.Layer)
        ]
    distinct = {id(leaf): leaf for child in inner for leaf in leaves(child)}
    return list(distinct.values()) if inner or isinstance(layer, tf.keras.Model) else [layer]


def _is_preprocessing(layer: Any) -> bool:
    return from_keras(type(layer).call) and ".preprocessing." in type(layer).call.__module__


def architecture(model: Any) -> Optional[str]:
    """Text that is equal for models that differ in their weights alone; None if unsure."""
    if type(model).call is not tf.keras.Sequential.call:
        return None
    if len(set(map(id, model.layers))) < len(model.layers):
        return None
    parts = []
    for layer in model.layers:
        kind = type(layer)
        if [name for name, member in vars(kind).items() if callable(member)] == ["__call__"]:
            kind = kind.__bases__[0]  # the contract's wrapper, which only notes the input
        activation = getattr(layer, "activation", None)
        is_altered = "call" in vars(layer) or getattr(layer, "quantization_mode", None)
        is_stock = not is_altered and (activation is None or from_keras(activation))
        if kind not in _PLAIN or not is_stock:
            return None
        config = {k: v for k, v in layer.get_config().items() if not _IRRELEVANT.fullmatch(k)}
        parts.append((kind.__name__, config))
    return repr(parts)


def from_keras(function: Any) -> bool:
    return str(getattr(function, "__module__", "")).startswith(("keras.", "tensorflow."))


@contextlib.contextmanager
def visiting(layers: Sequence[Any], visit: Visit) -> Iterator[None]:
    """Pass each layer's result through `visit(its number in layers, input, output)`."""

    def hooked(number: int, call: Any) -> Any:
        is_stock = from_keras(call) and ".applications." not in call.__module__
        is_stock = is_stock and not isinstance(layers[number], _layers.Lambda)

        def hook(*args: Any, **kwargs: Any) -> Any:
            given = args[0] if args else next(iter(kwargs.values()), None)
            with tf.name_scope(STOCK if is_stock else "custom"):
                output = call(*args, **kwargs)
            return visit(number, given, output)

        return hook

    with contextlib.ExitStack() as stack:
        for number, layer in enumerate(layers):
            name = "quantized_call" if getattr(layer, "quantization_mode", None) else "call"
            stack.enter_context(setting(layer, {name: hooked(number, getattr(layer, name))}))
        yield


@contextlib.contextmanager
def weights_replaced(model: Any, tensors: Sequence[Any]) -> Iterator[None]:
    """Have the model compute with these tensors where it would read `model.weights`."""
    with contextlib.ExitStack() as stack:
        if hasattr(tf.keras, "StatelessScope"):
            scope = stack.enter_context(tf.keras.StatelessScope())
            # Directly, since the scope would cast each tensor to its variable's type.
            scope.state_mapping.update(zip(map(id, variables(model)), tensors))
        else:
            swap = {id(weight): tensor for weight, tensor in zip(model.weights, tensors)}
            for layer in (model, *model.submodules):
                held = {k: swap[id(v)] for k, v in vars(layer).items() if id(v) in swap}
                stack.enter_context(setting(layer, held))
        yield


def variables(model: Any) -> List[Any]:
    """The model's weights. Quantizing puts a kernel after its bias, and here it is before again."""
    ordered = list(model.weights)
    places = {id(weight): place for place, weight in enumerate(ordered)}
    for layer in coarse_layers(model):
        if layer.quantization_mode and getattr(layer, "bias", None) is not None:
            first, second = sorted(places[id(weight)] for weight in (layer._kernel, layer.bias))
            ordered[first], ordered[second] = layer._kernel, layer.bias
    return ordered


def coarse_layers(model: Any) -> List[Any]:
    """Keras 3's layers that compute in 16 bits or in int8."""
    if not hasattr(tf.keras, "StatelessScope"):
        return []
    return [
        layer
        for layer in model._flatten_layers()
        if layer.quantization_mode == "int8"
        or (layer.compute_dtype in ("float16", "bfloat16") and not layer.quantization_mode)
    ]


@contextlib.contextmanager
def in_float32(layers: Sequence[Any]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for layer in layers:
            stack.enter_context(setting(layer, {"_dtype_policy": tf.keras.DTypePolicy("float32")}))
        yield


@contextlib.contextmanager
def setting(layer: Any, attributes: Dict[str, Any]) -> Iterator[None]:
    # Straight into __dict__, since Keras tracks and wraps whatever is assigned.
    state = vars(layer)
    before = {key: state[key] for key in attributes if key in state}
    try:
        state.update(attributes)
        yield
    finally:
        for key in attributes:
            state.pop(key, None)
        state.update(before)


def reader_of(x: Any) -> Callable[[Any], bool]:
    """A test of whether a traced output depends on the values in `x`, and not only its shape."""
    reading = {x.op.name}
    seen = [0]

    def reads(output: Any) -> bool:
        operations = x.graph.get_operations()  # in the order made, so inputs come first
        for op in operations[seen[0] :]:
            if op.type not in BLIND and any(tensor.op.name in reading for tensor in op.inputs):
                reading.add(op.name)
        seen[0] = len(operations)
        # Inside a branch or a loop there is another graph, and it is taken to read them.
        tensors = [tensor for tensor in tf.nest.flatten(output) if hasattr(tensor, "graph")]
        return any(tensor.graph is not x.graph or tensor.op.name in reading for tensor in tensors)

    return reads


def head_of(output: Any) -> Any:
    """The softmax or sigmoid that made this traced tensor, or None."""
    origin = _origin(output) if hasattr(output, "graph") else None
    return origin if origin is not None and origin.type in _HEADS else None


def before_head(output: Any) -> Any:
    """The input of that softmax or sigmoid, or the tensor itself if there is none."""
    head = head_of(output)
    return output if head is None else tf.reshape(head.inputs[0], [-1, *output.shape[1:]])


def _origin(tensor: Any) -> Any:
    while tensor.op.type in ("Identity", "Cast", "Reshape", "Squeeze"):
        tensor = tensor.op.inputs[0]
    if tensor.op.type == "Log" and _origin(tensor.op.inputs[0]).type == "Softmax":
        return _origin(tensor.op.inputs[0])
    return tensor.op
