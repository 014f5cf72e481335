"""Several measures' values on one task, ready to be compared."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from pgdl.contract.cmi import Grid, codes_of, level_of
from pgdl.contract.errors import PgdlError, listing
from pgdl.measuring.names import Column, columns_of
from pgdl.running.result import Result

ACCURACIES = ("train_accuracy", "test_accuracy")
LOSS = "train_loss"
SPARSE = 10  # settings that a grid of these levels would have, for each that was run
MOST_GROUPS = 50
NO_GRID = "the settings form no grid: few runs share {}, as after a random search."
Columns = dict[str, list[Any]]


class Portrait(NamedTuple):
    """What the paper's pictures show of one model."""

    margins: np.ndarray
    points: np.ndarray  # some examples in the last hidden layer, in two dimensions
    labels: np.ndarray


@dataclass
class Study:
    task: str
    models: list[str]
    gaps: np.ndarray
    hparams: Columns
    grid: Grid | None = None
    why_no_grid: str = ""
    is_scattered: bool = False  # as after a random search
    controls: Columns = field(default_factory=dict)  # what else may explain the gap, such as a loss
    kinds: Columns = field(default_factory=dict)  # other columns that may part the runs
    by: str = ""  # the column whose groups are also scored apart
    # For each measure, (seeds, models), with NaN where a model has no value.
    values: dict[str, np.ndarray] = field(default_factory=dict)
    columns: dict[str, list[str]] = field(default_factory=dict)  # that each measure gave
    reasons: dict[str, str] = field(default_factory=dict)  # why a measure has no score here
    accuracies: dict[str, np.ndarray] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)
    portraits: dict[str, Portrait] = field(default_factory=dict)  # by model
    samples: np.ndarray | None = None  # a generator's, and their nearest examples
    notes: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)  # those notes that name rows left out

    def __post_init__(self) -> None:
        self.codes = {name: codes_of(map(level_of, cells)) for name, cells in self.hparams.items()}

    def with_grid(self) -> "Study":
        """Itself, with the grid of its settings or the reason why there is none."""
        if pair := self._scattered_pair():
            self.is_scattered = True
            self.why_no_grid = NO_GRID.format(f"their {pair[0]} and {pair[1]}")
            return self
        try:
            self.grid = Grid(self.gaps, self.hparams)
            self.notes += self.grid.notes()
        except PgdlError as error:
            is_sparse = sum(codes.any() for codes in self.codes.values()) > 2 and np.ptp(self.gaps)
            self.is_scattered = bool(is_sparse)
            self.why_no_grid = NO_GRID.format("two settings") if is_sparse else str(error)
        return self

    def add(self, name: str, results: Column) -> None:
        """Add a measure's results, which may make several columns."""
        columns = columns_of(name, results)
        self.columns[name] = list(columns)
        for column, seeds in columns.items():
            cells = [(model, seed[model]) for seed in seeds for model in self.models]
            values = np.array([result.value for _, result in cells], float)
            self.values[column] = values.reshape(len(seeds), -1)
            self.seconds[column] = sum(result.seconds for _, result in cells) / len(seeds)
            if blank := {model: str(result.error) for model, result in cells if result.error}:
                reason = next(iter(blank.values())).splitlines()[-1].removeprefix(f"{name} ")
                is_all = len(blank) == len(self.models)
                self.reasons[column] = reason if is_all else f"{listing([*blank])}: {reason}"

    def add_blank(self, name: str, reason: str) -> None:
        self.values[name] = np.full((1, len(self.models)), np.nan)
        self.reasons[name] = reason

    def add_samples(self, generators: Sequence[Result]) -> None:
        self.samples = next((result.value.pictures for result in generators if result.value), None)

    def extremes(self) -> list[str]:
        """The models with the lowest and the highest gap."""
        return [self.models[self.gaps.argmin()], self.models[self.gaps.argmax()]]

    def groups(self, column: str) -> dict[str, np.ndarray]:
        """The places of the runs that share each of its values."""
        cells = (self.kinds | self.hparams | self.controls)[column]
        codes = codes_of(map(level_of, cells))
        if codes.max() >= min(MOST_GROUPS, len(cells) / 2):
            return {}
        places = (np.flatnonzero(codes == code) for code in range(codes.max() + 1))
        groups = {str(cells[rows[0]]): rows for rows in places}
        is_numeric = all(type(cell) in (int, float) for cell in cells)
        return {name: groups[name] for name in sorted(groups, key=float if is_numeric else str)}

    def score_by(self, column: str) -> None:
        if not self.groups(column):
            raise PgdlError(
                f"--by: {column!r} must part the runs of {self.task} into up to {MOST_GROUPS} "
                "groups, with several runs in each. Name a column such as the architecture."
            )
        self.by = column

    def part(self, name: str, rows: np.ndarray) -> "Study":
        """One of the groups of `by`."""

        def own(columns: Columns) -> Columns:
            return {c: [cells[row] for row in rows] for c, cells in columns.items() if c != self.by}

        part = Study(name, [self.models[row] for row in rows], self.gaps[rows], own(self.hparams))
        part.values = {measure: seeds[:, rows] for measure, seeds in self.values.items()}
        part.controls = own(self.controls)
        part.reasons = {
            measure: reason
            for measure, reason in self.reasons.items()
            if not np.isfinite(part.values[measure]).all()
        }
        return part.with_grid()

    def _scattered_pair(self) -> tuple[str, str] | None:
        """Two hyperparameters whose values most models share with no other."""
        size = len(self.gaps)
        for (a, first), (b, second) in combinations(self.codes.items(), 2):
            counts = np.unique(first * size + second, return_counts=True)[1]
            cells = np.prod([codes.max() + 1.0 for codes in self.codes.values()])
            if np.sum(counts == 1) > size / 2 and cells > SPARSE * size:
                return a, b
        return None
