"""The error that users are meant to read."""

import difflib
import traceback
from typing import Iterable, Sequence


class PgdlError(ValueError):
    """The ValueError for bad input, whose message says where, what was found and what to do."""


def is_for_users(error: BaseException) -> bool:
    # MeasureError is known by name: this module must not import the zip's package.
    names = [kind.__name__ for kind in type(error).__mro__]
    return isinstance(error, PgdlError) or "MeasureError" in names


def explain(error: BaseException) -> str:
    """Our own message, or the traceback of someone else's code."""
    if is_for_users(error):
        return str(error)
    return "".join(traceback.format_exception(type(error), error, error.__traceback__)).strip()


def suggestion(given: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or lists them all."""
    names = {name.lower(): name for name in known}
    nearest = difflib.get_close_matches(given.lower(), names, n=1)
    if nearest:
        return f"Did you mean {names[nearest[0]]!r}?"
    return f"Choose from: {', '.join(list(names.values())[:30])}."


def listing(names: Sequence[object], most: int = 5) -> str:
    """The first few names, and a count of the rest."""
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(str, names[:most])) + rest
