"""Reading examples that no model was trained on, with labels or without, in the training's form."""

from collections.abc import Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from pgdl.contract.errors import PgdlError, listing
from pgdl.inputs.data.arrays import as_inputs
from pgdl.inputs.data.batches import ending, inputs_in
from pgdl.inputs.data.files import is_sheet, read_unlabelled_arrays
from pgdl.inputs.data.image_folders import ImageFiles, decoding_for
from pgdl.inputs.data.labels import Labels, labels_of
from pgdl.inputs.data.loaders import is_iterable_dataset, is_loader
from pgdl.inputs.data.reading import read_training_set
from pgdl.inputs.data.training_set import (
    InMemory,
    Streamed,
    Table,
    Texts,
    TrainingSet,
    in_memory,
    size_of,
)
from pgdl.support.cells import name_key
from pgdl.support.notes import note, remark
from pgdl.support.tables import read_table

_TOKENS = "tokenized texts are not supported here. Give texts themselves, for training too."


class Fresh(NamedTuple):
    data: InMemory | ImageFiles
    source: Any  # what a person would look at: image files, or inputs with all their columns


def read_validation(given: Any, training: TrainingSet, label: str | None, seed: int) -> Fresh:
    try:
        found = read_training_set(given, label, seed=seed, awaits_preprocess=True)
    except PgdlError as error:
        raise PgdlError(f"validation: {str(error).removeprefix('data: ')}") from None
    if isinstance(found, Streamed):
        x, y = found.examples.sample(found.examples.count(seed), seed)
        found = InMemory(x, labels_of(y, "validation"))
    assert isinstance(found, InMemory | ImageFiles)
    return Fresh(_like(training, found, "validation"), None)


def read_unlabelled(given: Any, training: TrainingSet, label: str | None) -> Fresh:
    given, where = Path(given) if isinstance(given, str | PathLike) else given, "unlabelled"
    faults, source = None, None
    if isinstance(given, Path) and given.is_dir():
        files = ImageFiles(given, has_classes=False)
        return Fresh(_like(training, files, str(given)), files)
    if isinstance(given, Path) and is_sheet(given):
        columns = list(map(str, getattr(getattr(training, "inputs", None), "columns", ())))
        cells, where = read_table(given, columns[-1:]), str(given)
        (given, faults), source = cells.frame(), pd.DataFrame(cells.columns, cells.lines)
        if isinstance(training, Table):  # its words stay words, even where they look like numbers
            for name in {name_key(columns[p]) for p in training.word_columns}:
                for own in (each for each in given if name_key(each) == name):
                    if pd.api.types.is_numeric_dtype(given[own]):
                        given[own] = source[own].astype(object).where(source[own] != "")
    elif isinstance(given, Path):
        given, where = read_unlabelled_arrays(given), str(given)
    elif isinstance(given, tuple) and len(given) == 2 and not isinstance(given[0], str):
        raise PgdlError("unlabelled: expected inputs alone. Give (x, y) as validation=.")
    elif isinstance(given, Mapping):
        given = _inputs_of(given)
    elif hasattr(given, "element_spec") or (
        is_loader(given) and not isinstance(given, list | tuple) and not sparse.issparse(given)
    ):
        given = _whole(given, training)
    if not hasattr(given, "shape") and not isinstance(given, list | tuple):
        raise PgdlError(f"{where}: is a {type(given).__name__}. Give it as you gave the data.")
    if not size_of(given):
        raise PgdlError(f"{where}: has no examples.")
    source = given if source is None else source
    if isinstance(given, pd.DataFrame) and label is not None:
        own = [name for name in given if name_key(str(name)) == name_key(str(label))]
        if given[own].notna().any(axis=None):
            note(f"{where}: its labels were not read. To use them, give it as validation.")
        given, source = given.drop(columns=own), source.drop(columns=own)
    unknown = Labels([0], np.zeros(size_of(given), int))
    found = in_memory(given, unknown, where, awaits_preprocess=True)
    if faults is not None:
        found = Table(given, unknown, where, faults)
    return Fresh(_like(training, found, where), source)


def _like(training: TrainingSet, found: InMemory | ImageFiles, where: str) -> Any:
    if isinstance(training, Streamed) and training.examples.longest_text:
        raise PgdlError(f"{where}: {_TOKENS}")
    if isinstance(training, ImageFiles):
        if not (isinstance(found, ImageFiles) or getattr(found.inputs, "ndim", 0) == 4):
            raise PgdlError(f"{where}: the training set is a folder of images. Give one here too.")
        if isinstance(found, InMemory) and found.inputs.max() <= 2:
            raise PgdlError(f"{where}: expected pixels from 0 to 255, as in the training images.")
        return found
    sample: Any = training.as_sample(500) if isinstance(training, Streamed) else training
    model = sample.inputs
    if isinstance(found, ImageFiles):
        x = _decoded(found, model, where)
    elif isinstance(training, Table) and isinstance(model, pd.DataFrame):
        x = _with_columns(training, found, where)
    elif isinstance(training, Texts):
        x = (
            found.texts().inputs
            if isinstance(found, Table) and found.word_columns
            else found.inputs
        )
        if isinstance(next(iter(x)), str) != isinstance(next(iter(model)), str):
            raise PgdlError(f"{where}: expected texts, as in the training set.")
    elif hasattr(model, "shape"):
        x = _with_shape(found.inputs, model, where)
    else:  # only a `preprocess` knows this form
        x = found.inputs
    as_tensor = getattr(getattr(training, "as_given", None), "new_tensor", lambda x: x)
    return in_memory(as_tensor(x), found.labels, where, awaits_preprocess=True)


