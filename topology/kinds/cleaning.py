"""From users' tables to a plan: ids, a simple graph and positions, with a notice for each flaw."""

import re
from typing import Literal

import numpy as np
import polars as pl

from sim.core.arrays import Floats, Ids, Indices, Mask
from sim.core.space import EARTH
from topology.basics.edges import Edges, pair_keys
from topology.basics.labels import Labels, in_order, some
from topology.basics.limits import HEAVIEST, LIGHTEST, MAX_EDGES, MAX_GRAPH_AGENTS, refuse_above
from topology.basics.seats import ROLES, TRAVELLER, Seats
from topology.society.structure import Plan

Weights = Literal["rates", "positive", "absolute", "ignore"]
EDGE_VALUES = {"latency": (np.inf, "0 or more"), "loss": (1.0, "from 0 to 1")}
"""What an edge can say about its channel, with the largest value allowed and the range in words."""
NODE_COLUMNS = ("label", "community", "role")
"""Any other numeric column of a table of nodes is an attribute."""
DEGREES = r"lon|long|lng|longitude", r"lat|latitude"
AXES = tuple(f"{axis}|(pos|coord)_?{axis}|{axis}_?(pos|coord)" for axis in "xy")
PAIR = r"pos|position|coords?|coordinates|xy"
"""The names of an attribute that holds x and y together."""
NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"


def require(frame: pl.DataFrame, setting: str, *columns: str) -> None:
    """Refuse a frame that lacks these columns, or has gaps in them."""
    for column in columns:
        if column not in frame.columns:
            raise ValueError(
                f"{setting} needs a column {column!r}, but has {some(frame.columns, 10)}"
            )
        if frame[column].dtype.is_nested() or frame[column].dtype == pl.Object:
            raise ValueError(f"{setting} needs numbers or text in its column {column!r}")
        if frame[column].has_nulls():
            row = frame[column].is_null().arg_max()
            raise ValueError(f"{setting} has no {column} in row {row}: fill it in or drop the row")


def used_columns(
    setting: str, pairs: pl.DataFrame, own: str, nodes: pl.DataFrame | None
) -> dict[str, pl.DataFrame]:
    """The frames of pairs and of nodes, by setting, with only the columns that a run reads.

    `own` is the column that these pairs have besides their ends and their channel.
    """
    read = ("source", "target", own, *EDGE_VALUES)
    used = {setting: pl.DataFrame([column for column in pairs if column.name in read])}
    if nodes is not None:
        nodes = with_numeric_coordinates(nodes)
        used["nodes"] = pl.DataFrame(
            [column for column in nodes if column.name in NODE_COLUMNS or column.dtype.is_numeric()]
        )
    return used


# Agents


def number_agents(pairs: pl.DataFrame, nodes: pl.DataFrame | None) -> tuple[Plan, Ids, Ids]:
    """Return a plan without edges, and the ids of the pairs' sources and targets."""
    ends = [pairs[end].cast(pl.String) for end in ("source", "target")]
    if nodes is None:
        nodes = pl.DataFrame(schema={"label": pl.String})
    require(nodes, "nodes", "label")
    known = [name for name in NODE_COLUMNS if name in nodes.columns]
    rows = nodes.select(pl.col(known).cast(pl.String)).unique(maintain_order=True)
    if len(twice := rows.filter(pl.col("label").is_duplicated())):
        raise ValueError(
            f"the agent {twice['label'][0]!r} is given two communities or roles: keep one"
        )
    labels = in_order(pl.concat([*ends, rows["label"]])).alias("label")
    refuse_above(len(labels), MAX_GRAPH_AGENTS, "agents", "use a part of the graph")
    rows = labels.to_frame().join(rows, on="label", how="left", maintain_order="left")
    seats = Seats(len(labels), role=_roles(rows["role"]) if "role" in known else None)
    plan = Plan(seats, Labels(len(labels), labels), notices=_spelt_alike(labels))
    _add_attributes(plan, labels, with_numeric_coordinates(nodes))
    _place(plan, labels)
    if "community" in known and len(names := in_order(rows["community"])):
        plan.communities, seats.community = names.to_list(), _codes(rows["community"], names)
        outside = (seats.community < 0) & (seats.role != TRAVELLER)
        plan.note_agents("Agents in no community", outside)
    return plan, _codes(ends[0], labels), _codes(ends[1], labels)


def _codes(values: pl.Series, names: pl.Series) -> Ids:
    """Each value's position among the names, or -1."""
    table = pl.DataFrame({"name": names, "code": np.arange(len(names), dtype=np.int32)})
    coded = values.to_frame("name").join(table, on="name", how="left", maintain_order="left")
    return coded["code"].fill_null(-1).to_numpy(writable=True)


