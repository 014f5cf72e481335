"""Run an entry for another process: `python -m pgdl.contract.serve ENTRY THREADS`.

Each line of input is a model's folder, and each line of output its value or its error, with
the files that have been opened, as JSON.
"""

import builtins
import functools
import io
import json
import os
import sys
import time
from pathlib import Path
from typing import Any, Dict, Set

from pgdl.contract.errors import explain
from pgdl.contract.startup import start_tensorflow
from pgdl.contract.submission import load_submission, measure_model


def main(entry: Path, threads: int) -> None:
    # Keep the pipes private, since the entry may print.
    requests = os.fdopen(os.dup(0))
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    start_tensorflow(threads)
    from pgdl.contract.shards import load_dataset

    opened = _watch_files()
    complexity = functools.lru_cache(maxsize=1)(load_submission)
    dataset = functools.lru_cache(maxsize=1)(load_dataset)
    for line in requests:
        folder = Path(json.loads(line))
        start = time.perf_counter()
        reply: Dict[str, Any] = {}
        try:
            reply["value"] = measure_model(complexity(entry), folder, dataset(folder.parent))
        except (Exception, SystemExit) as error:
            reply["error"] = explain(error)
        reply.update(seconds=time.perf_counter() - start, opened=sorted(opened))
        print(json.dumps(reply), file=replies, flush=True)


def _watch_files() -> Set[str]:
    """Return a set that gains each file that is opened for reading. Python 3.6 has no hooks."""
    opened: Set[str] = set()
    plain_open = io.open

    def noting_open(file: Any, mode: str = "r", *arguments: Any, **options: Any) -> Any:
        if "r" in mode and not isinstance(file, int):
            opened.add(os.fsdecode(file))
        return plain_open(file, mode, *arguments, **options)

    builtins.open = io.open = noting_open
    return opened


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
