"""The table that `evaluate` returns and `pgdl rank` prints."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from pgdl.ranking.row import Row


def tabulate(rows: dict[Any, Row], texts: list[str], repeats: int) -> pd.DataFrame:
    """The table, with the best model by the first measure on top."""
    first = texts[0]
    names = sorted(
        rows,
        key=lambda n: (rows[n].goes_last(), np.nan_to_num(rows[n].mean(first), nan=np.inf)),
    )
    ranked = [rows[name] for name in names]
    columns: dict[str, list[Any]] = {text: [row.mean(text) for row in ranked] for text in texts}
    columns["train_accuracy"] = [row.accuracy for row in ranked]
    if repeats > 1:
        for text in texts:
            columns[f"{text}_sd"] = [
                pd.Series(row.values[text], dtype=float).std() for row in ranked
            ]
        runs = [row.values[first] for row in ranked]
        columns["tied_with"] = [
            name if _is_tied(a, b) else ""
            for a, b, name in zip(runs, runs[1:], names[1:], strict=False)
        ] + [""]
    if any(row.notes for row in ranked):
        columns["note"] = [row.text() for row in ranked]
    return pd.DataFrame(columns, pd.Index(names, name="model", tupleize_cols=False))


def _is_tied(first: list[float], second: list[float]) -> bool:
    """Whether a paired t-test over the seeds fails to tell two models apart, at 5%."""
    from scipy.stats import ttest_rel

    if len(first) != len(second) or len(first) < 2:
        return False
    with warnings.catch_warnings(action="ignore"):  # of differences that never vary
        return first == second or bool(ttest_rel(first, second).pvalue >= 0.05)
