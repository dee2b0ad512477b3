"""Edge lists, contact lists and label files: which column of the records means what."""

import re
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path

import polars as pl

from sim.errors import InputError, suggest
from sim.inputs.tables import Layout, Records, read_records
from topology.labels import some

Column = int | str | None

NAMES = {
    "source": ("source", "from", "src", "sender", "speaker", "ego", "i", "u", "node1", "id1"),
    "target": ("target", "to", "dst", "receiver", "listener", "alter", "j", "v", "node2", "id2"),
    "weight": ("weight", "weights", "w", "strength", "count", "rating", "frequency"),
    "time": ("time", "t", "timestamp", "datetime", "date", "seconds"),
    "label": ("node", "id", "agent", "label", "name", "vertex", "person", "nodeid"),
    "community": ("community", "group", "department", "class", "cluster", "club", "team"),
}
"""What people call each column, the likeliest first."""

WHOLE = r"^-?\d+(\.0)?$"
FEWEST_TO_JUDGE = 20
GROUPED = r"^(0|[1-9]\d{0,2}(\.\d{3})?)$"

# networkx's write_edgelist ends each line with the edge's attributes, as Python prints a dict.
WEIGHT_IN_DICT = r"'weight':\s*(?:np\.\w+\()?([^\s,})]+)"


def _header_words(*meanings: str) -> tuple[str, ...]:
    # A single letter is as likely to be somebody's label as a column's name.
    return tuple(name for meaning in meanings for name in NAMES[meaning] if len(name) > 1)


class Columns:
    """Hands out each column of a file once: as the settings say, else by name, else in order."""

    def __init__(self, path: Path, records: Records, given: dict[str, Column]) -> None:
        self.records, self._file = records, path.name
        self.free = records.cells.columns
        if records.named and self.free[0] in records.unnamed and len(self.free) > 2:
            self.free.append(self.free.pop(0))  # the row numbers that pandas and R write
        self._chosen = {
            meaning: self._take(self._as_set(meaning, column))
            for meaning, column in given.items()
            if column is not None
        }
        spelt = {re.sub(r"[\s_]", "", name.lower()): name for name in reversed(self.free)}
        for meaning in given:
            known = [spelt[name] for name in NAMES[meaning] if spelt.get(name) in self.free]
            if meaning not in self._chosen and known:
                self._chosen[meaning] = self._take(known[0])

    def _as_set(self, meaning: str, column: int | str) -> str:
        names = self.records.cells.columns
        numbered = {str(number): name for number, name in enumerate(names, start=1)}
        name = column if column in names else numbered.get(str(column))
        if name is None:
            raise InputError(
                f"{meaning}: {self._file} has no column {column!r}. Give a name, or a number from "
                f"1 to {len(names)}. {suggest(str(column), names)}"
            )
        if name not in self.free:
            raise InputError(f"{meaning}: the column {column!r} is already used for another.")
        return str(name)

    def _take(self, name: str) -> str:
        self.free.remove(name)
        return name

    def named(self, meaning: str) -> str | None:
        return self._chosen.get(meaning)

    def next(self, meaning: str) -> str:
        """Return the column with this meaning, which is otherwise the first that is left."""
        if meaning not in self._chosen:
            if not self.free:
                raise InputError(
                    f"{self._file} has no column left for the {meaning}: it has only "
                    f"{self.records.cells.width}. If its columns were not told apart, set "
                    "`separator`."
                )
            self._chosen[meaning] = self._take(self.free[0])
        return self._chosen[meaning]

    def labels(self, meaning: str) -> pl.Series:
        """Return a column of agents. In a column of whole numbers, `12.0` is the agent `12`."""
        cells = self.records.required(self.next(meaning))
        return cells.str.strip_suffix(".0") if cells.str.contains(WHOLE).all() else cells

    def agents_start_at(self) -> int | None:
        """Whether free columns 1 and 2, or 2 and 3, plainly hold the same labels: 1, 2 or None."""
        cells = self.records.cells.select(self.free)
        if cells.width < 3 or len(cells) < FEWEST_TO_JUDGE:
            return None
        labels = [column.unique() for column in cells.get_columns()[:3]]
        first, second = (
            one.is_in(other.implode()).sum() / pl.concat([one, other]).n_unique()
            for one, other in pairwise(labels)
        )
        if max(first, second) < max(0.5, 2 * min(first, second)):
            return None
        start = 1 if first > second else 2
        # Columns that merely share a few values, such as ratings, often agree within a line.
        return start if (cells[:, start - 1] == cells[:, start]).sum() < 0.05 * len(cells) else None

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
        if self.free:
            used = ", ".join(f"{name!r} as {meaning}" for meaning, name in self._chosen.items())
            notices.append(f"{self._file}: read {used}. Not used: {some(self.free, 10)}.")
        return notices


