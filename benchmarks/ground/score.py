"""Train the proving ground's sets, and set a measure of the gap against its rivals.

The estimate of a model's test accuracy is its training accuracy less the measure. Each set's
results are kept as they arrive, so a stopped run goes on. Remove them after editing the measure.
"""

import argparse
import warnings
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd
import torch
from scipy.stats import kendalltau
from sets import SETS, scores, trained

import pgdl
from pgdl.contract.files import replacing

VALIDATION_SIZES = np.array([30, 100, 300, 1000, 3000])
DRAWS = 200
RECIPES = {path.stem: path for path in Path(__file__).parents[2].glob("recipes/suite/*.toml")}
SEALED = [name for name in SETS if SETS[name].sealed]


def own_set(name: str, home: Path) -> tuple[Any, Any, np.ndarray]:
    """The models, their training set, and which test examples each gets right."""
    data, models = trained(name, home)
    with torch.no_grad():
        guesses = [
            torch.cat([scores(m, x).argmax(1) for x in data.x_test.split(500)]) for m in models
        ]
    x = (
        data.x
        if data.x.is_floating_point()
        else {"input_ids": data.x, "attention_mask": data.x > 0}
    )
    return dict(enumerate(models)), (x, data.y), (torch.stack(guesses) == data.y_test).cpu().numpy()


def zoo(folder: Path) -> tuple[Any, Any, np.ndarray]:
    task = pgdl.load_task(folder)
    from pgdl.contract.shards import read_arrays
    from pgdl_measures import Probe

    x, y = read_arrays(folder, "test")
    guesses = [Probe(model, task.data).logits(x).argmax(axis=1) for model in task.models.values()]
    return task.models, task.data, np.equal(guesses, y)


def measure(name: str, arguments: Any) -> Any:
    path = arguments.home / "results" / quote(arguments.measure, "") / f"{name}.npz"
    if not path.exists():
        is_own, folder = name in SETS, arguments.zoos / "input_data" / name
        models, data, hits = own_set(name, arguments.home) if is_own else zoo(folder)
        texts = {
            "candidate": arguments.measure,
            "challenger": "challenger",
            "alpha": "weight_alpha",
        }
        if is_own and (count := SETS[name].synthetic):
            ours = {text: f"{text}(samples={count})" for text in ("estimated_gap", "challenger")}
            texts = {key: ours.get(text, text) for key, text in texts.items()}
        with warnings.catch_warnings(action="ignore"):
            table = pgdl.evaluate(models, data, [*set(texts.values())], plugins=arguments.plugin)
        table = table.loc[list(models)]
        with replacing(path) as scratch:
            columns = {key: table[text] for key, text in texts.items()}
            if not is_own:
                task = pgdl.load_task(folder)
                table, grid = table.join([task.gaps, task.hparams]), list(task.hparams)
                contest = [pgdl.cmi(table, texts[key], "gap", grid) for key in list(texts)[:2]]
                columns["contest"] = [*contest, pgdl.chance(table, "gap", grid)]
            np.savez_compressed(scratch, hits=hits, train_accuracy=table.train_accuracy, **columns)
    return np.load(path)


def tau(estimates: np.ndarray, truth: np.ndarray) -> float:
    return float(np.nan_to_num(kendalltau(estimates, truth).statistic))


def loss(estimates: np.ndarray, truth: np.ndarray) -> float:
    """In points, of the top pick. A tie is broken at random."""
    return float(100 * (truth.max() - truth[estimates == np.nanmax(estimates)].mean()))


def judge(name: str, results: Any) -> list[dict[str, Any]]:
    hits, train, rng = results["hits"], results["train_accuracy"], np.random.RandomState(0)
    truth = hits.mean(axis=1)
    # Drawn with replacement, so that a validation set is as noisy as a fresh one would be.
    validations = {
        f"{size} validation examples": [
            hits[:, rng.randint(hits.shape[1], size=size)].mean(axis=1) for _ in range(DRAWS)
        ]
        for size in VALIDATION_SIZES
    }
    ladder = np.maximum.accumulate(
        [np.mean([tau(e, truth) for e in v]) for v in validations.values()]
    )
    methods = {
        **{each: [train - results[each]] for each in ("candidate", "challenger")},
        "training accuracy": [train],
        "weight_alpha": [-results["alpha"]],
        **validations,
    }
    rows = []
    for method, draws in methods.items():
        rank = np.mean([tau(each, truth) for each in draws])
        error = (
            np.nan if method == "weight_alpha" else 100 * np.abs(np.subtract(draws, truth)).mean()
        )
        worth = np.exp(np.interp(rank, ladder, np.log(VALIDATION_SIZES), left=-np.inf))
        lost = np.mean([loss(each, truth) for each in draws])
        rows.append(
            {
                "set": name,
                "method": method,
                "loss": lost,
                "error": error,
                "tau": rank,
                "worth": worth,
            }
        )
    return rows


