"""Tiny networks and tasks whose answers can be worked by hand, and ways to run the programs."""

import contextlib
import io
import itertools
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import keras
import numpy as np
import pytest
import tensorflow as tf

from pgdl import cli
from pgdl.contract.loading import build_model
from pgdl.contract.shards import write_shards
from pgdl.contract.weights import write_weights
from pgdl.zoo.build import task_in, write_reference
from pgdl_measures import Probe
from pgdl_measures.expression import parse
from pgdl_measures.registry import MEASURES

KIT = Path(__file__).resolve().parents[1]
# Every measure, with the one that trains a generator cut short.
EVERY = {n: f"{n}(steps=2, samples=50)" if m.slow else n for n, m in MEASURES.items()}
TINY_GRID = {"a": [0, 1], "b": ["x", "y"], "c": [128, 256]}

# Predicts class 1 where |x| > 1. Its members -2 and 2 blend to 0, which is class 0.
SPLIT_NET = [[1, -1]], [0, 0], [[0, 1], [0, 1]], [1, 0]
SPLIT = [[-0.5], [0.5], [-2], [2]], [0, 0, 1, 1]
# Logits (-x, x): the margin is 2|x|, and the input is |x| from the boundary.
SIGN_NET = [[-1, 1]], [0, 0]
SIGNED = [[-1], [-3], [1], [3]], [0, 0, 1, 1]


def dense_net(*arrays, shape=None):
    """Kernel, bias, kernel, bias...; ReLU between the layers. `shape` flattens images first."""
    arrays = [np.array(array, np.float32) for array in arrays]
    kernels = arrays[::2]
    front = (
        [keras.Input(shape), keras.layers.Flatten()]
        if shape
        else [keras.Input(kernels[0].shape[:1])]
    )
    hidden = [keras.layers.Dense(kernel.shape[1], "relu") for kernel in kernels[:-1]]
    model = keras.Sequential([*front, *hidden, keras.layers.Dense(kernels[-1].shape[1])])
    model.set_weights(arrays)
    return model


def dataset(x, y):
    return tf.data.Dataset.from_tensor_slices((np.array(x, np.float32), np.array(y, np.int32)))


def value(text, model, x, y, seed=0):
    return parse(text).value(Probe(model, dataset(x, y), seed))


def edit_json(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def write_tiny_task(root, name="tiny", bias=0.0):
    """Eight linear models on a 2x2x2 grid. Model n has the weights +-(n + 1), and the nth gap."""
    task = task_in(root, name)
    y = np.arange(60) % 2
    x = np.stack([(2 * y - 1) * (1 + np.arange(60) / 60), np.cos(np.arange(60))], axis=1)
    write_shards(task.folder, "train", x, y)
    config = {"model_config": [{"layer_name": "Dense", "units": 2.0}], "input_shape": [2]}
    model, entries = build_model(config, name), {}
    for n, cell in enumerate(itertools.product(*TINY_GRID.values())):
        folder = task.folder / f"model_{n}"
        model.set_weights([np.zeros((2, 2)), np.zeros(2)])
        write_weights(folder / "weights_init.hdf5", model)
        model.set_weights([np.array([[-1, 1], [0, 0]]) * (n + 1), np.full(2, bias)])
        write_weights(folder / "weights.hdf5", model)
        (folder / "config.json").write_text(json.dumps(config))
        entries[n] = (
            dict(zip(TINY_GRID, cell, strict=True)),
            {"train_acc": 1.0, "test_acc": 0.9 - n / 100},
        )
    write_reference(task, TINY_GRID, entries)
    return root


def write_entry(folder, body="return n", header=""):
    """A submission in which `n` is the number of a tiny model, so `return n` scores 100."""
    folder.mkdir(exist_ok=True)
    lines = ["n = float(model.get_weights()[0][0, 1]) - 1", *body.splitlines()]
    (folder / "complexity.py").write_text(
        f"import os, time\n{header}\ndef complexity(model, dataset):\n"
        + "".join(f"    {line}\n" for line in lines)
    )
    return folder


def pgdl(*arguments):
    """Run the command in this process. A traceback fails the test."""
    output = io.StringIO()
    with (
        mock.patch.object(sys, "argv", ["pgdl", *map(str, arguments)]),
        mock.patch.object(sys, "path", list(sys.path)),
        mock.patch("signal.signal"),
        contextlib.redirect_stdout(output),
        contextlib.redirect_stderr(output),
        pytest.raises(SystemExit) as stop,
    ):
        cli.main()
    code = stop.value.code
    if isinstance(code, str):
        return SimpleNamespace(code=1, text=output.getvalue() + code)
    return SimpleNamespace(code=code or 0, text=output.getvalue())


def python(*arguments, executable=sys.executable, **options):
    command = [executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def read(path):
    return json.loads(path.read_text())


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return result


def fake_gpus(folder, monkeypatch, names):
    """Give new processes an NVIDIA driver, and a PyTorch that finds these GPUs."""
    folder.mkdir(exist_ok=True)
    (folder / "nvidia-smi").touch(0o755)
    (folder / "torch.py").write_text(
        f"class cuda:\n    is_available = lambda: {bool(names)}\n"
        f"    device_count = lambda: {len(names)}\n    get_device_name = {names}.__getitem__\n"
    )
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    monkeypatch.setenv("PYTHONPATH", str(folder))
