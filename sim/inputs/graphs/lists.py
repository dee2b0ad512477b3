"""Lists of edges and of contacts, with what KONECT, SNAP and Gephi declare about them."""

import json
import re
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import pairwise

import polars as pl

from sim.core.file_layout import MISSING
from sim.errors import InputError
from sim.inputs.graphs.columns import QUOTES, Columns, as_labels, folded, meaning_of
from sim.inputs.graphs.graph import Choice, FileGraph, check_size, numbers, two_modes
from sim.inputs.graphs.times import Dates, holds_dates, holds_timestamps, read_times
from sim.inputs.tables.grid import Grid, counts, shared
from sim.inputs.tables.records import Records
from topology.basics.labels import in_order, some
from topology.kinds.cleaning import EDGE_VALUES

ENDS = ("source", "target")
FEWEST_TO_JUDGE = 20
KONECT = re.compile(r"\s*%\s*(sym|asym|bip)\b.*(?:\n\s*%\s*\d+\s+(\d+)\s+(\d+)\s*$)?", re.MULTILINE)
SNAP = re.compile(r"(?im)^\s*[#%]\s*(directed|undirected|bipartite)\s*(?:$|[:(,]|graph|network)")
ATTRIBUTE = re.compile(r"""'([^']+)': (?:np\.\w+\()?('[^']*'|"[^"]*"|[^,})]+)""")
"""A name and its value in the dict with which networkx's `write_edgelist` ends a line."""


def read_neighbours(grid: Grid, directed: bool | None) -> FileGraph:
    """Return the graph of an adjacency list, in which a row is an agent and its neighbours."""
    rows = [list(filter(None, grid.row(row))) for row in range(len(grid))]
    pairs = [(row[0], other) for row in rows for other in row[1:]]
    edges = pl.DataFrame([pair if directed else sorted(pair) for pair in pairs], ENDS, orient="row")
    edges = edges.unique(maintain_order=True).with_columns(one_way=pl.lit(None, pl.Boolean))
    return FileGraph(edges, {agent: {} for row in rows for agent in row})


