"""The settings under which a GPU gives the CPU's values. Every pass runs inside them."""

import contextlib
import os
from typing import Any, Iterator, Sequence

import torch


@contextlib.contextmanager
def exact(device: Any, modules: Sequence[Any]) -> Iterator[None]:
    """Compute in full float32, with random numbers that follow from the CPU's seed."""
    with contextlib.ExitStack() as stack:
        is_cuda = device.type == "cuda"
        stack.enter_context(torch.random.fork_rng([device] if is_cuda else []))
        if torch.amp.is_autocast_available(device.type):
            stack.enter_context(torch.autocast(device.type, enabled=False))
        if is_cuda:
            torch.cuda.default_generators[device.index].manual_seed(torch.initial_seed())
            stack.enter_context(exact_cuda(modules))
        yield


@contextlib.contextmanager
def exact_cuda(modules: Sequence[Any]) -> Iterator[None]:
    """NVIDIA_TF32_OVERRIDE=1 allows TF32."""
    cudnn = torch.backends.cudnn
    with contextlib.ExitStack() as stack:
        stack.enter_context(setting(cudnn, "deterministic", True))
        if os.environ.get("NVIDIA_TF32_OVERRIDE") != "1":
            _forbid_tf32(stack)
        if any(isinstance(module, torch.nn.RNNBase) for module in modules):
            # cuDNN differentiates a recurrent layer only in training mode, and only once.
            stack.enter_context(setting(cudnn, "enabled", False))
        yield


def _forbid_tf32(stack: contextlib.ExitStack) -> None:
    """PyTorch has an old switch and new ones, and `cudnn.flags()` fails unless they agree."""
    cudnn: Any = torch.backends.cudnn
    matmul = torch.backends.cuda.matmul
    if not hasattr(cudnn, "conv"):  # before PyTorch 2.9
        for part in (cudnn, matmul):
            stack.enter_context(setting(part, "allow_tf32", False))
        return
    for part in (cudnn.conv, cudnn.rnn, matmul, cudnn):  # so the parent is restored first
        stack.callback(_restore_precision, part, part.fp32_precision)
    with contextlib.suppress(RuntimeError):  # they disagree already
        stack.enter_context(setting(cudnn, "allow_tf32", False))
    for part in (cudnn, cudnn.conv, cudnn.rnn, matmul):
        if part.fp32_precision != "ieee":
            part.fp32_precision = "ieee"


def _restore_precision(part: Any, precision: str) -> None:
    part.fp32_precision = "none"  # with which it follows its parent, if that gives the same
    if part.fp32_precision != precision:
        part.fp32_precision = precision


@contextlib.contextmanager
def setting(owner: Any, name: str, value: Any) -> Iterator[None]:
    before = getattr(owner, name)
    try:
        setattr(owner, name, value)
        yield
    finally:
        setattr(owner, name, before)
