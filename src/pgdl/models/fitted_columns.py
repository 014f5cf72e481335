"""A frame as a fitted object of scikit-learn's kind saw it: its columns, and their categories."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pgdl.contract.errors import PgdlError, listing
from pgdl.data.dataset import Dataset
from pgdl.data.labels import meaning, places_among
from pgdl.support.cells import name_key


def names_of(estimator: Any) -> list[str]:
    """The columns that it was fitted on. Boosters make up names for those of a bare array."""
    homes = (getattr(estimator, home, None) for home in ("feature_names_in_", "feature_names_"))
    names = list(map(str, next((home for home in homes if home is not None), ())))
    is_made_up = all(re.fullmatch(f"(Column_)?{at}", name) for at, name in enumerate(names))
    return [] if is_made_up and not _has_own_names(estimator, names) else names


def _has_own_names(estimator: Any, names: list[str]) -> bool:
    return hasattr(estimator, "feature_names_in_") and names[:1] == ["0"]


def parts_of(estimator: Any, names: Sequence[str] = ()) -> Iterator[tuple[Any, Sequence[str]]]:
    """It and the estimators inside it, each with the last names that its columns had."""
    if isinstance(estimator, list | tuple):
        for item in estimator:
            yield from parts_of(item, names)
    elif hasattr(estimator, "get_params") and not isinstance(estimator, type):
        names = names_of(estimator) or names
        yield estimator, names
        yield from parts_of(list(vars(estimator).values()), names)


def categories_in(estimator: Any, table: Dataset) -> dict[str, Any]:
    """The columns that some part takes for categories: each one's levels, or a booster's dtype."""
    categories: dict[str, Any] = {}
    for part, names in parts_of(estimator):
        if names and len(levels := getattr(part, "categories_", ())) == len(names):
            categories |= dict(zip(names, levels, strict=True))
        elif names and hasattr(part, "booster_"):  # LightGBM
            words = set(map(name_key, map(str, table.inputs.columns[table.word_columns])))
            ordered = {place for place, name in enumerate(names) if name_key(name) in words}
            places = sorted({*part.booster_.params.get("categorical_column", ()), *ordered})
            for place, known in zip(places, part.booster_.pandas_categorical or (), strict=False):
                categories[names[place]] = pd.CategoricalDtype(known)
        elif names and hasattr(part, "get_booster") and hasattr(part, "n_features_in_"):  # XGBoost
            kinds = zip(names, part.get_booster().feature_types or (), strict=False)
            categories |= {name: pd.CategoricalDtype() for name, kind in kinds if kind == "c"}
    for part, names in parts_of(estimator):  # last, since it has an encoder of its own inside
        if names and str(getattr(part, "categorical_features", "")) == "from_dtype":
            marked = np.flatnonzero(vars(part).get("is_categorical_", ())).tolist()
            categories |= {names[place]: pd.CategoricalDtype() for place in marked}
    return categories


def dropped_by(estimator: Any) -> set[str]:
    """The columns that it was fitted on, but that its first step throws away."""
    while hasattr(estimator, "steps") or hasattr(estimator, "best_estimator_"):
        estimator = estimator[0] if hasattr(estimator, "steps") else estimator.best_estimator_
    names = pd.Series(names_of(estimator))
    steps = getattr(estimator, "transformers_", ())
    chosen = (columns for _, step, columns in steps if step == "drop" and len(names))
    return {names.get(c, c) for columns in chosen if isinstance(columns, list) for c in columns}


def fitted_frame(estimator: Any, table: Dataset, frame: pd.DataFrame) -> pd.DataFrame:
    """Rows of the table with the estimator's columns, in its order and under its names."""
    if not (names := names_of(estimator)):
        return frame
    frame = frame.iloc[:, places_of(names, table)].set_axis(names, axis=1)
    for name, known in categories_in(estimator, table).items():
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


def places_of(names: list[str], table: Dataset) -> list[int]:
    spelled = {str(column): place for place, column in enumerate(table.inputs.columns)}
    alike = {name_key(column): place for column, place in spelled.items()}
    places = [spelled.get(name, alike.get(name_key(name), -1)) for name in names]
    headers = list(map(str, table.inputs.columns))
    if len(spelled) < len(headers) and (twice := [n for n in names if headers.count(n) > 1]):
        raise PgdlError(f"{table.where}: two columns are named {twice[0]!r}. Rename one.")
    if missing := [name for name, place in zip(names, places, strict=True) if place < 0]:
        raise PgdlError(
            f"{table.where}: lacks the columns {listing(missing)}, on which the model was fitted. "
            "Give them under those names, or the preprocess= that makes them."
        )
    return places


def _respelled(column: pd.Series, known: Any) -> pd.Series:
    """A file does not say whether 007 is a number or NA a blank, but the known levels do."""
    codes, values = pd.factorize(column, use_na_sentinel=False)
    levels = np.asarray([] if known is None else known, object)
    places = places_among(list(values), list(levels))
    if all(place is None for place in places):  # a step before the encoder has changed them
        return column
    is_words = any(isinstance(level, str) for level in levels)

    def respelled(value: Any, place: int | None) -> Any:
        is_empty = pd.isna(value) and not pd.api.types.is_numeric_dtype(column)
        if place is not None and not (is_empty and isinstance(levels[place], str)):
            return levels[place]
        return np.nan if meaning(value) == "" else str(value) if is_words else value

    result = pd.Series(
        np.array(list(map(respelled, values, places)), object)[codes], column.index, object
    )
    return result if is_words else result.infer_objects()
