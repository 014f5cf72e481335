"""Which measures a comparison runs, whether on tasks or on saved models."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from pgdl.comparing.statistics.comparison import Comparison
from pgdl.comparing.statistics.sweeps import Sweeps, variants
from pgdl.comparing.study import Study
from pgdl.measuring.measures import seeds_from
from pgdl_measures.entry import Entry
from pgdl_measures.expression import parse
from pgdl_measures.registry import quick_measures

BASELINE = "winner"


class Plan(NamedTuple):
    entry: Entry
    names: list[str]  # those that are scored
    baseline: str
    texts: dict[str, str]  # of those and of the baseline, with every option spelled out
    sweeps: Sweeps
    seeds: list[int]

    def notes(self) -> list[str]:
        return list(dict.fromkeys(note for name in self.texts for note in parse(name).notes))

    def facts(self) -> dict[str, Any]:
        return {
            "measures": self.texts,
            "seed": self.entry.seed,
            "repeats": len(self.seeds),
            "baseline": self.baseline,
            "plugins": [plugin.name for plugin in self.entry.plugins] or None,
        }

    def comparison(self, studies: list[Study]) -> Comparison:
        return Comparison(studies, self.names, self.baseline, self.sweeps)


def plan_of(
    entry: Entry, asked: Sequence[str], baseline: str | None = None, repeats: int = 1
) -> Plan:
    """Return the plan for these measures, or for all but the slow ones if there are none."""
    entry.expression()  # which loads its plugins
    sweeps = {text: variants(text) for text in asked or quick_measures()}
    names = [*(name for each in sweeps.values() for name in each), *filter(None, [baseline])]
    texts = {name: parse(name).text for name in (*names, baseline or BASELINE)}
    seeds = seeds_from(entry.seed, repeats)
    return Plan(entry, list(dict.fromkeys(names)), baseline or BASELINE, texts, sweeps, seeds)
