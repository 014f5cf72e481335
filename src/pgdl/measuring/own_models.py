"""A user's own models, saved or live, as the subjects of jobs."""

import functools
import sys
import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import numpy as np

from pgdl.contract.errors import PgdlError
from pgdl.data.sources.files import is_task
from pgdl.measuring.generator import GENERATOR, examples_hash, title_for
from pgdl.measuring.inputs import InputFiles, Inputs
from pgdl.measuring.subjects import CHECK, Subject
from pgdl.models.families import model_of
from pgdl.models.files.opening import Run, is_for_keras, open_model, resolved
from pgdl.models.model import ACCURACY_SAMPLE, Model
from pgdl.running.cache import Key, Snapshot
from pgdl.running.jobs import Job
from pgdl.running.result import Result, merged, warnings_for
from pgdl.running.run import Execution, run
from pgdl.support.notes import Failure, remark
from pgdl_measures import Probe
from pgdl_measures.backends import framework_of
from pgdl_measures.errors import is_fatal_to_device

PREDICTIONS = "predictions"  # the name of the job that runs a model on the new examples
HASHED_OUTPUTS = 64  # examples, whose scores show what a model's code has made of its weights


class OpenModel(NamedTuple):
    model: Model
    inputs: Inputs

    @property
    def probe(self) -> Probe:
        return self.model.probe


@dataclass(frozen=True, eq=False)
class OwnModel(Subject):
    name: Any
    source: Any  # a live model, or a saved one as a path or a Run
    inputs: Inputs | InputFiles  # a worker reads the files for itself
    seed: int
    weights: Snapshot | None = None

    def __call__(self) -> OpenModel:
        inputs = self.inputs if isinstance(self.inputs, Inputs) else _read_once(self.inputs)
        options = inputs.options
        build = resolved(options.build, "--build")
        preparation = options.preparation(self.name)
        opened = open_model(self.source, build)
        if opened is not self.source and _can_use_gpu(opened):  # a live model stays where it is
            try:
                model = model_of(opened.cuda(), inputs.data, preparation, self.seed)
                model.sample_scores(HASHED_OUTPUTS)
                return OpenModel(model, inputs)
            except Exception as error:  # such as a tensor that is neither a weight nor a buffer
                if is_fatal_to_device(error):
                    raise
                cause = " ".join(str(error).split()[:20])
                remark(f"{self.name} is measured on the CPU, since it fails on the GPU: {cause}")
                opened = open_model(self.source, build)
        return OpenModel(model_of(opened, inputs.data, preparation, self.seed), inputs)

    def key(self, job: Key, is_of_model: bool = True) -> Key:
        files = self.inputs.files if isinstance(self.inputs, Inputs) else self.inputs
        if files is None or self.weights is None:
            return job
        training, validation, pool, *code = files.snapshots
        facts = [job.facts, self.seed, files.facts]
        if not is_of_model:
            return Key(facts, [training, *code], _examples_hash)
        facts += [self.name, self.source.settings]
        read = [*job.files, training, *code, self.weights]
        if job.facts == PREDICTIONS:
            return Key(facts, [*read, validation, pool], _hash_with_new_examples)
        return Key(facts, read, _training_hash)

    def model_job(self, what: str, function: Callable[[Model], Any], facts: Any = None) -> Job:
        """Return a job for a function of the `Model`. `facts` name any options that it has."""
        needs = [] if what == CHECK else [(self.name, self.seed, CHECK)]
        return self.job(what, functools.partial(_on_model, function), Key([what, facts]), needs)

    def predictions_job(self) -> Job:
        needs = [(self.name, self.seed, CHECK)]
        return self.job(PREDICTIONS, _predictions, Key(PREDICTIONS), needs)


