import pytest

from scenarios.reproductions import Options, conventions
from sim import InputError


@pytest.mark.slow
def test_the_peoples_figures_are_the_known_ones(data, tmp_path, monkeypatch):
    monkeypatch.setattr(conventions, "MEMORIES", [12])
    tables = conventions.reproduce(tmp_path, Options(seeds=2, jobs=1)).tables
    groups = tables["Local and mixed groups"].sort("kind", "group")
    assert groups["kind"].to_list() == ["local"] * 6 + ["mixed"] * 5
    local, mixed = [0.232, 0.287, 0.361, 0.274, 0.471, 0.268], [0.987, 0.911, 0.924, 0.943, 0.994]
    assert groups["people"].to_list() == pytest.approx(local + mixed, abs=0.0005)

    tipping = tables["The tipping point"]
    changed = tipping.filter(tipping["people"] >= 0.5)["group"].str.strip_prefix("CBBB2018-")
    assert set(changed) == {"1191", "151", "158", "160", "168"}
    assert tipping["tipped"][[0, -1]].to_list() == [0, 1]
    verdicts = dict(tables["Claims"].select("claim", "verdict").rows())
    claim = "In mixed groups one name has a majority, for people and rule"
    assert verdicts[claim] == "does not hold"


@pytest.mark.parametrize("options", [Options(games=100), Options(only=("flipping",))])
def test_options_that_do_not_apply_are_refused(tmp_path, options):
    with pytest.raises(InputError, match=r"`games=`|`only=`"):
        conventions.reproduce(tmp_path, options)
