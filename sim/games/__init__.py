"""Drawing games, judging and logging them, and evaluations."""
