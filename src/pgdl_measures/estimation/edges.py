"""A reference model that reads images by their edges, to check that synthetic ones keep a class."""

from typing import Any

import numpy as np

from ..perturbations import Lazy, same_class_pairs
from ..probe import Probe
from .kernel_ridge import CHOSEN_ON, SIGNAL, KernelRidge
from .synthetic import Alignment

CELLS = 7  # along each side of an image
ORIENTATIONS = 8
LONGEST_SIDE = 64  # larger images are averaged down to about this


class EdgeModel:
    """Kernel ridge regression on histograms of edges, which reads shapes that pixels do not."""

    def __init__(self, x: np.ndarray, y: np.ndarray) -> None:
        self._regression = KernelRidge(edge_histograms(x), y)
        self.hits_left_out = self._regression.predictions_left_out() == y
        # Where colour decides the distance between images, pixels say little of their shapes.
        chance = np.bincount(y).max() / len(y)
        on_pixels = KernelRidge(x, y).predictions_left_out() == y
        is_far_ahead = self.hits_left_out.mean() - chance > 2 * (on_pixels.mean() - chance)
        if is_far_ahead and _is_significant(1.0 * self.hits_left_out - on_pixels):
            self.alignment = Alignment.NONE
        elif self._is_harmed_by_mirrors(x, y):
            self.alignment = Alignment.SHIFT
        else:
            self.alignment = Alignment.SHIFT_AND_MIRROR

    def predictions(self, images: Any) -> np.ndarray:
        return self._regression.predictions(edge_histograms(images))

    def _is_harmed_by_mirrors(self, x: np.ndarray, y: np.ndarray) -> bool:
        # Only images that alignment would mirror matter: shoes that all face left never are.
        own, classmates = same_class_pairs(y, np.random.RandomState(0), len(y)).T
        is_mirrored = [
            np.square(x[i, :, ::-1] - x[j]).sum() < np.square(x[i] - x[j]).sum()
            for i, j in zip(own, classmates)
        ]
        rows = own[is_mirrored]
        if not len(rows):
            return False
        mirrored = Lazy((len(rows),), lambda at: x[rows[at], :, ::-1])
        hits = self._regression.predictions(edge_histograms(mirrored), without=rows) == y[rows]
        return _is_significant(1.0 * self.hits_left_out[rows] - hits)


def _is_significant(gains: np.ndarray) -> bool:
    return bool(gains.mean() * np.sqrt(len(gains)) > SIGNAL * gains.std())


def edge_model(probe: Probe) -> EdgeModel:
    """Return the one that a task's models share."""
    return probe.share("edge model", lambda: EdgeModel(*probe.sample(CHOSEN_ON)))


def alignment_for(probe: Probe) -> Alignment:
    """Return how the training images may be moved, and still keep their class."""
    return edge_model(probe).alignment if len(probe.input_shape) == 3 else Alignment.NONE


def edge_histograms(images: Any) -> np.ndarray:
    """Return histograms of oriented gradients (Dalal & Triggs, 2005), blind to light and dark."""
    return np.concatenate([_histograms(images[at : at + 64]) for at in range(0, len(images), 64)])


def _histograms(images: np.ndarray) -> np.ndarray:
    step = 1 + (max(images.shape[1:3]) - 1) // LONGEST_SIDE
    small = _pooled(images, [-(-side // step) for side in images.shape[1:3]])
    padded = np.pad(small, [(0, 0), (1, 1), (1, 1), (0, 0)], "edge")
    down = padded[:, 2:, 1:-1] - padded[:, :-2, 1:-1]
    right = padded[:, 1:-1, 2:] - padded[:, 1:-1, :-2]
    # Doubling the angle makes an edge the same whichever of its sides is brighter.
    doubled = np.square(right + 1j * down).sum(axis=-1, keepdims=True)
    centres = np.exp(2j * np.pi * np.arange(ORIENTATIONS) / ORIENTATIONS)
    closeness = 1 - np.abs(np.angle(doubled / centres)) * ORIENTATIONS / (2 * np.pi)
    votes = np.sqrt(np.abs(doubled)) * np.maximum(closeness, 0)
    histograms = _pooled(votes, [CELLS, CELLS]).reshape(len(images), -1)
    shares = histograms / (histograms.sum(axis=1, keepdims=True) + 1e-30)
    return np.asarray(np.sqrt(shares), np.float32)


def _pooled(images: np.ndarray, sides: Any) -> np.ndarray:
    for axis, side in enumerate(sides, 1):
        starts = np.unique(np.arange(side) * images.shape[axis] // side)
        images = np.add.reduceat(images, starts, axis)
    return images
