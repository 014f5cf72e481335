"""An entrant's commands."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from pgdl.cli import options
from pgdl.contract.submission import SECONDS_PER_MODEL

if TYPE_CHECKING:
    from pgdl.contract.scoring import TaskScore
    from pgdl.entrant.entries import EntryFiles
    from pgdl.running.runner import Measured


def score(
    root: options.Root = None,
    measure: options.Measure = None,
    submission: options.Submission = None,
    out: options.Out = Path("out"),
    task: options.TaskName = None,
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
) -> None:
    """Measure every model, and print the competition's score."""
    from pgdl.cli import screen
    from pgdl.contract.tasks import find_tasks
    from pgdl.entrant import entries, scoring_run
    from pgdl.running.pool import Pool
    from pgdl.support import kit

    root, pool = root or kit.SAMPLE_DATA, Pool(workers, timeout, scheduler)
    name = submission.resolve().name if submission else "complexity.py"
    with tempfile.TemporaryDirectory() as scratch:
        chosen = entries.choose(submission, measure, seed, plugin or [], Path(scratch), (out, root))
        tasks = find_tasks(root, task)
        with (
            scoring_run.results_folder(out, tasks, chosen.inputs()),
            screen.running(pool, out, not no_cache, limit=limit, budget=budget) as runner,
        ):
            _announce(chosen, name)
            results, scores = scoring_run.run_entry(chosen, name, tasks, out, runner)
    failed = screen.report_failures(results)
    if limit:
        _print_values(results)
    else:
        _print_scores(results, scores, chosen.entry.measure if chosen.entry else name)
        screen.say(f"wrote {out / 'scores.txt'}")
    if failed or any(each.error for each in scores) or not any(r.values for r in results):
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
) -> None:
    """Write the zip to upload, and prove it on a sample model."""
    from pgdl.cli import screen
    from pgdl.contract.errors import listing
    from pgdl.entrant import entries
    from pgdl.entrant.pack import pack as write_and_prove
    from pgdl.entrant.syntax import needed_python
    from pgdl.support.outputs import require_output

    with tempfile.TemporaryDirectory() as scratch:
        chosen = entries.choose(submission, measure, seed, plugin or [], Path(scratch), skip=(out,))
        require_output(out, [".zip"], chosen.inputs())
        needs = needed_python(chosen.files, python)
        _announce(chosen, str(submission or "complexity.py"))
        if chosen.entry and chosen.entry.expression().slow_parts:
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
        found = parse(name)
        print(f"{found.text}\n    {entry.summary()}{needs}", *found.notes, sep="\n    ")


def check(
    root: options.Root = None,
    task: options.TaskName = None,
    quick: Annotated[bool, Option("--quick", help="Only what runs before every score.")] = False,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Find damaged or mismatched files in a folder of tasks."""
    from pgdl.cli import screen
    from pgdl.contract.tasks import find_tasks
    from pgdl.running.pool import Pool
    from pgdl.support import kit

    tasks = find_tasks(root or kit.SAMPLE_DATA, task)
    with screen.running(Pool(workers, scheduler=scheduler)) as runner:
        found = [runner.check(each, full=not quick) for each in tasks]
    counts = [len(each.failures()) + len(each.doubts) for each in found]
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


def _announce(chosen: "EntryFiles", name: str) -> None:
    from pgdl.cli import screen

    if chosen.entry is None:
        screen.say(f"submission: {name}")
        return
    expression = chosen.entry.expression()
    screen.say(f"measure: {expression.text}, seed {chosen.entry.seed}")
    screen.warn_some("warning", expression.notes)


def _print_values(results: "list[Measured]") -> None:
    from pgdl.cli import screen

    rows = [
        (result.task.name, model, screen.number(v.value, ".6g") or "failed", f"{v.seconds:.1f}")
        for result in results
        for model, values in result.values.items()
        for v in values.values()
    ]
    screen.table(["task", "model", "value", "seconds"], rows, text=(0, 1))
    screen.say("no score: --limit leaves models out")


def _print_scores(results: "list[Measured]", scores: "list[TaskScore]", label: str) -> None:
    from pgdl.cli import screen
    from pgdl.contract.errors import listing
    from pgdl.contract.reference import read_reference
    from pgdl.contract.scoring import average

    rows, weak = [], []
    for result, each in zip(results, scores, strict=True):
        task, findings, values, _ = result
        if each.error and each.error not in findings.errors:
            screen.warn("error", f"{task.name} scores 0: {each.error}")
        notes = [note for note in each.notes if note not in findings.notes]
        screen.warn_some("note", [f"{task.name}: {note}" for note in notes])
        chance = None if each.error else read_reference(task.reference).grid().chance()
        if chance is not None and each.score <= chance:
            weak.append(task.name)
        shown = "failed" if chance is None else f"{100 * chance:.2f}"
        seconds = result.seconds()
        allowed = f"{SECONDS_PER_MODEL * len(values):.0f}"
        rows.append(
            (task.name, len(values), f"{100 * each.score:.2f}", shown, f"{seconds:.1f}", allowed)
        )
    total = ("average", "", f"{average(scores):.2f}", "", "", "")
    screen.table(["task", "models", "score", "chance", "seconds", "budget"], [*rows, total])
    screen.say("Scores run from 0 to 100. A random measure beats `chance` one time in twenty.")
    for result in results:
        if (each_model := result.seconds() / max(1, len(result.values))) > SECONDS_PER_MODEL:
            screen.warn(
                "warning",
                f"{result.task.name} took {each_model:.0f} s a model here. The contest allows "
                f"{SECONDS_PER_MODEL:g} s, and scores 0 beyond that. --budget enforces a limit.",
            )
    if weak:
        other = "" if "estimated_gap" in label else "the measure `estimated_gap`, or "
        screen.say(f"On {listing(weak)} this is no better than chance. Try {other}`pgdl compare`.")
