"""What the commands print. Users' text is never read as markup."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rich import box
from rich.cells import cell_len
from rich.table import Table

from pgdl.support.notes import FOR_PROGRAMMERS, recording_warnings
from pgdl.support.progress import Progress, plain_console


def say(text: str = "") -> None:
    plain_console().print(text)


def warn(kind: str, *texts: str) -> None:
    Progress().say(kind, texts)


@contextlib.contextmanager
def warnings_shown() -> Iterator[None]:
    heard: list[Warning] = []
    try:
        with recording_warnings(heard, heard):
            yield
    finally:
        warn("warning", *(str(w) for w in heard if not isinstance(w, FOR_PROGRAMMERS)))


def table(
    columns: Sequence[str], rows: Iterable[Sequence[Any]], text: Sequence[int] = (0,)
) -> None:
    """`text` lists the columns that are set to the left; numbers go to the right."""
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    cells = [list(map(str, row)) for row in rows]
    least_width = 0
    for position, column in enumerate(columns):
        # A line may break between words, and never inside one.
        words = " ".join([str(column), *(row[position] for row in cells)]).split()
        width = max(map(cell_len, words), default=0)
        grid.add_column(column, justify="left" if position in text else "right", min_width=width)
        least_width += width + 3
    for row in cells:
        grid.add_row(*row)
    console = plain_console()
    console.width = max(console.width, least_width + 20)
    for line in console.render_lines(grid, pad=False):
        console.print("".join(segment.text for segment in line).rstrip())


def frame(data: Any, form: str) -> None:
    """Print a DataFrame's columns, with its floats in this format."""
    is_float = [kind.kind == "f" for kind in data.dtypes]
    rows = (
        [
            number(cell, form) if numeric else cell
            for cell, numeric in zip(row, is_float, strict=True)
        ]
        for row in data.itertuples(index=False)
    )
    table(list(data.columns), rows, text=[i for i, numeric in enumerate(is_float) if not numeric])


def number(value: float | None, form: str = ".2f") -> str:
    return "" if value is None or value != value else format(value, form)
