import shutil

import numpy as np
import pytest
from helpers import dense_net, edit_json, pgdl, read, write_entry

from pgdl.contract.shards import write_shards
from pgdl.contract.weights import write_weights

SHARD = "dataset_1/train/shard_0.tfrecord"
WEIGHTS = "model_3/weights.hdf5"


def rewrite(name, change):
    return lambda task: (task / name).write_bytes(change((task / name).read_bytes()))


def weights(kernel):
    return lambda task: write_weights(task / WEIGHTS, dense_net(kernel, np.zeros(len(kernel[0]))))


def examples(x, y):
    return lambda task: write_shards(task, "train", np.array(x), np.array(y))


FATAL = {
    "shard_0.tfrecord: truncated or corrupt": rewrite(SHARD, lambda b: b[:-7]),
    "tfrecord: truncated or corrupt": rewrite(SHARD, lambda b: b[:40] + b"?" + b[41:]),
    "d_0.tfrecord: truncated or corrupt": rewrite(
        SHARD, lambda b: b[: len(b) // 2 + 5]
    ),  # a header
    "shard_0.tfrecord: empty": rewrite(SHARD, lambda b: b""),
    "training set is empty": lambda task: (task / SHARD).unlink(),
    "shard_1.tfrecord is missing": lambda t: shutil.copy(t / SHARD, t / SHARD.replace("0", "2")),
    "model_3/weights.hdf5: truncated": rewrite(WEIGHTS, lambda b: b[:1000]),
    "model_3/weights.hdf5: missing": lambda task: (task / WEIGHTS).unlink(),
    "weights_init.hdf5: truncated": rewrite("model_3/weights_init.hdf5", lambda b: b"text"),
    "shape (2, 3) where (2, 2) is needed": weights([[1, 1, 1], [1, 1, 1]]),
    "model_3/weights.hdf5: array 0 holds NaN": weights([[np.nan, 1], [1, 1]]),
    "model_3/config.json: not valid JSON": rewrite("model_3/config.json", lambda b: b[:-3]),
    "has 2 outputs, but the training set has the label 2": examples([[0, 0], [1, 1]], [1, 2]),
    "holds the label -1": examples([[0, 0], [1, 1]], [1, -1]),
    "NaN or infinite inputs": examples([[0, np.inf], [1, 1]], [0, 1]),
    "input_shape is [2], but the training examples have shape [3]": examples(np.eye(3), [0, 1, 0]),
    "no folder for model_3": lambda task: shutil.rmtree(task / "model_3"),
    "no entry for model_9": lambda task: shutil.copytree(task / "model_3", task / "model_9"),
    "model_3: train accuracy is 0.0%, but the reference says 100.0%": weights([[1, -1], [0, 0]]),
}
DOUBTFUL = {
    "model_1 copy: not named": lambda t: shutil.copytree(t / "model_1", t / "model_1 copy"),
}


@pytest.mark.parametrize("message", {**FATAL, **DOUBTFUL})
@pytest.mark.slow
def test_each_mishap_is_named_by_check_and_by_score(root, here, message):
    {**FATAL, **DOUBTFUL}[message](root / "input_data/tiny")
    check = pgdl("check", root, "--workers", 0)
    assert check.code == 1
    assert message in check.text
    score = pgdl("score", root, "--submission", write_entry(here / "entry"), "--workers", 0)
    assert message in score.text
    assert "Traceback" not in score.text
    assert score.code == (message in FATAL)
    if message in FATAL:
        assert read(here / "out/scores.json")["task_average_score"] == 0


def test_stray_files_mean_nothing(root, here):
    for folder in (root / "input_data", root / "input_data/tiny", root / "reference_data"):
        for name in ("README", ".DS_Store", "._model_0"):
            (folder / name).write_text("?")
        (folder / "__MACOSX/model_0").mkdir(parents=True)
    (root / "input_data/tiny/dataset_1/train/._shard_0.tfrecord").write_text("?")
    assert pgdl("check", root, "--workers", 0).code == 0


def test_test_shards_reveal_another_models_weights(root):
    # Every model gets all of these right, so only model_0's record is true.
    write_shards(root / "input_data/tiny", "test", np.array([[-1, 0], [1, 0]]), np.array([0, 1]))
    reference = root / "reference_data/tiny/model_configs.json"
    edit_json(reference, lambda models: models["0"]["metrics"].update(test_acc=1.0))
    run = pgdl("check", root, "--workers", 0)
    assert run.code == 1
    assert "model_1: test accuracy is 100.0%, but the reference says 89.0%" in run.text
    assert "model_0:" not in run.text


@pytest.mark.slow
def test_winner_says_that_a_sorted_set_matters(root, here):
    y = np.repeat([0, 1], 40)
    write_shards(root / "input_data/tiny", "train", np.stack([2.0 * y - 1, np.arange(80)], 1), y)
    run = pgdl("score", root, "--workers", 0)
    assert run.code == 0
    assert "winner depends on its order" in run.text
