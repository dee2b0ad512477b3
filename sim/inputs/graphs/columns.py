"""Which column of a list means what: as the settings say, else by its name, else by its cells."""

import json
import re
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import pairwise

import polars as pl

from sim.core.file_layout import MISSING
from sim.errors import InputError
from sim.inputs.graphs.graph import Choice
from sim.inputs.graphs.times import holds_dates, holds_timestamps, splits_a_time
from sim.inputs.tables import Records
from sim.inputs.tables.grid import counts, position, shared
from sim.inputs.tables.header import is_made_up
from topology.basics.labels import some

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
ENDS = ("source", "target")
WHOLE = r"^-?\d+(?:\.0+)?$"
SCIENTIFIC = r"^\d(?:\.\d+)?e\+\d\d$"
FEWEST_TO_JUDGE = 20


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
        self.records, self.file, self.given = records, records.source.name, given
        self.free = records.cells.columns
        headings = [name for name in self.free if name not in records.unnamed]
        self.has_names = bool(headings) and not is_made_up(headings[:3])
        """Whether the header says more than the columns' numbers."""
        self.chosen: dict[str, str] = {}
        for meaning, column in given.items():
            if column is not None:
                self.take(meaning, self._as_set(meaning, column))
        self.index: list[str] = []
        """The first column, if the header leaves it unnamed, as R and pandas do for row names."""
        if headings and (first := records.cells.columns[0]) in records.unnamed & {*self.free}:
            self.index = [self.free.pop(self.free.index(first))]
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

    def fall_back_on_index(self, *meanings: str) -> None:
        """Free the row names too, if these meanings would otherwise lack a column."""
        if len(self.free) < sum(meaning not in self.chosen for meaning in meanings):
            self.free, self.index = self.index + self.free, []

    def number(self, name: str) -> int:
        """The number by which a setting can name a column."""
        return self.records.cells.columns.index(name) + 1

    def _as_set(self, meaning: str, column: int | str) -> str:
        names = self.records.cells.columns
        name = names[position(str(column), names, meaning, self.file, "column")]
        if name not in self.free:
            raise InputError(f"{meaning}: the column {column!r} is already used for another.")
        return name

    def _join_split_times(self) -> None:
        """Make one column of a date and the time of day beside it."""
        for first, second in reversed(list(pairwise(self.records.cells.columns))):
            if "time" in self.given and splits_a_time(self[first], self[second]):
                kept, gone = (second, first) if second in self.chosen.values() else (first, second)
                if gone in self.free:
                    whole = pl.concat_str(first, second, separator=" ").alias(kept)
                    cells = self.records.cells.with_columns(whole)
                    self.records = replace(self.records, cells=cells)
                    self.free.remove(gone)

    def agents_start_at(self) -> int | None:
        """Whether free columns 1 and 2, or 2 and 3, plainly hold the same labels: 1, 2 or None."""
        if len(self.free) < 3 or len(self.records.cells) < FEWEST_TO_JUDGE:
            return None
        first, second = (self.alike(*pair) for pair in pairwise(self.free[:3]))
        if max(first, second) < max(0.5, 2 * min(first, second)):
            return None
        return 1 if first > second else 2

    def alike(self, one: str, other: str) -> float:
        """How far two columns look like the two ends of edges, from 0 to 1."""
        # Columns that merely share a few values, such as ratings, often agree within a line.
        loops = int((self[one] == self[other]).sum()) / len(self[one])
        return shared(self[one], self[other]) * max(0.0, 1 - 4 * loops)

    def skip_row_numbers(self) -> None:
        """Pass over a first column that only counts the rows, or ask where it could be agents."""
        if "source" in self.chosen or len(self.free) < 3 or not counts(self[self.free[0]]):
            return
        first, second, third = self.free[:3]
        cells = self[third].head(1000)
        if len(cells) < 4 or holds_timestamps(cells) or cells.str.contains(r"^\{|^\d+[.,]\d").any():
            return
        as_agents, as_index = self.alike(first, second), self.alike(second, third)
        worded = not cells.str.contains(r"^[\d.+-]").all() and shared(self[second], cells) > 0
        named = folded(first) in ("id", "index", "x", "edge", "row", "edgeid")
        if worded or self.agents_start_at() == 2 or (named and as_index > as_agents):
            self.free.remove(first)
        elif as_index >= 0.8 * as_agents and (named or not self.has_names):
            raise InputError(
                f"{self.file}: the first column could hold agents or number the rows. Set "
                "topology.source = 1, or source = 2 and target = 3."
            )

    def agents(self) -> tuple[pl.DataFrame, list[str]]:
        """Return the sources and targets, which are otherwise the first columns that are left.

        Rows in which an agent is a code for nobody are dropped from the records, with a notice.
        """
        for end, free in zip(
            [end for end in ENDS if end not in self.chosen], [*self.free], strict=False
        ):
            self.take(end, free)
        if left := [end for end in ENDS if end not in self.chosen]:
            raise InputError(
                f"{self.file} has no column left for the {left[0]}: it has only "
                f"{self.records.cells.width}. If its columns were not told apart, set `separator`."
            )
        records, missing = self.records, self.records.source.layout.missing
        fix = f"set {self._also_missing([''])} to leave out such rows"
        read = records.as_text if "" in missing else partial(records.required, fix=fix)
        ends = pl.DataFrame(
            {end: as_labels(read(self.chosen[end]).fill_null(""), missing) for end in ENDS}
        )
        for end, other in (ENDS, ENDS[::-1]):
            # Long ids look like Unix times, but come again at the other end of some edge.
            stamped = holds_timestamps(ends[end]) and not holds_timestamps(ends[other])
            times = holds_dates(ends[end]) or (stamped and not shared(ends[end], ends[other]))
            if times and self.given[end] is None:
                raise InputError(
                    f"{self.file}: column {self.number(self.chosen[end])} holds times such as "
                    f"{ends[end][0]!r}, not agents. Set topology.source and target to the agents' "
                    'columns. For a sequence of contacts, set kind = "contacts".'
                )
        # The default list of missing values holds words that are also names, such as NA.
        codes = [code.removesuffix(".0") for code in missing] if missing != MISSING else []
        nobody = (ends["source"].is_in(codes) | ends["target"].is_in(codes)).to_numpy()
        notices = records.source.left_out("an agent is listed in `missing`", records.lines[nobody])
        if notices:
            cells, lines = records.cells.filter(~nobody), records.lines[~nobody]
            self.records, ends = replace(records, cells=cells, lines=lines), ends.filter(~nobody)
        if ends.is_empty():
            raise InputError(f"{self.file}: every row has an agent that is listed in `missing`.")
        if missing:
            self._refuse_codes(ends)
        return ends, notices

    def _refuse_codes(self, ends: pl.DataFrame) -> None:
        """Ask about a few labels such as -1 or NA among agents who are otherwise numbered."""
        labels = pl.concat(ends.get_columns()).unique()
        others = labels.filter(~labels.str.contains(r"^\d+$")).sort()
        few = 0 < len(others) <= max(2, len(labels) / 4) and len(others) < len(labels)
        if few and (others.str.contains(r"^-\d+$") | others.is_in(MISSING)).all():
            row = ends["source"].is_in(others.implode()) | ends["target"].is_in(others.implode())
            fix = f"Set {self._also_missing(others)} to leave out their rows"
            fix += ", or missing = [] if they are agents."
            self.records.refuse(row, f"{some(others)} could be agents, or codes for nobody. {fix}")

    def _also_missing(self, codes: Iterable[str]) -> str:
        given = self.records.source.layout.missing
        return f"topology.missing = {json.dumps([*(given if given != MISSING else ()), *codes])}"

    def notices(self) -> list[str]:
        """Say how the file was read. Refuse stray cells that a name with a space would leave."""
        cells = self.records.cells
        for name in () if self.records.named else self.free:
            if 0 < cells[name].null_count() < len(cells):
                row = cells[name].is_not_null().arg_max() or 0
                raise InputError(
                    f"{self.records.at(row)} has more cells than other lines "
                    f"({cells[name][row]!r}). Put names that hold the separator in double quotes."
                )
        notices = list(self.records.notices)
        if unused := [name for name in cells.columns if name not in self.chosen.values()]:
            used = ", ".join(f"{name!r} as {meaning}" for meaning, name in self.chosen.items())
            notices.append(f"{self.file}: read {used}. Not used: {some(unused, 10)}.")
        return notices
