"""Notes: warnings whose class says what they mean for a value. Nothing matches on their text."""

import contextlib
import warnings
from collections.abc import Iterator
from pathlib import Path

from pgdl_measures.plugins import is_library

FOR_PROGRAMMERS = (DeprecationWarning, PendingDeprecationWarning, ResourceWarning)


class Remark(UserWarning):
    """Says how the data was read. It is no reason to doubt a value, and so is never a note."""


class Doubt(UserWarning):
    """The model may not be getting the inputs that it was trained on."""


class Misread(Doubt):
    """The model is not run as it was trained, which leaves it without values."""


class Caveat(UserWarning):
    """A limit of what the training set alone can tell. Labels make it needless."""


class NoValue(UserWarning):
    """The reason why a job has no value for a model that is sound."""


class Failure(UserWarning):
    """The model could not be read or run."""

    details = ""  # the traceback of someone else's code, or what a worker printed as it died


class Diverged(Failure):
    """The model's outputs are not finite."""


class DeviceFailure(Failure):
    """The GPU failed or ran out of memory, which says nothing about the model."""


def note(text: str, kind: type[Warning] = UserWarning) -> None:
    warnings.warn(text, kind, stacklevel=1)


def remark(text: str) -> None:
    warnings.warn(text, Remark, stacklevel=1)


@contextlib.contextmanager
def recording_warnings(notes: list[Warning], others: list[Warning]) -> Iterator[None]:
    """Record each warning of the block once.

    Those from the kit's or the user's code are notes. Remarks and libraries' warnings are others.
    """
    try:
        with warnings.catch_warnings(record=True, action="always") as caught:
            yield
    finally:
        for record in caught:
            path = Path(record.filename)
            message = record.message
            assert isinstance(message, Warning)
            is_ours = {"pgdl", "pgdl_measures"} & set(path.parts) or not is_library(path)
            is_aside = isinstance(message, (Remark, *FOR_PROGRAMMERS))
            kept = notes if is_ours and not is_aside else others
            if str(message) not in map(str, kept):
                kept.append(message)


def portable(warning: Warning) -> Warning:
    """Return a warning that can be unpickled anywhere, which one of a user's class cannot."""
    return warning if type(warning).__module__ == __name__ else UserWarning(str(warning))
