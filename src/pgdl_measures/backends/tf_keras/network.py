"""A Keras model as pure traced functions of (weights, inputs).

The weights are arguments, so models of one architecture share their traces and no state.
"""

import collections
import contextlib
import itertools
from typing import Any, Callable, Dict, Iterator, List, NamedTuple, Optional, Tuple

import numpy as np
import tensorflow as tf

from ...errors import MeasureError, NotApplicable, WrongShape
from ...layers import INPUT, Kernel, Layer
from ..base import (
    NO_CURVATURE,
    NO_GRADIENT,
    ByLayer,
    Maps,
    Network,
    Part,
    SecondOrder,
    Weights,
)
from ..batching import Batching, Pass
from ..layout import Entrance, Layout, Shape, channels_first, channels_last, fitted
from ..outputs import TINY, Form
from ..scalings import Scalings, scalings_in
from . import hooks, require_tensorflow_backend, roles
from .graph import operations_after
from .numerics import exact

ARCHITECTURES_KEPT = 16


class LayerCall(NamedTuple):
    """One call of one layer. Shapes are of one example, with channels last."""

    leaf: int
    given: Tuple[int, ...]
    shape: Tuple[int, ...]
    sources: List[Optional[int]]  # the calls whose outputs it took
    channels_first: bool
    reads_input: bool  # unlike an embedding of positions


class KerasOutline(NamedTuple):
    calls: List[LayerCall]
    units: int
    has_head: bool
    head: Optional[int]  # the call whose activation is that softmax or sigmoid


_traces: "collections.OrderedDict[Any, Dict[Any, Any]]" = collections.OrderedDict()


