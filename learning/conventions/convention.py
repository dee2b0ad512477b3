"""What the games about one object share: presets, committed words and consensus."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, ClassVar

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import AfterValidator, Field

from learning import code
from learning.learner import Arrays, Learner, State
from learning.turn import Setup
from learning.vocabulary import Vocabulary
from sim.core.arrays import extended

TOLERANCE = 1e-9


def _check_shares(preset: Any) -> Any:
    if isinstance(preset, dict) and (total := sum(preset.values())) > 1 + TOLERANCE:
        raise ValueError(f"the shares add up to {total:g}, and may add up to 1 at most")
    return preset


Form = Annotated[str, Field(min_length=1)]
Share = Annotated[float, Field(ge=0, le=1)]
Preset = Annotated[
    Form | tuple[Form, ...] | dict[Form, Share] | None, AfterValidator(_check_shares)
]


def preset_words(
    presets: Sequence[Preset], setup: Setup
) -> Iterator[tuple[NDArray[np.int32], str]]:
    """Yield the agents who start with each form, given the preset of each group.

    Groups with the same preset count as one. Raises `ValueError` if the setup does not fit.

        for agents, form in preset_words([self.preset], setup):
            state["word"][agents] = state["vocabulary"].word(form)
    """
    for first, preset in enumerate(presets):
        if preset is None or presets.index(preset) < first:
            continue
        groups = [group for group, other in enumerate(presets) if other == preset]
        members = np.flatnonzero(np.isin(setup.group, groups)).astype(np.int32)
        if isinstance(preset, str):
            yield members, preset
        elif isinstance(preset, tuple):
            communities = setup.places if (setup.community >= 0).any() else 0
            if len(preset) != communities:
                raise ValueError(
                    f"learner.preset lists {len(preset)} words for {communities} communities: "
                    "give one word per community, or a single word for all"
                )
            for community, form in enumerate(preset):
                yield members[setup.community[members] == community], form
        else:
            # Sorted, so that the order in which a file lists the words changes nothing.
            forms = sorted(preset)
            ends = np.cumsum([preset[form] for form in forms]) * len(members) + 0.5 + TOLERANCE
            parts = np.split(setup.random.permutation(members), ends.astype(np.int64))
            yield from zip(parts, forms, strict=False)


class Convention(Learner):
    """The base of learners that name one object, and keep their words in `state["vocabulary"]`.

    A subclass writes `speak`, `interpret` and `align`, as `Naming` does. It then has presets,
    `Commit(word=)`, a stop at consensus, and lexicons in the run folder.

        class Stubborn(Convention):
            def interpret(self, state, turn, word):
                return 0 if state["vocabulary"].holds(turn.agent, word) else UNKNOWN
            ...
    """

    default_world: ClassVar[str | None] = None
    gauges: ClassVar[tuple[str, ...]] = ("distinct_words",)

    preset: Preset = None
    """The starting words: one for all, a list with one per community, or a share for each word."""
    stop_at_consensus: bool = True
    """Whether the run ends once all agents know only one word and no event is to come."""

    def shared_settings(self) -> set[str]:
        return {"stop_at_consensus"}

    def blank(self, setup: Setup) -> State:
        """Return the state before any preset is taught. Add your own arrays here."""
        rows = {name: values[setup.group] for name, values in self._by_group(setup).items()}
        return {"vocabulary": Vocabulary.of(setup), **rows}

    def _by_group(self, setup: Setup) -> Arrays:
        """For a built-in learner's arrays by agent: the value with which each group starts."""
        return {}

    def grow(self, state: State, setup: Setup) -> Any:
        if not (code.is_built_in(self.start) and code.is_built_in(self.blank)):
            return super().grow(state, setup)
        for name, values in self._by_group(setup).items():
            state[name] = extended(state[name], values[setup.group[len(state[name]) :]])
        state["vocabulary"].grow(setup.agents)
        return state

    def start(self, setup: Setup) -> State:
        if setup.channels:
            raise ValueError("this learner has one object and no sensors: leave out `world`")
        state = self.blank(setup)
        for agents, form in preset_words([group.preset for group in self.variants(setup)], setup):
            self.teach(state, agents, form)
        return state

    def load(self, setup: Setup, arrays: Arrays) -> Any:
        state = super().load(setup, arrays)
        if "vocabulary" not in state:
            raise ValueError("the saved state has no vocabulary")
        return state

    def teach(self, state: State, agents: NDArray[np.int32], form: str) -> None:
        state["vocabulary"].teach(agents, form)

    def read_gauges(self, state: State) -> tuple[int, ...]:
        return (state["vocabulary"].distinct,)

    def settled(self, state: State) -> bool:
        return self.stop_at_consensus and state["vocabulary"].agreed

    def summary(self, state: State) -> dict[str, Any]:
        return {"consensus_game": state["vocabulary"].consensus_game}

    def tables(self, state: State, agents: NDArray[np.int32]) -> dict[str, pl.DataFrame]:
        return {"lexicons": state["vocabulary"].lexicons(agents)}
