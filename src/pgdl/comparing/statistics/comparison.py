"""Scoring measures against each other: for each task, and averaged over the same tasks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pgdl.comparing.statistics import kendall
from pgdl.comparing.statistics.fits import add_fit
from pgdl.comparing.statistics.intervals import Retrainings, best_of, interval
from pgdl.comparing.statistics.neighbours import taus_by_hparam, worst_change, worst_sign_error
from pgdl.comparing.statistics.partial import Controls
from pgdl.comparing.statistics.reversals import Reversal, Reversals
from pgdl.comparing.statistics.sweeps import Sweeps, choose_on_the_others
from pgdl.comparing.study import ACCURACIES, Study

SUMMARY_COLUMNS = [
    *("task", "measure", "cmi", "cmi_low", "cmi_high", "chance", "kendall", "granulated_kendall"),
    *("sign_error", "diff_low", "diff_high", "seconds", "note", "baseline", "cmi_sd", "kendall_sd"),
    *("kendall_low", "kendall_high", "partial_kendall", "partial_chance", "chance_of_best"),
    *("worst_change", "r2"),
]
WRONG_WAY = "points the wrong way"
_SPANS = "cmi_low", "cmi_high", "diff_low", "diff_high"


class Board(NamedTuple):
    """The measures that apply to all of these tasks, the best first."""

    tasks: list[str]
    chance: float  # NaN, like the scores, if some task has no grid
    chance_of_best: float  # of the score, or else of Kendall's tau
    rows: pd.DataFrame


@dataclass
class Comparison:
    studies: list[Study]
    measures: list[str]
    baseline: str  # what `diff_low` and `diff_high` are measured from
    sweeps: Sweeps = field(default_factory=dict)
    advance: Callable[[], None] = lambda: None  # after each task's chance, and each of its measures
    fits: Sequence[str] = ()  # patterns of the columns to combine, each for a further row

    def __post_init__(self) -> None:
        self._fits = dict(add_fit(self.studies, pattern, self.measures) for pattern in self.fits)
        self.measures = [*self.measures, *self._fits]
        self._draws: dict[tuple[str, str], np.ndarray] = {}
        self._noise: dict[str, np.ndarray] = {}
        self._seeds: dict[tuple[str, str], pd.DataFrame] = {}
        self.reversals: dict[tuple[str, str], Reversal] = {}
        self.tried = max(1, sum(any(_varies(s, n) for s in self.studies) for n in self.measures))
        self.within = {study.task: self._within(study) for study in self.studies if study.by}
        self._choices = {
            sweep: choose_on_the_others(self.studies, sweep, names)
            for sweep, names in self.sweeps.items()
            if len(names) > 1 and len(self.studies) > 1 and set(names) <= set(self.measures)
        }
        rows = [row for at, study in enumerate(self.studies) for row in self._rows(study, at)]
        self.summary = pd.DataFrame(rows, columns=SUMMARY_COLUMNS)

    def table(self) -> pd.DataFrame:
        """What summary.csv holds: the tasks' rows, and then those of any groups."""
        parts = [
            groups.summary.assign(task=task, group=groups.summary.task)
            for task, groups in self.within.items()
        ]
        table = pd.concat([self.summary, *parts], ignore_index=True)
        is_repeated = any(len(seeds) > 1 for seeds in self._seeds.values())
        unused = [] if is_repeated else ["cmi_sd", "kendall_sd"]
        if not self.fits:
            unused.append("r2")
        return table.drop(columns=unused)

    def warnings(self) -> list[str]:
        return [
            f"{task}, {name}: {text}." if len(self.studies) > 1 else f"{name}: {text}."
            for (task, name), (_, text) in self.reversals.items()
        ]

    def fit_notes(self) -> list[str]:
        return [
            f"{name} on {task}: {fit.method}. Out of sample, R² is {fit.r2:.2f}."
            for name, fits in self._fits.items()
            for task, fit in fits.items()
        ]

    @cached_property
    def scored(self) -> pd.DataFrame:
        """The summary's rows for which the measure has its values."""
        pairs = zip(self.summary.task, self.summary.measure, strict=True)
        return self.summary[[pair in self._seeds for pair in pairs]]

    @cached_property
    def boards(self) -> list[Board]:
        """One for each set of tasks that some measure covers, so that averages are comparable."""
        covers = {n: tuple(rows.task) for n, rows in self.scored.groupby("measure", sort=False)}
        return [
            self._board(tasks, [name for name, own in covers.items() if set(tasks) <= set(own)])
            for tasks in sorted(dict.fromkeys(covers.values()), key=len, reverse=True)
        ]

    def values(self) -> pd.DataFrame:
        """A row for each model, with the first seed's values."""
        fixed = ["task", "model", "gap", *ACCURACIES]
        measures = {name: f"{name}_" if name in fixed else name for name in self.measures}
        frames = [
            pd.DataFrame(
                {"task": study.task, "model": study.models, "gap": study.gaps}
                | {
                    f"hparam_{name}" if name in fixed or name in measures else name: levels
                    for name, levels in study.hparams.items()
                }
                | study.accuracies
                | {n: c for n, c in study.controls.items() if n not in (*fixed, *study.hparams)}
                | {measures[n]: seeds[0] for n, seeds in study.values.items() if n in measures},
                dtype=object,  # or the blanks of other tasks would turn 16 into 16.0
            )
            for study in self.studies
        ]
        table = pd.concat(frames)
        controls = [n for s in self.studies for n in s.controls if n not in (*fixed, *s.hparams)]
        last = list(dict.fromkeys([*ACCURACIES, *controls, *measures.values()]))
        return table.reindex(columns=[*(name for name in table if name not in last), *last])

    def _within(self, study: Study) -> "Comparison":
        parts = [study.part(name, rows) for name, rows in study.groups(study.by).items()]
        return Comparison(parts, self.measures, self.baseline, self.sweeps)

    def _rows(self, study: Study, at: int) -> list[dict[str, Any]]:
        self._simulate(study, at)
        controls = Controls(study.hparams | study.controls, study.gaps)
        reversals = Reversals(study)
        shared = {"task": study.task, "chance": self._chance([study.task])}
        shared["chance_of_best"] = self._chance_of_best([study.task])
        rows = []
        for name in (*self.measures, *self._choices):
            row: dict[str, Any] = {"note": study.reasons.get(name)}
            if name not in study.reasons:
                if reversal := reversals.of(study.values[name].mean(axis=0)):
                    self.reversals[study.task, name] = reversal
                choice = self._choices[name][at] if name in self._choices else ""
                row = self._row(study, name, controls, choice)
            rows.append(shared | row | {"measure": name})
        return rows

    def _simulate(self, study: Study, seed: int) -> None:
        if study.grid is None:
            return
        retrainings = Retrainings(study.grid, seed)
        self._noise[study.task] = 100 * study.grid.random_scores()
        self.advance()
        for name, values in study.values.items():
            if name not in study.reasons:
                # The draws take turns among the seeds, so the interval holds their noise too.
                draws = np.array([retrainings.scores(of_seed) for of_seed in values])
                turns = np.arange(draws.shape[1])
                self._draws[study.task, name] = 100 * draws[turns % len(draws), turns]
            self.advance()

    def _row(self, study: Study, name: str, controls: Controls, choice: str) -> dict[str, Any]:
        own = None if name in study.controls else controls  # which leave nothing of themselves
        seeds = pd.DataFrame([_criteria(study, of_seed, own) for of_seed in study.values[name]])
        self._seeds[study.task, name] = seeds
        spans = self._spans([study.task], name)
        tau = seeds.kendall.mean()
        plain = WRONG_WAY if tau < 0 else "constant" if np.isnan(tau) else ""
        remark = self.reversals.get((study.task, name), Reversal("", plain)).text
        fit = self._fits.get(name, {}).get(study.task)
        change = worst_change(study.values[name][0], study.gaps, _neighbour_codes(study))
        return {
            "worst_change": change.text(study.hparams) if change and change.wrong else "",
            "r2": fit.r2 if fit else np.nan,
            **seeds.mean(),
            **spans,
            **seeds[["cmi", "kendall"]].std().add_suffix("_sd"),
            "seconds": study.seconds.get(name, np.nan),
            "note": "; ".join(
                filter(None, [remark, choice, fit and fit.method, study.why_no_grid])
            ),
            "baseline": "" if np.isnan(spans["diff_low"]) else self.baseline,
        }

    def _board(self, tasks: Sequence[str], names: list[str]) -> Board:
        models = sum(len(study.models) for study in self.studies if study.task in tasks)
        scored = self.scored[self.scored.task.isin(tasks)].groupby("measure")

        def row(name: str) -> dict[str, Any]:
            by_seed = pd.concat([self._seeds[task, name] for task in tasks]).groupby(level=0)
            seeds = by_seed.mean().where(by_seed.count() == len(tasks))
            seeds["kendall"] = by_seed.kendall.mean()
            own = scored.get_group(name)
            tau = seeds.kendall.mean()
            # The tasks' errors are independent, so they add as squares.
            low, high = (np.linalg.norm(own[f"kendall_{s}"] - own.kendall) for s in ("low", "high"))
            is_misled = any((task, name) in self.reversals for task in tasks)
            return {
                "measure": name,
                **seeds[["cmi", "kendall", "partial_kendall", "partial_chance"]].mean(),
                "kendall_low": tau - low / len(tasks),
                "kendall_high": tau + high / len(tasks),
                "cmi_sd": seeds.cmi.std(),
                "r2": own.r2.mean(),
                "seconds": own.seconds.sum(min_count=1) / models,
                **self._spans(tasks, name),
                "note": "differs within groups" if is_misled else WRONG_WAY * bool(tau < 0),
            }

        rows = pd.DataFrame(map(row, names))
        key = "cmi" if rows.cmi.notna().any() else "kendall"
        rows = rows.sort_values(key, ascending=False, kind="stable", ignore_index=True)
        return Board(list(tasks), self._chance(tasks), self._chance_of_best(tasks), rows)

    def _spans(self, tasks: Sequence[str], name: str) -> dict[str, float]:
        def draws(measure: str) -> np.ndarray:
            return _mean([self._draws.get((task, measure)) for task in tasks])

        spans = *interval(draws(name)), *interval(draws(name) - draws(self.baseline))
        return dict(zip(_SPANS, spans, strict=True))

    def _chance(self, tasks: Sequence[str], tried: int = 1) -> float:
        noise = [self._noise.get(task, np.full(1, np.nan)) for task in tasks]
        # Each task's noise comes from one seed, and has to be made independent.
        noise = [np.random.RandomState(i).permutation(of_task) for i, of_task in enumerate(noise)]
        return best_of(_mean(noise), tried)

    def _chance_of_best(self, tasks: Sequence[str]) -> float:
        if all(task in self._noise for task in tasks):
            return self._chance(tasks, self.tried)
        spreads = [kendall.spread_by_chance(s.gaps) for s in self.studies if s.task in tasks]
        return kendall.chance_of_best(float(np.linalg.norm(spreads)) / len(tasks), self.tried)


