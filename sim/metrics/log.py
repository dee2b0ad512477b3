"""A run's log, read a bounded number of games at a time, whether whole or condensed."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sim.errors import InputError
from sim.folder import OUTCOMES, log_parts, read_json

CHUNK = 500_000
SMALL_BYTES = 200_000
"""Opening a file of this size costs more than reading all its columns."""
SCHEMA = pl.Schema(
    {
        "game": pl.Int64(),
        "time": pl.Float64(),
        "duration": pl.Float64(),
        "speaker": pl.Int32(),
        "listener": pl.Int32(),
        "place": pl.Int32(),
        "world": pl.Int16(),
        "size": pl.Int16(),
        "topic": pl.Int32(),
        "word": pl.Int32(),
        "outcome": OUTCOMES,
        "coherent": pl.Boolean(),
    }
)
WITH_REPLY = pl.Schema({**SCHEMA, "reply": pl.Int32()})
"""The log of a learner that has a `reply`."""
USES = pl.Schema({"speaker": pl.Int32(), "word": pl.Int32(), "turn": pl.Int64()})
OUTCOME_VALUES = pl.Series(OUTCOMES.categories, dtype=OUTCOMES)
UNRECORDED = 254
"""In arrays, the outcome of an imported game whose table gives none. It is null in the log."""
NULL_IF_NEGATIVE = ("place", "world", "topic", "word", "coherent", "reply")
Columns = Mapping[str, NDArray[Any]]
"""Some of the log's columns as arrays, with -1 for null. `gauges` has shape (games, gauges)."""


def scored(replies: bool) -> list[str]:
    """Those of a log's columns that curves and scores are made of."""
    names = ["time", "speaker", "word", "outcome", "coherent", "gauges"]
    return [*names, "listener", "reply"] if replies else names


def utterances(games: pl.DataFrame) -> pl.DataFrame:
    """The games, each followed by its reply, if any, as the `word` of a `speaker` who `replied`."""
    said = games.with_columns(replied=False)
    if "reply" not in games.columns:
        return said
    said = said.with_row_index()
    back = said.drop_nulls("reply").with_columns(
        speaker="listener", listener="speaker", word="reply", replied=True
    )
    return pl.concat([said, back]).sort("index", "replied").drop("index", "reply")


def spellings(
    columns: Sequence[str], words: pl.Series, forms: Sequence[str] | pl.Series
) -> list[pl.Expr]:
    """`form`, and `reply_form` if these columns have a reply."""
    return [
        pl.col(name).replace_strict(words, forms, default=None, return_dtype=pl.String).alias(form)
        for name, form in (("word", "form"), ("reply", "reply_form"))
        if name in columns
    ]


