"""A picture of the estimates."""

import textwrap
from os.path import commonprefix
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import ScaledTranslation

from pgdl.contract.errors import PgdlError, listing
from pgdl.contract.files import replacing

MOST_MODELS = 25
MOST_WARNINGS = 3
LONGEST_NAME = 36  # characters
LONGEST_WARNING = 220  # characters
BEST = "#007a5a"
TIED = "#0072b2"
BEHIND = "#7b848c"
INK = "#33383d"
LETTERS_PER_INCH = 17  # at 9 points, with room for the margins around the axes


def draw(table: pd.DataFrame, ax: Axes | None, stands_alone: bool = True) -> Axes:
    """Draw the estimates. One that stands alone also has the verdict and the warnings."""
    known = getattr(table, "attrs", {}).get("margins")
    if not known or not set(map(str, table.index)) <= set(known):
        raise PgdlError("plot needs the table from `estimate` or `audit.table()`, with its names.")
    if not table.tied_with_best.any():
        raise PgdlError(f"there is nothing to plot. {table.attrs['advice']}")
    order = np.argsort([list(known).index(str(name)) for name in table.index])
    ranked = table.iloc[order].dropna(subset=table.attrs["columns"][0])
    if str(ranked.index[0]) != next(iter(known)):
        raise PgdlError("plot compares each model with the best, so keep that one in the table.")
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(**_page_for(table)).add_subplot()
    with mpl.rc_context({"text.parse_math": False, "font.size": 9}):
        names = _shortened(list(map(str, ranked.index)))
        title = table.attrs["advice"]
        for long, short in zip(map(str, ranked.index), names, strict=True):
            title = title.replace(long, short)
        _draw_rows(ax, ranked, names[:MOST_MODELS])
        caption = _caption(ranked)
        _write_around(ax, title * stands_alone, caption if stands_alone else caption[:1])
    return ax


def figure_of(table: pd.DataFrame, stands_alone: bool = True) -> Figure:
    figure = Figure(**_page_for(table, stands_alone))
    draw(table, figure.add_subplot(), stands_alone)
    return figure


def write_plot(path: Path, table: pd.DataFrame) -> None:
    with replacing(path) as scratch:
        figure_of(table).savefig(scratch, format=path.suffix[1:].lower())


def _page_for(table: pd.DataFrame, stands_alone: bool = True) -> dict[str, Any]:
    warnings = min(len(table.attrs["warnings"]), MOST_WARNINGS)
    height = 1.4 + 0.24 * min(len(table), MOST_MODELS + 1) + (0.7 + 0.3 * warnings) * stands_alone
    return {"figsize": (8.5, height), "dpi": 130, "layout": "constrained"}


