"""All that a run records besides its games: events, moves, evaluations and changes of society."""

import io
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from sim.core.arrays import Ids, Integers, with_room
from sim.state.knowledge import KnowledgeRecords
from topology import Society
from topology.society.society import CHANGES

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
    "observations": MOMENT | {"name": pl.String, "agent": pl.Int32, "value": pl.Float64},
    "joined": MOMENT | {"agent": pl.Int32},
    "left": MOMENT | {"agent": pl.Int32},
    "graph_changes": MOMENT
    | {"change": pl.Enum(CHANGES), "source": pl.Int32, "target": pl.Int32, "value": pl.Float64},
}
ALWAYS_LISTED = 100
"""An event's `agents` are null if they are more than this, and those of its last row."""
OPEN_ROWS = 2**16
"""A table's newest rows are compressed once there are so many, or their lists hold so many ids."""


class TableArchive:
    """A growing table. The newest rows are numbers in an array, the rest compressed Arrow files."""

    def __init__(self, schema: dict[str, Any]) -> None:
        self._schema = schema
        self._parts: list[bytes] = []
        self.rows = 0
        self._clear()

    def _clear(self) -> None:
        self._cells, self._open = np.empty((0, len(self._schema))), 0
        self._ids, self._listed = np.empty(0, np.int32), 0
        self._texts: list[str | None] = []

    def note(self, rows: int, columns: dict[str, Any], ids: Ids | None = None) -> None:
        """Append rows. A column is an array, or one value for all rows. None and NaN are null.

        Texts that differ by row are a pair: a list of them, and each row's position in it. The
        column of lists is given as their lengths, with -1 for null, and `ids` is their content.
        """
        start, self._open, self.rows = self._open, self._open + rows, self.rows + rows
        self._cells = with_room(self._cells, self._open)
        for column, (name, kind) in enumerate(self._schema.items()):
            value = columns.get(name)
            if kind is pl.String:
                texts, chosen = value if isinstance(value, tuple) else ([value], 0)
                value = chosen + np.int64(len(self._texts))
                self._texts.extend(texts)
            self._cells[start : self._open, column] = value
        if ids is not None:
            start, self._listed = self._listed, self._listed + len(ids)
            self._ids = with_room(self._ids, self._listed)
            self._ids[start : self._listed] = ids
        if self._open + self._listed > OPEN_ROWS:
            self._compress()

    def _newest(self) -> pl.DataFrame:
        columns = {}
        for (name, kind), cells in zip(self._schema.items(), self._cells.T, strict=True):
            values = cells[: self._open]
            if kind.is_numeric():
                columns[name] = pl.Series(values.copy(), nan_to_null=True).cast(kind)
            elif kind.is_nested():
                columns[name] = _lists(values.astype(np.int64), self._ids[: self._listed].copy())
            else:
                texts = self._texts if kind is pl.String else kind.categories
                columns[name] = pl.Series(texts, dtype=kind).gather(values.astype(np.uint32))
        return pl.DataFrame(columns)

    def _compress(self) -> None:
        if self._open:
            self.add(self._newest())
            self._clear()

    def add(self, part: pl.DataFrame) -> None:
        """Append a compressed part."""
        part.write_ipc(file := io.BytesIO(), compression="zstd")
        self._parts.append(file.getvalue())

    def frame(self) -> pl.DataFrame:
        """Return all rows."""
        newest = self._newest() if self._open else pl.DataFrame(schema=self._schema)
        return pl.concat([*map(pl.read_ipc, self._parts), newest])

    def save(self) -> dict[str, Any]:
        """Return all rows in compressed parts, for a checkpoint."""
        self._compress()
        content = np.frombuffer(b"".join(self._parts), np.uint8)
        return {"content": content, "ends": np.cumsum([*map(len, self._parts)], dtype=np.int64)}

    def restore(self, saved: dict[str, Any]) -> None:
        """Take up what `save` returned. Parts of another table raise an error."""
        self._parts = [part.tobytes() for part in np.split(saved["content"], saved["ends"])[:-1]]
        self.rows = self.frame().height


def _lists(lengths: Integers, ids: Ids) -> pl.Series:
    """Cut the ids into a column of lists, null for a length of -1. One by one takes far longer."""
    flat = pl.DataFrame({"row": np.repeat(np.arange(len(lengths)), lengths.clip(0)), "id": ids})
    filled = flat.set_sorted("row").group_by("row", maintain_order=True).agg("id")["id"]
    choices = pl.concat([pl.Series("id", [None, []], filled.dtype), filled])
    return choices.gather(np.where(lengths > 0, np.cumsum(lengths > 0), lengths) + 1)


