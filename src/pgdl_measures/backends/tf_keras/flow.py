"""A small U-Net that learns to carry noise, at time 0, to images, at time 1 (Lipman et al. 2023).

It draws no random numbers of its own, so NumPy's seed decides all that it does.
"""

from typing import Any, Dict, Tuple

import numpy as np
import tensorflow as tf

from .numerics import exact

NARROW = 48  # channels
WIDE = 96  # channels, at the lower resolution
CONDITION = 64  # the size of the embedding of time, class and pose
BLOCKS = {"a": NARROW, "b": WIDE, "c": WIDE, "d": NARROW}
WAVES = np.pi * np.geomspace(0.5, 16, 8, dtype=np.float32)  # by which the time is encoded
POSE = 3  # numbers that say how an image was flipped and shifted
ADAM_RATE = 2e-3
KERNEL_RATE = 1e-2  # of the kernels' orthogonalised steps
WARM_UP = 50  # steps
AVERAGING = 0.995  # the decay of the weights' moving average
_ROLES = ("now", "mean", "momentum", "square")

NamedWeights = Dict[str, Any]


class FlowNetwork:
    """The sides of `shape` are multiples of 4. The label `classes` stands for any class."""

    def __init__(self, shape: Tuple[int, ...], classes: int, rng: np.random.RandomState) -> None:
        first = _initial(shape, classes, rng)
        self._now, self._mean, self._momentum, self._square = self._all = [
            {name: tf.Variable(np.float32(array * kept)) for name, array in first.items()}
            for kept in (1, 1, 0, 0)
        ]
        images = tf.TensorSpec((None, *shape))
        times = tf.TensorSpec([None])
        given = [times, tf.TensorSpec([None], tf.int32), tf.TensorSpec([None, POSE])]
        self._step = tf.function(
            self._learn, [tf.TensorSpec([]), images, images, *given], autograph=False
        )
        self._mean_velocity = tf.function(
            lambda *inputs: _velocity(self._mean, *inputs), [images, *given], autograph=False
        )

    def learn(self, step: int, x: np.ndarray, noise: np.ndarray, *given: np.ndarray) -> None:
        """`given` are each image's time, label and pose."""
        with exact():
            self._step(np.float32(step), x, noise, *given)

    def velocity(self, z: np.ndarray, *given: np.ndarray) -> np.ndarray:
        """By the running mean of the weights."""
        with exact():
            return np.asarray(self._mean_velocity(z, *given).numpy())

    def state(self) -> Dict[str, np.ndarray]:
        return {
            f"{r}.{n}": v.numpy()
            for r, variables in zip(_ROLES, self._all)
            for n, v in variables.items()
        }

    def restore(self, state: Any) -> None:
        for role, variables in zip(_ROLES, self._all):
            for name, variable in variables.items():
                variable.assign(state[f"{role}.{name}"])

    def _learn(self, step: Any, x: Any, noise: Any, t: Any, labels: Any, poses: Any) -> None:
        """Muon for the inner kernels, which halves the steps that are needed, and else Adam."""
        z = noise + t[:, None, None, None] * (x - noise)
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(
                tf.square(_velocity(self._now, z, t, labels, poses) - (x - noise))
            )
        warmth = tf.minimum(step / WARM_UP, 1)
        memory = tf.minimum(AVERAGING, step / (step + 9))
        for name, slope in tape.gradient(loss, self._now).items():
            momentum = self._momentum[name].assign(0.9 * self._momentum[name] + 0.1 * slope)
            if name[-1] in "12" or name == "down":
                change = KERNEL_RATE * _orthogonal(0.9 * momentum + 0.1 * slope)
            else:
                square = self._square[name].assign(0.99 * self._square[name] + 0.01 * slope * slope)
                change = ADAM_RATE * momentum / (tf.sqrt(square / (1 - 0.99**step)) + 1e-8)
            now = self._now[name].assign_sub(warmth * change)
            self._mean[name].assign_add((1 - memory) * (now - self._mean[name]))


def _initial(shape: Tuple[int, ...], classes: int, rng: np.random.RandomState) -> NamedWeights:
    def drawn(*sizes: int) -> np.ndarray:
        return np.asarray(rng.randn(*sizes) / np.sqrt(np.prod(sizes[:-1])))

    height, width, channels = shape
    weights = {
        "labels": 0.5 * rng.randn(classes + 1, CONDITION),
        "clock": drawn(2 * len(WAVES) + POSE, CONDITION),
        "places": np.zeros((height // 2, width // 2, NARROW)),
        "in": drawn(3, 3, 4 * channels, NARROW),
        "down": drawn(1, 1, 4 * NARROW, WIDE),
        "up": drawn(1, 1, WIDE, 4 * NARROW) / 2,
        "context": np.zeros((WIDE, WIDE)),
        "out": np.zeros((3, 3, NARROW, 4 * channels)),
        "skip": np.zeros((CONDITION, 1)),
    }
    for name, size in BLOCKS.items():
        weights[name + "1"] = drawn(3, 3, size, size)
        weights[name + "2"] = drawn(3, 3, size, size) / 10
        weights[name + "_tuning"] = np.zeros((CONDITION, 2 * size))
    return weights


def _velocity(w: NamedWeights, z: Any, t: Any, labels: Any, poses: Any) -> Any:
    clock = tf.concat([tf.sin(t[:, None] * WAVES), tf.cos(t[:, None] * WAVES), poses], 1)
    label = tf.one_hot(labels, w["labels"].shape[0]) @ w["labels"]
    condition = tf.nn.swish(clock @ w["clock"] + label)

    def convolved(h: Any, name: str) -> Any:
        return tf.nn.conv2d(h, w[name], 1, "SAME")

    def block(h: Any, name: str) -> Any:
        scale, shift = tf.split((condition @ w[name + "_tuning"])[:, None, None], 2, -1)
        return h + convolved(tf.nn.relu(convolved(h, name + "1") * (1 + scale) + shift), name + "2")

    fine = block(convolved(tf.nn.space_to_depth(z, 2), "in") + w["places"], "a")
    coarse = block(convolved(tf.nn.space_to_depth(fine, 2), "down"), "b")
    coarse += (tf.reduce_mean(coarse, [1, 2]) @ w["context"])[:, None, None]
    fine += tf.nn.depth_to_space(convolved(block(coarse, "c"), "up"), 2)
    out = tf.nn.depth_to_space(convolved(block(fine, "d"), "out"), 2)
    return out + z * (condition @ w["skip"])[:, None, None]


def _orthogonal(kernel: Any) -> Any:
    """Five Newton-Schulz steps toward singular values of 1 (Jordan et al. 2024)."""
    x = tf.reshape(kernel, [-1, kernel.shape[-1]])
    x /= tf.norm(x) + 1e-12
    for _ in range(5):
        gram = tf.matmul(x, x, transpose_a=True)
        x = 3.4445 * x + x @ (2.0315 * gram @ gram - 4.775 * gram)
    return tf.reshape(x, kernel.shape)
