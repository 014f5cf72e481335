"""Seconds for one model: the kit's measures, a bare forward pass, and a peer's submission.

All run in one process, taking turns, so that their ratios hold on a noisy machine.
"""

import argparse
import contextlib
import io
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pgdl.contract.startup import start_tensorflow

start_tensorflow()

import tensorflow as tf  # noqa: E402
from networks import NETWORKS, write_task  # noqa: E402

from pgdl.cli import screen  # noqa: E402
from pgdl.contract.loading import load_model  # noqa: E402
from pgdl.contract.shards import load_dataset  # noqa: E402
from pgdl.contract.submission import load_submission  # noqa: E402
from pgdl.contract.tasks import find_tasks  # noqa: E402
from pgdl_measures import Probe  # noqa: E402
from pgdl_measures.entry import Entry  # noqa: E402
from pgdl_measures.expression import parse  # noqa: E402
from pgdl_measures.families.winner_batches import interpolations, mixup_pairs  # noqa: E402
from pgdl_measures.registry import quick_measures  # noqa: E402

BARE_BATCH = 99
RACED = ("winner", "dbi*mixup(samples=1000)", "challenger")


def seconds_of(action: Callable[..., Any], *arguments: Any) -> float:
    start = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        action(*arguments)
    return time.perf_counter() - start


def bare_seconds(model: Any, mixed: Any) -> float:
    """`winner`'s own mixup examples through a plain tf.function, which is traced beforehand."""
    starts = range(0, len(mixed), BARE_BATCH)
    batches = [tf.constant(mixed[start : start + BARE_BATCH]) for start in starts]
    forward = tf.function(model, autograph=False)
    forward(batches[0]), forward(batches[-1])
    return seconds_of(lambda: [forward(batch).numpy() for batch in batches])


def race(folders: list[Path], peer: Any) -> dict[str, list[float]]:
    """Seconds for each model, which is loaded afresh for each contender."""
    dataset, times = load_dataset(folders[0].parent), {}
    contenders = {text: Entry(text).complexity for text in RACED} | ({"peer": peer} if peer else {})
    # On a dataset of its own, so that the contenders still pay for their first reading.
    probe = Probe(load_model(folders[0]), load_dataset(folders[0].parent))
    (mixed,) = interpolations(probe, mixup_pairs(probe), 0.5)
    screen.say(f"winner runs {len(mixed):,} mixup examples")
    for folder in folders:
        times.setdefault("bare pass", []).append(bare_seconds(load_model(folder), mixed))
        for name, complexity in contenders.items():
            times.setdefault(name, []).append(seconds_of(complexity, load_model(folder), dataset))
    return times


def show_race(name: str, times: dict[str, list[float]]) -> None:
    """The first model also pays for what a task needs only once. Ratios are within a turn."""

    def ratio(who: str, base: str) -> str:
        return (
            f"{statistics.median(a / b for a, b in zip(times[who], times[base], strict=True)):.3f}"
        )

    bases = [base for base in ("bare pass", "winner", "peer") if base in times]
    rows = [
        (who, f"{t[0]:.2f}", f"{statistics.median(t):.2f}", *(ratio(who, base) for base in bases))
        for who, t in times.items()
    ]
    screen.table([name, "first", "median", *(f"over {base}" for base in bases)], rows)


def every_measure(folder: Path) -> dict[str, float]:
    """Each measure's own cost at its defaults, and the time of all on one probe."""
    probe = Probe(load_model(folder), load_dataset(folder.parent))
    # Labelled by the network itself, so that it fits its training set as a real one does.
    x = probe.sample(5000).x
    model = load_model(folder)
    weights = model.get_weights()
    model.set_weights([*weights[:-1], weights[-1] - probe.logits(x[:500]).mean(axis=0)])
    y = Probe(model, load_dataset(folder.parent)).logits(x).argmax(axis=1)
    probe, times = Probe(model, tf.data.Dataset.from_tensor_slices((x, y))), {}
    start = time.perf_counter()
    for name in quick_measures():
        before = probe.clock()
        parse(name).value(probe)
        times[name] = probe.clock() - before
    return times | {"all together": time.perf_counter() - start}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", type=Path, help="a submission's folder")
    parser.add_argument("--networks", nargs="*", default=["small", "vgg", "nin"], choices=NETWORKS)
    parser.add_argument("--data", type=Path, nargs="*", default=[], help="also these tasks")
    parser.add_argument("--runs", type=int, default=3, help="of each network")
    parser.add_argument("--examples", type=int, default=5000, help="of each training set")
    parser.add_argument("--step", type=int, default=1, help="take every Nth model of a task")
    parser.add_argument("--every-measure", action="store_true", help="time each measure once")
    arguments = parser.parse_args()
    peer = load_submission(arguments.peer.resolve()) if arguments.peer else None

    with tempfile.TemporaryDirectory() as scratch:
        sets = {
            name: [write_task(Path(scratch), name, 1, arguments.examples) / "model_0"]
            * arguments.runs
            for name in arguments.networks
        }
        for task in (task for root in arguments.data for task in find_tasks(root)):
            sets[task.name] = [task.folder / model for model in task.models()][:: arguments.step]
        for name, folders in sets.items():
            if arguments.every_measure:
                rows = [(who, f"{t:.1f}") for who, t in every_measure(folders[0]).items()]
                screen.table([name, "seconds"], rows)
            else:
                show_race(name, race(folders, peer))
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            screen.say(
                f"peak memory so far: {peak / (1e9 if sys.platform == 'darwin' else 1e6):.1f} GB\n"
            )


if __name__ == "__main__":
    main()
