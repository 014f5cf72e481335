"""The generalization gap, as seen on a generator's samples. See docs/methods.md."""

from typing import Callable, Optional

import numpy as np

from ..estimation.edges import alignment_for
from ..estimation.generator import LEARNED_FROM, State, trainer
from ..estimation.synthetic import Alignment
from ..estimation.trial import PARENTS, too_few
from ..examples import most_examples
from ..probe import Probe
from ..registry import Between, measure
from .estimated_gap import estimated_gap

WEIGHT_OF_SAMPLES = 0.5


@measure(signed=True, limits={"steps": Between(0)}, slow=True)
def generated_gap(probe: Probe, *, steps: int = 0, samples: int = 6000) -> float:
    """Average `estimated_gap` and the drop in accuracy on a generator's samples.

    The generator is trained once on the training images. On other inputs, the value is
    `estimated_gap`.

    Parameters
    ----------
    steps : int
        A cap on the generator's training steps. With 0, it follows the number of examples.
    samples : int
        The number of generated images.

    Returns
    -------
    float
        A larger value predicts a larger generalization gap.

    References
    ----------
    This project; see docs/methods.md. The idea is that of Zhang, Gupta, Saunshi & Arora (2022).

    Examples
    --------
    >>> task = pgdl.load_task("sample_data/input_data/fashion_vgg")
    >>> untrained = "generated_gap(steps=2, samples=50)"  # the defaults take some minutes
    >>> table = pgdl.evaluate(task.models["model_6"], task.data, untrained)
    >>> print(f"{table.iloc[0, 0]:.3g}")
    0.575
    """
    on_mixup_examples = estimated_gap(probe)
    if not needs_generator(probe):
        return float(on_mixup_examples)
    x = generated_images(probe, steps, samples)
    y = np.resize(probe.sample(LEARNED_FROM).y, len(x))
    training = np.mean(probe.sample_logits(PARENTS).argmax(axis=1) == probe.sample(PARENTS).y)
    on_samples = training - np.mean(probe.logits(x).argmax(axis=1) == y)
    return float(WEIGHT_OF_SAMPLES * on_samples + (1 - WEIGHT_OF_SAMPLES) * on_mixup_examples)


def needs_generator(probe: Probe) -> bool:
    """Return whether there are enough images, whose pixels a generator's loss can go by."""
    has_images = len(probe.input_shape) == 3 and probe.input_shape[-1] <= 4
    if not has_images or too_few(probe.sample(PARENTS).y, probe.count()):
        return False
    return alignment_for(probe) is not Alignment.NONE


def trainer_for(probe: Probe, steps: int, samples: int) -> Callable[[State], State]:
    count = min(samples, most_examples(probe.input_shape))
    return trainer(probe.sample(LEARNED_FROM), probe.seed, steps, count)


def generated_images(
    probe: Probe, steps: int, samples: int, trained: Optional[State] = None
) -> np.ndarray:
    """Return the samples that a task's models share, from a `trained` generator or a new one."""

    def generate() -> np.ndarray:
        state = trained
        if state is None:
            train = trainer_for(probe, steps, samples)
            state = train({})
            while "samples" not in state:
                state = train(state)
        return state["samples"]

    return probe.share(("generated", steps, samples), generate)
