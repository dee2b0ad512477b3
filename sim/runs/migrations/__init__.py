"""Bringing what a folder of format 1 stored up to date, as it is read.

A setting that did not exist in format 1 takes its default, unless `neural.settings` gives it
another value. What was stored is changed in place.
"""

import functools
from collections.abc import Mapping
from typing import Any, get_origin

from pydantic import BaseModel

from sim.core.settings import descendants
from sim.core.user_code import is_ours
from sim.events import Event
from sim.runs.migrations import neural, states
from sim.scenario import Scenario
from sim.settings.base import types_in
from sim.settings.channel import Channel
from sim.settings.description import describe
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
