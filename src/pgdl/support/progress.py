"""How long work reports its progress, and what it finds on the way."""

import contextlib
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from rich import progress
from rich.console import Console

MOST_MESSAGES = 12
_shown: list[progress.Progress] = []  # a terminal holds only one, so a bar within a bar joins it


class Progress(NamedTuple):
    """Writes to the error stream. Bars appear in a terminal or a notebook, and never in a log."""

    has_bars: bool = True

    @contextlib.contextmanager
    def bar(self, title: str, total: int) -> Iterator[Callable[[], None]]:
        """Show a bar during the block, and give the function that advances it by one."""
        console = plain_console(stderr=True)
        with contextlib.ExitStack() as stack:
            if self.has_bars and not _shown and (sys.stderr.isatty() or console.is_jupyter):
                display = progress.Progress(
                    progress.TextColumn("{task.description}", markup=False),
                    progress.BarColumn(),
                    progress.MofNCompleteColumn(),
                    progress.TimeRemainingColumn(),
                    console=console,
                    transient=True,
                )
                _shown.append(stack.enter_context(display))
                stack.callback(_shown.clear)
            if not _shown:
                yield lambda: None
                return
            display = _shown[0]
            task = display.add_task(title, total=total)
            stack.callback(display.remove_task, task)
            yield lambda: display.advance(task)

    def say(self, kind: str, texts: Sequence[str]) -> None:
        """Print the first few messages, each after its kind: error, warning or note."""
        more = [f"and {len(texts) - MOST_MESSAGES} more."] if texts[MOST_MESSAGES:] else []
        for text in (*texts[:MOST_MESSAGES], *more):
            style = "red" if kind == "error" else "yellow"
            plain_console(stderr=True).print(f"{kind}: {text}", style=style)


def plain_console(stderr: bool = False) -> Console:
    """Return a console that never reads users' text as markup."""
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)
    if not console.is_terminal:
        console.width = 1000  # a log has no edge to fold at
    return console
