"""Columns go by their names, in any library's frame and for any library's model."""

import numpy as np
import pandas as pd
import pytest
from helpers import dense_net
from helpers import pgdl as command
from sklearn.linear_model import LogisticRegression
from sklearn.semi_supervised import LabelSpreading

import pgdl
from pgdl.models.model import Model

pytestmark = pytest.mark.filterwarnings("ignore")
WHOLE = pd.DataFrame(np.random.RandomState(0).randn(400, 3), columns=list("abc"))
X, NEW, Y = WHOLE[:200], WHOLE[200:], (WHOLE.a > WHOLE.c / 2).to_numpy(int)
TURNED = list("cba")


@pytest.mark.parametrize("form", ["polars", "parquet"])
def test_a_table_in_any_form_and_order_gives_the_table_of_pandas(form, here):
    def given(frame, name):
        if form == "polars":
            return pytest.importorskip("polars").from_pandas(frame)
        frame.to_parquet(f"{name}.parquet")
        return f"{name}.parquet"

    model, valid = LogisticRegression().fit(X, Y[:200]), NEW.assign(y=Y[200:])
    data = given(X[TURNED].assign(y=Y[:200]), "train")
    table = pgdl.estimate(model, data, label="y", validation=given(valid, "valid"))
    assert table.train_accuracy.item() == model.score(X, Y[:200])
    assert table.estimated_accuracy.item() == pytest.approx(model.score(NEW, Y[200:]))
    audit = pgdl.Audit(model, data, label="y", unlabelled=given(NEW[list("bac")], "pool"))
    audit.tell(rows := audit.ask(200), Y[200:][rows])
    assert audit.table().estimated_accuracy.item() == pytest.approx(model.score(NEW, Y[200:]))


def test_catboost_gets_its_columns_by_its_own_names():
    booster = pytest.importorskip("catboost").CatBoostClassifier
    model = booster(20, verbose=0, thread_count=1, allow_writing_files=False).fit(X, Y[:200])
    found = pgdl.estimate(model, (X[TURNED], Y[:200])).train_accuracy.item()
    assert found == model.score(X, Y[:200])


def test_unlabelled_rows_and_a_pair_of_outputs_are_refused_by_name():
    y = np.where(np.arange(200) % 2, Y[:200], -1)
    with pytest.raises(pgdl.PgdlError, match="-1 marks unlabelled rows"):
        pgdl.estimate(LabelSpreading().fit(X, y), (X, y))
    with pytest.raises(pgdl.PgdlError, match="return the scores alone"):
        pgdl.estimate(
            lambda x: [x.argmax(axis=1), list(map(dict, map(enumerate, x)))], (X, Y[:200])
        )


def test_a_second_run_does_only_what_changed_even_in_a_file_that_no_key_covers(here, monkeypatch):
    X.assign(y=Y[:200]).to_csv("t.csv", index=False)
    dense_net([[0, 2], [0, 0], [0, -1]], [0, 0]).save("net.keras")
    (here / "c.py").write_text("import os\ndef f(x):\n    return x * float(os.environ['SCALE'])\n")
    line = "rank", "net.keras", "--data", "t.csv", "--label", "y", "--preprocess", "c.py:f"
    runs, real = [], Model.training_predictions.func
    monkeypatch.setattr(
        Model, "training_predictions", property(lambda m: runs.append(1) or real(m))
    )
    texts = []
    for scale in "112":
        monkeypatch.setenv("SCALE", scale)
        texts.append(command(*line, "--measure", "frobenius_over_margin").text)
    assert len(runs) == 2
    assert texts[0] == texts[1] != texts[2]
