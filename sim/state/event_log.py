"""All that a run records besides its games: events, moves, evaluations and changes of society."""

import io
from functools import cached_property
from itertools import chain, compress
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from sim.core.arrays import checked
from sim.state.knowledge_records import KnowledgeRecords
from topology import Society
from topology.basics.travel import JOURNEY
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
OPEN_CELLS = 2**18
"""A table's newest entries are compressed once they take about as much memory as so many ids."""
ENTRY_CELLS = 32
TEXTS = {"events": ("name", "kind", "detail", "phase"), "observations": ("name",)}
PARTS = {
    "events": ("texts", "text", "agents", "hits", "isolates", "components"),
    "observations": ("texts", "text", "agent", "value"),
    "graph_changes": ("change", "source", "target", "value"),
    **dict.fromkeys(["joined", "left"], ("agent",)),
}
"""What an entry has after its number of rows, its game and its time.

A column is an array, or one number or None for all rows. `text` chooses each row's values of the
table's `TEXTS` among `texts`, and `hits` counts its `agents`.
"""


class TableArchive:
    """The parts of a table, each as a compressed Arrow file in memory."""

    def __init__(self, schema: dict[str, Any]) -> None:
        self._schema = schema
        self._parts: list[bytes] = []
        self.rows = 0

    def add(self, part: pl.DataFrame) -> None:
        """Append rows that have the table's columns."""
        part.write_ipc(file := io.BytesIO(), compression="zstd")
        self._parts.append(file.getvalue())
        self.rows += len(part)

    def parts(self) -> list[pl.DataFrame]:
        """Return the table in parts, of which there is at least one."""
        return [pl.DataFrame(schema=self._schema), *map(pl.read_ipc, self._parts)]

    def save(self) -> dict[str, Any]:
        """Return the parts as they are, for a checkpoint."""
        content = np.frombuffer(b"".join(self._parts), np.uint8)
        return {"content": content, "ends": np.cumsum([*map(len, self._parts)], dtype=np.int64)}

    def restore(self, saved: dict[str, Any]) -> None:
        """Take up what `save` returned, or raise `ValueError` if it is another table."""
        content = checked(saved["content"], "tables", np.uint8, (None,))
        ends = checked(saved["ends"], "tables' parts", np.int64, (None,), 0, len(content))
        self._parts, self.rows = [part.tobytes() for part in np.split(content, ends)[:-1]], 0
        for part in map(pl.read_ipc, self._parts):
            if part.schema != pl.Schema(self._schema):
                raise ValueError(f"a stored table must have the columns {list(self._schema)}")
            self.rows += len(part)


