"""The runs that a `Results` covers, and the columns that tell them apart."""

import json
import logging
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from typing import Any, NoReturn, Self

import numpy as np
import polars as pl

from sim.analysis.reading.run_folder import Absent, RunFolder, Tracing, require_known
from sim.errors import InputError, argument, for_caller, suggest
from sim.folder import FIRST_VERSION, error_file, inside, read_json
from sim.settings.counts import in_games
from sim.settings.description import value_text

logger = logging.getLogger("koinesim")
AT_LEAST = "_at_least"
"""Ends the name of a column with the lower bounds of times that some runs never reached."""
TAKEN = ("games", "duration", "world", "engine")
"""Settings whose names are also columns of results."""
SEVERAL = (list, tuple, range, np.ndarray, pl.Series)


class ListedRun(RunFolder):
    """A run of a sweep. It counts only at the `length` that the sweep asks for."""

    def __init__(self, sweep: Path, entry: dict[str, Any]) -> None:
        super().__init__(inside(sweep, entry["folder"]))
        if self.folder == sweep:  # Its file of errors would lie beside the sweep.
            raise InputError(f"{sweep}/sweep.json has been edited: it lists the sweep as a run.")
        self.length: dict[str, Any] = entry.get("length", {})

    @property
    def finished(self) -> bool:
        """Whether it has its summary, at that length."""
        if super().finished and not self.length.items() <= self.record["scenario"].items():
            vars(self).pop("record", None)  # The sweep may be about to extend it.
            return False
        return super().finished

    def limits(self, settings: dict[str, Any]) -> tuple[float, float]:
        """The game and the time at which these settings would end it."""
        games, agents = settings.get("games"), self._stored_summary()["agents"]
        last = math.inf if games is None else in_games(games, agents)
        return last, settings.get("duration") or math.inf


def listed_runs(sweep: Path, entries: list[dict[str, Any]]) -> list[ListedRun]:
    """The runs of `sweep.json`. Where it gives no length, a condition's shortest counts."""
    runs, conditions = [ListedRun(sweep, entry) for entry in entries], defaultdict(list)
    for run, entry in zip(runs, entries, strict=True):
        if not run.length and run.finished:
            conditions[entry["condition"], repr(entry["settings"])].append(run)
    for own in conditions.values():
        shortest = min(own, key=lambda run: run.limits(run.record["scenario"])).record["scenario"]
        for run in own:
            run.length = {key: shortest[key] for key in ("games", "duration") if key in shortest}
    return runs


