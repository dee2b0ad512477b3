"""Batches of runs, as a worker is sent them and plays them. A whole run is a batch of one."""

import io
import json
import marshal
import pickle
import time
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from types import CodeType
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
import polars as pl

from sim.core.checksums import digest
from sim.core.dependencies import before_runs, dependencies
from sim.errors import InputError, argument
from sim.folder import read_json
from sim.light_folder import RUN_TYPES
from sim.progress import RunNote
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


class Played(NamedTuple):
    """What came of a batch. Its tables have the `point` of each run."""

    rows: pl.DataFrame
    curves: pl.DataFrame | None
    opened: set[tuple[str, str]]
    """The files that the user's code read, with their checksums."""
    seconds: dict[int, float]
    """What a run took, by point."""


class Share(NamedTuple):
    """Some seeds of the condition `point`."""

    point: int
    scenario: Callable[[], Scenario]
    seeds: list[int]
    parents: dict[int, Path]
    """The run that each seed forks, if they are forks."""
    folder: Path
    """That of its first run. A light run has only the name."""
    keep: str

    def play(self, waiting: Callable[[], None]) -> LightRuns:
        """Play in this process, which calls `waiting` now and then."""
        try:
            return (self._whole if self.keep == "all" else self._light)(self.scenario(), waiting)
        except (Exception, SystemExit):
            return self.ended(traceback.format_exc())

    def _light(self, scenario: Scenario, waiting: Callable[[], None]) -> LightRuns:
        def tell(phase: str) -> None:
            if time.monotonic() > began + POLL:  # A short share is not worth a file.
                note.enter(phase)
            waiting()

        began, curves = time.monotonic(), self.keep == "curves"
        with RunNote(self.folder) as note:
            return play_light(scenario, self.seeds, curves=curves, parents=self.parents, tell=tell)

    def _whole(self, scenario: Scenario, waiting: Callable[[], None]) -> LightRuns:
        (seed,), deadline = self.seeds, time.monotonic() + GRACE
        scenario, parent = scenario.changed({"seed": seed}), self.parents.get(seed)
        while True:
            try:
                complete(scenario, self.folder, parent=parent, progress=lambda _: waiting())
                break
            except Busy:
                # The process of a lost worker may still be writing its last checkpoint.
                if time.monotonic() > deadline:
                    raise
                time.sleep(POLL)
        opened = read_json(self.folder / "scenario.json").get("opened", {})
        return self.ended(None)._replace(opened=opened)

    def ended(self, error: str | None) -> LightRuns:
        """Rows that say only whether the runs failed, and why."""
        text = error and error.encode(errors="backslashreplace").decode()
        errors = pl.Series([text] * len(self.seeds), dtype=pl.String)
        return LightRuns(pl.DataFrame({"seed": self.seeds, "error": errors}), None, {})


class Batch(NamedTuple):
    """Shares that one worker plays in a row."""

    shares: list[Share]

    def play(self, waiting: Callable[[], None]) -> Played:
        """Play them in this process."""
        results, seconds = [], {}
        for share in self.shares:
            began = time.monotonic()
            results.append(share.play(waiting))
            seconds[share.point] = (time.monotonic() - began) / len(share.seeds)
        opened = {file for runs in results for file in runs.opened.items()}
        curves = [runs.curves for runs in results]
        traced = self._stacked(curves) if any(own is not None for own in curves) else None
        return Played(self._stacked([runs.rows for runs in results]), traced, opened, seconds)

    def failed(self, reason: str) -> Played:
        """The result if no process could play it."""
        return Played(self._stacked([s.ended(reason).rows for s in self.shares]), None, set(), {})

    def _stacked(self, tables: Sequence[pl.DataFrame | None]) -> pl.DataFrame:
        """One table from that of each share, with the point of each row."""
        heights = [0 if table is None else table.height for table in tables]
        points = np.repeat([share.point for share in self.shares], heights)
        stacked = pl.concat([t for t in tables if t is not None], how="diagonal_relaxed")
        return stacked.rechunk().insert_column(0, pl.Series("point", points, RUN_TYPES["point"]))


class Packed:
    """A condition's scenario, pickled once for all its batches. A worker calls this to get it.

    It travels through pipes and sockets, never through a folder.
    """

    def __init__(self, combination: Combination) -> None:
        try:
            _Pickler(buffer := io.BytesIO()).dump(combination.scenario)
        except Exception as error:
            raise InputError(
                f"Condition {combination.label!r} cannot be sent to workers: {error}. Keep open "
                "files and locks out of the globals that your code uses, or play it here with "
                f"{argument('jobs', 1)}."
            ) from error
        self._pickled, self._digest = buffer.getvalue(), _digest(combination.scenario)
        self._before_runs = before_runs
        """What the sweep's process knows of values that the user's code changes as it runs."""

    def __call__(self) -> Scenario:
        scenario: Scenario = pickle.loads(self._pickled)
        before_runs.update(self._before_runs)
        # Else a run could record the checksum of a script other than the one that it plays.
        if _digest(scenario) != self._digest:
            raise InputError(
                "This worker sees other code than the sweep started with. Either your script or "
                "one of its modules was edited meanwhile, or your script changes a module's "
                "variable, which a worker imports afresh, or the worker does not share your files "
                "or has another koinesim."
            )
        return scenario


def _digest(scenario: Scenario) -> str:
    known = describe(scenario), dependencies(scenario), installed()["koinesim"]
    return digest(json.dumps(known, sort_keys=True))


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, thing: Any) -> Any:
        # cloudpickle drops the name of a function's file, which tracebacks and checksums need.
        if isinstance(thing, CodeType):
            return marshal.loads, (marshal.dumps(thing),)
        return super().reducer_override(thing)
