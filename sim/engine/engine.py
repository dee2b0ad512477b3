"""The engine, which builds a scenario's state and the SimPy processes that drive it."""

from collections.abc import Callable
from math import inf
from pathlib import Path
from typing import Any

from sim.engine.agents import AgentProcesses
from sim.engine.encounters import EncounterProcess
from sim.engine.environment import OrderedEnvironment
from sim.engine.events import EventSchedule, ScheduledEvent, planned, schedule_events
from sim.errors import InputError
from sim.games.evaluation import MAX_EVALUATION_GAMES
from sim.games.live_inventory import LiveInventory
from sim.games.log import LogBuffer
from sim.games.steps import plays_blocks
from sim.randomness import Streams
from sim.scenario import Scenario
from sim.settings.counts import in_games
from sim.state.origin import Origin
from sim.state.plan import RunPlan
from sim.state.simulation import Simulation
from sim.state.worlds import ActiveWorlds
from sim.worlds import World


class Engine:
    """A scenario, built and ready to play once `start` or `restore` has been called.

    A resume or a fork passes the `origin` that its folder stored. The graph, the split and the
    sensors then stay, even with a new seed, or its test rows would have been trained on.
    """

    def __init__(self, scenario: Scenario, origin: Origin | None = None) -> None:
        self.scenario, learner = scenario, scenario.learner
        origin = origin or Origin(scenario.seed)
        society = origin.society(scenario.topology)
        world = scenario.world if learner.default_world else None
        worlds = ActiveWorlds(world, scenario.community_worlds, society, origin)
        events = schedule_events(scenario.events, society.size)
        plan, streams = _plan(scenario, society.size, events), Streams(scenario.seed)
        self.sim = Simulation(
            plan, learner, society, worlds, scenario.channel, streams, origin.streams
        )
        self.env = OrderedEnvironment()
        watched = scenario.stop and scenario.stop.metric == "inventory"
        inventory = LiveInventory(scenario.inventory_window) if watched else None
        self.log = LogBuffer(learner.gauges, plan.window, inventory)
        self.agents = AgentProcesses(self.sim, self.env, self.log)
        self.schedule = EventSchedule(self.sim, events, self.env, self.agents.review)
        self.encounters = EncounterProcess(
            self.sim, self.env, self.log, self.agents, self.schedule, scenario.stop
        )

    def start(self) -> None:
        """Check the scenario, and begin with agents that know nothing."""
        self.schedule.load_worlds()
        self._check([])
        self.sim.start()
        self.schedule.start()

    def store_in(self, folder: Path) -> None:
        """Write the log and the evaluations to this folder from now on."""
        self.sim.store_in(folder)
        self.log.writer.store_in(folder)

    def _check(self, passed: list[Any]) -> None:
        sim, plan = self.sim, self.sim.plan
        if plan.games == 0:
            raise InputError("games: a run needs at least one game.")
        self.schedule.check(passed)
        if plan.test_games > MAX_EVALUATION_GAMES:
            raise InputError(f"test_games: give at most {MAX_EVALUATION_GAMES:,} games.")
        if plan.test_games:
            for entities in sim.stage.catalogue.worlds:
                if "test" not in entities.scenes:
                    raise InputError(entities.lacking["test"])
        sensors = len(sim.stage.catalogue.channels)
        if (plan.sensors.count or 0) > sensors:
            raise InputError(
                f"sensors.count is {plan.sensors.count}, but the world has {sensors} sensors."
            )
        for number, group in enumerate(plan.sensors.groups):
            sim.require_sensors(group.names, f"sensors.groups.{number}.names")

    def save(self) -> dict[str, Any]:
        """The whole run as a tree of JSON values and arrays. Call it between games' starts."""
        position = self.sim.position
        return self.sim.save() | {
            "counters": {"game": position.game, "time": position.time} | self.encounters.save(),
            "now": position.now,
            "seed": self.scenario.seed,
            "rules": self._rules(),
            "passed": [entry.description for entry in self.schedule.entries],
            "test_games": self.scenario.test_games,
            "channel": dict(self.scenario.channel),
            "agenda": self.schedule.save(),
            "post": self.agents.save(),
            "log": self.log.save(position.game),
        }

    def _rules(self) -> list[str]:
        """What a fork changes if it wants the stopping rule to start over."""
        acting = [entry.name for entry in self.schedule.entries if not entry.event.measures]
        return [repr(self.scenario.stop), *acting]

    def restore(self, saved: dict[str, Any], rebuild: Callable[[Any], World]) -> None:
        """Continue from a saved state, perhaps with another seed, channel or events."""
        sim, scenario, position = self.sim, self.scenario, self.sim.position
        position.game, position.time = saved["counters"]["game"], saved["counters"]["time"]
        position.now = saved["now"]
        self.env.skip_to(position.now)
        self.schedule.restore(saved["agenda"])
        self.schedule.load_worlds()
        sim.restore(saved, rebuild)
        if saved["channel"] != dict(scenario.channel):
            sim.set_channel(dict(scenario.channel))
        if saved["seed"] != scenario.seed:
            sim.society.tick(sim.now)
        self._check(saved["passed"] if saved.get("test_games") == scenario.test_games else [])
        self.encounters.restore(saved["counters"], same_rules=saved["rules"] == self._rules())
        self.agents.restore(saved["post"])
        self.log.restore(saved["log"])
        self.schedule.start()


def _plan(scenario: Scenario, founders: int, events: list[ScheduledEvent]) -> RunPlan:
    return RunPlan(
        founders=founders,
        games=inf if scenario.games is None else in_games(scenario.games, founders),
        duration=scenario.duration or inf,
        window=max(in_games(scenario.window, founders), 1),
        test_games=in_games(scenario.test_games, founders),
        inventory_window=scenario.inventory_window,
        sensors=scenario.sensors,
        blocks=scenario.engine == "auto" and plays_blocks(scenario.learner),
        events=tuple(planned(event, events) for event in events),
    )
