"""How many examples go through a network at once, by one rule for every back end."""

import enum
from typing import Callable, Iterator, Sequence, TypeVar

import numpy as np

from ..errors import MeasureError, is_out_of_memory
from .layout import Shape

T = TypeVar("T")
# Budgets in floats, for a CPU and for a GPU.
LARGEST_LAYER = 2**22, 2**26  # on a CPU, what a last-level cache holds
WHOLE_PASS = 2**26, 2**29
MAX_BATCH = 1024


class Pass(enum.Enum):
    """What a pass keeps in memory."""

    LOGITS = "a layer or two at a time"
    ACTIVATIONS = "those, and a layer's output"
    GRADIENT = "every layer's output"
    SECOND_ORDER = "every layer's output and gradient"
    SINGLE = "what one example needs"


class Batching:
    """`shapes` are those of one example's input and of each layer's output."""

    def __init__(self, shapes: Sequence[Shape], weights: int, on_gpu: bool) -> None:
        floats = [int(np.prod(shape)) for shape in shapes]
        room = LARGEST_LAYER[on_gpu]
        # Each batch repacks the weights, so a plain pass of a heavy network takes more at once.
        plain_room = np.clip(4 * weights, room, 4 * room)
        activations = int(np.clip(room // max(floats), 4, MAX_BATCH))
        gradient = int(np.clip(WHOLE_PASS[on_gpu] // sum(floats), 1, activations))
        self.sizes = {
            Pass.LOGITS: int(np.clip(plain_room // max(floats), 4, MAX_BATCH)),
            Pass.ACTIVATIONS: activations,
            Pass.GRADIENT: gradient,
            Pass.SECOND_ORDER: max(1, gradient // 2),
            Pass.SINGLE: 1,
        }

    def map(self, kind: Pass, count: int, function: Callable[[slice], T]) -> Iterator[T]:
        """Call a function on each batch of so many rows, halving it whenever memory runs out."""
        if not count:  # an empty batch can abort the process inside oneDNN
            raise MeasureError("the network was given no examples.")
        start = 0
        while start < count:
            size = min(self.sizes[kind], count - start)
            try:
                result = function(slice(start, start + size))
            except Exception as error:
                if size == 1 or not is_out_of_memory(error):
                    raise
                self.sizes[kind] = size // 2
                continue
            start += size
            yield result
