"""The wall time of a researcher's commands, against another checkout of the kit.

The two take turns on the same task, each with a cache of its own.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

KIT = Path(__file__).resolve().parents[1]
MEASURES = ["winner", "mixup", "dbi", "margin", "mine"]
PLUGIN = """
from pgdl_measures import measure

@measure
def mine(probe):
    return {} * float(sum(abs(weights).sum() for weights in probe.weights()))
"""
WINNER = """
import sys, time, pgdl
from pgdl_measures.entry import Entry
task = pgdl.load_task(sys.argv[1])
for model in task.models.values():
    start = time.perf_counter()
    Entry("winner").complexity(model, task.data)
print(time.perf_counter() - start)
"""


def run(checkout: Path, folder: Path, *arguments: object) -> tuple[float, str]:
    """Run Python with a checkout's code. Returns the seconds, and what it printed."""
    places = {"PYTHONPATH": str(checkout / "src"), "XDG_CACHE_HOME": str(folder / "cache")}
    command = [sys.executable, *map(str, arguments)]
    start = time.perf_counter()
    done = subprocess.run(
        command, cwd=folder, env=os.environ | places, capture_output=True, text=True, check=False
    )
    if done.returncode:
        sys.exit(done.stderr)
    return time.perf_counter() - start, done.stdout


def one_turn(checkout: Path, task: Path, flowers: Path) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def compare(out: str, factor: int) -> float:
            (folder / "mine.py").write_text(PLUGIN.format(factor))
            flags = ["--plugin=mine.py", f"--out={out}", *(f"--measure={m}" for m in MEASURES)]
            return run(checkout, folder, "-m", "pgdl", "compare", task, *flags)[0]

        seconds = {
            "score, with an empty cache": run(checkout, folder, "-m", "pgdl", "score", task)[0]
        }
        compare("first", 1)
        seconds["compare, all cached, into a new folder"] = compare("second", 1)
        seconds["compare, after an edit to a plugin"] = compare("second", 2)
        seconds["winner, on 102 small classes"] = float(
            run(checkout, folder, "-c", WINNER, flowers)[1]
        )
    return seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("against", type=Path, help="the other checkout")
    parser.add_argument("--task", type=Path, default=KIT / "sample_data/input_data/fashion_vgg")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--images", type=int, default=10, help="of each of the 102 classes")
    arguments = parser.parse_args()
    from networks import write_task

    with tempfile.TemporaryDirectory() as scratch:
        flowers = write_task(Path(scratch), "flowers", 2, 102 * arguments.images)
        tasks = arguments.task.resolve(), flowers
        checkouts = KIT, arguments.against.resolve()
        turns = [[one_turn(own, *tasks) for own in checkouts] for _ in range(arguments.runs)]
    for work in turns[0][0]:
        ours, theirs = (statistics.median(turn[side][work] for turn in turns) for side in (0, 1))
        ratio = statistics.median(new[work] / old[work] for new, old in turns)
        print(f"{work}: {ours:.2f} s against {theirs:.2f} s, a ratio of {ratio:.2f}")
