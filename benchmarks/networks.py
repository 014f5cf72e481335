"""The benchmarks' networks, with random weights, and tasks made of them."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from pgdl.contract.loading import build_model
from pgdl.contract.shards import write_shards
from pgdl.contract.weights import INITIAL, TRAINED, write_weights
from pgdl.zoo.build import task_in, write_reference

Layers = list[dict[str, Any]]


def _conv(filters: int, size: int = 3, strides: int = 1, activation: str | None = "relu") -> Layers:
    shape = {"filters": filters, "kernel_size": size, "strides": strides, "padding": "same"}
    return [
        {
            "layer_name": "Conv2D",
            **shape,
            "activation": activation,
            "kernel_initializer": "he_normal",
        }
    ]


def _vgg(widths: list[int], convolutions: int, dense: int) -> Layers:
    pool = [{"layer_name": "MaxPooling2D"}]
    blocks = [layer for width in widths for layer in _conv(width) * convolutions + pool]
    hidden = {"layer_name": "Dense", "units": dense, "activation": "relu"}
    return [*blocks, {"layer_name": "Flatten"}, hidden, {"layer_name": "Dense", "units": 10}]


NETWORKS = {
    "small": _vgg([16, 32, 32], 1, 64),
    "vgg": _vgg([64, 128, 256], 2, 128),  # task 1's smallest: 1.7 M weights
    "nin": [  # task 2's smallest: 3.4 M
        *(_conv(512, strides=2) + _conv(512, 1) * 2) * 2,
        *_conv(10, 1, activation=None),
        {"layer_name": "GlobalAveragePooling2D"},
    ],
    "flowers": [*_vgg([16, 32, 32], 1, 64)[:-1], {"layer_name": "Dense", "units": 102}],
    "largest": _vgg([512], 2, 128),  # task 1's largest: 19 M
}


def write_task(root: Path, network: str, models: int, examples: int) -> Path:
    """A task of CIFAR-sized noise, labelled at random. Returns its folder."""
    task, rng = task_in(root, network), np.random.default_rng(0)
    images = rng.random((min(examples, 5000), 32, 32, 3), np.float32)
    classes = 102 if network == "flowers" else 10
    labels = rng.permutation(len(images)) % classes
    write_shards(task.folder, "train", images, labels)
    (shard,) = task.shards()
    for number in range(1, examples // 5000):
        shard.with_name(f"shard_{number}.tfrecord").hardlink_to(shard)
    config = {"model_config": NETWORKS[network], "input_shape": [32, 32, 3]}
    model, entries = build_model(config, network), {}
    for number in range(models):
        folder = task.folder / f"model_{number}"
        for name in (INITIAL, TRAINED):
            write_weights(folder / name, model)
        (folder / "config.json").write_text(json.dumps(config))
        cell = {"a": number % 2, "b": number // 2 % 2, "c": number // 4}
        entries[number] = cell, {"train_acc": 1 / classes, "test_acc": rng.uniform(0, 1 / classes)}
    grid = {"a": [0, 1], "b": [0, 1], "c": list(range(models // 4 + 1))}
    write_reference(task, grid, entries)
    return task.folder
