"""`winner` on PyTorch, over a bare pass of its own mixup examples."""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import nn

from pgdl.data.arrays import rows_of
from pgdl_measures import Probe
from pgdl_measures.expression import parse
from pgdl_measures.families.winner_batches import interpolations, mixup_pairs

BARE_BATCH = 99


def conv(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> list[nn.Module]:
    layer = nn.Conv2d(inputs, outputs, size, stride, size // 2)
    nn.init.kaiming_normal_(layer.weight)
    return [layer, nn.ReLU(inplace=True)]


def vgg() -> nn.Module:
    widths = ((3, 64), (64, 128), (128, 256))
    body = [each for a, b in widths for each in (*conv(a, b), *conv(b, b), nn.MaxPool2d(2))]
    return nn.Sequential(*body, nn.Flatten(), nn.Linear(4096, 128), nn.ReLU(), nn.Linear(128, 10))


def nin() -> nn.Module:
    blocks = [(*conv(a, 512, 3, 2), *conv(512, 512, 1), *conv(512, 512, 1)) for a in (3, 512)]
    head = nn.Conv2d(512, 10, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten()
    return nn.Sequential(*blocks[0], *blocks[1], *head)


def seconds(action: Callable[[], Any]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def race(model: nn.Module, device: str, runs: int, count: int) -> str:
    x = np.random.default_rng(0).random((count, 3, 32, 32), np.float32)
    examples, model = rows_of(x, np.arange(count) % 10), model.to(device).eval()
    probe = Probe(model, examples)
    (mixed,) = interpolations(probe, mixup_pairs(probe), 0.5)
    mixed = np.moveaxis(mixed[:], -1, 1)
    batches = torch.tensor(np.ascontiguousarray(mixed)).split(BARE_BATCH)

    def bare() -> None:
        with torch.inference_mode():
            for batch in batches:
                model(batch.to(device)).cpu()

    def ours() -> None:
        parse("winner").value(Probe(model, examples))

    turns = [(seconds(bare), seconds(ours)) for _ in range(runs)]
    base, ratio = (
        statistics.median(each) for each in zip(*((a, b / a) for a, b in turns), strict=True)
    )
    return (
        f"bare pass {base:.2f} s for {len(mixed):,} mixup examples; winner {ratio:.2f} times that"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--examples", type=int, default=5000)
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    torch.manual_seed(0)
    for build in (vgg, nin):
        result = race(build(), arguments.device, arguments.runs, arguments.examples)
        print(f"{build.__name__} in PyTorch: {result}")
