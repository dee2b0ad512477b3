"""The runs of a light sweep, which are rows of a table and have no folders."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NoReturn, Self

import polars as pl
import polars.selectors as cs

from sim.analysis.reading.run_folder import RunFolder, Tracing
from sim.analysis.reading.selection import (
    AT_LEAST,
    Selection,
    listed_runs,
    replay_advice,
    run_names,
)
from sim.errors import InputError, argument
from sim.folder import read_json, refuse_links
from sim.light_folder import RUN, among, planned_runs, read_curves, read_records, read_rows
from sim.metrics.curves import METRICS

CONSENSUS = ["consensus_game", f"consensus_game{AT_LEAST}"]
Records = Callable[[], dict[int, dict[str, Any]]]


def open_runs(folder: Path, most: int | None = None) -> Selection:
    """All runs of a run folder, or of a sweep folder of any kind.

    Of a light sweep with over `most` runs, only those with the first seeds are read.
    """
    is_sweep = (folder / "sweep.json").exists()
    if not is_sweep and not (folder / "scenario.json").exists():
        raise InputError(
            f"{folder} is neither a run nor a sweep: it has no scenario.json or sweep.json."
        )
    refuse_links(folder)
    if not is_sweep:
        read_json(folder / "scenario.json")  # Refuses a newer format.
        return Selection.of(RunFolder(folder))
    listing = read_json(folder / "sweep.json")
    if (keep := listing.get("keep", "all")) == "all":
        return Selection(folder, listed_runs(folder, listing["runs"]), run_names(listing["runs"]))
    planned = planned_runs(folder, most)
    ended = read_rows(folder, where=[among(planned["seed"])] if most else [])
    status = pl.when(pl.col("error").is_null()).then(pl.lit("finished")).otherwise(pl.lit("failed"))
    ended = ended.select(*RUN, status.alias("status"), pl.exclude(planned.columns))
    rows = planned.join(ended, on=RUN, how="left", maintain_order="left").with_columns(
        pl.col("status").fill_null("unfinished"),
        # A batch in which no run had a value does not know that these are whole numbers.
        cs.by_name(CONSENSUS, require_all=False).cast(pl.Int64),
    )
    records = cache(lambda: {row[0]: json.loads(row[2]) for row in read_records(folder).rows()})
    return LightSelection(folder, keep, records, rows, planned.drop("point").columns)


class LightRun(RunFolder):
    """One row, in the place of a run's folder. `folder` is the sweep's."""

    has_tables = False

    def __init__(self, sweep: "LightSelection", row: dict[str, Any]):
        super().__init__(sweep.folder)
        self.point, self.seed = row["point"], row["seed"]
        self._sweep, self._row = sweep, row

    @cached_property
    def record(self) -> dict[str, Any]:
        """What `scenario.json` would say, but for the run's parent and the files that it read."""
        record = self._sweep.records()[self.point]
        return record | {"scenario": record["scenario"] | {"seed": self.seed}}

    @property
    def title(self) -> str:
        """The sweep's name and the seed."""
        return f"{self.folder.resolve().name}, seed {self.seed}"

    @property
    def finished(self) -> bool:
        """Whether the row has a summary."""
        return bool(self._row["status"] == "finished")

    def summary(self) -> dict[str, Any]:
        """The row's summary, nested as in `summary.json`."""
        if not self.finished:
            raise InputError(f"{self.title} failed or is unfinished: see table().")
        return self._stored_summary()

    def _stored_summary(self) -> dict[str, Any]:
        keys = list(self._row)
        summary: dict[str, Any] = {"test": None}
        for key in keys[keys.index("status") + 1 :]:
            *parts, name = key.split(".")
            place = summary
            for part in parts:
                place[part] = place.get(part) or {}
                place = place[part]
            place[name] = self._row[key]
        return {key: value for key, value in summary.items() if key not in ("error", CONSENSUS[1])}

    def _path(self, name: str) -> NoReturn:
        self._sweep.refuse("the tables of each run")

    def worlds(self, prefix: str = "") -> NoReturn:
        """Refuse: they were not kept."""
        self._path("worlds")

    def log(self, needed_for: str | None = None) -> NoReturn:
        """Refuse: there is none."""
        self._sweep.refuse("the log of each run")

    def curves(self, tracing: Tracing | None = None, shares: bool = False) -> pl.DataFrame:
        """The default curves. Any others are refused."""
        self.require_defaults(tracing or Tracing())
        return self._sweep.curves_by_run[self.point, self.seed]

    def require_defaults(self, tracing: Tracing) -> None:
        """Refuse all curves but those that were kept."""
        window, by, every, turns, _ = tracing
        other_turns = turns not in (None, self.inventory_window)
        if by or every is not None or other_turns or self.window_or(window) != self.window:
            self._sweep.refuse("the log that other windows, `by` and `every` need")


