"""Which runs make a sweep: conditions times values times seeds, each with a folder's name."""

import json
import logging
import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Sized
from dataclasses import dataclass, field
from itertools import islice, product
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from sim.core.checksums import digest
from sim.errors import InputError, argument
from sim.runs.manifest import LENGTH
from sim.scenario import KINDS, Scenario
from sim.settings.description import value_text
from sim.sweeps.design import design_columns
from topology import Network

MAX_RUNS = {"all": 100_000, "curves": 10_000_000, "summary": 10_000_000}
"""By what is kept of a run."""
MAX_CONDITIONS = 1_000_000
MOST_BUILT = 100
"""How many conditions of a design or a light sweep are built first. That costs as much as a run."""
UNNAMED = "base"


@dataclass(frozen=True)
class Combination:
    """One named condition with one value of each varied setting: its runs differ only in seed."""

    condition: str
    stem: str
    settings: dict[str, Any]
    scenario: Scenario
    continued: str | None = None
    """The burn-in's condition that it forks, if any."""
    parents: Mapping[int, Path] = field(default_factory=dict)
    """The runs of that condition, by seed."""

    @property
    def label(self) -> str:
        return label(self.condition, self.settings)

    def name(self, seed: int) -> str:
        """What its run with this seed is called, as is that run's folder."""
        return f"{self.stem}-seed-{seed}"

    def seeded(self, seed: int) -> Scenario:
        """That run's scenario."""
        return self.scenario.changed({"seed": seed})

    def entry(self, seed: int) -> dict[str, Any]:
        """That run's place in `sweep.json`."""
        return {
            "folder": f"runs/{self.name(seed)}",
            "condition": self.condition,
            "seed": seed,
            "settings": self.settings,
            "length": {name: getattr(self.scenario, name) for name in LENGTH},
        }


def label(condition: str, settings: Mapping[str, Any]) -> str:
    """What messages call a combination: `lossy, topology.agents=50`."""
    named = [] if condition == UNNAMED and settings else [condition]
    return ", ".join([*named, *_pairs(settings)])


def _pairs(settings: Mapping[str, Any]) -> list[str]:
    return [f"{key}={_text(value)}" for key, value in settings.items()]


@dataclass(frozen=True)
class Plan:
    """All that a sweep is asked for: each combination with each seed."""

    combinations: list[Combination]
    seeds: Sequence[int]
    burn_in: Path | None
    keep: str
    is_design: bool

    @property
    def sample(self) -> list[Combination]:
        """The combinations that are built before anything is played."""
        count = len(self.combinations)
        built = min(count, MOST_BUILT) if self.is_design or self.keep != "all" else count
        return [self.combinations[round(place)] for place in np.linspace(0, count - 1, built)]

    @property
    def total(self) -> int:
        return len(self.combinations) * len(self.seeds)

    @property
    def parents(self) -> dict[Any, Mapping[int, Path]]:
        """The runs that are forked, by the burn-in's condition and seed."""
        return {each.continued: each.parents for each in self.combinations if each.parents}


def choose_seeds(seeds: int | Iterable[int], first: int, keep: str) -> Sequence[int]:
    """A count of seeds starts from the scenario's own, so that more seeds extend fewer."""
    if isinstance(seeds, Integral):
        seeds = range(first, first + int(seeds))
    if not isinstance(seeds, Iterable) or isinstance(seeds, str):
        raise InputError(f"seeds must be a count or a list of seeds, not {seeds!r}.")
    if isinstance(seeds, range) and seeds and min(seeds[0], seeds[-1]) >= 0:
        return seeds[: MAX_RUNS[keep] + 1]
    chosen = list(islice(seeds, MAX_RUNS[keep] + 1))
    if not chosen or not all(isinstance(seed, Integral) and seed >= 0 for seed in chosen):
        raise InputError("seeds must be a count of 1 or more, or a list of whole numbers from 0.")
    if repeated := [seed for seed, times in Counter(chosen).items() if times > 1]:
        raise InputError(f"seeds lists {repeated[0]} twice. Replicates need distinct seeds.")
    return [int(seed) for seed in chosen]


def check_size(runs: int, keep: str) -> None:
    """Refuse a sweep of too many runs."""
    if runs > MAX_RUNS[keep]:
        light = f" With {argument('keep', 'summary')} it is {MAX_RUNS['summary']:,}."
        raise InputError(
            f"This sweep has {runs:,} runs or more, and the limit is {MAX_RUNS[keep]:,}. Use fewer "
            f"seeds or values, or split it over several folders.{light * (keep == 'all')}"
        )


