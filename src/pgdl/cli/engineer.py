"""The commands for choosing among one's own models."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from pgdl.cli import options
from pgdl.contract.errors import PgdlError, listing

Models = Annotated[list[Path], Argument(help="Keras files, PyTorch weights, or model folders.")]
Data = Annotated[
    Path, Option(help="The training set: .npz, CSV, Parquet, a folder of class folders, or a task.")
]
TableOut = Annotated[Path | None, Option(metavar="CSV", help="Also write the table here.")]
Ask = Annotated[
    int | None, Option(min=1, max=1000, metavar="N", help="Top the sheet up to N blank rows.")
]
Report = Annotated[
    Path | None, Option(metavar="FILE", help="Write the table as CSV, or an audit as HTML.")
]
Plot = Annotated[Path | None, Option(metavar="PNG", help="Also draw the table here.")]
MetricName = Annotated[
    str, Option(metavar="NAME", help="Or balanced_accuracy, precision, recall or f1.")
]
Positive = Annotated[
    str | None,
    Option(metavar="CLASS", help="The class that the metric is of. [default: their mean]"),
]
PLOT_SUFFIXES = (".png", ".pdf", ".svg", ".jpg", ".jpeg")


def estimate(
    models: Models,
    data: Data,
    unlabelled: Annotated[
        Path | None, Option(help="New examples without labels: .npz, CSV, or a folder of images.")
    ] = None,
    validation: Annotated[
        Path | None, Option(help="New examples with labels, in any form that --data takes.")
    ] = None,
    sheet: Annotated[
        Path | None, Option(metavar="CSV", help="Keeps the examples to label, and your labels.")
    ] = None,
    ask: Ask = None,
    out: Report = None,
    plot: Plot = None,
    metric: MetricName = "accuracy",
    positive: Positive = None,
    balanced: Annotated[
        bool, Option("--balanced", help="Choose by the mean of the classes' accuracies.")
    ] = False,
    label: options.Label = None,
    drop: options.Drop = None,
    divide_by: options.DivideBy = 1.0,
    preprocess: options.Preprocess = None,
    kind: options.Kind = None,
    build: options.Build = None,
    seed: Annotated[int, Option(help="Chooses the synthetic examples and the questions.")] = 0,
    workers: options.Workers = None,
    timeout: options.Timeout = None,
    scheduler: options.Scheduler = None,
    no_cache: options.NoCache = False,
) -> None:
    """Estimate your models' test accuracy with few labels or none, the best on top."""
    from pgdl import api
    from pgdl.audit.labelling import metric_name
    from pgdl.cli import screen
    from pgdl.measuring.inputs import InputFiles, Options
    from pgdl.running.code import files_used_by
    from pgdl.running.run import RunSettings
    from pgdl.verdict import verdict_on_files

    if (ask or sheet) and not (sheet and unlabelled):
        raise PgdlError("to ask for labels, give both --unlabelled and --sheet labels.csv.")
    inputs = [data, *models, unlabelled, validation, *files_used_by(build, preprocess)]
    _require_outputs(sheet, ask, out, plot, inputs, has_page=bool(unlabelled))
    how = Options(label, drop or (), preprocess, divide_by, kind, build, seed)
    settings = RunSettings(workers, timeout, scheduler, is_cached=not no_cache)
    with screen.warnings_shown():
        files = InputFiles.of(data, how, validation, unlabelled)
        metric = metric_name(metric, balanced)
        verdict = verdict_on_files(models, files, metric, positive, sheet, settings)
        audit = api.audit_of(verdict)
    table = audit.table()
    _conclude(table, audit, sheet, ask, out, plot)


def audit(
    predictions: Annotated[
        list[Path], Argument(help="CSV, Parquet or JSON Lines, with a column for each model.")
    ],
    show: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="What a labeller needs to see. Repeat for more."),
    ] = None,
    sheet: Annotated[
        Path, Option(metavar="CSV", help="Keeps the examples to label, and your labels.")
    ] = Path("labels.csv"),
    ask: Ask = None,
    metric: MetricName = "accuracy",
    positive: Positive = None,
    out: Report = None,
    plot: Plot = None,
    drop: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="One that is no model.")
    ] = None,
    model: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="A model, or a pattern. [default: every other column]"),
    ] = None,
    classes: Annotated[
        list[str] | None,
        Option(metavar="A,B,C", help="All the classes. [default: the answers that models share]"),
    ] = None,
    renamed: Annotated[
        list[str] | None,
        Option("--map", metavar="ANSWER=CLASS", help="What an answer means. Repeat for more."),
    ] = None,
    id_column: Annotated[
        str | None, Option("--id", metavar="COLUMN", help="Joins a file for each model.")
    ] = None,
    long: Annotated[
        str, Option(metavar="ID,MODEL,PREDICTION", help="The columns of a long table.")
    ] = "",
    validation: Annotated[
        str | None,
        Option(metavar="FILE|COLUMN", help="Labels that you have, of rows drawn at random."),
    ] = None,
    seed: Annotated[int, Option(help="Chooses the questions.")] = 0,
) -> None:
    """Choose among models by their predictions and a few labels, with an interval for each."""
    from pgdl import api
    from pgdl.cli import screen

    if not (show or id_column or long or (validation and not ask)):
        raise PgdlError("name what a labeller needs to see, with --show COLUMN.")
    if strays := [pair for pair in renamed or () if "=" not in pair]:
        raise PgdlError(f"--map {strays[0]}: expected ANSWER=CLASS, as in 'LABEL_1=positive'.")
    kept_in = sheet if ask or sheet.exists() or not validation else None
    inputs = [*predictions, Path(validation) if validation else None]
    _require_outputs(kept_in, ask, out, plot, inputs, has_page=True)
    with screen.warnings_shown():
        started = api.Audit.from_predictions(
            predictions,
            examples=show,
            metric=metric,
            positive=positive,
            sheet=kept_in,
            drop=drop or (),
            seed=seed,
            # A single flag holds them all. Repeated ones are names that may have commas.
            classes=classes[0] if classes and len(classes) == 1 else classes,
            map={answer: name for answer, _, name in (p.rpartition("=") for p in renamed or ())},
            models=model or (),
            id=id_column,
            long=long,
            validation=validation,
        )
    _conclude(started.table(), started, kept_in, ask, out, plot)


