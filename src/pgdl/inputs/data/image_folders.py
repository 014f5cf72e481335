"""A folder of class folders of images, decoded only as they are needed."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from pgdl.contract.errors import PgdlError
from pgdl.contract.files import children, files_under
from pgdl.inputs.data.arrays import Arrays, Declared
from pgdl.inputs.data.labels import Labels
from pgdl.inputs.data.training_set import TrainingSet

_SUFFIXES = {".bmp", ".gif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}


class Decoding(NamedTuple):
    """What is left as None stays as it is stored."""

    size: tuple[int, int] | None = None
    channels: int | None = None
    is_rough: bool = False  # whether a JPEG may be read at a part of its size, which is quicker


def decoding_for(takes: Declared) -> Decoding:
    """How to read images for a model of this input shape, whose channels may come first."""
    shape = list(takes or ())
    if len(shape) == 2:
        shape.append(1)
    if len(shape) == 3 and shape[2] not in _MODES and shape[0] in _MODES:
        shape.append(shape.pop(0))
    if len(shape) != 3 or shape[2] not in _MODES:
        return Decoding()
    height, width, channels = shape
    return Decoding((height, width) if height and width else None, channels)


class ImageFiles(TrainingSet):
    """Its classes are in alphabetical order, as Keras's own reader has them."""

    def __init__(self, folder: Path, has_classes: bool = True) -> None:
        super().__init__()
        self.folder = folder.resolve()
        classes = sorted(path.name for path in children(folder) if path.is_dir())
        classes = classes if has_classes else [""]
        found = {
            path: label
            for label, name in enumerate(classes)
            for path in files_under(folder / name)
            if path.suffix.lower() in _SUFFIXES
        }
        if {"train", "test"} <= set(classes) or {"train", "val"} <= set(classes):
            raise PgdlError(f"{folder}: holds splits, not classes. Give {folder / 'train'}.")
        if not found or (has_classes and len(classes) < 2):
            each = " for each of two or more classes" * has_classes
            raise PgdlError(f"{folder}: expected a folder of images{each}.")
        self.paths, self.labels = list(found), Labels(classes, np.array(list(found.values())))

    def pixels(self, row: int, how: Decoding) -> np.ndarray:
        return _decode(self.paths[row], how)

    def load(self, rows: Iterable[int] | None = None, how: Decoding | None = None) -> Arrays:
        """Pixels from 0 to 255, as (height, width, channels), and labels."""
        how = how or Decoding()
        rows = list(range(len(self.paths)) if rows is None else rows)
        first = self.pixels(0, how)
        images = np.empty((len(rows), *first.shape), np.float32 if how.size else np.uint8)
        for place, row in enumerate(rows):
            image = self.pixels(row, how)
            if image.shape != first.shape:
                raise PgdlError(
                    f"{self.paths[row]}: has shape {image.shape}, but {self.paths[0]} has "
                    f"{first.shape}. Give the images one size and one colour mode."
                )
            images[place] = image
        return images, self.labels.codes[rows]


def _decode(path: Path, how: Decoding) -> np.ndarray:
    try:
        with Image.open(path) as stored:
            if stored.mode.startswith(("I", "F")):
                raise PgdlError(f"{path}: has more than 8 bits a channel. Give the data as .npz.")
            if how.is_rough:
                stored.draft(None, how.size)
            channels = how.channels or {"1": 1, "L": 1, "RGBA": 4}.get(stored.mode, 3)
            image = stored.convert(_MODES[channels])
    except (OSError, Image.DecompressionBombError) as error:
        raise PgdlError(f"{path}: not a readable image ({error}). Remove or replace it.") from None
    pixels = np.atleast_3d(np.asarray(image))
    return resized(pixels, how.size) if how.size else pixels


def resized(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Bilinear as in Keras's own reader, which unlike Pillow does not blur what it shrinks."""
    for axis, (old, new) in enumerate(zip(pixels.shape[:2], size, strict=True)):
        sources = np.clip((np.arange(new) + 0.5) * old / new - 0.5, 0, old - 1)
        low, high = (pixels.take(edge(sources).astype(int), axis) for edge in (np.floor, np.ceil))
        share = np.expand_dims(sources % 1, (1, 2)[: 2 - axis])
        pixels = low * (1 - share) + high * share
    return pixels
