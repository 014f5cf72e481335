"""PyTorch weights from a file, with none of the file's code run."""

import argparse
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pgdl.contract.errors import PgdlError, listing

try:
    import torch
except ImportError:
    raise PgdlError('this model needs PyTorch: run `pip install ".[torch]"`.') from None

from pgdl_measures.backends.torch.state import unwrapped

# Where training scripts keep the weights in a checkpoint, beside the optimiser's state.
_CHECKPOINT_KEYS = ("state_dict", "model_state_dict", "model_state", "model", "net", "weights")
# What they keep beside it that is data and not code: their arguments, and NumPy's numbers.
_PLAIN_DATA = [
    *(argparse.Namespace, np.dtype, np.float64(0).__reduce__()[0]),
    *(type(np.dtype(kind)) for kind in ("float32", "float64", "int32", "int64")),
]


def read_weights_into(path: Path, build: Callable[[], Any]) -> Any:
    """The module that `build` makes, with the file's weights, on a GPU if there is one."""
    state = _without_wrappers(_read(path))
    with torch.random.fork_rng([]):  # which building draws from
        model = build()
    if not isinstance(model, torch.nn.Module):
        raise PgdlError(f"--build returned a {type(model).__name__}, not a torch.nn.Module.")
    for module in (model, unwrapped(model)):
        names = {_without_wrapper(name): name for name in module.state_dict()}
        if found := _under_one_prefix(state, list(names)):
            try:
                module.load_state_dict({names[name]: found[name] for name in names})
            except RuntimeError as error:
                reason = str(error).splitlines()[1].strip()
                raise PgdlError(
                    f"{path}: does not fit the model that was built: {reason}"
                ) from None
            return on_best_device(model)
    odd = sorted(names.keys() ^ state.keys())
    raise PgdlError(
        f"{path}: does not fit the model that was built. Only one of them has {listing(odd)}."
    )


def on_best_device(model: Any) -> Any:
    return model.cuda() if torch.cuda.is_available() else model


def _read(path: Path) -> Mapping[str, Any]:
    try:
        if path.suffix.lower() == ".safetensors":
            from safetensors.torch import load_file

            return dict(load_file(path))
        with torch.serialization.safe_globals(_PLAIN_DATA):
            content = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged or foreign file fails in every kind of way
        cause = str(error).rpartition("WeightsUnpickler error:")[2].strip().split(". ")[0][:200]
        raise PgdlError(
            f"{path}: not a file of weights alone ({cause}). The kit never unpickles code, so "
            "save with torch.save(model.state_dict(), path)."
        ) from None
    for key in _CHECKPOINT_KEYS:
        if isinstance(content, Mapping) and isinstance(content.get(key), Mapping):
            content = content[key]
    if not isinstance(content, Mapping):
        raise PgdlError(f"{path}: holds a {type(content).__name__}, not a state dict.")
    return content


def _without_wrappers(state: Mapping[str, Any]) -> dict[str, Any]:
    return {_without_wrapper(str(name)): tensor for name, tensor in state.items()}


def _without_wrapper(name: str) -> str:
    return name.replace("_orig_mod.", "")


def _under_one_prefix(state: dict[str, Any], names: list[str]) -> dict[str, Any] | None:
    """The entries for exactly these names, behind one prefix such as DataParallel's `module.`."""
    fits = []
    for prefix in {key.removesuffix(names[0]) for key in state if key.endswith(names[0])}:
        found = {key.removeprefix(prefix): state[key] for key in state if key.startswith(prefix)}
        if found.keys() == set(names):
            fits.append(found)
    return fits[0] if len(fits) == 1 else None
