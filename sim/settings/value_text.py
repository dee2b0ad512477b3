"""The text that stands for a varied value in a sweep's tables and folder names."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from sim.core.checksums import digest
from sim.settings.description import describe, is_graph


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
