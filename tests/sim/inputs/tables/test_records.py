"""Edge lists, label files and contact lists."""

import gzip

import polars as pl
import pytest

from sim import InputError
from sim.inputs.tables import File, Layout, read_records

WORDS = ("source", "target", "weight", "from", "to", "node")
EDGES = [("Zoë", "Jan Smit"), ("Jan Smit", "007"), ("007", "NA"), ("NA", "Zoë")]
CLEAN = "".join(f"{one},{other}\n" for one, other in EDGES)
SPACED = CLEAN.replace("Jan Smit", '"Jan Smit"').replace(",", " ")


def records_of(path, words=(), **layout):
    return read_records(File(path, Layout(**layout), "topology"), words)


def read(folder, content, name="edges.txt", **layout):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return records_of(folder / name, WORDS, **layout)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        SPACED,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " ; "),
        "\ufeff" + CLEAN.replace("\n", "\r\n\r\n"),
        CLEAN.replace("ë", "e\u0308", 1),
        "Source,Target\n" + CLEAN,
        "Friends\n\nfrom,to\n" + CLEAN,
        "Who knows whom in class\n" + SPACED,
        "# Nodes: 4\n# FromNode\tToNode\n" + CLEAN.replace(",", "\t"),
        "% sym unweighted\n% 4 4\n" + SPACED + "# the end\n",
    ],
)
def test_a_saved_form_gives_the_same_names(tmp_path, content):
    assert read(tmp_path, content).cells.rows() == EDGES


def test_other_containers(tmp_path):
    assert read(tmp_path, gzip.compress(CLEAN.encode()), "e.GZ").cells.rows() == EDGES
    frame = pl.DataFrame({"source": [1, 2], "target": [2.0, 3.0]})
    frame.write_parquet(tmp_path / "e.parquet")
    frame.write_excel(tmp_path / "e.xlsx")
    for name in ("e.parquet", "e.xlsx"):
        assert records_of(tmp_path / name).cells.rows() == [("1", "2"), ("2", "3")]


def test_rows_keep_their_lines_and_may_lack_a_weight(tmp_path):
    records = read(tmp_path, "a;b\n\n# remark\nb;c;1,5\nc;a;2\n")
    assert records.lines.tolist() == [1, 4, 5]
    assert records.numbers("column_3").to_list() == [None, 1.5, 2.0]
    with pytest.raises(InputError, match=r"edges\.txt, line 1: 'column_3' is empty"):
        records.required("column_3")


def test_a_stray_weight_names_its_line(tmp_path):
    records = read(tmp_path, "source,target,weight\na,b,1\nb,c,2\nc,a,heavy\na,d,3\nd,b,1\n")
    with pytest.raises(InputError, match=r"line 4: 'heavy'.*topology\.missing"):
        records.numbers("weight")


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("ego,alter\n1,2\n2,3\n", 2),
        ("hub,1\n1,2\n2,3\n3,hub\n4,5\n", 5),
        ("node1,node2\nnode2,node3\n", 2),
        ("a b\n", 1),
        ("1,5 2\n2,5 3\n", 2),
    ],
)
def test_no_edge_is_taken_for_a_header(tmp_path, content, rows):
    assert read(tmp_path, content).cells.height == rows


def test_a_first_row_that_could_be_either_is_refused(tmp_path):
    content = "Ann,Bo\nCy,Di\nDi,Ed\n"
    with pytest.raises(InputError, match=r"line 1.*topology\.header"):
        read(tmp_path, content)
    assert read(tmp_path, content, header=False).cells.height == 3
    assert read(tmp_path, content, header=True).cells.columns == ["Ann", "Bo"]


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("email-Eu-core.txt", (25_571, 2)),
        ("email-Eu-core-department-labels.txt", (1_005, 2)),
        ("soc-sign-bitcoinalpha.csv", (24_186, 4)),
        ("workplace_InVS15_tij.dat.gz", (78_249, 3)),
    ],
)
def test_published_lists(data, name, shape):
    assert records_of(data / "networks" / name).cells.shape == shape
