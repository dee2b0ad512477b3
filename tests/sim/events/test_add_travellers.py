"""`AddTravellers`, and repeated events that leave a consensus alone."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from learning import Naming
from sim import (
    AdaptTies,
    AddTravellers,
    ChangeChannel,
    Commit,
    InputError,
    Rewire,
    Scenario,
    Turnover,
    Who,
    fork,
    resume,
    run,
)
from topology import Blocks, Communities, Full, Ring, Travel

TRAVEL = Travel(stay=5, stays="fixed", itinerary=["0", "2", "1"])


def scenario(*events, games=2000, **topology):
    villages = Communities(**{"communities": 3, "agents": 12, "travellers": 0} | topology)
    learner = Naming(stop_at_consensus=False)
    return Scenario(topology=villages, learner=learner, events=events, games=games, test_games=50)


def games(scenario, out=None):
    return run(scenario, out, report=False).games().collect()


@pytest.mark.parametrize("travel", [None, TRAVEL])
@pytest.mark.parametrize("roles", [{}, {"agents": 0, "speakers": 2, "listeners": 2}])
def test_travellers_added_at_the_start_equal_those_of_the_topology(travel, roles):
    expected = games(scenario(travellers=2, travel=travel, **roles))
    for own, general in (travel, None), (None, travel):
        event = AddTravellers(at_time=0, count=2, travel=own)
        assert_frame_equal(games(scenario(event, travel=general, **roles)), expected)


@pytest.mark.parametrize("travel", [None, Travel(stay=3)])
def test_roads_open_at_a_fork_and_survive_a_resume(travel, tmp_path):
    games(scenario(games=500), tmp_path / "apart")
    for count in 0, 2:
        changes = {
            "games": 1200,
            "events": [AddTravellers(at_game="fork", count=count, travel=travel)],
        }
        fork(tmp_path / "apart", tmp_path / str(count), changes=changes, report=False)
        results = resume(tmp_path / str(count), games=4000, report=False)
        assert len(results.agents().filter(role="traveller")) == count
        assert results.games().collect()["distinct_words"][-1] == (1 if count else 3)
    straight = scenario(
        AddTravellers(at_game=500, name="add-travellers@fork", count=2, travel=travel), games=4000
    )
    assert_frame_equal(results.games().collect(), games(straight))


@pytest.mark.slow
def test_travellers_play_only_where_they_are_until_they_leave(tmp_path):
    event = AddTravellers(at_time=20, until_time=80, travel=TRAVEL)
    base = scenario(event).changed({"topology": Blocks(agents=12, communities=3, p_in=1, p_out=0)})
    results = run(base, tmp_path)
    own = results.games().collect().filter((pl.col("speaker") == 12) | (pl.col("listener") == 12))
    assert len(own) > 20
    for time, place in own.select("time", "place").rows():
        stop, since = divmod(time - 20, 6)
        assert 20 <= time < 80
        assert since <= 5
        assert int(place) == [0, 2, 1][int(stop) % 3]
    assert results.animate()


def test_travellers_need_communities():
    with pytest.raises(InputError, match="need communities"):
        games(scenario(AddTravellers(at_game=5)).changed({"topology": Full(agents=5)}))
    with pytest.raises(InputError, match="itinerary names 'x'"):
        games(scenario(AddTravellers(at_game=5, travel=Travel(itinerary=["x"]))))


@pytest.mark.parametrize("engine", ["auto", "messages"])
@pytest.mark.parametrize(
    ("event", "stops"),
    [
        (Rewire(every=50, count=1), True),
        (AdaptTies(every=50, preference=1), True),
        (ChangeChannel(at_time=1, every=5, loss=0.1), True),
        (Commit(every=50, who=Who(count=1), word="tea"), True),
        (Turnover(every=1000), False),
    ],
)
def test_only_repeats_that_can_end_a_consensus_keep_the_run_going(event, stops, engine):
    base = Scenario(
        topology=Ring(agents=8, neighbours=4),
        learner=Naming(),
        events=[event],
        games=2500,
        engine=engine,
    )
    played = games(base)
    endless = games(base.changed({"learner.stop_at_consensus": False}))
    assert_frame_equal(played, endless.head(len(played)))
    assert (len(played) < 2000) == stops
    if stops:
        assert (endless["total_words"][len(played) - 1 :] == 8).all()
