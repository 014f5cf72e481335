"""Telling from a model's outputs whether they are logits, where its structure does not say."""

import contextlib
import enum
from typing import Callable, List, Tuple

import numpy as np

from ..errors import Saturated

TINY = 1e-37  # stands for a probability that has rounded to 0
LOUDER = 50
TOLERANCE = 0.02  # of a sum of probabilities, which half precision needs


class Form(enum.Enum):
    LOGITS = "logits"
    LOG_SHARES = "the logarithms of probabilities: logits, but for an offset in each example"
    SHARES = "probabilities that share one total, whose logarithms are the logits"
    CHANCES = "a probability for each unit, whose log-odds is the logit"


def form_of(
    scores: Callable[[np.ndarray], np.ndarray], x: np.ndarray, many: Callable[[], np.ndarray]
) -> Tuple[Form, List[Warning]]:
    """What `scores` gives, and notes on any doubt. `x` holds a few training examples."""
    found = scores(x)
    if not np.ptp(found, axis=0).any():  # as the probability of a rare class may be
        found = scores(many())
    form = _form(found) if np.isfinite(found).all() and np.ptp(found, axis=0).any() else Form.LOGITS
    if form in (Form.LOGITS, Form.LOG_SHARES):
        return form, [] if form is Form.LOGITS else _saturation(np.sort(np.exp(found))[:, -2])
    # Small logits can look like probabilities, but only probabilities stay so on any input.
    with contextlib.suppress(Exception):  # token ids, for one, cannot be scaled
        louder = scores(LOUDER * x)
        if _form(np.concatenate([found, louder[np.isfinite(louder).all(axis=1)]])) is not form:
            return Form.LOGITS, []
    notes: List[Warning] = []
    if form is Form.CHANCES and found.shape[1] > 1:
        notes.append(
            UserWarning(
                "its outputs lie from 0 to 1, so each is taken for its class's probability."
            )
        )
    rivals = np.sort(found)[:, -2] if form is Form.SHARES else np.minimum(found, 1 - found).min(1)
    return form, notes + _saturation(rivals)


def _saturation(rivals: np.ndarray) -> List[Warning]:
    """`rivals` holds each example's second largest probability, which may be 0 or clipped."""
    at_floor = np.count_nonzero(rivals <= rivals.min())
    if rivals.min() > 1e-5 or at_floor <= max(1, 0.05 * len(rivals)):
        return []
    return [
        Saturated(
            "its probabilities round to 0 or 1, which hides the margins. Have it return logits."
        )
    ]


def _form(scores: np.ndarray) -> Form:
    totals = scores.sum(axis=1)
    if scores.min() < 0:
        is_normalised = np.allclose(np.logaddexp.reduce(scores, axis=1), 0, atol=TOLERANCE)
        return Form.LOG_SHARES if scores.shape[1] > 1 and is_normalised else Form.LOGITS
    if scores.shape[1] > 1 and np.ptp(totals) <= TOLERANCE * totals.max():
        return Form.SHARES
    return Form.CHANCES if scores.max() <= 1 else Form.LOGITS
