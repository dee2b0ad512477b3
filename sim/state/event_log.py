"""All that a run records besides its games: events, moves, evaluations and changes of society."""

from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from sim.state.growing_table import TableArchive
from sim.state.knowledge_records import KnowledgeRecords
from topology import Society
from topology.basics.travel import JOURNEY
from topology.society.change_log import CHANGES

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


class _Rows(NamedTuple):
    """Many rows of a table, as one entry."""

    columns: dict[str, NDArray[Any]]
    texts: list[tuple[str, str, str]]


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
        hit = None
        if table == "events":
            hit = row["agents"] = self._unless_repeated(row["name"], row["agents"])
        self._add(table, row, 0 if hit is None else len(hit))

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
        self._add("events", _Rows(columns | {"agents": agents}, texts), 4 * len(columns["text"]))

    def note_rows(self, table: str, /, **columns: NDArray[Any]) -> None:
        """Add rows to `graph_changes`, `joined` or `left`, with an array for each column."""
        if rows := len(columns["game"]):
            self._add(table, _Rows(columns, []), 4 * rows)

    def note_each(self, table: str, agents: NDArray[np.int32], game: int, time: float) -> None:
        """Note that these agents have `joined` or `left` at this moment."""
        if len(agents):
            self._add(table, (game, time, agents), len(agents))

    def note_moves(self, moves: NDArray[Any]) -> None:
        """Note travellers' moves, as `Society.moves` reports them."""
        self._add("moves", moves.tobytes(), 8 * len(moves))

    def note_values(
        self, game: int, time: float, name: str, agents: NDArray[Any] | None, values: NDArray[Any]
    ) -> None:
        """Note a measure's values for these agents, or its one value for the population."""
        self._add("observations", (game, time, name, agents, values), 3 * len(values))

    def note_society(self, society: Society, game: int, time: float) -> None:
        """Note the changes to the graph since the last call as made at this moment."""
        for changes in society.take_history():
            if len(changes.source):
                self._add("graph_changes", (game, time, *changes), 4 * len(changes.source))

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
    many = [type(entry) is _Rows for entry in entries]
    if not any(many):
        return _frame_of_moments(table, entries)
    blocks = _frame_of_blocks(table, list(compress(entries, many)))
    if all(many):
        return blocks
    others = [entry for entry in entries if type(entry) is not _Rows]
    ids = 3 if table == "graph_changes" else 2
    lengths = [
        len(entry.columns["game"]) if block else 1 if table == "events" else len(entry[ids])
        for entry, block in zip(entries, many, strict=True)
    ]
    in_block = np.repeat(many, lengths)
    rows = np.where(in_block, in_block.cumsum(), len(blocks) + (~in_block).cumsum()) - 1
    return pl.concat([blocks, _frame_of_moments(table, others)], rechunk=True)[rows]


def _frame_of_blocks(table: str, blocks: list[_Rows]) -> pl.DataFrame:
    schema = SCHEMAS[table]
    columns: dict[str, Any] = {
        name: np.concatenate([block.columns[name] for block in blocks])
        for name in blocks[0].columns
    }
    if table == "graph_changes":
        columns["change"] = pl.Series(CHANGES, dtype=schema["change"]).gather(columns["change"])
    if table != "events":
        return pl.DataFrame(columns, schema=schema, nan_to_null=True)
    starts = np.cumsum([0, *(len(block.texts) for block in blocks[:-1])])
    text = columns.pop("text") + np.repeat(starts, [len(block.columns["text"]) for block in blocks])
    texts = [(*each, "start") for block in blocks for each in block.texts]
    words = pl.DataFrame(texts, ["name", "kind", "detail", "phase"], orient="row")[text]
    columns["agents"] = _lists(columns.pop("hits"), columns["agents"])
    counts = pl.col("isolates", "components").cast(pl.Int32)
    frame: pl.DataFrame = words.with_columns(**columns).with_columns(
        pl.when(counts >= 0).then(counts)
    )
    return frame.select(*schema)


def _frame_of_moments(table: str, entries: list[Any]) -> pl.DataFrame:
    schema = SCHEMAS[table]
    columns: dict[str, Any]
    if table in ("joined", "left"):
        game, time, agents = zip(*entries, strict=True)
        columns = _repeated(agents, game=game, time=time) | {"agent": np.concatenate(agents)}
    elif table == "moves":
        moves = np.frombuffer(b"".join(entries), JOURNEY)
        columns = {name: moves[name].copy() for name in ("game", "agent", "place")}
        columns["time"] = moves["due"].copy()
        columns["move"] = pl.Series(["depart", "arrive"]).gather(moves["moves"] % 2)
    elif table == "observations":
        game, time, name, agents, values = zip(*entries, strict=True)
        columns = _repeated(values, game=game, time=time, name=range(len(name)))
        columns["name"] = pl.Series(name).gather(columns["name"])
        columns["agent"] = _joined(agents, values).cast(pl.Int32)
        columns["value"] = _joined(values, values)
    elif table == "graph_changes":
        game, time, kind, sources, targets, values = zip(*entries, strict=True)
        columns = _repeated(sources, game=game, time=time, change=kind)
        columns["change"] = pl.Series(CHANGES, dtype=schema["change"]).gather(columns["change"])
        columns["source"] = np.concatenate(sources)
        columns["target"] = _joined(targets, sources).cast(pl.Int32)
        columns["value"] = _joined(values, sources)
    else:
        columns = {name: [row.get(name) for row in entries] for name in schema}
        if table == "events":
            hits = columns["agents"]
            lengths = np.array([-1 if hit is None else len(hit) for hit in hits])
            ids = np.concatenate([np.empty(0, np.int32), *(hit for hit in hits if hit is not None)])
            columns["agents"] = _lists(lengths, ids)
    return pl.DataFrame(columns, schema=schema)


def _repeated(blocks: tuple[NDArray[Any], ...], **values: Any) -> dict[str, Any]:
    """Return each of these values once for every entry of its block."""
    lengths = np.fromiter(map(len, blocks), np.int64)
    return {name: np.repeat(column, lengths) for name, column in values.items()}


def _joined(blocks: tuple[NDArray[Any] | None, ...], like: tuple[NDArray[Any], ...]) -> pl.Series:
    """Join blocks of numbers, with as many nulls for a missing block as its fellow has entries."""
    gaps = np.full(max(map(len, like)), np.nan)
    pairs = zip(blocks, like, strict=True)
    filled = [gaps[: len(fellow)] if block is None else block for block, fellow in pairs]
    return pl.Series(np.concatenate(filled, dtype=np.float64), nan_to_null=True)


def _lists(lengths: NDArray[np.int64], ids: NDArray[np.int32]) -> pl.Series:
    """Cut the ids into a column of lists, null for a length of -1. One by one takes far longer."""
    flat = pl.DataFrame({"row": np.repeat(np.arange(len(lengths)), lengths.clip(0)), "id": ids})
    filled = flat.set_sorted("row").group_by("row", maintain_order=True).agg("id")["id"]
    choices = pl.concat([pl.Series("id", [None, []], filled.dtype), filled])
    return choices.gather(np.where(lengths > 0, np.cumsum(lengths > 0), lengths) + 1)
