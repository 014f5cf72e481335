"""The job that trains `generated_gap`'s generator, once for all the models of a training set."""

import contextlib
import hashlib
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pgdl.measuring.subjects import Subject
from pgdl.running.cache import Key
from pgdl.running.jobs import Job
from pgdl.running.result import Result
from pgdl_measures import Probe
from pgdl_measures.estimation.generator import LEARNED_FROM, State
from pgdl_measures.families.generated_gap import generated_images, needs_generator, trainer_for

GENERATOR = "the generator"  # in its job's name, where a model's name would be
SHOWN_SAMPLES = 20


class Generator(NamedTuple):
    steps: int
    samples: int
    state: State
    examples: str  # the hash of what it was trained on
    pictures: np.ndarray  # a few samples, over their nearest training images

    def offer_to(self, probe: Probe) -> None:
        """Let a model use the samples, if it prepares the training set in the same way."""
        if examples_hash(probe) == self.examples:
            generated_images(probe, self.steps, self.samples, self.state)


def generator_job(subjects: Sequence[Subject], steps: int, samples: int) -> Job:
    first = subjects[0]
    key = first.key(Key([GENERATOR, steps, samples]), is_of_model=False)
    name = GENERATOR, first.seed, (steps, samples)
    function = partial(_train_one_round, steps, samples)
    return Job(name, function, partial(_any_sound, subjects), key, seed=first.seed, is_timed=False)


def title_for(title: str, jobs: Sequence[Job]) -> str:
    """Return a progress bar's title, which explains a long wait at the start."""
    has_generator = any(getattr(job.function, "func", None) is _train_one_round for job in jobs)
    return f"{title}, after training a generator" if has_generator else title


def examples_hash(probe: Probe) -> str:
    def compute() -> str:
        x, y = probe.sample(LEARNED_FROM)
        digest = hashlib.sha256(repr(x.shape).encode() + y.tobytes())
        digest.update(np.ascontiguousarray(x).data)
        return digest.hexdigest()

    return probe.share("hash of the examples", compute)


def _any_sound(subjects: Sequence[Subject]) -> Any:
    """Load the first model that runs. It only says how the examples are laid out."""
    for subject in subjects[:-1]:
        with contextlib.suppress(Exception):  # its own check reports that
            if (model := subject()).probe:
                return model
    return subjects[-1]()


def _train_one_round(steps: int, samples: int, model: Any, checkpoint: State | None = None) -> Any:
    probe = model.probe
    if not needs_generator(probe):
        return None
    train = probe.remember(GENERATOR, lambda: trainer_for(probe, steps, samples))
    state = train(checkpoint or {})
    if "samples" not in state:
        return Result(state, is_final=False)
    pictures = _over_nearest(state["samples"][:SHOWN_SAMPLES], probe.sample(5000).x)
    return Generator(steps, samples, state, examples_hash(probe), pictures)


def _over_nearest(samples: np.ndarray, examples: np.ndarray) -> np.ndarray:
    nearest = [np.square(examples - sample).sum(axis=(1, 2, 3)).argmin() for sample in samples]
    pairs = (np.stack([samples, examples[nearest]]) - examples.min()) / (np.ptp(examples) or 1)
    step = 1 + max(samples.shape[1:3]) // 65
    return np.asarray(np.round(255 * pairs[:, :, ::step, ::step, :3]), np.uint8)