def _roles(given: pl.Series) -> np.typing.NDArray[np.int8]:
    roles = given.fill_null("both")
    if unknown := sorted(set(roles) - set(ROLES)):
        raise ValueError(f"{unknown[0]!r} is not a role: use {some(ROLES, len(ROLES))}")
    return _codes(roles, pl.Series(ROLES)).astype(np.int8)


def _spelt_alike(labels: pl.Series) -> list[str]:
    """A slip of the hand makes a second agent, and nothing else would show it."""
    folded = labels.str.normalize("NFKC").str.to_lowercase().str.strip_chars_end(".")
    alike = pl.DataFrame({"label": labels, "folded": folded}).filter(folded.is_duplicated())
    if alike.is_empty():
        return []
    return [
        "Labels that differ only in letter case, width or a last full stop are separate agents: "
        f"{some(alike.sort('folded', 'label')['label'], 6)}. If they are one, spell them alike."
    ]


def _add_attributes(plan: Plan, labels: pl.Series, nodes: pl.DataFrame) -> None:
    names = [c.name for c in nodes if c.dtype.is_numeric() and c.name not in NODE_COLUMNS]
    agents = _codes(nodes["label"].cast(pl.String), labels) if names else np.empty(0, np.int32)
    for name in names:
        given, values = nodes[name].cast(pl.Float64).to_numpy(), np.full(len(labels), np.nan)
        values[agents] = given
        if np.array_equal(values[agents], given, equal_nan=True):
            plan.attributes[name] = values
        else:
            plan.notices.append(f"The attribute {name!r} is left out: an agent has two values.")


# Positions


def _named(pattern: str, names: list[str]) -> list[str]:
    """Return the names that the pattern spells, in any letter case."""
    return [name for name in names if re.fullmatch(pattern, name.strip(), re.IGNORECASE)]


def coordinate_names(names: list[str]) -> list[str]:
    """Return those of these attributes that may hold coordinates."""
    return _named("|".join([*DEGREES, *AXES, PAIR]), names)


def with_numeric_coordinates(nodes: pl.DataFrame) -> pl.DataFrame:
    """Turn coordinates that are text into numbers, and a pair of them into `x` and `y`."""
    for name in _named("|".join(DEGREES + AXES), nodes.columns):
        if nodes[name].dtype in (pl.String, pl.Categorical):
            text = nodes[name].cast(pl.String).str.strip_chars(" °").str.replace(",", ".")
            size = text.str.strip_chars_end(" °NESW").cast(pl.Float64, strict=False)
            if size.count():
                # As in 33.9° S.
                sign = 1 - 2 * text.str.contains("[SW]$").cast(pl.Int8)
                nodes = nodes.with_columns((size * sign).alias(name))
    numeric = [column.name for column in nodes if column.dtype.is_numeric()]
    for name in [] if all(_named(axis, numeric) for axis in AXES) else _named(PAIR, nodes.columns):
        pairs = nodes[name]
        if pairs.dtype == pl.String:
            pairs = pairs.str.extract_all(NUMBER)
        if pairs.dtype in (pl.List, pl.Array):
            pairs = pairs.cast(pl.List(pl.Float64), strict=False)
            x, y = (pairs.list.get(axis, null_on_oob=True) for axis in (0, 1))
            if y.count() and not {"x", "y"} & set(numeric):
                return nodes.with_columns(x=x, y=y)
    return nodes


def _place(plan: Plan, labels: pl.Series) -> None:
    """Give the agents the positions in their attributes: longitude and latitude, or x and y."""
    for patterns in DEGREES, AXES:
        names = [name for each in patterns for name in _named(each, sorted(plan.attributes))[:1]]
        if len(names) < 2:
            continue
        homes = np.column_stack([plan.attributes[name] for name in names])
        homes[~np.isfinite(homes).all(axis=1)] = np.nan
        missing, beyond = np.isnan(homes[:, 0]), (np.abs(homes) > (360, 90)).sum(axis=1) > 0
        told = f"{names[0]!r} and {names[1]!r}"
        if patterns is DEGREES and beyond.any():
            plan.notices.append(
                f"{told} give no positions, since some are not degrees on the earth "
                f"({some(labels.filter(beyond))}). Correct them, or call them x and y."
            )
        elif not missing.all() and np.ptp(homes[~missing], axis=0).any():  # Files pad with 0 0.
            plan.homes, plan.space = homes, EARTH if patterns is DEGREES else plan.space
            plan.note_agents(f"Agents without numbers for {told}, who have no position", missing)
            return


