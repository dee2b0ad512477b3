"""From tables of labels to a simple graph over ids, with a notice for all that is changed."""

from typing import Literal

import numpy as np
import polars as pl

from sim.core.arrays import Floats, Ids, Indices, Mask
from topology.basics.edges import Edges, pair_keys
from topology.basics.labels import Labels, in_order, some
from topology.basics.limits import HEAVIEST, LIGHTEST, MAX_EDGES, MAX_GRAPH_AGENTS, refuse_above
from topology.basics.seats import ROLES, TRAVELLER, Seats
from topology.kinds.coordinates import place, with_numeric_coordinates
from topology.kinds.graphs import Plan

Weights = Literal["rates", "positive", "absolute", "ignore"]
EDGE_VALUES = {"latency": (np.inf, "0 or more"), "loss": (1.0, "from 0 to 1")}
"""What an edge can say about its channel, with the largest value allowed and the range in words."""
NODE_COLUMNS = ("label", "community", "role")
"""Any other numeric column of a table of nodes is an attribute."""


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
        kept = [
            c
            for c in with_numeric_coordinates(nodes)
            if c.name in NODE_COLUMNS or c.dtype.is_numeric()
        ]
        used["nodes"] = pl.DataFrame(kept)
    return used


def number_agents(pairs: pl.DataFrame, nodes: pl.DataFrame | None) -> tuple[Plan, Ids, Ids]:
    """Return a plan without edges, and the ids of the pairs' sources and targets."""
    ends = [pairs[end].cast(pl.String) for end in ("source", "target")]
    if nodes is None:
        nodes = pl.DataFrame(schema={"label": pl.String})
    require(nodes, "nodes", "label")
    known = [name for name in NODE_COLUMNS if name in nodes.columns]
    given = nodes.with_columns(pl.col("label").cast(pl.String))
    nodes = nodes.select(pl.col(known).cast(pl.String)).unique(maintain_order=True)
    if len(twice := nodes.filter(pl.col("label").is_duplicated())):
        raise ValueError(
            f"the agent {twice['label'][0]!r} is given two communities or roles: keep one"
        )
    texts = in_order(pl.concat([*ends, nodes["label"]])).alias("label")
    refuse_above(len(texts), MAX_GRAPH_AGENTS, "agents", "use a part of the graph")
    nodes = texts.to_frame().join(nodes, on="label", how="left", maintain_order="left")
    seats = Seats(len(texts), role=_roles(nodes) if "role" in known else None)
    nothing = np.empty(0, np.int32)
    plan = Plan(seats, Labels(len(texts), texts), Edges.of(nothing, nothing, None, False))
    plan.notices += _spelt_alike(texts)
    _add_attributes(plan, texts, with_numeric_coordinates(given))
    place(plan)
    if "community" in known and len(names := in_order(nodes["community"])):
        plan.communities, seats.community = names.to_list(), _codes(nodes["community"], names)
        if len(outside := texts.filter((seats.community < 0) & (seats.role != TRAVELLER))):
            plan.notices.append(f"Agents in no community: {len(outside):,} ({some(outside)}).")
    return plan, _codes(ends[0], texts), _codes(ends[1], texts)


def _add_attributes(plan: Plan, labels: pl.Series, nodes: pl.DataFrame) -> None:
    names = [c.name for c in nodes if c.dtype.is_numeric() and c.name not in NODE_COLUMNS]
    agents = _codes(nodes["label"], labels) if names else np.empty(0, np.int32)
    for name in names:
        given, values = nodes[name].cast(pl.Float64).to_numpy(), np.full(len(labels), np.nan)
        values[agents] = given
        if np.array_equal(values[agents], given, equal_nan=True):
            plan.attributes[name] = values
        else:
            plan.notices.append(f"The attribute {name!r} is left out: an agent has two values.")


def edge_values(
    pairs: pl.DataFrame, rows: Indices, source: Ids, target: Ids, weight: Floats, edges: Edges
) -> dict[str, Floats]:
    """Return each edge's latency and loss, as the weighted mean of the rows that give one.

    These `rows` of the pairs, which have these ends and weights, were merged into the edges.
    """
    merged = {}
    for name, (most, allowed) in EDGE_VALUES.items():
        if name not in pairs.columns:
            continue
        values = pairs[name].cast(pl.Float64, strict=False)
        fit = (values.is_finite() & values.is_between(0, most)) | values.is_nan()
        if len(unfit := pairs.filter(pairs[name].is_not_null() & ~fit.fill_null(False))):
            first = unfit.row(0, named=True)
            raise ValueError(
                f"an edge's {name} must be a number, {allowed}, but the edge from "
                f"{first['source']!r} to {first['target']!r} has {first[name]!r}. Correct it, or "
                "rename the attribute if it does not describe the channel"
            )
        value = values.to_numpy()[rows]
        if (known := ~np.isnan(value)).any():
            at = edges.locate(source[known], target[known])[0]
            total = np.bincount(at, weight[known], len(edges))
            mean = np.bincount(at, value[known] * (weight[known] / total[at]), len(edges))
            merged[name] = np.where(total > 0, np.minimum(mean, most), np.nan)
    return merged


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


