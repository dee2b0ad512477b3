"""Taking a folder for one sweep, and listing its runs there."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from uuid import uuid4

from pydantic import BaseModel, ValidationError

from sim.core.survey import code_in
from sim.errors import InputError
from sim.folder import FORMAT, inside, read_json, refuse_links, replacing, write_json
from sim.runs.manifest import LENGTH, is_unused, locked, read_manifest
from sim.runs.playing import building
from sim.runs.stored_origin import draws_another_graph
from sim.runs.stored_run import StoredRun
from sim.runs.versions import differing, installed, listed
from sim.scenario import Scenario
from sim.sweeps.jobs import Job, JobResult, supplier
from sim.sweeps.plan import Plan, PlannedRun, label


class ListedRun(BaseModel):
    """A run's place in `sweep.json`."""

    folder: Any
    condition: str
    seed: int
    settings: dict[str, Any]


class Listing(BaseModel):
    """What `sweep.json` says."""

    versions: list[str] | None = None
    keep: str | None = "all"
    runs: list[ListedRun] = []


def read_listing(out: Path) -> Listing:
    """The runs that a folder lists so far. A folder that holds anything but a sweep is refused."""
    path = out / "sweep.json"
    if not (path.is_file() or is_unused(out)):
        raise InputError(f"{out} holds other files than a sweep's. Choose a new folder.")
    refuse_links(out)
    try:
        return Listing.model_validate(read_json(path) if path.is_file() else {"keep": None})
    except ValidationError as error:
        raise InputError(f"{path} is damaged, or was not written by koinesim.") from error


@contextmanager
def locked_sweep(out: Path) -> Iterator[Path]:
    """Lock the folder, and yield the file whose presence tells this sweep's workers to go on."""
    running_file = out / f".running-{uuid4().hex}"
    with locked(out, "sweep"), ExitStack() as stack:
        try:
            # A killed sweep leaves that file, and on a cluster its runs go on until it is gone.
            for old in out.glob(".running-*"):
                old.unlink()
            running_file.touch()
        except OSError as error:
            raise InputError(f"Cannot write in {out}: {error.strerror}.") from error
        stack.callback(running_file.unlink, missing_ok=True)
        yield running_file


class WholeSweep:
    """The runs of a sweep that keeps a folder for each."""

    def __init__(self, folder: Path, plan: Plan) -> None:
        self.folder, self.plan = folder, plan
        self.errors = str(folder / "runs" / "*.error.txt")
        self.left = 0
        self.failures: dict[Path, str] = {}

    def begin(self, mix_versions: bool, here: bool) -> list[str]:
        """Refuse runs that do not fit the plan, write the plan, and return notices."""
        folder, plan, before = self.folder, self.plan, read_listing(self.folder)
        runs = [plan.run(each, seed) for each in plan.combinations for seed in plan.seeds]
        runs = under_earlier_names(runs, folder, before)
        self._pending, stretches = unfinished(folder, runs)
        versions, notices = check_versions(folder, stretches, before, mix_versions)
        needed = {run.combination.stem: run.combination for run in self._pending}
        scenarios = {stem: supplier(combination, here) for stem, combination in needed.items()}
        self.left = len(self._pending)
        self._jobs = (
            Job(scenarios[run.combination.stem], run.seed, folder / run.path, run.parent)
            for run in self._pending
        )
        return notices + list_runs(folder, runs, plan.burn_in, versions)

    def take(self) -> Job | None:
        """The next run to play."""
        return next(self._jobs, None)

    def note(self, done: JobResult) -> tuple[int, int]:
        """Record how a run ended, and return how many finished and how many failed."""
        record = error_file(done.folder)
        if done.failure is None:
            record.unlink(missing_ok=True)
            return 1, 0
        self.failures[done.folder] = done.failure
        with replacing(record) as draft:
            draft.write_text(done.failure, encoding="utf-8", errors="backslashreplace")
        return 0, 1

    def save(self, last: bool = False) -> None:
        """Each run saves itself."""

    def finish(self) -> None:
        """Refuse runs that cannot be pooled."""
        check_opened(self.folder, self._pending)


def under_earlier_names(runs: Sequence[PlannedRun], out: Path, before: Listing) -> list[PlannedRun]:
    """Give runs the folders that they had before their project moved or koinesim was upgraded.

    A folder is named after its varied values, and a path or a checksum among them then changes.
    """
    planned = {run.combination.stem: run.combination for run in runs}
    earlier: dict[str, dict[str, Path]] = defaultdict(dict)
    for entry in before.runs:
        folder = inside(out, entry.folder)
        stem = folder.name.removesuffix(f"-seed-{entry.seed}")
        if stem not in planned and (folder / "scenario.json").is_file():
            earlier[_pattern(entry.condition, entry.settings)][stem] = folder
    begun = {run.combination.stem for run in runs if (out / run.path).exists()}
    for name, combination in planned.items():
        others = earlier[_pattern(combination.condition, combination.settings)]
        fitting = (s for s, folder in others.items() if _holds(folder, combination.scenario))
        if name not in begun and (found := next(fitting, None)):
            planned[name] = replace(combination, stem=found)
            del others[found]
    return [replace(run, combination=planned[run.combination.stem]) for run in runs]


