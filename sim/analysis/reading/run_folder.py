"""The tables of one run folder, with agents under their labels and words under their forms.

The rest of the analysis opens no file of a finished run: it asks a `RunFolder`.
"""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from sim.errors import InputError, for_caller, suggest
from sim.folder import inside, knowledge_parts, read_json
from sim.metrics.curves import PLAYED, PLAYERS, By, grid, trace, with_measures
from sim.metrics.log import LogReader, read, reading, scan, spellings
from sim.metrics.settled import planned_end
from sim.settings.counts import in_games

Count = int | str | None
"""A number of games, a count such as "100 per agent", or None for the default."""
MEASUREMENTS = ("evaluate", "intelligibility", "record")
"""The kinds of event that look at a run and do not disturb it."""
LABELS = "^label:.*$"
"""Selects the columns of `entities` that are labels."""
TRAVELLERS = "travellers"
GROUPINGS = {"community": "communities", "role": "roles", "group": "learner groups on record"}
"""The columns of `agents` that curves can go by, and what a run that cannot lacks."""
Hit = frozenset[str]
"""As a grouping: the labels of the agents that an event hit, against the rest.

A newcomer who took the place of one is there as its `ARRIVAL`, since a control may give the same
label to another.
"""
Grouping = By | Hit | None
ARRIVAL = pl.format("{}\n{}", "label", "joined_game")
MAX_ONWARD_POINTS = 200_000
EVENT_COLUMNS = pl.Schema({"game": int, "time": float, "name": str, "kind": str, "phase": str})


class Tracing(NamedTuple):
    """Which curves are wanted: the arguments of `Results.curves`, and how far they are to go."""

    window: Count = None
    by: Grouping = None
    every: Count = None
    inventory_window: int | None = None
    last_game: float = math.inf


class Absent(InputError):
    """A run has no such table, because of its learner, its world or its events."""


def require_known(names: Iterable[str], known: pl.Series | list[str], complaint: str) -> None:
    """Refuse a name that is not known, and suggest the nearest."""
    for name in names:
        if name not in known:
            some = pl.Series(known).unique(maintain_order=True).head(5000)
            raise InputError(f"{complaint} {name!r}. {suggest(str(name), some)}")


