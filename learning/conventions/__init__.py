"""Games about one object, written with nothing but what a user's compiled learner has."""

from learning.conventions.best_response import BestResponse
from learning.conventions.convention import Convention
from learning.conventions.naming import Naming
from learning.conventions.voter import Voter

__all__ = ["BestResponse", "Convention", "Naming", "Voter"]
