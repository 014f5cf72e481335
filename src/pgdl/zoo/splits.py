"""A user's training and test examples as plain arrays, with their classes numbered for a zoo."""

import math
from pathlib import Path

import numpy as np

from pgdl.contract.errors import PgdlError, listing
from pgdl.inputs.data.arrays import Arrays, Declared, checked_arrays
from pgdl.inputs.data.files import is_sheet, is_task, read_npz, read_sheet
from pgdl.inputs.data.image_folders import ImageFiles, decoding_for
from pgdl.support.cells import folded
from pgdl.support.notes import remark


def read_splits(
    source: Path, test: Path | None, label: str | None, takes: Declared = None
) -> tuple[Arrays, Arrays | None]:
    """The training examples; and those of `test`, else any that the source itself sets apart."""
    train, classes, columns = _read(source, "train", label, takes, [])
    if not test and not _holds_a_test_set(source):
        return train, None
    held_out, test_classes, _ = _read(test or source, "test", label, takes, columns)
    # Named classes are numbered by their order, so both sides must have the same names.
    if odd := classes ^ test_classes:
        raise PgdlError(f"{source} and {test} do not both have the classes {sorted(odd)}.")
    return train, held_out


def _holds_a_test_set(path: Path) -> bool:
    if path.is_dir() or is_sheet(path):
        return (path / "dataset_1" / "test").is_dir()
    with np.load(path) as archive:
        return {"x_test", "y_test"} <= set(map(str.lower, archive))


def _read(
    path: Path, split: str, label: str | None, takes: Declared, columns: list[str]
) -> tuple[Arrays, set[str], list[str]]:
    """The examples, the classes' names if they have any, and a CSV's columns of inputs."""
    if is_task(path):
        from pgdl.contract.shards import read_arrays

        return read_arrays(path, split), set(), []
    if path.is_dir():
        images = ImageFiles(path)
        return images.load(how=decoding_for(takes)), set(images.labels.classes), []
    if not is_sheet(path):
        return checked_arrays(*read_npz(path, split), where=str(path)), set(), []
    table = read_sheet(path, label, columns=columns)
    frame, labels = table.inputs, table.labels
    if columns and table.word_columns:
        words = listing(frame.columns[table.word_columns])
        raise PgdlError(f"{path}: {words} hold no numbers, but do in the training set.")
    width = len(columns) or math.prod(size or 0 for size in takes or [0])
    places = table.number_columns(lambda places: len(places) == width)
    table.require_filled(places)
    names = set(map(folded, labels.classes)) if labels.are_named else set()
    if names:
        remark(f"{path}: classes numbered in this order: {', '.join(sorted(names))}.")
    y = (labels.case_folded() if names else np.array(labels.classes))[labels.codes]
    x = frame.iloc[:, places].to_numpy(float)
    return checked_arrays(x, y, str(path)), names, list(frame.columns[places])
