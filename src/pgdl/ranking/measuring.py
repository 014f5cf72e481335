"""Opening one of the user's models, and keeping in its row whatever is said of it."""

import contextlib
import random
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from pgdl.contract.errors import PgdlError, explain, is_for_users, listing
from pgdl.inputs.models import REGRESSOR, Build, is_regressor, open_model, wants_of
from pgdl.inputs.training_set import TrainingSet
from pgdl.ranking.row import Row
from pgdl.support.notes import noting
from pgdl_measures import MeasureError, NotApplicable, Probe


def probe_of(source: Any, training_set: TrainingSet, seed: int, build: Build | None) -> Probe:
    model = open_model(source, build)
    wants = wants_of(model)
    examples, columns = training_set.for_model(wants), training_set.columns(wants)
    try:
        probe = Probe(model, examples, seed)
    except MeasureError as error:
        if not columns or "shape" not in str(error):
            raise
        raise MeasureError(
            f"{str(error).rstrip('.')}. The {len(columns)} columns that were used: "
            f"{listing(columns, 40)}. Leave one out with --drop (drop=), or give the preprocess= "
            "that was used in training."
        ) from None
    if is_regressor(model, probe):
        raise PgdlError(REGRESSOR)
    return probe


def require_any(rows: Mapping[Any, Row]) -> None:
    if all(row.failed and np.isnan(row.accuracy) for row in rows.values()):
        reasons = "".join(f"\n{name}: {' '.join(row.notes)}" for name, row in rows.items())
        raise PgdlError(f"no model could be measured.{reasons}")


@contextlib.contextmanager
def noted(row: Row, ignored: str = "") -> Iterator[None]:
    with noting(ignored) as notes:
        try:
            yield
        except Exception as error:
            row.note(explain(error) if is_for_users(error) else f"{type(error).__name__}: {error}")
            row.failed |= not isinstance(error, NotApplicable)
    for note in notes:
        row.note(note)


@contextlib.contextmanager
def random_state_kept() -> Iterator[None]:
    state = random.getstate()  # Keras seeds each new layer from it
    try:
        yield
    finally:
        random.setstate(state)
