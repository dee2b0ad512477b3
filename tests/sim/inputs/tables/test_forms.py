"""A table as people save it gives what the clean file gives."""

import gzip
import re
from unicodedata import normalize

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from polars.testing import assert_frame_equal

from sim import InputError, Table

EXPECTED = pl.DataFrame(
    {
        "café": ["mild", "dark roast", "mild", None, "dark roast", "crème", "mild", "crème"],
        "mass g": [1250.5, 980.25, None, 1400.0, 2210.75, 640.5, 1800.125, 15.5],
        "acid": [-0.5, 0.25, 1.5, 0.75, -1.25, None, 2.0, 1.234],
        "year": [2019.0, 2020, 2021, 2019, 2022, 2020, 2021, 2023],
    }
)
CLEAN = """café,mass g,acid,year
mild,1250.5,-0.5,2019
dark roast,980.25,0.25,2020
mild,,1.5,2021
,1400,0.75,2019
dark roast,2210.75,-1.25,2022
crème,640.5,,2020
mild,1800.125,2,2021
crème,15.5,1.234,2023
"""
HEADER, BODY = CLEAN.split("\n", 1)
ROWS = [line.split(",") for line in CLEAN.splitlines()]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def joined(separator=",", cell=lambda cell: cell, rows=ROWS):
    return "".join(separator.join(map(cell, row)) + "\n" for row in rows)


def quoted(cell):
    return f'"{cell}"'


def spaced(cell):
    return quoted(cell) if " " in cell else cell or "NA"


FORMS = {
    "clean": CLEAN,
    "semicolons": joined(";"),
    "tabs": joined("\t"),
    "bars": joined("|"),
    "spaces": joined("   ", spaced),
    "spaces and tabs": joined(" \t", spaced).replace(" \t", " ", 5),
    "decimal commas": EUROPEAN,
    "decimal commas and tabs": EUROPEAN.replace(";", "\t"),
    "decimal commas and spaces": joined(" ", lambda cell: spaced(cell).replace(".", ",")),
    "quoted decimal commas": joined(",", lambda cell: quoted(cell.replace(".", ","))),
    "grouped thousands": re.sub(r"(?<=,)([12])([248]\d\d(\.\d+)?)(?=,)", r'"\1,\2"', CLEAN),
    "thousands by points": re.sub(r"(?<=;)([12])([248]\d\d)", r"\1.\2", EUROPEAN),
    "thousands by spaces": re.sub(r"(?<=;)([12])([248]\d\d)", "\\1\u202f\\2", EUROPEAN),
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "blank rows": "\n" + CLEAN.replace("2019\n", "2019\n\n  \n,,,\n") + "\n\n",
    "title": "Coffees\n" + CLEAN,
    "title with a comma": "Coffees, as tasted\n" + CLEAN,
    "padded title": "Coffees,,,\n,,,\n" + CLEAN,
    "title above decimal commas": "Coffees, as tasted\nIn Ghent, 2024\n\n" + EUROPEAN,
    "title above spaces": "The coffees that we tasted this year\n" + joined(" ", spaced),
    "details of the export": "Author,Ana,,\nRows,8,,\n" + CLEAN,
    "declared separator": "sep=;\n" + joined(";"),
    "comments": '# tasted, "blind\n% twice\n' + CLEAN.replace("2022\n", "2022\n# a break\n"),
    "header in a comment": "# " + CLEAN,
    "markdown fence": f"```csv\n{CLEAN}```\n",
    "units row": f"{HEADER}\n,g,pH,AD\n{BODY}",
    "units in cells": joined(
        rows=[ROWS[0]] + [[a, b and f"{b} g", c and f"{c}%", d] for a, b, c, d in ROWS[1:]]
    ),
    "stray spaces": joined(" , ").replace("\n", " \n"),
    "no-break spaces": CLEAN.replace(" ", "\u00a0"),
    "quotes": joined(", ", quoted),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "NA": joined(cell=lambda cell: cell or "NA"),
    "question marks": joined(cell=lambda cell: cell or "?"),
    "spreadsheet errors": joined(cell=lambda cell: cell or "#N/A").replace("5,#N/A", "5,#DIV/0!"),
    "not finite": CLEAN.replace("mild,,", "mild,inf,").replace("5,,", "5,NaN,"),
    "typographic minus": CLEAN.replace("-", "−"),
    "decomposed accents": normalize("NFD", CLEAN),
    "index from pandas": f",{HEADER}\n"
    + joined(rows=[[str(n), *r] for n, r in enumerate(ROWS[1:])]),
    "row names from R": f"{HEADER}\n"
    + joined(rows=[[str(n), *r] for n, r in enumerate(ROWS[1:], 1)]),
    "total and note": CLEAN + "Total,8297.625,,\n\nSource: the lab\n",
}


def load(path, **settings):
    return Table(path=path, **settings).load(np.random.default_rng(0))


