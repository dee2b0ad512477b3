"""The small parts of a scenario, and what all settings share."""
