"""Capacity: the size of the weights, and their number."""

from typing import Iterable, Optional

import numpy as np

from ..errors import NotApplicable
from ..layers import Kernel
from ..probe import Probe
from ..registry import measure
from .robustness import output_margins

LEAST_TAIL = 5


@measure(signed=True, limits={"method": ("reshape", "fft")})
def spectral_over_margin(probe: Probe, *, method: str = "reshape", samples: int = 2000) -> float:
    """Compute the log of the product of the squared spectral norms, over the squared margin.

    Parameters
    ----------
    method : {"reshape", "fft"}
        Take each kernel as a matrix, or as the circular convolution that it is, which is slow.
    samples : int
        The number of training examples.

    Returns
    -------
    float
        A larger value predicts a larger generalization gap.

    References
    ----------
    Jiang et al. (2019), "Fantastic generalization measures and where to find them".

    Examples
    --------
    >>> task = pgdl.load_task("sample_data/input_data/fashion_vgg")
    >>> table = pgdl.evaluate(task.models["model_6"], task.data, "spectral_over_margin")
    >>> print(f"{table.iloc[0, 0]:.3g}")
    10.5
    """
    norm = _circular_square if method == "fft" else _reshaped_square
    return _over_margin(probe, map(norm, probe.kernels()), samples)


@measure(signed=True)
def frobenius_over_margin(probe: Probe, *, samples: int = 2000) -> float:
    """Compute the log of the product of the squared Frobenius norms, over the squared margin.

    Parameters
    ----------
    samples : int
        The number of training examples.

    Returns
    -------
    float
        A larger value predicts a larger generalization gap.

    References
    ----------
    Jiang et al. (2019), "Fantastic generalization measures and where to find them".

    Examples
    --------
    >>> task = pgdl.load_task("sample_data/input_data/fashion_vgg")
    >>> table = pgdl.evaluate(task.models["model_6"], task.data, "frobenius_over_margin")
    >>> print(f"{table.iloc[0, 0]:.3g}")
    18
    """
    squares = (np.square(kernel.array, dtype=np.float64).sum() for kernel in probe.kernels())
    return _over_margin(probe, squares, samples)


@measure
def vc_dimension(probe: Probe) -> float:
    """Compute a bound on the VC dimension, from the numbers of kernels and of their weights.

    Returns
    -------
    float
        A larger value predicts a larger generalization gap.

    References
    ----------
    Jiang et al. (2019), "Fantastic generalization measures and where to find them".

    Examples
    --------
    >>> task = pgdl.load_task("sample_data/input_data/fashion_vgg")
    >>> table = pgdl.evaluate(task.models["model_6"], task.data, "vc_dimension")
    >>> print(f"{table.iloc[0, 0]:.3g}")
    5.62e+05
    """
    depth = len(probe.kernels())
    size = sum(kernel.array.size for kernel in probe.kernels())
    return float(depth + 2 * depth * size * np.log(22 * 1024 * depth))


@measure(needs="initial_weights")
def distance_from_init(probe: Probe) -> float:
    """Compute the squared distance of the learned weights from their initial values.

    Returns
    -------
    float
        A larger value predicts a larger generalization gap.

    References
    ----------
    The contest's starting kit (2020).

    Examples
    --------
    >>> task = pgdl.load_task("sample_data/input_data/fashion_vgg")
    >>> table = pgdl.evaluate(task.models["model_6"], task.data, "distance_from_init")
    >>> print(f"{table.iloc[0, 0]:.3g}")
    15.3
    """
    pairs = zip(probe.weights(), probe.initial_weights(), probe.learned())
    return float(sum(np.square(w - w0, dtype=np.float64).sum() for w, w0, kept in pairs if kept))


@measure(signed=True)
def path_norm(probe: Probe) -> float:
    """Compute the summed output for an input of ones, with every weight squared.

    Returns
    -------
    float
        A larger value predicts a larger generalization gap.

    References
    ----------
    Jiang et al. (2019), "Fantastic generalization measures and where to find them".

    Examples
    --------
    >>> task = pgdl.load_task("sample_data/input_data/fashion_vgg")
    >>> table = pgdl.evaluate(task.models["model_6"], task.data, "path_norm")
    >>> print(f"{table.iloc[0, 0]:.3g}")
    7.87e+03
    """
    if not probe.has_own_logits:
        raise NotApplicable("the model makes its probabilities in a way that hides its logits.")
    total = probe.squared_logits().sum(dtype=np.float64)
    if not np.isfinite(total):
        raise NotApplicable("the squared network's output is too large for its floats.")
    return float(total)


