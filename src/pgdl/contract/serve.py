"""Run an entry for another process: `python -m pgdl.contract.serve ENTRY THREADS`.

Each line of input is a model's folder, and each line of output its value or its error, as JSON.
"""

import functools
import json
import os
import sys
import time
from pathlib import Path
from typing import Any, Dict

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
        print(
            json.dumps({**reply, "seconds": time.perf_counter() - start}), file=replies, flush=True
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
