"""A user's files of measures, and the files of their own that those need."""

import ast
import importlib.util
import os
import re
import sys
import sysconfig
import traceback
import warnings
from importlib.machinery import EXTENSION_SUFFIXES, PathFinder, SourceFileLoader
from pathlib import Path
from typing import Any, Dict, Iterator, List, NamedTuple, Optional, Sequence, Set, Tuple

from .errors import MeasureError
from .registry import KIT_MEASURES, MEASURES, Measure

_KIT = ("pgdl", "pgdl_measures", "__main__")


class Needs(NamedTuple):
    """What a Python file imports or names, and what those do in turn."""

    files: Dict[str, Path]  # the user's own, by the names that they would have beside it
    homes: Dict[str, str]  # the folder of each of the user's top-level modules
    outside: Set[Path]  # installed modules, and data that it reads from where it lies
    variables: Set[str]  # those of the environment that it names


def needs_of(program: Path) -> Needs:
    needs = Needs({}, {}, set(), set())
    pending = [(program.name, program)]
    while pending:
        name, path = pending.pop()
        if name in needs.files:
            continue
        needs.files[name] = path
        nodes = _nodes(path.read_bytes()) if path.suffix == ".py" else []
        texts = _texts(nodes)  # a data file is known by its name in the source
        needs.variables.update(set(texts) & set(os.environ))
        # A bare suffix may name a companion, as in Path(__file__).with_suffix(".json").
        companions = [path.stem + text for text in texts if re.fullmatch(r"\.\w+", text)]
        beside = list(_files_named([*texts, *companions], path.parent))
        named = (text for text in texts if "." in text and os.path.isfile(text))
        needs.outside.update(
            Path(text).absolute() for text in named if path.parent / text not in beside
        )
        for file in beside:
            pending.append(((Path(name).parent / file.relative_to(path.parent)).as_posix(), file))
        for module in {dotted.split(".")[0] for dotted in _imported(nodes)} - {*needs.homes, *_KIT}:
            place = _locate(module, program.parent)
            if place and is_library(place):
                needs.outside.add(place)
            elif place:
                needs.homes[module] = str(place.parent)
                pending += [(f.relative_to(place.parent).as_posix(), f) for f in _code_in(place)]
    return needs


def imported_modules(source: bytes) -> Set[str]:
    """The dotted names that a Python file imports; none if it does not parse."""
    return _imported(_nodes(source))


def texts_in(source: bytes) -> List[str]:
    """The strings that a Python file holds; none if it does not parse."""
    return _texts(_nodes(source))


def is_library(path: Path) -> bool:
    is_installed = bool({"site-packages", "dist-packages"} & set(path.parts))
    return is_installed or Path(sysconfig.get_path("stdlib")).resolve() in path.resolve().parents


def _nodes(source: bytes) -> List[Any]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError):
        return []


def _imported(nodes: List[Any]) -> Set[str]:
    names = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    return names | {n.module or "" for n in nodes if isinstance(n, ast.ImportFrom) and not n.level}


def _texts(nodes: List[Any]) -> List[str]:
    return sorted({text for text in map(_text, nodes) if text and text.isprintable()})


def _text(node: Any) -> str:
    """A string's content, or the pattern w_*.txt for f"w_{k}.txt", which must start with text."""
    if isinstance(node, ast.JoinedStr):
        pattern = "".join(_text(part) or "*" for part in node.values)
        return "" if pattern.startswith("*") else pattern
    constant = vars(node).get("value", vars(node).get("s"))  # `s` before Python 3.8
    return constant if isinstance(constant, str) else ""


def _files_named(texts: List[str], folder: Path, depth: int = 3) -> Iterator[Path]:
    """The files in a folder that the texts name, alone, as patterns or after a subfolder's name."""
    for text in texts:
        parts = Path(text).parts
        if not parts or os.path.isabs(text) or any(part.startswith(".") for part in parts):
            continue
        if depth and os.path.isdir(str(folder / text)):
            yield from _files_named(texts, folder / text, depth - 1)
        elif re.fullmatch(r"[\w./-]*\*[\w-]*\.\w+", text):
            yield from filter(Path.is_file, sorted(folder.glob(text)))
        elif "." in parts[-1] and os.path.isfile(str(folder / text)):
            yield folder / text


