"""Putting new examples in the form of the training set, or refusing them."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pgdl.contract.errors import PgdlError, listing
from pgdl.data.arrays import as_inputs
from pgdl.data.dataset import Dataset
from pgdl.data.forms import in_memory
from pgdl.data.images import ImageFiles, decoding_for
from pgdl.data.sources.tokens import NOT_FOR_NEW
from pgdl.data.streams import StreamedDataset
from pgdl.data.tables import Frame
from pgdl.data.texts import Texts
from pgdl.support.cells import name_key
from pgdl.support.notes import remark


def conformed(new: Dataset, training: Dataset) -> Dataset:
    """Columns go by their names. What a person sees of an example stays as it was given."""
    where = new.where
    model = training.inputs
    if any(
        isinstance(data, StreamedDataset) and data.flow.longest_text for data in (new, training)
    ):
        raise PgdlError(f"{where}: {NOT_FOR_NEW}")
    if isinstance(training, ImageFiles):
        return new if isinstance(new, ImageFiles) else _as_images(new)
    if isinstance(new, ImageFiles):
        x = _decoded(new, model)
    elif isinstance(training, Frame):
        x = _with_columns(new, training)
    elif isinstance(training, Texts):
        x = (new.texts(is_wanted=True) or new).inputs
        if isinstance(next(iter(x)), str) != isinstance(next(iter(model)), str):
            raise PgdlError(f"{where}: expected texts, as in the training set.")
    else:  # without a shape, only a `preprocess` knows the form
        x = _with_shape(new.inputs, model, where) if hasattr(model, "shape") else new.inputs
    as_tensor = getattr(getattr(training, "as_given", None), "new_tensor", lambda x: x)
    reshaped = in_memory(as_tensor(x), new._labels, where, awaits_preprocess=True)
    reshaped.source = new.source
    if isinstance(reshaped, Frame):  # even a column that is all blank here
        reshaped.word_columns = training.word_columns
    if isinstance(new, ImageFiles) or (new.columns and not reshaped.columns):
        vars(reshaped).update(shown=new.shown, pictures=new.pictures, folder=new.folder)
    return reshaped


def _as_images(new: Dataset) -> Dataset:
    if getattr(new.inputs, "ndim", 0) != 4:
        raise PgdlError(f"{new.where}: the training set is a folder of images. Give one here too.")
    if new.inputs.max() <= 2:
        raise PgdlError(f"{new.where}: expected pixels from 0 to 255, as in the training images.")
    return new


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
    low, high = sorted(np.abs(table[:1000], dtype=float).mean() for table in (x, model))
    if min(len(x), len(model)) >= 20 and high > 100 * low > 0:
        raise PgdlError(
            f"{where}: its values are on another scale than the training set's. Give both on one."
        )
    return x


def _with_columns(new: Dataset, training: Frame) -> pd.DataFrame:
    """With the training set's columns, in its order and of its types."""
    model = training.inputs
    frame = pd.DataFrame(new.inputs)
    if not new.columns and frame.shape[1] == model.shape[1]:
        frame.columns = model.columns
    names = {**{name_key(str(name)): name for name in frame}, **{name: name for name in frame}}
    own = {name: names.get(name, names.get(name_key(str(name)))) for name in model}
    if missing := [name for name in own if own[name] is None]:
        raise PgdlError(
            f"{new.where}: lacks the training set's columns {listing(missing)}. Add them, or "
            "leave them out of both with --drop (drop=)."
        )
    frame = frame[list(own.values())].set_axis(model.columns, axis=1).copy()
    words = Frame(frame, None).word_columns
    for place, (name, column) in enumerate(model.items()):
        if place in training.word_columns and place not in words and new.is_from_file:
            typed = new.source[own[name]].astype(object)  # words, though they look like numbers
            frame[name] = typed.where(typed != "")
        values = frame[name]
        if place in words and place not in training.word_columns and values.notna().any():
            plain = PgdlError(f"{new.where}: {name!r} has words, but numbers in the training set.")
            raise new.faults.get(str(own[name]), plain)
        if isinstance(column.dtype, pd.CategoricalDtype):  # a booster goes by the levels' codes
            levels = pd.unique(pd.Series([*column.cat.categories, *values.dropna().unique()]))
            frame[name] = pd.Categorical(values, levels, column.cat.ordered)
    return frame


def _decoded(files: ImageFiles, model: Any) -> np.ndarray:
    """Image files as arrays like those of the training set."""
    shape = getattr(model, "shape", ())[1:]
    if not (how := decoding_for(shape)).size or model.min() < 0 or model.max() > 255:
        raise PgdlError(
            f"{files.where}: holds image files, but the training set is not plain pixels. Give "
            "both as folders with a preprocess, or both as arrays."
        )
    x = files.load(how=how)
    if model.max() <= 1:
        remark(f"{files.where}: the pixels were divided by 255, like those of the training set.")
        x /= 255
    x = x if x.shape[1:3] == shape[:2] else np.moveaxis(x, -1, 1)
    return (x.round() if model.dtype.kind in "iu" else x).astype(model.dtype).reshape(-1, *shape)