@dataclass
class Selection:
    """Runs, and for each a row of `condition`, varied settings and `seed` if they are a sweep's."""

    folder: Path
    runs: Sequence[RunFolder]
    names: pl.DataFrame | None = None
    keep: str = "all"
    _warned: bool = field(default=False, repr=False)

    @classmethod
    def of(cls, run: RunFolder) -> "Selection":
        """One run by itself."""
        return cls(run.folder, [run])

    @property
    def title(self) -> str:
        """What a page about these runs is headed."""
        return self.runs[0].title if self.names is None else self.folder.resolve().name

    @property
    def keys(self) -> list[str]:
        """The columns that tell conditions apart. A single run has none."""
        return [name for name in self.columns if name != "seed"]

    @property
    def columns(self) -> list[str]:
        """The columns that tell runs apart: `keys` and `seed`. A single run has none."""
        return [] if self.names is None else self.names.columns

    def finished(self) -> Self:
        """The finished runs, of which there may be none."""
        return self.take([row for row, run in enumerate(self.runs) if _status(run) == "finished"])

    def take(self, rows: Sequence[int] | pl.Series) -> Self:
        """The runs at these positions."""
        names = None if self.names is None else self.names[list(rows)]
        return type(self)(self.folder, [self.runs[row] for row in rows], names)

    def alone(self, row: int) -> "Selection":
        """The run at this position, by itself."""
        return Selection.of(RunFolder(self.runs[row].folder))

    def where(self, conditions: Sequence[pl.Expr | Mapping[str, object]]) -> "Selection":
        """The runs whose row of `table()` meets every condition."""
        table = self.table()
        keep = pl.repeat(True, table.height, eager=True)
        for condition in conditions:
            if isinstance(condition, pl.Expr):
                require_columns(table, condition.meta.root_names())
                keep &= table.select(condition).to_series().fill_null(False)
            else:
                keep &= matching(table, condition)
        return self.take(keep.arg_true())

    def table(self) -> pl.DataFrame:
        """One row per run, with its status and its summary by dotted key."""
        runs = [(run, _status(run)) for run in self.runs]
        summaries = [run.summary() if status == "finished" else {} for run, status in runs]
        errors = [
            error_file(run.folder).read_text("utf-8") if status == "failed" else None
            for run, status in runs
        ]
        names = self.names
        if names is None:
            names = pl.DataFrame({"seed": [self.runs[0].record["scenario"]["seed"]]})
        return names.with_columns(
            pl.Series("status", [status for _, status in runs], pl.String),
            *(column for column in summary_columns(summaries) if column.name not in names.columns),
            pl.Series("folder", [str(run.folder) for run in self.runs], pl.String),
            pl.Series("error", errors, pl.String),
        )

    def notices(self) -> pl.Series:
        """The notices of each run, all of which must be finished."""
        notices = [run.summary().get("notices", []) for run in self.runs]
        return pl.Series("notices", notices, pl.List(pl.String))

    def each(self, value_of: Callable[[RunFolder], Any]) -> pl.Series:
        """A value for each run, which follows from its condition and its number of agents."""
        return pl.Series(list(map(value_of, self.runs)))

    def refuse(self, wanted: str, advice: str = "") -> NoReturn:
        """Say that the sweep did not keep something, and what to do."""
        advice = advice or replay_advice()
        raise InputError(f'{self.folder} has keep="{self.keep}", so it lacks {wanted}. {advice}')

    def usable(self) -> Self:
        """The finished runs. Says once how many are left out."""
        finished = self.finished()
        if not finished.runs:
            if self.names is None:
                self.runs[0].summary()  # Says how to finish it.
            raise InputError(f"None of these runs of {self.folder} is finished: see table().")
        finished._refuse_mixed_versions()
        if (left_out := len(self.runs) - len(finished.runs)) and not self._warned:
            self._warned = True
            logger.warning(
                f"{left_out} of {len(self.runs)} runs of {self.folder} failed, are unfinished or "
                "were extended by hand, and are left out: see table()."
            )
        return finished

    def _refuse_mixed_versions(self) -> None:
        """One run of a sweep may have been resumed by hand, under a newer version."""
        found = {
            str(stretch["koinesim"])
            for run in self.runs
            for stretch in run.record.get("played_by") or [{"koinesim": FIRST_VERSION}]
            if "koinesim" in stretch and not run.record.get("imported")
        }
        if len(self.runs) > 1 and len(found) > 1:
            allowed = read_json(self.folder / "sweep.json").get("versions") or ()
            if not found <= set(allowed):
                raise InputError(
                    f"The runs of {self.folder} come from koinesim {' and '.join(sorted(found))}. "
                    f"To pool them, run the sweep again with {argument('mix_versions', True)}."
                )

    def only(self, purpose: str) -> RunFolder:
        """The one run, or an error that says that `purpose` needs one."""
        if len(self.runs) != 1:
            raise InputError(
                f"{purpose} needs one run, and here are {len(self.runs)}. "
                + for_caller(
                    "Choose it with one(), as in one(seed=1, condition='control').",
                    "Choose it, as in `--seed 1 --where condition=control`.",
                )
            )
        return self.runs[0]

    def gather(self, frame_of: Callable[[RunFolder], pl.DataFrame]) -> pl.DataFrame:
        """Stack a frame of each finished run, under the columns that name the run."""
        usable = self.usable()
        frames, absences = {}, []
        for row, run in enumerate(usable.runs):
            try:
                frames[row] = frame_of(run)
            except Absent as absence:
                absences.append(absence)
        if not frames:
            raise absences[0]
        if absences:
            logger.warning("%d runs are left out, such as this: %s", len(absences), absences[0])
        stacked = pl.concat(frames.values(), how="diagonal_relaxed")
        if usable.names is None:
            return stacked
        rows = np.repeat(list(frames), [frame.height for frame in frames.values()])
        return usable.names[rows].hstack(stacked)

    def curves(self, tracing: Tracing) -> pl.DataFrame:
        """The curves of the finished runs, under the columns that name each."""
        return self.gather(lambda run: run.curves(tracing))

    def games(self, labels: bool = False) -> pl.LazyFrame:
        """The log, with one row per training game.

        Args:
            labels: Show agents under their labels and not their ids, and add each word's `form`.

        >>> results.games(labels=True).filter(outcome="misunderstood").collect()
        """
        usable = self.usable() if self.columns else self
        if (names := usable.names) is None:
            return self.runs[0].games(labels)
        logs = []
        for run, name in zip(usable.runs, names.iter_rows(named=True), strict=True):
            named = (pl.lit(name[key], kind).alias(key) for key, kind in names.schema.items())
            logs.append(run.games(labels).select(*named, pl.all()))
        return pl.concat(logs, how="diagonal_relaxed")


def _status(run: RunFolder) -> str:
    """A sweep's run may also have failed, or been extended beyond its length by a user."""
    if isinstance(run, ListedRun) and error_file(run.folder).exists():
        return "failed"
    if run.finished:
        return "finished"
    if isinstance(run, ListedRun) and (run.folder / "summary.json").exists():
        stored = read_json(run.folder / "scenario.json")["scenario"]
        return "extended" if run.limits(stored) > run.limits(run.length) else "unfinished"
    return "unfinished"


