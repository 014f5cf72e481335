"""A PyTorch module's logits, layers and gradients, computed where it lives."""

import contextlib
import copy
import itertools
from typing import Any, Callable, Dict, Iterator, List, Mapping, Optional, Sequence, Tuple

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from ...errors import NotApplicable, is_device_error
from ...layers import INPUT, OUTPUTS_ONLY
from ..base import (
    NO_CURVATURE,
    NO_GRADIENT,
    ByLayer,
    Maps,
    Part,
    SecondOrder,
    Weights,
)
from ..batching import Batching, Pass
from ..layout import CHANNELS, Layout, Shape, channels_first
from ..outputs import TINY, Form
from ..scalings import Scalings
from .calls import Call, watching
from .kinds import Kind
from .plain_copy import PlainCopy, scores_in
from .recording import Step
from .roles import as_array
from .state import by_own_names

Edits = Mapping[int, Callable[[Any], Any]]  # from a layer's position to a function of its output
_OTHER_LAYERS = "the model runs other layers for other inputs."
_POOLS = [getattr(torch.nn.functional, f"max_pool{n}d") for n in (1, 2, 3)]


class _Reached(Exception):
    """Ends a pass at the tensor that was wanted."""


class TorchNetwork(PlainCopy):
    def __init__(self, model: Any, layout: Layout, x: np.ndarray) -> None:
        super().__init__(model, layout, x)
        self.layers = [node.layer() for node in self._outline.nodes]
        self.entrance = self._outline.entrance()
        self.has_head = self._outline.head is not None
        kinds = [node.first.kind for node in self._outline.nodes]
        self.embedding = kinds.index(Kind.LOOKUP) if Kind.LOOKUP in kinds else None
        lookups = [node.first for node in self._outline.nodes if node.first.kind is Kind.LOOKUP]
        self.looked_up = [step.given.shape for step in lookups]
        self.batching = Batching(
            [layout.seen, *(layer.shape for layer in self.layers)],
            sum(
                weight.numel() for weight in self._model.parameters() if weight.is_floating_point()
            ),
            self._device.type != "cpu",
        )

    @staticmethod
    def shapes_to_try(model: Any, stored: Shape) -> List[Shape]:
        """A module does not say what it takes, and data from elsewhere has its channels last."""
        shapes = [stored]
        if len(stored) == 2:
            shapes.append((1, *stored))
        if len(stored) == 3 and stored[-1] in CHANNELS:
            shapes.append(channels_first(stored))
        return [*shapes, (int(np.prod(stored)),)]

    def logits(self, x: Any, weights: Optional[Weights] = None) -> Iterator[np.ndarray]:
        others = None if weights is None else self._tensors(weights)

        def logits(batch: Any) -> np.ndarray:
            with self._borrowed(others):
                return as_array(self._run(batch, {}, others))

        return self._map(Pass.LOGITS, logits, [x])

    def activations(self, x: Any, at: int, pool: int = 0) -> Iterator[np.ndarray]:
        def stop(h: Any) -> Any:
            raise _Reached(h)

        def features(h: Any) -> np.ndarray:
            try:
                with self._borrowed():
                    self._run(h, {at: stop})
            except _Reached as reached:
                h = reached.args[0].float()
            window = [min(4, size) for size in h.shape[1:-1]]
            if pool and 1 <= len(window) <= 3:
                strides = [min(pool, size) for size in window]
                h = _POOLS[len(window) - 1](h.movedim(-1, 1), window, strides).movedim(1, -1)
            return as_array(h.contiguous())

        return self._map(Pass.ACTIVATIONS, features, [x])

    def layer_inputs(self, x: Any, at: int) -> Iterator[np.ndarray]:
        step = self._outline.nodes[at].first
        # The recorded call has None in place of the batch.
        place = next((i for i, argument in enumerate(step.call.args) if argument is None), 0)

        def visit(call: Call) -> Any:
            if call.key == step.call.key:
                raise _Reached(call.argument(place, "input"))
            return call.run()

        def received(batch: Any) -> np.ndarray:
            try:
                with contextlib.ExitStack() as stack:
                    stack.enter_context(self._borrowed())
                    _, args, kwargs = stack.enter_context(self._arguments(batch))
                    stack.enter_context(watching(self._model, visit))
                    self._model(*args, **kwargs)
            except _Reached as reached:
                h = reached.args[0].movedim(step.batch_axis, 0).float()
                if step.given.flattened:
                    return as_array(h.reshape(-1, *step.given.flattened).movedim(1, -1).flatten(1))
                return as_array(h.movedim(1, -1) if step.output.channels_first else h)
            raise NotApplicable(_OTHER_LAYERS)

        return self._map(Pass.ACTIVATIONS, received, [x])

    def logits_from(self, h: Any, at: int, x: Any) -> np.ndarray:
        def tail(h: Any, x: Any) -> np.ndarray:
            with self._borrowed():
                return as_array(self._run(x, {at: lambda output: h.to(output.dtype)}))

        return np.concatenate(list(self._map(Pass.ACTIVATIONS, tail, [h, x])))

    def margin_gradients(self, x: Any, y: Any, at: int) -> Iterator[List[np.ndarray]]:
        def margins(batch: Any, labels: Any) -> List[np.ndarray]:
            margin, gradient, h = self._margin(at, batch, labels)
            variance, mean = torch.var_mean(h, 0, correction=0)
            return list(map(as_array, (margin, gradient.flatten(1).norm(dim=1), mean, variance)))

        return self._map(Pass.GRADIENT, margins, [x, y])

    def input_gradients(self, x: Any, y: Any) -> np.ndarray:
        def gradients(batch: Any, labels: Any) -> np.ndarray:
            return as_array(self._margin(INPUT, batch, labels)[1])

        return np.concatenate(list(self._map(Pass.GRADIENT, gradients, [x, y])))

    def jacobian_squares(self, x: Any, directions: np.ndarray) -> np.ndarray:
        nodes = self._outline.nodes[:-1]  # with or without an axis of examples: a mean needs none
        places = [INPUT] + [at for at, node in enumerate(nodes) if node.last.type.is_floating_point]

        def sums(batch: Any, ways: Any) -> np.ndarray:
            with self._borrowed(gradients=True):
                logits, hs = self._watched(batch, places)
                means = [_mean_squares(_gradients(logits, hs, way, True)) for way in ways.unbind(1)]
            return np.asarray(np.mean(means, axis=0, dtype=np.float64) * len(batch))

        return np.asarray(sum(self._map(Pass.GRADIENT, sums, [x, directions])) / len(x))

    def loss_gradients(self, x: Any, y: Any, weights: Weights) -> List[np.ndarray]:
        others, sources = self._differentiable(weights)

        def gradients(batch: Any, labels: Any) -> Any:
            with self._borrowed(others, gradients=True):
                logits = self._run(batch, {}, others)
                loss = (logits * labels if labels.ndim > 1 else _losses(logits, labels)).sum()
                return _gradients(loss, sources)

        return self._total(self._map(Pass.GRADIENT, gradients, [x, y]))

    def gradient_norms(self, x: Any, y: Any) -> np.ndarray:
        others, sources = self._differentiable(self.weights())

        def norm(batch: Any, labels: Any) -> Any:
            with self._borrowed(others, gradients=True):
                slopes = _gradients(_losses(self._run(batch, {}, others), labels).sum(), sources)
            return torch.stack([slope.norm() for slope in slopes if slope is not None]).norm()

        return as_array(torch.stack(list(self._map(Pass.SINGLE, norm, [x, y]))))

    def second_order(self, x: Any, y: Any) -> SecondOrder:
        others, sources = self._differentiable(self.weights())
        # Where they fit, the graphs of the first derivative serve for every v.
        graphs: Dict[Tuple[int, int], Any] = {}

        def first_derivative(rows: slice) -> Tuple[Any, Any]:
            batch = self._tensor(x[rows])
            labels = self._tensor(y[rows])
            c = torch.ones(len(labels), device=self._device, requires_grad=True)
            with sdpa_kernel(SDPBackend.MATH):  # fused attention has no second derivative
                loss = c @ _losses(self._run(batch, {}, others), labels)
            return torch.autograd.grad(loss, sources, create_graph=True, allow_unused=True), c

        def derivatives(v: Weights, in_weights: bool) -> List[np.ndarray]:
            ways = list(itertools.compress(self._tensors(v).values(), self._roles.learned))

            def second_derivative(rows: slice) -> Any:
                key = rows.start, rows.stop
                with self._borrowed(others, gradients=True):
                    slopes, c = graphs.pop(key, None) or first_derivative(rows)
                    used, along = zip(*(pair for pair in zip(slopes, ways) if pair[0] is not None))
                    targets = sources if in_weights else [c]
                    try:
                        result = torch.autograd.grad(used, targets, along, True, allow_unused=True)
                    except RuntimeError as error:
                        graphs.clear()
                        if is_device_error(error):
                            raise
                        raise NotApplicable(f"{NO_CURVATURE} ({str(error)[:100]})") from None
                if len(y) <= 2 * self.batching.sizes[Pass.SECOND_ORDER]:
                    graphs[key] = slopes, c
                return result

            batches = self.batching.map(Pass.SECOND_ORDER, len(y), second_derivative)
            if in_weights:
                return self._total(batches)
            return [as_array(torch.cat([products for (products,) in batches]))]

        return derivatives

    def _total(self, batches: Iterator[Sequence[Any]]) -> List[np.ndarray]:
        """Sum each batch's gradients in the learned weights. Returns one for every weight."""
        views = self._roles.views
        with torch.inference_mode(False):
            totals = {name: torch.zeros_like(view.tensor) for name, view in views.items()}
        for gradients in batches:
            for name, gradient in zip(itertools.compress(views, self._roles.learned), gradients):
                totals[name].add_(0 if gradient is None else gradient)
        return [view.to_keras(totals.pop(name)) for name, view in views.items()]

    def _differentiable(self, weights: Weights) -> Tuple[Dict[str, Any], List[Any]]:
        """Copies of the weights by name, and the learned ones among them."""
        others = self._tensors(weights)
        learned = itertools.compress(others.values(), self._roles.learned)
        return others, [weight.requires_grad_() for weight in learned]

    def weights(self) -> List[np.ndarray]:
        return [view.to_keras() for view in self._roles.views.values()]

    def initial_weights(self) -> List[np.ndarray]:
        state = getattr(self._model, "initial_weights", self._initial_state)
        if state is None:
            raise NotApplicable(
                "it needs the initial weights. Before training, set "
                "model.initial_weights = copy.deepcopy(model.state_dict())."
            )
        untrained = copy.copy(self)
        untrained._state = by_own_names(self._model, state)
        untrained.refresh()
        return untrained.weights()

    def learned(self) -> List[bool]:
        return self._roles.learned

    def parts(self) -> List[Part]:
        return self._roles.parts()

    def unaccounted(self) -> List[str]:
        return self._roles.unaccounted

    def scalings(self) -> Scalings:
        return self._roles.scalings

    def rerouted(self, x: Any, weights: Weights, maps: Maps) -> Tuple[np.ndarray, ByLayer]:
        def edit(at: int) -> Callable[[Any], Any]:
            a, b = map(self._tensor, maps[at])
            return lambda h: (a * h + b).to(h.dtype)

        others = self._tensors(weights)
        keys = self.scalings().ends
        ends = {}
        kept = dict.fromkeys(keys[at] for at in maps)
        with self._borrowed(others):
            logits = self._run(self._tensor(x), {at: edit(at) for at in maps}, others, kept)
        for at, (a, _) in maps.items():
            end = as_array(kept[keys[at]])
            nodes = self._outline.nodes
            if nodes[at].last.output.channels_first if at >= 0 else self.layout.takes_first:
                end = np.moveaxis(end.reshape(-1, *channels_first(a.shape[1:])), 1, -1)
            elif at >= 0 and nodes[at].last.batch_axis:
                end = end.reshape(a.shape[1], len(a), -1).swapaxes(0, 1)
            ends[at] = end.reshape(a.shape)
        return as_array(logits), ends

    def _run(
        self, x: Any, edits: Edits, weights: Optional[Dict[str, Any]] = None, kept: Any = ()
    ) -> Any:
        """The logits. A plain pass with no head to take off is not watched at all.

        The dict `kept` gains the results of the calls whose keys it holds.
        """
        x = edits[INPUT](x) if INPUT in edits else x
        nodes = self._outline.nodes
        head = self._outline.head
        waiting = {nodes[at].last.call.key: at for at in edits if at != INPUT}
        computed = self._roles.computed if weights else {}
        before_head = []
        needs_gradients = torch.is_grad_enabled()

        def visit(call: Call) -> Any:
            if not needs_gradients or call.key.function == "set_grad_enabled":
                return step(call)
            # A frozen backbone is still part of the function, however its gradients are cut off.
            with torch.enable_grad():
                if call.key.function == "hardsigmoid":
                    call = call._replace(function=_hard_sigmoid)
                return call.args[0] if call.key.function == "detach" else step(call)

        def step(call: Call) -> Any:
            if weights and call.key in computed:
                call = call.given({at: weights[name] for at, name in computed[call.key].items()})
            if head and call.key == head.call.key:
                before_head.append(call.argument(0, "input").clone())
            if call.key in kept:
                result = call.run()
                kept[call.key] = result.clone()
                return result
            if call.key not in waiting:
                return call.run()
            at = waiting.pop(call.key)
            return _edited(call, edits[at], nodes[at].last)

        with contextlib.ExitStack() as stack:
            _, args, kwargs = stack.enter_context(self._arguments(x))
            if waiting or head or computed or kept or needs_gradients:
                stack.enter_context(watching(self._model, visit))
            result = self._model(*args, **kwargs)
        if waiting or (head and not before_head):
            raise NotApplicable(_OTHER_LAYERS)
        scores = before_head[0] if head else scores_in(result)
        return _as_logits(scores.reshape(len(x), -1).float(), self.form)

    def _watched(self, x: Any, places: Sequence[int]) -> Tuple[Any, List[Any]]:
        """The logits, and the outputs of those layers, from which gradients are recorded."""
        if self._is_opaque:
            raise NotApplicable(OUTPUTS_ONLY)
        outputs: Dict[int, Any] = {}

        def watcher(at: int) -> Callable[[Any], Any]:
            def watch(h: Any) -> Any:
                outputs[at] = h if h.requires_grad else h.detach().requires_grad_()
                return outputs[at].clone()  # which the next layer may change in place

            return watch

        logits = self._run(x.clone(), {at: watcher(at) for at in places})
        return logits, [outputs[at] for at in places]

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

    def _map(self, kind: Pass, function: Callable[..., Any], arrays: List[Any]) -> Iterator[Any]:
        def on_rows(rows: slice) -> Any:
            return function(*(self._tensor(array[rows]) for array in arrays))

        return self.batching.map(kind, len(arrays[0]), on_rows)


