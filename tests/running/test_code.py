"""A value belongs to exactly the code that its key was made from."""

import os
import py_compile
import subprocess
import sys
import zipfile
from pathlib import Path

import pandas as pd
import pytest
from helpers import SIGN_NET, SIGNED, dense_net, pgdl, python, read, wait_for, write_entry

import pgdl as kit
from pgdl.contract.weights import write_weights
from pgdl.support.archives import members_of, write_zip
from pgdl.support.kit import MEASURES_PACKAGE

pytestmark = pytest.mark.slow


def write_plugin(body, header="", name="mine.py"):
    Path(name).write_text(
        f"import os, pathlib, warnings\nfrom pgdl_measures import measure\n{header}\n"
        f"@measure\ndef mine(probe):\n    n = float(probe.weights()[0].flat[1])\n    {body}\n"
    )
    return "--plugin", name, "--measure", "mine"


def values(root, *arguments, workers=0):
    run = pgdl("score", root, *arguments, "--workers", workers)
    assert run.code == 0, run.text
    return list(read(Path("out/tiny.predict")).values())


def test_a_second_run_into_one_folder_is_refused_and_harms_nothing(root, here):
    wait = "open(HERE + '/began', 'w')\nwhile not os.path.exists(HERE + '/go'): time.sleep(0.05)"
    entry = write_entry(here / "entry", f"{wait}\nreturn n", f"HERE = {str(here)!r}")
    command = [sys.executable, "-m", "pgdl", "score", root, "--submission", entry, "--workers", "0"]
    with subprocess.Popen(command) as first:
        try:
            wait_for((here / "began").exists)
            second = pgdl("score", root, "--measure", "vc_dimension")
        finally:
            (here / "go").touch()
    assert second.code == 1
    assert "another run is writing there" in second.text
    assert first.returncode == 0
    assert list(read(here / "out/tiny.predict").values()) == list(range(8))


def test_a_plugin_that_is_saved_during_a_comparison_is_not_mixed_in(root, here):
    write_plugin("return -n", name="later.py")
    save = f"__import__('shutil').copy({str(here / 'later.py')!r}, {str(here / 'mine.py')!r})"
    arguments = write_plugin(f"{save}; return n")
    for sign in (1, -1):
        assert pgdl("compare", root, *arguments, "--workers", 0, "--out", "out").code == 0
        assert pd.read_csv("out/values.csv").mine.tolist() == [sign * n for n in range(1, 9)]


def test_workers_import_the_runs_own_copy_of_the_kit(root, here):
    entry = write_entry(
        here / "entry",
        "return n * ('.pgdl-code' in pgdl_measures.__file__)",
        "import pgdl_measures",
    )
    assert values(root, "--submission", entry, workers=1) == list(range(8))


def test_weights_that_change_during_a_run_leave_nothing_under_their_old_hash(
    root, here, monkeypatch
):
    weights = root / "input_data/tiny/model_1/weights.hdf5"
    before = weights.read_bytes()
    write_weights(here / "other", dense_net([[-9, 9], [0, 0]], [0, 0]))
    monkeypatch.setenv("WEIGHTS", str(weights))  # not in the source, where it would be hashed
    arguments = write_plugin(
        "os.path.exists('other') and os.replace('other', os.environ['WEIGHTS']); return n"
    )
    assert values(root, *arguments)[1] == 9
    weights.write_bytes(before)
    assert values(root, *arguments)[1] == 2


@pytest.mark.parametrize(
    "place", ["beside", "package", "on the path", "data", "subfolder", "pattern"]
)
def test_an_edit_to_what_a_plugin_needs_is_seen(root, here, monkeypatch, place):
    file, header = {
        "beside": ("helper.py", "from helper import A"),
        "package": ("tools/inner.py", "from tools.inner import A"),
        "on the path": ("lib/faraway.py", "from faraway import A"),
        "data": ("a.txt", "exec(pathlib.Path(__file__).with_name('a.txt').read_text())"),
        "subfolder": (
            "k/a.txt",
            "exec((pathlib.Path(__file__).parent / 'k' / 'a.txt').read_text())",
        ),
        "pattern": ("a.txt", "exec(next(pathlib.Path(__file__).parent.glob('*.txt')).read_text())"),
    }[place]
    Path(file).parent.mkdir(exist_ok=True)
    monkeypatch.syspath_prepend(here / "lib")
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    arguments = write_plugin("return A * n", header)
    for factor in (2, 3):
        Path(file).write_text(f"A = {factor}")
        os.utime(file, (0, 0))  # as after two saves within a second
        assert values(root, *arguments)[0] == factor
        table = kit.evaluate(dense_net(*SIGN_NET), SIGNED, "mine", plugins=["mine.py"])
        assert table.mine.item() == factor


def test_an_edit_to_a_file_that_a_plugin_reads_from_elsewhere_is_seen(root, here):
    arguments = write_plugin(f"return float(open({str(here / 'k.txt')!r}).read())")
    for number in (2, 7):
        Path("k.txt").write_text(str(number))
        assert values(root, *arguments)[0] == number


@pytest.mark.parametrize(
    "body",
    [
        "return sum(float(file.read_text()) for file in pathlib.Path('re' + 'fs').iterdir())",
        "file = pathlib.Path('re' + 'fs', str(7))\n    return 7 if file.exists() else 0",
    ],
)
def test_a_file_that_appears_where_a_plugin_looked_is_seen(root, here, body):
    Path("refs").mkdir()
    arguments = write_plugin(body)
    assert values(root, *arguments)[0] == 0
    Path("refs/7").write_text("7")
    assert values(root, *arguments)[0] == 7


