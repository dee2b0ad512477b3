"""Stopping a run by a signal: at its next pause, or on a second signal where it is."""

import functools
import os
import select
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from math import inf
from pathlib import Path

HANG_UP = getattr(signal, "SIGHUP", None)  # Windows has none.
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


def stopping_signals() -> list[signal.Signals]:
    """The signals that this thread can catch. Under `nohup`, SIGHUP stays ignored."""
    if threading.current_thread() is not threading.main_thread():
        return []
    hangs_up = HANG_UP and signal.getsignal(HANG_UP) != signal.SIG_IGN
    return [signal.SIGINT, signal.SIGTERM, *([HANG_UP] if HANG_UP and hangs_up else [])]


class StopRequest:
    """Whether a signal has asked the run to stop. `at_once` makes the error for a second one."""

    def __init__(self, at_once: Callable[[], Interrupted]) -> None:
        self.at_once, self.made = at_once, False
        self.answered = -inf
        """When Python last got to handle a signal, or began to catch them."""

    @contextmanager
    def catching(self) -> Iterator[None]:
        """Catch signals in here."""
        self.made, self.answered = False, time.monotonic()
        with ExitStack() as stack:
            if numbers := stopping_signals():
                stack.enter_context(_watchdog(os.getpid()).guarding(self))
            for number in numbers:
                stack.callback(signal.signal, number, signal.signal(number, self._note))
            yield

    def _note(self, number: int, _: object) -> None:
        self.answered = time.monotonic()
        # A terminal that closes often sends SIGHUP twice.
        if self.made and number != HANG_UP:
            raise self.at_once()
        self.made = True


class _Watchdog:
    """Ends a process that is stuck in compiled code, where Python's signal handlers never run.

    Its thread hears of each signal through a socket, and can act since that code frees the GIL.
    """

    def __init__(self) -> None:
        self._reader, self._writer = socket.socketpair()
        self._reader.setblocking(False)
        self._writer.setblocking(False)
        self._request: StopRequest | None = None
        self._signals = 0
        threading.Thread(target=self._watch, name="koinesim signals", daemon=True).start()

    @contextmanager
    def guarding(self, request: StopRequest) -> Iterator[None]:
        outer, self._request, self._signals = self._request, request, 0
        before = signal.set_wakeup_fd(self._writer.fileno(), warn_on_full_buffer=False)
        try:
            yield
        finally:
            signal.set_wakeup_fd(before)
            self._request = outer
            self._heard()  # These are not for the next run.

    def _heard(self) -> int:
        """How many signals to stop have come since it last looked."""
        with suppress(BlockingIOError):
            return sum(
                n in (signal.SIGINT, signal.SIGTERM, HANG_UP) for n in self._reader.recv(999)
            )
        return 0

    def _watch(self) -> None:
        while select.select([self._reader], [], []):
            request, heard = self._request, self._heard()
            if not (request and heard and request is self._request):
                continue
            self._signals += heard
            if self._signals > 1:
                # The handler may have run just before this thread had its turn.
                since = time.monotonic() - 0.2
                timer = threading.Timer(STUCK_SECONDS, self._end_if_stuck, (request, since))
                timer.daemon = True
                timer.start()

    def _end_if_stuck(self, request: StopRequest, since: float) -> None:
        if self._request is request and request.answered < since:
            with suppress(OSError):
                os.write(2, f"\nA compiled step does not end. {request.at_once()}\n".encode())
            os._exit(130)


@functools.cache
def _watchdog(_process: int) -> _Watchdog:
    """One for each process, since a forked one inherits no thread."""
    return _Watchdog()
