"""Which entry a command means, and the files that make it up: for scoring and for the zip."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pgdl.contract.errors import PgdlError
from pgdl.contract.submission import require_submission
from pgdl.entrant.syntax import required_modules
from pgdl.running.code import with_needs
from pgdl.support import kit
from pgdl.support.archives import content_of, members_of, unpack
from pgdl_measures.entry import VERSION, Entry, checked_seed, read_entry
from pgdl_measures.plugins import imported_modules, load_plugins, texts_in


class EntryFiles(NamedTuple):
    files: dict[str, Path | bytes]
    entry: Entry | None  # if it dispatches on its config.json
    folder: Path = Path()  # where the user keeps them
    name: str = "complexity.py"

    def is_standard(self) -> bool:
        """Return whether it only runs its measure, with nothing but this kit and its plugins."""
        if self.entry is None:
            return False
        standard = {
            **members_of(kit.MEASURES_PACKAGE, "pgdl_measures/"),
            **of_measure(self.entry).files,
        }
        return all(
            name in standard and content_of(content) == content_of(standard[name])
            for name, content in self.files.items()
            if name not in ("config.json", "metadata")
        )

    def imports(self) -> set[str]:
        """Return the top-level packages that its own files need."""
        own = [
            file
            for name, file in self.files.items()
            if not name.startswith("pgdl_measures/") and name.endswith(".py")
        ]
        modules = {name for file in own for name in required_modules(content_of(file))}
        calls = self.entry.expression().calls if self.entry else ()
        modules |= {"torch" for measure, _ in calls if measure.framework == "torch"}
        return {name.split(".")[0] for name in modules}

    def standing_alone(self) -> dict[str, Path | bytes]:
        """Return its files, with the kit's measures if it imports them."""
        files = dict(self.files)
        sources = [content_of(file) for name, file in files.items() if name.endswith(".py")]
        packages = {name.split(".")[0] for source in sources for name in imported_modules(source)}
        if "pgdl_measures" in packages and "pgdl_measures/__init__.py" not in files:
            # A contest's models are Keras's.
            uses_torch = "torch" in self.imports() or any("torch" in texts_in(s) for s in sources)
            unused = [] if uses_torch else [kit.MEASURES_PACKAGE / "backends/torch"]
            files.update(members_of(kit.MEASURES_PACKAGE, "pgdl_measures/", skip=tuple(unused)))
        return files

    def inputs(self) -> list[Path]:
        """The user's files, and the zip that they came in."""
        return [
            p for p in (*self.files.values(), self.folder) if isinstance(p, Path) and p.is_file()
        ]


def choose(
    submission: Path | None,
    measure: str | None,
    seed: int | None,
    plugins: Sequence[Path],
    scratch: Path,
    skip: tuple[Path, ...] = (),
) -> EntryFiles:
    """The given folder or zip; else the current folder's entry; else the kit's, with `winner`."""
    overrides = measure is not None or seed is not None or bool(plugins)
    if submission:
        if overrides:
            raise PgdlError(
                "--submission runs an entry as it is, so --measure, --seed and --plugin "
                "do not apply. Give one or the other."
            )
        return given_entry(submission, scratch, skip)
    program = Path("complexity.py")
    if program.is_file() and not _dispatches(program) and measure is None:
        if overrides:
            raise PgdlError(
                f"{program} here is an entry of your own, which --seed and --plugin cannot reach. "
                "Leave them out, or add --measure to run one of the kit's measures instead."
            )
        return EntryFiles({**with_needs([program]), "metadata": _metadata("An entry.")}, None)
    is_own = program.is_file() and _dispatches(program)
    entry = current_entry(measure, seed, plugins)
    if measure is None and Path("config.json").is_file():  # so that a mistake names the file
        load_plugins(entry.plugins)
        read_entry(Path("config.json"))
    return of_measure(entry, program if is_own else None)


def of_measure(entry: Entry, program: Path | None = None) -> EntryFiles:
    """The entry as files, around the kit's complexity.py unless another is given."""
    names = [path.name for path in entry.plugins]
    if len({*names, "complexity.py"}) <= len(names):
        raise PgdlError(f"the plugins {names} and complexity.py each need a name of their own.")
    text = entry.expression().text
    config = {"version": VERSION, "measure": text, "seed": entry.seed}
    files: dict[str, Path | bytes] = {
        **with_needs([*entry.plugins, *filter(None, [program])]),
        "complexity.py": program or kit.ROOT / "complexity.py",
        "config.json": json.dumps({**config, "plugins": names} if names else config).encode(),
        "metadata": _metadata(text),
    }
    return EntryFiles(files, entry)


def current_entry(measure: str | None, seed: int | None, plugins: Sequence[Path]) -> Entry:
    """The current folder's config.json, if it has one, with the command line's changes."""
    config = Path("config.json")
    extra = tuple(path.resolve() for path in plugins)
    entry = Entry()
    # With a measure given, some other program's config.json is none of our business.
    if config.is_file() and (measure is None or b'"measure"' in config.read_bytes()):
        entry = read_entry(config.resolve(), is_checked=False)
    return Entry(
        entry.measure if measure is None else measure,
        entry.seed if seed is None else checked_seed(seed),
        tuple(dict.fromkeys([*entry.plugins, *extra])),
    )


def named_entry(measure: str | None, seed: int | None, plugins: Sequence[Path]) -> Entry:
    """Like `current_entry`, but the only code that it will run is that of these plugins."""
    entry = current_entry(measure, seed, plugins)
    named = tuple(p.resolve() for p in plugins)
    unnamed = [path.name for path in entry.plugins if path.resolve() not in named]
    if unnamed and measure is None:
        raise PgdlError(
            f"config.json here lists the plugin {unnamed[0]}, which is run only if you name it. "
            f"Give --plugin {unnamed[0]}, or a --measure."
        )
    return entry._replace(plugins=named)


def given_entry(path: Path, scratch: Path, skip: tuple[Path, ...]) -> EntryFiles:
    folder = path.resolve()
    if path.is_file():
        folder = scratch
        unpack(path, folder)
    elif not path.is_dir():
        raise PgdlError(f"{path}: no such folder or zip.")
    try:
        program = require_submission(folder)
    except PgdlError as error:
        raise PgdlError(str(error).replace(str(folder), str(path))) from None
    entry = read_entry(folder / "config.json") if _dispatches(program) else None
    # An entry's own folder is where its scores and zips tend to be written.
    inside = members_of(folder, skip=(*skip, folder / "out", folder / "dist"))
    files: dict[str, Path | bytes] = {
        "metadata": _metadata("An entry."),
        **with_needs([program]),
        **inside,
    }
    if entry and any(plugin.resolve().parent != folder for plugin in entry.plugins):
        files.update(of_measure(entry, program).files)  # which lays the plugins beside it
    elif entry:
        files = {**with_needs(entry.plugins), **files}
    return EntryFiles(files, entry, path, path.resolve().name)


def _dispatches(program: Path) -> bool:
    return "pgdl_measures.entry" in imported_modules(program.read_bytes())


def _metadata(description: str) -> bytes:
    # A JSON string is a quoted YAML string.
    return f"description: {json.dumps(description)}\n".encode()
