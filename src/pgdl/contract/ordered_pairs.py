"""For each two groups of models, how many of their pairs are in order. The score needs no more.

A count is (draws, groupings, groups, groups): the pairs whose higher model is in the one group, and
whose lower model is in the other.
"""

from typing import Iterator, List, Sequence

import numpy as np

FEW = 200  # models, up to which a table of all their pairs is the quickest
MOST = 2**16 - 1  # models, whose counts fit in 16 bits
_BLOCK = 100  # models at a time, so that the work stays in the processor's cache
_ROWS = 512  # of a table of pairs at a time, for the same reason


class Groups:
    """Stacks of groupings of the models. Those of one stack have the same number of groups."""

    def __init__(self, stacks: Sequence[Sequence[np.ndarray]]) -> None:
        codes = [np.stack(groupings, axis=1) for groupings in stacks]
        # Each is (models, groupings, groups), with a 1 where a model is in a group.
        self.members = [np.asarray(c[..., None] == np.arange(c.max() + 1), "f4") for c in codes]
        self._ends = np.cumsum([0] + [group[0].size for group in self.members])
        # The same side by side in 16 bits, so that one word adds up several.
        self._lanes = np.zeros((len(codes[0]), -(-self._ends[-1] // 4) * 4), np.uint16)
        for group, start, end in zip(self.members, self._ends, self._ends[1:]):
            self._lanes[:, start:end] = group.reshape(len(group), -1)

    def above(self, x: np.ndarray, y: np.ndarray) -> List[np.ndarray]:
        """For each stack, the count of pairs that both x and y put in order. Rows are draws."""
        if x.shape[1] <= FEW:
            holds = (x[:, :, None] > x[:, None]) & (y[:, :, None] > y[:, None])
            rows = np.asarray(holds, "f4").reshape(-1, x.shape[1])
            return [_through(group, rows @ group.reshape(len(group), -1)) for group in self.members]
        lowers = (self._below(a) if x is y else self._below_both(a, b) for a, b in zip(x, y))
        return [np.concatenate(counts) for counts in zip(*map(self._by_group, lowers))]

    def _below(self, values: np.ndarray) -> np.ndarray:
        """For each model, how many of each group are lower."""
        order = np.argsort(values)
        lower = np.empty(len(values), int)
        lower[order] = np.searchsorted(values[order], values[order])
        sums = np.zeros((len(values) + 1, self._lanes.shape[1]), np.uint16)
        for at in range(0, len(values), _BLOCK):
            running = _running(self._lanes[order[at : at + _BLOCK]])
            np.add(running[1:], sums[at], out=sums[at + 1 : at + _BLOCK + 1])
        return sums[lower]

    def _below_both(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Cut both orders into blocks. Only the pairs within a block need comparing one by one."""
        size = len(x)
        x, y = (np.unique(array, return_inverse=True)[1] for array in (x, y))
        index = np.arange(size)
        # Ties are broken in opposite ways, so that no tied pair is in order in both.
        by_x = np.argsort((x * size - y) * size + index)
        by_y = np.argsort((y * size - x) * size - index)
        x_rank, y_rank = np.argsort(by_x), np.argsort(by_y)
        lower = np.empty_like(self._lanes)
        starts = index[::_BLOCK]
        # Below the start of each block of y, among the blocks of x that have been passed.
        passed = np.zeros((len(starts), lower.shape[1]), np.uint16)
        for rows in _blocks(np.argsort(x_rank // _BLOCK * size + y_rank)):
            lanes = self._lanes[rows]
            lower[rows] = passed[y_rank[rows] // _BLOCK] + _earlier_below(x_rank[rows], lanes)
            passed += _running(lanes)[np.searchsorted(y_rank[rows], starts)]
        for rows in _blocks(by_y):
            lower[rows] += _earlier_below(x_rank[rows] // _BLOCK, self._lanes[rows])
        return lower

    def _by_group(self, lower: np.ndarray) -> List[np.ndarray]:
        totals = [np.zeros((1, *group.shape[1:], group.shape[2])) for group in self.members]
        for at in range(0, len(lower), _ROWS):
            rows = lower[at : at + _ROWS].astype("f4")
            for total, group, start, end in zip(totals, self.members, self._ends, self._ends[1:]):
                total += _through(group[at : at + _ROWS], rows[:, start:end])
        return totals


def _blocks(order: np.ndarray) -> Iterator[np.ndarray]:
    return (order[at : at + _BLOCK] for at in range(0, len(order), _BLOCK))


def _running(lanes: np.ndarray) -> np.ndarray:
    """The sums of none of the rows, of the first, of the first two, and so on."""
    sums = np.zeros((len(lanes) + 1, lanes.shape[1]), np.uint16)
    np.cumsum(lanes.view(np.uint64), axis=0, out=sums[1:].view(np.uint64))
    return sums


_EARLIER = np.tri(_BLOCK, k=-1, dtype=bool)


def _earlier_below(values: np.ndarray, lanes: np.ndarray) -> np.ndarray:
    """For each row, the sum of the earlier rows of lower value. A float32 holds two such sums."""
    short = values.astype(np.uint16)
    holds = np.asarray((short[:, None] > short) & _EARLIER[: len(short), : len(short)], "f4")
    return np.asarray(holds @ lanes.view(np.int32).astype("f4"), np.int32).view(np.uint16)


def _through(members: np.ndarray, lower: np.ndarray) -> np.ndarray:
    """Add up, by group, what each model has below it. `lower` may have a leading axis of draws."""
    lower = lower.reshape(-1, *members.shape).swapaxes(1, 2)
    return np.asarray(members.transpose(1, 2, 0) @ lower, float)