def subjects_of(
    models: Mapping[Any, Any], inputs: Inputs, execution: Execution, seeds: Sequence[int] = ()
) -> list[list[OwnModel]]:
    """Return the models as subjects, once for each seed. By default that is the options' seed."""
    inputs.require_known(models)
    given = inputs.files if inputs.files and execution.pool.workers != 0 else inputs
    subjects = []
    for name, source in models.items():
        weights = None
        if inputs.files:
            source = source if isinstance(source, Run) else Run(source.absolute())
            weights = Snapshot.of(source.path)
        subjects.append(OwnModel(name, source, given, inputs.options.seed, weights))
    return [
        [replace(subject, seed=seed) for subject in subjects]
        for seed in seeds or [inputs.options.seed]
    ]


def frameworks_for(paths: Sequence[Path], files: InputFiles) -> list[str]:
    frameworks = {"tensorflow" if is_for_keras(path) else "torch" for path in paths}
    has_task = any(map(is_task, filter(None, files.paths)))
    return sorted(frameworks | {"tensorflow"} if has_task else frameworks)


class ModelResults:
    """The results of some jobs on a user's models."""

    def __init__(self, jobs: Sequence[Job], inputs: Inputs, execution: Execution) -> None:
        finished = dict(run(jobs, execution, title_for("running the models", jobs)))
        self._inputs = inputs
        self._results: dict[int, dict[Any, dict[Hashable, Result]]] = {}
        self.generators = []
        for job in jobs:
            model, seed, what = job.name
            if model == GENERATOR:
                self.generators.append(finished[job.name])
            else:
                own = self._results.setdefault(seed, {}).setdefault(model, {})
                own[what] = finished[job.name]

    def of(self, model: Any, what: Hashable, seed: int) -> Result:
        return self._results[seed][model][what]

    def rows(self, seed: int | None = None) -> dict[Any, Result]:
        """Return one result for each model, whose value is a dict by job."""
        rows = {}
        for model, results in self._results[
            self._inputs.options.seed if seed is None else seed
        ].items():
            rows[model] = merged(results)
            rows[model].add_notes(self._inputs.warnings)
        return rows


def pass_on(rows: Mapping[Any, Result]) -> None:
    """Raise the warnings that are no notes, each once; and an error if every model failed."""
    for other in {str(other): other for row in rows.values() for other in row.others}.values():
        warnings.warn(other, stacklevel=3)
    if all(row.has(Failure) and not row.value for row in rows.values()):
        raise PgdlError("\n".join(["no model could be measured.", *warnings_for(rows)]))


# Once in each worker, so that its models share their synthetic examples.
_read_once = functools.lru_cache(maxsize=1)(Inputs.from_files)


def _can_use_gpu(model: Any) -> bool:
    return framework_of(model) == "torch" and sys.modules["torch"].cuda.is_available()


def _on_model(function: Callable[[Model], Any], opened: OpenModel, *_check: Any) -> Any:
    return function(opened.model)


def _predictions(opened: OpenModel, _check: Any) -> np.ndarray:
    return np.concatenate([opened.model.predict(examples) for examples in opened.inputs.new_sets])


def _examples_hash(opened: OpenModel) -> str:
    return examples_hash(opened.probe)


def _training_hash(opened: OpenModel) -> str:
    """Hash what the user's code has made: it may read files or settings that no key can name."""
    model = opened.model
    prepared = ""
    if model.preparation.preprocess is not None and model.given.is_whole:
        prepared = model.data.cached("hash", None, lambda: joblib.hash(model.data.inputs))
    elif model.preparation.preprocess is not None:
        prepared = joblib.hash(model.predicting_probe.sample(ACCURACY_SAMPLE))
    return str(joblib.hash([prepared, model.sample_scores(HASHED_OUTPUTS)]))


def _hash_with_new_examples(opened: OpenModel) -> str:
    model = opened.model
    prepared_sets = opened.inputs.new_sets if model.preparation.preprocess is not None else []
    batches = [joblib.hash(batch) for new in prepared_sets for batch in model.batches(new)]
    return str(joblib.hash([_training_hash(opened), batches]))
