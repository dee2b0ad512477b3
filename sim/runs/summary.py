"""From a run's last game to its summary. Nothing here needs a folder.

An engine without one skips its evaluations, unless it is told to
`sim.evaluate_as(EvaluationMode(played=True))` before it plays.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from learning import Learner
from sim.engine.engine import Engine
from sim.games.evaluation import final_test
from sim.metrics.log import LogReader
from sim.metrics.scores import Scores, Speakers, closing_scores
from sim.metrics.settled import Onward, onward, planned_end
from sim.state.knowledge import overrides
from sim.state.simulation import Simulation
from sim.worlds import Entities
from topology import Society


def reads_test(learner: Learner) -> bool:
    """Whether the learner adds to the summary from the test's stored games."""
    return learner.reports_divergence or overrides(learner, "summarise_test")


def going_on(sim: Simulation, log: LogReader, ended: str) -> tuple[int, Onward | None]:
    """The game up to which a run's scores and curves go, and how they go on if it has settled."""
    end = planned_end(log, sim.plan.games, sim.plan.duration) if ended == "settled" else log.end
    if end == log.end:
        return end, None
    changed = 0
    if sim.channels.changed:
        changes = sim.event_log.table("events").filter(kind="change-channel")
        changed = int(changes["game"].to_numpy().max(initial=0))
    return end, onward(log, changed, bool(sim.stage.catalogue.worlds))


def _training_scores(sim: Simulation, log: LogReader, ended: str) -> Scores:
    """The scores with which training ended."""
    (end, going), plan, society = going_on(sim, log, ended), sim.plan, sim.society
    if society.size == plan.founders and not society.ties_version:  # Nobody came or left.
        speakers = Speakers(sim.speaks, np.full(society.size, log.end))
    else:
        speakers = Speakers.of(sim.event_log.lives(society.agents()), log.end, end)
    return closing_scores(log, plan.window, plan.inventory_window, speakers, end - log.end, going)


def conclude(engine: Engine, ended: str, log: LogReader, graph: dict[str, Any]) -> dict[str, Any]:
    """Once the open games have ended, fire the last events, play the test and return the summary.

    `graph` has the statistics of the first graph.
    """
    sim = engine.sim
    engine.schedule.fire_at_end(out_of_time=not (ended == "stop" or sim.game >= sim.plan.games))
    sim.record()
    tests = final_test(sim, sim.plan.test_games)
    paths, worlds = engine.games.paths, sim.stage.catalogue.worlds
    return {
        "games": sim.game,
        "time": sim.position.time,
        "agents": sim.plan.founders,
        "engine": paths[0] if len(paths) == 1 else "mixed" if paths else None,
        "ended": ended,
        "train": _training_scores(sim, log, ended),
        **tests,
        "tested_on_seen_rows": bool(tests["test"]) and any(world.tests_seen for world in worlds),
        "graph": graph,
        "notices": [*notices(engine, worlds), *engine.unmet(), *_fragmentation(sim.society)],
        **_learners_part(engine),
    }


def _learners_part(engine: Engine) -> dict[str, Any]:
    """The learner's final measures, its time of consensus, and the keys that it adds itself."""
    sim, part = engine.sim, dict[str, Any]()
    if observed := sim.observe():
        part["observed"] = observed
    if sim.learner.main_measures:
        part["main_measures"] = ", ".join(sim.learner.main_measures)
    own, timed = sim.learner.summary(sim.state), engine.encounters.consensus()
    return part | own | (timed if own.get("consensus_game") is None else {})


def notices(engine: Engine, worlds: Iterable[Entities]) -> tuple[str, ...]:
    """What was understood of the society and of these worlds, as lines for the user."""
    lines = [line for entities in worlds for line in entities.notices]
    if engine.scenario.world and not engine.sim.stage.in_use:
        lines.append("This learner plays without a world, so `world` is not used.")
    return tuple(dict.fromkeys([*lines, *engine.sim.society.notices, *engine.origin.changed_rules]))


def _fragmentation(society: Society) -> list[str]:
    """A notice, if the society ends with isolates or in several components."""
    isolates, components = society.lasting_fragments()
    if components < 2:
        return []
    return [
        "The run ended with agents whom no path joins, so success between neighbours does not "
        f"imply a shared language (components: {components:,}; isolates among them: {isolates:,})."
    ]
