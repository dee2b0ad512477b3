import json
import shutil
from statistics import fmean

import numpy as np
import polars as pl
import pytest
from condensing import condense
from made_folders import closing_scores, games_of, make_run, random_games, scores

from sim.analysis import Results
from sim.errors import InputError
from sim.metrics import log
from sim.metrics.curves import grid


def mean(values):
    values = list(values)
    return fmean(values) if values else None


def plainly(games, played, window, turns, members, left):
    """The metrics after `played` games, straight from their definitions."""
    rows = games.head(played).to_dicts()
    last = [r for r in rows[-window:] if {r["speaker"], r["listener"]} & set(members)]
    sizes, present = [], [agent for agent in members if left.get(agent, played) >= played]
    for agent in present:
        said = [r["word"] for r in rows if r["speaker"] == agent]
        if len(said) >= turns:
            sizes.append(len(set(said[-turns:]) - {None}))
    return {
        "success": mean(r["outcome"] == "success" for r in last if r["outcome"] != "lost"),
        "coherence": mean(r["coherent"] for r in last if r["coherent"] is not None),
        "lost": mean(r["outcome"] == "lost" for r in last),
        "inventory": mean(sizes) if len(sizes) >= 0.9 * len(present) else None,
        "inventory_agents": len(sizes),
    }


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(log, "CHUNK", 30)
    monkeypatch.setattr("sim.metrics.curves.CHUNK", 30)


@pytest.mark.parametrize(
    ("window", "turns", "part"), [(1, 1, 17), (25, 4, 3), (60, 20, 1000), (999, 45, 64)]
)
def test_curves_and_closing_scores_follow_the_definitions(tmp_path, window, turns, part):
    left = {1: 120, 3: 141}
    games = random_games(window, 203, left=left)
    folder = make_run(tmp_path / "r", games, window=window, turns=turns, part=part, left=left)
    curves = Results(folder).curves(every=3)
    assert curves["game"].to_list() == [*range(3, 203, 3), 203]
    for point in curves.to_dicts():
        game = games.row(point["game"] - 1, named=True)
        expected = plainly(games, point["game"], window, turns, range(5), left)
        expected |= {
            "game": point["game"],
            "time": game["time"],
            "total_words": game["total_words"],
        }
        assert point == pytest.approx(expected)
    closing = closing_scores(folder, window, turns)
    assert closing == pytest.approx({name: expected[name] for name in closing})


def test_curves_by_agent_and_by_community(tmp_path):
    left = {4: 100}
    games = random_games(1, 150, left=left)
    communities = ["north", "north", "south", None, "south"]
    results = Results(make_run(tmp_path / "r", games, part=40, communities=communities, left=left))
    groups = {
        "agent": {f"a{i}": [i] for i in range(5)},
        "community": {"north": [0, 1], "south": [2, 4], None: [3]},
    }
    for by, members in groups.items():
        curves = results.curves("4 per agent", by)
        assert curves.height == 15 * len(members)
        for point in curves.to_dicts():
            expected = plainly(games, point["game"], 20, 4, members[point[by]], left)
            assert {name: point[name] for name in expected} == pytest.approx(expected)


def test_the_inventory_waits_for_nine_in_ten_speakers(tmp_path):
    """Two chatterboxes with one word each fill their windows long before 18 agents with three."""
    speakers = [0, 1] * 20 + [agent for agent in range(2, 20) for _ in range(4)]
    games = games_of(speaker=speakers, word=[0] * 40 + [1, 2, 3, 3] * 18)
    results = Results(make_run(tmp_path / "r", games, agents=20, turns=4))
    curves = results.curves(every=4)
    assert curves["inventory_agents"].to_list() == [0] + [2] * 9 + list(range(3, 21))
    assert curves.drop_nulls("inventory")["inventory"].to_list() == [50 / 18, 53 / 19, 56 / 20]
    assert results.summary["train"]["inventory"] == 56 / 20
    early = Results(make_run(tmp_path / "early", games.head(100), agents=20, turns=4))
    assert early.summary["train"]["inventory"] is None


def test_only_present_speakers_count_for_the_quorum(tmp_path):
    folder = make_run(tmp_path / "r", games_of(speaker=[0, 1] * 20), agents=4)
    pl.read_parquet(folder / "agents.parquet").with_columns(
        role=pl.Series(["both", "speaker", "listener", "both"]),
        joined_game=pl.Series([0, 0, 0, 15]),
        left_game=pl.Series([None, None, None, 35]),
    ).write_parquet(folder / "agents.parquet")
    assert Results(folder).curves()["inventory"].to_list() == [1, None, None, 1]


