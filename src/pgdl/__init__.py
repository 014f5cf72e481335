"""Predict the generalization gap of neural networks. Only the names in `__all__` are public."""

import importlib
from typing import TYPE_CHECKING, Any

from pgdl.contract.errors import PgdlError

if TYPE_CHECKING:
    from pgdl.comparing.criteria import chance, cmi, granulated_kendall, kendall, sign_error
    from pgdl.ranking.audit import Audit, estimate
    from pgdl.ranking.estimator import Estimator
    from pgdl.ranking.evaluation import evaluate, layers
    from pgdl.ranking.notebook import load_task
    from pgdl.ranking.plot import plot

__all__ = [
    "Audit",
    "Estimator",
    "PgdlError",
    "chance",
    "cmi",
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
    homes = {
        **dict.fromkeys(("evaluate", "layers"), "ranking.evaluation"),
        **dict.fromkeys(("Audit", "estimate"), "ranking.audit"),
        "Estimator": "ranking.estimator",
        "load_task": "ranking.notebook",
        "plot": "ranking.plot",
    }
    home = homes.get(name, "comparing.criteria")
    return getattr(importlib.import_module(f"pgdl.{home}"), name)
