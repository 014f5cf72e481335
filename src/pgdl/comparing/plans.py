"""Which rows a comparison has, whether on tasks or on saved models."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from pgdl.comparing.statistics.comparison import Comparison
from pgdl.comparing.statistics.sweeps import Sweeps
from pgdl.comparing.study import Study
from pgdl.contract.errors import PgdlError
from pgdl.measuring.measures import seeds_from
from pgdl.measuring.names import named_texts, split_name, variants
from pgdl_measures.entry import Entry
from pgdl_measures.expression import parse

BASELINE = "winner"


class Plan(NamedTuple):
    entry: Entry
    names: list[str]  # those that are scored
    baseline: str
    texts: dict[str, str]  # of the measures among those and the baseline, with every option
    sweeps: Sweeps
    seeds: list[int]
    fits: Sequence[str]  # patterns of the columns to combine

    def notes(self) -> list[str]:
        return list(
            dict.fromkeys(note for text in self.texts.values() for note in parse(text).notes)
        )

    def facts(self) -> dict[str, Any]:
        return {
            "measures": self.texts,
            "seed": self.entry.seed,
            "repeats": len(self.seeds),
            "baseline": self.baseline or None,
            "plugins": [plugin.name for plugin in self.entry.plugins] or None,
            "fit": list(self.fits) or None,
        }

    def comparison(self, studies: list[Study]) -> Comparison:
        columns = [column for name in self.names for column in _columns_of(name, studies)]
        return Comparison(
            studies, list(dict.fromkeys(columns)), self.baseline, self.sweeps, fits=self.fits
        )


def plan_of(
    entry: Entry,
    measures: Sequence[str],
    baseline: str | None = None,
    repeats: int = 1,
    fits: Sequence[str] = (),
    others: Sequence[str] = (),
) -> Plan:
    """`others` are the names of rows that are no measures. The entry's plugins must be loaded."""
    texts = named_texts(measures)
    if taken := [name for name in others if name in texts]:
        raise PgdlError(f"two rows are both named {taken[0]!r}. Name one of them, as NAME=.")
    if baseline and baseline not in (*texts, *others):
        texts = named_texts([*measures, baseline])
        baseline = split_name(baseline)[0] or baseline
    names = [*texts, *others]
    if texts and not baseline:
        same = (name for name, text in texts.items() if text.strip() == BASELINE)
        baseline = next(same, BASELINE)
        texts |= {} if baseline in names else {baseline: BASELINE}
    sweeps = {split_name(text)[0] or text: list(variants(text)) for text in measures}
    spelled = {name: parse(text).text for name, text in texts.items()}
    return Plan(
        entry, names, baseline or "", spelled, sweeps, seeds_from(entry.seed, repeats), fits
    )


def _columns_of(name: str, studies: Sequence[Study]) -> list[str]:
    """Return the columns that a measure gave on any task, and give every task all of them."""
    given = (column for study in studies for column in study.columns[name] if column != name)
    columns = list(dict.fromkeys(given)) or [name]
    for study in studies:
        for column in (column for column in columns if column not in study.values):
            study.add_blank(column, study.reasons.get(name, "it gave no such value here."))
    return columns
