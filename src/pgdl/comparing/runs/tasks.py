"""Studies from running measures on the models of some tasks, each of which is loaded once."""

from collections.abc import Sequence
from typing import Any

from pgdl.comparing.plans import Plan
from pgdl.comparing.study import ACCURACIES, LOSS, Portrait, Study
from pgdl.contract.errors import PgdlError, suggestion
from pgdl.contract.reference import read_reference
from pgdl.contract.tasks import Task
from pgdl.measuring.check import CheckedTask, check_files
from pgdl.measuring.measures import measure_jobs
from pgdl.measuring.subjects import CHECK
from pgdl.measuring.submissions import Submission
from pgdl.measuring.task_models import LoadedModel, TaskModel
from pgdl.measuring.tasks import MeasuredTask, column_of, measure_task, report_failures
from pgdl.running.cache import Key
from pgdl.running.code import Plugins
from pgdl.running.jobs import Job
from pgdl.running.run import Execution
from pgdl_measures.families.clustering import principal_components
from pgdl_measures.families.margins import distribution

PORTRAIT = "the portrait"  # the name of a job
PORTRAIT_CLASSES = 6


def studies_of_tasks(
    tasks: Sequence[Task],
    plan: Plan,
    execution: Execution,
    by: str | None = None,
    submissions: Sequence[Submission] = (),
) -> tuple[list[Study], bool]:
    """Return a study for each task that can be scored, and whether anything failed."""
    for task in tasks if by else ():
        if by not in (known := read_reference(task.reference).hparams):
            raise PgdlError(
                f"--by: {task.name} has no setting {by!r}. {suggestion(str(by), known)}"
            )
    if not plan.texts and not submissions:  # so no model is needed
        return [_study_of_reference(task, by) for task in tasks], False
    plugins = Plugins(plan.entry.plugins, execution.code_folder)
    # All files are read first, so that their faults show before hours are spent.
    checked_tasks = [check_files(task, execution) for task in tasks]
    has_failed = any(checked.errors for checked in checked_tasks)
    studies = [
        (_study_of_reference(checked.task, by), checked)
        for checked in checked_tasks
        if not checked.errors
    ]
    if not studies:
        raise PgdlError("no task can be scored, for the reasons above.")
    for study, checked in studies:
        measured = measure_plan(checked, plan, plugins, execution, study.extremes())
        _add_portraits(study, measured, plan.seeds[0], execution)
        has_failed |= report_failures(measured, execution)
        for name, text in plan.texts.items():
            study.add(name, [column_of(measured, seed, text) for seed in plan.seeds])
        study.add_samples(measured.generators)
    for submission in submissions:
        execution.pool.close()  # an entry may change its process, so each gets new workers
        for study, checked in studies:
            measured = measure_task(checked, submission.jobs, [0], execution)
            has_failed |= report_failures(measured, execution)
            study.add(submission.name, [column_of(measured, 0, submission.name)])
    return [study for study, _ in studies], has_failed


def measure_plan(
    checked: CheckedTask,
    plan: Plan,
    plugins: Plugins,
    execution: Execution,
    portrayed: Sequence[str] = (),
) -> MeasuredTask:
    texts = list(dict.fromkeys(plan.texts.values()))
    first_seed = plan.seeds[0]

    def jobs_for(models: Sequence[TaskModel]) -> list[Job]:
        portraits = [
            model.job(PORTRAIT, _portrait, Key(PORTRAIT), [(model.name, first_seed, CHECK)])
            for model in models
            if model.name in portrayed and model.seed == first_seed
        ]
        return measure_jobs(models, texts, plugins, first_seed) + portraits

    return measure_task(checked, jobs_for, plan.seeds, execution)


def _study_of_reference(task: Task, by: str | None) -> Study:
    """Return a task's gaps and hyperparameters, with no measure yet."""
    reference = read_reference(task.reference)
    grid = reference.grid()
    study = Study(task.name, reference.models, grid.gaps, reference.hparams, grid)
    study.notes = grid.notes()
    accuracies = reference.train_accuracy, reference.test_accuracy
    study.accuracies = dict(zip(ACCURACIES, accuracies, strict=True))
    if LOSS in reference.losses:
        study.controls[LOSS] = reference.losses[LOSS].tolist()
    if by:
        study.score_by(by)
    return study


def _add_portraits(study: Study, measured: MeasuredTask, seed: int, execution: Execution) -> None:
    portraits = measured.results.pop((seed, PORTRAIT), {})
    if failed := [
        f"{model}: {result.error}" for model, result in portraits.items() if result.error
    ]:
        text = f"{study.task}: the report has no pictures of models. {failed[0]}"
        execution.progress.say("warning", [text])
    elif len(portraits) == len(study.extremes()):
        study.portraits = {model: portraits[model].value for model in study.extremes()}


def _portrait(model: LoadedModel, _check: Any) -> Portrait:
    probe = model.probe
    x, y = probe.sample(1000)
    shown = (y < PORTRAIT_CLASSES).nonzero()[0][:300]
    last = max(position for position, layer in enumerate(probe.layers) if layer.has_kernel)
    features = probe.activations(x[shown], last - 1 if last else "input").reshape(len(shown), -1)
    return Portrait(distribution(probe, x, y), principal_components(features, 2), y[shown])
