"""The benchmark suite's own sets of models, each trained on one training set with PyTorch."""

import copy
import itertools
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from pgdl.contract.files import replacing

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
MODELS = 16
Models = Iterator[nn.Module]


class Data(NamedTuple):
    x: torch.Tensor
    y: torch.Tensor
    x_test: torch.Tensor
    y_test: torch.Tensor

    def classes(self) -> int:
        return int(self.y_test.max()) + 1


class Set(NamedTuple):
    source: str
    size: int
    train: Callable[[Data, Path], Models]  # the path is the folder of prepared data
    wrong_labels: float = 0.0
    side: int = 0  # to enlarge the images to
    held_out: bool = False

    def data(self, folder: Path) -> Data:
        def inputs(x: np.ndarray) -> torch.Tensor:
            if x.ndim < 4:
                return torch.tensor(x)
            images = torch.tensor(x).movedim(-1, 1).contiguous() / 255
            return (
                nn.functional.interpolate(images, self.side, mode="bilinear")
                if self.side
                else images
            )

        def labels(y: np.ndarray) -> np.ndarray:
            is_wrong = rng.rand(len(y)) < self.wrong_labels
            return np.int64(np.where(is_wrong, (y + rng.randint(1, classes, len(y))) % classes, y))

        stored, rng = np.load(folder / f"{self.source}.npz"), np.random.RandomState(0)
        classes = int(stored["y_test"].max()) + 1
        y, y_test = labels(stored["y"][: self.size]), labels(stored["y_test"])
        x, x_test = inputs(stored["x"][: self.size]), inputs(stored["x_test"])
        return Data(
            *(each.to(DEVICE) for each in (x, torch.tensor(y), x_test, torch.tensor(y_test)))
        )


def mlp(data: Data, rng: np.random.RandomState) -> nn.Module:
    widths = [data.x[0].numel(), *[int(rng.choice([16, 64, 256]))] * rng.randint(1, 4)]
    dropout, has_norm, layers = rng.choice([0, 0, 0.2, 0.5]), rng.rand() < 0.3, [nn.Flatten()]
    for inputs, outputs in itertools.pairwise(widths):
        norm = [nn.BatchNorm1d(outputs)] if has_norm else []
        layers += [nn.Linear(inputs, outputs), *norm, nn.ReLU(), nn.Dropout(dropout)]
    return nn.Sequential(*layers, nn.Linear(widths[-1], data.classes()))


def cnn(data: Data, rng: np.random.RandomState) -> nn.Module:
    width, depth, has_norm = int(rng.choice([8, 16, 32])), rng.randint(1, 4), rng.rand() < 0.5
    widths, layers = [data.x.shape[1], *(width * 2**block for block in range(depth))], []
    for inputs, outputs in itertools.pairwise(widths):
        norm = [nn.BatchNorm2d(outputs)] if has_norm else []
        layers += [nn.Conv2d(inputs, outputs, 3, padding=1), *norm, nn.ReLU(), nn.MaxPool2d(2)]
    side = data.x.shape[-1] // 2**depth
    if depth == 3 and rng.rand() < 0.5:
        layers, side = [*layers, nn.AdaptiveAvgPool2d(1)], 1
    head = nn.Linear(widths[-1] * side**2, 64), nn.ReLU(), nn.Linear(64, data.classes())
    return nn.Sequential(*layers, nn.Flatten(), nn.Dropout(rng.choice([0, 0.3])), *head)


def fit(model: nn.Module, data: Data, rate: float, stops: Sequence[int], **options: Any) -> Models:
    """A copy of the model after each of these numbers of epochs."""
    model, batch = model.to(DEVICE, memory_format=torch.channels_last), options.get("batch", 50)
    decay = float(options.get("decay", 0))
    optimizer = torch.optim.AdamW(model.parameters(), rate, weight_decay=decay, fused=True)
    for epoch in range(1, max(stops) + 1):
        for rows in torch.randperm(len(data.y), device=DEVICE).split(batch):
            x = augmented(data.x[rows], options.get("augment", ""))
            optimizer.zero_grad()
            nn.functional.cross_entropy(scores(model.train(), x), data.y[rows]).backward()
            optimizer.step()
        if epoch in stops:
            optimizer.zero_grad()
            yield copy.deepcopy(model).eval()


def scores(model: nn.Module, x: torch.Tensor) -> torch.Tensor:
    if x.is_floating_point():
        return model(x)
    x = x[:, x.any(dim=0)]  # without the padding that every text has
    return model(x, attention_mask=(x > 0).long()).logits


def augmented(x: torch.Tensor, moves: str) -> torch.Tensor:
    if "flip" in moves:
        x = torch.where(torch.rand(len(x), 1, 1, 1, device=DEVICE) < 0.5, x.flip(-1), x)
    if "shift" not in moves:
        return x
    (top, left), side = torch.randint(5, (2,)).tolist(), x.shape[-1]
    return nn.functional.pad(x, [2] * 4, "replicate")[..., top : top + side, left : left + side]


