"""What each column of a table of runs is for: the gap, a setting, a measure, or none of those."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pgdl.contract.errors import PgdlError
from pgdl.contract.reference import MAX_MODELS
from pgdl.data.sources.files import read_parquet
from pgdl.support.cells import is_missing, name_key
from pgdl.support.columns import CsvTable
from pgdl.support.tables import read_table

IDS = ("model", "name", "id", "model_id", "run_id", "trial_id", "number", "run", "trial")
STATES = ("state", "status")
SETTING_PREFIXES = ("params_", "params.", "config/", "param_")  # Optuna, MLflow, Ray, scikit-learn
# What such tools write for their own use.
BOOKKEEPING = re.compile(
    r"(mean|std)_(fit|score)_time|(rank|std|split\d+)_(test|train)_.*|params|iter|n_resources"
    r"|experiment_(id|tag)|(start|end)_time|artifact_uri|tags\..*|datetime_\w+|duration"
    r"|system_attrs_.*|pid|timestamp|time_(this_iter_s|total_s|since_restore)|done|date|hostname"
    r"|training_iteration|(iterations|timesteps)_since_restore|(timesteps|episodes)_total|node_ip"
    r"|logdir|checkpoint_dir_name|should_checkpoint|warmup_time|seed|elapsed.*|_?runtime|_step"
    r"|unnamed: \d+|index|notes?|comments?|gpu|device|host|train(ing)?[_ ]time|best[_ ]epoch",
    re.I,
)
_OUTCOME = re.compile(
    r"\b(test|val|valid|validation|eval|dev|h[eo]ld ?out)(acc\w*|loss|err\w*)?\b"
    r"|^(?!.*\b(mix|aug|nois|rob|adv|est|pred))"
    r".*\b((train\w*|final|best) ?(acc\w*|err\w*)|(acc\w*|err\w*|loss|gen|generali\w+) gap)\b"
    r"|^(metrics |user attrs )?(final |best )?(acc|accuracy|error|top ?\d( acc\w*)?|f1|auc|value)$"
)
_LOSS = re.compile(r"(metrics |user attrs )?(final )?(train(ing)? ?loss|loss train)|final loss")
_TRAINING_ACCURACY = re.compile(r"(metrics |user attrs )?(final )?train(ing)? ?acc(uracy)?")
_HAS_NO_LETTER = re.compile(r"[\W\deE]*")


class Asked(NamedTuple):
    """The columns as the user named them."""

    gap: str = "gap"
    hparams: Sequence[str] = ()
    measures: Sequence[str] = ()
    baseline: str | None = None
    by: str | None = None
    loss: str | None = None


def read_runs(source: Any, needed: Sequence[str], settings: Sequence[str] = ()) -> CsvTable:
    """A file or a data frame, whose header has these columns or patterns."""
    where = source if isinstance(source, Path) else Path("table")
    if where.suffix.lower() == ".parquet":
        source = read_parquet(where)
    if isinstance(source, Path):
        table = read_table(source, [*needed, *settings], keeps_strays=False)
    elif not hasattr(source, "columns") or len(set(source.columns)) < len(source.columns):
        raise PgdlError("table: give a path, or a DataFrame whose columns have distinct names.")
    else:
        if any(getattr(getattr(source, "index", None), "names", ())):
            source = source.reset_index(allow_duplicates=True)
        cells = {str(name): list(map(_as_cell, source[name])) for name in source.columns}
        table = CsvTable(where, cells, list(range(len(source))), ",", ())
    if not 0 < len(table.lines) <= MAX_MODELS:
        raise PgdlError(f"{where}: has {len(table.lines):,} rows. Give from 1 to {MAX_MODELS:,}.")
    return table.with_settings([column for name in settings for column in table.matching(name)])


def sides(gap: str) -> list[str]:
    """The two columns of `train_acc - test_acc`, or else the one."""
    for minus in (r"\s+[-−–]\s+", "[-−–]"):  # noqa: RUF001
        if len(parts := re.split(minus, gap)) == 2 and all(parts):
            return parts
    return [gap]


def gaps_of(table: CsvTable, columns: list[str]) -> np.ndarray:
    first, *others = map(table.numbers, columns)
    both = np.concatenate([first, *others])
    are_mixed = min(np.mean((both > 0.2) & (both <= 1)), np.mean(both > 20)) > 0.1
    if others and are_mixed and all("acc" in name.lower() for name in columns):
        raise PgdlError(
            f"{table.path}: in {columns[0]!r} and {columns[1]!r}, some values are in percent and "
            "some are fractions. Give all in one unit."
        )
    return first - others[0] if others else first


def loss_column(table: CsvTable, named: str | None) -> str | None:
    found = (column for column in table.columns if _LOSS.fullmatch(_words(column)))
    return table.find(named) if named else next(found, None)


def stated_accuracies(table: CsvTable) -> np.ndarray:
    """On the training set, as fractions; NaN where the table has none."""
    for column in table.columns:
        if _TRAINING_ACCURACY.fullmatch(_words(column)):
            numbers = table.numbers(column, blanks=True)
            return np.asarray(numbers / (100 if (numbers > 1).any() else 1))
    return np.full(len(table.lines), np.nan)


def is_label(table: CsvTable, column: str) -> bool:
    """Whether it has words of its own for each run, as a folder or a remark has."""
    cells = list(filter(None, table.columns[column]))
    return 5 < len(cells) == len(set(cells)) and not any(map(_HAS_NO_LETTER.fullmatch, cells))


def is_outcome(column: str) -> bool:
    """Whether its name says that it knows the test set, or is a side of the gap."""
    return bool(_OUTCOME.search(_words(column)))


def parts_of_gap(
    columns: dict[str, np.ndarray], gaps: np.ndarray, own: list[np.ndarray]
) -> set[str]:
    """Those that the gap is the difference of, whatever their names, and their rescaled copies."""
    columns = {name: each for name, each in columns.items() if np.isfinite(each).all()}
    starts, found = np.array([each[:100] for each in columns.values()]), set()
    for name, start in zip(columns, starts, strict=True):
        is_other = np.abs(start - gaps[:100] - starts).max(axis=1) < 0.02 * gaps.std()
        if start.any() and (others := np.array([*columns])[is_other & starts.any(axis=1)]).size:
            found |= {name, *others.tolist()}
    parts = [each for each in (*own, *map(columns.__getitem__, found)) if np.ptp(each)]
    return found | {
        name
        for name, each in columns.items()
        if np.ptp(each) and any(abs(np.corrcoef(each, part)[0, 1]) > 1 - 1e-6 for part in parts)
    }


def _words(column: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", name_key(re.sub("(?<=[a-z])(?=[A-Z])", " ", column))))


def _as_cell(value: Any) -> str:
    text = str(value.item() if getattr(value, "shape", None) == () else value).strip()
    return "" if text in ("<NA>", "NaT") or (is_missing(text) and text != value) else text
