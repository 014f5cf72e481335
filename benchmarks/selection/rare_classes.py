"""Judge every interval of an audit's page on simulated pools with 2% and 10% positives.

Each audit asks for 100 labels in two batches, and the truth is the value on all 10,000 rows.
"""

import argparse
import itertools

import numpy as np
import pandas as pd
from sklearn.metrics import precision_recall_fscore_support

import pgdl
from pgdl.metrics import NAMES, Metric

SIZE = 10_000
KINDS = ("shared risk", "shared hard cases", "one model", "independent")


def pool(kind: str, rate: float, rng: np.random.Generator) -> tuple[np.ndarray, pd.DataFrame]:
    y = 1 * (rng.random(SIZE) < rate)
    if kind == "shared risk":
        risk = rng.normal(size=SIZE) + 2.2 * y + 0.7 * (rate > 0.05)
        settings = (0.3, 2.3), (0.7, 2.6), (0.4, 2.1)
        models = [risk + rng.normal(0, noise, SIZE) > threshold for noise, threshold in settings]
    else:
        difficulty = rng.random(SIZE)
        # Each model's recall, and its false alarms for each positive.
        settings = {
            "shared hard cases": [(0.72, 0.05), (0.5, 0.3), (0.68, 0.25)],
            "one model": [(0.85, 0.2)],
            "independent": [(0.95, 0.03), (0.9, 0.1), (0.7, 0.05), (0.8, 0.3), (0.97, 0.5)],
        }[kind]
        models = []
        for recall, alarms in settings:
            own = rng.random(SIZE) if kind == "independent" else rng.normal(difficulty, 0.1)
            models.append(np.where(y, own < recall, rng.random(SIZE) < alarms * rate))
    return y, pd.DataFrame(1 * np.transpose(models)).add_prefix("model ")


def judged(kind: str, rate: float, metric: str, seed: int) -> dict[str, float]:
    y, predictions = pool(kind, rate, np.random.default_rng(seed))
    positive = None if "accuracy" in metric else 1
    audit = pgdl.Audit.from_predictions(predictions, metric=metric, positive=positive, seed=seed)
    for _ in range(2):
        rows = audit.ask(50)
        audit.tell(rows, y[rows])
    pick = audit.table().index[0]
    precision, recall, f1, _ = precision_recall_fscore_support(
        y, predictions[pick], zero_division=0
    )
    truths = {
        Metric("accuracy"): np.mean(y == predictions[pick]),
        Metric("f1", 1): f1[1],
        **{Metric("precision", label): precision[label] for label in (0, 1)},
        **{Metric("recall", label): recall[label] for label in (0, 1)},
    }
    if metric == "balanced_accuracy":  # whose interval is shown only then
        truths[Metric(metric)] = recall.mean()
    evidence = audit._labelling.findings().evidence
    line = {}
    for shown, truth in truths.items():
        value, low, high = (
            own[list(predictions).index(pick)] for own in evidence.estimates(shown)[:3]
        )
        if not np.isnan(value):
            name = f"{shown.name[:9]} {'' if shown.positive is None else shown.positive}"
            line[name] = 100.0 * (low - 1e-9 <= truth <= high + 1e-9)
        if shown == Metric(metric, positive):
            line["error"] = 100 * abs(value - truth)
    return line


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--metrics", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--seeds", type=int, default=40)
    arguments = parser.parse_args()
    cases = list(itertools.product(KINDS, (0.02, 0.1), arguments.metrics, range(arguments.seeds)))
    index = pd.MultiIndex.from_tuples(cases, names=["kind", "positives", "chosen by", "seed"])
    lines = pd.DataFrame(itertools.starmap(judged, cases), index)
    print("The coverage of each interval in percent, and the chosen metric's error in points.")
    print(lines.groupby(["chosen by", "positives"]).mean().round(1).to_string())
    print(lines.groupby("chosen by").mean().round(2).to_string())
