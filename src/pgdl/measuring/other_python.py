"""Running an entry in another environment, such as that of 2020, where the kit is not installed."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from pgdl.contract.errors import PgdlError
from pgdl.running.code import Sources
from pgdl.running.machine import thread_limit
from pgdl.running.reads import reads
from pgdl.running.result import Result, failure_from
from pgdl.support import kit

# The names of installed packages hold their versions.
_DESCRIBE = """
import importlib.util, os, sys
assert sys.version_info >= (3, 6), "it is older than Python 3.6"
assert importlib.util.find_spec("tensorflow"), "it has no TensorFlow"
folders = [folder for folder in sys.path if os.path.isdir(folder)]
print(sys.version, [sorted(set(os.listdir(folder)) - {"__pycache__"}) for folder in folders])
"""


class OtherPython(NamedTuple):
    program: str
    libraries: str  # a hash of what it has installed
    contract: Path  # a copy of the part of the kit that it imports

    @classmethod
    def at(cls, path: str, home: Path) -> "OtherPython":
        if not (program := shutil.which(path)):
            raise PgdlError(
                f"--python {path}: no such program. `make env-2020` builds that of 2020."
            )
        program = os.path.abspath(program)  # and not resolved, which would leave its environment
        run = subprocess.run([program, "-I", "-c", _DESCRIBE], capture_output=True, check=False)
        if run.returncode:
            cause = run.stderr.decode(errors="replace").strip().rpartition("AssertionError: ")[2]
            raise PgdlError(f"--python {path}: cannot run an entry: {cause[-300:]}.")
        contract = Sources(kit.contract_files()).copy_into(home)
        return cls(program, hashlib.sha256(run.stdout).hexdigest(), contract)

    def value(self, entry: Path, model: Path) -> Result:
        """Return an entry's value for a model, from a process that is kept for the next one."""
        process = self._process(entry)
        assert process.stdin
        assert process.stdout
        print(json.dumps(str(model)), file=process.stdin, flush=True)
        if not (line := process.stdout.readline()):
            return Result(error=failure_from(f"{self.program} ended with status {process.wait()}"))
        reply = json.loads(line)
        for path in reply["opened"]:
            if model.parent not in Path(path).parents:  # a task's files are in the key already
                reads.add(path)
        error = failure_from(reply["error"]) if "error" in reply else None
        return Result(reply.get("value"), error, seconds=reply["seconds"])

    def _process(self, entry: Path) -> "subprocess.Popen[str]":
        key = self.program, entry
        if key not in _running or _running[key].poll() is not None:
            while _running:
                with _running.popitem()[1] as process:
                    process.kill()
            _running[key] = subprocess.Popen(
                [self.program, "-m", "pgdl.contract.serve", entry, str(thread_limit() or 0)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=sys.__stderr__,
                env={**os.environ, "PYTHONPATH": str(self.contract)},
                text=True,
            )
        return _running[key]


_running: dict[tuple[str, Path], "subprocess.Popen[str]"] = {}  # it ends when its input closes
