"""What each weight of a Keras layer is for."""

from typing import Any, Callable, Dict, List, Optional, Sequence, Tuple

import numpy as np
import tensorflow as tf

from ...errors import NotApplicable
from ...layers import Kernel
from ..base import BatchNorm
from .hooks import from_keras, variables

_layers = tf.keras.layers
# The attributes that hold kernels in Keras's own layers. Their other weights scale or shift.
_KERNELS = ("embeddings", "kernel", "depthwise_kernel", "pointwise_kernel", "recurrent_kernel")
_STATISTICS = ("moving_mean", "moving_variance", "vector_u")
_SCALES = ("kernel_scale", "embeddings_scale")
_FACTORS = ("lora_kernel_a", "lora_kernel_b", "lora_embeddings_a", "lora_embeddings_b")


def _kinds(*names: str) -> Tuple[type, ...]:
    return tuple(getattr(_layers, name) for name in names if hasattr(_layers, name))


_TRANSPOSED = _kinds("Conv1DTranspose", "Conv2DTranspose", "Conv3DTranspose")
_REARRANGING = _kinds("Permute", "Reshape")


def is_lookup(leaf: Any) -> bool:
    return any(hasattr(layer, "embeddings") for layer in _within(leaf))


def has_channels_first(leaf: Any, follows_one: bool) -> bool:
    """Whether the layer's maps do. One with no format of its own keeps that of its input."""
    if hasattr(leaf, "data_format"):
        return bool(leaf.data_format == "channels_first")
    return follows_one and not isinstance(leaf, _REARRANGING)


def has_kernel(leaf: Any) -> bool:
    return any(_held(layer) for layer in _within(leaf))


def kernels(leaf: Any, given: Tuple[int, ...]) -> Tuple[List[Kernel], List[str]]:
    """The kernels of a layer whose input has the shape `given`, and the names of other matrices."""
    read = []
    unread = []
    for layer in _within(leaf):
        for name, weight in _held(layer).items():
            array = weight.numpy()  # NumPy cannot convert TensorFlow 2.2's variables itself
            array = array.astype(np.float32) if array.itemsize == 2 else array
            if _is_known(layer):
                read.append(_as_kernel(layer, name, array, given))
            elif layer is leaf and _acts_as(layer, given, lambda x, w=array: x @ w):
                read.append(Kernel(array))
            elif not (layer is leaf and _acts_as(layer, given, lambda x, w=array: x + w)):
                unread.append(name_of(weight))
    return read, unread


def name_of(weight: Any) -> str:
    return str(getattr(weight, "path", weight.name))


def _acts_as(layer: Any, given: Tuple[int, ...], reading: Callable[..., np.ndarray]) -> bool:
    """Whether a custom layer computes this on a few inputs, but for a bias and an activation."""
    x = np.random.RandomState(0).randn(4, *given).astype(np.float32)
    bias = sum(weight.numpy() for weight in layer.weights if len(weight.shape) == 1)
    own = getattr(layer, "activation", None)
    try:
        outputs = np.asarray(layer(x))
        linear = np.float32(reading(x) + bias)
        activations = [tf.identity, tf.nn.relu, tf.tanh, *([own] if callable(own) else [])]
        errors = [
            np.abs(outputs - np.asarray(activation(linear))).max() for activation in activations
        ]
    except (ValueError, TypeError, tf.errors.OpError):  # it is no such layer
        return False
    return bool(min(errors) <= 1e-4 * np.abs(outputs).max())


def _as_kernel(layer: Any, name: str, array: np.ndarray, given: Tuple[int, ...]) -> Kernel:
    if getattr(layer, "quantization_mode", None) == "int8" and hasattr(layer, f"{name}_scale"):
        array = _applied(layer, name)
    groups = getattr(layer, "groups", 1)
    dilation = getattr(layer, "dilation_rate", (1,))
    if hasattr(layer, "depth_multiplier") and "pointwise" not in name:
        groups = array.shape[-2]
        array = array.reshape(*array.shape[:-2], 1, -1)
    if isinstance(layer, _TRANSPOSED):
        return Kernel(array.swapaxes(-1, -2))
    if hasattr(layer, "equation") and name == "kernel":
        axes, outputs = layer.equation.split(",")[1].split("->")
        kept = [i for i, axis in enumerate(axes) if axis in outputs]
        matrix = np.moveaxis(array, kept, range(-len(kept), 0))
        return Kernel(matrix.reshape(-1, int(np.prod([array.shape[i] for i in kept]))))
    is_convolution = hasattr(layer, "kernel_size") and len(given) == array.ndim - 1
    return (
        Kernel(array, given[:-1], groups, tuple(dilation))
        if is_convolution
        else Kernel(array, (), groups)
    )


def _within(layer: Any) -> List[Any]:
    """The layer and those inside it, such as attention's projections or a recurrent cell."""
    return [layer, *{id(part): part for inner in _inner(layer) for part in _within(inner)}.values()]


