"""How one example lies in the data, in the model and before a measure.

Measures see an image as (height, width, channels), however the other two hold it.
"""

from typing import NamedTuple, Optional, Sequence, Tuple

import numpy as np

from ..errors import MeasureError, WrongShape

Shape = Tuple[int, ...]
CHANNELS = (1, 3, 4)
LEAST_SIDE = 4  # of an image, in pixels
LEAST_CORRELATION = 0.3  # of an image's neighbouring pixels


class Entrance(NamedTuple):
    """What the model's first layer with a kernel or strides takes."""

    shape: Shape = ()  # channels last
    channels_first: bool = False


class Layout(NamedTuple):
    seen: Shape
    takes: Shape
    stored_first: bool = False  # whether the data has its channels first
    takes_first: bool = False

    def as_seen(self, x: np.ndarray) -> np.ndarray:
        if self.stored_first:
            return np.moveaxis(x.reshape(-1, *channels_first(self.seen)), 1, -1)
        return x.reshape(-1, *self.seen)


def channels_first(shape: Shape) -> Shape:
    return (shape[-1], *shape[:-1])


def channels_last(shape: Shape) -> Shape:
    return (*shape[1:], shape[0])


def is_same_layout(first: Shape, second: Sequence[Optional[int]]) -> bool:
    """Equal but for axes of one, or one of them flat."""
    a, b = ([size for size in shape if size and size > 1] for shape in (first, second))
    return a == b or bool(np.prod(a) == np.prod(b) and 1 in (len(a), len(b)))


def fitted(stored: Shape, declared: Optional[Sequence[Optional[int]]]) -> Shape:
    """The shape in which a model takes these examples. A size of None is free."""
    if not declared:
        return stored
    known = tuple(size for size in declared if size)
    if len(known) == len(declared) and is_same_layout(stored, known):
        return known
    options = [stored, (*stored, 1), (1, *stored)]
    if len(stored) == 3:
        options += [channels_first(stored), channels_last(stored)]
    for shape in options:
        if len(shape) == len(declared) and all(d in (None, s) for d, s in zip(declared, shape)):
            return shape
    raise WrongShape(
        f"the model takes inputs of shape {tuple(declared)}, but the data has {stored}."
    )


def layout_of(x: np.ndarray, takes: Shape, entrance: Entrance, kind: Optional[str]) -> Layout:
    """`x` holds some examples as they are stored, and `kind` is what the user says they are."""
    stored = x.shape[1:]
    shape = takes if len(takes) >= len(stored) else stored
    if kind == "sequences" and 3 in (len(shape), len(entrance.shape)):
        if not is_same_layout(stored, takes):
            raise MeasureError(f"the model takes sequences of shape {takes}, not {stored}.")
        return Layout((stored[0], int(np.prod(stored[1:]))), takes)
    if len(shape) == 1 and len(entrance.shape) == 3 and np.prod(entrance.shape) == shape[0]:
        return Layout(entrance.shape, takes, entrance.channels_first, entrance.channels_first)
    if len(shape) == 3:
        is_first = _has_channels_first(shape, entrance)
        seen = channels_last(shape) if is_first else shape
        if is_same_layout(stored, takes):
            return Layout(seen, takes, is_first, is_first)
        if stored != (seen if is_first else channels_first(seen)):
            raise MeasureError(
                f"the model takes inputs of shape {takes}, but the data has {stored}."
            )
        return Layout(seen, takes, not is_first, is_first)
    if len(takes) == 2 and entrance == (channels_last(takes), True) and stored == takes:
        return Layout(entrance.shape, takes, True, True)  # a signal with its channels first
    if len(shape) == 2 and (kind or _likely_kind(x.reshape(-1, *shape), entrance)) == "images":
        return Layout((*shape, 1), takes)
    if kind == "images":
        raise MeasureError(f"images need a height and a width, but the inputs have shape {shape}.")
    return Layout(takes, takes)


def _has_channels_first(shape: Shape, entrance: Entrance) -> bool:
    """The first layer's channels tell, and else the sizes do."""
    if len(entrance.shape) == 3 and entrance.shape[-1] in (shape[0], shape[-1]):
        return entrance.channels_first if shape[0] == shape[-1] else shape[0] == entrance.shape[-1]
    return shape[0] in CHANNELS and shape[-1] not in CHANNELS and min(shape[1:]) > max(CHANNELS)


def _likely_kind(x: np.ndarray, entrance: Entrance) -> str:
    """An array of two axes may as well be a sequence of features, which must not be flipped."""
    if min(x.shape[1:]) < LEAST_SIDE:
        return "sequences"
    if len(entrance.shape) == 3:
        return "images"
    centred = x - x.mean(axis=0)
    neighbours = (centred[:, 1:] * centred[:, :-1], centred[:, :, 1:] * centred[:, :, :-1])
    is_smooth = min(products.mean() for products in neighbours) > LEAST_CORRELATION * centred.var()
    is_square = x.shape[1] == x.shape[2]
    is_read_whole = len(entrance.shape) != 2
    return "images" if is_smooth and is_square and is_read_whole else "sequences"
