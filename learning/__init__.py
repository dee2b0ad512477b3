"""What an agent knows and how it learns."""

from learning.conventions import BestResponse, Convention, Naming, Voter
from learning.conventions.convention import Preset, preset_words
from learning.grounded import Grounded
from learning.learner import Arrays, Learner, State
from learning.lists import AgentLists
from learning.models.category_game import CategoryGame
from learning.models.competition import Competition
from learning.models.language_model import LanguageModel
from learning.models.name_game import NameGame
from learning.models.policy import Policy
from learning.models.signalling import Signalling
from learning.models.utterance_selection import UtteranceSelection
from learning.neural import Neural
from learning.open_games import NEVER_LOST, OPEN, Games, Player
from learning.sequence import INTERPRET, LISTENER_ALIGNS, OVERHEAR, SPEAK, SPEAKER_ALIGNS
from learning.steps import StepError, Steps
from learning.turn import (
    ALIGNS,
    GAP,
    NO_WORD,
    OWN_WORD,
    POINTS,
    SAYS,
    UNDECIDED,
    UNKNOWN,
    Outcome,
    Setup,
    Turn,
)
from learning.vocabulary import Vocabulary
from sim.core.arrays import extended

LEARNERS: list[type[Learner]] = [
    Grounded,
    Naming,
    BestResponse,
    Voter,
    Neural,
    CategoryGame,
    NameGame,
    UtteranceSelection,
    Competition,
    Signalling,
    Policy,
    LanguageModel,
]

__all__ = [
    "ALIGNS",
    "GAP",
    "INTERPRET",
    "LEARNERS",
    "LISTENER_ALIGNS",
    "NEVER_LOST",
    "NO_WORD",
    "OPEN",
    "OVERHEAR",
    "OWN_WORD",
    "POINTS",
    "SAYS",
    "SPEAK",
    "SPEAKER_ALIGNS",
    "UNDECIDED",
    "UNKNOWN",
    "AgentLists",
    "Arrays",
    "BestResponse",
    "CategoryGame",
    "Competition",
    "Convention",
    "Games",
    "Grounded",
    "LanguageModel",
    "Learner",
    "NameGame",
    "Naming",
    "Neural",
    "Outcome",
    "Player",
    "Policy",
    "Preset",
    "Setup",
    "Signalling",
    "State",
    "StepError",
    "Steps",
    "Turn",
    "UtteranceSelection",
    "Vocabulary",
    "Voter",
    "extended",
    "preset_words",
]
