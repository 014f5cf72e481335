"""Which of the user's models is the most accurate, and how accurate."""

import functools
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pgdl.contract.errors import listing
from pgdl.inputs.data.training_set import InMemory
from pgdl.inputs.models.classifier import Classifier
from pgdl.inputs.models.opening import Build, named
from pgdl.ranking.bench import Bench, Options, pass_on
from pgdl.ranking.diagnosis import examine, note_imbalance
from pgdl.ranking.row import Row, warnings_for
from pgdl.ranking.stand_ins import exam_in_form, is_table_or_texts
from pgdl.support.notes import note
from pgdl.support.progress import shown_progress
from pgdl_measures.errors import Rounded
from pgdl_measures.exam import by_class
from pgdl_measures.families.estimated_gap import accuracies_on, exam_of, gap_from

PLAIN, BALANCED = "estimated_accuracy", "estimated_balanced_accuracy"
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
    kind: str | None = None,
) -> pd.DataFrame:
    """Each model's test accuracy, estimated from its training set alone. The best comes first.

    The arguments are those of `evaluate`. With `balanced`, the order and `tied_with_best` follow
    the mean of the classes' accuracies. `low` and `high` are a 90% interval for the plain accuracy.
    """
    sources = named(models)
    bench = Bench(data, Options(label, drop, preprocess, divide_by, kind, build, seed))
    with shown_progress("estimating", len(sources)) as advance:
        rows = bench.rows(sources, functools.partial(fill_estimates, balanced=balanced), advance)
    pass_on(rows)
    for message in warnings_for(rows):
        warnings.warn(message, stacklevel=2)
    return table_of(rows, balanced)


def fill_estimates(
    classifier: Classifier,
    row: Row,
    balanced: bool,
    is_examined: bool = True,
    is_young: bool = False,
) -> None:
    """The training accuracy less `estimated_gap`, and the same with every class weighing alike."""
    warnings.simplefilter("ignore", Rounded)  # only the guesses count
    recalled, y = classifier.training_guesses
    if is_examined:
        examine(classifier, row, is_young)
    if is_table_or_texts(classifier):
        assert isinstance(classifier.data, InMemory)
        exam, count = exam_in_form(classifier), len(classifier.data.labels.codes)
        guesses = [classifier.guesses(x) for x, _ in exam.generations]
    else:
        probe = classifier.guessing_probe
        exam, count = exam_of(probe), probe.count()
        guesses = [probe.logits(x).argmax(axis=1) for x, _ in exam.generations]
    for name, accuracy in (
        (PLAIN, np.mean(recalled == y)),
        (BALANCED, by_class(recalled, y, np.unique(y)).mean()),
    ):
        found = accuracies_on(
            exam, [recalled[: len(exam.labels)], *guesses], count, name == BALANCED
        )
        row.values[name].append(float(np.clip(accuracy - gap_from(found), 0, 1)))
    for doubt in exam.doubts:
        note(doubt)
    if not balanced:
        note_imbalance(y)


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
        table["note"] = [rows[name].text() for name in names]
    return table


def advice(table: pd.DataFrame, balanced: bool) -> str:
    best, (name, *tied) = table.iloc[0], map(str, table.index[table.tied_with_best])
    accuracy = f"test accuracy is about {best[PLAIN]:.0%} ({best.low:.0%} to {best.high:.0%})"
    if balanced:
        accuracy = f"balanced accuracy is about {best[BALANCED]:.0%}, and its {accuracy}"
    if not tied:
        return f"Use {name}. Its {accuracy}."
    return (
        f"Use {name}. Its {accuracy}. The estimate cannot tell it from {listing(tied)}, so take "
        "the smallest or quickest of them if that matters, or settle it with a validation set."
    )
