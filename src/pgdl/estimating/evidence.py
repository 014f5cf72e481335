"""One model's estimate, by cross-validation if it can be, and else from synthetic examples."""

import inspect
from pathlib import Path
from typing import Any

import numpy as np

from pgdl.data.arrays import sampled_rows
from pgdl.data.dataset import Dataset
from pgdl.estimating.checks import SLIGHT, dependence_in, gains_from
from pgdl.estimating.cross_validation import PART, Folds, cross_validated
from pgdl.estimating.from_synthetic import from_synthetic_examples, require_large_classes
from pgdl.estimating.isolation import Unfit
from pgdl.estimating.refitting import transformer_of
from pgdl.estimating.result import CannotTell, Estimate
from pgdl.metrics import Metric
from pgdl.models.adapters.scikit_learn import ScikitModel
from pgdl.models.model import Model
from pgdl.support.notes import Caveat, note, remark
from pgdl_measures.estimation.trial import PARENTS, too_few
from pgdl_measures.plugins import is_library

ESTIMATE = "estimate"  # the name of its job
ONLY_FOLDS = "Only a scikit-learn object, which is cross-validated, can keep them apart."


def estimate_of(folds: Folds, metric: Metric, model: Model) -> Estimate:
    """Raises CannotTell where no interval would hold."""
    if isinstance(model, ScikitModel) and folds.cv:
        if model.model is not model.estimator:
            remark(
                "give a scikit-learn object itself, and not its method, to have it cross-validated."
            )
        else:
            try:
                if not transformer_of(model):
                    _require_blind(model)
                return cross_validated(model, folds, metric.shown_with())
            except Unfit as reason:
                note(f"it is not cross-validated, since {reason}.", Caveat)
    leakage = require_independent(model.data, folds, model.seed)
    _require_blind(model)
    return from_synthetic_examples(model, leakage)


def require_independent(data: Dataset, folds: Folds, seed: int) -> float:
    """Raise CannotTell if dependent rows matter. Returns the bias that they may still cause."""
    if folds.groups is not None:
        raise CannotTell("the rows come in groups.", ONLY_FOLDS)
    dependence = dependence_in(data, seed)
    if dependence and dependence.gain > SLIGHT:
        raise CannotTell(dependence.reason, f"{PART} {ONLY_FOLDS}")
    return dependence.gain if dependence else 0.0


def require_synthesis(data: Dataset, folds: Folds, seed: int) -> None:
    """As far as that can be told before there is a model."""
    require_independent(data, folds, seed)
    if flaw := data.flaw or too_few(data.labels.codes[sampled_rows(len(data), PARENTS, seed)]):
        raise CannotTell(flaw)
    if data.has_own_synthesis:
        require_large_classes(len(data), len(data.labels.classes))


def _require_blind(model: Model) -> None:
    """A step that is not fitted again must not have seen the labels."""
    preprocess = model.preparation.preprocess
    before = model.given
    after = model.prepared.data
    is_suspect = before is not after and after.has_own_synthesis and _remembers(preprocess)
    if is_suspect and gains_from(before, after, model.seed):
        raise CannotTell(
            "its preprocess holds something that was fitted, and makes the labels easier to tell, "
            "so it may have learned from them.",
            "Give the transformer itself with a scikit-learn object, so that each fold refits it. "
            "If it never saw the labels, give its outputs as the data.",
        )


def _remembers(step: Any, depth: int = 3) -> bool:
    """Whether it is, or reaches, anything but code and plain constants."""
    if inspect.isfunction(step):
        codes = [step.__code__]
        names = set[str]()
        while codes:  # a comprehension has code of its own
            names.update((code := codes.pop()).co_names)
            codes += filter(inspect.iscode, code.co_consts)
        reached = [step.__globals__[name] for name in names & step.__globals__.keys()]
        reached += [cell.cell_contents for cell in step.__closure__ or ()]
        reached += [*(step.__defaults__ or ()), *(step.__kwdefaults__ or {}).values()]
        is_own = not is_library(Path(step.__code__.co_filename))
        return is_own and any(
            not depth or _remembers(e, depth - 1) for e in reached if e is not step
        )
    if inspect.ismodule(step) or inspect.isclass(step):
        file = getattr(inspect.getmodule(step), "__file__", None)
        return (
            bool(file and not is_library(Path(file)))
            or getattr(step, "__module__", "") == "__main__"
        )
    is_code = inspect.isbuiltin(step) or isinstance(step, np.ufunc)
    return not (is_code or step is None or np.isscalar(step))
