"""A SimPy environment in which the order of simultaneous things is ours.

This is the only file that uses private parts of SimPy. The public `schedule` takes a delay, which
rounds the time, and `Timeout` and `Store` would make the message path three times slower.
"""

import inspect
import traceback
import weakref
from collections.abc import Callable, Generator, Sequence
from heapq import heapify, heappop, heappush
from itertools import count
from math import inf
from pathlib import Path
from typing import Any

import simpy

from learning.sequence import OVERHEAR
from sim.errors import InputError
from sim.settings.description import describe

# At one time, in order: users' processes, events, travellers' moves, the encounter process waking
# up after those, and then games by number and step. SimPy's own insertion order would differ after
# a resume.
EVENTS, MOVES, WAKE, GAMES = (band << 32 for band in range(1, 5))
RANKS_PER_GAME = OVERHEAR + 4
"""The places in that order which each game has for its steps."""

Process = Generator[simpy.Event, None, None]
LIBRARIES = (Path(simpy.__file__).parent, Path(__file__).parents[1])


class TimedEvent(simpy.Event):
    """An event that has succeeded in advance. A game needs four, so it is made with no work."""

    __init__ = object.__init__
    _ok, _value = True, None
    message: Any


class _EngineProcess(simpy.Process):
    """One of our own processes, as opposed to a user's."""


class Mailbox(simpy.Event):
    """An event that never fires, on which one process waits again and again.

    A timed event with `wake` as its callbacks resumes that process in its own turn of the queue.
    A `Store` would take a second turn, which costs time and lets another message slip in between.
    The process is sent the event itself, and must wait for nothing else.
    """

    def __init__(self, env: "OrderedEnvironment", agent: Callable[["Mailbox"], Any]) -> None:
        super().__init__(env)
        process = agent(self)
        env.spawn(process)
        self.wake = (process.send,)


class Promise:
    """Hands out an event that we will trigger, and knows when nobody could notice that any more.

    It holds the event's callbacks and not the event, which therefore lives just as long as the user
    keeps it or waits for it.
    """

    def __init__(self, event: simpy.Event) -> None:
        self._env, self._event, self.callbacks = event.env, weakref.ref(event), event.callbacks

    @property
    def abandoned(self) -> bool:
        return not self.callbacks and self._event() is None

    def keep(self, value: object) -> None:
        """Trigger the event. Unless it is waited for, that takes no turn in the queue."""
        event = self._event() or self._env.event()
        if self.callbacks:
            event.callbacks = self.callbacks
            event.succeed(value)
        else:
            event._ok, event._value, event.callbacks = True, value, None  # type: ignore[assignment]


def _reraise(process: simpy.Event) -> None:
    if not process.ok:
        raise process._value


def _blame(error: Exception, generator: Any) -> InputError:
    """Name the last line of the user's own code that led to an error in a process."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [f for f in frames if not any(Path(f.filename).is_relative_to(p) for p in LIBRARIES)]
    own = [frame for frame in own if frame.filename == own[0].filename]
    place = f"{own[-1].filename}, line {own[-1].lineno}, " if own else ""
    cause = error if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    if str(error).startswith("Invalid yield value"):
        cause = f"{error}. Yield a SimPy event, such as sim.env.timeout(5) or sim.when(When(...))."
    return InputError(f"{place}in the process {generator.__name__}: {cause}")


class OrderedEnvironment(simpy.Environment):
    """Schedules at absolute times, because `now + (time - now)` need not equal `time`.

    It also knows when a user's process next acts, so that no block of games is played past that.
    """

    def __init__(self) -> None:
        super().__init__()
        self._spawning, self._numbers = False, count()
        self._users_events: list[tuple[float, int, simpy.Event]] = []
        self.users_processes = 0
        """How many of the users' processes have not finished."""
        self.started: list[Any] = []
        """The descriptions of the scenario's processes that have been started."""

    def schedule(self, event: simpy.Event, priority: Any = 1, delay: float = 0) -> None:
        if not (self._spawning or isinstance(event, _EngineProcess)):
            if delay != delay:
                raise ValueError("a delay must be a number, not NaN")
            heappush(self._users_events, (self.now + delay, next(self._numbers), event))
        super().schedule(event, priority, delay)

    def process(self, generator: Any) -> simpy.Process:
        """Start a user's process."""
        process = simpy.Process(self, generator)
        waiting = process.callbacks

        def finish(_: simpy.Event) -> None:
            self.users_processes -= 1
            if not process.ok:
                waiting.append(crash)  # Last, since any other callback may defuse the failure.

        def crash(_: simpy.Event) -> None:
            if not process.defused:
                if isinstance(error := process._value, Exception):
                    raise _blame(error, generator) from error
                raise error

        waiting.append(finish)
        self.users_processes += 1
        return process

    def start(self, processes: Sequence[Callable[..., Any]], sim: object) -> None:
        """Start each of the scenario's processes once: at the start, or where a fork adds it."""
        earlier = list(self.started)
        for index, process in enumerate(processes):
            place = f"processes.{index}"
            if (description := describe(process)) in earlier:
                earlier.remove(description)
                continue
            try:
                generator = process(sim)
            except TypeError as error:
                raise InputError(f"{place} is called with `sim` alone: {error}") from error
            if not inspect.isgenerator(generator):
                raise InputError(
                    f"{place} is not a SimPy process: write a function of `sim` that has a "
                    "`yield`, such as `yield sim.env.timeout(10)`."
                )
            self.process(generator)
            self.started.append(description)

    def next_users_time(self) -> float:
        """When something that a user's process waits for next happens."""
        events = self._users_events
        while events and events[0][2].processed:
            heappop(events)
        return events[0][0] if events else inf

    def users_times(self) -> list[float]:
        """Every time at which something is still to happen for the users' processes, in order."""
        return sorted(time for time, _, event in self._users_events if not event.processed)

    @property
    def users_wait(self) -> bool:
        """Whether a user's process is alive, or a callback of theirs is due."""
        return bool(self.users_processes) or any(e.callbacks for _, _, e in self._users_events)

    def spawn(self, generator: Any) -> simpy.Process:
        """Start one of our processes. Its exception is raised as it is, and not as SimPy's copy."""
        self._spawning = True
        process = _EngineProcess(self, generator)
        self._spawning = False
        process.callbacks.append(_reraise)
        return process

    def at(self, time: float, order: int, callbacks: Any = None, message: Any = None) -> TimedEvent:
        """An event at this time and place in the order. It may carry a `message`."""
        event: TimedEvent = TimedEvent()
        event.callbacks, event.message = callbacks or [], message
        heappush(self._queue, (time, order, next(self._eid), event))  # type: ignore[misc]
        return event

    def skip_to(self, time: float) -> bool:
        """Move the clock, unless something is due by then, and say whether it has moved."""
        if self._queue and self._queue[0][0] <= time:
            return False
        self._now = time
        return True

    def messages(self) -> list[tuple[float, Any]]:
        """The time and content of each message in flight, first to last."""
        entries: list[Any] = sorted(filter(_is_message, self._queue))
        return [(time, event.message) for time, _, _, event in entries]

    def close(self) -> None:
        """Let the messages in flight arrive, and nothing else happen any more."""
        self._queue[:] = filter(_is_message, self._queue)
        heapify(self._queue)
        self.run()


def _is_message(entry: tuple[Any, ...]) -> bool:
    return isinstance(entry[3], TimedEvent) and entry[3].message is not None
