"""Finding the arithmetic with constants that lies between layers, among a pass's operations."""

import collections
import enum
from typing import Any, Dict, List, Mapping, NamedTuple, Sequence

from ..layers import INPUT


class Effect(enum.Enum):
    PASSES = "it reshapes or casts its one input"
    SHIFTS = "it adds a constant"
    SCALES = "it multiplies by one number"
    SCALES_EACH = "it multiplies by a number for each channel"
    SUMS = "it adds branches, or applies a kernel"
    GATHERS = "it multiplies branches, or sums over positions, so a factor beside it is its own"
    OTHER = "anything else, such as an activation"


class Operation(NamedTuple):
    effect: Effect
    reads: Sequence[Any]  # the operations whose results it takes, by their keys
    name: str


class Scalings(NamedTuple):
    ends: Dict[
        int, Any
    ]  # for each layer whose whole output is scaled, the operation that ends that
    strays: List[str]  # those that scale one branch of a layer's output, and not the others


_FACTORS = (Effect.SCALES, Effect.SCALES_EACH)
_STEPS = (Effect.SHIFTS, *_FACTORS)


def scalings_in(operations: Mapping[Any, Operation], outputs: Mapping[Any, int]) -> Scalings:
    """`outputs` maps the key of each operation that ends a layer to that layer's position.

    A number within a formula, such as that of a hard swish, a mean or attention, is no step.
    """
    readers = collections.defaultdict(list)
    for key, operation in operations.items():
        for source in operation.reads:
            readers[source].append(key)
    scalings = Scalings({}, [])
    seen = set()
    for start, at in outputs.items():
        has_gathered = start in operations and operations[start].effect is Effect.GATHERS
        pending: List[Any] = [] if start in seen else [(start, start, False, {})]
        while pending:
            key, end, is_branch, factors = pending.pop()
            is_branch = is_branch or (len(readers[key]) > 1 and not factors)
            after = [operations[reader].effect for reader in readers[key]]
            onward = [k for k, e in zip(readers[key], after) if e in (Effect.PASSES, *_STEPS)]
            if factors and (len(after) != 1 or not onward):
                is_number = Effect.SCALES_EACH not in factors
                if is_number and (has_gathered or Effect.GATHERS in after):
                    continue
                if not is_branch:
                    scalings.ends[at] = end
                elif at != INPUT and (Effect.SUMS in after or not is_number):
                    scalings.strays.extend(factors.values())
                continue
            for reader in onward:
                seen.add(reader)
                effect, _, name = operations[reader]
                more = {effect: name} if effect in _FACTORS else {}
                pending.append(
                    (reader, reader if effect in _STEPS else end, is_branch, {**factors, **more})
                )
    return scalings
