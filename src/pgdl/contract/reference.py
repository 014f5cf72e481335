"""A task's model_configs.json: each model's hyperparameters and accuracies."""

from pathlib import Path
from typing import Any, Dict, List, NamedTuple, Optional

import numpy as np

from pgdl.contract.cmi import Grid, level_of
from pgdl.contract.errors import PgdlError
from pgdl.contract.files import natural_order, read_json

MAX_MODELS = 10_000


class Reference(NamedTuple):
    path: Path
    models: List[str]
    hparams: Dict[str, List[Any]]
    train_accuracy: np.ndarray
    test_accuracy: np.ndarray
    losses: Dict[str, np.ndarray]  # train_loss and test_loss, where every model has them

    def gaps(self) -> np.ndarray:
        return np.asarray(self.train_accuracy - self.test_accuracy)

    def grid(self) -> Grid:
        try:
            return Grid(self.gaps(), self.hparams)
        except PgdlError as error:
            raise PgdlError(f"{self.path}: {error}") from None


def by_model(path: Path) -> Dict[str, Any]:
    """A JSON object's entries under the names model_<id>, however the ids are written."""
    entries = {}
    for key, value in read_json(path).items():
        name = key.strip().lower()
        name = f"model_{name}" if name.isdecimal() else name
        if name in entries:
            raise PgdlError(f"{path}: {name} appears twice. Keep one.")
        entries[name] = value
    return entries


def finite(value: Any) -> Optional[float]:
    """The value as a float if it is a finite JSON number."""
    if type(value) in (int, float) and abs(value) < 2**1023:
        return float(value)
    return None


def read_reference(path: Path) -> Reference:
    entries = by_model(path)
    if not 0 < len(entries) <= MAX_MODELS:
        raise PgdlError(f"{path}: lists {len(entries)} models; 1 to {MAX_MODELS:,} are allowed.")
    models = sorted(entries, key=natural_order)
    settings = []
    accuracies = []
    for model in models:
        where = f"{path}: {model}"
        hparams = _field(entries[model], "hparams", where)
        if not isinstance(hparams, dict):
            raise PgdlError(f"{where}: 'hparams' must be an object.")
        settings.append({n: _setting(hparams[n], f"{where}: {n}") for n in hparams})
        if set(settings[-1]) != set(settings[0]):
            odd = sorted(set(settings[-1]) ^ set(settings[0]))
            raise PgdlError(f"{where} and {models[0]} do not both have the hyperparameters {odd}.")
        metrics = _field(entries[model], "metrics", where)
        accuracies.append([_accuracy(metrics, key, where) for key in ("train_acc", "test_acc")])
    table = np.array(accuracies)
    is_percent = table > 1 + 1e-6
    if is_percent.any() and not is_percent.all():
        row, column = np.argwhere(is_percent == (is_percent.mean() < 0.5))[0]
        raise PgdlError(
            f"{path}: accuracies mix fractions and percentages: {models[row]} has "
            f"{('train_acc', 'test_acc')[column]} = {table[row, column]:g}. Use fractions."
        )
    hparams = {name: [setting[name] for setting in settings] for name in settings[0]}
    # Rounded, so that 73.3 gives the very float that 0.733 does, and ties stay the same.
    table = np.round(table / 100, 15) if is_percent.any() else table
    losses = {
        name: np.array([finite(entries[model]["metrics"].get(name)) for model in models], float)
        for name in ("train_loss", "test_loss")
    }
    known = {name: values for name, values in losses.items() if np.isfinite(values).all()}
    return Reference(path, models, hparams, table[:, 0], table[:, 1], known)


def _field(entry: Any, key: str, where: str) -> Any:
    if not isinstance(entry, dict) or key not in entry:
        raise PgdlError(f"{where} has no {key!r}.")
    return entry[key]


def _setting(entry: Any, where: str) -> Any:
    value = _field(entry, "current_value", where)
    possible = entry.get("possible_values")
    if isinstance(possible, list) and level_of(value) not in map(level_of, possible):
        raise PgdlError(f"{where} is {value!r}, which is not in possible_values {possible}.")
    return value


def _accuracy(metrics: Any, key: str, where: str) -> float:
    given = _field(metrics, key, where)
    value = finite(level_of(given) if isinstance(given, str) else given)
    if value is None or not 0 <= value <= 100:
        raise PgdlError(f"{where}: {key} must be a number from 0 to 1, found {given!r}.")
    return value
