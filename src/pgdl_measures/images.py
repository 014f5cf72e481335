"""Image transforms on (examples, height, width, channels), with one strength for each example.

They take and give values in [0, 1]; `altered` maps the data's own range there and back.
Colour transforms touch the first three channels, and leave grey images as they are.
"""

from typing import Any, Callable

import numpy as np

from .perturbations import Lazy, Rng


def altered(
    x: np.ndarray, transform: Callable[[np.ndarray, Any], np.ndarray], clip: bool = True
) -> Lazy:
    """`transform(images, their rows in x)`; with `clip`, kept within the range of the data."""
    low = x.min()
    span = (x.max() - low) or 1

    def make(rows: Any) -> np.ndarray:
        images = transform((x[rows] - low) / span, rows)
        return np.asarray((np.clip(images, 0, 1) if clip else images) * span + low, np.float32)

    return Lazy(x.shape, make)


def augmented(x: np.ndarray, rng: Rng, kind: str, colour: float, zoom_share: float) -> Lazy:
    """The augmentations of Natekar & Sharma (2020), appendix item 5."""
    ranges = [
        (0, 1),
        (0.7, 1),
        (0.85, 0.99),
        (0, 1),
        (-colour, colour),
        (0.6, 1.2),
        (-colour, colour),
    ]
    draws = np.stack([rng.uniform(low, high, len(x)) for low, high in ranges])

    def transform(images: np.ndarray, rows: Any) -> np.ndarray:
        flips, contrasts, scales, zooms, hues, saturations, lights = draws[:, rows]
        images = flip(images, flips < 0.5)
        if kind == "specialised":
            images = saturation(hue(images, hues), saturations) + _each(lights)
        return zoom(contrast(images, contrasts), np.where(zooms < zoom_share, scales, 1))

    return altered(x, transform)


def flip(x: np.ndarray, chosen: Any = True) -> np.ndarray:
    return np.where(_each(chosen), x[:, :, ::-1], x)


def contrast(x: np.ndarray, factor: Any) -> np.ndarray:
    mean = x.mean(axis=(1, 2), keepdims=True)
    return np.asarray(mean + (x - mean) * _each(factor))


def saturation(x: np.ndarray, factor: Any) -> np.ndarray:
    """Scale HSV saturation, which moves each channel toward or away from the brightest."""
    if x.shape[-1] < 3:
        return x
    top, bottom = _extremes(x)
    factor = np.minimum(_each(factor), top / np.maximum(top - bottom, 1e-12))
    return np.concatenate([top - (top - x[..., :3]) * factor, x[..., 3:]], axis=-1)


def hue(x: np.ndarray, turns: Any) -> np.ndarray:
    """Turn HSV hue by a share of the circle."""
    if x.shape[-1] < 3:
        return x
    red, green, blue = np.split(x[..., :3], 3, axis=-1)
    top, bottom = _extremes(x)
    chroma = np.maximum(top - bottom, 1e-12)
    sixths = np.select(
        [top == red, top == green],
        [(green - blue) / chroma, (blue - red) / chroma + 2],
        (red - green) / chroma + 4,
    )
    k = (np.array([5, 3, 1], np.float32) + sixths + 6 * _each(turns)) % 6
    return np.concatenate([top - chroma * np.clip(np.minimum(k, 4 - k), 0, 1), x[..., 3:]], axis=-1)


def zoom(x: np.ndarray, scale: Any, down: Any = 0, right: Any = 0) -> np.ndarray:
    """Stretch the central `scale` of each side over the image, and move it by some pixels."""
    rows, columns = (
        _resampling(size, np.broadcast_to(scale, len(x)), np.broadcast_to(move, len(x)))
        for size, move in zip(x.shape[1:3], (down, right))
    )
    planes = np.ascontiguousarray(x.transpose(0, 3, 1, 2))
    return np.asarray(rows[:, None] @ planes @ columns.swapaxes(1, 2)[:, None]).transpose(
        0, 2, 3, 1
    )


def sobel(x: np.ndarray) -> np.ndarray:
    """The horizontal Sobel derivative, the borders reflected."""
    padded = np.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)], "reflect")
    across = padded[:, :, 2:] - padded[:, :, :-2]
    return np.asarray(across[:, :-2] + 2 * across[:, 1:-1] + across[:, 2:])


def erase(x: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """Blank a rectangle; `corners` is (examples, 2 axes, start and end), as shares of a side."""
    inside = []
    for size, bounds in zip(x.shape[1:3], corners.swapaxes(0, 1)):
        centres = (np.arange(size) + 0.5) / size
        inside.append((bounds[:, :1] <= centres) & (centres < bounds[:, 1:]))
    return np.where((inside[0][:, :, None] & inside[1][:, None, :])[..., None], 0, x)


def _resampling(size: int, scale: np.ndarray, move: np.ndarray) -> np.ndarray:
    """Matrices of linear interpolation along one side, the border pixels repeated."""
    pixels = np.arange(size)
    centre = (size - 1) / 2
    sources = np.clip(centre + (pixels - centre) * scale[:, None] - move[:, None], 0, size - 1)
    return np.asarray(np.maximum(0, 1 - np.abs(sources[..., None] - pixels)), np.float32)


def _extremes(x: np.ndarray) -> Any:
    red, green, blue = np.split(x[..., :3], 3, axis=-1)
    return np.maximum(np.maximum(red, green), blue), np.minimum(np.minimum(red, green), blue)


def _each(value: Any) -> np.ndarray:
    return np.asarray(value, np.float32).reshape(-1, 1, 1, 1)
