"""What a person needs to see of an example, to label it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw, ImageOps
from scipy import sparse

from pgdl.contract.files import replacing
from pgdl.inputs.data.arrays import as_numpy
from pgdl.inputs.data.image_folders import Decoding, ImageFiles, decoding_for
from pgdl.inputs.data.training_set import take

MOST_COLUMNS = 200
TILE, CAPTION, GAP, ACROSS = 160, 26, 8, 8  # in pixels, and in tiles


def examples_at(source: Any, positions: Sequence[int]) -> Any:
    if isinstance(source, ImageFiles):
        return [source.paths[position] for position in positions]
    return take(source, np.asarray(positions, int))


def cells_for(source: Any, position: int) -> dict[str, Any]:
    example: Any = examples_at(source, [position])
    if isinstance(example, pd.DataFrame) and example.shape[1] <= MOST_COLUMNS:
        return {name: _plain(column.iloc[0]) for name, column in example.items()}
    example = 0 if sparse.issparse(example) else next(iter(example))
    if isinstance(example, str | Path):
        return {"text" if isinstance(example, str) else "path": str(example)}
    if isinstance(example, tuple) and len(example) == 2 and isinstance(example[0], str):
        return dict(zip(("text", "text_pair"), example, strict=True))
    is_row = np.ndim(example) == 1 and len(example) <= MOST_COLUMNS
    values = map(_plain, as_numpy(example)) if is_row else ()
    return {"position": position, **{f"x{place}": value for place, value in enumerate(values)}}


def draw(path: Path, source: Any, positions: dict[int, int]) -> bool:
    """Draw the examples at these positions under their numbers. False if they are no images."""
    if isinstance(source, ImageFiles):
        images = (source.pixels(at, Decoding(channels=3)) for at in positions.values())
    elif decoding_for(tuple(getattr(source, "shape", ())[1:])).size:
        x = as_numpy(examples_at(source, list(positions.values()))).astype(np.float32)
        x = np.moveaxis(x, 1, -1) if x.ndim == 4 and x.shape[3] not in (1, 3, 4) else x
        x = 255 * (x - x.min()) / (np.ptp(x) or 1)
        images = (np.atleast_3d(each) for each in x.astype(np.uint8))
    else:
        return False
    width, height = TILE + GAP, TILE + CAPTION + GAP
    size = GAP + width * min(ACROSS, len(positions)), height * -(-len(positions) // ACROSS)
    page = Image.new("RGB", size, "white")
    for place, (number, pixels) in enumerate(zip(positions, images, strict=True)):
        left, top = GAP + place % ACROSS * width, place // ACROSS * height
        image = Image.fromarray(np.broadcast_to(pixels[..., :3], (*pixels.shape[:2], 3)))
        page.paste(ImageOps.pad(image, (TILE, TILE), color="white"), (left, top + CAPTION))
        ImageDraw.Draw(page).text((left, top + 3), str(number), "black", font_size=18)
    with replacing(path) as scratch:
        page.save(scratch, "png")
    return True


def _plain(value: Any) -> str:
    return "" if pd.isna(value) is True else str(value)