def sweep(
    data: Data,
    _: Path,
    families: Sequence[Any],
    epochs: Sequence[int],
    augment: Sequence[str] = ("",),
    **options: Any,
) -> Models:
    rng = np.random.RandomState(torch.initial_seed())
    for family, moves in itertools.islice(
        itertools.cycle(itertools.product(families, augment)), MODELS
    ):
        rate, decay = rng.choice([1e-3, 3e-3]), rng.choice([0, 0.1])
        yield from fit(
            family(data, rng),
            data,
            rate,
            [rng.choice(epochs)],
            decay=decay,
            augment=moves,
            **options,
        )


def one_run(data: Data, _: Path) -> Models:
    return fit(
        cnn(data, np.random.RandomState(4)), data, 5e-4, [1, 2, 3, 4, 6, 8, *range(10, 60, 5)]
    )


class Tuned(nn.Module):
    def __init__(self, backbone: nn.Module, classes: int) -> None:
        super().__init__()
        self.backbone, self.head = backbone, nn.Linear(backbone.config.hidden_sizes[-1], classes)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.head(self.backbone((x - 0.45) / 0.225).pooler_output.flatten(1))


def tuned_backbones(data: Data, folder: Path) -> Models:
    from transformers import AutoModel

    for rate, augment in itertools.product((3e-5, 2e-4, 1e-3), ("", "flip+shift")):
        model = Tuned(AutoModel.from_pretrained(folder / "backbone").float(), data.classes())
        yield from fit(model, data, rate, (3, 10), augment=augment)


def tuned_encoders(data: Data, folder: Path) -> Models:
    from transformers import AutoModelForSequenceClassification as Model

    for rate in (1.5e-4, 3e-4, 6e-4):
        model = Model.from_pretrained(folder / "encoder", num_labels=data.classes()).float()
        yield from fit(model, data, rate, (5, 8, 12, 16), batch=16)


mixed = partial(sweep, families=(mlp, cnn), epochs=(5, 15, 40, 80))
brief = partial(mixed, epochs=(3, 10, 30))
convolutional = partial(sweep, families=(cnn,), epochs=(20, 60))
tabular = partial(sweep, families=(mlp,), epochs=(5, 20, 60, 150))
SETS = {
    "fashion_mixed": Set("fashion", 1000, mixed),
    "cifar_mixed": Set("cifar10", 1000, mixed),
    "fashion_whole": Set("fashion", 60_000, partial(mixed, epochs=(1, 2, 6), batch=125)),
    "fashion_augmented": Set("fashion", 1500, partial(convolutional, augment=["flip+shift"])),
    "fashion_mislabelled": Set("fashion", 1500, mixed, wrong_labels=0.15),
    "cifar_checkpoints": Set("cifar10", 4000, one_run),
    "cifar_tuned": Set("cifar10", 400, tuned_backbones, side=64),
    "letters": Set("letters", 1000, tabular),
    "satellite_imbalanced": Set("satellite", 1000, tabular),
    "spam": Set("spam", 500, tabular),
    "phonemes": Set("phonemes", 1000, tabular),
    "genes": Set("genes", 400, tabular),
    "digits_mislabelled": Set("digits", 600, tabular, wrong_labels=0.15),
    "banking_tuned": Set("banking", 462, tuned_encoders),
    "spoken_digits": Set("spoken", 600, mixed),
    "cifar20_mixed": Set("cifar20", 2000, mixed),
    "cifar20_tuned": Set("cifar20", 500, tuned_backbones, side=64),
    "pens_mislabelled": Set("pens", 500, tabular, wrong_labels=0.15),
    "telescope": Set("telescope", 1000, tabular),
    "textures": Set("textures", 300, tabular),
    "chess": Set("chess", 500, tabular),
    "fashion_shifted": Set("fashion", 600, partial(convolutional, augment=["shift"])),
    "cifar20_augmented": Set("cifar20", 800, partial(convolutional, augment=["flip+shift"])),
    "cifar100": Set("cifar100", 2000, brief),
    "cifar_half_augmented": Set(
        "cifar10", 1000, partial(convolutional, augment=["flip+shift", ""]), held_out=True
    ),
    "mnist_shifted": Set("mnist", 600, partial(convolutional, augment=["shift"]), held_out=True),
    "mnist": Set("mnist", 500, brief, held_out=True),
    "glyphs": Set("glyphs", 600, brief, held_out=True),
}


def trained(name: str, home: Path) -> tuple[Data, list[nn.Module]]:
    """A set's data and models, which are trained the first time and then kept under `home`."""
    data, path = SETS[name].data(home / "data"), home / f"{name}.pt"
    if not path.exists():
        torch.manual_seed(zlib.crc32(name.encode()))
        with replacing(path) as scratch:
            torch.save(list(SETS[name].train(data, home / "data")), scratch)
    return data, torch.load(path, DEVICE, weights_only=False)
