"""In formats 1 and 2, each of the games about one object saved its words in a way of its own."""

from typing import Any

import numpy as np

from learning import NO_WORD
from learning.learner import PART

GIVEN = {"given_forms", "given_words"}
NUMBERS = {"next_word", "games", "consensus"}


def upgrade_words(saved: dict[str, Any]) -> None:
    """Turn the state of `Naming`, `Voter`, `BestResponse` or a subclass into a vocabulary."""
    state = saved.get("learner")
    if not isinstance(state, dict):
        return
    if GIVEN | {"tally", "lengths", "words"} <= set(state):
        (tally,) = state.pop("tally")
        parts = {name: tally[name] for name in NUMBERS}
        parts |= {name: state.pop(name) for name in ("lengths", "words")}
        parts["silent"] = tally["present"] - np.count_nonzero(parts["lengths"])
    elif GIVEN | NUMBERS | {"heard", "silent"} <= set(state):
        parts = {name: state.pop(name) for name in (*NUMBERS, "silent")}
        heard = state.pop("heard")[:, ::-1]  # It had the latest word first.
        parts |= {"lengths": (heard != NO_WORD).sum(axis=1), "words": heard[heard != NO_WORD]}
    else:
        return
    parts["given_forms"] = np.array(state.pop("given_forms"), np.str_)
    parts["given_words"] = np.array(state.pop("given_words"), np.int32)
    state |= {f"vocabulary{PART}{name}": np.asarray(part) for name, part in parts.items()}
