"""Invariance: whether predictions and neighbours hold still when inputs are altered."""

from typing import Any, Callable, List, Tuple

import numpy as np

from .. import images
from ..perturbations import interpolate, mixup_examples
from ..probe import Probe
from ..registry import Between, measure
from .robustness import log_softmax

Transform = Callable[[np.ndarray, Any], np.ndarray]


@measure(needs="images")
def augment_consistency(probe: Probe, *, samples: int = 2000) -> float:
    """Sum a penalty for each augmentation that changes the prediction.

    One that leaves the prediction adds the change in its probability instead.

    Parameters
    ----------
    samples : int
        The number of training examples.

    Returns
    -------
    float
        A larger value predicts a larger generalization gap.

    References
    ----------
    Aithal, Kashyap & Subramanyam, who came second in the contest.

    Examples
    --------
    >>> task = pgdl.load_task("sample_data/input_data/fashion_vgg")
    >>> table = pgdl.evaluate(task.models["model_6"], task.data, "augment_consistency")
    >>> print(f"{table.iloc[0, 0]:.3g}")
    10.4
    """
    x = probe.sample(samples).x
    rng = probe.rng("consistency")
    first, second = rng.uniform(0.6, 1.6, (2, len(x)))
    boxes = _boxes(rng, len(x), np.array(x.shape[1:3]))
    penalties: List[Tuple[float, Transform]] = [
        (6, lambda x, _: images.flip(x)),
        (1, lambda x, rows: images.saturation(x, first[rows])),
        (2, lambda x, _: _cropped(x)),
        (3, lambda x, _: images.sobel(x) / 4 + 0.5),
        (1, lambda x, _: x + 0.5),
        (12, lambda x, rows: images.saturation(images.flip(x), second[rows])),
        (2, lambda x, rows: images.erase(x, boxes[rows])),
    ]
    before = np.exp(log_softmax(probe.sample_logits(samples)))
    total = np.zeros(len(x))
    for penalty, transform in penalties:
        after = np.exp(log_softmax(probe.logits(images.altered(x, transform, clip=False))))
        holds = after.argmax(axis=1) == before.argmax(axis=1)
        total += np.where(holds, np.abs(after.max(axis=1) - before.max(axis=1)), penalty)
    return float(total.mean())


def _cropped(x: np.ndarray) -> np.ndarray:
    """TensorFlow's central crop to 90% takes whole pixels off each edge, rounded down."""
    side = min(x.shape[1:3])
    return images.zoom(x, 1 - 2 * (side // 20) / side)


def _boxes(rng: np.random.RandomState, count: int, size: np.ndarray) -> np.ndarray:
    """Rectangles to erase, of whole pixels and within the bounds that the authors set."""
    least, most = np.round(np.sqrt(size.prod() * np.array([0.02 * 0.3, 0.4 / 0.3])))
    least = np.minimum(least, size - 1)
    most = np.minimum(most, size)
    sides = least + np.floor(rng.rand(count, 2) * (most - least))
    corners = np.floor(rng.rand(count, 2) * (size - sides))
    return np.asarray(np.stack([corners, corners + sides], axis=-1) / size[:, None])


@measure(needs="images", limits={"neighbours": Between(1)})
def neighbourhood_invariance(probe: Probe, *, neighbours: int = 10, samples: int = 1000) -> float:
    """Compute one minus the share of an image's transforms that get their commonest class.

    Each transform is a flip or none, and a shift of up to an eighth.

    Parameters
    ----------
    neighbours : int
        The number of transforms of each image.
    samples : int
        The number of training examples.

    Returns
    -------
    float
        A larger value predicts a larger generalization gap.

    References
    ----------
    Ng et al. (2023).

    Examples
    --------
    >>> task = pgdl.load_task("sample_data/input_data/fashion_vgg")
    >>> table = pgdl.evaluate(task.models["model_6"], task.data, "neighbourhood_invariance")
    >>> print(f"{table.iloc[0, 0]:.3g}")
    0.354
    """
    x = probe.sample(samples).x
    rng = probe.rng("neighbourhood")

    def neighbour() -> Transform:
        flips = rng.rand(len(x)) < 0.5
        down, right = (np.round(rng.uniform(-size / 8, size / 8, len(x))) for size in x.shape[1:3])
        return lambda x, rows: images.zoom(images.flip(x, flips[rows]), 1, down[rows], right[rows])

    altered = (probe.logits(images.altered(x, neighbour())) for _ in range(neighbours))
    votes = np.stack([logits.argmax(axis=1) for logits in (probe.sample_logits(samples), *altered)])
    return float(1 - np.mean([np.bincount(column).max() for column in votes.T]) / len(votes))


@measure(signed=True, limits={"graphs": Between(1)})
def label_variation(probe: Probe, *, graphs: int = 5, samples: int = 500) -> float:
    """Compute how much mixup labels differ between nearest neighbours in the last features.

    Parameters
    ----------
    graphs : int
        The number of graphs, of which the median is taken.
    samples : int
        The number of mixup examples in a graph.

    Returns
    -------
    float
        A larger value predicts a larger generalization gap.

    References
    ----------
    Lassance et al., who came third in the contest.

    Examples
    --------
    >>> task = pgdl.load_task("sample_data/input_data/fashion_vgg")
    >>> table = pgdl.evaluate(task.models["model_6"], task.data, "label_variation")
    >>> print(f"{table.iloc[0, 0]:.3g}")
    42.9
    """
    x, y = probe.sample(4 * samples)
    rng = probe.rng("label_variation")
    layer = -2 if len(probe.layers) > 1 else "input"
    # Balanced: every class's first example, then every class's second, and so on.
    turns = np.array([np.count_nonzero(y[:i] == label) for i, label in enumerate(y)])
    chosen = np.argsort(turns, kind="stable")[:samples]
    one_hot = np.eye(probe.classes)
    variations = []
    for _ in range(graphs):
        pairs = np.stack([chosen, rng.permutation(chosen)], 1)
        weights = rng.beta(2, 2, len(chosen))
        features = probe.activations(mixup_examples(probe, x, pairs, weights), layer)
        labels = interpolate(one_hot[y[pairs[:, 0]]], one_hot[y[pairs[:, 1]]], weights)
        variations.append(variation(features.reshape(len(pairs), -1), labels))
    return float(np.median(variations))


def variation(features: np.ndarray, labels: np.ndarray) -> float:
    units = features / np.maximum(np.linalg.norm(features, axis=1, keepdims=True), 1e-12)
    likeness = units @ units.T
    np.fill_diagonal(likeness, -np.inf)
    return float(np.sum(labels * (labels - labels[likeness.argmax(axis=1)])))
