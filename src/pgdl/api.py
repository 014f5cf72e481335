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
from pgdl.estimating.evidence import ESTIMATE, estimate_of, require_synthesis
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
    """Run complexity measures on trained models.

    A lower value predicts a smaller generalization gap, which is training accuracy less test
    accuracy. Where a value would mislead there is NaN, and the reason is in the row's note.

    Parameters
    ----------
    models : model, path, list or dict
        A Keras model, a PyTorch module, a fitted scikit-learn classifier, a function from a batch
        to class scores, or the path of a saved model. Several are given as a list, or as a dict by
        name.
    data : tuple, DataFrame, dataset or path
        The training set, scaled as in training and without augmentation: `(x, y)`, a DataFrame, a
        `tf.data.Dataset`, a PyTorch `Dataset` or `DataLoader`, or the path of an .npz, a CSV or
        Parquet file, a folder of class folders of images, or a PGDL task.
    measures : str, callable, list or dict
        A measure's name, or an expression such as `"dbi(layer=-3) * mixup"`; `pgdl measures` lists
        the names. A list as an option, as in `"dbi(layer=[0, 1])"`, gives a column for each choice.
        A function takes a `pgdl_measures.Probe`, or `(model, dataset)`. Several are given as a
        list, or as a dict by column name. `"NAME=expression"` also names a column.
    seed : int
        Chooses the samples and the measures' random draws, which are the same for every model.
    repeats : int
        The number of seeds to average over, counting up from `seed`. Above 1, the table gains
        `<measure>_sd`, and `tied_with`, which names the next model if a paired t-test on the first
        measure cannot tell the two apart at 5%.
    label : str, optional
        For a table, the column of labels.
    divide_by : float
        What the inputs are divided by after any `preprocess`, such as 255.
    plugins : list of paths
        Python files that define measures with `@measure`.
    build : callable or str, optional
        For a file of weights, the function that makes its model, or its name as `"file.py:make"`.
    drop : str or list of str
        For a table, the columns that are no inputs.
    preprocess : callable, transformer, str or dict, optional
        What made the models' inputs from the data's: a function, a fitted scikit-learn transformer,
        a name such as `"file.py:prepare"`, or a dict of those by the models' names.
    kind : {"images", "sequences"}, optional
        What the examples are, where they could be either.

    Returns
    -------
    DataFrame
        A row for each model, in the order given, except that a model goes last if it has no value
        or predicts one class for everything. It has a column for each measure, `train_accuracy`,
        and `note` if any model has something to explain. Each note is also raised as a warning.

    References
    ----------
    Natekar & Sharma (2020), for the default measure. docs/measures.md cites the others.

    Examples
    --------
    >>> task = pgdl.load_task("sample_data/input_data/fashion_vgg")
    >>> table = pgdl.evaluate({"small": task.models["model_6"]}, task.data, ["winner", "mixup"])
    >>> print(table[["winner", "mixup"]].round(2).to_dict("index"))
    {'small': {'winner': 0.27, 'mixup': 0.12}}
    """
    load_plugins(files := [Path(plugin).absolute() for plugin in plugins])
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
    """List a model's layers as the measures see them.

    Parameters
    ----------
    model : model or path
        One model, of any kind that `evaluate` takes.
    data, label, build, drop, preprocess, kind
        As for `evaluate`.

    Returns
    -------
    DataFrame
        Each layer's `name`, `shape`, `has_kernel` and `has_strides`. The index is what a measure's
        option `layer` takes.

    Examples
    --------
    >>> task = pgdl.load_task("sample_data/input_data/house_numbers")
    >>> pgdl.layers(task.models["model_0"], task.data)["shape"][0]
    (16, 16, 48)
    """
    inputs = Inputs(data, Options(label, drop, preprocess, kind=kind, build=build))
    row = _run_here(named([model]), inputs, {CHECK: lambda loaded: loaded.probe.layers})
    for warning in (*row.others, *row.notes):
        if warning.__cause__:
            raise warning.__cause__
        warnings.warn(warning, stacklevel=2)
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
    """Estimate each model's accuracy on new data, with a 90% interval, and say which to use.

    The evidence is the validation labels if there are any. Otherwise it is cross-validation for a
    scikit-learn object, and synthetic examples for any other model. Where no interval would hold
    there is NaN, and the reason is in the row's note.

    Parameters
    ----------
    models, data
        As for `evaluate`.
    unlabelled : optional
        New examples without labels, in the form of the training set's inputs. They are only checked
        for being like the training set.
    validation : optional
        New examples with labels, drawn at random, in any form that `data` takes.
    balanced : bool
        Short for `metric="balanced_accuracy"`.
    metric : {"accuracy", "balanced_accuracy", "precision", "recall", "f1"}
        What the order and `tied_with_best` follow. The last three need labels or cross-validation.
    positive : optional
        The class that a precision, recall or F1 is of. Without one, it is the macro average.
    seed : int
        Chooses the samples, the folds and an audit's questions.
    label, drop, preprocess, divide_by, build, kind
        As for `evaluate`.
    cv : int, splitter, list of splits or False
        How a scikit-learn object is cross-validated. With False, it gets synthetic examples.
    groups : array or str, optional
        Each training example's subject, or the name of that column. New data is taken to have other
        subjects.

    Returns
    -------
    DataFrame
        A row for each model, the best first, with `estimated_accuracy`, its interval `low` and
        `high`, `tied_with_best` and `evidence`. `attrs["advice"]` is a sentence that says what to
        do.

    References
    ----------
    docs/methods.md describes the estimates and their intervals.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> x, y = load_iris(return_X_y=True)
    >>> table = pgdl.estimate(GaussianNB().fit(x, y), (x, y))
    >>> print(table.estimated_accuracy.round(2).item(), table.evidence.item())
    0.96 cross-validation
    """
    options = Options(label, drop, preprocess, divide_by, kind, build, seed)
    inputs = Inputs(data, options, validation, unlabelled)
    folds = folds_for(inputs.data, data, label, cv, groups)
    metric = metric_name(metric, balanced)
    table = verdict_on(named(models), inputs, folds, metric, positive, None, Execution()).table()
    _warn(table.attrs["warnings"])
    return table


