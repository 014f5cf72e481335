"""report.html: one file, with no script and nothing to fetch."""

from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from pgdl.comparing.report.gallery import Gallery
from pgdl.comparing.statistics.comparison import Comparison
from pgdl.comparing.statistics.neighbours import taus_by_hparam
from pgdl.comparing.study import Study
from pgdl.contract.cmi import level_of
from pgdl.contract.files import write_text
from pgdl.support import kit

PAIRS_ACROSS = 8
FEW_MEASURES = 16  # up to which a figure names every one


def write_report(
    path: Path, comparison: Comparison, gallery: Gallery, facts: dict[str, Any]
) -> None:
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(kit.TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters["number"] = lambda value, form=".1f": (
        "" if np.isnan(value) else format(value, form)
    )
    boards = comparison.boards
    cost = ""
    for board in boards:  # the page draws these itself, so only their files are wanted
        size = (5.5, 1 + 0.19 * len(board.rows))
        title = f"leaderboard {' '.join(board.tasks)}"
        chance_levels = board.chance, board.chance_of_best
        gallery.draw(title, "leaderboard", board.rows, *chance_levels, size=size)
    if boards and boards[0].rows[["seconds", "cmi"]].notna().all(axis=None):
        rows = boards[0].rows
        chance = boards[0].chance
        names_all = len(rows) <= FEW_MEASURES
        cost = gallery.draw("cost", "against_cost", rows, chance, names_all, size=(6.6, 3.6))
    page = pages.get_template("report.html").render(
        boards=boards,
        baseline=comparison.baseline,
        tried=comparison.tried,
        reversals=comparison.reversals,
        fit_notes=comparison.fit_notes(),
        cost=cost,
        few_measures=FEW_MEASURES,
        tasks=[_task(study, comparison, gallery) for study in comparison.studies],
        facts=facts,
        versions=kit.versions(),
    )
    write_text(path, page)


def _task(study: Study, comparison: Comparison, gallery: Gallery) -> dict[str, Any]:
    summary = comparison.summary[comparison.summary.task == study.task]
    scored = comparison.scored[comparison.scored.task == study.task]
    ranked = scored.sort_values("cmi" if study.grid else "kendall", ascending=False, kind="stable")
    gaps = dict(zip(study.models, study.gaps, strict=True))
    portraits = {
        f"{side} gap ({gaps[model]:.3f})": (model, portrait)
        for side, (model, portrait) in zip(("low", "high"), study.portraits.items(), strict=False)
    }
    margins = {title: portrait.margins for title, (_, portrait) in portraits.items()}
    pairs = list(enumerate(study.grid.pairs)) if study.grid else []

    def draw(title: str, plot: str, *data: Any) -> str:
        return gallery.draw(f"{study.task} {title}", plot, *data)

    measures = [_measure(study, row, comparison, draw) for row in ranked.itertuples()]
    return {
        "study": study,
        "varied": [] if study.is_scattered or not measures else list(measures[0]["taus"]),
        "within": _within(comparison.within.get(study.task), list(ranked.measure)),
        "controls": list(study.hparams | study.controls),
        "chance": summary.chance.iloc[0],
        "measures": measures,
        "blanks": list(summary.drop(scored.index).itertuples()),
        "pair_tables": [pairs[at : at + PAIRS_ACROSS] for at in range(0, len(pairs), PAIRS_ACROSS)],
        "margins": margins and draw("margins", "margin_distributions", margins),
        "samples": study.samples is not None
        and gallery.draw(f"{study.task} samples", "samples", study.samples, size=(9, 1.6)),
        "representations": [
            (f"{model}, {title}", draw(model, "representations", p.points, p.labels))
            for title, (model, p) in portraits.items()
        ],
    }


def _within(within: Comparison | None, order: list[str]) -> dict[str, Any] | None:
    """For each measure, its row in each group."""
    if within is None:
        return None
    rows = {name: list(own.itertuples()) for name, own in within.summary.groupby("measure")}
    names = dict.fromkeys(name for name in (*order, *within.scored.measure) if name in rows)
    return {"groups": within.studies, "rows": {name: rows[name] for name in names}}


def _measure(study: Study, row: Any, comparison: Comparison, draw: Any) -> dict[str, Any]:
    seeds = study.values[row.measure]
    codes = study.codes
    taus = taus_by_hparam(seeds[0], study.gaps, codes)
    coarsest = min(codes, key=lambda name: (not codes[name].any(), codes[name].max()))
    reversal = comparison.reversals.get((study.task, row.measure))
    worst = (
        (reversal and reversal.column)
        or study.by
        or min(taus, key=taus.__getitem__, default=coarsest)
    )
    # One spelling for each level, however the file wrote it.
    cells = (study.kinds | study.hparams | study.controls)[worst]
    spelling = dict(zip(map(level_of, cells), map(str, cells), strict=True))
    settings = [spelling[level_of(cell)] for cell in cells]
    return {
        "row": row,
        "worst": worst,
        "taus": taus,
        "plot": draw(
            row.measure, "against_gap", study.gaps, seeds[0], settings, row.measure, worst
        ),
        "pairs": study.grid and 100 * study.grid.pair_scores(seeds).mean(axis=0),
    }
