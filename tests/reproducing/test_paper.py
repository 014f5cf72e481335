"""Our scores beside the paper's."""

import numpy as np
import pandas as pd
import pytest
from helpers import pgdl, write_tiny_task

from pgdl.reproducing import paper


def test_the_final_tables_mean_is_the_one_that_won():
    table = paper.TABLES["final"]
    summary = pd.DataFrame({"measure": "winner", "task": table.tasks, "cmi": [10, 20, 30, 60]})
    row = paper.beside_published(table, summary).iloc[0]
    assert row["mean paper"] == pytest.approx(paper.WINNING_MEAN, abs=0.005)
    assert (row["mean ours"], row["task7 ours"], row["task7 paper"]) == (30, 20, 12.59)


def test_the_rank_correlation_counts_the_winning_product_once():
    scores = {"dbi": 1, "mixup": 3, "winner": 2, "dbi*mixup": 0, "margin": 4}
    summary = pd.DataFrame({"measure": list(scores), "cmi": list(scores.values())})
    rows = paper.beside_svhn(summary.assign(cmi_low=np.nan, cmi_high=np.nan))
    assert paper.rank_correlation(rows) == pytest.approx(1 - 6 * 2 / (4 * 15))  # one swap in four


@pytest.mark.slow
def test_the_miniature_needs_no_download_and_says_what_it_is(here, monkeypatch):
    write_tiny_task(here / "sample", "house_numbers")
    monkeypatch.setattr("pgdl.support.kit.SAMPLE_DATA", here / "sample")
    run = pgdl("reproduce", "--sample", "--workers", 0, "--url", "nowhere")
    assert run.code == 0, run.text
    assert "This is a miniature" in run.text
    table = pd.read_csv("out/reproduce/table1.csv", index_col="measure")
    assert table.loc["vc_dimension", ["paper", "miniature"]].tolist() == pytest.approx([0, 0])
    assert table.paper["mixup_margin"] == 47.33
    assert (here / "out/reproduce/figures/paper.png").exists()