def _pattern(condition: str, settings: dict[str, Any]) -> str:
    """A combination's name, without the values that hold a path or a checksum."""
    steady = {k: v for k, v in settings.items() if not re.search(r"[/\\#]", str(v))}
    return repr([label(condition, dict(sorted(steady.items()))), sorted(settings)])


def _holds(folder: Path, scenario: Scenario) -> bool:
    with suppress(InputError):
        return bool(StoredRun.open(folder, scenario, (*LENGTH, "seed")))
    return False


def error_file(run: Path) -> Path:
    """Where the traceback goes if the run in this folder fails."""
    return run.with_name(f"{run.name}.error.txt")


def unfinished(
    out: Path, runs: Sequence[PlannedRun]
) -> tuple[list[PlannedRun], list[dict[str, Any]]]:
    """Refuse runs in the folder that do not fit the plan.

    Returns the runs that are left to play, and the `played_by` of all that the sweep would pool.
    """
    pending, stale, compared = [], [], set()
    stretches: list[dict[str, Any]] = []
    for run in runs:
        if run.parent is None and not (out / run.path).exists():
            pending.append(run)
            continue
        try:
            own = StoredRun.find(out / run.path, run.scenario(), run.parent)
        except InputError as error:
            stale.append(f"{run.combination.label!r} with seed {run.seed}: {error}")
            continue
        stretches += own.manifest["played_by"] if own else []
        if own and own.finished:
            # It may have failed once, and been resumed by hand since.
            error_file(own.folder).unlink(missing_ok=True)
        else:
            pending.append(run)
        ended = (out / run.path / "summary.json").is_file()
        if own and ended and not stale and run.combination.stem not in compared:
            compared.add(run.combination.stem)
            _check_graph(run, own)
    if stale:
        raise InputError(
            f"{len(stale):,} of the {len(runs):,} runs in {out} do not fit this sweep, so "
            f"nothing was played. The first is {stale[0]}"
        )
    for parent in sorted({run.parent for run in pending if run.parent}):
        stretches += read_manifest(parent)["played_by"]
    stretches += [installed()] if pending else []
    # Seed by seed, so that a sweep stopped halfway already has pairs to compare.
    return sorted(pending, key=lambda run: run.seed), stretches


def _check_graph(run: PlannedRun, own: StoredRun) -> None:
    """Refuse to pool runs whose graphs come from other data."""
    with building(own.scenario):
        if draws_another_graph(own.folder, own.manifest, own.scenario.topology):
            raise InputError(
                f"In condition {run.combination.label!r}, your topology now builds another graph "
                f"for seed {run.seed} than {own.folder} has, so nothing was played. Put back the "
                "data that it reads, or use a new folder."
            )


def check_versions(
    out: Path, stretches: list[dict[str, Any]], before: Listing, mix: bool
) -> tuple[list[str], list[str]]:
    """Refuse to pool runs of several versions of koinesim, unless that is or was asked for.

    Returns those versions, and a notice if the runs differ in the versions of any package.
    """
    versions = sorted({str(stretch.get("koinesim")) for stretch in stretches})
    if len(versions) > 1 and not mix and not set(versions) <= set(before.versions or ()):
        raise InputError(
            f"The runs of {out} would come from koinesim {' and '.join(versions)}, whose results "
            "can differ, so nothing was played. Use a new folder, or pool them all the same with "
            "mix_versions=True (--mix-versions)."
        )
    changed = differing(stretches)
    return versions, [f"The runs come from several versions: {listed(changed)}."] * bool(changed)


def check_opened(out: Path, runs: Sequence[PlannedRun]) -> None:
    """Refuse the results of runs whose code read one file before and after an edit."""
    scenarios = {run.combination.stem: run.combination.scenario for run in runs}
    if not any(code_in(scenarios)):
        return
    seen: dict[str, str] = {}
    for path in filter(Path.is_file, (out / run.path / "scenario.json" for run in runs)):
        for name, known in read_json(path).get("opened", {}).items():
            if seen.setdefault(name, known) != known:
                raise edited_meanwhile(name, out)


def edited_meanwhile(name: str, out: Path) -> InputError:
    """The error for a file of which the runs read two versions."""
    return InputError(
        f"The file {name}, which your code reads, changed while the sweep played, so "
        f"the runs in {out} cannot be pooled. Play it again in a new folder."
    )


def list_runs(
    out: Path, runs: Sequence[PlannedRun], parent: Path | None, versions: list[str]
) -> list[str]:
    """Write `sweep.json`, and return a notice about runs on the disk that it leaves out."""
    content = {
        "format": FORMAT,
        "parent": parent and str(parent),
        "versions": versions,
        "runs": [run.entry() for run in runs],
    }
    write_json(out / "sweep.json", content)
    (out / "runs").mkdir(exist_ok=True)
    others = {path.name for path in (out / "runs").iterdir() if path.is_dir()}
    others -= {run.name for run in runs}
    if not others:
        return []
    return [
        f"{len(others):,} earlier runs in {out / 'runs'} are not part of this sweep. They are "
        "kept, and count in its results again once their seeds and values are asked for."
    ]
