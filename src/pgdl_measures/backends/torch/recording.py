"""One forward pass, written down as the steps that could be layers and what each one read."""

from typing import Any, Dict, List, NamedTuple, Optional, Tuple

import torch

from ..layout import Shape, channels_last
from .calls import Call, tensors_in
from .kinds import CHANNELS_FIRST, PASSING, RECURRENT, REORDERING, Kind, kind_of
from .ledger import Ledger
from .state import tensors_of

_GUARDED_LOG = ("log", "clamp", "clamp_min", "clip", "add")
_RESHAPING_LIKE = ("to", "type_as", "expand_as")  # which take only a form from other tensors
_BLIND = ("zeros_like", "ones_like", "new_zeros", "new_ones", "new_full")


class Flow(NamedTuple):
    """What is known of a tensor that depends on the input."""

    parents: Tuple[int, ...]  # the nearest steps that it comes from
    source: Optional[int]  # the step whose values it holds
    shape: Shape  # of one example as PyTorch has it, before any padding; empty if there is none
    channels_first: bool = False
    flattened: Shape = ()  # the channels-first map that it lists

    def seen(self) -> Shape:
        return channels_last(self.shape) if self.channels_first else self.shape


class Step(NamedTuple):
    call: Call
    kind: Kind
    parents: Tuple[int, ...]
    given: Flow
    output: Flow
    is_in_place: bool
    batch_axis: int  # of its output
    type: Any  # of its output's numbers
    places: Dict[int, int]  # of each weight among the tensors of the whole call, by its id


