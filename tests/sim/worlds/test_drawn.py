from typing import ClassVar

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from pydantic import ValidationError

from learning import GAP, Grounded, Learner, Neural
from sim import (
    Channel,
    Drawn,
    Evaluate,
    InputError,
    Line,
    Scenario,
    SensorFailure,
    Sensors,
    SwitchWorld,
    Table,
    check,
    explain,
    resume,
    run,
)
from sim.randomness import Streams


def points(random, count, low=0.0, high=1.0):
    return random.uniform(low, high, (count, 3, 2))


def ragged(random, count):
    scenes = random.uniform(100, 200, (count, 4, 2))
    scenes[random.random(count) < 0.5, 1] = np.nan
    scenes[:, 0, 1] = np.nan
    return scenes


POINTS = Drawn(function=points, sensors=["x", "y"])
TABLE = Table(frame=pl.DataFrame(np.random.default_rng(0).random((200, 2)) * 10, ["y", "z"]))


class Watcher(Learner):
    seen: ClassVar[dict] = {}

    def start(self, setup):
        self.seen.clear()
        return {}

    def speak(self, state, turn):
        if turn.speaking:
            self.seen[turn.learning, turn.game] = turn.percepts.copy()
        return 0

    def interpret(self, state, turn, word):
        return 0

    def align(self, state, turn, word, outcome):
        pass


def watch(folder, **settings):
    scenario = Scenario(**{"learner": Watcher(), "games": 300, "test_games": 0} | settings)
    return run(scenario, folder, report=False), dict(Watcher.seen), scenario


def test_agents_see_new_scenes_in_the_functions_own_units(tmp_path):
    world = Drawn(function=points, sensors=["x", "y"], parameters={"low": -50, "high": 900})
    results, seen, _ = watch(tmp_path / "a", world=world, test_games=100, seed=3)
    drawn = points(Streams(3).generator("drawn", 0), 4096, -50, 900).astype(np.float32)
    assert np.array_equal([seen[True, game] for game in range(300)], drawn[:300])
    assert len({scene.tobytes() for scene in seen.values()}) == 400
    assert results.summary["test"]["chance"] == pytest.approx(1 / 3)


def test_a_scene_is_the_same_however_it_is_asked_for():
    fresh, streams = POINTS.load(np.random.default_rng(0)).scenes["train"], Streams(1)
    whole = fresh.of_games(streams, 0, 13_000)
    for first, count in (12_000, 5), (4090, 10), (4095, 1), (4096, 4096), (7, 9000):
        fresh.of_games(streams.within("test"), first, count)
        assert np.array_equal(fresh.of_games(streams, first, count), whole[first : first + count])


def test_nan_is_a_gap_or_an_absent_entity_and_explain_shows_the_scene(tmp_path):
    world = Drawn(function=ragged, sensors=["x", "y"])
    _, seen, scenario = watch(tmp_path / "a", world=world)
    assert {len(scene) for scene in seen.values()} == {3, 4}
    assert all((scene == GAP).sum() == 1 and scene[0, 1] == GAP for scene in seen.values())
    told = explain(tmp_path / "a", 250, scenario)
    assert np.allclose(told.scene.fill_null(np.inf).to_numpy(), seen[True, 250])
    assert "x" in str(told)


def test_a_later_world_keeps_the_scale_of_known_sensors_only(tmp_path):
    world = Drawn(function=points, sensors=["x", "y"], parameters={"low": 4, "high": 6})
    _, seen, _ = watch(tmp_path / "a", world=TABLE, events=[SwitchWorld(at_game=100, world=world)])
    y, z, x = np.concatenate([seen[True, game] for game in range(100, 300)]).T
    assert 4 <= x.min() < x.max() <= 6
    assert 0.35 < y.min() < y.max() < 0.65
    assert (z == GAP).all()


