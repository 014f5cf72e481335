"""The stand-ins that a model is tried on, and all else of its estimate that needs no model."""

from typing import Any, Callable, List, NamedTuple, Optional, Tuple, Type

import numpy as np

from ..examples import most_examples
from ..perturbations import Lazy, Rng
from .kernel_learner import KernelLearner, best_learner
from .stand_ins import Alignment, Crossing, blended

SAMPLES, PARENTS = 7000, 2000
NEIGHBOURS, NEAR_SHARE = 10, 0.1  # a donor is among so many of the nearest, or that share if more
SMOOTH_RIDGE = 0.5
FEWEST, FEWEST_PER_CLASS = 100, 6  # below which the estimate has been seen to fail
TOKENIZED = "texts that are tokenized have no stand-ins. Give the texts themselves."
NO_SIGNAL = (
    "a simple learner finds no signal in the data, so stand-ins cannot tell whether a model has "
    "found some."
)


class Generation(NamedTuple):
    inputs: Any  # in any form that can be sliced
    labels: np.ndarray


class SoftLabels(NamedTuple):
    """The kernel learner's belief in each stand-in's class. It is smoother if that is better."""

    left_out: np.ndarray  # its accuracy in each class
    chances: np.ndarray  # of each class, for the first stand-ins


class Trial(NamedTuple):
    labels: np.ndarray  # of the parents, the training examples that the stand-ins are made from
    generations: List[Generation]
    # The kernel learner's accuracy in each class: on left-out examples, on stand-ins, and on
    # stand-ins whose parents are left out.
    learner: Tuple[np.ndarray, np.ndarray, np.ndarray]
    soft_labels: Optional[SoftLabels] = None
    has_signal: bool = True  # whether the learner does better than guessing
    idle_share: float = 0.0  # of the columns, that the learner did best to leave out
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
    learner, half, classes = KernelLearner(x, y), _half(x[0].size, count), np.unique(y)
    first = Generation(*blended(x, y, rng, count, alignment))
    start = _start(first.inputs, half)
    second = Generation(*blended(start, first.labels[:half], rng, half, alignment))
    known = by_class(learner.guesses_left_out(), y, classes)
    on_stand_ins = by_class(learner.guesses(start), first.labels[:half], classes)
    return Trial(y, [first, second], (known, on_stand_ins, known))


def flat_trial(
    parents: Any,
    y: np.ndarray,
    rng: Rng,
    count: int,
    cross: Callable[[Any, Crossing], Any],
    as_numbers: Callable[[Any], Any] = lambda x: x,
    kind: Type[KernelLearner] = KernelLearner,
) -> Trial:
    """`cross` makes stand-ins in the parents' form, and `as_numbers` what the learner reads."""
    x, width = as_numbers(parents), int(np.prod(parents.shape[1:]))
    learner, rows = best_learner(x, y, kind), np.resize(np.arange(len(y)), count)
    neighbours = learner.neighbours(max(NEIGHBOURS, int(NEAR_SHARE * len(y))))[rows]
    first = Crossing(rows[:, None]).further(neighbours, width, rng)
    second = first.further(neighbours[: _half(kind.row_floats(x), count)], width, rng)
    generations = [Generation(cross(parents, c), y[c.sources[:, 0]]) for c in (first, second)]
    return judged_by(learner, x, y, generations, as_numbers)


def judged_by(
    learner: KernelLearner,
    x: Any,
    y: np.ndarray,
    generations: List[Generation],
    as_numbers: Callable[[Any], Any],
) -> Trial:
    """`x` is the parents `as_numbers`. Stand-ins take their parents in turn."""
    inputs, count, classes = generations[0].inputs, len(generations[-1].labels), np.unique(y)
    start = Lazy((count,), lambda at: as_numbers(inputs[at.start : min(at.stop, count)]))
    rows = np.resize(np.arange(len(y)), count)
    accuracies = (
        by_class(learner.guesses_left_out(), y, classes),
        by_class(learner.guesses(start), y[rows], classes),
        by_class(learner.guesses(start, without=rows), y[rows], classes),
    )
    best = smoothed_if_better(learner, x, y)
    soft = SoftLabels(by_class(best.guesses_left_out(), y, classes), best.chances(start))
    idle = float(np.mean(np.equal(learner.weighing.scales, 0)))
    return Trial(y, generations, accuracies, soft, best.finds_signal(), idle)


def smoothed_if_better(learner: KernelLearner, x: Any, y: np.ndarray) -> KernelLearner:
    smooth = type(learner)(x, y, learner.weighing, SMOOTH_RIDGE)
    return min(learner, smooth, key=lambda each: each.error)


def by_class(guesses: np.ndarray, y: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Each class's accuracy. One with too few examples to have stand-ins counts as all wrong."""
    return class_means(guesses == y, y, classes)


def class_means(values: np.ndarray, y: np.ndarray, classes: np.ndarray) -> np.ndarray:
    size = classes.max() + 1
    sums, sizes = np.bincount(y, values, size), np.bincount(y, minlength=size)
    return np.asarray(sums[classes] / np.maximum(sizes[classes], 1))


def _half(width: int, count: int) -> int:
    """The size of the second generation."""
    return max(2, min(count, most_examples((width,))) // 2)


def _start(inputs: Any, count: int) -> np.ndarray:
    ends = range(0, min(count, len(inputs)), 64)
    return np.concatenate([inputs[start : min(start + 64, count)] for start in ends])
