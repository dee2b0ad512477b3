"""A sweep from start to end: plan it, refuse what is wrong, play what is missing, report."""

import signal
import sys
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from sim.analysis import Results
from sim.errors import InputError
from sim.folder import read_json, replacing
from sim.runs.progress_bar import ProgressBar, watcher
from sim.runs.signals import Interrupted, stopping_signals
from sim.runs.starting import check
from sim.scenario import Scenario
from sim.sweeps.burn_in import BurnIn
from sim.sweeps.cluster import connected, on_cluster
from sim.sweeps.jobs import JobResult, pack, play
from sim.sweeps.kinds import warn_of_default_sizes
from sim.sweeps.local import cores, on_processes
from sim.sweeps.plan import PlannedRun, choose_seeds, combinations
from sim.sweeps.sweep_folder import (
    check_opened,
    check_versions,
    error_file,
    list_runs,
    locked_sweep,
    read_listing,
    under_earlier_names,
    unfinished,
)
from sim.sweeps.worker import WorkerSetup


@dataclass(frozen=True)
class SweepProgress:
    """How far a sweep is, in runs. `finished` includes those `skipped` as finished before."""

    folder: Path
    total: int
    skipped: int
    finished: int
    failed: int
    notices: tuple[str, ...]


class SweepFailed(RuntimeError):
    """Some runs failed. `failures` has their tracebacks by folder, and `results` the other runs."""

    def __init__(self, folder: Path, failures: dict[Path, str], total: int) -> None:
        self.folder, self.failures, self.total = folder, failures, total
        first = min(failures)
        super().__init__(
            f"{len(failures):,} of {total:,} runs failed. Their tracebacks are in "
            f"{folder / 'runs' / '*.error.txt'}, and starting the sweep again retries them.\n\n"
            f"{first.name}:\n{failures[first].rstrip()}"
        )

    @property
    def results(self) -> Results:
        return Results(self.folder)


def sweep(
    scenario: Scenario,
    out: str | Path,
    *,
    seeds: int | Iterable[int] | None = None,
    vary: Mapping[str, Iterable[Any]] | None = None,
    conditions: Mapping[str, Mapping[str, Any]] | None = None,
    start_from: str | Path | Results | None = None,
    jobs: int | None = None,
    client: Any = None,
    scheduler: str | None = None,
    patience: float = 120,
    mix_versions: bool = False,
    report: bool = True,
    progress: Callable[[SweepProgress], None] | None = None,
) -> Results:
    """Play every condition with every combination of the varied values and every seed.

    Calling it again finishes what is missing, and keeps the runs that are finished.

    Args:
        scenario: The settings that all runs start from.
        out: The sweep's folder.
        seeds: How many seeds, from the scenario's own upwards, or a list of them. By default 10,
            or all those of `start_from`.
        vary: The values to try for each dotted key. Several keys are crossed.
        conditions: Named sets of changes by dotted key, such as `{"lossy": {"channel.loss": 0.1}}`.
        start_from: An earlier sweep. Each run forks the run with its seed there.
        jobs: How many processes play. By default one for each core. With 1, this process does.
        client: A dask `Client` to play on, in place of `jobs`.
        scheduler: The address of a dask scheduler to play on, in place of `jobs`.
        patience: The seconds for which the scheduler may be silent or without workers.
        mix_versions: Whether to go on although different versions of koinesim would then have
            played the sweep's runs.
        report: Whether to write `report.html` too.
        progress: A function that is given a `SweepProgress` now and then. Without one, a terminal
            or a notebook shows a progress bar.

    Raises:
        SweepFailed: Some runs failed. The others were played to their end.

    Example:
        sweep(scenario, "runs/size", seeds=10, vary={"topology.agents": [20, 40, 80]})
    """
    _check_place(jobs, client, scheduler, patience)
    folder = Path(out).expanduser().absolute()
    source = start_from.folder if isinstance(start_from, Results) else start_from
    parent = None if source is None else Path(source).expanduser().absolute()
    if parent and parent.resolve() == folder.resolve():
        raise InputError(f"A sweep cannot start from itself. Give it another folder than {out}.")
    runs = _plan(scenario, seeds, vary or {}, conditions or {}, parent)
    before = read_listing(folder)
    runs = under_earlier_names(runs, folder, before)
    notices = _check_settings(runs)
    failures: dict[Path, str] = {}
    with ExitStack() as stack:
        if scheduler is not None:
            client = stack.enter_context(connected(scheduler, patience))
        running_file = stack.enter_context(locked_sweep(folder))
        pending, stretches = unfinished(folder, runs)
        versions, differences = check_versions(folder, stretches, before, mix_versions)
        # Only a run in this process calls `refresh`. While others play, the loop below does.
        ending = _play(pending, running_file, jobs, client, patience, lambda: refresh())
        notices += differences + list_runs(folder, runs, parent, versions)
        skipped = len(runs) - len(pending)
        state = SweepProgress(folder, len(runs), skipped, skipped, 0, tuple(notices))
        refresh = stack.enter_context(_reporting(folder, report, bool(pending)))
        with watcher(progress, ProgressBar.of_sweep) as tell:
            tell(state)
            with _stoppable(folder), closing(ending):
                for done in ending:
                    if done:
                        state = _note(done, state, failures)
                    tell(state)
                    refresh()
        check_opened(folder, pending)
    if failures:
        raise SweepFailed(folder, failures, len(runs))
    return Results(folder)


