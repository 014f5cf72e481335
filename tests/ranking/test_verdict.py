"""Intervals, ties and the closing sentence, worked by hand."""

import numpy as np
import pytest

from pgdl.ranking.intervals import WIDE, Z, error_terms
from pgdl.ranking.row import Estimate, Row
from pgdl.ranking.verdict import FOLDS, STAND_INS, advice, settled, table_of
from pgdl_measures.errors import Unreliable

Y = np.arange(100) % 2


def row(right, evidence, notes=()):
    """A model that gets the first so many of 100 examples right."""
    hits = 1.0 * (np.arange(100) < right)
    found = Estimate(hits.mean(), hits.mean(), 0.05, 0.05, evidence, error_terms(hits, Y))
    return Row(notes=list(notes), estimate=found)


def ties(*rows):
    return table_of(settled(dict(enumerate(rows))), False).tied_with_best.tolist()


def test_the_terms_give_the_binomial_variance_and_a_group_counts_as_one_example():
    hits = 1.0 * (np.arange(100) < 80)
    assert np.square(error_terms(hits, Y)).sum(axis=1) == pytest.approx([0.8 * 0.2 / 100] * 2)
    grouped = error_terms(hits, Y, np.arange(100) // 10)
    assert np.square(grouped[0]).sum() == pytest.approx(0.8 * 0.2 / 10)


def test_rows_of_one_evidence_are_compared_example_by_example():
    # A lead of k examples has the standard error sqrt(k (1 - k / 100)) / 100.
    assert Z * np.sqrt(4 * 0.96) + 1 > 4
    assert Z * np.sqrt(5 * 0.95) + 1 < 5
    assert ties(row(90, FOLDS), row(86, FOLDS), row(85, FOLDS)) == [True, True, False]
    # On stand-ins, three points are allowed beyond that, and not one.
    assert ties(row(90, STAND_INS), row(83, STAND_INS), row(82, STAND_INS)) == [True, True, False]


def test_rows_of_different_evidence_are_tied_unless_their_intervals_are_apart():
    assert ties(row(90, FOLDS), row(81, STAND_INS), row(79, STAND_INS)) == [True, True, False]


def test_an_unreliable_estimate_has_a_wide_interval_and_names_no_winner():
    sound = table_of(settled({"a": row(60, STAND_INS), "b": row(40, STAND_INS)}), False)
    assert advice(sound, False) == "Use a. Its test accuracy is about 60% (55% to 65%)."
    doubts = [Unreliable("why")]
    table = table_of(
        settled({n: row(r, STAND_INS, doubts) for n, r in (("a", 60), ("b", 40))}), False
    )
    assert (table.high - table.low).tolist() == pytest.approx([2 * WIDE] * 2)
    assert table.tied_with_best.all()
    assert "cannot tell which model is best" in advice(table, False)
