"""The validation set and the pool as one list of examples that no model was trained on."""

from collections import Counter
from typing import Any

import numpy as np

from pgdl.contract.errors import PgdlError, listing
from pgdl.inputs.data.contents import content_keys
from pgdl.inputs.data.image_folders import ImageFiles
from pgdl.inputs.data.labels import places_among
from pgdl.inputs.data.training_set import Streamed
from pgdl.ranking.bench import Bench
from pgdl.ranking.second_opinion import SecondOpinion
from pgdl.support.notes import Doubt
from pgdl_measures.exam import REPEATED

FEWEST = 20
STREAMED = 20_000  # examples of a training stream, that new ones are compared with
UNLIKE = (
    "the new examples are plainly unlike the training set, so only their labels can tell the "
    "accuracy on them. Check that both are prepared alike, and that no column is an id or a date."
)
MIXED = (
    "the validation set is plainly unlike the unlabelled examples, and the figures mix the two. "
    "Give only the one that is like the data to come."
)
COPIES = "the validation set repeats many examples, so the intervals may be too narrow."


class NewExamples:
    """The validation set's come first. Those that are also training examples are left out."""

    def __init__(self, bench: Bench) -> None:
        training: Any = bench.data
        training = training.as_sample(STREAMED) if isinstance(training, Streamed) else training
        self.classes: list[Any] = training.labels.classes
        self.notes: list[Warning] = []
        self.keys: list[str] = []  # of every example in the pool, as it was given
        self.labels = self.positions = np.zeros(0, int)  # of the validation set; in the pool
        self.source = bench.unlabelled and bench.unlabelled.source
        self.folders = [d.folder for d in (training, self.source) if isinstance(d, ImageFiles)]
        seen, sets, is_used = Counter(content_keys(training, training)), [], []
        labelled: set[str] = set()
        for name, fresh in {"validation": bench.validation, "unlabelled": bench.unlabelled}.items():
            if not fresh:
                continue
            keys = content_keys(fresh.data, training)
            copies = _told_apart(keys)
            is_used.append(self._are_new(keys, seen, name) & [c not in labelled for c in copies])
            sets.append((fresh.data, rows := np.flatnonzero(is_used[-1])))
            if fresh is bench.validation:
                labelled = set(copies)  # which must not count again in the pool
                if len(set(keys)) / len(keys) < (1 - REPEATED) * len(seen) / seen.total():
                    self.notes.append(Doubt(COPIES))
                self.labels = self._places(fresh.data.labels.classes)[fresh.data.labels.codes[rows]]
            else:
                self.keys, self.positions = copies, rows
        self.is_used = np.concatenate(is_used)
        if self.is_used.sum() < FEWEST:
            raise PgdlError(
                f"found {self.is_used.sum()} new examples, apart from any that are also training "
                f"examples. Give at least {FEWEST}, or leave them out."
            )
        judge = SecondOpinion(training, bench.options.seed)
        self.opinion = judge.on(sets)
        self.is_shifted = judge.tells_apart(judge.training, max(sets, key=lambda s: len(s[1])))
        if self.is_shifted:
            self.opinion = self.opinion._replace(accuracy=np.nan)
        if sets[1:] and judge.tells_apart(*sets):
            self.notes.append(Doubt(MIXED))

    def _are_new(self, keys: list[str], seen: Counter[str], name: str) -> np.ndarray:
        is_new = np.array([key not in seen for key in keys])
        # A new example is a training example about as often as one of those is another.
        by_chance = sum(count for count in seen.values() if count > 1) / seen.total()
        noise = np.sqrt(by_chance * (1 - by_chance) * (1 / len(keys) + 2 / seen.total()))
        if 1 - is_new.mean() <= by_chance + 3 * noise:
            return np.ones(len(keys), bool)
        text = f"{np.sum(~is_new)} of its examples are also training examples, and were left out."
        self.notes.append(UserWarning(f"{name}: {text}"))
        return is_new

    def _places(self, names: list[Any]) -> np.ndarray:
        places = places_among(names, self.classes)
        if unknown := [name for name, place in zip(names, places, strict=True) if place is None]:
            raise PgdlError(
                f"validation: has the classes {listing(unknown)}, and the training set has "
                f"{listing(self.classes, 20)}. Name them alike, or drop those examples."
            )
        return np.array(places)


def _told_apart(keys: list[str]) -> list[str]:
    """Copies are numbered, since each may be asked for."""
    counts, found = Counter[str](), []
    for key in keys:
        counts[key] += 1
        found.append(f"{key}-{counts[key]}")
    return found
