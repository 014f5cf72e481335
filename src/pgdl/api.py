"""The public calls for one's own models."""

import functools
import warnings
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pgdl.audit.labelling import Labelling, metric_name
from pgdl.audit.prediction_tables import TableLayout, column_names
from pgdl.audit.predictions import read_predictions
from pgdl.contract.errors import PgdlError
from pgdl.contract.startup import import_quietly
from pgdl.data.tasks import load_task
from pgdl.estimating.cross_validation import folds_for
from pgdl.estimating.evidence import ESTIMATE, estimate_of, require_stand_ins
from pgdl.estimating.result import CannotTell
from pgdl.measuring.functions import as_texts
from pgdl.measuring.inputs import Inputs, Options
from pgdl.measuring.own_models import ModelResults, subjects_of
from pgdl.measuring.subjects import CHECK
from pgdl.metrics import ACCURACY, BALANCED
from pgdl.models.diagnosis import examine
from pgdl.models.files.opening import Build, named
from pgdl.rank import ranking
from pgdl.running.result import Result
from pgdl.running.run import Execution
from pgdl.support.cells import names_in
from pgdl.support.notes import Diverged, Misread, NoValue
from pgdl.support.outputs import require_output
from pgdl.verdict import Verdict, verdict_on, verdict_on_predictions
from pgdl_measures.entry import checked_seed
from pgdl_measures.layers import Layer
from pgdl_measures.plugins import load_plugins

__all__ = ["Audit", "Estimator", "compare", "estimate", "evaluate", "layers", "load_task", "plot"]
GROWN = 10  # an Estimator's calls, by which a model should have left chance behind


def evaluate(
    models: Any,
    data: Any,
    measures: Any = "winner",
    *,
    seed: int = 0,
    repeats: int = 1,
    label: str | None = None,
    divide_by: float = 1.0,
    plugins: Sequence[str | PathLike[str]] = (),
    build: str | Build | None = None,
    drop: str | Sequence[str] = (),
    preprocess: Any = None,
    kind: str | None = None,
) -> pd.DataFrame:
    """A row for each model, with its measures and `train_accuracy`. Lower predicts a smaller gap.

    models: a Keras model, a PyTorch module, a fitted scikit-learn classifier, a function from a
        batch to class scores, or a path to a model; a list of those; or a dict of them by name.
    data: the training set as (x, y), a DataFrame, a tf.data.Dataset, a Dataset or DataLoader, or
        the path of an .npz, a CSV, a folder of class folders of images, or a PGDL task.
    label, drop: of a DataFrame or CSV, the column of labels and any columns that are not inputs.
    preprocess: the function or fitted transformer that made the models' inputs from the data's,
        its name as "file.py:prepare", or a dict of them by the models' names.
    kind: "images" or "sequences", for inputs that could be either.
    repeats: above 1, values are means over that many seeds, and `<measure>_sd` and `tied_with`
        are added.
    divide_by: what to divide the inputs by, such as 255.
    build: for files of weights, a function that makes their model, or its name as "file.py:make".

    Rows keep their order, but a dead or unmeasured model goes last. If any model has something
    to explain there is a `note` column, and each note is also a warning.
    """
    load_plugins(files := [Path(each).absolute() for each in plugins])
    inputs = Inputs(data, Options(label, drop, preprocess, divide_by, kind, build, seed))
    with as_texts(measures, data) as texts:
        table = ranking(named(models), inputs, texts, files, repeats, Execution())
    _warn(table.attrs["warnings"])
    return table.iloc[table.attrs["as_given"]]


def layers(
    model: Any,
    data: Any,
    *,
    label: str | None = None,
    build: str | Build | None = None,
    drop: str | Sequence[str] = (),
    preprocess: Any = None,
    kind: str | None = None,
) -> pd.DataFrame:
    """A model's layers as the measures see them. The index is what `layer=` takes."""
    inputs = Inputs(data, Options(label, drop, preprocess, kind=kind, build=build))
    row = _run_here(named([model]), inputs, {CHECK: lambda each: each.probe.layers})
    for each in (*row.others, *row.notes):
        if each.__cause__:
            raise each.__cause__
        warnings.warn(each, stacklevel=2)
    return pd.DataFrame(row.value[CHECK], columns=Layer._fields).rename_axis("layer")


