"""The rows of a `design`, from a frame or a file."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

import polars as pl

from sim.errors import InputError
from sim.inputs.tables import Layout, Records, read_table
from sim.runs.loading import parse_setting


def design_columns(design: object, varied: Collection[str]) -> dict[str, list[Any]]:
    """The values of each of the design's settings. Without a design there are none."""
    if design is None:
        return {}
    columns: dict[str, list[Any]] = {}
    if isinstance(design, str | Path):
        records = read_table(Path(design).expanduser(), Layout(), section="design")
        columns = {name: _values(records, name) for name in records.cells.columns}
    elif isinstance(design, pl.DataFrame):
        columns = design.to_dict(as_series=False)
    if not any(columns.values()):
        raise InputError(
            "design must be a polars frame or a table's file, with a column for each dotted key "
            "and a row or more."
        )
    if both := [key for key in columns if key in varied]:
        raise InputError(f"{both[0]} is both varied and a column of the design. Keep one.")
    return columns


def _values(records: Records, name: str) -> list[Any]:
    """A column as numbers, or else each cell as `--set` reads a value."""
    cells = records.cells[name]
    if cells.dtype != pl.String:
        return cells.to_list()
    with suppress(InputError):
        numbers = records.numbers(name).to_list()
        if None not in numbers:
            return list(map(int, numbers)) if all(n.is_integer() for n in numbers) else numbers
    return [parse_setting(f"{name}={cell}")[1] for cell in records.required(name)]
