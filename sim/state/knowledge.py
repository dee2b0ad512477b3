"""Starting, growing, observing and recording a learner's state, with clear errors for a user's."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from learning import AgentLists, Learner, Setup, Vocabulary
from learning.mixed import parts_of
from sim.core.arrays import Floats, Ids
from sim.errors import InputError
from sim.folder import replacing
from sim.metrics.curves import METRICS

GROWN = np.ndarray | np.generic | int | float | str | AgentLists | Vocabulary
"""What the default `grow` can take care of."""
TAKEN = (
    *METRICS,
    *("game", "time", "seed", "condition", "point", "ended", "end"),
    *("agent", "speaker", "listener", "community", "role", "group", "hit", "word", "dialect"),
)
"""The names that curves and animations use for something else."""
ROWS_AT_ONCE = 250_000
"""Records wait until they have this many rows, since a file for each would slow the run."""


def overrides(learner: Learner, method: str) -> bool:
    """Whether the learner has its own version of one of `Learner`'s optional methods."""
    return getattr(type(learner), method) is not getattr(Learner, method)


def check_state(learner: Learner, state: Any, present: NDArray[np.bool_]) -> None:
    """Refuse before the first game a state that the first checkpoint would fail on."""
    if not overrides(learner, "save") and not isinstance(state, dict):
        raise InputError(
            f"{type(learner).__name__}.start returned a {type(state).__name__}. "
            "Return a dict of arrays, or write `save`, `load` and `grow`."
        )
    for setting in "gauges", "main_measures":
        if isinstance(names := getattr(learner, setting), str):
            raise InputError(f"{setting} must be a tuple of names: write ({names!r},).")
    measures = read_measures(learner, state, present)
    for name in learner.main_measures:
        if name not in measures:
            raise InputError(f"main_measures has {name!r}, which `observe` does not return.")
    if learner.compiled and learner.gauges:
        checked_gauges(learner, [learner.read_gauges(state)], by_type=True)


def checked_gauges(learner: Learner, readings: list[Any], by_type: bool = False) -> NDArray[Any]:
    """Return what calls of `read_gauges` gave, as an array, unless the log cannot hold it.

    With `by_type`, floats are refused even if they are whole, since later ones may not be.
    """
    values, name = np.array(readings), type(learner).__name__
    if values.shape[1:] != (len(learner.gauges),):
        raise InputError(
            f"{name}.read_gauges returned {readings[0]!r}. Return a tuple with one whole number "
            f"for each of the gauges {tuple(learner.gauges)}."
        )
    if values.dtype.kind == "f" and (by_type or (values % 1).any()):
        raise InputError(
            f"{name}.read_gauges returned a float, and gauges are whole numbers. Return a count, "
            "or a share in thousandths as `round(1000 * share)`."
        )
    if (wide := values[(values < -(2**31)) | (values >= 2**31)]).size:
        raise InputError(f"{name}.read_gauges returned {wide[0]:,}: over 32 bits.")
    return values


def grow(learner: Learner, state: Any, setup: Setup) -> Any:
    """Make room for new agents or sensors. A learner without `grow` must hold no containers."""
    for kind, part in parts_of(learner, state):
        if overrides(kind, "grow"):
            continue
        for name, value in (kind.save(part) if overrides(kind, "save") else part).items():
            if not isinstance(value, GROWN):
                raise InputError(
                    f"{type(kind).__name__} needs a `grow` method to take in new agents or "
                    f"sensors, because {name!r} in its state is not a NumPy array."
                )
    return learner.grow(state, setup)


