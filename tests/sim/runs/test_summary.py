"""An engine is played to its summary without any folder."""

import json

from learning import Naming
from sim import CutEdges, Scenario
from sim.metrics.log import HeldLog
from sim.runs.ending import conclude
from sim.runs.stored_origin import StoredOrigin
from sim.runs.stored_run import at_start
from sim.state.plan import EvaluationMode
from topology import Ring


def test_it_equals_that_of_a_stored_run(play, tmp_path, monkeypatch):
    events = [CutEdges(at_game=100, count=3)]
    scenario = Scenario(
        learner=Naming(), topology=Ring(agents=30), events=events, games=400, test_games=50
    )
    stored = json.loads((play(scenario).folder / "summary.json").read_text())
    (empty := tmp_path / "empty").mkdir()
    monkeypatch.chdir(empty)
    engine, origin, *_ = at_start(scenario, StoredOrigin(scenario.seed))
    engine.sim.evaluate_as(EvaluationMode(played=True))
    ended = engine.encounters.play(lambda: False)
    engine.encounters.close()
    log = HeldLog(engine.log.between(0, engine.sim.game), engine.sim.learner.gauges)
    assert conclude(engine, ended, log, origin.statistics) == stored
    assert not any(empty.iterdir())
