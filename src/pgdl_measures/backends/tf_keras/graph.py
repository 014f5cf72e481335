"""What the operations of a traced pass do to the values that come from its input."""

from typing import Any, Dict

from ..scalings import Effect, Operation
from .hooks import BLIND, STOCK

_PASSING = ("Identity", "Cast", "Reshape", "Transpose", "Squeeze", "ExpandDims")
_ADDING = ("Add", "AddV2", "Sub", "BiasAdd", "AddN")
_KERNELS = ("MatMul", "BatchMatMulV2", "Conv2D", "Conv3D", "DepthwiseConv2dNative", "ConcatV2")


def operations_after(x: Any) -> Dict[str, Operation]:
    operations: Dict[str, Operation] = {}
    for op in x.graph.get_operations():
        taken = [tensor for tensor in op.inputs if tensor is x or tensor.op.name in operations]
        if taken and op.outputs and op.type not in BLIND:
            scope = "/".join(op.name.split("/")[-3:])
            operations[op.name] = Operation(_effect(op, taken), [t.op.name for t in taken], scope)
    return operations


def _effect(op: Any, taken: Any) -> Effect:
    if op.type in ("Mul", "MatMul", "BatchMatMulV2", "Einsum") and len(taken) > 1:
        return Effect.GATHERS
    if op.type.startswith("Resize") and STOCK not in op.name:
        return Effect.PASSES
    if op.type in _KERNELS or (op.type in _ADDING and len(taken) > 1):
        return Effect.SUMS
    sizes = (tensor.shape[1:].num_elements() for tensor in (taken[0], op.outputs[0]))
    if STOCK in op.name or len(taken) > 1 or len(set(sizes)) > 1:
        return Effect.OTHER
    if op.type == "Mul" or (op.type == "RealDiv" and op.inputs[0] is taken[0]):
        (factor,) = (tensor for tensor in op.inputs if tensor is not taken[0])
        axes = sum(size != 1 for size in factor.shape) if factor.shape.rank is not None else 2
        return {0: Effect.SCALES, 1: Effect.SCALES_EACH}.get(axes, Effect.OTHER)
    if op.type in _ADDING:
        return Effect.SHIFTS
    return Effect.PASSES if op.type in _PASSING else Effect.OTHER
