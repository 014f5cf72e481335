"""A module's weights in the order and the layout that Keras gives them, and what each is for."""

from typing import Any, Dict, Iterator, List, NamedTuple, Set, Tuple

import numpy as np
import torch

from ...layers import INPUT, Kernel
from ..base import BatchNorm, Part
from ..scalings import scalings_in
from .calls import CallKey, tensors_in
from .kinds import PRODUCTS, WITH_KERNEL, Kind
from .outline import Outline
from .recording import Recording, Step


def as_array(tensor: Any) -> np.ndarray:
    tensor = tensor.detach().cpu()
    return np.asarray((tensor.float() if tensor.element_size() < 4 else tensor).numpy())


class View(NamedTuple):
    """A tensor is reshaped to `split`, has its axes put in `order`, and is reshaped to `shape`."""

    tensor: Any
    split: Tuple[int, ...]
    order: Tuple[int, ...]
    shape: Tuple[int, ...]

    def to_keras(self, tensor: Any = None) -> np.ndarray:
        array = as_array(self.tensor if tensor is None else tensor)
        return np.array(array.reshape(self.split).transpose(self.order), order="C").reshape(
            self.shape
        )

    def to_torch(self, array: np.ndarray) -> Any:
        moved = np.reshape(array, [self.split[axis] for axis in self.order])
        own = np.array(moved.transpose(np.argsort(self.order).tolist()), order="C")
        return torch.from_numpy(own).reshape(self.tensor.shape).to(self.tensor)


def _plain(tensor: Any) -> View:
    shape = tuple(tensor.shape)
    return View(tensor, shape, tuple(range(len(shape))), shape)


def _views(step: Step) -> Iterator[View]:
    """A step's weights, with the kernels first."""
    call = step.call
    flattened = step.given.flattened
    maps = (*range(1, len(flattened)), 0)  # Keras flattens a map with its channels last
    if step.kind is Kind.BATCH_NORM:
        places = (3, "weight"), (4, "bias"), (1, "running_mean"), (2, "running_var")
        for tensor in tensors_in([call.argument(*place) for place in places]):
            yield (
                View(tensor, flattened, maps, tuple(tensor.shape)) if flattened else _plain(tensor)
            )
        return
    arguments = [call.args[::-1] if step.kind is Kind.PRODUCT else call.args, call.kwargs]
    for tensor in tensors_in(arguments) if step.kind in (*WITH_KERNEL, Kind.NORM) else ():
        shape = tuple(tensor.shape)
        if step.kind is Kind.CONVOLUTION and len(shape) > 2:
            order = (*range(2, len(shape)), 1, 0)
            yield View(tensor, shape, order, tuple(shape[axis] for axis in order))
        elif step.kind is Kind.DENSE and len(shape) == 2 and flattened:
            yield View(tensor, (shape[0], *flattened), (*(a + 1 for a in maps), 0), shape[::-1])
        elif step.kind in (Kind.DENSE, Kind.BLOCK) and len(shape) == 2:
            yield View(tensor, shape, (1, 0), shape[::-1])
        else:
            yield _plain(tensor)


