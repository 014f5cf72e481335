"""How long work reports its progress."""

import contextlib
import sys
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import Progress

# Shows a progress bar with this title and total, and returns what advances it by one.
Bar = Callable[[str, int], Callable[[], None]]


@contextlib.contextmanager
def shown_progress(title: str, total: int) -> Iterator[Callable[[], None]]:
    """For the Python API: a bar in a terminal or a notebook, and nothing in a log."""
    console = Console(stderr=True)
    is_shown = sys.stderr.isatty() or console.is_jupyter
    if not is_shown:
        yield lambda: None
        return
    with Progress(console=console, transient=True) as bars:
        task = bars.add_task(title, total=total)
        yield lambda: bars.advance(task)
