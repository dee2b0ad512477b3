"""Processes that play one run after another, and spreading a sweep over this machine's cores.

A worker is a plain subprocess, as no process pool keeps what docs/reference/sweeps.md promises:

- `concurrent.futures` runs the user's script again in each worker, and loads polars and BLAS
  before their threads can be pinned.
- loky does neither. But like every `multiprocessing` child, its workers cannot be started from a
  dask worker, which is a daemon. They also outlive a sweep that is killed.
"""

import json
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import NamedTuple

from sim.core.answers import remembering
from sim.errors import InputError
from sim.sweeps.batches import GRACE, POLL, Batch, Played

ATTEMPTS = 3
"""How often a run is started when its process keeps dying."""
THREAD_POOLS = ("POLARS_MAX", "NUMBA_NUM", "OMP_NUM", "OPENBLAS_NUM", "MKL_NUM", "VECLIB_MAXIMUM")
ROOT = Path(__file__).parents[2]
BOOTSTRAP = f"""
import json, sys
root, imports = sys.argv[2], json.loads(sys.argv[3])
sys.path = [root] * (root not in sys.path) + sys.path + imports
import learning, scenarios, topology, {__name__} as worker
sys.path = list(dict.fromkeys(imports + sys.path))
worker.serve()
"""
"""The user's folders come first only once koinesim is imported: they may hold a `topology.py`."""


class WorkerSetup(NamedTuple):
    """What every worker of one sweep is told."""

    running_file: Path
    """A file that exists while the sweep runs. Workers that cannot see it stop."""
    directory: Path
    imports: tuple[str, ...]


class Worker:
    """Starts a worker process when first needed, again if it dies, and hands it batches."""

    def __init__(self, setup: WorkerSetup) -> None:
        self.setup = setup
        self.process: subprocess.Popen[bytes] | None = None

    def play(self, batch: Batch) -> list[Played]:
        """Play a batch, and return its result, or that of each run if it kills the process."""
        for _ in range(ATTEMPTS):
            if not self.setup.running_file.exists():
                raise InputError(
                    f"A worker cannot see the sweep in {self.setup.running_file.parent}. Every "
                    "worker needs that folder at the same path, on a shared file system."
                )
            process = self.process = self.process or self._start()
            assert process.stdin
            assert process.stdout
            try:
                pickle.dump(batch, process.stdin)
                process.stdin.flush()
                return [pickle.load(process.stdout)]
            except (EOFError, OSError, pickle.UnpicklingError):
                self.close()
            singles = [own._replace(seeds=[seed]) for own in batch.shares for seed in own.seeds]
            if len(singles) > 1:  # Only the run that kills its process is to fail.
                return [done for single in singles for done in self.play(Batch([single]))]
        reason = f"Its process died {ATTEMPTS} times, the last with status {process.returncode}."
        return [batch.failed(f"{reason} If memory ran out (status -9), use fewer jobs.\n")]

    def close(self) -> None:
        """End the process and wait for it."""
        if process := self.process:
            process.communicate()
            self.process = None

    def _start(self) -> subprocess.Popen[bytes]:
        pinned = {f"{pool}_THREADS": "1" for pool in THREAD_POOLS}
        imports = json.dumps([*self.setup.imports, *map(str, filter(None, sys.path))])
        return subprocess.Popen(
            [sys.executable, "-P", "-c", BOOTSTRAP, self.setup.running_file, ROOT, imports],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=self.setup.directory if self.setup.directory.is_dir() else None,
            env=os.environ | pinned,
            # Ctrl-C goes to the sweep alone, which then stops each worker once.
            start_new_session=os.name == "posix",
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )


def serve() -> None:
    """In the worker: answer each batch on standard input, until the sweep ends or is killed."""
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # What a user's code prints or reads must not touch the pipes.
    os.dup2(2, 1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    batches: SimpleQueue[Batch | None] = SimpleQueue()
    abandoned = threading.Event()

    def listen() -> None:
        with suppress(EOFError, OSError, pickle.UnpicklingError):
            while True:
                batches.put(pickle.load(requests))
        abandoned.set()

    def watch() -> None:
        while Path(sys.argv[1]).exists() and not abandoned.wait(POLL):
            pass
        signal.raise_signal(signal.SIGINT)
        # A signal that is raised here does not wake the main thread if it is waiting for a batch.
        batches.put(None)
        time.sleep(GRACE)
        os._exit(1)

    try:
        for duty in (listen, watch):
            threading.Thread(target=duty, daemon=True).start()
        while batch := batches.get():
            with remembering() as remembered:
                remembered.share(Path(sys.argv[1]).parent)
                pickle.dump(batch.play(lambda: None), answers)
            answers.flush()
            sys.stdout.flush()
    finally:
        # Only an interrupt or a broken pipe ends the loop, and by then all is saved.
        os._exit(0)


def cores() -> int:
    """The cores that this process may use, which under SLURM are not all of the machine's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def on_processes(
    take: Callable[[], Batch | None], setup: WorkerSetup, count: int
) -> Generator[Played | None]:
    """Yield the result of each batch as it ends, and None now and then while waiting."""
    workers = [Worker(setup) for _ in range(count)]
    idle = deque(workers)

    def play(batch: Batch) -> list[Played]:
        worker = idle.popleft()
        try:
            return worker.play(batch)
        finally:
            idle.append(worker)

    threads = ThreadPoolExecutor(len(workers))
    try:
        running: set[Future[list[Played]]] = set()
        while True:
            while len(running) < 2 * count and (batch := take()):
                running.add(threads.submit(play, batch))
            if not running:
                return
            ended, running = wait(running, POLL, FIRST_COMPLETED)
            for future in ended:
                yield from future.result()
            if not ended:
                yield None
    finally:
        setup.running_file.unlink(missing_ok=True)
        try:
            threads.shutdown(cancel_futures=True)
            for worker in workers:
                worker.close()
        finally:
            # A second Ctrl-C does not wait for the checkpoints.
            for process in filter(None, (worker.process for worker in workers)):
                process.kill()