# Edges


def clean(
    pairs: pl.DataFrame, nodes: pl.DataFrame | None, directed: bool, weights: Weights
) -> Plan:
    """Leave out self-loops and weightless edges, and merge parallel ones."""
    require(pairs, "edges", "source", "target")
    refuse_above(len(pairs), MAX_EDGES, "edges", "use a part of the graph")
    plan, source, target = number_agents(pairs, nodes)
    weight = np.ones(len(pairs))
    if "weight" in pairs.columns and weights != "ignore":
        weight = _meeting_rates(pairs, weights, plan)
    plan.note_count("Self-loops left out, since nobody plays alone", (source == target).sum())
    rows = np.flatnonzero((source != target) & (weight > 0))
    source, target, weight = source[rows], target[rows], weight[rows]
    plan.edges = edges = Edges.of(source, target, weight, directed)
    add_edge_values(plan, pairs, rows, source, target, weight)
    if weights == "ignore":
        edges.weight[:] = 1.0
    if merged := len(rows) - len(edges):
        effect = "" if weights == "ignore" else " and their weights added"
        plan.note_count(f"Parallel edges merged{effect}", merged)
        if mutual := pl.Series(pair_keys(source, target, True)).n_unique() - len(edges):
            plan.notices.append(
                f"Pairs listed in both directions: {mutual:,}. If the first of a pair speaks to "
                "the second, set directed = true."
            )
    if len(edges) and np.ptp(edges.weight):
        plan.notices.append(
            f"Weights from {edges.weight.min():g} to {edges.weight.max():g} are used as "
            'meeting rates. For equal rates, set weights = "ignore".'
        )
    return plan


def _example(pairs: pl.DataFrame, column: str, marked: Mask) -> str:
    """The first marked edge and its value, for an error."""
    edge = pairs.row(int(marked.argmax()), named=True)
    return f"the edge from {edge['source']!r} to {edge['target']!r} has {edge[column]!r}"


def _meeting_rates(pairs: pl.DataFrame, weights: Weights, plan: Plan) -> Floats:
    weight: Floats = pairs["weight"].cast(pl.Float64, strict=False).to_numpy()
    size, negative = np.abs(weight), weight < 0
    if (unfit := ~((size == 0) | ((size >= LIGHTEST) & (size <= HEAVIEST)))).any():
        raise ValueError(
            f"a weight must be a number from {LIGHTEST:g} to {HEAVIEST:g}, or 0, but "
            f'{_example(pairs, "weight", unfit)}. Correct it, or set weights = "ignore"'
        )
    if weights == "rates" and negative.any():
        raise ValueError(
            f"weights are meeting rates, but {negative.sum():,} of {len(weight):,} are negative, "
            f"as in a signed network ({_example(pairs, 'weight', negative)}). Set weights = "
            '"positive" to leave those edges out, "absolute" to drop the sign, or "ignore" to '
            "let every edge count alike"
        )
    treatment = "left out" if weights == "positive" else "kept without the sign"
    plan.note_count(f"Edges of negative weight {treatment}", negative.sum())
    plan.note_count("Edges of weight 0 left out", (weight == 0).sum())
    return size if weights == "absolute" else weight


def add_edge_values(
    plan: Plan, pairs: pl.DataFrame, rows: Indices, source: Ids, target: Ids, weight: Floats
) -> None:
    """Give each edge its latency and loss, as the weighted mean of the rows that give one.

    These `rows` of the pairs, which have these ends and weights, were merged into the edges.
    """
    edges = plan.edges
    assert edges is not None
    for name, (most, allowed) in EDGE_VALUES.items():
        if name not in pairs.columns:
            continue
        values = pairs[name].cast(pl.Float64, strict=False)
        fit = (values.is_finite() & values.is_between(0, most)) | values.is_nan()
        if (unfit := pairs[name].is_not_null() & ~fit.fill_null(False)).any():
            raise ValueError(
                f"an edge's {name} must be a number, {allowed}, but "
                f"{_example(pairs, name, unfit.to_numpy())}. Correct it, or rename the attribute "
                "if it does not describe the channel"
            )
        value = values.to_numpy()[rows]
        if (known := ~np.isnan(value)).any():
            at = edges.locate(source[known], target[known])[0]
            total = np.bincount(at, weight[known], len(edges))
            mean = np.bincount(at, value[known] * (weight[known] / total[at]), len(edges))
            plan.edge_values[name] = np.where(total > 0, np.minimum(mean, most), np.nan)
