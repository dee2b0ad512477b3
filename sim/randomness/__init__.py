"""Named streams of random numbers, all derived from a seed."""

from sim.randomness.streams import PAGE_GAMES, Streams

__all__ = ["PAGE_GAMES", "Streams"]