class KerasNetwork(Network):
    def __init__(self, model: Any, layout: Layout, x: np.ndarray) -> None:
        self._model = model
        self.layout = layout
        if not model.built:
            self._checked(lambda: model(np.zeros((1, *layout.takes), np.float32)))
        self._leaves = hooks.leaves(model)
        try:
            self._adopt(hooks.coarse_layers(model))
        except WrongShape:  # a layer of the user's may insist on its own precision
            self._adopt([])
        outline: KerasOutline = self._traced["outline"]
        self._calls, self.units, self.has_head, self._head = outline
        self.layers = [self._describe(call) for call in self._calls]
        for position, (call, layer) in reversed(list(enumerate(zip(self._calls, self.layers)))):
            if layer.has_kernel or layer.has_strides:
                self.entrance = Entrance(call.given, call.channels_first)
            if call.reads_input and roles.is_lookup(self._leaves[call.leaf]):
                self.embedding = position
                self.looked_up = [*self.looked_up, call.given]
        self.batching = Batching(
            [layout.seen, *(call.shape for call in self._calls)],
            sum(tensor.shape.num_elements() for tensor in self._tensors),
            bool(tf.config.list_logical_devices("GPU")),
        )

    def refresh(self) -> None:
        weights = roles.weights(self._model, self._leaves, self._widened)
        self._tensors = list(map(tf.convert_to_tensor, weights))

    @staticmethod
    def shapes_to_try(model: Any, stored: Shape) -> List[Shape]:
        return [fitted(stored, KerasNetwork.declared_shape(model))]

    @staticmethod
    def declared_shape(model: Any) -> Optional[Tuple[Optional[int], ...]]:
        """The shape of one input, if the model says. A size of None is free."""
        require_tensorflow_backend(tf.keras.backend.backend())
        inputs = getattr(model, "inputs", None)
        if inputs and len(inputs) > 1:
            raise MeasureError(f"the model has {len(inputs)} inputs. Measures need a single one.")
        return tuple(inputs[0].shape[1:]) if inputs else None

    def logits(self, x: Any, weights: Optional[Weights] = None) -> Iterator[np.ndarray]:
        def logits(weights: Any, x: Any) -> Any:
            return [self._run(weights, x)[0]]

        return (z for (z,) in self._map(Pass.LOGITS, "logits", logits, [x], weights))

    def activations(self, x: Any, at: int, pool: int = 0) -> Iterator[np.ndarray]:
        def features(weights: Any, x: Any) -> Any:
            h = x if at == INPUT else tf.cast(self._run(weights, x)[1][at], tf.float32)
            window = [min(4, size) for size in h.shape[1:-1]]
            if pool and 1 <= len(window) <= 3:
                h = tf.nn.max_pool(h, window, [min(pool, size) for size in window], "VALID")
            return [h]

        return (h for (h,) in self._map(Pass.ACTIVATIONS, ("activations", at, pool), features, [x]))

    def layer_inputs(self, x: Any, at: int) -> Iterator[np.ndarray]:
        def received(weights: Any, x: Any) -> Any:
            inputs = []

            def visit(leaf: int, given: Any, output: Any) -> Any:
                inputs.append(given)
                return output

            self._forward(weights, x, visit)
            h = tf.cast(tf.nest.flatten(inputs[at])[0], tf.float32)
            return [_moved(h, 1, -1) if self._calls[at].channels_first else h]

        return (h for (h,) in self._map(Pass.ACTIVATIONS, ("received", at), received, [x]))

    def logits_from(self, h: Any, at: int, x: Any) -> np.ndarray:
        def tail(weights: Any, h: Any, x: Any) -> Any:
            return [self._run(weights, x, {at: lambda out: tf.cast(h, out.dtype)})[0]]

        return np.concatenate(
            [z for (z,) in self._map(Pass.ACTIVATIONS, ("tail", at), tail, [h, x])]
        )

    def margin_gradients(self, x: Any, y: Any, at: int) -> Iterator[List[np.ndarray]]:
        def margins(weights: Any, x: Any, y: Any) -> Any:
            with tf.GradientTape() as tape:
                logits, h = self._watched(tape, weights, x, at)
                margin = _margin(logits, y)
            norm = tf.sqrt(_sum_of_squares(_gradient(tape, margin, h)))
            return [margin, norm, *tf.nn.moments(tf.cast(h, tf.float32), [0])]

        return self._map(Pass.GRADIENT, ("margins", at), margins, [x, y])

    def input_gradients(self, x: Any, y: Any) -> np.ndarray:
        def gradients(weights: Any, x: Any, y: Any) -> Any:
            with tf.GradientTape() as tape:
                margin = _margin(self._watched(tape, weights, x, INPUT)[0], y)
            return [_gradient(tape, margin, x)]

        return np.concatenate([g for (g,) in self._map(Pass.GRADIENT, "inputs", gradients, [x, y])])

    def jacobian_squares(self, x: Any, directions: np.ndarray) -> np.ndarray:
        inputs = [INPUT] + [i for i, call in enumerate(self._calls[:-1]) if call.shape]

        def squares(weights: Any, x: Any, directions: Any) -> Any:
            logits, outputs = self._run(weights, x)
            hs = [x if at == INPUT else outputs[at] for at in inputs]
            means: List[Any] = []
            for direction in tf.unstack(directions, axis=1):
                # In turn, which bounds the memory. A persistent tape hangs TF 2.2 on an LSTM.
                with tf.control_dependencies(means[-1:]):
                    gradients = tf.gradients(logits, hs, tf.identity(direction))
                gradients = [
                    tf.cast(gradient, tf.float32) for gradient in gradients if gradient is not None
                ]
                means.append(
                    tf.stack([tf.reduce_mean(tf.square(gradient)) for gradient in gradients])
                )
            return [tf.reduce_mean(means, 0) * tf.cast(tf.shape(x)[0], tf.float32)]

        batches = self._map(Pass.GRADIENT, "jacobian", squares, [x, directions])
        return np.asarray(np.sum([sums for (sums,) in batches], 0, np.float64) / len(x))

    def loss_gradients(self, x: Any, y: Any, weights: Weights) -> List[np.ndarray]:
        def gradients(weights: Any, x: Any, y: Any) -> Any:
            return _gradients(self._losses(weights, x, y), weights)

        return _total(self._map(Pass.GRADIENT, ("loss", np.ndim(y)), gradients, [x, y], weights))

    def gradient_norms(self, x: Any, y: Any) -> np.ndarray:
        def norm(weights: Any, x: Any, y: Any) -> Any:
            learned = list(itertools.compress(weights, self.learned()))
            return [tf.linalg.global_norm(_gradients(self._losses(weights, x, y), learned))]

        return np.ravel(list(self._map(Pass.SINGLE, "norm", norm, [x, y])))

    def second_order(self, x: Any, y: Any) -> SecondOrder:
        def derivatives(v: Weights, in_weights: bool) -> List[np.ndarray]:
            def traced(both: Any, x: Any, y: Any) -> Any:
                weights = both[: len(both) // 2]
                v = both[len(both) // 2 :]
                c = tf.ones_like(y, tf.float32)
                slopes = _gradients(c * self._losses(weights, x, y), weights)
                pairs = itertools.compress(zip(slopes, v), self.learned())
                s = tf.add_n([tf.cast(tf.reduce_sum(g * way), tf.float32) for g, way in pairs])
                return _gradients(s, weights if in_weights else [c])

            try:
                batches = self._map(
                    Pass.SECOND_ORDER, ("second", in_weights), traced, [x, y], more=v
                )
                return (
                    _total(batches)
                    if in_weights
                    else [np.concatenate([products for (products,) in batches])]
                )
            except LookupError as error:
                raise NotApplicable(f"{NO_CURVATURE} ({str(error)[:100]})") from None

        return derivatives

    def _losses(self, weights: Any, x: Any, y: Any) -> Any:
        logits = self._run(weights, x)[0]
        if len(y.shape) > 1:
            return tf.reduce_sum(logits * y, 1)
        return -tf.reduce_sum(tf.one_hot(y, self.classes) * tf.nn.log_softmax(logits), 1)

    def weights(self) -> List[np.ndarray]:
        return [tensor.numpy() for tensor in self._tensors]

    def initial_weights(self) -> List[np.ndarray]:
        initial = getattr(self._model, "initial_weights", None)
        if initial is None:
            raise NotApplicable("it needs the initial weights, but weights_init.hdf5 is missing.")
        return list(initial)

    def learned(self) -> List[bool]:
        return roles.learned(self._model, self._leaves, self._widened)

    def parts(self) -> List[Part]:
        return [
            Part(
                call.sources,
                self._kernels(call)[0],
                roles.norm(self._model, self._leaves[call.leaf]),
            )
            for call in self._calls
        ]

    def unaccounted(self) -> List[str]:
        loose = map(roles.name_of, roles.loose_matrices(self._model, self._leaves))
        return [*loose, *(name for call in self._calls for name in self._kernels(call)[1])]

    def scalings(self) -> Scalings:
        scalings: Scalings = self._traced["scalings"]
        return scalings

    def rerouted(self, x: Any, weights: Weights, maps: Maps) -> Tuple[np.ndarray, ByLayer]:
        places = sorted(maps)

        def passed(weights: Any, x: Any, *terms: Any) -> Any:
            edits = {
                at: lambda h, a=a, b=b: tf.cast(a * tf.cast(h, a.dtype) + b, h.dtype)
                for at, a, b in zip(places, terms[::2], terms[1::2])
            }
            x = edits.pop(INPUT, lambda h: h)(x)
            handed: List[Any] = []
            logits = self._run(weights, x, edits, handed)[0]
            ends = self._scalings(x, handed).ends
            results = []
            for at, shape in zip(places, (tuple(a.shape[1:]) for a in terms[::2])):
                end = x.graph.get_operation_by_name(ends[at]).outputs[0]
                is_first = self._calls[at].channels_first if at >= 0 else self.layout.takes_first
                if end.shape[1:].num_elements() != np.prod(shape):  # a resized image
                    end = tf.broadcast_to(end[:, :1, :1], [tf.shape(end)[0], *shape])
                end = tf.reshape(end, [-1, *(channels_first(shape) if is_first else shape)])
                results.append(_moved(end, 1, -1) if is_first else end)
            return [logits, *results]

        terms = [term for at in places for term in maps[at]]
        logits, *ends = next(
            self._map(Pass.ACTIVATIONS, ("rerouted", *places), passed, [x, *terms], weights)
        )
        return logits, dict(zip(places, ends))

    def _kernels(self, call: LayerCall) -> Tuple[List[Kernel], List[str]]:
        leaf = self._leaves[call.leaf]
        if call.reads_input:
            return roles.kernels(leaf, call.given)
        return [], [leaf.name] if roles.has_kernel(leaf) and not roles.is_lookup(leaf) else []

    def _scalings(self, x: Any, outputs: List[Any]) -> Scalings:
        """`outputs` are what the calls of this trace handed on."""
        starts = {x.op.name: INPUT}
        for at, (call, output) in enumerate(zip(self._traced["outline"].calls, outputs)):
            if call.shape and getattr(output, "graph", None) is x.graph:
                starts[output.op.name] = at
        return scalings_in(operations_after(x), starts)

    def _adopt(self, widened: List[Any]) -> None:
        """Trace the model, with these layers in float32."""
        self._widened = widened
        self.is_rounded = len(widened) < len(hooks.coarse_layers(self._model))
        self.refresh()
        self._traced = _shared_traces(hooks.architecture(self._model), self.layout)
        if "outline" not in self._traced:
            self._checked(self._outline)

    def _map(
        self,
        kind: Pass,
        key: Any,
        function: Any,
        arrays: List[Any],
        weights: Any = None,
        more: Weights = (),
    ) -> Iterator[List[np.ndarray]]:
        """Run a function batch by batch. The arrays need only a length, a shape and slices.

        It gets the weights with `more` behind them, as arguments so that no trace bakes them in.
        """
        own = self._tensors
        tensors = (own if weights is None else _like(weights, own)) + _like(more, own)
        types = [np.int64 if len(a.shape) == 1 else np.float32 for a in arrays]
        if (key, self.form) not in self._traced:
            specs = [tf.TensorSpec((None, *a.shape[1:]), t) for a, t in zip(arrays, types)]
            self._traced[key, self.form] = self._trace(function, specs, tensors)

        def run(rows: slice) -> List[np.ndarray]:
            batch = [tf.convert_to_tensor(np.asarray(a[rows], t)) for a, t in zip(arrays, types)]
            with exact():
                return [result.numpy() for result in self._traced[key, self.form](*tensors, *batch)]

        return self.batching.map(kind, len(arrays[0]), run)

    def _trace(self, function: Callable[..., Any], specs: List[Any], held: List[Any]) -> Any:
        count = len(held)
        pending = [function]  # emptied below, so that a kept trace does not keep this model

        def flat(*tensors: Any) -> Any:
            return pending[0](list(tensors[:count]), *tensors[count:])

        weights = [tf.TensorSpec(weight.shape, weight.dtype) for weight in held]
        with exact(self._model):
            traced = tf.function(flat, autograph=False).get_concrete_function(*weights, *specs)
        pending.clear()
        return traced

    def _run(
        self, weights: Any, x: Any, edits: Any = None, handed: Any = None
    ) -> Tuple[Any, List[Any]]:
        """The logits, and every call's output. `edits` maps a position to a function of it.

        The list `handed` gains each output as the model goes on with it.
        """
        handed = [] if handed is None else handed
        outputs: List[Any] = []

        def visit(leaf: int, given: Any, output: Any) -> Any:
            position = len(outputs)
            is_first = position < len(self._calls) and self._calls[position].channels_first
            seen = hooks.before_head(output) if position == self._head else output
            seen = _moved(seen, 1, -1) if is_first else seen
            outputs.append(edits[position](seen) if edits and position in edits else seen)
            handed.append(_moved(outputs[-1], -1, 1) if is_first else outputs[-1])
            return handed[-1]

        result = self._forward(weights, x, visit)
        return _as_logits(
            _scores(result if self._head is None else outputs[self._head]), self.form
        ), outputs

    def _forward(self, weights: Any, x: Any, visit: hooks.Visit) -> Any:
        seen, takes, _, takes_first = self.layout
        if takes_first:
            x = _moved(x, -1, 1)
            seen = channels_first(seen)
        x = x if seen == takes else tf.reshape(x, [-1, *takes])
        with contextlib.ExitStack() as stack:
            stack.enter_context(hooks.weights_replaced(self._model, weights))
            stack.enter_context(hooks.in_float32(self._widened))
            stack.enter_context(hooks.visiting(self._leaves, visit))
            return self._model(x, training=False)

    def _watched(self, tape: Any, weights: Any, x: Any, at: int) -> Tuple[Any, Any]:
        """The logits, and a layer's output, from which the tape records."""

        def watch(output: Any) -> Any:
            tape.watch(output)
            return output

        logits, outputs = self._run(weights, watch(x) if at == INPUT else x, {at: watch})
        return logits, x if at == INPUT else outputs[at]

    def _outline(self) -> None:
        """Trace the forward pass, and note on the way which layers it calls."""
        calls: List[LayerCall] = []
        outputs: List[Any] = []

        def logits(weights: Any, x: Any) -> Any:
            reads = hooks.reader_of(x)

            def visit(leaf: int, given: Any, output: Any) -> Any:
                inputs = tf.nest.flatten(given) or [None]
                sources = [
                    next((i for i, earlier in enumerate(outputs) if earlier is tensor), None)
                    for tensor in inputs
                ]
                given = inputs[0]
                source = sources[0]
                shapes = [_example_shape(given), _example_shape(output)]
                is_read = reads(output)
                follows = source is not None and calls[source].channels_first
                is_first = len(shapes[1]) > 1 and roles.has_channels_first(
                    self._leaves[leaf], follows
                )
                taken, shape = (channels_last(s) if s and is_first else s for s in shapes)
                calls.append(
                    LayerCall(leaf, taken, shape if is_read else (), sources, is_first, is_read)
                )
                outputs.append(output)
                return output

            result = self._forward(weights, x, visit)
            scores = _scores(result)
            last = hooks.head_of(tf.nest.flatten(result)[0])
            has_head = last is not None
            # A softmax or sigmoid is either a layer of its own, which is not counted, or the
            # activation of the last layer, whose output is then taken from before it.
            head = (
                len(calls) - 1
                if has_head and calls and hooks.head_of(outputs[-1]) is last
                else None
            )
            if head is not None and not self._leaves[calls[-1].leaf].weights:
                head = None
                del calls[-1]
            self._traced["outline"] = KerasOutline(calls, int(scores.shape[1]), has_head, head)
            self._traced["scalings"] = self._scalings(x, outputs)
            return [_as_logits(scores, Form.LOGITS)]

        spec = tf.TensorSpec((None, *self.layout.seen), tf.float32)
        self._traced["logits", Form.LOGITS] = self._trace(logits, [spec], self._tensors)

    def _checked(self, action: Callable[[], Any]) -> None:
        try:
            action()
        except MeasureError:
            raise
        except (ValueError, TypeError, tf.errors.InvalidArgumentError) as error:
            detail = " ".join(str(error).replace("\x1b[1m", "").replace("\x1b[0m", "").split())
            raise WrongShape(
                f"the model cannot take inputs of shape {self.layout.takes}: {detail[:300]}"
            ) from None

    def _describe(self, call: LayerCall) -> Layer:
        leaf = self._leaves[call.leaf]
        has_kernel = call.reads_input and roles.has_kernel(leaf)
        return Layer(leaf.name, call.shape, has_kernel, hasattr(leaf, "strides"))


def _shared_traces(architecture: Optional[str], layout: Layout) -> Dict[Any, Any]:
    if architecture is None:
        return {}
    key = architecture, layout
    _traces[key] = _traces.pop(key, {})
    if len(_traces) > ARCHITECTURES_KEPT:
        _traces.popitem(last=False)
    return _traces[key]


def _example_shape(output: Any) -> Tuple[int, ...]:
    shape = tuple(output.shape[1:]) if tf.is_tensor(output) else ()
    return () if None in shape else shape


def _moved(tensor: Any, source: int, destination: int) -> Any:
    axes = list(range(len(tensor.shape)))
    axis = axes.pop(source)
    axes.insert(destination % len(tensor.shape), axis)
    return tf.transpose(tensor, axes)


def _scores(output: Any) -> Any:
    """(examples, units), from before any final softmax or sigmoid."""
    outputs = tf.nest.flatten(output)
    shape = outputs[0].shape[1:]
    if len(outputs) > 1 or None in tuple(shape) or shape[:-1].num_elements() != 1:
        description = f"{len(outputs)} outputs" if len(outputs) > 1 else f"outputs of shape {shape}"
        raise MeasureError(
            f"the model has {description}. Measures need one vector of class scores."
        )
    scores = tf.cast(hooks.before_head(outputs[0]), tf.float32)
    return scores if len(shape) == 1 else tf.reshape(scores, [-1, shape.num_elements()])


def _as_logits(scores: Any, form: Form) -> Any:
    logits = (
        tf.math.log(tf.maximum(scores, TINY)) if form in (Form.SHARES, Form.SIGMOIDS) else scores
    )
    if form is Form.SIGMOIDS:
        logits -= tf.math.log(tf.maximum(1 - scores, TINY))
    # One unit is the log-odds of the second of two classes.
    return tf.pad(logits, [[0, 0], [1, 0]]) if logits.shape[1] == 1 else logits


def _margin(logits: Any, y: Any) -> Any:
    true = tf.one_hot(y, logits.shape[1])
    rival = tf.one_hot(tf.argmax(tf.where(true > 0, -np.inf, logits), 1), logits.shape[1])
    return tf.reduce_sum((true - rival) * logits, 1)


def _gradient(tape: Any, target: Any, source: Any) -> Any:
    gradient = tape.gradient(target, source)
    if gradient is None:
        raise NotApplicable(NO_GRADIENT)
    return tf.cast(gradient, tf.float32)


def _gradients(target: Any, sources: List[Any]) -> List[Any]:
    gradients = tf.gradients(target, sources)
    return [
        tf.zeros_like(s) if g is None else tf.convert_to_tensor(g)
        for g, s in zip(gradients, sources)
    ]


def _total(batches: Iterator[List[np.ndarray]]) -> List[np.ndarray]:
    total = next(batches)
    for batch in batches:
        total = [a + b for a, b in zip(total, batch)]
    return total


def _like(arrays: Weights, tensors: List[Any]) -> List[Any]:
    """NumPy's arithmetic makes doubles of weights."""
    return [
        tf.convert_to_tensor(np.asarray(a, t.dtype.as_numpy_dtype)) for a, t in zip(arrays, tensors)
    ]


def _sum_of_squares(tensor: Any) -> Any:
    return tf.reduce_sum(tf.square(tensor), list(range(1, len(tensor.shape))))
