"""A validation set as labels that were drawn at random from new examples."""

import difflib
from collections import Counter
from typing import Any

import numpy as np

from pgdl.audit.labelling import Validation
from pgdl.contract.errors import PgdlError, listing
from pgdl.data.dataset import Dataset
from pgdl.data.labels import places_among
from pgdl.support.notes import note

REPEATED = 0.2  # of the rows, from which copies are no accident


def validation_of(data: Dataset, training: Dataset) -> tuple[Validation, list[Any]]:
    """Without its copies of training examples; and the classes, with any that only it has."""
    ids = data.ids()
    seen = Counter(training.ids())
    rows = np.flatnonzero(~are_copies(ids, seen))
    if len(rows) < len(ids):
        note(
            f"{data.where}: {len(ids) - len(rows)} of its examples are also training examples, and "
            "were left out."
        )
    if not len(rows):
        raise PgdlError(f"{data.where}: has no examples but training examples. Give new ones.")
    if len(set(ids)) / len(ids) < (1 - REPEATED) * len(seen) / seen.total():
        raise PgdlError(f"{data.where}: repeats many examples, as if oversampled. Give each once.")
    own = data.labels.classes
    classes = training.labels.classes
    places = places_among(own, classes)
    unknown = [name for name, place in zip(own, places, strict=True) if place is None]
    is_missing = len(own) - len(unknown) < len(classes)
    is_slip = any(
        isinstance(n, str) and difflib.get_close_matches(n, map(str, classes), 1, 0.7)
        for n in unknown
    )
    if unknown and (is_missing or is_slip):
        raise PgdlError(
            f"{data.where}: has the classes {listing(unknown)}, and the training set has "
            f"{listing(classes, 20)}. Name them alike."
        )
    if unknown:
        note(f"{data.where}: no model knows {listing(unknown)}, so those rows count as errors.")
    classes = [*classes, *unknown]
    return Validation(
        data, rows, np.array(places_among(own, classes))[data.labels.codes[rows]]
    ), classes


def are_copies(ids: list[str], seen: Counter[str]) -> np.ndarray:
    """None are, if the training set repeats itself about as often."""
    is_copy = np.array([example_id in seen for example_id in ids])
    by_chance = sum(count for count in seen.values() if count > 1) / seen.total()
    noise = np.sqrt(by_chance * (1 - by_chance) * (1 / len(ids) + 2 / seen.total()))
    return np.asarray(is_copy & (is_copy.mean() > by_chance + 3 * noise))
