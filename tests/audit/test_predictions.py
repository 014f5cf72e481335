"""An audit that starts from a table of predictions."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import pgdl as command
from helpers import python
from sklearn.metrics import f1_score

import pgdl

pytestmark = pytest.mark.filterwarnings("ignore")
RNG, NAMES = np.random.RandomState(0), np.array(["ham", "spam"])
Y = 1 * (RNG.rand(400) < 0.3)
TRUTH, TEXTS = NAMES[Y], [f"<b>mail</b> {n}" for n in range(400)]
FRAME = pd.DataFrame({n: NAMES[Y ^ (RNG.rand(400) < e)] for n, e in {"a": 0.3, "b": 0.05}.items()})


def audited(frame=FRAME, count=400, truth=TRUTH, **options):
    audit = pgdl.Audit.from_predictions(frame, **options)
    rows = audit.ask(count)
    audit.tell(rows, truth[rows])
    return audit


def test_there_is_no_figure_without_labels_and_the_exact_one_with_all():
    table = pgdl.Audit.from_predictions(FRAME).table()
    assert table.estimated_accuracy.isna().all()
    assert not table.tied_with_best.any()
    table = audited(metric="F1", positive="Spam").table()
    expected = [f1_score(TRUTH, FRAME[name], pos_label="spam") for name in "ba"]
    for column in ("estimated_f1", "f1_low", "f1_high"):
        assert table[column].tolist() == pytest.approx(expected)
    assert table.attrs["advice"].startswith("Use b. Its F1 for spam is about")


def test_other_spellings_blanks_and_probabilities():
    chances = pd.DataFrame({"spam": np.where(FRAME.b == "spam", 0.8, 0.3)})
    given = {
        "loud": FRAME.a.str.upper().where(FRAME.index >= 100),
        "b": chances.assign(ham=1 - chances),
    }
    expected = {"b": np.mean(FRAME.b == TRUTH), "loud": np.sum((FRAME.a == TRUTH)[100:]) / 400}
    assert audited(given).table().estimated_accuracy.to_dict() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ({"text": TEXTS}, "which are no classes"),
        ({"p": RNG.rand(400)}, "which are no classes"),
        ({"c": Y}, rf"c: 0 \({400 - Y.sum()}\), 1 \({Y.sum()}\)"),
    ],
)
def test_a_column_that_is_no_model_is_refused(column, message):
    with pytest.raises(pgdl.PgdlError, match=message):
        pgdl.Audit.from_predictions(FRAME.assign(**column))


def test_all_slips_are_named_at_once_and_a_declared_class_counts_against_every_model():
    audit = pgdl.Audit.from_predictions(FRAME)
    rows = audit.ask(400)
    with pytest.raises(pgdl.PgdlError, match=r"(?s)'spma'.*Is it 'spam'.*'memo'.*new: NAME"):
        audit.tell(rows[:3], ["spma", "ham", "memo"])
    audit.tell(rows, ["new: memo", *["Memo"] * 39, *TRUTH[rows[40:]]])
    assert audit.table().estimated_accuracy["b"] == pytest.approx(
        np.sum(FRAME.b[rows[40:]] == TRUTH[rows[40:]]) / 400
    )


def test_writers_merge_and_a_labellers_own_column_survives(here):
    def opened():
        return pgdl.Audit.from_predictions(FRAME, examples=TEXTS, sheet="s.csv")

    rows = opened().ask(30)
    pd.read_csv("s.csv").set_axis([f"note {n}" for n in range(30)]).to_csv("s.csv")
    with ThreadPoolExecutor(6) as threads:
        list(threads.map(lambda row: opened().tell([row], [TRUTH[row]]), rows))
    sheet = pd.read_csv("s.csv", index_col=0)
    assert (sheet.label.tolist(), sheet.index[-1]) == (TRUTH[rows].tolist(), "note 29")


def test_a_label_counts_only_for_its_own_example_and_its_own_pool(here):
    audited(count=40, examples=TEXTS, sheet="s.csv")
    pgdl.Audit.from_predictions(FRAME[::-1][2:], examples=TEXTS[::-1][2:], sheet="s.csv")
    with pytest.raises(pgdl.PgdlError, match="from another pool, of 400"):
        pgdl.Audit.from_predictions(pd.concat([FRAME] * 2), examples=TEXTS * 2, sheet="s.csv")
    sheet = pd.read_csv("s.csv")
    sheet[["label", "text"]] = sheet[["label", "text"]].sort_values("text").to_numpy()
    sheet.to_csv("s.csv", index=False)
    with pytest.raises(pgdl.PgdlError, match="its text is that of another row"):
        pgdl.Audit.from_predictions(FRAME, examples=TEXTS, sheet="s.csv")


def test_the_command_goes_from_a_file_to_a_page_without_tensorflow(here):
    FRAME.assign(Text=TEXTS).to_csv("p.csv", sep=";", index=False)
    line = "audit", "p.csv", "--show", "text", "--sheet", "s.csv"
    assert "The classes are" in command(*line, "--ask", 100).text
    sheet = pd.read_csv("s.csv")
    sheet.assign(label=TRUTH[sheet.Text.map(TEXTS.index)]).to_csv("s.csv", index=False)
    run = python("-X", "importtime", "-m", "pgdl", *line, "--out", "r.html")
    assert "Use b." in run.stdout
    assert "tensorflow" not in run.stderr
    page = Path("r.html").read_text()
    assert "The choice is settled" in page
    assert ("&lt;b&gt;mail" in page, "<b>" in page) == (True, False)


def test_a_stray_output_is_one_error_and_no_class():
    frame = FRAME.assign(b=["Spam.", "N/A", *FRAME.b[2:]])
    expected = f1_score(TRUTH, frame.b, labels=NAMES, average="macro")
    assert audited(frame, metric="f1").table().estimated_f1["b"] == pytest.approx(expected)


def test_an_index_is_followed_or_refused():
    audit = pgdl.Audit.from_predictions(FRAME)
    audit.tell(audit.ask(400), pd.Series(TRUTH))
    assert audit.table().estimated_accuracy["b"] == pytest.approx(np.mean(FRAME.b == TRUTH))
    with pytest.raises(pgdl.PgdlError, match="different orders"):
        pgdl.Audit.from_predictions({"a": FRAME.a, "b": FRAME.b[::-1]})
    with pytest.raises(pgdl.PgdlError, match="may not be classes"):
        pgdl.Audit.from_predictions({"a": Y, "b": 2 * Y - 1})


def accuracies(*arguments, **options):
    return audited(*arguments, **options).table().estimated_accuracy.to_dict()


EXPECTED = pytest.approx({name: np.mean(FRAME[name] == TRUTH) for name in "ab"})


@pytest.mark.parametrize("models", [["a", "b"], ["b"]])
def test_other_answers_stop_the_audit_until_they_are_settled(models):
    is_odd = (FRAME.b == "spam") & (FRAME.index % 4 == 0)
    frame = FRAME.assign(b=FRAME.b.mask(is_odd, "Spam."))[models]
    with pytest.raises(pgdl.PgdlError, match=rf"b: 'Spam.' \({is_odd.sum()}\)"):
        pgdl.Audit.from_predictions(frame)
    assert accuracies(frame, map={"spam.": "spam"})["b"] == pytest.approx(np.mean(FRAME.b == TRUTH))
    row = audited(frame, classes=["ham", "spam"]).table().loc["b"]
    assert row.estimated_accuracy == pytest.approx(np.mean(frame.b == TRUTH))
    assert row.unrecognised == is_odd.mean()
    with pytest.raises(pgdl.PgdlError, match="'spma' is not one of the classes"):
        pgdl.Audit.from_predictions(FRAME.assign(b=frame.b), map={"Spam.": "spma"})


@pytest.mark.parametrize("name", ["NA", "-", "?", "None", "new: x"])
def test_no_name_of_a_class_is_reserved(here, name):
    FRAME.replace("spam", name).assign(text=TEXTS).to_csv("p.csv", index=False)
    truth = np.where(Y, name, "ham")
    assert accuracies("p.csv", truth=truth, examples="text", sheet="s.csv") == EXPECTED
    audit = pgdl.Audit.from_predictions("p.csv", examples="text")
    audit.tell(audit.ask(3), [None, name, name])
    assert set(audit.table().evidence) == {"2 labels"}


def test_a_class_that_one_model_never_predicts_is_settled_by_the_labels():
    truth = np.array(["a", "b", "c"])[np.arange(400) % 3]
    frame = pd.DataFrame({"full": truth, "wary": np.where(truth == "c", "a", truth)})
    assert accuracies(frame, truth=truth) == pytest.approx({"full": 1, "wary": 267 / 400})
    with pytest.raises(pgdl.PgdlError, match=r"full: 'c' \(133\)"):
        accuracies(frame, truth=frame.wary.to_numpy())


def test_exports_load_as_they_come(here):
    wide = FRAME.assign(id=range(400), text=TEXTS, remark="fine")
    wide.to_json("p.jsonl", orient="records", lines=True)
    wide.melt(["id", "text"], ["a", "b"]).to_csv("long.csv", index=False)
    wide[["id", "text", "a"]].rename(columns={"a": "answer"}).to_csv("a.csv", index=False)
    wide[["b", "id"]][::-1].rename(columns={"b": "answer"}).to_parquet("b.parquet")
    assert accuracies("p.jsonl", examples="text", models="?") == EXPECTED
    assert accuracies("long.csv", examples="text", long="id,variable,value") == EXPECTED
    assert accuracies(["a.csv", "b.parquet"], examples="text", id="id") == EXPECTED
    with pytest.raises(pgdl.PgdlError, match="--long text,variable"):
        pgdl.Audit.from_predictions("long.csv", examples="text", drop=["id", "variable"])
    pd.read_csv("a.csv")[1:].to_csv("a.csv", index=False)
    with pytest.raises(pgdl.PgdlError, match="a has no row for 0"):
        pgdl.Audit.from_predictions(["a.csv", "b.parquet"], examples="text", id="id")


def test_validation_labels_count_and_are_not_asked_for_again(here):
    labels = pd.Series(TRUTH).where(np.arange(400) % 4 == 0)
    FRAME.assign(text=TEXTS, gold=labels).to_csv("p.csv", index=False)
    pd.DataFrame({"label": labels, "Text": TEXTS}).dropna()[::-1].to_csv("v.csv", index=False)
    for validation in ("gold", "v.csv", labels):
        options = {"examples": "text", "models": "?", "validation": validation}
        assert set(pgdl.Audit.from_predictions("p.csv", **options).table().evidence) == {
            "100 labels"
        }
        assert accuracies("p.csv", count=300, **options) == EXPECTED
    assert "100 labels" in command("audit", "p.csv", "--show", "text", "--validation", "gold").text


def test_showing_other_columns_keeps_every_label(here):
    many = {f"f{number}": np.arange(400) * number for number in range(1, 12)}
    frame = FRAME.assign(text=TEXTS, **many, **{"@time": [f"-{n}s" for n in range(400)]})
    options = {"models": "?", "sheet": "s.csv"}
    audited(frame, 30, examples=["@time", "text"], **options)
    for count, shown in enumerate([["@time", "text"], list(many), ["text"]], 1):
        audit = audited(frame, 10, examples=shown, **options)
        assert set(audit.table().evidence) == {f"{30 + 10 * count} labels"}
    assert list(pd.read_csv("s.csv"))[:4] == ["number", "label", "'@time", "text"]


def test_numbers_that_were_sorted_apart_from_their_keys_are_noticed_but_not_rounded_ones(here):
    frame = FRAME.assign(size=np.random.RandomState(0).rand(400))
    audited(frame, 40, examples="size", sheet="s.csv")
    sheet = pd.read_csv("s.csv", float_precision="round_trip")
    sheet.round(3).to_csv("s.csv", index=False)
    pgdl.Audit.from_predictions(frame, examples="size", sheet="s.csv")
    sheet[["label", "size"]] = sheet[["label", "size"]].sort_values("size").to_numpy()
    sheet.to_csv("s.csv", index=False)
    with pytest.raises(pgdl.PgdlError, match="its size is that of another row"):
        pgdl.Audit.from_predictions(frame, examples="size", sheet="s.csv")


def test_answers_in_another_column_are_pointed_out(here):
    rows = pgdl.Audit.from_predictions(FRAME, examples=TEXTS, sheet="s.csv").ask(20)
    pd.read_csv("s.csv").assign(verdict=TRUTH[rows]).to_csv("s.csv", index=False)
    with pytest.warns(
        UserWarning, match="20 rows with no label have a class in the column 'verdict'"
    ):
        pgdl.Audit.from_predictions(FRAME, examples=TEXTS, sheet="s.csv")


def test_a_pool_that_is_shuffled_in_place_is_refused():
    texts = list(TEXTS)
    audit = pgdl.Audit.from_predictions(FRAME, examples=texts)
    rows = audit.ask(5)
    texts.reverse()
    with pytest.raises(pgdl.PgdlError, match="changed in place"):
        audit.examples(rows)


def test_a_model_that_never_answers_a_declared_class_is_refused():
    with pytest.raises(pgdl.PgdlError, match="c has no predictions"):
        pgdl.Audit.from_predictions(FRAME.assign(c=""))
    models = {"a": np.eye(2)[Y], "b": FRAME.b}
    with pytest.raises(pgdl.PgdlError, match="a answers 0, 1, and never one of the classes"):
        pgdl.Audit.from_predictions(models, classes=NAMES.tolist())
    table = audited(models, map=dict(enumerate(NAMES))).table()
    assert table.estimated_accuracy["a"] == pytest.approx(1)


def test_one_stray_answer_is_enough_to_move_the_recall_of_a_rare_class():
    truth = NAMES[1 * (np.arange(400) < 18)]
    frame = pd.DataFrame({"a": ["spam.", *truth[1:]], "b": truth})
    with pytest.raises(pgdl.PgdlError, match=r"a: 'spam\.' \(1\)"):
        audited(frame, truth=truth, metric="recall", positive="spam")


def test_validation_labels_go_to_their_own_rows_or_are_refused():
    ids = np.random.RandomState(1).permutation(400)
    frame = FRAME.assign(id=ids)
    labels = pd.Series(TRUTH, pd.Index(ids, name="id"), name="label").sort_index()
    for given, id in ((labels.reset_index(), None), (labels, None), (labels, "id")):
        table = pgdl.Audit.from_predictions(frame, models="?", validation=given, id=id).table()
        assert table.estimated_accuracy.round(9).to_dict() == EXPECTED
    truth = frame.assign(truth=TRUTH, split="test").sample(frac=1, random_state=0)
    for given in (truth[["truth"]], truth[["split", "truth"]].rename(columns={"truth": "label"})):
        table = pgdl.Audit.from_predictions(truth, models="?", validation=given).table()
        assert table.estimated_accuracy.round(9).to_dict() == EXPECTED
    for given in (list(TRUTH[:100]), labels.rename_axis(None)[::2]):
        with pytest.raises(pgdl.PgdlError, match="nothing says which of the 400 rows"):
            pgdl.Audit.from_predictions(frame, models="?", validation=given, id="id")


def test_a_model_that_is_named_must_be_there():
    for given in (FRAME, FRAME.to_dict("list")):
        with pytest.raises(pgdl.PgdlError, match="no column is named 'bb'"):
            pgdl.Audit.from_predictions(given, models=["a", "bb"])


def test_an_id_must_stand_for_one_example_in_every_file():
    frame = FRAME.assign(text=TEXTS)
    files = [frame[["text", "a"]], frame[["text", "b"]][::-1]]
    files = [file.assign(id=range(400)) for file in files]
    with pytest.raises(pgdl.PgdlError, match="differ in the 'text' of the id 0"):
        pgdl.Audit.from_predictions(files, id="id", examples="text")


def test_one_stray_answer_of_another_model_makes_no_class():
    frame = FRAME.copy()
    frame.loc[(frame.a == "spam") & (frame.index % 2 == 0), "a"] = "junk"
    frame.loc[0, "b"] = "junk"
    with pytest.raises(pgdl.PgdlError, match="a: 'junk'"):
        audited(frame, 30).table()


@pytest.mark.parametrize("names", [["a", "A"], ["01", "1"], [0.5, 1.5]])
def test_declared_classes_are_taken_as_they_are(names):
    renamed = dict(zip(NAMES, names, strict=True))
    truth = np.array(names)[Y]
    assert accuracies(FRAME.map(renamed.get), truth=truth, classes=names) == EXPECTED


def test_an_empty_cell_among_probabilities_is_a_missing_prediction():
    cells = [None] * 40 + [{"ham": 1.0 - y, "spam": 1.0 * y} for y in Y[40:]]
    assert accuracies(FRAME.assign(a=cells))["a"] == pytest.approx(0.9)


def test_a_sheet_is_checked_under_other_names_and_opens_with_nothing_shown(here):
    frame = FRAME.assign(text=TEXTS)
    options = {"models": "?", "sheet": "s.csv"}
    audited(frame, 40, examples="text", **options)
    assert set(pgdl.Audit.from_predictions(frame, **options).table().evidence) == {"40 labels"}
    sheet = pd.read_csv("s.csv")
    few = sheet.assign(label="", answer=sheet.label[:5])
    few.to_csv("s.csv", index=False)
    table = pgdl.Audit.from_predictions(frame, **options).table()
    assert "5 rows with no label have a class in the column 'answer'" in str(table.attrs)
    sheet = sheet.rename(columns={"text": "mail"})
    sheet[["label", "mail"]] = sheet[["label", "mail"]][::-1].to_numpy()
    sheet.to_csv("s.csv", index=False)
    with pytest.raises(pgdl.PgdlError, match="its mail is that of another row"):
        pgdl.Audit.from_predictions(frame, examples="text", **options)
