"""Late measurements of a condition whose seeds have all stopped at consensus."""

import polars as pl

from learning import Naming
from sim import Intelligibility, Scenario, Split, sweep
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
