"""Stored settings of format 1 gain the settings that have been added since."""

import copy
import json
import shutil
from pathlib import Path

from learning import Naming
from sim import LearningOff, Scenario, Shapes, Stop, SwitchWorld, Who, describe, resume
from sim.runs import migrations
from sim.runs.manifest import read_manifest
from topology import Ring


class Own(Naming):
    extra: int = 3


def test_absent_settings_take_their_defaults_at_any_depth():
    scenario = Scenario(
        topology=Ring(agents=12),
        community_worlds={"kind": Shapes(scenes=7)},
        events=[
            SwitchWorld(at_game=5, world=Shapes(scenes=9)),
            LearningOff(at_game=1, who=Who(count=2)),
        ],
        stop=Stop(above=0.5),
    )
    today = describe(scenario)
    stored = copy.deepcopy(today)
    del stored["keep_log"], stored["topology"]["pairing"], stored["channel"]["loss"]
    del stored["community_worlds"]["kind"]["cogent"], stored["events"][0]["world"]["scene_size"]
    del stored["events"][1]["who"]["role"], stored["stop"]["metric"], stored["sensors"]
    migrations.upgrade_settings(stored)
    assert stored == today


def test_a_migration_names_the_old_value_also_for_a_users_subclass(monkeypatch):
    monkeypatch.setitem(migrations.FORMER_SETTINGS, "naming", {"added": "as before"})
    stored = describe(Scenario(learner=Own()))
    migrations.upgrade_settings(stored)
    assert (stored["learner"]["added"], stored["learner"]["extra"]) == ("as before", 3)
    assert "added" not in stored["topology"]


def test_a_resumed_folder_remembers_how_it_began(tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("format-1") / "grounded", tmp_path / "run")
    before = read_manifest(folder)["fingerprint"]
    (folder / "summary.json").unlink()
    resume(folder, report=False)
    stored = json.loads((folder / "scenario.json").read_text())
    assert (stored["format"], stored["first_format"]) == (3, 1)
    assert read_manifest(folder)["fingerprint"] == before
