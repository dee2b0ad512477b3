"""Building a scenario's parts from tables, and changing them by dotted keys, as `--set` does."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, BeforeValidator, ValidationError, ValidationInfo, model_validator

from sim.core.settings import FrozenSettings
from sim.errors import InputError, suggest

Part = TypeVar("Part", bound=BaseModel)
Kinds = Sequence[type[BaseModel]]


class Settings(FrozenSettings, arbitrary_types_allowed=True):
    """A part of a scenario.

    A field that holds a `Path` is an input file: it is checksummed, and in TOML it is relative to
    the scenario's file. A field that holds a polars frame is stored with the run.
    """

    @model_validator(mode="before")
    @classmethod
    def _spelt_right(cls, given: Any) -> Any:
        if isinstance(given, Mapping):
            refuse_unknown(cls, given)
        return given


def refuse_unknown(model: type[BaseModel], given: Mapping[str, Any], kinds: Kinds = ()) -> None:
    """Refuse settings that the model lacks, and true or false where pydantic would read 1 or 0."""
    fields = model.model_fields
    for key, value in given.items():
        if key not in fields:
            if key in getattr(model, "deleted_settings", ()):
                continue  # The model refuses it, and says what to do.
            if others := [vars(kind)["kind"] for kind in kinds if key in kind.model_fields]:
                raise InputError(
                    f"the kind {getattr(model, 'kind', None)!r} has no setting {key!r}. "
                    f"Leave it out, or set `kind` to one that has it: {', '.join(others)}."
                )
            raise InputError(f"there is no setting {key!r}. {suggest(str(key), fields)}")
        if isinstance(value, bool):
            types = types_in(fields[key].annotation)
            if bool not in types and (int in types or float in types):
                raise InputError(f"`{key}` takes a number, not {str(value).lower()}.")


def types_in(annotation: Any) -> list[Any]:
    """An annotation, and every type that it is made of."""
    return [annotation, *(inner for part in get_args(annotation) for inner in types_in(part))]


def class_of(kind: object, kinds: Sequence[type[Part]]) -> type[Part]:
    """Look up a kind by its name. A class stands for itself."""
    if isinstance(kind, type):
        return kind
    named = {str(vars(model).get("kind")): model for model in kinds}
    if kind is None:
        raise InputError(f"`kind` is missing. Choose from: {', '.join(named)}.")
    if not isinstance(kind, str) or kind not in named:
        raise InputError(f"there is no kind {kind!r}. {suggest(str(kind), named)}")
    return named[kind]


def choose(given: Any, kinds: Kinds, info: ValidationInfo, default: str | None = None) -> Any:
    """Build the part that a table with a `kind` describes, and make its paths absolute."""
    if isinstance(given, type):
        raise InputError(f"{given.__name__} is a class. Write {given.__name__}(), with brackets.")
    if isinstance(given, str):
        given = {"kind": given}
    if isinstance(given, Mapping):
        fields = dict(given)
        model = class_of(fields.pop("kind", default), kinds)
        refuse_unknown(model, fields, kinds)
        given = model.model_validate(fields, context=info.context)
    if not isinstance(given, BaseModel):
        return given
    base = (info.context or {}).get("base", Path.cwd())
    paths = {
        name: (base / value.expanduser()).resolve()
        for name, value in given
        if isinstance(value, Path) and not value.is_absolute()
    }
    return given.model_copy(update=paths) if paths else given


def one_of(kinds: Kinds, default: str | None = None) -> BeforeValidator:
    """Annotates a setting that takes any of these kinds, as `choose` reads it."""
    return BeforeValidator(lambda given, info: choose(given, kinds, info, default))


def explain_invalid(error: ValidationError) -> str:
    """Say in a line each which settings are wrong, and how."""
    lines = []
    for fault in error.errors():
        # pydantic puts the alternative of a union that it tried into the location.
        steps = [str(step) for step in fault["loc"] if "[" not in str(step)]
        where = ".".join(steps if error.title == "Scenario" else [error.title, *steps])
        message = fault["msg"].removeprefix("Value error, ")
        if fault["type"] == "extra_forbidden":
            message = "there is no such setting. The reference of settings lists them."
        elif fault["type"] == "missing":
            message = "this setting is required."
        elif isinstance(fault["input"], str | int | float):
            where += f" = {fault['input']!r}"
        lines.append(f"{where or 'scenario'}: {message}")
    return "\n".join(dict.fromkeys(lines))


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
