"""What each row's class is likely to be: the models' vote, sharpened on the labels so far.

It steers the questions and takes noise out of the estimates. It may be as wrong as it likes.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

UNANIMOUS_ODDS = 11  # that all the models together are right, before any label
# How far from its start each parameter is expected to lie.
VOTE_SCALE = 2.0
MODEL_SCALE = 0.3
OTHER_SCALE = 1.0
MOST_ROWS = 1000  # to fit on


class Votes(NamedTuple):
    predictions: np.ndarray  # (models, rows), where -1 is no class
    classes: int
    hints: np.ndarray | None = None  # (rows, classes): the log of the models' mean probability

    def at(self, rows: np.ndarray) -> "Votes":
        return Votes(
            self.predictions[:, rows],
            self.classes,
            None if self.hints is None else self.hints[rows],
        )

    def recoded(self, classes: int, others: Sequence[int]) -> "Votes":
        """Return them for so many classes. `others` is the class, or -1, of each other answer."""
        more = [(0, 0), (0, classes - self.classes)]
        hints = None if self.hints is None else np.pad(self.hints, more, "minimum")
        codes = np.array([*range(self.classes), *others, -1])
        return Votes(codes[self.predictions], classes, hints)

    def tally(self, weights: np.ndarray) -> np.ndarray:
        """(rows, classes): the sum of the weights of the models that predict each."""
        count = self.predictions.shape[1]
        width = self.classes + 1
        cells = self.predictions + 1 + width * np.arange(count)
        sums = np.bincount(cells.ravel(), np.repeat(weights, count), count * width)
        return sums.reshape(count, width)[:, 1:]


class Surrogate(NamedTuple):
    """A multinomial logit in each model's vote, any vote at all, the hints and the class."""

    parameters: np.ndarray  # as distances from their start, in units of those expected

    @classmethod
    def fitted(cls, votes: Votes, labels: np.ndarray) -> "Surrogate":
        votes = votes.at(np.arange(len(labels))[:MOST_ROWS])
        labels = labels[:MOST_ROWS]
        models, count = votes.predictions.shape
        targets = np.eye(votes.classes)[labels]
        shares = votes.tally(np.full(models, 1 / models))

        def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
            logs = special.log_softmax(cls(parameters)._scores(votes), axis=1)
            misses = np.exp(logs) - targets
            own = np.pad(misses, [(0, 0), (0, 1)])[np.arange(count), votes.predictions].sum(axis=1)
            hinted = 0 if votes.hints is None else np.sum(misses * votes.hints)
            others = OTHER_SCALE * np.r_[misses[shares > 0].sum(), hinted, misses.sum(axis=0)]
            slopes = np.r_[VOTE_SCALE * own.mean(), MODEL_SCALE * (own - own.mean()), others]
            return parameters @ parameters / 2 - np.sum(logs * targets), parameters + slopes

        start = np.zeros(3 + models + votes.classes)
        if not count:
            return cls(start)
        return cls(optimize.minimize(loss, start, jac=True, method="L-BFGS-B", tol=1e-4).x)

    def probabilities(self, votes: Votes) -> np.ndarray:
        return np.asarray(special.softmax(self._scores(votes), axis=1))

    def _scores(self, votes: Votes) -> np.ndarray:
        models = len(votes.predictions)
        (vote,), own, (anyone, hint), classes = np.split(
            self.parameters, [1, 1 + models, 3 + models]
        )
        vote = np.log(UNANIMOUS_ODDS * max(1, votes.classes - 1)) + VOTE_SCALE * vote
        scores = votes.tally(vote / models + MODEL_SCALE * (own - own.mean()))
        others = anyone * (votes.tally(np.ones(models)) > 0) + classes
        others = others if votes.hints is None else others + hint * votes.hints
        return np.asarray(scores + OTHER_SCALE * others)
