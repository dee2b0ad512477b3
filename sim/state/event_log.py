"""All that a run records besides its games: events, moves, evaluations, arrivals and departures."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

MOMENT: dict[str, Any] = {"game": pl.Int64, "time": pl.Float64}
SCHEMAS: dict[str, dict[str, Any]] = {
    "events": MOMENT
    | dict.fromkeys(["name", "kind", "phase"], pl.String)
    | {"agents": pl.List(pl.Int32), "detail": pl.String}
    | dict.fromkeys(["isolates", "components"], pl.Int32),
    "moves": MOMENT | {"agent": pl.Int32, "move": pl.String, "place": pl.Int32},
    "evaluations": {"name": pl.String}
    | MOMENT
    | dict.fromkeys(["pairs", "split", "table"], pl.String)
    | {"games": pl.Int64}
    | dict.fromkeys(["success", "coherence", "inventory", "chance"], pl.Float64),
    "joined": MOMENT | {"agent": pl.Int32},
    "left": MOMENT | {"agent": pl.Int32},
}


class EventLog:
    """The rows of the run's tables of events, moves, evaluations, arrivals and departures."""

    def __init__(self) -> None:
        self.rows: dict[str, list[dict[str, Any]]] = {name: [] for name in SCHEMAS}

    def note(self, table: str, /, **row: Any) -> None:
        """Add a row to one of the tables, with a keyword for each column."""
        self.rows[table].append(row)

    def note_each(self, table: str, agents: NDArray[np.int32], game: int, time: float) -> None:
        """Note that these agents have `joined` or `left` at this moment."""
        self.rows[table] += [{"agent": one, "game": game, "time": time} for one in agents.tolist()]

    def count(self, table: str) -> int:
        """The number of rows in a table so far."""
        return len(self.rows[table])

    def save(self) -> dict[str, Any]:
        """Return all rows, for a checkpoint."""
        return self.rows

    def restore(self, saved: dict[str, Any]) -> None:
        """Take up what `save` returned."""
        self.rows = saved

    def table(self, name: str) -> pl.DataFrame:
        """Return one of the tables."""
        return pl.DataFrame(self.rows[name], schema=SCHEMAS[name])

    def lives(self, agents: pl.DataFrame) -> pl.DataFrame:
        """Add to the society's table of agents when each of them joined and left."""
        for name in "joined", "left":
            moments = self.table(name).rename({"game": f"{name}_game", "time": f"{name}_time"})
            agents = agents.join(moments, on="agent", how="left", maintain_order="left")
        return agents.with_columns(pl.col("joined_game", "joined_time").fill_null(0))
