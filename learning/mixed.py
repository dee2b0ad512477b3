"""Learners of several kinds in one population, which the engine sees as one learner.

Each kind has a state of its own with rows for all agents, and takes only its members' steps.
"""

from collections import ChainMap, defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from learning import code
from learning.conventions.convention import Convention
from learning.learner import Arrays, Learner, vocabulary_in
from learning.open_games import Player
from learning.steps import GAME_STEPS, Steps
from learning.turn import CopyingSetup, Setup, Turn
from learning.vocabulary import Vocabulary

KIND = "(kind)"
"""The entry of a group's settings that has the position of its kind. Without it, that is 0."""
OF_VOCABULARY = ("total_words", "distinct_words")
"""The gauges that count over the whole vocabulary, whichever kind reads them."""
OPTIONAL = ("observe", "tables", "reply", "summarise_test")
"""The methods that a mixture has only if one of its kinds does."""


class MixedState(list[Any]):
    """The state of each kind. `kind` has the position of each agent's."""

    def __init__(self, setup: Setup) -> None:
        self.vocabulary, self.kind = Vocabulary.of(setup), _kind_by_agent(setup)

    def make_room(self, one: int, other: int) -> None:
        """Grow the storage of those states whose compiled steps cannot."""
        for part in self:
            if not isinstance(part, dict):
                part.make_room(one, other)


def _of_own_kind(method: str) -> Any:
    """Return a method that hands a turn to the agent's kind, with that kind's state."""

    def hand_on(self: Any, state: MixedState, turn: Turn, *arguments: Any) -> Any:
        number = state.kind.item(turn.agent)
        return getattr(self.kinds[number], method)(state[number], turn, *arguments)

    return hand_on


def _of_members(method: str) -> Any:
    """Return a method that hands each kind its members among some agents, with its state."""

    def hand_on(self: Any, state: MixedState, agents: NDArray[np.int32], *arguments: Any) -> None:
        for number in np.unique(state.kind[agents]).tolist():
            members = agents[state.kind[agents] == number]
            getattr(self.kinds[number], method)(state[number], members, *arguments)

    return hand_on


