"""How well one measure ranks the generalization gaps in a table with a row for each run."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd

from pgdl.comparing.runs.exports import read_studies
from pgdl.comparing.runs.table import Asked
from pgdl.comparing.statistics.kendall import tau
from pgdl.comparing.statistics.neighbours import taus_by_hparam, worst_sign_error
from pgdl.comparing.study import Study
from pgdl.contract.cmi import Grid
from pgdl.contract.errors import PgdlError, listing


def cmi(
    table: pd.DataFrame, measure: str, gap: str, hparams: Sequence[str], *, run: str | None = None
) -> float:
    """Compute the contest's score of a measure, a conditional mutual information from 0 to 100.

    It is nearly blind to the measure's sign, so read `kendall` too.

    Parameters
    ----------
    table : DataFrame
        A row for each run of one task.
    measure : str
        The column of the measure's values.
    gap : str
        The column of generalization gaps, or a difference such as `"train_acc - test_acc"`.
    hparams : list of str
        The columns of hyperparameters.
    run : str, optional
        The column that identifies a run that has several rows.

    Returns
    -------
    float

    References
    ----------
    The contest's scoring program of 2020; see docs/contract.md.

    Examples
    --------
    >>> task = pgdl.load_task("sample_data/input_data/fashion_vgg")
    >>> runs = task.hparams.assign(gap=task.gaps, perfect=task.gaps)
    >>> round(pgdl.cmi(runs, "perfect", "gap", list(task.hparams)), 1)
    100.0
    """
    study, values = _read(table, measure, gap, hparams, run)
    return 100 * _grid(study).score(values)


def chance(
    table: pd.DataFrame, gap: str, hparams: Sequence[str], *, run: str | None = None
) -> float:
    """Compute the score that a random measure passes one time in twenty on this grid.

    Parameters
    ----------
    table, gap, hparams, run
        As for `cmi`.

    Returns
    -------
    float

    Examples
    --------
    >>> task = pgdl.load_task("sample_data/input_data/fashion_vgg")
    >>> runs = task.hparams.assign(gap=task.gaps, perfect=task.gaps)
    >>> round(pgdl.chance(runs, "gap", list(task.hparams)), 1)
    2.9
    """
    study, _ = _read(table, None, gap, hparams, run)
    return 100 * _grid(study).chance()


def kendall(table: pd.DataFrame, measure: str, gap: str, *, run: str | None = None) -> float:
    """Compute Kendall's tau-b between a measure and the gap, from -1 to 1.

    It is NaN for a constant measure.

    Parameters
    ----------
    table, measure, gap, run
        As for `cmi`.

    Returns
    -------
    float

    Examples
    --------
    >>> task = pgdl.load_task("sample_data/input_data/fashion_vgg")
    >>> runs = task.hparams.assign(gap=task.gaps, perfect=task.gaps)
    >>> round(pgdl.kendall(runs, "perfect", "gap"), 1)
    1.0
    """
    study, values = _read(table, measure, gap, (), run)
    return tau(values, study.gaps)


def granulated_kendall(
    table: pd.DataFrame, measure: str, gap: str, hparams: Sequence[str], *, run: str | None = None
) -> float:
    """Average Kendall's tau among the models that differ in one hyperparameter alone.

    The mean is taken for each hyperparameter, and then over those.

    Parameters
    ----------
    table, measure, gap, hparams, run
        As for `cmi`.

    Returns
    -------
    float

    References
    ----------
    Jiang et al. (2019).

    Examples
    --------
    >>> task = pgdl.load_task("sample_data/input_data/fashion_vgg")
    >>> runs = task.hparams.assign(gap=task.gaps, perfect=task.gaps)
    >>> round(pgdl.granulated_kendall(runs, "perfect", "gap", list(task.hparams)), 1)
    1.0
    """
    study, values = _read(table, measure, gap, hparams, run)
    taus = taus_by_hparam(values, study.gaps, study.codes)
    return float(np.mean(list(taus.values()) or np.nan))


def sign_error(
    table: pd.DataFrame, measure: str, gap: str, hparams: Sequence[str], *, run: str | None = None
) -> float:
    """Compute the share of pairs ranked the wrong way, for the worst change of one hyperparameter.

    A tie counts half.

    Parameters
    ----------
    table, measure, gap, hparams, run
        As for `cmi`.

    Returns
    -------
    float

    References
    ----------
    Dziugaite et al. (2020).

    Examples
    --------
    >>> task = pgdl.load_task("sample_data/input_data/fashion_vgg")
    >>> runs = task.hparams.assign(gap=task.gaps, perfect=task.gaps)
    >>> round(pgdl.sign_error(runs, "perfect", "gap", list(task.hparams)), 1)
    0.0
    """
    study, values = _read(table, measure, gap, hparams, run)
    return worst_sign_error(values, study.gaps, study.codes)


def _read(
    table: pd.DataFrame, measure: str | None, gap: str, hparams: Sequence[str], run: str | None
) -> tuple[Study, np.ndarray]:
    measures = [] if measure is None else [str(measure)]
    asked = Asked(str(gap), [*map(str, hparams)], measures, run=[run] if run else [])
    studies, names, *_ = read_studies(table, asked, is_comparison=False)
    if len(studies) > 1:
        raise PgdlError(
            f"the table holds the tasks {listing([study.task for study in studies])}, whose gaps "
            "cannot be pooled. Give the rows of one task, or use pgdl.compare."
        )
    if len(names) != len(measures):
        raise PgdlError(f"{measure!r} stands for {len(names)} columns. Name one.")
    (study,) = studies
    for note in study.left_out:
        warnings.warn(note, stacklevel=3)
    for name, reason in study.reasons.items():
        raise PgdlError(f"{name!r} has {reason}")
    return study, study.values[names[0]][0] if names else study.gaps


def _grid(study: Study) -> Grid:
    return study.grid or Grid(study.gaps, study.hparams)
