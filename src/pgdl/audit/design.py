"""Which rows to ask about, and how much each answer then weighs."""

import numpy as np

from pgdl.audit.evidence import Evidence, MetricEstimates

EVEN = 0.25  # of the probability, so that an error which all the models share is found too
CONTENDERS = 8
OF_ESTIMATE = 0.5  # the weight of the leader's own estimate, beside that of its lead


def acquisition_scores(evidence: Evidence, estimates: MetricEstimates) -> np.ndarray:
    """Score each row of the pool by how far its label could move the leader or its lead."""
    probabilities = evidence.probabilities
    tangent = estimates.tangent
    predictions = evidence.votes.predictions[:, : len(probabilities)]
    classes = np.arange(probabilities.shape[1])
    is_blank = np.isnan(estimates.draws).all(axis=0)
    draws = np.where(is_blank, tangent.value, estimates.draws)
    gaps = draws.mean(axis=0).max() - draws.mean(axis=0)
    best = int(gaps.argmin())
    spreads = np.maximum((draws - draws[:, [best]]).std(axis=0), 0.03 * is_blank.all() + 1e-3)
    threats = np.exp(-np.square(gaps / spreads) / 4) * (np.arange(len(gaps)) != best)

    def worth(model: int) -> np.ndarray:
        is_right = predictions[model][:, None] == classes
        return np.asarray(is_right * tangent.in_right[model] + tangent.in_true[model])

    def variance(values: np.ndarray) -> np.ndarray:
        means = (probabilities * values).sum(axis=1)
        return np.asarray((probabilities * values**2).sum(axis=1) - means**2)

    rivals = np.argsort(-threats)[:CONTENDERS]
    own = worth(best)
    of_leads = sum(threats[rival] * variance(own - worth(rival)) for rival in rivals)
    total = OF_ESTIMATE * variance(own) + of_leads / max(1, threats[rivals].sum())
    sizes = np.sqrt(np.maximum(total, 0)) + 1e-12
    return np.asarray(EVEN + (1 - EVEN) * sizes / sizes.mean())


def drawn(scores: np.ndarray, count: int, rng: np.random.RandomState) -> tuple[np.ndarray, ...]:
    """Draw places one by one. Returns them, and each one's probability over the average one's."""
    order = np.argsort(rng.exponential(size=len(scores)) / scores)[:count]
    left = scores.sum() - np.cumsum(scores[order]) + scores[order]
    return order, scores[order] * (len(scores) - np.arange(len(order))) / left


def weights(odds: np.ndarray, size: int) -> np.ndarray:
    """For rows in the order of their drawing from so many (Farquhar, Gal & Rainforth 2021)."""
    turns = np.arange(1, len(odds) + 1)
    return np.asarray(1 + (size - len(odds)) / np.maximum(size - turns, 1) * (1 / odds - 1))
