"""What an agent knows and how it learns."""

from learning.conventions.best_response import BestResponse
from learning.conventions.convention import Convention, Preset, preset_words
from learning.conventions.naming import Naming
from learning.conventions.voter import Voter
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
from learning.open_games import Games, Player
from learning.steps import StepError, Steps
from learning.turn import GAP, NO_WORD, UNDECIDED, UNKNOWN, Outcome, Setup, Turn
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
    "GAP",
    "LEARNERS",
    "NO_WORD",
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