def estimate(
    models: Any,
    data: Any,
    *,
    unlabelled: Any = None,
    validation: Any = None,
    balanced: bool = False,
    metric: str = "accuracy",
    positive: Any = None,
    seed: int = 0,
    label: str | None = None,
    drop: str | Sequence[str] = (),
    preprocess: Any = None,
    divide_by: float = 1.0,
    build: str | Build | None = None,
    kind: str | None = None,
    cv: Any = 5,
    groups: Any = None,
) -> pd.DataFrame:
    """Each model's estimated test accuracy, the best first. `attrs["advice"]` says what to do.

    unlabelled: new examples without labels, in the form of the training set's inputs.
    validation: new examples with labels, drawn at random, in any form that `data` takes.
    metric: what the order and `tied_with_best` follow. All but the two accuracies take labels.
        `balanced=True` is short for "balanced_accuracy". `low` and `high` are the accuracy's.
    positive: the class that a precision, recall or F1 is of. Without one, it is their mean.
    cv: for scikit-learn's objects, a number of folds, a splitter, or False to use stand-ins.
    groups: each example's subject, or the name of that column. New data has other subjects.

    The other arguments are those of `evaluate`.
    """
    options = Options(label, drop, preprocess, divide_by, kind, build, seed)
    inputs = Inputs(data, options, validation, unlabelled)
    folds = folds_for(inputs.data, data, label, cv, groups)
    metric = metric_name(metric, balanced)
    table = verdict_on(named(models), inputs, folds, metric, positive, None, Execution()).table()
    _warn(table.attrs["warnings"])
    return table


