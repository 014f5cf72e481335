"""Running the measures of one of the paper's tables, on the real tasks or on the sample's."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from pgdl.comparing.plans import Plan, plan_of
from pgdl.comparing.report.outputs import results_folder, write_comparison
from pgdl.comparing.runs.tasks import measure_plan, studies_of_tasks
from pgdl.contract.tasks import Task, find_tasks
from pgdl.measuring.check import check_files
from pgdl.reproducing import paper
from pgdl.running.code import Plugins
from pgdl.running.run import Execution, RunSettings
from pgdl.support import kit
from pgdl.support.sheets import write_frame
from pgdl_measures.entry import Entry

MINIATURE = "house_numbers"
FIGURE = "paper"


class Reproduction(NamedTuple):
    rows: pd.DataFrame
    file: str  # of those rows
    has_failed: bool


def reproduce_table(phase: str, root: Path, out: Path, settings: RunSettings) -> Reproduction:
    """Score the table of a phase, and `challenger`, on the real tasks under `root`."""
    table = paper.TABLES[phase]
    tasks = [task for name in table.tasks for task in find_tasks(root, name)]
    plan = plan_of(Entry(), [*table.scores, "challenger"])
    file = f"table{table.number}.csv"
    with (
        results_folder(out, [task.folder for task in tasks], file) as results,
        settings.execution(out) as execution,
    ):
        _forecast(tasks, plan, execution)
        studies, has_failed = studies_of_tasks(tasks, plan, execution)
        comparison = plan.comparison(studies)
        facts = plan.facts() | {"tasks": list(table.tasks)}
        write_comparison(comparison, results, facts, execution)
        rows = paper.beside_published(table, comparison.summary)
        write_frame(results.folder / file, rows)
    return Reproduction(rows, file, has_failed)


def reproduce_in_miniature(out: Path, settings: RunSettings) -> Reproduction:
    """Score the measures of Table 1 on the sample's miniature of the SVHN task."""
    (task,) = find_tasks(kit.SAMPLE_DATA, MINIATURE)
    plan = plan_of(Entry(), list(paper.TABLES["public"].scores))
    file = "table1.csv"
    with results_folder(out, [task.folder], file) as results, settings.execution(out) as execution:
        studies, has_failed = studies_of_tasks([task], plan, execution)
        comparison = plan.comparison(studies)
        rows = paper.beside_svhn(comparison.summary)
        write_frame(results.folder / file, rows)
        figure = FIGURE, "against_published", rows.dropna(), paper.rank_correlation(rows)
        facts = plan.facts() | {"tasks": [task.name]}
        write_comparison(comparison, results, facts, execution, figure)
    return Reproduction(rows, file, has_failed)


def _forecast(tasks: Sequence[Task], plan: Plan, execution: Execution) -> None:
    seconds = 0.0
    for task in tasks:
        checked = check_files(task, execution, limit=2)
        measured = measure_plan(checked, plan, Plugins([]), execution)
        seconds += measured.seconds() * len(task.models()) / max(1, len(checked.models))
    text = (
        f"Estimate, from two models of each task: {seconds / 3600:.1f} hours of work, "
        "shared among the workers."
    )
    execution.progress.say("note", [text])
