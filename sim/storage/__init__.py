"""Writing a run folder, and reading back what is needed to continue it."""
