"""Finding, in an earlier sweep, the run that each new run forks."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from sim.analysis.reading.selection import ListedRun, listed_runs
from sim.errors import InputError, argument, for_caller
from sim.runs.manifest import LENGTH, read_manifest
from sim.settings.base import leaves
from sim.settings.description import describe
from sim.sweeps.plan import Combination, label
from sim.sweeps.sweep_folder import read_listing


class BurnIn:
    """The sweep that `start_from` names."""

    def __init__(self, folder: Path) -> None:
        setting = for_caller("`start_from=`", "`--from`")
        if not (folder / "sweep.json").is_file():
            raise InputError(
                f"{setting}: {folder} is not a sweep's folder. Run the burn-in as a "
                "sweep first, so that each seed has its own. To branch one run, use fork."
            )
        if (keep := (listing := read_listing(folder)).keep) != "all":
            raise InputError(
                f"{setting}: {folder} has no saved states to fork, since it was played "
                f'with keep="{keep}". Play the burn-in with {argument("keep", "all")}. '
                "Its forks can be light."
            )
        self.folder, entries = folder, listing.model_dump()["runs"]
        self._runs: dict[str, dict[int, ListedRun]] = defaultdict(dict)
        for entry, run in zip(entries, listed_runs(folder, entries), strict=True):
            self._runs[label(entry["condition"], entry["settings"])][entry["seed"]] = run
        self.seeds = list(next(iter(self._runs.values())))
        self._marks = self._distinguishing()

    def forks(self, combinations: list[Combination], seeds: Sequence[int]) -> list[Combination]:
        """These combinations, each with the runs that it forks."""
        parents = cache(lambda name: {seed: self._finished(name, seed) for seed in seeds})
        pairs = ((each, self._continued_by(each)) for each in combinations)
        return [replace(each, continued=name, parents=parents(name)) for each, name in pairs]

    def _finished(self, condition: str, seed: int) -> Path:
        """The folder of one of its runs, which must have the length of the others."""
        run = self._runs[condition].get(seed)
        if run is None or not run.finished:
            raise InputError(
                f"{self.folder} has no finished run of {condition!r} with seed {seed} at the "
                "sweep's length. Run that sweep again, with this seed, before forking it."
            )
        return run.folder

    def _distinguishing(self) -> dict[str, set[tuple[str, Any]]]:
        """For each condition, its settings that the other conditions do not all share."""
        stored = {}
        for condition, runs in self._runs.items():
            started = [r.folder for r in runs.values() if (r.folder / "scenario.json").is_file()]
            folder = started[0] if started else self._finished(condition, self.seeds[0])
            settings = leaves(read_manifest(folder)["scenario"])
            stored[condition] = {pair for pair in settings if pair[0] not in ("seed", *LENGTH)}
        shared = set.intersection(*stored.values())
        return {condition: own - shared for condition, own in stored.items()}

    def _continued_by(self, combination: Combination) -> str:
        """The condition of the same name, or else the one whose own settings are repeated."""
        if combination.label in self._runs:
            return combination.label
        own = set(leaves(describe(combination.scenario)))
        fits = {name: len(marks) for name, marks in self._marks.items() if marks <= own}
        best = [name for name, agreed in fits.items() if agreed == max(fits.values())]
        if len(best) != 1:
            raise InputError(
                f"{self.folder} has several conditions ({'; '.join(self._runs)}), and "
                f"{combination.label!r} continues {'more than one' if best else 'none'} of them. "
                "Give it the name or the settings of the one to fork, as by varying the same "
                "settings again."
            )
        return best[0]
