"""Judge `pgdl.estimate` and its intervals, from each kind of evidence, against rivals.

Each set's results are kept as they arrive, so a stopped run goes on. Remove them after an edit.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from mixed import MIXED, Problem, problem
from sets import SETS, scores, trained
from sklearn.model_selection import StratifiedKFold, cross_val_score

import pgdl
from pgdl.contract.files import replacing

DRAWS = 200
HELD_OUT = [name for name, each in (MIXED | SETS).items() if each.held_out]
DEVELOPMENT = [name for name in MIXED | SETS if name not in HELD_OUT]


def problem_of(name: str, home: Path) -> Problem:
    if name in MIXED:
        return problem(name, home)
    data, models = trained(name, home)
    with torch.no_grad():
        batches = data.x_test.split(500)
        predictions = [torch.cat([scores(m, x).argmax(1) for x in batches]) for m in models]
    hits = (torch.stack(predictions) == data.y_test).cpu().numpy()
    x, y, *test = (tensor.cpu().numpy() for tensor in data)
    return Problem(dict(enumerate(models)), x, y, hits, {}, *test)


def judged(name: str, home: Path) -> pd.DataFrame:
    """A row for each model and method, with its estimate, its interval and the truth."""
    models, x, y, hits, preprocess, *_ = problem_of(name, home)
    truth = pd.Series(hits.mean(axis=1), list(models))
    objects = {key: model for key, model in models.items() if hasattr(model, "get_params")}
    tables = {}
    for method, cv in {"synthetic": False, **({"as given": 5} if objects else {})}.items():
        tables[method] = pgdl.estimate(models, (x, y), preprocess=preprocess or None, cv=cv)
    first, column = tables["synthetic"], "estimated_accuracy"
    tables["training accuracy"] = first[["train_accuracy"]].set_axis([column], axis=1)
    if objects:
        folds = StratifiedKFold(5, shuffle=True, random_state=1)
        plain = {k: cross_val_score(m, x, y, cv=folds).mean() for k, m in objects.items()}
        tables["plain 5-fold"] = pd.DataFrame({column: plain})
        tables["objects"] = tables["as given"].loc[list(objects)]
    rng = np.random.RandomState(0)
    for size in (50, 100, 300):
        draws = (hits[:, rng.randint(hits.shape[1], size=size)].mean(axis=1) for _ in range(DRAWS))
        frames = (
            pd.DataFrame({column: each, "draw": n}, truth.index) for n, each in enumerate(draws)
        )
        tables[f"{size} validation labels"] = pd.concat(frames)
    rows = pd.concat(tables, names=["method", "model"]).reset_index().fillna({"draw": 0})
    return rows.assign(set=name, truth=truth[rows.model].to_numpy())


def kept(name: str, home: Path) -> pd.DataFrame:
    path = home / "estimates" / f"{name}.pickle"
    if not path.exists():
        with replacing(path) as scratch:
            judged(name, home).to_pickle(scratch)
    return pd.read_pickle(path)


def regret_of_pick(rows: pd.DataFrame) -> float:
    """Return the points by which the top pick trails the best model. A tie is broken at random."""
    if rows.estimated_accuracy.notna().mean() < 0.5:
        return np.nan
    is_top = rows.estimated_accuracy == rows.estimated_accuracy.max()
    return float(100 * (rows.truth.max() - rows.truth[is_top].mean()))


def report(rows: pd.DataFrame) -> None:
    estimate = rows.estimated_accuracy
    rows = rows.assign(
        error=100 * (estimate - rows.truth).abs(),
        bias=100 * (estimate - rows.truth),
        coverage=(100.0 * rows.truth.between(rows.low, rows.high)).where(rows.low.notna()),
        width=100 * (rows.high - rows.low),
        estimates=100.0 * estimate.notna(),
    )
    draws = rows.groupby(["method", "set", "draw"], sort=False)[["estimated_accuracy", "truth"]]
    lost = draws.apply(regret_of_pick).groupby(["method", "set"]).mean()
    means = ["error", "bias", "coverage", "width", "estimates"]
    sets = rows.groupby(["method", "set"], sort=False)[means].mean().assign(regret=lost)
    print(
        sets.loc[sets.index.get_level_values(0).isin(["synthetic", "as given"])]
        .round(1)
        .to_string()
    )
    summary = sets.groupby("method", sort=False).agg(
        sets=("regret", "size"),
        regret=("regret", "mean"),
        worst=("regret", "max"),
        error=("error", "mean"),
    )
    print(summary.round(2).to_string())
    own = rows[rows.method.isin(["synthetic", "as given"])].drop_duplicates(
        ["set", "model", "evidence"]
    )
    by_set = own.groupby(["evidence", "set"]).coverage.mean()
    intervals = own.groupby("evidence")[["coverage", "width", "estimates"]].mean()
    print(
        intervals.assign(sets_under_60=(by_set < 60).groupby("evidence").sum()).round(1).to_string()
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", help="[default: the development sets]")
    parser.add_argument("--held-out", action="store_true", help="those instead; only when frozen")
    parser.add_argument("--home", type=Path, default=Path("out/selection"), help="holds data/")
    arguments = parser.parse_args()
    names = arguments.sets or (HELD_OUT if arguments.held_out else DEVELOPMENT)
    with warnings.catch_warnings(action="ignore"):
        table = pd.concat([kept(name, arguments.home) for name in names], ignore_index=True)
    report(table)
