"""A refit works on a copy that shares nothing with the user's object."""

import io
import os
import pickle
from pathlib import Path
from typing import Any

import cloudpickle

from pgdl.models.fitted_columns import parts_of

_ONLY_WRITTEN = {"memory": None, "train_dir": "logs"}  # a Pipeline's cache, and CatBoost's logs


class Unfit(Exception):
    """Why a model cannot be cross-validated."""


def private_copy(estimator: Any) -> Any:
    """Of a clone, which still shares its functions and whatever refuses to be cloned."""
    for part, _ in parts_of(estimator):
        settings = part.get_params(deep=False)
        if settings.get("prefit") is True or str(settings.get("cv")) == "prefit":
            raise Unfit(f"its {type(part).__name__} would keep what it has learned")
        if places := {k: v for k, v in _ONLY_WRITTEN.items() if settings.get(k)}:
            part.set_params(**places)
    packed = io.BytesIO()
    _Inspector(packed).dump(estimator)
    return pickle.loads(packed.getvalue())


class _Inspector(cloudpickle.Pickler):
    """It meets every object that the estimator reaches, through closures and callbacks too."""

    def persistent_id(self, part: Any) -> None:
        kind = type(part)
        name = type(part).__name__
        if isinstance(part, str | os.PathLike) and _leads_outside(str(part)):
            raise Unfit(f"a refit could read or overwrite {part}")
        is_network = hasattr(kind, "named_parameters") or hasattr(kind, "get_weights")
        is_fitted = (
            hasattr(kind, "fit")
            and hasattr(kind, "get_params")
            and any(
                key.endswith("_")
                and key not in part.get_params(deep=False)
                and repr(value) not in ("None", "False", "{}", "[]")
                for key, value in getattr(part, "__dict__", {}).items()
            )
        )
        if (is_network and _has_weights(part)) or is_fitted:
            raise Unfit(f"its {name} would keep what it has learned in a refit")


def _has_weights(network: Any) -> bool:
    return hasattr(network, "get_weights") or any(True for _ in network.parameters())


def _leads_outside(text: str) -> bool:
    """Whether it is a path beyond the working folder, and not that of some source code."""
    path = Path(text)
    if not text.isprintable() or len(path.parts) < 3 or text.endswith((".py", ".pyc")):
        return False
    is_rooted = path.is_absolute() and os.path.exists(Path(*path.parts[:-1][:3]))
    return is_rooted or path.parts[0] == "~"
