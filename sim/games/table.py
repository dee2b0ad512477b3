"""The games under way, as one table of arrays that both paths play on and checkpoints save."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from learning import GAP, NO_WORD, Games, Outcome, Player
from learning.neighbours import Neighbourhoods
from learning.open_games import OPEN, PER_ROW, blank_games
from learning.sequence import INTERPRET, LAST_STEP, OVERHEAR, SPEAK
from sim.games import filling
from sim.games.filling import NOT_OVERHEARD
from sim.worlds import Catalogue

Rows = NDArray[np.int32]
SAVED = tuple(name for name in PER_ROW if name not in ("scene", "notes", "gauges"))
MIN_ROWS = 64


class GameTable:
    """Rows in the order of games, each game followed by its bystanders. Ended rows are dropped.

    The readings begin with the rows of all worlds. Where noise or a shift makes an agent perceive
    something else, each row of the table has readings of its own after those.
    """

    def __init__(self, catalogue: Catalogue, gauges: int, key: int) -> None:
        self._gauges = gauges
        self.neighbourhoods: Neighbourhoods | None = None
        """What the turns of these games read their neighbours from."""
        self.used = 0
        """The rows before this one are in use."""
        self.oldest = 0
        """The first row that is open, or `used`."""
        self.layout = 0
        """Rises whenever open rows move. `moved` then holds the row that each was in before."""
        self.moved: Rows = np.empty(0, np.int32)
        self._shared: dict[str, Any] = {"key": np.array([key], np.uint64)}
        self.clear(catalogue)

    def clear(self, catalogue: Catalogue) -> None:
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

    def set_agents(self, learns: NDArray[np.bool_], speaks: NDArray[np.bool_]) -> None:
        """Say who learns and who speaks from now on."""
        self._shared.update(learns=learns, speaks=speaks)
        self.games = self.games._replace(learns=learns, speaks=speaks)

    def set_key(self, key: int) -> None:
        """Take further draws from another stream, as a fork with a new seed does."""
        self.games.key[0] = key

    @property
    def empty(self) -> bool:
        """Whether no game is open."""
        return self.oldest == self.used

    def open_rows(self) -> Rows:
        rows = np.flatnonzero(self.games.outcome[self.oldest : self.used] == OPEN)
        return (rows + self.oldest).astype(np.int32)

    def due(self, rows: Rows) -> NDArray[np.float64]:
        """When the next step of each of these open rows is due."""
        step = self.games.step[rows]
        return self.arrival[rows, np.where(step == OVERHEAR, 0, step)]

    def note_ended(self) -> None:
        """Move `oldest` past the rows that have ended."""
        self.oldest = filling.first_open(self.games.outcome, self.oldest, self.used)

    def take_rows(self, count: int, distorts: bool = False) -> int:
        """Make room for new rows, with readings of their own if need be, and return the first."""
        if self.empty:
            self.used = self.oldest = 0
        capacity = len(self.arrival)
        if self.used + count > capacity or (distorts and not self._distorts):
            kept = self._kept()
            columns = self._extract(kept)
            if (needed := count + 2 * len(kept)) > capacity or distorts > self._distorts:
                self._distorts |= distorts
                self._allocate(max(capacity, needed + needed // 2))
            self._insert(columns)
            self.moved = kept
        self.used += count
        return self.used - count

    def drop_from(self, row: int) -> None:
        """Take back the rows from this one on, whose games have not started."""
        self.games.outcome[row : self.used] = 0
        self.used = row
        self.oldest = min(self.oldest, row)

    def _kept(self) -> Rows:
        """The open rows, and the games that open bystanders are still to overhear."""
        rows = self.open_rows()
        sources = self.games.source[rows]
        if (sources := sources[sources != NOT_OVERHEARD]).size:
            rows = np.union1d(rows, sources)
        return rows

    def _extract(self, rows: Rows, percepts: bool = False) -> dict[str, Any]:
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
        for name in PER_ROW:
            if name in columns:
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
        return saved | {"memory": _pack(memories)}

    def restore(
        self, saved: dict[str, Any], catalogue: Catalogue, places: int, player: Player
    ) -> None:
        """Take up saved games. Sensors and places in a scene that are new since then are empty."""
        self.clear(catalogue)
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
        memories = _unpack(saved["memory"])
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


def _pack(memories: list[Any]) -> Any:
    """Flat arrays of one type become two arrays. Whatever else a learner keeps stays a list."""
    held = [memory for memory in memories if memory is not None]
    flat = all(isinstance(memory, np.ndarray) and memory.ndim == 1 for memory in held)
    if not flat or len({memory.dtype for memory in held}) > 1:
        return memories
    lengths = np.array([-1 if memory is None else len(memory) for memory in memories], np.int32)
    return {"lengths": lengths, "items": np.concatenate(held) if held else np.empty(0)}


def _unpack(packed: Any) -> list[Any]:
    if isinstance(packed, list):
        return packed
    lengths = packed["lengths"]
    if lengths.clip(0).sum() != len(packed["items"]):
        raise ValueError("the memories of the open games do not add up")
    parts = np.split(packed["items"], np.cumsum(lengths.clip(0))[:-1])
    return [part.copy() if n >= 0 else None for n, part in zip(lengths, parts, strict=True)]
