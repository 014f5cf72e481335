import tracemalloc

import pytest

from pgdl.contract.cmi import level_of
from pgdl.contract.errors import PgdlError
from pgdl.support.tables import read_table


def column(tmp_path, text):
    path = tmp_path / "a.csv"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    table = read_table(path, ["test_gap"])
    return table.numbers(table.find("test_gap")).tolist()


@pytest.mark.parametrize(
    "text",
    [
        "a,test_gap\n1,0.5\n2,-1.25\n",
        "\ufeffa,test_gap\r\n1,0.5\r\n2,-1.25",
        "a;Test Gap\n1;0,5\n2;-1,250\n",
        "a\tTEST_GAP\n1\t.5\n2\t\N{MINUS SIGN}1.25\n",
        'My runs, by test_gap\n\n"a", "test_gap",,\n,,,\n1, 5e-1,,\n\n2, -1.25,,\n',
        "né,test_gap\n1,0.5\n2,-1.25\n".encode("cp1252"),
        "a\ttest_gap\r\n1\t0.5\r\n2\t-1.25\r\n".encode("utf-16"),
        'a,test_gap\r"two\rlines",0.5\r2,-1.25\r',
        "sep=;\n;a;test_gap\n0;1;50%\n;a;test_gap\n1;2;-125 %\n",
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(tmp_path, text):
    assert column(tmp_path, text) == [0.5, -1.25]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a;test_gap\n1;1,250\n", "line 2: 'test_gap' is '1,250': a fraction or thousands"),
        ("a;b;test_gap\n0,5;0.5;1.250\n", "a fraction or thousands"),
        ('a,test_gap\n"x\ny",1\n2,1_0\n', "line 4: 'test_gap' is '1_0'"),
        ("a,test_gap\n1,0,5\n", "line 2: column 3 has a value but no name"),
        ("a,test_gap\n1,2\n\n3,\n", "line 4: 'test_gap' is blank"),
        ("a,test_gap\n1,2%\n3,4\n", "% on some values only"),
        ("a,test_gap,Test_Gap\n1,2,3\n", "two columns"),
        ("a,test_gaps\n1,2\n", "Did you mean 'test_gaps'"),
        ('a,test_gap\n1,2\n"x,3\n4,5\n', "line 3: a quotation mark is never closed"),
        ("a,test_gap\n", "no rows"),
        ("", "empty"),
    ],
)
def test_an_ambiguous_file_names_the_cause(tmp_path, text, message):
    with pytest.raises(PgdlError, match=message):
        column(tmp_path, text)


@pytest.mark.parametrize("number", ["2,038.5", "2.038,5", "2\N{NO-BREAK SPACE}038,5", "2'038.5"])
def test_thousands_marks_that_cannot_be_mistaken(tmp_path, number):
    assert column(tmp_path, f"a;test_gap\n1;{number}\n") == [2038.5]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a;test_gap\n0,5;1.250\n", 1250),
        ("a;test_gap\n0,5;1,250\n", 1.25),
        ("a;test_gap\n0.5;1,250\n", 1250),
        ('a,test_gap\n"64,32",1.250\n', 1.25),
    ],
)
def test_an_ambiguous_column_follows_the_other_numeric_ones(tmp_path, text, expected):
    assert column(tmp_path, text) == [expected]


def test_a_setting_does_not_decide_the_number_style(tmp_path):
    (tmp_path / "a.csv").write_text("layers;gap\n64;1.250\n64,32;2.500\n64;3.750\n")
    table = read_table(tmp_path / "a.csv", ["gap"], settings=["layers"])
    assert table.numbers("gap").tolist() == [1.25, 2.5, 3.75]
    assert table.settings("layers") == ["64", "64,32", "64"]


@pytest.mark.parametrize(
    "cells", [("100,10", "100,100"), ("10²", "102"), ("lr_10µ.keras", "b"), ("1_10", "11_0")]
)
def test_levels_stay_apart_and_as_typed(tmp_path, cells):
    found = settings(tmp_path, *(f'"{cell}"' for cell in cells * 2))
    assert found == list(cells * 2)
    assert level_of(found[0]) != level_of(found[1])


def test_settings_with_decimal_commas_are_numbers(tmp_path):
    (tmp_path / "a.csv").write_text("rate;scale;gap\n0,1;1,5;0,25\n0,10;2,5;0,5\n")
    table = read_table(tmp_path / "a.csv", ["gap"], settings=["rate", "scale"])
    assert (table.settings("rate"), table.settings("scale")) == ([0.1, 0.1], [1.5, 2.5])


def settings(tmp_path, *cells):
    (tmp_path / "a.csv").write_text("\n".join(["level", *cells]))
    return read_table(tmp_path / "a.csv", ["level"], None).settings("level")


def test_a_slip_never_becomes_a_level_of_its_own(tmp_path):
    assert settings(tmp_path, "Adam", "\N{FULLWIDTH LATIN SMALL LETTER A}dam") == ["Adam", "Adam"]
    assert settings(tmp_path, "auto", "8", "auto") == ["auto", "8", "auto"]
    with pytest.raises(PgdlError, match="line 3: 'level' is '#DIV/0!', once, among numbers"):
        settings(tmp_path, "0.5", "#DIV/0!", "0.5")
    with pytest.raises(PgdlError, match="Spell both alike"):
        settings(tmp_path, "adam", "adam.")


def test_a_list_among_decimal_points_is_no_number(tmp_path):
    (tmp_path / "a.csv").write_text('a,b\n1.250,"64,32"\n2.125,"32,16"\n')
    assert not read_table(tmp_path / "a.csv", ["a"]).is_numeric("b")


def test_near_names_and_a_row_like_a_numbered_header_are_kept(tmp_path):
    (tmp_path / "a.csv").write_text("0,1\n0,1\n2,3\n")
    assert read_table(tmp_path / "a.csv", ["1"]).numbers("1").tolist() == [1, 3]
    (tmp_path / "a.csv").write_text("t_-1,t_1,y\n1,2,3\n")
    assert list(read_table(tmp_path / "a.csv", ["y"]).columns) == ["t_-1", "t_1", "y"]


def test_one_long_cell_does_not_multiply_the_memory(tmp_path):
    rows = "".join(f"text {number},1\n" for number in range(5000))
    (tmp_path / "a.csv").write_text(f'a,test_gap\n"{"a clause, " * 20_000}",1\n{rows}')
    tracemalloc.start()
    table = read_table(tmp_path / "a.csv", ["test_gap"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(table.lines) == 5001
    assert peak < 40 * (tmp_path / "a.csv").stat().st_size
