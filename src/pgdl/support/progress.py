"""How long work reports its progress."""

import contextlib
import sys
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import Progress

# Shows a progress bar with this title and total, and returns what advances it by one.
Bar = Callable[[str, int], Callable[[], None]]
_shown: list[Progress] = []  # a terminal can hold only one, so a bar within a bar joins it


@contextlib.contextmanager
def shown_progress(title: str, total: int) -> Iterator[Callable[[], None]]:
    """For the Python API: a bar in a terminal or a notebook, and nothing in a log."""
    console = Console(stderr=True)
    with contextlib.ExitStack() as stack:
        if not _shown and (sys.stderr.isatty() or console.is_jupyter):
            _shown.append(stack.enter_context(Progress(console=console, transient=True)))
            stack.callback(_shown.clear)
        if not _shown:
            yield lambda: None
            return
        bars, task = _shown[0], _shown[0].add_task(title, total=total)
        stack.callback(bars.remove_task, task)
        yield lambda: bars.advance(task)
