"""Lists of edges and of contacts, with what KONECT, SNAP and Gephi declare about them."""

import re
from typing import NamedTuple

import polars as pl

from sim.errors import InputError
from sim.inputs.graphs.columns import ENDS, FEWEST_TO_JUDGE, Columns, folded, meaning_of
from sim.inputs.graphs.graph import Choice, FileGraph, check_size, numbers, two_modes
from sim.inputs.graphs.times import Dates, holds_dates, holds_timestamps, read_times
from sim.inputs.tables import Records
from sim.inputs.tables.grid import Grid, shared
from topology.basics.labels import in_order, some
from topology.kinds.cleaning import EDGE_VALUES

KONECT = re.compile(r"\s*%\s*(sym|asym|bip)\b.*(?:\n\s*%\s*\d+\s+(\d+)\s+(\d+)\s*$)?", re.MULTILINE)
SNAP = re.compile(r"(?im)^\s*[#%]\s*(directed|undirected|bipartite)\s*(?:$|[:(,]|graph|network)")
QUOTES = "Names that hold the separator need double quotes."
ATTRIBUTE = re.compile(r"""'([^']+)': (?:np\.\w+\()?('[^']*'|"[^"]*"|[^,})]+)""")
"""A name and its value in the dict with which networkx's `write_edgelist` ends a line."""


class Declared(NamedTuple):
    """What the comments at the top of a list say about it."""

    kind: str | None = None
    """`directed`, `undirected`, `bipartite`, or KONECT's `sym`, `asym` or `bip`."""
    sizes: tuple[int, ...] = ()
    """KONECT's numbers of sources and targets."""

    @classmethod
    def of(cls, preamble: list[str] | tuple[str, ...]) -> "Declared":
        """Read KONECT's first two lines, or SNAP's first."""
        text = "\n".join(preamble)
        if konect := KONECT.match(text):
            return cls(konect[1], tuple(int(size) for size in konect.groups()[1:] if size))
        return cls(snap[1].lower() if (snap := SNAP.search(text)) else None)

    @property
    def by_konect(self) -> bool:
        """Whether the columns are KONECT's: `i j weight time`."""
        return self.kind in ("sym", "asym", "bip")


def read_edges(
    records: Records, given: dict[str, Choice], weighted: bool, two_mode: bool | None
) -> FileGraph:
    """Return the graph of a list with one edge on each row."""
    last = records.cells.columns[-1]
    if dicts := records.cells[last].drop_nulls().str.contains(r"^\{(?:.+: .*)?\}$").all():
        given = given | {"weight": None, "attributes": last}
    columns = Columns(records, given | dict.fromkeys(("time", *EDGE_VALUES)))
    declared = Declared.of(records.preamble)
    columns.fall_back_on_index(*ENDS)
    if "time" in columns.chosen and len(columns.free) < sum(e not in columns.chosen for e in ENDS):
        columns.free.append(columns.chosen["time"])  # as in `s,t`
    columns.chosen.pop("time", None)
    edges, notices = _agents(columns, declared)
    rest = [] if columns.has_names else columns.free
    if dicts and rest:
        raise InputError(f"{columns.file} has over two cells before its attributes. {QUOTES}")
    if weighted and (rest or "weight" in columns.chosen):
        edges = edges.with_columns(weight=_weights(columns, edges))
    else:
        columns.chosen.pop("weight", None)
    graph = _graph(columns, edges, declared, two_mode, isolates=True)
    graph.notices += notices
    unused = [name for name in records.cells.columns if name not in columns.chosen.values()]
    graph.unused = ["time" if holds_timestamps(columns[name]) else name for name in unused]
    if dicts:
        graph.edge_attributes = [dict(ATTRIBUTE.findall(cell or "")) for cell in columns[last]]
    return graph


def read_neighbours(grid: Grid, directed: bool | None) -> FileGraph:
    """Return the graph of an adjacency list, in which a row is an agent and its neighbours."""
    rows = [list(filter(None, grid.row(row))) for row in range(len(grid))]
    pairs = [(row[0], other) for row in rows for other in row[1:]]
    edges = pl.DataFrame([pair if directed else sorted(pair) for pair in pairs], ENDS, orient="row")
    edges = edges.unique(maintain_order=True).with_columns(one_way=pl.lit(None, pl.Boolean))
    return FileGraph(edges, {agent: {} for row in rows for agent in row})


