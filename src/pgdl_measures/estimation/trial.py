"""The synthetic examples that a model is tried on, and how the reference model does on them."""

from typing import Any, Callable, List, NamedTuple, Optional, Tuple, Type

import numpy as np

from ..examples import most_examples
from ..perturbations import Lazy, Rng
from .kernel_ridge import KernelRidge, best_regression
from .synthetic import Alignment, Crossing, mixed_examples

SAMPLES = 7000  # synthetic examples
PARENTS = 2000  # training examples, from which they are made
NEIGHBOURS = 10  # a donor is among so many of the nearest examples
NEAR_SHARE = 0.1  # or among this share of all, if that is more
SMOOTH_RIDGE = 0.5
FEWEST = 100  # examples, below which the estimate has been seen to fail
FEWEST_PER_CLASS = 6
TOKENIZED = "texts that are tokenized have no synthetic examples. Give the texts themselves."
NO_SIGNAL = (
    "kernel ridge regression finds no signal in the data, so synthetic examples cannot tell "
    "whether a model has found some."
)


class Generation(NamedTuple):
    inputs: Any  # in any form that can be sliced
    labels: np.ndarray


class SoftLabels(NamedTuple):
    """The reference model's class probabilities, from a stronger ridge if that predicts better."""

    left_out: np.ndarray  # its accuracy in each class
    probabilities: np.ndarray  # of each class, for the first synthetic examples


class Trial(NamedTuple):
    labels: (
        np.ndarray
    )  # of the parents, the training examples that the synthetic examples are made from
    generations: List[Generation]
    # The reference model's accuracy in each class: on left-out examples, on synthetic ones, and on
    # synthetic ones whose parents are left out.
    reference: Tuple[np.ndarray, np.ndarray, np.ndarray]
    soft_labels: Optional[SoftLabels] = None
    has_signal: bool = True  # whether the reference model does better than chance
    idle_share: float = 0.0  # of the columns, that the reference model did best to leave out
    is_of_words: bool = False  # whether it read texts, by counting their words

    def flaw(self, examples: int = 0) -> str:
        """Say why the synthetic examples cannot tell a model's accuracy, if they cannot."""
        return too_few(self.labels, examples) or ("" if self.has_signal else NO_SIGNAL)


def too_few(y: np.ndarray, examples: int = 0) -> str:
    """Say if there are too few. `examples` is the size of a training set of which `y` is a part."""
    count = max(len(y), min(examples, PARENTS))
    classes = len(np.unique(y))
    if count >= max(FEWEST, FEWEST_PER_CLASS * classes):
        return ""
    return f"{count} examples of {classes} classes are too few to make synthetic examples from."


def image_trial(x: np.ndarray, y: np.ndarray, rng: Rng, count: int, alignment: Alignment) -> Trial:
    reference = KernelRidge(x, y)
    half = _half(x[0].size, count)
    classes = np.unique(y)
    first = Generation(*mixed_examples(x, y, rng, count, alignment))
    start = _start(first.inputs, half)
    second = Generation(*mixed_examples(start, first.labels[:half], rng, half, alignment))
    known = by_class(reference.predictions_left_out(), y, classes)
    on_synthetic = by_class(reference.predictions(start), first.labels[:half], classes)
    return Trial(y, [first, second], (known, on_synthetic, known))


def flat_trial(
    parents: Any,
    y: np.ndarray,
    rng: Rng,
    count: int,
    cross: Callable[[Any, Crossing], Any],
    as_numbers: Callable[[Any], Any] = lambda x: x,
    kind: Type[KernelRidge] = KernelRidge,
) -> Trial:
    """Make the trial for flat inputs. `as_numbers` gives what the reference model reads."""
    x = as_numbers(parents)
    width = int(np.prod(parents.shape[1:]))
    reference = best_regression(x, y, kind)
    rows = np.resize(np.arange(len(y)), count)
    neighbours = reference.neighbours(max(NEIGHBOURS, int(NEAR_SHARE * len(y))))[rows]
    first = Crossing(rows[:, None]).further(neighbours, width, rng)
    second = first.further(neighbours[: _half(kind.row_floats(x), count)], width, rng)
    generations = [Generation(cross(parents, c), y[c.sources[:, 0]]) for c in (first, second)]
    return judged_by(reference, x, y, generations, as_numbers)


def judged_by(
    reference: KernelRidge,
    x: Any,
    y: np.ndarray,
    generations: List[Generation],
    as_numbers: Callable[[Any], Any],
) -> Trial:
    """`x` is the parents `as_numbers`. Synthetic examples take their parents in turn."""
    inputs = generations[0].inputs
    count = len(generations[-1].labels)
    classes = np.unique(y)
    start = Lazy((count,), lambda at: as_numbers(inputs[at.start : min(at.stop, count)]))
    rows = np.resize(np.arange(len(y)), count)
    accuracies = (
        by_class(reference.predictions_left_out(), y, classes),
        by_class(reference.predictions(start), y[rows], classes),
        by_class(reference.predictions(start, without=rows), y[rows], classes),
    )
    best = smoothed_if_better(reference, x, y)
    soft = SoftLabels(by_class(best.predictions_left_out(), y, classes), best.probabilities(start))
    idle = float(np.mean(np.equal(reference.weighing.scales, 0)))
    return Trial(y, generations, accuracies, soft, best.finds_signal(), idle)


def smoothed_if_better(reference: KernelRidge, x: Any, y: np.ndarray) -> KernelRidge:
    smooth = type(reference)(x, y, reference.weighing, SMOOTH_RIDGE)
    return min(reference, smooth, key=lambda regression: regression.error)


def by_class(predictions: np.ndarray, y: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return each class's accuracy, which is 0 for one that has no example here."""
    return class_means(predictions == y, y, classes)


def class_means(values: np.ndarray, y: np.ndarray, classes: np.ndarray) -> np.ndarray:
    size = classes.max() + 1
    sums = np.bincount(y, values, size)
    sizes = np.bincount(y, minlength=size)
    return np.asarray(sums[classes] / np.maximum(sizes[classes], 1))


def _half(width: int, count: int) -> int:
    """The size of the second generation."""
    return max(2, min(count, most_examples((width,))) // 2)


def _start(inputs: Any, count: int) -> np.ndarray:
    ends = range(0, min(count, len(inputs)), 64)
    return np.concatenate([inputs[start : min(start + 64, count)] for start in ends])
