"""Sweeps across kinds, which differ in the settings that they have and in their defaults."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sim.scenario import FAMILIES, Scenario


def fitting(
    changes: Mapping[str, Any], varied: Mapping[str, Any], axes: Mapping[str, Sequence[Any]]
) -> dict[str, Any]:
    """Leave out the changes that are meant for other kinds, as `neighbours` is under full mixing.

    A setting that none of the varied kinds has stays, so that it is refused.
    """
    kept = dict(changes)
    for axis, kinds in axes.items():
        if axis.endswith(".kind"):
            part = axis.removesuffix("kind")
            foreign = _settings(kinds) - _settings([varied[axis]])
            for key in changes:
                if key.startswith(part) and key.removeprefix(part).partition(".")[0] in foreign:
                    kept.pop(key, None)
    return kept


def _settings(kinds: Sequence[Any]) -> set[str]:
    models: list[Any] = [m for family in FAMILIES for m in family if vars(m).get("kind") in kinds]
    models += [kind for kind in kinds if hasattr(kind, "model_fields")]
    return {name for model in models for name in model.model_fields}


def warn_of_default_sizes(scenarios: Iterable[Scenario]) -> None:
    """Topologies at their own default sizes would pass an effect of size off as one of shape."""
    sizes, defaults = set(), {}
    for topology in (scenario.topology for scenario in scenarios):
        agents = getattr(topology, "agents", None)
        sizes.add(str(agents))
        if agents and "agents" not in topology.model_fields_set:
            defaults[topology.kind] = agents
    if defaults and len(sizes) > 1:
        logging.getLogger("koinesim").warning(
            "The conditions may differ in size, since some have their default number of agents "
            "(%s). Set topology.agents to compare them at one size.",
            ", ".join(f"{kind} {agents}" for kind, agents in defaults.items()),
        )
