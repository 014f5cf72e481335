"""Training one model of a zoo until it fits its training set. Runs in a worker."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from scipy.special import logsumexp

from pgdl.contract.files import write_json
from pgdl.contract.loading import build_model
from pgdl.contract.shards import read_arrays
from pgdl.contract.weights import INITIAL, TRAINED, write_weights
from pgdl.zoo.families import layers_of
from pgdl.zoo.recipe import Recipe

ATTEMPTS = 3
SHIFT_PIXELS = 2
MIXUP_ALPHA = 0.4
LOWEST_RATE = 1 / 8  # of the first learning rate, below which plateaus do not halve it
MIN_PROGRESS = 0.005  # a smaller relative fall of the training loss is a plateau
_OPTIMIZERS = {
    "adam": keras.optimizers.Adam,
    "adamw": keras.optimizers.AdamW,
    "rmsprop": keras.optimizers.RMSprop,
    "sgd": functools.partial(keras.optimizers.SGD, momentum=0.9),
}


def train_model(recipe: Recipe, number: int, task_folder: Path) -> dict[str, Any]:
    """Write model_<number> into the task's folder, and return its metrics.

    A run can stall on an unlucky start, so one that does not fit begins again from another.
    """
    for attempt in range(ATTEMPTS):
        key = [recipe.seed, number, attempt] if attempt else [recipe.seed, number]
        metrics = _train(recipe, number, task_folder, np.random.RandomState(key))
        if recipe.is_fitted(metrics):
            break
    return {**metrics, "attempts": attempt + 1} if attempt else metrics


def _train(
    recipe: Recipe, number: int, task_folder: Path, rng: np.random.RandomState
) -> dict[str, Any]:
    settings = {**recipe.fixed, **recipe.cells()[number]}
    (x, y), test = _examples(task_folder)
    classes = int(max(y.max(), test[1].max())) + 1
    keras.backend.clear_session()
    keras.utils.set_random_seed(int(rng.randint(2**31)))
    tf.config.experimental.enable_op_determinism()

    folder = task_folder / f"model_{number}"
    config = {
        "model_config": layers_of(recipe.family, settings, classes),
        "input_shape": list(x.shape[1:]),
    }
    model = build_model(config, f"{recipe.name}/{folder.name}")
    write_json(folder / "config.json", config)
    if recipe.family == "task2_nin":
        model.set_weights([_to_bfloat16(array) for array in model.get_weights()])
    write_weights(folder / INITIAL, model)

    optimizer = _optimizer(settings)
    train_epoch = _epoch_function(model, optimizer, settings)
    evaluate = evaluation_function(model)
    size = min(settings["batch_size"], len(x))
    targets = np.eye(classes, dtype=np.float32)[y]
    best_loss = np.inf
    last_progress = 0
    for epochs in range(1, recipe.max_epochs + 1):
        rows = rng.permutation(len(x))[: len(x) // size * size]
        epoch = augment(x[rows], targets[rows], settings["augmentation"].split("+"), rng)
        batches = (array.reshape(-1, size, *array.shape[1:]) for array in epoch)
        epoch_loss = float(train_epoch(*batches))
        accuracy, loss = evaluate(x, y)
        if recipe.is_fitted({"train_acc": accuracy, "train_loss": loss}) or not np.isfinite(loss):
            break
        # The loss over a whole epoch is far steadier than that at its end.
        is_starting = accuracy < 0.5  # a slow start is no plateau
        if is_starting or epoch_loss < (1 - MIN_PROGRESS) * best_loss:
            best_loss = epoch_loss
            last_progress = epochs
        elif recipe.patience and epochs - last_progress >= recipe.patience:
            halved = float(optimizer.learning_rate.numpy()) / 2
            optimizer.learning_rate.assign(max(halved, LOWEST_RATE * settings["learning_rate"]))
            last_progress = epochs
    write_weights(folder / TRAINED, model)
    test_accuracy, test_loss = evaluate(*test)
    # JSON has no NaN, which is the loss of a run that diverged.
    train_loss, test_loss = np.nan_to_num([loss, test_loss], nan=np.inf).clip(max=1e30).tolist()
    return {
        "train_acc": accuracy,
        "test_acc": test_accuracy,
        "train_loss": train_loss,
        "test_loss": test_loss,
        "epochs": epochs,
    }


def _to_bfloat16(array: np.ndarray) -> np.ndarray:
    """Round to 8 significant bits, which halves the compressed size of random initial weights."""
    return np.asarray(tf.cast(tf.cast(array, tf.bfloat16), tf.float32))


def augment(
    x: np.ndarray, targets: np.ndarray, kinds: list[str], rng: np.random.RandomState
) -> tuple[np.ndarray, np.ndarray]:
    if "flip" in kinds:
        x = np.where(rng.rand(len(x), 1, 1, 1) < 0.5, x[:, :, ::-1], x)
    if "shift" in kinds:
        edge = (SHIFT_PIXELS, SHIFT_PIXELS)
        padded = np.pad(x, [(0, 0), edge, edge, (0, 0)], "edge")
        height, width = x.shape[1:3]
        corners = rng.randint(2 * SHIFT_PIXELS + 1, size=(len(x), 2))
        x = np.stack([padded[n, i : i + height, j : j + width] for n, (i, j) in enumerate(corners)])
    if "mixup" in kinds:
        weight = rng.beta(MIXUP_ALPHA, MIXUP_ALPHA, len(x)).astype(np.float32)
        x, targets = ((a.T + weight * (np.roll(a, 1, axis=0) - a).T).T for a in (x, targets))
    return x, targets


def evaluation_function(model: Any) -> Callable[[np.ndarray, np.ndarray], tuple[float, float]]:
    """Return a function that gives the model's accuracy and cross-entropy on labelled inputs."""
    signature = [tf.TensorSpec(model.input_shape)]
    predict = tf.function(lambda x: model(x, training=False), signature, autograph=False)

    def evaluate(x: np.ndarray, y: np.ndarray) -> tuple[float, float]:
        batches = [predict(x[start : start + 256]) for start in range(0, len(x), 256)]
        logits = np.concatenate(batches)
        losses = logsumexp(logits, axis=1) - logits[np.arange(len(y)), y]
        return float(np.mean(logits.argmax(axis=1) == y)), float(losses.mean())

    return evaluate


def _optimizer(settings: dict[str, Any]) -> Any:
    decoupled = settings["optimizer"] == "adamw"
    options = {"weight_decay": float(settings["weight_decay"])} if decoupled else {}
    return _OPTIMIZERS[settings["optimizer"]](float(settings["learning_rate"]), **options)


def _epoch_function(model: Any, optimizer: Any, settings: dict[str, Any]) -> Any:
    variables = model.trainable_variables
    optimizer.build(variables)
    kernels = [variable for variable in variables if variable.ndim > 1]

    def step(total: Any, batch: Any) -> Any:
        with tf.GradientTape() as tape:
            logits = model(batch[0], training=True)
            loss = tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(batch[1], logits))
            if settings["weight_decay"] and settings["optimizer"] != "adamw":
                loss += settings["weight_decay"] * tf.add_n([tf.nn.l2_loss(k) for k in kernels])
        optimizer.apply(tape.gradient(loss, variables), variables)
        return total + loss

    def epoch(x: Any, targets: Any) -> Any:
        return tf.foldl(step, (x, targets), initializer=0.0, parallel_iterations=1)

    return tf.function(epoch, autograph=False)


@functools.lru_cache(maxsize=1)
def _examples(task_folder: Path) -> Any:
    return read_arrays(task_folder, "train"), read_arrays(task_folder, "test")
