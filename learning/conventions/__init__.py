"""Models in which agents remember the last words that they heard for one object.

They are written with nothing but what a user's compiled learner has.
"""

from learning.conventions.best_response import BestResponse
from learning.conventions.voter import Voter

__all__ = ["BestResponse", "Voter"]
