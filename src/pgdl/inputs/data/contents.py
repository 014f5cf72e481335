"""A key for each example that depends on its content alone. Sheets of labels store these keys."""

import hashlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pgdl.inputs.data.image_folders import ImageFiles
from pgdl.inputs.data.labels import meaning
from pgdl.inputs.data.training_set import Table, TrainingSet
from pgdl.support.cells import name_key


def content_keys(data: Any, training: TrainingSet) -> list[str]:
    """`data` is the training set, or examples in its form."""
    return [hashlib.sha256(each).hexdigest()[:16] for each in _contents(data, training)]


def _contents(data: Any, training: TrainingSet) -> Iterator[bytes]:
    if isinstance(data, ImageFiles):
        return (path.read_bytes() for path in data.paths)
    x = data.inputs
    if sparse.issparse(x):
        x = sparse.csr_matrix(x, dtype=np.float32, copy=True)
        x.sum_duplicates()
        x.eliminate_zeros()
        spans = map(slice, x.indptr, x.indptr[1:])
        return (x.indices[at].astype("<i8").tobytes() + _bytes(x.data[at]) for at in spans)
    if not (isinstance(training, Table) and isinstance(x, pd.DataFrame)):
        return map(_bytes, x)
    places = sorted(range(x.shape[1]), key=lambda place: name_key(str(x.columns[place])))
    numbers = x.iloc[:, [place for place in places if place not in training.word_columns]]
    words = [_meanings(x.iloc[:, place]) for place in places if place in training.word_columns]
    rows = zip(numbers.to_numpy(np.float32, na_value=np.nan), *words, strict=True)
    return (b"\0".join(map(_bytes, row)) for row in rows)


def _meanings(column: pd.Series) -> np.ndarray:
    """So that a frame and its CSV file have the same keys."""
    codes, values = pd.factorize(column.astype(object).map(str))
    values = values.str.removesuffix(" 00:00:00")  # as a CSV file has a date
    return np.asarray(np.array([str(meaning(value)) for value in values], object)[codes])


def _bytes(example: Any) -> bytes:
    if isinstance(example, str):
        return example.strip().encode(errors="replace")
    values = np.asarray(example)
    if values.dtype.kind not in "biuf":
        return repr(values.tolist()).encode()
    return bytes(np.nan_to_num(values.astype("<f4") + np.float32(0), nan=np.inf).tobytes())
