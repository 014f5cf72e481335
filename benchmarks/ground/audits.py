"""Judge `pgdl.Audit` against random labels and prediction-powered inference (`ppi-python`).

Each draw parts a set's held-out examples into a pool and a test set. The models' guesses are kept,
so after a change to the belief a run is quick. Remove `audits/` after a change to anything else.
"""

import argparse
import copy
import pickle
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import ppi_py
from estimates import DEVELOPMENT, SEALED, problem_of
from mixed import MIXED
from scipy import stats

import pgdl
from pgdl.contract.files import replacing
from pgdl.ranking.inquiry import Inquiry
from pgdl.ranking.questions import Questions
from pgdl.ranking.verdict import PLAIN, table_of

SEALED = [*SEALED, *(name for name in MIXED if MIXED[name].sealed == "unlabelled")]
CASES = "as given", "one model", "shared errors", "shifted"
SIZES, BATCH, SHARED = (0, 25, 50, 100, 200, 300), 25, 0.12


def outputs(name: str, home: Path) -> tuple[dict[str, Any], Any, np.ndarray]:
    """The rows by stand-ins and as given, all the held-out examples as a pool, and their labels."""
    path = home / "audits" / f"{name}.pickle"
    if not path.exists():
        models, x, y, _, preprocess, x_test, y_test = problem_of(name, home)
        has_objects = any(hasattr(model, "get_params") for model in models.values())
        audits = {
            method: pgdl.Audit(
                models, (x, y), unlabelled=x_test, preprocess=preprocess or None, cv=cv
            )
            for method, cv in {
                "as given": 5,
                **({"stand-ins": False} if has_objects else {}),
            }.items()
        }
        new = audits["as given"]._new
        new.source, labels = None, pd.Index(new.classes).get_indexer(y_test)
        with replacing(path) as scratch:
            scratch.write_bytes(
                pickle.dumps(({k: a._rows for k, a in audits.items()}, new, labels))
            )
    return pickle.loads(path.read_bytes())


def drawn(case: str, rows: Any, new: Any, y: np.ndarray, seed: int) -> tuple[Any, ...]:
    """The rows, the pool and all the labels of one draw, and each model's test accuracy."""
    rng, classes = np.random.RandomState(seed), len(new.classes)
    if case == "one model":
        rows = dict([list(rows.items())[seed % len(rows)]])
    guesses = np.array([row.guesses for row in rows.values()])
    if case == "shared errors":  # which no model could foresee
        y = np.where(rng.rand(len(y)) < SHARED, (y + rng.randint(1, classes, len(y))) % classes, y)
    kept = (y >= 0) * 1.0
    if case == "shifted":  # half of the classes, and the easy examples, become rarer
        kept *= np.where(rng.permutation(classes)[y] < classes / 2, 0.4, 1)
        kept *= np.where((guesses == y).mean(axis=0) > 0.75, 0.5, 1)
    places = rng.permutation(np.flatnonzero((rng.rand(len(y)) < kept)[new.positions]))
    own, test = np.sort(places[::2]), new.positions[places[1::2]]
    pool = copy.copy(new)
    pool.positions = new.positions[own]
    pool.is_used = np.isin(np.arange(len(y)), pool.positions)
    pool.opinion = new.opinion._replace(chances=new.opinion.chances[own])
    return rows, pool, y, pd.Series((guesses[:, test] == y[test]).mean(axis=1), list(rows))


def tables(rows: Any, pool: Any, y: np.ndarray, seed: int, is_full: bool) -> Iterator[Any]:
    """A method, its number of labels, and its table."""
    audit, told = Inquiry(rows, pool, Questions(pool, None), False, seed), 0
    hits = np.array([row.guesses == y for row in rows.values()], float)[:, pool.positions]
    expected = audit._beliefs[0]._own  # the rival gets the audit's own first belief
    order = np.random.RandomState(seed).permutation(hits.shape[1])
    yield "training set", 0, table_of(rows, False)
    for size in (size for size in SIZES if size < 0.9 * len(order)):
        for _ in range(told, size, BATCH):
            asked = audit.ask(BATCH)
            audit.tell(asked, np.array(pool.classes)[y[asked]])
        told, chosen, rest = size, order[:size], order[size:]
        yield "audit", size, audit.table()
        if size:
            right = hits[:, chosen].sum(axis=1)
            jeffreys = stats.beta.ppf([[0.05], [0.95]], right + 0.5, size - right + 0.5)
            yield "random labels", size, _table(rows, right / size, *jeffreys)
        if size and is_full:
            inputs = zip(hits[:, chosen], expected[:, chosen], expected[:, rest], strict=True)
            ends = np.array([ppi_py.ppi_mean_ci(*each, alpha=0.1) for each in inputs])[..., 0]
            yield "ppi-python", size, _table(rows, ends.mean(axis=1), *ends.T)


def _table(rows: Any, *columns: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(dict(zip((PLAIN, "low", "high"), columns, strict=True)), list(rows))


def judged(name: str, home: Path, draws: int) -> Iterator[dict[str, Any]]:
    by_method, new, labels = outputs(name, home)
    runs = [(case, by_method["as given"]) for case in CASES]
    runs += [("stand-ins", by_method.get("stand-ins", by_method["as given"]))]
    for case, given in runs:
        for seed in range(draws):
            rows, pool, y, truth = drawn(case, given, new, labels, seed)
            for method, size, table in tables(rows, pool, y, seed, case == "as given"):
                true, found = truth[table.index], table[PLAIN]
                yield {
                    **{"set": name, "case": case, "method": method, "labels": size},
                    "evidence": next(iter(rows.values())).estimate.evidence,
                    "loss": 100 * (true.max() - true[found == found.max()].mean()),
                    "error": 100 * (found - true).abs().mean(),
                    "cover": 100 * true.between(table.low, table.high).mean(),
                    "width": 100 * (table.high - table.low).mean(),
                    "settled": 100 * ("is settled" in table.attrs.get("advice", "")),
                }


def report(rows: pd.DataFrame) -> None:
    figures, keys = ["loss", "error", "cover", "width", "settled"], ["case", "method", "labels"]
    sets = rows.groupby([*keys, "set"])[figures].mean()
    summary = sets.groupby(keys).mean().assign(least_cover=sets.cover.groupby(keys).min())
    print(summary.round(2).to_string())
    unlabelled = rows[(rows.labels == 0) & rows.case.isin(["as given", "stand-ins"])]
    by_evidence = unlabelled.groupby(["evidence", "method", "set"])[figures].mean()
    print(by_evidence.groupby(["evidence", "method"]).mean().round(2).to_string())
    settled = rows[(rows.settled > 0) & (rows.case == "as given")].loss
    print(
        f"Settled choices lose {settled.mean():.2f}, and {np.mean(settled > 1):.0%} over a point."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", help="[default: the development sets]")
    parser.add_argument("--sealed", action="store_true", help="those instead; only when frozen")
    parser.add_argument("--draws", type=int, default=40)
    parser.add_argument("--home", type=Path, default=Path("out/ground"), help="holds data/")
    arguments = parser.parse_args()
    names = arguments.sets or (SEALED if arguments.sealed else DEVELOPMENT)
    with warnings.catch_warnings(action="ignore"):
        found = [row for name in names for row in judged(name, arguments.home, arguments.draws)]
    pd.DataFrame(found).to_pickle(arguments.home / "audits.pickle")
    report(pd.DataFrame(found))