def _codes(values: pl.Series, names: pl.Series) -> Ids:
    table = pl.DataFrame({"name": names, "code": np.arange(len(names), dtype=np.int32)})
    coded = values.to_frame("name").join(table, on="name", how="left", maintain_order="left")
    return coded["code"].fill_null(-1).to_numpy(writable=True)


def _roles(nodes: pl.DataFrame) -> np.typing.NDArray[np.int8]:
    roles = nodes["role"].fill_null("both")
    if unknown := sorted(set(roles) - set(ROLES)):
        raise ValueError(f"{unknown[0]!r} is not a role: use {some(ROLES, len(ROLES))}")
    return _codes(roles, pl.Series(ROLES)).astype(np.int8)


def clean(
    edges: pl.DataFrame, nodes: pl.DataFrame | None, directed: bool, weights: Weights
) -> Plan:
    """Leave out self-loops and weightless edges, and merge parallel ones."""
    require(edges, "edges", "source", "target")
    refuse_above(len(edges), MAX_EDGES, "edges", "use a part of the graph")
    plan, source, target = number_agents(edges, nodes)
    notices = plan.notices
    weight = np.ones(len(edges))
    if "weight" in edges.columns and weights != "ignore":
        weight = _meeting_rates(edges, weights, notices)
    if loops := int((source == target).sum()):
        notices.append(f"Self-loops left out, since nobody plays alone: {loops:,}.")
    keep = (source != target) & (weight > 0)
    source, target = source[keep], target[keep]
    plan.edges = Edges.of(source, target, weight[keep], directed)
    rows = np.flatnonzero(keep)
    plan.edge_values = edge_values(edges, rows, source, target, weight[keep], plan.edges)
    if weights == "ignore":
        plan.edges.weight[:] = 1.0
    if merged := len(source) - len(plan.edges):
        effect = "" if weights == "ignore" else " and their weights added"
        notices.append(f"Parallel edges merged{effect}: {merged:,}.")
        if mutual := pl.Series(pair_keys(source, target, True)).n_unique() - len(plan.edges):
            notices.append(
                f"Pairs listed in both directions: {mutual:,}. If the first of a pair speaks to "
                "the second, set directed = true."
            )
    if len(plan.edges) and plan.edges.weight.min() < plan.edges.weight.max():
        notices.append(
            f"Weights from {plan.edges.weight.min():g} to {plan.edges.weight.max():g} are used as "
            'meeting rates. For equal rates, set weights = "ignore".'
        )
    return plan


def _meeting_rates(edges: pl.DataFrame, weights: Weights, notices: list[str]) -> Floats:
    def example(rows: Mask) -> str:
        edge = edges.row(int(rows.argmax()), named=True)
        return f"{edge['source']!r} to {edge['target']!r} has {edge['weight']!r}"

    weight: Floats = edges["weight"].cast(pl.Float64, strict=False).to_numpy()
    size = np.abs(weight)
    if (unfit := ~((size == 0) | ((size >= LIGHTEST) & (size <= HEAVIEST)))).any():
        raise ValueError(
            f"a weight must be a number from {LIGHTEST:g} to {HEAVIEST:g}, or 0, but the edge "
            f'from {example(unfit)}. Correct it, or set weights = "ignore"'
        )
    if negative := int((weight < 0).sum()):
        if weights == "rates":
            raise ValueError(
                f"weights are meeting rates, but {negative:,} of {len(weight):,} are negative, as "
                f"in a signed network (the edge from {example(weight < 0)}). Set weights = "
                '"positive" to leave those edges out, "absolute" to drop the sign, or "ignore" to '
                "let every edge count alike"
            )
        treatment = "left out" if weights == "positive" else "kept without the sign"
        notices.append(f"Edges of negative weight {treatment}: {negative:,}.")
    if zero := int((weight == 0).sum()):
        notices.append(f"Edges of weight 0 left out: {zero:,}.")
    return size if weights == "absolute" else weight