def saved(folder, content, name="table.csv"):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


@pytest.mark.parametrize("form", FORMS)
def test_a_saved_form_gives_the_clean_table(tmp_path, form):
    assert form == "clean" or FORMS[form] != CLEAN
    assert_frame_equal(load(saved(tmp_path, FORMS[form])).readings, EXPECTED, check_exact=True)


@pytest.mark.parametrize(
    "content", [BODY, "Coffees\n\n" + BODY, EUROPEAN.split("\n", 1)[1], "# tasted blind\n" + BODY]
)
def test_without_a_header_no_row_is_lost(tmp_path, content):
    entities = load(saved(tmp_path, content))
    assert entities.readings.rows() == EXPECTED.rows()
    assert entities.readings.columns == ["column_1", "column_2", "column_3", "column_4"]
    assert any("found no header" in notice for notice in entities.notices)


@pytest.mark.parametrize("name", ["t.csv.gz", "T.CSV.GZ", "t [1]*.txt.gz"])
def test_gzip(tmp_path, name):
    assert_frame_equal(
        load(saved(tmp_path, gzip.compress(CLEAN.encode()), name)).readings, EXPECTED
    )


@pytest.mark.parametrize("name", ["t.parquet", "T.PARQUET", "t [1]*.parquet"])
def test_parquet(tmp_path, name):
    EXPECTED.cast({"year": pl.Int16, "café": pl.Categorical}).write_parquet(tmp_path / name)
    assert_frame_equal(load(tmp_path / name).readings, EXPECTED)


def write_workbook(path, sheets):
    with xlsxwriter.Workbook(path) as book:
        for name, (top, left, rows) in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(top + number, left, row)
    return path


CELLS = [EXPECTED.columns, *EXPECTED.rows()]


@pytest.mark.parametrize(
    "sheets",
    [
        {"Data": (0, 0, CELLS)},
        {"Data": (3, 2, [["Coffees"], [], *CELLS])},
        {"Data": (0, 0, ROWS)},
        {"Notes": (0, 0, [["Tasted blind"]]), "Data": (0, 0, CELLS)},
    ],
)
def test_workbook(tmp_path, sheets):
    assert_frame_equal(load(write_workbook(tmp_path / "T.XLSX", sheets)).readings, EXPECTED)


def test_a_workbook_keeps_every_digit_and_its_row_numbers(tmp_path):
    values = [1.23456789012e-12, 0.1234567890123, 7.0]
    path = write_workbook(tmp_path / "t.xlsx", {"S": (0, 0, [["x"], *([v] for v in values)])})
    assert load(path).readings["x"].to_list() == values
    path = write_workbook(path, {"S": (4, 1, [["x"], [1], [2], ["oops"], [4], [5], [6]])})
    with pytest.raises(InputError, match=r"t\.xlsx, row 8: 'oops'"):
        load(path)


def test_two_sheets_with_tables_need_a_choice(tmp_path):
    path = write_workbook(tmp_path / "t.xlsx", {"Old": (0, 0, CELLS[:4]), "New": (0, 0, CELLS)})
    with pytest.raises(InputError, match=r"'Old', 'New'.*world\.sheet"):
        load(path)
    with pytest.raises(InputError, match="Did you mean 'New'"):
        load(path, sheet="new")
    assert_frame_equal(load(path, sheet="New").readings, EXPECTED)
    assert_frame_equal(load(path, sheet=2).readings, EXPECTED)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_a_setting(tmp_path, encoding):
    path = saved(tmp_path, CLEAN.encode(encoding))
    with pytest.raises(InputError, match=r"table\.csv, line 1.*world\.encoding"):
        load(path)
    assert_frame_equal(load(path, encoding=encoding).readings, EXPECTED)


@pytest.mark.parametrize(
    ("content", "message", "setting", "rows"),
    [
        ("a;b\n1,250;3\n2,500;4\n", r"line 2.*world\.decimal", {"decimal": ","}, [1.25, 2.5]),
        ("a;b\n1,250;3\n2,500;4\n", r"line 2.*world\.decimal", {"decimal": "."}, [1250, 2500]),
        ("a\n1,5\n2,5\n3,5\n", r"line 1.*world\.separator", {"separator": ";"}, [1.5, 2.5, 3.5]),
        (
            "a,b\n1,2\n\nlost,3\n4,5\n6,7\n",
            r"line 4: 'lost' in the column 'a'.*world\.missing",
            {"missing": ["lost"]},
            [1, None, 4, 6],
        ),
        (
            "a,b\n1,2\n2,3\n3+,3\n1,5\n",
            r"world\.categories",
            {"categories": "a"},
            [*"12", "3+", "1"],
        ),
        (
            "a,b\nred,1\n#f00,2\nred,3\n",
            r"line 3.*world\.comments",
            {"comments": False},
            ["red", "#f00", "red"],
        ),
        ("x,y\nx,p\nz,q\nz,p\n", r"line 1.*world\.header", {"header": True}, ["x", "z", "z"]),
        ("By,Ana\na,b\nx,1\ny,2\nx,3\n", r"line 2.*world\.skip", {"skip": 1}, ["x", "y", "x"]),
    ],
)
def test_what_is_ambiguous_names_the_line_and_the_setting(
    tmp_path, content, message, setting, rows
):
    path = saved(tmp_path, content)
    with pytest.raises(InputError, match=rf"table\.csv, (?s:.*){message}"):
        load(path)
    assert load(path, **setting).readings[:, 0].to_list() == rows


