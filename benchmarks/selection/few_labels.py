"""With 1,000 labels, is it better to choose by the estimate, or to set a tenth of them aside?

Each draw trains three models twice, on all the examples and on nine tenths, and chooses a model and
an epoch. Draws are kept as they arrive, so a stopped run goes on.
"""

import argparse
import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy import stats
from sets import Data, Set, fit, mixed
from torch import nn

import pgdl
from pgdl.contract.files import write_json

LABELS, ASIDE = 1000, 100
SOURCES = {
    "fashion": (3, 6, 10, 15, 22, 30),
    "cifar10": (3, 6, 10, 15, 22, 30),
    "letters": (10, 20, 40, 60, 90, 120),
}


def dense(data: Data, *widths: int) -> nn.Module:
    layers = [layer for width in widths for layer in (nn.LazyLinear(width), nn.ReLU())]
    return nn.Sequential(nn.Flatten(), *layers, nn.LazyLinear(data.classes()))


def candidates(data: Data) -> list[nn.Module]:
    def block(width: int) -> list[nn.Module]:
        return [nn.LazyConv2d(width, 3, padding=1), nn.MaxPool2d(2), nn.ReLU()]

    if data.x.ndim == 2:
        models = [dense(data, 64), dense(data, 256), dense(data, 128, 128, 128)]
    else:
        deep = *block(12), *block(24), nn.LazyBatchNorm2d(), *block(48)
        fronts = (), (*block(12), *block(24)), deep
        models = [nn.Sequential(*front, dense(data, 96)) for front in fronts]
    for model in models:
        model.to(data.x.device)(data.x[:2])
    return models


@torch.no_grad()
def accuracy(model: nn.Module, x: torch.Tensor, y: torch.Tensor) -> float:
    return (torch.cat([model(part).argmax(1) for part in x.split(250)]) == y).float().mean().item()


def one_draw(source: str, seed: int, folder: Path) -> dict[str, float]:
    whole = Set(source, 60_000, mixed).data(folder)
    x, y = torch.cat([whole.x, whole.x_test]), torch.cat([whole.y, whole.y_test])
    rows = torch.tensor(np.random.RandomState(seed).permutation(len(y)))
    own, test = rows[:LABELS], rows[LABELS : LABELS + 5000]

    def checkpoints(rows: torch.Tensor) -> list[nn.Module]:
        torch.manual_seed(seed)
        data = Data(x[rows], y[rows], x[test], y[test])
        return [each for m in candidates(data) for each in fit(m, data, 2e-3, SOURCES[source])]

    on_all, on_most = checkpoints(own), checkpoints(own[ASIDE:])
    estimator = pgdl.Estimator((x[own], y[own]))
    with warnings.catch_warnings(action="ignore"):
        by_estimate = max(on_all, key=estimator)
    by_split = int(np.argmax([accuracy(m, x[own[:ASIDE]], y[own[:ASIDE]]) for m in on_most]))
    by_training = max(reversed(on_all), key=lambda model: accuracy(model, x[own], y[own]))
    chosen = {
        "estimate": by_estimate,
        "split": on_most[by_split],
        "split, then all": on_all[by_split],
        "training accuracy": by_training,
    }
    return {way: 100 * accuracy(model, x[test], y[test]) for way, model in chosen.items()}


def lead(differences: pd.Series) -> str:
    low, high = stats.t.interval(
        0.9, len(differences) - 1, differences.mean(), differences.sem() + 1e-9
    )
    return f"{differences.mean():+.1f} ({low:+.1f} to {high:+.1f})"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=5)
    parser.add_argument("--home", type=Path, default=Path("out/selection"), help="holds data/")
    parser.add_argument("--sources", nargs="+", choices=SOURCES, default=list(SOURCES))
    arguments, results = parser.parse_args(), {}
    for source in arguments.sources:
        for seed in range(arguments.draws):
            path = arguments.home / "few_labels" / f"{source}_{seed}.json"
            if not path.exists():
                write_json(path, one_draw(source, seed, arguments.home / "data"))
            results[source, seed] = json.loads(path.read_text())
    table = pd.DataFrame(results).T
    for name, part in [*table.groupby(level=0), ("all", table)]:
        leads = (f"{way} {lead(part.estimate - part[way])}" for way in table.columns[1:])
        print(
            f"{name}: {part.estimate.mean():.1f} by the estimate. Its lead over", ", ".join(leads)
        )