class EventLog:
    """The run's tables of events, moves, evaluations, arrivals, departures and graph changes."""

    def __init__(self) -> None:
        self._open: dict[str, list[Any]] = {name: [] for name in SCHEMAS}
        self._cells = dict.fromkeys(SCHEMAS, 0)
        self._last_hit: dict[str, NDArray[np.int32]] = {}
        self.knowledge = KnowledgeRecords()

    @cached_property
    def _archives(self) -> dict[str, TableArchive]:
        return {name: TableArchive(schema) for name, schema in SCHEMAS.items()}

    def _add(self, table: str, entry: Any, cells: int) -> None:
        self._open[table].append(entry)
        self._cells[table] += ENTRY_CELLS + cells
        if self._cells[table] > OPEN_CELLS:
            self._compress(table)

    def _compress(self, table: str) -> None:
        # Evaluations stay as rows, by which a checkpoint names their files.
        if self._open[table] and table != "evaluations":
            self._archives[table].add(_frame(table, self._open[table]))
            self._open[table], self._cells[table] = [], 0

    def note(self, table: str, /, **row: Any) -> None:
        """Add a row to `events` or `evaluations`, with a keyword for each column."""
        if table == "evaluations":
            self._open[table].append(row)
            return
        hit = self._unless_repeated(row["name"], row["agents"])
        texts, hits = [tuple(map(row.get, TEXTS[table]))], -1 if hit is None else len(hit)
        counts = row.get("isolates"), row.get("components")
        self._add(table, (1, row["game"], row["time"], texts, 0, hit, hits, *counts), hits)

    def _unless_repeated(self, name: str, agents: ArrayLike) -> NDArray[np.int32] | None:
        last, hit = self._last_hit.get(name), np.asarray(agents, np.int32).reshape(-1)
        if last is not None and (agents is last or np.array_equal(hit, last)):
            return None
        hit = hit.copy()
        if len(hit) <= ALWAYS_LISTED:
            self._last_hit.pop(name, None)
        elif isinstance(agents, np.ndarray) and not agents.flags.writeable:
            self._last_hit[name] = agents  # if it comes again, there is nothing to compare
        else:
            self._last_hit[name] = hit
        return hit

    def note_firings(
        self, texts: list[tuple[str, str, str]], agents: NDArray[np.int32], **columns: NDArray[Any]
    ) -> None:
        """Add many rows to `events`, with an array for each column of numbers, and -1 for null.

        The column `text` chooses each row's name, kind and detail among `texts`, and `hits` counts
        its `agents`. Only the last row may have more than `ALWAYS_LISTED`.
        """
        for text in np.flatnonzero(np.bincount(columns["text"][:-1])).tolist():
            self._last_hit.pop(texts[text][0], None)
        start, name = len(agents) - columns["hits"][-1], texts[columns["text"].item(-1)][0]
        if self._unless_repeated(name, agents[start:]) is None:
            agents, columns["hits"][-1] = agents[:start], -1
        counts = (np.where(columns[n] < 0, np.nan, columns[n]) for n in ("isolates", "components"))
        rows, starts = len(columns["text"]), [(*text, "start") for text in texts]
        parts = starts, columns["text"], agents, columns["hits"], *counts
        self._add("events", (rows, columns["game"], columns["time"], *parts), 4 * rows)

    def note_rows(self, table: str, /, **columns: NDArray[Any]) -> None:
        """Add rows to `graph_changes`, `joined` or `left`, with an array for each column."""
        if rows := len(columns["game"]):
            self._add(table, (rows, *(columns[name] for name in SCHEMAS[table])), 4 * rows)

    def note_each(self, table: str, agents: NDArray[np.int32], game: int, time: float) -> None:
        """Note that these agents have `joined` or `left` at this moment."""
        if rows := len(agents):
            self._add(table, (rows, game, time, agents), rows)

    def note_moves(self, moves: NDArray[Any]) -> None:
        """Note travellers' moves, as `Society.move` reports them."""
        self._add("moves", moves.tobytes(), 8 * len(moves))

    def note_values(
        self, game: int, time: float, name: str, agents: NDArray[Any] | None, values: NDArray[Any]
    ) -> None:
        """Note a measure's values for these agents, or its one value for the population."""
        rows = len(values)
        self._add("observations", (rows, game, time, [(name,)], 0, agents, values), 3 * rows)

    def note_society(self, society: Society, game: int, time: float) -> None:
        """Note the changes to the graph since the last call as made at this moment."""
        for changes in society.take_history():
            if rows := len(changes.source):
                self._add("graph_changes", (rows, game, time, *changes), 4 * rows)

    def count(self, table: str) -> int:
        """The number of rows in a table so far."""
        self._compress(table)
        return self._archives[table].rows + len(self._open[table])

    def save(self) -> dict[str, Any]:
        """Return all rows, for a checkpoint."""
        for table in SCHEMAS:
            self._compress(table)
        tables = {name: archive.save() for name, archive in self._archives.items() if archive.rows}
        evaluations = list(self._open["evaluations"])
        return {
            "tables": tables,
            "evaluations": evaluations,
            "last_hit": dict(self._last_hit),
            "knowledge": self.knowledge.save(),
        }

    def restore(self, saved: dict[str, Any]) -> None:
        """Take up what `save` returned, in a log that is still empty."""
        for name, table in saved["tables"].items():
            self._archives[name].restore(table)
        self._open["evaluations"] = list(saved["evaluations"])
        self._last_hit = dict(saved["last_hit"])
        if "knowledge" in saved:
            self.knowledge.restore(saved["knowledge"])

    def table(self, name: str) -> pl.DataFrame:
        """Return one of the tables."""
        newest = [_frame(name, self._open[name])] if self._open[name] else []
        return pl.concat([*self._archives[name].parts(), *newest])

    def lives(self, agents: pl.DataFrame) -> pl.DataFrame:
        """Add to the society's table of agents when each of them joined and left."""
        for name in "joined", "left":
            moments = self.table(name).rename({"game": f"{name}_game", "time": f"{name}_time"})
            if moments.height:
                agents = agents.join(moments, on="agent", how="left", maintain_order="left")
            else:  # The same, far sooner.
                agents = agents.hstack(moments.drop("agent").clear(agents.height))
        return agents.with_columns(pl.col("joined_game", "joined_time").fill_null(0))