class PairList(Columns):
    """A list with two agents on each row, which is read once: as edges, or as contacts."""

    def __init__(self, records: Records, given: dict[str, Choice], two_mode: bool | None) -> None:
        last = records.cells.columns[-1]
        dicts = records.cells[last].drop_nulls().str.contains(r"^\{(?:.+: .*)?\}$")
        if "weight" in given and dicts.all():
            given = given | {"weight": None, "attributes": last}
        super().__init__(records, given | {n: given.get(n) for n in ("time", *EDGE_VALUES)})
        self.konect, snap = KONECT.match(self.file.preamble), SNAP.search(self.file.preamble)
        self.declared = said[1].lower() if (said := self.konect or snap) else None
        """`directed`, `undirected`, `bipartite`, or KONECT's `sym`, `asym` or `bip`."""
        self.two_mode = two_mode

    def edges(self, weighted: bool) -> FileGraph:
        """Return the graph, with one edge for each row."""
        if len(self.free) < self._lacking(*ENDS):
            self.free = self.index + self.free
        if (time := self.chosen.pop("time", None)) and len(self.free) < self._lacking(*ENDS):
            self.free.append(time)  # as in `s,t`
        edges = self._agents()
        rest, dicts = [] if self.has_names else self.free, self.chosen.get("attributes")
        if dicts and rest:
            raise InputError(f"{self.file} has over two cells before its attributes. {QUOTES}")
        if weighted and (rest or "weight" in self.chosen):
            edges = edges.with_columns(weight=self._weights(edges))
        else:
            self.chosen.pop("weight", None)
        graph = self._graph(edges, isolates=True)
        graph.unused = ["time" if holds_timestamps(self[name]) else name for name in self.finish()]
        if dicts:
            graph.edge_attributes = [dict(ATTRIBUTE.findall(cell or "")) for cell in self[dicts]]
        return graph

    def contacts(self, dates: Dates | None) -> FileGraph:
        """Return the contacts, as a graph whose edges have a `time`."""
        if len(self.free) < self._lacking("time", *ENDS):
            self.free = self.index + self.free
        elif "time" not in self.chosen:
            self.free += [name for name in self.index if holds_dates(self[name])]
        if "time" not in self.chosen:
            self.take("time", self._time_column())
        self.free.sort(key=lambda name: meaning_of(name) == "weight")
        contacts = self._agents()
        times = read_times(self.records, self.chosen["time"], dates)
        graph = self._graph(contacts.with_columns(time=times), isolates=False)
        self.finish()
        return graph

    def _lacking(self, *meanings: str) -> int:
        return sum(meaning not in self.chosen for meaning in meanings)

    def _number(self, name: str) -> int:
        """The number by which a setting can name a column."""
        return self.names.index(name) + 1

    # Agents

    def _agents(self) -> pl.DataFrame:
        """Return the sources and targets, which are otherwise the first columns that are left."""
        if not self.konect and "source" not in self.chosen:
            self._skip_row_numbers()
            if self._agents_start_at() == 2:
                first, source, target = map(self._number, self.free[:3])
                raise InputError(
                    f"{self.file}: columns {source} and {target} name the same agents. Set "
                    f"source = {source} and target = {target}, or else source = {first}. "
                    'For contacts, `t i j`, set kind = "contacts".'
                )
        for end in (end for end in ENDS if end not in self.chosen):
            if not self.free:
                raise InputError(
                    f"{self.file} has no column left for the {end}: it has only {len(self.names)}. "
                    "If its columns were not told apart, set `separator`."
                )
            self.take(end, self.free[0])
        records, missing = self.records, self.file.layout.missing
        fix = f"set {self._also_missing([''])} to leave out such rows"
        read = records.as_text if "" in missing else partial(records.required, fix=fix)
        ends = {end: as_labels(read(self.chosen[end]).fill_null(""), missing) for end in ENDS}
        for end, other in (ENDS, ENDS[::-1]):
            # Long ids look like Unix times, but come again at the other end of some edge.
            stamped = holds_timestamps(ends[end]) and not holds_timestamps(ends[other])
            times = holds_dates(ends[end]) or (stamped and not shared(ends[end], ends[other]))
            if times and self.given[end] is None:
                raise InputError(
                    f"{self.file}: column {self._number(self.chosen[end])} holds times such as "
                    f"{ends[end][0]!r}, not agents. Set topology.source and target to the agents' "
                    'columns. For a sequence of contacts, set kind = "contacts".'
                )
        return self._without_nobody(pl.DataFrame(ends)) if missing else pl.DataFrame(ends)

    def _without_nobody(self, ends: pl.DataFrame) -> pl.DataFrame:
        """Drop the rows in which an agent is listed in `missing`, and ask about other codes."""
        records, missing = self.records, self.file.layout.missing
        # The default list of missing values holds words that are also names, such as NA.
        codes = [code.removesuffix(".0") for code in missing] if missing != MISSING else []
        nobody = (ends["source"].is_in(codes) | ends["target"].is_in(codes)).to_numpy()
        if nobody.all():
            raise InputError(f"{self.file}: every row has an agent that is listed in `missing`.")
        if nobody.any():
            self.file.left_out("an agent is listed in `missing`", records.lines[nobody])
            cells, lines = records.cells.filter(~nobody), records.lines[~nobody]
            self.records, ends = replace(records, cells=cells, lines=lines), ends.filter(~nobody)
        # A few labels such as -1 or NA among agents who are otherwise numbered may be codes too.
        labels = pl.concat(ends.get_columns()).unique()
        others = labels.filter(~labels.str.contains(r"^\d+$")).sort()
        few = 0 < len(others) <= max(2, len(labels) / 4) and len(others) < len(labels)
        if few and (others.str.contains(r"^-\d+$") | others.is_in(MISSING)).all():
            row = ends["source"].is_in(others.implode()) | ends["target"].is_in(others.implode())
            fix = f"Set {self._also_missing(others)} to leave out their rows"
            fix += ", or missing = [] if they are agents."
            self.records.refuse(row, f"{some(others)} could be agents, or codes for nobody. {fix}")
        return ends

    def _also_missing(self, codes: Iterable[str]) -> str:
        given = self.file.layout.missing
        return f"topology.missing = {json.dumps([*(given if given != MISSING else ()), *codes])}"

    def _agents_start_at(self) -> int | None:
        """Whether free columns 1 and 2, or 2 and 3, plainly hold the same labels: 1, 2 or None."""
        if len(self.free) < 3 or len(self.records.cells) < FEWEST_TO_JUDGE:
            return None
        first, second = (self._alike(*pair) for pair in pairwise(self.free[:3]))
        if max(first, second) < max(0.5, 2 * min(first, second)):
            return None
        return 1 if first > second else 2

    def _alike(self, one: str, other: str) -> float:
        """How far two columns look like the two ends of edges, from 0 to 1."""
        # Columns that merely share a few values, such as ratings, often agree within a line.
        loops = int((self[one] == self[other]).sum()) / len(self[one])
        return shared(self[one], self[other]) * max(0.0, 1 - 4 * loops)

    def _skip_row_numbers(self) -> None:
        """Pass over a first column that only counts the rows, or ask where it could be agents."""
        if len(self.free) < 3 or not counts(self[self.free[0]]):
            return
        first, second, third = self.free[:3]
        cells = self[third].head(1000)
        if len(cells) < 4 or holds_timestamps(cells) or cells.str.contains(r"^\{|^\d+[.,]\d").any():
            return
        as_agents, as_index = self._alike(first, second), self._alike(second, third)
        worded = not cells.str.contains(r"^[\d.+-]").all() and shared(self[second], cells) > 0
        named = folded(first) in ("id", "index", "x", "edge", "row", "edgeid")
        if worded or self._agents_start_at() == 2 or (named and as_index > as_agents):
            self.free.remove(first)
        elif as_index >= 0.8 * as_agents and (named or not self.has_names):
            raise InputError(
                f"{self.file}: the first column could hold agents or number the rows. Set "
                "topology.source = 1, or source = 2 and target = 3."
            )

    # Weights and times

    def _weights(self, ends: pl.DataFrame) -> pl.Series:
        if "weight" not in self.chosen:
            number = self._number(name := self.take("weight", self.free[0]))
            if _could_be_times(self[name], ends):
                raise InputError(
                    f"{self.file}: column {number} seems to hold times, not weights, such as "
                    f'{self[name][0]!r}. Set kind = "contacts" to play them in order, weights = '
                    f'"ignore" for a fixed network, or weight = {number} if they are weights.'
                )
        fix = 'If that column holds no weights, set `weight` to another, or weights = "ignore".'
        weights = self.records.numbers(self.chosen["weight"], f"{fix} {QUOTES}")
        if weights.has_nulls():
            line = self.records.at(weights.is_null().arg_true()[0])
            raise InputError(f"{line} has no finite weight, though others do. Give it one. {fix}")
        return weights

    def _time_column(self) -> str:
        """Find the one column whose cells can only be the times."""
        free = [name for name in self.free if meaning_of(name) != "weight"]
        if len(free) < (needed := self._lacking("time", *ENDS)):
            raise InputError(
                f"{self.file} has no column left for the times. If it is a fixed network, set kind "
                '= "file". If its columns were not told apart, set `separator`.'
            )
        if len(free) == 1 or (self.konect and len(free) == 4):  # KONECT's `i j weight time`
            return free[-1]
        # Long ids look like Unix times, but two columns of them have agents in common.
        stamps = [name for name in free if holds_timestamps(self[name])]
        lone = (n for n in stamps if not any(self._alike(n, other) for other in {*stamps} - {n}))
        stamps = [name for name in stamps if holds_dates(self[name])] or list(lone)
        if len(stamps) == 1:
            return stamps[0]
        if not stamps and not self.konect and (found := self._numbered_times(free, needed)):
            return found
        raise InputError(
            f"{self.file}: it is not clear which of {some(free, 6)} holds the times. Set time = "
            f"{self._number(free[-1])} if it is the last, or time = {self._number(free[0])} if it "
            'is the first. If the lines are edges with weights, set kind = "file".'
        )

    def _numbered_times(self, free: list[str], needed: int) -> str | None:
        """Tell `t i j` from `i j t` by which columns rise and which name the same agents."""
        numeric = [name for name in free if self[name].head(1000).str.contains(r"^[-+.\d]").all()]
        rising = [name for name in numeric if _rises(self[name])]
        if needed < 3:
            return rising[0] if len(rising) == 1 else None
        first, second, third = free[:3]
        before, after = self._alike(first, second), self._alike(second, third)
        if third not in numeric and (first in numeric or second not in numeric):
            return first
        if free[2:] == rising == [third] and self._agents_start_at() == 1:
            return third
        if numeric == [third]:
            return third if third in rising or len(self[third]) < 3 else None
        if third in rising and first not in rising:
            return None
        in_order_of_time = self[first].cast(pl.Float64, strict=False).is_sorted()
        return first if after > before or (in_order_of_time and not before) else None

    # What the file declares

    def _graph(self, edges: pl.DataFrame, isolates: bool) -> FileGraph:
        """Apply what the file declares about direction, modes and agents without an edge."""
        values = {n: self.records.numbers(self.chosen[n]) for n in EDGE_VALUES if n in self.chosen}
        edges = edges.with_columns(one_way=self._one_way(), **values)
        if self.two_mode is None and self.declared == "bipartite" and shared(*edges.select(ENDS)):
            raise InputError(
                f"{self.file} is called bipartite, but some labels stand in both columns. Set "
                "topology.two_mode = true if those are different agents, or false if they are one."
            )
        sizes = [int(size) for size in self.konect.groups()[1:] if size] if self.konect else []
        check_size(self.file, max(sizes, default=0))
        sides = [numbers(size) for size in sizes if isolates]
        if not all(edges[end].is_in(side).all() for end, side in zip(ENDS, sides, strict=False)):
            sides = []  # the agents are not numbered from 1, so the others have no names
        if not (self.declared == "bip" if self.two_mode is None else self.two_mode):
            return FileGraph(edges, {label: {} for label in max(sides, key=len)} if sides else None)
        rows, columns = sides or [in_order(edges[end]).to_list() for end in ENDS]
        nodes = two_modes(self.file, rows, columns)
        if next(iter(nodes)) != rows[0]:
            source, target = "row-" + pl.col("source"), "column-" + pl.col("target")
            edges = edges.with_columns(source=source, target=target)
        return FileGraph(edges, nodes)

    def _one_way(self) -> pl.Series | pl.Expr:
        """Gephi gives each edge its `Type`. Without a directed edge, `directed` decides alone."""
        for name in (name for name in self.free if folded(name) == "type"):
            kinds = self[name].str.to_lowercase()
            known = kinds.is_in(["directed", "undirected", "mutual"]).fill_null(False)
            if known.any():
                problem = "is neither Directed nor Undirected, though it is on other lines"
                self.records.refuse(~known, f"{name!r} {problem}. Correct it.")
                self.take("direction", name)
                return (kinds == "directed") if "directed" in kinds else pl.lit(None, pl.Boolean)
        return pl.lit(self.declared in ("asym", "directed") or None, pl.Boolean)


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