def _varies(study: Study, name: str) -> bool:
    return name not in study.reasons and bool(np.ptp(study.values[name]))


def _neighbour_codes(study: Study) -> dict[str, np.ndarray]:
    # Few scattered runs differ in one setting alone, and the worst of so few pairs says nothing.
    return {} if study.is_scattered else study.codes


def _criteria(study: Study, values: np.ndarray, controls: Controls | None) -> dict[str, float]:
    codes = _neighbour_codes(study)
    taus = taus_by_hparam(values, study.gaps, codes)
    low, high = kendall.tau_interval(values, study.gaps)
    partial, chance = controls.partial_tau(values) if controls else (np.nan, np.nan)
    return {
        "cmi": 100 * study.grid.score(values) if study.grid else np.nan,
        "kendall": kendall.tau(values, study.gaps),
        "kendall_low": low,
        "kendall_high": high,
        "partial_kendall": partial,
        "partial_chance": chance,
        "granulated_kendall": float(np.mean(list(taus.values()) or np.nan)),
        "sign_error": worst_sign_error(values, study.gaps, codes),
    }


def _mean(draws: Sequence[np.ndarray | None]) -> np.ndarray:
    """Over tasks. If one has no draws, a single NaN."""
    present = [np.full(1, np.nan) if of_task is None else of_task for of_task in draws]
    count = min(map(len, present))
    return np.asarray(np.mean([of_task[:count] for of_task in present], axis=0))
