"""Runs spread over a dask cluster.

Each thread of a dask worker hands its runs to a worker process of ours. There, threads are pinned,
a stop reaches the run, a crash spares dask, and no module is left over from an earlier sweep.
"""

import logging
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from typing import Any
from uuid import uuid4

from sim.errors import InputError, argument, require_extra
from sim.sweeps.batches import GRACE, POLL, Batch, Played
from sim.sweeps.worker import Worker, WorkerSetup

LOST = (
    "The dask scheduler has gone away, or cancelled the sweep. "
    "What was played is saved: start the sweep again to continue."
)
_thread = threading.local()


@contextmanager
def connected(address: str, patience: float) -> Iterator[Any]:
    """Yield a dask client of the scheduler at this address."""
    require_extra("cluster", "A scheduler", distributed="dask")
    from distributed import Client

    connect: Any = Client
    try:
        client = connect(address, timeout=min(patience, 10), set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No dask scheduler answers at {address}: {error}. "
            "Give the address that `dask scheduler` printed."
        ) from error
    try:
        yield client
    finally:
        with suppress(OSError):
            client.close(timeout=2)


def on_cluster(
    take: Callable[[], Batch | None], setup: WorkerSetup, client: Any, patience: float
) -> Generator[Played | None]:
    """Yield the result of each batch as it ends, and None now and then while waiting."""
    running: dict[Any, Batch] = {}
    watch, threads = _watch(client, patience), 0
    try:
        while True:
            threads = 0  # If the scheduler is gone, no worker is waited for.
            threads = next(watch)
            # A short queue holds few copies of a large scenario, and drains fast after Ctrl-C.
            while len(running) < 64 + 4 * threads and (batch := take()):
                running[client.submit(_Task(setup, batch), key=f"koinesim-{uuid4().hex}")] = batch
            if not running:
                return
            ended = [future for future in running if future.done()]
            for future in ended:
                yield from _outcome(future, running.pop(future), patience)
            if not ended:
                time.sleep(POLL / 4)
                yield None
    finally:
        setup.running_file.unlink(missing_ok=True)
        deadline = time.monotonic() + (GRACE if threads else 0)
        while time.monotonic() < deadline and not all(future.done() for future in running):
            time.sleep(POLL)
        for future in running:
            future.release()


class _Task:
    """A batch as one opaque callable, since dask would rebuild arguments that are tuples."""

    def __init__(self, setup: WorkerSetup, batch: Batch) -> None:
        self.setup, self.batch = setup, batch

    def __call__(self) -> list[Played]:
        worker: Worker | None = getattr(_thread, "worker", None)
        if worker is None or worker.setup != self.setup:
            if worker:
                worker.close()
            worker = _thread.worker = Worker(self.setup)
        return worker.play(self.batch)


def _outcome(future: Any, batch: Batch, patience: float) -> list[Played]:
    try:
        return list(future.result(timeout=patience))
    except InputError:
        raise
    except Exception as error:
        if future.cancelled():
            raise InputError(LOST) from error
        return [batch.failed(f"dask could not finish it. {type(error).__name__}: {error}\n")]


def _watch(client: Any, patience: float) -> Iterator[int]:
    """Yield the workers' threads, or raise if there are none: dask itself would wait for ever."""
    empty_since = None
    while client.status == "running":
        asked = time.monotonic()
        try:
            threads = sum(client.nthreads(callback_timeout=patience).values())
        except OSError as error:
            raise InputError(LOST) from error
        if threads:
            empty_since = None
        elif empty_since is None:
            empty_since = asked
            logging.getLogger("koinesim").warning(
                "The dask scheduler has no workers. Waiting up to %g s for one.", patience
            )
        elif asked - empty_since > patience:
            raise InputError(
                f"The dask scheduler had no workers for {patience:g} s. Start some, or give "
                f"queued ones longer with {argument('patience')}, and start the sweep again."
            )
        again = time.monotonic() + 1
        while time.monotonic() < again:
            yield threads
    raise InputError(LOST)
