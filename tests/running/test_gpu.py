"""A GPU gives the CPU's values. What needs no device is tested with its branch switched on."""

import importlib.util
import io
import os

import keras
import numpy as np
import pandas as pd
import pytest
from helpers import EVERY, KIT, SIGN_NET, SIGNED, dataset, dense_net, fake_gpus, python

import pgdl
from pgdl.running.devices import find_device
from pgdl.running.jobs import Job
from pgdl.running.pool import Pool
from pgdl.running.run import Execution, run
from pgdl.support.notes import DeviceFailure
from pgdl_measures import Probe
from pgdl_measures.backends.batching import Batching, Pass

MEASURE = """
import sys, time, pandas, pgdl
framework, *measures = sys.argv[1:]
task = pgdl.load_task("sample_data/input_data/house_numbers", framework)
model = task.models["model_53"]
if framework == "torch" and sys.modules["torch"].cuda.is_available():
    model.cuda()
rows = {}
for measure in ["vc_dimension", *measures]:  # the first pays for starting the device
    start = time.perf_counter()
    rows[measure] = pgdl.evaluate(model, task.data, measure).iloc[0, 0], time.perf_counter() - start
print(pandas.DataFrame(rows, ["value", "seconds"]).T.loc[measures].to_csv())
"""


def beside_the_cpu(framework, measures):
    """Run some measures with the GPUs hidden and then visible, each in a new process."""
    tables = {}
    for device, hidden in {"cpu": {"CUDA_VISIBLE_DEVICES": ""}, "device": {}}.items():
        done = python("-c", MEASURE, framework, *measures, cwd=KIT, env=os.environ | hidden)
        assert done.returncode == 0, done.stderr
        tables[device] = pd.read_csv(io.StringIO(done.stdout), index_col=0)
    table = pd.concat(tables, axis=1)
    table["speed-up"] = table.cpu.seconds / table.device.seconds
    print(f"\n{table.to_string()}")
    # Rounding can change a few predictions, and error rates then move in steps.
    np.testing.assert_allclose(table.device.value, table.cpu.value, rtol=0.01, atol=0.002)
    return table


@pytest.mark.slow
@pytest.mark.parametrize(("framework", "library"), [("keras", "tensorflow"), ("torch", "torch")])
def test_every_measure_on_the_gpu(framework, library):
    device = find_device(library) if importlib.util.find_spec(library) else None
    if not (device and device.gpus):
        pytest.skip(f"{library} has no GPU here, so nothing was checked")
    beside_the_cpu(framework, list(EVERY.values()))


@pytest.mark.slow
def test_that_check_runs_and_gives_the_measures_value():
    task = pgdl.load_task(KIT / "sample_data/input_data/house_numbers")
    expected = pgdl.evaluate(task.models["model_53"], task.data, "dbi").dbi.item()
    assert beside_the_cpu("keras", ["dbi"]).device.value.item() == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("names", "text"), [([], "CPU, because PyTorch finds no GPU"), (["A"], "GPU (A)")]
)
def test_the_framework_and_not_the_driver_says_which_device_there_is(
    tmp_path, monkeypatch, names, text
):
    fake_gpus(tmp_path, monkeypatch, names)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    device = find_device.__wrapped__("torch")
    assert len(device.gpus) == len(names)
    assert device.text.startswith(text)


def test_a_gradients_batch_follows_the_depth():
    def batch(layers):
        return Batching([(256, 256, 16)] * layers, 0, on_gpu=True).sizes[Pass.GRADIENT]

    assert [batch(16), batch(128)] == [32, 4]  # 2 GiB, in layers of 4 MiB


def test_a_batch_is_halved_until_it_fits():
    sizes = []

    def scarce(x):
        sizes.append(len(x))
        if len(x) > 70:
            raise MemoryError
        return x @ np.float32([[-1, 1]])

    probe = Probe(scarce, dataset(*SIGNED))
    x = np.arange(300, dtype=np.float32)[:, None]
    assert probe.logits(x)[:, 1].tolist() == list(range(300))
    assert sizes[-7:] == [256, 128, 64, 64, 64, 64, 44]