def _locate(module: str, beside: Path) -> Optional[Path]:
    """A module's file or folder: the installed one, else the one beside, else any other."""
    if module in sys.builtin_module_names:
        return None
    try:
        usual = importlib.util.find_spec(module)
    except (ImportError, ValueError):
        usual = None
    if not os.path.exists(str(_place(usual) or os.curdir)):  # imported from a copy that is gone
        usual = PathFinder.find_spec(module)
    places = [_place(usual), _place(PathFinder.find_spec(module, [str(beside)]))]
    if usual and (places[0] is None or is_library(places[0])):
        return places[0]
    return places[1] or places[0]


def _place(spec: Any) -> Optional[Path]:
    if spec and spec.submodule_search_locations:
        return Path(next(iter(spec.submodule_search_locations))).absolute()
    return Path(spec.origin).absolute() if spec and spec.has_location else None


def _code_in(place: Path) -> List[Path]:
    files = sorted(place.rglob("*")) if place.is_dir() else [place]
    return [f for f in files if f.name.endswith((".py", *EXTENSION_SUFFIXES)) and f.is_file()]


class _FromSource(SourceFileLoader):
    """Bytecode is trusted by its source's size and date, which an edit can leave the same."""

    def get_code(self, name: str) -> Any:
        return self.source_to_code(self.get_data(self.path), self.path)


class _Helpers:
    """Imports each module that a plugin needs from the place where `needs_of` found it."""

    def __init__(self) -> None:
        self.homes: Dict[str, str] = {}

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        home = self.homes.get(name.split(".")[0])
        spec = home and PathFinder.find_spec(name, path or [home])
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _FromSource(name, str(spec.origin))
        return spec


_helpers = _Helpers()
_loaded: Dict[Path, Tuple[List[bytes], Dict[str, Measure], Any]] = {}


def load_plugins(paths: Sequence[Path]) -> Set[str]:
    """Register the files' measures, and name them. A file runs again only after a change."""
    names: Set[str] = set()
    for path in paths:
        if path.suffix != ".py" or not path.is_file():
            raise MeasureError(f"{path}: no such Python file. Check the plugin's path.")
        path = path.resolve()
        importlib.invalidate_caches()
        needs = needs_of(path)
        contents = [file.read_bytes() for file in needs.files.values()]
        before, measures, _ = _loaded.get(path, (None, {}, None))
        if contents != before:
            for name in measures:
                MEASURES.pop(name, None)
                if name in KIT_MEASURES:
                    MEASURES[name] = KIT_MEASURES[name]
            _forget(needs.homes, even_if_in_place=before is not None)
            _loaded[path] = [], {}, None
            _loaded[path] = (contents, *_run(path, contents[0], needs.homes))
        _helpers.homes.update(needs.homes)
        MEASURES.update(_loaded[path][1])
        names.update(_loaded[path][1])
    return names


def module_of(plugin: Path) -> Any:
    return _loaded[plugin.resolve()][2]


def _forget(homes: Dict[str, str], even_if_in_place: bool) -> None:
    for name, module in list(sys.modules.items()):
        top = name.split(".")[0]
        if top in homes:
            file = os.path.abspath(getattr(module, "__file__", None) or "")
            if even_if_in_place or not file.startswith(os.path.join(homes[top], top)):
                del sys.modules[name]


def _run(path: Path, source: bytes, homes: Dict[str, str]) -> Tuple[Dict[str, Measure], Any]:
    """The measures that the file registers, and its module."""
    _helpers.homes.update(homes)
    if _helpers not in sys.meta_path:
        sys.meta_path.insert(0, _helpers)
    spec = importlib.util.spec_from_file_location(f"pgdl_plugin_{path.stem}", str(path))
    assert spec
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    before = dict(MEASURES)
    try:
        exec(compile(source, str(path), "exec"), vars(module))
    except Exception as error:
        lines = traceback.format_exception(type(error), error, error.__traceback__)
        raise MeasureError(f"{path} failed to load:\n{''.join(lines[2:]).rstrip()}") from None
    return {
        name: entry for name, entry in MEASURES.items() if entry is not before.get(name)
    }, module
