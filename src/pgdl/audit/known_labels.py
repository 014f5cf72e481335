"""The validation labels that a user has for some rows of a table of predictions."""

from collections.abc import Sequence
from os import PathLike
from typing import Any

import pandas as pd

from pgdl.audit.prediction_tables import TableLayout, WideTable, read_frame
from pgdl.audit.sheet import LABEL
from pgdl.contract.errors import PgdlError, listing
from pgdl.support.cells import find_column, matching


def known_labels(
    validation: Any, table: WideTable, shown: Sequence[Any], layout: TableLayout
) -> dict[int, str]:
    """Return them by their rows' positions, from a column, a table to join, or a Series."""
    if layout.labels:
        column = find_column(layout.labels, table.cells, "--validation")
        labels = table.cells[column].reset_index(drop=True)
    else:
        labels = _by_position(*_keyed(validation, table, shown))
    texts = labels.dropna().map(str).str.strip()
    return dict(texts[texts != ""].items())


def _keyed(validation: Any, table: WideTable, shown: Sequence[Any]) -> tuple[pd.Series, pd.Index]:
    """Return the labels under their keys, and the key of each row of the predictions."""
    cells = table.cells
    named = [table.id] if table.id else shown
    if isinstance(validation, str | PathLike) or hasattr(validation, "columns"):
        frame = read_frame(validation, named[:1])
    else:
        frame = pd.Series(validation).to_frame(LABEL)
    levels = [name for name in frame.index.names if name and matching(name, cells, is_wild=False)]
    frame = frame.reset_index([name for name in levels if name not in frame])

    shared = [column for column in cells if matching(column, frame, is_wild=False)]
    keys = [column for column in named if column in shared]
    if not keys and len(frame.columns) > 1:  # any other column that tells all the rows apart
        others = (column for column in shared if column not in table.models)
        keys = [column for column in others if cells[column].astype(str).is_unique]
    own_keys = [find_column(key, frame, "validation") for key in keys]
    rest = [column for column in frame if column not in own_keys]
    labels = frame[rest[0] if len(rest) == 1 else find_column(LABEL, rest, "validation")]
    if keys:
        own_ids = pd.MultiIndex.from_frame(frame[own_keys].astype(str))
        return labels.set_axis(own_ids), pd.MultiIndex.from_frame(cells[keys].astype(str))

    has_index = isinstance(validation, pd.Series | pd.DataFrame | dict)
    if labels.index.equals(pd.RangeIndex(len(labels))) and not isinstance(validation, dict):
        is_clear = len(labels) == len(cells)
    elif table.id and not labels.index.equals(cells.index):
        # Its index must not hold ids that would pick other rows.
        ids = cells[table.id]
        is_clear = list(ids) == list(cells.index) or not labels.index.isin(ids).all()
    else:
        is_clear = True
    if not is_clear:
        raise PgdlError(
            f"validation: nothing says which of the {len(cells)} rows its {len(labels)} labels "
            "are for. Give a table that has a column in common with the predictions, such as their "
            "ids. Or give a label for every row in their order, empty where you have none."
        )
    return labels, cells.index if has_index else labels.index


def _by_position(labels: pd.Series, keys: pd.Index) -> pd.Series:
    # Of copies of one example, the first takes the label.
    firsts = pd.Series(range(len(keys)), keys)[~keys.duplicated()]
    positions = firsts.reindex(labels.index)
    if len(strays := labels.index[positions.isna() | labels.index.duplicated()]):
        raise PgdlError(
            f"validation: {listing(strays.get_level_values(0))} come twice, or are not among "
            f"the predictions, which have {listing(keys.get_level_values(0), 3)}. Give "
            "each labelled example one row there, and the same --id or --show column."
        )
    return labels.set_axis(positions.astype(int))
