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
from typing import Any, NamedTuple, Protocol

import cloudpickle

from sim.core.checksums import digest
from sim.core.dependencies import before_runs, dependencies
from sim.errors import InputError
from sim.runs.manifest import Busy
from sim.runs.starting import complete
from sim.runs.versions import installed
from sim.scenario import Scenario
from sim.settings.description import describe
from sim.sweeps.plan import Combination

GRACE = 15.0
"""Seconds for a stopped run to write its checkpoint. Its previous one stays valid in any case."""
POLL = 0.2


class Task(Protocol):
    """What a worker is handed: a whole run, or a batch of light ones."""

    def play(self, waiting: Callable[[], None], /) -> Any:
        """Play it in this process, and call `waiting` now and then."""

    def failed(self, reason: str, /) -> Any:
        """The result if no process could play it."""

    def halves(self) -> Sequence["Task"]:
        """Its parts, if it has several runs."""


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


class JobResult(NamedTuple):
    """How a run ended: `failure` is its traceback, or None if it finished."""

    folder: Path
    failure: str | None


def supplier(combination: Combination, here: bool) -> Callable[[], Scenario]:
    """A function that gives the scenario: `here` in this process, or else in a worker."""
    if here:
        return lambda: combination.scenario
    return Packed(_pickled(combination), _digest(combination.scenario), before_runs).unpack


class Job(NamedTuple):
    """One whole run."""

    scenario: Callable[[], Scenario]
    seed: int
    folder: Path
    parent: Path | None

    def play(self, waiting: Callable[[], None]) -> JobResult:
        """Finish it in this process. Building its scenario may fail like any other part of it."""
        deadline = time.monotonic() + GRACE
        try:
            scenario = self.scenario().changed({"seed": self.seed})
            while True:
                try:
                    complete(
                        scenario, self.folder, parent=self.parent, progress=lambda _: waiting()
                    )
                    return JobResult(self.folder, None)
                except Busy:
                    # The process of a lost worker may still be writing its last checkpoint.
                    if time.monotonic() > deadline:
                        raise
                    time.sleep(POLL)
        except (Exception, SystemExit):
            return self.failed(traceback.format_exc())

    def failed(self, reason: str) -> JobResult:
        """The result if it could not be played."""
        return JobResult(self.folder, reason)

    def halves(self) -> list["Job"]:
        """A run has no parts."""
        return []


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