def scan(paths: Path | list[Path]) -> pl.LazyFrame:
    """Scan Parquet files whose paths may hold `[`, `*` or `=`, as a sweep's do."""
    return pl.scan_parquet(paths, glob=False, hive_partitioning=False)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn a failure to read this file into an `InputError` that names it."""
    try:
        yield
    except (OSError, pl.exceptions.PolarsError) as error:
        raise InputError(f"Cannot read {path}: {error}") from error


def read(path: Path, columns: Sequence[str] | None = None) -> pl.DataFrame:
    """Read a Parquet file, or some of its columns."""
    with reading(path):
        return scan(path).select(columns or pl.all()).collect(engine="in-memory")


class LogReader:
    """The games of one run folder, as they stand when this is made.

    In a condensed folder (`keep_log = false`), the games before `start` survive only in
    `recent.parquet`. Its rows with a `game` are the last games. Its rows with a `turn` are each
    speaker's last use of the words in its inventory. In format 1, games from `start` on may
    follow, in those rows or in parts.
    """

    def __init__(self, folder: Path, *, trusted: bool = False) -> None:
        """A log is `trusted` by the run that has just written it, and is then not checked."""
        self.folder, self._trusted = folder, trusted
        self.parts = log_parts(folder)
        for part in self.parts:
            if not part.stem.isdecimal():
                raise InputError(
                    f"{part} is no part of the log, and may be a duplicate of one. Remove it."
                )
        self.start, self.recent, self.condensed_with = 0, None, dict[str, str]()
        if (path := folder / "recent.parquet").exists():
            self.recent = read(path)
            with path.open("rb") as file:
                self.condensed_with = pl.read_parquet_metadata(file)
            self.start = int(self.condensed_with["before_game"])
            # Parts are deleted oldest first, so any that do not join on at `start` are leftovers.
            joining = [i for i, part in enumerate(self.parts) if int(part.stem) <= self.start]
            goes_on = joining and sum(self._extent(self.parts[-1])) > self.start
            self.parts = self.parts[joining[-1] :] if goes_on else []

    @cached_property
    def _small(self) -> pl.DataFrame | None:
        """The whole log, if it is one small file."""
        if len(self.parts) != 1:
            return None
        with reading(part := self.parts[0]):
            return read(part) if part.stat().st_size <= SMALL_BYTES else None

    def _extent(self, part: Path) -> tuple[int, int]:
        """The first game in a part, and how many it holds."""
        with reading(part):
            if (held := self._small) is not None and held.height:
                return held["game"][0], held.height
            queries = [scan(part).select("game").head(1), scan(part).select(pl.len())]
            first, games = pl.collect_all(queries, engine="in-memory")
        return first.item() if first.height else int(part.stem), games.item()

    @cached_property
    def end(self) -> int:
        """The number of games played. Refuses a log that lacks some of them, or has some twice."""
        if self.parts and self._trusted:
            return sum(self._extent(self.parts[-1]))
        if self.parts:
            end = min(int(self.parts[0].stem), self.start)
        else:
            end = self.start + self.kept().filter(pl.col("game") >= self.start).height
        for part in self.parts:
            first, games = self._extent(part)
            if first != int(part.stem) or first < end:
                raise InputError(
                    f"{part} is a duplicate, or has the wrong name: its games start at {first:,}, "
                    f"where game {end:,} is due. Remove it, or put the right file back."
                )
            self._require_up_to(end, first)
            end += games
        if (summary := self.folder / "summary.json").exists():
            self._require_up_to(end, read_json(summary).get("games", 0))
        return end

    def _require_up_to(self, reached: int, wanted: int) -> None:
        if reached >= wanted:
            return
        if self.parts:
            lack = f"games {reached:,} to {wanted - 1:,}: games/{reached:012d}.parquet is missing"
        else:
            lack = "all its games: games/ was deleted, or recent.parquet if keep_log was false"
        raise InputError(
            f"The log of {self.folder} lacks {lack}. Put that back, or run the scenario again."
        )

    @cached_property
    def schema(self) -> pl.Schema:
        """The log's columns: those of every log, then the learner's gauges."""
        if self.parts:
            return (scan(self.parts[0]) if self._small is None else self._small).collect_schema()
        kept = {} if self.recent is None else self.recent.drop("turn").schema
        return pl.Schema({**SCHEMA, **kept})

    @cached_property
    def gauges(self) -> list[str]:
        """The names of the learner's gauges."""
        return [name for name in self.schema if name not in WITH_REPLY]

    @cached_property
    def replies(self) -> bool:
        """Whether the log has the listeners' words."""
        return "reply" in self.schema

    def with_replies(self, columns: Sequence[str]) -> list[str]:
        """These columns, and those that tell who replied what, if the log has replies."""
        further = ["speaker", "listener", "reply"] if self.replies else []
        return list(dict.fromkeys([*columns, *further]))

    def kept(self) -> pl.DataFrame:
        """The games in `recent.parquet`."""
        if self.recent is None:
            return pl.DataFrame(schema=self.schema)
        return self.recent.filter(pl.col("game").is_not_null()).drop("turn")

    def last_uses(self) -> pl.DataFrame | None:
        """`speaker`, `word` and `turn`: the inventories as they stood at `start`, if condensed."""
        return None if self.recent is None else self.recent.drop_nulls("turn")

    def _pieces(
        self, columns: Sequence[str], since: int = 0, step: int = 1
    ) -> Iterator[tuple[int, pl.DataFrame]]:
        """Yield the first game and the games of each piece, from `start` or `since` on."""
        since = max(since, self.start)
        if since >= self.end:
            return
        if not self.parts:
            yield since, self.kept().filter(pl.col("game") >= since).select(columns)
        skipped = sum(int(part.stem) <= since for part in self.parts[1:])
        for part in self.parts[skipped:][::step]:
            games = read(part, columns) if self._small is None else self._small[list(columns)]
            first = int(part.stem)
            for row in range(max(since - first, 0), games.height, CHUNK)[::step]:
                yield first + row, games.slice(row, CHUNK)

    def between(self, columns: Sequence[str], start: int, end: int) -> pl.DataFrame:
        """The games from `start` up to `end`, from only the files that hold them."""
        found = pl.DataFrame(schema=self.schema).select(columns)
        for _, games in self._pieces(columns, start):
            found = found.vstack(games.head(end - start - found.height))
            if found.height == end - start:
                break
        return found

    def arrays(
        self, names: Sequence[str], since: int = 0, step: int = 1
    ) -> Iterator[tuple[int, Columns]]:
        """Yield the first game and the arrays of each piece, with kept games before `start` too.

        With a `step` of -1, the last piece comes first. Then begin at `start` or later.
        """
        columns = [c for name in names for c in (self.gauges if name == "gauges" else [name])]
        if max(since, 0) < self.start:
            kept = self.kept().filter(pl.col("game").is_between(since, self.start - 1))
            yield self.start - kept.height, as_arrays(kept, names, self.gauges)
        for first, games in self._pieces(columns, since, step):
            yield first, as_arrays(games, names, self.gauges)

    def chunks(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        """Yield the games from `start` on, with small files put together. The last may be empty."""
        waiting = pl.DataFrame(schema=self.schema).select(columns)
        for _, piece in self._pieces(columns):
            waiting = waiting.vstack(piece)
            if waiting.height >= CHUNK // 2:
                yield waiting.rechunk()
                waiting = waiting.clear()
        yield waiting.rechunk()

    def require_whole(self, purpose: str) -> None:
        """Refuse `purpose` if the run kept only its curves."""
        if self.recent is not None:
            raise InputError(
                f"{purpose} needs the log of every game, but {self.folder} kept only its curves "
                "(keep_log = false, in this run or the one that it forks). "
                "Run it again with keep_log = true."
            )

    def require_windows(self, window: int, inventory_window: int) -> None:
        """Refuse to continue a condensed log with other windows than it was condensed with."""
        for name, asked in (("window", window), ("inventory_window", inventory_window)):
            if (kept := int(self.condensed_with.get(name, asked))) != asked:
                self.require_whole(f"Changing {name} from {kept:,} to {asked:,}")

    def scan(self) -> pl.LazyFrame:
        """Every game of the run, as a lazy frame."""
        self.require_whole("games()")
        return scan(self.parts) if self.end or self.parts else pl.LazyFrame(schema=SCHEMA)


class HeldLog(LogReader):
    """A whole log that is still in memory, for those who read it as arrays."""

    def __init__(self, columns: Columns, gauges: Sequence[str]) -> None:
        self._columns, self.gauges, self.replies = columns, list(gauges), "reply" in columns
        self.start, self.end, self.recent, self.condensed_with = 0, len(columns["time"]), None, {}

    def arrays(
        self, names: Sequence[str], since: int = 0, step: int = 1
    ) -> Iterator[tuple[int, Columns]]:
        if (first := max(since, 0)) < self.end:
            yield first, {name: self._columns[name][first:] for name in names}


def as_arrays(games: pl.DataFrame, names: Sequence[str], gauges: Sequence[str]) -> Columns:
    """These columns of a frame of games, as the engine has them."""
    arrays = {}
    for name in names:
        if name == "gauges":
            readings = [games[gauge].to_numpy() for gauge in gauges]
            arrays[name] = np.array(readings, np.int32).reshape(len(gauges), games.height).T
        elif name == "outcome":
            arrays[name] = games[name].to_physical().fill_null(UNRECORDED).to_numpy()
        else:
            column = games[name].cast(pl.Int8) if name == "coherent" else games[name]
            arrays[name] = (column.fill_null(-1) if column.has_nulls() else column).to_numpy()
    return arrays


def as_frame(first: int, columns: Columns, gauges: Sequence[str]) -> pl.DataFrame:
    """The games numbered from `first`, with those of the log's columns that are given."""
    table = {"game": pl.Series(np.arange(first, first + len(columns["time"]), dtype=np.int64))}
    for name in (name for name in WITH_REPLY if name != "game" and name in columns):
        table[name] = pl.Series(columns[name])
        if name in NULL_IF_NEGATIVE:
            table[name] = table[name].set(table[name] < 0, None)
    table["outcome"] = OUTCOME_VALUES.gather(table["outcome"])
    table["coherent"] = table["coherent"].cast(pl.Boolean)
    for index, name in enumerate(gauges):
        table[name] = pl.Series(columns["gauges"][:, index])
    return pl.DataFrame(table)
