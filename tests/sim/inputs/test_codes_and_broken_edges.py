"""Numbers that stand for missing values, and refusals that point to an edge."""

import numpy as np
import pytest

from sim import InputError, Scenario, Table, check


@pytest.mark.parametrize("code", ["1e9", "+99", "-999", "9.5"])
def test_a_code_is_missing_however_it_is_written(tmp_path, code):
    rows = [f"{code if row == 1 else row};{row * row}" for row in range(20)]
    (path := tmp_path / "t.csv").write_text("\n".join(["a;b", *rows]))
    world = Table(path=path, decimal=",", missing=[code])
    readings = world.load(np.random.default_rng(0)).readings["a"]
    assert readings.is_null().arg_true().to_list() == [1]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        (
            "g.graphml",
            '<graphml><graph><edge source="a" target="b"/><edge from="a"/></graph></graphml>',
            "edge number 2 lacks its source",
        ),
        (
            "g.gml",
            "graph [ node [ id 1 ] node [ id 2 ] ] edge [ source 1 target 2 ]",
            "closes the graph early",
        ),
    ],
)
def test_a_broken_edge_is_refused_with_its_cause(tmp_path, name, text, cause):
    (path := tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=cause):
        check(Scenario(topology={"kind": "file", "path": path}))