class Audit:
    """Runs each model once, and then asks for the labels that best settle which to use.

    sheet: a CSV file that keeps the questions and their labels, as for `pgdl estimate --sheet`.

    The other arguments are those of `estimate`.
    """

    def __init__(
        self,
        models: Any,
        data: Any,
        *,
        unlabelled: Any,
        validation: Any = None,
        sheet: str | PathLike[str] | None = None,
        balanced: bool = False,
        metric: str = "accuracy",
        positive: Any = None,
        seed: int = 0,
        label: str | None = None,
        drop: str | Sequence[str] = (),
        preprocess: Any = None,
        divide_by: float = 1.0,
        build: str | Build | None = None,
        kind: str | None = None,
        cv: Any = 5,
        groups: Any = None,
    ) -> None:
        if unlabelled is None:
            raise PgdlError("an Audit needs unlabelled examples. Without any, use `estimate`.")
        options = Options(label, drop, preprocess, divide_by, kind, build, seed)
        inputs = Inputs(data, options, validation, unlabelled)
        folds = folds_for(inputs.data, data, label, cv, groups)
        metric = metric_name(metric, balanced)
        path = _path(sheet)
        self._start(verdict_on(named(models), inputs, folds, metric, positive, path, Execution()))

    @classmethod
    def from_predictions(
        cls,
        predictions: Any,
        *,
        examples: Any = None,
        metric: str = "accuracy",
        positive: Any = None,
        sheet: str | PathLike[str] | None = None,
        drop: str | Sequence[str] = (),
        seed: int = 0,
        classes: Sequence[Any] | None = None,
        map: Mapping[Any, Any] | None = None,
        models: str | Sequence[str] = (),
        id: str | None = None,
        long: str | Sequence[str] = (),
        validation: Any = None,
    ) -> "Audit":
        """An audit of what some models have already said.

        predictions: a table, or its path, with a column of classes for each model; or a dict that
            has, by each model's name, its classes or its probabilities, a column for each class.
        examples: what a person needs to see of each row; or the name of the column that holds
            it, or a list of such names.
        """
        shown = column_names(examples, predictions)
        layout = TableLayout(shown, _listed(models), _listed(drop), id, names_in(long))
        declared = names_in(classes) if isinstance(classes, str) else classes
        path = _path(sheet)
        # To name the positive class is to say that it is one, whichever models predict it.
        renamed = {**({} if declared or positive is None else {positive: positive}), **(map or {})}
        given = read_predictions(
            predictions, None if shown else examples, layout, declared, renamed, validation, path
        )
        return audit_of(
            verdict_on_predictions(given, metric, positive, path, checked_seed(seed), predictions)
        )

    @property
    def classes(self) -> list[Any]:
        return list(self._verdict.classes)

    @property
    def skip_mark(self) -> str:
        """The label that skips an example: "?", unless that is the name of a class."""
        return self._labelling.skip_mark

    def ask(self, count: int = 25) -> np.ndarray:
        """The positions in the pool of so many examples to label. Unanswered ones come first."""
        return self._labelling.ask(count)

    def examples(self, rows: Any) -> Any:
        """The pool's examples at these positions, as given. Those of a folder are paths."""
        return self._labelling.examples(rows)

    def tell(self, rows: Any, labels: Any) -> None:
        """The labels at some positions that `ask` gave. None or "?" skips an example."""
        self._labelling.tell(rows, labels)

    def table(self) -> pd.DataFrame:
        """As `estimate` gives it, with all the labels so far."""
        table = self._verdict.table()
        _warn([each for each in table.attrs["warnings"] if each not in self._said])
        self._said.update(table.attrs["warnings"])
        return table

    def report(self, path: str | PathLike[str]) -> None:
        """Write one page of HTML with the verdict, and what it rests on."""
        from pgdl.report.page import write_page

        require_output(Path(path), [".html"])
        write_page(
            Path(path), self.table(), self._labelling, self._verdict.names, self._verdict.sources
        )

    def _start(self, verdict: Verdict) -> None:
        self._verdict = verdict
        self._said: set[str] = set()
        self.table()  # for its warnings, before anyone spends time on labels

    @property
    def _labelling(self) -> Labelling:
        assert self._verdict.labelling
        return self._verdict.labelling


def audit_of(verdict: Verdict) -> Audit:
    audit = Audit.__new__(Audit)
    audit._start(verdict)
    return audit


class Estimator:
    """Call it with a model for the estimate of its test accuracy. It makes its stand-ins once.

    The arguments are those of `estimate`. With `balanced`, a call gives the balanced accuracy.
    """

    def __init__(
        self,
        data: Any,
        *,
        balanced: bool = False,
        seed: int = 0,
        label: str | None = None,
        drop: str | Sequence[str] = (),
        preprocess: Any = None,
        divide_by: float = 1.0,
        build: str | Build | None = None,
        kind: str | None = None,
        cv: Any = 5,
        groups: Any = None,
    ) -> None:
        if isinstance(preprocess, Mapping):
            raise PgdlError("an Estimator's models have no names. Give it a single preprocess.")
        self._inputs = Inputs(data, Options(label, drop, preprocess, divide_by, kind, build, seed))
        self._folds = folds_for(self._inputs.data, data, label, cv, groups)
        self._balanced, self._calls, self._said = balanced, 0, set[str]()
        if (groups is None and not isinstance(self._folds.cv, list)) or not self._folds.cv:
            self._require_stand_ins()

    def __call__(self, model: Any) -> float:
        return list(self._estimates(model).values())[self._balanced]

    def keras_callback(self) -> Any:
        """Logs both estimates after each epoch. List it before the callbacks that watch them."""
        self._require_stand_ins()
        import_quietly()
        import keras

        estimates = self._estimates

        class LogEstimates(keras.callbacks.Callback):
            def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
                logs.update(estimates(self.model))

        return LogEstimates()

    def _require_stand_ins(self) -> None:
        try:
            require_stand_ins(self._inputs.data, self._folds, self._inputs.options.seed)
        except CannotTell as reason:
            raise PgdlError(
                f"{reason} For a scikit-learn object, give a splitter as cv=."
            ) from None

    def _estimates(self, model: Any) -> dict[str, float]:
        self._calls += 1
        is_examined = self._calls in (1, GROWN)
        check = functools.partial(examine, is_young=self._calls < GROWN)
        estimate = functools.partial(estimate_of, self._folds, ACCURACY)
        jobs = {CHECK: check if is_examined else lambda _: None, ESTIMATE: estimate}
        row = _run_here({"model": model}, self._inputs, jobs)
        values = 0.0, 0.0
        for note in (*row.others, *row.notes):
            if isinstance(note, Diverged):  # such a run should lose, and not end a search
                note = UserWarning("the model's outputs are NaN or infinite, so its estimate is 0.")
            elif isinstance(note, NoValue) and self._calls > 1:  # nor should it end a training
                values = np.nan, np.nan
            elif note.__cause__ or isinstance(note, Misread):
                raise note.__cause__ or PgdlError(str(note))
            if str(note) not in self._said:
                self._said.add(str(note))
                warnings.warn(note, stacklevel=3)
        if estimated := row.value.get(ESTIMATE):
            values = estimated.metrics[ACCURACY].value, estimated.metrics[BALANCED].value
        return dict(
            zip(
                ("estimated_accuracy", "estimated_balanced_accuracy"),
                map(float, values),
                strict=True,
            )
        )


