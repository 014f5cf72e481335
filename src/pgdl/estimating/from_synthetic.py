"""A model's accuracy, from synthetic examples that are made of its training set."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pgdl.data.arrays import sampled_rows
from pgdl.data.dataset import Dataset, take
from pgdl.estimating.intervals import (
    SMALL_CLASS,
    Z,
    hidden_overfitting,
    image_half_widths,
    synthetic_half_widths,
)
from pgdl.estimating.result import SYNTHETIC, CannotTell, Estimate, MetricValue
from pgdl.metrics import ACCURACY, BALANCED, linearised
from pgdl.models.model import Model
from pgdl_measures import NotApplicable, Probe
from pgdl_measures.estimation.edges import edge_model
from pgdl_measures.estimation.kernel_ridge import best_regression
from pgdl_measures.estimation.synthetic import Alignment, shifts
from pgdl_measures.estimation.trial import PARENTS, Trial, judged_by
from pgdl_measures.families.estimated_gap import Accuracies, accuracies_on, gap_from, trial_of
from pgdl_measures.perturbations import Lazy
from pgdl_measures.probe import named_rng

# Past this gap, a model may read columns in a way that a weak reference model cannot follow.
MOST_GAP = 0.3
WEAK = 0.25  # of the way from the chance level to perfect accuracy
MOST_IDLE = 0.65  # of the columns
FOLDS_WOULD = "A scikit-learn object would be cross-validated."
WIDEST = 0.25  # of an interval for images
SHIFTED = 500  # images


def from_synthetic_examples(model: Model, leakage: float) -> Estimate:
    """Estimate both accuracies, as those on the training set less `estimated_gap`."""
    on_training, y = model.training_predictions
    probe = None if _has_own_form(model) else model.predicting_probe
    try:
        trial = trial_of(probe) if probe else _trial_in_form(model)
    except NotApplicable as reason:
        raise CannotTell(str(reason)) from None
    if flaw := trial.flaw():
        raise CannotTell(flaw)
    predict = (lambda x: probe.logits(x).argmax(axis=1)) if probe else model.predictions
    predictions = [on_training[: len(trial.labels)], *(predict(x) for x, _ in trial.generations)]
    count = probe.count() if probe else len(model.data)
    plain = accuracies_on(trial, predictions, count)
    balanced = accuracies_on(trial, predictions, count, balanced=True)

    hidden = 0.0
    if probe and len(probe.input_shape) == 3:
        _require_classes_kept(probe, trial, plain)
        below, above = image_half_widths(plain)
        hidden = hidden_overfitting(plain, _kept_under_shifts(probe, on_training == y))
        if below + above + hidden > WIDEST:
            raise CannotTell(
                "it is nearly invariant to shifts, as after augmentation or pretraining, so "
                "synthetic examples cannot show how much it overfits."
            )
    else:
        _require_realistic_rows(trial, plain, y)
        require_large_classes(count, len(set(y)))
        may_be_pretrained = trial.is_of_words and not model.counts_words
        below, above = synthetic_half_widths(plain, len(set(y)), may_be_pretrained)

    # The estimate lies midway between none of the hidden overfitting and all of it.
    below += hidden / 2 + leakage
    above += hidden / 2
    sizes = np.unique(y, return_counts=True)[1]
    noisier = np.sqrt(np.mean(sizes.mean() / sizes))  # since a rare class counts in full
    metrics = {}
    for metric, accuracies, widening in ((ACCURACY, plain, 1), (BALANCED, balanced, noisier)):
        training, _ = linearised(metric, on_training, y)
        value = float(np.clip(training - gap_from(accuracies) - hidden / 2, 0, 1))
        _, terms = linearised(metric, predictions[1], trial.generations[0].labels)
        metrics[metric] = MetricValue(value, below * widening, above * widening, terms)
    return Estimate(metrics, SYNTHETIC)


def require_large_classes(examples: int, classes: int) -> None:
    if examples < SMALL_CLASS * classes:
        reason = (
            f"{examples} examples of {classes} classes are too few to make synthetic ones from."
        )
        raise CannotTell(reason, FOLDS_WOULD)


def _require_realistic_rows(trial: Trial, accuracies: Accuracies, y: np.ndarray) -> None:
    if trial.idle_share > MOST_IDLE:
        reason = "most columns seem to be noise, which makes synthetic rows too easy."
        raise CannotTell(reason, FOLDS_WOULD)
    chance = np.bincount(y).max() / len(y)
    is_weak = (accuracies.reference_left_out or 0) < chance + WEAK * (1 - chance)
    if gap_from(accuracies) > MOST_GAP and is_weak and not trial.is_of_words:
        raise CannotTell(
            f"accuracy drops by over {100 * MOST_GAP:.0f} points on synthetic rows, so they may be "
            "unrealistic, as with columns of codes.",
            FOLDS_WOULD,
        )


def _has_own_form(model: Model) -> bool:
    """A table's rows may also be images or token ids, which only a network can tell."""
    if not (model.data.has_own_synthesis and model.takes_arrays):
        return model.data.has_own_synthesis
    is_from_texts = (
        model.prepared.function
        and not hasattr(model.given.inputs, "columns")
        and np.ndim(model.given.inputs[:1]) == 1
    )
    return bool(is_from_texts or not (model.probe.reads_words or len(model.probe.input_shape) == 3))


