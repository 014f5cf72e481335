"""From predictions to the score files. A failed task scores 0 and stays in the average."""

import html
import json
import re
from pathlib import Path
from typing import Any, Dict, List, NamedTuple, Sequence

from pgdl.contract.errors import PgdlError, listing
from pgdl.contract.files import write_json, write_text
from pgdl.contract.reference import by_model, finite, read_reference
from pgdl.contract.tasks import Task

EXCEEDED = "EXCEEDED"
AVERAGE_KEY = "task_average_score"
# A failed run is free, and its page is public even in a hidden phase. So the page has no score,
# and is the same whatever the entry did.
FAILED = "This run failed, so it has no scores. Every model needs one finite number, in time."
SCORE_FILES = ("scores.txt", "scores.json", "detailed_results.html")


class TaskScore(NamedTuple):
    task: str
    score: float = 0.0  # from 0 to 1
    error: str = ""
    notes: Sequence[str] = ()
    exceeded: bool = False


def score_task(task: Task, predictions: Path) -> TaskScore:
    """Score `<predictions>/<task>.predict`."""
    path = predictions / f"{task.name}.predict"
    try:
        values = by_model(path)
        late = [model for model, value in values.items() if value == EXCEEDED]
        if late:
            error = f"the time budget was EXCEEDED before {listing(late)}, so the average is 0."
            return TaskScore(task.name, error=error, exceeded=True)
        reference = read_reference(task.reference)
        grid = reference.grid()
        _require_complete(path, values, reference.models)
    except PgdlError as error:
        return TaskScore(task.name, error=str(error))
    numbers = [float(values[model]) for model in reference.models]
    notes = grid.notes()
    if len(set(numbers)) == 1:
        notes.append("every model has the same value, which scores 0.")
    return TaskScore(task.name, grid.score(numbers), notes=notes)


def _require_complete(path: Path, values: Dict[str, Any], models: List[str]) -> None:
    faults = {
        "no prediction for": [model for model in models if model not in values],
        "predictions for models that the reference lacks:": sorted(set(values) - set(models)),
        "not a finite number:": [
            f"{model} is {json.dumps(value)[:30]}"
            for model, value in values.items()
            if finite(value) is None
        ],
    }
    problems = [f"{fault} {listing(names)}" for fault, names in faults.items() if names]
    if problems:
        raise PgdlError(f"{path}: {'; '.join(problems)}. Every model needs one number.")


def average(scores: Sequence[TaskScore]) -> float:
    """The leaderboard's number, from 0 to 100."""
    if not scores or any(result.exceeded for result in scores):
        return 0.0
    return 100 * sum(result.score for result in scores) / len(scores)


def score_keys(tasks: Sequence[str]) -> List[str]:
    """Each task's key in the score files: no colons or spaces, and no two alike."""
    keys = [AVERAGE_KEY]
    for task in tasks:
        name = re.sub(r"[^\w.-]", "_", task)
        while f"task_{name}_score" in keys:
            name += "_"
        keys.append(f"task_{name}_score")
    return keys[1:]


def write_scores(out: Path, scores: Sequence[TaskScore]) -> None:
    keys = score_keys([result.task for result in scores])
    table = {key: result.score for key, result in zip(keys, scores)}
    table.update({AVERAGE_KEY: average(scores), "Duration": 0.0})
    write_text(out / "scores.txt", "".join(f"{k}: {v:0.12f}\n" for k, v in table.items()))
    write_json(out / "scores.json", table)
    write_text(out / "detailed_results.html", _details(scores))


def has_failed(scores: Sequence[TaskScore]) -> bool:
    return not scores or any(result.error for result in scores)


def _details(scores: Sequence[TaskScore]) -> str:
    rows = [(result.task, 100 * result.score, " ".join(result.notes)) for result in scores]
    cells = "".join(
        f"<tr><td>{html.escape(name)}<td>{score:.2f}<td>{html.escape(remark)}\n"
        for name, score, remark in [*rows, ("Average", average(scores), "")]
    )
    table = f"<table><tr><th>Task<th>Score (0 to 100)<th>Remarks\n{cells}</table>"
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8"><title>Scores</title>\n'
        "<style>body{font-family:sans-serif}td,th{padding:.3em 1em;text-align:left}</style>\n"
        f"{FAILED if has_failed(scores) else table}</html>\n"
    )
