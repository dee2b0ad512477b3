"""A scenario as plain data, from which it is recognised and rebuilt, and as text for people."""

import functools
import inspect
import json
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from html import escape
from pathlib import Path
from types import FunctionType
from typing import Any

import numpy as np
import polars as pl
from pydantic import BaseModel

from sim.core.checksums import checksum, digest, frame_checksum
from sim.core.user_code import code_checksum, functions_of, is_ours
from sim.errors import InputError, for_caller


@dataclass
class Inputs:
    """What a description refers to."""

    files: dict[str, str] = field(default_factory=dict)
    """The checksum of each input file or folder, by path."""
    frames: dict[str, pl.DataFrame] = field(default_factory=dict)
    """By checksum."""
    code: dict[str, Any] = field(default_factory=dict)
    """The user's classes and functions, by name, and by name and checksum where names repeat."""
    functions: dict[str, list[FunctionType]] = field(default_factory=dict)
    """What each checksum of code covers."""
    whole_frames: list[tuple[pl.DataFrame, str]] = field(default_factory=list)
    """Frames as they were given, each with the checksum of the part that the run uses."""


def describe(value: Any, inputs: Inputs | None = None) -> Any:
    """Turn settings into JSON values, as `scenario.json` holds them.

    Args:
        value: A scenario or any part of one. Frames and users' code appear as checksums.
        inputs: If given, it collects the files, frames and code that the description refers to.

    Example:
        describe(Channel(loss=0.1))["loss"] == 0.1
    """
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, BaseModel):
        return _part(value, inputs)
    if isinstance(value, Mapping):
        return {str(key): describe(item, inputs) for key, item in value.items()}
    if isinstance(value, list | tuple | range | np.ndarray):
        return [describe(item, inputs) for item in value]
    if isinstance(value, set | frozenset):
        return sorted((describe(item, inputs) for item in value), key=repr)
    if isinstance(value, Path):
        if inputs is not None and value.is_file():
            inputs.files[str(value)] = checksum(value)
        return str(value)
    if isinstance(value, pl.DataFrame):
        name = frame_checksum(value)
        if inputs is not None:
            inputs.frames[name] = value
        return {"$frame": name}
    if callable(value):
        return _callable(value, inputs, value)
    raise InputError(
        f"A setting holds a {type(value).__name__}, which cannot be stored with the run. "
        "Use numbers, text, lists, paths, polars frames or functions."
    )


def revive(description: Any, frame: Callable[[str], pl.DataFrame], code: Mapping[str, Any]) -> Any:
    """Turn a description back into settings. It names users' code, which `code` must supply."""
    if isinstance(description, list):
        return [revive(item, frame, code) for item in description]
    if not isinstance(description, dict):
        return description
    if "$frame" in description:
        return frame(description["$frame"])
    if (name := description.get("$name")) is None:
        return {key: revive(item, frame, code) for key, item in description.items()}
    if name not in code:
        raise InputError(
            f"This run uses your own {name}, and a folder never runs code. "
            + for_caller(
                "Pass its scenario again, with `scenario=`.",
                "Pass its script again, after the folder: `koinesim resume DIR SCRIPT`.",
            )
        )
    model = code.get(f"{name} {description['$code']}", code[name])
    if not (isinstance(model, type) and issubclass(model, BaseModel)):
        return model
    fields = {key: item for key, item in description.items() if key in model.model_fields}
    return model(**revive(fields, frame, code))


def differences(old: Any, new: Any, where: str = "") -> Iterator[str]:
    """Say where two descriptions differ."""
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if old == new:
        return
    if not (isinstance(old, dict) and isinstance(new, dict)):
        yield f"{where} was {str(old)[:60]} and is now {str(new)[:60]}"
    elif old.get("kind") != new.get("kind"):
        yield f"{where}.kind was {old.get('kind')} and is now {new.get('kind')}"
    else:
        for key in old | new:
            if key == "$code" and old.get(key) != new.get(key):
                yield f"{where}: the script that defines {(old | new)['$name']} has changed"
            else:
                inner = f"{where}.{key}" if where else str(key)
                yield from differences(old.get(key), new.get(key), inner)


