"""A study from a CSV file that lists saved models of any family, with their settings."""

import contextlib
import functools
from ast import literal_eval
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pgdl.audit.labelling import Validation
from pgdl.comparing.plans import Plan
from pgdl.comparing.runs.exports import loss_column, study_of
from pgdl.comparing.runs.rows import finished
from pgdl.comparing.runs.table import Asked, Runs, read_runs
from pgdl.comparing.statistics.kendall import FEWEST as FEWEST_RUNS
from pgdl.comparing.statistics.kendall import tau
from pgdl.comparing.study import ACCURACIES, Study
from pgdl.contract.errors import PgdlError, listing
from pgdl.measuring.inputs import Inputs
from pgdl.measuring.measures import measure_jobs
from pgdl.measuring.own_models import PREDICTIONS, ModelResults, pass_on, subjects_of
from pgdl.measuring.subjects import CHECK
from pgdl.models.diagnosis import FAR_APART, UNKNOWN, examine
from pgdl.models.files.opening import Run, listed_models
from pgdl.models.model import Model
from pgdl.running.code import Plugins
from pgdl.running.result import Result, warnings_for
from pgdl.running.run import Execution
from pgdl.support.notes import Diverged, Failure, Misread, NoValue

FIT = "training accuracy"  # the name of a job
STATED_FIT = "train_acc"
_FLAGS = {"yes": True, "no": False, "true": True, "false": False}


class ModelList(NamedTuple):
    table: Runs
    runs: dict[str, Run]
    by: str | None
    loss: str | None
    notes: list[str]
    has_grid: bool
    are_settings_named: bool


def read_model_list(path: Path, asked: Asked) -> ModelList:
    """Read the table. With no `hparams`, every column that has no other role is a setting."""
    table = read_runs(path, ["model", *asked.hparams])
    column = table.find("model")
    loss = loss_column(table, asked.loss)
    roles = [column, loss, *table.matching([*filter(table.has, (STATED_FIT, "state", "status"))])]
    others = [name for name in table.cells if name not in roles and not table.is_free_text(name)]
    hparams = [name for name in table.matching(asked.hparams) if name != column]
    hparams = hparams or table.exported_settings() or others
    if not hparams:
        raise PgdlError(f"{path}: has no column of settings. Add one for each hyperparameter.")
    by = asked.by and table.find(asked.by)
    table, notes = finished(replace(table, hparams=hparams), [])
    notes.append(f"the settings are {listing(hparams, 30)}. --hparams can name others.")
    # With made-up gaps, so that a fault in the settings shows before the models are run.
    trial = study_of(path.stem, table, np.arange(len(table.cells)), by, loss)
    names = table.cells[column].fillna("").map(str).tolist()
    cells = table.text.frame()[0] if table.separator else table.cells
    rows = cells.drop(columns=column).to_dict("records")
    settings = ({name: _plain(cell) for name, cell in row.items()} for row in rows)
    runs = map(Run, (file.absolute() for file in listed_models(path, names)), settings)
    named = dict(zip(names, runs, strict=True))
    return ModelList(table, named, by, loss, notes, bool(trial.grid), bool(asked.hparams))


