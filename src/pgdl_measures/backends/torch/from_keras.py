"""A chain of Keras layers as a plain `nn.Sequential` with the same outputs, channels first."""

from typing import Any, Callable, Dict, List, Optional, Sequence, Tuple

import numpy as np
import torch
from torch import nn

from ...errors import NotApplicable

_ACTIVATIONS: Dict[str, Callable[[], Any]] = {
    "relu": nn.ReLU,
    "relu6": nn.ReLU6,
    "elu": nn.ELU,
    "selu": nn.SELU,
    "gelu": nn.GELU,
    "silu": nn.SiLU,
    "swish": nn.SiLU,
    "tanh": nn.Tanh,
    "sigmoid": nn.Sigmoid,
    "softplus": nn.Softplus,
    "softmax": lambda: nn.Softmax(dim=1),
    "leaky_relu": lambda: nn.LeakyReLU(0.2),
}
TOLERANCE = 1e-3  # of the outputs' size, beyond which the copy is taken to be another function


def torch_copy(model: Any) -> Any:
    """Return the module in evaluation mode, with `initial_weights` if the model has them."""
    with torch.random.fork_rng([]):  # which building draws from
        module = _converted(model, model.get_weights())
        if getattr(model, "initial_weights", None) is not None:
            module.initial_weights = _converted(model, model.initial_weights).state_dict()
    x = np.random.RandomState(0).rand(4, *model.input_shape[1:]).astype(np.float32)
    expected = np.asarray(model(x, training=False))
    with torch.no_grad():
        outputs = module(torch.from_numpy(x).movedim(-1, 1)).numpy()
    size = max(np.abs(expected).max(), 1)
    if outputs.shape != expected.shape or np.abs(outputs - expected).max() > TOLERANCE * size:
        raise NotApplicable("the model has options or connections that its PyTorch copy lacks.")
    return module


def _converted(model: Any, weights: Sequence[np.ndarray]) -> Any:
    if not hasattr(model, "input_shape") or None in model.input_shape[1:]:
        raise NotApplicable("only a model with a fixed input shape has a PyTorch copy.")
    arrays = {id(weight): array for weight, array in zip(model.weights, weights)}
    chain = _Chain(tuple(model.input_shape[1:]))
    for layer in model.layers:
        if type(layer).__name__ != "InputLayer":
            chain.add(layer, [arrays[id(weight)] for weight in layer.weights])
    return nn.Sequential(*chain.modules).eval()