def _trial_in_form(model: Model) -> Trial:
    """The synthetic examples are made before any `preprocess`, and so are the same for every model.

    But the reference model must see what the model sees, or a column that it ignores would mislead.
    """
    data = model.data
    seed = model.seed
    numbers = model.class_numbers
    preprocess = model.prepared.function
    source = model.given if preprocess and data is model.prepared.data else data
    preprocess = preprocess if source is not data else None
    rows = sampled_rows(len(data), PARENTS, seed)
    columns = sorted(model.columns_read)
    y = np.array(numbers)[data.labels.codes[rows]]
    if _reads_prose(source, lambda x: model.predictions(preprocess(x) if preprocess else x), seed):
        raise NotApplicable(
            "sentences in a table have no synthetic examples. Give the texts on their own."
        )
    common = source.cached(
        "trial", (seed, numbers), lambda: source.trial(rows, y, named_rng(seed, "estimated_gap"))
    )

    def adapted() -> Trial:
        trial = _preprocessed(common, preprocess) if preprocess else common
        if trial.is_of_words or (source is data and len(columns) in (0, len(data.columns))):
            return trial
        encode: Any = data.features(rows, columns)
        x = encode(take(data.inputs, rows))
        return judged_by(
            best_regression(x, y, data.regression_kind), x, y, trial.generations, encode
        )

    return data.cached("model's trial", (seed, numbers, columns), adapted)


def _preprocessed(trial: Trial, preprocess: Callable[[Any], Any]) -> Trial:
    def done(x: Any) -> Any:
        return Lazy(x.shape, lambda at: preprocess(x[at])) if isinstance(x, Lazy) else preprocess(x)

    return trial._replace(
        generations=[g._replace(inputs=done(g.inputs)) for g in trial.generations]
    )


def _reads_prose(data: Dataset, predict: Callable[[Any], np.ndarray], seed: int) -> bool:
    """Whether the model's predictions depend on a table's columns of sentences."""
    if not data.prose_columns:
        return False
    rows = data.sample(256, seed)[0]
    swapped = rows.copy()
    for place in data.prose_columns:
        swapped.isetitem(place, rows.iloc[::-1, place].array)
    return bool(np.mean(predict(rows) != predict(swapped)) > 0.02)


def _require_classes_kept(probe: Probe, trial: Trial, accuracies: Accuracies) -> None:
    """Raise CannotTell if mixup spoils these images in a way that the estimate cannot allow for.

    It allows for what the reference model loses on pixels. That is too little if the pixels
    mislead, or if a model of edges with under half of its error loses more.
    """
    model = edge_model(probe)
    inputs, labels = trial.generations[0]
    hits = probe.share(
        "edge model's hits", lambda: model.predictions(inputs[:SHIFTED]) == labels[:SHIFTED]
    )
    drop = model.hits_left_out.mean() - hits.mean()
    noise = np.sqrt(sum(own.var() / len(own) for own in (model.hits_left_out, hits)))
    on_pixels = accuracies.reference_left_out or 0
    allowed_for = max(on_pixels - (accuracies.reference_synthetic or 0), 0)
    is_stronger = model.hits_left_out.mean() - on_pixels > (1 - on_pixels) / 2
    if model.alignment is Alignment.NONE or (is_stronger and drop > allowed_for + Z * noise):
        raise CannotTell(
            "the synthetic images, which are mixups of two of one class, often show no class at "
            "all, so the accuracy on them is too low."
        )


def _kept_under_shifts(probe: Probe, hits: np.ndarray) -> float:
    """Its hits on training images that are one diagonal step off, over its `hits` on the images."""
    x, y = probe.sample(SHIFTED)

    def diagonal() -> np.ndarray:
        corners = [images for way, images in shifts(x, 1).items() if all(way)]
        return np.stack([corners[row % 4][row] for row in range(len(x))])

    shifted = probe.logits(probe.share("shifted", diagonal))
    return float(np.sum(shifted.argmax(axis=1) == y) / max(hits[: len(y)].sum(), 1))
