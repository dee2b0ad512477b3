"""A condition's scenario, packed for another process."""

import io
import json
import marshal
import pickle
from collections.abc import Callable
from types import CodeType
from typing import Any, NamedTuple

import cloudpickle

from sim.core.checksums import digest
from sim.core.dependencies import before_runs, dependencies
from sim.errors import InputError
from sim.runs.versions import installed
from sim.scenario import Scenario
from sim.settings.description import describe
from sim.sweeps.plan import Combination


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
            "files and locks out of the globals that your code uses, or play it here with jobs=1."
        ) from error
    return buffer.getvalue()
