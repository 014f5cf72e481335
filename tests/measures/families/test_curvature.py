"""Against a tiny network's whole Hessian and its examples' gradients, from PyTorch's autograd."""

import numpy as np
import pytest
from helpers import SIGN_NET, SIGNED, dataset, dense_net, value

import pgdl
from pgdl_measures import NotApplicable, Probe
from pgdl_measures.expression import parse

torch = pytest.importorskip("torch")
RNG = np.random.RandomState(0)
WEIGHTS = [np.float32(RNG.randn(*shape)) for shape in [(3, 5), (5,), (5, 3), (3,)]]
X, Y = np.float32(RNG.randn(60, 3)), np.arange(60) % 3
FLAT = torch.tensor(np.concatenate([w.ravel() for w in WEIGHTS]), dtype=torch.float64)


def losses(flat):
    a, b, c, d = (
        p.reshape(w.shape) for p, w in zip(flat.split([15, 5, 15, 3]), WEIGHTS, strict=True)
    )
    logits = (torch.tensor(X).double() @ a + b).relu() @ c + d
    return torch.nn.functional.cross_entropy(logits, torch.tensor(Y), reduction="none")


HESSIAN = torch.autograd.functional.hessian(lambda flat: losses(flat).mean(), FLAT).numpy()
GRADIENTS = torch.autograd.functional.jacobian(losses, FLAT).numpy()


def collapse():
    h = np.maximum(X @ WEIGHTS[0] + WEIGHTS[1], 0).astype(float)
    means = np.stack([h[label == Y].mean(axis=0) for label in range(3)])
    within, between = (np.cov(each.T, bias=True) for each in (h - means[Y], means))
    return np.trace(within @ np.linalg.pinv(between, 1e-9)) / 3


STEP = 0.05 * GRADIENTS.sum(axis=0) / np.linalg.norm(GRADIENTS.sum(axis=0))
EXACT = {
    "hessian_top": (np.linalg.eigvalsh(HESSIAN)[-1], 5e-3),
    "hessian_trace(draws=400)": (np.trace(HESSIAN), 0.12),  # three standard errors
    "sam_sharpness": (float((losses(FLAT + torch.tensor(STEP)) - losses(FLAT)).mean()), 1e-3),
    "fisher_rao": (np.sqrt(np.mean((GRADIENTS @ FLAT.numpy()) ** 2)), 1e-4),
    "gradient_noise": (GRADIENTS.var(axis=0).sum(), 1e-4),
    "relative_flatness": (
        np.einsum("isit,st", HESSIAN[20:35, 20:35].reshape(5, 3, 5, 3), WEIGHTS[2].T @ WEIGHTS[2]),
        1e-4,
    ),
    "neural_collapse": (collapse(), 1e-4),
    "stable_rank": (
        sum((np.linalg.norm(w) / np.linalg.norm(w, 2)) ** 2 for w in WEIGHTS[::2]),
        1e-5,
    ),
}


@pytest.fixture(scope="module", params=["keras", "torch"])
def probe(request):
    model = torch.nn.Sequential(torch.nn.Linear(3, 5), torch.nn.ReLU(), torch.nn.Linear(5, 3))
    model.load_state_dict(
        dict(zip(model.state_dict(), (torch.tensor(w.T) for w in WEIGHTS), strict=True))
    )
    data = dataset(X, Y)
    return Probe(dense_net(*WEIGHTS) if request.param == "keras" else model, data)


def test_the_probes_second_order_is_exact_for_each_vector(probe):
    for _ in range(2):
        v = [RNG.randn(*w.shape) for w in WEIGHTS]
        flat, found = (
            np.concatenate([e.ravel() for e in each])
            for each in (v, probe.hessian_product(X, Y, v))
        )
        assert found == pytest.approx(HESSIAN @ flat, abs=1e-4)
        assert probe.gradient_products(X, Y, v) == pytest.approx(GRADIENTS @ flat, abs=1e-4)
    assert probe.gradient_norms(X, Y) == pytest.approx(np.linalg.norm(GRADIENTS, axis=1), abs=1e-4)


