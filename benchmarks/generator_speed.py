"""A training step and a sampling step of generated_gap's network, beside a plain PyTorch loop.

Both run on one thread and take turns. PyTorch has AdamW, whose step costs less than the kit's Muon.
"""

import argparse
import statistics
import time
from collections.abc import Callable

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from pgdl.contract.startup import start_tensorflow

start_tensorflow(1)
torch.set_num_threads(1)

from pgdl_measures.backends.tf_keras.flow import BLOCKS, CONDITION, NARROW, WIDE, FlowNetwork  # noqa: E402
from pgdl_measures.estimation.generator import BATCH  # noqa: E402


class InTorch(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        sizes = {"in": (12, NARROW, 3), "out": (NARROW, 12, 3)}
        sizes |= {"down": (4 * NARROW, WIDE, 1), "up": (WIDE, 4 * NARROW, 1)}
        sizes |= {name + half: (size, size, 3) for name, size in BLOCKS.items() for half in "12"}
        self.kernels = nn.ModuleDict(
            {name: nn.Conv2d(*each, padding="same", bias=False) for name, each in sizes.items()}
        )
        self.tunings = nn.ModuleDict({n: nn.Linear(CONDITION, 2 * s) for n, s in BLOCKS.items()})
        self.context, self.labels = nn.Linear(WIDE, WIDE), nn.Embedding(11, CONDITION)

    def forward(self, z: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        condition, kernels = functional.silu(self.labels(labels)), self.kernels

        def block(h: torch.Tensor, name: str) -> torch.Tensor:
            scale, shift = self.tunings[name](condition)[..., None, None].chunk(2, 1)
            return h + kernels[name + "2"]((kernels[name + "1"](h) * (1 + scale) + shift).relu())

        fine = block(kernels["in"](functional.pixel_unshuffle(z, 2)), "a")
        coarse = block(kernels["down"](functional.pixel_unshuffle(fine, 2)), "b")
        coarse = coarse + self.context(coarse.mean((2, 3)))[..., None, None]
        fine = fine + functional.pixel_shuffle(kernels["up"](block(coarse, "c")), 2)
        return functional.pixel_shuffle(kernels["out"](block(fine, "d")), 2)


def seconds(step: Callable[[], object]) -> float:
    start = time.process_time()
    step()
    return time.process_time() - start


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=40)
    runs = parser.parse_args().runs
    rng, in_torch = np.random.RandomState(0), InTorch()
    flow, optimizer = FlowNetwork((32, 32, 3), 10, rng), torch.optim.AdamW(in_torch.parameters())
    x, noise = np.float32(rng.randn(2, BATCH, 32, 32, 3))
    given = np.float32(rng.rand(BATCH)), np.zeros(BATCH, np.int32), np.zeros((BATCH, 3), np.float32)
    images, labels = torch.randn(BATCH, 3, 32, 32), torch.zeros(BATCH, dtype=torch.long)

    def learn() -> None:
        optimizer.zero_grad()
        functional.mse_loss(in_torch(images, labels), images).backward()
        optimizer.step()

    races = {
        "training": (lambda: flow.learn(1, x, noise, *given), learn),
        "sampling": (
            lambda: flow.velocity(x, *given),
            torch.no_grad()(lambda: in_torch(images, labels)),
        ),
    }
    for name, steps in races.items():
        turns = [list(map(seconds, steps)) for _ in range(runs)]
        ours, ratio = (
            statistics.median(e) for e in zip(*((a, a / b) for a, b in turns), strict=True)
        )
        print(f"a {name} step takes {ours:.3f} s, which is {ratio:.2f} of PyTorch's time")
