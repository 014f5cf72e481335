"""The jobs that run measures on models. Every command's measures go through them."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from pgdl.measuring.generator import Generator, generator_job
from pgdl.measuring.subjects import CHECK, Subject
from pgdl.running.code import Plugins
from pgdl.running.jobs import Job
from pgdl.running.result import Result
from pgdl_measures.entry import MAX_SEED
from pgdl_measures.expression import parse
from pgdl_measures.families.generated_gap import generated_gap
from pgdl_measures.plugins import load_plugins


def seeds_from(first: int, repeats: int) -> list[int]:
    return [(first + repeat) % (MAX_SEED + 1) for repeat in range(repeats)]


def measure_jobs(
    subjects: Sequence[Subject], texts: Sequence[str], plugins: Plugins, checked_with: int
) -> list[Job]:
    """Return a job for each subject and expression, after any generators that they wait for.

    The subjects share a seed. Each model's check has the seed `checked_with`.
    """
    if not subjects:
        return []
    expressions = {text: parse(text) for text in texts}
    generators = {
        text: [
            generator_job(subjects, **options)
            for measure, options in expression.calls
            if measure.function is generated_gap
        ]
        for text, expression in expressions.items()
    }
    jobs = list({job.name: job for own in generators.values() for job in own}.values())
    for subject in subjects:
        for text, expression in expressions.items():
            needs = [(subject.name, checked_with, CHECK), *(job.name for job in generators[text])]
            function = partial(_value, expression.text, plugins.files)
            jobs.append(subject.job(text, function, plugins.key(expression.text), needs))
    return jobs


def _value(
    text: str, plugins: Sequence[Path], model: Any, _check: Any, *generators: Generator | None
) -> Result:
    load_plugins(plugins)
    probe = model.probe
    for generator in filter(None, generators):
        generator.offer_to(probe)
    start = probe.clock()
    value = parse(text).value(probe)
    return Result(value, seconds=probe.clock() - start)