class Audit:
    """Choose among models by asking for the labels that best settle which to use.

    It runs each model once on a pool of unlabelled examples. Then `ask` and `tell` take turns, and
    `table` gives the estimates.

    Parameters
    ----------
    models, data
        As for `evaluate`.
    unlabelled
        The pool: new examples without labels, in the form of the training set's inputs.
    sheet : path, optional
        A CSV file that keeps the questions and their labels.
    validation, balanced, metric, positive, seed, cv, groups
        As for `estimate`.
    label, drop, preprocess, divide_by, build, kind
        As for `evaluate`.

    References
    ----------
    The method is active testing, with the weights of Farquhar, Gal & Rainforth (2021).

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> x, y = load_iris(return_X_y=True)
    >>> model = GaussianNB().fit(x[::2], y[::2])
    >>> audit = pgdl.Audit(model, (x[::2], y[::2]), unlabelled=x[1::2])
    >>> rows = audit.ask(75)
    >>> audit.tell(rows, y[1::2][rows])
    >>> print(audit.table().estimated_accuracy.round(2).item())
    0.96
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
        """Start an audit from what some models have already predicted.

        Parameters
        ----------
        predictions : DataFrame, path, list of paths or dict
            A table with a column of classes for each model, as a DataFrame or a CSV, Parquet or
            JSON Lines file. A dict has, by each model's name, its classes, or its probabilities
            with a column for each class. An empty cell is a missing prediction, and is wrong.
        examples : optional
            What a person needs to see of each row: a list, an array or a table, or the names of the
            columns that hold it.
        metric, positive, seed
            As for `estimate`.
        sheet : path, optional
            A CSV file that keeps the questions and their labels.
        drop : str or list of str
            The columns that are no models.
        classes : list, optional
            All the classes. By default they are the answers that the models share.
        map : dict, optional
            The class that each of some other answers means, as in `{"LABEL_1": "positive"}`.
        models : str or list of str
            The columns of models, by name or pattern. By default they are all the others.
        id : str, optional
            The column that joins several files, each of which holds some models.
        long : str or list of str
            For a table with a row for each prediction, its columns of ids, models and predictions.
        validation : optional
            Labels that you already have, of rows that were drawn at random: a column's name, or a
            table or its path.

        Returns
        -------
        Audit

        Examples
        --------
        >>> said = {"old": ["cat", "dog", "dog", "cat"], "new": ["cat", "dog", "cat", "cat"]}
        >>> audit = pgdl.Audit.from_predictions(said)
        >>> audit.tell(rows := audit.ask(4), [said["new"][row] for row in rows])
        >>> audit.table().estimated_accuracy.to_dict()
        {'new': 1.0, 'old': 0.75}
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
        """The names of the classes."""
        return list(self._verdict.classes)

    @property
    def skip_mark(self) -> str:
        """The label that skips an example: "?", unless that is the name of a class."""
        return self._labelling.skip_mark

    def ask(self, count: int = 25) -> np.ndarray:
        """Choose examples to label.

        Parameters
        ----------
        count : int
            How many. A sheet allows up to 1,000.

        Returns
        -------
        ndarray
            Their positions in the pool. Those that were asked for before and have no label come
            first.
        """
        return self._labelling.ask(count)

    def examples(self, rows: Any) -> Any:
        """Return some of the pool's examples as they were given, or their paths if it is a folder.

        Parameters
        ----------
        rows : array of int
            Positions in the pool.
        """
        return self._labelling.examples(rows)

    def tell(self, rows: Any, labels: Any) -> None:
        """Give the labels of examples that `ask` chose.

        Parameters
        ----------
        rows : array of int
            Positions that `ask` returned.
        labels : array
            A class for each, named as in the training set. None or `skip_mark` skips an example.
        """
        self._labelling.tell(rows, labels)

    def table(self) -> pd.DataFrame:
        """Return the table of `estimate`, from all the labels so far."""
        table = self._verdict.table()
        _warn([warning for warning in table.attrs["warnings"] if warning not in self._said])
        self._said.update(table.attrs["warnings"])
        return table

    def report(self, path: str | PathLike[str]) -> None:
        """Write one page with the verdict, what it rests on, and the errors that the labels show.

        Parameters
        ----------
        path : path
            The .html file to write.
        """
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
    """Estimate a model's accuracy again and again, as for early stopping or a search.

    It prepares the training set once. Calling it with a model returns that model's estimated
    accuracy on new data, as a float.

    Parameters
    ----------
    data, label, drop, preprocess, divide_by, build, kind
        As for `evaluate`.
    balanced : bool
        If true, a call returns the balanced accuracy.
    seed, cv, groups
        As for `estimate`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> x, y = load_iris(return_X_y=True)
    >>> estimator = pgdl.Estimator((x, y))
    >>> round(estimator(GaussianNB().fit(x, y)), 2)
    0.96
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
        self._balanced = balanced
        self._calls = 0
        self._said = set[str]()
        if (groups is None and not isinstance(self._folds.cv, list)) or not self._folds.cv:
            self._require_synthesis()

    def __call__(self, model: Any) -> float:
        return list(self._estimates(model).values())[self._balanced]

    def keras_callback(self) -> Any:
        """Return a callback that logs both estimates after each epoch.

        They are `estimated_accuracy` and `estimated_balanced_accuracy`. List it before the
        callbacks that watch them.
        """
        self._require_synthesis()
        import_quietly()
        import keras

        estimates = self._estimates

        class LogEstimates(keras.callbacks.Callback):
            def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
                logs.update(estimates(self.model))

        return LogEstimates()

    def _require_synthesis(self) -> None:
        try:
            require_synthesis(self._inputs.data, self._folds, self._inputs.options.seed)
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
    """Score each measure in a table of runs by how well it ranks their generalization gaps.

    Parameters
    ----------
    table : DataFrame or path
        A row for each run, with its settings, its gap and the measures' values.
    gap : str
        The column of gaps, or a difference such as `"train_acc - test_acc"`.
    hparams : str or list of str
        The columns of hyperparameters, by name or by a pattern such as `"hp.*"`.
    measures : str or list of str
        The columns to score, by name or pattern. `"NAME=column"` renames one, and `"*"` takes every
        other column of numbers.
    by : str, optional
        A column, such as the architecture, within whose groups everything is scored as well.
    loss : str, optional
        The column of training losses, which `partial_kendall` allows for. By default it is
        `train_loss`.
    baseline : str, optional
        The measure from which leads are taken. By default it is `winner`, if there is such a
        column.
    run : str or list of str
        The columns that identify a run that has several rows. Its last value of each column is
        used.
    fit : str or list of str
        Patterns of measures. Each adds a ridge regression of them, which is scored out of sample.

    Returns
    -------
    DataFrame
        A row for each task and measure, with the columns of `summary.csv`.

    Examples
    --------
    >>> task = pgdl.load_task("sample_data/input_data/fashion_vgg")
    >>> runs = task.hparams.assign(gap=task.gaps, error=1 - task.accuracies.test_accuracy)
    >>> summary = pgdl.compare(runs, hparams=list(task.hparams), measures="error")
    >>> print(summary.kendall.round(1).item())
    1.0
    """
    from pgdl.comparing.runs.exports import read_studies
    from pgdl.comparing.runs.table import Asked
    from pgdl.comparing.statistics.comparison import Comparison

    for flag, column in {"gap": gap, "by": by, "loss": loss, "baseline": baseline}.items():
        if not isinstance(column or "", str):
            raise PgdlError(f"{flag} takes the name of one column, not {column!r}.")
    settings = names_in(hparams) if isinstance(hparams, str) else [*hparams]
    asked = Asked(gap, settings, _listed(measures), baseline, by, loss, _listed(run))
    comparison = Comparison(*read_studies(table, asked), fits=_listed(fit))
    _warn([*comparison.warnings(), *(n for study in comparison.studies for n in study.notes)])
    return comparison.table()


def plot(table: pd.DataFrame, ax: Any = None) -> Any:
    """Draw each model's estimate, and how far it trails the best.

    Parameters
    ----------
    table : DataFrame
        From `estimate`, or from `Audit.table`.
    ax : Axes, optional
        Matplotlib's axes to draw on. Without them, a new figure is made.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> x, y = load_iris(return_X_y=True)
    >>> ax = pgdl.plot(pgdl.estimate(GaussianNB().fit(x, y), (x, y)))
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['GaussianNB']
    """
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
