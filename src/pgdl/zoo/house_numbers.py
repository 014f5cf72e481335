"""Draws images that resemble SVHN's house numbers, from the fonts that ship with Matplotlib."""

import functools
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from pgdl.data.arrays import Arrays

SIDE = 32
FONTS = (
    *("DejaVuSans", "DejaVuSans-Bold", "DejaVuSans-Oblique", "DejaVuSans-BoldOblique"),
    *("DejaVuSansMono", "DejaVuSansMono-Bold", "DejaVuSansMono-Oblique"),
    *("DejaVuSerif", "DejaVuSerif-Bold", "DejaVuSerif-Italic", "DejaVuSerif-BoldItalic"),
    *("STIXGeneral", "STIXGeneralBol", "STIXGeneralItalic", "STIXGeneralBolIta"),
    *("cmr10", "cmb10", "cmss10", "cmtt10"),
)
# Digits are drawn at twice the final size and then averaged down, which smooths their edges.
_CANVAS = 2 * SIDE


def draw_house_numbers(count: int, rng: np.random.RandomState) -> Arrays:
    """Draw colour images of bytes, each labelled by the digit in its middle."""
    labels = rng.randint(10, size=count)
    return np.stack([_photograph(_plate(label, rng), rng) for label in labels]), labels


def _plate(label: int, rng: np.random.RandomState) -> np.ndarray:
    """Return the share of each pixel that is ink, for a tilted number around this digit."""
    font = _font(FONTS[rng.randint(len(FONTS))], rng.randint(44, 68))
    pitch = font.getlength("8") * rng.uniform(0.9, 1.2)
    weight = rng.randint(3)
    centre_x, centre_y = _CANVAS + rng.normal(0, 3, 2)
    digits = {0: label}
    for side in (-1, 1):
        if rng.rand() < 0.6:  # otherwise the number begins or ends here
            digits[side] = rng.randint(10)

    plate = Image.new("L", (2 * _CANVAS, 2 * _CANVAS))
    for side, digit in digits.items():
        position = (centre_x + side * pitch, centre_y)
        ImageDraw.Draw(plate).text(
            position, str(digit), fill=255, font=font, anchor="mm", stroke_width=weight
        )
    tilted = plate.rotate(rng.normal(0, 9), Image.Resampling.BICUBIC)
    margin = _CANVAS // 2
    cropped = tilted.crop((margin, margin, margin + _CANVAS, margin + _CANVAS))
    return np.asarray(np.array(cropped.reduce(2)) / 255)


def _photograph(ink: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
    """Blur the ink, paint it light on dark or dark on light, and add uneven light and noise."""
    ink = ndimage.gaussian_filter(ink, rng.uniform(0.4, 1.6))
    wall = rng.uniform(60, 190) + rng.normal(0, 18, 3)
    contrast = rng.choice([-1, 1]) * rng.uniform(30, 110) + rng.normal(0, 12, 3)
    ramp = np.linspace(-1, 1, SIDE)
    light = np.add.outer(rng.normal(0, 8) * ramp, rng.normal(0, 8) * ramp)
    noise = rng.normal(0, rng.uniform(1, 4), (SIDE, SIDE, 3))
    pixels = wall + ink[..., None] * contrast + light[..., None] + noise
    return np.asarray(pixels.clip(0, 255).round(), np.uint8)


@functools.cache
def _font(name: str, size: int) -> ImageFont.FreeTypeFont:
    path = Path(matplotlib.get_data_path(), "fonts", "ttf", f"{name}.ttf")
    return ImageFont.truetype(path, size, layout_engine=ImageFont.Layout.BASIC)
