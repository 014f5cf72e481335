"""The gap itself, and not only its order. See docs/estimated-gap.md."""

import warnings
from typing import NamedTuple, Optional, Sequence

import numpy as np

from ..exam import PARENTS, SAMPLES, Exam, by_class, contents_of, flat_exam, image_exam, text_exam
from ..probe import Probe
from ..registry import measure
from ..stand_ins import crossed, without_own_words

LIKE_SIZE = 4000  # a model of more examples than this is less and less like the yardstick
FLOOR = 0.01  # added to a rate that is divided by, so that a tiny one cannot decide


@measure(signed=True)
def estimated_gap(probe: Probe, *, samples: int = SAMPLES) -> float:
    """Training accuracy less test accuracy, from the drop on stand-ins and a yardstick's."""
    exam = exam_of(probe, samples)
    for doubt in exam.doubts:
        warnings.warn(doubt, stacklevel=1)
    logits = [probe.sample_logits(PARENTS), *(probe.logits(x) for x, _ in exam.generations)]
    return gap_from(accuracies_on(exam, [each.argmax(axis=1) for each in logits], probe.count()))


def exam_of(probe: Probe, samples: int = SAMPLES) -> Exam:
    def make() -> Exam:
        (x, y), rng = probe.sample(PARENTS), probe.rng("estimated_gap")
        if probe.reads_words:
            return text_exam(contents_of(x), y, without_own_words(x, y))
        if x.ndim == 4:
            probe.require_continuous()
            return image_exam(x, y, rng, samples)
        return flat_exam(x, y, rng, samples, crossed)

    return probe.share(("exam", samples, probe.reads_words), make)


class Accuracies(NamedTuple):
    """All that the formula reads."""

    training: float
    stand_ins: float
    further_drop: float = 0.0  # from the first generation of stand-ins to the second
    yardstick_left_out: Optional[float] = None
    yardstick_stand_ins: Optional[float] = None
    wrong_labels: float = 0.0
    examples: int = 1
    classes: int = 2


def accuracies_on(
    exam: Exam, guesses: Sequence[np.ndarray], examples: int, balanced: bool = False
) -> Accuracies:
    """`guesses` are a model's for the exam's parents, and then for each generation."""
    classes, sizes = np.unique(exam.labels, return_counts=True)
    shares = np.full(len(classes), 1 / len(classes)) if balanced else sizes / sizes.sum()
    first, last = exam.generations[0].labels, exam.generations[-1].labels
    # The last generation is set against its own parents alone.
    further_drop = by_class(guesses[1][: len(last)], first[: len(last)], classes)
    further_drop -= by_class(guesses[-1], last, classes)
    left_out, on_stand_ins = np.dot(exam.yardstick, shares) if exam.yardstick else (None, None)
    return Accuracies(
        training=shares @ by_class(guesses[0], exam.labels, classes),
        stand_ins=shares @ by_class(guesses[1], first, classes),
        further_drop=shares @ (further_drop * np.isin(classes, last)),
        yardstick_left_out=left_out,
        yardstick_stand_ins=on_stand_ins,
        wrong_labels=exam.wrong_labels,
        examples=examples,
        classes=len(classes),
    )


def gap_from(found: Accuracies) -> float:
    gap = found.training - found.stand_ins
    known, on_stand_ins = found.yardstick_left_out, found.yardstick_stand_ins
    if known is not None and on_stand_ins is not None:
        fit = np.clip(1 - (1 - found.training) / (1 - known + FLOOR), 0, 1)
        fit *= min(1, LIKE_SIZE / found.examples)
        gap -= (1 - fit) * found.further_drop
        if on_stand_ins < known:  # they are harder than fresh examples
            gap *= (1 - known + FLOOR) / (1 - on_stand_ins + FLOOR)
        else:  # some memory survives in them
            gap += fit * (on_stand_ins - known)
    lucky = found.wrong_labels / max(1, found.classes - 1)  # a wrong guess meets a wrong label
    fresh = (found.training - max(gap, 0) - lucky) / (1 - found.wrong_labels - lucky)
    return float(found.training - np.clip(fresh, 0, 1))
