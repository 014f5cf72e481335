"""Finding what is wrong with a task before it costs a run, or a wrong score."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from pgdl.contract.errors import PgdlError, listing
from pgdl.contract.files import children
from pgdl.contract.reference import Reference, read_reference
from pgdl.contract.tasks import MODEL_NAME, SHARD_NAME, Task
from pgdl.measuring.inspection import Split, inspect_examples, inspect_model, inspect_weights
from pgdl.measuring.subjects import CHECK
from pgdl.measuring.task_models import TaskModel, models_of
from pgdl.running.cache import Key, Snapshot
from pgdl.running.jobs import Job
from pgdl.running.result import Result
from pgdl.running.run import Execution, RunSettings, run


@dataclass
class CheckedTask:
    task: Task
    models: list[TaskModel]
    reference: Reference | None = None
    examples: Split | None = None
    broken: dict[str, str] = field(default_factory=dict)  # why a model cannot be measured
    errors: list[str] = field(default_factory=list)  # why the task cannot be scored
    doubts: list[str] = field(default_factory=list)  # what fails a check, but not a score
    notes: list[str] = field(default_factory=list)

    def failures(self) -> list[str]:
        return list(dict.fromkeys([*self.errors, *self.broken.values()]))

    def sound_models(self) -> list[TaskModel]:
        return [model for model in self.models if model.name not in self.broken]

    def model_check(self, model: TaskModel, splits: Sequence[str] = ()) -> Job:
        """Return the job that loads a model and runs it on these splits, or on a small sample."""
        assert self.examples
        recorded = {}
        if self.reference and model.name in self.reference.models:
            row = self.reference.models.index(model.name)
            recorded["train"] = self.reference.train_accuracy[row]
            recorded["test"] = self.reference.test_accuracy[row]
        function = partial(inspect_model, self.examples, recorded, splits)
        test_set = [Snapshot.of(*self.task.shards("test"))] if "test" in splits else []
        job = model.job(CHECK, function, Key([CHECK, recorded, splits], test_set))
        return job._replace(is_timed=False)

    def record(self, model: str, check: Result) -> list[str]:
        """Record the outcome of a model's check. Returns the fault, if there is one."""
        if not check.error:
            return []
        reason = check.reason()
        self.broken[model] = reason if model in reason else f"{self.task.name}/{model}: {reason}"
        return [self.broken[model]]


def check_files(
    task: Task, execution: Execution, limit: int | None = None, splits: Sequence[str] = ("train",)
) -> CheckedTask:
    """Read every file of a task once, without building its models, and say what is wrong."""
    checked = CheckedTask(task, models_of(task, limit))
    checked.doubts += _misnamed_models(task)
    checked.errors += _misnamed_shards(task)
    _check_reference(checked)
    jobs = []
    for split in splits:
        key = Key("examples", [Snapshot.of(*task.shards(split))])
        jobs.append(Job(split, partial(inspect_examples, task.folder, split), key=key))
    for model in checked.models:
        key = Key("weights", [model.files])
        jobs.append(Job(model.name, partial(inspect_weights, model.folder), key=key))
    untimed = [job._replace(is_timed=False) for job in jobs]
    results = dict(run(untimed, execution, f"reading {task.name}"))

    for model in checked.models:
        checked.record(model.name, results[model.name])
    checked.examples = results["train"].value
    if faults := [results[split].reason() for split in splits if results[split].error]:
        checked.errors.append(faults[0])
        checked.broken = {model.name: faults[0] for model in checked.models}
    elif results["train"].value.is_sorted:
        checked.notes.append("the training set is sorted by class, which only winner minds.")
    execution.progress.say("error", checked.failures())
    execution.progress.say("warning", checked.doubts)
    execution.progress.say("note", [f"{task.name}: {note}" for note in checked.notes])
    return checked


def check_tasks(tasks: Sequence[Task], settings: RunSettings, is_full: bool) -> list[CheckedTask]:
    """Check the files, and then run every model: on all examples if `is_full`, or on a few."""
    checked_tasks = []
    with settings._replace(is_cached=False).execution() as execution:
        for task in tasks:
            splits = ["train", "test"] if is_full and task.shards("test") else ["train"]
            checked = check_files(task, execution, splits=splits)
            whole_splits = splits if is_full else []
            jobs = [checked.model_check(model, whole_splits) for model in checked.sound_models()]
            for (model, *_), result in run(jobs, execution, f"checking {task.name}"):
                execution.progress.say("error", checked.record(model, result))
            checked_tasks.append(checked)
    return checked_tasks


def _misnamed_models(task: Task) -> Iterator[str]:
    for path in children(task.folder):
        is_model_like = path.name.lower().startswith("model") or (path / "config.json").exists()
        if path.is_dir() and is_model_like and not MODEL_NAME.fullmatch(path.name):
            yield f"{path}: not named model_<id>, so it is left out. Rename or remove it."


def _misnamed_shards(task: Task) -> Iterator[str]:
    for split in ("train", "test"):
        for path in children(task.folder / "dataset_1" / split):
            if "tfrecord" in path.name.lower() and not SHARD_NAME.fullmatch(path.name):
                yield f"{path}: not named shard_<n>.tfrecord, so it would go unread. Rename it."


def _check_reference(checked: CheckedTask) -> None:
    task = checked.task
    present = task.models()
    if not present:
        checked.errors.append(f"{task.folder}: no model_<id> folders.")
    try:
        reference = checked.reference = read_reference(task.reference)
        if absent := [model for model in reference.models if model not in present]:
            checked.errors.append(f"{task.folder}: no folder for {listing(absent)}. Restore it.")
        if unlisted := [model for model in present if model not in reference.models]:
            checked.errors.append(f"{task.reference}: no entry for {listing(unlisted)}. Add it.")
        checked.notes += reference.grid().notes()
    except PgdlError as error:
        checked.errors.append(str(error))