def _draw_rows(ax: Axes, ranked: pd.DataFrame, names: list[str]) -> None:
    """The pick comes first, and has the highest estimate unless a tie was broken."""
    column, low, high = ranked.attrs["columns"]
    shown = ranked[:MOST_MODELS]
    rest = ranked[MOST_MODELS:]
    values = shown[column].to_numpy()
    places = np.arange(len(shown))
    margins = np.array([ranked.attrs["margins"][str(name)] for name in shown.index])
    colours = [BEST, *np.where(shown.tied_with_best[1:], TIED, BEHIND).tolist()]
    ax.axvline(top := values.max(), color=BEST, linewidth=1, linestyle="--")
    margins[values.argmax()] = 0
    lows, highs = np.clip([values - margins, values + margins], 0, 1)
    ax.hlines(places, lows, highs, colors=colours, linewidth=8, alpha=0.35)
    ax.hlines(places, shown[low], shown[high], colors=colours, linewidth=1)
    ax.scatter(values[1:], places[1:], s=24, c=colours[1:], zorder=3)
    ax.scatter(values[0], 0, s=130, c=BEST, marker="*", zorder=3)
    texts = [f"{values[0]:.1%}   the pick"]
    for value, margin, is_tied in list(zip(values, margins, shown.tied_with_best, strict=True))[1:]:
        behind = f"\N{MINUS SIGN}{100 * (top - value):.1f} ± {100 * margin:.1f}"
        behind = "highest" if value == top > values[0] else behind
        texts.append(f"{value:.1%}   {behind}{'   tied' if is_tied else ''}")
    if len(rest):  # as one row, which must not squeeze the rows that matter
        ax.set_xlim(ax.get_xlim())
        marks = np.where(rest.tied_with_best, TIED, BEHIND)
        ax.scatter(rest[column], [len(shown)] * len(rest), s=60, c=marks, marker="|")
        names.append(f"{len(rest)} more")
        span = f"{rest[column].max():.1%} to {rest[column].min():.1%}"
        texts.append(f"{span}, {rest.tied_with_best.sum()} tied")
        colours.append(BEHIND)
    right = ax.secondary_yaxis("right")
    for side, labels in ((ax, names), (right, texts)):
        side.set_yticks(range(len(names)), labels, fontsize=9)
        side.tick_params(axis="y", length=0)
        side.spines[:].set_visible(False)
        for label, colour in zip(side.get_yticklabels(), colours, strict=True):
            weight = "bold" if colour == BEST else "normal"
            label.set(color=INK if colour == BEHIND else colour, weight=weight, parse_math=False)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.xaxis.set_major_formatter(lambda value, _: f"{100 * value:g}%")
    ax.locator_params(axis="x", nbins=6, steps=[1, 2, 5, 10])
    ax.tick_params(axis="x", labelsize=9, color=BEHIND)
    ax.grid(axis="x", color="#e6e9ec")
    ax.set_axisbelow(True)


def _caption(ranked: pd.DataFrame) -> list[str]:
    what = f"{ranked.attrs['title']}, with a thin 90% interval"
    key = f"Estimated {what}. It rests on {listing(ranked.evidence.unique())}."
    if len(ranked) > 1:
        key += (
            " A thick bar is the 90% interval of the distance from the highest, which is given in "
            "points on the right. A model is tied if its bar reaches the dashed line."
        )
    warnings = ranked.attrs["warnings"]
    lines = [f"Warning: {_cut(text)}" for text in warnings[:MOST_WARNINGS]]
    return [
        key,
        *lines,
        *[f"And {len(warnings) - len(lines)} more."] * (len(warnings) > len(lines)),
    ]


def _write_around(ax: Axes, title: str, caption: list[str]) -> None:
    """Both start where the names do, and are as wide as the axes and their labels together."""
    inches = ax.figure.dpi_scale_trans
    names = ax.yaxis.get_tightbbox()
    assert names
    letters = max(30, int(LETTERS_PER_INCH * ax.bbox.width / ax.figure.dpi))
    shift = ScaledTranslation((names.x0 - ax.bbox.x0) / ax.figure.dpi, 0, inches)
    above = textwrap.fill(title, int(letters * 0.85))
    below = "\n".join(textwrap.fill(line, int(letters * 1.1)) for line in caption)
    for text in (
        ax.set_title(above, loc="left", fontsize=10, weight="bold", color=INK, pad=10),
        ax.set_xlabel(below, loc="left", fontsize=8.5, color=INK, labelpad=8),
    ):
        text.set(transform=text.get_transform() + shift, parse_math=False)


def _shortened(names: list[str]) -> list[str]:
    """A long name loses most of the start that all have in common, and then its middle."""
    start = len(commonprefix(names)) - 12  # noqa: RUF071
    half = LONGEST_NAME // 2
    if names[1:] and start > 1 and max(map(len, names)) > LONGEST_NAME:
        names = [f"…{name[start:]}" for name in names]
    names = [" ".join(name.split()) for name in names]
    return [n if len(n) <= LONGEST_NAME else f"{n[: half - 1]}…{n[-half:]}" for n in names]


def _cut(warning: str) -> str:
    return textwrap.shorten(warning, LONGEST_WARNING, placeholder=" …")
