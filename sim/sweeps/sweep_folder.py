"""A sweep's folder: taking it, checking the runs that it holds, and dealing out the others."""

import re
from abc import ABC, abstractmethod
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ValidationError

from learning import Neural
from sim.core.checksums import frame_checksum
from sim.core.survey import code_in
from sim.errors import InputError, argument
from sim.folder import FORMAT, error_file, inside, read_json, refuse_links, replacing, write_json
from sim.metrics.log import read
from sim.progress import SweepProgress
from sim.runs.folders import is_unused, locked
from sim.runs.manifest import LENGTH, differing, installed, read_manifest, refuse_imported
from sim.runs.migrations import former_defaults, with_defaults
from sim.runs.starting import building
from sim.runs.stored_origin import graph_tables
from sim.runs.stored_run import StoredRun
from sim.scenario import Scenario
from sim.state.worlds import Origin
from sim.sweeps.batches import Batch, Packed, Played, Share
from sim.sweeps.plan import Combination, Plan, label

SECONDS = 0.5
"""A batch's length: long beside the cost of sending it, and short, so that workers end together."""
MOST_UNTIMED = 32
"""The most runs in a batch of conditions that have not played, and may be much slower."""
Missing = dict[int, NDArray[Any]]
"""The seeds that are left to play, by point."""


class Entry(BaseModel):
    """A run's place in `sweep.json`."""

    folder: Any
    condition: str
    seed: int
    settings: dict[str, Any]
    length: dict[str, Any] = {}


class Listing(BaseModel):
    """What `sweep.json` says."""

    versions: list[str] | None = None
    keep: str | None = "all"
    runs: list[Entry] = []


def read_listing(out: Path) -> Listing:
    """The runs that a folder lists so far. A folder that holds anything but a sweep is refused."""
    path = out / "sweep.json"
    if not (path.is_file() or is_unused(out)):
        raise InputError(f"{out} holds other files than a sweep's. Choose a new folder.")
    refuse_links(out)
    refuse_imported(out)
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


class SweepRuns(ABC):
    """A sweep's runs, however they are stored: which are left to play, and what came of them.

    `points` has the conditions by their numbers.
    """

    def __init__(self, folder: Path, plan: Plan, notices: list[str], mix: bool, here: bool) -> None:
        """Refuse stored runs that do not fit the plan, write the plan, and ready the rest."""
        self.folder, self.plan, before = folder, plan, read_listing(folder)
        self.failures: dict[Path, str] = {}
        self.points: dict[int, Combination] = {}
        self._played_by: list[dict[str, Any]] = []
        """The versions that have played any of the runs to be pooled."""
        self._opened: dict[str, str] = {}
        """The checksums of the files that the user's code has read."""
        missing = {point: seeds for point, seeds in self._missing(before).items() if len(seeds)}
        for parents in plan.parents.values():
            self._played_by += [s for p in parents.values() for s in read_manifest(p)["played_by"]]
        self._played_by += [installed()] * bool(missing)
        versions = sorted({str(stretch.get("koinesim")) for stretch in self._played_by})
        if len(versions) > 1 and not mix and not set(versions) <= set(before.versions or ()):
            raise InputError(
                f"The runs of {folder} would come from koinesim {' and '.join(versions)}, whose "
                "results can differ, so nothing was played. Use a new folder, or pool them all the "
                f"same with {argument('mix_versions', True)}."
            )
        if changed := differing(self._played_by):
            notices.append(f"The runs come from several versions: {changed}.")
        supplier: Any = _unpacked if here else Packed
        self._waiting = deque((p, supplier(self.points[p]), seeds) for p, seeds in missing.items())
        self._seconds: dict[int, float] = {}
        self._guess = SECONDS
        """The seconds that a run is thought to take if its condition has not played."""
        skipped = plan.total - sum(map(len, missing.values()))
        head = {"format": FORMAT, "parent": plan.burn_in and str(plan.burn_in)}
        if others := self._write_plan(head | {"versions": versions}, missing):
            notices.append(
                f"{others:,} earlier runs in {folder} are not part of this sweep. They are kept, "
                "and count again once their seeds and settings are asked for."
            )
        self.state = SweepProgress(folder, plan.total, skipped, skipped, 0, tuple(notices))

    def take(self) -> Batch | None:
        """The next batch. Conditions take turns, so that a sweep stopped halfway has pairs."""
        shares, room = list[Share](), SECONDS
        for _ in range(len(self._waiting)):
            point, scenario, left = self._waiting[0]
            each = SECONDS if self.plan.keep == "all" else self._seconds.get(point, self._guess)
            if shares and each > room:
                break
            self._waiting.popleft()
            seeds, parents = left[: max(int(room / each), 1)].tolist(), self.points[point].parents
            if len(seeds) < len(left):
                self._waiting.append((point, scenario, left[len(seeds) :]))
            forked = {seed: parents[seed] for seed in seeds if parents}
            first = self._run(point, seeds[0])
            shares.append(Share(point, scenario, seeds, forked, first, self.plan.keep))
            room -= each * len(seeds)
        return Batch(shares) if shares else None

    def note(self, played: Played) -> None:
        """Take in a batch that has ended, unless its code read a file before and after an edit."""
        for name, content in played.opened:
            if self._opened.setdefault(name, content) != content:
                raise InputError(
                    f"The file {name}, which your code reads, changed while the sweep played, so "
                    f"the runs in {self.folder} cannot be pooled. Play it again in a new folder."
                )
        for point, seconds in played.seconds.items():
            self._seconds[point] = max(seconds, 1e-6)
            self._guess = max(seconds, SECONDS / MOST_UNTIMED)
        self._store(played)
        state, failed = self.state, played.rows["error"].count()
        finished = state.finished + played.rows.height - failed
        self.state = replace(state, finished=finished, failed=state.failed + failed)

    def save(self, last: bool = False) -> None:  # noqa: B027
        """Write what has come in, if it is time. Whole runs save themselves."""

    def _run(self, point: int, seed: int) -> Path:
        return self.folder / "runs" / self.points[point].name(seed)

    @abstractmethod
    def _missing(self, before: Listing) -> Missing:
        """Number the conditions, check the stored runs, and return the others."""

    @abstractmethod
    def _write_plan(self, head: dict[str, Any], missing: Missing) -> int:
        """Write `sweep.json`, and return how many stored runs it leaves out."""

    @abstractmethod
    def _store(self, played: Played) -> None:
        """Record how a batch's runs ended."""


