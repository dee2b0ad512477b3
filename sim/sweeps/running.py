"""A sweep from start to end: plan it, refuse what is wrong, play what is missing, report."""

import signal
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from numbers import Integral
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl

from sim.analysis import Results
from sim.core.answers import remembering
from sim.errors import InputError, argument
from sim.folder import read_json, remove_page
from sim.progress import ProgressBar, SweepProgress
from sim.runs.signals import Interrupted, handling
from sim.runs.starting import check
from sim.scenario import Scenario
from sim.sweeps.burn_in import BurnIn
from sim.sweeps.cluster import connected, on_cluster
from sim.sweeps.light import LightSweep
from sim.sweeps.plan import MAX_RUNS, Plan, choose_seeds, combinations, warn_of_default_sizes
from sim.sweeps.sweep_folder import (
    SweepRuns,
    WholeSweep,
    locked_sweep,
    read_listing,
    with_former_defaults,
)
from sim.sweeps.worker import WorkerSetup, cores, on_processes


class SweepFailed(RuntimeError):
    """Some runs failed: `failed` of `total`. `results` has the others.

    `failures` has the tracebacks by folder. In a light sweep it has the first 100, by run name.
    """

    def __init__(self, state: SweepProgress, failures: dict[Path, str], errors: str) -> None:
        self.folder, self.failures = state.folder, failures
        self.failed, self.total = state.failed, state.total
        first = min(failures)
        super().__init__(
            f"{self.failed:,} of {self.total:,} runs failed. Their tracebacks are in "
            f"{errors}, and starting the sweep again retries them.\n\n"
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
    design: pl.DataFrame | str | Path | None = None,
    keep: Literal["all", "curves", "summary"] = "all",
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
        design: A frame with a dotted key for each column and a condition for each row, as from
            `sample_settings`, or a file of one. It is crossed with `vary` and `conditions`. Equal
            rows count once.
        keep: What is stored of a run: `"all"` of its folder, only its `"summary"`, or that and its
            `"curves"`. The last two are much faster for short runs, and `replay` gives the rest.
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
    _check_keep(keep, folder)
    plan = _plan(scenario, seeds, vary or {}, conditions or {}, design, keep, parent)
    plan = with_former_defaults(plan, folder)
    with ExitStack() as stack:
        answers = stack.enter_context(remembering(parent, out=folder))
        notices = _check_settings(plan)
        if scheduler is not None:
            client = stack.enter_context(connected(scheduler, patience))
        running_file = stack.enter_context(locked_sweep(folder))
        kind = WholeSweep if keep == "all" else LightSweep
        runs = kind(folder, plan, notices, mix_versions, here=jobs == 1)
        answers.share(folder)
        refresh = stack.enter_context(_reporting(runs, report))

        def waiting() -> None:
            runs.save()
            refresh()

        setup = WorkerSetup(running_file, Path.cwd(), _own_imports())
        if client is not None:
            ending = on_cluster(runs.take, setup, client, patience)
        elif jobs == 1:
            ending = (batch.play(waiting) for batch in iter(runs.take, None))
        else:
            ending = on_processes(runs.take, setup, jobs or cores())
        tell = progress or stack.enter_context(ProgressBar()).of_sweep
        tell(runs.state)
        with _stoppable(folder), closing(ending), ExitStack() as saving:
            saving.callback(runs.save, last=True)
            for played in ending if runs.state.skipped < plan.total else ():
                if played:
                    runs.note(played)
                tell(runs.state)
                waiting()
    if runs.state.failed:
        errors = folder / "runs/*.error.txt" if keep == "all" else "the column `error` of table()"
        raise SweepFailed(runs.state, runs.failures, str(errors))
    return Results(folder)


def _check_keep(keep: str, folder: Path) -> None:
    if not isinstance(keep, str) or keep not in MAX_RUNS:
        raise InputError(f'keep must be "all", "curves" or "summary", not {keep!r}.')
    if (before := read_listing(folder).keep) not in (None, keep):
        raise InputError(
            f'{folder} was played with keep="{before}", and cannot change to "{keep}". Give '
            f"{argument('keep', before)} to go on, or use a new folder."
        )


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
    design: object,
    keep: str,
    parent: Path | None,
) -> Plan:
    burn_in = parent and BurnIn(parent)
    if burn_in and (seeds is None or (isinstance(seeds, int) and 0 < seeds <= len(burn_in.seeds))):
        seeds = burn_in.seeds[:seeds]
    chosen = choose_seeds(10 if seeds is None else seeds, scenario.seed, keep)
    if keep != "all" and max(chosen[-1:] if isinstance(chosen, range) else chosen) >= 2**63 - 1:
        raise InputError(f"With keep={keep!r}, seeds must be below 2**63 - 1.")
    crossed = combinations(scenario, vary, conditions, design, len(chosen), keep)
    warn_of_default_sizes(combination.scenario for combination in crossed)
    crossed = burn_in.forks(crossed, chosen) if burn_in else crossed
    return Plan(crossed, chosen, parent, keep, is_design=design is not None)


def _check_settings(plan: Plan) -> list[str]:
    """Build one run of each sampled condition, and return what they have to say, each notice once.

    Of forks, those are built whose parents got furthest in games and in time: an event or a length
    that comes too early for any parent does so for one of them.
    """
    furthest = {}
    for condition, parents in plan.parents.items():
        ends = [read_json(parent / "summary.json") for parent in parents.values()]
        places = (int(np.argmax([end[unit] for end in ends])) for unit in ("games", "time"))
        furthest[condition] = [plan.seeds[place] for place in dict.fromkeys(places)]
    notices: dict[str, None] = {}
    for combination in plan.sample:
        for seed in furthest.get(combination.continued, plan.seeds[:1]):
            parent = combination.parents.get(seed)
            try:
                notices |= dict.fromkeys(check(combination.seeded(seed), parent=parent))
            except InputError as error:
                raise InputError(f"In condition {combination.label!r}: {error}") from error
    return list(notices)


def _own_imports() -> tuple[str, ...]:
    """Where the user's modules are. A worker on a cluster has its own installed libraries."""
    paths = (Path(entry).absolute() for entry in sys.path)
    return tuple(
        str(path)
        for path in paths
        if not any(path.is_relative_to(Path(root, "lib")) for root in (sys.prefix, sys.base_prefix))
    )


@contextmanager
def _reporting(runs: SweepRuns, report: bool) -> Iterator[Callable[[], None]]:
    """Yield a function that keeps the sweep's page fresh, and write the final page afterwards."""
    folder, playing = runs.folder, runs.state.skipped < runs.state.total
    if playing and report:
        from sim.analysis.report.live_page import LiveSweepReport

        with LiveSweepReport(folder, lambda: runs.state) as page:
            yield page.update
            page.conclude()
            Results(folder).report()
        return
    if playing:
        remove_page(folder)
    yield lambda: None
    if report:
        Results(folder).report()


@contextmanager
def _stoppable(folder: Path) -> Iterator[None]:
    """Treat SIGHUP, and SIGTERM with which a batch system ends a job, as Ctrl-C."""
    try:
        with handling(signal.default_int_handler):
            yield
    except KeyboardInterrupt:
        raise Interrupted(folder) from None
