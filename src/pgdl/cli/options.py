"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Root = Annotated[Path | None, Argument(help="The tasks' folder. [default: the bundled sample]")]
Measure = Annotated[
    str | None,
    Option(metavar="EXPR", help="Such as 'dbi*mixup'. [default: ./config.json's, else winner]"),
]
Measures = Annotated[
    list[str] | None, Option("--measure", metavar="[NAME=]EXPR", help="A measure. Repeat for more.")
]
Submission = Annotated[Path | None, Option(help="A folder or zip with a complexity.py of its own.")]
Python = Annotated[
    str | None, Option(metavar="PATH", help="Run an entry with this environment's Python.")
]
Seed = Annotated[int | None, Option(help="[default: ./config.json's, else 0]")]
Plugins = Annotated[
    list[Path] | None, Option("--plugin", metavar="FILE", help="A Python file of your measures.")
]
Out = Annotated[Path, Option(metavar="DIR", help="Where to write the results.")]
TaskNames = Annotated[
    list[str] | None, Option("--task", metavar="NAME", help="Only this task. Repeat for more.")
]
Workers = Annotated[
    int | None,
    Option(min=0, help="Worker processes; 0 runs in this one. [default: one a core or GPU]"),
]
Timeout = Annotated[
    float | None,
    Option(min=0.001, max=1e6, metavar="SECONDS", help="Give up on a model after this long."),
]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler.")]
NoCache = Annotated[bool, Option("--no-cache", help="Neither read nor write saved values.")]
Label = Annotated[str | None, Option(metavar="COLUMN", help="The label column of a CSV file.")]
Drop = Annotated[
    list[str] | None,
    Option(metavar="COLUMN", help="A CSV column that is no input. Repeat for more."),
]
DivideBy = Annotated[float, Option(metavar="N", help="Divide the inputs by this, such as 255.")]
Build = Annotated[
    str | None, Option(metavar="FILE.py:NAME", help="Makes the model for files of weights.")
]
Preprocess = Annotated[
    str | None,
    Option(metavar="FILE.py:NAME", help="Makes the models' inputs from a batch of the data."),
]
Kind = Annotated[
    str | None, Option(metavar="images|sequences", help="What the inputs are, if either could be.")
]