class Mixed(Learner):
    """The base of the class that `mix` makes for each combination of kinds."""

    gauge_places: ClassVar[tuple[tuple[int, int], ...]]
    """For each gauge: the kind that reads it, and its position among that kind's."""

    kinds: tuple[Learner, ...]
    own: int = 0
    """The kind of the group whose variant this is."""

    speak, reply, interpret, align, candidates = map(_of_own_kind, (*GAME_STEPS, "candidates"))
    forget, teach = _of_members("forget"), _of_members("teach")

    def views(self, setup: Setup, vocabulary: Vocabulary | None = None) -> list[Setup]:
        """Return the setup of each kind. It has only that kind's groups, and others are in -1."""
        views = []
        for number, kind in enumerate(self.kinds):
            groups: list[Mapping[str, Any]] = [{}]
            position = np.full(len(setup.groups), -1, np.int32)
            for group, settings in enumerate(setup.groups):
                if settings.get(KIND, 0) == number:
                    if (own := _known(kind, settings)) not in groups:
                        groups.append(own)
                    position[group] = groups.index(own)
            view: Setup = object.__new__(Setup if code.is_built_in(type(kind)) else CopyingSetup)
            vars(view).update(vars(setup), group=position[setup.group], groups=tuple(groups))
            vars(view).update(vocabulary=vocabulary, random=lambda: setup.random)
            views.append(view)
        return views

    def start(self, setup: Setup) -> MixedState:
        state, coining = MixedState(setup), {}
        for kind, view in zip(self.kinds, self.views(setup, state.vocabulary), strict=True):
            with state.vocabulary.only_for(view.group >= 0):
                state.append(part := kind.start(view))
            coins = hasattr(kind, code.STATE_MODULE) or vocabulary_in(part) is not None
            coining[coins] = type(kind).__name__
        if len(coining) > 1:
            raise ValueError(
                f"{coining[True]} and {coining[False]} cannot talk to each other, because "
                f"{coining[False]} numbers its words by itself. Put `Vocabulary.of(setup)` in its "
                "state, and take its words from there."
            )
        return state

    def save(self, state: MixedState) -> Arrays:
        """A kind's names start with its position."""
        return {
            f"{number} {name}": array
            for number, kind in enumerate(self.kinds)
            for name, array in kind.save(state[number]).items()
        }

    def load(self, setup: Setup, arrays: Arrays) -> MixedState:
        state, saved = MixedState(setup), defaultdict[str, Arrays](dict)
        for key, array in arrays.items():
            number, _, name = key.partition(" ")
            saved[number][name] = array
        for position, view in enumerate(self.views(setup, state.vocabulary)):
            state.append(self.kinds[position].load(view, saved[str(position)]))
        return state

    def grow(self, state: MixedState, setup: Setup) -> MixedState:
        state.kind = _kind_by_agent(setup)
        for number, view in enumerate(self.views(setup, state.vocabulary)):
            state[number] = self.kinds[number].grow(state[number], view)
        return state

    # Settings. Each holds for the kinds that have it.

    def fixed_settings(self) -> set[str]:
        return set().union(*(kind.fixed_settings() for kind in self.kinds))

    def retune(self, state: MixedState, setup: Setup) -> None:
        for number, view in enumerate(self.views(setup, state.vocabulary)):
            self.kinds[number].retune(state[number], view)

    def with_settings(self, settings: Mapping[str, Any]) -> Self:
        for name in settings.keys() - {KIND}:
            owner_of(self, name)
        kinds = tuple(kind.with_settings(_known(kind, settings)) for kind in self.kinds)
        return self.model_copy(update={"kinds": kinds, "own": settings.get(KIND, 0)})

    def variant(self, settings: Mapping[str, Any]) -> Self:
        for name in settings.keys() - {KIND}:
            owner_of(self, name)
        kinds, own = list(self.kinds), settings.get(KIND, 0)
        kinds[own] = kinds[own].variant(_known(kinds[own], settings))
        return self.model_copy(update={"kinds": tuple(kinds), "own": own})

    # What the engine calls

    def steps(self, setup: Setup) -> Steps:
        return _MixedSteps(self, setup)

    def player(self, setup: Setup) -> Player | None:
        if not all(kind._compiles() for kind in self.kinds):
            return None
        from learning.jit.player import MixedPlayer

        return MixedPlayer(self, setup)

    @property
    def update_every(self) -> int | None:
        return next(filter(None, (kind.update_every for kind in self.kinds)), None)

    def update(self, state: MixedState, random: np.random.Generator) -> None:
        for kind, part in parts_of(self, state):
            if kind.update_every:
                kind.update(part, random)

    # Results

    @property
    def fixed_vocabulary(self) -> int | None:
        return self.kinds[0].fixed_vocabulary

    def read_gauges(self, state: MixedState) -> tuple[int, ...]:
        readings = [kind.read_gauges(part) for kind, part in parts_of(self, state)]
        return tuple(readings[kind][place] for kind, place in self.gauge_places)

    def observe(self, state: MixedState) -> Mapping[str, Any]:
        """An agent's value comes from its own kind. A number is one kind's, over its members."""
        measures: dict[str, Any] = {}
        for number, (kind, part) in enumerate(parts_of(self, state)):
            members = state.kind == number
            given = kind.observe(part)
            numbers = [name for name, value in given.items() if not np.ndim(value)]
            among = _observed_among(kind, part, members) if numbers else {}
            for name, value in given.items():
                key = name
                if name in measures and (name in numbers or not np.ndim(measures[name])):
                    key = f"{name}_{type(kind).__name__}"
                if name in numbers:
                    measures[key] = among.get(name)
                else:
                    values: Any = np.ma.filled(np.ma.asarray(value, float), np.nan)
                    measures[key] = np.where(members, values, measures.get(key, np.nan))
        return measures

    def settled(self, state: MixedState) -> bool:
        return all(kind.settled(part) for kind, part in parts_of(self, state))

    def forms(self, state: MixedState, words: NDArray[np.int32]) -> list[str]:
        if state.vocabulary.given_forms:
            return state.vocabulary.forms(words)
        return self.kinds[0].forms(state[0], words)

    def summary(self, state: MixedState) -> dict[str, Any]:
        found = dict(ChainMap(*(kind.summary(part) for kind, part in parts_of(self, state))))
        if not all(isinstance(k, Convention) or "add" in _named_by(type(k)) for k in self.kinds):
            found.pop("consensus_game", None)  # Some keep their words outside the vocabulary.
        return found

    def summarise_test(self, games: pl.DataFrame | None) -> dict[str, Any]:
        return dict(ChainMap(*(kind.summarise_test(games) for kind in self.kinds)))

    def explain_table(self, table: pl.DataFrame, sensors: pl.DataFrame) -> pl.DataFrame:
        explaining = (kind for kind in self.kinds if _has(type(kind), "explain_table"))
        return next(explaining, self.kinds[0]).explain_table(table, sensors)

    def tables(self, state: MixedState, agents: NDArray[np.int32]) -> dict[str, pl.DataFrame]:
        found: dict[str, list[pl.DataFrame]] = {}
        for number, (kind, part) in enumerate(parts_of(self, state)):
            for name, table in kind.tables(part, agents[state.kind[agents] == number]).items():
                found.setdefault(name, []).append(table)
        tables = {name: pl.concat(each, how="diagonal_relaxed") for name, each in found.items()}
        return {
            name: table.sort("agent", maintain_order=True) if "agent" in table.columns else table
            for name, table in tables.items()
        }


class _MixedSteps(Steps):
    """Hands each step to the steps of the agent's kind."""

    speak, reply, interpret, align = map(_of_own_kind, GAME_STEPS)

    def __init__(self, learner: Mixed, setup: Setup) -> None:
        self._views = learner.views
        pairs = zip(learner.kinds, self._views(setup), strict=True)
        self.kinds = [kind.steps(view) for kind, view in pairs]
        self.read_gauges, self.settled = learner.read_gauges, learner.settled

    def grow(self, setup: Setup) -> None:
        for steps, view in zip(self.kinds, self._views(setup), strict=True):
            steps.grow(view)


