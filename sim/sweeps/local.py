"""Runs spread over the cores of this machine."""

import os
from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from queue import Empty, SimpleQueue

from sim.sweeps.batches import POLL, Batch, Played
from sim.sweeps.worker import Worker, WorkerSetup


def cores() -> int:
    """The cores that this process may use, which under SLURM are not all of the machine's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def on_processes(
    take: Callable[[], Batch | None], setup: WorkerSetup, count: int
) -> Generator[Played | None]:
    """Yield the result of each batch as it ends, and None now and then while waiting."""
    workers = [Worker(setup) for _ in range(count)]
    idle: SimpleQueue[Worker] = SimpleQueue()
    ended: SimpleQueue[Future[list[Played]]] = SimpleQueue()
    for worker in workers:
        idle.put(worker)

    def play(batch: Batch) -> list[Played]:
        worker = idle.get()
        try:
            return worker.play(batch)
        finally:
            idle.put(worker)

    threads = ThreadPoolExecutor(len(workers))
    try:
        left = 0
        while True:
            while left < 2 * count and (batch := take()):
                threads.submit(play, batch).add_done_callback(ended.put)
                left += 1
            if not left:
                return
            try:
                future = ended.get(timeout=POLL)
            except Empty:
                yield None
            else:
                left -= 1
                yield from future.result()
    finally:
        setup.running_file.unlink(missing_ok=True)
        try:
            threads.shutdown(cancel_futures=True)
            for worker in workers:
                worker.close()
        finally:
            # A second Ctrl-C does not wait for the checkpoints.
            for worker in workers:
                worker.kill()
