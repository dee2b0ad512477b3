"""Games happen when and between whom the contacts did."""

from datetime import datetime

import numpy as np
import polars as pl
import pytest

from learning import Naming
from sim import AddEdges, CutEdges, InputError, Newcomers, RemoveAgents, Rewire, Scenario, Who, run
from topology import Contacts

ROWS = [(20, "c", "a"), (10, "b", "a"), (20, "a", "b"), (20, "d", "d"), (30, "c", "d")]
TABLE = pl.DataFrame(ROWS, schema=["time", "source", "target"], orient="row")


def play(tmp_path, games, events=(), table=TABLE, directed=True, **settings):
    scenario = Scenario(
        topology=Contacts(contacts=table, directed=directed, **settings),
        learner=Naming(stop_at_consensus=False),
        games=games,
        test_games=0,
        events=events,
    )
    result = run(scenario, tmp_path / "run", report=False)
    labels, log = result.agents()["label"], result.games().collect()
    pairs = labels.gather(log["speaker"]) + labels.gather(log["listener"])
    return list(zip(log["time"], pairs, strict=True)), result.summary


def test_contacts_are_sorted_keep_their_order_at_one_time_and_loop(tmp_path):
    games, summary = play(tmp_path, 7)
    assert games == [
        (10, "ba"),
        (20, "ca"),
        (20, "ab"),
        (30, "cd"),
        (40, "ba"),
        (50, "ca"),
        (50, "ab"),
    ]
    notices = " ".join(summary["notices"])
    assert "with itself left out: 1" in notices
    assert "have been sorted" in notices


@pytest.mark.parametrize("directed", [True, False])
def test_without_a_loop_the_run_ends_with_the_contacts(tmp_path, directed):
    games, summary = play(tmp_path, 100, directed=directed, loop=False, from_zero=True)
    assert [time for time, _ in games] == [0, 10, 10, 20]
    assert summary["ended"] == "no-encounters"


def test_without_direction_either_may_speak(tmp_path):
    games, _ = play(tmp_path, 4000, directed=False)
    pairs = [pair for time, pair in games if time % 30 == 0]
    assert set(pairs) == {"cd", "dc"}
    assert pairs.count("cd") == pytest.approx(500, abs=60)


def test_contacts_of_cut_edges_and_absent_agents_are_skipped(tmp_path):
    events = [
        CutEdges(at_time=15, until_time=50, edges=[("c", "a")]),
        RemoveAgents(at_game=6, who=Who(labels=["b"])),
    ]
    games, _ = play(tmp_path, 8, events)
    assert games == [
        *[(10, "ba"), (20, "ab"), (30, "cd"), (40, "ba")],
        *[(50, "ca"), (50, "ab"), (60, "cd"), (80, "ca")],
    ]


def test_time_passes_while_every_edge_is_cut(tmp_path):
    games, _ = play(tmp_path, 3, [CutEdges(at_time=15, until_time=3025)])
    assert games == [(10, "ba"), (3030, "cd"), (3040, "ba")]


def test_dates_are_seconds(tmp_path):
    times = [datetime(2024, 1, 31, 9, 0, second) for second in (0, 20, 20, 20, 50)]
    games, _ = play(tmp_path, 4, table=TABLE.with_columns(time=pl.Series(times)), from_zero=True)
    assert [time for time, _ in games] == [0, 20, 20, 50]


@pytest.mark.parametrize(
    "event", [AddEdges(at_game=1, count=1), Rewire(at_game=1), Newcomers(at_game=1)]
)
def test_events_that_need_unrecorded_contacts_are_refused(tmp_path, event):
    with pytest.raises(InputError, match="does not apply to a contact sequence"):
        play(tmp_path, 10, [event])


@pytest.mark.parametrize(("time", "message"), [(-5.0, "from_zero"), (np.nan, "must be a number")])
def test_impossible_times_are_refused(time, message):
    with pytest.raises(ValueError, match=message):
        Contacts(contacts=TABLE.with_columns(time=time)).build(np.random.default_rng(0))