@dataclass
class LightRows(Sequence[RunFolder]):
    """Makes the object of a run only when it is asked for."""

    sweep: "LightSelection"

    def __len__(self) -> int:
        return self.sweep.rows.height

    def __getitem__(self, row: Any) -> Any:
        alone = self.sweep.alone(row)
        return LightRun(alone, _with_own_columns(alone.rows).row(0, named=True))

    def __iter__(self) -> Iterator[LightRun]:
        """These runs share one reading of the curves."""
        return (LightRun(self.sweep, row) for row in self.sweep.rows.iter_rows(named=True))


class LightSelection(Selection):
    """Runs as `rows`: `point`, the columns in `names`, `status`, `error`, `notices` and summary.

    `records` gives what `scenario.json` would say of each point, whatever the seed.
    """

    def __init__(
        self, folder: Path, keep: str, records: Records, rows: pl.DataFrame, names: list[str]
    ) -> None:
        self.folder, self.keep, self.records, self.rows = folder, keep, records, rows
        self.names = rows[names] if names else None

    @property
    def runs(self) -> LightRows:  # type: ignore[override]
        """Made anew each time: a circle of references would keep large tables in memory."""
        return LightRows(self)

    def finished(self) -> Self:
        """The finished runs, of which there may be none."""
        return self.take((self.rows["status"] == "finished").arg_true())

    def take(self, rows: Sequence[int] | pl.Series) -> Self:
        """The runs at these positions."""
        taken = self.rows[pl.Series(rows, dtype=pl.UInt32)]
        return type(self)(self.folder, self.keep, self.records, taken, self.columns)

    def alone(self, row: int) -> "LightSelection":
        """The run at this position, by itself."""
        return LightSelection(self.folder, self.keep, self.records, self.rows[row], [])

    def table(self) -> pl.DataFrame:
        """One row per run, with its status and its summary by dotted key. `folder` is null."""
        rows = _with_own_columns(self.rows)
        summary = rows[:, rows.get_column_index("status") :].drop("notices", "error")
        named = rows.select(self.columns or "seed").hstack(summary)
        return named.with_columns(folder=pl.lit(None, pl.String), error=rows["error"])

    def notices(self) -> pl.Series:
        """The notices of each run, all of which must be finished."""
        return self.rows["notices"]

    def each(self, value_of: Callable[[Any], Any]) -> pl.Series:
        """A value for each run. Only one of those with a point and a number of agents is asked."""
        kinds = self.rows.select("point", "agents")
        firsts = self.rows.unique(kinds.columns)
        values = pl.Series([value_of(LightRun(self, row)) for row in firsts.iter_rows(named=True)])
        found = firsts.select(kinds.columns).with_columns(value=values)
        return kinds.join(found, on=kinds.columns, maintain_order="left")["value"]

    def _refuse_mixed_versions(self) -> None:
        """Only the sweep writes rows, and it has compared the versions."""

    def curves(self, tracing: Tracing) -> pl.DataFrame:
        """The kept curves of the finished runs, under the columns that name each run."""
        finished = self.usable()
        finished.each(lambda run: run.require_defaults(tracing))
        curves = finished._kept_curves(tracing.last_game)
        names = finished.rows.select(*RUN, *self.keys)
        named = curves.select(RUN).join(names, on=RUN, maintain_order="left")
        return pl.DataFrame([*named.select(self.columns), *curves.drop(RUN)])

    @cached_property
    def curves_by_run(self) -> dict[tuple[Any, ...], pl.DataFrame]:
        """The curves of each point and seed. Those of a run without games are empty."""
        curves = self._kept_curves()
        own = curves.partition_by(RUN, as_dict=True, include_key=False)
        return defaultdict(curves.drop(RUN).clear, own)

    def _kept_curves(self, last_game: float = math.inf) -> pl.DataFrame:
        """`point`, `seed` and the curves of these runs, in their order."""
        if self.keep != "curves":
            keep = argument("keep", "curves")
            self.refuse("curves", f"Sweep into a new folder with {keep}. {replay_advice()}")
        wanted = [among(*self.rows[RUN]), pl.col("game") <= last_game]
        curves = read_curves(self.folder, where=wanted)
        found = self.rows.select(RUN).join(curves, on=RUN, maintain_order="left_right")
        if last_game == math.inf and found.select(RUN).n_unique() < (self.rows["games"] > 0).sum():
            raise InputError(
                f"{self.folder} has lost files of curves/. Restore them. {replay_advice()}"
            )
        # Gauges that only the learners of other runs have.
        gauges = found.drop(*RUN, "game", "time", *METRICS, strict=False)
        return found.drop(column.name for column in gauges if found.height and not column.count())


def _with_own_columns(rows: pl.DataFrame) -> pl.DataFrame:
    """Leave out the parts of the summary that only other runs of the sweep have."""
    summary = rows.columns[rows.get_column_index("status") + 1 :]
    part = {name: name.removesuffix(AT_LEAST).partition(".")[0] for name in summary}
    blank = {name for name in summary if not rows[name].count()} - {"error", "notices"}
    held = {part[name] for name in summary if name not in blank} | {"time"}
    rows = rows.cast(dict.fromkeys(blank, pl.Float64))  # As in the table of whole runs.
    return rows.drop(name for name in summary if part[name] not in held)
