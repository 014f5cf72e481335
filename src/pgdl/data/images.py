"""A folder of class folders of images, decoded only as they are needed."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from pgdl.contract.errors import PgdlError
from pgdl.contract.files import children, files_under
from pgdl.data.arrays import Declared, Rows
from pgdl.data.dataset import Dataset, Feed, Function
from pgdl.data.ids import hashed
from pgdl.data.labels import Labels, Numbers
from pgdl.data.streams import Fed
from pgdl_measures.examples import Examples

_SUFFIXES = {".bmp", ".gif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}
THUMBNAIL = 32, 32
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


class ImageFiles(Dataset):
    """Its inputs are paths. Its classes are in alphabetical order, as in Keras's own reader."""

    is_whole = False

    def __init__(self, folder: Path, has_classes: bool = True) -> None:
        self.folder = folder.resolve()
        classes = sorted(path.name for path in children(folder) if path.is_dir())
        classes = classes if has_classes else [""]
        files_by_class = {
            path: label
            for label, name in enumerate(classes)
            for path in files_under(folder / name)
            if path.suffix.lower() in _SUFFIXES
        }
        if {"train", "test"} <= set(classes) or {"train", "val"} <= set(classes):
            raise PgdlError(f"{folder}: holds splits, not classes. Give {folder / 'train'}.")
        if not files_by_class or (has_classes and len(classes) < 2):
            by_class = " for each of two or more classes" if has_classes else ""
            raise PgdlError(f"{folder}: expected a folder of images{by_class}.")
        super().__init__(
            list(files_by_class),
            Labels(classes, np.array(list(files_by_class.values()))),
            str(folder),
        )

    def batches(self, size: int, feed: Feed) -> Iterator[np.ndarray]:
        ends = range(size, len(self), size)
        return (feed.decode(self, rows) for rows in np.split(np.arange(len(self)), ends))

    def examples(self, numbers: Numbers, feed: Feed, seed: int) -> Examples:
        y = np.array(numbers)[self.labels.codes]
        return Fed(Rows(len(y), lambda rows: (feed.decode(self, rows), y[rows])), feed, seed)

    def features(self, rows: np.ndarray, columns: Sequence[int] = ()) -> Function:
        return _thumbnails

    def ids(self) -> list[str]:
        return hashed(path.read_bytes() for path in self.inputs)

    def shown(self, position: int) -> dict[str, Any]:
        return {"path": str(self.inputs[position])}

    def pictures(self, positions: Sequence[int]) -> list[np.ndarray]:
        return [self.pixels(position, Decoding(channels=3)) for position in positions]

    def pixels(self, row: int, how: Decoding) -> np.ndarray:
        return _decode(self.inputs[row], how)

    def load(self, rows: Iterable[int] | None = None, how: Decoding | None = None) -> np.ndarray:
        """Pixels from 0 to 255, as (height, width, channels)."""
        how = how or Decoding()
        rows = list(range(len(self)) if rows is None else rows)
        first = self.pixels(0, how)
        images = np.empty((len(rows), *first.shape), np.float32 if how.size else np.uint8)
        for place, row in enumerate(rows):
            image = self.pixels(row, how)
            if image.shape != first.shape:
                raise PgdlError(
                    f"{self.inputs[row]}: has shape {image.shape}, but {self.inputs[0]} has "
                    f"{first.shape}. Give the images one size and one colour mode."
                )
            images[place] = image
        return images


def _thumbnails(batch: Any) -> np.ndarray:
    """Of paths or of pixels."""
    how = Decoding(THUMBNAIL, 3, is_rough=True)
    images = (
        _decode(x, how) if isinstance(x, Path) else resized(x[..., :3], THUMBNAIL) for x in batch
    )
    return np.array([np.broadcast_to(x, (*THUMBNAIL, 3)).ravel() for x in images], np.float32)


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
