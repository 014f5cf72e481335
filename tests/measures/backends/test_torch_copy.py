"""A task's model in PyTorch, and the model that a measure is lent."""

import copy
import sys

import keras
import numpy as np
import pytest
from helpers import KIT, SIGN_NET, SIGNED, dataset, dense_net, python

import pgdl
from pgdl.contract.loading import build_model
from pgdl_measures import MeasureError, NotApplicable, Probe, measure
from pgdl_measures.expression import parse

torch = pytest.importorskip("torch")
nn = torch.nn
from pgdl_measures.backends.torch.from_keras import torch_copy  # noqa: E402

SAMPLE = KIT / "sample_data/input_data"


def layer(name, **arguments):
    return {"layer_name": name, **arguments}


def conv(filters, size=3, strides=1, **more):
    return layer(
        "Conv2D", filters=filters, kernel_size=size, strides=strides, padding="same", **more
    )


RELU, POOL, NORM = (
    layer("Activation", activation="relu"),
    layer("MaxPool2D"),
    layer("BatchNormalization"),
)
FLAT, DROP, MEAN = layer("Flatten"), layer("Dropout", rate=0.3), layer("GlobalAvgPool2D")
VGG = [conv(8), RELU, conv(8, activation="relu"), POOL] * 3
NIN = [conv(8, 3, 2), RELU, conv(8, 1), RELU, conv(8, 1), layer("ReLU"), DROP] * 3
DENSE = [layer("Dense", units=12, activation="relu"), DROP]
# Those of the real tasks, with fewer filters, and then every other option.
ARCHITECTURES = {
    "task1": ([*VGG, FLAT, *DENSE, *DENSE, layer("Dense", units=10)], (32, 32, 3)),
    "task2": ([*NIN, conv(10, 1), MEAN], (32, 32, 3)),
    "task4": (
        [*[conv(8), NORM, RELU, conv(8, 3, 2), NORM, RELU] * 2, conv(10, 1), MEAN],
        (32, 32, 3),
    ),
    "task5": ([*[conv(8), RELU, conv(8, 3, 2), RELU] * 2, conv(10, 1), MEAN], (32, 32, 3)),
    "task6": ([*NIN, conv(102, 1), MEAN], (45, 45, 3)),
    "task7": ([*NIN, FLAT, *DENSE, layer("Dense", units=37)], (33, 40, 4)),
    "task8": ([*VGG, FLAT, *DENSE, layer("Dense", units=10)], (28, 28, 1)),
    "task9": ([*NIN, *NIN[:7], conv(10, 1), MEAN], (32, 32, 3)),
    "others": (
        [
            conv(6, [2, 3], dilation_rate=2, use_bias=False),
            layer("BatchNormalization", scale=False),
            layer("LeakyReLU", alpha=0.1),
            layer("MaxPooling2D", pool_size=2, padding="same"),
            layer("AveragePooling2D", pool_size=3, strides=2, padding="same"),
            *(FLAT, NORM, layer("ReLU", max_value=1.0), layer("Dense", units=3, activation="tanh")),
        ],
        (11, 13, 2),
    ),
}


def require_same_logits(model, module, x):
    with torch.no_grad():
        logits = module(torch.from_numpy(x).movedim(-1, 1)).numpy()
    np.testing.assert_allclose(logits, model(x).numpy(), atol=1e-4)


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_the_copy_gives_the_logits_of_keras(name):
    layers, shape = ARCHITECTURES[name]
    model = build_model({"model_config": layers, "input_shape": list(shape)}, name)
    rng = np.random.RandomState(0)
    model.set_weights(
        [1.4 * w + rng.rand(*w.shape) / 5 * (w.ndim == 1) for w in model.get_weights()]
    )
    module = torch_copy(model)
    assert all(type(part).__module__.startswith("torch.nn") for part in module.modules())
    require_same_logits(model, module, rng.randn(8, *shape).astype(np.float32))


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["digits_dense", "fashion_vgg", "house_numbers", "cifar_vgg", "fashion_nin"]
)
def test_the_copy_of_every_trained_model(name, reference):
    is_sample = (SAMPLE / name).exists()
    task = pgdl.load_task(SAMPLE / name if is_sample else reference(f"zoos/{name}.zip"))
    x = next(task.data.batch(32).as_numpy_iterator())[0]
    for model in task.models.values():
        require_same_logits(model, torch_copy(model), x)


def test_a_model_that_is_no_chain_has_no_copy():
    inputs = keras.Input((3,))
    hidden = keras.layers.Dense(3)(inputs)
    with pytest.raises(NotApplicable, match="is a Add"):
        torch_copy(keras.Model(inputs, keras.layers.Add()([hidden, inputs])))
    with pytest.raises(NotApplicable, match="options or connections"):
        torch_copy(keras.Sequential([inputs, keras.layers.ReLU(threshold=0.5)]))


def test_a_task_gives_the_same_values_in_both_frameworks():
    measures = ["winner", "distance_from_init", "margin(samples=100)"]
    tables = []
    for framework in ("keras", "torch"):
        task = pgdl.load_task(SAMPLE / "fashion_vgg", framework=framework)
        tables.append(pgdl.evaluate(task.models["model_6"], task.data, measures)[measures])
    assert task.data[0][0].shape == task.test[0][0].shape == (1, 28, 28)
    x, y = task.test.tensors
    accuracy = (task.models["model_6"](x).argmax(1) == y).double().mean().item()
    assert accuracy == pytest.approx(task.accuracies.test_accuracy["model_6"], abs=1e-3)
    np.testing.assert_allclose(*tables, rtol=1e-3)