def compare(
    table: Any,
    gap: str = "gap",
    hparams: str | Sequence[str] = (),
    *,
    measures: str | Sequence[str] = (),
    by: str | None = None,
    loss: str | None = None,
    baseline: str | None = None,
    run: str | Sequence[str] = (),
    fit: str | Sequence[str] = (),
) -> pd.DataFrame:
    """How well each measure in a table of runs ranks their gaps, as in `summary.csv`.

    table: a DataFrame or its path, with a row for each run.
    gap: its column, or a difference such as "train_acc - test_acc".
    hparams, measures: columns' names, or patterns such as "hp.*".
    by: a column, such as the architecture, within whose groups everything is scored as well.
    loss: the column of training losses, which `partial_kendall` allows for.
    """
    from pgdl.comparing.runs.exports import read_studies
    from pgdl.comparing.runs.table import Asked
    from pgdl.comparing.statistics.comparison import Comparison

    for flag, column in {"gap": gap, "by": by, "loss": loss, "baseline": baseline}.items():
        if not isinstance(column or "", str):
            raise PgdlError(f"{flag} takes the name of one column, not {column!r}.")
    settings = names_in(hparams) if isinstance(hparams, str) else [*hparams]
    asked = Asked(gap, settings, _listed(measures), baseline, by, loss, _listed(run))
    source = Path(table) if isinstance(table, str | PathLike) else table
    comparison = Comparison(*read_studies(source, asked), fits=_listed(fit))
    _warn([*comparison.warnings(), *(n for study in comparison.studies for n in study.notes)])
    return comparison.table()


def plot(table: pd.DataFrame, ax: Any = None) -> Any:
    """Draw a table of `estimate` or of an `Audit`, on these axes or on new ones."""
    from pgdl.report.plot import draw

    return draw(table, ax)


def _run_here(models: Mapping[Any, Any], inputs: Inputs, functions: Mapping[str, Any]) -> Result:
    """Run some functions on a single model. The first is its check."""
    ((subject,),) = subjects_of(models, inputs, Execution())
    jobs = [subject.model_job(name, function) for name, function in functions.items()]
    return ModelResults(jobs, inputs, Execution()).rows()[subject.name]


def _listed(names: Any) -> list[Any]:
    return [names] if isinstance(names, str) else list(names)


def _path(sheet: str | PathLike[str] | None) -> Path | None:
    return None if sheet is None else Path(sheet).absolute()


def _warn(messages: Sequence[str]) -> None:
    for message in messages:
        warnings.warn(message, stacklevel=3)