def test_a_device_error_is_named_and_the_next_job_gets_a_new_process(here, monkeypatch):
    (here / "asserting.py").write_text(
        "def fail():\n    raise RuntimeError('CUDA error: device-side assert triggered')"
    )
    monkeypatch.syspath_prepend(here)
    monkeypatch.setenv("PYTHONPATH", str(here))
    fail = importlib.import_module("asserting").fail
    jobs = [Job("before", os.getpid), Job("bad", fail), Job("after", os.getpid)]
    with Pool(workers=1) as pool:
        results = dict(run(jobs, Execution(pool), ""))
    assert isinstance(results["bad"].error, DeviceFailure)
    assert results["before"].value != results["after"].value


def test_recurrent_layers_stay_off_cudnn(monkeypatch):
    from keras.src.backend.tensorflow import rnn

    layer = keras.layers.Bidirectional(keras.layers.LSTM(2))
    model = keras.Sequential([keras.Input((3, 1)), layer, keras.layers.Dense(2)])
    data = np.random.RandomState(0).randn(20, 3, 1), np.arange(20) % 2
    expected = pgdl.evaluate(model, data, "fisher_rao").fisher_rao.item()
    monkeypatch.setattr(rnn, "_is_gpu_available", lambda: True)
    assert pgdl.evaluate(model, data, "fisher_rao").fisher_rao.item() == pytest.approx(expected)
    assert layer.forward_layer.use_cudnn == "auto"


def test_pytorchs_settings_hold_for_every_derivative_and_are_put_back(monkeypatch):
    torch = pytest.importorskip("torch", minversion="2.9")
    from pgdl_measures.backends.torch import numerics, state
    from pgdl_measures.backends.torch.from_keras import torch_copy

    cudnn, grad, seen = torch.backends.cudnn, torch.autograd.grad, set()

    def precisions():
        return tuple(p.fp32_precision for p in (cudnn.conv, cudnn.rnn, torch.backends.cuda.matmul))

    def watched(*arguments, **options):
        with cudnn.flags(enabled=False):  # which fails if the old switch and the new ones differ
            pass
        seen.add(precisions())
        return grad(*arguments, **options)

    before = precisions(), cudnn.allow_tf32, cudnn.deterministic
    monkeypatch.setattr(state, "exact", lambda _, modules: numerics.exact_cuda(modules))
    monkeypatch.setattr(torch.autograd, "grad", watched)
    pgdl.evaluate(torch_copy(dense_net(*SIGN_NET)), tuple(map(np.array, SIGNED)), "hessian_top")
    assert seen == {("ieee",) * 3}
    assert (precisions(), cudnn.allow_tf32, cudnn.deterministic) == before


@pytest.mark.filterwarnings("ignore")
def test_a_file_whose_model_fails_on_the_gpu_is_measured_on_the_cpu(here, monkeypatch):
    torch = pytest.importorskip("torch")

    class Stuck(torch.nn.Linear):
        def forward(self, x):
            return super().forward(x * torch.ones(2)[:1])  # a tensor that stays on the CPU

    model = Stuck(1, 2)
    model.load_state_dict({"weight": torch.tensor([[-1.0], [1]]), "bias": torch.zeros(2)})
    torch.save(model.state_dict(), "net.pt")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.nn.Module, "cuda", lambda self: self.to("meta"))
    with pytest.warns(UserWarning, match="measured on the CPU"):
        table = pgdl.evaluate(
            "net.pt", tuple(map(np.array, SIGNED)), "mixup", build=lambda: Stuck(1, 2)
        )
    assert table.iloc[0].to_dict() == {"mixup": 0, "train_accuracy": 1}