class EventLog:
    """The run's tables of events, moves, evaluations, arrivals, departures and graph changes."""

    def __init__(self) -> None:
        self._tables: dict[str, TableArchive] = {}
        self._evaluations: list[dict[str, Any]] = []
        """They stay as rows, by which a checkpoint names their files."""
        self._last_hit: dict[str, Ids] = {}
        self.knowledge = KnowledgeRecords()

    def _archive(self, table: str) -> TableArchive:
        if table not in self._tables:
            self._tables[table] = TableArchive(SCHEMAS[table])
        return self._tables[table]

    def note(self, table: str, /, **row: Any) -> None:
        """Add a row to `events` or `evaluations`, with a keyword for each column."""
        if table == "evaluations":
            self._evaluations.append(row)
        else:
            hit = self._unless_repeated(row["name"], row["agents"])
            self._archive(table).note(1, row | {"agents": -1 if hit is None else len(hit)}, hit)

    def _unless_repeated(self, name: str, agents: ArrayLike) -> Ids | None:
        last, hit = self._last_hit.get(name), np.asarray(agents, np.int32)
        if last is not None and (hit is last or np.array_equal(hit, last)):
            return None
        self._last_hit.pop(name, None)
        if hit.size > ALWAYS_LISTED:  # If a read-only array comes again, nothing is compared.
            self._last_hit[name] = hit.copy() if hit.flags.writeable else hit
        return hit.reshape(-1)

    def note_firings(
        self, texts: list[tuple[str, str, str]], agents: Ids, **columns: NDArray[Any]
    ) -> None:
        """Add many rows to `events`, with an array for each column of numbers, and -1 for null.

        The column `text` chooses each row's name, kind and detail among `texts`, and `hits` counts
        its `agents`. Only the last row may have more than `ALWAYS_LISTED`.
        """
        (names, kinds, details), text = zip(*texts, strict=True), columns["text"]
        for earlier in np.flatnonzero(np.bincount(text[:-1])).tolist():
            self._last_hit.pop(names[earlier], None)
        start = len(agents) - columns["hits"][-1]
        if self._unless_repeated(names[text[-1]], agents[start:]) is None:
            agents, columns["hits"][-1] = agents[:start], -1
        for name in "isolates", "components":
            columns[name] = np.where(columns[name] < 0, np.nan, columns[name])
        words = {"name": (names, text), "kind": (kinds, text), "detail": (details, text)}
        rest = {"phase": "start", "agents": columns["hits"]}
        self._archive("events").note(len(text), columns | words | rest, agents)

    def note_rows(self, table: str, rows: int, /, **columns: Any) -> None:
        """Add rows to another table, with the columns as `TableArchive.note` takes them."""
        if rows:
            self._archive(table).note(rows, columns)

    def note_each(self, table: str, agents: Ids, game: ArrayLike, time: ArrayLike) -> None:
        """Note that these agents have `joined` or `left`."""
        self.note_rows(table, len(agents), game=game, time=time, agent=agents)

    def note_moves(self, moves: NDArray[Any]) -> None:
        """Note travellers' moves, as `Society.move` reports them."""
        columns = {name: moves[name] for name in ("game", "agent", "place")}
        move = ("depart", "arrive"), moves["moves"] % 2
        self.note_rows("moves", len(moves), time=moves["due"], move=move, **columns)

    def note_society(self, society: Society, game: int, time: float) -> None:
        """Note the changes to the graph since the last call as made at this moment."""
        for changes in society.take_history():
            columns = dict(zip(SCHEMAS["graph_changes"], (game, time, *changes), strict=True))
            self.note_rows("graph_changes", len(changes.source), **columns)

    def count(self, table: str) -> int:
        """The number of rows in a table so far."""
        return len(self._evaluations) if table == "evaluations" else self._archive(table).rows

    def table(self, name: str) -> pl.DataFrame:
        """Return one of the tables."""
        if name == "evaluations":
            return pl.DataFrame(self._evaluations, schema=SCHEMAS[name])
        return self._archive(name).frame()

    def lives(self, agents: pl.DataFrame) -> pl.DataFrame:
        """Add to the society's table of agents when each of them joined and left."""
        for name in "joined", "left":
            moments = self.table(name).rename({"game": f"{name}_game", "time": f"{name}_time"})
            if moments.height:
                agents = agents.join(moments, on="agent", how="left", maintain_order="left")
            else:  # The same, far sooner.
                agents = agents.hstack(moments.drop("agent").clear(agents.height))
        return agents.with_columns(pl.col("joined_game", "joined_time").fill_null(0))

    def save(self) -> dict[str, Any]:
        """Return all rows, for a checkpoint."""
        return {
            "tables": {name: table.save() for name, table in self._tables.items() if table.rows},
            "evaluations": list(self._evaluations),
            "last_hit": dict(self._last_hit),
            "knowledge": self.knowledge.save(),
        }

    def restore(self, saved: dict[str, Any]) -> None:
        """Take up what `save` returned, in a log that is still empty."""
        for name, table in saved["tables"].items():
            self._archive(name).restore(table)
        self._evaluations, self._last_hit = list(saved["evaluations"]), dict(saved["last_hit"])
        if "knowledge" in saved:
            self.knowledge.restore(saved["knowledge"])
