"""The files that users' code opens during jobs, whose names no reading of its source can find."""

import contextlib
import functools
import importlib.util
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FrameType
from typing import Any

from pgdl.running.cache import stamp_of
from pgdl.running.result import CODE_FOLDER
from pgdl_measures.plugins import is_library

_KIT = ("pgdl", "pgdl_measures")
_EVENTS = ("open", "os.listdir", "os.scandir", "os.mkdir")
_SYSTEM = ("/proc/", "/sys/", "/dev/")


class Reads:
    """What one process has read. A module may keep a file's content, so later jobs count it too."""

    def __init__(self) -> None:
        self.stamps: dict[str, str] = {}  # by the path as it was given, from its first opening
        self._written: set[str] = set()
        self._is_watching = False
        self._has_hook = False

    def clear(self) -> None:
        self.stamps.clear()
        self._written.clear()

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """A hook cannot be removed, so this is for the kit's own processes, which use the cache."""
        if not self._has_hook:
            sys.addaudithook(self._on_event)
            self._has_hook = True
        self._is_watching = True
        plain_stat = os.stat
        os.stat = functools.partial(self._stat, plain_stat)  # which has no audit event
        try:
            yield
        finally:
            os.stat = plain_stat
            self._is_watching = False
            for path in self._written & self.stamps.keys():
                if not os.path.exists(path):  # it was temporary
                    del self.stamps[path]

    def add(self, path: str) -> None:
        """Count a file that users' code has opened, or a folder that it has listed."""
        if path.endswith(".pyc"):  # which Python opens in place of a source that is no newer
            with contextlib.suppress(ValueError):
                path = importlib.util.source_from_cache(path)
        if path not in self.stamps and _is_data(path):
            with contextlib.suppress(OSError):
                self.stamps[path] = stamp_of(path)

    def _stat(self, plain_stat: Callable[..., Any], path: Any, **options: Any) -> Any:
        """Count a file that was looked for in vain, since it may be there next time."""
        try:
            return plain_stat(path, **options)
        except FileNotFoundError:
            if _is_for_user(sys._getframe().f_back):
                self.add(os.fsdecode(path))
            raise

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _EVENTS or not self._is_watching or isinstance(arguments[0], int):
            return
        path = os.fsdecode(arguments[0] or os.curdir)
        if event == "os.mkdir" or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_CREAT)):
            self._written.add(path)
        elif event == "open" and os.path.isdir(path):
            return  # to open a folder is not to list it
        elif path not in self.stamps and _is_data(path) and _is_for_user(sys._getframe().f_back):
            self.add(path)


reads = Reads()


def _is_data(path: str) -> bool:
    """A copy of the code and the libraries' versions are in a job's key already."""
    return not (path.startswith(_SYSTEM) or CODE_FOLDER in path or _is_library(path))


def _is_for_user(frame: FrameType | None) -> bool:
    """Return whether the nearest caller that is no library is the user's, and not the kit."""
    while frame:
        if str(frame.f_globals.get("__name__")).split(".")[0] in _KIT:
            return False
        file = frame.f_code.co_filename
        if not file.startswith("<") and not _is_library(file):
            return True
        frame = frame.f_back
    return False


@functools.cache
def _is_library(path: str) -> bool:
    return is_library(Path(path))
