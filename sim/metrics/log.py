"""A run's log, read a bounded number of games at a time, whether whole or condensed."""

from collections.abc import Iterator, Sequence, Sized
from functools import cached_property
from pathlib import Path

import polars as pl

from sim.errors import InputError
from sim.folder import OUTCOMES, log_parts

CHUNK = 500_000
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


def scan(paths: Path | list[Path]) -> pl.LazyFrame:
    """Scan Parquet files whose paths may hold `[`, `*` or `=`, as a sweep's do."""
    return pl.scan_parquet(paths, glob=False, hive_partitioning=False)


def read(path: Path, columns: Sequence[str] | None = None) -> pl.DataFrame:
    """Read a Parquet file, or raise an `InputError` that names it."""
    try:
        return scan(path).select(columns or pl.all()).collect(engine="in-memory")
    except (OSError, pl.exceptions.ComputeError) as error:
        raise InputError(f"Cannot read {path}: {error}") from error


class LogReader:
    """The games of one run folder, as they stand when this is made.

    In a condensed folder, the games before `start` survive only in `recent.parquet`. Its rows
    with a `game` are the last games. Its rows with a `turn` are each speaker's last use of the
    words in its inventory.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.parts = log_parts(folder)
        self.start = 0
        self.recent: pl.DataFrame | None = None
        self.condensed_with: dict[str, str] = {}
        if (path := folder / "recent.parquet").exists():
            self.recent = read(path)
            with path.open("rb") as file:
                self.condensed_with = pl.read_parquet_metadata(file)
            self.start = int(self.condensed_with["before_game"])
            # Parts are deleted oldest first, so any that do not join on at `start` are leftovers.
            joining = [i for i, part in enumerate(self.parts) if int(part.stem) <= self.start]
            self.parts = self.parts[joining[-1] :] if joining else []
            if self.parts and self._end_of_parts() <= self.start:
                self.parts = []

    def _end_of_parts(self) -> int:
        return int(self.parts[-1].stem) + read(self.parts[-1], ["game"]).height

    @cached_property
    def end(self) -> int:
        """The number of games played."""
        if self.parts:
            return self._end_of_parts()
        return self.start + self.kept().filter(pl.col("game") >= self.start).height

    @cached_property
    def schema(self) -> pl.Schema:
        """The log's columns: those of every log, then the learner's gauges."""
        if self.parts:
            return scan(self.parts[0]).collect_schema()
        return SCHEMA if self.recent is None else self.recent.drop("turn").schema

    @property
    def gauges(self) -> list[str]:
        """The names of the learner's gauges."""
        return [name for name in self.schema if name not in SCHEMA]

    def kept(self) -> pl.DataFrame:
        """The games in `recent.parquet`."""
        if self.recent is None:
            return pl.DataFrame(schema=self.schema)
        return self.recent.filter(pl.col("game").is_not_null()).drop("turn")

    def last_uses(self) -> pl.DataFrame:
        """`speaker`, `word` and `turn`: the inventories as they stood at `start`."""
        if self.recent is None:
            return pl.DataFrame(schema={"speaker": pl.Int32, "word": pl.Int32, "turn": pl.Int64})
        return self.recent.filter(pl.col("turn").is_not_null()).select("speaker", "word", "turn")

    def pieces(self, columns: Sequence[str], *, backwards: bool = False) -> Iterator[pl.DataFrame]:
        """Yield the games from `start` on, a file at a time. Each piece is in game order."""
        if not self.parts:
            yield self.kept().filter(pl.col("game") >= self.start).select(columns)
        for part in reversed(self.parts) if backwards else self.parts:
            games = read(part, columns).slice(max(self.start - int(part.stem), 0))
            slices = list(games.iter_slices(CHUNK))
            yield from reversed(slices) if backwards else slices

    def chunks(self, columns: Sequence[str], carried: Sized = ()) -> Iterator[pl.DataFrame]:
        """Yield the games from `start` on, with small files put together.

        A reader that goes through all it has `carried` with each chunk gets chunks that grow with
        it, which keeps its time linear.
        """
        waiting: list[pl.DataFrame] = []
        rows = 0
        for piece in self.pieces(columns):
            waiting.append(piece)
            rows += piece.height
            if rows >= max(CHUNK, len(carried)) // 2:
                yield pl.concat(waiting, rechunk=True)
                waiting, rows = [], 0
        if rows:
            yield pl.concat(waiting, rechunk=True)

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
        return scan(self.parts) if self.parts else pl.LazyFrame(schema=SCHEMA)
