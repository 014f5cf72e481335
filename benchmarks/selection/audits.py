"""Judge the audit's statistics on other people's predictions, against three plain rivals.

SOURCE is the folder resources/datasets of a clone of RobustML-Lab/model-selector. Each draw takes
up to 20 of a set's models and 2,000 of its rows, and the truth is the value on all those rows.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn import metrics as scores

from pgdl.audit import design
from pgdl.audit.decision import decide
from pgdl.audit.evidence import Answers, Evidence
from pgdl.audit.surrogate import Votes
from pgdl.metrics import Metric

DEVELOPMENT = ["glue/sst2", "glue/qnli", "pacs", "domain_drift", "emotion_detection"]
SIZES, BATCH, RANDOM_DRAWS = (50, 100, 200), 25, 20
CASES = "as given", "one model", "shared errors", "rare class"


def truths(predictions: np.ndarray, y: np.ndarray, metric: Metric) -> np.ndarray:
    if metric.name == "accuracy":
        return (predictions == y).mean(axis=1)
    classes = np.unique(y) if metric.name == "balanced_accuracy" else None
    labels = classes if metric.positive is None else [metric.positive]
    score = getattr(scores, metric.name.replace("balanced_accuracy", "recall") + "_score")
    return np.array(
        [score(y, g, labels=labels, average="macro", zero_division=0) for g in predictions]
    )


def pool(folder: Path, case: str, rng: np.random.RandomState) -> tuple[np.ndarray, np.ndarray]:
    both = np.c_[np.load(folder / "oracle.npy"), np.load(folder / "predictions.npy")]
    y, *predictions = np.unique(both, return_inverse=True)[1].reshape(both.shape).T
    rows = rng.permutation(len(y))
    if case == "rare class":  # class 0 is thinned to a twentieth
        others = rows[y[rows] != 0][:1900]
        rows = np.r_[others, rows[y[rows] == 0][: len(others) // 19]]
    predictions = np.array(predictions)[
        rng.permutation(len(predictions))[: 1 if case == "one model" else 20]
    ]
    predictions, y = predictions[:, rows[:2000]], y[rows[:2000]]
    if case == "shared errors":
        y = np.where(rng.rand(len(y)) < 0.12, (y + 1) % (y.max() + 1), y)
    return predictions, y


def audited(
    predictions: np.ndarray, y: np.ndarray, metric: Metric, seed: int
) -> Iterator[dict[str, Any]]:
    truth, rng = truths(predictions, y, metric), np.random.RandomState(seed)
    votes = Votes(predictions, 1 + max(y.max(), predictions.max()))
    rows, odds, has_stopped = np.zeros(0, int), np.zeros(0), False
    while True:
        answers = Answers(rows, y[rows], design.weights(odds, len(y)))
        evidence = Evidence(votes, answers, len(y), len(y), seed)
        reading = evidence.estimates(metric)
        if len(rows):
            decision = decide(reading, len(rows), len(y) - len(rows))
            pick, regret = decision.pick, truth.max() - truth[decision.pick]
            if decision.is_settled and not has_stopped:
                has_stopped = True
                yield {"method": "stopped", "labels": 0, "over_a_point": 1.0 * (regret > 0.01)}
        if len(rows) in SIZES and not np.isnan(reading.values).all():
            holds = (reading.low - 1e-9 <= truth) & (truth <= reading.high + 1e-9)
            found = {"regret": regret, "error": abs(reading.values - truth)[pick]}
            found |= {
                "coverage": holds[~np.isnan(reading.values)].mean(),
                "of_pick": 1.0 * holds[pick],
            }
            yield {
                "method": "audit",
                "labels": len(rows),
                "width": (reading.high - reading.low)[pick],
                **found,
            }
        if len(rows) >= min(SIZES[-1], len(y)):
            # A pool that is labelled whole counts for the rivals too.
            for size in (size for size in SIZES if size > len(y)):
                yield {
                    "method": "audit",
                    "labels": size,
                    "regret": regret,
                    "error": abs(reading.values - truth)[pick],
                }
            return
        left = np.setdiff1d(np.arange(len(y)), rows)
        places, new = design.drawn(design.acquisition_scores(evidence, reading)[left], BATCH, rng)
        rows, odds = np.r_[rows, left[places]], np.r_[odds, new]


def rivals(
    predictions: np.ndarray, y: np.ndarray, metric: Metric, seed: int
) -> Iterator[dict[str, Any]]:
    truth, rng = truths(predictions, y, metric), np.random.RandomState(seed)
    disputed, is_plain = np.flatnonzero(np.ptp(predictions, axis=0)), metric.name == "accuracy"
    for size in (*SIZES, 250, 300, 600):
        for method, among in {"random": np.arange(len(y)), "disputed": disputed}.items():
            for _ in range(RANDOM_DRAWS if is_plain and len(among) else method == "random"):
                rows = rng.permutation(among)[:size]
                found = truths(predictions[:, rows], y[rows], metric)
                pick = found.argmax()
                errors = {"regret": truth.max() - truth[pick], "error": abs(found - truth)[pick]}
                yield {"method": method, "labels": size, **errors}
        if is_plain and size in SIZES:
            yield {
                "method": "ppi",
                "labels": size,
                **by_ppi(predictions, y, truth, rng.permutation(len(y)), size),
            }


def by_ppi(
    predictions: np.ndarray, y: np.ndarray, truth: np.ndarray, order: np.ndarray, size: int
) -> Any:
    """`ppi-python`, with the share of the models that agree as its prediction of a hit."""
    import ppi_py

    rows, rest = order[:size], order[size:] if size < len(y) else order
    agreement = np.array([(predictions == each).mean(axis=0) for each in predictions])
    agreement += 1e-9 * np.arange(len(y))  # it cannot take a constant
    hits = 1.0 * (predictions == y)
    found = np.ravel(
        [
            ppi_py.ppi_mean_pointestimate(h[rows], a[rows], a[rest])
            for h, a in zip(hits, agreement, strict=True)
        ]
    )
    pick = found.argmax()
    return {"regret": truth.max() - truth[pick], "error": abs(found - truth)[pick]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("--held-out", action="store_true", help="the sets kept out of development")
    parser.add_argument("--draws", type=int, default=30)
    parser.add_argument("--metric", default="accuracy")
    parser.add_argument("--positive", type=int)
    parser.add_argument("--case", choices=CASES, default=CASES[0])
    parser.add_argument("--alone", action="store_true", help="without the rivals")
    given = parser.parse_args()
    names = sorted(
        str(p.parent.relative_to(given.source)) for p in given.source.rglob("predictions.npy")
    )
    metric, found = Metric(given.metric, given.positive), []
    for name in (name for name in names if (name in DEVELOPMENT) != given.held_out):
        for seed in range(given.draws):
            problem = (
                *pool(given.source / name, given.case, np.random.RandomState(seed)),
                metric,
                seed,
            )
            lines = [*audited(*problem), *(() if given.alone else rivals(*problem))]
            found += [{"set": name, **line} for line in lines]
    by_set = 100 * pd.DataFrame(found).groupby(["method", "labels", "set"]).mean()
    table = by_set.groupby(["method", "labels"]).mean()
    table["least_coverage"] = by_set.coverage.groupby(["method", "labels"]).min()
    print(table.round(2).to_string(na_rep=""))


if __name__ == "__main__":
    main()
