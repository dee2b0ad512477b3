"""A sweep's runs, dealt out in batches of about half a second. A whole run is a batch of one."""

import time
import traceback
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sim.core.dependencies import running_code
from sim.folder import read_json
from sim.light_folder import RUN_TYPES
from sim.runs.light import LightRuns, play_light
from sim.runs.manifest import Busy
from sim.runs.starting import complete
from sim.scenario import Scenario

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
    parents: Mapping[int, Path]
    """The run that each seed forks."""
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
            read: dict[str, str] = {}
            played += [(share.point, runs) for runs in self._play(share, read, waiting)]
            seconds[share.point] = (time.monotonic() - began) / len(share.seeds)
            opened.update(read.items())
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

    def _play(
        self, share: Share, opened: dict[str, str], waiting: Callable[[], None]
    ) -> list[LightRuns]:
        seeds = share.seeds.tolist()
        calls: list[tuple[list[int], Path | None]] = [(seeds, None)]
        if share.parents:
            calls = [([seed], share.parents[seed]) for seed in seeds]
        try:
            scenario = share.scenario()
            if share.folder:
                _complete(scenario.changed({"seed": seeds[0]}), share.folder, calls[0][1], waiting)
                opened |= read_json(share.folder / "scenario.json").get("opened", {})
                return [_ended(share, None)]
            with running_code(scenario, opened):
                return [
                    play_light(scenario, own, curves=self.curves, parent=parent, waiting=waiting)
                    for own, parent in calls
                ]
        except (Exception, SystemExit):
            return [_ended(share, traceback.format_exc())]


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
    return LightRuns(pl.DataFrame(columns), None)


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
            taken = share.part(slice(count))
            if share.parents:
                taken = taken._replace(parents={s: share.parents[s] for s in taken.seeds.tolist()})
            shares.append(taken)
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
