"""The games under way, as one table of arrays that both paths play on and checkpoints save."""

from copy import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray

from learning import GAP, NO_WORD, Games, Outcome, Player
from learning.neighbours import Neighbourhoods
from learning.open_games import NEVER_LOST, OPEN, PER_ROW, blank_games
from learning.sequence import INTERPRET, LAST_STEP, OVERHEAR, SPEAK
from sim.core.arrays import Floats, Ids, Integers, Mask
from sim.core.compiling import loop
from sim.core.draws import compiled_uniform
from sim.worlds import Catalogue
from topology import Encounters

NOT_OVERHEARD = -1
"""The `source` of a row that is a game of its own, and not a bystander's view of one."""
SAVED = tuple(name for name in PER_ROW if name not in ("scene", "notes", "gauges"))
MIN_ROWS = 64

Bystanders = tuple[Integers, Ids]
"""For each bystander: which of the new games it overhears, in order, and who it is."""


@loop()
def first_open(outcome: NDArray[np.uint8], start: int, end: int) -> int:
    """The first of these rows that is open, or `end`."""
    while start < end and outcome[start] != OPEN:
        start += 1
    return start


@loop()
def start_games(games: Games, row: int, first: int, met: Encounters, draws: Floats) -> None:
    """Fill consecutive rows with the games numbered from `first`."""
    rows = slice(row, row + len(met.time))
    number, speaker, listener = games.game[rows], games.speaker[rows], games.listener[rows]
    place, own = games.place[rows], games.draws[rows]
    for index in range(len(number)):  # Indices that cannot be negative let this be vectorised.
        number[index], place[index] = first + index, met.place[index]
        speaker[index], listener[index] = met.speaker[index], met.listener[index]
    for index in range(len(own)):
        for column in range(3):
            own[index, column] = draws[index, column]


@loop()
def seat_bystanders(games: Games, row: int, count: int, heard: Integers, agents: Ids) -> None:
    """Spread `count` new games from this row, so that each is followed by its bystanders."""
    left = len(agents)
    for index in range(count - 1, -1, -1):
        after = left
        while left and heard[left - 1] == index:
            left -= 1
        old, source = row + index, row + index + left
        for new in range(source + after - left, source - 1, -1):
            games.game[new], games.place[new] = games.game[old], games.place[old]
            games.speaker[new] = games.speaker[old]
            if new == source:
                games.listener[new] = games.listener[old]
                for column in range(3):
                    games.draws[new, column] = games.draws[old, column]
            else:
                agent, game = agents[left + new - source - 1], games.game[new]
                games.listener[new], games.step[new], games.source[new] = agent, OVERHEAR, source
                for column in range(3):
                    games.draws[new, column] = compiled_uniform(games.key[0], game, agent, column)


