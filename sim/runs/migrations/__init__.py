"""Bringing what a folder of format 1 stored up to date, as it is read.

A setting that did not exist in format 1 takes its default, unless `neural.settings` gives it
another value. What was stored is changed in place.
"""

import functools
from collections.abc import Mapping
from pathlib import Path
from types import FunctionType
from typing import Any, get_origin

from pydantic import BaseModel

from sim.core.checksums import checksum, digest, frame_checksum
from sim.core.settings import descendants
from sim.core.user_code import bytecode, is_ours, is_plain, outer_values, with_helpers
from sim.events import Event
from sim.runs.migrations import neural, states
from sim.scenario import Scenario
from sim.settings.base import types_in
from sim.settings.channel import Channel
from sim.settings.description import Inputs, describe
from sim.worlds import World


def upgrade_settings(stored: Any, annotation: Any = Scenario) -> None:
    """Bring the description of a scenario, or of a setting of this type, up to date."""
    types = types_in(annotation)
    bases = [each for each in types if isinstance(each, type) and issubclass(each, BaseModel)]
    if isinstance(stored, list):
        for item in stored:
            upgrade_settings(item, annotation)
    elif not bases or not isinstance(stored, dict):
        return
    elif any(get_origin(each) in (dict, Mapping) for each in types):
        for item in stored.values():
            upgrade_settings(item, bases[0])
    else:
        _upgrade_part(stored, _model(bases[0], str(stored.get("kind", ""))))


def upgrade_checkpoint(saved: dict[str, Any], scenario: dict[str, Any]) -> None:
    """Bring a saved state up to date, beginning with the settings that it repeats."""
    upgrade_settings(saved["stage"]["in_use"], World)
    upgrade_settings(saved["passed"], Event)
    upgrade_settings(saved["channel"], Channel)
    for state in saved["agenda"].values():
        upgrade_settings(identity := state["identity"], Event)
        del identity["until_game"], identity["until_time"]
    states.upgrade_engine(saved, scenario)
    states.upgrade_concepts(saved)
    states.upgrade_society(saved)
    neural.checkpoint(saved, scenario)


def _upgrade_part(stored: dict[str, Any], model: type[BaseModel]) -> None:
    for value in stored.values():
        if isinstance(value, dict) and str(value.get("$code")).startswith("networkx "):
            value["$code"] = "networkx"  # Its generators were known by its version.
    neural.settings(model, stored)
    for name, field in model.model_fields.items():
        if name in stored:
            upgrade_settings(stored[name], field.annotation)
        elif not field.is_required() and not field.exclude_if:
            stored[name] = describe(field.get_default(call_default_factory=True))


@functools.cache
def _model(base: type[BaseModel], kind: str) -> type[BaseModel]:
    """The built-in class of this kind. A user's own kind has the settings of its base."""
    ours = (model for model in descendants(base) if is_ours(model))
    return next((model for model in ours if kind and vars(model).get("kind") == kind), base)


def former_checksums(inputs: Inputs) -> dict[str, str]:
    """Today's checksum of each of these inputs, by the one that format 1 gave it, if that differs.

    A frame was stored whole, with the columns that the run did not use.
    """
    names = {frame_checksum(frame): used for frame, used in inputs.whole_frames}
    for name, frame in inputs.frames.items():
        # The tables made of a networkx graph had none of its other attributes.
        for known in ("source", "target", "weight"), ("label", "community", "role"):
            if known[0] in frame.columns:
                names[frame_checksum(frame.select(c for c in frame.columns if c in known))] = name
    names |= {_former_code(functions): code for code, functions in inputs.functions.items()}
    return {old: new for old, new in names.items() if old != new and old not in inputs.frames}


def _former_code(functions: list[FunctionType]) -> str:
    """Lambdas were told apart by their bytecode, and paths in variables counted as they were."""
    parts = set()
    for function in with_helpers(functions):
        code, read = function.__code__, outer_values(function)
        path = Path(code.co_filename)
        source = f"{checksum(path)}:{code.co_firstlineno}" if path.is_file() else ""
        if not source or code.co_name == "<lambda>":
            source += bytecode(code)
        plain = {name: describe(value) for name, value in read.items() if is_plain(value)}
        defaults = [describe(value) for value in function.__defaults__ or () if is_plain(value)]
        parts.add(repr([source, plain, defaults]))
    return digest("".join(sorted(parts)))
