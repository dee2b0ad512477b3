"""Changing settings by dotted keys, as `--set`, sweeps and forks do."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pydantic import BaseModel

from sim.errors import InputError
from sim.settings.base import class_of

Kinds = Sequence[type[BaseModel]]


def apply_changes(model: BaseModel, changes: Mapping[str, Any], kinds: Kinds) -> Any:
    """Return the model as tables, opened as deep as the changes go, and ready to be validated.

    A new `kind` keeps the settings that it shares with the old one, such as `agents`.
    """
    # Whole parts first, then their kinds, then their settings: the order given does not matter.
    keys = sorted(changes, key=lambda key: (key.count("."), not key.endswith(".kind")))
    opened = _open(model)
    for key in keys:
        try:
            opened = _set(opened, model, key.split("."), changes[key], kinds)
        except InputError as error:
            raise InputError(f"{key}: {error}") from None
    return opened


def _open(part: Any) -> Any:
    if isinstance(part, BaseModel):
        kind = {"kind": type(part)} if hasattr(part, "kind") else {}
        return kind | {name: getattr(part, name) for name in part.model_fields_set}
    if isinstance(part, Mapping):
        return dict(part)
    if isinstance(part, list | tuple):
        return list(part)
    if part is None:
        return {}
    raise InputError(f"{part!r} is a single value, with no settings inside it.")


def _set(part: Any, original: Any, path: list[str], value: Any, kinds: Kinds) -> Any:
    opened, name = _open(part), path[0]
    if isinstance(part, BaseModel):
        original = part
    key: Any = name
    if isinstance(opened, list):
        if not (name.isdecimal() and int(name) < len(opened)):
            raise InputError(f"there is no item {name!r} in a list of {len(opened)}. Count from 0.")
        key = int(name)
    if len(path) > 1:
        default = getattr(original, name, None) if isinstance(original, BaseModel) else None
        inner = opened[key] if isinstance(opened, list) else opened.get(key, default)
        if isinstance(inner, str) and name in ("world", "topology", "learner"):
            inner = {"kind": inner}
        opened[key] = _set(inner, default, path[1:], value, kinds)
    elif name == "kind" and isinstance(old := opened.get("kind"), type):
        # The first class with a kind is `World`, `Topology`, `Learner` or `Event`.
        family = next(base for base in reversed(old.__mro__) if hasattr(base, "kind"))
        new = class_of(value, [kind for kind in kinds if issubclass(kind, family)])
        opened = {"kind": new} | {k: v for k, v in opened.items() if k in new.model_fields}
    else:
        opened[key] = value
    return opened


def leaves(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Each plain value in nested tables and lists, with its dotted key."""
    if isinstance(value, dict | list):
        for name, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(part, f"{key}.{name}".lstrip("."))
    else:
        yield key, value
