"""Lending a measure the model itself, so that nothing that it does to the model outlasts it."""

import copy
import importlib.util
from typing import Any, List, Optional

import numpy as np

from ..errors import NotApplicable
from . import framework_of
from .layout import Layout


class Loan:
    """PyTorch's modules are copied. Not every Keras model can be, so it is put back as it was."""

    def __init__(self, model: Any, framework: Optional[str]) -> None:
        own = framework_of(model)
        self._framework = framework or own
        self._is_converted = self._framework != own
        if self._framework == own == "torch":
            self.model = _copy_of(model)
        elif (self._framework, own) == ("torch", "keras"):
            if importlib.util.find_spec("torch") is None:
                raise NotApplicable('it needs PyTorch: run `pip install ".[torch]"`.')
            from .torch.from_keras import torch_copy

            self.model = torch_copy(model)
        elif self._is_converted:
            raise NotApplicable(f"it is written for {framework}, and the model is not.")
        else:
            self.model = model
        self.is_copy = self.model is not model
        self._weights = self._present_weights()
        self._layers = None
        if self._framework == own == "keras":
            from .tf_keras.layer_states import LayerStates

            self._layers = LayerStates(model)

    def as_input(self, x: np.ndarray, layout: Layout) -> Any:
        x = np.moveaxis(x, -1, 1) if layout.takes_first else x
        x = np.reshape(x, (-1, *layout.takes))
        x = np.array(np.moveaxis(x, -1, 1) if self._is_converted else x, np.float32, order="C")
        if self._framework != "torch":
            return x
        return next(self.model.parameters()).new_tensor(x)

    def has_changed(self) -> bool:
        if self._layers and self._layers.have_changed():
            return True
        weights = self._present_weights()
        return len(weights) != len(self._weights) or any(
            now.tobytes() != before.tobytes() for now, before in zip(weights, self._weights)
        )

    def end(self) -> bool:
        """Put the model back as it was, and return whether its outputs may have been changed."""
        if not self._layers:
            return False
        has_changed = self.has_changed()
        self._layers.restore()
        if has_changed:
            self.model.set_weights(self._weights)
        return has_changed

    def _present_weights(self) -> List[np.ndarray]:
        if self._framework == "torch":
            tensors = [*self.model.parameters(), *self.model.buffers()]
            return [np.array(tensor.detach().float().cpu().numpy()) for tensor in tensors]
        return list(self.model.get_weights()) if self._framework == "keras" else []


def _copy_of(module: Any) -> Any:
    # The kernels that weight norm and pruning compute cannot be copied with their graphs.
    attributes = (value for part in module.modules() for value in vars(part).values())
    computed = {id(t): t.detach().clone() for t in attributes if getattr(t, "grad_fn", None)}
    return copy.deepcopy(module, computed).eval()
