"""The only code that knows a framework. Each back end is imported when a model needs it."""

from typing import Any, Optional, Type

import numpy as np

from ..errors import MeasureError
from .base import Network
from .layout import Layout, layout_of


def framework_of(model: Any) -> str:
    """One of "keras", "torch" and "function", told without importing either framework."""
    homes = [kind.__module__ for kind in type(model).__mro__]
    if any("keras" in home.split(".") for home in homes):
        return "keras"
    if "torch.nn.modules.module" in homes:
        return "torch"
    if not callable(model) or isinstance(model, type):
        raise MeasureError(
            f"expected a Keras or PyTorch model or a function, found a {type(model).__name__}."
        )
    return "function"


def network_of(
    model: Any, x: np.ndarray, longest_text: int = 0, kind: Optional[str] = None
) -> Network:
    """`x` holds some training examples as they are stored, to settle the layout."""
    if longest_text or (x.ndim == 2 and getattr(model, "main_input_name", None) == "input_ids"):
        if framework_of(model) != "torch":
            raise MeasureError("token ids with a mask need a PyTorch model. Give the ids alone.")
        from .torch.text import TextNetwork

        network: Network = TextNetwork(model, x, longest_text)
    else:
        network = _laid_out(_back_end(model), model, x, kind)
    return network


def _back_end(model: Any) -> Type[Network]:
    if framework_of(model) == "keras":
        from .tf_keras.network import KerasNetwork

        return KerasNetwork
    if framework_of(model) == "torch":
        from .torch.network import TorchNetwork

        return TorchNetwork
    from .function import FunctionNetwork

    return FunctionNetwork


def _laid_out(back_end: Type[Network], model: Any, x: np.ndarray, kind: Optional[str]) -> Network:
    failures = []
    for takes in back_end.shapes_to_try(model, x.shape[1:]):
        try:
            network = back_end(model, Layout(takes, takes), x.reshape(-1, *takes))
        except MeasureError as error:
            failures.append(error)
            continue
        if network.embedding is not None:
            return network
        layout = layout_of(x, takes, network.entrance, kind)
        return network if layout == network.layout else back_end(model, layout, layout.as_seen(x))
    raise failures[0]
