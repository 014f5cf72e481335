"""A researcher's commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from pgdl.cli import options
from pgdl.contract.errors import PgdlError

if TYPE_CHECKING:
    from pgdl.comparing.statistics.comparison import Comparison

OFFICIAL_URL = "https://storage.googleapis.com/gresearch/pgdl"
_ON_A_GRID = "cmi", "cmi_sd", "cmi_low", "cmi_high", "diff_low", "diff_high", "kendall"
_WITH_NO_GRID = "kendall", "kendall_low", "kendall_high", "partial_kendall", "partial_chance"
PHASES = "public|development|final"
ONLY_A_MINIATURE = (
    "This is a miniature of the paper's SVHN task: small networks on 3,000 drawn digits. It shows "
    "whether the measures fall in a similar order. It does not reproduce the published scores."
)
DataDir = Annotated[Path, Option(metavar="DIR", help="Where the real data is kept.")]
Url = Annotated[str, Option(help="Where the archives are served.")]


def compare(
    root: options.Root = None,
    measure: options.Measures = None,
    out: options.Out = Path("out/compare"),
    task: options.TaskNames = None,
    submission: Annotated[
        list[str] | None,
        Option(metavar="[NAME=]PATH", help="An entry's folder or zip. Repeat for more."),
    ] = None,
    predictions: Annotated[
        list[str] | None,
        Option(metavar="[NAME=]DIR", help="A folder of .predict files. Repeat for more."),
    ] = None,
    python: options.Python = None,
    fit: Annotated[
        list[str] | None,
        Option(metavar="[NAME=]PATTERN", help="Add a ridge regression of these columns."),
    ] = None,
    table: Annotated[
        Path | None,
        Option(metavar="CSV", help="Score this file's columns, which --measure then names."),
    ] = None,
    gap: Annotated[
        str | None, Option(metavar="COLUMN", help="Or 'train_acc - test_acc'. [default: gap]")
    ] = None,
    models: Annotated[
        Path | None, Option(metavar="CSV", help="Measure the saved models that this file lists.")
    ] = None,
    data: Annotated[Path | None, Option(help="With --models: their training set.")] = None,
    test: Annotated[Path | None, Option(help="With --models: their test set.")] = None,
    hparams: Annotated[
        list[str] | None, Option(metavar="A,B,C", help="The columns of settings, or 'hp.*'.")
    ] = None,
    run: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Identifies a run that has several rows in a --table."),
    ] = None,
    by: Annotated[
        str | None, Option(metavar="COLUMN", help="Also score within its groups.")
    ] = None,
    loss: Annotated[
        str | None, Option(metavar="COLUMN", help="The training loss. [default: train_loss]")
    ] = None,
    baseline: Annotated[
        str | None, Option(metavar="EXPR", help="The measure or column to beat. [default: winner]")
    ] = None,
    repeats: Annotated[int, Option(min=1, metavar="N", help="Seeds, to show the spread.")] = 1,
    seed: options.Seed = None,
    plugin: options.Plugins = None,
    workers: options.Workers = None,
    timeout: options.Timeout = None,
    scheduler: options.Scheduler = None,
    no_cache: options.NoCache = False,
    build: options.Build = None,
    preprocess: options.Preprocess = None,
    label: options.Label = None,
    drop: options.Drop = None,
    divide_by: options.DivideBy = 1.0,
    kind: options.Kind = None,
) -> None:
    """Compare measures on tasks, saved models or a table. By default, all the quick ones."""
    from pgdl.cli import screen
    from pgdl.comparing.compare import compare_models, compare_table, compare_tasks
    from pgdl.comparing.plans import BASELINE, plan_of
    from pgdl.comparing.runs.entries import OtherRows
    from pgdl.comparing.runs.table import Asked
    from pgdl.contract.tasks import find_tasks
    from pgdl.entrant.entries import current_entry
    from pgdl.running.run import RunSettings
    from pgdl.support import kit
    from pgdl.support.cells import names_in
    from pgdl_measures.registry import quick_measures

    of_models = data or test or build or preprocess or label or drop or kind or divide_by != 1
    if (gap or run) and not table:
        raise PgdlError("--gap and --run are for a --table. Other gaps are measured.")
    is_mixed = (
        sum(map(bool, (root or task or submission or predictions or python, table, models))) > 1
    )
    if is_mixed or (of_models and not models) or ((hparams or loss) and not (table or models)):
        raise PgdlError(
            "give ROOT with --measure, --submission or --predictions; or --table with --gap and "
            "--hparams; or --models with --data and --test."
        )
    asked = Asked(gap or "gap", names_in(hparams), measure or [], baseline, by, loss, names_in(run))
    if table and repeats > 1:
        raise PgdlError("--repeats measures the models again, which a --table cannot do.")
    if models and not (data and test):
        raise PgdlError("--models needs --data and --test, since it measures the gaps.")
    settings = RunSettings(workers, timeout, scheduler, is_cached=not no_cache)
    if table:
        outcome = compare_table(table, asked, fit or [], out, settings)
    else:
        entry = current_entry("winner", seed, plugin or [])
        entry.expression()  # which loads its plugins
        others = OtherRows.of(submission or [], predictions or [], python)
        by_default = [BASELINE] if submission else [] if predictions else quick_measures()
        plan = plan_of(entry, measure or by_default, baseline, repeats, fit or [], others.names())
        screen.warn("warning", *plan.notes())
        if models and data and test:
            from pgdl.measuring.inputs import Options

            how = Options(label, drop or (), preprocess, divide_by, kind, build, entry.seed)
            with screen.warnings_shown():
                outcome = compare_models(models, data, test, how, asked, plan, out, settings)
        else:
            tasks = find_tasks(root or kit.SAMPLE_DATA, *task or ())
            outcome = compare_tasks(tasks, plan, others, by, out, settings)
    _show(outcome.comparison, out)
    if outcome.has_failed:
        raise Exit(1)


def download(
    phase: Annotated[str, Argument(metavar=PHASES)],
    data: DataDir = Path("data"),
    url: Url = OFFICIAL_URL,
) -> None:
    """Download and unpack the real data of one phase: 8.8, 2.5 or 9.0 GB."""
    from pgdl.reproducing.download import download as fetch
    from pgdl.support.progress import Progress

    print(f"the tasks are in {fetch(phase, data, url, Progress())}")


def reproduce(
    phase: Annotated[
        str, Argument(metavar=f"[{PHASES}]", help="Its tasks are those of Table 1, 2 or 3.")
    ] = "public",
    sample: Annotated[
        bool, Option("--sample", help="Use the sample's miniature of task 2, with no download.")
    ] = False,
    data: DataDir = Path("data"),
    out: options.Out = Path("out/reproduce"),
    url: Url = OFFICIAL_URL,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    no_cache: options.NoCache = False,
) -> None:
    """Rerun a table of the winning paper, and print our scores beside the published ones."""
    from pgdl.cli import screen
    from pgdl.comparing.report.outputs import FILES
    from pgdl.reproducing import paper
    from pgdl.reproducing.download import download as fetch
    from pgdl.reproducing.reproduce import reproduce_in_miniature, reproduce_table
    from pgdl.running.run import RunSettings
    from pgdl.support.progress import Progress

    settings = RunSettings(workers, scheduler=scheduler, is_cached=not no_cache)
    if sample and phase != "public":
        raise PgdlError(f"--sample is a miniature of a public task. Leave out {phase!r}.")
    if sample:
        rows, file, has_failed = reproduce_in_miniature(out, settings)
        screen.frame(rows, ".1f")
        screen.say(
            f"low and high bound a 90% interval. The rank correlation of the two columns of scores "
            f"is {paper.rank_correlation(rows):.2f} (Spearman).\n{ONLY_A_MINIATURE}"
        )
    else:
        screen.say("This takes a large download, then hours on a GPU or days on a few CPU cores.")
        screen.say("You can stop it at any time, and run it again to go on.")
        root = fetch(phase, data, url, Progress())
        rows, file, has_failed = reproduce_table(phase, root, out, settings)
        screen.frame(rows, ".2f")
        if phase == "final":
            screen.say(f"The contest was won with a mean of {paper.WINNING_MEAN}.")
    screen.say(f"wrote {file}, {', '.join(FILES)} and figures/ in {out}")
    if has_failed:
        raise Exit(1)


def _show(comparison: "Comparison", out: Path) -> None:
    from pgdl.cli import screen
    from pgdl.comparing.report.outputs import FILES

    screen.warn("warning", *comparison.warnings())
    for board in comparison.boards:
        chance = screen.number(board.chance)
        best = screen.number(board.chance_of_best)
        levels = f"chance_of_best {best}"
        if chance:
            levels = f"chance {chance}, and {levels}"
        screen.say(f"\n{', '.join(board.tasks)} ({levels} for {comparison.tried} tried)")
        shown = ["measure", *(_ON_A_GRID if chance else _WITH_NO_GRID), "r2", "note"]
        screen.frame(board.rows[shown].dropna(axis=1, how="all"), ".2f")
    for note in comparison.fit_notes():
        screen.say(note)
    if comparison.summary.diff_low.notna().any():
        screen.say(
            f"diff_low and diff_high bound the lead over the baseline, {comparison.baseline}."
        )
    elif comparison.baseline in comparison.measures and comparison.summary.cmi.isna().all():
        screen.say(f"With no grid there is no interval for a lead over {comparison.baseline}.")
    for study in comparison.studies:
        if within := comparison.within.get(study.task):
            screen.say(f"\n{study.task}: Kendall's tau within each {study.by}")
            taus = within.summary.pivot(index="measure", columns="task", values="kendall")
            taus = taus.loc[within.scored.measure.unique(), within.summary.task.unique()]
            screen.frame(taus.reset_index(allow_duplicates=True), ".2f")
        if study.why_no_grid:
            screen.say(f"{study.task}: the contest's score is blank, because {study.why_no_grid}")
    for row in comparison.summary.drop(comparison.scored.index).itertuples():
        screen.say(f"{row.task}, {row.measure}: {row.note}")
    screen.say(f"\nwrote {', '.join(FILES)} and figures/ in {out}")