@pytest.mark.parametrize("name", EXACT)
def test_each_measure_has_its_exact_value(probe, name):
    expected, tolerance = EXACT[name]
    assert parse(name).value(probe) == pytest.approx(expected, rel=tolerance)


def test_attention_has_a_second_derivative():
    torch.manual_seed(0)
    block = torch.nn.TransformerEncoderLayer(4, 2, 8, 0, "gelu", batch_first=True)
    model = torch.nn.Sequential(block, torch.nn.Flatten(), torch.nn.Linear(12, 3)).eval()
    x, y, squares = torch.randn(20, 3, 4), torch.tensor(Y[:20]), []
    for row in range(20):
        loss = torch.nn.functional.cross_entropy(model(x[[row]]), y[[row]])
        slopes = torch.autograd.grad(loss, list(model.parameters()))
        squares.append(
            sum((g * w).sum().item() for g, w in zip(slopes, model.parameters(), strict=True)) ** 2
        )
    with pytest.warns(UserWarning, match="near chance"):
        row = pgdl.evaluate(model, (x, y), ["fisher_rao", "hessian_top"]).iloc[0]
    assert row.fisher_rao == pytest.approx(np.sqrt(np.mean(squares)), rel=1e-3)
    assert row.hessian_top > 0


def test_normalised_logits_of_two_classes_have_no_sharpness():
    with pytest.raises(NotApplicable, match="two classes"):
        value("adaptive_sharpness", dense_net(*SIGN_NET), *SIGNED)


def test_collapse_needs_a_class_with_two_examples():
    with pytest.raises(NotApplicable, match="two examples"):
        value("neural_collapse", dense_net(*WEIGHTS), X[:3], Y[:3])


class Head(torch.nn.Module):
    """A last layer that reads a sequence through a step that is not a layer."""

    def __init__(self, read):
        super().__init__()
        torch.manual_seed(0)
        self.body, self.last, self.read = torch.nn.Linear(3, 6), torch.nn.Linear(6, 3), read

    def features(self, x):
        return self.read(self.body(x).relu())

    def forward(self, x):
        return self.last(self.features(x))


SEQUENCES = np.float32(np.random.RandomState(1).randn(60, 4, 3))


@pytest.mark.parametrize("name", ["neural_collapse", "relative_flatness"])
@pytest.mark.parametrize("read", [lambda h: h[:, 0], lambda h: h[:, -1], lambda h: h.mean(1)])
def test_the_features_are_those_that_the_last_layer_reads(name, read):
    model = Head(read)
    features = model.features(torch.tensor(SEQUENCES)).detach().numpy()
    expected = value(name, model.last, features, Y)
    assert value(name, model, SEQUENCES, Y) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("name", ["neural_collapse", "relative_flatness"])
def test_maps_that_the_last_layer_reads_whole_are_not_averaged(name):
    x, last = SEQUENCES.reshape(60, 3, 2, 2), torch.nn.Conv2d(3, 3, 2)
    dense = torch.nn.Linear(12, 3)
    dense.load_state_dict({"weight": last.weight.flatten(1), "bias": last.bias})
    expected = value(name, dense, x.reshape(60, -1), Y)
    for layers in (last, torch.nn.Flatten()), (torch.nn.Flatten(), torch.nn.Dropout(), dense):
        assert value(name, torch.nn.Sequential(*layers), x, Y) == pytest.approx(expected, rel=1e-4)


def test_the_features_are_what_the_last_kernel_gets_after_any_arithmetic():
    def pooled(h):
        return h[:, 1] / h[:, 1].sum(1, keepdim=True).add(1)

    model = Head(pooled)
    received = []
    last = [part for part in model.modules() if isinstance(part, torch.nn.Linear)][-1]
    hook = last.register_forward_pre_hook(lambda _, inputs: received.append(inputs[0].detach()))
    model(torch.tensor(SEQUENCES))
    hook.remove()
    expected = value("neural_collapse", torch.nn.Sequential(last), received[0].numpy(), Y)
    assert value("neural_collapse", model, SEQUENCES, Y) == pytest.approx(expected, rel=1e-3)
