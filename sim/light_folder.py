"""The tables of a light sweep, which keeps a row for each run in place of a folder."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

import numpy as np
import polars as pl

from sim.errors import InputError
from sim.folder import read_json, write_table

RUN = ["point", "seed"]
"""The columns that name a run. `point` is the number of its condition."""
RUN_TYPES = pl.Schema({"point": pl.UInt32, "seed": pl.Int64})
RECORDS = pl.Schema({"point": pl.UInt32, "name": pl.String, "record": pl.String})
FULL_BYTES = 8_000_000
"""A file of this size is not merged with others."""


def among(*columns: pl.Series) -> pl.Expr:
    """Whether a row has one of the values of each of these columns."""
    return pl.all_horizontal(pl.col(own.name).is_in(own.unique().implode()) for own in columns)


def read_table(
    path: Path, columns: Sequence[str] | None = None, where: Sequence[pl.Expr] = ()
) -> pl.DataFrame:
    """One of a sweep's files, with those of the `columns` that it has, and the rows `where`."""
    try:
        with path.open("rb") as file:
            table = pl.scan_parquet(file).filter(True, *where)
            names = table.collect_schema().names()
            return table.select(pl.col([n for n in names if not columns or n in columns])).collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise InputError(f"{path} is damaged. Delete it, and start the sweep again.") from error


def read_records(folder: Path) -> pl.DataFrame:
    """Each condition that was ever asked for, with what `scenario.json` would say of it."""
    path = folder / "scenarios.parquet"
    if path.exists():
        return read_table(path)
    if (folder / "rows").exists():
        raise InputError(
            f"{path} is missing, so no row can be checked. Restore it, or use a new folder."
        )
    return pl.DataFrame(schema=RECORDS)


def planned_runs(folder: Path, most: int | None = None) -> pl.DataFrame:
    """The runs that were last asked for: `point`, `condition`, the varied settings and `seed`.

    With `most`, they have only the first seeds, as many as give so many runs, and at least one.
    """
    if not (path := folder / "conditions.parquet").is_file():
        raise InputError(f"{path} is missing. Start the sweep again, which writes it.")
    spans, conditions = read_json(folder / "sweep.json")["seeds"], read_table(path)
    seeds = pl.DataFrame({"seed": np.concatenate([np.arange(*span) for span in spans])})
    seeds = seeds[: most and max(most // conditions.height, 1)]
    return conditions.join(seeds, how="cross", maintain_order="left_right")


def read_rows(
    folder: Path, columns: Sequence[str] | None = None, where: Sequence[pl.Expr] = ()
) -> pl.DataFrame:
    """The latest row of each run that has ended, even if it is no longer asked for.

    They have `point`, `seed`, `error`, `notices` and the summary, or else only these `columns`.
    """
    types = pl.Schema({**RUN_TYPES, "error": pl.String(), "notices": pl.List(pl.String)})
    known = {name: types[name] for name in types if not columns or name in (*RUN, *columns)}
    return _read_all(folder / "rows", pl.DataFrame(schema=known), columns, where)


def read_curves(
    folder: Path, columns: Sequence[str] | None = None, where: Sequence[pl.Expr] = ()
) -> pl.DataFrame:
    """The curves of those runs, with `point` and `seed`: all their columns, or only these."""
    return _read_all(folder / "curves", pl.DataFrame(schema=RUN_TYPES), columns, where)


def append(directory: Path, table: pl.DataFrame, most_small: int) -> None:
    """Add a file to `rows` or `curves`. It takes in the last small ones, if they are too many."""
    files = _files(directory)
    small = [*takewhile(lambda path: path.stat().st_size < FULL_BYTES, reversed(files))][::-1]
    merged = small if len(small) >= most_small else []
    number = int(files[-1].stem) + 1 if files else 0
    write_table(directory / f"{number:08}.parquet", _latest([*map(read_table, merged), table]))
    for path in merged:
        path.unlink()


def forget_failures(folder: Path, retried: pl.Expr) -> None:
    """Delete the rows of those failed runs that are `retried`: till then they are unfinished."""
    forgotten = pl.col("error").is_not_null() & retried
    for path in _files(folder / "rows"):
        if read_table(path, RUN, [forgotten]).height:
            write_table(path, read_table(path, where=[~forgotten]))


def _files(directory: Path) -> list[Path]:
    return sorted(directory.glob("[0-9]" * 8 + ".parquet"))


def _read_all(
    directory: Path, empty: pl.DataFrame, columns: Sequence[str] | None, where: Sequence[pl.Expr]
) -> pl.DataFrame:
    wanted = columns and [*RUN, *columns]
    while True:
        # A sweep that is playing may merge the files meanwhile.
        with suppress(FileNotFoundError):
            return _latest([empty, *(read_table(p, wanted, where) for p in _files(directory))])


def _latest(tables: list[pl.DataFrame]) -> pl.DataFrame:
    """Stack the tables, and keep of each run what the last table that has it says."""
    stacked = pl.concat(tables, how="diagonal_relaxed")
    if sum(table.height > 0 for table in tables) < 2:
        return stacked
    file = pl.Series("#file", np.repeat(np.arange(len(tables)), [t.height for t in tables]))
    is_last = pl.col("#file") == pl.col("#file").max().over(RUN)
    latest = stacked.select(*RUN, file).select(is_last).to_series()
    return stacked if latest.all() else stacked.filter(latest)
