"""A study from a CSV file that lists saved models of any family, with their settings."""

import contextlib
import functools
from ast import literal_eval
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pgdl.audit.labelling import Validation
from pgdl.comparing.plans import Plan
from pgdl.comparing.runs import roles
from pgdl.comparing.runs.exports import study_of
from pgdl.comparing.runs.finished import finished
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
from pgdl.support.columns import CsvTable
from pgdl.support.notes import Diverged, Failure, Misread, NoValue

FIT = "training accuracy"
_FLAGS = {"yes": True, "no": False, "true": True, "false": False}


class ModelList(NamedTuple):
    table: CsvTable
    runs: dict[str, Run]
    hparams: list[str]
    by: str | None
    loss: str | None
    notes: list[str]
    has_grid: bool


def read_model_list(path: Path, asked: roles.Asked) -> ModelList:
    """With no `hparams`, every column is a setting unless it is an outcome or bookkeeping."""
    table = roles.read_runs(path, ["model"], asked.hparams)
    column, loss = table.find("model"), roles.loss_column(table, asked.loss)
    hparams = [c for name in asked.hparams for c in table.matching(name)] or [
        c for c in table.columns if c != loss and _may_be_setting(table, c)
    ]
    if not hparams:
        raise PgdlError(f"{path}: has no column of settings. Add one for each hyperparameter.")
    by = asked.by and table.find(asked.by)
    table, notes = finished(table.with_settings(hparams), [], hparams)
    notes.append(f"the settings are {listing(hparams, 30)}. --hparams can name others.")
    # With made-up gaps, so that a fault in the settings shows before the models are run.
    trial = study_of(path.stem, table, np.arange(len(table.lines)), hparams, by, loss)
    paths, frame = listed_models(path, table.texts(column)), table.without([column]).frame()[0]
    settings = ({c: _plain(cell) for c, cell in row.items()} for row in frame.to_dict("records"))
    runs = map(Run, (each.absolute() for each in paths), settings)
    named = dict(zip(table.columns[column], runs, strict=True))
    return ModelList(table, named, hparams, by, loss, notes, bool(trial.grid))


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
    for row, stated in zip(rows.values(), roles.stated_accuracies(listed.table), strict=True):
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
    table = listed.table.without(rows=[at for at, name in enumerate(rows) if name not in alive])
    study = study_of(table.path.stem, table, fits - tests, listed.hparams, listed.by, listed.loss)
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
    check = functools.partial(examine, is_for_measures=True)
    jobs = []
    for subject in subjects[0]:
        jobs.append(subject.model_job(CHECK, check, "for measures"))
        jobs.append(subject.model_job(FIT, _training_accuracy))
        jobs.append(subject.predictions_job())
    jobs += [job for each in subjects for job in measure_jobs(each, texts, plugins, plan.seeds[0])]
    return ModelResults(jobs, inputs, execution)


def _training_accuracy(model: Model) -> float:
    return float(np.mean(model.predict(model.given) == model.given.labels.codes))


def _has_failed(row: Result) -> bool:
    is_dead = row.value.get(CHECK, UNKNOWN).is_dead
    return row.has(Failure, Misread) and not (is_dead or (row.has(Diverged) and not row.value))


def _may_be_setting(table: CsvTable, column: str) -> bool:
    is_named_otherwise = column.lower() in (*roles.IDS, *roles.STATES, "gap")
    is_result = roles.BOOKKEEPING.fullmatch(column) or roles.is_outcome(column)
    return not (is_named_otherwise or is_result or roles.is_label(table, column))


def _plain(cell: Any) -> Any:
    """As a model's constructor would expect it."""
    if isinstance(cell, float):
        return None if pd.isna(cell) else int(cell) if cell.is_integer() else cell
    with contextlib.suppress(ValueError, SyntaxError):  # such as [64, 32], or None among numbers
        return _FLAGS[str(cell).lower()] if str(cell).lower() in _FLAGS else literal_eval(cell)
    return cell
