"""The files that a comparison leaves in its folder."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from pgdl.comparing.report.gallery import FIGURES, Gallery
from pgdl.comparing.report.latex import table_of
from pgdl.comparing.report.page import write_report
from pgdl.comparing.statistics.comparison import Comparison
from pgdl.contract.files import write_text
from pgdl.running.run import Execution
from pgdl.support.outputs import InputPaths, ResultsFolder, results_in, write_run
from pgdl.support.sheets import write_frame

FILES = ("summary.csv", "values.csv", "report.html", "table.tex")


def results_folder(
    out: Path, inputs: InputPaths, *more: str
) -> AbstractContextManager[ResultsFolder]:
    outdated = ["table[123].csv", f"{FIGURES}/*.pdf", f"{FIGURES}/*.png"]
    return results_in(out, [*FILES, *more, "run.json"], outdated, inputs)


def write_comparison(
    comparison: Comparison,
    results: ResultsFolder,
    facts: dict[str, Any],
    execution: Execution,
    figure: tuple[Any, ...] = (),
) -> None:
    """Write the files. `facts` says how the values came about, for run.json and the report.

    `figure` holds the arguments of `Gallery.draw` for one more figure.
    """
    folder = results.folder
    facts = facts | {"device": execution.pool.device}
    write_frame(folder / "summary.csv", comparison.table())
    write_frame(folder / "values.csv", comparison.values())
    write_text(folder / "table.tex", table_of(comparison))
    gallery = Gallery(results, execution.cache)
    if figure:
        gallery.draw(*figure, size=(7.5, 5))
    write_report(folder / "report.html", comparison, gallery, facts)
    write_run(folder, **facts, figures=gallery.names)
