"""The models' estimates as one table, with its ties and its closing sentence."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from pgdl.audit.decision import FEWEST_TO_SETTLE, Decision, decide
from pgdl.audit.labelling import Findings
from pgdl.contract.errors import listing
from pgdl.estimating.evidence import ESTIMATE
from pgdl.estimating.intervals import margin
from pgdl.estimating.result import FOLDS
from pgdl.measuring.subjects import CHECK
from pgdl.metrics import ACCURACY, BALANCED, Metric
from pgdl.running.result import Result, warnings_for
from pgdl.support.notes import Caveat, Doubt, Failure, NoValue

TAKES_LABELS = (
    "There is no estimate without labels or a scikit-learn object to cross-validate. About "
    f"{FEWEST_TO_SETTLE} labels would give one."
)
Rows = Mapping[Any, Result]


def columns_of(metric: Metric) -> tuple[str, str, str]:
    start = "" if metric == ACCURACY else f"{metric.name}_"
    return f"estimated_{metric.name}", f"{start}low", f"{start}high"


def from_training(rows: Rows, metric: Metric, title: str) -> pd.DataFrame:
    estimates = {name: row.value[ESTIMATE] for name, row in rows.items() if ESTIMATE in row.value}
    lines: dict[Any, dict[str, Any]] = {}
    for name, estimate in estimates.items():
        lines[name] = {"evidence": estimate.evidence}
        for shown, (value, below, above, _) in estimate.metrics.items():
            ends = value, max(value - below, 0), min(value + above, 1)
            lines[name] |= dict(zip(columns_of(shown), ends, strict=True))
    values = {name: own.metrics[metric] for name, own in estimates.items() if metric in own.metrics}
    if not values:
        is_explained = not estimates and any(row.notes for row in rows.values())
        advice = "No model has an estimate, for the reasons in the warnings."
        return _table(rows, lines, metric, title, None, advice if is_explained else TAKES_LABELS)
    if 2 * len(values) < sum(not row.has(Failure) for row in rows.values()):
        # Those that are left are no fair sample, and may well be the worst.
        advice = (
            "Most models have no estimate, so none is named. "
            f"About {FEWEST_TO_SETTLE} labels would tell."
        )
        return _table(rows, lines, metric, title, None, advice)
    best = max(values, key=lambda name: values[name].value)
    for name, own in values.items():
        evidence = estimates[name].evidence
        half_width = margin(
            values[best], own, evidence if evidence == estimates[best].evidence else None
        )
        is_tied = values[best].value - own.value <= half_width
        lines[name] |= {"margin": half_width, "tied_with_best": is_tied}
    advice = _use(best, lines[best], metric, "test accuracy" if metric == ACCURACY else title)
    if tied := [name for name in values if lines[name]["tied_with_best"] and name != best]:
        advice += (
            f" The estimate cannot tell it from {listing(tied, 3)}, so take the smallest or "
            "quickest of them if that matters, or settle it with a few labels."
        )
    return _table(rows, lines, metric, title, best, advice)


def from_labels(
    rows: Rows, names: list[Any], findings: Findings, metric: Metric, title: str
) -> pd.DataFrame:
    """`names` are those of the models that have predictions."""
    count = findings.answered
    estimates = {shown: findings.evidence.estimates(shown) for shown in metric.shown_with()}
    lines: dict[Any, dict[str, Any]] = {
        name: {"evidence": f"{count} labels" if count > 1 else f"{count} label"} for name in names
    }
    for shown, own in estimates.items():
        for name, *ends in zip(names, own.values, own.low, own.high, strict=True):
            lines[name] |= dict(zip(columns_of(shown), ends, strict=True))
    expected = _by_folds(rows, names, metric)
    notes = list(_notes_on(findings))
    # What the training set could not tell no longer matters.
    rows = {
        n: Result(
            r.value, notes=[e for e in r.notes if not isinstance(e, NoValue | Caveat)] + notes
        )
        for n, r in rows.items()
    }
    if np.isnan(estimates[metric].values).all():
        advice = f"Too few labels so far bear on the {title}, so it has no estimate. Ask for more."
        return _table(rows, lines, metric, title, None, advice)
    decision = decide(estimates[metric], count, findings.left, expected)
    for at, name in enumerate(names):
        lines[name] |= {"margin": decision.margins[at], "tied_with_best": decision.is_tied[at]}
        lines[name]["chance_best"] = decision.probabilities[at]
    pick = names[decision.pick]
    advice = f"{_use(pick, lines[pick], metric, title)} {_outlook(decision, names, findings)}"
    table = _table(rows, lines, metric, title, pick, advice.strip())
    table.attrs["is_settled"] = bool(decision.is_settled)
    return table


def _by_folds(rows: Rows, names: list[Any], metric: Metric) -> np.ndarray:
    """Return each model's cross-validated metric, or NaN."""
    estimates = [rows[name].value.get(ESTIMATE) for name in names]
    by_folds = [
        own.metrics.get(metric) if own and own.evidence == FOLDS else None for own in estimates
    ]
    return np.array([own.value if own else np.nan for own in by_folds])


