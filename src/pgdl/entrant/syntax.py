"""What an entry's files need of a platform: a version of Python, and packages."""

import ast
import re
import sys
import warnings
from collections.abc import Iterator

from pgdl.contract.errors import PgdlError
from pgdl.support.archives import Members, content_of

OLDEST = 6  # of Python 3, as on the 2020 platform
_GENERIC = {"list", "dict", "tuple", "set", "frozenset", "type"}


def needed_python(files: Members, platform: str) -> str:
    """A sentence that names it. An entry that the platform's Python cannot read is refused."""
    if not (version := re.fullmatch(r"3\.(\d+)(\.\d+)?", platform)):
        raise PgdlError(f"--python {platform}: expected a version such as 3.9.")
    needs = {n: _minor(n, content_of(file)) for n, file in files.items() if n.endswith(".py")}
    name = max(needs, key=needs.__getitem__)
    if needs[name] > int(version[1]):
        raise PgdlError(
            f"{name}: its syntax needs Python 3.{needs[name]}, but the platform has Python "
            f"{platform}. Rewrite it, or give --python if your contest has a newer one."
        )
    if needs[name] == OLDEST:
        return f"its syntax needs Python 3.{OLDEST}, which even the 2020 platform had"
    return f"the syntax of {name} needs Python 3.{needs[name]}; the 2020 platform had 3.{OLDEST}"


def required_modules(source: bytes) -> set[str]:
    """Return the modules that a file imports, other than in a `try` or for type checking alone."""

    def within(node: ast.AST) -> Iterator[str]:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module
        elif not _is_optional(node):
            for child in ast.iter_child_nodes(node):
                yield from within(child)

    try:
        with warnings.catch_warnings(action="ignore"):
            return set(within(ast.parse(source)))
    except (SyntaxError, ValueError):  # which `needed_python` reports
        return set()


def _is_optional(node: ast.AST) -> bool:
    if isinstance(node, ast.Try):
        caught = " ".join(ast.unparse(h.type) if h.type else "Exception" for h in node.handlers)
        return bool(re.search(r"\b(ImportError|ModuleNotFoundError|Exception)\b", caught))
    return isinstance(node, ast.If) and bool(
        re.search("TYPE_CHECKING|__main__", ast.unparse(node.test))
    )


def _minor(name: str, source: bytes) -> int:
    for minor in range(OLDEST, sys.version_info.minor + 1):
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(source, feature_version=(3, minor))
            return max(minor, _by_annotations(tree))
        except (SyntaxError, ValueError) as error:
            fault = error
    raise PgdlError(f"{name}: is not valid Python: {fault}.")


def _by_annotations(tree: ast.Module) -> int:
    """Every Python parses `list[int] | None` in a signature, but an old one fails on it."""
    nodes = list(ast.walk(tree))
    futures = (n for n in nodes if isinstance(n, ast.ImportFrom) and n.module == "__future__")
    if any(alias.name == "annotations" for node in futures for alias in node.names):
        return 7
    written = [node.annotation for node in nodes if isinstance(node, ast.arg)]
    written += [node.returns for node in nodes if isinstance(node, ast.FunctionDef)]
    parts = [part for annotation in written if annotation for part in ast.walk(annotation)]
    if any(isinstance(part, ast.BitOr) for part in parts):
        return 10
    subscripted = {ast.unparse(part.value) for part in parts if isinstance(part, ast.Subscript)}
    return 9 if subscripted & _GENERIC else OLDEST
