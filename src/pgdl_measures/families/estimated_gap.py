"""The gap itself, and not only its order. See docs/methods.md."""

from typing import Iterator, NamedTuple, Optional, Sequence

import numpy as np

from ..backends.outputs import TINY
from ..errors import NotApplicable
from ..estimation.edges import alignment_for
from ..estimation.stand_ins import crossed
from ..estimation.trial import PARENTS, SAMPLES, TOKENIZED, Trial, by_class, flat_trial, image_trial
from ..probe import Probe
from ..registry import measure

LIKE_SIZE = 4000  # a model of more examples than this is less and less like the learner
SOFT_WEIGHT, EXCUSED = 0.75, 0.1
SOFT_NEEDS = 200, 400  # examples, before it counts at all and before it counts in full
MOVED_SHARE = 0.1  # of the stand-ins, that may be in other classes than the training set has them
REPEATED = 0.2  # of a class, from which copies are taken to be no accident
FLOOR = 0.01  # added to a rate that is divided by, so that a tiny one cannot decide


@measure(signed=True)
def estimated_gap(probe: Probe, *, samples: int = SAMPLES) -> float:
    """Training accuracy less test accuracy, from the drop on stand-ins and a learner's."""
    return _gap(probe, samples, is_recentred=False)


@measure(signed=True)
def recentred_gap(probe: Probe, *, samples: int = SAMPLES) -> float:
    """`estimated_gap`, without the classes that a model favours on any stand-in for an image."""
    return _gap(probe, samples, is_recentred=len(probe.input_shape) == 3 and not probe.reads_words)


def _gap(probe: Probe, samples: int, is_recentred: bool) -> float:
    trial = trial_of(probe, samples)
    flaw = probe.share("copies", lambda: _copies(*probe.sample(PARENTS))) or trial.flaw(
        probe.count()
    )
    if flaw:
        raise NotApplicable(flaw)
    seen, fresh = probe.sample_logits(PARENTS), [probe.logits(x) for x, _ in trial.generations]
    if is_recentred:
        for bias in _biases(trial, [seen, *fresh]):
            raise NotApplicable(f"{bias}, which would mislead it. Use estimated_gap.")
        centre = seen.mean(axis=0, dtype=float)  # a masked class's logits would overflow float32
        fresh = [each - each.mean(axis=0, dtype=float) + centre for each in fresh]
    guesses = [each.argmax(axis=1) for each in (seen, *fresh)]
    return gap_from(accuracies_on(trial, guesses, probe.count()))


def _biases(trial: Trial, logits: Sequence[np.ndarray]) -> Iterator[str]:
    """What moves a mean logit, and is not the model's favour."""
    labels = [trial.labels, *(y for _, y in trial.generations)]
    own, *others = (np.bincount(y, minlength=trial.labels.max() + 1) / len(y) for y in labels)
    if any(np.abs(shares - own).sum() / 2 > MOVED_SHARE for shares in others):
        yield "the stand-ins hold the classes in other shares than the training set"
    if any(np.isclose(np.abs(each), -np.log(TINY), rtol=1e-6).any() for each in logits):
        yield "some probabilities round to 0 or 1"


def _copies(x: np.ndarray, y: np.ndarray) -> str:
    classes = [x[y == label] for label in np.unique(y)]
    copies = [len(rows) - len({row.tobytes() for row in rows}) for rows in classes]
    if all(count <= max(4, REPEATED * len(rows)) for count, rows in zip(copies, classes)):
        return ""
    return f"{sum(copies) / len(y):.0%} of the examples are copies of others. Give each once."


def trial_of(probe: Probe, samples: int = SAMPLES) -> Trial:
    if probe.reads_words:
        raise NotApplicable(TOKENIZED)

    def make() -> Trial:
        (x, y), rng = probe.sample(PARENTS), probe.rng("estimated_gap")
        if x.ndim == 4:
            probe.require_continuous()
            return image_trial(x, y, rng, samples, alignment_for(probe))
        return flat_trial(x, y, rng, samples, crossed)

    return probe.share(("trial", samples), make)


class Accuracies(NamedTuple):
    """All that the formula reads."""

    training: float
    stand_ins: float
    further_drop: float = 0.0  # from the first generation of stand-ins to the second
    learner_left_out: Optional[float] = None
    learner_stand_ins: Optional[float] = None
    learner_dislike: float = 0.0  # its drop from left-out examples to their stand-ins
    soft_left_out: Optional[float] = None
    soft_doubt: float = 0.0  # the mean chance, by their own account, that they are wrong
    chance_given_away: float = 0.0  # by the model's guesses on stand-ins, against the soft labels
    examples: int = 1