def study_of_models(
    listed: ModelList, inputs: Inputs, test: Validation, plan: Plan, execution: Execution
) -> tuple[Study, bool]:
    """Run the measures on each checkpoint. Returns the study, and whether any failed.

    A run that diverged or died is a result, and no failure.
    """
    # A lead over the baseline has an interval only on a grid.
    texts = {n: text for n, text in plan.texts.items() if listed.has_grid or n in plan.names}
    results = _measure(listed, inputs, list(dict.fromkeys(texts.values())), plan, execution)
    rows = results.rows()
    for row, stated in zip(rows.values(), _stated_fits(listed.table), strict=True):
        if row.value.get(FIT, np.nan) < stated - FAR_APART:
            text = f"it fits {row.value.pop(FIT):.1%} of --data, but its row says {stated:.1%}."
            row.notes.append(Failure(f"{text} Check how it is built, and its inputs."))
    alive = [
        name
        for name, row in rows.items()
        if {FIT, PREDICTIONS} <= row.value.keys() and not row.value[CHECK].is_dead
    ]
    notes = [f"left out {name}: {rows[name].text()}" for name in rows if name not in alive]
    if len(alive) < 2 or sum(_has_failed(rows[n]) for n in rows if n not in alive) > len(rows) / 2:
        raise PgdlError("\n".join([f"only {len(alive)} of {len(rows)} runs are left.", *notes[:3]]))
    pass_on(rows)

    fits = np.array([rows[name].value[FIT] for name in alive])
    tests = np.mean([rows[name].value[PREDICTIONS][test.rows] == test.labels for name in alive], 1)
    table = listed.table.rows([name in alive for name in rows])
    if not listed.are_settings_named:
        _refuse_results(table, [fits, tests, fits - tests])
    study = study_of(table.path.stem, table, fits - tests, listed.by, listed.loss)
    study.models = alive
    study.accuracies = dict(zip(ACCURACIES, (fits, tests), strict=True))
    for name, text in texts.items():
        study.add(name, [{m: results.of(m, text, seed) for m in alive} for seed in plan.seeds])
    study.add_samples(results.generators)
    # The comparison itself says which measures do not apply.
    remarks = {
        name: Result(notes=[note for note in rows[name].notes if not isinstance(note, NoValue)])
        for name in alive
    }
    study.notes[:0] = [*listed.notes, *notes, *warnings_for(remarks)]
    repeats = (results.rows(seed)[name] for seed in plan.seeds[1:] for name in alive)
    return study, any(map(_has_failed, (*rows.values(), *repeats)))


def _measure(
    listed: ModelList, inputs: Inputs, texts: list[str], plan: Plan, execution: Execution
) -> ModelResults:
    plugins = Plugins(plan.entry.plugins, execution.code_folder)
    subjects = subjects_of(listed.runs, inputs, execution, plan.seeds)
    jobs = []
    stated = np.nan_to_num(_stated_fits(listed.table), nan=1).tolist()
    for subject, expected in zip(subjects[0], stated, strict=True):
        check = functools.partial(examine, is_for_measures=True, expected=expected)
        jobs.append(subject.model_job(CHECK, check, ("for measures", expected)))
        jobs.append(subject.model_job(FIT, _training_accuracy))
        jobs.append(subject.predictions_job())
    jobs += [
        job for of_seed in subjects for job in measure_jobs(of_seed, texts, plugins, plan.seeds[0])
    ]
    return ModelResults(jobs, inputs, execution)


def _training_accuracy(model: Model) -> float:
    return float(np.mean(model.predict(model.given) == model.given.labels.codes))


def _has_failed(row: Result) -> bool:
    is_dead = row.value.get(CHECK, UNKNOWN).is_dead
    return row.has(Failure, Misread) and not (is_dead or (row.has(Diverged) and not row.value))


def _stated_fits(table: Runs) -> np.ndarray:
    if not table.has(STATED_FIT):
        return np.full(len(table.cells), np.nan)
    numbers = table.numbers(table.find(STATED_FIT))
    return np.asarray(numbers / (100 if (numbers > 1).any() else 1))


def _refuse_results(table: Runs, measured: list[np.ndarray]) -> None:
    """Refuse to take a column for a setting if it follows an accuracy, as a logged result does."""
    for column, values in table.numeric.filter(table.hparams).items():
        is_continuous = values.nunique() > max(FEWEST_RUNS, len(values) / 2)
        if is_continuous and any(
            abs(tau(values.to_numpy(), accuracies)) > 0.6 for accuracies in measured
        ):
            raise PgdlError(
                f"{table.path}: {column!r} follows the models' accuracy, so it may be a result and "
                "not a setting. Name the settings with --hparams. The measured values are cached."
            )


def _plain(cell: Any) -> Any:
    """As a model's constructor would expect it."""
    if isinstance(cell, float):
        return None if pd.isna(cell) else int(cell) if cell.is_integer() else cell
    with contextlib.suppress(ValueError, SyntaxError):  # such as [64, 32], or None among numbers
        return _FLAGS[str(cell).lower()] if str(cell).lower() in _FLAGS else literal_eval(cell)
    return cell
