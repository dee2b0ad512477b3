"""A sweep's runs, dealt out in batches of about half a second. A whole run is a batch of one."""

import io
import json
import marshal
import pickle
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterable
from pathlib import Path
from types import CodeType
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
import polars as pl
from numpy.typing import NDArray

from sim.core.checksums import digest
from sim.core.dependencies import before_runs, dependencies
from sim.errors import InputError, argument
from sim.folder import read_json
from sim.light_folder import RUN_TYPES
from sim.runs.folders import Busy
from sim.runs.light import LightRuns, play_light
from sim.runs.manifest import installed
from sim.runs.starting import complete
from sim.scenario import Scenario
from sim.settings.description import describe
from sim.sweeps.plan import Combination

GRACE = 15.0
"""Seconds for a stopped run to write its checkpoint. Its previous one stays valid in any case."""
POLL = 0.2
SECONDS = 0.5
"""Long beside the cost of sending a batch, and short enough for all workers to end together."""
FIRST_SEEDS = 32
"""The most seeds in a condition's first share, since it may be much slower than the others."""


class Share(NamedTuple):
    """Some seeds of one condition."""

    point: int
    scenario: Callable[[], Scenario]
    seeds: NDArray[Any]
    parent: Path | None = None
    """The run that a fork continues. Each fork has a share to itself."""
    folder: Path | None = None
    """The folder of a whole run, which has a share to itself."""

    def part(self, seeds: slice) -> "Share":
        """The share of these seeds, by position."""
        return self._replace(seeds=self.seeds[seeds])


class Played(NamedTuple):
    """What came of a batch."""

    rows: pl.DataFrame
    curves: pl.DataFrame | None
    seconds: dict[int, float]
    """What a run took, by point."""
    opened: list[tuple[str, str]]
    """The files that the user's code read, with their checksums."""
    left: list[Share]
    """What there was no time for."""


