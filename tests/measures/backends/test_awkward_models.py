"""Networks as people write them get their plain twin's values, and are left as they were."""

import copy
import random
from functools import partial

import numpy as np
import pytest

import pgdl
from pgdl.data.arrays import rows_of
from pgdl_measures import Probe
from pgdl_measures.families import curvature
from pgdl_measures.registry import MEASURES

torch = pytest.importorskip("torch", reason="needs PyTorch: pip install '.[torch]'")
nn, F = torch.nn, torch.nn.functional
pytestmark = pytest.mark.filterwarnings("ignore")

RNG = np.random.default_rng(0)
Y = np.arange(45) % 3
X = np.float32(RNG.random((3, 3, 6, 6))[Y] + RNG.random((45, 3, 6, 6)))
IDS = np.where(RNG.random((45, 6)) < 0.5, 301 + Y[:, None], RNG.integers(290, 310, (45, 6)))
QUICKER = [
    f"{name}(samples=60)" if "samples" in measure.defaults() else name
    for name, measure in MEASURES.items()
]


class Net(nn.Module):
    def __init__(self, forward, **parts):
        super().__init__()
        self.run = forward
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, x):
        return self.run(self, x)


def trained(model, x=X):
    optimizer = torch.optim.Adam([p for p in model.parameters() if p.requires_grad], 0.02)
    model.initial_weights = copy.deepcopy(model.state_dict())
    for _ in range(25):
        optimizer.zero_grad()
        F.cross_entropy(model(torch.tensor(x)), torch.tensor(Y)).backward()
        optimizer.step()
    return model


def cnn(wrap=lambda layer: layer):
    return nn.Sequential(wrap(nn.Conv2d(3, 4, 3)), nn.ReLU(), nn.Flatten(), wrap(nn.Linear(64, 3)))


def with_twin(model, weights_of=lambda layer: (layer.weight, layer.bias)):
    """The plain network with the arrays that the model applies, now and before its training."""

    def plain(model):
        twin = cnn()
        model.eval()(torch.tensor(X))
        for at in (0, 3):
            twin[at].load_state_dict(
                dict(zip(("weight", "bias"), weights_of(model[at]), strict=True))
            )
        return twin

    initial = plain(model).state_dict()
    twin = plain(trained(model.train()))
    twin.initial_weights = initial
    return model.train(), twin, X


class Lora(nn.Module):
    def __init__(self, base):
        super().__init__()
        is_dense = isinstance(base, nn.Linear)
        self.base, self.drop = base.requires_grad_(False), nn.Dropout(0.1)
        self.down = nn.Linear(64, 2, False) if is_dense else nn.Conv2d(3, 2, 3, bias=False)
        self.up = nn.Linear(2, 3, False) if is_dense else nn.Conv2d(2, 4, 1, bias=False)

    def forward(self, x):
        return self.base(x) + 2 * self.up(self.down(self.drop(x)))

    def merged(self):
        change = 2 * self.up.weight.flatten(1) @ self.down.weight.flatten(1)
        return self.base.weight + change.view_as(self.base.weight), self.base.bias


class Applied(nn.Module):
    """A layer whose kernel is a function of what it stores."""

    def __init__(self, change, layer):
        super().__init__()
        self.change, self.stored, self.bias = change, layer.weight, layer.bias

    @property
    def weight(self):
        return self.change(self.stored)

    def forward(self, x):
        return (F.linear if x.ndim == 2 else F.conv2d)(x, self.weight, self.bias)


def clipped(weight):
    weight.data.clamp_(-0.3, 0.3)
    return weight


def pruned(layer):
    from torch.nn.utils import prune

    return prune.l1_unstructured(layer, "weight", 0.3)


def adapted(**options):
    peft = pytest.importorskip("peft", reason="needs peft")
    config = peft.LoraConfig(r=2, target_modules=["0", "3"], **options)
    model = trained(peft.get_peft_model(cnn(), config))
    del model.initial_weights
    return model, copy.deepcopy(model).merge_and_unload(), X


def halved(build, x):
    model = trained(build(), x).bfloat16()
    return model, copy.deepcopy(model).float(), x


