"""Designs: points that fill the space of several settings evenly, and rows from a frame or file."""

import math
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl

from learning import Learner
from sim.core.arrays import Floats
from sim.core.settings import FrozenSettings, descendants
from sim.errors import InputError
from sim.events import Event
from sim.inputs.tables import Layout, Records, read_table
from sim.runs.loading import parse_setting
from sim.scenario import Scenario
from sim.worlds import World
from topology import Topology

MAX_POINTS = 10_000_000


def sample_settings(
    ranges: Mapping[str, Any],
    points: int = 64,
    *,
    method: Literal["sobol", "latin"] = "sobol",
    seed: int = 0,
) -> pl.DataFrame:
    """Draw a `design` for `sweep`: a column for each setting, and a row for each point.

    Args:
        ranges: By dotted key, `(low, high)`, `(low, high, "log")`, or a list or `range` of
            choices. A setting that counts something gets whole numbers, with both ends included.
        points: How many to draw. Sobol's are most even for a power of two. Points that come out
            equal, as they may among whole numbers and choices, are given once.
        method: "sobol", whose first points stay the same when more are drawn, or "latin" for a
            Latin hypercube.
        seed: Another seed gives other points.

    >>> sample_settings({"learner.beta": (0.2, 1), "topology.agents": (10, 1000, "log")}, 64)
    """
    from scipy.stats import qmc

    if not isinstance(ranges, Mapping) or not ranges or not all(isinstance(k, str) for k in ranges):
        raise InputError('Give ranges by dotted key, such as {"learner.beta": (0.2, 1)}.')
    if not isinstance(points, Integral) or not 1 <= points <= MAX_POINTS:
        raise InputError(f"points is {points!r}: give a whole number from 1 to {MAX_POINTS:,}.")
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"seed is {seed!r}: give a whole number from 0.")
    if method == "sobol":
        unit = qmc.Sobol(len(ranges), rng=seed).random_base2(math.ceil(math.log2(points)))[:points]
    elif method == "latin":
        unit = qmc.LatinHypercube(len(ranges), rng=seed).random(points)
    else:
        raise InputError(f'method is {method!r}: give "sobol" or "latin".')
    columns = [_values(*item, own) for item, own in zip(ranges.items(), unit.T, strict=True)]
    first = pl.DataFrame(codes for codes, _ in columns).select(pl.struct("*").is_first_distinct())
    return pl.DataFrame([values for _, values in columns]).filter(first.to_series())


def _values(key: str, span: Any, unit: Floats) -> tuple[pl.Series, pl.Series]:
    """Numbers that tell a setting's values apart, and the values, at these quantiles."""
    if isinstance(span, list | range | np.ndarray) and len(span):
        places = (unit * len(span)).astype(int)
        choices = span.tolist() if isinstance(span, np.ndarray) else span
        chosen = [choices[place] for place in places]
        kinds = {type(choice) for choice in chosen} - {type(None)}
        plain = kinds <= {int, float} or kinds in ({str}, {bool})
        values = pl.Series(key, chosen, None if plain else pl.Object, strict=False)
        return pl.Series(key, places), values
    if not (
        isinstance(span, tuple)
        and len(span) >= 2
        and span[2:] in ((), ("log",))
        and all(isinstance(end, Real) and not isinstance(end, bool) for end in span[:2])
    ):
        raise InputError(
            f'{key} is {span!r}: give (low, high), (low, high, "log") or a list of choices.'
        )
    low, high, *log = span
    if not -math.inf < low < high < math.inf:
        raise InputError(f"{key} is {span!r}: give two finite numbers, the lower one first.")
    if log and low <= 0:
        raise InputError(f"{key} is {span!r}: a logarithmic range must lie above 0.")
    types, fractional = _number_types(key), low % 1 or high % 1
    if types == {"int"} and fractional:
        raise InputError(f"{key} is {span!r}, but it takes whole numbers.")
    whole = types == {"int"} or ("int" in types and high > 1 and not fractional)
    high += whole
    drawn = low * (high / low) ** unit if log else low + (high - low) * unit
    values = pl.Series(key, np.floor(drawn).astype(int) if whole else drawn)
    return values, values


def _number_types(key: str) -> set[str]:
    """Which of "int" and "float" this setting takes, in all the kinds that the key can mean."""
    part, name = key.partition(".")[0], key.rpartition(".")[2]
    roots = {"topology": Topology, "learner": Learner, "world": World, "events": Event}
    root = roots.get(part, FrozenSettings)
    kinds: list[Any] = [Scenario] if part == key else [root, *descendants(root)]
    fields = [kind.model_fields[name] for kind in kinds if name in kind.model_fields]
    return set(re.findall(r"\b(int|float)\b", str([field.annotation for field in fields])))


def design_columns(design: object, varied: Collection[str]) -> dict[str, list[Any]]:
    """The values of each of the design's settings. Without a design there are none."""
    if design is None:
        return {}
    columns: dict[str, list[Any]] = {}
    if isinstance(design, str | Path):
        records = read_table(Path(design).expanduser(), Layout(), section="design")
        columns = {name: _cells(records, name) for name in records.cells.columns}
    elif isinstance(design, pl.DataFrame):
        columns = design.to_dict(as_series=False)
    if not any(columns.values()):
        raise InputError(
            "design must be a polars frame or a table's file, with a column for each dotted key "
            "and a row or more."
        )
    if both := [key for key in columns if key in varied]:
        raise InputError(f"{both[0]} is both varied and a column of the design. Keep one.")
    return columns


def _cells(records: Records, name: str) -> list[Any]:
    """A column as numbers, or else each cell as `--set` reads a value."""
    cells = records.cells[name]
    if cells.dtype != pl.String:
        return cells.to_list()
    with suppress(InputError):
        numbers = records.numbers(name).to_list()
        if None not in numbers:
            return list(map(int, numbers)) if all(n.is_integer() for n in numbers) else numbers
    return [parse_setting(f"{name}={cell}")[1] for cell in records.required(name)]
