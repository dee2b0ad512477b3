"""One run that has no control, cut at its events, with its success before and after each."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import polars as pl
import scipy

from sim.analysis.comparing.curves import NEWCOMERS
from sim.analysis.comparing.gaps import RESOLUTION, Gaps, excess_scatter
from sim.analysis.comparing.intervals import floats
from sim.analysis.reading.run_folder import MEASUREMENTS, RunFolder
from sim.core.arrays import Integers
from sim.metrics.outcomes import COUNTS, WindowCounts

MAX_FIRINGS = 6
"""An event that fires more often than this is one steady disturbance."""
NEAR = 100
"""Events within so many games of each other count as simultaneous."""
FIRST_BLOCK, GROWTH, EARLIER_BLOCKS, LATER_BLOCKS = 50, 1.2, 40, 300
MIN_GAMES, ENOUGH_GAMES = 20, 100
"""Fewer games than the first give no level. A window with fewer than the second is widened."""
MIN_BLOCKS = 20
"""Among fewer, the bends of learning and of the dip itself would pass for scatter."""
RATE = pl.col("good") / pl.col("counted")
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


class Levels(NamedTuple):
    """Each is None where too few games were played to tell."""

    before: float | None = None
    lowest: float | None = None
    """Also None unless the rate fell by more than chance would give."""
    after: float | None = None
    lowest_games: tuple[int, int] | None = None
    """The first game of the stretch in which it was lowest, and the one after its last."""
    still_lower: bool = False
    """Whether the level after is below the one before by more than chance would give."""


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
    blocks = _counted(run, episode, hit) if run.keeps_log else {"all": _stored(run, episode)}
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
    if run.settled and episode.stop >= run.summary()["games"]:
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


def _counted(run: RunFolder, episode: Episode, hit: Integers | None) -> dict[str, pl.DataFrame]:
    """The `COUNTS` in each block. A game is of those hit if either player had been by then."""
    edges = _edges(episode, run.window)
    tally = WindowCounts(edges, int(edges[-1]), 2)
    for first, games in run.log().arrays(["speaker", "listener", "outcome", "coherent"], edges[0]):
        if first >= edges[-1]:
            break
        group = np.zeros(len(games["outcome"]), np.int64)
        if hit is not None:
            numbers = first + np.arange(len(group))
            since = np.minimum(hit[games["speaker"]], hit[games["listener"]])
            group[np.where(numbers < episode.start, since < NEVER, since <= numbers)] = 1
        tally.add_by_group(first, games, [group])
    counts = np.diff(tally.windows(len(edges)))
    groups = {"all": counts.sum(axis=1)} | ({} if hit is None else {"hit": counts[:, 1]})
    spans = {"first": edges[:-1], "stop": edges[1:]}
    return {
        name: pl.DataFrame(spans | dict(zip(COUNTS, own, strict=True)))
        for name, own in groups.items()
    }


def _stored(run: RunFolder, episode: Episode) -> pl.DataFrame:
    """The counts of a run without a log, from those windows of its curves that do not overlap."""
    curves, window, start = run.curves(), run.window, episode.start
    games, history = curves["game"].to_numpy(), max(episode.previous, episode.calm - window)
    firsts = (games - window).clip(0)
    rows: list[int] = []
    for row in np.flatnonzero((firsts >= history) & (games <= start))[::-1]:
        if not rows or games[row] <= firsts[rows[0]]:
            rows.insert(0, row)
    after = np.flatnonzero((games > start) & (games <= episode.stop))
    # The first window may reach a little before the event, so that a brief dip is not missed.
    for row in after[max((firsts[after] <= start).sum() - 1, 0) :]:
        if not rows or games[rows[-1]] <= max(firsts[row], start):
            rows.append(row)
    played = pl.col("game").clip(0, window)
    dropped = (played * pl.col("lost")).fill_null(0).round()
    won = ((played - dropped) * pl.col("success")).fill_null(0).round()
    first = pl.Series(np.where(games > start, firsts.clip(start), firsts))
    return curves.select(first=first, stop="game", played=played, dropped=dropped, won=won)[rows]


def levels(earlier: pl.DataFrame, later: pl.DataFrame, window: int) -> Levels:
    """Compare the games since an event with those before it.

    Each row is a block of games from `first` up to `stop`, in which `good` of the `counted` games
    went well. The level before stands in for the control that `recovery` would have.
    """
    earlier, later = _merged(earlier), _merged(later)
    last = _last(earlier, window) if earlier.height else earlier
    if later.is_empty():
        return Levels(_rate(last) if last.height else None)
    # The level after must not reach back into the dip.
    final = _last(later, min(window, (later["stop"][-1] - later["first"][0]) // 4))
    if earlier.is_empty():
        return Levels(after=_rate(final))
    before, after, count = _rate(last), _rate(final), later.height
    gaps = _gaps(earlier, last, later)
    # A rate that wanders gets further from where it was the longer it is given.
    since = (later["stop"] - earlier["stop"][-1]).to_numpy()
    spans = since / (earlier["stop"][-1] - earlier["first"][0])
    wandering = replace(gaps, drift=gaps.drift + 2 * _wander(earlier) * (1 + 3 * spans))
    if (dip := wandering.clearest_excess(0, 0)) is None:
        return Levels(before, after=after)
    # Which stretch is the lowest does not depend on how sure the level before is.
    exact = replace(gaps, drift=np.zeros(count))
    first, stop = exact.bottom(exact.clearest_excess(0, 0) or dip)
    bottom = min(later[first:stop], final, key=_rate)
    lower = before - after > RESOLUTION * gaps.error(count - final.height, count)
    games = bottom["first"][0], bottom["stop"][-1]
    return Levels(before, _rate(bottom), after, games, bool(lower))


def _rate(blocks: pl.DataFrame) -> float:
    return float(blocks["good"].sum()) / float(blocks["counted"].sum())


def _merged(blocks: pl.DataFrame) -> pl.DataFrame:
    """Blocks joined until each has `MIN_GAMES`. What is left over joins the last."""
    numbers, number, held = [], 0, 0
    for counted in blocks["counted"]:
        numbers.append(number)
        if (held := held + counted) >= MIN_GAMES:
            number, held = number + 1, 0
    joined = blocks.group_by(block=pl.Series(numbers, dtype=pl.Int64).clip(None, number - 1))
    totals = joined.agg(pl.min("first"), pl.max("stop"), pl.sum("good", "counted"))
    return totals.sort("block").filter(pl.col("block") >= 0)


def _last(blocks: pl.DataFrame, window: int) -> pl.DataFrame:
    """The blocks of the last window, and as many more as make `ENOUGH_GAMES`.

    The mean of a rate that is changing fast lags it, so then only the later blocks count.
    """
    behind = pl.col("counted").cum_sum(reverse=True) - pl.col("counted")
    last = blocks.filter((pl.col("first") >= pl.max("stop") - window) | (behind < ENOUGH_GAMES))
    while (half := last.height // 2) and (games := last[half:]["counted"].sum()) >= ENOUGH_GAMES:
        whole = _rate(last)
        variance = whole * (1 - whole) * (1 / float(games) - 1 / float(last["counted"].sum()))
        if abs(_rate(last[half:]) - whole) <= RESOLUTION * np.sqrt(variance):
            break
        last = last[half:]
    return last


def _gaps(earlier: pl.DataFrame, last: pl.DataFrame, later: pl.DataFrame) -> Gaps:
    """How far each later block lies below the `last` of the earlier ones, with the noise."""
    before, (values, weights) = _rate(last), floats(later, RATE, "counted")
    # Near 0 or 1, the level before understates the noise of a rate that has left it.
    between = (before + values) / 2
    variances = np.maximum(between * (1 - between), before * (1 - before))
    rates, counted = floats(pl.concat([earlier, later]), RATE, "counted")
    noise = (rates * (1 - rates) + 1 / counted) / counted
    if len(rates) >= MIN_BLOCKS:
        variances *= excess_scatter(np.diff(rates, 2), noise[:-2] + 4 * noise[1:-1] + noise[2:])
    # However many games follow, the level before stays as uncertain as it was.
    drift = variances / float(last["counted"].sum())
    steps = MIN_GAMES * np.arange(1.0, len(values) + 1)
    return Gaps(steps, steps, values, before - values, weights, variances, drift, MIN_GAMES, False)


def _wander(blocks: pl.DataFrame) -> float:
    """The variance of a rate about a curve that only rises, as learning does, beyond counting."""
    rates, counted = floats(blocks, RATE, "counted")
    rising = scipy.optimize.isotonic_regression(rates, weights=counted)
    squares = float(counted @ (rates - rising.x) ** 2)
    noise = float(np.mean(rising.x * (1 - rising.x))) * (len(rates) - len(rising.weights))
    return max(squares - noise, 0) / float(counted.sum())
