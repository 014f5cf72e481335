"""Consistency: how tightly a layer's representations cluster by class."""

from typing import Callable, Dict, Iterator, Tuple

import numpy as np

from ..errors import NotApplicable
from ..layers import LayerChoice
from ..probe import Probe
from ..registry import Between, Limit, measure

# The ratio for classes that a layer does not tell apart at all. It is finite so that it ranks.
COINCIDENT = 1e6
GROUP_CLASSES = 10  # in one group
PER_CLASS = 12  # examples
PCA_COMPONENTS = 25
_REDUCE: Dict[str, Limit] = {"reduce": ("pool", "pca", "none")}


@measure(limits={**_REDUCE, "over": ("mean", "max"), "p": Between(1, 8)})
def dbi(
    probe: Probe,
    *,
    layer: LayerChoice = None,
    reduce: str = "pool",
    over: str = "mean",
    p: float = 2.0,
    samples: int = 1200,
) -> float:
    """Compute the Davies-Bouldin index of a layer's features.

    It is the scatter within classes over the distance between them, averaged over minibatches.

    Parameters
    ----------
    layer : int or str, optional
        The layer, by index or name, or "input". By default it is the first with a kernel.
    reduce : {"pool", "pca", "none"}
        How the features are made smaller: 4x4 max pooling, 25 principal components, or not at all.
    over : {"mean", "max"}
        How a class's ratios to the other classes are combined.
    p : float
        The order of the norm.
    samples : int
        The number of training examples.

    Returns
    -------
    float
        A larger value predicts a larger generalization gap.

    References
    ----------
    Natekar & Sharma (2020), equations 1 to 4.

    Examples
    --------
    >>> task = pgdl.load_task("sample_data/input_data/fashion_vgg")
    >>> table = pgdl.evaluate(task.models["model_6"], task.data, "dbi(layer=-3)")
    >>> print(f"{table.iloc[0, 0]:.3g}")
    1.15
    """

    def index(features: np.ndarray, y: np.ndarray) -> float:
        return davies_bouldin(features, y, over=over, norm=p, moment=p)

    return _over_groups(index, probe, layer, reduce, samples)


@measure(limits=_REDUCE)
def silhouette(
    probe: Probe, *, layer: LayerChoice = None, reduce: str = "pool", samples: int = 1200
) -> float:
    """Compute one minus the silhouette coefficient of a layer's features.

    Parameters
    ----------
    layer : int or str, optional
        The layer, by index or name, or "input". By default it is the first with a kernel.
    reduce : {"pool", "pca", "none"}
        How the features are made smaller: 4x4 max pooling, 25 principal components, or not at all.
    samples : int
        The number of training examples.

    Returns
    -------
    float
        A larger value predicts a larger generalization gap.

    References
    ----------
    Natekar & Sharma (2020).

    Examples
    --------
    >>> task = pgdl.load_task("sample_data/input_data/fashion_vgg")
    >>> table = pgdl.evaluate(task.models["model_6"], task.data, "silhouette")
    >>> print(f"{table.iloc[0, 0]:.3g}")
    0.934
    """
    from sklearn.metrics import silhouette_score

    def score(features: np.ndarray, y: np.ndarray) -> float:
        return float(1 - silhouette_score(distances(features), y, metric="precomputed"))

    return _over_groups(score, probe, layer, reduce, samples)


@measure(limits=_REDUCE)
def calinski_harabasz(
    probe: Probe, *, layer: LayerChoice = None, reduce: str = "pool", samples: int = 1200
) -> float:
    """Compute the inverse of the Calinski-Harabasz index of a layer's features.

    It is the variance within classes over the variance between them.

    Parameters
    ----------
    layer : int or str, optional
        The layer, by index or name, or "input". By default it is the first with a kernel.
    reduce : {"pool", "pca", "none"}
        How the features are made smaller: 4x4 max pooling, 25 principal components, or not at all.
    samples : int
        The number of training examples.

    Returns
    -------
    float
        A larger value predicts a larger generalization gap.

    References
    ----------
    Natekar & Sharma (2020).

    Examples
    --------
    >>> task = pgdl.load_task("sample_data/input_data/fashion_vgg")
    >>> table = pgdl.evaluate(task.models["model_6"], task.data, "calinski_harabasz")
    >>> print(f"{table.iloc[0, 0]:.3g}")
    0.0924
    """

    def score(features: np.ndarray, y: np.ndarray) -> float:
        centroids, members = _centroids(features, y)
        within = np.sum(_radii(features, centroids, members, 2) ** 2) / (len(y) - len(centroids))
        between = _squares(centroids - features.mean(axis=0))[members].sum() / (len(centroids) - 1)
        return float(_ratio(within, between))

    return _over_groups(score, probe, layer, reduce, samples)


