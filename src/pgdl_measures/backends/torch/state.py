"""Running a caller's module for inference, and leaving it and PyTorch as they were."""

import contextlib
import sys
from typing import Any, Dict, Iterator, Mapping, Optional

import torch

from ...errors import MeasureError, NotApplicable
from .numerics import exact, setting

HALVES = (torch.float16, torch.bfloat16)
_COPIED_FLOATS = 2**26
_LIGHTNING = ("lightning", "pytorch_lightning")
_CONTAINERS = ("_parameters", "_buffers", "_forward_hooks", "_forward_pre_hooks")
_WRAPPERS = (torch.nn.DataParallel, torch.nn.parallel.DistributedDataParallel)


def unwrapped(model: Any) -> Any:
    """The module that computes, inside torch.compile, DataParallel or a Lightning module."""
    if isinstance(model, _WRAPPERS):
        return unwrapped(model.module)
    if "_orig_mod" in model._modules:
        return unwrapped(model._orig_mod)
    owner = next(kind for kind in type(model).__mro__ if "forward" in vars(kind))
    is_lightnings = owner.__module__.split(".")[0] in _LIGHTNING and "core" in owner.__module__
    if owner is not torch.nn.Module and not is_lightnings:
        return model
    inner = [child for child in model.children() if next(child.parameters(), None) is not None]
    if len(inner) != 1:
        raise MeasureError(
            f"{type(model).__name__} has no forward(). Define it, or give the network inside."
        )
    return unwrapped(inner[0])


def hides_weights(model: Any) -> bool:
    """TorchScript and quantized layers apply their weights where they cannot be watched."""
    return any(
        (isinstance(module, torch.jit.ScriptModule) and bool(module.state_dict()))
        or ".quantized." in type(module).__module__
        for module in model.modules()
    )


def tensors_of(model: Any) -> Dict[str, Any]:
    """Parameters and buffers by name. One that several layers share has the first of its names."""
    return {**dict(model.named_buffers()), **dict(model.named_parameters())}


def by_own_names(model: Any, state: Mapping[str, Any]) -> Dict[str, Any]:
    """Return a state dict's tensors by the model's names, without any wrapper's prefix."""
    given = {str(key).replace("_orig_mod.", ""): tensor for key, tensor in state.items()}
    keys = {name: name.replace("_orig_mod.", "") for name in tensors_of(model)}
    needed = [keys[name] for name, _ in model.named_parameters()]
    prefixes = {key[: -len(first)] for key in given for first in needed[:1] if key.endswith(first)}
    for prefix in sorted(prefixes, key=len):
        if all(prefix + key in given for key in needed):
            return {
                name: given[prefix + key] for name, key in keys.items() if prefix + key in given
            }
    missing = [key for key in needed if key not in given]
    raise NotApplicable(f"the keys of initial_weights are not the model's. It lacks {missing[:3]}.")


def own_tensors(model: Any, state: Optional[Mapping[str, Any]], widened: bool) -> Dict[str, Any]:
    """The kit's own parameters and buffers for a model, with the values in `state` if given.

    A forward pass may clip its weights in place, so they are copies wherever that is affordable.
    """
    tensors = tensors_of(model)
    copies = {}
    is_small = sum(tensor.numel() for tensor in tensors.values()) <= _COPIED_FLOATS
    for name, tensor in tensors.items():
        if type(tensor) in (torch.Tensor, torch.nn.Parameter) and not tensor.is_meta:
            kind = torch.float32 if widened and tensor.dtype in HALVES else tensor.dtype
            with torch.inference_mode(False):
                value = (state or {}).get(name, tensor).detach()
                copies[name] = value.to(tensor.device, kind, copy=is_small)
    return copies


@contextlib.contextmanager
def borrowed(
    model: Any, device: Any, gradients: bool = False, tensors: Optional[Mapping[str, Any]] = None
) -> Iterator[None]:
    """Evaluation mode and exact arithmetic, with `tensors` in place of the model's own.

    Every module works on a copy of its attributes, hooks and buffers, so nothing that the kit or
    the model does to them outlasts the block, however that ends.
    """
    own = tensors_of(model) if tensors else {}
    others = {id(own[name]): tensor for name, tensor in (tensors or {}).items() if name in own}
    with contextlib.ExitStack() as stack:
        # Not inference mode, whose tensors would break later training if the model kept one.
        stack.enter_context(torch.inference_mode(False))
        modules = list(model.modules())
        for module in modules:
            if isinstance(module, torch.jit.ScriptModule):  # whose state is not in Python
                stack.enter_context(setting(module, "training", False))
            else:
                stack.callback(object.__setattr__, module, "__dict__", vars(module))
                object.__setattr__(module, "__dict__", _working_copy(vars(module), others))
        stack.enter_context(exact(device, modules))
        stack.enter_context(torch.set_grad_enabled(gradients))
        if "torch._dynamo" in sys.modules:  # only then can some part of it be compiled
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        yield


def _working_copy(attributes: Dict[str, Any], others: Dict[int, Any]) -> Dict[str, Any]:
    # The flag itself, since an overridden eval() may merge or change weights.
    copied = {**attributes, **{name: attributes[name].copy() for name in _CONTAINERS}}
    copied["training"] = False
    for name, tensor in attributes["_parameters"].items():
        copied["_parameters"][name] = others.get(id(tensor), tensor)
    for name, tensor in attributes["_buffers"].items():  # which observers change in any mode
        copied["_buffers"][name] = (
            None if tensor is None else others.get(id(tensor), tensor).clone()
        )
    return copied
