"""A society while it runs: its agents, their meetings, and the changes that events make."""
