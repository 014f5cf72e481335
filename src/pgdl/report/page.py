"""An audit on one page, to show a colleague."""

import base64
import datetime
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from pgdl.audit.labelling import Findings, Labelling
from pgdl.audit.preview import tile
from pgdl.contract.files import write_text
from pgdl.metrics import Metric
from pgdl.report.plot import figure_of
from pgdl.support import kit

MOST_CLASSES = 30
MOST_MISTAKES = 50
MOST_CELLS = 8


def write_page(
    path: Path, table: pd.DataFrame, audit: Labelling, names: list[Any], sources: list[str]
) -> None:
    findings = audit.findings()
    has_pick = bool(table.tied_with_best.any())
    pick = names.index(table.index[0]) if has_pick and findings.answered else None
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(kit.TEMPLATES), autoescape=True, trim_blocks=True
    )
    pages.filters["percent"] = lambda value: "" if np.isnan(value) else f"{value:.1%}"
    mistakes = [] if pick is None else list(_mistakes(audit, findings, pick))
    page = pages.get_template("audit.html").render(
        **table.attrs,
        pick=None if pick is None else str(table.index[0]),
        plot=has_pick and _uri(figure_of(table, stands_alone=False).savefig),
        models=table.reset_index().to_dict("records"),
        classes=[] if pick is None else list(_classes(findings, pick)),
        class_count=len(findings.classes),
        mistakes=mistakes[:MOST_MISTAKES],
        mistake_count=len(mistakes),
        findings=findings,
        sources=sources,
        date=datetime.date.today().isoformat(),
        pool_size=len(audit.pool or ()),
        validation_size=len(audit.validation.rows) if audit.validation else 0,
    )
    write_text(path, page)


def _classes(findings: Findings, pick: int) -> Iterator[dict[str, Any]]:
    evidence = findings.evidence
    labels = evidence.answers.labels
    counts = np.bincount(labels[labels >= 0], minlength=len(findings.classes))
    for at in np.argsort(-counts, kind="stable")[:MOST_CLASSES].tolist():
        estimates = [evidence.estimates(Metric(name, at)) for name in ("recall", "precision")]
        cells = [(own.values[pick], own.low[pick], own.high[pick]) for own in estimates]
        yield {"name": findings.classes[at], "labels": counts[at], "cells": cells}


def _mistakes(audit: Labelling, findings: Findings, pick: int) -> Iterator[dict[str, Any]]:
    rows, labels, *_ = findings.evidence.answers
    predictions = findings.evidence.votes.predictions[pick, rows]
    names = [*findings.classes, "nothing"]
    for count, at in enumerate(np.flatnonzero((labels >= 0) & (labels != predictions))):
        mistake = {"label": names[labels[at]], "prediction": names[predictions[at]]}
        if count < MOST_MISTAKES:
            data, position = audit.example(int(findings.positions[rows[at]]))
            mistake["cells"] = list(data.shown(position).items())[:MOST_CELLS]
            mistake["pictures"] = [
                _uri(tile(picture, 72).save) for picture in data.pictures([position])
            ]
        yield mistake


def _uri(save: Any) -> str:
    content = io.BytesIO()
    save(content, format="png")
    return "data:image/png;base64," + base64.b64encode(content.getvalue()).decode()
