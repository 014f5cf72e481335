"""The scores as a LaTeX table of measures by tasks, which needs no package."""

import unicodedata

import numpy as np
import pandas as pd

from pgdl.comparing.statistics.comparison import Comparison

_ESCAPES = {
    **{mark: "\\" + mark for mark in "&%$#_{}"},
    **{"\\": r"$\backslash$", "~": r"$\sim$", "^": r"\^{}", '"': "''"},
    **{mark: f"${mark}$" for mark in "<>|"},
    "\N{DOUBLE VERTICAL LINE}": r"$\|$",
}
_BACKWARDS = r"^{\dagger}"
_MISLEADS = r"$^{\ddagger}$"


def table_of(comparison: Comparison) -> str:
    """A task with no grid shows Kendall's tau. The best of each column is bold."""
    columns = {}
    taus = []
    scores = []
    for study in comparison.studies:
        rows = comparison.summary[comparison.summary.task == study.task].set_index("measure")
        key, form = ("cmi", ".1f") if study.grid else ("kendall", ".2f")
        title = escaped(study.task) + ("" if study.grid else r" ($\tau$)")
        cells = _cells(rows[key], rows[f"{key}_sd"], (rows.kendall < 0) & (key == "cmi"), form)
        columns[title] = _spanned(cells, rows, key, form), _cell(rows.chance.iloc[0], form)
        for name in (name for task, name in comparison.reversals if task == study.task):
            columns[title][0][name] += _MISLEADS
        within = comparison.within.get(study.task) if len(comparison.studies) == 1 else None
        for group, own in within.summary.groupby("task", sort=False) if within else ():
            own = own.set_index("measure")
            cells = _cells(own.kendall, own.kendall_sd, own.kendall.isna(), ".2f")
            columns[f"{escaped(group)} ($\\tau$)"] = (
                _spanned(cells, own, "kendall", ".2f"),
                "--",
            )
        taus.append(rows.kendall)
        scores.append(rows.cmi)
    if len(scores) > 1 and all(study.grid for study in comparison.studies):
        means, tau = (
            pd.concat(by_task, axis=1).mean(axis=1, skipna=False) for by_task in (scores, taus)
        )
        whole = (b.chance for b in comparison.boards if len(b.tasks) == len(comparison.studies))
        cells = _cells(means, means * np.nan, tau < 0, ".1f")
        columns[r"\textit{mean}"] = cells, _cell(next(whole, np.nan), ".1f")
    order = dict.fromkeys(name for board in comparison.boards for name in board.rows.measure)
    body = [
        [escaped(name), *(cells.get(name, "--") for cells, _ in columns.values())] for name in order
    ]
    parts = [[["measure", *columns]], body]
    if any(study.grid for study in comparison.studies):
        parts.append([[r"\textit{chance}", *(chance for _, chance in columns.values())]])
    # The braces keep a name that starts with [ or * from being read as part of the line break.
    lines = ["".join("{}" + " & ".join(row) + " \\\\\n" for row in part) for part in parts]
    ruled = "\\hline\n".join(["", *lines, ""])
    for mark, legend in (
        (_BACKWARDS, f"${_BACKWARDS}$ranks backwards"),
        (_MISLEADS, f"{_MISLEADS}has the other sign within groups"),
    ):
        if any(mark in cell for row in body for cell in row[1:]):
            ruled += f"\\multicolumn{{{len(columns) + 1}}}{{l}}{{{legend}}} \\\\\n"
    return f"\\begin{{tabular}}{{l{'r' * len(columns)}}}\n{ruled}\\end{{tabular}}\n"


def escaped(text: str) -> str:
    return "".join(map(_character, unicodedata.normalize("NFKC", " ".join(text.split()))))


def _character(character: str) -> str:
    if character in _ESCAPES or (character.isascii() and character.isprintable()):
        return _ESCAPES.get(character, character)
    name = unicodedata.name(character, "")
    if "\N{GREEK SMALL LETTER ALPHA}" <= character <= "\N{GREEK SMALL LETTER OMEGA}":
        return (
            "$\\"
            + name.split()[-1].lower().replace("lamda", "lambda").replace("omicron", "mathit{o}")
            + "$"
        )
    # LaTeX's default fonts have the Western European letters, and stop at any other.
    is_western = "À" <= character <= "ÿ" and not name.endswith(("ETH", "THORN"))
    return character if is_western else f"U+{ord(character):04X}"


def _cells(
    values: pd.Series, spreads: pd.Series, is_backwards: pd.Series, form: str
) -> dict[str, str]:
    """The score is nearly blind to sign, so one that ranks backwards is marked, and never best."""
    best = values[~is_backwards].max()
    return {
        name: _cell(value, form, spreads[name], value == best, is_backwards[name])
        for name, value in values.items()
    }


def _spanned(cells: dict[str, str], rows: pd.DataFrame, key: str, form: str) -> dict[str, str]:
    """Each with its 90% interval."""
    spans = zip(rows.index, rows[f"{key}_low"], rows[f"{key}_high"], strict=True)
    intervals = {
        name: rf" {{\scriptsize $[{low:{form}}, {high:{form}}]$}}" if low <= high else ""
        for name, low, high in spans
    }
    return {name: cells[name] + interval for name, interval in intervals.items()}


def _cell(
    value: float,
    form: str,
    spread: float = np.nan,
    is_best: bool = False,
    is_backwards: bool = False,
) -> str:
    if np.isnan(value):
        return "--"
    text = format(value, form)
    text = text + _BACKWARDS if is_backwards else f"\\mathbf{{{text}}}" if is_best else text
    return f"${text}$" if np.isnan(spread) else f"${text} \\pm {spread:{form}}$"
