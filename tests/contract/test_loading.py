import numpy as np
import pytest
import tensorflow as tf
from helpers import KIT, pgdl, python, read, write_entry

from pgdl.contract.errors import PgdlError
from pgdl.contract.loading import build_model, load_model
from pgdl.contract.shards import load_dataset, write_shards
from pgdl.contract.tasks import find_tasks

INGESTION = KIT / "ingestion_program" / "ingestion.py"


def built(*layers, shape=(8, 8, 3)):
    return build_model({"model_config": list(layers), "input_shape": list(shape)}, "config.json")


def test_keras_2_spellings():
    model = built(
        {
            "layer_name": "Convolution2D",
            "filters": 4.0,
            "kernel_size": [3.0, 3.0],
            "input_shape": [8, 8, 3],
            "kernel_regularizer": {"class_name": "L1L2", "config": {"l1": 0, "l2": 0.001}},
            "bias_regularizer": {"class_name": "l2", "config": {"l": 0.001}},
            "kernel_initializer": {"class_name": "HeNormal", "config": {"dtype": "float32"}},
        },
        {"layer_name": "LeakyReLU", "alpha": 0.1},
        {"layer_name": "MaxPool2D", "pool_size": 2.0},
        {"layer_name": "BatchNormalization", "axis": [3], "fused": True},
        {"layer_name": "Dropout", "rate": 0.0},
        {"layer_name": "GlobalAvgPool2D"},
    )
    assert model.output_shape == (None, 4)
    assert model.layers[1](np.array([-1.0])).numpy() == pytest.approx([-0.1])


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        ({"layer_name": "Lambda", "function": "x"}, "could run code"),
        ({"layer_name": "TFSMLayer", "filepath": "x"}, "could run code"),
        ({"layer_name": "Dense", "units": 2, "activation": {"module": "os"}}, "could run code"),
        ({"layer_name": "Dense", "units": 2, "bias_initializer": {"class_name": "get"}}, "not in"),
        ({"layer_name": "deserialize"}, "is no Keras layer"),
        ({"layer_name": "Conv2d"}, "Did you mean 'Conv2D'"),
        ({"layer_name": "Dense", "units": 2, "unitz": 2}, "layer 0: .*unitz"),
        ({"layer_name": "Dense", "units": 10**12}, "past the limit"),
        ("Dense", "expected an object"),
    ],
)
def test_a_config_names_only_harmless_keras_layers(layer, message):
    with pytest.raises(PgdlError, match=message):
        built(layer)


def test_the_model_offers_what_2020_entries_use(tiny_root):
    model = load_model(tiny_root / "input_data/tiny/model_2")
    x = tf.constant([[1.0, 5.0]])
    with tf.GradientTape() as tape:
        logits = model(x, tape=tape)
    assert tape.batch_jacobian(logits, model.layers[0]._last_seen_input).numpy().tolist() == [
        [[-3, 0], [3, 0]]
    ]
    assert [array.tolist() for array in model.initial_weights] == [[[0, 0], [0, 0]], [0, 0]]
    layer = model.get_layer(index=0)
    assert layer.get_config()["units"] == 2
    assert tf.keras.Model(layer.input, layer.output)(x).numpy().tolist() == [[-3, 3]]
    assert tf.keras.models.clone_model(model).output_shape == (None, 2)


def test_shards_are_read_in_numeric_order(tmp_path, monkeypatch):
    monkeypatch.setattr("pgdl.contract.shards.EXAMPLES_PER_SHARD", 1)
    write_shards(tmp_path, "train", np.zeros((12, 1)), np.arange(12))
    assert [int(y) for _, y in load_dataset(tmp_path)] == list(range(12))


def test_both_layouts_and_a_single_task_are_found(root):
    (task,) = find_tasks(root)
    assert find_tasks(task.folder) == find_tasks(root / "input_data") == [task]
    flat = root.with_name("flat")
    flat.mkdir()
    task.reference.rename(task.folder.rename(flat / "tiny") / task.reference.name)
    assert find_tasks(flat)[0].reference == flat / "tiny/model_configs.json"


@pytest.mark.slow
def test_ingestion_passes_program_dir_and_outlives_a_failure(root, tmp_path):
    entry = tmp_path / "entry"
    entry.mkdir()
    (entry / "helper.py").write_text("OFFSET = 10")
    (entry / "complexity.py").write_text(
        "import helper, numpy\n"
        "def complexity(model, dataset, program_dir):\n"
        f"    assert program_dir == {str(entry)!r}\n"
        "    n = model.get_weights()[0][0, 1]\n"
        "    assert n != 3, 'three'\n"
        "    return numpy.array([n + helper.OFFSET])\n"
    )
    run = python(INGESTION, root, tmp_path / "out", INGESTION.parent, entry, cwd=KIT)
    assert run.returncode == 1
    assert "tiny/model_2" in run.stderr
    assert list(read(tmp_path / "out/tiny.predict").values()) == [11, 12, None, 14, 15, 16, 17, 18]


@pytest.mark.slow
def test_ingestion_keeps_the_budget(root, tmp_path):
    entry = write_entry(tmp_path / "entry", "time.sleep(4 * (n == 1))\nreturn n")
    run = python(INGESTION, root, tmp_path, INGESTION.parent, entry, "--budget", 0.5)
    assert run.returncode == 1
    assert list(read(tmp_path / "tiny.predict").values())[2:] == ["EXCEEDED"] * 6


@pytest.mark.slow
def test_the_organisers_toy_data_scores_as_it_is(reference, here):
    run = pgdl("score", reference("toy_data.zip"), "--workers", 0)
    assert run.code == 0, run.text
    assert len(read(here / "out/toy_data.predict")) == 18
    assert 0 <= read(here / "out/scores.json")["task_toy_data_score"] <= 1
