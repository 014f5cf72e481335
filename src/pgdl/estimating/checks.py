"""The assumptions of an estimate, as far as the data can show them to fail."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from pgdl.data.arrays import sampled_rows
from pgdl.data.dataset import Dataset, take
from pgdl_measures.estimation.kernel_ridge import (
    CHOSEN_ON,
    MOST_CODES,
    KernelRidge,
    best_regression,
)

SEARCHED = 20_000  # rows, among which neighbours are sought
SEARCHED_IMAGES = 4000
TRIED = 1500  # rows, whose neighbours are sought
CHUNK = 500  # rows
MOST_NEIGHBOURS = 30  # of a row's nearest classmates
LEAP = 7.0  # the step to the next neighbour, over the usual step
LEAST_LEAP = 1.5  # the ratio of those two neighbours' distances
LEAKAGE = 0.02  # of a simple model's accuracy, from which a leak matters
SLIGHT = 0.04  # and up to which the interval can take it in
SAME = 0.01  # a distance, in standard deviations
IN_LINE = 0.08  # of the rows, from which that is no luck
BLOCKS = 20
NOISY_CLASS = 20  # examples, below which a class counts less than the others
WIDEST_TABLE = 200  # columns, for the checks that look at each
COMPARED = 400  # examples of each of two sets
TOLD_APART = 0.65  # the accuracy of a classifier two-sample test, from which the two sets differ
SHARES_APART = 0.06  # the total variation between their classes' shares, from which they do


class Dependence(NamedTuple):
    reason: str
    groups: Any  # a function that gives each row a code, shared by dependent rows; or None
    gain: float = 1.0  # of a nearest neighbour's accuracy


def dependence_in(data: Dataset, seed: int) -> Dependence | None:
    """Find dependent rows, as from copies, subjects, time order or oversampling.

    Among independent rows the distance to each next neighbour grows smoothly. Near-duplicates lie
    before a leap in it, and matter if they make a nearest neighbour more accurate.
    """
    return data.cached("dependence", seed, lambda: _dependence(data, seed))


def _dependence(data: Dataset, seed: int) -> Dependence | None:
    size = SEARCHED if data.has_own_synthesis else SEARCHED_IMAGES
    rows = np.sort(sampled_rows(len(data), size, seed))
    if len(rows) < 40 or not (encode := data.features(rows)):
        return None
    x = _points(encode(take(data.inputs, rows)))
    y = data.labels.codes[rows]
    tried = sampled_rows(len(y), TRIED, seed)
    distances = _distances(x, tried)
    if not sparse.issparse(x) and _share_in_line(x, tried, distances) > IN_LINE:
        return Dependence("many rows lie between two others, as after oversampling by SMOTE.", None)

    is_coarse = _is_coarse(x)

    def near_duplicates(distances: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return distances < SAME if is_coarse else _near_duplicates(distances, y, rows)

    def families() -> np.ndarray:
        parts = np.array_split(np.arange(len(y)), 1 + len(y) // CHUNK)
        graph = sparse.vstack(
            [sparse.csr_matrix(near_duplicates(_distances(x, p), p)) for p in parts]
        )
        groups = len(y) + np.arange(len(data))
        groups[rows] = connected_components(graph, directed=False)[1]
        return np.unique(groups, return_inverse=True)[1]

    nearest = distances.argmin(axis=1)
    is_next = (np.abs(nearest - tried) <= 3) & (not data.is_numbered)
    is_ordered = is_next.mean() > max(0.2, 4 * np.mean(6 / np.bincount(y)[y]))
    in_spell = np.abs(tried[:, None] - np.arange(len(y))) <= len(y) / BLOCKS / 2
    is_near_duplicate = in_spell if is_ordered else near_duplicates(distances, tried)
    strangers = np.where(is_near_duplicate, np.inf, distances).argmin(axis=1)
    gains = 1.0 * (y[nearest] == y[tried]) - (y[strangers] == y[tried])
    means = (mean_and_error(gains, weights) for weights in weightings(y[tried]))
    gain = max((mean for mean, error in means if mean > 3 * error), default=0)
    if gain <= LEAKAGE:
        return None
    if is_ordered:
        reason = "neighbouring rows are alike, as in time order or with several for each subject."
        return Dependence(reason, lambda: np.arange(len(data)) * BLOCKS // len(data))
    if _repeat_by_chance(x, y, seed):
        return None
    reason = (
        f"{is_near_duplicate.any(axis=1).mean():.0%} of the rows have copies or near "
        "copies, as from oversampling or several rows for each subject."
    )
    return Dependence(reason, families, gain)


def weightings(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return equal weights for the rows, and weights by which the classes count equally.

    A fault in a rare class hardly moves accuracy, but decides the other metrics.
    """
    return np.ones(len(y)), 1 / np.maximum(np.bincount(y), NOISY_CLASS)[y]