class Batch(NamedTuple):
    """Shares that one worker plays in a row."""

    shares: list[Share]
    curves: bool

    def play(self, waiting: Callable[[], None]) -> Played:
        """Play in this process, and give up the later shares if the earlier ones are slow."""
        left, deadline = deque(self.shares), time.monotonic() + 2 * SECONDS
        played: list[tuple[int, LightRuns]] = []
        seconds, opened = {}, set[tuple[str, str]]()
        while left and (not played or time.monotonic() < deadline):
            share, began = left.popleft(), time.monotonic()
            played.append((share.point, runs := self._play(share, waiting)))
            seconds[share.point] = (time.monotonic() - began) / len(share.seeds)
            opened.update(runs.opened.items())
        rows = _stacked([(point, runs.rows) for point, runs in played])
        traced = [(point, runs.curves) for point, runs in played if runs.curves is not None]
        return Played(rows, _stacked(traced) if traced else None, seconds, [*opened], [*left])

    def failed(self, reason: str) -> Played:
        """The result if no process could play it."""
        rows = _stacked([(share.point, _ended(share, reason).rows) for share in self.shares])
        return Played(rows, None, {}, [], [])

    def halves(self) -> list["Batch"]:
        """Smaller batches, by which to find the run that kills its process. One run has none."""
        shares = self.shares
        if len(shares) == 1 and (middle := len(shares[0].seeds) // 2):
            shares = [shares[0].part(slice(middle)), shares[0].part(slice(middle, None))]
        middle = len(shares) // 2
        parts = (shares[:middle], shares[middle:]) if middle else ()
        return [Batch(part, self.curves) for part in parts]

    def _play(self, share: Share, waiting: Callable[[], None]) -> LightRuns:
        try:
            scenario, seeds, parent = share.scenario(), share.seeds.tolist(), share.parent
            if not share.folder:
                return play_light(
                    scenario, seeds, curves=self.curves, parent=parent, waiting=waiting
                )
            _complete(scenario.changed({"seed": seeds[0]}), share.folder, parent, waiting)
            opened = read_json(share.folder / "scenario.json").get("opened", {})
            return _ended(share, None)._replace(opened=opened)
        except (Exception, SystemExit):
            return _ended(share, traceback.format_exc())


def _complete(
    scenario: Scenario, folder: Path, parent: Path | None, waiting: Callable[[], None]
) -> None:
    deadline = time.monotonic() + GRACE
    while True:
        try:
            return complete(scenario, folder, parent=parent, progress=lambda _: waiting())
        except Busy:
            # The process of a lost worker may still be writing its last checkpoint.
            if time.monotonic() > deadline:
                raise
            time.sleep(POLL)


def _ended(share: Share, error: str | None) -> LightRuns:
    """Rows that say only whether the runs failed, and why."""
    text = error and error.encode(errors="backslashreplace").decode()
    seeds = share.seeds.tolist()
    columns = [pl.Series("seed", seeds), pl.Series("error", [text] * len(seeds), pl.String)]
    return LightRuns(pl.DataFrame(columns), None, {})


def _stacked(tables: list[tuple[int, pl.DataFrame]]) -> pl.DataFrame:
    """One table, with the point of each row."""
    points = np.repeat([point for point, _ in tables], [table.height for _, table in tables])
    stacked = pl.concat([table for _, table in tables], how="diagonal_relaxed", rechunk=True)
    return pl.Series("point", points, RUN_TYPES["point"]).to_frame().hstack(stacked)


class Dealer:
    """Cuts batches by the pace of earlier ones. Conditions take turns, so all have early runs."""

    def __init__(self, shares: Iterable[Share], curves: bool) -> None:
        self._waiting, self._curves = deque(shares), curves
        self._seconds: dict[int, float] = {}
        self._latest = SECONDS
        """What a run of the last batch took: the guess for a condition that has not played."""

    def take(self) -> Batch | None:
        """The next batch, if any run is waiting."""
        shares, room = [], SECONDS
        while self._waiting and room > SECONDS / 10:
            share = self._waiting.popleft()
            each = max(self._seconds.get(share.point, self._latest), 1e-6)
            count = max(int(room / each), 1)
            if share.point not in self._seconds:
                count = min(count, FIRST_SEEDS)
            shares.append(taken := share.part(slice(count)))
            room -= SECONDS if share.folder else each * len(taken.seeds)
            if count < len(share.seeds):
                self._waiting.append(share.part(slice(count, None)))
                if self._waiting[0].point == shares[0].point:
                    break
        return Batch(shares, self._curves) if shares else None

    def note(self, played: Played) -> None:
        """Learn from a batch that has ended, and take back what it left."""
        self._seconds |= played.seconds
        if played.seconds:
            self._latest = sum(played.seconds.values()) / len(played.seconds)
        self._waiting.extendleft(reversed(played.left))


class Packed(NamedTuple):
    """A condition's scenario, as it is sent to a worker."""

    scenario: bytes
    """Pickled once for all seeds. It travels through pipes and sockets, never through a folder."""
    digest: str
    before_runs: dict[tuple[str, str], str]
    """What the sweep's process knows of values that the user's code changes as it runs."""

    def unpack(self) -> Scenario:
        """The scenario, once it is clear that this process sees the same code."""
        scenario: Scenario = pickle.loads(self.scenario)
        before_runs.update(self.before_runs)
        # Else a run could record the checksum of a script other than the one that it plays.
        if _digest(scenario) != self.digest:
            raise InputError(
                "This worker sees other code than the sweep started with. Either your script or "
                "one of its modules was edited meanwhile, or your script changes a module's "
                "variable, which a worker imports afresh, or the worker does not share your files "
                "or has another koinesim."
            )
        return scenario


def supplier(combination: Combination, here: bool) -> Callable[[], Scenario]:
    """A function that gives the scenario: `here` in this process, or else in a worker."""
    if here:
        return lambda: combination.scenario
    return Packed(_pickled(combination), _digest(combination.scenario), before_runs).unpack


def _digest(scenario: Scenario) -> str:
    known = describe(scenario), dependencies(scenario), installed()["koinesim"]
    return digest(json.dumps(known, sort_keys=True))


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, thing: Any) -> Any:
        # cloudpickle drops the name of a function's file, which tracebacks and checksums need.
        if isinstance(thing, CodeType):
            return marshal.loads, (marshal.dumps(thing),)
        return super().reducer_override(thing)


def _pickled(combination: Combination) -> bytes:
    buffer = io.BytesIO()
    try:
        _Pickler(buffer).dump(combination.scenario)
    except Exception as error:
        raise InputError(
            f"Condition {combination.label!r} cannot be sent to workers: {error}. Keep open "
            "files and locks out of the globals that your code uses, or play it here with "
            f"{argument('jobs', 1)}."
        ) from error
    return buffer.getvalue()
