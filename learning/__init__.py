"""What an agent knows and how it learns."""

from learning.game import GAP, NO_WORD, UNDECIDED, UNKNOWN, Block, Outcome, Played, Setup, Turn
from learning.grounded import Grounded
from learning.learner import Arrays, Learner
from learning.naming import Naming
from learning.neural import Neural

LEARNERS: list[type[Learner]] = [Grounded, Naming, Neural]

__all__ = [
    "GAP",
    "LEARNERS",
    "NO_WORD",
    "UNDECIDED",
    "UNKNOWN",
    "Arrays",
    "Block",
    "Grounded",
    "Learner",
    "Naming",
    "Neural",
    "Outcome",
    "Played",
    "Setup",
    "Turn",
]