def replaced(description: Any, names: Mapping[str, str]) -> Any:
    """A copy of a description, with new paths and checksums in place of the old ones in `names`."""
    if isinstance(description, list):
        return [replaced(item, names) for item in description]
    if isinstance(description, dict):
        return {key: replaced(item, names) for key, item in description.items()}
    return names.get(description, description) if isinstance(description, str) else description


def _part(part: BaseModel, inputs: Inputs | None) -> dict[str, Any]:
    model, fields = type(part), type(part).model_fields
    # Leaving a newer setting out while it is unused keeps the records of stored runs valid.
    unused = {name: test for name, info in fields.items() if (test := info.exclude_if)}
    settings = {name: item for name, item in part if not (name in unused and unused[name](item))}
    kind: dict[str, Any] = {"kind": name} if (name := getattr(model, "kind", "")) else {}
    if not is_ours(model):
        kind |= _code(model, model, inputs)
    elif inputs is not None:
        # A folder in a user's own class may be where it writes.
        folders = (item for item in settings.values() if isinstance(item, Path) and item.is_dir())
        inputs.files |= {str(folder): checksum(folder) for folder in folders}
    used: dict[str, pl.DataFrame] = {}
    # Settings that do not fit their frame are refused when it is read, with a better message.
    with suppress(ValueError):
        used = part.used_frames() if hasattr(part, "used_frames") else {}
    description = kind | {name: describe(item, inputs) for name, item in (settings | used).items()}
    if inputs is not None:
        inputs.whole_frames += [(settings[name], description[name]["$frame"]) for name in used]
    return description


def _code(given: Any, named: type | FunctionType, inputs: Inputs | None) -> dict[str, Any]:
    """Describe the user's class or function `named`, which a setting holds as `given`."""
    name, functions = named.__qualname__, functions_of(named)
    # The graph that one of networkx's generators drew is stored, so its version does not matter.
    library = named.__module__.partition(".")[0] == "networkx"
    code = "networkx" if library else code_checksum(functions)
    if inputs is not None:
        inputs.code[name] = inputs.code[f"{name} {code}"] = given
        inputs.functions[code] = functions
    return {"$name": name, "$code": code}


def _callable(given: Any, inputs: Inputs | None, function: Any) -> dict[str, Any]:
    if isinstance(function, functools.partial):
        arguments = _held([function.args, function.keywords], inputs)
        return _callable(given, inputs, function.func) | {"given": arguments}
    if isinstance(function, type):
        return _code(given, function, inputs)
    function = inspect.unwrap(function)
    if not isinstance(function, FunctionType):
        raise InputError(f"{function!r} cannot be stored with the run. Wrap it in a function.")
    description = _code(given, function, inputs)
    if description["$code"] == "networkx":
        return description
    enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
    held = [function.__defaults__, function.__kwdefaults__, *enclosed]
    return description | {"given": [_outline(v, inputs) for v in held if v is not function]}


def _held(value: Any, inputs: Inputs | None) -> Any:
    """Describe what comes with a user's function. The script supplies it, so no frame is stored."""
    return describe(value, inputs and replace(inputs, frames={}))


def is_graph(value: object) -> bool:
    """Whether this is a networkx graph. It cannot be one before that slow import has happened."""
    networkx = sys.modules.get("networkx")
    return networkx is not None and isinstance(value, networkx.Graph)


def _outline(value: Any, inputs: Inputs | None) -> Any:
    """Describe what a user's function holds on to, which can be anything."""
    if is_graph(value):
        return digest(repr([value.nodes(data=True), value.edges(data=True)]))
    try:
        return type(value).__name__ if isinstance(value, type) else _held(value, inputs)
    except InputError:
        return type(value).__name__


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
