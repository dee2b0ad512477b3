"""Taking a folder for one sweep, and listing its runs there."""

import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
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
from sim.runs.migrations.neural import former_defaults, with_defaults
from sim.runs.starting import building
from sim.runs.stored_origin import graph_tables
from sim.runs.stored_run import StoredRun
from sim.scenario import Scenario
from sim.state.origin import Origin
from sim.sweeps.batches import Dealer, Played, Share, supplier
from sim.sweeps.plan import Combination, Plan, label

Missing = list[tuple[int, Any, Path | None]]
"""What is left to play: a point, an array of its seeds, and for a whole run its folder."""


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
    """A sweep's runs, however they are stored: which are left to play, and what came of them."""

    def __init__(self, folder: Path, plan: Plan, notices: list[str], mix: bool, here: bool) -> None:
        """Refuse stored runs that do not fit the plan, write the plan, and ready the rest."""
        self.folder, self.plan, before = folder, plan, read_listing(folder)
        self.failures: dict[Path, str] = {}
        self._points: dict[int, Combination] = {}
        self._played_by: list[dict[str, Any]] = []
        """The versions that have played any of the runs to be pooled."""
        self._opened: dict[str, str] = {}
        """The checksums of the files that the user's code has read."""
        missing = self._missing(before)
        for parents in plan.parents.values():
            self._played_by += [s for p in parents.values() for s in read_manifest(p)["played_by"]]
        self._played_by += [installed()] * bool(missing)
        versions, mixed = check_versions(folder, self._played_by, before, mix)
        scenario = cache(lambda point: supplier(self._points[point], here))
        if plan.burn_in:
            missing = [(point, one, own) for point, seeds, own in missing for one in seeds[:, None]]
        shares = [
            Share(point, scenario(point), seeds, self._points[point].parents.get(seeds[0]), own)
            for point, seeds, own in missing
        ]
        if plan.burn_in or plan.keep == "all":
            # Seed by seed, so that a sweep stopped halfway already has pairs to compare.
            shares.sort(key=lambda share: share.seeds[0])
        self.dealer = Dealer(shares, plan.keep == "curves")
        skipped = plan.total - sum(len(share.seeds) for share in shares)
        head = {"format": FORMAT, "parent": plan.burn_in and str(plan.burn_in)}
        if others := self._write_plan(head | {"versions": versions}, skipped):
            mixed.append(
                f"{others:,} earlier runs in {folder} are not part of this sweep. They are kept, "
                "and count again once their seeds and settings are asked for."
            )
        self.state = SweepProgress(folder, plan.total, skipped, skipped, 0, (*notices, *mixed))

    def note(self, played: Played) -> None:
        """Take in a batch that has ended, unless its code read a file before and after an edit."""
        for name, content in played.opened:
            if self._opened.setdefault(name, content) != content:
                raise InputError(
                    f"The file {name}, which your code reads, changed while the sweep played, so "
                    f"the runs in {self.folder} cannot be pooled. Play it again in a new folder."
                )
        self.dealer.note(played)
        self._store(played)
        state, failed = self.state, played.rows["error"].count()
        finished = state.finished + played.rows.height - failed
        self.state = replace(state, finished=finished, failed=state.failed + failed)

    def save(self, last: bool = False) -> None:  # noqa: B027
        """Write what has come in, if it is time. Whole runs save themselves."""

    @abstractmethod
    def _missing(self, before: Listing) -> Missing:
        """Number the conditions, check the stored runs, and return the others."""

    @abstractmethod
    def _write_plan(self, head: dict[str, Any], skipped: int) -> int:
        """Write `sweep.json`, and return how many stored runs it leaves out."""

    @abstractmethod
    def _store(self, played: Played) -> None:
        """Record how a batch's runs ended."""


class WholeSweep(SweepRuns):
    """The runs of a sweep that keeps a folder for each."""

    def _missing(self, before: Listing) -> Missing:
        self._points = dict(enumerate(under_earlier_names(self.plan, self.folder, before)))
        missing: Missing = []
        self._waiting: dict[Path, bool] = {}
        """The folder of each run to play, and whether it holds a shorter one."""
        stale, compared = [], set()
        for (point, combination), seed in product(self._points.items(), self.plan.seeds):
            folder, own = self.folder / "runs" / combination.name(seed), None
            if (parent := combination.parents.get(seed)) or folder.exists():
                scenario = combination.scenario.changed({"seed": seed})
                try:
                    own = StoredRun.find(folder, scenario, parent)
                except InputError as error:
                    stale.append(f"{combination.label!r} with seed {seed}: {error}")
            self._played_by += own.manifest["played_by"] if own else []
            if own and own.finished:
                # It may have failed once, and been resumed by hand since.
                error_file(folder).unlink(missing_ok=True)
            else:
                missing.append((point, np.array([seed], object), folder))
                self._waiting[folder] = own is not None and not own.has_length
            if own and not stale and point not in compared and (folder / "summary.json").is_file():
                compared.add(point)
                refuse_another_graph(combination, own.manifest, _stored_graph(own))
        if stale:
            raise InputError(
                f"{len(stale):,} of the {self.plan.total:,} runs in {self.folder} do not fit this "
                f"sweep, so nothing was played. The first is {stale[0]}"
            )
        return missing

    def _write_plan(self, head: dict[str, Any], skipped: int) -> int:
        entries = []
        for each, seed in product(self._points.values(), self.plan.seeds):
            entries.append(entry := each.entry(seed))
            if (folder := self.folder / entry["folder"]) in self._waiting:
                error_file(folder).unlink(missing_ok=True)  # It waits for its next try.
            entry["length"] = {name: getattr(each.scenario, name) for name in LENGTH}
        write_json(self.folder / "sweep.json", head | {"runs": entries})
        (runs := self.folder / "runs").mkdir(exist_ok=True)
        others = {f"runs/{path.name}" for path in runs.iterdir() if path.is_dir()}
        return len(others - {entry["folder"] for entry in entries})

    def _store(self, played: Played) -> None:
        point, seed, error = played.rows.row(0)
        folder = self.folder / "runs" / self._points[point].name(seed)
        if error is None:
            error_file(folder).unlink(missing_ok=True)
        else:
            self.failures[folder] = error
            with replacing(error_file(folder)) as draft:
                draft.write_text(error, encoding="utf-8")


def with_former_defaults(plan: Plan, out: Path) -> Plan:
    """Give all conditions the neural defaults that stored runs or their parents began with."""
    stored: dict[str, list[Path]] = defaultdict(list)
    own: dict[str, dict[str, Any]] = defaultdict(dict)
    neural = [each for each in plan.combinations if isinstance(each.scenario.learner, Neural)]
    for folder in sorted(out.glob("runs/*-seed-*")) if neural else ():
        stored[folder.name.rpartition("-seed-")[0]].append(folder)
    for each in neural:
        for folder in each.parents.values() or stored[each.stem]:
            with suppress(InputError):  # Such a run is refused or played anew later.
                own[each.stem] |= former_defaults(each.scenario, read_manifest(folder))
    defaults = {name: value for values in own.values() for name, value in values.items()}
    if not defaults:
        return plan
    changed = {
        each.stem: replace(each, scenario=with_defaults(each.scenario, defaults | own[each.stem]))
        for each in plan.combinations
    }
    sample = [changed[each.stem] for each in plan.sample]
    return replace(plan, combinations=list(changed.values()), sample=sample)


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
            f"{argument('mix_versions', True)}."
        )
    changed = differing(stretches)
    return versions, [f"The runs come from several versions: {changed}."] * bool(changed)
