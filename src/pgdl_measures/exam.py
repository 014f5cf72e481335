"""The stand-ins that a model is tried on, and all else of its estimate that needs no model."""

from typing import Any, Callable, Hashable, Iterator, List, NamedTuple, Optional, Sequence, Tuple

import numpy as np
from scipy import sparse

from .examples import most_examples
from .perturbations import Lazy, Rng
from .stand_ins import Crossing, blended
from .yardstick import Yardstick

SAMPLES = 7000
PARENTS, NEIGHBOURS = 2000, 10
FEWEST, FEWEST_PER_CLASS = 100, 6  # below which the estimate has been seen to fail
REPEATED = 0.2  # of a class, from which copies are taken to be no accident


class Generation(NamedTuple):
    inputs: Any  # in any form that can be sliced
    labels: np.ndarray


class Exam(NamedTuple):
    labels: np.ndarray  # of the parents, the training examples that the stand-ins are made from
    generations: List[Generation]
    doubts: List[str]
    # The yardstick's accuracy in each class, on left-out examples and on stand-ins.
    yardstick: Optional[Tuple[np.ndarray, np.ndarray]] = None
    wrong_labels: float = 0.0


def image_exam(x: np.ndarray, y: np.ndarray, rng: Rng, count: int) -> Exam:
    yardstick, half = Yardstick(x, y, standardised=False), _half(x, count)
    first = Generation(*blended(x, y, rng, count))
    start = _start(first.inputs, half)
    second = Generation(*blended(start, first.labels[:half], rng, half))
    return _with_yardstick(x, y, [first, second], yardstick, yardstick.guesses(start))


def flat_exam(
    parents: Any,
    y: np.ndarray,
    rng: Rng,
    count: int,
    cross: Callable[[Any, Crossing], Any],
    as_numbers: Callable[[Any], Any] = lambda x: x,
) -> Exam:
    """`cross` makes stand-ins in the parents' form, and `as_numbers` what the yardstick reads."""
    x, width = as_numbers(parents), int(np.prod(parents.shape[1:]))
    yardstick, half = Yardstick(x, y, standardised=True), _half(x, count)
    rows = np.resize(np.arange(len(y)), count)
    neighbours = yardstick.neighbours(NEIGHBOURS)[rows]
    first = Crossing(rows[:, None]).further(neighbours, width, rng)
    second = first.further(neighbours[:half], width, rng)
    generations = [Generation(cross(parents, c), y[c.sources[:, 0]]) for c in (first, second)]
    return judged_by(yardstick, x, Exam(y, generations, []), as_numbers)


def judged_by(yardstick: Yardstick, x: Any, exam: Exam, as_numbers: Callable[[Any], Any]) -> Exam:
    """The same stand-ins, with a yardstick that was fitted on `x`, the parents `as_numbers`."""
    inputs, half = exam.generations[0].inputs, len(exam.generations[-1].labels)
    start = Lazy((half,), lambda at: as_numbers(inputs[at.start : min(at.stop, half)]))
    return _with_yardstick(x, exam.labels, exam.generations, yardstick, yardstick.guesses(start))


def text_exam(contents: Sequence[Hashable], y: np.ndarray, stand_ins: Any) -> Exam:
    """Equal texts have equal `contents`."""
    weakness = (
        "on texts, the estimate has ranked models no better than training accuracy does, and "
        "has run high. Use a validation set to choose."
    )
    return Exam(y, [Generation(stand_ins, y)], [*_doubts(contents, y), weakness])


def contents_of(x: Any) -> List[int]:
    """A number for each row, which is the same for copies."""
    if sparse.issparse(x):
        return [hash((row.indices.tobytes(), row.data.tobytes())) for row in x.sorted_indices()]
    return [hash(row.tobytes()) for row in x]


def by_class(guesses: np.ndarray, y: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Each class's accuracy. One with too few examples to have stand-ins counts as all wrong."""
    size = classes.max() + 1
    right, sizes = np.bincount(y, guesses == y, size), np.bincount(y, minlength=size)
    return np.asarray(right[classes] / np.maximum(sizes[classes], 1))


def _with_yardstick(
    x: Any, y: np.ndarray, generations: List[Generation], yardstick: Yardstick, guesses: np.ndarray
) -> Exam:
    """`guesses` are the yardstick's for the first stand-ins."""
    classes, wrong_labels = np.unique(y), yardstick.wrong_labels()
    known = by_class(yardstick.guesses_left_out(), y, classes)
    on_stand_ins = by_class(guesses, generations[0].labels[: len(guesses)], classes)
    doubts = list(_doubts(contents_of(x), y))
    if wrong_labels:
        doubts.append(
            f"about {wrong_labels:.0%} of the labels seem to be wrong. The estimate is of the "
            "accuracy on right ones, and a test set that is labelled alike would show less."
        )
    return Exam(y, generations, doubts, (known, on_stand_ins), wrong_labels)


def _doubts(contents: Sequence[Hashable], y: np.ndarray) -> Iterator[str]:
    """What there is in the training set that could make the estimate mislead."""
    classes = [np.flatnonzero(y == label) for label in np.unique(y)]
    copies = [len(rows) - len({contents[row] for row in rows.tolist()}) for rows in classes]
    if any(count > max(4, REPEATED * len(rows)) for count, rows in zip(copies, classes)):
        yield (
            f"{sum(copies) / len(y):.0%} of the examples are copies of others. Unless new data "
            "will repeat them too, the estimate is far too high. If you oversampled, give each "
            "example once."
        )
    if len(y) < max(FEWEST, FEWEST_PER_CLASS * len(classes)):
        yield (
            f"{len(y)} examples of {len(classes)} classes are too few to make stand-ins from. The "
            "estimate may be much too low, and its interval does not hold."
        )


def _half(x: Any, count: int) -> int:
    """The size of the second generation."""
    return max(2, (count if sparse.issparse(x) else min(count, most_examples(x.shape[1:]))) // 2)


def _start(inputs: Any, count: int) -> np.ndarray:
    ends = range(0, min(count, len(inputs)), 64)
    return np.concatenate([inputs[start : min(start + 64, count)] for start in ends])
