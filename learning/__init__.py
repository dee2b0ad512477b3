"""What an agent knows and how it learns."""

from learning.game import GAP, NO_WORD, UNDECIDED, UNKNOWN, Block, Outcome, Played, Setup, Turn
from learning.learner import Arrays, Learner

LEARNERS: list[type[Learner]] = []

__all__ = [
    "GAP",
    "LEARNERS",
    "NO_WORD",
    "UNDECIDED",
    "UNKNOWN",
    "Arrays",
    "Block",
    "Learner",
    "Outcome",
    "Played",
    "Setup",
    "Turn",
]
