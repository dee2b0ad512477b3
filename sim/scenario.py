"""A scenario: everything that decides a run, as frozen and validated data."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    Field,
    PrivateAttr,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from learning import LEARNERS, Grounded, Learner
from sim.core.checksums import checksum
from sim.errors import InputError
from sim.events import EVENTS, Event
from sim.events.event import AnyWorld
from sim.inputs.graphs import FILE_TOPOLOGIES
from sim.settings.agents import LearnerGroup, Sensors, combined
from sim.settings.base import (
    Kinds,
    Settings,
    apply_changes,
    choose,
    class_of,
    explain_invalid,
    one_of,
)
from sim.settings.channel import Channel
from sim.settings.counts import Games
from sim.settings.description import as_html, brief, is_graph
from sim.settings.stop import Stop, When
from sim.worlds import WORLDS
from topology import TOPOLOGIES, Full, Network, Topology

ALL_TOPOLOGIES = [*TOPOLOGIES, *FILE_TOPOLOGIES]
KINDS: Kinds = [*ALL_TOPOLOGIES, *WORLDS, *LEARNERS, *EVENTS]
PARTS: dict[str, Sequence[type[BaseModel]]] = {
    "world": WORLDS,
    "topology": ALL_TOPOLOGIES,
    "learner": LEARNERS,
    "sensors": [Sensors],
    "channel": [Channel],
}


def _topology(given: Any, info: ValidationInfo) -> Any:
    if is_graph(given):
        return Network.of(given)
    return choose(given, ALL_TOPOLOGIES, info, default="full")


class Scenario(Settings):
    """A population, what it talks about, what happens to it, and for how long.

    For example:

        Scenario(topology=SmallWorld(agents=50), learner=Naming(), games=100_000)
    """

    seed: int = Field(1, ge=0)
    """All randomness derives from it."""
    games: Games | None = None
    """The length of the run in games: 1,000,000 unless `duration` is given."""
    duration: float | None = Field(None, gt=0)
    """The length of the run in time. With `games` too, the run ends at whichever comes first."""
    test_games: Games = 100_000
    """Games on held-out entities at the end, with learning off. 0 skips the test."""
    window: Games = 1000
    """Success and coherence in training are means over this many games."""
    inventory_window: int = Field(1000, ge=1)
    """An agent's inventory is the distinct words in this many of its turns as speaker."""
    engine: Literal["auto", "messages"] = "auto"
    """`auto` plays in blocks if the learner is compiled. `messages` sends each message in SimPy."""
    world: AnyWorld | None = None
    """Where scenes come from. By default `shapes`, or `classes` for the neural learner."""
    community_worlds: dict[str, AnyWorld] = Field(default_factory=dict)
    """Communities that have a world of their own, by name."""
    topology: Annotated[Topology, BeforeValidator(_topology)] = Full()
    """Who can meet whom. A script may pass a networkx graph."""
    learner: Annotated[Learner, one_of(LEARNERS, "grounded")] = Grounded()
    """How agents speak, interpret and align."""
    learner_groups: tuple[LearnerGroup, ...] = ()
    """Agents whose learner has other settings, or is of another kind."""
    bystanders: Annotated[int, Field(ge=0)] | Literal["all"] = 0
    """How many of the speaker's other neighbours overhear each game, and learn from it."""
    sensors: Sensors = Sensors()
    """How agents perceive."""
    channel: Channel = Channel()
    """What carries the messages."""
    events: tuple[Annotated[Event, one_of(EVENTS)], ...] = ()
    """What happens during the run."""
    processes: tuple[Callable[..., Any], ...] = ()
    """Your own SimPy processes: functions of `sim` that yield events. They need a script."""
    stop: Stop | None = None
    """A rule that ends the run early."""
    keep_log: bool = True
    """If false, no per-game log is written, and only the default curves are kept."""
    checkpoint_seconds: float = Field(60.0, ge=0)
    """The wall-clock time between checkpoints. It changes no result."""

    _script: tuple[Path, str] | None = PrivateAttr(None)
    _fork: Path | None = PrivateAttr(None)

    @model_validator(mode="before")
    @classmethod
    def _placed_right(cls, given: Any) -> Any:
        keys = given if isinstance(given, Mapping) else ()
        for key in (key for key in keys if key not in cls.model_fields):
            homes = [
                f"{part}.{key}"
                for part, kinds in PARTS.items()
                if any(key in kind.model_fields for kind in kinds)
            ]
            if homes:
                raise InputError(f"{key!r} is a setting of a part. Write {' or '.join(homes)}.")
        return given

    @field_validator("events", "processes", "learner_groups", mode="before")
    @classmethod
    def _listed(cls, given: Any) -> Any:
        return [given] if isinstance(given, Event | LearnerGroup) or callable(given) else given

    @model_validator(mode="after")
    def _complete(self) -> Self:
        # Written past pydantic, so that these stay unset and follow a later change of learner.
        if self.games is None and self.duration is None:
            vars(self)["games"] = 1_000_000
        if self.world is None and self.learner.default_world:
            vars(self)["world"] = class_of(self.learner.default_world, WORLDS)()
        if not self.learner.default_world and (self.sensors != Sensors() or self.community_worlds):
            raise InputError(
                "this learner has no world: leave out `sensors` and `community_worlds`."
            )
        mixes = any(group.learner for group in self.learner_groups)
        learner, _ = combined(self.learner, self.learner_groups if mixes else ())
        if type(learner).observe is Learner.observe:  # Or else the engine checks them.
            for setting, rule in self.rules().items():
                rule.require_metric(learner.gauges, setting)
        for index, event in enumerate(self.events):
            if not event.has_moment:
                raise InputError(
                    f"events.{index}: say when it happens, with `at_game`, `at_time`, `when` or "
                    "`every`."
                )
        if self.window == 0:
            raise InputError("window: give at least one game.")
        return self

    def rules(self) -> dict[str, When]:
        """The stopping rule and the events' triggers, by their settings' names."""
        triggers = {f"events.{index}.when": event.when for index, event in enumerate(self.events)}
        return {name: rule for name, rule in ({"stop": self.stop} | triggers).items() if rule}

    @classmethod
    def of(cls, settings: Mapping[str, Any], base: Path | None = None) -> "Scenario":
        """Build a scenario from nested tables, as in TOML. Paths are relative to `base`.

        For example:

            Scenario.of({"games": 5000, "topology": {"kind": "ring", "agents": 20}})
        """
        try:
            return cls.model_validate(settings, context={"base": base or Path.cwd()})
        except ValidationError as error:
            raise InputError(explain_invalid(error)) from None

    def changed(self, changes: Mapping[str, Any], base: Path | None = None) -> "Scenario":
        """A copy with other settings, given by dotted keys such as `"topology.agents"`.

        Relative paths among the `changes` are taken from `base`. For example:

            scenario.changed({"topology.agents": 50, "channel.loss": 0.1})
        """
        changed = self.of(apply_changes(self, changes, KINDS), base)
        changed._script, changed._fork = self._script, self._fork
        return changed

    def _repr_html_(self) -> str:
        """What was set, and the main parts in any case, as a notebook shows it."""
        shown = {"games", "duration", "world", "topology", "learner", *self.model_fields_set}
        rows = {
            name: list(map(brief, value if isinstance(value, tuple) else [value]))
            for name, value in self
            if name in shown and value not in (None, ())
        }
        return as_html("Scenario", rows)

    @property
    def script(self) -> Path | None:
        """The file that this scenario was loaded from."""
        return self._script[0] if self._script else None

    @property
    def script_checksum(self) -> str | None:
        """That file's checksum when it was loaded."""
        return self._script[1] if self._script else None

    def from_script(self, path: Path) -> "Scenario":
        """A copy that remembers its file, so that a change to the file is noticed."""
        copy = self.model_copy()
        copy._script = path.resolve(), checksum(path)
        return copy

    def after_fork(self, folder: Path) -> "Scenario":
        """A copy that holds only from where the run in this folder was forked."""
        copy = self.model_copy()
        copy._fork = folder
        return copy

    def require_start(self) -> None:
        """Refuse to play from the start what holds only from a fork on."""
        if self._fork:
            raise InputError(
                f"These settings hold only from where {self._fork} was forked, and would give "
                "another history from the start. To play it again, fork its parent with them: "
                "`fork(parent, out, scenario=scenario)`. For a new run that has them throughout, "
                "use `Scenario(**dict(scenario))`."
            )
