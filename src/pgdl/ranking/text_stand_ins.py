"""The estimate's stand-ins for texts, which are texts themselves."""

import re
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from pgdl.inputs.data.training_set import WORD
from pgdl_measures.exam import NEIGHBOURS, Exam, Generation, judged_by
from pgdl_measures.yardstick import best_yardstick

STAND_INS = 2000  # fewer than for a table, since an encoder is slow
_SPACED_WORD = re.compile(rf"({WORD.pattern}) ?")
_PIECE = re.compile(rf"(?:{WORD.pattern})\W*")


def text_exam(texts: Any, y: np.ndarray, rng: np.random.RandomState) -> Exam:
    """Each stand-in joins a third of its parent to a third each of two of its neighbours."""
    counter = word_counter()
    x = counter.fit_transform(texts)
    yardstick, rows = best_yardstick(x, y), np.resize(np.arange(len(y)), STAND_INS)
    neighbours, shared = yardstick.neighbours(NEIGHBOURS), list(without_own_words(texts, y))
    sources = (rng.permutation([row, *rng.choice(neighbours[row], 2)]) for row in rows)
    stand_ins = _like(texts, [spliced([shared[each] for each in three]) for three in sources])
    exam = judged_by(yardstick, x, y, [Generation(stand_ins, y[rows])], counter.transform)
    # A teacher that only counts words would count against a model that understands them.
    return exam._replace(teacher=None, is_of_words=True)


def word_counter() -> Any:
    from sklearn.feature_extraction.text import CountVectorizer

    # Every text has the empty word, so that there is a column even if there are no others.
    return CountVectorizer(analyzer=lambda text: ["", *_words(text)], binary=True)


def without_own_words(texts: Any, y: np.ndarray) -> Any:
    """Each text, or pair of them, without the words that no classmate has."""
    uses = Counter(
        (word, label) for text, label in zip(texts, y, strict=True) for word in _words(text)
    )

    def shared(text: Any, label: int) -> Any:
        if isinstance(text, tuple):
            return tuple(shared(part, label) for part in text)
        if not isinstance(text, str):  # a blank in a table
            return text
        kept = _SPACED_WORD.sub(lambda word: word[0] * (uses[word[1].casefold(), label] > 1), text)
        return kept.rstrip(" ") or "."  # a model need not take an empty text

    return _like(texts, list(map(shared, texts, y)))


def spliced(texts: list[Any]) -> Any:
    """The start of the first text, the middle of the second, and the end of the third."""
    if isinstance(texts[0], tuple):
        return tuple(map(spliced, map(list, zip(*texts, strict=True))))
    thirds = []
    for place, pieces in enumerate(map(_PIECE.findall, texts)):
        start, end = (round(at * len(pieces) / 3) for at in (place, place + 1))
        thirds.append("".join(pieces[start:end]).strip())
    return " ".join(filter(None, thirds)) or "."


def _words(text: Any) -> set[str]:
    parts = text if isinstance(text, tuple) else [text] if isinstance(text, str) else []
    return set(map(str.casefold, WORD.findall(" ".join(parts))))


def _like(texts: Any, found: list[Any]) -> Any:
    """In the same kind of container."""
    if isinstance(texts, pd.Series):
        return pd.Series(
            found, dtype=None if texts.dtype == "category" else texts.dtype, name=texts.name
        )
    return np.array(found, object) if isinstance(texts, np.ndarray) else found
