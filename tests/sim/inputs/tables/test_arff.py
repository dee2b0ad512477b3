"""Weka's tables keep their declared names and kinds."""

import csv
import io
import zipfile

import numpy as np
import pytest
from scipy.io.arff import loadarff

from sim import InputError, Table

HEADER = """% Coffees
@relation coffees
@attribute 'mass g' NUMERIC
@attribute grade {1, 2, 3}
@attribute "roast"\t{mild,'dark, oily', 'l\\'été'}
@data
"""
ROWS = "1.5,1,mild\n% a remark\n\n?, 2, 'dark, oily' % another\n2e3,?,\"l'été\"\n4,2,mild\n"


def load(path):
    return Table(path=path).load(np.random.default_rng(0)).readings


def test_quotes_comments_gaps_and_numbered_categories(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("coffees.txt", HEADER + ROWS)
    assert load(tmp_path / "t.zip").to_dict(as_series=False) == {
        "mass g": [1.5, None, 2000, 4],
        "grade": ["1", "2", None, "2"],
        "roast": ["mild", "dark, oily", "l'été", "mild"],
    }


def test_only_a_bare_question_mark_is_a_gap(tmp_path):
    path = tmp_path / "t.arff"
    path.write_text(
        "@relation r\n@attribute at {NA,EU,null,'?'}\n@data\nNA\nEU\n?\nnull\n'?'\nEU\n"
    )
    assert load(path)["at"].to_list() == ["NA", "EU", None, "null", "?", "EU"]


def test_scipy_reads_the_same(tmp_path):
    values = np.random.default_rng(0).normal(size=30).tolist()
    rows = "".join(f"{value},{'ab'[value > 0]}\n" for value in values)
    text = f"@RELATION r\n@ATTRIBUTE x REAL\n@ATTRIBUTE y {{a,b}}\n@DATA\n{rows}"
    (tmp_path / "t.arff").write_text(text)
    limit = csv.field_size_limit()
    expected = [(x, y.decode()) for x, y in loadarff(io.StringIO(text))[0].tolist()]
    csv.field_size_limit(limit)  # SciPy lifts it for the whole process
    assert load(tmp_path / "t.arff").rows() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + ROWS + "5,4,mild\n", "line 13: '4' is not among the values"),
        (HEADER + ROWS + "5,1\n", "line 13: 2 cells for 3"),
        (HEADER + ROWS + "lots,1,mild\n", "line 13: 'lots'"),
        (HEADER + "{0 1.5, 2 mild}\n", "line 7 is a row of sparse ARFF"),
        ("@relation r\n@attribute bag relational\n@data\n", "line 2"),
        (HEADER.replace("@data", ""), "needs @attribute and @data"),
        (HEADER, "has no rows"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_refusal_names_the_cause(tmp_path, text, message):
    (tmp_path / "t.arff").write_text(text, "utf-8")
    with pytest.raises(InputError, match=message):
        load(tmp_path / "t.arff")
