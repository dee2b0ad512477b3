"""What a learner is told about its population and about each game, and what it answers."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from learning.neighbours import Neighbourhoods, Neighbours
from sim.core.draws import FIRST_OWN, PHASES, SHARED, uniform

Value = TypeVar("Value")

GAP = np.float32(np.inf)
"""A missing reading. It is infinitely far from every value, so no NaN reaches a learner."""

NO_WORD = -1
"""What a speaker with nothing to say utters."""

UNKNOWN = -1
"""The pointing of a listener who does not know the word."""

UNDECIDED = -2
"""The pointing of a listener whose best entities tie."""

HIDDEN = -1
"""A listener's topic, until the feedback."""

SAYS, POINTS, OWN_WORD, ALIGNS = range(PHASES)
"""The phases of a turn, each of which has its own random numbers."""
REPLIES = PHASES
"""A reply stands in for the listener's own word, and takes the random numbers of `OWN_WORD`."""


class Outcome(IntEnum):
    """How a game ended."""

    SUCCESS = 0
    MISUNDERSTOOD = 1
    UNKNOWN_WORD = 2
    NO_WORD = 3
    LOST = 4


class Lazy(Generic[Value]):
    """A field of `Setup` that may be given as a function, which is called on first use."""

    def __init__(self, default: Callable[["Setup"], Value]) -> None:
        self._default = default

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __set__(self, setup: "Setup", value: Value | Callable[[], Value] | None) -> None:
        vars(setup)[self._name] = value

    def __get__(self, setup: "Setup | None", owner: type) -> Value:
        # The dataclass reads the field's default, None, from the class.
        value: Any = None
        if setup is not None:
            value = vars(setup)[self._name]
            if value is None or callable(value):
                value = vars(setup)[self._name] = value() if value else self._default(setup)
        return value  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Setup:
    """The shape of a population and of what it senses, as a learner's `start` gets it.

    Agents, sensors and categories are only ever added, at the end. A learner of your own gets
    copies of the run's arrays, which its state may keep.
    """

    agents: int
    """The number of agents so far, with those who have left."""
    speaks: NDArray[np.bool_]
    """Per agent: whether it ever speaks."""
    listens: NDArray[np.bool_]
    """Per agent: whether it ever listens."""
    community: NDArray[np.int32]
    """Per agent: its community, or -1."""
    places: int
    """The number of communities, or 1 where there are none."""
    channels: tuple[str, ...]
    """The names of the sensors."""
    categories: NDArray[np.int32]
    """Per sensor: its number of categories, or 0 for a numeric sensor."""
    centre: NDArray[np.float32]
    """Per sensor: the mean reading over the training entities."""
    spread: NDArray[np.float32]
    """Per sensor: the standard deviation of those readings, above 0."""
    largest_scene: int
    """The most entities that a scene can have."""
    random: Lazy[np.random.Generator] = Lazy(lambda _: np.random.default_rng(0))
    """For draws that belong to no game, such as initial parameters."""
    degree: Lazy[NDArray[Any]] = Lazy(lambda setup: np.full(setup.agents, setup.agents - 1))
    """Per agent: its number of neighbours."""
    attributes: Lazy[Mapping[str, NDArray[np.float64]]] = Lazy(lambda _: {})
    """The graph's numeric node attributes by name, each with a value per agent."""
    group: Lazy[NDArray[np.int32]] = Lazy(lambda setup: np.zeros(setup.agents, np.int32))
    """Per agent: its position in `groups`, or -1 if it has another kind of learner."""
    groups: tuple[Mapping[str, Any], ...] = ({},)
    """The settings in which each group differs from the learner. The first differs in none."""
    travels: Lazy[NDArray[np.bool_]] = Lazy(lambda setup: np.zeros(setup.agents, np.bool_))
    """Per agent: whether it is a traveller."""
    world_moments: NDArray[np.float32] | None = None
    """The mean and standard deviation of each world's training readings: (worlds, 2, sensors)."""
    vocabulary: Any = None
    """The run's words. Take them with `Vocabulary.of(setup)`."""
    neighbourhoods: Neighbourhoods | None = None
    """What `turn.neighbours` reads."""
    read_table: Any = None
    """The reader of users' tables, `sim.inputs.tables.read_table`, which lies above `learning`."""


class CopyingSetup(Setup):
    """A `Setup` that copies each of the run's arrays when it is first asked for."""

    def __getattribute__(self, name: str) -> Any:
        value = super().__getattribute__(name)
        if name not in Setup.__dataclass_fields__ or not isinstance(value, np.ndarray | Mapping):
            return value
        copies = vars(self).setdefault("copies", {})
        if name not in copies:
            copies[name] = deepcopy(value if isinstance(value, np.ndarray) else dict(value))
        return copies[name]


@dataclass(slots=True)
class Turn:
    """One agent's side of one game, as each step of a learner gets it."""

    game: int
    """The game's number, from 0."""
    agent: int
    """The number of the agent whose step this is."""
    speaking: bool
    """Whether the agent is the speaker of this game."""
    learning: bool
    """When false, no step may change the state: `speak` must not invent."""
    place: int
    """The community in which the game is played, or -1."""
    percepts: NDArray[np.float32]
    """Entities by sensors: scaled numbers, category codes, or `GAP`. Read-only."""
    readable: NDArray[np.bool_]
    """Per sensor: whether the agent senses it in this game. Ignore the other percepts."""
    topic: int
    """The topic's position in the scene. A listener sees -1 until the feedback arrives."""
    draw: float
    """A uniform number in [0, 1) that belongs to this step."""
    memory: NDArray[Any] | None = None
    """What the learner wants to remember between the steps of this game."""
    partner: int = -1
    """The other player. For a bystander, the speaker."""
    key: int = 0
    """The run's key for `random` and `shared_draw`."""
    world: int = 0
    """The number of the game's world. Compiled steps do not get it."""
    neighbourhoods: Neighbourhoods | None = None
    """What `neighbours` reads."""
    phase: int = SAYS
    drawn: int = 0
    """How often `random` was called in this phase."""
    reply: int = NO_WORD
    """The listener's word, once `reply` has given it. A bystander sees its own."""

    def random(self) -> float:
        """Return a further uniform number in [0, 1), another at each call."""
        self.drawn += 1
        return self._own(self.drawn)

    @property
    def shared_draw(self) -> float:
        """A uniform number in [0, 1) that is the same for everyone in this game, at every step."""
        return uniform(self.key, int(self.game), 0, SHARED)

    @property
    def neighbours(self) -> Neighbours:
        """Those whom the agent can meet now, with `len`, indexing, iteration and `in`."""
        if self.neighbourhoods is None:
            raise ValueError("turn.neighbours needs a run")
        return Neighbours(self.neighbourhoods.links(), self.agent, self.game)

    def enter(self, phase: int, draw: float | None = None) -> None:
        """Begin a step. The engine calls this. Without `draw`, the phase's first is taken."""
        self.phase, self.drawn = phase, 0
        self.draw = self._own(0) if draw is None else draw

    def _own(self, number: int) -> float:
        counter = FIRST_OWN - self.phase - PHASES * number
        return uniform(self.key, int(self.game), int(self.agent), counter)
