"""Telling from a model's outputs whether they are logits, where its structure does not say."""

import enum
from typing import Callable

import numpy as np

TINY = 1e-37  # stands for a probability that has rounded to 0
TOLERANCE = 0.02  # of a sum of probabilities, which half precision needs


class Form(enum.Enum):
    LOGITS = "logits"
    LOG_SHARES = "the logarithms of probabilities: logits, but for an offset in each example"
    SHARES = "probabilities that share one total, whose logarithms are the logits"
    SIGMOIDS = "a probability for each unit, whose log-odds is the logit"


def form_of(outputs: np.ndarray, wider: Callable[[], np.ndarray]) -> Form:
    """What these scores are. `wider` gives some of a wider range."""
    form = (
        _form(outputs)
        if np.isfinite(outputs).all() and np.ptp(outputs, axis=0).any()
        else Form.LOGITS
    )
    if form in (Form.LOGITS, Form.LOG_SHARES):
        return form
    # Small logits can look like probabilities, but only probabilities always stay so.
    others = wider()
    both = np.concatenate([outputs, others[np.isfinite(others).all(axis=1)]])
    return form if _form(both) is form else Form.LOGITS


def saturates(scores: np.ndarray, form: Form) -> bool:
    """Whether many examples' second largest probability is 0, or clipped."""
    if form is Form.LOGITS:
        return False
    if form is Form.SIGMOIDS:
        rivals = np.minimum(scores, 1 - scores).min(axis=1)
    else:
        rivals = np.sort(np.exp(scores) if form is Form.LOG_SHARES else scores)[:, -2]
    at_floor = np.count_nonzero(rivals <= rivals.min())
    return bool(rivals.min() <= 1e-5 and at_floor > max(1, 0.05 * len(rivals)))


def _form(scores: np.ndarray) -> Form:
    totals = scores.sum(axis=1)
    if scores.min() < 0:
        is_normalised = np.allclose(np.logaddexp.reduce(scores, axis=1), 0, atol=TOLERANCE)
        return Form.LOG_SHARES if scores.shape[1] > 1 and is_normalised else Form.LOGITS
    if scores.shape[1] > 1 and np.ptp(totals) <= TOLERANCE * totals.max():
        return Form.SHARES
    return Form.SIGMOIDS if scores.max() <= 1 else Form.LOGITS
