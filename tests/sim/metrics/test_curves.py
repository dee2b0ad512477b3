import json
import shutil
from pathlib import Path
from statistics import fmean

import polars as pl
import pytest
from condensing import condense
from made_folders import games_of, make_run, random_games, write_agents, write_parts
from polars.testing import assert_frame_equal

from sim.analysis import Results
from sim.errors import InputError
from sim.metrics import log
from sim.metrics.curves import grid
from sim.metrics.scores import closing_scores, scores


def mean(values):
    values = list(values)
    return fmean(values) if values else None


def plainly(games, played, window, turns, members, left):
    """The metrics after `played` games, straight from their definitions."""
    rows = games.head(played).to_dicts()
    last = [r for r in rows[-window:] if {r["speaker"], r["listener"]} & set(members)]
    sizes = []
    for agent in members:
        said = [r["word"] for r in rows if r["speaker"] == agent]
        if len(said) >= turns and left.get(agent, played) >= played:
            sizes.append(len(set(said[-turns:]) - {None}))
    return {
        "success": mean(r["outcome"] == "success" for r in last if r["outcome"] != "lost"),
        "coherence": mean(r["coherent"] for r in last if r["coherent"] is not None),
        "lost": mean(r["outcome"] == "lost" for r in last),
        "inventory": mean(sizes),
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
    assert closing_scores(folder, window, turns) == pytest.approx(
        plainly(games, 203, window, turns, range(5), left)
    )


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
        "inventory": 1.5,
        "chance": 0.375,
    }
    assert scores(games, 5)["inventory"] is None
    assert set(scores(games.clear(), 3).values()) == {None}
    assert scores(games_of(topic=[None], size=[1]), 3)["chance"] is None


def test_undefined_metrics_are_null(tmp_path):
    lost = make_run(tmp_path / "lost", games_of(outcome=["lost"] * 2, coherent=[None] * 2))
    assert Results(lost).curves().row(0) == (2, 0.1, None, None, 1.0, None)
    empty = Results(make_run(tmp_path / "empty", games_of(0)))
    assert empty.curves().is_empty()
    assert set(empty.summary["train"].values()) == {None}


@pytest.mark.parametrize(("before", "ended"), [(100, 100), (100, 125), (75, 75), (0, 25), (25, 27)])
def test_an_extension_of_a_condensed_run_equals_the_unbroken_run(tmp_path, before, ended):
    left = {1: 40, 3: 160}
    games = random_games(2, 333, left=left)
    settings = {"window": 30, "turns": 9, "part": 25}
    whole = Results(make_run(tmp_path / "whole", games, left=left, **settings))
    gone = {agent: game for agent, game in left.items() if game < ended}
    folder = make_run(tmp_path / "short", games.head(ended), left=gone, **settings)
    short = Results(folder).curves()
    condense(folder, before)
    assert not list((folder / "games").iterdir())
    assert_frame_equal(Results(folder).curves(), short, check_exact=True)
    assert_frame_equal(pl.read_parquet(folder / "curves.parquet"), short, check_exact=True)
    assert closing_scores(folder, 30, 9) == Results(folder).summary["train"]

    # Extended twice, first by less than a window.
    write_parts(folder, games[before : ended + 3], 25)
    expected = plainly(games, ended + 3, 30, 9, range(5), gone)
    assert closing_scores(folder, 30, 9) == pytest.approx(expected)
    condense(folder, ended + 3)
    write_parts(folder, games[ended + 3 :], 25)
    write_agents(folder, 5, left=left)
    for _ in range(2):
        assert_frame_equal(Results(folder).curves(), whole.curves(), check_exact=True)
        assert closing_scores(folder, 30, 9) == whole.summary["train"]
        condense(folder, 333)


def test_condensing_can_be_killed_at_any_step(tmp_path, monkeypatch):
    games = random_games(3, 200)
    whole = Results(make_run(tmp_path / "whole", games, part=20))
    start = make_run(tmp_path / "start", games.head(100), part=20)
    condense(start, 100)
    write_parts(start, games[100:], 20)

    def die_after(steps, patch):
        allowed = iter(range(steps))
        for real in (Path.replace, Path.unlink):

            def act(path, *arguments, real=real):
                if next(allowed, None) is None:
                    raise KeyboardInterrupt
                return real(path, *arguments)

            patch.setattr(Path, real.__name__, act)

    for steps in range(7):  # Two files to put in place, and five parts to delete.
        folder = shutil.copytree(start, tmp_path / str(steps))
        with monkeypatch.context() as patch:
            die_after(steps, patch)
            with pytest.raises(KeyboardInterrupt):
                condense(folder, 160)
        for _ in range(2):
            assert_frame_equal(Results(folder).curves(), whole.curves(), check_exact=True)
            assert closing_scores(folder, 10, 4) == whole.summary["train"]
            condense(folder, 160)


def test_calls_that_need_the_log_say_so(tmp_path):
    folder = make_run(tmp_path / "r", random_games(1, 50))
    condense(folder, 50)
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
