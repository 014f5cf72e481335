"""An audit's 90% intervals: a Bayesian bootstrap for means, and Jeffreys's for a single class."""

from typing import NamedTuple

import numpy as np

from pgdl.metrics import Confusion, Metric

DRAWS = 2000
MOST_TERMS = 400  # beyond which sums of terms have the same spread as the terms have
IMAGINED = 100  # labels unlike any so far, which the bootstrap also draws from
IMAGINED_WEIGHT = 0.75  # of all of those together, in labels
JEFFREYS = 0.5  # the prior's count of each outcome


class Residuals(NamedTuple):
    """The surrogate model's weighted errors in a metric's linearisation."""

    terms: np.ndarray  # (3, rows, models): skipped rows at their least, as found, at their most
    imagined: np.ndarray  # (IMAGINED, models)


class Stratum(NamedTuple):
    """For each model, the unlabelled rows that it gives some class, or those that it does not."""

    share: np.ndarray  # of all the rows
    members: np.ndarray  # the estimated share that are in the stratum and of that class
    fewest: np.ndarray  # the same if no skipped row is of that class
    most: np.ndarray  # and if every one is
    labels: np.ndarray  # the effective number of labels in the stratum


def bootstrap(residuals: Residuals, seed: int) -> np.ndarray:
    """Draw how far the mean of each set of terms is off: without the imagined ones, and with them.

    Returns (2, 3, draws, models).
    """
    terms, imagined = residuals
    sets, count, models = terms.shape
    if not count:
        return np.zeros((2, sets, DRAWS, models))
    rng = np.random.RandomState([seed, 1])
    means = terms.mean(axis=1, keepdims=True)
    groups = np.add.reduceat(terms - means, np.arange(0, count, -(-count // MOST_TERMS)), axis=1)
    real = rng.exponential(size=(DRAWS, groups.shape[1]))
    unreal = rng.gamma(IMAGINED_WEIGHT / IMAGINED, size=(DRAWS, IMAGINED))
    total = count * real.mean(axis=1, keepdims=True)
    drawn = real @ groups
    surprised = (drawn + unreal @ (imagined - means)) / (total + unreal.sum(axis=1, keepdims=True))
    return np.array([drawn / total, surprised])


def effective_size(weights: np.ndarray) -> np.ndarray:
    """Return Kish's effective sample size for each row of weights."""
    return np.asarray(weights.sum(axis=1) ** 2 / np.maximum(np.square(weights).sum(axis=1), 1e-300))


def of_one_class(
    metric: Metric, labelled: Confusion, predicted: Stratum, missed: Stratum, size: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return each model's interval, from a beta-binomial count of the class in each stratum.

    The labels are effective ones, as Korn & Graubard (1998) use for a weighted sample. `size` is
    the number of rows in the pool, or 0 for an endless stream.
    """
    rng = np.random.RandomState([seed, 2])

    def draws(stratum: Stratum, members: np.ndarray) -> np.ndarray:
        rate = np.clip(members / np.maximum(stratum.share, 1e-300), 0, 1)
        counts = stratum.labels * rate + JEFFREYS, stratum.labels * (1 - rate) + JEFFREYS
        rates = rng.beta(*counts, size=(DRAWS, len(rate)))
        if size:  # a few rows need not show the rate that they were drawn with
            rows = np.maximum(np.round(stratum.share * size), 1).astype(int)
            rates = rng.binomial(rows, rates) / rows
        return np.asarray(stratum.share * rates)

    def quantile(hits: np.ndarray, misses: np.ndarray, level: float) -> np.ndarray:
        right = draws(predicted, hits)
        rest = Confusion(right, predicted.share, right + draws(missed, misses))
        return np.asarray(np.quantile(labelled.plus(rest).by_class(metric), level, axis=0))

    return quantile(predicted.fewest, missed.most, 0.05), quantile(
        predicted.most, missed.fewest, 0.95
    )
