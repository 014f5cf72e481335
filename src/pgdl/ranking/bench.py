"""The one loop over a user's models, whatever is asked of each."""

import functools
import uuid
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pgdl.contract.errors import PgdlError, suggestion
from pgdl.inputs.data.fresh import Fresh, read_unlabelled, read_validation
from pgdl.inputs.data.reading import read_training_set
from pgdl.inputs.models.classifier import Classifier
from pgdl.inputs.models.families import classifier_of
from pgdl.inputs.models.opening import Build, open_model, resolved
from pgdl.inputs.models.preparation import Preparation
from pgdl.ranking.row import NOTE_KINDS, Failure, Row, kind_of, warnings_for
from pgdl.running.pool import Pool
from pgdl.support.notes import FOR_PROGRAMMERS, Heard, listening
from pgdl.support.randomness import seeded
from pgdl_measures.entry import MAX_SEED, checked_seed

KINDS = ("images", "sequences")
Job = Callable[[Classifier, Row], None]  # fills in a model's row


class Options(NamedTuple):
    """The arguments that all the public functions and both commands share."""

    label: str | None = None
    drop: str | Sequence[str] = ()
    preprocess: Any = None
    divide_by: float = 1.0
    kind: str | None = None
    build: str | Build | None = None
    seed: int = 0

    def checked(self) -> "Options":
        """With files named in full, since a worker or a pickle may open them from elsewhere."""
        if not 0 < self.divide_by < np.inf:
            raise PgdlError(f"divide_by must be a positive number, not {self.divide_by}.")
        kind = self.kind and str(self.kind).lower().removesuffix("s") + "s"
        if kind and kind not in KINDS:
            raise PgdlError(f"kind must be 'images' or 'sequences', not {self.kind!r}.")
        code = {flag: getattr(self, flag) for flag in ("build", "preprocess")}
        for flag, given in code.items():
            resolved(given, f"--{flag}")
            code[flag] = str(Path(given).absolute()) if isinstance(given, str) else given
        drop = (self.drop,) if isinstance(self.drop, str | int) else tuple(self.drop)
        return self._replace(drop=drop, kind=kind, seed=checked_seed(self.seed), **code)


class Bench:
    """A training set and any new examples, read once, on which models are tried in turn."""

    def __init__(
        self, data: Any, options: Options, validation: Any = None, unlabelled: Any = None
    ) -> None:
        self.validation: Fresh | None = None
        self.unlabelled: Fresh | None = None
        self.options, self._heard = options.checked(), Heard([], [])
        label, drop, preprocess, *_, seed = self.options
        with listening(self._heard):
            self.data = read_training_set(
                data, label, drop, seed, awaits_preprocess=preprocess is not None
            )
            if validation is not None:
                self.validation = read_validation(validation, self.data, label, seed)
            if unlabelled is not None:
                self.unlabelled = read_unlabelled(unlabelled, self.data, label)
        self.fresh = [each.data for each in (self.validation, self.unlabelled) if each]
        given = data, validation, unlabelled
        self.paths = tuple(each.absolute() if isinstance(each, Path) else None for each in given)

    def rows(
        self,
        models: Mapping[Any, Any],
        job: Job,
        advance: Callable[[], None] = lambda: None,
        repeats: int = 1,
        pool: Pool | None = None,
        only: Mapping[Any, Any] | None = None,
    ) -> dict[Any, Row]:
        """A row for each model, failed or not. With a `pool`, the models and the data are paths."""
        self._require_known(models)
        models = models if only is None else only
        rows = {name: self._new_row() for name in models}
        if pool:
            filled = self._run_on(pool, models, job)
        else:  # with the seeds on the outside, each sample is drawn once for all the models
            turns = ((name, repeat) for repeat in range(repeats) for name in models)
            filled = ((n, self._run(rows[n], models, n, job, repeat)) for n, repeat in turns)
        for name, row in filled:
            rows[name] = row
            advance()
        return rows

    def _new_row(self) -> Row:
        return Row(notes=[*self._heard.notes], others=[*self._heard.others])

    def _run(self, row: Row, models: Mapping[Any, Any], name: Any, job: Job, repeat: int) -> Row:
        options = self.options
        seed = (options.seed + repeat) % (MAX_SEED + 1)
        with seeded(seed), row.noting():  # Keras, for one, seeds each new layer from `random`
            preprocess = resolved(options.preprocess, "--preprocess")
            preprocess = preprocess.get(name) if isinstance(preprocess, Mapping) else preprocess
            preparation = Preparation(preprocess, options.divide_by, options.kind)
            model = open_model(models[name], resolved(options.build, "--build"))
            classifier = classifier_of(model, self.data, preparation, seed)
            if self.fresh:
                row.guesses = np.concatenate(list(map(classifier.classes_for, self.fresh)))
            job(classifier, row)
        return row

    def _run_on(self, pool: Pool, paths: Mapping[Any, Path], job: Job) -> Iterator[tuple[Any, Row]]:
        bench = self.paths, self.options, uuid.uuid4()
        jobs = (
            (n, functools.partial(_in_worker, bench, n, paths[n].absolute(), job)) for n in paths
        )
        for name, outcome in pool.run(jobs):
            yield name, outcome.result or Row(notes=[Failure(*outcome.error.splitlines()[-1:])])

    def _require_known(self, models: Mapping[Any, Any]) -> None:
        preprocess = resolved(self.options.preprocess, "--preprocess")
        for name in preprocess if isinstance(preprocess, Mapping) else ():
            if name not in list(models):
                advice = suggestion(str(name), map(str, models))
                raise PgdlError(f"preprocess: no model is named {name!r}. {advice}")


def pass_on(rows: Mapping[Any, Row]) -> None:
    """Raise the warnings that are no notes, each once; and an error if every model failed."""
    for other in {str(other): other for row in rows.values() for other in row.others}.values():
        warnings.warn(other, stacklevel=3)
    if all(row.failed and np.isnan(row.accuracy) for row in rows.values()):
        raise PgdlError("\n".join(["no model could be measured.", *warnings_for(rows)]))


def _in_worker(bench: tuple[Any, Options, Any], name: Any, path: Path, job: Job) -> Row:
    opened = _workers_bench(*bench)
    row = opened._run(opened._new_row(), {name: path}, name, job, 0)
    row.notes = [NOTE_KINDS[kind_of(n)](str(n)) for n in row.notes]
    row.others = [UserWarning(str(o)) for o in row.others if not isinstance(o, FOR_PROGRAMMERS)]
    return row


@functools.lru_cache(maxsize=1)
def _workers_bench(paths: tuple[Any, ...], options: Options, run: Any) -> Bench:
    """One for each run in each worker, so that its models share their stand-ins."""
    return Bench(paths[0], options, *paths[1:])