def _unpacked(combination: Combination) -> Callable[[], Scenario]:
    return lambda: combination.scenario


class WholeSweep(SweepRuns):
    """The runs of a sweep that keeps a folder for each."""

    def _missing(self, before: Listing) -> Missing:
        self.points = dict(enumerate(under_earlier_names(self.plan, self.folder, before)))
        missing, stale, compared = defaultdict(list), [], set()
        for (point, combination), seed in product(self.points.items(), self.plan.seeds):
            folder, own = self._run(point, seed), None
            if (parent := combination.parents.get(seed)) or folder.exists():
                try:
                    own = StoredRun.find(folder, combination.seeded(seed), parent)
                except InputError as error:
                    stale.append(f"{combination.label!r} with seed {seed}: {error}")
            self._played_by += own.manifest["played_by"] if own else []
            if not (own and own.finished):
                missing[point].append(seed)
            if own and not stale and point not in compared and (folder / "summary.json").is_file():
                compared.add(point)
                refuse_another_graph(combination, own.manifest, _stored_graph(own))
        if stale:
            raise InputError(
                f"{len(stale):,} of the {self.plan.total:,} runs in {self.folder} do not fit this "
                f"sweep, so nothing was played. The first is {stale[0]}"
            )
        return {point: np.array(seeds, object) for point, seeds in missing.items()}

    def _write_plan(self, head: dict[str, Any], missing: Missing) -> int:
        entries = [each.entry(seed) for each in self.points.values() for seed in self.plan.seeds]
        for entry in entries:
            # A run that has failed is tried again, or else has been resumed by hand.
            error_file(self.folder / entry["folder"]).unlink(missing_ok=True)
        write_json(self.folder / "sweep.json", head | {"runs": entries})
        (runs := self.folder / "runs").mkdir(exist_ok=True)
        others = {f"runs/{path.name}" for path in runs.iterdir() if path.is_dir()}
        return len(others - {entry["folder"] for entry in entries})

    def _store(self, played: Played) -> None:
        point, seed, error = played.rows.row(0)
        if error is not None:
            self.failures[folder := self._run(point, seed)] = error
            with replacing(error_file(folder)) as draft:
                draft.write_text(error, encoding="utf-8")


