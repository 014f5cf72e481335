"""A recipe: the data, the family of networks and the grid of a zoo, as TOML."""

import itertools
import math
import re
import tomllib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from pgdl.contract.errors import PgdlError, suggestion

VERSION = 1
MAX_MODELS = 10_000
AUGMENTATIONS = ("flip", "shift", "mixup")


class Field(NamedTuple):
    default: Any
    expected: str
    accepts: Callable[[Any], bool]


def _whole(default: int | None, least: int = 1) -> Field:
    return Field(default, f"a whole number from {least}", lambda v: type(v) is int and v >= least)


def _number(default: float | None, expected: str, within: Callable[[float], bool]) -> Field:
    return Field(default, f"a number {expected}", lambda v: type(v) in (int, float) and within(v))


def _one_of(default: str | None, *names: str) -> Field:
    return Field(default, "one of " + ", ".join(names), lambda v: v in names)


_FLAG = Field(False, "true or false", lambda v: isinstance(v, bool))
_TEXT = Field(None, "text", lambda v: isinstance(v, str))
_TABLE = Field(None, "a table", lambda v: isinstance(v, dict))
_TOP = {
    "version": Field(VERSION, f"{VERSION}; a higher one needs a newer kit", lambda v: v == VERSION),
    "name": _TEXT,
    "family": _one_of(None, "vgg", "nin", "task2_nin", "dense"),
    "seed": _whole(0, least=0),
    "sealed": _FLAG,
    "fit_accuracy": _number(0.99, "above 0, up to 1", lambda v: 0 < v <= 1),
    "fit_loss": _number(None, "above 0", lambda v: 0 < v < math.inf),
    "max_epochs": _whole(500),
    "patience": _whole(None),
    "data": _TABLE,
    "grid": _TABLE,
}
_DATA = {
    "source": _TEXT,
    "test": _TEXT,
    "label": _TEXT,
    "train_size": _whole(None, least=2),
    "test_size": _whole(None),
    "side_by_side": _FLAG,
}
_GRID = {
    "width": _whole(16),
    "depth": _whole(3),
    "batch_norm": _FLAG,
    "dropout": _number(0.0, "from 0, below 1", lambda v: 0 <= v < 1),
    "weight_decay": _number(0.0, "from 0", lambda v: 0 <= v < math.inf),
    "batch_size": _whole(32),
    "learning_rate": _number(0.002, "above 0", lambda v: 0 < v < math.inf),
    "optimizer": _one_of("adam", "adam", "adamw", "sgd", "rmsprop"),
    "augmentation": Field(
        "none",
        f"none, or some of {', '.join(AUGMENTATIONS)} joined by +",
        lambda v: v == "none" or set(str(v).split("+")) <= set(AUGMENTATIONS),
    ),
}


@dataclass(frozen=True)
class Data:
    source: str
    test: str | None
    label: str | None
    train_size: int
    test_size: int | None
    side_by_side: bool


@dataclass(frozen=True)
class Recipe:
    name: str
    family: str
    seed: int
    sealed: bool
    fit_accuracy: float
    fit_loss: float | None
    max_epochs: int
    patience: int | None  # epochs without progress, after which the learning rate is halved
    data: Data
    grid: dict[str, list[Any]]  # the hyperparameters
    fixed: dict[str, Any]  # the settings that every model shares

    def cells(self) -> list[dict[str, Any]]:
        """The hyperparameters of each model, in the order of the model ids."""
        rows = itertools.product(*self.grid.values())
        return [dict(zip(self.grid, row, strict=True)) for row in rows]

    def is_fitted(self, metrics: dict[str, Any]) -> bool:
        """Return whether a model with these metrics meets the recipe's stopping criteria."""
        low_loss = self.fit_loss is None or metrics["train_loss"] <= self.fit_loss
        return bool(low_loss and metrics["train_acc"] >= self.fit_accuracy)


def read_recipe(path: Path) -> Recipe:
    try:
        given = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise PgdlError(f"{path}: not valid TOML in UTF-8: {error}.") from None
    top = _filled(given, _TOP, f"{path}: ", required=("family", "data", "grid"))
    data = _filled(top.pop("data"), _DATA, f"{path}: [data] ", required=("source", "train_size"))
    settings = top.pop("grid")
    where = f"{path}: [grid] "
    grid = {name: values for name, values in settings.items() if isinstance(values, list)}
    fixed = _filled({name: settings[name] for name in settings if name not in grid}, _GRID, where)
    for name, values in grid.items():
        for value in values:
            _filled({name: value}, _GRID, where)
        if not values or len(set(values)) < len(values):
            raise PgdlError(f"{where}{name} must list one or more values, each once.")
        del fixed[name]
    if math.prod(map(len, grid.values())) > MAX_MODELS:
        raise PgdlError(f"{where}has more than the limit of {MAX_MODELS:,} models.")
    augmentations = grid.get("augmentation") or [fixed["augmentation"]]
    if data["side_by_side"] and "flip" in "".join(augmentations):
        raise PgdlError(f"{where}a flip swaps side-by-side images, and so their class. Drop it.")
    depths = grid.get("depth") or [fixed["depth"]]
    if top["family"] == "task2_nin" and any(depth % 3 for depth in depths):
        raise PgdlError(f"{where}depth must be a multiple of 3, the layers in a task2_nin block.")
    del top["version"]
    top["name"] = require_task_name(top["name"] or path.stem, str(path))
    return Recipe(**top, data=Data(**data), grid=grid, fixed=fixed)


def require_task_name(name: str, where: str) -> str:
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise PgdlError(f"{where}: name the task with letters, digits, _ and -, not {name!r}.")
    return name


def _filled(
    given: dict[str, Any], fields: dict[str, Field], where: str, required: Iterable[str] = ()
) -> dict[str, Any]:
    for key, value in given.items():
        if key not in fields:
            raise PgdlError(f"{where}unknown key {key!r}. {suggestion(key, fields)}")
        if not fields[key].accepts(value):
            raise PgdlError(f"{where}{key} is {value!r}, but must be {fields[key].expected}.")
    for key in required:
        if key not in given:
            raise PgdlError(f"{where}{key} is missing. It must be {fields[key].expected}.")
    return {key: given.get(key, field.default) for key, field in fields.items()}
