"""The kit's own files, in a checkout or in an installed wheel."""

import contextlib
import functools
import platform
from importlib import metadata
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
MEASURES_PACKAGE = PACKAGE.with_name("pgdl_measures")
# The wheel carries the checkout's top-level files in _kit/.
ROOT = PACKAGE / "_kit" if (PACKAGE / "_kit").is_dir() else PACKAGE.parents[1]
TEMPLATES = PACKAGE / "templates"
SAMPLE_DATA = ROOT / "sample_data"
LIBRARIES = (
    *("pgdl-kit", "tensorflow", "keras", "numpy", "scipy", "scikit-learn"),
    *("pandas", "pillow", "torch", "transformers"),
)


@functools.cache
def versions() -> dict[str, str]:
    """Return those of Python, and of the installed libraries that compute values."""
    installed = {"python": platform.python_version()}
    for name in LIBRARIES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            installed[name] = metadata.version(name)
    return installed


def contract_files() -> dict[str, Path]:
    """Return the part of the kit that runs where it is not installed, by the files' names there."""
    files = [PACKAGE / "__init__.py", *sorted((PACKAGE / "contract").glob("*.py"))]
    return {file.relative_to(PACKAGE.parent).as_posix(): file for file in files}