def accuracies_on(
    trial: Trial, guesses: Sequence[np.ndarray], examples: int, balanced: bool = False
) -> Accuracies:
    """`guesses` are a model's for the trial's parents, and then for each generation."""
    classes, sizes = np.unique(trial.labels, return_counts=True)
    shares = np.full(len(classes), 1 / len(classes)) if balanced else sizes / sizes.sum()
    first, last = trial.generations[0].labels, trial.generations[-1].labels
    # The last generation is set against its own parents alone.
    further_drop = by_class(guesses[1][: len(last)], first[: len(last)], classes)
    further_drop -= by_class(guesses[-1], last, classes)
    found = Accuracies(
        training=shares @ by_class(guesses[0], trial.labels, classes),
        stand_ins=shares @ by_class(guesses[1], first, classes),
        further_drop=shares @ (further_drop * np.isin(classes, last)),
        examples=examples,
    )
    if trial.learner:
        left_out, on_stand_ins, without_parents = np.dot(trial.learner, shares)
        found = found._replace(
            learner_left_out=left_out,
            learner_stand_ins=on_stand_ins,
            learner_dislike=left_out - without_parents,
        )
    if trial.soft_labels:
        # A stand-in's true class is unknown, so it counts for each by its soft label.
        chances = trial.soft_labels.chances
        likeliest, own = classes[chances.argmax(axis=1)], guesses[1][: len(chances)]
        lost = chances * ((likeliest[:, None] == classes) * 1.0 - (own[:, None] == classes))
        given_away = lost.sum(axis=0) @ (
            shares / chances.sum(axis=0) if balanced else np.full(len(classes), 1 / len(own))
        )
        found = found._replace(
            soft_left_out=shares @ trial.soft_labels.left_out,
            soft_doubt=1 - chances.max(axis=1).mean(),
            chance_given_away=given_away,
        )
    return found


def gap_from(found: Accuracies) -> float:
    """Training accuracy less the accuracy on fresh examples."""
    by_drop, by_soft_labels = accuracy_by_drop(found), accuracy_by_soft_labels(found)
    fresh = (
        by_drop
        if by_soft_labels is None
        else by_drop + soft_weight(found) * (by_soft_labels - by_drop)
    )
    return float(found.training - np.clip(fresh, 0, 1))


def accuracy_by_drop(found: Accuracies) -> float:
    """The drop on stand-ins, less the model's dislike of them, set right by the learner."""
    gap = found.training - found.stand_ins
    known, on_stand_ins = found.learner_left_out, found.learner_stand_ins
    if known is not None and on_stand_ins is not None:
        fit = np.clip(1 - (1 - found.training) / (1 - known + FLOOR), 0, 1)
        fit *= min(1, LIKE_SIZE / found.examples)
        dislike = found.further_drop
        if found.soft_left_out is not None:
            dislike += (1 - _seen(found)) * max(found.learner_dislike - dislike, 0)
        gap -= (1 - fit) * dislike
        if on_stand_ins < known:  # they are harder than fresh examples
            gap *= (1 - known + FLOOR) / (1 - on_stand_ins + FLOOR)
        else:  # memorization shows in them too, but only in those that the model gets right
            share = min(1, found.stand_ins / (on_stand_ins or 1))
            gap += fit * share * (on_stand_ins - known)
    return found.training - max(gap, 0)


def accuracy_by_soft_labels(found: Accuracies) -> Optional[float]:
    """The soft labels' known accuracy, less the chance that the model's other guesses give away."""
    if found.soft_left_out is None:
        return None
    ease = (1 - found.soft_left_out + FLOOR) / (found.soft_doubt + FLOOR)
    lost = found.chance_given_away * np.sqrt(min(ease, 1))  # more is lost on hard stand-ins
    lost -= EXCUSED * found.soft_doubt  # an equally good model also differs where it is unsure
    return float(min(found.training, found.soft_left_out - lost))


def soft_weight(found: Accuracies) -> float:
    """It is less if the learner has had few examples, or the model has had many more."""
    return float(np.interp(found.examples, SOFT_NEEDS, (0, SOFT_WEIGHT)) * _seen(found))


def _seen(found: Accuracies) -> float:
    """The share of the model's training set that the learner has seen."""
    return min(1, PARENTS / found.examples)
