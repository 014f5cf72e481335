"""Measures on a handful of one's own models, with no grid and no test set."""

import functools
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pgdl.contract.errors import PgdlError
from pgdl.measuring.inputs import InputFiles, Inputs
from pgdl.measuring.measures import measure_jobs, seeds_from
from pgdl.measuring.names import columns_of, named_texts
from pgdl.measuring.own_models import ModelResults, frameworks_for, pass_on, subjects_of
from pgdl.measuring.subjects import CHECK
from pgdl.models.diagnosis import FAR_APART, UNKNOWN, examine
from pgdl.models.files.opening import named
from pgdl.running.code import Plugins
from pgdl.running.result import Result, warnings_for
from pgdl.running.run import Execution, RunSettings
from pgdl.support.notes import Failure
from pgdl_measures.expression import names_in, parse

INEXACT_WINNER = (
    "winner follows the contest's order of examples only on a task's own `data`. This dataset is "
    "made from it, so winner took a seeded sample, and differs from the contest's value."
)


def rank_files(
    paths: Sequence[Path],
    files: InputFiles,
    texts: list[str],
    plugins: Sequence[Path],
    repeats: int,
    settings: RunSettings,
) -> pd.DataFrame:
    """Rank saved models, on workers and with the cache."""
    with settings.execution(frameworks=frameworks_for(paths, files)) as execution:
        return ranking(named(paths), Inputs.from_files(files), texts, plugins, repeats, execution)


def ranking(
    models: Mapping[Any, Any],
    inputs: Inputs,
    measures: list[str],
    plugins: Sequence[Path],
    repeats: int,
    execution: Execution,
) -> pd.DataFrame:
    """Return a row for each model: the smallest first measure on top, and any dead model last."""
    if not measures or repeats < 1:
        raise PgdlError("give at least one measure, and at least one repeat.")
    code = Plugins(plugins, execution.code_folder)
    text_of = named_texts(measures)
    texts = list(dict.fromkeys(text_of.values()))
    seeds = seeds_from(inputs.options.seed, repeats)
    subjects = subjects_of(models, inputs, execution, seeds)
    check = functools.partial(examine, is_for_measures=True)
    jobs = [subject.model_job(CHECK, check, "for measures") for subject in subjects[0]]
    # With the seeds on the outside, each sample is drawn once for all the models.
    jobs += [job for of_seed in subjects for job in measure_jobs(of_seed, texts, code, seeds[0])]
    results = ModelResults(jobs, inputs, execution)
    rows = results.rows()
    pass_on(rows)
    _note_inexact_winner(rows, inputs, texts)

    # For each measure, a row for each seed and a column for each model.
    values = {}
    for name, text in text_of.items():
        whole = [{model: results.of(model, text, seed) for model in rows} for seed in seeds]
        for column, parts in columns_of(name, whole).items():
            cells = [[result.value for result in seed.values()] for seed in parts]
            values[column] = pd.DataFrame(cells, dtype=float)
    health = [row.value.get(CHECK, UNKNOWN) for row in rows.values()]
    table = pd.DataFrame({text: by_seed.mean() for text, by_seed in values.items()})
    is_last = table.isna().all(axis=1) | np.array([state.is_dead for state in health])
    order = np.lexsort([table.iloc[:, 0].fillna(np.inf), is_last])
    table["train_accuracy"] = [state.accuracy for state in health]
    table = table.iloc[order]
    names = [list(rows)[at] for at in order]
    if repeats > 1:
        table = table.assign(**{f"{text}_sd": by_seed.std() for text, by_seed in values.items()})
        first = next(iter(values.values()))
        pairs = zip(order, order[1:], names[1:], strict=False)
        table["tied_with"] = [*(n if _is_tied(first[a], first[b]) else "" for a, b, n in pairs), ""]
    if any(row.notes for row in rows.values()):
        table["note"] = [rows[name].text() for name in names]
    table.attrs = {
        "measures": list(values),
        "warnings": list(_warnings(rows, texts)),
        "has_failed": any(row.has(Failure) for row in rows.values()),
        "as_given": np.lexsort([order, is_last.iloc[order]]).tolist(),
    }
    return table.set_axis(pd.Index(names, name="model", tupleize_cols=False))


def _note_inexact_winner(rows: Mapping[Any, Result], inputs: Inputs, texts: list[str]) -> None:
    if inputs.data.is_from_task and any("winner" in names_in(text) for text in texts):
        for name, row in rows.items():
            if inputs.options.preparation(name).preprocess or not inputs.data.has_stored_order:
                row.notes.append(UserWarning(INEXACT_WINNER))


def _is_tied(first: pd.Series, second: pd.Series) -> bool:
    """Return whether a paired t-test over the seeds fails to tell two models apart, at 5%."""
    from scipy.stats import ttest_rel

    with warnings.catch_warnings(action="ignore"):  # of differences that never vary
        return bool((first == second).all() or ttest_rel(first, second).pvalue >= 0.05)


def _warnings(rows: Mapping[Any, Result], texts: list[str]) -> Iterator[str]:
    for text in texts:
        yield from parse(text).notes
    yield from warnings_for(rows)
    health = {name: row.value[CHECK] for name, row in rows.items() if CHECK in row.value}
    alive = {name: state.accuracy for name, state in health.items() if not state.is_dead}
    if alive and np.ptp(list(alive.values())) > FAR_APART:
        low = min(alive, key=alive.__getitem__)
        high = max(alive, key=alive.__getitem__)
        yield (
            f"training accuracies are far apart ({low}: {alive[low]:.1%}, {high}: "
            f"{alive[high]:.1%}). The measures predict the gap, not the test accuracy, so the "
            "top model may not be the most accurate. `pgdl estimate` answers that."
        )
