"""The `pgdl` command. Each command imports what it needs when it runs, so help is quick."""

import errno
import signal
import sys
import warnings

import typer

from pgdl.cli import engineer, entrant, host, researcher
from pgdl.contract.errors import is_for_users

app = typer.Typer(
    help="Predict the generalization gap of neural networks, and score the predictions.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    *(entrant.score, entrant.pack, entrant.measures, entrant.check, entrant.init, entrant.cache),
    *(engineer.estimate, engineer.audit, engineer.rank),
    *(researcher.compare, researcher.download, researcher.reproduce, host.bundle, host.rehearse),
):
    app.command()(command)
zoo = typer.Typer(help="Make tasks of your own.", no_args_is_help=True, rich_markup_mode=None)
zoo.command("train")(host.train)
zoo.command("import")(host.import_models)
app.add_typer(zoo, name="zoo")


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # clean up as after Ctrl-C
    warnings.showwarning = _show_warning
    try:
        app(prog_name="pgdl")
    except OSError as error:
        advice = " Make room there, and run again." if error.errno == errno.ENOSPC else ""
        where = f"{error.filename}: {error.strerror}." if error.filename else error
        sys.exit(f"error: {where}{advice}")
    except ValueError as error:
        if not is_for_users(error):
            raise
        sys.exit(f"error: {error}")


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"warning: {message}", file=sys.stderr)