class GameTable:
    """Rows in the order of games, each game followed by its bystanders. Ended rows are dropped.

    The readings begin with the rows of all worlds. Where noise or a shift makes an agent perceive
    something else, each row of the table has readings of its own after those.
    """

    def __init__(self, catalogue: Catalogue, gauges: int, neighbourhoods: Neighbourhoods) -> None:
        self._gauges, self.neighbourhoods = gauges, neighbourhoods
        self.used = 0
        """The rows before this one are in use."""
        self.oldest = 0
        """The first row that is open, or `used`."""
        self.layout = 0
        """Rises whenever open rows move. `moved` then holds the row that each was in before."""
        self.moved: Ids = np.empty(0, np.int32)
        self._shared: dict[str, Any] = {"key": np.zeros(1, np.uint64)}
        self._clear(catalogue)

    def _clear(self, catalogue: Catalogue) -> None:
        """Drop all rows, and take the shape of these worlds."""
        self.catalogue, features = catalogue, catalogue.features or [np.zeros((1, 0), np.float32)]
        self.starts = np.cumsum([0, *map(len, features)], dtype=np.int64)
        self._worlds = features[0] if len(features) == 1 else np.concatenate(features)
        self._distorts = False
        self.used = self.oldest = 0
        self._allocate(MIN_ROWS)

    def _allocate(self, rows: int) -> None:
        entities, readings = self.catalogue.largest, self._worlds
        if self._distorts:
            own = 2 * rows * entities
            readings = np.empty((len(readings) + own, readings.shape[1]), np.float32)
            readings[: len(self._worlds)] = self._worlds
        blank = blank_games(rows, entities, np.ascontiguousarray(readings), self._gauges)
        self.games: Games = blank._replace(**self._shared)
        self.arrival = np.zeros((rows, LAST_STEP + 1))
        """When each step of a row is due. A bystander's only one is in the first column."""

    def set_agents(self, learns: Mask, speaks: Mask) -> None:
        """Say who learns and who speaks from now on."""
        self._shared.update(learns=learns, speaks=speaks)
        self.games = self.games._replace(learns=learns, speaks=speaks)

    @property
    def empty(self) -> bool:
        """Whether no game is open."""
        return self.oldest == self.used

    def open_rows(self) -> Ids:
        rows = np.flatnonzero(self.games.outcome[self.oldest : self.used] == OPEN)
        return (rows + self.oldest).astype(np.int32)

    def due(self, rows: Ids) -> Floats:
        """When the next step of each of these open rows is due."""
        step = self.games.step[rows]
        return self.arrival[rows, np.where(step == OVERHEAR, 0, step)]

    def note_ended(self) -> None:
        """Move `oldest` past the rows that have ended."""
        self.oldest = first_open(self.games.outcome, self.oldest, self.used)

    def add(
        self, first: int, met: Encounters, draws: Floats, bystanders: Bystanders | None, own: bool
    ) -> int:
        """Add the games numbered from `first`, with room for `own` readings, and return its row."""
        count = len(met.time) + (len(bystanders[1]) if bystanders else 0)
        self._make_room(count, own)
        games, row = self.games, self.used
        self.used += count
        new = slice(row, self.used)
        games.step[new], games.outcome[new], games.reply[new] = SPEAK, OPEN, NO_WORD
        games.lost_after[new], games.source[new] = NEVER_LOST, NOT_OVERHEARD
        start_games(games, row, first, met, draws)
        if bystanders:
            seat_bystanders(games, row, len(met.time), *bystanders)
        return row

    def _make_room(self, count: int, distorts: bool) -> None:
        if self.empty:
            self.used = self.oldest = 0
        capacity, begins_to_distort = len(self.arrival), distorts and not self._distorts
        if self.used + count > capacity or begins_to_distort:
            self.moved = self._kept()
            columns = self._extract(self.moved)
            if (needed := count + 2 * len(self.moved)) > capacity or begins_to_distort:
                self._distorts |= distorts
                self._allocate(max(capacity, needed + needed // 2))
            self._insert(columns)

    def drop_from(self, row: int) -> None:
        """Take back the rows from this one on, whose games have not started."""
        self.games.outcome[row : self.used] = 0
        self.used = row
        self.oldest = min(self.oldest, row)

    def _kept(self) -> Ids:
        """The open rows, and the games that open bystanders are still to overhear."""
        rows = self.open_rows()
        sources = self.games.source[rows]
        sources = sources[sources != NOT_OVERHEARD]
        return np.union1d(rows, sources) if sources.size else rows

    def _extract(self, rows: Ids, percepts: bool = False) -> dict[str, Any]:
        games = self.games
        columns = {name: getattr(games, name)[rows] for name in PER_ROW}
        overheard = columns["source"] != NOT_OVERHEARD
        columns["source"][overheard] = rows.searchsorted(columns["source"][overheard])
        columns["scene"][overheard, 0] = 0
        if percepts or self._distorts:
            columns["percepts"] = games.readings[columns["scene"]]
        return columns | {"arrival": self.arrival[rows]}

    def _insert(self, columns: dict[str, Any]) -> None:
        games, count = self.games, len(columns["game"])
        games.outcome[:] = 0
        for name in columns.keys() & PER_ROW:
            getattr(games, name)[:count] = columns[name]
        self.arrival[:count] = columns["arrival"]
        if "percepts" in columns:
            scene = games.scene[:count]
            scene[:] = len(self._worlds) + np.arange(scene.size).reshape(scene.shape)
            games.readings[scene] = columns["percepts"]
        self.used, self.oldest = count, 0
        self.layout += 1
        self.note_ended()

    def save(self, player: Player) -> dict[str, Any]:
        """The open games, with their percepts and with what the agents remember of them."""
        rows = self._kept()
        columns = self._extract(rows, percepts=True)
        waiting = (columns["outcome"] == OPEN) & (columns["source"] == NOT_OVERHEARD)
        memories = [
            player.memory(self.games, row, side) if waits else None
            for row, waits in zip(rows.tolist(), waiting.tolist(), strict=True)
            for side in (0, 1)
        ]
        saved = {name: columns[name] for name in (*SAVED, "percepts", "arrival")}
        return saved | {"memory": list(map(copy, memories))}

    def restore(
        self, saved: dict[str, Any], catalogue: Catalogue, places: int, player: Player
    ) -> None:
        """Take up saved games. Sensors and places in a scene that are new since then are empty."""
        self._clear(catalogue)
        if not (count := len(saved["game"])):
            self.layout += 1
            return
        saved = {"reply": np.full(count, NO_WORD)} | saved  # An older checkpoint has none.
        _check(saved, len(self.games.learns), places, catalogue)
        self._distorts = True
        self._allocate(max(2 * count, MIN_ROWS))
        _, _, entities, sensors = saved["percepts"].shape
        more = (0, len(catalogue.channels) - sensors)
        wider = (0, 0), (0, 0), (0, catalogue.largest - entities), more
        percepts = np.pad(saved["percepts"], wider, constant_values=GAP)
        readable = np.pad(saved["readable"], ((0, 0), (0, 0), more))
        self._insert(saved | {"percepts": percepts, "readable": readable})
        memories = _listed(saved["memory"])
        for row in self.open_rows().tolist():
            for side in (0, 1) if self.games.source[row] == NOT_OVERHEARD else ():
                player.remember(self.games, row, side, memories[2 * row + side])


def _check(saved: dict[str, Any], agents: int, places: int, catalogue: Catalogue) -> None:
    """Compiled code does not check its indices, so those of a checkpoint are checked here."""
    count, own = len(saved["game"]), saved["source"] == NOT_OVERHEARD
    steps = np.where(own, saved["step"] > SPEAK, saved["step"] == OVERHEAR)
    fits = (
        all(len(saved[name]) == count for name in (*SAVED, "percepts", "arrival"))
        and all(((saved[n] >= 0) & (saved[n] < agents)).all() for n in ("speaker", "listener"))
        and ((saved["topic"] >= 0) & (saved["topic"] < saved["size"])).all()
        and ((saved["world"] >= -1) & (saved["world"] < len(catalogue.worlds))).all()
        and ((saved["place"] >= -1) & (saved["place"] < places)).all()
        and ((saved["outcome"] <= max(Outcome)) | (saved["outcome"] == OPEN)).all()
        and ((saved["pointing"] < saved["size"]) | (saved["step"] <= INTERPRET) | ~own).all()
        and (saved["reply"] >= NO_WORD).all()
        and (saved["size"] <= catalogue.largest).all()
        and ((saved["source"] >= NOT_OVERHEARD) & (saved["source"] < np.arange(count))).all()
        and (steps & (saved["step"] <= LAST_STEP + ~own + (saved["outcome"] != OPEN))).all()
    )
    if not fits:
        raise ValueError("an open game has an agent, a scene or a step that cannot be")


def _listed(memories: Any) -> list[Any]:
    """An older checkpoint has the memories end to end, with a length of -1 for None."""
    if isinstance(memories, list):
        return memories
    lengths = memories["lengths"]
    parts = np.split(memories["items"], np.cumsum(lengths.clip(0))[:-1])
    return [part.copy() if n >= 0 else None for n, part in zip(lengths, parts, strict=True)]
