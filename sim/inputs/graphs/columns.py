"""Which column means what: as the settings say, else by its name, else by its cells.

`Columns` serves every list. `LabelFile` finds the agents, communities and attributes in one.
"""

import re
from dataclasses import replace
from itertools import pairwise

import polars as pl
from polars import selectors

from sim.core.file_layout import MISSING
from sim.errors import InputError
from sim.inputs.graphs.graph import Choice
from sim.inputs.graphs.times import splits_a_time
from sim.inputs.tables import File, Records, read_records
from sim.inputs.tables.header import is_made_up
from topology.basics.labels import some
from topology.kinds.cleaning import NODE_COLUMNS, coordinate_names, with_numeric_coordinates

NAMES = {
    "source": "source from src sender speaker ego i u node1 id1 usera user1 nodea sourceid",
    "target": "target to dst receiver listener alter j v node2 id2 userb user2 nodeb targetid",
    "weight": "weight weights w strength count rating frequency freq",
    "latency": "latency",
    "loss": "loss",
    "time": "time t timestamp datetime date seconds unixtime",
    "label": "node id agent label name vertex person nodeid index",
    "community": "community group department class cluster club team modularityclass",
}
"""What people call each column, the likeliest first."""
MEANINGS = {name: meaning for meaning, names in NAMES.items() for name in names.split()}
# A single letter is as likely to be somebody's label as a column's name.
HEADER_WORDS = frozenset(name for name in MEANINGS if len(name) > 1)
DEGREES = {"lat", "latitude", "lon", "lng", "longitude"}
WHOLE = r"^-?\d+(?:\.0+)?$"
SCIENTIFIC = r"^\d(?:\.\d+)?e\+\d\d$"
QUOTES = "Names that hold the separator need double quotes."
MEASURE = r"^[+-]?\d+(?:[.,]\d+)?(?:[eE][+-]?\d+)?$"


def folded(name: str) -> str:
    """A column's name without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", name.lower())


def meaning_of(name: str) -> str | None:
    """What a column of this name usually holds."""
    return MEANINGS.get(folded(name))


def as_labels(cells: pl.Series, gaps: tuple[str, ...] = MISSING) -> pl.Series:
    """In a column of whole numbers, `12.0` is the agent `12`, and R's `1e+05` is `100000`."""
    if not cells.str.contains(r"[.+]").any():
        return cells
    cell, number = pl.first(), pl.first().cast(pl.Float64, strict=False)
    long = cell.str.contains(SCIENTIFIC) & (number % 1 == 0) & (number < 1e15)
    frame = cells.to_frame()
    if not frame.select((cell.str.contains(WHOLE) | long | cell.is_in(gaps)).all()).item():
        return cells
    whole = pl.when(long).then(number.cast(pl.Int64, strict=False).cast(pl.String))
    return frame.select(whole.otherwise(cell.str.replace(r"\.0+$", ""))).to_series()


class Columns:
    """Hands out each column of a list once. Those that are set or named are taken at once."""

    def __init__(self, records: Records, given: dict[str, Choice]) -> None:
        self.records, self.file, self.given = records, records.source, given
        self.names, self.free = records.cells.columns, records.cells.columns
        headings = [name for name in self.names if name not in records.unnamed]
        self.has_names = bool(headings) and not is_made_up(headings[:3])
        """Whether the header says more than the columns' numbers."""
        self.chosen: dict[str, str] = {}
        for meaning, column in given.items():
            if column is not None:
                name = self.names[self.file.position(column, self.names, meaning, "column")]
                if name not in self.free:
                    raise InputError(
                        f"{meaning}: the column {column!r} is already used for another."
                    )
                self.take(meaning, name)
        self.index: list[str] = []
        """The first column, if the header leaves it unnamed, as R and pandas do for row names."""
        if headings and self.names[0] in records.unnamed & {*self.free}:
            self.index = [self.free.pop(0)]
        if "time" in given:
            self._join_split_times()
        spelt = {folded(name): name for name in reversed(self.free)}
        for meaning in given:
            known = [spelt[name] for name in NAMES.get(meaning, "").split() if name in spelt]
            if meaning not in self.chosen and known:
                self.take(meaning, known[0])

    def __getitem__(self, name: str) -> pl.Series:
        return self.records.cells[name]

    def take(self, meaning: str, name: str) -> str:
        """Give a free column its meaning."""
        self.free.remove(name)
        self.chosen[meaning] = name
        return name

    def _join_split_times(self) -> None:
        """Make one column of a date and the time of day beside it."""
        for first, second in reversed(list(pairwise(self.names))):
            kept, gone = (second, first) if second in self.chosen.values() else (first, second)
            if gone in self.free and splits_a_time(self[first], self[second]):
                whole = pl.concat_str(first, second, separator=" ").alias(kept)
                self.records = replace(self.records, cells=self.records.cells.with_columns(whole))
                self.free.remove(gone)

    def finish(self) -> list[str]:
        """Note and return the unused columns. Refuse the stray cells of a name with a space."""
        for name in () if self.records.named else self.free:
            if self[name].has_nulls():
                problem = "is a cell more than other lines have."
                self.records.refuse(self[name].is_not_null(), f"{problem} {QUOTES}", self[name])
        if unused := [name for name in self.names if name not in self.chosen.values()]:
            used = ", ".join(f"{name!r} as {meaning}" for meaning, name in self.chosen.items())
            self.file.note(f"read {used}. Not used: {some(unused, 10)}.")
        return unused


