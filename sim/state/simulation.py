"""The whole state of a run, which is what events act on and checkpoints save."""

from collections.abc import Callable
from math import inf
from pathlib import Path
from typing import Any, get_args

import numpy as np

from learning import Setup
from sim.engine.agents import AgentProcesses
from sim.engine.environment import OrderedEnvironment
from sim.engine.events import EventSchedule
from sim.errors import InputError, suggest
from sim.events.event import Event
from sim.games.evaluation import MAX_EVALUATION_GAMES
from sim.games.live_inventory import LiveInventory
from sim.games.log import LogBuffer
from sim.games.steps import check_state, grow, plays_blocks
from sim.randomness import Streams
from sim.scenario import Scenario
from sim.settings.channel import Channel, Distribution
from sim.settings.counts import in_games
from sim.state.event_log import EventLog
from sim.state.sensors import AgentSensors
from sim.state.switches import Switches
from sim.state.worlds import ActiveWorlds
from sim.worlds import Catalogue, World

DISTRIBUTIONS = get_args(Distribution)
COUNTERS = ("game", "time", "updated", "streak", "settled_since", "paths")


class Simulation:
    """A scenario, built. `start` or `restore` then gives its agents their state."""

    def __init__(self, scenario: Scenario, origin_seed: int | None = None) -> None:
        self.scenario, self.learner = scenario, scenario.learner
        self.folder: Path | None = None
        self.streams = Streams(scenario.seed)
        # A fork with a new seed keeps these, or its test rows would have been trained on.
        self.origin = Streams(scenario.seed if origin_seed is None else origin_seed)
        try:
            self.society = scenario.topology.build(self.origin.generator("graph"))
        except ValueError as error:
            raise InputError(f"topology: {error}") from error
        self.founders = self.society.size
        self.games = inf if scenario.games is None else self.count(scenario.games)
        self.duration = scenario.duration or inf
        self.window = max(self.count(scenario.window), 1)
        self.stage = ActiveWorlds(scenario, self.society, self.origin)
        self.senses = AgentSensors(scenario.sensors, self.origin)
        self.senses.equip(self.society, self.stage.catalogue)
        self.paused = Switches(np.zeros((self.founders, 1), bool))
        self.committed = Switches(np.zeros((self.founders, 1), bool))
        self.link = Switches(np.zeros((1, len(Channel.model_fields))))
        self.set_channel(dict(scenario.channel))
        self.clock = OrderedEnvironment()
        self.post = AgentProcesses(self)
        self.log = LogBuffer(self.learner.gauges, keep=self.window)
        if scenario.stop and scenario.stop.metric == "inventory":
            self.log.inventory = LiveInventory(scenario.inventory_window)
        self.event_log = EventLog()
        self.schedule = EventSchedule(self)
        self.advising = self.learner.advises
        self.blocks = scenario.engine == "auto" and plays_blocks(self.learner)
        self.state: Any = None
        self.game = 0
        """The number of the next game."""
        self.time = 0.0
        """When the last game started."""
        self.updated = 0
        """The game before which the learner was last updated."""
        self.streak = 0
        """For how many games the stopping rule has held."""
        self.settled_since: int | None = None
        self.paths: list[str] = []
        self.closing = False

    @property
    def now(self) -> float:
        return self.time if self.closing else float(self.clock.now)

    @property
    def ended_games(self) -> int:
        """All games before this one have ended."""
        return next(iter(self.post.open), self.game)

    def count(self, games: int | str) -> int:
        """A number of games that may be given per agent, which means per agent at the start."""
        return in_games(games, self.founders)

    def setup(self, catalogue: Catalogue) -> Setup:
        society = self.society
        return Setup(
            agents=society.size,
            speaks=society.speaks,
            listens=society.listens,
            community=society.community,
            places=max(len(society.communities), 1),
            channels=catalogue.channels,
            categories=catalogue.categories,
            centre=catalogue.centre,
            spread=catalogue.spread,
            largest_scene=max(catalogue.largest, 1),
            random=self.origin.generator("parameters", society.size, len(catalogue.channels)),
        )

    def start(self) -> None:
        """Begin with agents that know nothing."""
        self.schedule.load_worlds()
        self._check([])
        try:
            self.state = self.learner.start(self.setup(self.stage.catalogue))
        except ValueError as error:
            raise InputError(f"learner: {error}") from error
        check_state(self.learner, self.state)
        self._take_stock()

    def _check(self, passed: list[Any]) -> None:
        scenario = self.scenario
        if self.games == 0:
            raise InputError("games: a run needs at least one game.")
        self.schedule.check(passed)
        if self.count(scenario.test_games) > MAX_EVALUATION_GAMES:
            raise InputError(f"test_games: give at most {MAX_EVALUATION_GAMES:,} games.")
        if self.count(scenario.test_games):
            for entities in self.stage.catalogue.worlds:
                if "test" not in entities.scenes:
                    raise InputError(entities.lacking["test"])
        sensors = len(self.stage.catalogue.channels)
        if (scenario.sensors.count or 0) > sensors:
            raise InputError(
                f"sensors.count is {scenario.sensors.count}, but the world has {sensors} sensors."
            )
        for number, group in enumerate(scenario.sensors.groups):
            self.require_sensors(group.names, f"sensors.groups.{number}.names")

    def require_sensors(
        self, names: tuple[str, ...], setting: str, event: Event | None = None
    ) -> None:
        """Refuse a name that no world of the run has a sensor of, or none by the event's time."""
        known = [name for entities in self.stage.loaded for name in entities.readings.columns]
        brought = map(self.stage.load, self.schedule.worlds_before(event) if event else [])
        played = [*self.stage.catalogue.worlds, *brought]
        for name in names:
            if name not in known:
                raise InputError(f"{setting}: there is no sensor {name!r}. {suggest(name, known)}")
            if event and not any(name in entities.readings.columns for entities in played):
                raise InputError(
                    f"{setting}: no world with the sensor {name!r} has been played in by then. "
                    "Put this event after the switch to that world."
                )

    # What events call

    def set_channel(self, changes: dict[str, Any], holder: str | None = None) -> None:
        numbers = {
            name: DISTRIBUTIONS.index(value) if name == "distribution" else value
            for name, value in changes.items()
        }
        row = [numbers.get(name, 0) for name in Channel.model_fields]
        self.link.set([0], row, [name in changes for name in Channel.model_fields], holder)
        self._read_channel()

    def _read_channel(self) -> None:
        values = dict(zip(Channel.model_fields, self.link.values[0].tolist(), strict=True))
        self.channel = Channel(
            **values | {"distribution": DISTRIBUTIONS[int(values["distribution"])]}
        )

    def release(self, holder: str) -> None:
        """End all that a lasting event set."""
        for dial in *self.senses.dials, self.stage.world, *self._dials():
            dial.release(holder)
        self._read_channel()

    def _dials(self) -> tuple[Switches, ...]:
        return self.paused, self.committed, self.link

    def catch_up(self) -> None:
        """Bring the learner, the sensors and the open games in line with what an event did."""
        society, catalogue, known = self.society, self.stage.catalogue, len(self._present)
        if society.size > known or catalogue is not self._catalogue:
            self.senses.equip(society, catalogue)
            for dial in self.paused, self.committed:
                dial.extend(np.zeros((society.size - known, 1), bool), axis=0)
            self.state = grow(self.learner, self.state, self.setup(catalogue))
        joined = np.arange(known, society.size, dtype=np.int32)
        present = np.append(self._present, np.ones(len(joined), bool))
        left = np.flatnonzero(present & ~society.present).astype(np.int32)
        if len(left):
            self.learner.forget(self.state, left)
        self.event_log.note_each("joined", joined, self.game, self.now)
        self.event_log.note_each("left", left, self.game, self.now)
        self._take_stock()
        self.post.review()

    def _take_stock(self) -> None:
        self._present, self._catalogue = self.society.present.copy(), self.stage.catalogue
        self.speaks = self.society.speaks
        self.learns = ~(self.paused.values | self.committed.values)[:, 0]

    # Checkpoints

    def save(self) -> dict[str, Any]:
        """The state as a tree of JSON values and arrays. Call it between games' starts."""
        return {
            "counters": {name: getattr(self, name) for name in COUNTERS},
            "now": self.now,
            "seed": self.scenario.seed,
            "rules": self._rules(),
            "passed": [entry.description for entry in self.schedule.entries],
            "test_games": self.scenario.test_games,
            "channel": dict(self.scenario.channel),
            "society": self.society.save(),
            "stage": self.stage.save(),
            "senses": self.senses.save(),
            "dials": [dial.save() for dial in self._dials()],
            "learner": self.learner.save(self.state),
            "agenda": self.schedule.save(),
            "post": self.post.save(),
            "log": self.log.save(self.game),
            "chronicle": self.event_log.rows,
        }

    def _rules(self) -> list[str]:
        """What a fork changes if it wants the stopping rule to start over."""
        acting = [entry.name for entry in self.schedule.entries if not entry.event.measures]
        return [repr(self.scenario.stop), *acting]

    def restore(self, saved: dict[str, Any], rebuild: Callable[[Any], World]) -> None:
        """Continue from a saved state, perhaps with another seed, channel or events."""
        for name, value in saved["counters"].items():
            setattr(self, name, value)
        self.clock = OrderedEnvironment(saved["now"])
        self.society.restore(saved["society"])
        self.schedule.restore(saved["agenda"])
        self.schedule.load_worlds()
        self.stage.restore(saved["stage"], rebuild)
        self.senses.restore(saved["senses"])
        for dial, values in zip(self._dials(), saved["dials"], strict=True):
            dial.restore(values)
        self._read_channel()
        if saved["channel"] != dict(self.scenario.channel):
            self.set_channel(dict(self.scenario.channel))
        if saved["seed"] != self.scenario.seed:
            self.society.tick(self.now)
        if saved["rules"] != self._rules():
            self.streak = 0
        same_test = saved.get("test_games") == self.scenario.test_games
        self._check(saved["passed"] if same_test else [])
        self.state = self.learner.load(self.setup(self.stage.catalogue), saved["learner"])
        self.post.restore(saved["post"])
        self.log.restore(saved["log"])
        self.event_log.rows = saved["chronicle"]
        self._take_stock()