def davies_bouldin(
    features: np.ndarray, y: np.ndarray, *, over: str, norm: float, moment: float
) -> float:
    """Scatter is the `moment`-mean of the members' `norm`-distances from their centroid."""
    centroids, members = _centroids(features, y)
    radii = _radii(features, centroids, members, norm)
    scatter = (np.bincount(members, radii**moment) / np.bincount(members)) ** (1 / moment)
    count = len(centroids)
    first, second = np.triu_indices(count, 1)
    apart = np.concatenate(
        [_lengths(centroids[i + 1 :] - centroids[i], norm) for i in range(count)]
    )
    ratios = np.zeros((count, count))
    ratios[first, second] = ratios[second, first] = _ratio(scatter[first] + scatter[second], apart)
    return float(np.mean(ratios.max(axis=1) if over == "max" else ratios.sum(axis=1) / (count - 1)))


def distances(features: np.ndarray) -> np.ndarray:
    """The Euclidean distance between every two rows."""
    gram = _gram(features)
    lengths = np.diag(gram)
    return np.asarray(np.sqrt(np.maximum(lengths[:, None] + lengths - 2 * gram, 0)))


def _over_groups(
    score: Callable[[np.ndarray, np.ndarray], float],
    probe: Probe,
    layer: LayerChoice,
    reduce: str,
    samples: int,
) -> float:
    # With many classes, only a larger draw holds several examples of each.
    x, y = probe.sample(max(samples, PER_CLASS * probe.classes))
    scores = []
    used = 0
    for rows in _groups(y):
        features = probe.activations(x[rows], layer, pool=int(reduce == "pool"))
        features = features.reshape(len(rows), -1)
        scores.append(
            score(principal_components(features) if reduce == "pca" else features, y[rows])
        )
        used += len(rows)
        if used >= samples:
            break
    if not scores:
        raise NotApplicable("it needs two classes with two examples each in the sample.")
    return float(np.mean(scores))


def _groups(y: np.ndarray) -> Iterator[np.ndarray]:
    """Minibatches of up to 12 examples from each of about 10 classes.

    Scatter depends on a class's size, so only the first round admits classes with fewer than 12.
    """
    labels = y[np.sort(np.unique(y, return_index=True)[1])]
    members = [np.flatnonzero(y == label) for label in labels]
    for start in range(0, len(y), PER_CLASS):
        parts = [rows[start : start + PER_CLASS] for rows in members]
        parts = [rows for rows in parts if len(rows) >= (PER_CLASS if start else 2)]
        if len(parts) < 2 or (start and len(parts) < min(GROUP_CLASSES, len(labels)) * 0.8):
            return
        for chosen in np.array_split(np.arange(len(parts)), max(1, len(parts) // GROUP_CLASSES)):
            yield np.concatenate([parts[i] for i in chosen])


def _centroids(features: np.ndarray, y: np.ndarray) -> Tuple[np.ndarray, np.ndarray]:
    labels, members = np.unique(y, return_inverse=True)
    # Taken from the first row, so that identical rows give exactly identical centroids.
    origin = features[0]
    return np.stack([origin + (features[y == c] - origin).mean(axis=0) for c in labels]), members


def _radii(
    features: np.ndarray, centroids: np.ndarray, members: np.ndarray, norm: float
) -> np.ndarray:
    radii = np.empty(len(features))
    for number, centroid in enumerate(centroids):  # a class at a time, to spare a copy of them all
        radii[members == number] = _lengths(features[members == number] - centroid, norm)
    return radii


def principal_components(features: np.ndarray, count: int = PCA_COMPONENTS) -> np.ndarray:
    variances, vectors = np.linalg.eigh(_gram(features))
    return np.asarray((vectors * np.sqrt(np.maximum(variances, 0)))[:, ::-1][:, :count])


def _gram(features: np.ndarray) -> np.ndarray:
    centred = features - features.mean(axis=0)
    return np.asarray(centred @ centred.T, np.float64)


def _squares(rows: np.ndarray) -> np.ndarray:
    return np.asarray(np.einsum("ij,ij->i", rows, rows), np.float64)


def _lengths(rows: np.ndarray, norm: float) -> np.ndarray:
    if norm == 2:
        return np.asarray(np.sqrt(_squares(rows)))
    return np.asarray(np.sum(np.abs(rows, dtype=np.float64) ** norm, axis=1) ** (1 / norm))


def _ratio(scatter: np.ndarray, apart: np.ndarray) -> np.ndarray:
    told_apart = apart * COINCIDENT > scatter
    return np.where(told_apart, scatter / np.where(told_apart, apart, 1), COINCIDENT)
