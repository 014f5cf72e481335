"""A generator of synthetic images, trained on the training set once for all of its models."""

from typing import Any, Callable, Dict, Tuple

import numpy as np
from scipy import ndimage

from ..examples import Sample
from .kernel_ridge import KernelRidge
from .trial import PARENTS

LEARNED_FROM = 20_000  # images, at most
LONGEST_SIDE = 32  # pixels
BATCH = 32  # images
ROUND = 250  # steps
PATIENCE = 4  # rounds without a gain on the held-back images
STEPS_FOR_2000 = 5000  # for 2,000 images, and more with the root of their number
MOST_STEPS = 25_000
HELD_BACK = 128  # images
POSED_SHARE = 0.7  # of a batch, which is flipped and shifted
UNLABELLED_SHARE = 0.1  # of a batch, for classifier-free guidance
LONGEST_SHIFT = 2  # pixels
SAMPLING_STEPS = 8
GUIDED_STEPS = 5  # the first of those
PILOT = 500  # samples, on which the strength of guidance is chosen
CLARITY = 0.9  # the share of its lead over chance that the reference model should keep on samples
MOST_GUIDANCE = 3.0


State = Dict[str, np.ndarray]  # empty at first, and with "samples" once training has ended


def trainer(examples: Sample, seed: int, steps: int, count: int) -> Callable[[State], State]:
    """Return the function that takes a state of training one round further."""
    generator = _Generator(examples, seed)
    return lambda state: generator.after(state, most_steps(len(examples.y), steps), count)


def most_steps(examples: int, cap: int) -> int:
    return cap or int(
        np.clip(STEPS_FOR_2000 * np.sqrt(examples / 2000), STEPS_FOR_2000, MOST_STEPS)
    )


class _Generator:
    """It works on standardised images of at most 32 by 32, and gives them back in their size."""

    def __init__(self, examples: Sample, seed: int) -> None:
        from ..backends.tf_keras.flow import FlowNetwork

        self._examples = examples
        self._seed = seed
        x, y = examples
        self._mean = float(x[:PARENTS].mean())
        self._deviation = float(x[:PARENTS].std()) or 1.0
        self._y = y.astype(np.int32)
        self._any = int(y.max()) + 1
        sides = np.minimum(x.shape[1:3], LONGEST_SIDE)
        self._x = (_resized(x, sides) - self._mean) / self._deviation
        self._x = np.pad(self._x, [(0, 0), *((0, -side % 4) for side in sides), (0, 0)], "edge")
        self._sides = sides
        self._flow = FlowNetwork(self._x.shape[1:], self._any, self._rng(0))

    def after(self, state: State, steps: int, count: int) -> State:
        """The state a round later; or the samples, once the held-back images gain no more."""
        held = min(HELD_BACK, len(self._y) // 10 + 1)
        losses = list(state.get("losses", ()))
        if state:
            self._flow.restore(state)
        done = len(losses) * ROUND
        rng = self._rng(2 + len(losses))
        if done >= steps or len(losses) - np.argmin([*losses, np.inf]) > PATIENCE:
            return {"samples": self.samples(count)}
        for step in range(done + 1, min(done + ROUND, steps) + 1):
            rows = rng.randint(held, len(self._y), BATCH)
            x, poses = _posed(self._x[rows], rng)
            labels = np.where(rng.rand(BATCH) < UNLABELLED_SHARE, self._any, self._y[rows])
            self._flow.learn(step, x, *_noise_and_times(x, rng), labels.astype(np.int32), poses)
        loss = self._loss(np.resize(np.arange(held), 2 * HELD_BACK))
        return {**self._flow.state(), "losses": np.array([*losses, loss])}

    def samples(self, count: int) -> np.ndarray:
        """Guided toward their classes, until the reference model finds them nearly as clear."""
        x, y = (array[:PARENTS] for array in self._examples)
        reference = KernelRidge(x, y)
        pilot = np.resize(self._y, min(PILOT, count))
        plain, guided = (
            np.mean(reference.predictions(self._drawn(pilot, g)) == pilot) for g in (1, 2)
        )
        chance = np.bincount(y).max() / len(y)
        wanted = chance + CLARITY * (np.mean(reference.predictions_left_out() == y) - chance)
        guidance = np.clip(1 + (wanted - plain) / max(guided - plain, 1e-3), 1, MOST_GUIDANCE)
        return self._drawn(np.resize(self._y, count), float(guidance))

    def _drawn(self, y: np.ndarray, guidance: float) -> np.ndarray:
        rng = self._rng(1)
        parts = []
        real, _ = self._examples
        for labels in np.array_split(y, -(-len(y) // 50)):
            z = rng.randn(len(labels), *self._x.shape[1:]).astype(np.float32)
            before = None
            upright = np.zeros((len(labels), 3), np.float32)
            for step in range(SAMPLING_STEPS):
                t = np.full(len(labels), step / SAMPLING_STEPS, np.float32)
                v = self._flow.velocity(z, t, labels, upright)
                if guidance > 1 and step < GUIDED_STEPS:
                    v += (guidance - 1) * (
                        v - self._flow.velocity(z, t, 0 * labels + self._any, upright)
                    )
                # Adams and Bashforth's step, which is of second order at the cost of Euler's.
                z = z + (v if before is None else 1.5 * v - 0.5 * before) / SAMPLING_STEPS
                before = v
            z = z[:, : self._sides[0], : self._sides[1]] * self._deviation + self._mean
            parts.append(_resized(z, real.shape[1:3]))
        return np.asarray(np.clip(np.concatenate(parts), real.min(), real.max()), np.float32)

    def _loss(self, rows: np.ndarray) -> float:
        x = self._x[rows]
        noise, t = _noise_and_times(x, self._rng(1))
        z = noise + t[:, None, None, None] * (x - noise)
        upright = np.zeros((len(x), 3), np.float32)
        return float(
            np.mean(np.square(self._flow.velocity(z, t, self._y[rows], upright) - x + noise))
        )

    def _rng(self, stream: int) -> np.random.RandomState:
        return np.random.RandomState([self._seed, stream])


def _posed(x: np.ndarray, rng: np.random.RandomState) -> Tuple[np.ndarray, np.ndarray]:
    """Flipped and shifted, which delays memorization. The network is told the pose."""
    poses = np.c_[
        rng.randint(2, size=len(x)), rng.randint(-LONGEST_SHIFT, LONGEST_SHIFT + 1, (len(x), 2))
    ]
    poses *= rng.rand(len(x), 1) < POSED_SHARE
    padded = np.pad(x, [(0, 0), *[(LONGEST_SHIFT, LONGEST_SHIFT)] * 2, (0, 0)], "edge")
    height, width = x.shape[1:3]
    moved = [
        image[LONGEST_SHIFT + down :, LONGEST_SHIFT + right :][:height, :width][:, :: 1 - 2 * flip]
        for image, (flip, down, right) in zip(padded, poses)
    ]
    return np.stack(moved), np.asarray(poses / [1, LONGEST_SHIFT, LONGEST_SHIFT], np.float32)


def _noise_and_times(x: np.ndarray, rng: np.random.RandomState) -> Tuple[Any, Any]:
    return np.float32(rng.randn(*x.shape)), np.float32(1 / (1 + np.exp(rng.randn(len(x)))))


def _resized(x: np.ndarray, sides: Any) -> np.ndarray:
    if tuple(sides) == x.shape[1:3]:
        return x
    return np.stack(
        [ndimage.zoom(image, (*np.divide(sides, x.shape[1:3]), 1), order=1) for image in x]
    )
