"""Exports of predictions, wide or long and in one file or several, as one wide table."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from pgdl.audit.classes import class_key
from pgdl.contract.errors import PgdlError, listing
from pgdl.data.dataset import MOST_SHOWN
from pgdl.data.forms import as_pandas
from pgdl.data.sources.files import read_cells
from pgdl.support.cells import find_column, matching

MOSTLY = 0.9  # of the rows


class TableLayout(NamedTuple):
    """What the user says that the columns mean."""

    shown: Sequence[str] = ()
    models: Sequence[str] = ()  # names or patterns; by default, every other column
    drop: Sequence[str] = ()
    id: str | None = None
    long: Sequence[str] = ()  # the columns of the example, of the model and of its prediction
    labels: str | None = None  # the column of validation labels


class WideTable(NamedTuple):
    cells: pd.DataFrame  # a row for each example
    models: list[Any]  # its columns of predictions
    id: Any = None


def is_table(given: Any) -> bool:
    parts = given if isinstance(given, list | tuple) and given else [given]
    return all(isinstance(part, str | PathLike) or hasattr(part, "columns") for part in parts)


def column_names(examples: Any, predictions: Any) -> list[str]:
    """Return the columns that `examples` names, or none if it holds the examples themselves."""
    if isinstance(examples, str):
        return [examples]
    is_texts = isinstance(examples, list | tuple) and all(isinstance(e, str) for e in examples)
    if not (is_texts and examples and is_table(predictions)):
        return []
    first = predictions[0] if isinstance(predictions, list | tuple) else predictions
    # A file's rows are not counted yet, but a pool has far more of them than a sheet has columns.
    rows = len(first) if hasattr(first, "columns") else None
    are_examples = len(examples) == rows if rows else len(examples) > MOST_SHOWN
    return [] if are_examples else list(examples)


def wide_table(given: Any, layout: TableLayout) -> WideTable:
    """Read a table or a list of them, each a DataFrame or a path."""
    if layout.long and (len(layout.long) != 3 or layout.id):
        raise PgdlError("--long (long=) takes three columns, id,model,prediction, and no --id.")
    sources = given if isinstance(given, list | tuple) else [given]
    header = [layout.id] if layout.id else layout.long or layout.shown
    frames = {_name(source, sources): read_frame(source, header) for source in sources}
    if layout.long:
        return _pivoted(pd.concat(frames.values()), layout)
    require_models({name for frame in frames.values() for name in frame}, layout)
    if len(sources) > 1:
        return _joined(frames, layout)
    (cells,) = frames.values()
    id_column = layout.id and find_column(layout.id, cells, "predictions")
    shown = [find_column(name, cells, "predictions") for name in layout.shown]
    _refuse_long(cells, [id_column] if id_column else shown)
    for name in layout.drop:
        find_column(name, cells, "predictions")
    return WideTable(cells, chosen_models(cells, layout), id_column)


def read_frame(source: Any, header: Sequence[str]) -> pd.DataFrame:
    is_path = isinstance(source, str | PathLike)
    frame = read_cells(Path(source), header) if is_path else as_pandas(source)
    for name in frame.columns[frame.columns.duplicated()]:
        raise PgdlError(f"predictions: two columns are named {name!r}. Rename one.")
    return frame


def chosen_models(names: Any, layout: TableLayout) -> list[Any]:
    """Return those that match the patterns for models and have no other role."""
    roles = filter(None, [*layout.shown, *layout.drop, layout.id, layout.labels])
    taken = [column for name in roles for column in matching(name, names, is_wild=False)]
    wanted = [column for pattern in layout.models for column in matching(pattern, names)]
    return [name for name in dict.fromkeys(wanted if layout.models else names) if name not in taken]


def require_models(names: Any, layout: TableLayout) -> None:
    """Refuse a name or pattern for models that matches nothing."""
    for pattern in layout.models:
        if not matching(pattern, names):
            find_column(pattern, names, "predictions")  # which suggests a name


def _name(source: Any, sources: Sequence[Any]) -> str:
    if not isinstance(source, str | PathLike):
        return f"table {[other is source for other in sources].index(True) + 1}"
    stems = [Path(source).stem for source in sources if isinstance(source, str | PathLike)]
    return Path(source).stem if stems.count(Path(source).stem) == 1 else str(source)


def _joined(frames: Mapping[str, pd.DataFrame], layout: TableLayout) -> WideTable:
    if not layout.id:
        raise PgdlError("several files need --id (id=), the column by which their rows are joined.")
    others: dict[Any, dict[str, pd.Series]] = {}  # the columns that are no models, by file
    models: dict[str, pd.Series] = {}
    for file, frame in frames.items():
        frame = frame.set_index(frame[find_column(layout.id, frame, file)].map(str).rename(None))
        own = chosen_models(frame, layout)
        models |= {file if len(own) == 1 else f"{file}.{name}": frame[name] for name in own}
        for name in frame.columns.drop(own):
            others.setdefault(name, {})[file] = frame[name]
    cells = _aligned(models)
    for name, by_file in others.items():
        if any(matching(shown, [name], is_wild=False) for shown in layout.shown):
            _require_same_examples(name, _aligned(by_file))
        cells[name] = next(iter(by_file.values()))
    return WideTable(cells, list(models), find_column(layout.id, cells, "predictions"))


def _require_same_examples(column: Any, by_source: pd.DataFrame) -> None:
    """Refuse ids that stand for other examples in each file, as row numbers may."""
    texts = by_source.map(lambda cell: class_key(cell) or None, na_action="ignore")
    fractions = by_source.apply(pd.to_numeric, errors="coerce").astype(float) % 1 > 0
    texts = texts.mask(fractions)  # which each file may round in its own way
    if len(ids := texts.index[texts.nunique(axis=1) > 1]):
        raise PgdlError(
            f"predictions: {listing([*by_source])} differ in the {column!r} of the id {ids[0]}. "
            "Give an id that stands for the same example in all of them."
        )


def _pivoted(rows: pd.DataFrame, layout: TableLayout) -> WideTable:
    example, model, prediction = (find_column(name, rows, "predictions") for name in layout.long)
    rows = rows.set_index(rows[example].map(str).rename(None))
    cells = _aligned(dict(iter(rows.groupby(model, sort=False)[prediction])))
    require_models(cells, layout)
    for name in (column for shown in layout.shown for column in matching(shown, rows, False)):
        _require_same_examples(name, _aligned(dict(iter(rows.groupby(model, sort=False)[name]))))
    described = rows.drop(columns=[model, prediction]).groupby(level=0).first()
    described = described.rename(columns={name: f"{name} (data)" for name in cells})
    return WideTable(cells.join(described), chosen_models(cells, layout), example)


def _aligned(models: Mapping[Any, pd.Series]) -> pd.DataFrame:
    """Put the models' predictions side by side. Each must have one for every example."""
    examples = pd.Index(pd.concat(list(models.values())).index.unique())
    for name, predictions in models.items():
        if len(twice := predictions.index[predictions.index.duplicated()]):
            raise PgdlError(f"predictions: {name} has several for {listing(twice)}. Keep one each.")
        if len(absent := examples.difference(predictions.index)):
            raise PgdlError(
                f"predictions: {name} has no row for {listing(absent)}. Add rows with an empty "
                "prediction, which counts as wrong, or remove those examples for every model."
            )
    return pd.DataFrame(dict(models), examples)


def _refuse_long(cells: pd.DataFrame, identifying: list[Any]) -> None:
    """Refuse a table in which each example comes once for each value of some column."""
    examples = cells[identifying].astype(str)
    if identifying and examples.duplicated(keep=False).mean() > MOSTLY:
        for column in cells.columns.difference(identifying, sort=False):
            pairs = examples.join(cells[column].astype(str)).drop_duplicates()
            complete = len(examples.drop_duplicates()) * pairs[column].nunique()
            if len(pairs) > MOSTLY * max(len(cells), complete):
                raise PgdlError(
                    f"predictions: each example comes once for each {column!r}, as in a long "
                    f"table. Give --long {identifying[0]},{column},PREDICTION (long=)."
                )
