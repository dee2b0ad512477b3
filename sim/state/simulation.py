"""The state of a run, which is what events act on and checkpoints save."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import polars as pl
import simpy
from numpy.typing import NDArray

from learning import Learner, Setup, Vocabulary
from learning.mixed import parts_of
from learning.neighbours import Neighbourhoods
from learning.turn import CopyingSetup
from sim.core.arrays import extended
from sim.core.user_code import is_ours
from sim.errors import InputError, suggest
from sim.inputs.tables import read_table
from sim.randomness import Streams
from sim.settings.channel import Channel
from sim.settings.counts import in_games
from sim.settings.stop import When
from sim.state.channel import ChannelState
from sim.state.event_log import EventLog
from sim.state.groups import AgentGroups
from sim.state.knowledge import check_state, grow, overall, read_measures
from sim.state.plan import Controls, EvaluationMode, RunPlan
from sim.state.sensors import AgentSensors
from sim.state.switches import Switches
from sim.state.worlds import ActiveWorlds
from sim.worlds import Catalogue, World
from topology import ROLES, Society

AGENTS_AT_ONCE = 200
MAX_GROUPS = 100


class Simulation:
    """A run's agents, society, worlds and channel. Events and processes get it as `sim`.

    Nothing outside assigns its fields. Each is a part that changes through its own methods:

    - `society`: the agents and their edges
    - `stage`: the worlds, and which of them each community plays in
    - `senses`: each agent's sensors, with the switches `broken`, `noise` and `shift`
    - `paused` and `committed`: switches that turn agents' learning off
    - `learner` and `state`: the rules, and what the agents know
    - `groups`: the learner's settings for each agent
    - `vocabulary`: the words' numbers and forms, for a learner that keeps it in its state
    - `channels`: the latency and loss between each two agents
    - `event_log`: all that is recorded besides the games
    - `game` and `now`: the number of the next game, and the time. Only the engine moves them

    For example, `sim.paused.set(firing.agents, True, holder=firing.holder)`.
    """

    vocabulary: Vocabulary

    def __init__(
        self,
        plan: RunPlan,
        learner: Learner,
        society: Society,
        worlds: ActiveWorlds,
        origin: Streams,
        controls: Controls,
        spare: "Simulation | None" = None,
    ) -> None:
        """`spare` is a finished run of this scenario in the same society, and without worlds."""
        self.plan, self.society, self.stage = plan, society, worlds
        self.streams = Streams(plan.seed)
        self.origin = origin
        """The streams of the graph, the split and the sensors, which a fork's new seed keeps."""
        self.senses: AgentSensors = spare.senses if spare else AgentSensors(plan.sensors, origin)
        self.senses.equip(society, worlds.catalogue)
        self.paused = Switches(np.zeros((plan.founders, 1), bool))
        self.committed = Switches(np.zeros((plan.founders, 1), bool))
        unchanged = spare.channels if spare and not spare.channels.changed else None
        self.channels: ChannelState = unchanged or ChannelState(plan.channel, society)
        self.neighbourhoods = Neighbourhoods(lambda: society.links)
        self.game, self.now = 0, 0.0
        self.last_start = 0.0
        """When the last game started."""
        self.event_log = EventLog()
        self.evaluations = EvaluationMode()
        self.state: Any = None
        self.groups = AgentGroups(plan.groups, learner, society, origin)
        self.learner: Learner = self.groups.learner
        self._tuned = 0
        self._controls = controls
        self.learns = self._everyone = np.ones(0, bool)
        """Per agent: whether its learning is on."""
        self._randoms: dict[str, np.random.Generator] = {}

    # For users' processes and events

    @property
    def env(self) -> simpy.Environment:
        """The SimPy environment, for timeouts, conditions, resources and further processes."""
        return self._controls.env

    def fire(self, event: Any) -> None:
        """Make an event happen now, or at the moment or trigger that it names.

        For example, `sim.fire(CutEdges(across=True, for_time=50))`.
        """
        self._controls.fire(event)

    def when(self, rule: When) -> simpy.Event:
        """A SimPy event that happens once the rule has held from now on. Its value is the metric.

        For example, `yield sim.when(When(metric="success", above=0.9, window=1000))`.
        """
        return self._controls.when(rule)

    def recent_games(self, count: int | None = None) -> pl.DataFrame:
        """Those of the last `count` games that have ended, with the log's columns.

        `count` is at most the scenario's `window`, which is also its default. For example,
        `(sim.recent_games(100)["outcome"] == "success").mean()`.
        """
        return self._controls.recent_games(count)

    def random(self, name: str) -> np.random.Generator:
        """A process's own source of chance. The same name gives the same generator again.

        For example, `yield sim.env.timeout(sim.random("storms").exponential(100))`.
        """
        if name not in self._randoms:
            self._randoms[name] = self.streams.generator(f"process {name}")
        return self._randoms[name]

    @property
    def channel(self) -> Channel:
        """The channel on which a game that starts now is played."""
        return self.channels.current

    def count(self, games: int | str) -> int:
        """A number of games that may be given per agent, which means per agent at the start."""
        return in_games(games, self.plan.founders)

    def setup(self, catalogue: Catalogue | None = None) -> Setup:
        """What the learner is told about the population, when it plays in these worlds."""
        return self._setup_of(self.society.size, catalogue) if catalogue else self._setup

    def _setup_of(self, agents: int, catalogue: Catalogue) -> Setup:
        """The setup of the first `agents`. Any later ones have yet to arrive."""
        society, counts = self.society, (agents, len(catalogue.channels))
        return Setup(
            agents=agents,
            speaks=society.speaks[:agents],
            listens=society.listens[:agents],
            community=society.community[:agents],
            places=max(len(society.communities), 1),
            channels=catalogue.channels,
            categories=catalogue.categories,
            centre=catalogue.centre,
            spread=catalogue.spread,
            largest_scene=max(catalogue.largest, 1),
            random=lambda: self.origin.generator("parameters", *counts),
            read_table=read_table,
            degree=lambda: society.degrees()[:agents],
            attributes=lambda: {name: each[:agents] for name, each in society.attributes.items()},
            travels=lambda: society.role[:agents] == ROLES.index("traveller"),
            world_moments=catalogue.moments,
            group=lambda: self.groups.by_agent()[:agents],
            groups=self.groups.settings,
            neighbourhoods=self.neighbourhoods,
        )

    def settled(self) -> bool:
        """Whether the agents have reached consensus, for a learner that can tell."""
        return bool(self.learner.settled(self.state))

    def read_gauges(self) -> tuple[int, ...]:
        """The present value of each of the learner's gauges."""
        return self.learner.read_gauges(self.state)

    def knowledge(self, agents: NDArray[Any] | None = None) -> Iterator[dict[str, pl.DataFrame]]:
        """The learner's tables for these agents or all, in groups, since all may not fit memory."""
        agents = np.sort(np.flatnonzero(self.society.present) if agents is None else agents)
        agents = agents.astype(np.int32)
        for group in np.array_split(agents, min(len(agents) // AGENTS_AT_ONCE + 1, MAX_GROUPS)):
            yield self.learner.tables(self.state, group)

    def observe(self, among: NDArray[np.bool_] | None = None) -> dict[str, float | None]:
        """The learner's measures now. One of each agent is the mean of those present, or `among`.

        For example, `sim.observe()["share"]`.
        """
        measures = read_measures(self.learner, self.state, self.society.present)
        counted = self.society.present if among is None else among
        return {name: overall(values, counted) for name, values in measures.items()}

    def record(self, agents: NDArray[Any] | None = None) -> None:
        """Store the learner's measures: the population's, and those of these agents or of all."""
        present = self.society.present
        ids = np.flatnonzero(present) if agents is None else agents
        note = partial(self.event_log.note_rows, "observations", game=self.game, time=self.now)
        for name, values in read_measures(self.learner, self.state, present).items():
            note(1, name=name, value=overall(values, present))
            if values.ndim:
                note(len(ids), name=name, agent=ids, value=values[ids])

    def require_metric(self, rule: When, setting: str) -> None:
        """Refuse a rule on a metric that this run does not have."""
        measures = read_measures(self.learner, self.state, self.society.present)
        of_all = [name for name, values in measures.items() if not values.ndim]
        rule.require_metric([*self.learner.gauges, *of_all], setting, [*measures])

    def start(self) -> None:
        """Begin with agents that know nothing."""
        self.vocabulary = Vocabulary(self.society.size)
        self._note_setup()
        try:
            self.state = self.learner.start(self._learners_setup())
        except ValueError as error:
            raise InputError(f"learner: {error}") from error
        for kind, state in parts_of(self.learner, self.state):
            check_state(kind, state, self.society.present)
        self._note_learning()

    def evaluate_as(self, mode: EvaluationMode) -> None:
        """Say what becomes of evaluations from now on."""
        self.evaluations = mode

    def replan(self, plan: RunPlan) -> None:
        """Go on under other settings, as a fork does."""
        if plan.seed != self.plan.seed:
            self.streams = Streams(plan.seed)
            for name, random in self._randoms.items():
                fresh = self.streams.generator(f"process {name}")
                random.bit_generator.state = fresh.bit_generator.state
        self.plan = plan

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
        self.channels.set(changes, holder)

    def release(self, holder: str) -> None:
        """End all that a lasting event set."""
        for part in *self.senses.switches, self.stage.world, self.paused, self.committed:
            part.release(holder)
        self.channels.release(holder)
        self.groups.release(holder)

    def catch_up(self) -> None:
        """Bring the learner and the sensors in line with what an event or a process did."""
        society, catalogue = self.society, self.stage.catalogue
        joined, left = society.take_changes()
        if len(joined) or catalogue is not self._catalogue:
            self.make_room(joined)
            self.state = grow(self.learner, self.state, self._learners_setup())
            self.event_log.note_each("joined", joined, self.game, self.now)
        if self.groups.version != self._tuned:
            self._tuned = self.groups.version
            self._note_setup()
            self.learner.retune(self.state, self._learners_setup())
        if len(left):
            self.learner.forget(self.state, left)
            self.event_log.note_each("left", left, self.game, self.now)
        self.event_log.note_society(society, self.game, self.now)
        self._note_learning()

    def make_room(self, joined: NDArray[np.int32], together: int = 0) -> None:
        """For the engine: extend all but the learner to newcomers, who come so many `together`."""
        self.senses.equip(self.society, self.stage.catalogue, together)
        self.paused.lengthen(self.society.size)
        self.committed.lengthen(self.society.size)
        self.groups.admit(joined)
        self._note_setup()
        self._note_learning()

    def hand_over(self, left: NDArray[np.int32], joined: NDArray[np.int32]) -> None:
        """For the engine: make the next replacement that the society expects."""
        self.society.hand_over(left, joined)
        self._setup = self._setup_of(joined.item(-1) + 1, self._catalogue)
        self.state = self.learner.grow(self.state, self._learners_setup())
        self.learner.forget(self.state, left)

    def _learners_setup(self) -> Setup:
        """The setup for the run's own state. Copies of the state get a vocabulary of their own."""
        # A user's learner may keep and change the arrays that it is given.
        setup: Setup = object.__new__(Setup if is_ours(type(self.learner)) else CopyingSetup)
        vars(setup).update(vars(self._setup), vocabulary=self.vocabulary)
        return setup

    def _note_setup(self) -> None:
        self.learner = self.groups.learner
        self._catalogue, self.speaks = self.stage.catalogue, self.society.speaks
        self._setup = self.setup(self._catalogue)

    def _note_learning(self) -> None:
        if missing := self.society.size - len(self._everyone):
            self._everyone = extended(self._everyone, np.ones(missing, bool))
        self.learns = self._everyone
        if self.paused.any or self.committed.any:
            self.learns = ~(self.paused.values | self.committed.values)[:, 0]

    def save(self) -> dict[str, Any]:
        """The state as a tree of JSON values and arrays."""
        return {
            "society": self.society.save(),
            "stage": self.stage.save(),
            "senses": self.senses.save(),
            "dials": [self.paused.save(), self.committed.save()],
            "channel_changes": self.channels.save(),
            **self.groups.save(),
            "randoms": {name: random.bit_generator.state for name, random in self._randoms.items()},
            "learner": self.learner.save(self.state),
            "chronicle": self.event_log.save(),
        }

    def restore(self, saved: dict[str, Any], rebuild: Callable[[Any], World]) -> None:
        """Take up a saved state. `rebuild` makes a world from its stored description."""
        self.society.restore(saved["society"])
        self.stage.restore(saved["stage"], rebuild)
        agents = self.society.size
        self.senses.restore(saved["senses"], (agents, len(self.stage.catalogue.channels)))
        paused, committed = saved["dials"]
        self.paused.restore(paused, (agents, 1))
        self.committed.restore(committed, (agents, 1))
        self.channels.restore(saved["channel_changes"])
        self.groups.restore(saved)
        for name, state in saved["randoms"].items() if saved["seed"] == self.plan.seed else ():
            self.random(name).bit_generator.state = state
        self._note_setup()
        self.vocabulary = Vocabulary(agents)
        self.state = self.learner.load(self._learners_setup(), saved["learner"])
        self.event_log.restore(saved["chronicle"])
        self.event_log.note_society(self.society, self.game, self.now)
        self._note_learning()