def rank(
    models: Models,
    data: Data,
    measure: options.Measures = None,
    out: TableOut = None,
    label: options.Label = None,
    drop: options.Drop = None,
    divide_by: options.DivideBy = 1.0,
    repeats: Annotated[int, Option(min=1, metavar="N", help="Seeds, to show the spread.")] = 1,
    seed: options.Seed = None,
    plugin: options.Plugins = None,
    preprocess: options.Preprocess = None,
    kind: options.Kind = None,
    build: options.Build = None,
    show_layers: Annotated[
        bool, Option("--layers", help="Only list each model's layers, as the measures see them.")
    ] = False,
    workers: Annotated[int, Option(min=0, help="Worker processes; 0 runs in this one.")] = 0,
    timeout: options.Timeout = None,
    scheduler: options.Scheduler = None,
    no_cache: options.NoCache = False,
) -> None:
    """Rank your own models by predicted generalization gap, the smallest on top."""
    from pgdl import api
    from pgdl.cli import screen
    from pgdl.entrant.entries import named_entry
    from pgdl.measuring.inputs import InputFiles, Options
    from pgdl.measuring.names import named_texts
    from pgdl.rank import rank_files
    from pgdl.running.code import files_used_by
    from pgdl.running.run import RunSettings
    from pgdl.support.outputs import TABLES, require_output
    from pgdl.support.sheets import write_frame
    from pgdl_measures.expression import parse

    require_output(out, TABLES, [data, *models, *files_used_by(build, preprocess, *plugin or ())])
    entry = named_entry("winner" if measure else None, seed, plugin or [])
    texts = measure or [entry.measure]
    entry.expression()  # which loads its plugins
    for text in named_texts(texts).values():
        parse(text)  # a typing mistake should not wait for TensorFlow
    if show_layers:
        how: Any = {"label": label, "drop": drop or (), "preprocess": preprocess, "kind": kind}
        for model in models:
            screen.say(str(model))
            screen.frame(api.layers(model, data, build=build, **how).reset_index(), "")
        return
    settings = RunSettings(workers, timeout, scheduler, is_cached=not no_cache)
    with screen.warnings_shown():
        files = InputFiles.of(
            data, Options(label, drop or (), preprocess, divide_by, kind, build, entry.seed)
        )
        table = rank_files(models, files, texts, entry.plugins, repeats, settings)
    screen.warn("warning", *table.attrs["warnings"])
    has_failed = table.attrs["has_failed"] or table[table.attrs["measures"]].isna().all(axis=None)
    table = table.reset_index()
    screen.frame(table.drop(columns="note", errors="ignore"), ".5g")
    if repeats > 1:
        screen.say("tied_with names the next model where the seeds cannot tell the two apart.")
    screen.say(
        "The smallest predicted gap is on top. For the most accurate model, use `pgdl estimate`."
    )
    if out:
        write_frame(out, table)
    if has_failed:
        raise Exit(1)


def _require_outputs(
    sheet: Path | None,
    ask: int | None,
    out: Path | None,
    plot: Path | None,
    inputs: list[Any],
    has_page: bool,
) -> None:
    from pgdl.support.outputs import TABLES, require_output, require_writable

    if sheet and not (ask or sheet.exists()):
        raise PgdlError(f"{sheet}: no such file. To start a sheet, add --ask 25.")
    if sheet:
        require_writable(sheet, [path for path in inputs if path and not path.is_dir()])
    require_output(out, [*TABLES, *[".html"] * has_page], [*inputs, sheet])
    require_output(plot, PLOT_SUFFIXES, inputs)


def _conclude(
    table: Any, audit: Any, sheet: Path | None, ask: int | None, out: Path | None, plot: Path | None
) -> None:
    from pgdl.cli import screen
    from pgdl.support.sheets import write_frame

    has_pick = table.tied_with_best.any()
    if has_pick:
        screen.frame(table.reset_index().drop(columns="note", errors="ignore"), ".1%")
    if out and out.suffix.lower() == ".html":
        audit.report(out)
    elif out:
        write_frame(out, table.reset_index())
    if plot and has_pick:
        from pgdl.report.plot import write_plot

        write_plot(plot, table)
    if not (has_pick or ask):
        raise PgdlError(table.attrs["advice"])
    screen.say(table.attrs["advice"])
    if sheet and ask and len(audit.ask(ask)):
        picture = sheet.with_suffix(".contact.png")
        see_picture = f" (see {picture})" if picture.exists() else ""
        screen.say(
            f"Fill in the blank labels in {sheet}{see_picture}, and run "
            f"this again. The classes are {listing(audit.classes, 1000)}. Type "
            f"{audit.skip_mark} if you cannot tell."
        )
    if table.attrs["has_failed"]:
        raise Exit(1)