def _hard_sigmoid(input: Any, inplace: bool = False) -> Any:
    """Compute what PyTorch's own does, which has no second derivative."""
    result = torch.nn.functional.hardtanh(input / 6 + 0.5, 0, 1)
    return input.copy_(result) if inplace else result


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


def _as_logits(scores: Any, form: Form) -> Any:
    logits = scores.clamp_min(TINY).log() if form in (Form.SHARES, Form.SIGMOIDS) else scores
    if form is Form.SIGMOIDS:
        logits = logits - (1 - scores).clamp_min(TINY).log()
    # One unit is the log-odds of the second of two classes.
    return torch.nn.functional.pad(logits, (1, 0)) if logits.shape[1] == 1 else logits


def _losses(logits: Any, labels: Any) -> Any:
    return torch.nn.functional.cross_entropy(logits, labels, reduction="none")


def _mean_squares(tensors: Any) -> List[float]:
    return [float(tensor.float().square().mean()) for tensor in tensors if tensor is not None]


def _gradients(target: Any, sources: List[Any], way: Any = None, retain_graph: bool = False) -> Any:
    if not target.requires_grad:
        raise NotApplicable(NO_GRADIENT)
    try:
        return torch.autograd.grad(target, sources, way, retain_graph, allow_unused=True)
    except RuntimeError as error:
        if "checkpoint" in str(error).lower():
            raise NotApplicable("the model checkpoints its gradients. Turn that off.") from None
        raise
