"""A host's commands: making tasks, and running a contest on them."""

import datetime
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from pgdl.cli import options
from pgdl.contract.errors import PgdlError
from pgdl.contract.submission import SECONDS_PER_MODEL

if TYPE_CHECKING:
    from pgdl.contract.tasks import Task

# Codabench's own image with Python 3.9, TensorFlow 2.9.1, SciPy, scikit-learn and pandas.
DEFAULT_IMAGE = "codalab/codalab-legacy:py39"
ZooRoot = Annotated[Path, Argument(metavar="OUT", help="The folder of tasks to add it to.")]


def train(
    recipe: Annotated[Path, Argument(metavar="RECIPE.toml")],
    out: ZooRoot,
    data_dir: Annotated[
        Path | None, Option(metavar="DIR", help="Holds Fashion-MNIST or CIFAR-10: no download.")
    ] = None,
    workers: options.Workers = None,
    timeout: options.Timeout = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Train a grid of networks into a task. Run it again to resume."""
    from pgdl.cli import screen
    from pgdl.contract.startup import start_tensorflow
    from pgdl.running.pool import Pool
    from pgdl.running.run import Execution
    from pgdl.zoo.build import train_zoo
    from pgdl.zoo.recipe import read_recipe

    read_recipe(recipe)  # a typing mistake should not wait for TensorFlow
    if data_dir and not data_dir.is_dir():
        raise PgdlError(f"--data-dir {data_dir}: not a folder.")
    # One thread for each model, so that the weights do not depend on the number of workers.
    start_tensorflow(threads=1)
    with Pool(workers, timeout, scheduler, threads=1, frameworks=["tensorflow"]) as pool:
        zoo = train_zoo(recipe, out, data_dir, Execution(pool))
    screen.warn("error", *(f"{failure}. It was left out." for failure in zoo.failures))
    screen.say(f"trained for {zoo.seconds / 60:.1f} minutes, summed over the workers")
    _describe(zoo.task, zoo.test_size)
    if zoo.failures:
        raise Exit(1)


def import_models(
    sheet: Annotated[
        Path, Argument(metavar="MODELS.csv", help="A `model` column of paths, and hyperparameters.")
    ],
    out: ZooRoot,
    data: Annotated[Path, Option(help="The training set: .npz, CSV or class folders.")],
    test: Annotated[Path | None, Option(help="The test set, unless the .npz has x_test.")] = None,
    name: Annotated[str | None, Option(help="The task's name. [default: the CSV's]")] = None,
    label: options.Label = None,
    divide_by: options.DivideBy = 1.0,
) -> None:
    """Turn trained Sequential models into a task, measuring their accuracies."""
    from pgdl.contract.startup import start_tensorflow
    from pgdl.zoo.build import task_in
    from pgdl.zoo.recipe import require_task_name

    task = task_in(out, require_task_name(name or sheet.stem, "--name"))
    if not divide_by > 0:
        raise PgdlError(f"--divide-by must be a positive number, not {divide_by}.")
    start_tensorflow()
    from pgdl.zoo.importing import import_zoo

    _describe(task, import_zoo(sheet, data, test, label, divide_by, task))


def bundle(
    public: Annotated[Path, Option(metavar="ROOT", help="The feedback phase's tasks.")],
    final: Annotated[Path, Option(metavar="ROOT", help="The hidden final phase's tasks.")],
    out: Annotated[Path, Option(metavar="ZIP")] = Path("dist/bundle.zip"),
    title: str = "Predicting Generalization in Deep Learning",
    start: Annotated[
        datetime.datetime | None, Option(formats=["%Y-%m-%d"], help="[default: today]")
    ] = None,
    days: Annotated[int, Option(min=1, max=3650, help="The feedback phase's length.")] = 28,
    budget: Annotated[
        float, Option(min=0.001, max=86400, metavar="SECONDS", help="For each model.")
    ] = SECONDS_PER_MODEL,
    image: Annotated[str, Option(help="The Docker image that entries run in.")] = DEFAULT_IMAGE,
    auto_approve: Annotated[
        bool, Option(help="Let anyone join, and so run code on your worker, without approval.")
    ] = False,
    upload_final: Annotated[
        bool,
        Option("--upload-final", help="Upload the final tasks, where entrants can get them."),
    ] = False,
    workers: options.Workers = None,
) -> None:
    """Write a Codabench competition to upload, and a final phase that stays with you."""
    from pgdl.cli import screen
    from pgdl.contract.errors import listing
    from pgdl.contract.tasks import find_tasks
    from pgdl.hosting import bundle as bundles
    from pgdl.hosting.contest import PHASES, Contest, model_count
    from pgdl.measuring.check import check_tasks
    from pgdl.running.run import RunSettings
    from pgdl.support.outputs import require_output

    day = start.date() if start else datetime.date.today()
    contest = Contest(
        find_tasks(public), find_tasks(final), title, image, day, days, budget, auto_approve
    )
    tasks = contest.public + contest.final
    kept = bundles.final_bundle(out)
    for path in [out] if upload_final else [out, kept]:
        require_output(path, [".zip"], [task.folder for task in tasks])
        if path.exists() and not bundles.is_bundle(path):
            raise PgdlError(f"{path}: is there already, and is no bundle. Choose another --out.")
    if any(task.failures() for task in check_tasks(tasks, RunSettings(workers), is_full=False)):
        raise PgdlError("no entry could be scored on these tasks, for the reasons above.")
    shared = bundles.shared_models(contest)
    if upload_final and len(shared) == model_count(contest.final):  # which is no accident
        screen.warn("warning", "the final phase is not hidden: all its models are also public.")
    elif shared:
        raise PgdlError(
            f"the final phase is not hidden: {listing(shared)} are also public. Remove them from "
            "one of the two, or give --upload-final for a contest with nothing hidden."
        )
    if not upload_final:
        bundles.write_bundle(contest, kept, ["final"])
        screen.say(f"wrote {kept}. Do not upload it: `pgdl rehearse --phase final` grades with it.")
    phases = PHASES if upload_final else ["feedback"]
    bundles.write_bundle(contest, out, phases)
    limits = " and ".join(f"{contest.time_limit(contest.tasks(phase)):,} s" for phase in phases)
    screen.say(f"wrote {out} to upload ({out.stat().st_size / 1e6:.1f} MB); a run gets {limits}")
    stored = bundles.stored_bytes(out)
    screen.say(
        f"Codabench will store {stored / 1e6:,.1f} MB of your {bundles.QUOTA_BYTES / 1e9:g} GB: "
        "the upload, its parts, and the feedback inputs a second time as public data."
    )
    if stored > bundles.QUOTA_BYTES:
        screen.warn(
            "warning", "that is over the quota. Use fewer models, or ask the site for more."
        )
    screen.say(
        "Anyone who can see the competition can join it, and run code on your worker."
        if auto_approve
        else "You approve each entrant by hand, under Participants."
    )
    if upload_final:
        screen.warn(
            "warning", "Codabench's API can give an entrant the final models and true gaps."
        )
    screen.say("Codabench's default queue has a lower limit of its own: attach a compute worker.")


def rehearse(
    zips: Annotated[list[Path], Argument(metavar="[BUNDLE] ENTRY...", help="Zip files.")],
    phase: Annotated[str | None, Option(metavar="NAME", help="[default: the first]")] = None,
    time_limit: Annotated[
        float | None, Option(min=0.001, metavar="SECONDS", help="In place of the bundle's.")
    ] = None,
    python: Annotated[str, Option(metavar="PATH", show_default="this one")] = sys.executable,
    out: Annotated[Path | None, Option(metavar="CSV", help="Also write the leaderboard.")] = None,
    shown: Annotated[
        Path | None, Option(metavar="DIR", help="Keep what each entry's author would be shown.")
    ] = None,
) -> None:
    """Run entries as the platform would. With no bundle, on the sample data."""
    import shutil
    import tempfile

    from pgdl.cli import screen
    from pgdl.hosting import rehearsal
    from pgdl.hosting.stage import open_bundle
    from pgdl.support.outputs import TABLES, require_output, require_writable
    from pgdl.support.progress import Progress
    from pgdl.support.sheets import write_csv

    executable = shutil.which(python)
    if executable is None:
        raise PgdlError(f"--python {python}: no such program.")
    if absent := [path for path in zips if not path.exists()]:
        raise PgdlError(f"{absent[0]}: no such file.")
    require_output(out, TABLES, zips)
    if shown and shown.exists() and any(shown.iterdir()):
        raise PgdlError(f"--shown {shown}: is not empty. Name a new folder.")
    if shown:
        require_writable(shown / "detailed_results.html")
    with tempfile.TemporaryDirectory() as scratch:
        source, entries = _bundle_and_entries(zips, Path(scratch))
        stage = open_bundle(source, phase, Path(scratch))
        stage = stage._replace(time_limit=time_limit or stage.time_limit)
        results = []
        with Progress().bar(stage.name, len(entries)) as advance:
            for number, entry in enumerate(entries, 1):
                kept = shown and shown / f"{number}-{entry.stem}"
                interpreter = str(Path(executable).absolute())
                results.append(rehearsal.rehearse(stage, entry, interpreter, kept))
                advance()
    sign = -1 if stage.is_descending else 1
    results.sort(key=lambda result: (result.score is None, sign * (result.score or 0)))
    for result in results:
        if result.problem:
            screen.warn(
                "error", f"{result.entry}: {result.problem.removeprefix(result.entry + ': ')}"
            )
    rows = [(r.entry, screen.number(r.score) or "failed", f"{r.seconds:.0f}") for r in results]
    screen.table(["entry", "score", "seconds"], rows)
    if out:
        write_csv(out, rehearsal.Rehearsal._fields, results)
    if any(result.problem for result in results):
        raise Exit(1)


def _bundle_and_entries(zips: list[Path], scratch: Path) -> tuple[Path, list[Path]]:
    from pgdl.contract.tasks import find_tasks
    from pgdl.hosting.bundle import is_bundle, write_bundle
    from pgdl.hosting.contest import Contest
    from pgdl.support import kit

    if is_bundle(zips[0]):
        if not zips[1:]:
            raise PgdlError(f"{zips[0]}: is a bundle. Name the entries to run after it.")
        return zips[0], zips[1:]
    tasks = find_tasks(kit.SAMPLE_DATA)
    contest = Contest(
        tasks, [], "Sample", DEFAULT_IMAGE, datetime.date.today(), 1, SECONDS_PER_MODEL
    )
    write_bundle(contest, scratch / "sample.zip", ["feedback"])
    return scratch / "sample.zip", zips


def _describe(task: "Task", test_size: int) -> None:
    from pgdl.cli import screen
    from pgdl.contract.reference import read_reference
    from pgdl.zoo.ceiling import ceiling

    reference = read_reference(task.reference)
    gaps = reference.gaps()
    least = reference.train_accuracy.min()
    screen.say(f"{task.folder}: {len(gaps)} models, with training accuracy from {least:.1%}")
    screen.say(f"gaps: {gaps.min():.3f} to {gaps.max():.3f}, standard deviation {gaps.std():.3f}")
    try:
        chance = 100 * reference.grid().chance()
        best = ceiling(reference, test_size)
    except PgdlError as error:
        screen.warn("warning", str(error))
    else:
        screen.say(f"scores: chance {chance:.1f}; ceiling from the test set's noise {best:.1f}")
