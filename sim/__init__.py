"""A scenario in, a run folder out."""