class RunFolder:
    """One run folder. Nothing is read until it is asked for."""

    has_tables = True
    """A run of a light sweep has none, and refuses to be asked for one."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._curves: tuple[object, pl.DataFrame] | None = None

    @cached_property
    def record(self) -> dict[str, Any]:
        """The content of `scenario.json`."""
        return read_json(self.folder / "scenario.json")

    @property
    def title(self) -> str:
        """The folder's name, without the checksum that a sweep puts into those of its runs."""
        folder = self.folder.resolve()
        if named := re.fullmatch(r"(?:(.*)-)?[0-9a-f]{10}-seed-(\d+)", folder.name):
            parts = folder.parent.parent.name, named[1], f"seed {named[2]}"
            return ", ".join(filter(None, parts))
        return str(self.record.get("title", folder.name)) if self.finished else folder.name

    @property
    def finished(self) -> bool:
        """Whether the run has its summary, which is written last."""
        return (self.folder / "summary.json").exists()

    def summary(self) -> dict[str, Any]:
        """The content of `summary.json`."""
        if not self.finished:
            resume = for_caller("`sim.resume`", "`koinesim resume`")
            raise InputError(f"{self.folder} is unfinished. Finish it with {resume}.")
        summary = self._stored_summary()
        lags = any(summary["train"][name] not in (1, None) for name in ("success", "coherence"))
        if summary["ended"] == "settled" and lags:
            # Early versions stored the scores of the last window, which lag the consensus.
            last = self.curves().row(-1, named=True)
            summary["train"] = {name: last.get(name) for name in summary["train"]}
        return summary

    def _stored_summary(self) -> dict[str, Any]:
        return read_json(self.folder / "summary.json")

    @cached_property
    def founders(self) -> int:
        """The number of agents at the start, which counts given per agent refer to."""
        if self.finished:
            return int(self._stored_summary()["agents"])
        return self.agents().filter(pl.col("joined_game").fill_null(0) == 0).height

    def count(self, games: int | str, name: str, least: int = 1) -> int:
        """Turn `5000` or `"100 per agent"` into a number of games."""
        try:
            number = in_games(games, self.founders if isinstance(games, str) else 0)
        except InputError as error:
            raise InputError(f"{name} is {games!r}: {error}.") from error
        if number < least and not isinstance(games, str):
            raise InputError(f"{name} is {games!r}: give {least} or more.")
        return max(number, least)

    @property
    def window(self) -> int:
        """The scenario's `window`, in games."""
        return self.count(self.record["scenario"]["window"], "window")

    @property
    def inventory_window(self) -> int:
        """The scenario's `inventory_window`, in turns as speaker."""
        return int(self.record["scenario"]["inventory_window"])

    def window_or(self, window: Count) -> int:
        """This window in games, or the scenario's if it is None."""
        return self.window if window is None else self.count(window, "window")

    @property
    def keeps_log(self) -> bool:
        """Whether every game is there, and not only the curves."""
        return not self.has("recent")

    @property
    def settled(self) -> bool:
        """Whether the run ended at consensus. Its curves are then those of playing on."""
        return self.finished and self._stored_summary().get("ended") == "settled"

    @property
    def last_change(self) -> float:
        """The game after which the curves of a settled run are flat. Infinite for any other."""
        return self._stored_summary()["games"] + 1.1 * self.window if self.settled else math.inf

    def _path(self, name: str) -> Path:
        # Some names come out of stored tables, and must not lead out of the folder.
        return inside(self.folder, f"{name}.parquet")

    def has(self, name: str) -> bool:
        """Whether the folder has this table."""
        return self._path(name).exists()

    def table_names(self) -> list[str]:
        """The tables at the top of the folder."""
        return [path.stem for path in sorted(self.folder.glob("[!.]*.parquet"))]

    def has_columns(self, name: str, *columns: str) -> bool:
        """Whether the folder has this table, with these columns."""
        return self.has(name) and set(columns) <= set(scan(self._path(name)).collect_schema())

    def table(
        self, name: str, reason: str | None = None, columns: Sequence[str] = ()
    ) -> pl.DataFrame:
        """Read a table. Give the `reason` why a run may lack it, if any may."""
        return read(self._existing(name, reason), columns)

    def _existing(self, name: str, reason: str | None = None) -> Path:
        if self.has(name):
            return self._path(name)
        if reason is None and self.finished:
            raise InputError(
                f"{self.folder} has lost {name}.parquet: it was deleted, or not copied with the "
                "rest. Restore it, or play the run again in a new folder."
            )
        raise Absent(f"{self.folder} has no {name}.parquet: {reason or 'the run is unfinished'}.")

    def query(self, name: str, question: Callable[[pl.LazyFrame], pl.LazyFrame]) -> pl.DataFrame:
        """Ask a question of a table that may be too large to read whole."""
        with reading(path := self._existing(name)):
            return question(scan(path)).collect()

    def recorded_games(self) -> list[int]:
        """The game of each record of knowledge, and last that of the run's end."""
        name = "knowledge/records"
        games = self.table(name)["game"].to_list() if self.has(name) else []
        return [*games, self._stored_summary()["games"]]

    def recorded_agents(self) -> pl.DataFrame:
        """Each `agent` that was recorded at each `game` before the end, with its last `record`."""
        *games, end = self.recorded_games()
        paths = knowledge_parts(self.folder, "agents")
        rows = pl.concat(self.table(f"knowledge/{path.stem}") for path in paths)
        rows = rows.with_columns(game=pl.Series(games).gather(rows["record"]))
        return rows.filter(pl.col("game") != end).unique(["game", "agent"], keep="last")

    def recorded(self, name: str, keep: pl.Expr) -> pl.DataFrame:
        """The rows to `keep` of a learner's table, from each record and the end, by `game`."""
        games, agents = self.recorded_games(), self.recorded_agents().lazy()

        def kept(rows: pl.LazyFrame) -> pl.LazyFrame:
            return rows.join(agents, ["record", "agent"], maintain_order="left").filter(keep)

        paths = knowledge_parts(self.folder, name)
        parts = [self.query(f"knowledge/{path.stem}", kept) for path in paths]
        end = pl.lit(games[-1], pl.Int64)
        parts.append(self.query(name, lambda rows: rows.with_columns(game=end).filter(keep)))
        return pl.concat(parts, how="diagonal_relaxed").drop("record", strict=False)

    def log(self, needed_for: str | None = None) -> LogReader:
        """The training games. Say what they are `needed_for`, to refuse a run that kept none."""
        log = LogReader(self.folder)
        if needed_for:
            log.require_whole(needed_for)
        return log

    def worlds(self, prefix: str = "") -> list[int]:
        """The numbers of the worlds that have a table `worlds/{prefix}N`."""
        paths = sorted((self.folder / "worlds").glob(f"{prefix}[0-9]*.parquet"))
        return [int(path.stem.removeprefix(prefix)) for path in paths]

    def entities(self, worlds: Iterable[int] | None = None, prefix: str = "") -> pl.DataFrame:
        """Those tables in one, where `world` and `topic` name an entity as the log does."""
        tables = (
            self.table(f"worlds/{prefix}{world}").with_columns(
                world=pl.lit(world, pl.Int16), topic=pl.col("entity").cast(pl.Int32)
            )
            for world in (self.worlds(prefix) if worlds is None else worlds)
        )
        none = pl.DataFrame(schema={"world": pl.Int16, "topic": pl.Int32})
        return pl.concat([none, *tables], how="diagonal_relaxed")

    def places(self) -> dict[int, str]:
        """The community that each `place` in the log stands for."""
        return dict(self.table("communities").iter_rows()) if self.has("communities") else {}

    def agents(self) -> pl.DataFrame:
        """Each agent's id, label, community and role, when it joined and left, and any `x` and `y`.

        Those are its position at the start. A newcomer has that of the agent whose seat it took.
        Rows are in order of id, and travellers count as one `community`.

        >>> results.agents().group_by("community").len()
        """
        agents = self.table("agents")
        agents = agents.set_sorted("agent") if agents["agent"].is_sorted() else agents.sort("agent")
        name = TRAVELLERS
        while name in agents["community"]:
            name += " (by role)"
        travels = (pl.col("role") == "traveller") & pl.col("community").is_null()
        return agents.with_columns(
            community=pl.when(travels).then(pl.lit(name)).otherwise("community")
        )

    def labelled(self, frame: pl.DataFrame, *columns: str) -> pl.DataFrame:
        """Put labels in place of the agent ids in these columns."""
        labels = self.agents()["label"]
        return frame.with_columns(labels.gather(frame[name]).alias(name) for name in columns)

    def agent_id(self, label: object) -> int:
        """The id of the agent with this label."""
        labels = self.agents()["label"]
        require_known([str(label)], labels, "No agent is labelled")
        return int((labels == str(label)).arg_true()[0])

    def forms(self) -> pl.DataFrame:
        """The spelling of each word."""
        if self.has("words"):
            return self.table("words").select(pl.col("word").cast(pl.Int32), "form")
        return pl.DataFrame(schema={"word": pl.Int32, "form": pl.String})

    def spelled(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Add each word's form, right after its number."""
        forms, words = self.forms(), frame["word"]
        spelling = words.replace_strict(forms["word"], forms["form"], default=words.cast(pl.String))
        after = frame.get_column_index("word") + 1
        return frame.clone().insert_column(after, spelling.alias("form"))

    def games(self, labels: bool) -> pl.LazyFrame:
        """The log, with ids or with labels and forms."""
        games = self.log().scan()
        if not labels:
            return games
        names, forms = pl.lit(self.agents()["label"]), self.forms()
        if self.has_columns("words", "tokens"):
            tokens = self.table("words").select(pl.col("word").cast(pl.Int32), "tokens")
            games = games.join(tokens.lazy(), on="word", how="left", maintain_order="left")
        return games.with_columns(
            *spellings(games.collect_schema().names(), forms["word"], forms["form"]),
            speaker=names.gather(pl.col("speaker")),
            listener=names.gather(pl.col("listener")),
        )

    def events(self) -> pl.DataFrame:
        """Each event that fired: when, what and to whom.

        >>> results.events().select("game", "name", "agents")
        """
        agents = self.agents()
        label = pl.element().replace_strict(agents["agent"], agents["label"])
        # Null stands for the same agents as at the event's last firing.
        labelled = self.table("events").with_columns(pl.col("agents").list.eval(label))
        return labelled.with_columns(pl.col("agents").forward_fill().over("name"))

    def unsensed(self) -> pl.DataFrame:
        """The sensors that each agent cannot read at the end, and whether they failed.

        >>> results.unsensed().filter("failed")
        """
        unsensed = self.table("unsensed", "its learner has no world")
        names = self.table("sensors")["sensor"].gather(unsensed["channel"])
        return self.labelled(unsensed.select("agent", names, "failed"), "agent")

    def perturbations(self) -> pl.DataFrame:
        """When each event that changed something fired."""
        if not self.has("events"):
            return pl.DataFrame(schema=EVENT_COLUMNS)
        events = self.table("events", columns=EVENT_COLUMNS.names()).cast(EVENT_COLUMNS)
        return events.filter(~pl.col("kind").is_in(MEASUREMENTS))

    def observations(self) -> pl.DataFrame:
        """Each recorded value once, with agent ids, and without the means stored for curves."""
        stored = self.table("observations", "its learner has no `observe`")
        once = stored.unique(["game", "time", "name", "agent"], keep="last", maintain_order=True)
        agent = pl.col("agent")
        return once.filter(agent.is_not_null() | (agent.count().over("name") == 0))

    def require_curve(self, metric: str, known: list[str]) -> None:
        """Refuse a metric that is not known, such as a measure that has only its final value."""
        if metric not in known and metric in (self.summary().get("observed") or ()):
            raise Absent(
                f"{self.title} has only the final value of {metric!r}. To follow it over time, "
                "add the event Record(every=...) to the scenario."
            )
        require_known([metric], known, "There is no curve of")

    def evaluations(self) -> pl.DataFrame:
        """One row per evaluation."""
        return self.table("evaluations", "it had no test and no evaluation")

    def evaluation_games(self, name: str) -> pl.DataFrame:
        """The games of the last evaluation of this name, with agent ids."""
        evaluations = self.evaluations()
        tables = evaluations.filter(pl.col("name") == name)["table"]
        if tables.is_empty():
            known = evaluations["name"].unique(maintain_order=True)
            raise Absent(f"{self.folder} has no evaluation named {name!r}. {suggest(name, known)}")
        return self.table(f"evaluations/{tables[-1]}")

    def curves(self, tracing: Tracing | None = None, shares: bool = False) -> pl.DataFrame:
        """The run's curves, with `PLAYED` if `shares`."""
        window, by, every, turns, last_game = tracing or Tracing()
        every = None if every is None else self.count(every, "every")
        turns = self.inventory_window if turns is None else self.count(turns, "inventory_window")
        wanted = self.window_or(window), by, every, turns
        # The last curves are kept for the next plot or interval, unless the run has gone on since.
        stamp = self.finished and (self.folder / "summary.json").stat().st_mtime_ns
        if not stamp or self._curves is None or self._curves[0] != (stamp, wanted):
            self._curves = (stamp, wanted), self._traced(*wanted)
        curves = self._curves[1].drop([] if shares else PLAYED, strict=False)
        return curves if last_game == math.inf else curves.filter(pl.col("game") <= last_game)

    def _traced(self, window: int, by: Grouping, every: int | None, turns: int) -> pl.DataFrame:
        log, (agents, column), end = self.log(), self.grouped(by), None
        if self.settled:
            # The curves go on as far as the run was to play, if they then have few enough points.
            groups = agents["agent" if column in PLAYERS else column].n_unique() if column else 1
            games, duration = map(self.record["scenario"].get, ("games", "duration"))
            games = math.inf if games is None else self.count(games, "games", least=0)
            end, most = planned_end(log, games, duration or math.inf), MAX_ONWARD_POINTS / groups
            while (end // every if every else len(grid(end))) > most and end > 2 * self.last_change:
                end //= 2
        curves = trace(log, agents, window, turns, column, every, end)
        if self.has("observations"):
            curves = with_measures(curves, self.table("observations"), agents, column)
        return curves

    def grouped(self, by: Grouping) -> tuple[pl.DataFrame, By | None]:
        """The agents, and the name under which this grouping divides them."""
        agents = self.agents()
        if isinstance(by, frozenset):
            hit = pl.col("label").is_in(list(by)) | ARRIVAL.is_in(list(by)).fill_null(False)
            return agents.with_columns(hit=hit), "hit"
        if by is None or by in PLAYERS:
            return agents, by
        require_known([by], [*PLAYERS, *GROUPINGS, "hit"], "Curves cannot go by")
        if by not in agents.columns or (by == "community" and not agents[by].count()):
            raise Absent(f"{self.folder} has no {GROUPINGS[by]}. Use another `by`.")
        return agents, by
