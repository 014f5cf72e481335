"""A sheet of pictures, for a person who labels images."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from pgdl.contract.files import replacing

TILE = 160  # pixels
CAPTION = 26  # pixels
GAP = 8  # pixels
TILES_ACROSS = 8


def tile(pixels: np.ndarray, side: int = TILE) -> Image.Image:
    image = Image.fromarray(np.broadcast_to(pixels[..., :3], (*pixels.shape[:2], 3)))
    return ImageOps.pad(image, (side, side), color="white")


def draw(path: Path, pictures: Sequence[np.ndarray], numbers: Sequence[int]) -> None:
    width = TILE + GAP
    height = TILE + CAPTION + GAP
    size = GAP + width * min(TILES_ACROSS, len(numbers)), height * -(-len(numbers) // TILES_ACROSS)
    page = Image.new("RGB", size, "white")
    for place, (number, pixels) in enumerate(zip(numbers, pictures, strict=True)):
        left = GAP + place % TILES_ACROSS * width
        top = place // TILES_ACROSS * height
        page.paste(tile(pixels), (left, top + CAPTION))
        ImageDraw.Draw(page).text((left, top + 3), str(number), "black", font_size=18)
    with replacing(path) as scratch:
        page.save(scratch, "png")