def bag():
    def forward(net, ids):
        return net.head(net.table(ids.long()).mean(1))

    return Net(forward, table=nn.Embedding(310, 4), head=nn.Linear(4, 3))


def sequential(kind):
    def build(is_first):
        def forward(net, x):
            h = net.body(net.front(x if is_first else x.transpose(0, 1)))
            return net.head((h[0] if kind == "gru" else h).mean(1 if is_first else 0))

        options = {"batch_first": is_first}
        body = (
            nn.GRU(4, 4, **options)
            if kind == "gru"
            else nn.TransformerEncoderLayer(4, 2, 8, 0, **options)
        )
        return Net(forward, front=nn.Linear(3, 4), body=body, head=nn.Linear(4, 3))

    x = X[:, :, 0].swapaxes(1, 2).copy()
    twin, model = trained(build(True), x), build(False)
    model.load_state_dict(twin.state_dict())
    model.initial_weights = twin.initial_weights
    return model, twin, x


def counting():
    """It keeps statistics in any mode, as an observer does, and has a forward of its own."""

    def forward(net, x):
        net.seen += len(x)
        net.last = x
        return net.body(x)

    twin = trained(cnn())
    model = Net(forward, body=copy.deepcopy(twin))
    model.register_buffer("seen", torch.zeros(()))
    model.body[3].forward = model.body[3].forward
    model.body[0].register_forward_hook(lambda *_: None)
    model.initial_weights = {f"body.{name}": each for name, each in twin.initial_weights.items()}
    return model, twin, X


def in_a_file_named_lightning():
    twin = trained(Net(lambda net, x: net.body(2 * x - 2), body=cnn()))
    model = copy.deepcopy(twin)
    members = {"forward": Net.forward, "__module__": "lightning_module"}
    model.__class__ = type("Net", (nn.Module,), members)
    return model, twin, X


AWKWARD = {
    "weight norm": lambda: with_twin(cnn(nn.utils.parametrizations.weight_norm)),
    "weight norm by a hook": lambda: with_twin(cnn(nn.utils.weight_norm)),
    "spectral norm": lambda: with_twin(cnn(nn.utils.parametrizations.spectral_norm)),
    "pruned": lambda: with_twin(cnn(pruned)),
    "standardised": lambda: with_twin(
        cnn(partial(Applied, lambda w: (w - w.mean()) / w.std() / 4))
    ),
    "clipped in place": lambda: with_twin(cnn(partial(Applied, clipped))),
    "own LoRA": lambda: with_twin(cnn(Lora), Lora.merged),
    "peft's LoRA": adapted,
    "peft's DoRA": partial(adapted, use_dora=True),
    "bfloat16": partial(halved, cnn, X),
    "bfloat16 with token ids": partial(halved, bag, IDS),
    "GRU, steps first": partial(sequential, "gru"),
    "attention, steps first": partial(sequential, "attention"),
    "with state of its own": counting,
    "in lightning_module.py": in_a_file_named_lightning,
}


def snapshot(model):
    state = {name: (each.dtype, each.tolist()) for name, each in model.state_dict().items()}
    modules = [
        {
            name: list(each) if "hooks" in name and each else id(each)
            for name, each in vars(m).items()
        }
        for m in model.modules()
    ]
    flags = [(id(p), p.requires_grad, p.grad is None) for p in model.parameters()]
    settings = torch.is_grad_enabled(), torch.serialization.get_safe_globals()
    return state, modules, flags, settings, torch.get_rng_state().tolist(), random.getstate()


