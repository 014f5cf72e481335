"""From a recipe to an official task, one resumable model at a time."""

import dataclasses
import hashlib
import shutil
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from pgdl.contract.errors import PgdlError
from pgdl.contract.files import read_json, remove, write_json
from pgdl.contract.tasks import REFERENCE_FILE, Task
from pgdl.contract.weights import TRAINED
from pgdl.running.jobs import Job
from pgdl.running.run import Execution, run
from pgdl.support.locks import exclusive
from pgdl.zoo.recipe import Recipe, read_recipe
from pgdl.zoo.sources import draw_examples

PROGRESS_VERSION = 1


class Zoo(NamedTuple):
    task: Task
    test_size: int
    failures: list[str]  # a line for each model that was left out
    seconds: float  # of training in this run, summed over the models


def task_in(out: Path, name: str) -> Task:
    out = out.resolve()
    return Task(name, out / "input_data" / name, out / "reference_data" / name / REFERENCE_FILE)


def train_zoo(path: Path, out: Path, data_dir: Path | None, execution: Execution) -> Zoo:
    recipe = read_recipe(path)
    task = task_in(out, recipe.name)
    train, test = draw_examples(recipe, path.parent, data_dir)
    _require_images(recipe, path, train[0].shape[1:])
    record_path = out / ".training" / f"{recipe.name}.json"
    record = _resume(record_path, task, recipe, train, test)
    with exclusive(out, recipe.name):
        write_json(record_path, record)
        return _train(recipe, task, (train, test), record_path, execution)


def _train(recipe: Recipe, task: Task, splits: Any, record_path: Path, execution: Execution) -> Zoo:
    from pgdl.contract.shards import write_shards
    from pgdl.zoo.training import ATTEMPTS, train_model

    record = read_json(record_path)
    cells = recipe.cells()
    train, test = splits
    finished = record["models"]
    if not (finished and task.shards("train") and task.shards("test")):
        write_shards(task.folder, "train", *train)
        write_shards(task.folder, "test", *test)

    def fits(number: int) -> bool:
        return recipe.is_fitted(finished[str(number)])

    def is_done(number: int) -> bool:
        if str(number) not in finished:
            return False
        if fits(number):
            return (task.folder / f"model_{number}" / TRAINED).is_file()
        return bool(finished[str(number)].get("attempts", 1) == ATTEMPTS)

    left = [number for number in range(len(cells)) if not is_done(number)]
    if left:
        remove(task.reference)  # an unfinished zoo must not pass for a task
    jobs = [Job(number, partial(train_model, recipe, number, task.folder)) for number in left]
    problems = {}
    seconds = 0.0
    for number, result in run(jobs, execution, task.name):
        if result.error:
            problems[number] = result.reason()
        else:
            finished[str(number)] = result.value
            write_json(record_path, record)
        seconds += result.seconds

    for number in set(range(len(cells))) - set(problems):
        if not fits(number):
            problems[number] = (
                "did not fit in {attempts} attempts: the last reached {train_acc:.1%} training "
                "accuracy in {epochs} epochs"
            ).format(**finished[str(number)])
            if recipe.fit_loss:
                problems[number] += f", with a loss of {finished[str(number)]['train_loss']:.3g}"
    for number in problems:
        shutil.rmtree(task.folder / f"model_{number}", ignore_errors=True)
    kept = {n: (cell, finished[str(n)]) for n, cell in enumerate(cells) if n not in problems}
    write_reference(task, recipe.grid, kept)
    failures = [f"{task.name}/model_{n} {cells[n]}: {problems[n]}" for n in sorted(problems)]
    return Zoo(task, len(test[1]), failures, seconds)


def write_reference(
    task: Task, grid: dict[str, list[Any]], models: dict[int, tuple[dict[str, Any], dict[str, Any]]]
) -> None:
    """Write model_configs.json from each model's hyperparameters and metrics."""
    entries = {
        str(number): {
            "hparams": {n: {"possible_values": grid[n], "current_value": cell[n]} for n in grid},
            "metrics": metrics,
        }
        for number, (cell, metrics) in models.items()
    }
    write_json(task.reference, entries)


def _require_images(recipe: Recipe, path: Path, shape: tuple[int, ...]) -> None:
    settings = [{**recipe.fixed, **cell} for cell in recipe.cells()]
    moves = any(
        move in setting["augmentation"] for setting in settings for move in ("flip", "shift")
    )
    if len(shape) != 3 and (moves or recipe.family != "dense"):
        raise PgdlError(
            f"{path}: convolutions, flips and shifts need images (height, width, channels), "
            f"but the networks would get inputs of shape {shape}."
        )


def _resume(path: Path, task: Task, recipe: Recipe, *splits: Any) -> dict[str, Any]:
    """The record of the models finished so far, provided that they belong to this zoo."""
    digest = hashlib.sha256(b"".join(array.tobytes() for split in splits for array in split))
    settings = dataclasses.asdict(recipe)
    given = {key: value for key, value in settings.items() if value is not None}
    identity = {"recipe": given, "data": digest.hexdigest()}
    record: dict[str, Any] = {"version": PROGRESS_VERSION, **identity, "models": {}}
    if task.folder.exists() or (task.reference.exists() and not path.exists()):
        record = read_json(path) if path.exists() else {}
        if any(record.get(key) != value for key, value in identity.items()):
            raise PgdlError(
                f"{task.folder if task.folder.exists() else task.reference}: already holds a task "
                "that this recipe and data did not make. Remove it, or train into another folder."
            )
    return record
