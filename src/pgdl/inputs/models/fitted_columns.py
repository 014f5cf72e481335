"""A frame as a fitted object of scikit-learn's kind saw it: its columns, and their categories."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pgdl.contract.errors import PgdlError, listing
from pgdl.inputs.data.labels import places_among
from pgdl.inputs.data.training_set import Table
from pgdl.support.cells import name_key
from pgdl.support.notes import note


def names_of(estimator: Any) -> list[str]:
    """The columns that it was fitted on. LightGBM makes up names for those of a bare array."""
    names = list(map(str, getattr(estimator, "feature_names_in_", ())))
    return [] if all(re.fullmatch(r"Column_\d+", name) for name in names) else names


def parts_of(estimator: Any, names: Sequence[str] = ()) -> Iterator[tuple[Any, Sequence[str]]]:
    """It and the estimators inside it, each with the last names that its columns had."""
    if isinstance(estimator, list | tuple):
        for each in estimator:
            yield from parts_of(each, names)
    elif hasattr(estimator, "get_params") and not isinstance(estimator, type):
        names = names_of(estimator) or names
        yield estimator, names
        yield from parts_of(list(vars(estimator).values()), names)


def categories_in(estimator: Any) -> dict[str, Any]:
    """The columns that some part takes for categories: each one's levels, or a booster's dtype."""
    found: dict[str, Any] = {}
    for part, names in parts_of(estimator):
        if names and len(levels := getattr(part, "categories_", ())) == len(names):
            found |= dict(zip(names, levels, strict=True))
        elif names and hasattr(part, "booster_"):  # LightGBM
            places = part.booster_.params.get("categorical_column", ())
            for place, known in zip(places, part.booster_.pandas_categorical or (), strict=False):
                found[names[place]] = pd.CategoricalDtype(known)
        elif names and hasattr(part, "get_booster") and hasattr(part, "n_features_in_"):  # XGBoost
            kinds = zip(names, part.get_booster().feature_types or (), strict=False)
            found |= {name: pd.CategoricalDtype() for name, kind in kinds if kind == "c"}
    return found


def fitted_frame(estimator: Any, table: Table, frame: pd.DataFrame) -> pd.DataFrame:
    """Rows of the table with the estimator's columns, in its order and under its names."""
    if not (names := names_of(estimator)):
        return frame
    frame = frame.iloc[:, places_of(names, table)].set_axis(names, axis=1)
    for name, known in categories_in(estimator).items():
        if name in frame and table.is_from_file:
            frame[name] = _respelled(frame[name], getattr(known, "categories", known))
        if (
            name in frame
            and isinstance(known, pd.CategoricalDtype)
            and frame[name].dtype != "category"
        ):
            whole = table.inputs.iloc[:, places_of([name], table)[0]]  # a batch may lack a level
            levels = (
                known.categories
                if known.categories is not None
                else pd.Categorical(whole).categories
            )
            frame[name] = pd.Categorical(frame[name], levels)
    return frame


def places_of(names: list[str], table: Table) -> list[int]:
    spelled = {str(column): place for place, column in enumerate(table.inputs.columns)}
    alike = {name_key(column): place for column, place in spelled.items()}
    places = [spelled.get(name, alike.get(name_key(name), -1)) for name in names]
    if max(places) < 0 and len(names) == table.inputs.shape[1]:
        note(
            f"it was fitted on other names ({listing(names)}), so the columns were taken in order."
        )
        return list(range(len(names)))
    if missing := [name for name, place in zip(names, places, strict=True) if place < 0]:
        raise PgdlError(
            f"{table.where}: lacks the columns {listing(missing)}, on which the model was fitted. "
            "Give them too, or the preprocess= that makes them."
        )
    return places


def _respelled(column: pd.Series, known: Any) -> pd.Series:
    """A file does not say whether 007 is a number or NA a blank, but the known levels do."""
    codes, values = pd.factorize(column, use_na_sentinel=False)
    places = places_among(list(values), list(() if known is None else known))
    if None in places:
        return column
    return pd.Series(
        np.asarray(known, object)[np.array(places)[codes]], column.index
    ).infer_objects()