def clear_lead(results: dict[str, Any]) -> float:
    """The least lead at which the leader is the better model, for 90% of the pairs near it."""
    rates = []
    leads = np.arange(0.5, 10, 0.5)
    for each in (results[name] for name in results if name not in SEALED):
        estimates, truth = each["train_accuracy"] - each["candidate"], each["hits"].mean(axis=1)
        lead, is_right = 100 * (estimates[:, None] - estimates), truth[:, None] >= truth
        near = [is_right[(at <= lead) & (lead < at + 1)] for at in leads]
        rates.append([(pairs.sum(), len(pairs)) for pairs in near] / np.float64(lead.size))
    right, pairs = np.sum(rates, axis=0).T if rates else np.ones((2, len(leads)))
    return float(leads[np.argmax(right >= 0.9 * pairs)])


def report(results: dict[str, Any]) -> None:
    table = pd.DataFrame([row for name in results for row in judge(name, results[name])])
    table["sealed"] = table.set.isin(SEALED)
    truths = {name: each["hits"].mean(axis=1) for name, each in results.items()}
    ours = table[table.method == "candidate"].drop(columns="method").set_index("set")
    plain = table[table.method == "training accuracy"].set_index("set")
    ours = ours.join(plain[["loss", "error", "tau"]].add_prefix("train_"))
    ours = ours.assign(
        bias=[
            100 * np.mean(r["train_accuracy"] - r["candidate"] - truths[n])
            for n, r in results.items()
        ],
        models=[len(t) for t in truths.values()],
        span=[100 * np.ptp(t) for t in truths.values()],
    )
    print(ours.round(2).to_string())
    summary = table.groupby(["sealed", "method"], sort=False).agg(
        **{key: (key, "mean") for key in ("loss", "error", "tau")},
        worst_loss=("loss", "max"),
        worth=("worth", "median"),
    )
    print(summary.round(2).to_string())
    for name in (name for name in results if "contest" in results[name]):
        print(
            "{}: scores {:.1f}, challenger {:.1f}, chance {:.1f}".format(
                name, *results[name]["contest"]
            )
        )
    print(f"a lead of {clear_lead(results):.1f} points is right nine times in ten in development")
    errors = {
        n: 100 * (truths[n] - r["train_accuracy"] + r["candidate"]) for n, r in results.items()
    }
    # Every set weighs the same, however many models it has.
    even = [
        np.quantile(e, np.linspace(0.005, 0.995, 100)) for n, e in errors.items() if n not in SEALED
    ]
    low, high = np.quantile(even or 0, [0.05, 0.95])
    print(f"90% of the development errors (test less estimate) lie from {low:+.1f} to {high:+.1f}")
    if covered := [np.mean((low <= e) & (e <= high)) for n, e in errors.items() if n in SEALED]:
        print(f"that covers {np.mean(covered):.0%} on the sealed sets")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", help="[default: all but the sealed ones]")
    parser.add_argument("--measure", default="estimated_gap", help="the candidate")
    parser.add_argument("--plugin", action="append", default=[], help="a file that defines it")
    parser.add_argument("--sealed", action="store_true", help="those too; only for a frozen method")
    parser.add_argument("--home", type=Path, default=Path("out/ground"), help="holds data/")
    parser.add_argument("--zoos", type=Path, default=Path("zoos"), help="from `make suite`")
    arguments = parser.parse_args()
    names = arguments.sets or [
        n for n in (*SETS, *sorted(RECIPES)) if arguments.sealed or n not in SEALED
    ]
    report({name: measure(name, arguments) for name in names})