def _frame(table: str, entries: list[Any]) -> pl.DataFrame:
    """Return a table's entries, of which there is at least one, as rows."""
    schema, texts = SCHEMAS[table], TEXTS.get(table, ())
    if table == "evaluations":
        return pl.DataFrame(entries, schema=schema)
    if table == "moves":
        moves = np.frombuffer(b"".join(entries), JOURNEY)
        columns: dict[str, Any] = {name: moves[name].copy() for name in ("game", "agent", "place")}
        columns["time"] = moves["due"].copy()
        columns["move"] = pl.Series(["depart", "arrive"]).gather(moves["moves"] % 2)
        return pl.DataFrame(columns, schema=schema)
    names = "rows", "game", "time", *PARTS[table]
    parts = dict(zip(names, zip(*entries, strict=True), strict=True))
    lengths = np.array(parts["rows"])

    def numbers(name: str, kind: Any = pl.Int64) -> pl.Series:
        return _joined(parts[name], lengths).cast(kind)

    columns = {name: numbers(name, kind) for name, kind in schema.items() if kind.is_numeric()}
    if texts:
        starts = np.cumsum([0, *map(len, parts["texts"][:-1])])
        chosen = numbers("text").to_numpy() + np.repeat(starts, lengths)
        for name, choices in zip(texts, zip(*chain(*parts["texts"]), strict=True), strict=True):
            columns[name] = pl.Series(choices, dtype=pl.String).gather(chosen)
    if table == "graph_changes":
        columns["change"] = pl.Series(CHANGES, dtype=schema["change"]).gather(numbers("change"))
    if table == "events":
        hit = [ids for ids in parts["agents"] if ids is not None]
        ids = np.concatenate([np.empty(0, np.int32), *hit])
        columns["agents"] = _lists(numbers("hits").to_numpy(), ids)
    return pl.DataFrame(columns, schema=schema)


def _joined(parts: tuple[Any, ...], lengths: NDArray[np.int64]) -> pl.Series:
    """Join the entries' parts of one column. None and NaN become null."""
    kinds = set(map(type, parts))
    if np.ndarray not in kinds:
        column = np.repeat(np.array(parts, np.float64), lengths)
    elif len(kinds) == 1:
        column = np.concatenate(parts)
    else:
        is_array = [type(part) is np.ndarray for part in parts]
        single = [0 if many else part for many, part in zip(is_array, parts, strict=True)]
        column = np.repeat(np.array(single, np.float64), lengths)
        column[np.repeat(is_array, lengths)] = np.concatenate([*compress(parts, is_array)])
    return pl.Series(column, nan_to_null=True)


def _lists(lengths: NDArray[np.int64], ids: NDArray[np.int32]) -> pl.Series:
    """Cut the ids into a column of lists, null for a length of -1. One by one takes far longer."""
    flat = pl.DataFrame({"row": np.repeat(np.arange(len(lengths)), lengths.clip(0)), "id": ids})
    filled = flat.set_sorted("row").group_by("row", maintain_order=True).agg("id")["id"]
    choices = pl.concat([pl.Series("id", [None, []], filled.dtype), filled])
    return choices.gather(np.where(lengths > 0, np.cumsum(lengths > 0), lengths) + 1)
