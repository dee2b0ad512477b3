"""Runs spread over the cores of this machine."""

import os
from collections.abc import Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from queue import Empty, SimpleQueue

from sim.sweeps.jobs import POLL, Job, JobResult
from sim.sweeps.worker import Worker, WorkerSetup


def cores() -> int:
    """The cores that this process may use, which under SLURM are not all of the machine's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def on_processes(
    jobs: Sequence[Job], setup: WorkerSetup, count: int
) -> Generator[JobResult | None]:
    """Yield each run as it ends, and None now and then while waiting."""
    workers = [Worker(setup) for _ in range(min(count, len(jobs)))]
    idle: SimpleQueue[Worker] = SimpleQueue()
    ended: SimpleQueue[Future[JobResult]] = SimpleQueue()
    for worker in workers:
        idle.put(worker)

    def play(job: Job) -> JobResult:
        worker = idle.get()
        try:
            return worker.play(job)
        finally:
            idle.put(worker)

    threads = ThreadPoolExecutor(len(workers))
    try:
        for job in jobs:
            threads.submit(play, job).add_done_callback(ended.put)
        left = len(jobs)
        while left:
            try:
                future = ended.get(timeout=POLL)
            except Empty:
                yield None
            else:
                left -= 1
                yield future.result()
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