def _with_shape(x: Any, model: Any, where: str) -> Any:
    x = x if sparse.issparse(x) else as_inputs(x, where)
    if [n for n in x.shape[1:] if n > 1] != [n for n in model.shape[1:] if n > 1]:
        raise PgdlError(
            f"{where}: its examples have the shape {x.shape[1:]}, and those of the training set "
            f"{model.shape[1:]}. Give both in one form."
        )
    if sparse.issparse(model):
        return sparse.csr_matrix(x)
    x = x.toarray() if sparse.issparse(x) else x.reshape(-1, *model.shape[1:])
    if not np.isfinite(x).all() and np.isfinite(model).all():
        raise PgdlError(f"{where}: has NaN or infinite values. Mend or drop those examples.")
    return x


def _with_columns(training: Table, found: InMemory, where: str) -> pd.DataFrame:
    """With the training set's columns, in its order and of its types."""
    model, frame = training.inputs, pd.DataFrame(found.inputs)
    if not isinstance(found.inputs, pd.DataFrame) and frame.shape[1] == model.shape[1]:
        frame.columns = model.columns
    names = {**{name_key(str(name)): name for name in frame}, **{name: name for name in frame}}
    own = {name: names.get(name, names.get(name_key(str(name)))) for name in model}
    if missing := [name for name in own if own[name] is None]:
        raise PgdlError(
            f"{where}: lacks the training set's columns {listing(missing)}. Add them, or leave "
            "them out of both with --drop (drop=)."
        )
    frame = frame[list(own.values())].set_axis(model.columns, axis=1).copy()
    words = Table(frame, found.labels).word_columns
    for place, (name, column) in enumerate(model.items()):
        values = frame[name]
        if place in words and place not in training.word_columns and values.notna().any():
            plain = PgdlError(f"{where}: {name!r} has words, but numbers in the training set.")
            raise getattr(found, "faults", {}).get(own[name], plain)
        if isinstance(column.dtype, pd.CategoricalDtype):  # a booster goes by the levels' codes
            levels = pd.unique(pd.Series([*column.cat.categories, *values.dropna().unique()]))
            frame[name] = pd.Categorical(values, levels, column.cat.ordered)
    return frame


def _decoded(files: ImageFiles, model: Any, where: str) -> np.ndarray:
    """Image files as arrays like those of the training set."""
    shape = getattr(model, "shape", ())[1:]
    if not (how := decoding_for(shape)).size or model.min() < 0 or model.max() > 255:
        raise PgdlError(
            f"{where}: holds image files, but the training set is not plain pixels. Give both as "
            "folders with a preprocess, or both as arrays."
        )
    x = files.load(how=how)[0]
    if model.max() <= 1:
        remark(f"{where}: the pixels were divided by 255, like those of the training set.")
        x /= 255
    x = x if x.shape[1:3] == shape[:2] else np.moveaxis(x, -1, 1)
    return (x.round() if model.dtype.kind in "iu" else x).astype(model.dtype).reshape(-1, *shape)


def _whole(stream: Any, training: TrainingSet) -> Any:
    """All the inputs of a Dataset or a loader, which must give them in the same order each time."""
    if isinstance(training, Streamed):
        axes = len(training.examples.shape)
    else:
        axes = getattr(getattr(training, "inputs", None), "ndim", 4) - 1

    def batches() -> Iterator[np.ndarray]:
        is_indexed = hasattr(stream, "__getitem__") and hasattr(stream, "__len__")
        is_indexed &= not is_iterable_dataset(stream)
        for item in (stream[at] for at in range(len(stream))) if is_indexed else stream:
            x = np.array(as_inputs([_inputs_of(item)], "unlabelled")[0])
            yield x if x.ndim > axes else x[None]

    pairs = ending(((x, x) for x in batches()), hasattr(stream, "__getitem__"), "Give it an end.")
    parts = [x for x, _ in pairs]
    if len({part.shape[1:] for part in parts}) != 1:
        raise PgdlError("unlabelled: expected one or more examples, all of one shape.")
    if not all(map(np.array_equal, parts[:8], batches())):
        raise PgdlError(
            "unlabelled: it shuffles, or its transforms are random, so a position would name no "
            "example. Give it as you would a validation set."
        )
    return np.concatenate(parts)


def _inputs_of(item: Any) -> Any:
    item = inputs_in(item[0] if isinstance(item, tuple | list) else item)
    if isinstance(item, Mapping):
        raise PgdlError(f"unlabelled: {_TOKENS}")
    return item
