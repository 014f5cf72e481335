"""A random search over two PyTorch architectures, from training to the report.

It needs PyTorch, writes into out/sweep, and takes about a minute.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn

RUNS, TRAINING_SIZE, EPOCHS = 24, 200, 60
MEASURES = ["path_norm", "hessian_trace", "sam_sharpness", "mixup", "dbi(layer=[-3, -2])"]


def make(arch: str, width: int, dropout: float) -> nn.Module:
    """`--build` gives each argument the value of its column."""
    if arch == "mlp":
        body = [nn.Flatten(), nn.Linear(64, 4 * width), nn.ReLU(), nn.Linear(4 * width, width)]
    else:
        body = [nn.Conv2d(1, width, 3, 2), nn.ReLU(), nn.Flatten(), nn.Linear(9 * width, width)]
    return nn.Sequential(*body, nn.ReLU(), nn.Dropout(dropout), nn.Linear(width, 10))


def search(folder: Path) -> None:
    import pandas as pd
    from sklearn.datasets import load_digits

    rng = np.random.default_rng(0)
    digits = load_digits()
    runs = []
    order = rng.permutation(len(digits.target))
    images = (digits.images[order, None] / 16).astype("float32")
    labels = digits.target[order]
    np.savez(folder / "train.npz", x=images[:TRAINING_SIZE], y=labels[:TRAINING_SIZE])
    np.savez(folder / "test.npz", x=images[TRAINING_SIZE:], y=labels[TRAINING_SIZE:])
    x, y = torch.tensor(images[:TRAINING_SIZE]), torch.tensor(labels[:TRAINING_SIZE])
    for number in range(RUNS):
        torch.manual_seed(number)
        shape = {"arch": ("mlp", "cnn")[number % 2], "width": int(rng.integers(12, 48))}
        shape["dropout"] = rng.uniform(0, 0.4)
        rate = 10 ** rng.uniform(-2.7, -1.5)
        model = make(**shape)
        optimizer = torch.optim.Adam(model.parameters(), rate)
        for rows in (part for _ in range(EPOCHS) for part in torch.randperm(len(y)).split(50)):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(x[rows]), y[rows]).backward()
            optimizer.step()
        torch.save(model.state_dict(), folder / f"run_{number}.pt")
        loss = nn.functional.cross_entropy(model.eval()(x), y).item()
        runs.append({"model": f"run_{number}.pt", **shape, "lr": rate, "train_loss": loss})
    pd.DataFrame(runs).to_csv(folder / "runs.csv", index=False)


if __name__ == "__main__":
    folder = Path("out/sweep")
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "runs.csv").exists():
        search(folder)
    command = ["compare", "--models", "runs.csv", "--data", "train.npz", "--test", "test.npz"]
    command += ["--build", f"{Path(__file__).resolve()}:make", "--by", "arch", "--out", "report"]
    command += [f"--measure={each}" for each in MEASURES]
    sys.exit(subprocess.call([sys.executable, "-m", "pgdl", *command], cwd=folder))
