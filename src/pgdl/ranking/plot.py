"""A picture of the estimates."""

from pathlib import Path

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from pgdl.contract.files import replacing
from pgdl.ranking.verdict import BALANCED, PLAIN

MOST_MODELS, LONGEST_NAME = 60, 40


def write_plot(path: Path, table: pd.DataFrame, balanced: bool) -> None:
    measured = table.dropna(subset=PLAIN)
    shown = measured.head(MOST_MODELS)
    places, names = np.arange(len(shown)), [str(name)[-LONGEST_NAME:] for name in shown.index]
    with mpl.rc_context({"text.parse_math": False, "font.size": 9}):
        figure = Figure(figsize=(7.5, 1.3 + 0.24 * len(shown)), dpi=130, layout="constrained")
        ax = figure.add_subplot()
        ax.hlines(places, shown.low, shown.high, "#9cc3de", linewidth=4, label="90% interval")
        ax.plot(shown[PLAIN], places, "o", color="#005a8f", label="estimated test accuracy")
        if balanced:
            ax.plot(shown[BALANCED], places, "s", color="#009E73", label="balanced")
        ax.plot(shown.train_accuracy, places, "x", color="#D55E00", label="training accuracy")
        ax.set_yticks(places, names)
        ax.set_ylim(len(shown) - 0.4, -0.6)
        ax.xaxis.set_major_formatter(PercentFormatter(1))
        ax.grid(axis="x", color="#e6e9ec")
        ax.set_axisbelow(True)
        ax.spines[["top", "right"]].set_visible(False)
        if len(measured) > len(shown):
            ax.set_xlabel(f"the best {len(shown)} of {len(measured)} models")
        figure.legend(loc="outside upper center", ncols=4, frameon=False)
        with replacing(path) as scratch:
            figure.savefig(scratch, format=path.suffix[1:].lower())
