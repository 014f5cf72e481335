"""Which of the user's models is the most accurate, and how accurate."""

import functools
import warnings
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from pgdl.contract.errors import PgdlError
from pgdl.inputs.models.opening import Build, named
from pgdl.ranking.bench import Bench, Options, pass_on
from pgdl.ranking.cross_validation import folds_for
from pgdl.ranking.estimation import fill_estimate
from pgdl.ranking.inquiry import Inquiry
from pgdl.ranking.new_examples import NewExamples
from pgdl.ranking.questions import Questions
from pgdl.ranking.row import Row
from pgdl.ranking.verdict import settled, table_of
from pgdl.support.progress import shown_progress


def estimate(
    models: Any,
    data: Any,
    *,
    unlabelled: Any = None,
    validation: Any = None,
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
) -> pd.DataFrame:
    """Each model's estimated test accuracy, the best first. `attrs["advice"]` says what to do.

    unlabelled: new examples without labels, in the form of the training set's inputs.
    validation: new examples with labels, drawn at random, in any form that `data` takes.
    balanced: whether the order and `tied_with_best` follow the mean of the classes' accuracies.
        `low` and `high` are always a 90% interval for the plain accuracy.
    cv: for scikit-learn's objects, a number of folds, a splitter, or False to use stand-ins.
    groups: each example's subject, or the name of that column. New data has other subjects.

    The other arguments are those of `evaluate`.
    """
    options = Options(label, drop, preprocess, divide_by, kind, build, seed)
    bench = Bench(data, options, validation, unlabelled)
    new = NewExamples(bench) if bench.fresh else None
    rows = _estimated(models, bench, balanced, folds_for(bench, data, cv, groups))
    pass_on(rows)
    if new:
        table = Inquiry(rows, new, Questions(new, None), balanced, bench.options.seed).table()
    else:
        table = table_of(rows, balanced)
    for message in table.attrs["warnings"]:
        warnings.warn(message, stacklevel=2)
    return table


class Audit(Inquiry):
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
        bench = Bench(data, options, validation, unlabelled)
        new = NewExamples(bench)
        asked = Questions(new, None if sheet is None else Path(sheet).absolute())
        rows = _estimated(models, bench, balanced, folds_for(bench, data, cv, groups))
        pass_on(rows)
        super().__init__(rows, new, asked, balanced, bench.options.seed)
        self._said: set[str] = set()
        self.table()  # for its warnings, before anyone spends time on labels

    def table(self) -> pd.DataFrame:
        table = super().table()
        for message in table.attrs["warnings"]:
            if message not in self._said:
                self._said.add(message)
                warnings.warn(message, stacklevel=2)
        return table


def _estimated(models: Any, bench: Bench, balanced: bool, folds: Any) -> dict[Any, Row]:
    sources, job = named(models), functools.partial(fill_estimate, balanced=balanced, folds=folds)
    with shown_progress("estimating", len(sources)) as advance:
        return settled(bench.rows(sources, job, advance))
