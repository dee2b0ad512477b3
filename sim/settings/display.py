"""Settings as a person would write them, for a notebook to show."""

from collections.abc import Mapping
from html import escape
from typing import Any

import polars as pl
from pydantic import BaseModel


def brief(value: Any) -> str:
    """A setting on one line, without the parts of it that have their defaults."""
    if isinstance(value, BaseModel):
        given = (f"{name}={brief(part)}" for name, part in value if name in value.model_fields_set)
        return f"{type(value).__name__}({', '.join(given)})"
    if isinstance(value, pl.DataFrame):
        return f"<{value.height:,} rows of {value.width:,} columns>"
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key!r}: {brief(part)}" for key, part in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(brief, value[:8]))}{', ...' * (len(value) > 8)}]"
    if isinstance(value, int) and not isinstance(value, bool):
        return f"{value:_}" if value > 9999 else str(value)
    return str(getattr(value, "__name__", None) or repr(value))


def as_html(title: str, rows: Mapping[str, list[str]]) -> str:
    """A small table, in which each name has one or more lines."""
    cells = "".join(
        f'<tr><th>{escape(name)}</th><td style="text-align:left">'
        f"{'<br>'.join(map(escape, lines))}</td></tr>"
        for name, lines in rows.items()
    )
    return f"<table><caption>{escape(title)}</caption>{cells}</table>"
