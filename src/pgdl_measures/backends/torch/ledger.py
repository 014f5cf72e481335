"""An account of every constant that meets the input in a pass, whether in a layer or outside."""

from typing import Any, Dict, List, Mapping, Optional, Set

import torch

from ..scalings import Effect, Operation
from .calls import Call, CallKey
from .kinds import ADDING, JOINING, OBSCURE, PASSING, PRODUCTS, SCALING, WITH_KERNEL, Kind, kind_of

_OWNERS = (*WITH_KERNEL, Kind.NORM, Kind.BATCH_NORM)  # layers, whose constants are their weights
_BIAS_PLACE = {"baddbmm": 0, "scaled_dot_product_attention": 3}


class Ledger:
    def __init__(self, x: Any, stored: Mapping[str, Any], learned: Set[str]) -> None:
        self.operations: Dict[CallKey, Operation] = {}
        self.unaccounted: Set[str] = set()
        self._matrices = {name for name, tensor in stored.items() if _axes(tensor) > 1}
        self._learned = learned & self._matrices
        self._count = len(x)
        self._makers: Dict[int, Optional[CallKey]] = {id(x): None}
        self._products: Dict[int, Set[str]] = {}  # the kernels that went into each constant

    def note_aside(self, call: Call, outputs: List[Any], origins: Set[str]) -> None:
        """A call in which the input has no part, such as a small network over positions."""
        kernels = {name for tensor in call.tensors() for name in self._products.get(id(tensor), ())}
        if _is_product(call):
            kernels |= origins & self._learned
        self._products.update((id(tensor), kernels) for tensor in outputs if kernels)

    def note(
        self, call: Call, kind: Optional[Kind], read: List[Any], output: Any, origins: Any
    ) -> None:
        """`read` are the call's tensors that depend on the input."""
        name = call.key.function
        constants = []
        for place, tensor in enumerate(call.tensors()):
            if kind in _OWNERS or any(tensor is flowing for flowing in read):
                continue
            constants.append(tensor)
            self.unaccounted |= self._products.get(id(tensor), set())
            if name not in (*JOINING, *PASSING, "expand_as") and place != _BIAS_PLACE.get(name):
                suspects = self._matrices if _is_product(call) else self._learned
                self.unaccounted |= origins.get(id(tensor), set()) & suspects
        makers = [self._makers[id(tensor)] for tensor in read if id(tensor) in self._makers]
        sources = sorted(origin for t in constants for origin in origins.get(id(t), ()))
        label = ", ".join(sources) or f"a constant factor in {call.key.module or 'forward'}"
        effect = self._effect(call, kind, read, constants, output)
        self.operations[call.key] = Operation(effect, makers, label)

    def made(self, call: Call, outputs: List[Any]) -> None:
        self._makers[id(outputs[0])] = call.key

    def _effect(
        self, call: Call, kind: Optional[Kind], read: List[Any], constants: List[Any], output: Any
    ) -> Effect:
        name = call.key.function
        if kind in WITH_KERNEL or (name in JOINING and len(read) > 1):
            return Effect.SUMS
        is_product = name in SCALING or _is_product(call) or "attention" in name
        if (is_product and len(read) > 1) or name == "sum":
            return Effect.GATHERS
        if kind or len(read) > 1 or output.numel() != read[0].numel():
            return Effect.OTHER
        if name in SCALING and ("mul" in name or call.args[0] is read[0]):
            is_per_example = any(
                constant.ndim > 1 and len(constant) == self._count for constant in constants
            )
            axes = 2 if is_per_example else sum(map(_axes, constants))
            return {0: Effect.SCALES, 1: Effect.SCALES_EACH}.get(axes, Effect.OTHER)
        if name in ADDING:
            return Effect.SHIFTS
        return Effect.PASSES if name in PASSING else Effect.OTHER


def _is_product(call: Call) -> bool:
    return kind_of(call.key.function) in PRODUCTS or call.key.function in OBSCURE


def _axes(tensor: torch.Tensor) -> int:
    return sum(size > 1 for size in tensor.shape)
