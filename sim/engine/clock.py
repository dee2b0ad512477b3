"""A SimPy environment in which the order of simultaneous things is ours."""

from heapq import heappush
from typing import Any

import simpy

# At one time, in order: the ends of events, their starts, travellers' moves, the encounter process
# waking up after those, and then games by number and step. SimPy's own insertion order would
# differ after a resume.
ENDS, STARTS, MOVES, WAKE, GAMES = (band << 32 for band in range(1, 6))
STEPS = 8


class Moment(simpy.Event):
    """An event that has succeeded in advance, made with as little work as SimPy allows."""

    _ok = True

    def __init__(self, env: simpy.Environment, callbacks: list[Any], value: Any) -> None:
        self.env = env
        self.callbacks = callbacks
        self._value = value


class Clock(simpy.Environment):
    """Schedules at absolute times, because `now + (time - now)` need not equal `time`."""

    def at(self, time: float, order: int, callback: Any = None, value: Any = None) -> Moment:
        moment = Moment(self, [callback] if callback else [], value)
        heappush(self._queue, (time, order, next(self._eid), moment))  # type: ignore[misc]
        return moment

    def carried(self) -> list[tuple[float, int, Any]]:
        """The time, order and value of each pending moment that has a value, first to last."""
        return [
            (time, order, event.value)
            for time, order, _, event in sorted(self._queue)
            if isinstance(event, Moment) and event.value is not None
        ]
