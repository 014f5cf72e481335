"""Which GPUs a framework can really use, and sharing them among the workers on a machine."""

import contextlib
import functools
import itertools
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

import filelock

from pgdl.contract.errors import PgdlError

# Each prints the name of every GPU that it can use, on a line of its own.
_QUERIES = {
    "tensorflow": """
import tensorflow as tf
for gpu in tf.config.list_physical_devices("GPU"):
    print("gpu:", tf.config.experimental.get_device_details(gpu).get("device_name", gpu.name))
""",
    "torch": """
import torch
for number in range(torch.cuda.device_count() if torch.cuda.is_available() else 0):
    print("gpu:", torch.cuda.get_device_name(number))
""",
}
_CUDNN_BUILDS = "nvidia-cudnn-cu12", "nvidia-cudnn-cu13"
_TITLES = {"tensorflow": "TensorFlow", "torch": "PyTorch"}


class Device(NamedTuple):
    gpus: Sequence[str]  # as CUDA_VISIBLE_DEVICES names them
    text: str  # for the user


@functools.cache
def find_device(*frameworks: str) -> Device:
    """Ask each framework in a process of its own, since CUDA would stay started in this one."""
    if not (frameworks and shutil.which("nvidia-smi")):
        return Device([], "CPU")
    names = {framework: gpus_of(framework) for framework in frameworks}
    gpus = max(names.values(), key=len)
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    if not gpus and listed is not None and not re.match(r"\d|GPU-|MIG-", listed):
        return Device([], f"CPU, because CUDA_VISIBLE_DEVICES={listed!r} hides the GPUs")
    lacking = " and ".join(_TITLES[framework] for framework in names if not names[framework])
    reason = (
        f"because {lacking} finds no GPU, although there is an NVIDIA driver. "
        "docs/running.md says how to install its CUDA libraries"
    )
    if not gpus:
        return Device([], f"CPU, {reason}")
    if all(map(_is_installed, _CUDNN_BUILDS)):
        raise PgdlError(
            f"{' and '.join(_CUDNN_BUILDS)} are both installed, and overwrite each other's files. "
            "Make a new environment with one of the commands in docs/running.md."
        )
    # CUDA takes the entries of the list in order, up to the first that it cannot use.
    ids = listed.split(",")[: len(gpus)] if listed else list(map(str, range(len(gpus))))
    text = f"GPU ({', '.join(gpus)})"
    return Device(ids, f"{text}, but some work is on the CPU, {reason}" if lacking else text)


def _is_installed(package: str) -> bool:
    return any(metadata.distributions(name=package))


def gpus_of(framework: str) -> list[str]:
    command = [sys.executable, "-P", "-c", _QUERIES[framework]]
    answer = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    return re.findall(r"^gpu: (.*)", answer.stdout, re.M)


def claim_gpu(gpus: Sequence[str]) -> tuple[str, filelock.BaseFileLock] | None:
    """Return the GPU with the fewest workers on this machine, and the lock that counts this one."""
    for place in itertools.count() if gpus else ():
        for gpu in gpus:
            name = re.sub(r"\W", "_", f"pgdl {os.getuid()} {socket.gethostname()} {gpu} {place}")
            lock = filelock.FileLock(Path(tempfile.gettempdir(), name), thread_local=False)
            with contextlib.suppress(filelock.Timeout):
                lock.acquire(blocking=False)
                return gpu, lock
    return None
