"""PyTorch weights from a file, with none of the file's code run."""

import zipfile
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from pgdl.contract.errors import PgdlError, listing

try:
    import torch
except ImportError:
    raise PgdlError('this model needs PyTorch: run `pip install ".[torch]"`.') from None

from pgdl_measures.backends.torch.state import unwrapped

# Where training scripts keep the weights in a checkpoint, beside the optimiser's state.
_CHECKPOINT_KEYS = ("state_dict", "model_state_dict", "model_state", "model", "net", "weights")
_COMMONEST = (
    "argparse.Namespace",
    "numpy.dtype",
    "numpy.core.multiarray.scalar",
    "numpy._core.multiarray.scalar",
)


class _Unread:
    """Takes the place of any object beside the weights, so that none of its code is run."""

    def __new__(cls, *_: Any, **__: Any) -> "_Unread":
        return super().__new__(cls)

    def __init__(self, *_: Any, **__: Any) -> None:
        pass

    def __setstate__(self, _: Any) -> None:
        pass


class _UnreadDict:
    """The same for a kind of dict, which the file goes on to fill."""

    def __new__(cls, *_: Any, **__: Any) -> Any:
        return OrderedDict()


def read_weights_into(path: Path, build: Callable[[], Any]) -> Any:
    """The module that `build` makes, with the file's weights."""
    state = _without_wrappers(_read(path))
    with torch.random.fork_rng([]):  # which building draws from
        model = build()
    if not isinstance(model, torch.nn.Module):
        raise PgdlError(f"--build returned a {type(model).__name__}, not a torch.nn.Module.")
    for module in (model, unwrapped(model)):
        own = module.state_dict(keep_vars=True)
        if tensors := _under_one_prefix(state, _without_wrappers(own)):
            try:
                module.load_state_dict({name: tensors[_without_wrapper(name)] for name in own})
            except RuntimeError as error:
                reason = str(error).splitlines()[1].strip()
                raise PgdlError(
                    f"{path}: does not fit the model that was built: {reason}"
                ) from None
            return model
    odd = sorted(_without_wrappers(own).keys() ^ state.keys())
    raise PgdlError(
        f"{path}: does not fit the model that was built. Only one of them has {listing(odd)}."
    )


def _read(path: Path) -> Mapping[str, Any]:
    try:
        if path.suffix.lower() == ".safetensors":
            from safetensors.torch import load_file

            return dict(load_file(path))
        with torch.serialization.safe_globals(_placeholders(path)):
            content = torch.load(path, map_location="cpu", weights_only=True)
        if isinstance(content, _Unread):
            raise ValueError("it holds a pickled object")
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


def _placeholders(path: Path) -> list[Any]:
    """One for each class or function in the file that is not allowed already."""
    is_listed = zipfile.is_zipfile(path)  # PyTorch cannot list those of its format before 1.6
    names = torch.serialization.get_unsafe_globals_in_checkpoint(path) if is_listed else _COMMONEST
    return [(_UnreadDict if name.lower().endswith("dict") else _Unread, name) for name in names]


def _without_wrappers(state: Mapping[str, Any]) -> dict[str, Any]:
    return {_without_wrapper(str(name)): tensor for name, tensor in state.items()}


def _without_wrapper(name: str) -> str:
    return name.replace("_orig_mod.", "")


def _under_one_prefix(state: dict[str, Any], own: dict[str, Any]) -> dict[str, Any] | None:
    """An entry for each of a module's `own`, behind one prefix such as DataParallel's `module.`.

    A file may hold a shared weight under only one of its names.
    """
    aliases = defaultdict(list)
    for name, tensor in own.items():
        aliases[id(tensor)].append(name)
    firsts = next(iter(aliases.values()), [])
    fits = []
    for prefix in {key.removesuffix(n) for key in state for n in firsts if key.endswith(n)}:
        stripped = {key.removeprefix(prefix): state[key] for key in state if key.startswith(prefix)}
        held = {
            n: alias
            for names in aliases.values()
            for alias in names
            if alias in stripped
            for n in names
        }
        if stripped.keys() <= own.keys() == held.keys():
            fits.append({name: stripped.get(name, stripped[held[name]]) for name in own})
    return fits[0] if len(fits) == 1 else None
