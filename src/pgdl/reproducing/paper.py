"""The scores that Natekar & Sharma (2020) published, and ours beside them."""

from typing import NamedTuple

import pandas as pd

SVHN_TASK = "task2_v1"
WINNING_MEAN = 22.92  # of `winner` over the final tasks, which ranked the contest


class PublishedTable(NamedTuple):
    number: int
    tasks: tuple[str, ...]
    scores: dict[str, tuple[float, ...]]  # by measure, for each task


# By the phase whose archive holds the tasks. Measures with options are the task-specialised forms.
TABLES = {
    "public": PublishedTable(
        1,
        ("task1_v4", SVHN_TASK),
        {
            "dbi": (1.76, 7.98),
            "dbi(layer='third_from_last')": (25.22, 22.19),
            "mixup": (0.00, 22.75),
            "margin": (1.87, 39.95),
            "manifold_mixup": (2.24, 12.11),
            "dbi*mixup": (0.00, 32.05),
            "winner": (0.00, 32.05),
            "augment_margin": (5.73, 44.60),
            "augment_margin(augment='specialised')": (15.66, 48.34),
            "mixup_margin": (1.11, 47.33),
            "spectral_over_margin": (1.54, 5.13),
            "frobenius_over_margin": (2.84, 4.92),
            "sharpness": (1.77, 15.85),
            "augment_performance": (1.54, 6.61),
            "vc_dimension": (0.00, 0.00),
        },
    ),
    # Table 2's first two columns repeat those of Table 1.
    "development": PublishedTable(
        2,
        ("task4", "task5"),
        {
            "winner": (31.79, 15.92),
            "augment_margin": (47.22, 22.82),
            "mixup_margin": (43.22, 34.57),
        },
    ),
    "final": PublishedTable(
        3,
        ("task6", "task7", "task8", "task9"),
        {
            "winner": (43.99, 12.59, 9.24, 25.86),
            "augment_margin": (8.67, 11.97, 1.28, 15.25),
            "mixup_margin": (11.46, 21.98, 1.48, 20.78),
        },
    ),
}


def beside_published(table: PublishedTable, summary: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each measure of a comparison, with our score and the paper's by task."""
    measures = summary.measure.unique()
    ours = summary.pivot(index="measure", columns="task", values="cmi")
    ours = ours.reindex(index=measures, columns=table.tasks)
    published = pd.DataFrame(table.scores, table.tasks).T.reindex(measures)
    if table is TABLES["final"]:
        ours["mean"] = ours.mean(axis=1, skipna=False)
        published["mean"] = published.mean(axis=1)
    columns = {
        f"{task} {side}": scores[task]
        for task in ours
        for side, scores in (("ours", ours), ("paper", published))
    }
    return pd.DataFrame(columns).rename_axis("measure").reset_index()


def beside_svhn(summary: pd.DataFrame) -> pd.DataFrame:
    """Return one task's scores and their intervals, beside Table 1's column for SVHN."""
    table = TABLES["public"]
    published = pd.DataFrame(table.scores, table.tasks).loc[SVHN_TASK]
    names = {"cmi": "miniature", "cmi_low": "low", "cmi_high": "high"}
    ours = summary.set_index("measure")[list(names)].rename(columns=names)
    rows = ours.join(published.rename("paper"), how="inner")[["paper", *names.values()]]
    return (
        rows.sort_values("paper", ascending=False, kind="stable")
        .rename_axis("measure")
        .reset_index()
    )


def rank_correlation(rows: pd.DataFrame) -> float:
    """Return Spearman's correlation over the measures of `beside_svhn`."""
    # The paper has one row for this product, so its two forms must not count twice.
    distinct = rows[rows.measure != "dbi*mixup"]
    return float(distinct.paper.corr(distinct.miniature, method="spearman"))
