"""Tables for pages. The first rows are HTML, and all rows are data that the browser draws."""

import zlib
from base64 import b64encode
from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

ROWS_PER_PAGE = 50


def cell(value: object, column: str) -> str:
    """A value as a table shows it."""
    if value is None:
        return "–"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    if isinstance(value, list):
        return ", ".join(cell(one, column) for one in value)
    return f"{value:,}" if isinstance(value, int) and column != "seed" else str(value)


def grid(table: pl.DataFrame, links: Mapping[str, str], details: Sequence[str]) -> dict[str, Any]:
    """What table.html needs. `Section` explains the arguments."""
    places = {name: place for place, name in enumerate(table.columns)}
    columns = [
        {
            "name": name,
            "place": places[name],
            "number": kind.is_numeric(),
            "float": kind.is_float(),
            "link": places[links[name]] if name in links else None,
            "detail": name in details,
        }
        for name, kind in table.schema.items()
        if name in links or name not in links.values()
    ]
    texts = pl.DataFrame({str(place): _texts(one).implode() for place, one in enumerate(table)})
    return {
        "columns": columns,
        "rows": [list(map(cell, row, table.columns)) for row in table.head(ROWS_PER_PAGE).rows()],
        "count": table.height,
        "data": b64encode(zlib.compress(texts.write_json().encode(), 1)).decode(),
    }


def _texts(column: pl.Series) -> pl.Series:
    """A column as text, since the numbers of JSON hold neither infinity nor a long seed."""
    if column.dtype.is_float():
        value = pl.first().cast(pl.Float64)
        short = pl.when(value.abs() >= 1000).then(value.round()).otherwise(value.round_sig_figs(4))
        column = column.to_frame().select(pl.when(value.is_finite()).then(short).otherwise(value))[
            :, 0
        ]
    if column.dtype == pl.Boolean:
        return column.cast(pl.String).replace({"true": "yes", "false": "no"})
    if column.dtype.is_numeric() or column.dtype in (pl.String, pl.Null):
        return column.cast(pl.String)
    texts = [None if value is None else cell(value, column.name) for value in column.to_list()]
    return pl.Series(texts, dtype=pl.String)
