"""Telling from a model's outputs whether they are logits, where its structure does not say."""

import enum
from typing import Callable, List, Tuple

import numpy as np

from ..errors import Rounded

TINY = 1e-37  # stands for a probability that has rounded to 0
TOLERANCE = 0.02  # of a sum of probabilities, which half precision needs


class Form(enum.Enum):
    LOGITS = "logits"
    LOG_SHARES = "the logarithms of probabilities: logits, but for an offset in each example"
    SHARES = "probabilities that share one total, whose logarithms are the logits"
    CHANCES = "a probability for each unit, whose log-odds is the logit"


def form_of(found: np.ndarray, wider: Callable[[], np.ndarray]) -> Tuple[Form, List[Warning]]:
    """What these scores are, and notes on any doubt. `wider` gives some of a wider range."""
    form = _form(found) if np.isfinite(found).all() and np.ptp(found, axis=0).any() else Form.LOGITS
    if form in (Form.LOGITS, Form.LOG_SHARES):
        return form, [] if form is Form.LOGITS else _saturation(np.sort(np.exp(found))[:, -2])
    # Small logits can look like probabilities, but only probabilities always stay so.
    others = wider()
    if _form(np.concatenate([found, others[np.isfinite(others).all(axis=1)]])) is not form:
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
        Rounded(
            "its probabilities round to 0 or 1, which hides the margins. Logits would keep them."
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
