"""What a simple learner, which is none of the user's models, makes of new examples."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from pgdl.inputs.data.arrays import sampled_rows
from pgdl.inputs.data.image_folders import Decoding, ImageFiles, resized
from pgdl.inputs.data.training_set import InMemory, Table, Texts, take
from pgdl.ranking.belief import Opinion
from pgdl.ranking.stand_ins import encoder
from pgdl.ranking.text_stand_ins import word_counter
from pgdl_measures.exam import PARENTS, smoothed_if_better
from pgdl_measures.yardstick import Yardstick, best_yardstick

MOST_VALUES, THUMBNAIL, BATCH = 4096, (32, 32), 2000
COMPARED = 400  # examples of each of two sets
TOLD_APART = 0.65  # an accuracy from which they are plainly unlike
Numbers = Callable[[Any, np.ndarray], Any]  # of some rows of a set


class SecondOpinion:
    """The yardstick, on the examples as the user gave them."""

    def __init__(self, data: InMemory | ImageFiles, seed: int) -> None:
        rows = sampled_rows(len(data.labels.codes), PARENTS, seed)
        self._numbers, self._seed = _numbers_for(data, rows), seed
        self._classes = len(data.labels.classes)
        self._y, self.training = data.labels.codes[rows], (data, rows)
        if self._numbers:
            x = self._numbers(data, rows)
            first = (best_yardstick if isinstance(data, Table | Texts) else Yardstick)(x, self._y)
            self._yardstick = smoothed_if_better(first, x, self._y)

    def on(self, sets: list[tuple[Any, np.ndarray]]) -> Opinion:
        """For these rows of each set, one after another."""
        chances = np.zeros((sum(len(rows) for _, rows in sets), self._classes), np.float32)
        if not self._numbers:
            return Opinion(chances + 1 / self._classes, np.nan)
        chances[:, np.unique(self._y)] = np.concatenate(
            [
                self._yardstick.chances(self._numbers(data, rows[start : start + BATCH]))
                for data, rows in sets
                for start in range(0, len(rows), BATCH)
            ]
        )
        return Opinion(chances, np.mean(self._yardstick.guesses_left_out() == self._y))

    def tells_apart(self, *sets: tuple[Any, np.ndarray]) -> bool:
        """Whether it can learn from which of two sets an example comes."""
        size = min(COMPARED, *(len(rows) for _, rows in sets))
        if not self._numbers or size < 10:
            return False
        parts = [self._numbers(d, r[sampled_rows(len(r), size, self._seed)]) for d, r in sets]
        x = sparse.vstack(parts).tocsr() if sparse.issparse(parts[0]) else np.concatenate(parts)
        sides = np.repeat([0, 1], size)
        accuracy = np.mean(best_yardstick(x, sides).guesses_left_out() == sides)
        return bool(accuracy > max(TOLD_APART, 0.5 + 2 / np.sqrt(2 * size)))  # and not by luck


def _numbers_for(data: InMemory | ImageFiles, rows: np.ndarray) -> Numbers | None:
    """None for a form that only a `preprocess` knows."""
    if isinstance(data, ImageFiles):
        return lambda each, at: np.array([_thumbnail(each, row) for row in at], np.float32)
    convert: Callable[[Any], Any]
    if isinstance(data, Table):
        convert = encoder(take(data.inputs, rows), data.word_columns)
    elif isinstance(data, Texts):
        convert = word_counter().fit(take(data.inputs, rows)).transform
    elif isinstance(data.inputs, np.ndarray) and data.inputs.dtype.kind in "biuf":
        size, rng = math.prod(data.inputs.shape[1:]), np.random.RandomState(0)
        places = np.unravel_index(
            np.sort(rng.permutation(size)[:MOST_VALUES]), data.inputs.shape[1:]
        )
        return lambda each, at: np.nan_to_num(np.float32(each.inputs[at[:, None], *places]))
    else:
        return None
    return lambda each, at: convert(take(each.inputs, at))


def _thumbnail(data: InMemory | ImageFiles, row: int) -> np.ndarray:
    if isinstance(data, ImageFiles):
        return data.pixels(row, Decoding(THUMBNAIL, 3, is_rough=True)).ravel()
    return np.broadcast_to(resized(data.inputs[row, ..., :3], THUMBNAIL), (*THUMBNAIL, 3)).ravel()
