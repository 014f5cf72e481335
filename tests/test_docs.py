"""The manual's examples run, and its links and lists are true."""

import doctest
import inspect
import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from helpers import KIT

import pgdl
import pgdl_measures
from pgdl.cli import app
from pgdl.zoo.recipe import read_recipe
from pgdl_measures.entry import read_entry
from pgdl_measures.registry import MEASURES

PAGES = [KIT / "README.md", *sorted(KIT.glob("docs/*.md"))]
BUILT_IN = list(MEASURES)
WITHOUT_EXAMPLE = {
    name: getattr(pgdl.Audit, name) for name in ("ask", "tell", "examples", "report")
}
DOCUMENTED = {
    **{name: getattr(pgdl, name) for name in pgdl.__all__ if name != "PgdlError"},
    **{name: getattr(pgdl_measures, name) for name in ("Probe", "measure")},
    **{name: entry.function for name, entry in MEASURES.items()},
    "from_predictions": pgdl.Audit.from_predictions,
    **WITHOUT_EXAMPLE,
}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (KIT / "docs" / page).read_text(), re.S)


def example(name):
    return runpy.run_path(str(KIT / "examples" / f"{name}.py"), run_name="__main__")


def test_the_readmes_snippet_prints_what_it_shows_and_picks_the_best_model(here, capsys):
    _, snippet = blocks("../README.md", "python")
    names = {}
    exec(snippet, names)
    table = names["table"]
    truth = {type(m).__name__: m.score(names["pool"], names["unknown"]) for m in names["models"]}
    best = max(truth, key=truth.get)
    assert table.index[0] == best
    assert table.low[best] < truth[best] < table.high[best]
    shown = blocks("../README.md", "console")[1]
    assert capsys.readouterr().out.split()[:12] == shown.split()[:12]
    assert Path("estimates.png").exists()


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_example_scores_the_manuals_own_measure(capsys):
    (manuals,) = blocks("measures.md", "python")
    assert manuals == blocks("../README.md", "python")[0]
    assert manuals[manuals.index("@measure") :] in (KIT / "examples/own_measure.py").read_text()
    assert len(example("own_measure")["table"]) == 32
    printed = capsys.readouterr().out
    assert "dbi * noise_error(scale=1)" in printed
    assert re.search(r"winner +score +7\.38", printed)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.slow
def test_the_example_audits_cnns(here):
    names = example("audit_cnns")
    table, truth = names["table"], names["truth"]
    assert truth[table.index[0]] > max(truth.values()) - 0.02
    assert table.estimated_accuracy.to_dict() == pytest.approx(truth, abs=0.06)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.slow
def test_the_example_compares_text_models():
    names = example("text_models")
    table, unknown = names["table"], names["frame"].library[450:]
    for name in ("naive Bayes", "letter n-grams"):
        truth = names["models"][name].score(names["pool"], unknown)
        assert table.low[name] < truth < table.high[name]
    assert table.index[-1] == "keywords"


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_pytorch_example_runs():
    pytest.importorskip("torch", reason="needs PyTorch: pip install '.[torch]'")
    (example,), names = blocks("pytorch.md", "python"), {}
    exec(example, names)
    assert list(names["table"].index) == ["small", "wide"]
    assert names["table"].train_accuracy.min() > 0.9
    assert (names["table"][["winner", "challenger"]] >= 0).all(axis=None)


@pytest.mark.slow
def test_the_study_goes_from_a_pytorch_measure_to_a_table(here):
    pytest.importorskip("torch", reason="needs PyTorch: pip install '.[torch]'")
    example("torch_study")
    table = Path("out/study/table.tex").read_text()
    assert re.search(r"Natekar \\& Sharma & \$(\\mathbf{)?7\.4", table)
    assert "Jacobian rank &" in table
    assert "All three &" in table


def test_the_margin_signature_has_the_kits_own_margin_as_its_mean():
    task = pgdl.load_task(KIT / "sample_data/input_data/digits_dense")
    model = task.models[task.accuracies.train_accuracy.idxmax()]
    plugins = [KIT / "examples/margin_signature.py"]
    row = pgdl.evaluate(model, task.data, ["signature", "margin"], plugins=plugins).iloc[0]
    assert len(row.filter(like="signature.")) == 20
    assert np.exp(-row.filter(like="signature.first")).mean() == pytest.approx(-row.margin)


def test_the_example_files_are_valid(here):
    Path("a.toml").write_text(blocks("zoos.md", "toml")[0])
    Path("a.json").write_text(blocks("contract.md", "json")[0])
    assert len(read_recipe(Path("a.toml")).cells()) == 16
    assert read_entry(Path("a.json")).measure == "dbi(layer=-3) * mixup"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_every_command_and_measure_is_listed():
    reference = (KIT / "docs/reference.md").read_text()
    for command in app.registered_commands:
        assert f"`{command.callback.__name__}`" in reference
    measures = (KIT / "docs/measures.md").read_text()
    assert [name for name in BUILT_IN if f"`{name}`" not in measures] == []


def test_the_api_page_is_what_the_docstrings_say():
    written = runpy.run_path(str(KIT / "docs/write_api.py"))["page"]()
    assert (KIT / "docs/api.md").read_text() == written, "run python docs/write_api.py"


@pytest.mark.parametrize("name", DOCUMENTED)
def test_a_docstring_has_exactly_the_functions_parameters(name):
    function = DOCUMENTED[name]
    section = re.search(r"Parameters\n-+\n(.*?)(\n\n|$)", inspect.getdoc(function), re.S)
    lines = re.findall(r"^(\w[\w, ]*?)(?: :.*)?$", section[1] if section else "", re.M)
    parameters = inspect.signature(function).parameters.keys() - {"self", "probe"}
    assert sorted(name for line in lines for name in line.split(", ")) == sorted(parameters)


class NearlyEqual(doctest.OutputChecker):
    """Processors round differently, so a fraction may be off by a twentieth."""

    def check_output(self, wanted, got, flags):
        fraction = r"(-?\d+\.\d+(?:e[+-]\d+)?|\b\d{3}\b)"
        first, second = (re.split(fraction, text) for text in (wanted, got))
        numbers = [list(map(float, parts[1::2])) for parts in (first, second)]
        return first[::2] == second[::2] and numbers[1] == pytest.approx(numbers[0], rel=0.05)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", [name for name in DOCUMENTED if name not in WITHOUT_EXAMPLE])
def test_a_docstrings_example_prints_what_it_shows(name, monkeypatch):
    monkeypatch.chdir(KIT)
    docstring = inspect.getdoc(DOCUMENTED[name])
    test = doctest.DocTestParser().get_doctest(docstring, {"pgdl": pgdl}, name, None, 0)
    failed, tried = doctest.DocTestRunner(NearlyEqual()).run(test)
    assert tried
    assert not failed


def test_no_two_classes_share_a_name():
    sources = "\n".join(path.read_text() for path in (KIT / "src").rglob("*.py"))
    names = re.findall(r"^class (\w+)", sources, re.M)
    assert len(names) > 100
    assert [name for name in set(names) if names.count(name) > 1] == []
