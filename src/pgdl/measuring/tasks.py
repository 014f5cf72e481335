"""Running jobs on the models of a task, each after its model's check."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

from pgdl.contract.errors import listing
from pgdl.contract.scoring import EXCEEDED
from pgdl.measuring.check import CheckedTask
from pgdl.measuring.generator import GENERATOR, title_for
from pgdl.measuring.subjects import CHECK
from pgdl.measuring.task_models import TaskModel
from pgdl.running.jobs import Job
from pgdl.running.result import Result
from pgdl.running.run import Execution, run
from pgdl.support.notes import Failure

JobsFor = Callable[[Sequence[TaskModel]], list[Job]]  # of some models that share a seed


class MeasuredTask(NamedTuple):
    checked: CheckedTask
    results: dict[tuple[int, Hashable], dict[str, Result]]  # by seed and job, and then by model
    generators: list[Result]

    def seconds(self) -> float:
        own = (result for column in self.results.values() for result in column.values())
        return sum(result.seconds for result in (*own, *self.generators))


def measure_task(
    checked: CheckedTask,
    jobs_for: JobsFor,
    seeds: Sequence[int],
    execution: Execution,
    budget: float | None = None,
) -> MeasuredTask:
    """Run the jobs for each seed. A `budget` is the seconds for each model, pooled over all."""
    subjects = [[replace(model, seed=seed) for model in checked.sound_models()] for seed in seeds]
    jobs = [checked.model_check(model) for model in subjects[0]]
    jobs += [job for models in subjects for job in jobs_for(models)]
    title = title_for(checked.task.name, jobs)
    measured = MeasuredTask(checked, defaultdict(dict), [])
    for (model, seed, what), result in run(jobs, execution, title):
        if model == GENERATOR:
            measured.generators.append(result)
        elif what == CHECK:
            execution.progress.say("error", checked.record(model, result))
            measured.results[seed, CHECK][model] = Result(notes=result.notes)
        else:
            measured.results[seed, what][model] = result
        if budget and _over_budget(measured, budget):
            break
    for model in _over_budget(measured, budget) if budget else ():
        for column in measured.results.values():
            column.pop(model, None)
    return measured


def column_of(measured: MeasuredTask, seed: int, what: Hashable) -> dict[str, Result]:
    """Return one job's result for every model, broken ones included."""
    checked = measured.checked
    broken = {model: Result(error=Failure(reason)) for model, reason in checked.broken.items()}
    results = measured.results[seed, what] | broken
    late = Result(error=Failure(EXCEEDED))
    return {model.name: results.get(model.name, late) for model in checked.models}


def report_failures(
    measured: MeasuredTask, execution: Execution, needs_values: bool = False
) -> bool:
    """Say each distinct failure and note once. Returns whether any model failed.

    An entry `needs_values`, so for it a measure that does not apply is a failure too.
    """
    name = measured.checked.task.name
    failures: dict[str, dict[str, None]] = defaultdict(dict)
    notes = set()
    for column in measured.results.values():
        for model, result in column.items():
            notes |= set(map(str, result.notes))
            has_failed = result.has(Failure) or (needs_values and result.error)
            if has_failed and model not in measured.checked.broken:  # which has been said
                failures[result.reason()][model] = None
    errors = [f"{name}/{listing([*models])}: {reason}" for reason, models in failures.items()]
    execution.progress.say("error", errors)
    execution.progress.say("warning", [f"{name}: {note}" for note in sorted(notes)])
    return bool(failures or measured.checked.broken)


def _over_budget(measured: MeasuredTask, budget: float) -> list[str]:
    """Return the models whose turn comes too late, whatever the number of workers."""
    left = budget * len(measured.checked.task.models())
    left -= sum(generator.seconds for generator in measured.generators)
    columns = [column for (_, what), column in measured.results.items() if what != CHECK]
    models = [model.name for model in measured.checked.sound_models()]
    for position, model in enumerate(models):
        if left < 0:
            return models[position:]
        if not columns or any(model not in column for column in columns):
            break
        left -= sum(column[model].seconds for column in columns)
    return []
