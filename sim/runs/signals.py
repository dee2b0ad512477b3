"""Stopping a run by a signal: at its next pause, or on a second signal where it is."""

import functools
import os
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, ClassVar

HANG_UP = getattr(signal, "SIGHUP", None)  # Windows has none.
STOPPING = (signal.SIGINT, signal.SIGTERM, HANG_UP)
STUCK_SECONDS = 3.0
"""A process that has not answered a second signal after this long is ended."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, SIGTERM or SIGHUP stopped the run or sweep in `folder`. `resume` goes on.

    `game` is how many games the run's last saved state has: 0 if it has none, and None for a
    sweep. A run that a second signal stopped `at_once` plays the games after that again.
    """

    def __init__(self, folder: Path, game: int | None = None, at_once: bool = False) -> None:
        super().__init__(folder, game, at_once)
        self.folder, self.game, self.at_once = folder, game, at_once

    def __str__(self) -> str:
        if self.game is None:
            return "Stopped. Each run goes on from its last save."
        if not self.at_once:
            return f"Stopped, and saved at game {self.game:,}."
        last = f"The last save was at game {self.game:,}." if self.game else "No game was saved."
        return f"Stopped at once. {last}"


@contextmanager
def handling(handler: Callable[[int, Any], object]) -> Iterator[bool]:
    """Give the stopping signals to a handler, if this thread can. `nohup` keeps SIGHUP ignored."""
    is_main = threading.current_thread() is threading.main_thread()
    with ExitStack() as stack:
        for number in filter(None, STOPPING) if is_main else ():
            if number != HANG_UP or signal.getsignal(number) != signal.SIG_IGN:
                stack.callback(signal.signal, number, signal.signal(number, handler))
        yield is_main


class StopRequest:
    """Whether a signal has asked the run to stop. `at_once` makes the error for a second one."""

    current: ClassVar["StopRequest | None"] = None
    """The one that is catching signals."""

    def __init__(self, at_once: Callable[[], Interrupted]) -> None:
        self._at_once, self.made = at_once, False

    @contextmanager
    def catching(self) -> Iterator[None]:
        """Catch signals in here."""
        self.made, self._heard, self._answered = False, 0, time.monotonic()
        with handling(self._answer) as is_main, ExitStack() as stack:
            if is_main:
                stack.callback(setattr, StopRequest, "current", StopRequest.current)
                StopRequest.current = self
                wakeup = _listener(os.getpid()).fileno()
                before = signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
                stack.callback(signal.set_wakeup_fd, before)
            yield

    def _answer(self, number: int, _: object) -> None:
        self._answered = time.monotonic()
        # A terminal that closes often sends SIGHUP twice.
        if self.made and number != HANG_UP:
            raise self._at_once()
        self.made = True

    def hear(self) -> None:
        """End a process that is stuck in compiled code, where Python's handlers never run."""
        self._heard += 1
        if self._heard > 1:
            # The handler may have run just before this thread had its turn.
            since = time.monotonic() - 0.2
            threading.Thread(target=self._end_if_stuck, args=(since,), daemon=True).start()

    def _end_if_stuck(self, since: float) -> None:
        time.sleep(STUCK_SECONDS)
        if StopRequest.current is self and self._answered < since:
            with suppress(OSError):
                os.write(2, f"\nA compiled step does not end. {self._at_once()}\n".encode())
            os._exit(130)


@functools.cache
def _listener(_process: int) -> socket.socket:
    """A socket through which a thread hears of signals. It can act, as compiled code frees the GIL.

    Each process has its own, since a forked one inherits no thread.
    """
    reader, writer = socket.socketpair()
    writer.setblocking(False)

    def listen() -> None:
        while number := reader.recv(1):
            if number[0] in STOPPING and (request := StopRequest.current):
                request.hear()

    threading.Thread(target=listen, name="koinesim signals", daemon=True).start()
    return writer
