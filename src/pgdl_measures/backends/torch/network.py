"""A PyTorch module, run where it lives and in its own precision."""

import contextlib
import copy
import functools
from typing import Any, Callable, Dict, Iterator, List, Mapping, Optional, Sequence, Tuple

import numpy as np
import torch

from ...errors import MeasureError, NotApplicable, WrongShape
from ...layers import INPUT, OUTPUTS_ONLY
from ..base import NO_GRADIENT, Network, Part, Weights, batch_sizes, slices, units_of
from ..layout import CHANNELS, Layout, Shape, channels_first
from ..outputs import TINY, Form
from .adapters import Merged, adapted_modules, install, merged
from .calls import Call, tensors_in, watching
from .kinds import Kind
from .outline import outline_of
from .recording import Recording, Step
from .roles import Roles, as_array
from .state import HALVES, borrowed, hides_weights, own_tensors, unwrapped

Edits = Mapping[int, Callable[[Any], Any]]  # from a layer's position to a function of its output
_POOLS = [getattr(torch.nn.functional, f"max_pool{n}d") for n in (1, 2, 3)]
_GRADIENT_FLOATS = 2**26
_REFUSALS = (RuntimeError, ValueError, TypeError, IndexError, AssertionError)
_ODD_SIZES = (5, 7, 11, 13, 17)  # for a batch that is not mistaken for another axis


class Disagreement(MeasureError):
    """The kit's way of running a model does not give the outputs of the plain call."""


class _Reached(Exception):
    """Ends a pass at the tensor that was wanted."""