def _agents(columns: Columns, declared: Declared) -> tuple[pl.DataFrame, list[str]]:
    """Take the agents' columns, unless they seem to stand one further along."""
    if declared.by_konect:
        return columns.agents()
    columns.skip_row_numbers()
    if "source" not in columns.chosen and columns.agents_start_at() == 2:
        source, target = map(columns.number, columns.free[1:3])
        raise InputError(
            f"{columns.file}: columns {source} and {target} name the same agents. Set "
            f"source = {source} and target = {target}, or else source = "
            f'{columns.number(columns.free[0])}. For contacts, `t i j`, set kind = "contacts".'
        )
    return columns.agents()


def _weights(columns: Columns, ends: pl.DataFrame) -> pl.Series:
    records = columns.records
    if "weight" not in columns.chosen:
        name = columns.take("weight", columns.free[0])
        if _could_be_times(columns[name], ends):
            raise InputError(
                f"{columns.file}: column {columns.number(name)} seems to hold times, not weights, "
                f'such as {columns[name][0]!r}. Set kind = "contacts" to play them in order, '
                f'weights = "ignore" for a fixed network, or weight = {columns.number(name)} if '
                "they are weights."
            )
    fix = 'If that column holds no weights, name another in `weight`, or set weights = "ignore".'
    weights = records.numbers(columns.chosen["weight"], f"{fix} {QUOTES}")
    if weights.has_nulls():
        line = records.at(weights.is_null().arg_max() or 0)
        raise InputError(f"{line} has no finite weight, though others do. Give it one. {fix}")
    return weights


def _could_be_times(cells: pl.Series, ends: pl.DataFrame) -> bool:
    """Whether cells are timestamps or years, or a clock that runs while pairs meet again."""
    if holds_timestamps(cells) or cells.str.contains(r"^(?:19|20)\d\d$").all():
        return True
    if len(cells) < 10 or not (again := 1 - ends.n_unique() / len(ends)):
        return False
    varied = len(cells) >= FEWEST_TO_JUDGE and 2 * cells.n_unique() > len(cells)
    return _rises(cells) or (varied and again > 0.3)


def _rises(cells: pl.Series) -> bool:
    values = cells.str.replace(",", ".").cast(pl.Float64, strict=False)
    return not values.has_nulls() and values.is_sorted() and values.n_unique() > 2


def read_contacts(
    records: Records, given: dict[str, Choice], dates: Dates | None, two_mode: bool | None
) -> FileGraph:
    """Return the contacts of a list, as a graph whose edges have a `time`."""
    columns = Columns(records, given | dict.fromkeys(EDGE_VALUES))
    declared = Declared.of(records.preamble)
    columns.fall_back_on_index("time", *ENDS)
    if "time" not in columns.chosen:
        columns.free += [name for name in columns.index if holds_dates(columns[name])]
        columns.take("time", _time_column(columns, declared))
    columns.free.sort(key=lambda name: meaning_of(name) == "weight")
    contacts, notices = _agents(columns, declared)
    times, read = read_times(columns.records, columns.chosen["time"], dates)
    graph = _graph(columns, contacts.with_columns(time=times), declared, two_mode, isolates=False)
    graph.notices += notices + read
    return graph


