"""The files that hold a training set: a CSV, an .npz, or a PGDL task."""

import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pgdl.contract.errors import PgdlError
from pgdl.inputs.data.arrays import Arrays
from pgdl.inputs.data.labels import labels_of
from pgdl.inputs.data.training_set import Table
from pgdl.support.tables import read_table

_NPZ_NAMES = {
    "train": [("x", "y"), ("x_train", "y_train")],
    "test": [("x_test", "y_test"), ("x", "y")],
}


def is_task(path: Path) -> bool:
    return (path / "dataset_1").is_dir()


def is_sheet(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() not in (".npz", ".npy")


def read_sheet(
    path: Path, label: str | None, drop: Sequence[str] = (), columns: Sequence[str] = ()
) -> Table:
    """Without the columns to `drop`; or with the given `columns` alone, in their order."""
    if label is None:
        raise PgdlError(f"{path}: for a CSV file, name the column of labels (--label COLUMN).")
    cells = read_table(path, [label], settings=[label])
    label = cells.find(label)
    frame, faults = cells.without(set(map(cells.find, drop)) - {label}).frame()
    if label in faults and 10 * sum(map(str.isdigit, cells.columns[label])) >= 9 * len(frame):
        raise faults[label]  # a slip among numbers would become a class
    labels = labels_of(frame.pop(label), f"{path}, column {label!r}")
    frame = frame[[c if c in frame else cells.find(c) for c in columns]] if columns else frame
    return Table(frame, labels, str(path), {c: faults[c] for c in faults if c in frame})


def read_unlabelled_arrays(path: Path) -> np.ndarray:
    """An .npy, or of an .npz the only array or the one named x."""
    if not path.exists():
        raise PgdlError(f"{path}: no such file or folder.")
    try:
        with path.open("rb") as file:
            found = np.load(file)
            if isinstance(found, np.ndarray):
                return found
            names = [name for name in found if name.lower() == "x"] or list(found)
            if len(names) == 1:
                return np.asarray(found[names[0]])
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise PgdlError(f"{path}: not a file of plain arrays ({error}).") from None
    raise PgdlError(f"{path}: expected the array x, and found {names}. Use np.savez(path, x=x).")


def read_npz(path: Path, split: str) -> Arrays:
    if not path.exists():
        raise PgdlError(f"{path}: no such file or folder.")
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            keys = {key.lower(): key for key in archive}
            for x, y in _NPZ_NAMES[split]:
                if x in keys and y in keys:
                    return archive[keys[x]], archive[keys[y]]
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise PgdlError(f"{path}: not an .npz of plain arrays ({error}).") from None
    raise PgdlError(
        f"{path}: expected the arrays x and y, or x_{split} and y_{split}, and found "
        f"{list(keys.values())}. Save it with np.savez(path, x=x, y=y)."
    )