class _Chain:
    """The modules so far. Its methods are named after the Keras layers that they convert."""

    def __init__(self, shape: Tuple[int, ...]) -> None:
        self.modules: List[Any] = []
        self._shape = shape  # of one example as the next layer gets it in Keras
        # After a Flatten, the place in Keras of each feature that PyTorch has.
        self._order: Any = slice(None)

    def add(self, layer: Any, weights: List[np.ndarray]) -> None:
        kind = type(layer).__name__
        if not hasattr(self, kind):
            raise NotApplicable(f"its layer {layer.name!r} is a {kind}, which has no PyTorch copy.")
        config = layer.get_config()
        self.modules += getattr(self, kind)(config, *weights)
        activation = config.get("activation", "linear")
        if activation != "linear":
            if str(activation) not in _ACTIVATIONS:
                raise NotApplicable(f"the activation of {layer.name!r} has no PyTorch copy.")
            self.modules.append(_ACTIVATIONS[activation]())
        self._shape = tuple(layer.compute_output_shape((None, *self._shape)))[1:]

    def Conv2D(self, config: Any, kernel: np.ndarray, bias: Optional[np.ndarray] = None) -> Any:
        size, strides, dilation = (config[k] for k in ("kernel_size", "strides", "dilation_rate"))
        extent = [(side - 1) * step + 1 for side, step in zip(size, dilation)]
        left, right, top, bottom = pads = self._padding(config, extent)
        is_even = (left, top) == (right, bottom)
        convolution = nn.Conv2d(
            self._shape[-1],
            config["filters"],
            size,
            strides,
            padding=(top, left) if is_even else 0,
            dilation=dilation,
            groups=config.get("groups", 1),
            bias=bias is not None,
        )
        _fill(convolution, weight=kernel.transpose(3, 2, 0, 1), bias=bias)
        return [convolution] if is_even else [nn.ZeroPad2d(pads), convolution]

    def Dense(self, config: Any, kernel: np.ndarray, bias: Optional[np.ndarray] = None) -> Any:
        if len(self._shape) > 1:
            raise NotApplicable("a Dense layer has a PyTorch copy only where its input is flat.")
        linear = nn.Linear(len(kernel), config["units"], bias=bias is not None)
        _fill(linear, weight=kernel[self._order].T, bias=bias)
        self._order = slice(None)
        return [linear]

    def BatchNormalization(self, config: Any, *weights: np.ndarray) -> Any:
        kind = nn.BatchNorm2d if len(self._shape) == 3 else nn.BatchNorm1d
        norm = kind(self._shape[-1], config["epsilon"], 1 - config["momentum"])
        names = ["weight"] * config["scale"] + ["bias"] * config["center"]
        arrays = (array[self._order] for array in weights)
        _fill(norm, **dict(zip([*names, "running_mean", "running_var"], arrays)))
        return [norm]

    def Flatten(self, config: Any) -> Any:
        if len(self._shape) > 1:
            places = np.arange(np.prod(self._shape)).reshape(self._shape)
            self._order = np.moveaxis(places, -1, 0).ravel()
        return [nn.Flatten()]

    def MaxPooling2D(self, config: Any) -> Any:
        pads = self._padding(config, config["pool_size"])
        pool = nn.MaxPool2d(config["pool_size"], config["strides"])
        return [nn.ConstantPad2d(pads, -np.inf), pool] if any(pads) else [pool]

    def AveragePooling2D(self, config: Any) -> Any:
        left, right, top, bottom = self._padding(config, config["pool_size"])
        is_uneven = (left, top) != (right, bottom)
        window = config["pool_size"], config["strides"], (top, left)
        return [nn.AvgPool2d(*window, ceil_mode=is_uneven, count_include_pad=False)]

    def GlobalAveragePooling2D(self, config: Any) -> Any:
        return [nn.AdaptiveAvgPool2d(1), *[nn.Flatten()] * (not config.get("keepdims"))]

    def GlobalMaxPooling2D(self, config: Any) -> Any:
        return [nn.AdaptiveMaxPool2d(1), *[nn.Flatten()] * (not config.get("keepdims"))]

    def ZeroPadding2D(self, config: Any) -> Any:
        (top, bottom), (left, right) = config["padding"]
        return [nn.ZeroPad2d((left, right, top, bottom))]

    def Dropout(self, config: Any) -> Any:
        return [nn.Dropout(config["rate"])]

    def SpatialDropout2D(self, config: Any) -> Any:
        return [nn.Dropout2d(config["rate"])]

    def Activation(self, config: Any) -> Any:
        return []  # `add` applies any layer's activation

    def ReLU(self, config: Any) -> Any:
        if config["max_value"] is not None:
            return [nn.Hardtanh(0, float(config["max_value"]))]
        return self.LeakyReLU(config) if config["negative_slope"] else [nn.ReLU()]

    def LeakyReLU(self, config: Any) -> Any:
        return [nn.LeakyReLU(float(config.get("negative_slope", config.get("alpha"))))]

    def Softmax(self, config: Any) -> Any:
        return [nn.Softmax(dim=1)]

    def _padding(self, config: Any, window: Sequence[int]) -> Tuple[int, int, int, int]:
        """Return left, right, top and bottom. Keras puts an odd pixel after the image."""
        if config["padding"] == "valid":
            return 0, 0, 0, 0
        height, width = (
            max((-(-side // stride) - 1) * stride + extent - side, 0)
            for side, stride, extent in zip(self._shape, config["strides"], window)
        )
        return width // 2, width - width // 2, height // 2, height - height // 2


def _fill(module: Any, **arrays: Optional[np.ndarray]) -> None:
    for name, array in arrays.items():
        if array is not None:
            getattr(module, name).data.copy_(torch.tensor(np.ascontiguousarray(array)))