def _time_column(columns: Columns, declared: Declared) -> str:
    """Find the one column whose cells can only be the times."""
    free = [name for name in columns.free if meaning_of(name) != "weight"]
    needed = 1 + sum(end not in columns.chosen for end in ENDS)
    if len(free) < needed:
        raise InputError(
            f"{columns.file} has no column left for the times. If it is a fixed network, set kind "
            '= "file". If its columns were not told apart, set `separator`.'
        )
    if declared.by_konect and len(free) == 4:
        return free[3]
    # Long ids look like Unix times, but two columns of them have agents in common.
    stamps = [name for name in free if holds_timestamps(columns[name])]
    stamps = [name for name in stamps if holds_dates(columns[name])] or [
        name
        for name in stamps
        if not any(columns.alike(name, other) for other in stamps if other != name)
    ]
    numeric = [name for name in free if columns[name].head(1000).str.contains(r"^[-+.\d]").all()]
    if len(stamps) == 1 or len(free) == 1:
        return (stamps or free)[0]
    if not stamps and not declared.by_konect:
        rising = [name for name in numeric if _rises(columns[name])]
        if needed < 3 and len(rising) == 1:
            return rising[0]
        if needed == 3 and (found := _time_beside_agents(columns, free, numeric, rising)):
            return found
    raise InputError(
        f"{columns.file}: it is not clear which of {some(free, 6)} holds the times. Set time = "
        f"{columns.number(free[-1])} if it is the last, or time = {columns.number(free[0])} if it "
        'is the first. If the lines are edges with weights, set kind = "file".'
    )


def _time_beside_agents(
    columns: Columns, free: list[str], numeric: list[str], rising: list[str]
) -> str | None:
    """Tell `t i j` from `i j t` by which columns rise and which name the same agents."""
    first, second, third = free[:3]
    before, after = columns.alike(first, second), columns.alike(second, third)
    if third not in numeric and (first in numeric or second not in numeric):
        return first
    if free[2:] == rising == [third] and columns.agents_start_at() == 1:
        return third
    if numeric == [third]:
        return third if third in rising or len(columns[third]) < 3 else None
    if third in rising and first not in rising:
        return None
    in_order_of_time = columns[first].cast(pl.Float64, strict=False).is_sorted()
    return first if after > before or (in_order_of_time and not before) else None


def _graph(
    columns: Columns, edges: pl.DataFrame, declared: Declared, two_mode: bool | None, isolates: bool
) -> FileGraph:
    """Apply what the file declares about direction, modes and agents without an edge."""
    edges = edges.with_columns(one_way=_one_way(columns, declared))
    for name in EDGE_VALUES:
        if name in columns.chosen:
            edges = edges.with_columns(columns.records.numbers(columns.chosen[name]).alias(name))
    graph = FileGraph(edges, notices=columns.notices())
    if two_mode is None and declared.kind == "bipartite" and shared(*edges.select(ENDS)):
        raise InputError(
            f"{columns.file} is called bipartite, but some labels stand in both columns. Set "
            "topology.two_mode = true if those are different agents, or false if they are one."
        )
    check_size(columns.file, max(declared.sizes, default=0))
    sides = [numbers(size) for size in declared.sizes if isolates]
    if not all(edges[end].is_in(side).all() for end, side in zip(ENDS, sides, strict=False)):
        sides = []  # the agents are not numbered from 1, so the others have no names
    if declared.kind == "bip" if two_mode is None else two_mode:
        rows, targets = sides or [in_order(edges[end]).to_list() for end in ENDS]
        graph.nodes = two_modes(rows, targets)
        if next(iter(graph.nodes)) != rows[0]:
            graph.edges = edges.with_columns(
                source="row-" + pl.col("source"), target="column-" + pl.col("target")
            )
        graph.notices.append(f"{columns.file}: two modes, of {len(rows):,} and {len(targets):,}.")
    elif sides:
        graph.nodes = {label: {} for label in max(sides, key=len)}
    return graph


def _one_way(columns: Columns, declared: Declared) -> pl.Series | pl.Expr:
    """Gephi gives each edge its `Type`. Without a directed edge, `directed` decides alone."""
    for name in columns.free:
        if folded(name) == "type":
            kinds = columns[name].str.to_lowercase()
            known = kinds.is_in(["directed", "undirected", "mutual"]).fill_null(False)
            if known.any():
                problem = "is neither Directed nor Undirected, though it is on other lines"
                columns.records.refuse(~known, f"{name!r} {problem}. Correct it.")
                columns.take("direction", name)
                return (kinds == "directed") if "directed" in kinds else pl.lit(None, pl.Boolean)
    return pl.lit(declared.kind in ("asym", "directed") or None, pl.Boolean)
