"""Neural speakers and listeners that learn by PPO (Verma 2020)."""

from learning.neural.learner import Neural

__all__ = ["Neural"]
