"""From whatever the user gave as `data` to a training set."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pgdl.contract.errors import PgdlError, suggestion
from pgdl.contract.startup import import_quietly
from pgdl.inputs.data.batches import WEIGHTS_IGNORED, split
from pgdl.inputs.data.files import is_sheet, is_task, read_npz, read_sheet
from pgdl.inputs.data.image_folders import ImageFiles
from pgdl.inputs.data.labels import labels_of
from pgdl.inputs.data.loaders import examples_from_loader, is_loader
from pgdl.inputs.data.tokens import text_examples, tokens_of
from pgdl.inputs.data.training_set import Streamed, TrainingSet, in_memory
from pgdl.support.cells import name_key
from pgdl.support.notes import note


def read_training_set(
    data: Any,
    label: str | None = None,
    drop: Sequence[str] = (),
    seed: int = 0,
    awaits_preprocess: bool = False,
) -> TrainingSet:
    """If it `awaits_preprocess`, the inputs need not be numbers or texts yet."""
    data = Path(data) if isinstance(data, str | PathLike) else data
    if isinstance(data, Path) and is_sheet(data):
        return read_sheet(data, label, drop)
    if isinstance(data, pd.DataFrame):
        if label is None:
            raise PgdlError("data: for a DataFrame, name the column of labels with label=.")
        data = data.drop(columns=column_named(data, label)), data[column_named(data, label)]
    if _has_weights(data):
        note(WEIGHTS_IGNORED)
        data = data[:2]
    is_pair = isinstance(data, tuple | list) and len(data) == 2
    if drop and not (is_pair and isinstance(data[0], pd.DataFrame)):
        raise PgdlError("drop names columns, but the data is not a CSV file or a DataFrame.")
    if is_pair or isinstance(data, Mapping):
        x, y = split(data)
        if isinstance(x, Mapping):
            return Streamed(text_examples(tokens_of(x), y), seed)
        x = x.drop(columns=[column_named(x, name) for name in drop]) if drop else x
        return in_memory(x, labels_of(y, "data"), awaits_preprocess=awaits_preprocess)
    if hasattr(data, "element_spec") or (isinstance(data, Path) and is_task(data)):
        import_quietly()
        from pgdl.inputs.data.tf_datasets import examples_from

        return Streamed(examples_from(data), seed)
    if isinstance(data, Path) and data.is_dir():
        return ImageFiles(data)
    if isinstance(data, Path):
        x, y = read_npz(data, "train")
        return in_memory(x, labels_of(y, str(data)), str(data), awaits_preprocess)
    if is_loader(data) and not isinstance(data, tuple):
        return Streamed(examples_from_loader(data), seed)
    raise PgdlError(
        f"data is a {type(data).__name__}. Give (x, y), a DataFrame, a Dataset or DataLoader, or "
        "the path of an .npz, a CSV, a folder of class folders or a PGDL task."
    )


def column_named(frame: pd.DataFrame, name: Any) -> Any:
    """The frame's own spelling of a column's name."""
    alike = [column for column in frame if name_key(str(column)) == name_key(str(name))]
    if name not in frame and len(alike) != 1:
        raise PgdlError(
            f"data: no column is named {name!r}. {suggestion(str(name), map(str, frame))}"
        )
    if list(frame).count(name) > 1:
        raise PgdlError(f"data: two columns are named {name!r}. Rename one.")
    return name if name in frame else alike[0]


def _has_weights(data: Any) -> bool:
    """Whether it is (x, y, weights), and not three examples or (ids, mask, y)."""
    if not isinstance(data, tuple | list) or len(data) != 3 or isinstance(data[0], tuple):
        return False
    return np.ndim(data[2]) == 1 and not isinstance(split(data)[0], Mapping)
