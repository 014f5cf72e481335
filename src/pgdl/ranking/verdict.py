"""The rows' estimates as one table, with its ties and its closing sentence."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from pgdl.contract.errors import listing
from pgdl.ranking.intervals import WIDE, Z
from pgdl.ranking.row import Estimate, Failure, Row, warnings_for
from pgdl.support.notes import Caveat, Doubt
from pgdl_measures.errors import Unreliable
from pgdl_measures.exam import wrong_labels_note

PLAIN, BALANCED = "estimated_accuracy", "estimated_balanced_accuracy"
STAND_INS, FOLDS = "stand-ins", "cross-validation"
# Beyond the examples' noise: for the stand-ins' own error, and for the seed's choice of folds.
CLEAR_LEAD = {STAND_INS: 0.03, FOLDS: 0.01}
TOO_WIDE = 0.25  # an interval with which no winner is named
_NONE = Estimate(np.nan, np.nan, np.nan, np.nan, "", np.empty((2, 0)))


class Wide(UserWarning):
    """Of the interval from the training set, which an audit replaces."""


def settled(rows: dict[Any, Row]) -> dict[Any, Row]:
    """With one meaning for all the estimates, and a wide interval for each that is unreliable."""
    has_folds = any(row.estimate and row.estimate.evidence == FOLDS for row in rows.values())
    for row in rows.values():
        if (found := row.estimate) and found.wrong_labels:
            text = wrong_labels_note(found.wrong_labels)
            if has_folds:  # which can only judge by the labels as they are
                found = found._replace(plain=found.as_labelled[0], balanced=found.as_labelled[1])
                text = (
                    f"about {found.wrong_labels:.0%} of the labels seem to be wrong. Every "
                    "estimate here is of the accuracy on a test set that is labelled alike."
                )
            row.notes.append(Caveat(text))
        if found and any(isinstance(note, Unreliable) for note in row.notes):
            found = found._replace(below=max(found.below, WIDE), above=max(found.above, WIDE))
        elif found and found.below + found.above >= TOO_WIDE:
            row.notes.append(
                Wide("its interval is wide, for a large gap or few examples or groups.")
            )
        row.estimate = found
    return rows


def table_of(
    rows: Mapping[Any, Row],
    balanced: bool,
    chances: Mapping[Any, float] | None = None,
    outlook: str = "",
) -> pd.DataFrame:
    """An audit also knows each model's chance of being the best, and what more labels would do."""
    found = {name: row.estimate or _NONE for name, row in rows.items()}
    names = sorted(rows, key=lambda name: np.nan_to_num(-_key(found[name], balanced), nan=np.inf))
    ranked = [found[name] for name in names]
    columns = {
        PLAIN: [each.plain for each in ranked],
        "low": [np.maximum(each.plain - each.below, 0) for each in ranked],
        "high": [np.minimum(each.plain + each.above, 1) for each in ranked],
        BALANCED: [each.balanced for each in ranked],
        "train_accuracy": [rows[name].accuracy for name in names],
        "tied_with_best": [is_tied(ranked[0], each, balanced) for each in ranked],
        **({"chance_best": [chances.get(name, np.nan) for name in names]} if chances else {}),
        "evidence": [each.evidence for each in ranked],
    }
    if any(row.notes for row in rows.values()):
        columns["note"] = [rows[name].text() for name in names]
    table = pd.DataFrame(columns, pd.Index(names, name="model", tupleize_cols=False))
    doubtful = [name for name in names if _is_doubtful(rows[name])]
    table.attrs = {
        "balanced": balanced,
        "margins": {str(n): margin(ranked[0], found[n], balanced) for n in names},
        "warnings": list(warnings_for(rows)),
        "doubt": _doubt(doubtful, len(names)),
        "outlook": outlook,
    }
    table.attrs["advice"] = advice(table, balanced)
    return table


def is_tied(best: Estimate, other: Estimate, balanced: bool) -> bool:
    return bool(_key(best, balanced) - _key(other, balanced) <= margin(best, other, balanced))


def margin(best: Estimate, other: Estimate, balanced: bool) -> float:
    """How far the interval of their difference reaches.

    Rows of one evidence share most of their error, so they part sooner than their intervals.
    """
    is_alike = best.evidence == other.evidence and best.terms.shape == other.terms.shape
    if not is_alike or max(best.below, other.above) >= WIDE:
        return float(best.below + other.above)
    noise = np.linalg.norm((best.terms - other.terms)[int(balanced)])
    return float(Z * noise + CLEAR_LEAD.get(best.evidence, 0))


def advice(table: pd.DataFrame, balanced: bool, most_named: int = 5) -> str:
    if not table.tied_with_best.any():
        return "No model has an estimate."
    best, (name, *tied) = table.iloc[0], map(str, table.index[table.tied_with_best])
    doubt, outlook = table.attrs["doubt"], table.attrs["outlook"]
    accuracy = f"test accuracy is about {best[PLAIN]:.0%} ({best.low:.0%} to {best.high:.0%})"
    if balanced:
        accuracy = f"balanced accuracy is about {best[BALANCED]:.0%}, and its {accuracy}"
    if outlook:
        return f"{doubt}Use {name}. Its {accuracy}. {outlook}"
    if best.high - best.low >= TOO_WIDE - 1e-9:
        return (
            "The estimate cannot tell which model is best here, or how accurate it is, for the "
            "reasons in the warnings. Use a validation set."
        )
    if not tied:
        return f"{doubt}Use {name}. Its {accuracy}."
    others = listing(tied, most_named)
    return (
        f"{doubt}Use {name}. Its {accuracy}. The estimate cannot tell it from {others}, so "
        "take the smallest or quickest of them if that matters, or settle it with a few labels."
    )


def _is_doubtful(row: Row) -> bool:
    return any(isinstance(note, Doubt | Unreliable | Failure) for note in row.notes)


def _doubt(names: list[Any], count: int) -> str:
    if len(names) == count:
        return "These figures are in doubt, so read the warnings first. "
    if names:
        return f"First read the warnings on {listing(names, 3)}, which put this in doubt. "
    return ""


def _key(found: Estimate, balanced: bool) -> float:
    return found.balanced if balanced else found.plain
