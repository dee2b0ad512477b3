"""Late measurements of a condition whose seeds have all stopped at consensus."""

import polars as pl
import pytest

from learning import Naming
from sim import Intelligibility, Scenario, Split, Stop, When, sweep
from topology import Full


def test_a_condition_that_agreed_stays_beside_one_that_did_not(tmp_path):
    measured = Intelligibility(every=5_000)
    together = Scenario(
        learner=Naming(),
        topology=Full(agents=16),
        events=[measured],
        games=20_001,
        test_games=0,
    )
    conditions = {"together": {}, "apart": {"events": [Split(at_game=0, parts=2), measured]}}
    study = sweep(together, tmp_path / "s", conditions=conditions, seeds=2, jobs=1, report=False)
    assert set(study.where(condition="together").table()["ended"]) == {"settled"}
    last = study.dialects().filter(game=20_000)
    found = last.group_by("condition", "seed").agg(last_dialects=pl.col("dialect").n_unique())
    assert sorted(found.select("condition", "last_dialects").rows()) == [
        *[("apart", 2)] * 2,
        *[("together", 1)] * 2,
    ]


@pytest.mark.parametrize(
    ("moment", "length"),
    [
        ({"at_time": 100.0, "every": 100.0}, {"games": 5_000}),
        ({"at_time": 100.0, "every": 100.0}, {"games": None, "duration": 350.0}),
        ({"when": When(metric="success", above=0.9, window=500), "every": 2_000}, {"games": 5_000}),
    ],
)
def test_it_stays_when_measured_by_time_or_by_trigger(tmp_path, moment, length):
    measured = Intelligibility(**moment)
    together = Scenario(
        learner=Naming(), topology=Full(agents=16), events=[measured], test_games=0, **length
    )
    conditions = {"together": {}, "apart": {"events": [Split(at_game=0, parts=2), measured]}}
    study = sweep(together, tmp_path / "s", conditions=conditions, seeds=2, jobs=1, report=False)
    agreed = study.where(condition="together").table()
    assert (agreed["games"] < 2_000).all()
    last = study.dialect_agreement().group_by("condition", "seed", maintain_order=True).last()
    means = study.means("dialects", frame=last)
    assert means.select("condition", "runs", "mean").rows() == [("together", 2, 1), ("apart", 2, 2)]
    assert (last["game"] > 2_000).all()
    assert "at_time" not in moment or set(last["time"]) == {300.0}


def brief(sim):
    yield sim.env.timeout(1)


def test_it_stays_with_a_process_or_a_stopping_rule_unless_that_ended_it(tmp_path):
    measured = Intelligibility(every=50)
    together = Scenario(
        learner=Naming(), topology=Full(agents=16), events=[measured], games=1_001, test_games=0
    )
    conditions = {
        "process": {"processes": [brief]},
        "rule unmet": {"stop": Stop(metric="lost", above=0.5, window=50)},
        "rule met": {"stop": Stop(metric="success", above=0.2, window=60)},
        "apart": {"events": [Split(at_game=0, parts=2), measured]},
    }
    study = sweep(together, tmp_path / "s", conditions=conditions, seeds=1, jobs=1, report=False)
    runs = study.table()
    assert runs["ended"].to_list() == ["settled", "settled", "stop", "length"]
    assert runs["consensus_game"].is_null().to_list() == [False, False, True, True]
    last = study.dialect_agreement().group_by("condition", maintain_order=True).last()
    assert last["game"].to_list() == [1_000, 1_000, runs["games"][2] // 50 * 50, 1_000]
    assert last["dialects"].gather([0, 1, 3]).to_list() == [1, 1, 2]
