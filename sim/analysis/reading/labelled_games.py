"""An evaluation's games, with what the folder knows of each speaker and topic."""

import polars as pl

from sim.analysis.reading.run_folder import LABELS, RunFolder


def labelled_games(run: RunFolder, evaluation: str) -> pl.DataFrame:
    """The games with the speaker's `role` and `home` (a place), and the topic's `label:*`."""
    numbers = {name: place for place, name in run.places().items()}
    home = pl.col("community").replace_strict(numbers, default=None, return_dtype=pl.Int32)
    speakers = run.agents().select("role", speaker="agent", home=home)
    games = run.evaluation_games(evaluation).join(speakers, on="speaker", maintain_order="left")
    worlds = games["world"].drop_nulls().unique().sort()
    labels = run.entities(worlds).select("world", "topic", LABELS)
    return games.join(labels, on=["world", "topic"], how="left", maintain_order="left")
