"""A layer with an adapter, such as LoRA's, as the one plain layer that it amounts to."""

from typing import Any, Callable, Dict, List, Mapping, NamedTuple, Optional

import torch

from .kinds import Kind
from .recording import Recording, Step

_AFFINE = (Kind.DENSE, Kind.PRODUCT, Kind.CONVOLUTION, Kind.LOOKUP)
_BETWEEN = (Kind.DROPOUT, Kind.MERGE)
KERNEL = "merged_kernel"
BIAS = "merged_bias"


class Merged(NamedTuple):
    apply: Callable[[Any, Any, Any], Any]  # of the input, the kernel and the bias
    kernel: Any
    bias: Any


def adapted_modules(model: Any, recording: Recording) -> Dict[str, List[Step]]:
    """The innermost modules that add a second linear path to a first, each with its kernels."""
    within: Dict[str, List[Step]] = {}
    for step in recording.steps:
        path = step.call.key.module.split(".")
        for name in {".".join(path[:length]) for length in range(len(path) + 1)}:
            within.setdefault(name, []).append(step)
    adapted: Dict[str, List[Step]] = {}
    for name in sorted(within, key=len, reverse=True):
        kinds = [step.kind for step in within[name]]
        kernels = [step for step in within[name] if step.kind in _AFFINE]
        # Two stored kernels are just two layers, and an adapter has two factors beside its base.
        paths = len(kernels) + any(map(recording.is_derived, _weights(kernels)))
        is_linear = all(kind in (*_AFFINE, *_BETWEEN) for kind in kinds)
        is_adapter = is_linear and paths > 2 and Kind.MERGE in kinds
        is_outer = any(not name or inner.startswith(name + ".") for inner in adapted)
        is_pefts = hasattr(model.get_submodule(name), "base_layer")
        if kernels and not is_outer and (is_adapter or is_pefts):
            adapted[name] = kernels
    return adapted


def merged(module: Any, kernels: List[Step], x: Any) -> Optional[Merged]:
    """Found from what the module does, whatever its formula. `x` is an input that it was given."""
    base = max(kernels, key=lambda step: max(weight.numel() for weight in _weights([step])))
    try:
        expected = module(x)
        layer = (
            _as_lookup(module, base) if base.kind is Kind.LOOKUP else _as_affine(module, base, x)
        )
        error = (layer.apply(x, layer.kernel, layer.bias) - expected).abs().max()
    except (RuntimeError, TypeError, IndexError, AttributeError):  # it is no such layer after all
        return None
    return layer if error <= 1e-4 * expected.abs().max() else None


def install(layer: Merged, module: Any, name: str, tensors: Mapping[str, Any]) -> None:
    """Make a `borrowed` module the plain layer, with any other weights in `tensors`."""
    for key, own in ((KERNEL, layer.kernel), (BIAS, layer.bias)):
        module._parameters[key] = tensors.get(f"{name}.{key}".lstrip("."), own)
    kernel = module._parameters[KERNEL]
    bias = module._parameters[BIAS]
    vars(module)["forward"] = lambda x, *_, **__: layer.apply(x, kernel, bias)


def _as_lookup(module: Any, base: Step) -> Merged:
    table = base.call.argument(1, "weight")
    rows = module(torch.arange(len(table), device=table.device))
    return Merged(lambda x, kernel, _: torch.nn.functional.embedding(x, kernel), rows, None)


def _as_affine(module: Any, base: Step, x: Any) -> Merged:
    """The slopes of each output channel, at one position, are that channel's kernel."""
    apply: Any = torch.nn.functional.linear
    shape: Any = module(x).shape[-1], x.shape[-1]
    if base.kind is Kind.CONVOLUTION:
        function = base.call.function
        _, kernel, _, *settings = base.call.args
        apply = lambda *arguments: function(*arguments, *settings)  # noqa: E731
        shape = (len(kernel), x.shape[1], *(4 * side + 1 for side in kernel.shape[2:]))
    with torch.enable_grad():
        zeros = x.new_zeros(shape, requires_grad=True)
        y = module(zeros)
        channels = torch.arange(shape[0])
        centres = (channels, channels, *(side // 2 for side in y.shape[2:]))
        (slopes,) = torch.autograd.grad(y[centres].sum(), zeros)
        if base.kind is Kind.CONVOLUTION:  # its own gradient cuts the window out of the map
            blank = torch.zeros_like(kernel, requires_grad=True)
            (slopes,) = torch.autograd.grad(apply(slopes, blank, None)[centres].sum(), blank)
    bias = y[centres].detach()
    has_bias = bias.any() or any(weight.ndim == 1 for weight in _weights([base]))
    return Merged(apply, slopes, bias if has_bias else None)


def _weights(steps: List[Step]) -> List[Any]:
    return [tensor for step in steps for tensor in step.call.tensors()]
