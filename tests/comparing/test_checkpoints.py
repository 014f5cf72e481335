import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import pgdl

torch = pytest.importorskip("torch", reason="needs PyTorch")

NET = """from torch import nn

def make(arch, width, bias=True):
    return nn.Sequential(nn.Linear(4, width), getattr(nn, arch)(), nn.Linear(width, 3, bias=bias))
"""
PLUGIN = """from pgdl_measures import measure

@measure
def {name}(probe, *, at=0):
    with open("{name}" + "_calls", "a") as log:
        log.write("x")
    return {factor} * float(abs(probe.weights()[at]).sum())
"""
COMMAND = "compare", "--models", "runs.csv", "--data", "train.npz", "--test", "test.npz"


@pytest.fixture
def truth(here):
    """Twelve briefly trained runs, and one that diverged."""
    Path("net.py").write_text(NET)
    make, rng, rows = runpy.run_path("net.py")["make"], np.random.default_rng(0), []
    x = rng.normal(size=(400, 4)).astype("float32")
    y = (x[:, :3] + 0.5 * rng.normal(size=(400, 3))).argmax(axis=1)
    np.savez("train.npz", x=x[:60], y=y[:60])
    np.savez("test.npz", x=x[60:], y=y[60:])
    for number in range(13):
        torch.manual_seed(number)
        shape = {"arch": ("ReLU", "Tanh")[number % 2], "width": 5 + number, "bias": number % 3 > 0}
        model, rate = make(**shape), rng.uniform(0.02, 0.1) if number < 12 else np.inf
        optimizer = torch.optim.Adam(model.parameters(), rate)
        for _ in range(30):
            optimizer.zero_grad()
            logits = model(torch.tensor(x))
            torch.nn.functional.cross_entropy(logits[:60], torch.tensor(y[:60])).backward()
            optimizer.step()
        torch.save(model.state_dict(), f"run_{number}.pt")
        right = model(torch.tensor(x)).argmax(1).numpy() == y
        facts = {
            "gap": right[:60].mean() - right[60:].mean(),
            "size": model[0].weight.abs().sum().item(),
        }
        rows.append({"model": f"run_{number}.pt", **shape, "lr": min(rate, 9), **facts})
    pd.DataFrame(rows).drop(columns=["gap", "size"]).to_csv("runs.csv", index=False)
    return pd.DataFrame(rows[:12])


def compared(*more, factor=1):
    Path("mine.py").write_text(PLUGIN.format(name="mine", factor=factor))
    Path("other.py").write_text(PLUGIN.format(name="other", factor=1))
    code = "--build", "net.py:make", "--plugin", "mine.py", "--plugin", "other.py"
    return pgdl(*COMMAND, *code, "--measure", "other", "--workers", 0, "--out", "out", *more)


@pytest.mark.slow
def test_checkpoints_of_two_architectures_go_to_a_report_and_an_edit_reruns_its_own_measure(truth):
    run = compared("--measure", "mine(at=[0, 2])", "--by", "arch")
    assert run.code == 0, run.text
    assert "left out run_12.pt: the model's outputs are NaN" in run.text
    values, summary = pd.read_csv("out/values.csv"), pd.read_csv("out/summary.csv")
    assert values.model.tolist() == truth.model.tolist()
    assert values.gap.tolist() == pytest.approx(truth.gap.tolist())
    assert values["mine(at=0)"].tolist() == pytest.approx(truth["size"].tolist())
    assert summary.group.dropna().tolist() == ["ReLU"] * 4 + ["Tanh"] * 4
    assert "Within each arch" in Path("out/report.html").read_text()

    assert compared("--measure", "mine(at=0)", factor=10).code == 0
    assert [len(Path(f"{name}_calls").read_text()) for name in ("mine", "other")] == [36, 12]
    again = pd.read_csv("out/values.csv")["mine(at=0)"]
    assert again.tolist() == pytest.approx((10 * truth["size"]).tolist())


@pytest.mark.slow
def test_a_file_that_does_not_fit_its_row_fails_the_run_and_the_others_go_on(truth):
    Path("run_3.pt").write_bytes(Path("run_4.pt").read_bytes())
    runs = pd.read_csv("runs.csv").assign(train_acc=[50] * 5 + [200] + [50] * 7)
    runs.assign(bias=runs.bias.map({True: "yes", False: "no"})).to_csv("runs.csv", index=False)
    run = compared()
    assert (run.code, "the settings are arch, width, bias, lr." in run.text) == (1, True)
    assert set(truth.model) - set(pd.read_csv("out/values.csv").model) == {"run_3.pt", "run_5.pt"}


@pytest.mark.slow
def test_a_logged_result_is_not_taken_for_a_setting(truth):
    pd.read_csv("runs.csv").assign(score=truth.gap + np.arange(12) / 1e6).to_csv("runs.csv")
    assert "'score' follows the models' accuracy" in compared().text
    assert compared("--hparams", "arch,width,bias,lr").code == 0


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        (("--by", "lr"), "must part the runs"),
        (("--hparams", "hp.*"), "no column is named 'hp.*'"),
        (("--test", "train.npz"), "no examples but training examples"),
    ],
)
def test_a_fault_is_named_before_any_model_is_run(truth, more, cause):
    run = compared(*more)
    assert (run.code, cause in run.text, Path("out").exists()) == (1, True, False)


def test_a_run_that_has_its_stated_accuracy_is_not_blamed_on_the_scaling(here):
    # A bias hides the inputs under 0.35 or 0.45, which 255 times the kernel would uncover.
    x = np.float32([-0.9, -0.7, -0.5, -0.3, -0.1, 0.1, 0.3, 0.4, 0.7, 0.9]).repeat(10)[:, None]
    y = 1 * (x[:, 0] > 0)
    np.savez("train.npz", x=x, y=y)
    np.savez("test.npz", x=x - 0.08, y=y)
    Path("net.py").write_text("from torch import nn\ndef make(): return nn.Linear(1, 2)")
    for name, bias in (("a", 0.35), ("b", 0.45)):
        weights = {"weight": torch.tensor([[0.0], [1]]), "bias": torch.tensor([bias, 0])}
        torch.save(weights, f"{name}.pt")
    Path("runs.csv").write_text("model,lr,train_acc\na.pt,1,0.8\nb.pt,2,0.7\n")
    run = pgdl(*COMMAND, "--build", "net.py:make", "--measure", "mixup", "--workers", 0)
    assert "check the scaling" not in run.text
    assert pd.read_csv("out/compare/values.csv").gap.tolist() == pytest.approx([0.1, 0])
