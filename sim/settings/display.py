"""Settings as a person would write them: for a notebook, and a sweep's tables and folder names."""

import json
from collections.abc import Callable, Mapping
from html import escape
from pathlib import Path
from typing import Any

import polars as pl
from pydantic import BaseModel

from sim.core.checksums import digest
from sim.settings.description import describe, is_graph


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


def value_text(value: Any, network_of: Callable[[Any], object]) -> str:
    """Write a value as `Ring(agents=77)`. Folder names depend on this, so it must not change.

    Args:
        value: Any value of a setting.
        network_of: Turns a networkx graph into the settings that a scenario holds for it.
    """
    if isinstance(value, bool | None):
        return str(value).lower()
    if isinstance(value, int | float | str | Path):
        return str(value)
    if isinstance(value, list | tuple):
        return f"[{', '.join(value_text(part, network_of) for part in value)}]"
    if isinstance(value, BaseModel):
        given = {key: part for key, part in value if key in value.model_fields_set}
        return f"{type(value).__name__}({value_text(given, network_of)[1:-1]})"
    if isinstance(value, Mapping):
        pairs = (f"{key}={value_text(part, network_of)}" for key, part in value.items())
        return "{" + ", ".join(pairs) + "}"
    name = getattr(value, "__name__", type(value).__name__)
    if is_graph(value):
        name, value = str(value.name or name), network_of(value)
    return f"{name}#{digest(json.dumps(describe(value), sort_keys=True))[:8]}"
