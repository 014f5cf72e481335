"""A user's models, live or in files. A framework is imported only for a model that needs it."""

import inspect
import json
import os
import re
import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from pgdl.contract.errors import PgdlError, listing
from pgdl.contract.startup import import_quietly
from pgdl.models.adapters.keras_models import SAVED_LOSS
from pgdl.support.cells import name_key
from pgdl_measures.backends.tf_keras import require_tensorflow_backend
from pgdl_measures.plugins import load_plugins, module_of

_PICKLE_SUFFIXES = (".pkl", ".pickle", ".joblib", ".sav", ".dill")
_ADAPTER = "adapter_config.json"
_KERAS_SUFFIXES = (".keras", ".h5", ".hdf5")
_TORCH_SUFFIXES = (".pt", ".pth", ".bin", ".ckpt", ".safetensors", ".tar")
_WHOLE_ROW = ("settings", "row", "run", "config", "cfg", "hparams", "params", "hp", "args")

Build = Callable[..., Any]


class Run(NamedTuple):
    """A saved model, with the settings that it was trained with if they are known."""

    path: Path
    settings: Mapping[str, Any] | None = None


def listed_models(sheet: Path, names: Sequence[str]) -> list[Path]:
    """The files that a table names, relative to itself."""
    paths = []
    for name in names:
        places = (sheet.parent / (name + suffix) for suffix in ("", ".keras", ".h5", ".pt"))
        if not (path := next(filter(Path.exists, places), None)):
            raise PgdlError(
                f"{sheet}: there is no model {name!r}. Its `model` column holds paths from here."
            )
        paths.append(path)
    if repeated := [p for p, count in Counter(map(Path.resolve, paths)).items() if count > 1]:
        raise PgdlError(f"{sheet}: {repeated[0]} is listed twice.")
    return paths


def named(models: Any) -> Mapping[Any, Any]:
    """One model, a list or a mapping, as a mapping from distinct names."""
    if isinstance(models, Mapping):
        return models
    # A forest is one model, though it can be walked through.
    is_one = isinstance(models, str | PathLike) or callable(models) or hasattr(models, "predict")
    if is_one or not hasattr(models, "__iter__"):
        models = [models]
    models = list(models)
    short = [_names(model)[0] for model in models]
    names = [n if short.count(n) == 1 else _names(m)[1] for n, m in zip(short, models, strict=True)]
    result = {}
    seen = Counter[str]()
    for name, model in zip(names, models, strict=True):
        seen[name] += 1
        result[name if names.count(name) == 1 else f"{name} ({seen[name]})"] = model
    return result


def _names(model: Any) -> tuple[str, str]:
    """A short name, and a longer one for when the short ones clash."""
    if isinstance(model, str | PathLike):
        path = Path(model)
        return path.resolve().name if path.is_dir() else path.stem, str(path)
    name = str(getattr(model, "name", None) or getattr(model, "__name__", type(model).__name__))
    return name, name


def resolved(given: Any, flag: str) -> Any:
    """What `file.py:name` names. Anything but a string is returned as it is."""
    if not isinstance(given, str):
        return given
    file, _, name = given.rpartition(":")
    if not file or not name.isidentifier():
        raise PgdlError(f"{flag} {given}: expected a file and a name in it, as in my_net.py:make.")
    load_plugins([Path(file)])
    function = getattr(module_of(Path(file)), name, None)
    if not (callable(function) or hasattr(function, "transform") or isinstance(function, Mapping)):
        raise PgdlError(f"{file}: defines no function or class {name!r}.")
    return function


def is_for_keras(path: Path) -> bool:
    is_task_model = (path / "weights.hdf5").exists() or (
        path.name.startswith("model_") and path.is_dir()
    )
    return path.suffix.lower() in _KERAS_SUFFIXES or (is_task_model and not _is_pretrained(path))


def open_model(source: Any, build: Build | None = None) -> Any:
    run = Run(Path(source)) if isinstance(source, str | PathLike) else source
    if not isinstance(run, Run):
        return source
    path = run.path
    if not path.exists():
        raise PgdlError(f"{path}: no such file.")
    if is_for_keras(path):
        return _open_keras(run, build)
    if _is_pretrained(path):
        from pgdl.models.files.hugging_face import read_adapter, read_pretrained

        return read_adapter(path) if (path / _ADAPTER).exists() else read_pretrained(path)
    if path.suffix.lower() in _PICKLE_SUFFIXES:
        raise PgdlError(
            f"{path}: a pickle can run any code, so the kit opens none. If you trust it, run:\n"
            f"    import joblib, pgdl\n    model = joblib.load({str(path)!r})\n"
            '    print(pgdl.estimate(model, "train.csv", label="label"))  # your data and its label'
        )
    if path.suffix.lower() not in _TORCH_SUFFIXES:
        raise PgdlError(
            f"{path}: expected a whole model (.keras, .h5, a save_pretrained folder or a PGDL "
            "model folder), or PyTorch weights (.pt, .pth, .ckpt, .safetensors)."
            + (f" For the files in it, write {path / '*'}." if path.is_dir() else "")
        )
    from pgdl.models.files.torch_files import read_weights_into

    return read_weights_into(path, lambda: _built(build, run))


def _open_keras(run: Run, build: Build | None) -> Any:
    if "keras" not in sys.modules:  # on another backend, its import may itself fail
        require_tensorflow_backend(os.environ.get("KERAS_BACKEND") or "tensorflow")
    import_quietly()
    from pgdl.contract.loading import load_model
    from pgdl.models.files.keras_files import read_keras_file

    if (path := run.path).is_dir():
        return load_model(path)
    if build or path.name.endswith(".weights.h5"):
        model = _built(build, run)
        if not model.built:
            raise PgdlError("--build: the model has no weights yet. Start it with a keras.Input.")
        model.load_weights(path)
    else:
        model, loss = read_keras_file(path)
        vars(model)[SAVED_LOSS] = loss
    return model


def _built(build: Build | None, run: Run) -> Any:
    """For runs that differ in size, the function can take their settings or their file's path."""
    path, settings = run
    if build is None:
        raise PgdlError(
            f"{path}: weights need their model's code. Name a function that makes the model, as "
            "in --build my_net.py:make."
        )
    parameters = inspect.signature(build).parameters.values()
    needed = [p for p in parameters if p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD]
    if settings is None:
        return build(path) if needed else build()
    known = {name_key(name): value for name, value in settings.items()}
    known = {re.split(r"[./]|^params?_", key)[-1]: v for key, v in known.items()} | known
    known = {"path": path} | known
    given = {p.name: known[p.name.lower()] for p in parameters if p.name.lower() in known}
    given = {k: v for k, v in given.items() if v is not None or k in (p.name for p in needed)}
    if any(p.kind == p.VAR_KEYWORD for p in parameters):
        given = {**settings, **given}
    missing = [p.name for p in needed if p.name not in given]
    if set(missing) - set(_WHOLE_ROW):
        raise PgdlError(
            f"--build: takes {listing(missing)}, which is no column. Name its arguments after "
            f"the columns ({listing([*settings], 12)}), or take `settings` or `path`."
        )
    given |= {name: dict(settings) for name in missing}
    try:
        return build(**given)
    except Exception as error:
        call = ", ".join(f"{name}={value!r}" for name, value in given.items())
        raise PgdlError(f"--build failed on ({call}): {type(error).__name__}: {error}") from None


def _is_pretrained(path: Path) -> bool:
    try:
        return (path / _ADAPTER).exists() or "model_type" in json.loads(
            (path / "config.json").read_bytes()
        )
    except (OSError, ValueError, TypeError):
        return False
