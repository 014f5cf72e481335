"""Which of a model's outputs stands for each class of its training set."""

from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from pgdl.contract.errors import PgdlError, listing
from pgdl.data.dataset import Dataset
from pgdl.data.labels import Numbers, meaning, places_among
from pgdl.support.notes import note, remark


def number_classes(
    data: Dataset,
    names: Sequence[Any],
    count_outputs: Callable[[], int],
    try_out: Callable[[], tuple[np.ndarray, np.ndarray]],
) -> Numbers:
    """Number the classes, by the model's `names` if any. `try_out` gives predictions and codes."""
    classes = data.labels.classes
    named = places_among(classes, names)
    if None not in named:
        return cast(Numbers, tuple(named))
    if data.labels.are_named and any(isinstance(name, str) for name in names):
        odd = [name for name, place in zip(classes, named, strict=True) if place is None]
        raise PgdlError(
            f"its classes ({listing(names)}) lack {listing(odd)}. Give the labels by its names, or "
            "by its numbers."
        )
    if classes[0] == -1 and len(names) and None not in named[1:] and len(classes) > len(names):
        raise PgdlError(
            "the label -1 marks unlabelled rows, on which a fit cannot be judged. Give only the "
            "labelled rows, with the model's predict_proba."
        )
    outputs = count_outputs()
    ranks = tuple(range(len(classes)))
    if data.folder or (not data.labels.are_named and len(classes) == outputs):
        orders = [ranks]
    else:
        orders = data.labels.orders() if data.labels.are_named else [tuple(map(int, classes))]
    fitting = [order for order in orders if min(order) >= 0 and max(order) < outputs]
    if not fitting:
        raise PgdlError(
            f"the data has the classes {listing(classes, 20)}, but the model has {outputs} "
            "classes. Give the labels that it was trained on."
        )
    if fitting[1:]:
        predictions, codes = try_out()
        fitting.sort(key=lambda order: np.mean(np.array(order)[codes] != predictions))
    spellings = (np.compress(np.equal(fitting[0], n), classes) for n in sorted(set(fitting[0])))
    shown = listing([" = ".join(map(str, alike)) for alike in spellings], 20)
    is_as_written = all(meaning(name) == n for name, n in zip(classes, fitting[0], strict=True))
    if orders[1:] and not is_as_written:
        note(f"the classes can be numbered in several ways, and this order fits it best: {shown}.")
    elif not is_as_written and not data.folder:
        remark(f"classes numbered in this order: {shown}.")
    return fitting[0]