def with_former_defaults(plan: Plan, out: Path) -> Plan:
    """Give all conditions the neural defaults that stored runs or their parents began with."""
    stored: dict[str, list[Path]] = defaultdict(list)
    own: dict[str, dict[str, Any]] = defaultdict(dict)
    if not (neural := [c for c in plan.combinations if isinstance(c.scenario.learner, Neural)]):
        return plan
    for folder in sorted(out.glob("runs/*-seed-*")):
        stored[folder.name.rpartition("-seed-")[0]].append(folder)
    for each in neural:
        for folder in each.parents.values() or stored[each.stem]:
            with suppress(InputError):  # Such a run is refused or played anew later.
                own[each.stem] |= former_defaults(each.scenario, read_manifest(folder))
    defaults = {name: value for values in own.values() for name, value in values.items()}
    changed = [
        replace(each, scenario=with_defaults(each.scenario, defaults | own[each.stem]))
        for each in plan.combinations
    ]
    return replace(plan, combinations=changed)


def under_earlier_names(plan: Plan, out: Path, before: Listing) -> list[Combination]:
    """Give runs the folders that they had before their project moved or koinesim was upgraded.

    A folder is named after its varied values, and a path or a checksum among them then changes.
    """
    planned = {combination.stem: combination for combination in plan.combinations}
    earlier: dict[str, dict[str, Path]] = defaultdict(dict)
    for entry in before.runs:
        folder = inside(out, entry.folder)
        stem = folder.name.removesuffix(f"-seed-{entry.seed}")
        if stem not in planned and (folder / "scenario.json").is_file():
            earlier[_pattern(entry.condition, entry.settings)][stem] = folder
    for name, combination in planned.items():
        others = earlier[_pattern(combination.condition, combination.settings)]
        fitting = (s for s, folder in others.items() if _holds(folder, combination.scenario))
        begun = any((out / "runs" / combination.name(seed)).exists() for seed in plan.seeds)
        if not begun and (found := next(fitting, None)):
            planned[name] = replace(combination, stem=found)
            del others[found]
    return list(planned.values())


def _pattern(condition: str, settings: dict[str, Any]) -> str:
    """A combination's name, without the values that hold a path or a checksum."""
    steady = {k: v for k, v in settings.items() if not re.search(r"[/\\#]", str(v))}
    return repr([label(condition, dict(sorted(steady.items()))), sorted(settings)])


def _holds(folder: Path, scenario: Scenario) -> bool:
    with suppress(InputError):
        return bool(StoredRun.open(folder, scenario, (*LENGTH, "seed")))
    return False


def refuse_another_graph(
    combination: Combination, record: dict[str, Any], known: str | None
) -> None:
    """Refuse to pool runs if the user's code now builds another graph than the `known` one.

    That shows an edit to a file that was read in a way that leaves no trace, as polars does. A
    function that ignores its seed cannot be judged, and nor can a run of other library versions.
    """
    if not known or differing([record["played_by"][0], installed()]):
        return
    seed = record["origin_seed"]
    now = own_graph(combination.scenario, seed)
    if now not in (None, known) and now == own_graph(combination.scenario, seed):
        raise InputError(
            f"In condition {combination.label!r}, your topology now builds another graph for seed "
            f"{seed} than the stored runs had, so nothing was played. Put back the data that it "
            "reads, or use a new folder."
        )


def own_graph(scenario: Scenario, seed: int) -> str | None:
    """A checksum of the graph that this seed gives, if the user's code builds it."""
    if not any(code_in(scenario.topology)):
        return None
    with building(scenario):
        society = Origin(seed).society(scenario.topology)
    return " ".join(map(frame_checksum, graph_tables(society).values() or [society.agents()]))


def _stored_graph(run: StoredRun) -> str | None:
    """What `own_graph` gave when this run began."""
    paths = [run.folder / f"{name}.parquet" for name in ("graph", "founders")]
    if not (any(code_in(run.scenario.topology)) and all(map(Path.exists, paths))):
        return None
    return " ".join(frame_checksum(read(path)) for path in paths)
