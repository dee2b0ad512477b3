"""Effects by group and curves aligned on an event, where it is known whom an event hits."""

import numpy as np
import polars as pl
import pytest

from learning import Naming
from sim import ChangeChannel, InputError, LearnerGroup, Scenario, Turnover, When, Who, sweep
from topology import Blocks

SEEDS = 4


def villages(**settings):
    topology = Blocks(agents=36, communities=3, p_in=1, p_out=0)
    groups = [LearnerGroup(who=Who(community="1"), settings={"beta": 0.9})]
    return Scenario(
        topology=topology, learner=Naming(), learner_groups=groups, test_games=0, **settings
    )


def swept(folder, scenario, **events):
    conditions = {"control": {}} | {name: {"events": [event]} for name, event in events.items()}
    return sweep(scenario, folder, seeds=SEEDS, conditions=conditions, jobs=1, report=False)


def outage(**when):
    """It loses 1 - (1 - loss) ** 3 = 80% of the games of village 1."""
    loss = 1 - 0.2 ** (1 / 3)
    return ChangeChannel(who=Who(community="1"), loss=loss, name="outage", **when)


@pytest.fixture(scope="module")
def timed(tmp_path_factory):
    event = outage(at_game=5000, for_games=4000)
    return swept(tmp_path_factory.mktemp("timed") / "s", villages(games=20_000), hit=event)


@pytest.fixture(scope="module")
def triggered(tmp_path_factory):
    event = outage(when=When(above=0.95, window=200, who=Who(community="1")), for_games=1000)
    scenario = villages(games=3000, window=100)
    return swept(tmp_path_factory.mktemp("triggered") / "s", scenario, hit=event)


@pytest.mark.parametrize(("by", "struck"), [("community", "1"), ("hit", True), ("group", "0")])
def test_a_dip_is_reported_where_it_happens(timed, by, struck):
    found = timed.recovery(metric="lost", by=by)
    there = found.filter(pl.col(by).eq_missing(struck))
    assert there.height == SEEDS
    assert there["dip"].to_numpy() == pytest.approx(0.8, abs=0.04)
    assert there["dip_games"].is_between(1000, 4000).all()
    assert there["recovery_games"].is_between(4500, 5200).all()
    assert set(found.filter(pl.col(by).ne_missing(struck))["dip"]) == {0}


def test_one_group_of_everyone_is_the_population(timed):
    whole = timed.recovery(metric="lost")
    assert whole["dip"].to_numpy() == pytest.approx(0.8 / 3, abs=0.03)
    assert timed.recovery(metric="lost", by="role")["dip"].to_list() == pytest.approx(whole["dip"])


def test_a_gauge_is_not_divided(timed):
    with pytest.raises(InputError, match="whole population"):
        timed.recovery(metric="total_words", by="community")


def test_those_who_were_hit_are_the_same_agents_in_the_control(timed):
    columns = ["condition", "seed", "game", "success", "lost"]
    hit = timed.curves(by="hit:outage").filter("hit").select(columns)
    assert hit.equals(timed.curves(by="community").filter(community="1").select(columns))


def test_each_run_is_aligned_on_its_own_firing_and_a_control_on_its_pairs(triggered):
    fired = triggered.events().filter(phase="start").select("seed", at="game")
    assert fired["at"].n_unique() > 1
    shifted = triggered.curves().join(fired, on="seed").with_columns(pl.col("game") - pl.col("at"))
    means = triggered.mean_curves(align="outage")
    for condition in ("control", "hit"):
        for metric, game in ("success", -100), ("lost", 0), ("lost", 100):
            expected = shifted.filter(condition=condition, game=game)[metric].mean()
            found = means.filter(condition=condition, game=game, metric=metric)
            assert found["mean"].item() == pytest.approx(expected)
    assert means.equals(triggered.mean_curves(align=True))
    assert means.filter(pl.col("game") <= 0, metric="lost")["mean"].max() == 0


def lines_of(figure):
    lines = (line.get_xdata() for line in figure.axes[0].lines if line.get_linestyle() != "-")
    return sorted(at[0] for at in lines if len(at) == 2 and at[0] == at[1])


def test_each_firing_has_its_own_mark_unless_they_are_aligned(triggered):
    fired = triggered.events().filter(phase="start")["game"]
    assert lines_of(triggered.plot(metrics="lost", x="game")) == sorted(set(fired))
    assert lines_of(triggered.plot(metrics="lost", align="outage")) == [0]


def test_runs_in_which_it_never_fired_are_left_out_with_their_controls(triggered, tmp_path, caplog):
    fired = triggered.events().filter(phase="start")["game"].to_numpy()
    event = outage(when=When(above=0.95, window=200, who=Who(community="1")))
    short = swept(tmp_path / "s", villages(games=int(fired.max()) - 10, window=100), hit=event)
    kept = int(np.sum(fired < fired.max()))
    figure = short.plot(align="outage", x="game")
    assert set(figure.frame.filter(game=0, metric="success")["runs"]) == {kept}
    assert f"{2 * (SEEDS - kept)} of {2 * SEEDS} runs are left out" in caplog.text
    assert "left out" in figure.axes[-1].get_xlabel()


def test_one_control_serves_turnovers_of_the_same_agents_at_different_games(tmp_path):
    early, late = (Turnover(at_game=at, who=Who(community="1")) for at in (200, 400))
    study = swept(tmp_path / "s", villages(games=600, window=100), early=early, late=late)
    found = study.curves(by="hit")
    for arm in "early", "late":
        both = ["control", arm]
        alone = study.where(condition=both).curves(by="hit")
        assert found.filter(pl.col("condition").is_in(both)).equals(alone)
    # Until their own turnover, those whom it is to hit play as they do in the control.
    before = found.filter("hit", pl.col("game") <= 400).partition_by("condition", include_key=False)
    control, with_early, with_late = (own["success"] for own in before)
    assert control.equals(with_late)
    assert not control.equals(with_early)


def test_a_control_follows_each_pairs_agents_where_they_were_drawn_anew(tmp_path):
    early, late = (Turnover(at_game=at, who=Who(count=5)) for at in (200, 400))
    study = swept(tmp_path / "s", villages(games=600, window=100), early=early, late=late)
    found = study.curves(by="hit")
    for arm in "early", "late":
        alone = study.where(condition=["control", arm]).curves(by="hit")
        for here, there in (arm, arm), (f"control for {arm}", "control"):
            own, expected = found.filter(condition=here), alone.filter(condition=there)
            assert own.drop("condition").equals(expected.drop("condition"))
    drawn = study.plot(by="hit", metrics="success").frame
    assert drawn["condition"].n_unique() == 4
    assert set(drawn.filter(game=600, hit=False)["runs"]) == {SEEDS}
    with pytest.raises(InputError, match=r"fired at different games\. Use where"):
        study.mean_curves(align="turnover")
