"""What a back end must offer: one model in inference mode, seen through NumPy arrays.

Inputs need only a length, a shape and slices. A layer is given by its position in `layers`, or as
INPUT. Channels are the last axis. No method changes the model.
"""

import abc
from typing import Any, Callable, Dict, Iterator, List, NamedTuple, Optional, Sequence, Set, Tuple

import numpy as np

from ..errors import MeasureError, NotApplicable
from ..layers import Kernel, Layer
from .batching import Batching
from .layout import Entrance, Layout, Shape
from .outputs import Form, form_of, saturates
from .scalings import Scalings

LOUDER = (50, -50)
SIXTEEN_BITS = "it computes in 16 bits, which loses small steps. Give it in float32."
SATURATED = "its probabilities round to 0 or 1, which hides the margins. Have it return logits."
NO_CURVATURE = "one of its layers has no second derivative."
NO_GRADIENT = "the logits have no gradient there, as with token ids."

Weights = Sequence[np.ndarray]  # a value for each of `Network.weights()`
SecondOrder = Callable[[Weights, bool], List[np.ndarray]]  # of v, and whether it is in the weights
ByLayer = Dict[int, np.ndarray]  # by the position of a layer
Maps = Dict[int, Tuple[np.ndarray, np.ndarray]]


class BatchNorm(NamedTuple):
    """Where a batch norm's arrays are in `Network.weights()`."""

    mean: int
    variance: int
    gamma: Optional[int]
    beta: Optional[int]
    epsilon: float


class Part(NamedTuple):
    """The weights of one layer, by their role."""

    sources: Sequence[Optional[int]]  # the layers whose outputs it takes
    kernels: Sequence[Kernel] = ()
    norm: Optional[BatchNorm] = None


