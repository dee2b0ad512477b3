"""The reference of settings, generated from the models: `python -m tools.settings_reference`."""

import inspect
import json
import sys
from collections.abc import Iterator, Sequence
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from learning import LEARNERS
from sim import (
    ALL_TOPOLOGIES,
    EVENTS,
    WORLDS,
    Channel,
    LearnerGroup,
    Scenario,
    SensorGroup,
    Sensors,
    Stop,
    When,
    Who,
)
from topology import Travel

INTRODUCTION = """# Settings

Generated from the models by `python -m tools.settings_reference`. In Python, a part is its \
class. In \
TOML and `--set`, it is a table with its `kind`. A number of games can also be text such as \
`"100 per agent"`, which counts the agents at the start.
"""
BOUNDS = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}
WORDS = {"int": "integer", "float": "number", "str": "text", "bool": "true or false"}
WORDS |= {"Path": "path", "DataFrame": "frame", "Callable": "function", "dict": "table"}


def reference() -> str:
    sections: dict[str, Sequence[type[BaseModel]]] = {
        "The scenario": [Scenario, Sensors, SensorGroup, LearnerGroup, Channel, When, Stop, Who],
        "Worlds": WORLDS,
        "Topologies": [*ALL_TOPOLOGIES, Travel],
        "Learners": LEARNERS,
        "Events": EVENTS,
    }
    parts = [INTRODUCTION]
    shown: dict[tuple[str, ...], str] = {}
    for title, models in sections.items():
        parts.append(f"## {title}\n")
        parts += ["\n".join(_section(model, shown)) + "\n" for model in models]
    return "\n".join(parts)


def _section(model: type[BaseModel], shown: dict[tuple[str, ...], str]) -> Iterator[str]:
    """A model's table. Settings that it inherits are spelt out once, and then referred to."""
    name, kind = model.__name__, getattr(model, "kind", "")
    summary = " ".join(inspect.cleandoc(model.__doc__ or "").split("\n\n")[0].split())
    yield f"### {name}\n\n" + (f'`kind = "{kind}"`. ' if kind else "") + summary
    meanings = model.meanings()  # type: ignore[attr-defined]
    rows, known = [], dict[str, list[str]]()
    for setting, field in model.model_fields.items():
        meaning = " ".join(meanings.get(setting, "").split()).replace("|", r"\|")
        row = f"`{setting}`", _type(field), _default(field), meaning
        if row in shown and any(setting in getattr(b, "model_fields", ()) for b in model.__bases__):
            known.setdefault(shown[row], []).append(row[0])
        else:
            shown.setdefault(row, name)
            rows.append(f"| {' | '.join(row)} |")
    if rows:
        yield "\n| Setting | Type | Default | Meaning |\n|---|---|---|---|"
        yield from rows
    for other, settings in known.items():
        yield f"\nAs in [{other}](#{other.lower()}): {', '.join(settings)}."


def _type(field: FieldInfo) -> str:
    bounds = [
        f"{sign} {getattr(rule, name):,.12g}"
        for rule in field.metadata
        for name, sign in BOUNDS.items()
        if hasattr(rule, name)
    ]
    return ", ".join([_spell(field.annotation), *bounds])


def _spell(annotation: Any) -> str:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _spell(arguments[0])
    if origin is Literal:
        return " or ".join(f"`{json.dumps(value)}`" for value in arguments).replace("|", r"\|")
    if origin in (Union, UnionType):
        return " or ".join(dict.fromkeys(_spell(one) for one in arguments if one is not NoneType))
    if origin in (tuple, list):
        return f"list of {_spell(arguments[0])}"
    name = str((origin or annotation).__name__)
    return WORDS.get(name, name)


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    default = field.get_default(call_default_factory=True)
    if isinstance(default, BaseModel):
        return f"`{type(default).__name__}()`"
    return "" if default is None else f"`{json.dumps(default, ensure_ascii=False)}`"


if __name__ == "__main__":
    sys.stdout.buffer.write(reference().encode())