def test_temporary_files_do_not_keep_a_value_out_of_the_cache(root, here):
    lines = [
        "open('calls', 'a').write('x')",
        "with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile():",
        "    pathlib.Path(folder, 'file').write_text('1')",
        "    return len(os.listdir(folder))",
    ]
    arguments = write_plugin("\n    ".join(lines), "import tempfile")
    assert values(root, *arguments) == values(root, *arguments) == [1] * 8
    assert Path("calls").read_text() == "x" * 8


def test_an_edit_to_a_compiled_helper_that_a_measure_finds_by_itself_is_seen(root, here):
    Path("lib").mkdir()
    body = "sys.path.append('l' + 'ib')\n    return __import__('late_helper').K"
    arguments = write_plugin(body, "import sys")
    Path("lib/late_helper.py").write_text("K = 2")
    py_compile.compile("lib/late_helper.py")
    assert values(root, *arguments, workers=1)[0] == 2
    Path("lib/late_helper.py").write_text("K = 77")
    assert values(root, *arguments, workers=1)[0] == 77


def test_a_file_that_an_entry_opens_in_another_python_counts_too(root, here):
    write_entry(here / "entry", "return float(open(os.path.join('con' + 'f', 'k')).read())")
    Path("conf").mkdir()
    other = os.environ.get("PGDL_OLD_PYTHON", sys.executable)
    for number in (2, 7):
        Path("conf/k").write_text(str(number))
        assert values(root, "--submission", "entry", "--python", other)[0] == number


def test_a_plugins_companion_file_goes_with_it_and_a_full_path_is_not_packed(root, here):
    Path("mine.txt").write_text("7")
    header = "FILE = pathlib.Path(__file__).with_suffix('.txt')"
    arguments = write_plugin("return float(FILE.read_text()) if FILE.exists() else 1", header)
    assert values(root, *arguments)[0] == 7
    run = pgdl("pack", *write_plugin(f"return float(open({str(here / 'mine.txt')!r}).read())"))
    assert (run.code, "which the platform lacks" in run.text) == (1, True)


def test_a_plugins_helpers_travel_in_the_zip(here):
    Path("helper.py").write_text("from deeper import A")
    Path("deeper.py").write_text("A = 7")
    Path("unrelated.py").write_text("")
    assert "it gives 7 for" in pgdl("pack", *write_plugin("return A", "from helper import A")).text
    assert "unrelated.py" not in zipfile.ZipFile("dist/submission.zip").namelist()


def test_unzipping_a_new_version_over_the_old_runs_the_new(here):
    for version in "12":
        write_zip(here / "a.zip", {"helper.py": f"print({version})".encode()})
        with zipfile.ZipFile("a.zip") as archive:  # with its date, as unzip restores it
            date = pd.Timestamp(*archive.getinfo("helper.py").date_time).timestamp()
            os.utime(archive.extract("helper.py"), (date, date))
        environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}
        assert python("-c", "import helper", env=environment).stdout.strip() == version


def test_a_zip_runs_the_measures_that_it_carries(root, here):
    write_entry(here / "entry", "return n + MARK", "from pgdl_measures import MARK")
    changed = (MEASURES_PACKAGE / "__init__.py").read_bytes() + b"MARK = 10\n"
    members = members_of(here / "entry") | members_of(MEASURES_PACKAGE, "pgdl_measures/")
    write_zip(here / "a.zip", {**members, "pgdl_measures/__init__.py": changed})
    assert values(root, "--submission", "a.zip") == list(range(10, 18))


def test_of_two_plugins_with_one_measure_the_named_one_runs(here):
    for name, number in (("a.py", 1), ("b.py", 2)):
        write_plugin(f"return {number}", name=name)
    model = dense_net(*SIGN_NET)
    found = [kit.evaluate(model, SIGNED, "mine", plugins=[f"{n}.py"]).mine.item() for n in "aba"]
    assert found == [1, 2, 1]


@pytest.mark.parametrize("flag", [("--seed", 1), ("--plugin", "mine.py")])
def test_a_flag_never_puts_the_kits_entry_in_the_place_of_ones_own(root, here, flag):
    write_entry(here)
    write_plugin("return n")
    for command in (("score", root), ("pack",)):
        run = pgdl(*command, *flag)
        assert run.code == 1
        assert "is an entry of your own" in run.text


def test_evaluate_runs_a_plugin_only_if_it_is_named(here):
    Path("config.json").write_text('{"measure": "winner", "plugins": ["theirs.py"]}')
    Path("theirs.py").write_text(
        "from pgdl_measures import measure\nopen('ran', 'w')\n@measure\ndef theirs(probe): return 5"
    )
    kit.evaluate(dense_net(*SIGN_NET), SIGNED, "margin(layer=input)")
    with pytest.raises(ValueError, match="unknown measure 'theirs'"):
        kit.evaluate(dense_net(*SIGN_NET), SIGNED, "theirs")
    assert not Path("ran").exists()
    found = kit.evaluate(dense_net(*SIGN_NET), SIGNED, "theirs", plugins=["theirs.py"])
    assert found.theirs.item() == 5


def test_a_plugins_warnings_are_shown(root, here):
    arguments = write_plugin("warnings.warn('too few samples'); return n")
    for _ in ("computed", "cached"):
        assert (
            "warning: tiny: too few samples" in pgdl("score", root, *arguments, "--workers", 0).text
        )
    with pytest.warns(UserWarning, match="too few samples"):
        table = kit.evaluate(dense_net(*SIGN_NET), SIGNED, "mine", plugins=["mine.py"])
    assert table.note.item() == "too few samples"