class Network(abc.ABC):
    """Inputs come in the layout's `seen` shape."""

    layout: Layout
    batching: Batching
    units: int  # of the model's output; a single one stands for two classes
    layers: List[Layer]  # in call order, without a final softmax or sigmoid
    entrance = Entrance()
    embedding: Optional[int] = None  # the layer that looks the inputs up, if they are token ids
    looked_up: Sequence[Shape] = ()  # the shape of what each such layer takes of one example
    is_rounded = False  # whether it computes in 16 bits, and the kit could not change that
    has_head = False  # whether a final softmax or sigmoid is taken off
    form = Form.LOGITS  # of what is left, which every method turns into logits
    blur = ""  # why the logits tell little more than the class, if they do
    reads_text = False  # if so, the inputs are its own word vectors with a mask

    @abc.abstractmethod
    def __init__(self, model: Any, layout: Layout, x: np.ndarray) -> None:
        """`x` holds some examples. Raises MeasureError if the model cannot take that layout."""

    @staticmethod
    def shapes_to_try(model: Any, stored: Shape) -> List[Shape]:
        """The shapes in which the model might take such examples, the likeliest first."""
        return [stored]

    def as_seen(self, x: np.ndarray) -> np.ndarray:
        return self.layout.as_seen(x)

    @property
    def classes(self) -> int:
        return max(2, self.units)

    @property
    def has_own_logits(self) -> bool:
        return self.form is Form.LOGITS

    def refresh(self) -> None:  # noqa: B027
        """Read the weights again, for a back end that keeps a copy of them."""

    def as_stored(self) -> "Network":
        """Return the network whose weights are the stored arrays, and not kernels made of them."""
        return self

    def settle_outputs(self, few: np.ndarray, many: Callable[[], np.ndarray]) -> None:
        """`few` are some training examples, and `many` gives more."""

        def scores(x: np.ndarray, weights: Optional[Weights] = None) -> np.ndarray:
            return np.asarray(np.concatenate(list(self.logits(x, weights)))[:, -self.units :])

        def wider() -> np.ndarray:
            # Louder weights and not louder inputs, which could harm the model or be no valid ids.
            try:
                louder = [scaled_layer(self.weights(), self.learned(), -1, by) for by in LOUDER]
                return np.concatenate([scores(few, weights) for weights in louder])
            except NotApplicable:
                return scores(many())

        self.form = Form.LOGITS  # so that they come as they are
        outputs = scores(few)
        if not np.ptp(outputs, axis=0).any():  # as the probability of a rare class may be
            outputs = scores(many())
        self.form = form_of(outputs, wider)
        is_saturated = saturates(outputs, self.form)
        self.blur = SATURATED if is_saturated else SIXTEEN_BITS if self.is_rounded else ""

    @abc.abstractmethod
    def logits(self, x: Any, weights: Optional[Weights] = None) -> Iterator[np.ndarray]:
        """Batches of (examples, classes), with other weights if given."""

    @abc.abstractmethod
    def activations(self, x: Any, at: int, pool: int = 0) -> Iterator[np.ndarray]:
        """Batches of a layer's output; with `pool`, max-pooled over 4s with that stride."""

    @abc.abstractmethod
    def layer_inputs(self, x: Any, at: int) -> Iterator[np.ndarray]:
        """Batches of what a layer receives, in the order of its kernel's rows."""

    @abc.abstractmethod
    def logits_from(self, h: Any, at: int, x: Any) -> np.ndarray:
        """The logits when a layer's output is `h`. Only paths around the layer read `x`."""

    @abc.abstractmethod
    def margin_gradients(self, x: Any, y: Any, at: int) -> Iterator[List[np.ndarray]]:
        """Batches of the margin, its gradient's norm at a layer, and that layer's two moments."""

    @abc.abstractmethod
    def input_gradients(self, x: Any, y: Any) -> np.ndarray:
        """The gradient of each example's margin with respect to its input."""

    @abc.abstractmethod
    def jacobian_squares(self, x: Any, directions: np.ndarray) -> np.ndarray:
        """For each layer's input, the mean squared gradient of the logits along `directions`.

        `directions` is (examples, directions, classes).
        """

    @abc.abstractmethod
    def loss_gradients(self, x: Any, y: Any, weights: Weights) -> List[np.ndarray]:
        """The gradient of the summed cross-entropy with respect to each weight.

        If `y` has a column for each class, the loss is instead the sum of the logits times `y`.
        """

    @abc.abstractmethod
    def gradient_norms(self, x: Any, y: Any) -> np.ndarray:
        """That of each example's loss, over the learned weights."""

    @abc.abstractmethod
    def second_order(self, x: Any, y: Any) -> SecondOrder:
        """Give each example's loss a multiplier c = 1, and take s = gradient . v of their sum.

        The function gives, for v, the derivative of s in the weights, which is the Hessian times v;
        or else that in c, which is each example's gradient . v.
        """

    @abc.abstractmethod
    def weights(self) -> List[np.ndarray]:
        """Copies of all the weights, statistics included."""

    @abc.abstractmethod
    def initial_weights(self) -> List[np.ndarray]:
        """The same before training. Raises NotApplicable if the model does not carry them."""

    @abc.abstractmethod
    def learned(self) -> List[bool]:
        """For each weight, whether training sets it, frozen or not; statistics are not learned."""

    @abc.abstractmethod
    def parts(self) -> List[Part]:
        """One for each of `layers`."""

    @abc.abstractmethod
    def unaccounted(self) -> List[str]:
        """The names of the matrices that the pass applies, and that no part holds."""

    @abc.abstractmethod
    def scalings(self) -> Scalings:
        """Where the pass multiplies by constants between its layers."""

    @abc.abstractmethod
    def rerouted(self, x: Any, weights: Weights, maps: Maps) -> Tuple[np.ndarray, ByLayer]:
        """The logits when the output h of each of these scaled layers is a * h + b instead.

        With them comes what each scaling step then made of it, in the layer's shape.
        """

    def norm_places(self) -> Set[Optional[int]]:
        return {place for part in self.parts() if part.norm for place in part.norm[:4]}


def scaled_layer(
    weights: Weights, learned: Sequence[bool], which: int, factor: float
) -> List[np.ndarray]:
    """With the first kernel (0) multiplied, or the last (-1) and all that is learned after it."""
    kernels = [place for place, weight in enumerate(weights) if learned[place] and weight.ndim > 1]
    if not kernels:
        raise NotApplicable("the model has no kernels.")
    chosen = range(kernels[-1], len(weights)) if which else kernels[:1]
    return [w * factor if at in chosen and learned[at] else w for at, w in enumerate(weights)]


def units_of(shape: Shape, count: int) -> int:
    """The width of an output of this shape for `count` examples."""
    sizes = [size for size in shape[1:] if size != 1]
    if shape[:1] != (count,) or len(sizes) > 1:
        raise MeasureError(
            f"the model's output for {count} examples has shape {shape}. "
            "Measures need one vector of class scores for each."
        )
    return sizes[0] if sizes else 1