def mean_and_error(
    values: np.ndarray, weights: np.ndarray, groups: np.ndarray | None = None
) -> tuple[float, float]:
    """Return a weighted mean and its standard error, in which the rows of a group go together."""
    mean = float(np.average(values, weights=weights))
    terms = (values - mean) * weights / weights.sum()
    return mean, float(np.linalg.norm(terms if groups is None else np.bincount(groups, terms)))


def _points(x: Any) -> Any:
    from sklearn.preprocessing import normalize

    if sparse.issparse(x):
        return normalize(x.astype(np.float32))
    spread = x.std(axis=0, dtype=np.float64)
    return np.float32((x - x.mean(axis=0)) / np.where(spread > 1e-20, spread, np.inf))


def _is_coarse(x: Any) -> bool:
    """Whether it is mostly a few categories, whose cells make leaps of their own."""
    return x.shape[1] <= MOST_NEIGHBOURS and _is_categorical(x)


def _is_categorical(x: Any) -> bool:
    if sparse.issparse(x) or x.shape[1] > WIDEST_TABLE:
        return False
    return sum(len(np.unique(column)) > MOST_CODES for column in x.T) < 3


def _repeat_by_chance(x: Any, y: np.ndarray, seed: int) -> bool:
    """Whether independent rows with the same distribution would have as many copies.

    Such rows are made as in synthpop (Nowok et al., 2016): each column is shuffled among the rows
    that a decision tree on the class and the earlier columns cannot tell apart.
    """
    from scipy.stats import norm
    from sklearn.tree import DecisionTreeRegressor

    if not _is_categorical(x):
        return False
    rng = np.random.RandomState(seed)
    real = np.column_stack([y, np.round(x / SAME)])
    synthetic = real.copy()
    for at in range(1, real.shape[1]):
        tree = DecisionTreeRegressor(min_samples_leaf=MOST_NEIGHBOURS // 2, random_state=seed)
        leaves = tree.fit(real[:, :at], real[:, at]).apply(real[:, :at])
        donors = np.argsort(leaves, kind="stable")
        wanted = tree.apply(synthetic[:, :at])
        first, last = (np.searchsorted(leaves[donors], wanted, side) for side in ("left", "right"))
        synthetic[:, at] = real[donors[rng.randint(first, last)], at]
    counts = [pd.DataFrame(rows).value_counts().groupby(level=0) for rows in (real, synthetic)]
    # Class by class, since oversampling copies a small one. The number of distinct rows varies by
    # about the root of the number that come once.
    shortfall = counts[1].size() - counts[0].size()
    noise = np.sqrt(1 + sum(own.agg(lambda copies: (copies == 1).sum()) for own in counts))
    has_copies = counts[0].max().max() > 1
    return bool(has_copies and (shortfall <= norm.isf(0.1 / len(noise)) * noise).all())


def _distances(x: Any, rows: np.ndarray) -> np.ndarray:
    from sklearn.metrics.pairwise import euclidean_distances

    distances = euclidean_distances(x[rows], x)
    distances[np.arange(len(rows)), rows] = np.inf
    return np.asarray(distances)


def _near_duplicates(distances: np.ndarray, y: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """For each of these rows, which others lie before a leap among its classmates."""
    radius = np.full(len(rows), -1.0)
    for label in np.unique(y[rows]):
        own = y[rows] == label
        ranks = np.arange(1, min(MOST_NEIGHBOURS, np.sum(y == label) * 2 // 3))
        if len(ranks) > 3:
            near = np.sort(distances[own][:, y == label])[:, : len(ranks) + 1] + SAME
            # By luck alone, these are exponential, with the inverse of the dimension as their mean.
            steps = ranks * np.diff(np.log(near))
            usual = np.maximum(np.median(steps, axis=1), np.median(steps))[:, None] / np.log(2)
            is_leap = (steps > LEAP * usual) & (near[:, 1:] > LEAST_LEAP * near[:, :-1])
            is_leap &= ranks <= max(6, np.sum(y == label) // 10)  # more are a kind, and no family
            radius[own] = np.where(is_leap, near[:, :-1], -1).max(axis=1)
    return np.asarray(distances <= radius[:, None])


def _share_in_line(x: np.ndarray, rows: np.ndarray, distances: np.ndarray) -> float:
    """Of the rows that lie on one line with two neighbours, across three or more columns."""
    rows = rows[:CHUNK]
    nearest = np.argsort(distances[:CHUNK])[:, :MOST_NEIGHBOURS]
    ways = np.float64(x[:, :WIDEST_TABLE][nearest] - x[rows, None, :WIDEST_TABLE])
    ways /= np.linalg.norm(ways, axis=2, keepdims=True) + 1e-12
    cosines = np.abs(np.einsum("rc,rnc->rn", ways[:, 0], ways[:, 1:]))
    lengths = np.take_along_axis(distances[:CHUNK], nearest, axis=1)
    is_other = lengths[:, 1:] > lengths[:, :1] + 1e-3  # and no copy of the nearest
    is_slanted = np.count_nonzero(np.abs(ways[:, 0]) > 1e-4, axis=1) >= 3
    return float(np.mean(is_slanted & ((cosines > 1 - 1e-6) & is_other).any(axis=1)))


def reference_of(data: Dataset, seed: int) -> tuple[KernelRidge, Any, np.ndarray] | None:
    """On some of the data, with what makes its numbers, and whether it is right on each row."""

    def make() -> tuple[KernelRidge, Any, np.ndarray] | None:
        rows = sampled_rows(len(data), CHOSEN_ON, seed)
        if not (encode := data.features(rows)):
            return None
        x = encode(take(data.inputs, rows))
        y = data.labels.codes[rows]
        kind = data.regression_kind  # with a weighing that has not seen the labels
        reference = kind(x, y, next(kind.weighings(x, y)))
        return reference, encode, reference.predictions_left_out() == y

    return data.cached("reference model", seed, make)


def gains_from(before: Dataset, after: Dataset, seed: int) -> bool:
    """Whether a step may make the labels easier, as one does that has seen them."""
    first = reference_of(before, seed)
    second = reference_of(after, seed)
    if not (first and second):
        return True
    gains = 1.0 * second[2] - first[2]
    gain, error = mean_and_error(gains, np.ones(len(gains)))
    return gain + error > LEAKAGE


def difference(training: Dataset, new: Dataset, seed: int, other: Dataset | None = None) -> str:
    """How new examples are plainly unlike the training set, or else unlike the `other` ones."""
    if not (known := reference_of(training, seed)):
        return ""
    reference, encode, _ = known
    sets = (new, other or training)
    size = min(COMPARED, len(new), len(other or training))
    parts = [
        encode(take(examples.inputs, sampled_rows(len(examples), size, seed))) for examples in sets
    ]
    x = sparse.vstack(parts).tocsr() if sparse.issparse(parts[0]) else np.concatenate(parts)
    sides = np.repeat([0, 1], size)
    if size >= 10:
        accuracy = np.mean(
            best_regression(x, sides, training.regression_kind).predictions_left_out() == sides
        )
        if accuracy > max(TOLD_APART, 0.5 + 2 / np.sqrt(2 * size)):  # and not by luck
            return "in their inputs"

    def predictions() -> Iterator[np.ndarray]:
        for examples in filter(None, (new, other)):
            yield reference.predictions(
                encode(take(examples.inputs, sampled_rows(len(examples), 2000, seed)))
            )
        yield reference.predictions_left_out()

    from scipy.stats import chi2_contingency

    both = predictions()
    classes = len(training.labels.classes)
    counts = np.array([np.bincount(next(both), minlength=classes) for _ in "12"])
    counts = counts[:, counts.any(axis=0)]
    apart = np.abs(np.diff(counts / counts.sum(axis=1, keepdims=True), axis=0)).sum() / 2
    is_plain = apart > SHARES_APART and chi2_contingency(counts).pvalue < 1e-4
    return "in the shares of their classes" if is_plain else ""
