"""One run cut at its events, with the games before and after each, counted in blocks."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from sim.analysis.comparing.levels import Levels, levels
from sim.analysis.reading.run_folder import MEASUREMENTS, NEWCOMERS, RunFolder
from sim.core.arrays import Integers
from sim.metrics.outcomes import COUNTS, WindowCounts

MAX_FIRINGS = 6
"""An event that fires more often than this is one steady disturbance."""
NEAR = 100
"""Events within so many games of each other count as simultaneous."""
FIRST_BLOCK, GROWTH, EARLIER_BLOCKS, LATER_BLOCKS = 50, 1.2, 40, 300
NEVER = np.iinfo(np.int64).max


@dataclass
class Episode:
    """A firing, the end of a lasting one, or all firings of an event that is repeated steadily."""

    firings: pl.DataFrame
    """Its rows of the table of events."""
    previous: int = 0
    """Where the stretch before it begins."""
    start: int = 0
    stop: int = 0
    """The game of the next episode, or the run's end."""
    others: list[str] = field(default_factory=list)
    """The other events that fire or end between `start` and `stop`."""
    ended: int | None = None
    """The game at which it was undone, if it lasted."""

    @property
    def game(self) -> int:
        return int(self.firings["game"][0])

    @property
    def calm(self) -> int:
        """From which game on it shows what chance does. Earlier ones may hold another's dip."""
        later_half = min((self.previous + self.start) // 2, self.start - NEAR)
        return max(later_half, self.previous) if self.previous else 0


def episodes(run: RunFolder) -> list[Episode]:
    """The episodes of a finished run, in order."""
    events = run.table("events").with_row_index().filter(~pl.col("kind").is_in(MEASUREMENTS))
    near, found = min(NEAR, run.window), []
    for own in events.partition_by("name", "kind"):
        if (starts := own.filter(phase="start")).height > MAX_FIRINGS:
            found.append(Episode(starts))
            continue
        for row in own.with_columns(pl.col("agents").forward_fill()).iter_slices(1):
            # Of several firings under one name, nothing says which one has ended.
            if row["phase"][0] == "end" and starts.height == 1:
                found[-1].ended = row["game"][0]
                if row["game"][0] - found[-1].game < near:
                    continue
            found.append(Episode(row))
    found.sort(key=lambda episode: episode.firings["index"][0])
    cuts: list[int] = []
    for episode in found:
        cuts += [episode.game] if not cuts or episode.game - cuts[-1] >= near else []
    bounds = [0, *cuts, max(run.summary()["games"], *cuts, 0)]
    for episode in found:
        index = int(np.searchsorted(cuts, episode.game, "right"))
        episode.previous, episode.start, episode.stop = bounds[index - 1 : index + 2]
        inside = pl.col("game").is_between(episode.start, episode.stop, "left")
        others = events.filter(inside, pl.col("name") != episode.firings["name"][0])
        episode.others = others["name"].unique(maintain_order=True).to_list()
    return found


def first_hit(episode: Episode, agents: int) -> Integers:
    """For each agent, the game at which the episode first hit it, or `NEVER`.

    A newcomer who takes an agent's place is hit with it.
    """
    hits = episode.firings.select("game", "agents", newcomers=NEWCOMERS)
    games = np.full(agents, NEVER)
    for column in ("agents", "newcomers"):
        each = hits.select("game", column).explode(column).drop_nulls()
        np.minimum.at(games, each[column].to_numpy(), each["game"].to_numpy())
    return games


def measure(run: RunFolder, episode: Episode, hit: Integers | None) -> dict[str, Levels]:
    """Success for `all` and for those `hit`, and the share of all games that were `heard` out."""
    edges = _edges(episode, run.window)
    blocks = _counted(run, edges, episode.start, hit) if run.keeps_log else _stored(run, episode)
    heard = pl.col("played") - pl.col("dropped")

    def sides(group: str, good: pl.Expr, counted: pl.Expr) -> tuple[pl.DataFrame, pl.DataFrame]:
        own = blocks[group].select("first", "stop", good=good, counted=counted)
        earlier = pl.col("stop") <= episode.start
        return own.filter(earlier), own.filter(~earlier)

    won = {group: sides(group, pl.col("won"), heard) for group in blocks}
    found = {group: levels(*won[group], run.window) for group in blocks}
    if "hit" in found and found["hit"].before is None:
        # Newcomers have no level before, and are held against that of the society they join.
        joined = levels(won["all"][0], won["hit"][1], run.window)
        found["hit"] = joined._replace(before=None, still_lower=False)
    summary = run.summary()
    if run.settled and episode.stop >= summary["games"]:
        # The last games lag the consensus that ended the run.
        agreed = (group for group, own in found.items() if own.after is not None)
        found |= {group: found[group]._replace(after=1.0, still_lower=False) for group in agreed}
    return found | {"heard": levels(*sides("all", heard, pl.col("played")), run.window)}


def _edges(episode: Episode, window: int) -> Integers:
    """Where blocks begin and end. They are short right after the event, where a dip is sharpest."""
    start, stop = episode.start, episode.stop
    history = start - episode.calm
    back = np.append(np.linspace(0, history, EARLIER_BLOCKS + 1), min(window, history))
    longest = max(window // 4, (stop - start) // LATER_BLOCKS, 1)
    sizes = np.minimum(FIRST_BLOCK * GROWTH ** np.arange(2.0 * LATER_BLOCKS), longest)
    on = np.minimum([*sizes.cumsum(), max(stop - start - window, 0)], stop - start)
    return np.unique(np.concatenate([start - back, start + on]).astype(np.int64))


def _counted(
    run: RunFolder, edges: Integers, start: int, hit: Integers | None
) -> dict[str, pl.DataFrame]:
    """The `COUNTS` between the edges. A game is of those hit if either player had been by then."""
    tally = WindowCounts(edges, int(edges[-1]), 2)
    for first, games in run.log().arrays(["speaker", "listener", "outcome", "coherent"], edges[0]):
        if first >= edges[-1]:
            break
        group = np.zeros(len(games["outcome"]), np.int64)
        if hit is not None:
            numbers = first + np.arange(len(group))
            since = np.minimum(hit[games["speaker"]], hit[games["listener"]])
            group[np.where(numbers < start, since < NEVER, since <= numbers)] = 1
        tally.add_by_group(first, games, [group])
    counts = np.diff(tally.windows(len(edges)))
    groups = {"all": counts.sum(axis=1)} | ({} if hit is None else {"hit": counts[:, 1]})
    spans = {"first": edges[:-1], "stop": edges[1:]}
    return {
        name: pl.DataFrame(spans | dict(zip(COUNTS, own, strict=True)))
        for name, own in groups.items()
    }


def _stored(run: RunFolder, episode: Episode) -> dict[str, pl.DataFrame]:
    """The counts of a run without a log, from those windows of its curves that do not overlap."""
    window, game = run.window, pl.col("game")
    curves = run.curves().with_columns(first=(game - window).clip(0))
    after = curves.filter(game > episode.start, game <= episode.stop)
    # The first window may reach a little before the event, so that a brief dip is not missed.
    after = after.slice(max(int((after["first"] <= episode.start).sum()) - 1, 0))
    history = max(episode.previous, episode.calm - window)
    before = curves.filter(pl.col("first") >= history, game <= episode.start)
    rows: list[dict[str, Any]] = []
    edge = episode.start
    for row in before.reverse().iter_rows(named=True):
        if row["game"] <= edge:
            rows, edge = [row, *rows], row["first"]
    for row in after.iter_rows(named=True):
        if not rows or rows[-1]["game"] <= max(row["first"], episode.start):
            rows.append(row)
    played = game - pl.col("first")
    dropped = (played * pl.col("lost")).fill_null(0).round()
    won = ((played - dropped) * pl.col("success")).fill_null(0).round()
    blocks = pl.DataFrame(rows, schema=curves.schema)
    first = pl.when(game > episode.start).then(pl.col("first").clip(episode.start))
    blocks = blocks.with_columns(since=first.otherwise("first"))
    return {"all": blocks.select(first="since", stop=game, played=played, dropped=dropped, won=won)}
