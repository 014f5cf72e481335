"""Precision, recall and F1 agree with each other, with the labels and with scikit-learn."""

import datetime

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score, f1_score, precision_score, recall_score

import pgdl
from pgdl.metrics import ACCURACY, Metric, linearised

SCORES = {"precision": precision_score, "recall": recall_score, "f1": f1_score}


def problem(seed, size=600, shares=(0.9, 0.1)):
    rng = np.random.default_rng(seed)
    y = rng.choice(len(shares), size, p=shares)
    wrong = rng.choice(len(shares), (3, size), p=shares)
    predictions = np.where(rng.random((3, size)) < [[0.95], [0.8], [0.6]], y, wrong)
    return y, pd.DataFrame(predictions.T, columns=list("abc"))


def audited(y, predictions, labels, seed=0, **options):
    audit = pgdl.Audit.from_predictions(predictions, seed=seed, **options)
    rows = audit.ask(labels)
    audit.tell(rows, y[rows])
    return audit, rows


@pytest.mark.parametrize("seed", range(12))
def test_f1_is_the_harmonic_mean_and_nothing_lies_beyond_what_the_labels_allow(seed):
    y, predictions = problem(seed)
    chosen = list(SCORES)[seed % 3]
    audit, rows = audited(y, predictions, 40 * (seed + 1), seed, metric=chosen, positive=1)
    table = audit.table()
    precision, recall = table.estimated_precision, table.estimated_recall
    assert table.estimated_f1.notna().all()
    assert np.allclose(table.estimated_f1, 2 * precision * recall / (precision + recall))

    is_labelled = np.isin(np.arange(len(y)), rows)
    for model, own in predictions.items():
        worst, best = np.where(is_labelled, y, 1 - own), np.where(is_labelled, y, own)
        ends = {name: [f"{name}_low", f"estimated_{name}", f"{name}_high"] for name in SCORES}
        for name, score in SCORES.items():
            chain = [score(worst, own), *table.loc[model, ends[name]], score(best, own)]
            assert np.all(np.diff(chain) >= -1e-9), (model, name)
        accuracy = table.loc[model, ["low", "estimated_accuracy", "high"]]
        assert np.all(np.diff([np.mean(worst == own), *accuracy, np.mean(best == own)]) >= -1e-9)


def test_precision_is_exact_once_every_predicted_positive_is_labelled():
    y, predictions = problem(0, 200)
    own = predictions[["a"]]
    audit, rows = audited(y, own, 150, metric="precision", positive=1)
    assert set(np.flatnonzero(own.a)) <= set(rows)
    row = audit.table().iloc[0]
    ends = row[["precision_low", "estimated_precision", "precision_high"]]
    assert ends.tolist() == pytest.approx([precision_score(y, own.a)] * 3)
    assert row.recall_low < row.recall_high


@pytest.mark.parametrize("name", SCORES)
def test_a_macro_average_is_scikit_learns_on_a_pool_that_is_wholly_labelled(name):
    y, predictions = problem(1, 120, (0.5, 0.4, 0.07, 0.03))
    predictions.loc[:2, "b"] = 4  # a class that only one model predicts, and that never occurs
    table = audited(y, predictions, 120, metric=name, classes=range(5))[0].table()
    for model, own in predictions.items():
        expected = SCORES[name](y, own, average="macro", zero_division=0)
        assert table.loc[model, f"estimated_{name}"] == pytest.approx(expected)


def test_the_delta_method_gives_scikit_learns_value_and_the_jackknifes_error():
    y, predictions = problem(2, 300, (0.6, 0.3, 0.1))
    own = predictions.b.to_numpy()
    scores = {
        ACCURACY: lambda a, b: np.mean(a == b),
        Metric("balanced_accuracy"): balanced_accuracy_score,
        Metric("f1"): lambda a, b: f1_score(a, b, average="macro"),
        Metric("precision", 1): lambda a, b: precision_score(a == 1, b == 1),
    }
    _, first, counts = np.unique(3 * y + own, return_index=True, return_counts=True)
    for metric, score in scores.items():
        value, terms = linearised(metric, own, y)
        left_out = np.repeat([score(np.delete(y, at), np.delete(own, at)) for at in first], counts)
        assert value == pytest.approx(score(y, own))
        assert np.linalg.norm(terms) == pytest.approx(np.sqrt(299) * left_out.std(), rel=0.05)


def test_the_page_gives_its_source_and_its_assumptions_and_looks_settled_only_if_it_is(tmp_path):
    y, predictions = problem(3)
    predictions.assign(text=range(len(y))).to_csv(tmp_path / "week 12.csv", index=False)
    pages = []
    for labels in (10, 500):
        audit, _ = audited(y, tmp_path / "week 12.csv", labels, examples="text")
        audit.report(tmp_path / "page.html")
        pages.append((tmp_path / "page.html").read_text())
    assert ['class="verdict settled"' in page for page in pages] == [False, True]
    assert f"From week 12.csv, on {datetime.date.today()}" in pages[1]
    assert str(tmp_path) not in pages[1]
    assert pages[1].index("What this rests on") < pages[1].index("that it got wrong")
