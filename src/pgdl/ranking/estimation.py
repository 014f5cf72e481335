"""Which of the user's models is the most accurate, and how accurate."""

import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from rich.console import Console
from rich.progress import track

from pgdl.contract.errors import listing
from pgdl.inputs.models import Build, builder, named
from pgdl.inputs.training_set import TrainingSet
from pgdl.ranking.diagnosis import examine, imbalance
from pgdl.ranking.estimator import BALANCED, PLAIN, accuracies
from pgdl.ranking.measuring import noted, probe_of, random_state_kept, require_any
from pgdl.ranking.row import Row
from pgdl.support.notes import noting
from pgdl_measures.backends.outputs import SATURATED
from pgdl_measures.entry import checked_seed

# From the proving ground's development sets, as benchmarks/ground/score.py prints them.
BELOW, ABOVE = 0.077, 0.086  # the 90% interval's reach
CLEAR_LEAD = 0.03  # from which the higher estimate has the better model nine times in ten


def estimate(
    models: Any,
    data: Any,
    *,
    balanced: bool = False,
    seed: int = 0,
    label: str | None = None,
    drop: str | Sequence[str] = (),
    preprocess: Any = None,
    divide_by: float = 1.0,
    build: str | Build | None = None,
) -> pd.DataFrame:
    """Each model's test accuracy, estimated from its training set alone. The best comes first.

    The arguments are those of `evaluate`. With `balanced`, the order and `tied_with_best` follow
    the mean of the classes' accuracies. `low` and `high` are a 90% interval for the plain accuracy.
    """
    sources, make, seed = named(models), builder(build), checked_seed(seed)
    with noting() as common:
        training_set = TrainingSet(data, label, divide_by, seed, preprocess, drop)
    console = Console(stderr=True)
    is_shown = sys.stderr.isatty() or console.is_jupyter
    rows = {
        name: estimated_row(sources[name], training_set, seed, make, common, balanced)
        for name in track(
            sources, "estimating", console=console, transient=True, disable=not is_shown
        )
    }
    require_any(rows)
    for message in warnings_for(rows):
        warnings.warn(message, stacklevel=2)
    return table_of(rows, balanced)


def estimated_row(
    source: Any, data: TrainingSet, seed: int, build: Build | None, notes: list[str], balanced: bool
) -> Row:
    row = Row({PLAIN: [], BALANCED: []}, notes=list(notes))
    with random_state_kept(), noted(row, ignored=SATURATED):  # only the guesses count
        probe = probe_of(source, data, seed, build)
        examine(probe, row)
        row.values = {name: [value] for name, value in accuracies(probe).items()}
        row.notes += [] if balanced else imbalance(probe)
    return row


def table_of(rows: Mapping[Any, Row], balanced: bool) -> pd.DataFrame:
    key = BALANCED if balanced else PLAIN
    names = sorted(rows, key=lambda name: np.nan_to_num(-rows[name].mean(key), nan=np.inf))
    plain, even = (
        np.array([rows[name].mean(each) for name in names]) for each in (PLAIN, BALANCED)
    )
    table = pd.DataFrame(
        {
            PLAIN: plain,
            "low": np.maximum(plain - BELOW, 0),
            "high": np.minimum(plain + ABOVE, 1),
            BALANCED: even,
            "train_accuracy": [rows[name].accuracy for name in names],
        },
        pd.Index(names, name="model", tupleize_cols=False),
    )
    table["tied_with_best"] = table[key] > table[key].max() - CLEAR_LEAD
    if any(row.notes for row in rows.values()):
        table["note"] = [" ".join(rows[name].notes) for name in names]
    return table


def warnings_for(rows: Mapping[Any, Row]) -> Iterator[str]:
    """Each note once, with the models that it is about unless that is all of them."""
    about: dict[str, list[str]] = {}
    for name, row in rows.items():
        for note in row.notes:
            about.setdefault(note, []).append(str(name))
    for note, names in about.items():
        yield note if len(names) == len(rows) > 1 else f"{listing(names)}: {note}"


def advice(table: pd.DataFrame, balanced: bool) -> str:
    best, (name, *tied) = table.iloc[0], map(str, table.index[table.tied_with_best])
    accuracy = f"test accuracy is about {best[PLAIN]:.0%} ({best.low:.0%} to {best.high:.0%})"
    if balanced:
        accuracy = f"balanced accuracy is about {best[BALANCED]:.0%}, and its {accuracy}"
    if not tied:
        return f"Use {name}. Its {accuracy}."
    return (
        f"Use {name}. Its {accuracy}. The estimate cannot tell it from {listing(tied)}, so take the "
        "smallest or quickest of them if that matters, or settle it with a validation set."
    )
