"""The generalization gap itself, and not only its order. See docs/methods.md."""

from typing import Iterator, NamedTuple, Optional, Sequence

import numpy as np

from ..backends.outputs import TINY
from ..errors import NotApplicable
from ..estimation.edges import alignment_for
from ..estimation.synthetic import crossed
from ..estimation.trial import PARENTS, SAMPLES, TOKENIZED, Trial, by_class, flat_trial, image_trial
from ..probe import Probe
from ..registry import measure

LIKE_SIZE = 4000  # a model of more examples than this is less and less like the reference model
SOFT_WEIGHT = 0.75  # the most that the estimate from soft labels counts
EXCUSED = 0.1  # of the reference model's own uncertainty
SOFT_NEEDS = 200, 400  # examples, before it counts at all and before it counts in full
MOVED_SHARE = (
    0.1  # of the synthetic examples, that may be in other classes than the training set has them
)
REPEATED = 0.2  # of a class, from which copies are taken to be no accident
FLOOR = 0.01  # added to a rate that is divided by, so that a tiny one cannot decide


@measure(signed=True)
def estimated_gap(probe: Probe, *, samples: int = SAMPLES) -> float:
    """Estimate the generalization gap itself, from the drop in accuracy on synthetic examples.

    A reference model, whose leave-one-out accuracy is known, corrects for their distribution shift.
    Use the value to rank models. `pgdl.estimate` checks whether it also holds as an accuracy.

    Parameters
    ----------
    samples : int
        The number of synthetic examples.

    Returns
    -------
    float
        A larger value predicts a larger generalization gap.

    References
    ----------
    This project; see docs/methods.md.

    Examples
    --------
    >>> task = pgdl.load_task("sample_data/input_data/fashion_vgg")
    >>> table = pgdl.evaluate(task.models["model_6"], task.data, "estimated_gap(samples=1000)")
    >>> print(f"{table.iloc[0, 0]:.3g}")
    0.285
    """
    return _gap(probe, samples, is_recentred=False)


@measure(signed=True)
def recentred_gap(probe: Probe, *, samples: int = SAMPLES) -> float:
    """Compute `estimated_gap` after removing the model's class bias on synthetic images.

    Each class's mean logit on them is set to its mean on the training set.

    Parameters
    ----------
    samples : int
        The number of synthetic examples.

    Returns
    -------
    float
        A larger value predicts a larger generalization gap.

    References
    ----------
    This project; see docs/methods.md.

    Examples
    --------
    >>> task = pgdl.load_task("sample_data/input_data/fashion_vgg")
    >>> table = pgdl.evaluate(task.models["model_6"], task.data, "recentred_gap(samples=1000)")
    >>> print(f"{table.iloc[0, 0]:.3g}")
    0.287
    """
    return _gap(probe, samples, is_recentred=len(probe.input_shape) == 3 and not probe.reads_words)


def _gap(probe: Probe, samples: int, is_recentred: bool) -> float:
    trial = trial_of(probe, samples)
    flaw = probe.share("copies", lambda: _copies(*probe.sample(PARENTS))) or trial.flaw(
        probe.count()
    )
    if flaw:
        raise NotApplicable(flaw)
    seen = probe.sample_logits(PARENTS)
    fresh = [probe.logits(x) for x, _ in trial.generations]
    if is_recentred:
        for bias in _biases(trial, [seen, *fresh]):
            raise NotApplicable(f"{bias}, which would mislead it. Use estimated_gap.")
        centre = seen.mean(axis=0, dtype=float)  # a masked class's logits would overflow float32
        fresh = [logits - logits.mean(axis=0, dtype=float) + centre for logits in fresh]
    predictions = [logits.argmax(axis=1) for logits in (seen, *fresh)]
    return gap_from(accuracies_on(trial, predictions, probe.count()))


def _biases(trial: Trial, logits: Sequence[np.ndarray]) -> Iterator[str]:
    """Yield the causes, other than the model's own bias, that would move a mean logit."""
    labels = [trial.labels, *(y for _, y in trial.generations)]
    own, *others = (np.bincount(y, minlength=trial.labels.max() + 1) / len(y) for y in labels)
    if any(np.abs(shares - own).sum() / 2 > MOVED_SHARE for shares in others):
        yield "the synthetic examples hold the classes in other shares than the training set"
    if any(np.isclose(np.abs(scores), -np.log(TINY), rtol=1e-6).any() for scores in logits):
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
        x, y = probe.sample(PARENTS)
        rng = probe.rng("estimated_gap")
        if x.ndim == 4:
            probe.require_continuous()
            return image_trial(x, y, rng, samples, alignment_for(probe))
        return flat_trial(x, y, rng, samples, crossed)

    return probe.share(("trial", samples), make)


class Accuracies(NamedTuple):
    """All that the formula reads."""

    training: float
    synthetic: float
    further_drop: float = 0.0  # from the first generation of synthetic examples to the second
    reference_left_out: Optional[float] = None
    reference_synthetic: Optional[float] = None
    reference_shift_loss: float = 0.0  # its drop from left-out examples to their synthetic examples
    soft_left_out: Optional[float] = None
    soft_doubt: float = 0.0  # the soft labels' mean probability of being wrong
    probability_lost: float = 0.0  # by the model's predictions, against the soft labels' best
    examples: int = 1


