"""An entrant's commands."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from pgdl.cli import options
from pgdl.contract.submission import SECONDS_PER_MODEL

if TYPE_CHECKING:
    from pgdl.entrant.entries import EntryFiles
    from pgdl.entrant.scoring_run import ScoredTask


def score(
    root: options.Root = None,
    measure: options.Measure = None,
    submission: options.Submission = None,
    out: options.Out = Path("out"),
    task: options.TaskNames = None,
    limit: Annotated[
        int | None, Option(min=1, metavar="N", help="Only a task's first N models: no score.")
    ] = None,
    seed: options.Seed = None,
    plugin: options.Plugins = None,
    workers: options.Workers = None,
    timeout: options.Timeout = None,
    budget: Annotated[
        float | None,
        Option(min=0.001, metavar="SECONDS", help="Enforce this time for each model, pooled."),
    ] = None,
    scheduler: options.Scheduler = None,
    no_cache: options.NoCache = False,
    python: options.Python = None,
) -> None:
    """Measure every model, and print the competition's score."""
    from pgdl.cli import screen
    from pgdl.contract.tasks import find_tasks
    from pgdl.entrant import entries
    from pgdl.entrant.scoring_run import score_entry
    from pgdl.running.run import RunSettings
    from pgdl.support import kit

    root = root or kit.SAMPLE_DATA
    settings = RunSettings(workers, timeout, scheduler, is_cached=not no_cache)
    with tempfile.TemporaryDirectory() as scratch:
        entry = entries.choose(submission, measure, seed, plugin or [], Path(scratch), (out, root))
        tasks = find_tasks(root, *task or ())
        _announce(entry)
        scored = score_entry(entry, tasks, out, settings, limit, budget, python)
    if limit:
        _print_values(scored)
    else:
        _print_scores(scored, entry.entry.measure if entry.entry else entry.name)
        screen.say(f"wrote {out / 'scores.txt'}")
    if any(task_result.has_failed() for task_result in scored):
        raise Exit(1)


def pack(
    submission: options.Submission = None,
    measure: options.Measure = None,
    out: Annotated[Path, Option(metavar="ZIP")] = Path("dist/submission.zip"),
    seed: options.Seed = None,
    plugin: options.Plugins = None,
    python: Annotated[
        str, Option(metavar="3.N", help="The platform's Python. The default is that of a bundle.")
    ] = "3.9",
    has: Annotated[
        list[str] | None,
        Option(metavar="PACKAGE", help="One that the platform has, beyond the default image's."),
    ] = None,
) -> None:
    """Write the zip to upload, and prove it on a sample model."""
    from pgdl.cli import screen
    from pgdl.contract.errors import listing
    from pgdl.entrant import entries
    from pgdl.entrant.pack import pack as write_and_prove
    from pgdl.entrant.pack import require_packages
    from pgdl.entrant.syntax import needed_python
    from pgdl.support.outputs import require_output

    with tempfile.TemporaryDirectory() as scratch:
        chosen = entries.choose(submission, measure, seed, plugin or [], Path(scratch), skip=(out,))
        require_output(out, [".zip"], chosen.inputs())
        needs = needed_python(chosen.files, python)
        require_packages(chosen, has or [])
        _announce(chosen)
        if chosen.entry and any(used.slow for used, _ in chosen.entry.expression().calls):
            screen.say("its proof trains a generator from scratch, which takes some minutes")
        names, model, value = write_and_prove(chosen, out)
    screen.say(f"wrote {out} ({out.stat().st_size / 1000:.0f} kB)")
    top_level = sorted({"".join(name.partition("/")[:2]) for name in names})
    screen.say(f"it holds {len(names)} files: {listing(top_level, 20)}")
    screen.say(needs)
    screen.say(f"unpacked and run alone, it gives {value:.6g} for {model}")


def measures(plugin: options.Plugins = None) -> None:
    """List the measures, with their options and defaults."""
    from pgdl.entrant.entries import current_entry
    from pgdl_measures.expression import parse
    from pgdl_measures.registry import MEASURES

    current_entry("winner", None, plugin or []).expression()
    for name, entry in MEASURES.items():
        needs = f" Needs {entry.needs.replace('_', ' ')}." if entry.needs else ""
        expression = parse(name)
        print(f"{expression.text}\n    {entry.summary()}{needs}", *expression.notes, sep="\n    ")


