"""What a measure sees: one model and its training set, as NumPy arrays."""

import contextlib
import copy
import time
import zlib
from typing import Any, Callable, Dict, Iterator, List, NamedTuple, Optional, Sequence, TypeVar

import numpy as np

from . import parameters
from .backends import network_of
from .backends.base import Network, SecondOrder
from .backends.loans import Loan
from .errors import MeasureError, NotApplicable, NotFinite
from .examples import Sample, most_examples
from .layers import INPUT, Kernel, LayerChoice, locate
from .tf_data import examples_of

T = TypeVar("T")
FEW = 64  # examples, from which the layout and the kind of output are settled
CHECKED_ON = 8  # examples, on which a reading of the weights must match the pass
MANY = 5000  # where those few leave a doubt


class Margins(NamedTuple):
    """At one layer, for a set of examples."""

    margin: np.ndarray  # the true class's logit minus the strongest other's
    gradient_norm: np.ndarray  # of the margin, with respect to the layer's output
    variances: np.ndarray  # of each of the layer's features, over the examples


class Probe:
    """One model and its training set, as a measure sees them.

    Arrays are NumPy's, and images have their channels last, whatever the framework. Wherever a
    method takes `x`, it is an array of inputs, which is run in batches. Nothing changes the model
    or the data.

    Parameters
    ----------
    model
        A Keras model, a PyTorch module, or a function from a batch to class scores.
    dataset : tf.data.Dataset
        The unbatched training set of (input, label).
    seed : int
        Chooses the sample and the random streams.

    Attributes
    ----------
    classes : int
        The number of classes.
    input_shape : tuple
        The shape of one example.
    seed : int
        The seed.
    units : int
        The size of the model's own output. A single unit stands for two classes.
    gives_probabilities : bool
        Whether that output is probabilities.
    has_own_logits : bool
        False if the logits are worked back from probabilities, and so lack their offset.
    layers : list
        Each layer's `name`, `shape`, `has_kernel` and `has_strides`.
    reads_words : bool
        Whether the inputs are token ids or their word vectors.

    Examples
    --------
    >>> from pgdl_measures import Probe
    >>> task = pgdl.load_task("sample_data/input_data/fashion_vgg")
    >>> probe = Probe(task.models["model_6"], task.data)
    >>> x, y = probe.sample(20)
    >>> probe.logits(x).shape
    (20, 10)
    """

    def __init__(self, model: Any, dataset: Any, seed: int = 0) -> None:
        self._dataset = dataset  # its examples are kept only while it lives
        self._examples = examples_of(dataset)
        self._model = model
        self._framework: Optional[str] = None  # of the measure that is running
        self._is_measuring = False
        self._loan: Optional[Loan] = None
        # Where the head can be had, it spares a pass over the whole training set.
        self._few = (self._examples.head(FEW) or self._examples.sample(FEW, seed)).x
        self._original = network_of(
            model, self._few, self._examples.longest_text, self._examples.kind
        )
        self._memory: Dict[Any, Any] = {}
        self._seconds_saved = 0.0
        self.seed = seed
        self.input_shape = self._network.layout.seen
        self.classes = self._network.classes
        self.layers = self._network.layers
        self.units = self._network.units
        # A table may have a column of codes, but in a text next to everything is looked up.
        taken = max((np.prod(shape or np.inf) for shape in self._network.looked_up), default=0)
        is_ids = len(self.input_shape) == 1 and taken > 0.75 * self.input_shape[0]
        self.reads_words = self._network.reads_text or bool(is_ids and (self._few % 1 == 0).all())
        self._settle_outputs()

    @property
    def model(self) -> Any:
        """The network in its own framework, or in the one that the measure's decorator names.

        A measure may change its weights or layers, and no other measure will see that. It must then
        call the model itself, since the probe's methods are for the model as it was trained.
        """
        return self._lent().model

    def as_input(self, x: np.ndarray) -> Any:
        """Return a batch as `model` takes it. For PyTorch, that is a tensor in its own layout."""
        return self._lent().as_input(x, self._original.layout)

    @contextlib.contextmanager
    def measuring(self, framework: Optional[str]) -> Iterator[None]:
        """Give one measure a `model` of its own for the length of the block."""
        self._require_trained_weights()
        outer = self._is_measuring, self._framework, self._loan
        self._is_measuring = True
        self._framework = framework
        self._loan = None
        try:
            yield
        finally:
            if self._loan and self._loan.end():
                self._memory.clear()  # some of which may come from the changed weights
            self._is_measuring, self._framework, self._loan = outer

    def _lent(self) -> Loan:
        self._loan = self._loan or Loan(self._model, self._framework)
        return self._loan

    @property
    def _network(self) -> Network:
        self._require_trained_weights()
        return self._original

    def _require_trained_weights(self) -> None:
        if self._loan and self._loan.has_changed():
            raise MeasureError(
                "the layers or weights of probe.model were changed, but the probe's methods are "
                "for the trained model. Use them before the change, and afterwards call "
                "probe.model(probe.as_input(x)). Or leave the model as it is, and call "
                "probe.logits(x, weights)."
            )

    def refresh(self) -> None:
        """Take up the weights that the model's owner has trained since, and forget the old."""
        if self._is_measuring or (self._loan and self._loan.is_copy):
            self._require_trained_weights()
        self._memory.clear()
        self._loan = None
        self._original.refresh()
        self._settle_outputs()

    def as_stored(self) -> "Probe":
        """Return the probe whose `weights` are the stored arrays, for derivatives in them.

        It differs where PyTorch computes a kernel from other weights, as under weight norm.
        """

        def make() -> "Probe":
            network = self._network.as_stored()
            if network is self._original:
                return self
            stored = copy.copy(self)
            stored._original = network
            stored._loan = None
            stored._memory = {}
            return stored

        return self.remember("as stored", make)

    def sample(self, size: int) -> Sample:
        """Return `(x, y)` of up to `size` examples, read-only and the same for every model."""
        return self._checked(
            self._examples.sample(min(size, most_examples(self.input_shape)), self.seed)
        )

    def count(self) -> int:
        """Return the number of examples in the training set."""
        return self._examples.count(self.seed)

    def head(self, size: int) -> Optional[Sample]:
        """Return a PGDL task's first examples in their stored order, or None for other data."""
        head = self._examples.head(size)
        return head and self._checked(head)

    def stored_labels(self, size: int) -> Optional[np.ndarray]:
        """Return the labels of `head(size)`, without holding its inputs."""
        labels = self._examples.stored_labels(size)
        return None if labels is None else self._checked_labels(labels)

    def stored_inputs(self, positions: np.ndarray) -> np.ndarray:
        """Return the inputs at these positions of a PGDL task's stored order."""
        return self.as_seen(self._examples.stored_inputs(positions))

    def as_seen(self, x: np.ndarray) -> np.ndarray:
        """Return inputs that are laid out like the stored training set, in `input_shape`."""
        return self._original.as_seen(x)

    def rng(self, name: str) -> np.random.RandomState:
        """Return a new RandomState that depends on the seed and the name alone."""
        return named_rng(self.seed, name)

    def remember(self, key: Any, compute: Callable[[], T]) -> T:
        """Return `compute()`, which runs once for this model however many measures ask."""
        self._require_trained_weights()
        if key in self._memory:
            result: T = self._memory[key][0]
            self._seconds_saved += self._memory[key][1]
        else:
            start = self.clock()
            result = compute()
            self._memory[key] = result, self.clock() - start
        return result

    def share(self, key: Any, compute: Callable[[], T]) -> T:
        """Return `compute()`, which runs once for all the models of one training set and seed."""
        if self._original.reads_text:  # each model has word vectors of its own
            return self.remember(key, compute)
        memory = self._examples.memory
        key = (key, self.seed, self._original.layout)
        if key not in memory:
            for stale in [kept for kept in memory if kept[1] != self.seed]:
                del memory[stale]
            memory[key] = compute()
        result: T = memory[key]
        return result

    def clock(self) -> float:
        """Return the time in seconds, counted as if nothing were remembered."""
        return time.perf_counter() + self._seconds_saved

    def logits(self, x: Any, weights: Optional[Sequence[np.ndarray]] = None) -> np.ndarray:
        """Return the logits as (examples, classes), with other weights if given."""
        return np.concatenate(list(self.logit_batches(x, weights)))

    def logit_batches(
        self, x: Any, weights: Optional[Sequence[np.ndarray]] = None
    ) -> Iterator[np.ndarray]:
        """Yield the logits a batch at a time, to save memory or to stop early."""
        batches = self._network.logits(x, weights)
        return map(_finite, batches) if weights is None else batches

    def sample_logits(self, size: int) -> np.ndarray:
        """Return the logits of `sample(size)`, which are computed once for all measures."""
        x = self.sample(size).x
        return self._copy_of(("sample logits", len(x)), lambda: self.logits(x))

    def activations(self, x: Any, layer: LayerChoice = None, pool: int = 0) -> np.ndarray:
        """Return a layer's output. `pool` is the stride of a 4x4 max-pool, or 0 for none."""
        return np.concatenate(list(self._network.activations(x, locate(self.layers, layer), pool)))

    def layer_inputs(self, x: Any, layer: LayerChoice) -> np.ndarray:
        """Return what a layer receives, after any arithmetic that follows the layer before it."""
        at = locate(self.layers, layer)
        return (
            np.asarray(x[:])
            if at == INPUT
            else np.concatenate(list(self._network.layer_inputs(x, at)))
        )

    def logits_from(self, h: np.ndarray, layer: LayerChoice = None) -> np.ndarray:
        """Return the logits when a layer's output is `h`."""
        at = locate(self.layers, layer)
        if at == INPUT:
            return self.logits(h)
        if self.remember(("bypassed", at), lambda: self._is_bypassed(at)):
            around = "the attention mask" if self._network.reads_text else "a skip connection"
            raise NotApplicable(
                f"{around} bypasses layer {self.layers[at].name!r}. "
                "Choose a layer that everything passes through."
            )
        return self._network.logits_from(h, at, np.broadcast_to(0, (len(h), *self.input_shape)))

    def margins(self, x: Any, y: np.ndarray, layer: LayerChoice = None) -> Margins:
        """Return each `margin`, its `gradient_norm` at a layer, and that layer's `variances`."""
        at = locate(self.layers, layer)
        self.require_continuous(layer)
        self.require_logits()
        margins = []
        norms = []
        count = 0
        mean = squares = np.zeros(())
        for margin, norm, batch_mean, variance in self._network.margin_gradients(x, y, at):
            margins.append(margin)
            norms.append(norm)
            # Chan's update, so that the layer's outputs are never all held at once.
            size = len(margin)
            shift = batch_mean.astype(np.float64) - mean
            squares = squares + size * variance + shift**2 * (count * size / (count + size))
            count += size
            mean = mean + shift * (size / count)
        return Margins(np.concatenate(margins), np.concatenate(norms), squares.ravel() / count)

    def input_gradients(self, x: Any, y: np.ndarray) -> np.ndarray:
        """Return the gradient of each example's margin with respect to its input."""
        self.require_logits()
        return self._network.input_gradients(x, y)

    def jacobian_squares(self, x: Any, directions: np.ndarray) -> np.ndarray:
        """Return the logits' mean squared gradient along `directions`, at each layer's input.

        `directions` is (examples, directions, classes).
        """
        self.require_logits()
        return self._network.jacobian_squares(x, directions)

    def loss_gradients(
        self, x: Any, y: np.ndarray, weights: Sequence[np.ndarray]
    ) -> List[np.ndarray]:
        """Return the gradient of the summed cross-entropy with respect to each of `weights`."""
        self.require_logits()
        return self._network.loss_gradients(x, y, weights)

    def weight_gradients(
        self, x: Any, directions: np.ndarray, weights: Sequence[np.ndarray]
    ) -> List[np.ndarray]:
        """Return the same gradient for any loss, whose gradient in the logits is `directions`."""
        return self.loss_gradients(x, directions, weights)

    def gradient_norms(self, x: Any, y: np.ndarray) -> np.ndarray:
        """Return the norm of each example's gradient of its loss in the learned weights."""
        self.require_logits()
        return self._network.gradient_norms(x, y)

    def gradient_products(self, x: Any, y: np.ndarray, vectors: Sequence[np.ndarray]) -> np.ndarray:
        """Return each example's gradient times `vectors`, which are shaped like the weights."""
        return self._second_order(x, y)(vectors, False)[0]

    def hessian_product(
        self, x: Any, y: np.ndarray, vectors: Sequence[np.ndarray]
    ) -> List[np.ndarray]:
        """Return the exact product of the mean cross-entropy's Hessian with `vectors`."""
        products = zip(self._second_order(x, y)(vectors, True), self.learned())
        return [product * np.float32(moves / len(y)) for product, moves in products]

    def weights(self) -> List[np.ndarray]:
        """Return the weights in Keras's order and layout, with each kernel as its layer applies it.

        In Keras, LoRA's factors are merged into their kernel and are then zero.
        """
        return self._network.weights()

    def learned(self) -> List[bool]:
        """Return whether training sets each weight, frozen or not. Statistics are not learned."""
        return self._network.learned()

    def initial_weights(self) -> List[np.ndarray]:
        """Return the weights before training, or raise NotApplicable if the model lacks them."""
        return copy.deepcopy(self._network.initial_weights())

    def squared_weights(self) -> List[np.ndarray]:
        """Return the weights of the network whose every coefficient is squared."""
        return parameters.squared_weights(self._network)

    def squared_logits(self) -> np.ndarray:
        """Return that network's logits for an input of ones, with its scaling steps squared too."""
        return parameters.squared_logits(self._network, self.sample(CHECKED_ON).x)

    def folded_weights(self) -> parameters.Folded:
        """Return the `weights` with batch norm folded in, and each one's `reach`.

        That is how far a weight moves when its folded form moves by 1.
        """
        x = self.sample(CHECKED_ON).x
        return self._copy_of("folded", lambda: parameters.folded(self._network, x))

    def kernels(self, folded: bool = True) -> List[Kernel]:
        """Return each kernel's `array`, with its outputs last, and its `groups`, in call order.

        If `folded`, batch norm and any other scaling steps are folded in.
        """
        x = self.sample(CHECKED_ON).x
        kernels = self._copy_of(
            ("kernels", folded), lambda: parameters.kernels(self._network, x, folded)
        )
        if not kernels:
            raise NotApplicable("the model has no kernels.")
        return kernels

    def require_logits(self) -> None:
        """Raise NotApplicable if rounding has left little of the logits but their largest."""
        if self._network.blur:
            raise NotApplicable(self._network.blur)

    def require_continuous(self, layer: LayerChoice = "input") -> None:
        """Raise NotApplicable if the values there are token ids."""
        embedding = self._network.embedding
        if embedding is not None and locate(self.layers, layer) < embedding:
            raise NotApplicable(
                "the inputs hold token ids or codes, which cannot be interpolated or moved. "
                "Use a hidden layer, as in manifold_mixup."
            )

    def _copy_of(self, key: Any, compute: Callable[[], T]) -> T:
        """Return a remembered result that a measure may change in place."""
        return copy.deepcopy(self.remember(key, compute))

    def _second_order(self, x: Any, y: np.ndarray) -> SecondOrder:
        """Kept for the next call, if that has the same examples and they cannot have changed."""
        self.require_logits()
        last = self._memory.pop("second order", (None, None, None))
        if last[0] is not x or last[1] is not y or np.asarray(x).flags.writeable:
            del last  # first, since it may hold much memory
            last = x, y, self._network.second_order(x, y)
        self._memory["second order"] = last
        derivatives: SecondOrder = last[2]
        return derivatives

    def _settle_outputs(self) -> None:
        def many() -> np.ndarray:
            return self.as_seen(
                self._examples.sample(min(MANY, most_examples(self.input_shape)), self.seed).x
            )

        self._network.settle_outputs(self.as_seen(self._few), many)
        self.has_own_logits = self._network.has_own_logits
        self.gives_probabilities = self._network.has_head or not self.has_own_logits

    def _checked(self, sample: Sample) -> Sample:
        return Sample(self.as_seen(sample.x), self._checked_labels(sample.y))

    def _checked_labels(self, y: np.ndarray) -> np.ndarray:
        strays = y[(y < 0) | (y >= self.classes)]
        if len(strays):
            raise MeasureError(
                f"found the label {strays[0]}, but the model has {self.classes} classes. "
                f"Labels must run from 0 to {self.classes - 1}."
            )
        return y

    def _is_bypassed(self, at: int) -> bool:
        x = self.sample(8).x
        h = self.activations(x, at)
        whole, cut = (self._network.logits_from(h, at, front) for front in (x, np.zeros_like(x)))
        return not np.array_equal(whole, cut)


def named_rng(seed: int, name: str) -> np.random.RandomState:
    return np.random.RandomState([seed, zlib.crc32(name.encode())])


def _finite(logits: np.ndarray) -> np.ndarray:
    if not np.isfinite(logits).all():
        raise NotFinite("the model's outputs are NaN or infinite. Check its weights.")
    return logits
