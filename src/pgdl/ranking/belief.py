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
PER_CLASS = 10  # labels, that the votes' idea of the classes' sizes is worth
EVEN = 0.25  # the share of questions that are drawn evenly
OF_LEVEL = 0.25  # how much the accuracies matter, beside the choice
ENOUGH = 50  # labels, from which the interval holds even if the first belief is all wrong
TEST_SIZE = 1500  # the interval holds for a test set of this size, or of the pool's if larger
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


class Terms(NamedTuple):
    """An example of class k adds gains[k] * (hit - bases[model, k]) to a model's accuracy.

    The balanced accuracy is a mean of ratios, so this is its tangent at the likeliest point.
    """

    gains: np.ndarray
    bases: np.ndarray


NO_ANSWERS = Answers(np.zeros(0, int), np.zeros(0, int), np.zeros(0))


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
        self._balanced, (size, classes) = balanced, chances.shape
        # The share of the examples that is of each class, and that each model also gets right.
        self._shares, own = chances.mean(axis=0, dtype=float), _at(chances, guesses)
        right = [np.bincount(*each, classes + 1) for each in zip(guesses, own, strict=True)]
        self._right = np.array(right)[:, :-1] / size
        self._terms = self._terms_after(NO_ANSWERS)
        self._own = own * np.append(self._terms.gains, np.float32(0))[guesses]
        by_votes = self._own.mean(axis=1, dtype=float)

        rng = np.random.RandomState(seed)
        rows = rng.randint(size, size=SIMULATED)
        doubting = (1 - SURPRISE) * chances[rows] + SURPRISE / classes
        labels = np.argmax(np.log(doubting) + rng.gumbel(size=doubting.shape), axis=1)
        self._expected_noise = _square(self._surprises(self._terms, rows, labels))
        expected = self._expected(self._terms, slice(None, None, 1 + size // SIMULATED))
        self._of_pool = _square(expected, centred=True) / size  # which no label can lessen
        self._of_pool += 1e-8 * np.eye(len(guesses))  # so that twins share their chance
        of_test = by_votes * (1 - by_votes) / max(size, TEST_SIZE)
        self._floor = np.diag(self._of_pool) + of_test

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
            steps = rng.standard_normal((size, len(mean))) @ _root(covariance + self._of_pool)
            draws += [mean + steps, mean - steps]
        return np.concatenate(draws)

    def interval(self, answers: Answers, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For 90%. It takes in what the labels say alone, which holds even if all else is wrong."""
        low, high = np.quantile(draws, [0.05, 0.95], axis=0)
        if count := len(answers.rows):
            reading, noise = self._by_labels(answers)
            # As in Wilson's interval, since an error that all models share may not have shown yet.
            even_draws = count / np.square(self._weights(answers)).mean()
            reading += (0.5 - reading) * Z**2 / (even_draws + Z**2)
            reach = special.stdtrit(count + PSEUDO_LABELS, 0.95) * np.sqrt(
                np.diag(noise) + self._floor
            )
            low += min(1, count / ENOUGH) * np.minimum(reading - reach - low, 0)
            high += min(1, count / ENOUGH) * np.maximum(reading + reach - high, 0)
        return low, high

    def labels_to_settle(self, answers: Answers, draws: np.ndarray, left: int) -> int | None:
        """How many of the `left` labels would do so, more likely than not."""
        mean, root = draws.mean(axis=0), _root(_square(draws.T, centred=True) - self._of_pool)
        covariance = root @ root + 1e-9 * np.eye(len(mean))
        rng, noise = np.random.RandomState(self._seed), self._noise_of_one(answers)
        shifts, steps = (rng.standard_normal((size, len(mean))) for size in (FUTURES, DRAWS // 8))
        for more in (step for step in STEPS if step <= left):
            later = _updated(mean, covariance, mean, noise / more)[1]
            futures = mean + shifts @ _root(covariance - later)
            errors = steps @ _root(later + self._of_pool)
            if np.median([sureness(future + errors) for future in futures]) >= SURE:
                return more
        return None

    def labels_to_narrow(self, answers: Answers, model: int, reach: float, left: int) -> int | None:
        """How many of the `left` labels would make a model's interval reach no further."""
        noise, floor = self._noise_of_one(answers)[model, model], self._floor[model]
        is_enough = noise / np.add(STEPS, len(answers.rows)) + floor <= (reach / Z) ** 2
        return next((step for step in np.compress(is_enough, STEPS).tolist() if step <= left), None)

    def appeal(self, draws: np.ndarray) -> np.ndarray:
        """How much each example's label would teach. The mean is 1, and none is under EVEN."""
        best = draws.mean(axis=0).argmax()
        regrets = np.maximum(draws - draws[:, [best]], 0).mean(axis=0)
        regrets = (regrets / max(regrets.sum(), 1e-12)).astype(np.float32)
        gains = np.append(self._terms.gains, np.float32(0))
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
        noise = self._noise_of_one(answers) / len(answers.rows)
        gains, bases = self._terms_after(answers)
        by_votes = bases.mean(axis=1) + (self._right - bases * self._shares) @ gains
        return by_votes + self._corrections(answers).mean(axis=1), noise

    def _noise_of_one(self, answers: Answers) -> np.ndarray:
        count, noise = len(answers.rows), PSEUDO_LABELS * self._expected_noise
        if count:
            noise = noise + count * _square(self._corrections(answers), centred=True)
        return np.asarray(noise / (count + PSEUDO_LABELS))

    def _corrections(self, answers: Answers) -> np.ndarray:
        surprises = self._surprises(self._terms_after(answers), answers.rows, answers.labels)
        return np.asarray(surprises * self._weights(answers))

    def _weights(self, answers: Answers) -> np.ndarray:
        """For drawing without replacement (Farquhar, Gal and Rainforth, 2021)."""
        count, size = len(answers.rows), len(self._chances)
        left = np.maximum(size - 1 - np.arange(count), 1)
        return np.asarray(1 + (size - count) / left * (1 / answers.odds - 1))

    def _terms_after(self, answers: Answers) -> Terms:
        classes = len(self._shares)
        if not self._balanced:
            return Terms(np.ones(classes, np.float32), np.zeros(self._right.shape, np.float32))
        weights, worth = self._weights(answers), PER_CLASS * classes
        hits = (self._guesses[:, answers.rows] == answers.labels) * weights
        right = worth * self._right + [np.bincount(answers.labels, each, classes) for each in hits]
        shares = self._shares + 1 / len(self._chances)  # never quite none
        sizes = worth * shares + np.bincount(answers.labels, weights, classes)
        return Terms(*(each.astype(np.float32) for each in (sizes.mean() / sizes, right / sizes)))

    def _expected(self, terms: Terms, rows: np.ndarray | slice) -> np.ndarray:
        gains = self._chances[rows] * terms.gains
        return np.asarray(_at(gains, self._guesses[:, rows]) - terms.bases @ gains.T)

    def _surprises(self, terms: Terms, rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
        added = terms.gains[labels] * ((self._guesses[:, rows] == labels) - terms.bases[:, labels])
        return np.asarray(added - self._expected(terms, rows), float)

    def _spread_of_hits(self) -> np.ndarray:
        """For each example, the variance of what it adds to an accuracy, on average."""
        gains, all_bases = self._terms
        spread = self._chances @ (gains**2 * np.square(all_bases).mean(axis=0))
        for guesses, own, bases in zip(self._guesses, self._own, all_bases, strict=True):
            squares = own * np.append(gains * (1 - 2 * bases), 0)[guesses]
            spread += (squares - (own - self._chances @ (gains * bases)) ** 2) / len(all_bases)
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
    values, vectors = np.linalg.eigh(covariance)
    return np.asarray(vectors * np.sqrt(np.maximum(values, 0)) @ vectors.T)


def _at(chances: np.ndarray, guesses: np.ndarray) -> np.ndarray:
    """Each guess's chance, (models, examples)."""
    padded, places = np.pad(chances, [(0, 0), (0, 1)]), np.arange(len(chances))
    return np.array([padded[places, own] for own in guesses])


def _square(terms: np.ndarray, centred: bool = False) -> np.ndarray:
    """The mean product of each two rows."""
    terms = np.asarray(terms, float)
    terms = terms - terms.mean(axis=1, keepdims=True) if centred else terms
    return np.asarray(terms @ terms.T / terms.shape[1])