class Recording:
    """Its `visit` goes to `watching`. `x` is the input, in a batch of an unusual size."""

    def __init__(self, x: Any, channels_first: bool, model: Any) -> None:
        self.steps: List[Step] = []
        self.is_ambiguous = False  # whether another axis turned out to have the batch's size
        self.stored = tensors_of(model)
        self.learned = dict(model.named_parameters()).keys()
        # For each tensor in which the input has no part, the stored ones that it comes from.
        self.origins = {id(tensor): {name} for name, tensor in self.stored.items()}
        self.applied: List[Any] = []  # those of them that met the input
        self._stored_ids = set(self.origins)
        self._met = {id(t): t for t in self.stored.values()}  # all are held, so that ids stay apart
        self._count = len(x)
        self.ledger = Ledger(x, self.stored, set(self.learned))
        self._flows: Dict[int, Flow] = {}
        self._note(x, Flow((), None, self._shape(x), channels_first))

    def flow(self, tensor: Any) -> Optional[Flow]:
        return self._flows.get(id(tensor))

    def is_derived(self, tensor: Any) -> bool:
        """Whether it was computed from parameters, as a kernel under weight norm is."""
        return id(tensor) not in self._stored_ids and self._is_learned(tensor)

    def _is_learned(self, tensor: Any) -> bool:
        return not self.learned.isdisjoint(self.origins.get(id(tensor), ()))

    def visit(self, call: Call) -> Any:
        inputs = call.tensors()
        name = call.key.function
        for tensor in inputs:
            # A batch from nowhere left a scripted function, most likely just after the last step.
            is_new = id(tensor) not in self._met and not isinstance(tensor, torch.nn.Parameter)
            is_batch = tensor.ndim > 1 and len(tensor) == self._count
            if is_new and is_batch and self.steps and tensor.is_floating_point():
                last = self.steps[-1].output
                self._note(tensor, _passed_on(last, last.parents, self._shape(tensor), ""))
        read = [(tensor, flow) for tensor in inputs for flow in [self.flow(tensor)] if flow]
        if name in _RESHAPING_LIKE:
            read = [pair for pair in read if pair[0] is inputs[0]]
        version = read and read[0][0]._version
        result = call.run()
        outputs = tensors_in(call.args[0] if name == "setitem" else result)
        self._met.update((id(tensor), tensor) for tensor in (*inputs, *outputs))
        if not read and name not in _BLIND:
            sources = inputs[:1] if name in _RESHAPING_LIKE else inputs
            origins = {origin for tensor in sources for origin in self.origins.get(id(tensor), ())}
            self.origins.update((id(t), origins) for t in outputs if id(t) not in self._stored_ids)
            self.ledger.note_aside(call, outputs, origins)
        if not read or not outputs or name in _BLIND:
            return result
        first, given = read[0]
        shape = self._shape(outputs[0])
        parents = tuple(dict.fromkeys(parent for _, flow in read for parent in flow.parents))
        constants = [tensor for tensor in inputs if not self.flow(tensor)]
        self.applied += constants
        kind = self._kind(call, [flow for _, flow in read], shape)
        self.ledger.note(call, kind, [t for t, _ in read], outputs[0], self.origins)
        flow = _passed_on(given, parents, shape, name)
        # After a softmax, a logarithm and a guard against log(0) are part of the head.
        if name in _GUARDED_LOG and len(inputs) == 1 and given.source is not None:
            flow = given if self.steps[given.source].call.key.function == "softmax" else flow
        if name == "add" and not kind and given.source is not None:  # a product's bias
            flow = given if self.steps[given.source].kind is Kind.PRODUCT else flow
        if kind:
            is_in_place = outputs[0] is first and first._version != version
            if outputs[0] is first and not is_in_place:  # as from dropout: it must be told apart
                result = outputs[0] = first.clone()
            flow = _made_by(len(self.steps), kind, given, shape)
            places = {id(t): place for place, t in enumerate(inputs) if not self.flow(t)}
            form = self._batch_axis(outputs[0]) or 0, outputs[0].dtype, places
            self.steps.append(
                Step(self._bare(call), kind, parents, given, flow, is_in_place, *form)
            )
        self._note(outputs[0], flow)
        self.ledger.made(call, outputs)
        for other in outputs[1:]:
            self._note(other, Flow(flow.parents, None, self._shape(other)))
        return result

    def _kind(self, call: Call, flows: List[Flow], shape: Shape) -> Optional[Kind]:
        kind = kind_of(call.key.function)
        before = flows[0].shape
        parents = [self.steps[parent] for parent in flows[0].parents]
        is_state = len(parents) == 1 and parents[0].call.key.function in RECURRENT
        if is_state and len(shape) == 1 and kind in (Kind.LAST_STATE, Kind.FLATTEN):
            return Kind.LAST_STATE
        if kind is Kind.LAST_STATE:
            return None
        if kind is Kind.MERGE:
            return kind if len({flow.parents for flow in flows}) > 1 else None
        if kind is Kind.PRODUCT:
            weight = call.args[-1]
            return kind if weight.ndim == 2 and not self.flow(weight) else None
        if kind in (Kind.FLATTEN, Kind.REDUCTION):
            is_asked_for = call.key.function == "flatten"
            return kind if len(shape) == 1 and (len(before) > 1 or is_asked_for) else None
        return kind

    def _bare(self, call: Call) -> Call:
        """The call with its weights and settings, but without the batch."""
        args = tuple(
            None if any(map(self.flow, tensors_in(argument))) else argument
            for argument in call.args
        )
        kwargs = {
            name: argument for name, argument in call.kwargs.items() if not self.flow(argument)
        }
        return call._replace(args=args, kwargs=kwargs)

    def _note(self, tensor: Any, flow: Flow) -> None:
        self._flows[id(tensor)] = flow
        self._met[id(tensor)] = tensor

    def _shape(self, tensor: torch.Tensor) -> Shape:
        axis = self._batch_axis(tensor)
        return () if axis is None else (*tensor.shape[:axis], *tensor.shape[axis + 1 :])

    def _batch_axis(self, tensor: torch.Tensor) -> Optional[int]:
        """The first axis, or the second, as in a recurrent layer without `batch_first`."""
        axes = [axis for axis, size in enumerate(tensor.shape[:2]) if size == self._count]
        self.is_ambiguous |= len(axes) > 1 and tensor.ndim > 2
        return axes[0] if axes else None


def _passed_on(given: Flow, parents: Tuple[int, ...], shape: Shape, name: str) -> Flow:
    source = given.source if name in PASSING else None
    if name == "pad" or (shape == given.shape and name not in REORDERING):
        return given._replace(parents=parents, source=source)
    return Flow(parents, source, shape)


def _made_by(step: int, kind: Kind, given: Flow, shape: Shape) -> Flow:
    if kind is Kind.FLATTEN:
        return Flow(
            (step,), step, shape, False, given.shape if given.channels_first else given.flattened
        )
    keeps_axes = kind in (Kind.ACTIVATION, Kind.DROPOUT, Kind.MERGE, Kind.NORM, Kind.BATCH_NORM)
    is_first = len(shape) > 1 and (kind in CHANNELS_FIRST or (keeps_axes and given.channels_first))
    flattened = given.flattened if keeps_axes and shape == given.shape else ()
    return Flow((step,), step, shape, is_first, flattened)