class TorchNetwork(Network):
    _input_type: Any
    _memory_format: Any
    _state: Optional[Mapping[str, Any]] = None  # other values for the model's tensors

    def __init__(self, model: Any, layout: Layout, x: np.ndarray) -> None:
        self._model, self.layout = unwrapped(model), layout
        self._x = x
        self.refresh()
        self.layers = [node.layer() for node in self._outline.nodes]
        self.entrance, self.has_head = self._outline.entrance(), self._outline.head is not None
        kinds = [node.first.kind for node in self._outline.nodes]
        self.embedding = kinds.index(Kind.LOOKUP) if Kind.LOOKUP in kinds else None
        lookups = [node.first for node in self._outline.nodes if node.first.kind is Kind.LOOKUP]
        self.looked_up = [step.given.shape for step in lookups]
        self._batch_size, self._logits_batch_size = batch_sizes(
            [layout.seen, *(layer.shape for layer in self.layers)],
            sum(
                weight.numel() for weight in self._model.parameters() if weight.is_floating_point()
            ),
            self._device.type != "cpu",
        )
        # A gradient keeps every layer's output, and a deep network has many.
        kept = sum(int(np.prod(layer.shape)) for layer in self.layers) or 1
        room = _GRADIENT_FLOATS * (1 if self._device.type == "cpu" else 8)
        self._gradient_batch_size = int(np.clip(room // kept, 1, self._batch_size))

    @property
    def _roles(self) -> Roles:
        if self._is_opaque:
            raise NotApplicable(OUTPUTS_ONLY)
        return self._known_roles

    @staticmethod
    def shapes_to_try(model: Any, stored: Shape) -> List[Shape]:
        """A module does not say what it takes, and data from elsewhere has its channels last."""
        shapes = [stored]
        if len(stored) == 2:
            shapes.append((1, *stored))
        if len(stored) == 3 and stored[-1] in CHANNELS:
            shapes.append(channels_first(stored))
        return [*shapes, (int(np.prod(stored)),)]

    def refresh(self) -> None:
        """Take the model's plain float32 twin if that gives its outputs, and else the model."""
        weights = [weight for weight in self._model.parameters() if weight.is_floating_point()]
        sample = weights[0] if weights else torch.zeros(())
        self._device, self._own_precision = sample.device, sample.dtype
        try:
            self._adopt(is_twin=True)
        except MeasureError:
            self._adopt(is_twin=False)

    def logits(self, x: Any, weights: Optional[Weights] = None) -> Iterator[np.ndarray]:
        others = None if weights is None else self._tensors(weights)
        for (batch,) in self._batches([x], self._logits_batch_size):
            with self._borrowed(others):
                logits = self._run(batch, {}, others)
            yield as_array(logits)

    def activations(self, x: Any, at: int, pool: int = 0) -> Iterator[np.ndarray]:
        def stop(h: Any) -> Any:
            raise _Reached(h)

        for (h,) in self._batches([x]):
            try:
                with self._borrowed():
                    self._run(h, {at: stop})
            except _Reached as reached:
                h = reached.args[0].float()
            window = [min(4, size) for size in h.shape[1:-1]]
            if pool and 1 <= len(window) <= 3:
                strides = [min(pool, size) for size in window]
                h = _POOLS[len(window) - 1](h.movedim(-1, 1), window, strides).movedim(1, -1)
            yield as_array(h.contiguous())

    def logits_from(self, h: Any, at: int, x: Any) -> np.ndarray:
        def tail(h: Any, x: Any) -> np.ndarray:
            with self._borrowed():
                return as_array(self._run(x, {at: lambda output: h.to(output.dtype)}))

        return np.concatenate([tail(*batch) for batch in self._batches([h, x])])

    def margin_gradients(self, x: Any, y: Any, at: int) -> Iterator[List[np.ndarray]]:
        for batch in self._batches([x, y], self._gradient_batch_size):
            margin, gradient, h = self._margin(at, *batch)
            variance, mean = torch.var_mean(h, 0, correction=0)
            yield list(map(as_array, (margin, gradient.flatten(1).norm(dim=1), mean, variance)))

    def input_gradients(self, x: Any, y: Any) -> np.ndarray:
        gradients = (
            self._margin(INPUT, *batch)[1]
            for batch in self._batches([x, y], self._gradient_batch_size)
        )
        return np.concatenate(list(map(as_array, gradients)))

    def jacobian_squares(self, x: Any, directions: np.ndarray) -> np.ndarray:
        nodes = self._outline.nodes[:-1]  # with or without an axis of examples: a mean needs none
        places = [INPUT] + [at for at, node in enumerate(nodes) if node.last.type.is_floating_point]

        def sums(batch: Any, ways: Any) -> np.ndarray:
            with self._borrowed(gradients=True):
                logits, hs = self._watched(batch, places)
                means = [_mean_squares(_gradients(logits, hs, way, True)) for way in ways.unbind(1)]
            return np.asarray(np.mean(means, axis=0, dtype=np.float64) * len(batch))

        batches = self._batches([x, directions], self._gradient_batch_size)
        return np.asarray(np.sum([sums(*batch) for batch in batches], axis=0) / len(x))

    def loss_gradients(self, x: Any, y: Any, weights: Weights) -> List[np.ndarray]:
        views, others = self._roles.views, self._tensors(weights)
        with torch.inference_mode(False):
            totals = {name: torch.zeros_like(tensor) for name, tensor in others.items()}
        names = [name for name, is_learned in zip(views, self._roles.learned) if is_learned]
        for batch, labels in self._batches([x, y], self._gradient_batch_size):
            sources = [others[name].requires_grad_() for name in names]
            with self._borrowed(others, gradients=True):
                logits = self._run(batch, {}, others)
                loss = torch.nn.functional.cross_entropy(logits, labels, reduction="sum")
                for name, gradient in zip(names, _gradients(loss, sources)):
                    totals[name].add_(0 if gradient is None else gradient)
        return [view.to_keras(totals.pop(name)) for name, view in views.items()]

    def weights(self) -> List[np.ndarray]:
        return [view.to_keras() for view in self._roles.views.values()]

    def initial_weights(self) -> List[np.ndarray]:
        state = getattr(self._model, "initial_weights", None)
        if state is None:
            raise NotApplicable(
                "it needs the initial weights. Before training, set "
                "model.initial_weights = copy.deepcopy(model.state_dict())."
            )
        untrained = copy.copy(self)
        untrained._state = state
        untrained.refresh()
        return untrained.weights()

    def learned(self) -> List[bool]:
        return self._roles.learned

    def parts(self) -> List[Part]:
        return self._roles.parts()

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

    def _adopt(self, is_twin: bool) -> None:
        """The twin has float32 weights, and a plain layer for each that has an adapter."""
        self._own = self._own_tensors(widened=is_twin)
        self._merged: Dict[str, Merged] = {}
        self._precision = self._own_precision
        if is_twin and self._precision in HALVES:
            self._precision = torch.float32
        for count in (size for size in _ODD_SIZES if size not in self.layout.takes):
            x = self._x.take(range(count), axis=0, mode="wrap")
            recording, scores, given = self._record(x)
            if not recording.is_ambiguous:
                break
        adapted = adapted_modules(self._model, recording) if is_twin else {}
        with self._borrowed():
            found = {
                n: merged(self._model.get_submodule(n), s, given[n]) for n, s in adapted.items()
            }
        self._merged = {name: layer for name, layer in found.items() if layer}
        if self._merged:
            recording, scores, _ = self._record(x)
        self.units = units_of(tuple(scores.shape), len(x))
        self._outline = outline_of(recording.steps, recording.flow(scores))
        self._is_opaque = hides_weights(self._model)
        if self._is_opaque:
            self._outline = self._outline._replace(nodes=[], listed=[])
        self._known_roles = Roles(self._outline, recording)
        self.is_rounded = any(step.type in HALVES for step in recording.steps)
        if self._state is None:
            self._require_plain_outputs(len(x), scores)

    def _own_tensors(self, widened: bool) -> Dict[str, Any]:
        return own_tensors(self._model, self._state, widened)

    def _record(self, x: np.ndarray) -> Tuple[Recording, Any, Dict[str, Any]]:
        """Run the module once, and note its layers, its scores and each module's input."""
        failures, given = [], {}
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
                failures.append(" ".join(str(error).split())[:300])
        raise WrongShape(
            f"the model cannot take inputs of shape {self.layout.takes}: {failures[0]}"
        )

    def _require_plain_outputs(self, count: int, found: Any) -> None:
        """`found` are the scores for the first examples, as the kit runs the model."""
        tensors = own_tensors(self._model, None, widened=False)
        is_half = self.is_rounded or any(each.dtype in HALVES for each in tensors.values())
        errors = []
        for args, kwargs in self._plain_arguments(np.arange(count) % len(self._x)):
            with contextlib.suppress(*_REFUSALS), borrowed(
                self._model, self._device, False, tensors
            ):
                first, again = (
                    scores_in(self._model(*copy.deepcopy(args), **kwargs)) for _ in "12"
                )
                allowed = (0.1 if is_half else 0.01) * first.abs().max() + 4 * (
                    first - again
                ).abs().max()
                errors.append(bool((found - first).abs().max() > allowed))
                if not errors[-1]:
                    return
        if errors:
            raise Disagreement(
                "the model gives other outputs when it is watched. Give it as a function."
            )

    def _plain_arguments(
        self, rows: np.ndarray
    ) -> Iterator[Tuple[Tuple[Any, ...], Dict[str, Any]]]:
        """The ways in which its user may call the model on these examples."""
        x = self._tensor(self._x[rows])
        x = (x.movedim(-1, 1) if self.layout.takes_first else x).reshape(-1, *self.layout.takes)
        for kind in _input_types(self._x, self._own_precision):
            yield (x.to(kind).contiguous(),), {}

    def _run(self, x: Any, edits: Edits, weights: Optional[Dict[str, Any]] = None) -> Any:
        """The logits. A plain pass with no head to take off is not watched at all."""
        x = edits[INPUT](x) if INPUT in edits else x
        nodes, head = self._outline.nodes, self._outline.head
        waiting = {nodes[at].last.call.key: at for at in edits if at != INPUT}
        computed = self._roles.computed if weights else {}
        before_head, needs_gradients = [], torch.is_grad_enabled()

        def visit(call: Call) -> Any:
            if not needs_gradients or call.key.function == "set_grad_enabled":
                return step(call)
            # A frozen backbone is still part of the function, however its gradients are cut off.
            with torch.enable_grad():
                return call.args[0] if call.key.function == "detach" else step(call)

        def step(call: Call) -> Any:
            if weights and call.key in computed:
                call = call.given({at: weights[name] for at, name in computed[call.key].items()})
            if head and call.key == head.call.key:
                before_head.append(call.argument(0, "input").clone())
            if call.key not in waiting:
                return call.run()
            at = waiting.pop(call.key)
            return _edited(call, edits[at], nodes[at].last)

        with contextlib.ExitStack() as stack:
            _, args, kwargs = stack.enter_context(self._arguments(x))
            if waiting or head or computed or needs_gradients:
                stack.enter_context(watching(self._model, visit))
            result = self._model(*args, **kwargs)
        if waiting or (head and not before_head):
            raise NotApplicable("the model runs other layers for other inputs.")
        scores = before_head[0] if head else scores_in(result)
        return _as_logits(scores.reshape(len(x), -1).float(), self.form)

    def _watched(self, x: Any, places: Sequence[int]) -> Tuple[Any, List[Any]]:
        """The logits, and the outputs of those layers, from which gradients are recorded."""
        if self._is_opaque:
            raise NotApplicable(OUTPUTS_ONLY)
        found: Dict[int, Any] = {}

        def watcher(at: int) -> Callable[[Any], Any]:
            def watch(h: Any) -> Any:
                found[at] = h if h.requires_grad else h.detach().requires_grad_()
                return found[at].clone()  # which the next layer may change in place

            return watch

        logits = self._run(x.clone(), {at: watcher(at) for at in places})
        return logits, [found[at] for at in places]

    def _margin(self, at: int, x: Any, y: Any) -> Tuple[Any, Any, Any]:
        """The margins, their gradient at a layer, and that layer's output."""
        with self._borrowed(gradients=True):
            logits, (h,) = self._watched(x, [at])
            rivals = logits.detach().scatter(1, y[:, None], -np.inf).argmax(1)
            margin = (logits.gather(1, y[:, None]) - logits.gather(1, rivals[:, None]))[:, 0]
            (gradient,) = _gradients(margin.sum(), [h])
        if gradient is None:
            raise NotApplicable(NO_GRADIENT)
        return margin, gradient.float(), h.detach().float()

    def _tensors(self, weights: Weights) -> Dict[str, Any]:
        views = self._roles.views.items()
        with torch.inference_mode(False):
            return {name: view.to_torch(array) for (name, view), array in zip(views, weights)}

    def _batches(self, arrays: List[Any], size: int = 0) -> Iterator[List[Any]]:
        for rows in slices(len(arrays[0]), size or self._batch_size):
            yield [self._tensor(array[rows]) for array in arrays]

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


def _edited(call: Call, edit: Callable[[Any], Any], step: Step) -> Any:
    """Make a call, and pass its first tensor through `edit`, examples first and channels last."""
    target = call.argument(0, "input")
    result = (
        call._replace(args=(target.clone(), *call.args[1:])) if step.is_in_place else call
    ).run()
    h = result[0] if isinstance(result, tuple) else result
    if step.output.channels_first:
        h = edit(h.movedim(1, -1)).movedim(-1, 1).contiguous()
    else:
        h = edit(h.movedim(1, 0)).movedim(0, 1).contiguous() if step.batch_axis else edit(h)
    if step.is_in_place:  # the caller may go on with the tensor that it gave
        return target.copy_(h)
    return type(result)((h, *result[1:])) if isinstance(result, tuple) else h


def scores_in(output: Any) -> Any:
    if isinstance(output, dict) and "logits" in output:
        return output["logits"]
    found = tensors_in(getattr(output, "logits", output))
    if len(found) != 1:
        raise MeasureError(
            f"the model has {len(found)} outputs. Measures need one vector of class scores."
        )
    return found[0]


def _as_logits(scores: Any, form: Form) -> Any:
    logits = scores.clamp_min(TINY).log() if form in (Form.SHARES, Form.CHANCES) else scores
    if form is Form.CHANCES:
        logits = logits - (1 - scores).clamp_min(TINY).log()
    # One unit is the log-odds of the second of two classes.
    return torch.nn.functional.pad(logits, (1, 0)) if logits.shape[1] == 1 else logits


def _mean_squares(tensors: Any) -> List[float]:
    return [float(each.float().square().mean()) for each in tensors if each is not None]


def _gradients(target: Any, sources: List[Any], way: Any = None, retain_graph: bool = False) -> Any:
    if not target.requires_grad:
        raise NotApplicable(NO_GRADIENT)
    try:
        return torch.autograd.grad(target, sources, way, retain_graph, allow_unused=True)
    except RuntimeError as error:
        if "checkpoint" in str(error).lower():
            raise NotApplicable("the model checkpoints its gradients. Turn that off.") from None
        raise
