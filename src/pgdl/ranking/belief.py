"""How accurate each model is, from its guesses on new examples and a few of their labels.

It sees only arrays. docs/methods.md explains the method.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize, special

from pgdl.ranking.intervals import Z

DRAWS, SIMULATED, FUTURES = 4000, 4000, 21
CLOSE, SURE = 0.01, 0.9  # a choice is settled when it is so sure to be so close to the best
TRUST = 0.05  # a model that is this much more accurate has e times the vote
FEW = 3.0  # votes that are spread over all the classes, so that few models cannot be certain
VOTES_ERROR = 0.035  # the standard error of an accuracy by the votes alone
# The first belief: the share of the training set's error that all models have in common, that of
# its quarrel with the votes that is a model's own, and the labels that the votes are worth.
LEVEL, OWN, WORTH = 0.8, 0.25, 150
# It may be so many times further off than it claims, so labels can soon overrule it.
SCALES, SCALE_CHANCES = np.array([1, 2.5, 7]), np.array([0.6, 0.28, 0.12])
PSEUDO_LABELS, SURPRISE = 15, 0.1  # steady the noise of few answers; the share that defy the votes
EVEN = 0.25  # the share of questions that are drawn evenly
OF_LEVEL = 0.25  # how much the accuracies matter, beside the choice
ENOUGH = 50  # labels, from which the interval holds even if the first belief is all wrong
STEPS = 10, 25, 50, 75, 100, 150, 200, 300, 400, 600, 800, 1000, 1500, 2000, 3000, 5000


class Reading(NamedTuple):
    """What the training set says of each model's accuracy."""

    plain: np.ndarray
    balanced: np.ndarray
    error: np.ndarray  # standard


class Opinion(NamedTuple):
    """A learner that is none of the models, and whose accuracy is known."""

    chances: np.ndarray  # (examples, classes)
    accuracy: float


class Answers(NamedTuple):
    """In the order of asking."""

    rows: np.ndarray
    labels: np.ndarray
    odds: np.ndarray  # each one's chance of being asked, over that of the average open example