def combinations(
    scenario: Scenario,
    vary: Mapping[str, Iterable[Any]],
    conditions: Mapping[str, Mapping[str, Any]],
    design: object,
    seeds: int,
    keep: str,
) -> list[Combination]:
    """Cross every named condition with every row of the design and all the varied values."""
    crossed = {key: _values(key, values) for key, values in vary.items()}
    if isinstance(design, Sized) and not isinstance(design, str):
        check_size(len(design), keep)
    columns = design_columns(design, crossed)
    # Equal rows would give equal runs, which must not pass for replicates.
    rows = {
        tuple(_text(_native(value)) for value in row): row
        for row in zip(*columns.values(), strict=True)
    }
    count = max(len(conditions), 1) * max(len(rows), 1) * math.prod(map(len, crossed.values()))
    check_size(seeds * count, keep)
    if count > MAX_CONDITIONS:
        raise InputError(
            f"This sweep has {count:,} conditions, and the limit is {MAX_CONDITIONS:,}. "
            "Use fewer values, or split it over several folders."
        )
    axes = {key: [*{*columns[key]}] if key.endswith(".kind") else () for key in columns} | crossed
    for name, changes in conditions.items():
        if not isinstance(name, str) or not name.strip() or not isinstance(changes, Mapping):
            raise InputError(
                f"Condition {name!r} needs a name in text and its settings by dotted key, "
                "as in {'lossy': {'channel.loss': 0.1}}."
            )
        if both := [key for key in changes if key in axes]:
            raise InputError(f"{both[0]} is varied and set by condition {name!r}. Keep one.")
    if any("seed" in keys for keys in (axes, *conditions.values())):
        raise InputError(f"Seeds are paired across conditions: give them with {argument('seeds')}.")
    found = [
        _combination(scenario, name, fitting(changes, varied, axes), varied)
        for name, changes in (conditions or {UNNAMED: {}}).items()
        for row in rows.values() or [()]
        for values in product(*crossed.values())
        for varied in [dict(zip(axes, (*row, *values), strict=True))]
    ]
    stems = Counter(combination.stem for combination in found)
    if repeated := [combination.label for combination in found if stems[combination.stem] > 1]:
        raise InputError(f"The sweep has {repeated[0]} twice. Give each value once.")
    return found


def _values(key: str, values: Iterable[Any]) -> Sequence[Any]:
    if isinstance(values, str | Mapping | BaseModel) or not isinstance(values, Iterable):
        raise InputError(f"vary: give {key} a list of values, not {values!r}.")
    if isinstance(values, set | frozenset):
        values = sorted(values, key=repr)
    listed = values if isinstance(values, Sequence) else list(values)
    if not listed:
        raise InputError(f"vary: {key} has no values. Give at least one.")
    return listed


def _combination(
    scenario: Scenario, name: str, changes: Mapping[str, Any], varied: dict[str, Any]
) -> Combination:
    varied = {key: _native(value) for key, value in varied.items()}
    settings = {key: _shown(value) for key, value in varied.items()}
    try:
        changed = scenario.changed({**changes, **varied})
    except InputError as error:
        raise InputError(f"In condition {label(name, settings)!r}: {error}") from error
    # The digest tells apart what the readable part cannot: case, punctuation and long names.
    identity = [name, *sorted(_pairs(settings))]
    mark = digest(json.dumps(identity))[:10]
    readable = "-".join(re.findall(r"[a-z0-9]+", " ".join(identity).lower()))[:48]
    return Combination(name, f"{readable.strip('-') or 'run'}-{mark}", settings, changed)


def _native(value: Any) -> Any:
    """Values often come from `numpy.linspace` and its like."""
    return value.item() if getattr(value, "shape", None) == () else value


def _shown(value: Any) -> Any:
    """A value for a column of the sweep's table: itself, or text that stands for it."""
    return value if isinstance(value, int | float | str | None) else _text(value)


def _text(value: Any) -> str:
    """What tells values apart. 2.0 is 2."""
    whole = isinstance(value, float) and value.is_integer()
    return value_text(int(value) if whole else value, Network.of)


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
    models: list[Any] = [model for model in KINDS if vars(model).get("kind") in kinds]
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
