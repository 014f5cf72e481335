"""The reference model: kernel ridge regression, whose leave-one-out accuracy has a closed form."""

from typing import Any, Iterator, List, NamedTuple, Optional, Sequence, Tuple, Type

import numpy as np
from scipy import linalg, special

RIDGE = 0.01
SIGNAL = 4  # standard errors, before the inputs are taken to say anything of the labels
CHOSEN_ON = 1000  # examples
MOST_CODES = 12  # distinct whole numbers, in a column that may be categorical
BINS = 6  # of a column, for its chi-squared statistic against the labels
LUCK = 2.5  # standard deviations of that statistic, which are put down to chance
_TEMPERATURES = np.geomspace(1, 60, 30)
_CHUNK_FLOATS = 2**22


class Weighing(NamedTuple):
    """What the distance between two examples is made of."""

    scales: Any = 1.0  # by which the columns are multiplied
    marks: Sequence[Tuple[int, float, float]] = ()  # a column, one of its codes, and a mark's size


_EVEN = Weighing()


class KernelRidge:
    """Kernel ridge regression of one-hot labels, with the kernel exp(-distance / its median)."""

    def __init__(
        self, x: Any, y: np.ndarray, weighing: Weighing = _EVEN, ridge: float = RIDGE
    ) -> None:
        self.weighing = weighing
        self._scales = np.asarray(weighing.scales, np.float32)
        self._mean = self._centre_of(x)
        self._points = self.scaled(x)
        self._squares = self._squares_of(self._points)
        distances = self._distances(self._points)
        np.fill_diagonal(distances, 0)
        self._bandwidth = np.median(distances[:200]) or distances.max() or np.float32(1)
        self._apart = distances / self._bandwidth

        self._classes, self._members = np.unique(y, return_inverse=True)
        self._targets = np.eye(len(self._classes))[self._members]
        self._prior = self._targets.mean(axis=0)
        self._root = linalg.lapack.dtrtri(_factor(np.exp(-self._apart), ridge), lower=True)[0]
        self._weights = self._root.T @ (self._root @ (self._targets - self._prior))
        # Each example's miss and its scores had it been left out, in closed form.
        self._misses = self._weights / np.square(self._root).sum(axis=0)[:, None]
        self._unseen = self._targets - self._misses
        self.error = float(np.square(self._misses).sum(axis=1).mean())

    def predictions(self, x: Any, without: Optional[np.ndarray] = None) -> np.ndarray:
        """With `without`, each row is predicted as if that training example had been left out."""
        return np.asarray(self._classes[self._scores(x, without).argmax(axis=1)])

    def predictions_left_out(self) -> np.ndarray:
        return np.asarray(self._classes[self._unseen.argmax(axis=1)])

    def probabilities(self, x: Any) -> np.ndarray:
        """Of each class that it knows, at the temperature that suits the left-out examples."""
        fits = np.log(self._probabilities_of_labels() + 1e-12).sum(axis=1)
        return np.asarray(special.softmax(_TEMPERATURES[fits.argmax()] * self._scores(x), axis=1))

    def neighbours(self, count: int) -> np.ndarray:
        """For each example, the nearest others of any class."""
        size = len(self._apart)
        count = max(1, min(count, size - 1))
        # Ties but for rounding go to the first, so that every machine takes the same ones.
        keys = np.round(self._apart, 3) + 1e-8 * np.arange(size)
        np.fill_diagonal(keys, np.inf)
        return np.sort(np.argpartition(keys, count - 1)[:, :count])

    def finds_signal(self) -> bool:
        """Whether its scores for left-out examples go with their labels by more than luck."""
        scores, labels = (array - array.mean(axis=0) for array in (self._unseen, self._targets))
        products = (scores * labels).sum(axis=1)
        return bool(products.mean() * np.sqrt(len(products)) > SIGNAL * products.std())

    @staticmethod
    def weighings(x: Any, y: np.ndarray) -> Iterator[Weighing]:
        """A few ways to weigh the columns of flat inputs."""
        return _weighings(x.reshape(len(x), -1), y)

    @staticmethod
    def row_floats(x: Any) -> int:
        return int(np.prod(x.shape[1:]))

    def _probabilities_of_labels(self) -> np.ndarray:
        """At each temperature, for each example when it is left out."""
        places = np.arange(len(self._members)), self._members
        return np.array([special.softmax(t * self._unseen, axis=1)[places] for t in _TEMPERATURES])

    def _scores(self, x: Any, without: Optional[np.ndarray] = None) -> np.ndarray:
        step = max(1, _CHUNK_FLOATS // self.row_floats(x))
        parts = []
        inverse = None if without is None else self._root.T @ self._root
        for rows in (slice(start, start + step) for start in range(0, x.shape[0], step)):
            kernel = np.exp(-self._distances(self.scaled(x[rows])) / self._bandwidth)
            parts.append(kernel @ self._weights + self._prior)
            if without is not None and inverse is not None:
                influence = np.einsum("ij,ij->i", kernel, inverse[without[rows]])
                parts[-1] -= influence[:, None] * self._misses[without[rows]]
        return np.concatenate(parts)

    def scaled(self, x: Any) -> Any:
        """The points between which it measures distances."""
        flat = x.reshape(len(x), -1)
        marks = [
            np.float32(size) * (flat[:, [at]] == code) for at, code, size in self.weighing.marks
        ]
        points = (flat - self._mean) * self._scales
        return np.hstack([points, *marks]) if marks else points

    def _centre_of(self, x: Any) -> Any:
        return x.reshape(len(x), -1).mean(axis=0)

    def _squares_of(self, points: Any) -> np.ndarray:
        return np.asarray(np.einsum("ij,ij->i", points, points))

    def _products(self, points: Any) -> np.ndarray:
        return np.asarray(points @ self._points.T)

    def _distances(self, points: Any) -> np.ndarray:
        squares = self._squares_of(points)[:, None] + self._squares
        return np.asarray(np.sqrt(np.maximum(squares - 2 * self._products(points), 0)))


def best_regression(x: Any, y: np.ndarray, kind: Type[KernelRidge] = KernelRidge) -> KernelRidge:
    """For flat inputs: the one, of a few weighings of the columns, that predicts best."""
    tried = (kind(x[:CHOSEN_ON], y[:CHOSEN_ON], weighing) for weighing in kind.weighings(x, y))
    best = next(tried)
    for other in tried:  # a tie but for rounding goes to the first
        best = other if other.error < best.error * (1 - 1e-4) else best
    return best if len(y) <= CHOSEN_ON else kind(x, y, best.weighing)


def _weighings(flat: np.ndarray, y: np.ndarray) -> Iterator[Weighing]:
    spread = flat.std(axis=0, dtype=np.float64) * (np.ptp(flat, axis=0) > 0)
    standard = 1 / np.where(spread > 1e-20, spread, np.inf)  # less is a dead unit's rounding
    yield Weighing(standard)
    yield Weighing(1 / max(spread.max(), 1e-20))
    relevance = np.array([relevance_of(column, y) for column in flat.T])
    for power in (0.5, 0.25) if relevance.any() else ():
        yield Weighing(standard * relevance**power)
    # A column of a few whole numbers may hold the codes of categories, which have no order.
    sizes = relevance**0.25
    levels = {at: np.unique(flat[:, at]) for at in np.flatnonzero(relevance)}
    codes = [
        at for at, values in levels.items() if 2 < len(values) <= MOST_CODES and not any(values % 1)
    ]
    if 0 < len(codes) <= MOST_CODES:
        marks = [(int(at), code, sizes[at]) for at in codes for code in levels[at]]
        yield Weighing(standard * sizes * ~np.isin(np.arange(len(sizes)), codes), marks)


def relevance_of(column: np.ndarray, y: np.ndarray) -> float:
    """The chi-squared of its bins against the classes, beyond what luck gives."""
    edges: List[Any] = list(np.unique(column)[:-1])
    if len(edges) >= MOST_CODES:
        edges = list(np.quantile(column, np.arange(1, BINS) / BINS))
    counts = np.zeros((len(edges) + 1, y.max() + 1))
    np.add.at(counts, (np.searchsorted(edges, column), y), 1)
    counts = counts[counts.any(axis=1)][:, counts.any(axis=0)]
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / len(y)
    freedom = (counts.shape[0] - 1) * (counts.shape[1] - 1)
    excess = ((counts - expected) ** 2 / expected).sum() - freedom - LUCK * np.sqrt(2 * freedom)
    return float(excess) if freedom and excess > 0 else 0.0


def _factor(kernel: np.ndarray, ridge: float) -> Any:
    try:
        return linalg.cholesky(kernel + ridge * np.eye(len(kernel)), lower=True)
    except linalg.LinAlgError:  # rounding, where nearly all the examples lie close together
        return _factor(kernel, 10 * ridge)
