"""Run the README's audit, which prints its output and draws its picture, estimates.png."""

import contextlib
import re
from pathlib import Path

if __name__ == "__main__":
    docs = Path(__file__).resolve().parent
    _, snippet = re.findall(r"```python\n(.*?)```", (docs.parent / "README.md").read_text(), re.S)
    with contextlib.chdir(docs):
        exec(snippet, {})
