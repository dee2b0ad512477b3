"""Letting a learner play on the pairing of recorded games."""

import logging
import shutil
from pathlib import Path
from typing import Any

from learning import Convention, Learner
from sim.analysis import Results
from sim.errors import InputError
from sim.events.conditions import Commit
from sim.folder import FORMAT, read_json, refuse_links, write_json
from sim.runs.folders import is_unused
from sim.runs.starting import results_of
from sim.scenario import Scenario
from sim.sweeps.running import sweep
from topology import Contacts


def pairing(record: Results | str | Path) -> Contacts:
    """The topology in which one run's players meet again, in the same order and roles.

    Args:
        record: One group of what `import_games` returned, any other run, or its folder.

    Example:
        Scenario(learner=NameGame(), topology=pairing(people.one(condition="room 1")))
    """
    run = (record if isinstance(record, Results) else Results(record)).one()
    contacts = run.games(labels=True).select("time", source="speaker", target="listener")
    return Contacts(contacts=contacts.collect(), directed=True, loop=False)


def play_beside(
    learner: Learner | Scenario,
    record: Results | str | Path,
    out: str | Path,
    *,
    seeds: int = 10,
    jobs: int | None = None,
    report: bool = True,
) -> Results:
    """Play on each recorded group's own pairing, and return those runs with the recorded ones.

    `condition` names the group, and `players` is "recorded" or "simulated". Calling it again
    finishes what is missing.

    Args:
        learner: Who plays in every seat. Give a scenario to add events or a channel: its topology,
            length and windows are then replaced by each group's.
        record: What `import_games` returned, some of its groups, or its folder.
        out: The folder for both kinds of run.
        seeds, jobs, report: As for `sweep`.

    Example:
        play_beside(NameGame(), people, "runs/both").where(condition="room 1").plot()
    """
    record = record if isinstance(record, Results) else Results(record)
    folder = Path(out).expanduser()
    if not is_unused(folder) and not (folder / "simulated" / "sweep.json").exists():
        raise InputError(f"{folder} already holds other files. Choose a new or empty folder.")
    if folder.resolve().is_relative_to(record.folder.resolve()):
        raise InputError(f"{folder} lies inside the record. Choose a folder outside it.")
    refuse_links(folder)
    runs = record.runs()
    if record.is_sweep:
        names = record.table()["condition"].to_list()
    else:
        names = [read_json(record.folder / "scenario.json").get("title", "all")]
    if len(set(names)) != len(runs):
        raise InputError(f"{record.folder} is no record: it needs one run for each condition.")
    conditions = {
        name: {
            "topology": pairing(run),
            "games": run.summary["games"],
            "duration": None,
            **{key: run.scenario[key] for key in ("window", "inventory_window")},
        }
        for name, run in zip(names, runs, strict=True)
    }
    scenario = learner if isinstance(learner, Scenario) else Scenario(learner=learner, test_games=0)
    rule = scenario.learner
    if isinstance(rule, Convention) and "stop_at_consensus" not in rule.model_fields_set:
        scenario = scenario.changed({"learner.stop_at_consensus": False})
    agents = record.agents()
    scripted = agents["scripted"].sum() if "scripted" in agents else 0
    if scripted and not any(isinstance(event, Commit) for event in scenario.events):
        logging.getLogger("koinesim").warning(
            f"The learner takes the seats of scripted players too ({scripted}), and follows no "
            "script. To hold them to a word, give a scenario with "
            "Commit(at_game=0, who=Who(labels=[...]), word=...)."
        )
    simulated = folder / "simulated"
    sweep(scenario, simulated, seeds=seeds, conditions=conditions, jobs=jobs, report=False)

    entries: list[dict[str, Any]] = []
    for number, (name, run) in enumerate(zip(names, runs, strict=True), 1):
        copy = f"recorded/group-{number}"
        shutil.copytree(run.folder, folder / copy, dirs_exist_ok=True)
        settings = {"players": "recorded"}
        entries.append({"folder": copy, "condition": name, "seed": 0, "settings": settings})
    listing = read_json(simulated / "sweep.json")
    entries += [
        entry | {"folder": f"simulated/{entry['folder']}", "settings": {"players": "simulated"}}
        for entry in listing["runs"]
    ]
    head = {"format": FORMAT, "imported": True, "versions": listing["versions"]}
    write_json(folder / "sweep.json", head | {"runs": entries})
    return results_of(folder, report)
