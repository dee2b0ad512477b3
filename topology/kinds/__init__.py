"""The topologies that a scenario can name. Each builds the society in which a run starts."""
