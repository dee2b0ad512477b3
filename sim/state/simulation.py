"""The state of a run, which is what events act on and checkpoints save."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from learning import Learner, Setup
from sim.errors import InputError, suggest
from sim.randomness import Streams
from sim.settings.channel import Channel
from sim.settings.counts import in_games
from sim.state.channel import ChannelState
from sim.state.event_log import EventLog
from sim.state.knowledge import check_state, grow
from sim.state.plan import RunPlan
from sim.state.position import Position
from sim.state.sensors import AgentSensors
from sim.state.switches import Switches
from sim.state.worlds import ActiveWorlds
from sim.worlds import Catalogue, World
from topology import Society


class Simulation:
    """A run's agents, society, worlds and channel. An event's `apply` gets it as `sim`.

    Nothing outside assigns its fields. Each is a part that changes through its own methods:

    - `society`: the agents and their edges
    - `stage`: the worlds, and which of them each community plays in
    - `senses`: each agent's sensors, with the switches `broken`, `noise` and `shift`
    - `paused` and `committed`: switches that turn agents' learning off
    - `learner` and `state`: the rules, and what the agents know
    - `event_log`: all that is recorded besides the games
    - `position`, read through `game` and `now`: only the engine moves it

    For example, `sim.paused.set(firing.agents, True, holder=firing.holder)`.
    """

    def __init__(
        self,
        plan: RunPlan,
        learner: Learner,
        society: Society,
        worlds: ActiveWorlds,
        channel: Channel,
        streams: Streams,
        origin: Streams,
    ) -> None:
        self.plan, self.learner, self.society, self.stage = plan, learner, society, worlds
        self.streams = streams
        self.origin = origin
        """The streams of the graph, the split and the sensors, which a fork's new seed keeps."""
        self.senses = AgentSensors(plan.sensors, origin)
        self.senses.equip(society, worlds.catalogue)
        self.paused = Switches(np.zeros((plan.founders, 1), bool))
        self.committed = Switches(np.zeros((plan.founders, 1), bool))
        self.position = Position()
        self.event_log = EventLog()
        self.folder: Path | None = None
        """Where evaluations are stored. Without a folder they are skipped."""
        self.state: Any = None
        self._channel = ChannelState(channel)

    @property
    def game(self) -> int:
        """The number of the next game."""
        return self.position.game

    @property
    def now(self) -> float:
        """The time."""
        return self.position.now

    @property
    def channel(self) -> Channel:
        """The channel on which a game that starts now is played."""
        return self._channel.current

    def count(self, games: int | str) -> int:
        """A number of games that may be given per agent, which means per agent at the start."""
        return in_games(games, self.plan.founders)

    def setup(self, catalogue: Catalogue) -> Setup:
        """What the learner is told about the population, when it plays in these worlds."""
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
        try:
            self.state = self.learner.start(self.setup(self.stage.catalogue))
        except ValueError as error:
            raise InputError(f"learner: {error}") from error
        check_state(self.learner, self.state)
        self._note_agents()

    def store_in(self, folder: Path) -> None:
        """Play evaluations from now on, and store them in this folder."""
        self.folder = folder

    def require_sensors(self, names: tuple[str, ...], setting: str, event: object = None) -> None:
        """Refuse a name that no world of the run has a sensor of, or none by the event's time."""
        known = [name for entities in self.stage.loaded for name in entities.readings.columns]
        earlier = next((p.earlier_worlds for p in self.plan.events if p.event is event), ())
        played = [*self.stage.catalogue.worlds, *map(self.stage.load, earlier)]
        for name in names:
            if name not in known:
                raise InputError(f"{setting}: there is no sensor {name!r}. {suggest(name, known)}")
            if event and not any(name in entities.readings.columns for entities in played):
                raise InputError(
                    f"{setting}: no world with the sensor {name!r} has been played in by then. "
                    "Put this event after the switch to that world."
                )

    def set_channel(self, changes: dict[str, Any], holder: str | None = None) -> None:
        """Change settings of the channel, such as `{"loss": 0.1}`, until `holder` ends."""
        self._channel.set(changes, holder)

    def release(self, holder: str) -> None:
        """End all that a lasting event set."""
        for part in *self.senses.switches, self.stage.world, self.paused, self.committed:
            part.release(holder)
        self._channel.release(holder)

    def catch_up(self) -> None:
        """Bring the learner and the sensors in line with what an event did."""
        society, catalogue, known = self.society, self.stage.catalogue, len(self._present)
        if society.size > known or catalogue is not self._catalogue:
            self.senses.equip(society, catalogue)
            for switches in self.paused, self.committed:
                switches.extend(np.zeros((society.size - known, 1), bool), axis=0)
            self.state = grow(self.learner, self.state, self.setup(catalogue))
        joined = np.arange(known, society.size, dtype=np.int32)
        present = np.append(self._present, np.ones(len(joined), bool))
        left = np.flatnonzero(present & ~society.present).astype(np.int32)
        if len(left):
            self.learner.forget(self.state, left)
        self.event_log.note_each("joined", joined, self.game, self.now)
        self.event_log.note_each("left", left, self.game, self.now)
        self._note_agents()

    def _note_agents(self) -> None:
        self._present, self._catalogue = self.society.present.copy(), self.stage.catalogue
        self.speaks = self.society.speaks
        self.learns = ~(self.paused.values | self.committed.values)[:, 0]

    def save(self) -> dict[str, Any]:
        """The state as a tree of JSON values and arrays."""
        return {
            "society": self.society.save(),
            "stage": self.stage.save(),
            "senses": self.senses.save(),
            "dials": [self.paused.save(), self.committed.save(), self._channel.save()],
            "learner": self.learner.save(self.state),
            "chronicle": self.event_log.save(),
        }

    def restore(self, saved: dict[str, Any], rebuild: Callable[[Any], World]) -> None:
        """Take up a saved state. `rebuild` makes a world from its stored description."""
        self.society.restore(saved["society"])
        self.stage.restore(saved["stage"], rebuild)
        self.senses.restore(saved["senses"])
        paused, committed, channel = saved["dials"]
        self.paused.restore(paused)
        self.committed.restore(committed)
        self._channel.restore(channel)
        self.state = self.learner.load(self.setup(self.stage.catalogue), saved["learner"])
        self.event_log.restore(saved["chronicle"])
        self._note_agents()
