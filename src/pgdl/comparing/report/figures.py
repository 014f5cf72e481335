"""The report's plots. Colours are Okabe and Ito's, and a shape or dash always goes with them."""

import io
import textwrap
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator
from matplotlib.transforms import Bbox

from pgdl.comparing.statistics.comparison import WRONG_WAY

_LINE_WIDTH = 32  # characters
_LEGEND_WIDTH = 46  # characters
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#000000")
_MARKERS = "o^sDvP"
_STYLE: Any = {
    "svg.fonttype": "none",
    "pdf.fonttype": 42,  # many journals refuse the default, Type 3
    "svg.hashsalt": "pgdl",
    "text.parse_math": False,  # a user's dollar signs stay text
    "font.size": 9,
    "font.sans-serif": ["Arial", "Helvetica", "Liberation Sans", "DejaVu Sans"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.limits": (-3, 4),
    "legend.frameon": False,
    "legend.handletextpad": 0.2,
    "legend.columnspacing": 0.8,
}
# Each with the facts that are left out of its files, so that a rerun writes the same bytes.
_FORMATS = {"svg": ("Date", "Creator", "Type", "Format"), "pdf": ("CreationDate",), "png": ()}
_MOST_POINTS = 1000  # which are drawn one by one; more make a picture within the figure


def rendered(plot: Callable[..., None], data: Any, size: tuple[float, float]) -> list[bytes]:
    """As SVG, PDF and PNG, on a page that grows to hold every label."""
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a browser draws them with its own fonts
        figure = Figure(figsize=size)
        width, height = size
        # Fixed margins, because a layout pass would take longer than the drawing.
        box = 0.68 / width, 0.45 / height, 1 - 0.8 / width, 1 - 0.8 / height
        plot(figure.add_axes(box), *data)
        page = Bbox.union([figure.bbox_inches, figure.get_tightbbox().padded(0.05)])
        files = [io.BytesIO() for _ in _FORMATS]
        for file, (kind, blank) in zip(files, _FORMATS.items(), strict=True):
            figure.savefig(
                file, format=kind, dpi=200, bbox_inches=page, metadata=dict.fromkeys(blank)
            )
    return [file.getvalue() for file in files]


def leaderboard(ax: Axes, rows: pd.DataFrame, chance: float, chance_of_best: float) -> None:
    places = np.arange(len(rows))
    marks = np.where(rows.note == WRONG_WAY, " (reversed)", "")
    names = [name + mark for name, mark in zip(rows.measure, marks, strict=True)]
    key = "kendall" if np.isnan(chance) else "cmi"
    ax.hlines(places, rows[f"{key}_low"], rows[f"{key}_high"], color="#7fb2d4", zorder=1)
    ax.scatter(rows[key], places, s=14, color=_COLOURS[0])
    line: Any = {"color": _COLOURS[1], "linewidth": 1}
    if key == "cmi":
        ax.axvline(chance, linestyle="--", label="chance", **line)
    else:
        ax.axvline(-chance_of_best, linestyle=":", **line)
    ax.axvline(chance_of_best, linestyle=":", label="chance of the best", **line)
    _legend(ax)
    ax.set(yticks=places, yticklabels=names, ylim=(len(rows) - 0.5, -0.5))
    ax.set_xlabel("Kendall's tau" if np.isnan(chance) else "score")
    box = ax.get_position()
    left = min(0.05 + 0.013 * max(map(len, names)), 0.5)
    ax.set_position((left, box.y0, box.x1 - left, box.height))


def against_gap(
    ax: Axes, gaps: np.ndarray, values: np.ndarray, settings: list[str], measure: str, hparam: str
) -> None:
    _scatter(ax, gaps, values, settings)
    measure = _wrapped(measure)
    if values.min() > 0 and values.max() > 100 * values.min():
        _log_axis(ax, "y")
    else:
        ax.locator_params(nbins=4)
    ax.set(xlabel=f"gap (marks: {hparam})" if ax.get_legend() else "gap", ylabel=measure)


def against_cost(ax: Axes, rows: pd.DataFrame, chance: float, names_all: bool) -> None:
    """Plot score against seconds. Name every measure, or those that beat every cheaper one."""
    cost = np.maximum(rows.seconds, 1e-3)
    ax.vlines(cost, rows.cmi_low, rows.cmi_high, color="#c8d7e3", zorder=1)
    ax.scatter(cost, rows.cmi, s=14, color=_COLOURS[0])
    ax.axhline(chance, color=_COLOURS[1], linestyle="--", linewidth=1, label="chance")
    _log_axis(ax, "x")
    if cost.max() < 100 * cost.min():  # or there might be a single tick
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    ax.set(xlabel="seconds for one model", ylabel="score")
    _legend(ax)
    named = []
    best = -np.inf
    step = 0.06 * rows.cmi_high.max()
    for seconds, score, name in sorted(zip(cost, rows.cmi, rows.measure, strict=True)):
        if names_all or score > max(best + step, chance):
            named.append((best := score, seconds, name))
    _name_beside(ax, sorted(named))


def against_published(ax: Axes, rows: pd.DataFrame, correlation: float) -> None:
    """Plot each measure's score on the miniature against the paper's score for SVHN."""
    top = 1.05 * max(rows.paper.max(), rows.high.max())
    ax.plot(
        [0, top], [0, top], color=_COLOURS[1], linestyle="--", linewidth=1, label="equal scores"
    )
    ax.vlines(rows.paper, rows.low, rows.high, color="#a9c7de", zorder=1, label="90% interval")
    ax.scatter(rows.paper, rows.miniature, s=16, color=_COLOURS[0], zorder=3)
    ax.set(
        xlabel=f"published score on SVHN (Spearman's rank correlation {correlation:.2f})",
        ylabel="score on the miniature, house_numbers",
        xlim=(-1, top),
        ylim=(-1, top),
    )
    _legend(ax)
    _name_beside(ax, sorted(zip(rows.miniature, rows.paper, rows.measure, strict=True)))


def _name_beside(ax: Axes, points: list[tuple[float, float, str]]) -> None:
    """In a column at the right, each name as near its point's height as the others allow."""
    box = ax.get_position()
    low, high = ax.get_ylim()
    line = 0.055
    room = min(0.04 + 0.0105 * max((len(name) for _, _, name in points), default=0), 0.4)
    ax.set_position((box.x0, box.y0, box.width - room, box.height))
    height = -line
    for place, (y, x, name) in enumerate(points):
        height = min(max((y - low) / (high - low), height + line), 1 - line * (len(points) - place))
        leader = {"arrowstyle": "-", "color": "#888", "linewidth": 0.5, "relpos": (0, 0.5)}
        ax.annotate(
            name, (x, y), (1.04, height), textcoords="axes fraction", va="center", arrowprops=leader
        )


def margin_distributions(ax: Axes, margins: dict[str, np.ndarray]) -> None:
    low, high = np.percentile(np.concatenate(list(margins.values())), [0.5, 99.5])
    bins = np.linspace(low, high, 30)
    for (name, values), colour, dash in zip(margins.items(), _COLOURS, ("-", "--"), strict=False):
        ax.stairs(
            np.histogram(values, bins)[0],
            bins,
            color=colour,
            linestyle=dash,
            linewidth=1.5,
            label=name,
        )
    ax.locator_params(nbins=4)
    ax.set(xlabel="normalised margin", ylabel="examples")
    _legend(ax)


def representations(ax: Axes, points: np.ndarray, labels: np.ndarray) -> None:
    x, y = np.transpose(points)[[0, -1]]
    _scatter(ax, x, y, list(map(str, labels)), size=10)
    ax.set(xticks=[], yticks=[], xlabel="first component", ylabel="second component")


def _scatter(ax: Axes, x: Any, y: Any, groups: list[str], size: float = 18) -> None:
    style: Any = {"alpha": 0.8, "linewidths": 0, "rasterized": len(x) > _MOST_POINTS}
    size /= 6 if len(x) > _MOST_POINTS else 1
    names = sorted(set(groups), key=lambda name: (len(name), name))
    if len(names) > len(_COLOURS):  # too many to tell apart
        ax.scatter(x, y, s=size, color=_COLOURS[0], **style)
        return
    for name, colour, marker in zip(names, _COLOURS, _MARKERS, strict=False):
        rows = np.equal(groups, name)
        ax.scatter(x[rows], y[rows], size, colour, marker=marker, label="level", **style)
    _legend(ax, list(map(_wrapped, names)))


def _log_axis(ax: Axes, which: str) -> None:
    ax.set(**{f"{which}scale": "log"})
    getattr(ax, f"{which}axis").set_major_formatter("{x:g}")
    ax.minorticks_off()


def _legend(ax: Axes, names: list[str] | None = None) -> None:
    handles, labels = ax.get_legend_handles_labels()
    columns = max(1, _LEGEND_WIDTH // (max(map(len, names)) + 5)) if names else len(labels)
    place: Any = {"loc": "lower right", "bbox_to_anchor": (1, 1), "borderaxespad": 0}
    legend = ax.legend(handles, labels, ncols=columns, handlelength=1.4, **place)
    # Set afterwards, since matplotlib hides a label that starts with an underscore.
    for text, name in zip(legend.get_texts(), names or labels, strict=True):
        text.set_text(name)
    box = ax.get_position()
    more_rows = (len(labels) - 1) // columns
    ax.set_position((box.x0, box.y0, box.width, box.height - 0.068 * more_rows))


def _wrapped(name: str) -> str:
    """Break a long name at its spaces alone. The page grows to hold what is left."""
    return textwrap.fill(name, _LINE_WIDTH, break_long_words=False, break_on_hyphens=False)


def samples(ax: Axes, pictures: np.ndarray) -> None:
    """A row of a generator's samples, over a row of their nearest training images."""
    sheet = np.vstack([np.hstack(row) for row in pictures])
    ax.set_position((0, 0, 1, 1))
    ax.imshow(sheet[..., [0, 0, 0] if sheet.shape[-1] < 3 else [0, 1, 2]], interpolation="none")
    ax.set_axis_off()
