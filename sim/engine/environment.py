"""A SimPy environment in which the order of simultaneous things is ours.

This is the only file that uses private parts of SimPy. The public `schedule` takes a delay, which
rounds the time, and `Timeout` and `Store` would make the message path three times slower.
"""

from collections import deque
from collections.abc import Callable, Generator
from heapq import heappush
from typing import Any

import simpy

# At one time, in order: the ends of events, their starts, travellers' moves, the encounter process
# waking up after those, and then games by number and step. SimPy's own insertion order would
# differ after a resume.
ENDS, STARTS, MOVES, WAKE, GAMES = (band << 32 for band in range(1, 6))
STEPS = 8

Process = Generator[simpy.Event, None, None]


def _reraise(process: simpy.Event) -> None:
    if not process.ok:
        raise process._value


class TimedEvent(simpy.Event):
    """An event that has succeeded in advance. A game needs four, so it is made with no work."""

    __init__ = object.__init__
    _ok = True


class Mailbox(simpy.Event):
    """An event that never fires, on which one process waits again and again.

    A moment with `wake` as its callbacks resumes that process in its own turn of SimPy's queue.
    A `Store` would take a second turn, which costs time and lets another message slip in between.
    """

    def __init__(self, env: "OrderedEnvironment", agent: Callable[["Mailbox"], Any]) -> None:
        super().__init__(env)
        # SimPy registers the process anew at each wait. Once is enough.
        self.callbacks = deque(maxlen=0)  # type: ignore[assignment]
        self.wake = (env.spawn(agent(self))._resume,)


class OrderedEnvironment(simpy.Environment):
    """Schedules at absolute times, because `now + (time - now)` need not equal `time`."""

    closed = False
    """Whether the run has ended. Open games then finish, and nothing else happens."""

    def close(self) -> None:
        """Let only the messages in flight arrive from now on."""
        self.closed = True

    def skip_to(self, time: float) -> None:
        """Move the clock of an environment in which nothing has happened yet."""
        self.run(self.at(time, 0))

    def spawn(self, generator: Any) -> simpy.Process:
        """Start a process. Its exception is raised as it is, not as the copy that SimPy makes."""
        process = self.process(generator)
        process.callbacks.append(_reraise)
        return process

    def raise_failure(self) -> None:
        """Raise the exception of a process that failed in the last step."""
        if self._queue and isinstance(first := self._queue[0][3], simpy.Process):
            _reraise(first)

    def at(self, time: float, order: int, callbacks: Any = None, value: Any = None) -> TimedEvent:
        moment: TimedEvent = TimedEvent()
        moment.callbacks, moment._value = callbacks or [], value
        heappush(self._queue, (time, order, next(self._eid), moment))  # type: ignore[misc]
        return moment

    def carried(self) -> list[tuple[float, int, Any]]:
        """The time, order and value of each pending moment that has a value, first to last."""
        return [
            (time, order, event.value)
            for time, order, _, event in sorted(self._queue)
            if isinstance(event, TimedEvent) and event.value is not None
        ]
