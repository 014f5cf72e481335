"""Record what the winners' own program gives for each model of some tasks.

    .venv-2020/bin/python benchmarks/peers/authors_winner.py CLONE OUT.json TASK...

CLONE is a clone of parthnatekar/pgdl, which runs unchanged on the 2020 stack. The values for the
sample are in tests/measures/families/authors_winner.json.
"""

import contextlib
import io
import subprocess
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2] / "src"))

from pgdl.contract.files import write_json
from pgdl.contract.startup import start_tensorflow
from pgdl.contract.submission import load_submission, measure_model
from pgdl.contract.tasks import find_tasks


def main(clone: Path, out: Path, *folders: Path) -> None:
    start_tensorflow()
    import tensorflow as tf

    from pgdl.contract.shards import load_dataset

    complexity = load_submission(clone.resolve())
    commit = subprocess.check_output(["git", "-C", str(clone), "rev-parse", "HEAD"])
    record = {"commit": commit.decode().strip(), "tensorflow": tf.__version__, "tasks": {}}
    for task in (task for folder in folders for task in find_tasks(folder)):
        dataset = load_dataset(task.folder)
        with contextlib.redirect_stdout(io.StringIO()):
            record["tasks"][task.name] = {
                model: measure_model(complexity, task.folder / model, dataset)
                for model in task.models()
            }
        write_json(out, record)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