def _check_place(jobs: int | None, client: Any, scheduler: str | None, patience: float) -> None:
    if sum(place is not None for place in (jobs, client, scheduler)) > 1:
        raise InputError("Give one of jobs, client and scheduler: a cluster has its own workers.")
    if jobs is not None and not (isinstance(jobs, Integral) and jobs >= 1):
        raise InputError(f"jobs must be 1 or more, not {jobs}. Leave it out to use every core.")
    if scheduler is not None and not scheduler.strip():
        raise InputError("scheduler is empty. Give the address that `dask scheduler` printed.")
    if not 0 < patience <= 1e7:
        raise InputError(f"patience must be above 0 and up to 10,000,000 seconds, not {patience}.")


def _plan(
    scenario: Scenario,
    seeds: int | Iterable[int] | None,
    vary: Mapping[str, Iterable[Any]],
    conditions: Mapping[str, Mapping[str, Any]],
    parent: Path | None,
) -> list[PlannedRun]:
    burn_in = parent and BurnIn(parent)
    if burn_in and (seeds is None or (isinstance(seeds, int) and 0 < seeds <= len(burn_in.seeds))):
        seeds = burn_in.seeds[:seeds]
    chosen = choose_seeds(10 if seeds is None else seeds, scenario.seed)
    crossed = combinations(scenario, vary, conditions, len(chosen))
    warn_of_default_sizes(combination.scenario for combination in crossed)
    if burn_in:
        return [run for combination in crossed for run in burn_in.forks(combination, chosen)]
    return [PlannedRun(combination, seed) for combination in crossed for seed in chosen]


def _check_settings(runs: Sequence[PlannedRun]) -> list[str]:
    """Build one run of each condition, and return what they have to say, each notice once.

    Of forks, those are built whose parents got furthest in games and in time: an event or a length
    that comes too early for any parent does so for one of them.
    """
    by_combination = defaultdict(list)
    for run in runs:
        by_combination[run.combination.stem].append(run)
    summaries = {p: read_json(p / "summary.json") for p in {run.parent for run in runs} if p}
    notices: dict[str, None] = {}
    for seeds in by_combination.values():
        chosen = {seeds[0].seed: seeds[0]}
        if summaries:
            ends = [summaries[run.parent] for run in seeds if run.parent]
            furthest = (np.argmax([end[unit] for end in ends]) for unit in ("games", "time"))
            chosen = {seeds[place].seed: seeds[place] for place in furthest}
        for run in chosen.values():
            try:
                notices |= dict.fromkeys(check(run.scenario(), parent=run.parent))
            except InputError as error:
                raise InputError(f"In condition {run.combination.label!r}: {error}") from error
    return list(notices)


def _own_imports() -> tuple[str, ...]:
    """Where the user's modules are. A worker on a cluster has its own installed libraries."""
    paths = (Path(entry).absolute() for entry in sys.path)
    return tuple(
        str(path)
        for path in paths
        if not any(path.is_relative_to(Path(root, "lib")) for root in (sys.prefix, sys.base_prefix))
    )


def _play(
    runs: Sequence[PlannedRun],
    running_file: Path,
    jobs: int | None,
    client: Any,
    patience: float,
    waiting: Callable[[], None],
) -> Generator[JobResult | None]:
    folder, setup = running_file.parent, WorkerSetup(running_file, Path.cwd(), _own_imports())
    if client is not None:
        return on_cluster(pack(runs, folder), setup, client, patience)
    if jobs == 1 or not runs:
        return (play(run.scenario, folder / run.path, run.parent, waiting) for run in runs)
    return on_processes(pack(runs, folder), setup, jobs or cores())


@contextmanager
def _reporting(folder: Path, report: bool, playing: bool) -> Iterator[Callable[[], None]]:
    """Yield a function that keeps the sweep's page fresh, and write the final page afterwards."""
    with ExitStack() as stack:
        if playing and report:
            from sim.analysis.report.live_page import LiveSweepReport

            yield stack.enter_context(LiveSweepReport(folder)).update
        else:
            if playing:
                (folder / "report.html").unlink(missing_ok=True)
            yield lambda: None
        if report:
            Results(folder).report()


def _note(done: JobResult, state: SweepProgress, failures: dict[Path, str]) -> SweepProgress:
    record = error_file(done.folder)
    if done.failure is None:
        record.unlink(missing_ok=True)
        return replace(state, finished=state.finished + 1)
    failures[done.folder] = done.failure
    with replacing(record) as draft:
        draft.write_text(done.failure, encoding="utf-8", errors="backslashreplace")
    return replace(state, failed=state.failed + 1)


@contextmanager
def _stoppable(folder: Path) -> Iterator[None]:
    """Treat SIGHUP, and SIGTERM with which a batch system ends a job, as Ctrl-C."""
    with ExitStack() as stack:
        for number in set(stopping_signals()) - {signal.SIGINT}:
            stack.callback(signal.signal, number, signal.signal(number, signal.default_int_handler))
        try:
            yield
        except KeyboardInterrupt:
            raise Interrupted(folder) from None
