"""Label files, which give agents their communities."""

from pathlib import Path

import polars as pl
from polars import selectors

from sim.errors import InputError
from sim.inputs.graphs.columns import HEADER_WORDS, Columns, as_labels, folded, meaning_of
from sim.inputs.graphs.graph import Choice
from sim.inputs.graphs.pajek import read_partition
from sim.inputs.tables import File, Layout, Records, read_records
from sim.inputs.tables.formats import PAJEK, recognise
from topology.basics.labels import some
from topology.kinds.cleaning import NODE_COLUMNS
from topology.kinds.coordinates import coordinate_names, with_numeric_coordinates

SECTION = "topology.labels_layout"
DEGREES = {"lat", "latitude", "lon", "lng", "longitude"}


def read_labels(
    path: Path, layout: Layout, agent: Choice, community: Choice, agents: pl.Series, listed: bool
) -> tuple[pl.DataFrame, list[str]]:
    """Return a label file's `label`, `community` and named columns of numbers, and notices.

    `agents` are the network's, and `listed` says that its file gave them in that order.
    """
    if recognise(file := File(path, layout, SECTION)) is PAJEK:
        classes = read_partition(file.text(), path.name)
        if not listed or len(classes) != len(agents):
            raise InputError(
                f"labels: {path.name} is a Pajek partition of {len(classes):,} vertices, so it "
                "needs a network file that lists as many."
            )
        return pl.DataFrame({"label": agents, "community": classes}), []
    records = read_records(path, layout, section=SECTION, header_words=HEADER_WORDS | DEGREES)
    given = {"community": community} | ({} if agent is None else {"label": agent})
    columns = Columns(records, given)
    columns.free += columns.index
    if "label" not in columns.chosen and columns.free:
        columns.take("label", _agent_column(columns, agents))
    if "label" not in columns.chosen or not (columns.free or "community" in columns.chosen):
        raise InputError(
            f"labels: {path.name} needs two columns, of agents and of communities. If they were "
            "not told apart, set labels_layout.separator."
        )
    label = as_labels(records.required(columns.chosen["label"]))
    if not label.is_in(agents.implode()).any():
        raise InputError(
            f"labels: {path.name} names {some(label)}, but the agents are {some(agents)}. One of "
            "its columns must hold the same labels as the network."
        )
    columns.free = [name for name in columns.free if name not in columns.index]
    coordinates = _coordinates(columns)
    measures = [name for name in columns.free if columns.has_names and _is_measure(records, name)]
    if community is None:
        _find_communities(columns, label, needed=not (measures or coordinates))
    nodes = [label.alias("label")]
    if "community" in columns.chosen:
        nodes.append(records.text(columns.chosen["community"]).alias("community"))
        if not nodes[-1].count():
            raise InputError(f"labels: {path.name} gives nobody a community. Check `community`.")
    for name in measures:
        if name in columns.free:
            nodes.append(records.numbers(columns.take(f"attribute {name}", name)))
    nodes += coordinates
    notices = columns.notices()
    if "community" not in columns.chosen:
        notices.append(f"{path.name} gives attributes only. For communities, set `community`.")
    return pl.DataFrame(nodes), notices


def _coordinates(columns: Columns) -> list[pl.Series]:
    """Take the columns that hold positions, which may be text and are no communities."""
    names = coordinate_names(columns.free) if columns.has_names else []
    texts = pl.DataFrame([columns.records.text(name).alias(name) for name in names])
    numbers = with_numeric_coordinates(texts).select(selectors.numeric())
    if numbers.width < 2:
        return []
    from_pair = not set(numbers.columns) <= set(names)
    for name in names:
        if from_pair or name in numbers.columns:
            columns.take(f"attribute {name}", name)
    return numbers.get_columns()


def _is_measure(records: Records, name: str) -> bool:
    """Whether a column holds only numbers, and so is an attribute that learners can read."""
    if meaning_of(name) == "label" or name in (*NODE_COLUMNS, *records.unnamed):
        return False
    cells = records.text(name).drop_nulls()
    return len(cells) > 0 and cells.str.contains(r"^[+-]?\d+(?:[.,]\d+)?(?:[eE][+-]?\d+)?$").all()


def _agent_column(columns: Columns, agents: pl.Series) -> str:
    """The column that names the most agents, each once. One with a fitting name goes first."""
    cells = columns.records.cells.unique(maintain_order=True)
    labels = {name: as_labels(cells[name]) for name in columns.free}
    found = {name: agents.is_in(labels[name].implode()).sum() for name in columns.free}
    named = [name for name in columns.free if meaning_of(name) == "label" and found[name]]
    distinct = [name for name in columns.free if found[name] and labels[name].is_unique().all()]
    fitting = [name for name in named if name in distinct] or named or distinct
    most = max((found[name] for name in fitting), default=0)
    first, *rivals = [name for name in fitting if found[name] == most] or columns.free[:1]
    # Netzschleuder's edges always go by the column `# index`.
    by_index = first == "index" and columns.records.preamble
    if named and not by_index and any(not labels[first].equals(labels[name]) for name in rivals):
        raise InputError(
            f"labels: in {columns.file}, {some([first, *rivals])} could each hold the agents. Set "
            "topology.agent_column to one."
        )
    return first


def _find_communities(columns: Columns, label: pl.Series, needed: bool) -> None:
    """Take the column with a fitting name, or else the only one that puts agents in groups."""

    def groups(name: str) -> bool:
        cells = columns.records.text(name).filter(label.is_first_distinct()).drop_nulls()
        measured = cells.str.contains(r"^-?\d+[.,]\d*[1-9]").any()
        return not measured and cells.n_unique() <= max(2, 0.75 * len(cells))

    named = columns.chosen.get("community")
    names = [named] if named else columns.free
    fitting = [name for name in names if folded(name) not in ("id", "name") and groups(name)]
    if len(fitting) > 1:
        fitting = [name for name in fitting if columns[name].n_unique() > 1] or fitting
    if not (fitting or named or needed):
        return
    if len(fitting) != 1:
        problem = "could each hold communities" if fitting else "look like names, ids or measures"
        raise InputError(
            f"labels: in {columns.file}, the cells of {some(fitting or names, 10)} {problem}. Set "
            "topology.community to the name or number of the column of communities."
        )
    if not named:
        columns.take("community", fitting[0])