def check(
    root: options.Root = None,
    task: options.TaskNames = None,
    quick: Annotated[bool, Option("--quick", help="Only what runs before every score.")] = False,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Find damaged or mismatched files in a folder of tasks."""
    from pgdl.cli import screen
    from pgdl.contract.tasks import find_tasks
    from pgdl.measuring.check import check_tasks
    from pgdl.running.run import RunSettings
    from pgdl.support import kit

    tasks = find_tasks(root or kit.SAMPLE_DATA, *task or ())
    checked = check_tasks(tasks, RunSettings(workers, scheduler=scheduler), is_full=not quick)
    counts = [len(task_check.failures()) + len(task_check.doubts) for task_check in checked]
    rows = [(t.name, len(t.models()), count) for t, count in zip(tasks, counts, strict=True)]
    screen.table(["task", "models", "problems"], rows)
    if any(counts):
        raise Exit(1)


def init(folder: Annotated[Path, Argument(metavar="DIR")]) -> None:
    """Write a starter entry with a measure of your own."""
    from pgdl.contract.errors import PgdlError
    from pgdl.support import kit
    from pgdl.support.archives import members_of, write_folder

    files = {"complexity.py": kit.ROOT / "complexity.py", **members_of(kit.TEMPLATES / "starter")}
    if taken := [name for name in files if (folder / name).exists()]:
        raise PgdlError(f"{folder}: already holds {', '.join(taken)}. Choose another folder.")
    write_folder(folder, files)
    print(f"wrote {', '.join(files)} in {folder}")
    print("Edit my_measures.py, then run `pgdl score` and `pgdl pack` in that folder.")


def cache(
    clear: Annotated[bool, Option("--clear", help="Remove all that it holds.")] = False,
) -> None:
    """Show the cache of results that all commands share, or clear it."""
    from pgdl.running.cache import LIMIT_VARIABLE, Cache, cache_folder, limit_in_bytes

    kept = Cache(cache_folder())
    if clear:
        kept.shrink_to(0)
    sizes = kept.sizes()
    print(f"{kept.folder}: {len(sizes):,} results in {sum(sizes.values()) / 1e6:,.1f} MB")
    print(f"The limit is {limit_in_bytes() / 1e9:g} GB. The variable {LIMIT_VARIABLE} changes it.")


def _announce(entry: "EntryFiles") -> None:
    from pgdl.cli import screen

    if entry.entry is None:
        screen.say(f"submission: {entry.name}")
        return
    expression = entry.entry.expression()
    screen.say(f"measure: {expression.text}, seed {entry.entry.seed}")
    screen.warn("warning", *expression.notes)


def _print_values(scored: "list[ScoredTask]") -> None:
    from pgdl.cli import screen

    rows = [
        (
            task.checked.task.name,
            model,
            screen.number(r.value, ".6g") or "failed",
            f"{r.seconds:.1f}",
        )
        for task in scored
        for model, r in task.values.items()
    ]
    screen.table(["task", "model", "value", "seconds"], rows, text=(0, 1))
    screen.say("no score: --limit leaves models out")


def _print_scores(scored: "list[ScoredTask]", label: str) -> None:
    from pgdl.cli import screen
    from pgdl.contract.errors import listing
    from pgdl.contract.scoring import average

    rows = []
    at_chance = []
    for checked, values, seconds, score in scored:
        assert score
        name = score.task
        if score.error and score.error not in checked.errors:
            screen.warn("error", f"{name} scores 0: {score.error}")
        screen.warn("note", *(f"{name}: {n}" for n in score.notes if n not in checked.notes))
        budget = SECONDS_PER_MODEL * len(values)
        if seconds > budget:
            screen.warn(
                "warning",
                f"{name} took {seconds / len(values):.0f} s a model here. The contest allows "
                f"{SECONDS_PER_MODEL:g} s, and scores 0 beyond that. --budget enforces a limit.",
            )
        chance = (
            checked.reference.grid().chance() if checked.reference and not score.error else None
        )
        if chance is not None and score.score <= chance:
            at_chance.append(name)
        level = "failed" if chance is None else f"{100 * chance:.2f}"
        rows.append(
            (
                name,
                len(values),
                f"{100 * score.score:.2f}",
                level,
                f"{seconds:.1f}",
                f"{budget:.0f}",
            )
        )
    mean = average([task.score for task in scored if task.score])
    total = ("average", "", f"{mean:.2f}", "", "", "")
    screen.table(["task", "models", "score", "chance", "seconds", "budget"], [*rows, total])
    screen.say("Scores run from 0 to 100. A random measure beats `chance` one time in twenty.")
    if at_chance:
        other = "" if "estimated_gap" in label else "the measure `estimated_gap`, or "
        screen.say(
            f"On {listing(at_chance)} this is no better than chance. Try {other}`pgdl compare`."
        )