def summary_columns(summaries: Sequence[Mapping[str, Any]]) -> list[pl.Series]:
    """The summaries by dotted key. That of a run that has none is empty."""
    rows = list(map(flatten, summaries))
    for row in rows:
        if "consensus_game" in row:  # A run without consensus has its length as a lower bound.
            row[f"consensus_game{AT_LEAST}"] = (
                row["games"] if row["consensus_game"] is None else None
            )
    keys = dict.fromkeys(key for row in rows for key in row)
    # A part of the summary that some runs skipped is null there, and has no column of its own.
    parts = {key.partition(".")[0] for key in keys if "." in key} | {"notices", "test"}
    return [_column(key, [row.get(key) for row in rows]) for key in keys if key not in parts]


def run_names(entries: list[dict[str, Any]]) -> pl.DataFrame:
    """The columns that name these runs of `sweep.json`."""
    columns = [pl.Series("condition", [entry["condition"] for entry in entries], pl.String)]
    for key in dict.fromkeys(key for entry in entries for key in entry["settings"]):
        name = f"scenario.{key}" if key in TAKEN else key
        columns.append(_column(name, [entry["settings"].get(key) for entry in entries]))
    return pl.DataFrame([*columns, pl.Series("seed", [entry["seed"] for entry in entries])])


def _column(name: str, values: list[Any]) -> pl.Series:
    """Numbers, flags or text as they are. Anything else, or a mixture, as text."""
    kinds = {type(value) for value in values if value is not None}
    if kinds in ({int}, {bool}, {str}):
        return pl.Series(name, values)
    if kinds <= {int, float}:
        return pl.Series(name, values, pl.Float64, strict=False)
    return pl.Series(name, [None if value is None else _text(value) for value in values])


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def flatten(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Turn nested dicts into one dict with dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def require_columns(frame: pl.DataFrame, names: Sequence[str]) -> None:
    """Refuse a name that is no column of the frame, and suggest the nearest."""
    require_known(names, frame.columns, "There is no column")


def _text_among(value: Any, known: list[str | None]) -> str | None:
    """The text under which a column has this value, such as a topology that a sweep varied."""
    if value is None:
        return None
    with suppress(TypeError):  # It is no plain data.
        if (text := _text(value)) in known:
            return text

    def refuse(_: object) -> object:
        listed = ", ".join(map(repr, known[:10]))
        raise InputError(f"Choose a networkx graph by its text in table(), such as {listed}.")

    return value_text(value.item() if isinstance(value, np.generic) else value, refuse)


def _number_among(value: Any, known: list[float | None]) -> Any:
    """The column's number that is this one but for rounding, such as `np.linspace`'s 0.1."""
    numbers = np.array([one for one in known if one is not None])
    if not isinstance(value, Real) or not len(numbers):
        return value
    nearest = numbers[np.abs(numbers - float(value)).argmin()]
    # Single precision rounds in the eighth digit, and a sum that should be 0 leaves a remainder.
    remainder = 1e-15 * np.abs(numbers).max() if value == 0 else 0
    is_same = math.isclose(nearest, value, rel_tol=2e-7, abs_tol=remainder)
    return float(nearest) if is_same else value


def matching(frame: pl.DataFrame, wanted: Mapping[str, object]) -> pl.Series:
    """Whether each row has these values. A list allows any of its values."""
    require_columns(frame, list(wanted))
    matches = pl.repeat(True, frame.height, eager=True)
    for key, value in wanted.items():
        known = frame[key].unique(maintain_order=True).to_list()
        allowed: list[Any] = list(value) if isinstance(value, SEVERAL) else [value]
        if frame[key].dtype == pl.String:
            whole = _text_among(value, known) in known
            allowed = [_text_among(one, known) for one in ([value] if whole else allowed)]
        elif frame[key].dtype.is_float():
            allowed = [_number_among(one, known) for one in allowed]
        present = set(known)
        for one in allowed:
            if not (isinstance(one, Hashable) and one in present) and key != "status":
                nearest = suggest(str(one), map(str, known))
                raise InputError(f"Nothing has {key} = {one!r}. {nearest}")
        asked = set(allowed)
        found = pl.Series([one for one in known if one in asked], dtype=frame[key].dtype)
        matches &= frame[key].is_in(found.implode(), nulls_equal=True)
    return matches


def replay_advice() -> str:
    """How to get what a light sweep did not keep."""
    replay = for_caller("replay(results.one(...), folder)", "`koinesim replay`")
    keep = argument("keep", "all")
    return f"Play a run again in full with {replay}, or sweep into a new folder with {keep}."
