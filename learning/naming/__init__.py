"""The minimal naming game of Baronchelli, Felici, Caglioti, Loreto and Steels (2006)."""

from learning.naming.learner import Naming

__all__ = ["Naming"]