def mix(kinds: Sequence[Learner]) -> Learner:
    """Return one learner for these kinds. Raises `ValueError` if they cannot talk to each other."""
    first, *others = kinds
    for other in others:
        if reason := _obstacle(first, other) or _obstacle(other, first):
            names = f"{type(first).__name__} and {type(other).__name__}"
            raise ValueError(f"{names} cannot talk to each other, because {reason}.")
    if len({kind.update_every for kind in kinds} - {None}) > 1:
        raise ValueError("the learners train at different intervals: give them one `update_every`.")
    return _class_of(*map(type, kinds)).model_construct(kinds=tuple(kinds)) if others else first


def _obstacle(one: Learner, other: Learner) -> str | None:
    """Say what keeps one kind from playing with another, if anything does."""
    model, name = type(one), type(one).__name__
    if one.default_world and not other.default_world:
        return f"only {name} plays in a world"
    if one.fixed_vocabulary and one.fixed_vocabulary != other.fixed_vocabulary:
        return f"only {name} has a fixed vocabulary of {one.fixed_vocabulary} words"
    if one.replies and not other.replies:
        return f"only {name} replies with a word"
    if one.advises:
        return f"{name} gives advice, which only its own kind can take"
    if _has(model, "player"):
        return f"{name} has a `player` of its own, which plays both sides of a game"
    if peeked := code.peeked_entries(model):
        return f"{name} reads other agents' rows of {peeked[0]!r}, which other kinds do not keep"
    if "neighbours" in _named_by(model) and not isinstance(one, Convention):
        return f"{name} looks at its neighbours in a state that other kinds do not keep"
    return None


@cache
def _named_by(model: type) -> set[str]:
    return code.named_in(code.methods(model).values())


@cache
def _class_of(*models: type[Learner]) -> type[Mixed]:
    """Return a class with what the engine looks up on a learner's class."""
    gauges: dict[str, tuple[int, int]] = {}
    for number, model in enumerate(models):
        for place, name in enumerate(model.gauges):
            is_taken = name in gauges and name not in OF_VOCABULARY
            gauges.setdefault(f"{name}_{model.__name__}" if is_taken else name, (number, place))
    lacking = [name for name in OPTIONAL if not any(_has(model, name) for model in models)]
    # Only a convention's `settled` looks at everyone's words.
    sees_all = any(issubclass(model, Convention) for model in models)
    lacking += [] if sees_all and all(_has(m, "settled") for m in models) else ["settled"]
    namespace = {name: getattr(Learner, name) for name in lacking} | {
        "__module__": __name__,
        "compiled": all(model.compiled for model in models),
        "default_world": models[0].default_world,
        "gauges": tuple(gauges),
        "gauge_places": tuple(gauges.values()),
        "main_measures": tuple(dict.fromkeys(n for model in models for n in model.main_measures)),
        "reports_divergence": any(model.reports_divergence for model in models),
    }
    return type(" + ".join(model.__name__ for model in models), (Mixed,), namespace)


def kinds_of(learner: Learner) -> tuple[Learner, ...]:
    """Return a learner of each kind in a population, mixed or not."""
    return learner.kinds if isinstance(learner, Mixed) else (learner,)


def parts_of(learner: Learner, state: Any) -> list[tuple[Learner, Any]]:
    """Return each of those learners with its state."""
    states = state if isinstance(learner, Mixed) else [state]
    return list(zip(kinds_of(learner), states, strict=True))


def owner_of(learner: Learner, setting: str) -> Learner:
    """Return the kind that has a setting, a variant's own if possible. Raises `ValueError`."""
    kinds = kinds_of(learner)
    for kind in kinds[learner.own if isinstance(learner, Mixed) else 0], *kinds:
        if setting in type(kind).model_fields:
            return kind
    raise ValueError(f"{type(learner).__name__} has no setting {setting!r}.")


def _kind_by_agent(setup: Setup) -> NDArray[np.int32]:
    """Return the position of each agent's kind."""
    return np.array([group.get(KIND, 0) for group in setup.groups], np.int32)[setup.group]


def _has(model: type, method: str) -> bool:
    return any(code.definitions(model, method))


def _known(kind: Learner, settings: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name in type(kind).model_fields}


def _observed_among(kind: Learner, state: Any, members: NDArray[np.bool_]) -> Mapping[str, Any]:
    """Return a kind's measures of only its members' rows, or none if it cannot give them."""
    if not (members.any() and isinstance(state, dict)):
        return {}
    rows = {
        name: part[members]
        for name, part in state.items()
        if isinstance(part, np.ndarray) and part.shape[:1] == members.shape
    }
    try:
        return kind.observe(state | rows)
    except (IndexError, ValueError):  # It looks rows up by the agents' ids.
        return {}