@pytest.mark.parametrize("kind", AWKWARD)
def test_every_measure_equals_the_plain_twins_and_the_model_is_left_as_it_was(kind):
    torch.manual_seed(0)
    model, twin, x = AWKWARD[kind]()
    before = snapshot(model)
    measures = QUICKER
    if kind in ("weight norm", "weight norm by a hook", "spectral norm", "pruned", "standardised"):
        # Curvature is in the stored weights, which these do not share with their plain forms.
        measures = [text for text in QUICKER if not hasattr(curvature, text.partition("(")[0])]
        assert pgdl.evaluate(model, (x, Y), "hessian_top(samples=60)").iloc[0, 0] > 0
    found, expected = (pgdl.evaluate(each, (x, Y), measures).iloc[0] for each in (model, twin))
    assert snapshot(model) == before
    assert expected[measures].notna().sum() >= 12
    assert found.get("note") == expected.get("note")
    found, expected = (row.drop("note", errors="ignore").to_dict() for row in (found, expected))
    assert found == pytest.approx(expected, rel=2e-3, abs=1e-6, nan_ok=True)
    layers = [pgdl.layers(each, (x, Y)) for each in (model, twin)]
    assert layers[0]["shape"].equals(layers[1]["shape"])
    if kind != "with state of its own":
        assert layers[0].name.equals(layers[1].name)


def test_an_interrupt_at_any_point_of_the_set_up_leaves_nothing_behind(monkeypatch):
    model, real = counting()[0], nn.Module.register_forward_hook
    before = snapshot(model)
    for left in ([1] * count for count in (0, 3, 9)):

        def register(*arguments, left=left, **options):
            hook = real(*arguments, **options)
            if not left:
                raise KeyboardInterrupt
            return left.pop() and hook

        monkeypatch.setattr(nn.Module, "register_forward_hook", register)
        with pytest.raises(KeyboardInterrupt):
            pgdl.evaluate(model, (X, Y), "margin")
        assert snapshot(model) == before


@pytest.mark.parametrize("is_module", [True, False])
def test_a_model_of_probabilities_sees_no_input_beyond_the_datas_range(is_module):
    def forward(net, x):
        seen.extend([x.min().item(), x.max().item()])
        return 0.5 * net.body(x).softmax(1) + 0.5 * net.body(x.flip(-1)).softmax(1)

    seen, model = [], Net(forward, body=trained(cnn()))
    given = model if is_module else lambda x: model(torch.from_numpy(x))
    assert (
        0.5
        < pgdl.estimate(given, (X, np.where(np.arange(45) < 9, 0, Y))).train_accuracy.item()
        < 0.9
    )
    assert X.min() <= min(seen) < max(seen) <= X.max()


def test_a_model_that_insists_on_16_bits_gets_a_note():
    model = Net(lambda net, x: net.body(x.bfloat16()), body=trained(cnn()).bfloat16())
    assert "computes in 16 bits" in pgdl.evaluate(model, (X, Y), "constrained_margin").note.item()


def test_a_table_with_a_column_of_codes_is_no_text():
    def forward(net, x):
        return net.head(torch.cat([x[:, :5], net.table(x[:, 5].long())], 1))

    x = np.float32(np.c_[X[:, 0, 0, :5], Y])
    model = trained(Net(forward, table=nn.Embedding(3, 2), head=nn.Linear(7, 3)), x)
    y = np.arange(150) % 3
    x = np.float32(np.c_[x[y, :5] + RNG.normal(0, 0.3, (150, 5)), y])
    found = pgdl.estimate([model, lambda x: model(torch.from_numpy(x))], (x, y))
    assert found.estimated_accuracy.nunique() == 1
    assert "texts" not in str(found.attrs["warnings"])


@pytest.mark.parametrize("framework", ["keras", "torch"])
def test_a_batch_norm_after_a_sum_of_branches_is_a_kernel_of_its_own(framework):
    if framework == "torch":
        parts = {name: nn.Linear(4, 3) for name in "ab"} | {"norm": nn.BatchNorm1d(3, eps=1.0)}
        model = Net(lambda net, x: net.norm(net.a(x) + net.b(x)), **parts)
    else:
        import keras

        x = keras.Input((4,))
        total = keras.layers.Add()([keras.layers.Dense(3)(x) for _ in "ab"])
        model = keras.Model(x, keras.layers.BatchNormalization(epsilon=1.0)(total))
    probe = Probe(model, rows_of(X[:, 0, 0, :4], Y))
    *branches, norm = (kernel.array for kernel in probe.kernels())
    assert [each.shape for each in branches] == [(4, 3)] * 2
    np.testing.assert_allclose(norm, np.eye(3) / np.sqrt(2), rtol=1e-6)