def lose(part):
    return lambda parts: parts[part].unlink()


def copy(name):
    return lambda parts: shutil.copy(parts[1], parts[1].with_name(name))


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lose(0), "lacks games 0 to 19: games/000000000000.parquet is missing"),
        (lose(1), "lacks games 20 to 39"),
        (lose(2), "lacks games 40 to 59"),
        (lambda parts: shutil.rmtree(parts[0].parent), "lacks all its games"),
        (copy("000000000020 (1).parquet"), "may be a duplicate"),
        (copy("000000000030.parquet"), "000000000030.parquet is a duplicate"),
        (copy("000000000040.parquet"), "000000000040.parquet is a duplicate"),
        (copy("000000000060.parquet"), "000000000060.parquet is a duplicate"),
        (lambda parts: parts[1].write_bytes(b""), "Cannot read .*000000000020.parquet"),
    ],
)
def test_a_damaged_log_is_named(tmp_path, harm, message):
    folder = make_run(tmp_path / "r", random_games(1, 60), part=20)
    harm(sorted(folder.glob("games/*")))
    for call in Results.curves, Results.games, Results.words, Results.report:
        with pytest.raises(InputError, match=message):
            call(Results(folder))


def test_curves_by_speaker_and_by_listener(tmp_path):
    games = games_of(speaker=[0, 0, 1], listener=[1, 1, 0], outcome=["success", *["no-word"] * 2])
    results = Results(make_run(tmp_path / "r", games, agents=2))
    assert results.curves(by="speaker")["success"].to_list() == [0.5, 0.0]
    assert results.curves(by="listener")["success"].to_list() == [0.0, 0.5]


def test_a_longer_run_has_every_regular_point_of_a_shorter_one():
    long = grid(100_000_000).tolist()
    assert long == sorted(set(long))
    assert len(long) < 6000
    for games in (1, 10, 1999, 2000, 2001, 54_321, 2_000_000, 2_000_001):
        assert grid(games).tolist() == [*(point for point in long if point < games), games]


def test_scores_of_an_evaluation():
    games = games_of(
        speaker=[0, 0, 0, 0, 1, 2, 2, 2],
        word=[1, 2, 3, 3, 9, None, 5, 5],
        size=[2, 2, 2, 2, 4, 4, 4, 4],
        outcome=["success"] * 5 + ["no-word", "misunderstood", "unknown-word"],
        coherent=[True, True, True, False, None, False, False, None],
    )
    assert scores(games, 3) == {
        "success": 5 / 8,
        "coherence": 0.5,
        "inventory": None,
        "chance": 0.375,
    }
    assert scores(games.filter(pl.col("speaker") != 1), 3)["inventory"] == 1.5
    assert scores(games, 1)["inventory"] == 1
    assert scores(games, 1, speakers=np.ones(4, bool))["inventory"] is None
    assert set(scores(games.clear(), 3).values()) == {None}
    assert scores(games_of(world=[None], topic=[None], size=[1]), 3)["chance"] is None


def test_undefined_metrics_are_null(tmp_path):
    lost = make_run(tmp_path / "lost", games_of(outcome=["lost"] * 2, coherent=[None] * 2))
    assert Results(lost).curves().row(0) == (2, 0.1, None, None, 1.0, None, 0)
    empty = Results(make_run(tmp_path / "empty", games_of(0)))
    assert empty.curves().is_empty()
    assert set(empty.summary["train"].values()) == {None}


def test_calls_that_need_the_log_say_so(tmp_path):
    folder = make_run(tmp_path / "r", random_games(1, 50))
    condense(folder)
    results = Results(folder)
    for call in (
        results.games,
        results.words,
        results.word_shares,
        lambda: results.curves(20),
        lambda: results.curves(by="agent"),
        lambda: results.curves(every=5),
        lambda: results.curves(inventory_window=2),
    ):
        with pytest.raises(InputError, match="keep_log = true"):
            call()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"window": 0}, "window is 0"),
        ({"window": "lots"}, "per agent"),
        ({"every": -1}, "every is -1"),
        ({"by": "agents"}, "Did you mean 'agent'"),
        ({"by": "community"}, "no communities"),
    ],
)
def test_bad_arguments_are_named(tmp_path, arguments, message):
    with pytest.raises(InputError, match=message):
        Results(make_run(tmp_path / "r", games_of(5))).curves(**arguments)


def test_other_folders_and_newer_formats_are_refused(tmp_path):
    with pytest.raises(InputError, match="neither a run nor a sweep"):
        Results(tmp_path)
    (tmp_path / "scenario.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(InputError, match="Upgrade"):
        Results(tmp_path)
