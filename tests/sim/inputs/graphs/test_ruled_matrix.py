"""A line of dashes under a matrix's header is no row."""

import pytest

from learning import Naming
from sim import GraphFile, Scenario, check


@pytest.mark.parametrize("head", ["x,a,b,c\n--,--,--,--", ",a,b,c\n===,===,===,==="])
def test_it_gives_the_graph_of_the_plain_matrix(head, tmp_path):
    (path := tmp_path / "m.csv").write_text(f"{head}\na,0,1,1\nb,1,0,0\nc,1,0,0\n")
    notices = check(Scenario(learner=Naming(), topology=GraphFile(path=path)))
    assert notices == ("m.csv: 3 agents and 2 edges.",)
