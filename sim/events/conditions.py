"""Events that change the conditions of play: the channel, and who learns."""

from typing import Any, ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from learning import Convention, Learner
from learning.mixed import kinds_of
from sim.errors import InputError
from sim.events.event import Event, Firing, GradualEvent, at_least_one
from sim.settings.channel import MAX_LATENCY, Channel, Distribution
from sim.settings.who import EVERYONE
from sim.state.simulation import Simulation


class ChangeChannel(GradualEvent):
    """The channel changes in the settings that are given. Open games finish on the old one.

    With `who`, it changes for the games that any of those agents plays.

    For example:

        ChangeChannel(at_time=100, until_time=200, loss=0.5)
    """

    kind: ClassVar[str] = "change-channel"
    keeps_consensus: ClassVar[bool] = True
    lasts: ClassVar[bool] = True

    latency: float | None = Field(None, ge=0, le=MAX_LATENCY)
    """The new mean delay."""
    loss: float | None = Field(None, ge=0, le=1)
    """The new probability of losing a message."""
    distribution: Distribution | None = None
    """The new distribution of delays."""
    sigma: float | None = Field(None, gt=0, le=5)
    """The new spread of lognormal delays."""
    across: bool = False
    """Whether only games between agents of different communities are concerned."""

    _changes = at_least_one(
        "latency", "loss", "distribution", "sigma", ask="give `latency`, `loss` or both."
    )

    @model_validator(mode="after")
    def _shape_holds_for_all(self) -> Self:
        if (self.across or self.who != EVERYONE) and (self.distribution or self.sigma):
            raise InputError(
                "`distribution` and `sigma` hold for all: leave out `who` and `across`."
            )
        return self

    def check(self, sim: Simulation) -> None:
        if self.across and not sim.society.communities:
            raise InputError("`across` needs communities.")

    def apply(self, sim: Simulation, firing: Firing) -> str:
        agents = None if self.who == EVERYONE else firing.agents
        changes = {k: v for k, v in self if k in Channel.model_fields and v is not None}
        detail = ", ".join(f"{name} {value}" for name, value in changes.items())
        for name in changes.keys() & {"latency", "loss"} if self.gradual else ():
            present = sim.channels.value(name, agents, self.across)
            changes[name] = self.towards(firing, name, present, changes[name])
        sim.channels.set(changes, firing.holder, agents, self.across)
        return detail + (" between communities" if self.across else "") + self.stretch()


class ChangeLearner(GradualEvent):
    """Agents keep what they know, and learn with other settings. So does who replaces one.

    For example:

        ChangeLearner(at_game=5000, settings={"beta": 0.1}, who=Who(community="0"))
    """

    kind: ClassVar[str] = "change-learner"
    lasts: ClassVar[bool] = True

    settings: dict[str, Any] = Field(min_length=1)
    """The learner's settings that change, with their new values."""

    def check(self, sim: Simulation) -> None:
        sim.groups.check(self.settings, self.who == EVERYONE, self.gradual)

    def apply(self, sim: Simulation, firing: Firing) -> str:
        agents = None if self.who == EVERYONE else firing.agents
        sim.groups.change(firing.name, self.settings, agents, firing.progress, firing.lasting)
        detail = ", ".join(f"{name} {value}" for name, value in self.settings.items())
        return detail + self.stretch()


class LearningOff(Event):
    """Agents play on, but neither invent, adopt nor align.

    For example:

        LearningOff(at_game=50_000, who=Who(fraction=0.5))
    """

    kind: ClassVar[str] = "learning-off"
    keeps_consensus: ClassVar[bool] = True
    lasts: ClassVar[bool] = True

    def apply(self, sim: Simulation, firing: Firing) -> None:
        sim.paused.set(firing.agents, True, holder=firing.holder)


class LearningOn(Event):
    """Agents whose learning was turned off learn again. Committed agents stay committed.

    For example:

        LearningOn(at_game=80_000)
    """

    kind: ClassVar[str] = "learning-on"
    keeps_consensus: ClassVar[bool] = True
    lasts: ClassVar[bool] = True

    def apply(self, sim: Simulation, firing: Firing) -> None:
        sim.paused.set(firing.agents, False, holder=firing.holder)


class Commit(Event):
    """Agents never change their language again.

    For example:

        Commit(at_game=0, who=Who(fraction=0.1), word="chai")
    """

    kind: ClassVar[str] = "commit"
    lasts: ClassVar[bool] = True

    word: str | None = Field(None, min_length=1)
    """The only word that they know from then on. By default they keep what they know."""

    def check(self, sim: Simulation) -> None:
        if self.word is None:
            return
        for kind in kinds_of(sim.learner):
            if type(kind).teach is Learner.teach:
                raise InputError(
                    f"the learner {type(kind).__name__} cannot be given a word: leave out `word`."
                )
            try:
                kind.check_form(sim.setup(sim.stage.catalogue), self.word)
            except ValueError as error:
                raise InputError(f"learner: {error}") from error

    def may_disturb(self, sim: Simulation) -> bool:
        if self.word is None or not all(isinstance(k, Convention) for k in kinds_of(sim.learner)):
            return self.word is not None
        # While a committed agent has the word, agents can agree on no other.
        held = np.flatnonzero(sim.committed.values[:, 0] & sim.society.present)[:1]
        words = [sim.vocabulary.words(agent) for agent in held.tolist()]
        return not any(self.word in sim.vocabulary.forms(np.array(own, np.int32)) for own in words)

    def apply(self, sim: Simulation, firing: Firing) -> str | None:
        if self.word is not None:
            sim.learner.teach(sim.state, firing.agents, self.word)
        sim.committed.set(firing.agents, True, holder=firing.holder)
        return self.word
