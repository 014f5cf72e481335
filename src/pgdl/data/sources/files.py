"""The files that hold examples: CSV, Parquet, NumPy's, and a PGDL task."""

import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pgdl.contract.errors import PgdlError
from pgdl.data.labels import labels_of
from pgdl.data.tables import Frame
from pgdl.support.cells import name_key
from pgdl.support.tables import is_typed_file, read_table, read_typed_file

_NPZ_NAMES = {
    "train": [("x", "y"), ("x_train", "y_train")],
    "test": [("x_test", "y_test"), ("x", "y"), ("x_train", "y_train")],
}


def is_task(path: Path) -> bool:
    return (path / "dataset_1").is_dir()


def is_csv(path: Path) -> bool:
    return (
        path.is_file() and path.suffix.lower() not in (".npz", ".npy") and not is_typed_file(path)
    )


def read_csv(
    path: Path, label: str | None, drop: Sequence[str], is_labelled: bool, known: Sequence[str] = ()
) -> Frame:
    """The header is the row that names the labels, or else the `known` columns."""
    if is_labelled and label is None:
        raise PgdlError(f"{path}: for a CSV file, name the column of labels (--label COLUMN).")
    named = [str(label)] if is_labelled else []
    cells = read_table(path, named or known, settings=named)
    own = [name for name in cells.columns if label and name_key(name) == name_key(label)]
    frame, faults = cells.without(set(map(cells.find, drop)) - set(own)).frame()
    labels = None
    if is_labelled:
        label = cells.find(named[0])
        if label in faults and 10 * sum(map(str.isdigit, cells.columns[label])) >= 9 * len(frame):
            raise faults[label]  # a typing mistake among numbers would become a class
        labels = labels_of(frame[label], f"{path}, column {label!r}")
    data = Frame(frame.drop(columns=own), labels, str(path))
    data.faults = {c: faults[c] for c in faults if c not in own}
    data.is_from_file = True
    data.source = pd.DataFrame(cells.columns, frame.index, dtype=object).drop(columns=own)
    return data


def read_cells(path: Path, known: Sequence[str]) -> pd.DataFrame:
    """A table with its cells as they were typed. Its header is the row with the `known` columns."""
    if not path.is_file():
        raise PgdlError(f"{path}: no such file.")
    if is_typed_file(path):
        return read_typed_file(path)
    return pd.DataFrame(read_table(path, known).columns, dtype=object)


def read_arrays(path: Path, split: str | None) -> tuple[Any, Any]:
    """Those of a split. With none, inputs alone: an .npy, or the only array, or the one named x."""
    if not path.exists():
        raise PgdlError(f"{path}: no such file or folder.")
    try:
        with path.open("rb") as file:
            archive = np.load(file)
            arrays = {"x": archive} if isinstance(archive, np.ndarray) else archive
            keys = {key.lower(): key for key in arrays}
            if not split and (len(keys) == 1 or "x" in keys):
                return arrays[keys.get("x") or next(iter(arrays))], None
            for x, y in _NPZ_NAMES.get(split or "", ()):
                if x in keys and y in keys:
                    return arrays[keys[x]], arrays[keys[y]]
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise PgdlError(f"{path}: not an .npz of plain arrays ({error}).") from None
    wanted = f"arrays x and y, or x_{split} and y_{split}" if split else "array x"
    raise PgdlError(
        f"{path}: expected the {wanted}, and found {list(keys.values())}. Save it with "
        f"np.savez(path, x=x{', y=y' if split else ''})."
    )
