"""Making room in a learner's state for newcomers and new sensors, from a fresh and larger one."""

from collections.abc import Callable
from copy import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray

from learning.lists import AgentLists
from learning.turn import Setup
from learning.vocabulary import Vocabulary
from sim.core.arrays import extended


def grown(
    state: dict[str, Any], start: Callable[[Setup], Any], setup: Setup, words: Vocabulary | None
) -> Any:
    """Return the state that `start` makes, with the old one's arrays in the corner of its own."""
    fresh = _start_again(state, start, setup, words) if words else start(setup)
    for name, old in state.items():
        new = fresh.get(name)
        if isinstance(old, AgentLists):
            old.extend(new)
        if not isinstance(old, np.ndarray) or new is None or old.shape == new.shape:
            fresh[name] = old
        elif old.shape[1:] == new.shape[1:]:
            fresh[name] = extended(old, new[len(old) :])
        else:
            new[tuple(map(slice, old.shape))] = old
    return fresh


def _start_again(
    state: dict[str, Any], start: Callable[[Setup], Any], setup: Setup, words: Vocabulary
) -> Any:
    """Return a fresh state to take newcomers' rows from, and use up only their word numbers.

    `start` coins words for all agents. Those of the others are thrown away, so it runs once more
    from a lower number, such that the newcomers' words are the next ones.
    """
    anew, first, forms = copy(setup), int(words.next_word[0]), words.given_forms
    chance = anew.random.bit_generator.state

    def start_from(number: int) -> Any:
        # What `start` teaches must not replace what the agents hold by now.
        vars(anew)["vocabulary"] = words.unheld(setup.agents)
        words.next_word[0], anew.random.bit_generator.state = number, chance
        return start(anew)

    fresh, end = start_from(first), int(words.next_word[0])
    if end == first or words.given_forms != forms:
        return fresh
    # A number that only looks like a new word costs some unused numbers, and nothing else.
    added = np.concatenate([[], *(_added(state.get(name), new) for name, new in fresh.items())])
    kept = added[(first <= added) & (added < end)]
    unused = min(int(kept.min()) - first, first) if len(kept) else 0
    fresh = start_from(first - unused) if unused else fresh
    words.next_word[0] = int(kept.max(initial=first - 1)) + 1 - unused
    return fresh


def _added(old: Any, new: Any) -> NDArray[Any]:
    """Return at least those numbers of a part of a fresh state that `grown` keeps."""
    if isinstance(new, AgentLists):
        return new.contents(slice(len(old or ()), None))[1]
    if not isinstance(new, np.ndarray):
        return np.zeros(0)
    if np.ndim(old) and np.shape(old)[1:] == new.shape[1:]:
        new = new[len(old) :]
    if new.dtype.names:
        return np.concatenate([_added(None, new[name]) for name in new.dtype.names])
    return new.ravel() if new.dtype.kind in "iuf" else np.zeros(0)
