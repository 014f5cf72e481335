"""The outcome of a job: a value or an error, with its notes and its seconds."""

import re
import time
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from pgdl.contract.errors import explain, is_for_users, listing
from pgdl.support import notes
from pgdl.support.notes import DeviceFailure, Diverged, Failure, Misread, NoValue
from pgdl_measures.errors import NotApplicable, NotFinite, is_device_error

CODE_FOLDER = ".pgdl-code"  # holds a run's copies of code, each under its hash
_COPIED_CODE = re.compile(rf"[^\s\"']*{re.escape(CODE_FOLDER)}\w*/[0-9a-f]{{16}}/")
FILES_OF_AN_ENTRY = (
    "Your code runs from a copy, as on the platform, which holds only the files in or below its "
    "folder whose names stand in its source. Put the file there, and open it as "
    'Path(__file__).parent / "NAME".'
)


@dataclass
class Result:
    """A job may also return one itself, to give its own seconds or to say that it goes on."""

    value: Any = None
    error: Warning | None = None  # why there is no value
    notes: list[Warning] = field(default_factory=list)
    others: list[Warning] = field(default_factory=list)  # warnings that are only passed on
    seconds: float = 0.0
    is_final: bool = True  # if not, the value is a checkpoint, from which the job is called again
    reads: dict[str, str] = field(default_factory=dict)  # the stamps of files that it opened

    def has(self, *kinds: type[Warning]) -> bool:
        return any(isinstance(note, kinds) for note in (self.error, *self.notes))

    def text(self) -> str:
        return " ".join(map(str, self.notes))

    def reason(self) -> str:
        """Return the error with any traceback, or the empty text."""
        return getattr(self.error, "details", "") or str(self.error or "")

    def obstacle(self) -> Warning | None:
        """Return what keeps the jobs that need this one from running."""
        return self.error or next((n for n in self.notes if isinstance(n, Misread)), None)

    def add_notes(self, other: "Result") -> None:
        """Take on another's error and notes as notes, each once."""
        for note in filter(None, (*other.notes, other.error)):
            if str(note) not in map(str, self.notes):
                self.notes.append(note)
        self.others += other.others

    def portable(self) -> "Result":
        """Return a copy that survives a pipe or a file."""
        others = [
            warning for warning in self.others if not isinstance(warning, notes.FOR_PROGRAMMERS)
        ]
        return replace(
            self,
            notes=list(map(notes.portable, self.notes)),
            others=list(map(notes.portable, others)),
        )


def attempt(function: Callable[[], Any]) -> Result:
    """Call a function here, and record its warnings, its time and any error."""
    warned = Result()
    start = time.perf_counter()
    with notes.recording_warnings(warned.notes, warned.others):
        try:
            value = function()
            result = value if isinstance(value, Result) else Result(value)
        except (Exception, SystemExit) as error:
            result = Result(error=_as_note(error))
    result.add_notes(warned)
    result.seconds = result.seconds or time.perf_counter() - start
    return result


def merged(results: Mapping[Hashable, Result]) -> Result:
    """Combine one model's results. The value is a dict, and errors become notes."""
    whole = Result({name: result.value for name, result in results.items() if not result.error})
    for result in results.values():
        whole.add_notes(result)
    return whole


def warnings_for(results: Mapping[Any, Result]) -> Iterator[str]:
    """Yield each note once, with the models that it is about unless that is all of them."""
    about: dict[str, list[Any]] = {}
    for name, result in results.items():
        for note in result.notes:
            about.setdefault(str(note), []).append(name)
    for text, names in about.items():
        yield text if len(names) == len(results) > 1 else f"{listing(names)}: {text}"


def failure_from(report: str) -> Failure:
    """Return the failure that a traceback from another process describes."""
    details = _COPIED_CODE.sub("", report).strip()
    failure = Failure(details.splitlines()[-1])
    failure.details = details
    return failure


def _as_note(error: BaseException) -> Warning:
    text = str(error) if is_for_users(error) else f"{type(error).__name__}: {error}"
    note: Warning
    if is_device_error(error):
        note = DeviceFailure(f"the device failed, and not the model. {text.splitlines()[0]}")
    elif isinstance(error, NotApplicable):
        note = NoValue(text)
    else:
        if isinstance(error, FileNotFoundError) and CODE_FOLDER in str(error.filename):
            error.add_note(FILES_OF_AN_ENTRY)
        note = (Diverged if isinstance(error, NotFinite) else Failure)(_COPIED_CODE.sub("", text))
        note.details = _COPIED_CODE.sub("", explain(error))
    note.__cause__ = error
    return note
