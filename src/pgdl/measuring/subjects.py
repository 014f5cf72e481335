"""What measures run on: a task's model or a user's, with its training set and a seed."""

import abc
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from pgdl.running.cache import Key
from pgdl.running.jobs import Job

CHECK = "check"  # the name of the job that a model's measures wait for


class Subject(abc.ABC):
    """A picklable recipe for a model. Its jobs are named (model's name, seed, what they do)."""

    name: Any
    seed: int

    @abc.abstractmethod
    def __call__(self) -> Any:
        """Load the model, as an object that has a `probe`."""

    @abc.abstractmethod
    def key(self, job: Key, is_of_model: bool = True) -> Key:
        """Add to a job's key its training set and, if it `is_of_model`, the weights."""

    def job(
        self, what: Hashable, function: Callable[..., Any], key: Key, needs: Sequence[Hashable] = ()
    ) -> Job:
        name = self.name, self.seed, what
        return Job(name, function, self, self.key(key), needs, self.seed, is_timed=True)
