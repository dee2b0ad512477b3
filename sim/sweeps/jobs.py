"""One run of a sweep, packed for another process and played there."""

import hashlib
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

from sim.errors import InputError
from sim.runs.manifest import Busy
from sim.runs.starting import complete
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

    def unpack(self) -> Scenario:
        """The run's scenario, once it is clear that this process sees the same code."""
        scenario: Scenario = pickle.loads(self.scenario)
        # Else a run could record the checksum of a script other than the one that it plays.
        if _digest(scenario) != self.digest:
            raise InputError(
                "This worker sees other code than the sweep started with. Either your script was "
                "edited meanwhile, or the worker does not share it or has another koinesim."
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
        Job(*packed[run.combination.stem], run.seed, folder / run.path, run.parent) for run in runs
    ]


def play(scenario: Callable[[], Scenario], folder: Path, parent: Path | None) -> JobResult:
    """Finish a run in this process. Building its scenario may fail like any other part of it."""
    deadline = time.monotonic() + GRACE
    try:
        while True:
            try:
                complete(scenario(), folder, parent=parent)
                return JobResult(folder, None)
            except Busy:
                # The process of a lost worker may still be writing its last checkpoint.
                if time.monotonic() > deadline:
                    raise
                time.sleep(POLL)
    except (Exception, SystemExit):
        return JobResult(folder, traceback.format_exc())


def _digest(scenario: Scenario) -> str:
    return hashlib.sha256(json.dumps(describe(scenario), sort_keys=True).encode()).hexdigest()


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