def accuracies_on(
    trial: Trial, predictions: Sequence[np.ndarray], examples: int, balanced: bool = False
) -> Accuracies:
    """`predictions` are a model's for the trial's parents, and then for each generation."""
    classes, sizes = np.unique(trial.labels, return_counts=True)
    shares = np.full(len(classes), 1 / len(classes)) if balanced else sizes / sizes.sum()
    first = trial.generations[0].labels
    last = trial.generations[-1].labels
    # The last generation is set against its own parents alone.
    further_drop = by_class(predictions[1][: len(last)], first[: len(last)], classes)
    further_drop -= by_class(predictions[-1], last, classes)
    accuracies = Accuracies(
        training=shares @ by_class(predictions[0], trial.labels, classes),
        synthetic=shares @ by_class(predictions[1], first, classes),
        further_drop=shares @ (further_drop * np.isin(classes, last)),
        examples=examples,
    )
    if trial.reference:
        left_out, on_synthetic, without_parents = np.dot(trial.reference, shares)
        accuracies = accuracies._replace(
            reference_left_out=left_out,
            reference_synthetic=on_synthetic,
            reference_shift_loss=left_out - without_parents,
        )
    if trial.soft_labels:
        # A synthetic example's true class is unknown, so it counts for each by its soft label.
        probabilities = trial.soft_labels.probabilities
        likeliest = classes[probabilities.argmax(axis=1)]
        own = predictions[1][: len(probabilities)]
        lost = probabilities * ((likeliest[:, None] == classes) * 1.0 - (own[:, None] == classes))
        given_away = lost.sum(axis=0) @ (
            shares / probabilities.sum(axis=0) if balanced else np.full(len(classes), 1 / len(own))
        )
        accuracies = accuracies._replace(
            soft_left_out=shares @ trial.soft_labels.left_out,
            soft_doubt=1 - probabilities.max(axis=1).mean(),
            probability_lost=given_away,
        )
    return accuracies


def gap_from(accuracies: Accuracies) -> float:
    """Return the training accuracy less the estimated accuracy on fresh examples."""
    by_drop = accuracy_by_drop(accuracies)
    by_soft_labels = accuracy_by_soft_labels(accuracies)
    fresh = (
        by_drop
        if by_soft_labels is None
        else by_drop + soft_weight(accuracies) * (by_soft_labels - by_drop)
    )
    return float(accuracies.training - np.clip(fresh, 0, 1))


def accuracy_by_drop(accuracies: Accuracies) -> float:
    """Estimate the accuracy from the drop on synthetic examples, less its distribution shift."""
    gap = accuracies.training - accuracies.synthetic
    left_out = accuracies.reference_left_out
    on_synthetic = accuracies.reference_synthetic
    if left_out is not None and on_synthetic is not None:
        # How like the reference model it is, in fitting every training example.
        fit = np.clip(1 - (1 - accuracies.training) / (1 - left_out + FLOOR), 0, 1)
        fit *= min(1, LIKE_SIZE / accuracies.examples)
        shift_loss = accuracies.further_drop
        if accuracies.soft_left_out is not None:
            excess = max(accuracies.reference_shift_loss - shift_loss, 0)
            shift_loss += (1 - _seen(accuracies)) * excess
        gap -= (1 - fit) * shift_loss
        if on_synthetic < left_out:  # they are harder than fresh examples
            gap *= (1 - left_out + FLOOR) / (1 - on_synthetic + FLOOR)
        elif left_out >= on_synthetic / 2:  # memorization shows in them too
            gap += fit * (on_synthetic - left_out)
        else:  # it accounts for most hits, so the whole of it could be more than the model has
            gap += fit * (on_synthetic - left_out) * min(1, accuracies.synthetic / on_synthetic)
    return accuracies.training - max(gap, 0)


def accuracy_by_soft_labels(accuracies: Accuracies) -> Optional[float]:
    """Estimate it as the soft labels' accuracy, less the probability that the model loses."""
    if accuracies.soft_left_out is None:
        return None
    ease = (1 - accuracies.soft_left_out + FLOOR) / (accuracies.soft_doubt + FLOOR)
    lost = accuracies.probability_lost * np.sqrt(min(ease, 1))  # more is lost on hard examples
    lost -= EXCUSED * accuracies.soft_doubt  # an equally good model also differs where unsure
    return float(min(accuracies.training, accuracies.soft_left_out - lost))


def soft_weight(accuracies: Accuracies) -> float:
    """Return the soft labels' weight, which is less for a very small or a large training set."""
    return float(np.interp(accuracies.examples, SOFT_NEEDS, (0, SOFT_WEIGHT)) * _seen(accuracies))


def _seen(accuracies: Accuracies) -> float:
    """The share of the model's training set that the reference model has seen."""
    return min(1, PARENTS / accuracies.examples)
