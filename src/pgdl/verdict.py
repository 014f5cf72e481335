"""Which of a user's models is best, by the strongest evidence at hand: labels, then training."""

import functools
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pgdl.audit.labelling import Labelling, metric_of
from pgdl.audit.predictions import Predictions
from pgdl.audit.sheet import Sheet
from pgdl.audit.surrogate import Votes
from pgdl.audit.validation import are_copies, validation_of
from pgdl.contract.errors import PgdlError
from pgdl.estimating.checks import difference
from pgdl.estimating.cross_validation import Folds, folds_for
from pgdl.estimating.evidence import ESTIMATE, estimate_of
from pgdl.estimating.result import CannotTell
from pgdl.measuring.inputs import InputFiles, Inputs, file_names
from pgdl.measuring.own_models import (
    PREDICTIONS,
    ModelResults,
    frameworks_for,
    pass_on,
    subjects_of,
)
from pgdl.measuring.subjects import CHECK
from pgdl.metrics import Metric
from pgdl.models.diagnosis import examine, note_imbalance
from pgdl.models.files.opening import named
from pgdl.report.table import from_labels, from_training
from pgdl.running.result import Result
from pgdl.running.run import Execution, RunSettings
from pgdl.support.notes import NoValue, recording_warnings


class Verdict(NamedTuple):
    rows: Mapping[Any, Result]
    names: list[Any]  # of the models that have predictions for the new examples
    classes: list[Any]
    metric: Metric
    labelling: Labelling | None
    sources: list[str]  # the names of the files that the new examples are from

    def table(self) -> pd.DataFrame:
        name, positive = self.metric
        title = name.replace("_", " ").replace("f1", "F1")
        if "accuracy" not in name:
            title = f"mean {title}" if positive is None else f"{title} for {self.classes[positive]}"
        findings = self.labelling and self.labelling.findings()
        if findings and findings.answered:
            table = from_labels(self.rows, self.names, findings, self.metric, title)
        else:
            table = from_training(self.rows, self.metric, title)
        if findings:
            table.attrs["warnings"] += findings.remarks
            if findings.unrecognised is not None:
                shares = dict(zip(self.names, findings.unrecognised, strict=True))
                table.insert(
                    table.columns.get_loc("evidence"), "unrecognised", table.index.map(shares)
                )
        return table


def verdict_on_files(
    paths: Sequence[Path],
    files: InputFiles,
    metric: str,
    positive: Any,
    sheet: Path | None,
    settings: RunSettings,
) -> Verdict:
    """Judge saved models, on workers and with the cache."""
    with settings.execution(frameworks=frameworks_for(paths, files)) as execution:
        inputs = Inputs.from_files(files)
        folds = folds_for(inputs.data, None, None, cv=True, groups=None)
        return verdict_on(named(paths), inputs, folds, metric, positive, sheet, execution)


def verdict_on_predictions(
    given: Predictions, metric: str, positive: Any, sheet: Path | None, seed: int, source: Any
) -> Verdict:
    vocabulary = given.vocabulary
    chosen = metric_of(metric, positive, vocabulary.classes)
    labelling = Labelling(
        given.votes, vocabulary.classes, given.pool, chosen, sheet, seed, given=given
    )
    rows = {name: Result({}) for name in vocabulary.models}
    return Verdict(
        rows, vocabulary.models, vocabulary.classes, chosen, labelling, file_names(source)
    )


def verdict_on(
    models: Mapping[Any, Any],
    inputs: Inputs,
    folds: Folds,
    metric: str,
    positive: Any,
    sheet: Path | None,
    execution: Execution,
) -> Verdict:
    data = inputs.data
    pool = inputs.pool
    seed = inputs.options.seed
    shared = Result()  # the notes that are about every model
    (subjects,) = subjects_of(models, inputs, execution)
    if sheet and any(
        examples.folder and sheet.resolve().is_relative_to(examples.folder)
        for examples in (data, *inputs.new_sets)
    ):
        raise PgdlError(f"{sheet}: is among the images, which its picture would join. Move it.")
    validation = None
    classes = data.labels.classes
    if sheet:
        Sheet(sheet).read()  # so that its faults show before the models have run
    with recording_warnings(shared.notes, shared.others):
        if inputs.validation:
            validation, classes = validation_of(inputs.validation, data)
            if pool and (how := difference(data, pool, seed, inputs.validation)):
                raise PgdlError(
                    f"the validation set and the unlabelled examples plainly differ {how}. Give "
                    "only the one that is like the data to come."
                )
        if (chosen := metric_of(metric, positive, classes)) == Metric():
            note_imbalance(data.labels.codes)
    jobs = [subject.model_job(CHECK, examine) for subject in subjects]
    if inputs.new_sets and (how := difference(data, inputs.new_sets[0], seed)):
        reason = f"the new examples are plainly unlike the training set {how}."
        cure = "Check that both are prepared alike, and that no column is an id or a date."
        shared.notes.append(NoValue(str(CannotTell(reason, cure))))
    else:
        estimate = functools.partial(estimate_of, folds, chosen)
        jobs += [subject.model_job(ESTIMATE, estimate, (folds, chosen)) for subject in subjects]
    if inputs.new_sets:
        jobs += [subject.predictions_job() for subject in subjects]
    rows = ModelResults(jobs, inputs, execution).rows()
    names = [name for name, row in rows.items() if PREDICTIONS in row.value]
    labelling = None
    pass_on(rows)
    if inputs.new_sets:
        if not names:
            raise PgdlError(
                f"no model could be run on the new examples: {next(iter(rows.values())).text()}"
            )
        predictions = np.array([rows[name].value.pop(PREDICTIONS) for name in names])
        votes = Votes(np.where(predictions < len(classes), predictions, -1), len(classes))
        labelling = Labelling(votes, classes, pool, chosen, sheet, seed, validation)
        if pool and labelling.allow_for(lambda: are_copies(pool.ids(), Counter(data.ids()))):
            text = (
                "the sheet was drawn without the copies of training examples, so they do not count."
            )
            shared.notes.append(UserWarning(text))
    for row in rows.values():
        row.add_notes(shared)
    return Verdict(rows, names, classes, chosen, labelling, inputs.sources)
