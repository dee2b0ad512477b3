"""One run of a sweep, packed for another process and played there."""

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

from sim.core.checksums import digest
from sim.core.dependencies import before_runs, dependencies
from sim.errors import InputError
from sim.runs.manifest import Busy
from sim.runs.starting import complete
from sim.runs.versions import installed
from sim.scenario import Scenario
from sim.settings.description import describe
from sim.sweeps.plan import Combination, PlannedRun

GRACE = 15.0
"""Seconds for a stopped run to write its checkpoint. Its previous one stays valid in any case."""
POLL = 0.2


class Job(NamedTuple):
    """One run, as it is sent to a worker."""

    scenario: bytes
    """Pickled once for all seeds. It travels through pipes and sockets, never through a folder."""
    digest: str
    seed: int
    folder: Path
    parent: Path | None
    before_runs: dict[tuple[str, str], str]
    """What the sweep's process knows of values that the user's code changes as it runs."""

    def unpack(self) -> Scenario:
        """The run's scenario, once it is clear that this process sees the same code."""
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
        return scenario.changed({"seed": self.seed})


class JobResult(NamedTuple):
    """How a run ended: `failure` is its traceback, or None if it finished."""

    folder: Path
    failure: str | None


def pack(runs: Sequence[PlannedRun], folder: Path) -> list[Job]:
    """Make a job of each run, for a sweep in this folder."""
    combinations = {run.combination.stem: run.combination for run in runs}
    packed = {
        stem: (_pickled(combination), _digest(combination.scenario))
        for stem, combination in combinations.items()
    }
    return [
        Job(*packed[run.combination.stem], run.seed, folder / run.path, run.parent, before_runs)
        for run in runs
    ]


def play(
    scenario: Callable[[], Scenario],
    folder: Path,
    parent: Path | None,
    waiting: Callable[[], None] = lambda: None,
) -> JobResult:
    """Finish a run in this process. Building its scenario may fail like any other part of it.

    `waiting` is called now and then while it plays.
    """
    deadline = time.monotonic() + GRACE
    try:
        while True:
            try:
                complete(scenario(), folder, parent=parent, progress=lambda _: waiting())
                return JobResult(folder, None)
            except Busy:
                # The process of a lost worker may still be writing its last checkpoint.
                if time.monotonic() > deadline:
                    raise
                time.sleep(POLL)
    except (Exception, SystemExit):
        return JobResult(folder, traceback.format_exc())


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
            "files and locks out of the globals that your code uses, or play it here with jobs=1."
        ) from error
    return buffer.getvalue()
