"""A whole comparison, from tasks, saved models or a table to the files in its output folder."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pgdl.comparing.plans import Plan
from pgdl.comparing.report.outputs import results_folder, write_comparison
from pgdl.comparing.runs.entries import OtherRows
from pgdl.comparing.runs.exports import read_studies
from pgdl.comparing.runs.table import Asked
from pgdl.comparing.runs.tasks import studies_of_tasks
from pgdl.comparing.statistics.comparison import Comparison
from pgdl.contract.tasks import Task
from pgdl.running.code import files_used_by
from pgdl.running.run import RunSettings
from pgdl.support.outputs import ResultsFolder

MANY_RUNS = 1000  # from which even a log is told that there will be a wait


class Outcome(NamedTuple):
    comparison: Comparison
    has_failed: bool = False


def compare_tasks(
    tasks: Sequence[Task],
    plan: Plan,
    others: OtherRows,
    by: str | None,
    out: Path,
    settings: RunSettings,
) -> Outcome:
    inputs = [
        *files_used_by(*plan.entry.plugins),
        *others.files(),
        *(task.folder for task in tasks),
    ]
    with results_folder(out, inputs) as results, settings.execution(out) as execution:
        submissions = others.copied(execution, out)
        studies, has_failed = studies_of_tasks(tasks, plan, execution, by, submissions)
        by_name = {task.name: task for task in tasks}
        for study in studies:
            has_failed |= others.add_predictions(study, by_name[study.task])
        comparison = plan.comparison(studies)
        _keep_the_last_if_empty(comparison, results)
        facts = {
            "tasks": list(by_name),
            "timeout": settings.timeout,
            "by": by,
            "submissions": [f"{own.name} (sha256 {own.digest[:16]})" for own in submissions]
            or None,
            "predictions": list(others.predictions) or None,
        }
        write_comparison(comparison, results, plan.facts() | facts, execution)
    return Outcome(comparison, has_failed)


def compare_models(
    table: Path,
    data: Path,
    test: Path,
    options: Any,
    asked: Asked,
    plan: Plan,
    out: Path,
    settings: RunSettings,
) -> Outcome:
    """Measure the saved models that a table lists. `options` say how to read and prepare."""
    from pgdl.audit.validation import validation_of
    from pgdl.comparing.runs.saved_models import read_model_list, study_of_models
    from pgdl.measuring.inputs import InputFiles, Inputs
    from pgdl.measuring.own_models import frameworks_for

    listed = read_model_list(table, asked)
    files = InputFiles.of(data, options, test)
    paths = [run.path for run in listed.runs.values()]
    code = files_used_by(options.build, options.preprocess, *plan.entry.plugins)
    inputs = Inputs.from_files(files)
    assert inputs.validation
    test_set, _ = validation_of(inputs.validation, inputs.data)
    with (
        results_folder(out, [table, data, test, *paths, *code]) as results,
        settings.execution(out, frameworks_for(paths, files)) as execution,
    ):
        study, has_failed = study_of_models(listed, inputs, test_set, plan, execution)
        execution.progress.say("note", study.notes)
        comparison = plan.comparison([study])
        _keep_the_last_if_empty(comparison, results)
        facts = {
            "models": table.name,
            "data": [data.name, test.name],
            "hparams": list(listed.table.hparams),
            "by": listed.by,
            "loss": listed.loss,
            "build": options.build,
        }
        write_comparison(comparison, results, plan.facts() | facts, execution)
    return Outcome(comparison, has_failed)


def _keep_the_last_if_empty(comparison: Comparison, results: ResultsFolder) -> None:
    """Stop if there are no values but the baseline's, where others were asked for."""
    names = [name for name in comparison.measures if name != comparison.baseline]
    reasons = []
    for study, name in itertools.product(comparison.studies, names or comparison.measures):
        if np.isfinite(study.values.get(name, np.nan)).any():
            return
        reasons.append(f"{study.task}, {name}: {study.reasons.get(name, 'it has no value.')}")
    results.keep_the_last("values.csv", reasons)


def compare_table(
    path: Path, asked: Asked, fits: Sequence[str], out: Path, settings: RunSettings
) -> Outcome:
    studies, names, baseline, sweeps = read_studies(path, asked)
    with results_folder(out, [path]) as results, settings.execution(out) as execution:
        progress = execution.progress
        progress.say("note", [f"{study.task}: {note}" for study in studies for note in study.notes])
        if (runs := sum(len(study.models) for study in studies)) >= MANY_RUNS:
            progress.say("note", [f"scoring {len(names)} measures on {runs:,} runs."])
        with progress.bar("scoring", sum(1 + len(study.values) for study in studies)) as advance:
            comparison = Comparison(studies, names, baseline, sweeps, advance, fits)
        facts = {
            "table": path.name,
            "gap": asked.gap,
            "hparams": list(dict.fromkeys(name for study in studies for name in study.hparams)),
            "by": studies[0].by or None,
            "columns": names,
            "fit": list(fits) or None,
            "baseline": baseline or None,
            "seed": 0,  # of the draws behind the intervals and the chance level
        }
        write_comparison(comparison, results, facts, execution)
    return Outcome(comparison)
