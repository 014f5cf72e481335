"""Accuracy, precision, recall and F1 as functions of a confusion table, for audits and folds."""

from typing import NamedTuple

import numpy as np

NAMES = ("accuracy", "balanced_accuracy", "precision", "recall", "f1")
# The weight of a class's true size in a metric's divisor. The rest is that of its predictions.
_WEIGHT_OF_TRUTH = {"precision": 0, "f1": 0.5}


class Metric(NamedTuple):
    name: str = "accuracy"
    positive: int | None = None  # without one, it is the macro average over the classes

    @property
    def weight_of_truth(self) -> float:
        return _WEIGHT_OF_TRUTH.get(self.name, 1)

    def shown_with(self) -> list["Metric"]:
        """Return the metrics of a table that is ordered by this one."""
        own = [self] if self.positive is None else [self._replace(name=n) for n in NAMES[2:]]
        return list(dict.fromkeys([ACCURACY, BALANCED, *own]))


ACCURACY = Metric()
BALANCED = Metric("balanced_accuracy")


class Confusion(NamedTuple):
    """The diagonal and the margins of each model's confusion table, as shares of all the rows.

    Each array is (models, classes).
    """

    right: np.ndarray
    predicted: np.ndarray
    true: np.ndarray

    @classmethod
    def of(cls, predictions: np.ndarray, masses: np.ndarray, weights: np.ndarray) -> "Confusion":
        """Tabulate (models, rows) predictions, where -1 is no class.

        `masses` is each row's weight in each true class, and `weights` is its whole weight.
        """
        count, classes = masses.shape
        padded = np.pad(masses, [(0, 0), (1, 0)])
        places = predictions.astype(int) + 1
        right = [np.bincount(own, padded[np.arange(count), own], classes + 1) for own in places]
        predicted = [np.bincount(own, weights, classes + 1) for own in places]
        true = np.tile(masses.sum(axis=0), (len(places), 1))
        return cls(np.array(right, float)[:, 1:], np.array(predicted, float)[:, 1:], true)

    def plus(self, other: "Confusion", factor: float = 1) -> "Confusion":
        return Confusion(*(own + factor * more for own, more in zip(self, other, strict=True)))

    def divisors(self, metric: Metric) -> np.ndarray:
        weight = metric.weight_of_truth
        return np.asarray(weight * self.true + (1 - weight) * self.predicted)

    def by_class(self, metric: Metric) -> np.ndarray:
        """Return each class's precision, recall or F1, which is 0 where it would be 0/0."""
        divisors = self.divisors(metric)
        return np.asarray(self.right / np.where(divisors > 1e-12, divisors, np.inf))

    def averaged_over(self, metric: Metric, is_present: np.ndarray) -> np.ndarray:
        """Mark the classes that count for each model, given those that occur among the labels.

        As in scikit-learn, a macro average also takes in those that the model predicts.
        """
        if metric.positive is not None:
            is_present = np.arange(len(is_present)) == metric.positive
        elif metric != BALANCED:
            is_present = is_present | (self.predicted > 0)
        return np.broadcast_to(is_present, self.right.shape)


class Tangent(NamedTuple):
    """Each model's metric, and its slopes in the shares that are `right` and `true`."""

    value: np.ndarray
    in_right: np.ndarray
    in_true: np.ndarray

    @classmethod
    def of(cls, metric: Metric, table: Confusion, is_present: np.ndarray) -> "Tangent":
        if metric == ACCURACY:
            return cls(table.right.sum(axis=1), np.ones_like(table.right), 0 * table.right)
        counts = table.averaged_over(metric, is_present)
        divisors = table.divisors(metric)
        weights = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        in_right = weights / np.where(divisors > 1e-12, divisors, np.inf)
        in_true = -metric.weight_of_truth * in_right * table.by_class(metric)
        return cls((in_right * table.right).sum(axis=1), in_right, in_true)

    def worth(self, predictions: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        """Return (rows, models): what each row adds, if its class has these probabilities."""
        own = np.take_along_axis(probabilities, predictions.T, 1) * (predictions.T >= 0)
        slopes = np.take_along_axis(self.in_right, predictions, 1).T
        return np.asarray(own * slopes + probabilities @ self.in_true.T)

    def extremes(self, predictions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the least and the most that each row could add."""
        if_right = np.take_along_axis(self.in_right + self.in_true, predictions, 1).T
        if_right = np.where(predictions.T >= 0, if_right, self.in_true[:, 0])
        return np.minimum(if_right, self.in_true.min(1)), np.maximum(if_right, self.in_true.max(1))


def linearised(
    metric: Metric, predictions: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None
) -> tuple[float, np.ndarray]:
    """Return one model's metric, and each row's term in its sampling error, by the delta method.

    The squares of the terms sum to the variance. A prediction of -1 is no class.
    """
    weights = np.ones(len(labels)) if weights is None else weights
    classes = 1 + max(labels.max(), predictions.max(), metric.positive or 0)
    is_right = predictions == labels
    is_class = predictions >= 0
    sums = [
        np.bincount(labels, weights * is_right, classes),
        np.bincount(predictions[is_class], weights[is_class], classes),
        np.bincount(labels, weights, classes),
    ]
    table = Confusion(*np.array(sums)[:, None])
    (value,), (in_right,), (in_true,) = Tangent.of(metric, table, table.true[0] > 0)
    in_predicted = (metric.weight_of_truth - 1) * in_right * table.by_class(metric)[0]
    influence = in_right[labels] * is_right + in_true[labels] + in_predicted[predictions] * is_class
    total = weights.sum() if metric == ACCURACY else 1  # the others are ratios already
    terms = (influence - np.average(influence, weights=weights)) * weights
    return float(value / total), terms / total