@pytest.mark.slow
def test_plain_keras_opens_a_tasks_model(tmp_path):
    model = pgdl.load_task(SAMPLE / "fashion_vgg").models["model_6"]
    model.save(tmp_path / "model.keras")
    code = (
        "import sys; sys.modules['pgdl'] = None; import keras, numpy; "
        "print(float(keras.models.load_model('model.keras')(numpy.ones((1, 28, 28, 1)))[0, 0]))"
    )
    printed = python("-c", code, cwd=tmp_path, executable=sys.executable).stdout
    assert float(printed) == pytest.approx(float(model(np.ones((1, 28, 28, 1)))[0, 0]), rel=1e-4)


@pytest.mark.parametrize("own", ["keras", "torch"])
def test_autograd_goes_through_the_model_and_no_measure_sees_anothers_changes(own):
    @measure(framework="torch")
    def slope(probe):
        x = probe.as_input(probe.sample(4).x).requires_grad_()
        (gradient,) = torch.autograd.grad(probe.model(x)[:, 1].sum(), x)
        nn.init.zeros_(probe.model[0].weight)
        return gradient.mean()

    @measure
    def vandal(probe):
        if own == "keras":
            probe.model.set_weights([7 + 0 * w for w in probe.model.get_weights()])
        else:
            nn.init.constant_(probe.model[0].weight, 7)
        return len(probe.sample(2).y)

    model = dense_net(*SIGN_NET)
    probe = Probe(model if own == "keras" else torch_copy(model), dataset(*SIGNED))
    assert parse("slope + 0 * vandal").value(probe) == 1
    assert slope(probe) == 1
    assert probe.kernels()[0].array.tolist() == model.get_weights()[0].tolist() == [[-1, 1]]


@pytest.mark.parametrize("own", ["keras", "torch"])
@pytest.mark.parametrize("call", ["refresh", "weights", "kernels"])
def test_the_probe_does_not_answer_for_weights_that_a_measure_has_changed(own, call):
    @measure
    def pruned(probe):
        probe.kernels()
        if own == "keras":
            probe.model.set_weights([0 * w for w in probe.model.get_weights()])
        else:
            probe.model[0].weight.data.zero_()
        getattr(probe, call)()
        return 0

    model = dense_net(*SIGN_NET)
    probe = Probe(model if own == "keras" else torch_copy(model), dataset(*SIGNED))
    with pytest.raises(MeasureError, match=r"weights of probe\.model were changed"):
        parse("pruned").value(probe)
    assert probe.weights()[0].tolist() == model.get_weights()[0].tolist() == [[-1, 1]]


class Cosine(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Linear(3, 4)
        self.centres = nn.Parameter(3 * torch.randn(3, 4))

    def features(self, x):
        return 4 * nn.functional.normalize(nn.functional.hardsigmoid(self.body(x)) - 0.5)

    def forward(self, x):
        return nn.functional.linear(self.features(x), nn.functional.normalize(self.centres))


def test_curvature_is_in_the_stored_weights_and_features_are_those_that_the_kernel_gets():
    torch.manual_seed(0)
    net, x, y = Cosine(), torch.randn(30, 3), torch.arange(30) % 3
    measures = ["hessian_top(tolerance=1e-4)", "neural_collapse"]
    top, collapse = pgdl.evaluate(net, (x, y), measures)[measures].iloc[0]

    exact = copy.deepcopy(net).double()
    weights = nn.utils.parameters_to_vector(exact.parameters()).detach()

    def gradient(point):
        nn.utils.vector_to_parameters(point, exact.parameters())
        loss = nn.functional.cross_entropy(exact(x.double()), y)
        return torch.cat([g.flatten() for g in torch.autograd.grad(loss, [*exact.parameters()])])

    steps = 1e-4 * torch.eye(len(weights))
    hessian = torch.stack([gradient(weights + s) - gradient(weights - s) for s in steps]) / 2e-4
    assert top == pytest.approx(torch.linalg.eigvalsh(hessian)[-1].item(), rel=0.01)

    h = net.features(x).detach().double().numpy()
    means = np.stack([h[y == label].mean(axis=0) for label in range(3)])
    within, between = np.cov((h - means[y]).T, bias=True), np.cov(means.T, bias=True)
    assert collapse == pytest.approx(np.trace(within @ np.linalg.pinv(between, 1e-9)) / 3, rel=1e-3)


@pytest.mark.parametrize("prefix", ["", "_orig_mod.", "module.", "module._orig_mod."])
def test_initial_weights_may_come_from_a_wrapper_but_not_from_another_model(prefix):
    net = nn.Sequential(nn.Linear(1, 2))
    net.initial_weights = {prefix + name: w + 2 for name, w in net.state_dict().items()}
    assert parse("distance_from_init").value(Probe(net, dataset(*SIGNED))) == pytest.approx(
        4 * 2**2
    )
    del net.initial_weights[f"{prefix}0.bias"]
    with pytest.raises(NotApplicable, match=r"lacks .*0\.bias"):
        parse("distance_from_init").value(Probe(net, dataset(*SIGNED)))
