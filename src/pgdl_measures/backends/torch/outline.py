"""A recorded pass as the layers that the same model would have in Keras, in Keras's order."""

import collections
import re
from typing import Dict, List, NamedTuple, Optional, Tuple

from ...layers import Layer
from ..layout import Entrance
from .kinds import HEADS, WITH_KERNEL, Kind
from .recording import Flow, Step

_PEFTS_OWN = re.compile(r"^base_model\.model\.|\.modules_to_save\.\w+")  # parts of a module's name


class Node(NamedTuple):
    """One layer: a step, and the last one that Keras would count as part of it."""

    first: Step
    last: Step
    sources: List[Optional[int]]  # the positions of the layers whose outputs it takes

    def layer(self) -> Layer:
        module, function, _ = self.first.call.key
        has_kernel = self.first.kind in WITH_KERNEL
        has_strides = self.first.kind in (Kind.CONVOLUTION, Kind.POOL)
        return Layer(
            _PEFTS_OWN.sub("", module) or function, self.last.output.seen(), has_kernel, has_strides
        )


class Outline(NamedTuple):
    nodes: List[Node]  # in the order in which Keras calls layers
    listed: List[Node]  # in that in which it lists their weights
    head: Optional[Step]  # a final softmax or sigmoid

    def entrance(self) -> Entrance:
        for node in self.nodes:
            if node.layer().has_kernel or node.layer().has_strides:
                is_first = node.first.output.channels_first
                return Entrance(node.first.given._replace(channels_first=is_first).seen(), is_first)
        return Entrance()


def outline_of(steps: List[Step], output: Optional[Flow]) -> Outline:
    """`output` is that of the model, or None if the pass could not be followed to it."""
    ends = output.parents if output else ()
    head = None
    if output and output.source is not None and _is_head(steps[output.source]):
        head = steps[output.source]
        ends = head.parents
    parents = {number: step.parents for number, step in enumerate(steps)}
    used = _walk(ends, parents)[0]
    readers = collections.Counter([*ends, *(p for number in used for p in parents[number])])
    firsts = {number: steps[number] for number in used}  # by the number of a layer's last step
    for number in sorted(used):
        before = steps[number].parents[0] if steps[number].parents else -1
        if before in firsts and readers[before] == 1 and _joins(steps[before], steps[number]):
            firsts[number] = firsts.pop(before)
            parents[number] = parents[before]
    called, listed = _keras_orders(ends, parents)
    positions: Dict[Optional[int], int] = {number: place for place, number in enumerate(called)}
    nodes = {}
    for number in called:
        first = firsts[number]
        sources = first.parents if first.kind is Kind.MERGE else [first.given.source]
        nodes[number] = Node(first, steps[number], list(map(positions.get, sources)))
    return Outline(list(nodes.values()), [nodes[number] for number in listed], head)


def _is_head(step: Step) -> bool:
    name = step.call.key.function
    axis = step.call.argument(1, "dim")
    return name in HEADS and (name == "sigmoid" or axis != 0)


def _joins(before: Step, step: Step) -> bool:
    """Keras's layers apply their activation, flatten a global pool, and give a last state."""
    if step.kind is Kind.LAST_STATE:
        return True
    if step.kind is Kind.ACTIVATION:
        is_affine = before.kind in (Kind.CONVOLUTION, Kind.DENSE, Kind.PRODUCT)
        return is_affine and step.given == before.output
    is_global = before.kind is Kind.GLOBAL_POOL and set(before.output.shape[1:]) == {1}
    return is_global and step.kind is Kind.FLATTEN


def _keras_orders(
    ends: Tuple[int, ...], parents: Dict[int, Tuple[int, ...]]
) -> Tuple[List[int], List[int]]:
    """Both go from the farthest from the output to the nearest, and break ties differently."""
    entered, left = _walk(ends, parents)
    depths: Dict[int, int] = {}
    for number in reversed(left):
        depth = depths.setdefault(number, 0)
        for parent in parents[number]:
            depths[parent] = max(depth + 1, depths.get(parent, 0))
    called, listed = (sorted(order, key=lambda n: -depths[n]) for order in (depths, entered))
    return called, listed


def _walk(
    ends: Tuple[int, ...], parents: Dict[int, Tuple[int, ...]]
) -> Tuple[List[int], List[int]]:
    """Depth first from the output: the order in which steps are entered, and are left."""
    entered: Dict[int, None] = {}
    left = []
    pending = [(number, False) for number in reversed(ends)]
    while pending:
        number, is_done = pending.pop()
        if is_done:
            left.append(number)
        elif number not in entered:
            entered[number] = None
            pending += [(number, True), *((parent, False) for parent in reversed(parents[number]))]
    return list(entered), left