def first_chances(guesses: np.ndarray, accuracies: np.ndarray, opinion: Opinion) -> np.ndarray:
    """Of each example's classes: the models' vote times the opinion, as sure as they are right.

    `guesses` is (models, examples). One that is past the last class is never right.
    """
    (count, classes), places = opinion.chances.shape, np.arange(guesses.shape[1])
    votes = np.zeros((count, classes + 1), np.float32)
    weights = special.softmax(accuracies / TRUST)
    for own, weight in zip(guesses, weights, strict=True):
        votes[places, own] += weight
    scores = np.log(votes[:, :-1] + (0.1 + FEW * weights @ weights) / classes) + np.log(
        opinion.chances + 0.01 / classes
    )
    some = slice(None, None, 1 + count // SIMULATED)

    def excess(heat: float) -> float:
        chances = special.softmax(np.exp(heat) * scores[some], axis=1)
        of_models = _at(chances, guesses[:, some]).mean() - accuracies.mean()
        of_opinion = _at(chances, opinion.chances[some].argmax(axis=1)[None]).mean()
        return float(of_models + np.nan_to_num(of_opinion - opinion.accuracy)) ** 2

    heat = optimize.minimize_scalar(excess, bounds=(-4, 2), options={"xatol": 1e-3}).x
    return np.asarray(special.softmax(np.exp(heat) * scores, axis=1), np.float32)


class Belief:
    """In one kind of accuracy, plain or balanced, of all the models together."""

    def __init__(
        self, guesses: np.ndarray, chances: np.ndarray, known: Reading, balanced: bool, seed: int
    ) -> None:
        self._guesses, self._chances, self._seed = guesses, chances, seed
        classes, sizes = chances.shape[1], chances.sum(axis=0, dtype=float) + 1
        # An example of class k adds gains[k] * (hit - bases[model, k]) to a model's accuracy.
        self._gains = (sizes.mean() / sizes if balanced else np.ones(classes)).astype(np.float32)
        self._own = _at(chances * self._gains, guesses)
        by_votes = self._own.mean(axis=1, dtype=float)
        recalls = [np.bincount(*each, classes + 1) for each in zip(guesses, self._own, strict=True)]
        self._bases = (np.array(recalls)[:, :-1] / sizes.mean() * balanced).astype(np.float32)
        self._expected = self._own - self._bases * self._gains @ chances.T
        self._by_votes = by_votes
        self._of_pool = _square(self._expected[:, :: 1 + len(chances) // SIMULATED], centred=True)
        self._of_pool = self._of_pool / len(chances) + 1e-7 * np.eye(len(guesses))

        rng = np.random.RandomState(seed)
        rows = rng.randint(len(chances), size=SIMULATED)
        doubting = (1 - SURPRISE) * chances[rows] + SURPRISE / classes
        labels = np.argmax(np.log(doubting) + rng.gumbel(size=doubting.shape), axis=1)
        self._expected_noise = _square(self._surprises(rows, labels))

        apart = (known.balanced if balanced else known.plain) - by_votes
        self._mean = by_votes + apart * VOTES_ERROR**2 / (VOTES_ERROR**2 + known.error**2)
        self._level = np.full((len(apart),) * 2, (LEVEL * np.median(known.error)) ** 2)
        self._differences = self._expected_noise / WORTH
        self._differences += np.diag((OWN * (apart - apart.mean())) ** 2 + 1e-6)
        self._spread = self._spread_of_hits()

    def draws(self, answers: Answers) -> np.ndarray:
        """Accuracies that could be true, (DRAWS, models)."""
        rng, count = np.random.RandomState(self._seed), len(answers.rows)
        scales = [(a, b) for a in SCALES for b in SCALES]
        priors = [a**2 * self._level + b**2 * self._differences for a, b in scales]
        weights = np.outer(SCALE_CHANCES, SCALE_CHANCES).ravel()
        if not count:
            found = [(self._mean, priors[0])]
            weights = np.ones(1)
        else:
            reading, noise = self._by_labels(answers)
            updates = [_updated(self._mean, prior, reading, noise) for prior in priors]
            weights = special.softmax(np.log(weights) + [fit for *_, fit in updates])
            found = [each[:2] for each in updates]
        counts = np.diff(np.round(np.cumsum([0, *weights]) * DRAWS / 2)).astype(int)
        draws = []
        for (mean, covariance), size in zip(found, counts, strict=True):
            steps = rng.standard_normal((size, len(mean))) @ _root(covariance).T
            draws += [mean + steps, mean - steps]
        return np.concatenate(draws)

    def interval(self, answers: Answers, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For 90%. It takes in what the labels say alone, which holds even if all else is wrong."""
        low, high = np.quantile(draws, [0.05, 0.95], axis=0)
        if count := len(answers.rows):
            reading, noise = self._by_labels(answers)
            reach = special.stdtrit(count + PSEUDO_LABELS, 0.95) * np.sqrt(np.diag(noise))
            low += min(1, count / ENOUGH) * np.minimum(reading - reach - low, 0)
            high += min(1, count / ENOUGH) * np.maximum(reading + reach - high, 0)
        return low, high

    def labels_to_settle(self, answers: Answers, draws: np.ndarray, left: int) -> int | None:
        """How many of the `left` labels would do so, more likely than not."""
        mean, covariance = draws.mean(axis=0), _square(draws.T, centred=True)
        rng, noise = np.random.RandomState(self._seed), self._noise_of_one(answers)
        shifts, steps = (rng.standard_normal((size, len(mean))) for size in (FUTURES, DRAWS // 8))
        for more in (step for step in STEPS if step <= left):
            later = _updated(mean, covariance, mean, noise / more + self._of_pool)[1]
            futures = mean + shifts @ _root(covariance - later).T
            errors = steps @ _root(later).T
            if np.median([sureness(future + errors) for future in futures]) >= SURE:
                return more
        return None

    def labels_to_narrow(self, answers: Answers, model: int, reach: float, left: int) -> int | None:
        """How many of the `left` labels would make a model's interval reach no further."""
        noise, floor = self._noise_of_one(answers)[model, model], self._of_pool[model, model]
        is_enough = noise / np.add(STEPS, len(answers.rows)) + floor <= (reach / Z) ** 2
        return next((step for step in np.compress(is_enough, STEPS).tolist() if step <= left), None)

    def appeal(self, draws: np.ndarray) -> np.ndarray:
        """How much each example's label would teach. The mean is 1, and none is under EVEN."""
        best = draws.mean(axis=0).argmax()
        regrets = np.maximum(draws - draws[:, [best]], 0).mean(axis=0)
        regrets = np.float32(regrets / max(regrets.sum(), 1e-12))
        gains = np.append(self._gains, np.float32(0))
        contest = np.zeros(self._guesses.shape[1], np.float32)
        stake = self._own[best] * gains[self._guesses[best]]
        for rival in np.flatnonzero(regrets > 1e-3):
            guesses, own = self._guesses[rival], self._own[rival]
            variance = own * gains[guesses] + stake - (own - self._own[best]) ** 2
            contest += regrets[rival] * variance * (guesses != self._guesses[best])
        need = np.sqrt(np.maximum(contest + OF_LEVEL * self._spread, 1e-12))
        return np.asarray(EVEN + (1 - EVEN) * need / need.mean(), float)

    def _by_labels(self, answers: Answers) -> tuple[np.ndarray, np.ndarray]:
        """The votes' accuracies, corrected without bias by the answers; and the noise of that."""
        noise = self._noise_of_one(answers) / len(answers.rows) + self._of_pool
        return self._by_votes + self._corrections(answers).mean(axis=1), noise

    def _noise_of_one(self, answers: Answers) -> np.ndarray:
        count, noise = len(answers.rows), PSEUDO_LABELS * self._expected_noise
        if count:
            noise = noise + count * _square(self._corrections(answers), centred=True)
        return np.asarray(noise / (count + PSEUDO_LABELS))

    def _corrections(self, answers: Answers) -> np.ndarray:
        count, size = len(answers.rows), len(self._chances)
        # For drawing without replacement (Farquhar, Gal and Rainforth, 2021).
        left = np.maximum(size - 1 - np.arange(count), 1)
        weights = 1 + (size - count) / left * (1 / answers.odds - 1)
        return np.asarray(self._surprises(answers.rows, answers.labels) * weights)

    def _surprises(self, rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
        hits = self._guesses[:, rows] == labels
        return np.asarray(
            self._gains[labels] * (hits - self._bases[:, labels]) - self._expected[:, rows], float
        )

    def _spread_of_hits(self) -> np.ndarray:
        """For each example, the variance of what it adds to an accuracy, on average."""
        spread = self._chances @ (self._gains**2 * np.square(self._bases).mean(axis=0))
        for guesses, own, bases, expected in zip(
            self._guesses, self._own, self._bases, self._expected, strict=True
        ):
            squares = own * np.append(self._gains * (1 - 2 * bases), 0)[guesses]
            spread += (squares - expected**2) / len(self._guesses)
        return np.asarray(spread)


def sureness(draws: np.ndarray) -> float:
    """The chance that no model beats the likeliest winner by more than CLOSE."""
    return float(np.mean(draws.max(axis=1) - draws[:, draws.mean(axis=0).argmax()] <= CLOSE))


def drawn(appeal: np.ndarray, count: int, rng: np.random.RandomState) -> tuple[np.ndarray, ...]:
    """Places drawn one by one in proportion to `appeal`, and the odds with which each was."""
    places = np.argsort(rng.exponential(size=len(appeal)) / appeal)[:count]
    chosen = appeal[places]
    left = appeal.sum() - np.cumsum(chosen) + chosen
    return places, chosen / left * (len(appeal) - np.arange(len(places)))


def _updated(
    mean: np.ndarray, covariance: np.ndarray, reading: np.ndarray, noise: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """A Gaussian after one noisy reading, and that reading's log-likelihood."""
    root = np.linalg.cholesky(covariance + noise)
    miss, pull = (
        linalg.solve_triangular(root, x, lower=True) for x in (reading - mean, covariance)
    )
    fit = -miss @ miss / 2 - np.log(np.diag(root)).sum()
    return mean + pull.T @ miss, covariance - pull.T @ pull, float(fit)


def _root(covariance: np.ndarray) -> np.ndarray:
    return np.linalg.cholesky(covariance + 1e-9 * np.eye(len(covariance)))


def _at(chances: np.ndarray, guesses: np.ndarray) -> np.ndarray:
    """Each guess's chance, (models, examples)."""
    padded, places = np.pad(chances, [(0, 0), (0, 1)]), np.arange(len(chances))
    return np.array([padded[places, own] for own in guesses])


def _square(terms: np.ndarray, centred: bool = False) -> np.ndarray:
    """The mean product of each two rows."""
    terms = np.asarray(terms, float)
    terms = terms - terms.mean(axis=1, keepdims=True) if centred else terms
    return np.asarray(terms @ terms.T / terms.shape[1])
