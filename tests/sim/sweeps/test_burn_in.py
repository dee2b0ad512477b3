"""Sweeps that fork another sweep."""

import pytest
from watching_sweeps import listed, log

from learning import Naming
from sim import InputError, Scenario, resume, run, sweep


def serially(scenario, out, **options):
    return sweep(scenario, out, jobs=1, report=False, **options)


def assert_continue_unbroken_runs(out, scenarios, tmp_path):
    assert {entry["condition"] for entry in listed(out)} == set(scenarios)
    for number, entry in enumerate(listed(out)):
        scenario = scenarios[entry["condition"]].changed({"seed": entry["seed"]})
        whole = run(scenario, tmp_path / f"whole-{number}", report=False)
        assert log(out / entry["folder"]).tail(200).equals(log(whole.folder).tail(200))
        assert (out / entry["folder"] / "checkpoints/fork.npz").exists()


def test_each_seed_forks_its_own_burn_in(own, tmp_path):
    burn_in = serially(own.changed({"games": 200}), tmp_path / "burn-in", seeds=[7, 3])
    serially(own, tmp_path / "s", conditions={"same": {}}, start_from=burn_in)
    assert [entry["seed"] for entry in listed(tmp_path / "s")] == [7, 3]
    assert_continue_unbroken_runs(tmp_path / "s", {"same": own}, tmp_path)


def test_each_condition_forks_the_burn_in_whose_settings_it_repeats(own, tmp_path):
    graphs = {"ring": {"kind": "ring", "agents": 8}, "full": {"kind": "full", "agents": 6}}
    conditions = {name: {"topology": graph} for name, graph in graphs.items()}
    serially(own.changed({"games": 200}), tmp_path / "burn-in", seeds=1, conditions=conditions)
    arms = {f"later {name}": changes for name, changes in reversed(conditions.items())}
    serially(own, tmp_path / "s", conditions=arms, start_from=tmp_path / "burn-in")
    scenarios = {name: own.changed(changes) for name, changes in arms.items()}
    assert_continue_unbroken_runs(tmp_path / "s", scenarios, tmp_path)
    with pytest.raises(InputError, match=r"several conditions \(ring; full\).*none of them"):
        serially(own, tmp_path / "unclear", start_from=tmp_path / "burn-in")


def test_a_missing_seed_a_changed_past_and_a_changed_burn_in_are_refused(own, tmp_path):
    burn_in = serially(own.changed({"games": 200}), tmp_path / "burn-in", seeds=1)
    with pytest.raises(InputError, match=r"no finished run.*seed 2"):
        serially(own, tmp_path / "s", seeds=2, start_from=burn_in)
    with pytest.raises(InputError, match="topology"):
        serially(own.changed({"topology": {"kind": "full"}}), tmp_path / "t", start_from=burn_in)
    serially(own, tmp_path / "s", start_from=burn_in)
    serially(own.changed({"games": 300}), tmp_path / "burn-in", seeds=1)
    with pytest.raises(InputError, match="do not fit"):
        serially(own, tmp_path / "s", start_from=burn_in)


def test_a_run_that_was_extended_by_hand_is_not_forked_beside_the_others(own, tmp_path):
    burn_in = serially(own.changed({"games": 100}), tmp_path / "burn-in", seeds=2)
    resume(burn_in.one(seed=1).folder, own, games=300, report=False)
    with pytest.raises(InputError, match="seed 1 at the sweep's length"):
        serially(own, tmp_path / "s", start_from=burn_in)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"games": 10}, "already played 20"),
        ({"events": [{"kind": "learning-off", "at_game": 5}]}, "can never fire"),
    ],
)
def test_forks_are_checked_before_any_is_played(changes, message, tmp_path):
    scenario = Scenario(learner=Naming(), topology={"agents": 50}, games=20, test_games=0)
    options = {"seeds": 2, "jobs": 1, "report": False}
    first = sweep(scenario, tmp_path / "first", **options)
    arms = {"fine": {}, "wrong": changes}
    with pytest.raises(InputError, match=f"'wrong'.*{message}"):
        sweep(
            scenario.changed({"games": 40}),
            tmp_path / "s",
            conditions=arms,
            start_from=first,
            **options,
        )
    assert not (tmp_path / "s").exists()