def test_a_stray_word_is_found_far_down_but_not_in_a_dropped_column(tmp_path):
    path = saved(tmp_path, "a,b\n" + "1,2\n3,4\n" * 60_000 + "5,oops\n")
    with pytest.raises(InputError, match="line 120002: 'oops'"):
        load(path)
    assert load(path, drop=["b"]).readings["a"].sum() == 240_005


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "t.csv", "has no rows"),
        ("a,b\n", "t.csv", "a header and no rows"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "t.csv", "line 3: 3 cells, where the header has 2"),
        ("a,b\n1,5,2\n2,5,3\n4,5,1\n", "t.csv", "line 2: 3 cells"),
        ("a b c\n1 2 3\n4 5\n6 7 8\n9 1 2\n", "t.txt", "line 3: 2 cells"),
        ('a,b\n1,2\n"3,4\n5,6\n', "t.csv", "line 3: a quote is opened and never closed"),
        (gzip.compress(CLEAN.encode())[:-20], "t.csv.gz", "cannot read"),
        (CLEAN, "t.xlsx", "as a workbook"),
        (CLEAN, "t.parquet", "as Parquet"),
        ("{}", "t.json", "is not a table"),
        (",".join(["1"] * 20_001), "t.csv", "limits are 20,000 columns"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_a_broken_file_is_refused(tmp_path, content, name, message):
    with pytest.raises(InputError, match=message):
        load(saved(tmp_path, content, name))


def test_too_much_text_is_refused_before_it_is_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr("sim.inputs.tables.files.MAX_BYTES", 1000)
    with pytest.raises(InputError, match="which is the limit"):
        load(saved(tmp_path, gzip.compress(b"1,2\n" * 251), "t.csv.gz"))


def test_every_line_that_is_left_out_is_reported(tmp_path):
    content = f"Coffees\n{CLEAN}# a remark\nmild,12\nTotal,1,2,3\n"
    notices = "\n".join(load(saved(tmp_path, content)).notices)
    assert "left out line 1 (titles" in notices
    assert "left out line 11 (comments)" in notices
    assert "line 12: fewer than 4 cells" in notices
    assert "left out line 13 (totals" in notices


@pytest.mark.parametrize(
    ("content", "columns", "rows"),
    [
        ("colour,shape\nred,cube\nblue,ball\nred,ball\n", ["colour", "shape"], 3),
        ("red,cube\nblue,ball\nred,ball\nblue,cube\n", ["column_1", "column_2"], 4),
        ("land,2019,2020,2021\nx,1,5,2\ny,7,3,9\nx,2,2,4\n", ["land", "2019", "2020", "2021"], 3),
        ("0,1,2\n0.5,1.5,2.5\n0.1,0.2,0.3\n", ["0", "1", "2"], 2),
        ("0,1,2\n2,0,1\n1,1,0\n", ["column_1", "column_2", "column_3"], 3),
        ("NA,NA\n1.5,2\n2.5,3\n4,1\n", ["column_1", "column_2"], 4),
        ("#,hp\n7,45\n9,60\n4,39\n", ["#", "hp"], 3),
        ("% fat,salt\n7,45\n9,60\n4,39\n", ["% fat", "salt"], 3),
        ("x,x,x_2\n1,2,3\n4,5,7\n", ["x", "x_3", "x_2"], 2),
        ("size\n1.5\n2\n7\n", ["size"], 3),
        ('a,b\n"two\nlines",1\n"x, y",2\n"x, y",3\n', ["a", "b"], 3),
        ("a,b,c\n1,2,\n3,4,\n5,7,\n", ["a", "b"], 3),
        ("a,b,c,d\nx,,,\ny,1,2,3\nx,4,5,6\ny,7,8,8\n", ["a", "b", "c", "d"], 4),
        ("x,,,\ny,1,2,3\nx,4,5,6\ny,7,8,8\n", [f"column_{n}" for n in (1, 2, 3, 4)], 4),
    ],
)
def test_the_header_is_told_from_the_data(tmp_path, content, columns, rows):
    readings = load(saved(tmp_path, content)).readings
    assert (readings.columns, readings.height) == (columns, rows)
