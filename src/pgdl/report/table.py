"""The models' figures as one table, with its ties and its closing sentence."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from pgdl.audit.decision import ENOUGH, Decision, decide
from pgdl.audit.labelling import Findings
from pgdl.audit.metrics import Metric
from pgdl.contract.errors import listing
from pgdl.estimating.evidence import ESTIMATE
from pgdl.estimating.intervals import margin
from pgdl.estimating.result import FOLDS
from pgdl.measuring.subjects import CHECK
from pgdl.running.result import Result, warnings_for
from pgdl.support.notes import Caveat, Doubt, Failure, NoValue

ACCURACY, BALANCED = Metric(), Metric("balanced_accuracy")
TAKES_LABELS = f"There is no figure without labels. About {ENOUGH} would give one."
Rows = Mapping[Any, Result]


def columns_of(metric: Metric) -> tuple[str, str, str]:
    start = "" if metric == ACCURACY else f"{metric.name}_"
    return f"estimated_{metric.name}", f"{start}low", f"{start}high"


def from_training(rows: Rows, metric: Metric, title: str) -> pd.DataFrame:
    found = {name: row.value[ESTIMATE] for name, row in rows.items() if ESTIMATE in row.value}
    lines: dict[Any, dict[str, Any]] = {
        name: {"evidence": each.evidence} for name, each in found.items()
    }
    for name, each in found.items():
        for which, (value, below, above, _) in ((ACCURACY, each.plain), (BALANCED, each.balanced)):
            ends = value, max(value - below, 0), min(value + above, 1)
            lines[name] |= dict(zip(columns_of(which), ends, strict=True))
    if not found or metric not in (ACCURACY, BALANCED):
        advice = (
            "No model has an estimate, for the reasons in the warnings."
            if metric in (ACCURACY, BALANCED) and any(row.notes for row in rows.values())
            else TAKES_LABELS
        )
        return _table(rows, lines, metric, title, None, advice)
    if 2 * len(found) < sum(not row.has(Failure) for row in rows.values()):
        # Those that are left are no fair sample, and may well be the worst.
        advice = f"Most models have no figure, so none is named. About {ENOUGH} labels would tell."
        return _table(rows, lines, metric, title, None, advice)
    figures = {name: each[metric == BALANCED] for name, each in found.items()}
    best = max(figures, key=lambda name: figures[name].value)
    for name, figure in figures.items():
        shared = found[name].evidence if found[name].evidence == found[best].evidence else None
        reach = margin(figures[best], figure, shared)
        lines[name] |= {
            "margin": reach,
            "tied_with_best": figures[best].value - figure.value <= reach,
        }
    advice = _use(best, lines[best], metric, title if metric == BALANCED else "test accuracy")
    if tied := [name for name in lines if lines[name]["tied_with_best"] and name != best]:
        advice += (
            f" The estimate cannot tell it from {listing(tied, 3)}, so take the smallest or "
            "quickest of them if that matters, or settle it with a few labels."
        )
    return _table(rows, lines, metric, title, best, advice)


def from_labels(
    rows: Rows, names: list[Any], findings: Findings, metric: Metric, title: str
) -> pd.DataFrame:
    """`names` are those of the models that have guesses."""
    evidence, count = findings.evidence, findings.answered
    readings = {each: evidence.reading(each) for each in (ACCURACY, BALANCED, metric)}
    lines: dict[Any, dict[str, Any]] = {
        name: {"evidence": f"{count} label{'s' * (count > 1)}"} for name in names
    }
    for which, reading in readings.items():
        for name, *ends in zip(names, *reading[:3], strict=True):
            lines[name] |= dict(zip(columns_of(which), ends, strict=True))
    expected, notes = _by_folds(rows, names, metric), list(_notes_on(findings))
    # What the training set could not tell no longer matters.
    rows = {
        n: Result(
            r.value, notes=[e for e in r.notes if not isinstance(e, NoValue | Caveat)] + notes
        )
        for n, r in rows.items()
    }
    if np.isnan(readings[metric].figures).all():
        advice = f"Too few labels so far bear on the {title}, so it has no figure. Ask for more."
        return _table(rows, lines, metric, title, None, advice)
    decision = decide(readings[metric], count, findings.left, expected)
    for at, name in enumerate(names):
        lines[name] |= {"margin": decision.margins[at], "tied_with_best": decision.is_tied[at]}
        lines[name]["chance_best"] = decision.chances[at]
    pick = names[decision.pick]
    advice = f"{_use(pick, lines[pick], metric, title)} {_outlook(decision, names, findings)}"
    return _table(rows, lines, metric, title, pick, advice.strip())


def _by_folds(rows: Rows, names: list[Any], metric: Metric) -> np.ndarray | None:
    found = [rows[name].value.get(ESTIMATE) for name in names]
    values = [
        each[metric == BALANCED].value if each and each.evidence == FOLDS else np.nan
        for each in found
    ]
    return np.array(values) if metric in (ACCURACY, BALANCED) else None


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
    """Whether the choice is settled, and what more labels would do."""
    more = f"About {decision.more} more labels" if decision.more else ""
    if decision.is_settled or len(names) == 1:
        chance = (
            f"the chance that no other is over a point better is {min(decision.sureness, 0.99):.0%}"
        )
        cure = f"{more} would halve the interval." if more and decision.is_settled else ""
        return f"The choice is settled: {chance}. " * (len(names) > 1) + cure
    cure = f"{more} should settle it." if more else "More labels may not settle it."
    if decision.pick != decision.leader:
        return (
            f"The choice is not settled: the labels put {names[decision.leader]} ahead but cannot "
            f"tell the two apart, so cross-validation broke the tie. {cure}"
        )
    if decision.sureness >= 0.9 and findings.answered < ENOUGH:
        return f"The choice is not settled, which takes {ENOUGH} labels."
    chance = f"the chance that no other is over a point better is {decision.sureness:.0%}"
    return f"The choice is not settled: {chance}. {cure}"


def _table(
    rows: Rows,
    lines: Mapping[Any, dict[str, Any]],
    metric: Metric,
    title: str,
    pick: Any,
    advice: str,
) -> pd.DataFrame:
    column = columns_of(metric)[0]
    found = {name: lines.get(name, {}) for name in rows}
    names = sorted(
        rows, key=lambda n: (n != pick, -np.nan_to_num(found[n].get(column, np.nan), nan=-1))
    )
    own = columns_of(metric) if metric != ACCURACY else ()
    shown = [*columns_of(ACCURACY), columns_of(BALANCED)[0], *own]
    columns = {each: [found[name].get(each, np.nan) for name in names] for each in shown}
    if any(CHECK in row.value for row in rows.values()):
        health = (rows[name].value.get(CHECK) for name in names)
        columns["train_accuracy"] = [each.accuracy if each else np.nan for each in health]
    columns["tied_with_best"] = [bool(found[name].get("tied_with_best")) for name in names]
    if any("chance_best" in line for line in lines.values()):
        columns["chance_best"] = [found[name].get("chance_best", np.nan) for name in names]
    columns["evidence"] = [found[name].get("evidence", "") for name in names]
    if any(row.notes for row in rows.values()):
        columns["note"] = [rows[name].text() for name in names]
    table = pd.DataFrame(columns, pd.Index(names, name="model", tupleize_cols=False))
    if pick is not None and (
        absent := [n for n in names if np.isnan(found[n].get(column, np.nan))]
    ):
        advice += f" There is no figure for {listing(absent, 3)}, which may be better."
    if pick is not None and rows[pick].has(Doubt):
        advice = f"First read the warnings on {pick}. {advice}"
    table.attrs = {
        "advice": advice,
        "columns": columns_of(metric),
        "title": title,
        "margins": {str(name): float(found[name].get("margin", np.nan)) for name in names},
        "warnings": list(warnings_for(rows)),
        "has_failed": any(row.has(Failure) for row in rows.values()),
    }
    return table