def _inner(layer: Any) -> List[Any]:
    held = getattr(layer, "_layers", None) or getattr(layer, "_self_tracked_trackables", ())
    return [part for part in tf.nest.flatten(list(held)) if isinstance(part, _layers.Layer)]


def _is_known(layer: Any) -> bool:
    is_plain = getattr(layer, "quantization_mode", None) in (None, "int8")
    return is_plain and from_keras(type(layer).call)


def _held(layer: Any) -> Dict[str, Any]:
    """A layer's own kernels as it applies them. For an unknown kind, its arrays of rank 2 up."""
    inner = {id(weight) for child in _inner(layer) for weight in child.weights}
    own = [weight for weight in layer.weights if id(weight) not in inner]
    if not _is_known(layer):
        return {
            weight.name + str(i): weight for i, weight in enumerate(own) if len(weight.shape) > 1
        }
    named = {name: getattr(layer, name, None) for name in _KERNELS if own}
    return {name: w for name, w in named.items() if w is not None and id(w) not in inner}


def weights(model: Any, leaves: Sequence[Any], widened: Sequence[Any]) -> List[np.ndarray]:
    """The model's weights, with LoRA's factors merged into their kernel and left at zero.

    Those of the `widened` layers are float32, and an int8 kernel's scale is merged into it too.
    """
    arrays = {id(weight): weight.numpy() for weight in model.weights}
    for layer in widened:
        own = layer._trainable_variables + layer._non_trainable_variables
        halves = [id(w) for w in own if w.dtype in ("float16", "bfloat16") and id(w) in arrays]
        arrays.update((key, np.float32(arrays[key])) for key in halves)
    for layer in (part for leaf in leaves for part in _within(leaf)):
        name = "embeddings" if hasattr(layer, "embeddings") else "kernel"
        is_int8 = getattr(layer, "quantization_mode", None) == "int8" and layer in widened
        is_factored = getattr(layer, "lora_enabled", False) and not layer.quantization_mode
        if is_factored or (is_int8 and hasattr(layer, f"{name}_scale")):
            arrays[id(getattr(layer, f"_{name}"))] = _applied(layer, name)
            arrays.update((id(w), 0 * arrays[id(w)]) for w in _named(layer, _FACTORS))
    return [np.asarray(arrays[id(weight)]) for weight in variables(model)]


def _applied(layer: Any, name: str) -> np.ndarray:
    """A kernel with any int8 scale and LoRA's factors merged into it."""
    stored = getattr(layer, f"_{name}").numpy()
    kernel = stored.astype(np.float64 if stored.dtype == np.float64 else np.float32)
    if layer.quantization_mode:
        scale = getattr(layer, f"{name}_scale").numpy().astype(np.float32)
        kernel = kernel / (scale[:, None] if name == "embeddings" else scale)
    if getattr(layer, "lora_enabled", False):
        first, second = (np.asarray(w.numpy(), kernel.dtype) for w in _named(layer, _FACTORS))
        kernel = kernel + layer.lora_alpha / layer.lora_rank * (first @ second)
    return np.asarray(kernel)


def _named(layer: Any, names: Sequence[str]) -> List[Any]:
    return [getattr(layer, name) for name in names if getattr(layer, name, None) is not None]


def loose_matrices(model: Any, leaves: Sequence[Any]) -> List[Any]:
    """Those that a subclassed model or block holds itself, outside any layer."""
    inside = {id(weight) for leaf in leaves for weight in leaf.weights}
    loose = [weight for weight in model.weights if id(weight) not in inside]
    return [weight for weight in loose if sum(size > 1 for size in weight.shape) > 1]


def norm(model: Any, leaf: Any) -> Optional[BatchNorm]:
    if not isinstance(leaf, _layers.BatchNormalization):
        return None
    places = {id(weight): place for place, weight in enumerate(model.weights)}
    statistics = places[id(leaf.moving_mean)], places[id(leaf.moving_variance)]
    return BatchNorm(
        *statistics, places.get(id(leaf.gamma)), places.get(id(leaf.beta)), leaf.epsilon
    )


def learned(model: Any, leaves: Sequence[Any], widened: Sequence[Any]) -> List[bool]:
    layers = [part for leaf in leaves for part in _within(leaf)]
    modes = {getattr(part, "quantization_mode", None) for part in layers if part not in widened}
    if modes - {None, "float8"}:
        raise NotApplicable("it needs to change the weights, but they are quantized and packed.")
    others = {id(w) for layer in layers for w in _named(layer, (*_STATISTICS, *_FACTORS, *_SCALES))}
    inside = {id(weight) for leaf in leaves for weight in leaf.weights}
    inside |= {id(weight) for weight in model.trainable_weights}
    kinds = {id(weight): tf.as_dtype(weight.dtype) for weight in variables(model)}
    inside -= others
    return [key in inside and (kind.is_floating or kind == tf.int8) for key, kind in kinds.items()]
