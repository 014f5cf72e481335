"""The report's figures as files. Matplotlib is imported only for one that is not in the cache."""

import base64
import hashlib
import itertools
import pickle
import re
from typing import Any
from unicodedata import normalize

from pgdl.running.cache import Cache
from pgdl.support.archives import write_folder
from pgdl.support.outputs import ResultsFolder

FIGURES = "figures"
Size = tuple[float, float]


class Gallery:
    """Draws each figure for the report, and keeps a PDF and a PNG of it in a folder."""

    def __init__(self, results: ResultsFolder, cache: Cache) -> None:
        self.names: list[str] = []
        self._results = results
        self._cache = cache

    def draw(self, title: str, plot: str, *data: Any, size: Size = (3.4, 2.7)) -> str:
        """Draw with the function of this name in `figures`, and return the figure as a data URI."""

        def render() -> list[bytes]:
            from pgdl.comparing.report import figures

            return figures.rendered(getattr(figures, plot), data, size)

        facts = "figure", plot, size, hashlib.sha256(pickle.dumps(data)).hexdigest()
        svg, *files = self._cache.remember(facts, render)
        names = self._free_names(title)
        write_folder(self._results.folder / FIGURES, dict(zip(names, files, strict=True)))
        self.names += names
        return "data:image/svg+xml;base64," + base64.b64encode(svg).decode()

    def _free_names(self, title: str) -> list[str]:
        def is_free(name: str) -> bool:
            return name not in self.names and not self._results.is_taken(f"{FIGURES}/{name}")

        words = re.findall(r"\w+", normalize("NFKD", title).lower(), re.ASCII)
        stem = "-".join(words)[:100] or "figure"
        stems = (f"{stem}-{n}" if n > 1 else stem for n in itertools.count(1))
        pairs = ([f"{stem}.pdf", f"{stem}.png"] for stem in stems)
        return next(pair for pair in pairs if all(map(is_free, pair)))
