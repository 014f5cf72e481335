"""A network's weights as the measures read them, checked against what its pass computes."""

from typing import Any, Dict, Iterator, List, NamedTuple, Optional, Tuple

import numpy as np

from .backends.base import BatchNorm, Network, Weights
from .errors import NotApplicable
from .layers import INPUT, Kernel

Affine = Tuple[np.ndarray, np.ndarray]  # a scale and a shift
AGREEMENT = 1e-3  # of the largest value, between the kit's reading and the pass


class Folded(NamedTuple):
    """The same function, with batch norm folded into the kernel before it."""

    weights: List[np.ndarray]
    reach: List[Any]  # how far each weight moves when its folded form moves by 1; 0 if it is fixed


def kernels(network: Network, x: np.ndarray, is_folded: bool) -> List[Kernel]:
    """In call order. `x` holds a few examples.

    A scaling with no single kernel to fold into, as after a sum of branches, is a diagonal one.
    """
    _require_accounted(network)
    weights = network.weights()
    parts = network.parts()
    if not is_folded:
        return [kernel for part in parts for kernel in part.kernels]
    steps = scaling_steps(network, x, weights)
    result: List[Kernel] = []
    origin: Dict[Optional[int], int] = {}  # from a layer to the kernel that its channels come from

    def fold(scale: np.ndarray, into: Optional[int]) -> None:
        if into is not None and len(scale) in (1, result[into].array.shape[-1]):
            result[into] = result[into]._replace(array=result[into].array * scale)
        else:
            result.append(Kernel(np.diag(scale)))

    for position, part in enumerate(parts):
        origins = {origin.get(source) for source in part.sources}
        before = origins.pop() if len(origins) == 1 else None
        if part.kernels:
            result.extend(part.kernels)
            before = len(result) - 1
        if part.norm:
            fold(_affine(part.norm, weights)[0], before)
        elif before is not None:
            origin[position] = before
        if position in steps and result:  # any that comes before all kernels prepares the input
            scale = _by_channel(steps[position][0], network.layers[position].name)
            fold(scale, len(result) - 1 if len(scale) == 1 else before)
    return result


def scaling_steps(network: Network, x: np.ndarray, weights: Weights) -> Dict[int, Affine]:
    """What arithmetic with constants makes of each layer's output, found by running it."""
    last = len(network.layers) - 1  # what scales probabilities is no part of the logits
    places = [at for at in network.scalings().ends if at != last or network.has_own_logits]
    if not places:
        return {}
    rng = np.random.RandomState(0)
    trials = {}
    steps = {}
    for at in places:
        shape = network.layout.seen if at == INPUT else network.layers[at].shape
        other = rng.randn(*(shape[-1:] if at == INPUT else shape))  # an input may be resized
        trials[at] = np.stack([np.zeros(shape), np.full(shape, 1024), np.zeros(shape) + other])
    maps = {at: (0 * h, h) for at, h in trials.items()}
    for at, (shift, far, other) in network.rerouted(x[[0, 0, 0]], weights, maps)[1].items():
        steps[at] = scale, shift = (far - shift) / 1024, shift
        is_uniform = not np.ptp(scale) and not np.ptp(shift)  # which then may be rearranged
        if not (is_uniform or _agrees(scale * trials[at][2] + shift, other)):
            raise NotApplicable(f"it cannot read the scaling after {_name(network, at)}.")
    return steps


def squared_weights(network: Network) -> List[np.ndarray]:
    """Weights for the network whose every coefficient is squared, batch norm's included."""
    _require_accounted(network)
    weights = network.weights()
    special: Dict[Optional[int], Any] = {}
    for norm in filter(None, (part.norm for part in network.parts())):
        scale, shift = _affine(norm, weights)
        gain = np.maximum(scale**2, 1e-15)
        # Held in the statistics where they can be, because gamma and beta are both optional.
        special[norm.mean] = -(shift**2) / gain
        special[norm.beta] = 0
        if norm.gamma is None:
            special[norm.variance] = 1 / gain**2 - norm.epsilon
        else:
            special[norm.variance] = 1 - norm.epsilon
            special[norm.gamma] = gain
    squared = []
    for place, (array, is_learned) in enumerate(zip(weights, network.learned())):
        value = special.get(place, array**2 if is_learned or array.ndim > 1 else array)
        squared.append(np.broadcast_to(value, np.shape(array)).astype(array.dtype))
    return squared


def squared_logits(network: Network, x: np.ndarray) -> np.ndarray:
    """Those of the squared network for ones, which enter after any scaling of the input."""
    weights = squared_weights(network)
    ones = np.ones((1, *network.layout.seen))
    wanted = scaling_steps(network, x, network.weights())
    if not wanted:
        return next(network.logits(ones, weights))
    maps = {}
    # A step's constants cannot be changed, so it is given what it will turn into the right result.
    for at, (does, adds) in scaling_steps(network, x, weights).items():
        scale, shift = (1, 0) if at == INPUT else np.square(wanted[at])
        if np.any((does == 0) & ((scale != 0) | (shift != adds))):
            raise NotApplicable(f"it cannot square the scaling after {_name(network, at)}.")
        does = np.where(does == 0, 1, does)
        maps[at] = (scale / does)[None], ((shift - adds) / does)[None]
    return network.rerouted(ones, weights, maps)[0]


