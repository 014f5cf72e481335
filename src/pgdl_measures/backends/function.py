"""Any function from a batch of NumPy inputs to class scores. Only its outputs can be seen."""

from typing import Any, Iterator, Optional

import numpy as np

from ..errors import MeasureError, NotApplicable, WrongShape
from ..layers import OUTPUTS_ONLY
from .base import Network, Weights, units_of
from .batching import Batching, Pass
from .layout import Layout
from .outputs import TINY, Form

MOST_AT_ONCE = 256  # its hidden layers' sizes are unknown
WIDENING = 16  # a guess at the largest of them, in inputs


class FunctionNetwork(Network):
    def __init__(self, model: Any, layout: Layout, x: np.ndarray) -> None:
        self._function = model
        self.layout = layout
        self.layers = []
        self.batching = Batching([(WIDENING, *layout.seen)], weights=0, on_gpu=False)
        self.batching.sizes[Pass.LOGITS] = min(self.batching.sizes[Pass.LOGITS], MOST_AT_ONCE)
        try:
            shape = self._scores(x[:5]).shape
        except MeasureError:
            raise
        except (TypeError, ValueError) as error:
            raise WrongShape(
                f"the function failed on a batch of float32 NumPy inputs of shape {layout.takes}: "
                f"{str(error)[:200]}"
            ) from None
        self.units = units_of(shape, len(x[:5]))

    def logits(self, x: Any, weights: Optional[Weights] = None) -> Iterator[np.ndarray]:
        for batch in self.batching.map(Pass.LOGITS, len(x), lambda rows: self._scores(x[rows])):
            logits = scores = batch.reshape(-1, self.units)
            if self.form in (Form.SHARES, Form.SIGMOIDS):
                logits = np.log(np.maximum(scores, TINY))
            if self.form is Form.SIGMOIDS:
                logits -= np.log(np.maximum(1 - scores, TINY))
            yield np.pad(logits, [(0, 0), (self.classes - self.units, 0)])

    def _scores(self, x: np.ndarray) -> np.ndarray:
        moved = np.moveaxis(x, -1, 1) if self.layout.takes_first else x
        result = self._function(
            np.array(moved, np.float32, order="C").reshape(-1, *self.layout.takes)
        )
        return scores_in(result, len(x))

    def _unseen(self, *args: Any, **kwargs: Any) -> Any:
        raise NotApplicable(OUTPUTS_ONLY)

    activations = logits_from = margin_gradients = input_gradients = jacobian_squares = _unseen
    loss_gradients = weights = initial_weights = learned = parts = layer_inputs = _unseen
    unaccounted = scalings = rerouted = gradient_norms = second_order = _unseen


def scores_in(result: Any, count: int) -> np.ndarray:
    """From what a function returned for `count` examples."""
    result = getattr(result, "logits", result)
    if isinstance(result, (list, tuple)) and len(result) == 1 and np.ndim(result[0]) > 1:
        (result,) = result  # as from ONNX Runtime
    is_pair = isinstance(result, (list, tuple)) and len(result) == 2
    if is_pair and np.shape(result[0]) == (count,) and np.asarray(result[0]).dtype.kind != "f":
        raise MeasureError(
            "the function returns classes and scores. Have it return the scores alone, as an "
            "array. For ONNX, convert the model with zipmap off."
        )
    scores = np.asarray(result.detach().cpu().float() if hasattr(result, "detach") else result)
    if scores.dtype.kind != "f" and scores.size == count:
        raise MeasureError("the function returns classes. Give one that returns their scores.")
    return scores.astype(np.float32)
