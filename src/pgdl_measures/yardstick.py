"""A learner that fits every example, and whose accuracy on fresh ones is known without any."""

from typing import Any, Tuple

import numpy as np
from scipy import linalg, sparse, special

RIDGE = 0.01
EVIDENCE = 10  # in log-likelihood, before any labels are taken to be wrong
_TEMPERATURES, _SHARES = np.geomspace(1, 60, 30), np.arange(46) / 100
_CHUNK_FLOATS = 2**22


class Yardstick:
    """Kernel ridge regression of one-hot labels, with the kernel exp(-distance / its median)."""

    def __init__(self, x: Any, y: np.ndarray, standardised: bool) -> None:
        """`x` is an array, or a sparse matrix, which is never made dense."""
        self._mean, spread = _moments(x)
        self._unit = np.where((spread > 0) & standardised, spread, 1).astype(np.float32)
        self._points = self._scaled(x)
        self._squares = _squares(self._points)
        distances = self._distances(self._points)
        np.fill_diagonal(distances, 0)
        self._reach = np.median(distances[:200]) or distances.max() or np.float32(1)
        self._apart = distances / self._reach

        self._classes, self._members = np.unique(y, return_inverse=True)
        targets = np.eye(len(self._classes))[self._members]
        self._prior = targets.mean(axis=0)
        kernel = np.exp(-self._apart) + RIDGE * np.eye(len(y))
        root = linalg.lapack.dtrtri(linalg.cholesky(kernel, lower=True), lower=True)[0]
        self._weights = root.T @ (root @ (targets - self._prior))
        # Each example's scores had it been left out, in closed form.
        self._unseen = targets - self._weights / np.square(root).sum(axis=0)[:, None]

    def guesses(self, x: Any) -> np.ndarray:
        width = len(self._members) if sparse.issparse(self._points) else len(self._mean)
        step, found = max(1, _CHUNK_FLOATS // width), []
        for start in range(0, x.shape[0], step):
            distances = self._distances(self._scaled(x[start : start + step]))
            scores = np.exp(-distances / self._reach) @ self._weights + self._prior
            found.append(scores.argmax(axis=1))
        return np.asarray(self._classes[np.concatenate(found)])

    def guesses_left_out(self) -> np.ndarray:
        return np.asarray(self._classes[self._unseen.argmax(axis=1)])

    def neighbours(self, count: int) -> np.ndarray:
        """For each example, the nearest others of any class."""
        size = len(self._apart)
        count = max(1, min(count, size - 1))
        # Ties but for rounding go to the first, so that every machine takes the same ones.
        keys = np.round(self._apart, 3) + 1e-8 * np.arange(size)
        np.fill_diagonal(keys, np.inf)
        return np.sort(np.argpartition(keys, count - 1)[:, :count])

    def wrong_labels(self) -> float:
        """The share of labels that seem drawn at random from the other classes.

        Hard examples are those that it is unsure of, but wrong labels spare no example.
        """
        others, rows = max(1, len(self._classes) - 1), np.arange(len(self._members))
        chances = np.array(
            [special.softmax(t * self._unseen, axis=1)[rows, self._members] for t in _TEMPERATURES]
        )
        fits = [
            np.log((1 - share) * chances + share * (1 - chances) / others + 1e-12).sum(axis=1).max()
            for share in _SHARES
        ]
        return float(_SHARES[np.argmax(fits)]) if max(fits) > fits[0] + EVIDENCE else 0.0

    def _scaled(self, x: Any) -> Any:
        if sparse.issparse(x):  # no distance depends on the centring
            return sparse.csr_matrix(x @ sparse.diags(1 / self._unit), dtype=np.float32)
        return (x.reshape(len(x), -1) - self._mean) / self._unit

    def _distances(self, points: Any) -> np.ndarray:
        products = points @ self._points.T
        products = products.toarray() if sparse.issparse(products) else products
        squares = _squares(points)[:, None] + self._squares
        return np.asarray(np.sqrt(np.maximum(squares - 2 * products, 0)))


def _moments(x: Any) -> Tuple[np.ndarray, np.ndarray]:
    """Each column's mean and spread. That of a constant column is 0, whatever the rounding."""
    if not sparse.issparse(x):
        flat = x.reshape(len(x), -1)
        return flat.mean(axis=0), flat.std(axis=0) * (np.ptp(flat, axis=0) > 0)
    exact = sparse.csr_matrix(x, dtype=np.float64)
    mean, square = (np.ravel(each.mean(axis=0)) for each in (exact, exact.multiply(exact)))
    variance = square - mean**2
    return mean, np.sqrt(np.where(variance > 1e-12 * square, variance, 0))


def _squares(points: Any) -> np.ndarray:
    if sparse.issparse(points):
        return np.ravel(points.multiply(points).sum(axis=1))
    return np.asarray(np.einsum("ij,ij->i", points, points))