def _notes_on(findings: Findings) -> Any:
    if findings.skipped:
        text = "Each may have been right or wrong, and the intervals span both."
        yield UserWarning(
            f"{findings.skipped} of the examples were skipped, left blank or deleted. {text}"
        )
    if findings.lost:
        yield UserWarning(
            f"{findings.lost} labelled examples are no longer in the pool, so they do not count."
        )


def _use(name: Any, line: Mapping[str, Any], metric: Metric, title: str) -> str:
    value, low, high = (line[column] for column in columns_of(metric))
    return f"Use {name}. Its {title} is about {value:.0%} ({low:.0%} to {high:.0%})."


def _outlook(decision: Decision, names: list[Any], findings: Findings) -> str:
    """Say whether the choice is settled, and what more labels would do."""
    more = f"About {decision.more} more labels" if decision.more else ""
    odds = "the probability that no other is over a point better is"
    if decision.is_settled or len(names) == 1:
        settled = f"The choice is settled: {odds} {min(decision.confidence, 0.99):.0%}. "
        cure = f"{more} would halve the interval." if more and decision.is_settled else ""
        return settled * (len(names) > 1) + cure
    cure = f"{more} should settle it." if more else "More labels may not settle it."
    if decision.pick != decision.leader:
        return (
            f"The choice is not settled: the labels put {names[decision.leader]} ahead but cannot "
            f"tell the two apart, so cross-validation broke the tie. {cure}"
        )
    if decision.confidence >= 0.9 and findings.answered < FEWEST_TO_SETTLE:
        return f"The choice is not settled, which takes {FEWEST_TO_SETTLE} labels."
    return f"The choice is not settled: {odds} {decision.confidence:.0%}. {cure}"


def _table(
    rows: Rows,
    lines: Mapping[Any, dict[str, Any]],
    metric: Metric,
    title: str,
    pick: Any,
    advice: str,
) -> pd.DataFrame:
    column = columns_of(metric)[0]
    cells = {name: lines.get(name, {}) for name in rows}
    names = sorted(
        rows, key=lambda n: (n != pick, -np.nan_to_num(cells[n].get(column, np.nan), nan=-1))
    )
    shown = [name for own in metric.shown_with() for name in columns_of(own)]
    if metric != BALANCED:
        shown = [name for name in shown if name not in columns_of(BALANCED)[1:]]
    columns = {
        name_of_column: [cells[name].get(name_of_column, np.nan) for name in names]
        for name_of_column in shown
    }
    if any(CHECK in row.value for row in rows.values()):
        health = (rows[name].value.get(CHECK) for name in names)
        columns["train_accuracy"] = [state.accuracy if state else np.nan for state in health]
    columns["tied_with_best"] = [bool(cells[name].get("tied_with_best")) for name in names]
    if any("chance_best" in line for line in lines.values()):
        columns["chance_best"] = [cells[name].get("chance_best", np.nan) for name in names]
    columns["evidence"] = [cells[name].get("evidence", "") for name in names]
    if any(row.notes for row in rows.values()):
        columns["note"] = [rows[name].text() for name in names]
    table = pd.DataFrame(columns, pd.Index(names, name="model", tupleize_cols=False))
    if pick is not None and (
        absent := [n for n in names if np.isnan(cells[n].get(column, np.nan))]
    ):
        advice += f" There is no estimate for {listing(absent, 3)}, which may be better."
    if pick is not None and rows[pick].has(Doubt):
        advice = f"First read the warnings on {pick}. {advice}"
    table.attrs = {
        "advice": advice,
        "columns": columns_of(metric),
        "title": title,
        "is_settled": False,
        "margins": {str(name): float(cells[name].get("margin", np.nan)) for name in names},
        "warnings": list(warnings_for(rows)),
        "has_failed": any(row.has(Failure) for row in rows.values()),
    }
    return table
