"""Finding how to run a user's module: as a merged float32 copy, checked against the plain call."""

import contextlib
import copy
import functools
from typing import Any, Dict, Iterable, Iterator, List, Mapping, Optional, Tuple

import numpy as np
import torch

from ...errors import MeasureError, NotApplicable, WrongShape, is_device_error
from ...layers import OUTPUTS_ONLY
from ..base import Network, units_of
from ..layout import Layout
from .adapters import Merged, adapted_modules, install, merged
from .calls import tensors_in, watching
from .outline import outline_of
from .recording import Recording
from .roles import Roles
from .state import HALVES, borrowed, hides_weights, own_tensors, unwrapped

Arguments = Tuple[Tuple[Any, ...], Dict[str, Any]]
_REFUSALS = (RuntimeError, ValueError, TypeError, IndexError, AssertionError)
_ODD_SIZES = (5, 7, 11, 13, 17)  # for a batch that is not mistaken for another axis


class Disagreement(MeasureError):
    """The kit's way of running a model does not give the outputs of the plain call."""


class PlainCopy(Network):
    """The module with the kit's own weights, and what one recorded pass tells of it."""

    _input_type: Any
    _memory_format: Any
    _is_as_stored = False
    _state: Optional[Mapping[str, Any]] = None  # other values for the model's tensors

    def __init__(self, model: Any, layout: Layout, x: np.ndarray) -> None:
        self._model = unwrapped(model)
        self._initial_state = getattr(model, "initial_weights", None)  # a wrapper may hold it
        self.layout = layout
        self._x = x
        self.refresh()

    @property
    def _roles(self) -> Roles:
        if self._is_opaque:
            raise NotApplicable(OUTPUTS_ONLY)
        return self._known_roles

    def as_stored(self) -> Network:
        if self._is_opaque or not self._roles.has_computed_kernels:
            return self
        stored = copy.copy(self)
        stored._is_as_stored = True
        stored.refresh()
        return stored

    def refresh(self) -> None:
        """Take the model's merged float32 copy if that gives its outputs, and else the model."""
        weights = [weight for weight in self._model.parameters() if weight.is_floating_point()]
        sample = weights[0] if weights else torch.zeros(())
        self._device = sample.device
        self._own_precision = sample.dtype
        try:
            self._adopt(is_plain_copy=True)
        except MeasureError:
            self._adopt(is_plain_copy=False)

    @contextlib.contextmanager
    def _arguments(self, x: Any) -> Iterator[Tuple[Any, Tuple[Any, ...], Dict[str, Any]]]:
        """The tensor that carries the input into the module, and the module's arguments."""
        if self.layout.takes_first:
            x = x.movedim(-1, 1)
        # A copy, since a module may change its input.
        x = x.to(self._input_type, memory_format=self._memory_format, copy=True)
        x = x if x.shape[1:] == self.layout.takes else x.reshape(-1, *self.layout.takes)
        yield x, (x,), {}

    @contextlib.contextmanager
    def _borrowed(
        self, weights: Optional[Dict[str, Any]] = None, gradients: bool = False
    ) -> Iterator[None]:
        tensors = {**self._own, **(weights or {})}
        for places in self._roles.computed.values() if weights else ():
            with torch.inference_mode(False), torch.set_grad_enabled(gradients):
                tensors.update((name, tensors[name].clone()) for name in places.values())
        with borrowed(self._model, self._device, gradients, tensors):
            for name, layer in self._merged.items():
                install(layer, self._model.get_submodule(name), name, tensors)
            yield

    def _adopt(self, is_plain_copy: bool) -> None:
        """The copy has float32 weights, and a plain layer for each that has an adapter."""
        self._own = self._own_tensors(widened=is_plain_copy)
        self._merged: Dict[str, Merged] = {}
        self._precision = self._own_precision
        if is_plain_copy and self._precision in HALVES:
            self._precision = torch.float32
        for count in (size for size in _ODD_SIZES if size not in self.layout.takes):
            x = self._x.take(range(count), axis=0, mode="wrap")
            recording, scores, given = self._record(x)
            if not recording.is_ambiguous:
                break
        adapted = adapted_modules(self._model, recording) if is_plain_copy else {}
        with self._borrowed():
            layers = {
                n: merged(self._model.get_submodule(n), s, given[n]) for n, s in adapted.items()
            }
        self._merged = {name: layer for name, layer in layers.items() if layer}
        if self._merged:
            recording, scores, _ = self._record(x)
        self.units = units_of(tuple(scores.shape), len(x))
        self._outline = outline_of(recording.steps, recording.flow(scores))
        self._is_opaque = hides_weights(self._model)
        if self._is_opaque:
            self._outline = self._outline._replace(nodes=[], listed=[])
        self._known_roles = Roles(self._outline, recording, self._is_as_stored)
        self.is_rounded = any(step.type in HALVES for step in recording.steps)
        calls = self._plain_arguments(np.arange(len(x)) % len(self._x))
        if self._state is None and not self._agrees(scores, calls):
            raise Disagreement(
                "the model gives other outputs when it is watched. Give it as a function."
            )

    def _own_tensors(self, widened: bool) -> Dict[str, Any]:
        return own_tensors(self._model, self._state, widened)

    def _record(self, x: np.ndarray) -> Tuple[Recording, Any, Dict[str, Any]]:
        """Run the module once, and note its layers, its scores and each module's input."""
        failures = []
        given = {}
        ways = [(kind, torch.contiguous_format) for kind in _input_types(x, self._precision)]
        if self.layout.takes_first and len(self.layout.takes) == 3 and self._device.type == "cpu":
            # A third quicker there, but a module that calls view() on its maps rejects it.
            ways.insert(0, (self._precision, torch.channels_last))

        def keep(name: str, _: Any, args: Any) -> None:
            given[name] = args[0] if args else None

        for self._input_type, self._memory_format in ways:
            try:
                with self._borrowed(), self._arguments(self._tensor(x)) as (carrier, args, kwargs):
                    for name, module in self._model.named_modules():
                        if not isinstance(module, torch.jit.ScriptModule):
                            module.register_forward_pre_hook(functools.partial(keep, name))
                    recording = Recording(carrier, self.layout.takes_first, self._model)
                    with watching(self._model, recording.visit):
                        result = self._model(*args, **kwargs)
                return recording, scores_in(result), given
            except MeasureError:
                raise
            except _REFUSALS as error:
                if is_device_error(error):
                    raise
                failures.append(" ".join(str(error).split())[:300])
        raise WrongShape(
            f"the model cannot take inputs of shape {self.layout.takes}: {failures[0]}"
        )

    def _agrees(self, scores: Any, calls: Iterable[Arguments]) -> bool:
        """Whether the kit's scores are those of one of these plain calls, or none can be made."""
        tensors = own_tensors(self._model, None, widened=False)
        is_half = self.is_rounded or any(tensor.dtype in HALVES for tensor in tensors.values())
        has_differed = False
        for args, kwargs in calls:
            with contextlib.suppress(*_REFUSALS), borrowed(
                self._model, self._device, False, tensors
            ):
                first, again = (
                    scores_in(self._model(*copy.deepcopy(args), **kwargs)) for _ in "12"
                )
                allowed = (0.1 if is_half else 0.01) * first.abs().max() + 4 * (
                    first - again
                ).abs().max()
                has_differed = bool((scores - first).abs().max() > allowed)
                if not has_differed:
                    break
        return not has_differed

    def _plain_arguments(self, rows: np.ndarray) -> Iterator[Arguments]:
        """The ways in which its user may call the model on these examples."""
        x = self._tensor(self._x[rows])
        x = (x.movedim(-1, 1) if self.layout.takes_first else x).reshape(-1, *self.layout.takes)
        for kind in _input_types(self._x, self._own_precision):
            yield (x.to(kind).contiguous(),), {}

    def _tensor(self, array: Any) -> Any:
        own = np.array(array, np.int64 if np.ndim(array) == 1 else np.float32, order="C")
        with torch.inference_mode(False):
            return torch.from_numpy(own).to(self._device)


def _input_types(x: np.ndarray, precision: Any) -> List[Any]:
    """Whole numbers may be token ids, which 16 bits would round."""
    if not (x == x.round()).all():
        return [precision, torch.float32] if precision in HALVES else [precision]
    return (
        [torch.long, torch.float32, precision] if precision in HALVES else [precision, torch.long]
    )


def scores_in(output: Any) -> Any:
    if isinstance(output, dict) and "logits" in output:
        return output["logits"]
    tensors = tensors_in(getattr(output, "logits", output))
    if len(tensors) != 1:
        raise MeasureError(
            f"the model has {len(tensors)} outputs. Measures need one vector of class scores."
        )
    return tensors[0]
