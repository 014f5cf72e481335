"""A scoring run: one entry on some tasks, and the files that it leaves in the output folder."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

from pgdl.contract.files import write_json
from pgdl.contract.scoring import EXCEEDED, SCORE_FILES, TaskScore, score_task, write_scores
from pgdl.contract.tasks import Task
from pgdl.entrant.entries import EntryFiles
from pgdl.measuring.check import CheckedTask, check_files
from pgdl.measuring.measures import measure_jobs
from pgdl.measuring.submissions import Submission
from pgdl.measuring.tasks import JobsFor, column_of, measure_task, report_failures
from pgdl.running.code import Plugins
from pgdl.running.result import Result
from pgdl.running.run import RunSettings
from pgdl.support.outputs import results_in, write_run
from pgdl.support.sheets import write_csv
from pgdl_measures.expression import one_number

RESULT_COLUMNS = ["task", "model", "measure", "value", "seconds", "error"]


class ScoredTask(NamedTuple):
    checked: CheckedTask
    values: dict[str, Result]  # by model
    seconds: float
    score: TaskScore | None = None

    def has_failed(self) -> bool:
        errors = (
            self.score and self.score.error,
            *(result.error for result in self.values.values()),
        )
        return any(errors) or not self.values


def score_entry(
    entry: EntryFiles,
    tasks: list[Task],
    out: Path,
    settings: RunSettings,
    limit: int | None = None,
    budget: float | None = None,
    python: str | None = None,
) -> list[ScoredTask]:
    """Measure every model, and write the results. With a `limit` on the models, nothing is scored.

    A `budget` is the seconds for each model, pooled over a task. `python` is that of another
    environment, in which the entry then runs.
    """
    names = [*(f"{task.name}.predict" for task in tasks), *SCORE_FILES, "results.csv", "run.json"]
    inputs = [*entry.inputs(), *(task.folder for task in tasks)]
    with (
        results_in(out, names, ["*.predict"], inputs) as results,
        settings.execution(out) as execution,
    ):
        assert execution.code_folder
        config = entry.entry
        seed = config.seed if config else 0
        measure = config.expression().text if config else None
        submission = Submission(
            entry.name,
            entry.standing_alone() if python else entry.files,
            execution.code_folder,
            python,
        )
        jobs_for: JobsFor = submission.jobs
        what = entry.name
        if config and measure and entry.is_standard() and not python:
            plugins = Plugins(config.plugins, execution.code_folder)
            jobs_for = partial(measure_jobs, texts=[measure], plugins=plugins, checked_with=seed)
            what = measure

        # All files are read first, so that their faults show before hours are spent.
        scored = []
        for checked in [check_files(task, execution, limit) for task in tasks]:
            measured = measure_task(checked, jobs_for, [seed], execution, budget)
            _require_numbers(what, measured.results[seed, what])
            report_failures(measured, execution, needs_values=True)
            scored.append(ScoredTask(checked, column_of(measured, seed, what), measured.seconds()))

        if all(result.error for task in scored for result in task.values.values()):
            results.keep_the_last("results.csv")
        _write_values(results.folder, scored, measure or entry.name)
        write_run(
            results.folder,
            measure=measure,
            seed=config.seed if config else None,
            submission={"name": entry.name, "sha256": submission.digest},
            tasks=[task.name for task in tasks],
            limit=limit,
            device=execution.pool.device,
        )
        if limit:
            return scored
        scores = [_score(task, results.folder, out) for task in tasks]
        write_scores(results.folder, scores)
    return [task._replace(score=score) for task, score in zip(scored, scores, strict=True)]


def _require_numbers(text: str, results: dict[str, Result]) -> None:
    for result in results.values():
        one_number(text, result.value)


def _write_values(folder: Path, scored: list[ScoredTask], label: str) -> None:
    rows = []
    for task in scored:
        name = task.checked.task.name
        predictions = {
            model: EXCEEDED if result.reason() == EXCEEDED else result.value
            for model, result in task.values.items()
        }
        write_json(folder / f"{name}.predict", predictions)
        rows += [
            [name, model, label, result.value, round(result.seconds, 3), result.reason()]
            for model, result in task.values.items()
        ]
    write_csv(folder / "results.csv", RESULT_COLUMNS, rows)


def _score(task: Task, staged: Path, out: Path) -> TaskScore:
    score = score_task(task, staged)
    return score._replace(error=score.error.replace(str(staged), str(out)))