@measure(signed=True)
def weight_alpha(probe: Probe, *, weighted: bool = False) -> float:
    """Compute the mean power-law exponent of the kernels' spectra.

    Parameters
    ----------
    weighted : bool
        Whether each exponent is multiplied by log10 of the largest eigenvalue.

    Returns
    -------
    float
        A larger value predicts a larger generalization gap.

    References
    ----------
    Martin & Mahoney, as in WeightWatcher.

    Examples
    --------
    >>> task = pgdl.load_task("sample_data/input_data/fashion_vgg")
    >>> table = pgdl.evaluate(task.models["model_6"], task.data, "weight_alpha")
    >>> print(f"{table.iloc[0, 0]:.3g}")
    9.38
    """
    exponents = []
    for kernel in probe.kernels(folded=False):
        spectrum = _spectrum(kernel)
        alpha = power_law_exponent(spectrum[spectrum > 1e-10 * spectrum[-1]])
        if alpha:
            exponents.append(alpha * np.log10(spectrum[-1]) if weighted else alpha)
    if not exponents:
        raise NotApplicable(f"no kernel has the {LEAST_TAIL} eigenvalues that a fit needs.")
    return float(np.mean(exponents))


@measure
def stable_rank(probe: Probe) -> float:
    """Sum the stable ranks of the kernels.

    A stable rank is the total of the eigenvalues over the largest.

    Returns
    -------
    float
        A larger value predicts a larger generalization gap.

    References
    ----------
    Martin & Mahoney, as in WeightWatcher.

    Examples
    --------
    >>> task = pgdl.load_task("sample_data/input_data/fashion_vgg")
    >>> table = pgdl.evaluate(task.models["model_6"], task.data, "stable_rank")
    >>> print(f"{table.iloc[0, 0]:.3g}")
    71.9
    """
    spectra = [_spectrum(kernel) for kernel in probe.kernels(folded=False)]
    return float(sum(spectrum.sum() / spectrum[-1] for spectrum in spectra if spectrum[-1] > 0))


def _spectrum(kernel: Kernel) -> np.ndarray:
    """Ascending, and pooled over the positions of a convolution's window."""
    return np.sort(
        squared_singular_values(kernel.array.reshape(-1, *kernel.array.shape[-2:])).ravel()
    )


def power_law_exponent(ascending: np.ndarray) -> Optional[float]:
    """The maximum-likelihood exponent of the tail with the least Kolmogorov-Smirnov distance."""
    fits = []
    logs = np.log(ascending)
    for start in range(len(logs) - LEAST_TAIL + 1):
        tail = logs[start:] - logs[start]
        if tail[-1] > 1e-6:
            rate = 1 / tail.mean()
            distance = np.abs(1 - np.exp(-rate * tail) - np.arange(len(tail)) / len(tail)).max()
            fits.append((distance, 1 + rate))
    return float(min(fits)[1]) if fits else None


def _over_margin(probe: Probe, squares: Iterable[float], samples: int) -> float:
    probe.require_logits()
    margins = output_margins(probe.sample_logits(samples), probe.sample(samples).y)
    gamma = np.percentile(margins, 10)
    norms = np.array(list(squares))
    if gamma == 0 or not norms.all():
        raise NotApplicable("a kernel or the margin is zero: the network is dead.")
    return float(np.log(norms).sum() - 2 * np.log(abs(gamma)))


def squared_singular_values(matrix: np.ndarray) -> np.ndarray:
    """Ascending; for one matrix or a stack. From the smaller Gram matrix, which is quicker."""
    wide = matrix if matrix.shape[-2] <= matrix.shape[-1] else matrix.swapaxes(-1, -2)
    wide = wide.astype(np.result_type(wide, np.float64))
    return np.asarray(np.linalg.eigvalsh(wide @ wide.conj().swapaxes(-1, -2)))


def _spectral_square(matrix: np.ndarray, groups: int) -> float:
    """Groups make a block-diagonal matrix, whose norm is that of its largest block."""
    blocks = matrix.reshape(len(matrix), groups, -1).swapaxes(0, 1)
    return float(squared_singular_values(blocks).max())


def _reshaped_square(kernel: Kernel) -> float:
    return _spectral_square(kernel.array.reshape(-1, kernel.array.shape[-1]), kernel.groups)


def _circular_square(kernel: Kernel) -> float:
    """Exact for a circular convolution of stride 1 (Sedghi et al. 2019), a frequency at a time."""
    window = kernel.array.shape[:-2]
    if not kernel.input_size or np.prod(window) == 1:
        return _reshaped_square(kernel)
    offsets = np.indices(window).reshape(len(window), -1) * np.reshape(kernel.dilation, (-1, 1))
    taps = kernel.array.reshape(-1, *kernel.array.shape[-2:])
    # A real kernel's spectrum is symmetric, so half of the last axis is enough.
    frequencies = np.ndindex(*kernel.input_size[:-1], kernel.input_size[-1] // 2 + 1)
    phases = (np.exp(-2j * np.pi * np.divide(f, kernel.input_size) @ offsets) for f in frequencies)
    return max(_spectral_square(np.tensordot(phase, taps, 1), kernel.groups) for phase in phases)
