"""From whatever the user gave to a data set: for training, for validation, or a pool."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from pgdl.contract.errors import PgdlError
from pgdl.contract.startup import import_quietly
from pgdl.data.conforming import conformed
from pgdl.data.dataset import Dataset
from pgdl.data.forms import in_memory, is_polars
from pgdl.data.images import ImageFiles
from pgdl.data.labels import labels_of
from pgdl.data.sources.batches import WEIGHTS_IGNORED, split
from pgdl.data.sources.files import is_csv, is_task, read_arrays, read_csv
from pgdl.data.sources.loaders import (
    examples_from_loader,
    examples_of_task,
    inputs_of,
    is_loader,
    whole,
)
from pgdl.data.sources.tokens import text_examples, tokens_of
from pgdl.data.streams import StreamedDataset
from pgdl.support.cells import find_column, name_key
from pgdl.support.notes import note
from pgdl.support.tables import is_typed_file, read_typed_file


class Reading(NamedTuple):
    label: str | None = None
    drop: Sequence[str] = ()
    seed: int = 0
    awaits_preprocess: bool = False  # if so, the inputs need not be numbers or texts yet
    is_labelled: bool = True
    like: Dataset | None = None  # the training set, if these are new examples
    split: str = "train"  # of an .npz that has two


def read(source: Any, how: Reading, where: str = "data") -> Dataset:
    source = Path(source) if isinstance(source, str | PathLike) else source
    where = str(source) if isinstance(source, Path) else where
    try:
        dataset = _read(source, how, where)
    except PgdlError as error:  # a loader's reader does not know which set it has
        text = str(error)
        raise PgdlError(where + text[4:] if text.startswith("data:") else text) from None
    if how.like is None:
        return dataset
    if isinstance(dataset, StreamedDataset) and not dataset.flow.longest_text:
        x, y = dataset.flow.sample(dataset.flow.count(how.seed), how.seed)
        dataset = Dataset(x, labels_of(y, where), where)
    if not len(dataset):
        raise PgdlError(f"{where}: has no examples.")
    return conformed(dataset, how.like)


def _read(data: Any, how: Reading, where: str) -> Dataset:
    if isinstance(data, Path) and is_csv(data):
        known = how.like.columns[-1:] if how.like and not how.is_labelled else []
        return read_csv(data, how.label, how.drop, how.is_labelled, list(map(str, known)))
    if isinstance(data, Path) and is_typed_file(data):
        data = read_typed_file(data).infer_objects()
    is_frame = isinstance(data, pd.DataFrame) or (is_polars(data) and hasattr(data, "columns"))
    if is_frame and how.is_labelled:
        if how.label is None:
            raise PgdlError(f"{where}: for a table, name the column of labels with label=.")
        data = _without(data, [how.label]), data[column_named(data, how.label)]
    elif is_frame:  # a pool may still have its empty column of labels
        own = [name for name in data.columns if name_key(str(name)) == name_key(str(how.label))]
        data = _without(data, own if how.label is not None else [])
    if how.is_labelled and _has_weights(data):
        note(WEIGHTS_IGNORED)
        data = data[:2]
    is_pair = isinstance(data, tuple | list) and len(data) == 2
    if how.drop and not (is_pair and hasattr(data[0], "columns")):
        raise PgdlError("drop names columns, but the data is not a CSV file or a DataFrame.")
    if isinstance(data, Path) and data.is_dir() and not is_task(data):
        return ImageFiles(data, how.is_labelled)
    if isinstance(data, Path) and not data.is_dir():
        x, y = read_arrays(data, how.split if how.is_labelled else None)
    elif not how.is_labelled:
        x = _inputs_alone(data, how)
        y = None
    elif is_pair or isinstance(data, Mapping):
        x, y = split(data)
        if isinstance(x, Mapping):
            return StreamedDataset(text_examples(tokens_of(x), y), how.seed)
    else:
        return _stream(data, how)
    labels = labels_of(y, where) if how.is_labelled else None
    return in_memory(_without(x, how.drop), labels, where, how.awaits_preprocess)


def _stream(data: Any, how: Reading) -> StreamedDataset:
    seed = how.seed
    if getattr(data, "is_in_contest_order", False):  # a task's TensorDataset
        examples = examples_from_loader if how.awaits_preprocess else examples_of_task
        stream = StreamedDataset(examples(data), seed)
        stream.is_from_task = True
        return stream
    if hasattr(data, "element_spec") or isinstance(data, Path):
        import_quietly()
        from pgdl.data.sources.tf_datasets import comes_from_task, examples_from

        stream = StreamedDataset(examples_from(data), seed)
        stream.is_from_task = isinstance(data, Path) or comes_from_task(data)
        return stream
    if is_loader(data) and not isinstance(data, tuple):
        return StreamedDataset(examples_from_loader(data), seed)
    raise PgdlError(
        f"data: is a {type(data).__name__}. Give (x, y), a DataFrame, a Dataset or DataLoader, or "
        "the path of an .npz, a CSV or Parquet file, a folder of class folders or a PGDL task."
    )


def _inputs_alone(data: Any, how: Reading) -> Any:
    if isinstance(data, tuple) and len(data) == 2 and not isinstance(data[0], str):
        raise PgdlError("data: expected inputs alone. Give (x, y) as validation=.")
    data = inputs_of(data) if isinstance(data, Mapping) else data
    is_plain = isinstance(data, list | tuple) or sparse.issparse(data)
    if hasattr(data, "element_spec") or (is_loader(data) and not is_plain):
        return whole(data, getattr(how.like and how.like.inputs, "ndim", 4) - 1)
    if not is_plain and not hasattr(data, "shape"):
        raise PgdlError(f"data: is a {type(data).__name__}. Give it as you gave the training set.")
    return data


def _without(frame: Any, names: Sequence[Any]) -> Any:
    if not names:
        return frame
    dropped = [column_named(frame, name) for name in names]
    return frame.drop(dropped) if is_polars(frame) else frame.drop(columns=dropped)


def column_named(frame: Any, name: Any) -> Any:
    """The frame's own spelling of a column's name."""
    names = list(frame.columns)
    return name if names.count(name) == 1 else find_column(name, names, "data")


def _has_weights(data: Any) -> bool:
    """Whether it is (x, y, weights), and not three examples or (ids, mask, y)."""
    if not isinstance(data, tuple | list) or len(data) != 3 or isinstance(data[0], tuple):
        return False
    return np.ndim(data[2]) == 1 and not isinstance(split(data)[0], Mapping)