def folded(network: Network, x: np.ndarray) -> Folded:
    """A batch norm is folded wherever that leaves the logits of `x` as they are."""
    weights = network.weights()
    result = Folded(weights, list(map(int, network.learned())))
    folds = list(_folds(network, weights))

    def tried(start: Folded, some: List[Dict[int, Any]]) -> Optional[Folded]:
        end = Folded(list(start.weights), list(start.reach))
        for place, (value, reach) in (change for fold in some for change in fold.items()):
            own = weights[place]
            end.weights[place] = np.broadcast_to(value, own.shape).astype(own.dtype)
            end.reach[place] = reach
        logits = (np.concatenate(list(network.logits(x, w))) for w in (end.weights, weights))
        return end if _agrees(*logits) else None

    whole = tried(result, folds) if folds else result
    for fold in [] if whole else folds:
        result = tried(result, [fold]) or result
    result = whole or result
    # A scaling step may have no weights to change, so the kernel before it moves by less or more.
    parts = network.parts()
    for at, (scale, _) in scaling_steps(network, x, weights).items():
        if at != INPUT and parts[at].kernels:
            sizes = np.abs(_by_channel(scale, network.layers[at].name))
            for place in _places(parts[at].kernels[-1], weights, network):
                factors = np.broadcast_to(sizes, (weights[place].size // len(sizes), len(sizes)))
                factors = np.where(factors > 0, factors, np.inf).reshape(weights[place].shape)
                result.reach[place] = result.reach[place] / factors
    return result


def _folds(network: Network, weights: Weights) -> Iterator[Dict[int, Any]]:
    """For each batch norm after a kernel, the new value and reach of the weights at some places."""
    parts = network.parts()
    for sources, _, norm in parts:
        before = parts[sources[0]].kernels if norm and sources[0] is not None else ()
        places = _places(before[-1], weights, network) if before else []
        if not (norm and places) or before[-1].array.shape[-1] != weights[norm.mean].size:
            continue
        scale, shift = _affine(norm, weights)
        kernel, *biases = places
        shift = shift + scale * sum(weights[place] for place in biases)
        carrier = next(p for p in (norm.beta, *biases, norm.mean) if p is not None)
        fold: Dict[Any, Any] = dict.fromkeys((*biases, norm.mean), (0, 0))
        fold.update({norm.variance: (1 - norm.epsilon, 0), norm.gamma: (1, 0)})
        fold[carrier] = (-shift, 0) if carrier == norm.mean else (shift, 1)
        fold[kernel] = (before[-1].array * scale).reshape(weights[kernel].shape), 1
        fold.pop(None, None)
        yield fold


def _places(kernel: Kernel, weights: Weights, network: Network) -> List[int]:
    """Where it is among the weights, and its bias if it has one."""
    flat = kernel.array.ravel()
    alike = (p for p, w in enumerate(weights) if w.ndim > 1 and np.array_equal(w.ravel(), flat))
    place = next(alike, None)
    if place is None:
        return []
    has_next = place + 1 < len(weights) and weights[place + 1].shape == kernel.array.shape[-1:]
    return [place, place + 1] if has_next and place + 1 not in network.norm_places() else [place]


def _require_accounted(network: Network) -> None:
    names = sorted({*network.unaccounted(), *network.scalings().strays})
    if names:
        rest = f" and {len(names) - 3} more" if names[3:] else ""
        raise NotApplicable(
            f"the model applies {', '.join(names[:3])}{rest} in a way that the kit cannot read as "
            "a kernel or a scaling step, so a norm would leave that out."
        )


def _by_channel(scale: np.ndarray, layer: str) -> np.ndarray:
    rows = scale.reshape(-1, scale.shape[-1])
    if not _agrees(rows, rows[:1]):
        raise NotApplicable(f"the scaling after {layer!r} differs by position, unlike a kernel.")
    return np.asarray(rows[0] if np.ptp(rows[0]) > 1e-6 * np.abs(rows).max() else rows[0, :1])


def _name(network: Network, at: int) -> str:
    return "the input" if at == INPUT else repr(network.layers[at].name)


def _agrees(actual: np.ndarray, expected: np.ndarray) -> bool:
    return bool(np.abs(actual - expected).max() <= AGREEMENT * np.abs(expected).max())


def _affine(norm: BatchNorm, weights: Weights) -> Affine:
    scale = 1 / np.sqrt(weights[norm.variance] + norm.epsilon)
    scale *= 1 if norm.gamma is None else weights[norm.gamma]
    shift = 0 if norm.beta is None else weights[norm.beta]
    return scale, shift - scale * weights[norm.mean]
