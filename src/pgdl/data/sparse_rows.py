"""A sparse matrix as a data set. It stays sparse throughout."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from pgdl.data.dataset import Dataset, Function
from pgdl.data.ids import as_bytes, hashed
from pgdl_measures.estimation.kernel_ridge import KernelRidge, Weighing
from pgdl_measures.estimation.synthetic import Crossing
from pgdl_measures.estimation.trial import SAMPLES, Trial, flat_trial


class SparseKernelRidge(KernelRidge):
    """It compares rows by their cosines."""

    @staticmethod
    def weighings(x: Any, y: np.ndarray) -> Iterator[Weighing]:
        yield Weighing()
        uses = np.ravel((x != 0).sum(axis=0))
        yield Weighing(1 + np.log(len(y) / (1 + uses)))  # rare words count more

    @staticmethod
    def row_floats(x: Any) -> int:
        return 2000  # those of its distances, since the row itself takes few

    def _centre_of(self, x: Any) -> None:
        return None

    def scaled(self, x: Any) -> Any:
        x = sparse.csr_matrix(x, dtype=np.float32, copy=True)
        x.data *= self._scales[x.indices] if self._scales.ndim else self._scales
        return sparse.diags(1 / np.maximum(np.sqrt(self._squares_of(x)), 1e-9)) @ x

    def _squares_of(self, points: Any) -> np.ndarray:
        return np.ravel(points.multiply(points).sum(axis=1))

    def _products(self, points: Any) -> np.ndarray:
        return np.asarray((points @ self._points.T).toarray())


class SparseRows(Dataset):
    has_own_synthesis = True
    regression_kind = SparseKernelRidge

    def features(self, rows: np.ndarray, columns: Sequence[int] = ()) -> Function:
        return lambda x: x

    def trial(self, rows: np.ndarray, y: np.ndarray, rng: np.random.RandomState) -> Trial:
        return flat_trial(self.inputs[rows], y, rng, SAMPLES, _crossed, kind=SparseKernelRidge)

    def ids(self) -> list[str]:
        x = sparse.csr_matrix(self.inputs, dtype=np.float32, copy=True)
        x.sum_duplicates()
        x.eliminate_zeros()
        spans = map(slice, x.indptr, x.indptr[1:])
        return hashed(x.indices[at].astype("<i8").tobytes() + as_bytes(x.data[at]) for at in spans)

    def shown(self, position: int) -> dict[str, Any]:
        return {"position": position}


def _crossed(matrix: Any, crossing: Crossing) -> Any:
    def given_by(choice: int) -> Any:
        part = matrix[crossing.sources[:, choice]].tocoo()
        part.data *= crossing.choices(part.row, part.col) == choice
        return part.tocsr()

    # A sum keeps no zeros, which XGBoost would read otherwise than entries that are absent.
    return sum(map(given_by, range(1, crossing.sources.shape[1])), given_by(0))
