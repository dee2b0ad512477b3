"""`Results`, the one way in to a run's or a sweep's results."""

from sim.analysis.results.results import Results

__all__ = ["Results"]
