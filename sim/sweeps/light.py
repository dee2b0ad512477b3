"""A sweep that keeps rows: what is left to play, whether the rest still holds, and saving."""

import json
import time
from collections.abc import Container, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sim.analysis.reading.selection import run_names
from sim.core.dependencies import dependencies
from sim.errors import InputError
from sim.folder import read_json, write_json, write_table
from sim.light_folder import (
    RECORDS,
    RUN,
    RUN_TYPES,
    among,
    append,
    forget_failures,
    read_curves,
    read_records,
    read_rows,
)
from sim.runs.manifest import found_checksum, new_manifest, read_manifest, refuse_stale
from sim.runs.stored_run import StoredRun, write_inputs
from sim.sweeps.batches import Played
from sim.sweeps.sweep_folder import Listing, Missing, SweepRuns, own_graph, refuse_another_graph

SAVE_SECONDS = 2
NAMED_FAILURES = 100


class LightSweep(SweepRuns):
    """The runs of a sweep that keeps only their summaries, and perhaps their curves."""

    def _missing(self, before: Listing) -> Missing:
        self._inputs: dict[str, str] = {}
        """The checksums of the input files that the settings name."""
        self._unsaved: list[Played] = []
        self._saved_at, self._seeds = time.monotonic(), _array(self.plan.seeds)
        finished = read_rows(self.folder, ["error"]).filter(pl.col("error").is_null()).select(RUN)
        if self.plan.keep == "curves":
            finished = finished.join(read_curves(self.folder, RUN).unique(), RUN, "semi")
        self._stored = finished.height
        done = dict(zip(*finished.group_by("point").agg("seed"), strict=True))
        earlier = read_json(self.folder / "sweep.json") if done else {}
        self._opened, self._played_by = earlier.get("opened", {}), earlier.get("played_by", [])
        self._known = self._records(done)
        self._content: dict[str, Any] = {"links": self._links(earlier.get("links", {}))}
        seeds = self._seeds
        return {p: seeds[~np.isin(seeds, done[p])] if p in done else seeds for p in self.points}

    def _store(self, played: Played) -> None:
        if self._content["opened"] != self._opened:
            self._content["opened"] = dict(self._opened)
            write_json(self.folder / "sweep.json", self._content)
        self._unsaved.append(played)
        failed = played.rows.select(*RUN, "error").drop_nulls()
        for point, seed, error in failed.head(NAMED_FAILURES - len(self.failures)).iter_rows():
            self.failures[self.folder / self.points[point].name(seed)] = error

    def save(self, last: bool = False) -> None:
        """Write the rows that have come in, if it is time."""
        if not self._unsaved or not (last or time.monotonic() > self._saved_at + SAVE_SECONDS):
            return
        for name, known in self._inputs.items():
            if found_checksum(Path(name)) != known:
                raise InputError(
                    f"The input file {name} changed while the sweep played. The rows from before "
                    "are kept: put it back and start the sweep again, or use a new folder."
                )
        # Rows come last, since a run counts as finished once it has one.
        for name in ("curves", "rows"):
            if tables := [own for p in self._unsaved if (own := getattr(p, name)) is not None]:
                table = pl.concat(tables, how="diagonal_relaxed")
                append(self.folder / name, table, most_small=1 if last else 16)
        self._unsaved, self._saved_at = [], time.monotonic()

    def _records(self, done: Container[int]) -> pl.DataFrame:
        """Number the conditions. Those that have rows must be what they were then."""
        known = {name: (point, text) for point, name, text in read_records(self.folder).rows()}
        opened, sample = self._opened, {c.stem for c in self.plan.sample}
        for combination in self.plan.combinations:
            scenario = combination.scenario
            # A row cannot be extended, so runs of another length are other runs.
            name = f"{combination.stem} {scenario.games} {scenario.duration}"
            point, text = known.get(name, (len(known), ""))
            if point in done:
                record = json.loads(text)
                try:
                    record["opened"] = opened
                    record = refuse_stale(self.folder, record, scenario, ["seed"])
                    if record["burn_in"] != combination.continued:
                        raise InputError("They started from another saved state. Use a new folder.")
                except InputError as error:
                    raise InputError(
                        f"The runs of {combination.label!r} do not fit this sweep, so nothing was "
                        f"played: {error}"
                    ) from error
                refuse_another_graph(combination, record, record.get("graph"))
                opened = {}  # They are the same for every condition.
            else:
                record = new_manifest(scenario, dependencies(scenario))
                record["burn_in"] = combination.continued
                if combination.stem in sample:
                    record["graph"] = own_graph(scenario, record["origin_seed"])
                known[name] = point, json.dumps(record)
            self.points[point] = combination
            self._inputs |= record["checksums"]
        rows = [(point, name, text) for name, (point, text) in known.items()]
        return pl.DataFrame(rows, RECORDS, orient="row")

    def _links(self, links: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
        """The saved state that is forked, by the burn-in's condition and seed. None may change."""
        scenario = self.plan.combinations[0].scenario
        for condition, parents in self.plan.parents.items():
            known = links.setdefault(condition, {})
            for seed, parent in parents.items():
                link = StoredRun(parent, read_manifest(parent), scenario).link()
                if known.get(str(seed), link) | {"folder": link["folder"]} != link:
                    raise InputError(
                        f"The runs in {self.folder} started from another saved state than {parent} "
                        "has now, so nothing was played. Use a new folder."
                    )
                known[str(seed)] = link
        return links

    def _write_plan(self, head: dict[str, Any], missing: Missing) -> int:
        self._content |= head | {
            "keep": self.plan.keep,
            "opened": dict(self._opened),
            "played_by": list({json.dumps(s, sort_keys=True): s for s in self._played_by}.values()),
            "seeds": _spans(self._seeds),
        }
        write_json(self.folder / "sweep.json", self._content)
        write_table(self.folder / "scenarios.parquet", self._known)
        framed = set(self._known.filter(pl.col("record").str.contains(r'"\$frame"'))["point"])
        for point in framed & self.points.keys():
            write_inputs(self.folder, self.points[point].scenario)
        names = run_names([c.entry(0) for c in self.points.values()]).drop("seed")
        points = pl.Series("point", list(self.points), RUN_TYPES["point"])
        write_table(self.folder / "conditions.parquet", names.insert_column(0, points))
        forget_failures(self.folder, among(points, pl.Series("seed", self._seeds)))
        return self._stored - self.plan.total + sum(map(len, missing.values()))


def _array(seeds: Sequence[int]) -> NDArray[np.int64]:
    if isinstance(seeds, range):
        return np.arange(seeds.start, seeds.stop, seeds.step, dtype=np.int64)
    return np.array(seeds, np.int64)


def _spans(seeds: NDArray[np.int64]) -> Any:
    """Each stretch of consecutive seeds, as its first and the one after its last."""
    breaks = np.diff(seeds) != 1
    return np.c_[seeds[np.r_[True, breaks]], seeds[np.r_[breaks, True]] + 1].tolist()