def read_edges(
    path: Path, layout: Layout, given: dict[str, Column], weighted: bool
) -> tuple[pl.DataFrame, list[str]]:
    """Return the sources, targets and any weights of an edge list, and notices."""
    records = read_records(path, layout, header_words=_header_words(*given))
    columns = Columns(path, records, given)
    if columns.named("source") is None and _is_matrix(records):
        raise InputError(
            f"{path.name} looks like an adjacency matrix. Save it with one edge on each line, or "
            "if it is such a list already, set source = 1."
        )
    if columns.named("source") is None and columns.agents_start_at() == 2:
        raise InputError(
            f"{path.name} looks like contacts, `t i j`: its second and third columns name the same "
            'agents. Set kind = "contacts". For a fixed network, set source = 2, target = 3 and '
            'weights = "ignore"; or set source = 1 if the lines are edges with weights.'
        )
    edges = {end: columns.labels(end) for end in ("source", "target")}
    rest = [] if records.named else columns.free
    if rest and records.cells[rest[0]].str.starts_with("{").all():
        attributes = pl.concat_str(rest, separator=" ", ignore_nulls=True)
        weights = records.cells.select(attributes.str.extract(WEIGHT_IN_DICT)).to_series()
        edges["weight"], columns.free = weights.fill_null("1"), []
    elif weighted and (rest or columns.named("weight")):
        edges["weight"] = _weights(records, columns.next("weight"))
    return pl.DataFrame(edges), columns.notices()


def _is_matrix(records: Records) -> bool:
    """Whether the rows are named as the columns are, or form a square with an empty diagonal."""
    cells = records.cells
    if not 2 < cells.width == len(cells) + records.named:
        return False
    names = cells.columns if records.named else list(cells.row(0))
    if names[1:] == cells.to_series().tail(cells.width - 1).to_list():
        return True
    return not records.named and all(cells[at, at] in ("0", "0.0") for at in range(len(cells)))


def _weights(records: Records, column: str) -> pl.Series:
    fix = 'If that column holds no weights, name another in `weight`, or set weights = "ignore".'
    weights = records.numbers(column, f"{fix} Names that hold the separator need double quotes.")
    if weights.has_nulls():
        line = records.at(weights.is_null().arg_max() or 0)
        raise InputError(f"{line} has no finite weight, though others do. Give it one. {fix}")
    return weights


def read_contacts(
    path: Path, layout: Layout, given: dict[str, Column]
) -> tuple[pl.DataFrame, list[str]]:
    """Return the times, sources and targets of a contact list, and notices."""
    records = read_records(path, layout, header_words=_header_words(*given))
    columns = Columns(path, records, given)
    assumed, start = columns.named("time") is None, columns.agents_start_at()
    time = _times(records, columns.next("time"))
    ends = {end: columns.labels(end) for end in ("source", "target")}
    if assumed and not time.is_sorted():
        last = ends["target"].cast(pl.Float64, strict=False)
        if not last.has_nulls() and last.is_sorted() and last.n_unique() > 2:
            raise InputError(
                f"{path.name}: the third column rises and the first does not, so the lines may be "
                "`i j t` and not `t i j`. Set time = 3, or time = 1 if the first is the time."
            )
    if assumed and start == 1:
        raise InputError(
            f"{path.name} does not look like `t i j`: its first two columns name the same agents. "
            'If the third holds weights, set kind = "file". Otherwise set time = 3, or time = 1.'
        )
    return pl.DataFrame({"time": time, **ends}), columns.notices()


def _times(records: Records, column: str) -> pl.Series:
    text = records.required(column)
    if text.str.contains(r"^\d{4}-\d\d-\d\d").any():
        try:
            times = text.str.to_datetime(time_zone="UTC", strict=False).dt.epoch("ms") / 1000
        except pl.exceptions.ComputeError:
            times = text.clear(len(text))
    else:
        times = records.numbers(column)
        pointed = text.str.contains(".", literal=True)
        if not records.layout.decimal and pointed.any() and text.str.contains(GROUPED).all():
            row = pointed.arg_max() or 0
            raise InputError(
                f"{records.at(row)}: the point of the time {text[row]!r} could be decimal or group "
                'thousands. Set topology.decimal to "." or ",".'
            )
    if times.has_nulls():
        row = times.is_null().arg_max() or 0
        raise InputError(
            f"{records.at(row)}: {text[row]!r} is no time. Give all times as numbers, or all as "
            "2024-01-31 09:00:00."
        )
    return times


def read_labels(
    path: Path, layout: Layout, community: Column, known: Iterable[pl.Series], keep_others: bool
) -> tuple[pl.DataFrame, list[str]]:
    """Return the labels and communities in a label file, and notices."""
    words = _header_words("label", "community")
    records = read_records(path, layout, section="topology.labels_layout", header_words=words)
    columns = Columns(path, records, {"community": community, "label": None})
    label = columns.labels("label")
    nodes = pl.DataFrame({"label": label, "community": records.text(columns.next("community"))})
    if nodes["community"].null_count() == len(nodes):
        raise InputError(
            f"labels: {path.name} gives nobody a community. It needs two columns; if they were "
            "not told apart, set labels_layout.separator."
        )
    notices = columns.notices()
    agents = pl.concat(known).unique(maintain_order=True)
    inside = label.is_in(agents.implode())
    if not inside.any():
        raise InputError(
            f"labels: {path.name} names {some(label)}, but the agents are {some(agents)}. Its "
            "first column must hold the same labels as the network."
        )
    if not keep_others and not inside.all():
        others = label.filter(~inside)
        notices.append(
            f"{path.name}: labels that are not in the network, and are left out: {len(others):,} "
            f"({some(others)}). To keep them as isolates, set labelled_isolates = true."
        )
        nodes = nodes.filter(inside)
    return nodes, notices
