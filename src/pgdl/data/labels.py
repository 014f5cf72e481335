"""Labels as they were given, and the ways in which a model may have numbered their classes."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pgdl.contract.errors import PgdlError
from pgdl.data.arrays import as_numpy, whole_numbers
from pgdl.support.cells import BLANKS, PLAIN, folded

Numbers = tuple[int, ...]  # a model's number for each class


class Labels(NamedTuple):
    classes: list[Any]  # whole numbers, flags or names; sorted, unless they came in an order
    codes: np.ndarray  # each example's place among them
    as_given: Numbers = ()  # their numbers in a Categorical, which may have unused levels

    @property
    def are_named(self) -> bool:
        return isinstance(self.classes[0], str)

    def orders(self) -> list[Numbers]:
        """Each class's number if names count as they read, as they came, or as they sort."""
        plain = np.argsort(np.argsort(self.classes))
        values = list(map(int, self.classes)) if all(map(str.isdecimal, self.classes)) else []
        orders = (values, self.as_given, plain, self.case_folded())
        return list(dict.fromkeys(tuple(map(int, order)) for order in orders if len(order)))

    def case_folded(self) -> np.ndarray:
        return np.unique(list(map(folded, self.classes)), return_inverse=True)[1]


def labels_of(y: Any, where: str) -> Labels:
    values = as_numpy(y)
    if values.ndim and values.size == len(values):  # and so not one-hot
        column = pd.Series(y if values.ndim == 1 and hasattr(y, "isna") else values.ravel())
        if column.isna().any():
            place = f"{column.index.name or 'row'} {column.isna().idxmax()}"
            raise PgdlError(f"{where}: the label in {place} is blank. Drop that row.")
        if any(isinstance(label, str) for label in column.unique()):
            given = pd.Categorical(column)
            used, codes = np.unique(given.codes, return_inverse=True)
            return Labels(list(map(str, given.categories[used])), codes, tuple(used))
    classes, codes = np.unique(whole_numbers(values, where), return_inverse=True)
    return Labels(classes.astype(bool if values.dtype == bool else int).tolist(), codes)


def places_among(values: Sequence[Any], known: Sequence[Any]) -> list[int | None]:
    """Where each value is among those that a model knows: as it is spelled, or else as it reads."""
    spelled = {str(known_name): place for place, known_name in enumerate(known)}
    meant = {meaning(known_name): place for place, known_name in reversed(list(enumerate(known)))}
    return [spelled.get(str(value), meant.get(meaning(value))) for value in values]


def meaning(value: Any) -> float | str:
    """Equal for two spellings of one value. That of a blank is the empty text."""
    text = folded(str(value)).strip()
    text = {"false": "0", "true": "1"}.get(text, text)
    return float(text) if re.fullmatch(PLAIN, text) else "" if text in BLANKS else text
