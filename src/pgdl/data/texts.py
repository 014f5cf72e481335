"""Strings, or pairs of them, as a data set. Their synthetic examples are texts too."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pgdl.contract.errors import PgdlError
from pgdl.data.dataset import Dataset, Function, take
from pgdl.data.sparse_rows import SparseKernelRidge
from pgdl_measures.estimation.kernel_ridge import best_regression
from pgdl_measures.estimation.trial import NEIGHBOURS, Generation, Trial, judged_by

SYNTHETIC = 2000  # fewer than for a table, since an encoder is slow
_LETTER_WORDS = "[\u0e00-\u0e7f\u2e80-\u9fff]"  # of scripts that put no spaces between words
WORD = re.compile(rf"{_LETTER_WORDS}|(?:(?!{_LETTER_WORDS})\w)+")
_SPACED_WORD = re.compile(rf"({WORD.pattern}) ?")
_PIECE = re.compile(rf"(?:{WORD.pattern})\W*")


class Texts(Dataset):
    has_own_synthesis = True
    regression_kind = SparseKernelRidge

    def texts(self, is_wanted: bool) -> "Texts":
        return self

    def features(self, rows: np.ndarray, columns: Sequence[int] = ()) -> Function:
        count: Function = word_counter().fit(take(self.inputs, rows)).transform
        return count

    def trial(self, rows: np.ndarray, y: np.ndarray, rng: np.random.RandomState) -> Trial:
        """Make texts that join a third of a parent to a third each of two of its neighbours."""
        texts = take(self.inputs, rows)
        count = self.features(rows)
        x = count(texts)
        parents = np.resize(np.arange(len(y)), SYNTHETIC)
        reference = best_regression(x, y, SparseKernelRidge)
        neighbours = reference.neighbours(NEIGHBOURS)
        shared = list(without_own_words(texts, y))
        sources = (rng.permutation([row, *rng.choice(neighbours[row], 2)]) for row in parents)
        synthetic = _like(texts, [spliced([shared[text] for text in three]) for three in sources])
        trial = judged_by(reference, x, y, [Generation(synthetic, y[parents])], count)
        # Soft labels from counts of words would count against a model that understands them.
        return trial._replace(soft_labels=None, is_of_words=True)

    def shown(self, position: int) -> dict[str, Any]:
        (text,) = take(self.inputs, [position])
        return (
            {"text": str(text)}
            if isinstance(text, str)
            else {"text": text[0], "text_pair": text[1]}
        )


def is_prose(texts: Any) -> bool:
    """Whether they are sentences, and not categories, names or paths."""
    first = [text for text in itertools.islice(texts, 1000) if isinstance(text, str)]
    spaced = (text for text in first if re.search(rf"\s|{_LETTER_WORDS}", text))
    sentences = {text for text in spaced if sum(not w.isdigit() for w in WORD.findall(text)) > 2}
    return 2 * len(sentences) > len(first)


def require_texts(texts: pd.Series, where: str) -> pd.Series:
    if texts.isna().any():
        place = f"{texts.index.name or 'row'} {texts.isna().idxmax()}"
        raise PgdlError(f"{where}: the text in {place} is blank. Fill it in, or drop that row.")
    return texts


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


def _like(texts: Any, items: list[Any]) -> Any:
    """In the same kind of container."""
    if isinstance(texts, pd.Series):
        return pd.Series(
            items, dtype=None if texts.dtype == "category" else texts.dtype, name=texts.name
        )
    return np.array(items, object) if isinstance(texts, np.ndarray) else items
