"""Predict the generalization gap of neural networks. Only the names in `__all__` are public."""

import importlib
from typing import TYPE_CHECKING, Any

from pgdl.contract.errors import PgdlError

if TYPE_CHECKING:
    from pgdl.api import Audit, Estimator, compare, estimate, evaluate, layers, load_task, plot
    from pgdl.comparing.criteria import (
        chance,
        cmi,
        granulated_kendall,
        kendall,
        sign_error,
    )

__all__ = [
    "Audit",
    "Estimator",
    "PgdlError",
    "chance",
    "cmi",
    "compare",
    "estimate",
    "evaluate",
    "granulated_kendall",
    "kendall",
    "layers",
    "load_task",
    "plot",
    "sign_error",
]


def __getattr__(name: str) -> Any:
    # On first use, so that importing the package costs nothing.
    if name not in __all__:
        raise AttributeError(f"module 'pgdl' has no attribute {name!r}")
    is_criterion = name in ("chance", "cmi", "granulated_kendall", "kendall", "sign_error")
    home = "comparing.criteria" if is_criterion else "api"
    return getattr(importlib.import_module(f"pgdl.{home}"), name)


def __dir__() -> "list[str]":
    return sorted(__all__)
