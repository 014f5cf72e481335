"""How far two seeds agree on a task's ranking (Kendall's tau), as each measure's samples grow."""

import argparse
from pathlib import Path

import numpy as np

from pgdl.cli import screen
from pgdl.comparing.plans import plan_of
from pgdl.comparing.runs.tasks import measure_plan
from pgdl.comparing.statistics.kendall import tau
from pgdl.contract.tasks import find_tasks
from pgdl.measuring.check import check_files
from pgdl.measuring.tasks import column_of
from pgdl.running.code import Plugins
from pgdl.running.run import RunSettings
from pgdl_measures.entry import Entry
from pgdl_measures.expression import parse
from pgdl_measures.registry import MEASURES, quick_measures

FACTORS = (0.25, 0.5, 1, 2)


def forms() -> dict[str, int]:
    """Each measure that draws a sample, with {} for its size, and the default size."""
    found = {"dbi*mixup(samples={})": MEASURES["mixup"].defaults()["samples"]}
    for name in quick_measures():
        defaults = MEASURES[name].defaults()
        for option in {"samples", "per_class"} & set(defaults):
            found[f"{name}({option}={{}})"] = defaults[option]
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", type=Path)
    parser.add_argument("--only", default="", help="the measures whose names start with this")
    parser.add_argument("--limit", type=int, help="how many of the task's models")
    arguments = parser.parse_args()
    defaults = {form: size for form, size in forms().items() if form.startswith(arguments.only)}
    texts = {
        form: [form.format(round(f * size)) for f in FACTORS] for form, size in defaults.items()
    }
    names = [text for row in texts.values() for text in row]
    plan = plan_of(Entry(), names, repeats=2)
    with RunSettings().execution() as execution:
        checked = check_files(find_tasks(arguments.task)[0], execution, arguments.limit)
        measured = measure_plan(checked, plan, Plugins([]), execution)

    def agreement(name: str) -> str:
        columns = [column_of(measured, seed, parse(name).text).values() for seed in plan.seeds]
        return f"{tau(*(np.array([each.value for each in c], float) for c in columns)):.2f}"

    rows = [(form, str(size), *map(agreement, texts[form])) for form, size in defaults.items()]
    screen.table(["measure", "default", *(f"{factor:g} times" for factor in FACTORS)], rows)


if __name__ == "__main__":
    main()
