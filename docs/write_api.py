"""Write docs/api.md from the docstrings. A test fails if the page is out of date."""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pgdl
import pgdl_measures

PAGE = Path(__file__).with_name("api.md")
START = """# Python API

`python docs/write_api.py` writes this page from the docstrings, which `help()` also shows. The
examples run in a clone of the repository, after `import pgdl`. Each [measure](measures.md) has a
docstring too."""


def page() -> str:
    parts = [START]
    for package in (pgdl, pgdl_measures):
        parts.append(f"## `{package.__name__}`")
        for name in sorted(package.__all__, key=str.lower):
            parts += entry(name, getattr(package, name), "###")
    return "\n\n".join(parts) + "\n"


def entry(name: str, thing: Any, level: str) -> Iterator[str]:
    yield f"{level} `{name}`"
    if call := signature(thing):
        yield f"`{name}{call}`"
    yield from markdown(inspect.getdoc(thing) or "")
    members = [m for m in vars(thing) if not m.startswith("_")] if inspect.isclass(thing) else []
    for member in members:
        yield from entry(f"{name}.{member}", getattr(thing, member), "####")


def signature(thing: Any) -> str:
    if isinstance(thing, property) or (inspect.isclass(thing) and issubclass(thing, Exception)):
        return ""
    parameters = inspect.signature(thing).parameters.values()
    plain = [own.replace(annotation=own.empty) for own in parameters if own.name != "self"]
    return str(inspect.Signature(plain))


def markdown(docstring: str) -> Iterator[str]:
    summary, *sections = re.split(r"\n\n(\w+)\n-+\n", docstring)
    yield summary
    for title, text in zip(sections[::2], sections[1::2], strict=True):
        if title == "Examples":
            yield f"```pycon\n{text}\n```"
        elif title in ("Parameters", "Attributes"):
            rows = [f"| {title[:-1]} | Meaning |", "|---|---|"]
            for names, kind, meaning in re.findall(r"^(\S.*?)(?: : (.*))?((?:\n .*)+)", text, re.M):
                named = ", ".join(f"`{name}`" for name in names.split(", "))
                rows.append(f"| {named}{f' ({kind})' * bool(kind)} | {' '.join(meaning.split())} |")
            yield "\n".join(rows)
        else:
            yield f"**{title}:** " + " ".join(text.replace("\n    ", ". ", 1).split())


if __name__ == "__main__":
    PAGE.write_text(page())
