"""The winning solution of PGDL: the consistency of representations times their robustness.

Sections and equations are those of Natekar & Sharma (2020). Where the paper and its authors'
released program differ, this follows the program, whose minibatches `winner_batches` draws.
"""

import numpy as np

from ..layers import first_with_strides
from ..perturbations import mean_per_class
from ..probe import Probe
from ..registry import measure
from .clustering import davies_bouldin
from .winner_batches import clustering_batches, interpolations, mixup_pairs


@measure
def winner(probe: Probe) -> float:
    """Multiply the Davies-Bouldin index by the label-wise mixup error, as PGDL's winner did.

    Both factors are free of scale, so their product can be compared across architectures.

    Returns
    -------
    float
        A larger value predicts a larger generalization gap.

    References
    ----------
    Natekar & Sharma (2020), section 5, "DBI * Label-Wise Mixup".

    Examples
    --------
    >>> task = pgdl.load_task("sample_data/input_data/fashion_vgg")
    >>> table = pgdl.evaluate(task.models["model_6"], task.data, "winner")
    >>> print(f"{table.iloc[0, 0]:.3g}")
    0.274
    """
    return davies_bouldin_index(probe) * label_wise_mixup_error(probe)


def davies_bouldin_index(probe: Probe) -> float:
    """Measure how loosely the first layer's representations cluster by class (section 4.1)."""
    first_layer = first_with_strides(probe.layers, among=(0, 1, 2))
    indices = []
    for x, y in clustering_batches(probe):
        # Equation 1: reduce the dimension by max-pooling. The program's stride is 4.
        features = probe.activations(x, first_layer, pool=4).reshape(len(y), -1)
        # Equations 2 to 4: for each class, the worst ratio of scatter to separation.
        indices.append(davies_bouldin(features, y, over="max", norm=2, moment=1))
    return float(np.mean(indices))


def label_wise_mixup_error(probe: Probe) -> float:
    """Measure the error rate halfway between two training examples of a class (section 4.2)."""
    pairs = mixup_pairs(probe)
    # Equations 5 and 6: interpolate with lambda = 0.5, and keep the label.
    parts = interpolations(probe, pairs, weight=0.5)
    predictions = np.concatenate(
        [logits.argmax(axis=1) for x in parts for logits in probe.logit_batches(x)]
    )
    # Equations 9 and 10: average the 0-1 loss in each class, and then over the classes.
    is_wrong = predictions[pairs.row] != pairs.label
    return mean_per_class(is_wrong, pairs.class_in_batch)
