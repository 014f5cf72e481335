"""The ingestion and scoring programs as they go to a platform, where the kit is not installed."""

import os
from pathlib import Path

from pgdl.contract.files import write_text
from pgdl.support import kit
from pgdl.support.archives import members_of

# Installed with the kit, but not on a platform.
_KIT_ONLY = ("pgdl", "pgdl_measures", "typer", "dask", "distributed", "pytest", "hypothesis")
_HIDE_KIT = """\
import sys
from importlib.machinery import PathFinder


class HideKit:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name in {hidden!r}:
            spec = PathFinder.find_spec(name, [p for p in sys.path if p.startswith({root!r})])
            if spec is None:
                raise ModuleNotFoundError("No module named " + repr(name), name=name)
            return spec


sys.meta_path.insert(0, HideKit)
"""


def program_files(program: str) -> dict[str, Path]:
    """The program's folder, with the one package of the workbench that it imports."""
    return {**members_of(kit.ROOT / program), **kit.contract_files()}


def alone(root: Path) -> dict[str, str]:
    """An environment in which Python finds the kit's packages under `root`, or not at all."""
    site = root / ".site"
    write_text(
        site / "sitecustomize.py", _HIDE_KIT.format(root=str(root.resolve()), hidden=_KIT_ONLY)
    )
    return {**os.environ, "PYTHONPATH": str(site), "PYTHONDONTWRITEBYTECODE": "1"}
