"""Nothing that one measure does to what the probe gave it reaches the next."""

import numpy as np
import pytest
import tensorflow as tf
from helpers import SIGN_NET, SIGNED, dataset, dense_net

from pgdl_measures import MeasureError, Probe, measure
from pgdl_measures.expression import parse

CHANGES = {
    "activation": lambda model: setattr(model.layers[-1], "activation", tf.nn.softmax),
    "add": lambda model: model.add(tf.keras.layers.Softmax()),
    "pop": lambda model: model.pop(),
    "freeze": lambda model: setattr(model, "trainable", False),
    "compile": lambda model: model.compile("sgd", "mse"),
}


def two_layers():
    """Gives the logits (-2x, 2x) for a positive x."""
    return dense_net([[2]], [0], [[-1, 1]], [0, 0])


@pytest.mark.parametrize("change", CHANGES)
def test_a_keras_model_is_put_back_as_it_was(change):
    @measure
    def meddler(probe):
        CHANGES[change](probe.model)
        probe.model(np.ones((1, 1)))
        return 0

    model = two_layers()
    parse("meddler").value(Probe(model, dataset(*SIGNED)))
    assert np.asarray(model(np.ones((1, 1)))).tolist() == [[-2, 2]]
    assert len(model.trainable_weights) == 4
    assert getattr(model, "optimizer", None) is None


@pytest.mark.parametrize("change", CHANGES)
def test_the_probe_answers_only_for_the_layers_that_were_trained(change):
    probe = Probe(two_layers(), dataset(*SIGNED))
    CHANGES[change](probe.model)
    if change in ("freeze", "compile"):
        assert probe.logits(np.ones((1, 1))).tolist() == [[-2, 2]]
    else:
        with pytest.raises(MeasureError, match="were changed"):
            probe.logits(np.ones((1, 1)))


def test_arrays_may_be_changed_in_place():
    model = dense_net(*SIGN_NET)
    vars(model)["initial_weights"] = model.get_weights()
    probe = Probe(model, dataset(*SIGNED))
    for array_of in (
        lambda: probe.sample_logits(4),
        lambda: probe.kernels()[0].array,
        lambda: probe.folded_weights().weights[0],
        lambda: probe.initial_weights()[0],
        lambda: probe.weights()[0],
    ):
        before = array_of().tolist()
        array_of()[:] = 99
        assert array_of().tolist() == before


def test_a_key_that_is_no_word_can_be_named_as_the_error_says():
    @measure
    def norms(probe):
        return {"0.weight": 3}

    probe = Probe(dense_net(*SIGN_NET), dataset(*SIGNED))
    with pytest.raises(MeasureError, match="Name one") as error:
        parse("norms").number(probe)
    expression = parse(f"2 * {str(error.value).split()[-1]}")
    assert expression.value(probe) == parse(expression.text).value(probe) == 6
