"""The rules of a game, which the engine calls step by step or a block at a time."""

from abc import abstractmethod
from collections.abc import Mapping
from types import FunctionType
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import ValidationError

from learning import code
from learning.growth import grown
from learning.leading import StepLeader
from learning.lists import AgentLists
from learning.open_games import Player
from learning.steps import StepError, Steps
from learning.turn import NO_WORD, Outcome, Setup, Turn
from learning.vocabulary import Vocabulary, pronounce
from sim.core.settings import FrozenSettings

Arrays = dict[str, NDArray[Any]]
State = dict[str, Any]
LENGTHS, ITEMS = " (lengths)", " (items)"
"""What is added to the name of an `AgentLists`, for the two arrays that save it."""
PART = " (vocabulary) "
"""What stands between the name of a `Vocabulary` and that of each array that saves it."""
FOR_ALL = ("start", "update", "update_every", "advises", "read_gauges", "settled", "observe")
"""The methods that are called once for the whole population, and not for an agent."""
READ_ONCE = ("start", "update_every", "advises", "fixed_vocabulary")
"""The methods whose answers hold for the whole run."""


class Learner(FrozenSettings):
    """The base of all learners: a subclass's fields are its settings, and its methods the rules.

    What the agents know is in the `state` that `start` returns.

    A game calls `speak` for the speaker, `interpret` for the listener and `align` for the
    speaker. Then the listener learns the topic: it is asked to `speak` with learning off, which
    measures coherence, and to `align`. Only `start` and those three steps must be written:

        class Copier(Learner):
            default_world = None

            def start(self, setup):
                return {"word": np.arange(setup.agents)}

            def speak(self, state, turn):
                return state["word"][turn.agent]

            def interpret(self, state, turn, word):
                return 0 if state["word"][turn.agent] == word else UNKNOWN

            def align(self, state, turn, word, outcome):
                state["word"][turn.agent] = word

        run(Scenario(learner=Copier(), games=1000))
    """

    kind: ClassVar[str] = ""
    """The name of a built-in learner in TOML files."""
    compiled: ClassVar[bool] = False
    """Whether numba compiles the steps, which then play on the block path."""
    default_world: ClassVar[str | None] = "shapes"
    """The kind of world played when none is given. None: scenes are one entity, unsensed."""
    gauges: ClassVar[tuple[str, ...]] = ()
    """Names of the integer columns that `read_gauges` adds to the log."""
    main_measures: ClassVar[tuple[str, ...]] = ()
    """Those of `observe`'s measures that lead the report, the plot and the closing table."""
    reports_divergence: ClassVar[bool] = False
    """Whether the summary says how far apart the speakers' languages are in the held-out test."""

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        """Refuse a setting that would hide a method, or be hidden by a property."""
        super().__pydantic_init_subclass__(**options)
        for name in cls.model_fields:
            if isinstance(vars(Learner).get(name), FunctionType | property):
                raise TypeError(
                    f"{cls.__name__} has a setting named {name}, which every learner has as a "
                    f"method or property. Rename the setting, for example to {name}_value."
                )

    @abstractmethod
    def start(self, setup: Setup) -> Any:
        """Return the state of a population that knows nothing, or raise `ValueError`."""

    @abstractmethod
    def speak(self, state: Any, turn: Turn) -> int:
        """Return the agent's word for the topic, a number from 0, or `NO_WORD`."""

    def reply(self, state: Any, turn: Turn, word: int) -> int:
        """Return the listener's word, or `NO_WORD`. It travels back with the pointing.

        It is optional, and comes before `interpret`. That and both `align` steps see it as
        `turn.reply`. A game is then coherent if the two words are the same.
        """
        return NO_WORD

    @property
    def replies(self) -> bool:
        """Whether the learner has a `reply`."""
        return type(self).reply is not Learner.reply

    @abstractmethod
    def interpret(self, state: Any, turn: Turn, word: int) -> int:
        """Return the position that the listener points to, `UNKNOWN` or `UNDECIDED`."""

    @abstractmethod
    def align(self, state: Any, turn: Turn, word: int, outcome: Outcome) -> None:
        """Learn from a game. Not called for an agent whose learning is off."""

    # State

    def save(self, state: Any) -> Arrays:
        """Return the state as named arrays. A state that is such a dict needs no override."""
        arrays = {}
        for name, value in state.items():
            if isinstance(value, AgentLists):
                arrays[name + LENGTHS], arrays[name + ITEMS] = value.contents()
            elif isinstance(value, Vocabulary):
                arrays |= {name + PART + part: array for part, array in value.save().items()}
            else:
                arrays[name] = value
        return arrays

    def load(self, setup: Setup, arrays: Arrays) -> Any:
        """Rebuild the state from what `save` returned. It may keep the arrays."""
        state: dict[str, Any] = dict(arrays)
        for name in [key.removesuffix(LENGTHS) for key in arrays if str(key).endswith(LENGTHS)]:
            state[name] = AgentLists.of(state.pop(name + LENGTHS), state.pop(name + ITEMS))
        if parts := [key for key in arrays if PART in str(key)]:
            state[parts[0].partition(PART)[0]] = vocabulary = Vocabulary.of(setup)
            saved = {key.partition(PART)[2]: state.pop(key) for key in parts}
            vocabulary.restore(saved, setup.agents)
        return state

    def grow(self, state: Any, setup: Setup) -> Any:
        """Return the state with room for the agents, sensors and categories that were added.

        By default, the old arrays take the corner of those of a fresh state, and numbers stay.
        The old state may share its memory with the new one, and must not be used again.
        """
        own = vocabulary_in(state)
        if vocabulary := own or setup.vocabulary:
            vocabulary.grow(setup.agents)
            if own and not any(isinstance(p, np.ndarray | AgentLists) for p in state.values()):
                return state
        if type(self).save is Learner.save:
            return grown(state, self.start, setup, vocabulary)

        def start(anew: Setup) -> Any:
            return Learner.load(self, anew, self.save(self.start(anew)))

        parts = grown(Learner.load(self, setup, self.save(state)), start, setup, vocabulary)
        return self.load(setup, Learner.save(self, parts))

    def forget(self, state: Any, agents: NDArray[np.int32]) -> None:
        """Release what these agents knew, since they have left for good.

        By default, their `AgentLists` are emptied, and the `Vocabulary` counts them no more. Their
        rows of arrays stay as they were.
        """
        if vocabulary := vocabulary_in(state):
            vocabulary.forget(agents)
        for lists in state.values() if isinstance(state, dict) else ():
            if isinstance(lists, AgentLists):
                lists.arrays.heads["length"][agents] = 0

    def teach(self, state: Any, agents: NDArray[np.int32], form: str) -> None:
        """Make this the only word that these agents know, as `Commit(word=)` asks.

        The `Vocabulary` has its number: `state["word"][agents] = state["vocabulary"].word(form)`.
        """
        raise NotImplementedError

    def check_form(self, setup: Setup, form: str) -> None:
        """Raise `ValueError` if this word cannot be taught. It is asked before a run starts."""

    # Settings by group

    def shared_settings(self) -> set[str]:
        """Return the names of the settings that cannot differ between groups of agents.

        By default, those that a method for the whole population names, such as `start`, unless that
        looks at the groups.
        """
        shared: set[str] = set()
        for root in FOR_ALL:
            named = code.named_in(code.methods(type(self), [root]).values())
            shared |= set() if named & {"variants", "groups"} else named
        return shared & set(type(self).model_fields)

    def fixed_settings(self) -> set[str]:
        """Return the names of the settings that cannot change in the course of a run.

        By default, those that `start` names, or a property that is read once, such as `advises`.
        """
        named = code.named_in(code.methods(type(self), READ_ONCE).values())
        return named & set(type(self).model_fields)

    def retune(self, state: Any, setup: Setup) -> None:
        """Bring what the state has copied from settings up to date, after a `ChangeLearner`."""

    def with_settings(self, settings: Mapping[str, Any]) -> Self:
        """Return the learner with these settings, or raise `ValueError` for a wrong one."""
        if not settings:
            return self
        model = type(self)
        for name in settings:
            if name not in model.model_fields and name not in model.deleted_settings:
                known = ", ".join(model.model_fields) or "none"
                raise ValueError(f"{model.__name__} has no setting {name!r}. It has: {known}")
        try:
            return model(**{n: getattr(self, n) for n in self.model_fields_set} | dict(settings))
        except ValidationError as error:
            first = error.errors()[0]
            raise ValueError(": ".join([*map(str, first["loc"][:1]), first["msg"]])) from error

    def variant(self, settings: Mapping[str, Any]) -> Self:
        """Return the learner of a group of agents, with these settings changed.

        Raises `ValueError` for a setting that is unknown, invalid, or must be the same for all.
        """
        changed = self.with_settings(settings)
        for name in sorted(self.shared_settings() & set(settings)) if settings else ():
            if getattr(changed, name) != getattr(self, name):
                raise ValueError(
                    f"{name} cannot differ between groups, because {type(self).__name__} uses it "
                    "for the whole population: set it on the learner"
                )
        return changed

    def variants(self, setup: Setup) -> list[Self]:
        """Return the learner of each of `setup.groups`, for a `start` that depends on the group."""
        return [self.variant(settings) for settings in setup.groups]

    # What the engine calls

    def steps(self, setup: Setup) -> Steps:
        """Return the steps for the SimPy path."""
        groups: list[Any] = self.variants(setup)
        if code.has_only_built_in_steps(type(self)):
            return Steps(groups, setup)
        if self._compiles():
            # numba is slow to import, so it waits until a learner needs it.
            from learning.jit.player import CompiledRules

            groups = [CompiledRules(groups, group) for group in range(len(groups))]
        return Steps(groups, setup, type(self).__name__)

    def player(self, setup: Setup) -> Player | None:
        """Return what plays a table of games on the block path, or None without compiled steps."""
        if not self._compiles():
            return None
        from learning.jit.player import CompiledPlayer

        return CompiledPlayer(self.variants(setup), setup)

    def _leader(self, setup: Setup) -> Any:
        """Return what leads the learner through recorded games."""
        from learning.jit.player import CompiledLeader

        return (CompiledLeader if self._compiles() else StepLeader)(self, setup)

    def _compiles(self) -> bool:
        """Whether the steps are compiled. Changing a built-in one takes its own `compiled`."""
        model = type(self)
        if not self.compiled:
            return False
        author, _ = next(code.definitions(model, "compiled"), (model, None))
        if "compiled" in model.model_fields:  # Written with a type, like a setting.
            author = model
        if code.is_built_in(author):
            return not self.advises and code.has_only_built_in_steps(model)
        if self.advises:
            raise StepError(
                f"{model.__name__} gives advice, which compiled steps cannot: "
                "take out `compiled = True`."
            )
        return True

    # Training in batches

    @property
    def update_every(self) -> int | None:
        """The number of games between calls of `update`."""
        return None

    def update_interval(self, founders: int) -> int | None:
        """Return that number for a run that starts with this many agents."""
        return self.update_every

    def update(self, state: Any, random: np.random.Generator) -> None:
        """Train on the experience gathered since the last call."""

    # Advice

    @property
    def advises(self) -> bool:
        """Whether agents pass their successes on to their fellows."""
        return False

    def advice(self, state: Any, turn: Turn, word: int) -> Arrays:
        """Return the experience to share after a success, whether or not the agent learns."""
        raise NotImplementedError

    def hear(self, state: Any, agent: int, advice: Arrays) -> None:
        """Take in one piece of advice. Not called for an agent whose learning is off."""
        raise NotImplementedError

    # Results

    @property
    def fixed_vocabulary(self) -> int | None:
        """The number of words, where agents choose among given ones and invent none."""
        return None

    def read_gauges(self, state: Any) -> tuple[int, ...]:
        """Return the present value of each of the `gauges`."""
        return ()

    def observe(self, state: Any) -> Mapping[str, Any]:
        """Return measures by name: each a number, or an array with a value for each agent.

        It is never compiled, and must change nothing. NaN stands for no value. For example:

            return {"share": state["x"].mean(), "x": state["x"]}
        """
        return {}

    def settled(self, state: Any) -> bool:
        """Whether the run should end, if no event is left to disturb it.

        It means consensus: every further game that is not lost would succeed and be coherent.
        The summary's `consensus_game` says since which game it has been true.
        """
        return False

    def forms(self, state: Any, words: NDArray[np.int32]) -> list[str]:
        """Spell these words."""
        vocabulary = vocabulary_in(state)
        return vocabulary.forms(words) if vocabulary else pronounce(words)

    def tokens(self, words: NDArray[np.int32]) -> list[list[int]] | None:
        """Return the tokens of each word, if words are sequences of tokens."""
        return None

    def summary(self, state: Any) -> dict[str, Any]:
        """Return the keys that this learner adds to `summary.json`."""
        return {}

    def summarise_test(self, games: pl.DataFrame | None) -> dict[str, Any]:
        """Return the keys that this learner adds to `summary.json` from the held-out test.

        `games` is None if there was no test. Besides the log's columns, it has the speaker's
        `role` and `home` (a place), and the topic's labels as `label:<name>`.
        """
        return {}

    def explain_table(self, table: pl.DataFrame, sensors: pl.DataFrame) -> pl.DataFrame:
        """Return one of the `tables` that has a `channel` column, as `explain` should show it.

        `sensors` has the row of `sensors.parquet` for each of its rows.
        """
        return table

    def tables(self, state: Any, agents: NDArray[np.int32]) -> dict[str, pl.DataFrame]:
        """Return what these agents know, as the tables of the run folder, by name."""
        return {}

    def candidates(self, state: Any, turn: Turn) -> pl.DataFrame | None:
        """Return the words that the agent weighs for the topic, with their scores, best first."""
        return None


def vocabulary_in(state: Any) -> Vocabulary | None:
    """Return the vocabulary that a state holds, if any."""
    for value in state.values() if isinstance(state, dict) else ():
        if isinstance(value, Vocabulary):
            return value
    return None
