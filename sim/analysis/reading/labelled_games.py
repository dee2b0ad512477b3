"""An evaluation's games, with what the folder knows of each speaker and topic."""

import polars as pl

from sim.analysis.reading.run_folder import RunFolder


def labelled_games(run: RunFolder, evaluation: str) -> pl.DataFrame:
    """The games with the speaker's `role` and `home` (a place), and the topic's `label:*`."""
    places = dict(run.table("communities").iter_rows()) if run.has("communities") else {}
    numbers = {name: place for place, name in places.items()}
    home = pl.col("community").replace_strict(numbers, default=None, return_dtype=pl.Int32)
    speakers = run.agents().select("role", speaker="agent", home=home)
    games = run.evaluation_games(evaluation).join(speakers, on="speaker", maintain_order="left")
    worlds = [
        run.table(f"worlds/{world}").select(
            "^label:.*$", topic=pl.col("entity").cast(pl.Int32), world=pl.lit(world, pl.Int16)
        )
        for world in games["world"].drop_nulls().unique().sort()
    ]
    if not worlds:
        return games
    labels = pl.concat(worlds, how="diagonal")
    return games.join(labels, on=["world", "topic"], how="left", maintain_order="left")