class LabelFile(Columns):
    """A label file, which gives agents their communities and attributes."""

    def __init__(self, file: File, agent: Choice, community: Choice) -> None:
        given = {"community": community} | ({} if agent is None else {"label": agent})
        super().__init__(read_records(file, HEADER_WORDS | DEGREES), given)

    def nodes(self, agents: pl.Series) -> pl.DataFrame:
        """Return `label`, `community` and the named columns of numbers, for a network's agents."""
        file, records, chosen = self.file, self.records, self.chosen
        self.free += self.index
        if "label" not in chosen and self.free:
            self.take("label", self._agent_column(agents))
        if "label" not in chosen or not (self.free or "community" in chosen):
            raise InputError(
                f"labels: {file} needs two columns, of agents and of communities. If they were "
                "not told apart, set labels_layout.separator."
            )
        nodes = {"label": (label := as_labels(records.required(chosen["label"])))}
        if not label.is_in(agents.implode()).any():
            raise InputError(
                f"labels: {file} names {some(label)}, but the agents are {some(agents)}. One of "
                "its columns must hold the same labels as the network."
            )
        self.free = [name for name in self.free if name not in self.index]
        coordinates = self._coordinates()
        measures = [name for name in self.free if self.has_names and self._is_measure(name)]
        if self.given["community"] is None:
            self._find_communities(label, needed=not (measures or coordinates))
        if "community" in chosen:
            nodes["community"] = records.text(chosen["community"])
            if not nodes["community"].count():
                raise InputError(f"labels: {file} gives nobody a community. Check `community`.")
        else:
            file.notices.append(f"{file} gives attributes only. For communities, set `community`.")
        for name in measures:
            if name in self.free:
                nodes[name] = records.numbers(self.take(f"attribute {name}", name))
        self.finish()
        return pl.DataFrame(nodes).with_columns(coordinates)

    def _coordinates(self) -> list[pl.Series]:
        """Take the columns that hold positions, which may be text and are no communities."""
        names = coordinate_names(self.free) if self.has_names else []
        texts = pl.DataFrame({name: self.records.text(name) for name in names})
        numbers = with_numeric_coordinates(texts).select(selectors.numeric())
        if numbers.width < 2:
            return []
        from_pair = not set(numbers.columns) <= set(names)
        for name in names if from_pair else numbers.columns:
            self.take(f"attribute {name}", name)
        return numbers.get_columns()

    def _is_measure(self, name: str) -> bool:
        """Whether a column holds only numbers, and so is an attribute that learners can read."""
        if meaning_of(name) == "label" or name in (*NODE_COLUMNS, *self.records.unnamed):
            return False
        cells = self.records.text(name).drop_nulls()
        return len(cells) > 0 and cells.str.contains(MEASURE).all()

    def _agent_column(self, agents: pl.Series) -> str:
        """The column that names the most agents, each once. One with a fitting name goes first."""
        cells = self.records.cells.unique(maintain_order=True)
        labels = {name: as_labels(cells[name]) for name in self.free}
        found = {name: agents.is_in(labels[name].implode()).sum() for name in self.free}
        named = [name for name in self.free if meaning_of(name) == "label" and found[name]]
        distinct = [name for name in self.free if found[name] and labels[name].is_unique().all()]
        fitting = [name for name in named if name in distinct] or named or distinct
        most = max((found[name] for name in fitting), default=0)
        first, *rivals = [name for name in fitting if found[name] == most] or self.free[:1]
        # Netzschleuder's edges always go by the column `# index`.
        by_index = first == "index" and self.file.preamble
        if named and not by_index and any(not labels[first].equals(labels[n]) for n in rivals):
            doubt = f"{some([first, *rivals])} could each hold the agents"
            raise InputError(f"labels: in {self.file}, {doubt}. Set topology.agent_column to one.")
        return first

    def _find_communities(self, label: pl.Series, needed: bool) -> None:
        """Take the column with a fitting name, or else the only one that puts agents in groups."""

        def groups(name: str) -> bool:
            cells = self.records.text(name).filter(label.is_first_distinct()).drop_nulls()
            measured = cells.str.contains(r"^-?\d+[.,]\d*[1-9]").any()
            return not measured and cells.n_unique() <= max(2, 0.75 * len(cells))

        named = self.chosen.get("community")
        names = [named] if named else self.free
        fitting = [name for name in names if folded(name) not in ("id", "name") and groups(name)]
        fitting = [name for name in fitting if self[name].n_unique() > 1] or fitting
        if len(fitting) > 1 or (not fitting and (named or needed)):
            doubt = "could each hold communities" if fitting else "look like names, ids or measures"
            raise InputError(
                f"labels: in {self.file}, the cells of {some(fitting or names, 10)} {doubt}. Set "
                "topology.community to the name or number of the column of communities."
            )
        if fitting and not named:
            self.take("community", fitting[0])
