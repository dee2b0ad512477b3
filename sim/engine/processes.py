"""Starting the user's own SimPy processes."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from sim.engine.environment import OrderedEnvironment
from sim.errors import InputError
from sim.settings.description import describe
from sim.state.simulation import Simulation


class UserProcesses:
    """Starts each of the scenario's processes once: at the start, or where a fork adds it."""

    def __init__(self, sim: Simulation, env: OrderedEnvironment) -> None:
        self._sim, self._env = sim, env
        self._started: list[Any] = []

    def start(self, processes: Sequence[Callable[..., Any]]) -> None:
        """Start those that have not been."""
        earlier = list(self._started)
        for index, process in enumerate(processes):
            if (description := describe(process)) in earlier:
                earlier.remove(description)
                continue
            try:
                generator = process(self._sim)
            except TypeError as error:
                raise InputError(
                    f"processes.{index} is called with `sim` alone: {error}"
                ) from error
            if not inspect.isgenerator(generator):
                raise InputError(
                    f"processes.{index} is not a SimPy process: write a function of `sim` that "
                    "has a `yield`, such as `yield sim.env.timeout(10)`."
                )
            self._env.process(generator)
            self._started.append(description)

    def save(self) -> list[Any]:
        return list(self._started)

    def restore(self, saved: list[Any]) -> None:
        self._started = list(saved)
