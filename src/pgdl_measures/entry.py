"""An entry's config.json: which measure to run, with which seed and plugins."""

import json
from pathlib import Path
from typing import Any, Dict, NamedTuple, Sequence, Tuple

from .errors import MeasureError, nearest
from .expression import Expression, parse
from .plugins import load_plugins
from .probe import Probe

VERSION = 1
MAX_SEED = 2**32 - 1
_KEYS = ("version", "measure", "seed", "plugins")


class Entry(NamedTuple):
    measure: str = "winner"
    seed: int = 0
    plugins: Tuple[Path, ...] = ()

    def expression(self) -> Expression:
        load_plugins(self.plugins)
        return parse(self.measure)

    def complexity(self, model: Any, dataset: Any) -> float:
        return self.expression().number(Probe(model, dataset, seed=self.seed))


def read_entry(path: Path, is_checked: bool = True) -> Entry:
    """The entry that a config.json describes. Checking its measure runs its plugins."""
    try:
        config = json.loads(path.read_bytes(), object_pairs_hook=_without_repeats)
        entry = _entry(config, path.parent)
        if is_checked:
            entry.expression()
    except MeasureError as error:
        raise MeasureError(f"{path}: {error}") from None
    except (OSError, ValueError, RecursionError) as error:
        raise MeasureError(f"{path}: cannot be read as JSON: {error}.") from None
    return entry


def _without_repeats(pairs: Sequence[Tuple[str, Any]]) -> Dict[str, Any]:
    config = {key.strip().lower(): value for key, value in pairs}
    if len(config) < len(pairs):
        raise MeasureError("a key appears twice. Keep one.")
    return config


def _entry(config: Any, folder: Path) -> Entry:
    example = '{"measure": "winner"}'
    if not isinstance(config, dict):
        raise MeasureError(f"expected an object such as {example}.")
    if config.get("version", VERSION) not in (VERSION, str(VERSION)):
        raise MeasureError(f"version is {config['version']!r}, but this kit reads {VERSION}.")
    for key in config:
        if key not in _KEYS:
            raise MeasureError(f"unknown key {key!r}.{nearest(key, _KEYS)} Keys: {_KEYS}.")
    if "measure" not in config:
        raise MeasureError(f"'measure' is missing, as in {example}.")
    plugins = config.get("plugins", [])
    plugins = [plugins] if isinstance(plugins, str) else plugins
    if not isinstance(plugins, list) or not all(isinstance(name, str) for name in plugins):
        raise MeasureError(f"'plugins' must be a list of Python files, not {plugins!r}.")
    seed = checked_seed(config.get("seed", 0))
    return Entry(config["measure"], seed, tuple(folder / name for name in plugins))


def checked_seed(seed: Any) -> int:
    digits = str(int(seed) if isinstance(seed, float) and seed.is_integer() else seed)
    if not digits.isdecimal() or int(digits) > MAX_SEED:
        raise MeasureError(f"the seed must be a whole number from 0 to {MAX_SEED}, not {seed!r}.")
    return int(digits)
