"""Finding the agents' positions among the attributes of a user's nodes."""

import re

import numpy as np
import polars as pl

from sim.core.space import EARTH
from topology.basics.labels import some
from topology.kinds.graphs import Plan

DEGREES = r"lon|long|lng|longitude", r"lat|latitude"
AXES = tuple(f"{axis}|(pos|coord)_?{axis}|{axis}_?(pos|coord)" for axis in "xy")
PAIR = r"pos|position|coords?|coordinates|xy"
"""The names of an attribute that holds x and y together."""
NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"


def named(pattern: str, names: list[str]) -> list[str]:
    """Return the names that the pattern spells, in any letter case."""
    return [name for name in names if re.fullmatch(pattern, name.strip(), re.IGNORECASE)]


def coordinate_names(names: list[str]) -> list[str]:
    """Return those of these attributes that may hold coordinates."""
    return named("|".join([*DEGREES, *AXES, PAIR]), names)


def with_numeric_coordinates(nodes: pl.DataFrame) -> pl.DataFrame:
    """Turn coordinates that are text into numbers, and a pair of them into `x` and `y`."""
    for name in named("|".join(DEGREES + AXES), nodes.columns):
        if nodes[name].dtype in (pl.String, pl.Categorical):
            text = nodes[name].cast(pl.String).str.strip_chars(" °").str.replace(",", ".")
            size = text.str.strip_chars_end(" °NESW").cast(pl.Float64, strict=False)
            if size.count():
                # As in 33.9° S.
                sign = 1 - 2 * text.str.contains("[SW]$").cast(pl.Int8)
                nodes = nodes.with_columns((size * sign).alias(name))
    numeric = [column.name for column in nodes if column.dtype.is_numeric()]
    for name in [] if all(named(axis, numeric) for axis in AXES) else named(PAIR, nodes.columns):
        pairs = nodes[name]
        if pairs.dtype == pl.String:
            pairs = pairs.str.extract_all(NUMBER)
        if pairs.dtype in (pl.List, pl.Array):
            pairs = pairs.cast(pl.List(pl.Float64), strict=False)
            x, y = (pairs.list.get(axis, null_on_oob=True) for axis in (0, 1))
            if y.count() and not {"x", "y"} & set(numeric):
                return nodes.with_columns(x=x, y=y)
    return nodes


def place(plan: Plan) -> None:
    """Give the agents the positions in their attributes: longitude and latitude, or x and y."""
    for patterns in DEGREES, AXES:
        names = [name for each in patterns for name in named(each, sorted(plan.attributes))[:1]]
        if len(names) < 2:
            continue
        homes = np.column_stack([plan.attributes[name] for name in names])
        homes[missing := ~np.isfinite(homes).all(axis=1)] = np.nan
        labels, told = plan.labels.texts(len(homes)), f"{names[0]!r} and {names[1]!r}"
        if patterns is DEGREES and (beyond := (np.abs(homes) > (360, 90)).any(axis=1)).any():
            others = some(labels.gather(np.flatnonzero(beyond)))
            plan.notices.append(
                f"{told} give no positions, since some are not degrees on the earth "
                f"({others}). Correct them, or call them x and y."
            )
        elif not missing.all() and np.ptp(homes[~missing], axis=0).any():  # Files pad with 0 0.
            plan.homes, plan.space = homes, EARTH if patterns is DEGREES else plan.space
            if missing.any():
                plan.notices.append(
                    f"Agents without numbers for {told}, who have no position: "
                    f"{missing.sum():,} ({some(labels.gather(np.flatnonzero(missing)))})."
                )
            return