def read_measures(learner: Learner, state: Any, present: NDArray[np.bool_]) -> dict[str, Floats]:
    """Copies of the present values: without axes for the population, or else by agent id."""
    if not overrides(learner, "observe"):
        return {}
    if type(state) is dict:  # Looking must not change the run.
        state = {
            name: np.broadcast_to(part, part.shape) if type(part) is np.ndarray else part
            for name, part in state.items()
        }
    method, agents = f"{type(learner).__name__}.observe", len(present)
    try:
        given = learner.observe(state)
    except ValueError as error:
        raise InputError(f"{method}: {error}") from error
    if not isinstance(given, Mapping):
        raise InputError(f'{method} must return a dict, such as {{"share": 0.5}}, not {given!r}.')
    measures = {}
    for name, value in given.items():
        if not (isinstance(name, str) and re.fullmatch(r"\w[^.,]*", name)):
            raise InputError(f"{method}: {name!r} is no name. Give a word without dots or commas.")
        if name in TAKEN or name in learner.gauges:
            raise InputError(f"{method}: curves already have a {name!r}. Choose another name.")
        values = _numbers(value)
        if values is None or values.shape not in ((), (agents,)):
            found = f"is {value!r:.60}" if values is None else f"has the shape {values.shape}"
            raise InputError(
                f"{method}: {name!r} {found}. Give a number, or an array with one for each of "
                f"the {agents:,} agents, including any who have left."
            )
        if np.isinf(values[present] if values.ndim else values).any():
            raise InputError(f"{method}: {name!r} is infinite. Give NaN where there is no value.")
        measures[name] = values
    return measures


def _numbers(value: Any) -> Floats | None:
    try:
        values: Any = np.ma.asarray(np.nan if value is None else value)
    except ValueError:  # Its rows differ in length.
        return None
    return values.astype(np.float64).filled(np.nan) if values.dtype.kind in "biuf" else None


def overall(values: Floats, counted: NDArray[np.bool_]) -> float | None:
    """The population's number, or the mean of the counted agents who have a value."""
    known = values[counted] if values.ndim else values
    known = known[~np.isnan(known)]
    return float(known.mean()) if known.size else None


class KnowledgeRecords:
    """What `Record(knowledge=True)` stores, in `knowledge/<part>-<table>.parquet`."""

    def __init__(self) -> None:
        self.games: list[int] = []
        """The game of each record."""
        self.words = np.empty(0, np.int32)
        """The words in the written parts, which need a form even if nobody says or keeps them."""
        self._parts = self._rows = 0
        self._waiting: dict[str, list[pl.DataFrame]] = defaultdict(list)
        self._folder = Path()

    def add(
        self, game: int, agents: Ids, groups: Iterable[dict[str, pl.DataFrame]], folder: Path
    ) -> None:
        """Take a record of these agents, given as the learner's tables for each group of them."""
        self._folder = folder / "knowledge"
        self._hold("agents", pl.DataFrame({"agent": agents.astype(np.int32)}))
        for tables in groups:
            for name in tables.keys() & {"lexicons", "concepts"}:
                self._hold(name, tables[name])
            if self._rows >= ROWS_AT_ONCE:
                self.write()
        self.games.append(game)

    def _hold(self, name: str, table: pl.DataFrame) -> None:
        record = pl.Series("record", np.full(table.height, len(self.games), np.int32))
        self._waiting[name].append(table.hstack([record]))
        self._rows += table.height

    def write(self) -> None:
        """Write the rows that are waiting as one more part."""
        for name, tables in self._waiting.items():
            table = pl.concat(tables, how="diagonal_relaxed")
            with replacing(self._folder / f"{self._parts:06d}-{name}.parquet") as draft:
                # Compressing would save a third of the space, and take twice the time.
                table.write_parquet(draft, compression="uncompressed", statistics=False)
            if name == "lexicons" and "word" in table.columns:
                self.words = np.union1d(self.words, table["word"].unique().cast(pl.Int32))
        self._parts, self._rows = self._parts + bool(self._waiting), 0
        self._waiting.clear()

    def save(self) -> dict[str, Any]:
        """Write what is waiting, and return the rest for a checkpoint."""
        self.write()
        return {"games": np.array(self.games, np.int64), "words": self.words, "parts": self._parts}

    def restore(self, saved: dict[str, Any]) -> None:
        """Take up what `save` returned."""
        self.games, self.words = saved["games"].tolist(), saved["words"]
        self._parts = int(saved["parts"])
