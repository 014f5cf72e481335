"""A network's weights as the norms read them, with batch norm accounted for."""

from typing import Any, Dict, List, Optional, Tuple

import numpy as np

from .backends.base import BatchNorm, Network, Weights
from .layers import Kernel


def folded_kernels(network: Network) -> Tuple[List[Kernel], List[str]]:
    """The kernels in call order, and the kinds of layer whose kernels are a guess.

    A batch norm with no single kernel to fold into, as after a sum of branches, is a diagonal one.
    """
    weights, parts = network.weights(), network.parts()
    found: List[Kernel] = []
    origin: Dict[Optional[int], int] = {}  # from a layer to the kernel that its channels come from
    for position, part in enumerate(parts):
        origins = {origin.get(source) for source in part.sources}
        before = origins.pop() if len(origins) == 1 else None
        if part.norm:
            scale = _affine(part.norm, weights)[0]
            if before is not None and found[before].array.shape[-1] == len(scale):
                found[before] = found[before]._replace(array=found[before].array * scale)
            else:
                found.append(Kernel(np.diag(scale)))
        elif part.kernels:
            found.extend(part.kernels)
            origin[position] = len(found) - 1
        elif before is not None:
            origin[position] = before
    return found, sorted({kind for part in parts for kind in part.guessed})


def squared_weights(network: Network) -> List[np.ndarray]:
    """Weights for the network whose every coefficient is squared, batch norm's included."""
    weights = network.weights()
    special: Dict[Optional[int], Any] = {}
    for norm in filter(None, (part.norm for part in network.parts())):
        scale, shift = _affine(norm, weights)
        gain = np.maximum(scale**2, 1e-15)
        # Held in the statistics where they can be, because gamma and beta are both optional.
        special[norm.mean], special[norm.beta] = -(shift**2) / gain, 0
        if norm.gamma is None:
            special[norm.variance] = 1 / gain**2 - norm.epsilon
        else:
            special[norm.variance], special[norm.gamma] = 1 - norm.epsilon, gain
    squared = []
    for place, (array, is_learned) in enumerate(zip(weights, network.learned())):
        value = special.get(place, array**2 if is_learned else array)
        squared.append(np.broadcast_to(value, np.shape(array)).astype(array.dtype))
    return squared


def _affine(norm: BatchNorm, weights: Weights) -> Tuple[np.ndarray, np.ndarray]:
    scale = 1 / np.sqrt(weights[norm.variance] + norm.epsilon)
    scale *= 1 if norm.gamma is None else weights[norm.gamma]
    shift = 0 if norm.beta is None else weights[norm.beta]
    return scale, shift - scale * weights[norm.mean]
