"""The parts of an example's id. Sheets of labels store ids, so they must never change."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np


def hashed(contents: Iterable[bytes]) -> list[str]:
    return [hashlib.sha256(content).hexdigest()[:16] for content in contents]


def as_bytes(example: Any) -> bytes:
    if isinstance(example, str):
        return example.strip().encode(errors="replace")
    values = np.asarray(example)
    if values.dtype.kind not in "biuf":
        return repr(values.tolist()).encode()
    return bytes(np.nan_to_num(values.astype("<f4") + np.float32(0), nan=np.inf).tobytes())


def told_apart(ids: Iterable[str]) -> list[str]:
    """Copies are numbered, since each may be asked for."""
    counts = Counter[str]()
    numbered = []
    for example_id in ids:
        counts[example_id] += 1
        numbered.append(f"{example_id}-{counts[example_id]}")
    return numbered
