"""The grounded game of Botoko Ekila, Nevens, Verheyen, Beuls and Van Eecke (2024)."""

from learning.grounded.learner import Grounded

__all__ = ["Grounded"]