@pytest.mark.parametrize("noise", [0, 0.02])
def test_both_paths_and_a_resume_with_open_games_give_one_log(tmp_path, interrupt, noise):
    later = Drawn(function=ragged, sensors=["x", "w"])
    scenario = Scenario(
        learner=Grounded(),
        world=POINTS,
        sensors=Sensors(noise=noise),
        channel=Channel(latency=0.5, loss=0.05),
        bystanders=2,
        events=[
            SensorFailure(at_game=200, sensors=1),
            SwitchWorld(at_game=400, world=TABLE),
            SwitchWorld(at_game=700, world=later),
        ],
        games=1000,
        test_games=0,
    )

    def log(name, **changes):
        results = run(scenario.model_copy(update=changes), tmp_path / name, report=False)
        return results.games().collect()

    whole = log("whole")
    assert_frame_equal(log("messages", engine="messages"), whole)
    tested = [*scenario.events, Evaluate(at_game=130, games=50)]
    assert_frame_equal(log("tested", events=tested), whole)
    results = resume(interrupt(scenario, at=[150, 402, 702]), scenario, report=False)
    assert_frame_equal(results.games().collect(), whole)


@pytest.mark.slow
@pytest.mark.parametrize("learner", [Grounded(), Neural()])
def test_the_built_in_learners_beat_chance_and_get_a_report(tmp_path, learner):
    scenario = Scenario(learner=learner, world=POINTS, games=60_000, test_games=2000)
    assert run(scenario, tmp_path / "a").summary["test"]["success"] > 0.45
    assert (tmp_path / "a" / "report.html").exists()


def test_a_run_does_not_go_on_with_another_function(tmp_path):
    _, _, scenario = watch(tmp_path / "a", world=POINTS)
    other = scenario.model_copy(update={"world": Drawn(function=ragged, sensors=["x", "y"])})
    with pytest.raises(InputError, match="world"):
        resume(tmp_path / "a", other, games=400)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda random, count: None, "returned NoneType"),
        (lambda random, count: np.full((count, 3, 2), "1"), "not all numbers"),
        (lambda random, count: [np.ones((2 + n % 2, 2)) for n in range(count)], "with NaN"),
        (lambda random, count: np.ones((3, 2)), r"the shape \(3, 2\)"),
        (lambda random, count: 1.0, r"the shape \(\)"),
        (lambda random, count: np.ones((count, 2, 3)), r"shape \(256, entities, 2\)"),
        (lambda random, count: np.ones((count, 1, 2)), "one of 1"),
        (lambda random, count: np.ones((count, 101, 2)), "one of 101"),
        (lambda random, count: np.full((count, 3, 2), np.nan), "one of 0"),
        (lambda random, count: np.full((count, 3, 2), np.inf), "reading inf"),
        (lambda random, count: np.random.default_rng().random((count, 3, 2)), "same seed"),
    ],
)
def test_a_bad_return_is_refused_before_the_run(function, message):
    with pytest.raises(InputError, match=message):
        check(Scenario(world=Drawn(function=function, sensors=["x", "y"])))


def test_bad_settings_are_refused():
    with pytest.raises(ValidationError, match="count"):
        Drawn(function=lambda random: 0, sensors=["x"])
    with pytest.raises(ValidationError, match="all different"):
        Drawn(function=points, sensors=["x", "x"])


def test_pairs_on_the_line_are_those_that_rejection_gives():
    fresh = Line(distance=0.3).load(np.random.default_rng(0)).scenes["train"]
    ours = fresh.of_games(Streams(0), 0, 50_000)[:, :, 0]
    plain = np.random.default_rng(1).random((100_000, 2))
    plain = plain[np.ptp(plain, axis=1) >= 0.3]
    assert np.ptp(ours, axis=1).min() >= 0.3
    shares = [np.histogram2d(*p.T, 5, [(0, 1)] * 2)[0] / len(p) for p in (ours, plain)]
    assert np.allclose(*shares, atol=0.006)


def test_label_analyses_say_that_drawn_scenes_have_none(tmp_path):
    results = run(Scenario(world=POINTS, games=50, test_games=0), tmp_path / "run", report=False)
    with pytest.raises(InputError, match="drawn anew"):
        results.meanings()