class Roles:
    """The weights are the arrays that the layers received, or else only the stored ones."""

    def __init__(self, outline: Outline, recording: Recording, as_stored: bool = False) -> None:
        names = {id(tensor): name for name, tensor in recording.stored.items()}
        used = [(node.first, view) for node in outline.listed for view in _views(node.first)]
        direct = {names[id(view.tensor)] for _, view in used if id(view.tensor) in names}
        handled = {
            n for key, origins in recording.origins.items() if key not in names for n in origins
        }
        handled &= recording.learned
        self.views: Dict[str, View] = {}
        self.has_computed_kernels = any(recording.is_derived(view.tensor) for _, view in used)
        # For each call, the name of the computed weight at each place among its tensors.
        self.computed: Dict[CallKey, Dict[int, str]] = {}
        for step, view in used:
            key = id(view.tensor)
            if not as_stored and _stands_alone(step, view.tensor, recording, direct):
                # A layer that is called twice computes its kernel twice.
                name = f"{sorted(recording.origins[key])} {float(view.tensor.sum())} {view.shape}"
                self.computed.setdefault(step.call.key, {})[step.places[key]] = names[key] = name
            elif names.get(key) in handled:  # it may be clipped in place on its way
                self.computed.setdefault(step.call.key, {})[step.places[key]] = names[key]
            if key in names:
                self.views.setdefault(names[key], view)
        # Those that met the input in no layer. An auxiliary head is no part of the function.
        loose = (t for t in recording.applied if names.get(id(t)) not in self.views)
        met = {name for tensor in loose for name in recording.origins.get(id(tensor), ())}
        for name in filter(met.__contains__, recording.learned):
            self.views.setdefault(name, _plain(recording.stored[name]))
        statistics = recording.stored.keys() - recording.learned
        self.learned = [
            name not in statistics and view.tensor.is_floating_point()
            for name, view in self.views.items()
        ]
        order = {name: place for place, name in enumerate(self.views)}
        self._places = {key: order[name] for key, name in names.items() if name in order}
        self._outline = outline
        self.unaccounted = sorted(recording.ledger.unaccounted)
        for step, view in used:
            is_unheld = id(view.tensor) not in names and not recording.is_derived(view.tensor)
            if "lora_" in step.call.key.module or (is_unheld and step.kind in PRODUCTS):
                self.unaccounted.append(f"the kernel of {step.call.key.module or 'the model'}")
        layers: Dict[Any, int] = {
            node.last.call.key: at for at, node in enumerate(outline.nodes) if node.layer().shape
        }
        self.scalings = scalings_in(recording.ledger.operations, {None: INPUT, **layers})

    def parts(self) -> List[Part]:
        places = self._places
        parts = []
        for step, _, sources in self._outline.nodes:
            norm = None
            if step.kind is Kind.BATCH_NORM:
                arrays = enumerate(("running_mean", "running_var", "weight", "bias"), 1)
                mean, variance, gamma, beta = (
                    places.get(id(step.call.argument(*a))) for a in arrays
                )
                if mean is not None and variance is not None:
                    norm = BatchNorm(mean, variance, gamma, beta, step.call.argument(7, "eps"))
            parts.append(Part(sources, _kernels(step, places), norm))
        return parts


def _stands_alone(step: Step, tensor: Any, recording: Recording, direct: Set[str]) -> bool:
    """Whether it is a computed weight. A kernel tied to a stored one follows that one instead."""
    is_state = step.kind is Kind.BLOCK and tensor.ndim > 2
    is_tied = tensor._base is not None and recording.origins.get(id(tensor), set()) <= direct
    return recording.is_derived(tensor) and not is_state and not is_tied


def _kernels(step: Step, places: Dict[int, int]) -> List[Kernel]:
    """As the step applied them, so after any weight norm or pruning."""
    views = [view for view in _views(step) if step.kind in WITH_KERNEL and len(view.shape) > 1]
    if step.kind is Kind.BLOCK:  # among its arguments are also states and masks
        arrays = [
            view.to_keras() for view in views if id(view.tensor) in places and len(view.shape) == 2
        ]
        if "attention" in step.call.key.function and len(arrays) == 2:
            arrays[:1] = np.split(arrays[0], 3, axis=1)  # the query's, the key's and the value's
        return [Kernel(array) for array in arrays]
    arrays = [view.to_keras() for view in views[:1]]
    if "transpose" in step.call.key.function:
        return [Kernel(arrays[0].swapaxes(-1, -2))]
    if step.kind is not Kind.CONVOLUTION:
        return [Kernel(array) for array in arrays]
    dilation = step.call.argument(5, "dilation")
    groups = step.call.argument(6, "groups")
    return [Kernel(arrays[0], step.given.shape[1:], groups or 1, tuple(np.ravel(dilation or 1)))]
