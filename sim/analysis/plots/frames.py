"""Choosing the games at which an animation has its frames: at events, and where things change."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from sim.analysis.language.dialects import Clustered
from sim.analysis.reading.run_folder import RunFolder
from sim.core.arrays import Floats, Integers

CANDIDATES = 1000
"""The evenly spaced games that frames are chosen from. Many more follow the start and events."""


def where_words_change(run: RunFolder, frames: int) -> Integers:
    """About `frames` games, which stand closest together where agents change their words.

    Words change when games fail, and fastest just after the start or an event.
    """
    end = run.summary()["games"]
    starts = np.union1d(0, _events(run, frames))
    soon_after = (starts[:, None] + np.geomspace(1, end, CANDIDATES // 4)).ravel()
    games = np.r_[starts, soon_after, np.linspace(0, end, CANDIDATES)]
    games = np.unique(games.round().clip(max=end).astype(np.int64))
    failures, last = np.zeros(len(games)), 0
    for chunk in run.log().chunks(["game", "outcome"]):
        failed = chunk.filter(pl.col("outcome") != "success")
        failures += np.diff(np.searchsorted(failed["game"].to_numpy(), games), prepend=0)
        last = failed.filter(pl.col("outcome") != "lost")["game"].to_numpy().max(initial=last)
    # A lost game can teach a word too, but only while agents still disagree.
    failures[np.searchsorted(games, last) + 2 :] = 0
    since = games - starts[np.searchsorted(starts, games).clip(1) - 1]
    early = failures / (since + run.founders)
    return chosen(run, games, [failures, early, _motion(run, games, frames)], frames)


def where_dialects_change(run: RunFolder, measured_at: Integers, frames: int) -> Integers:
    """The measurements and the events, and games between them if agents move."""
    if len(measured_at) == 1:
        return measured_at
    end = run.summary()["games"]
    between = np.linspace(measured_at[0], end, frames).round().astype(np.int64)
    games = np.union1d(np.union1d(measured_at, between), _events(run, frames))
    moving = _motion(run, games, frames) * (games > measured_at[0])
    shown = chosen(run, games, [np.isin(games, measured_at).astype(float), moving], frames)
    return np.union1d(shown, measured_at if len(measured_at) <= frames else measured_at[[0, -1]])


def chosen(run: RunFolder, games: Integers, changes: list[Floats], frames: int) -> Integers:
    """Of these games: the first, the last, one at each event, and the rest at equal change.

    Each of the `changes` says how much happened between each game and the one before it. They
    count equally. Events leave at least half of `frames` to the changes.
    """
    at_events = np.searchsorted(games, _events(run, frames)).clip(max=len(games) - 1)
    fixed = np.union1d([0, len(games) - 1], at_events)
    shares = [change / change.sum() for change in changes if change.any()]
    progress = np.cumsum(np.sum(shares, axis=0)) if shares else games - games[0]
    count = max(frames - len(fixed), frames // 2 - 1)
    steps = np.linspace(0, progress[-1], count + 2)[1:-1]
    return games[np.union1d(fixed, np.searchsorted(progress, steps))]


def nearest(measured: Clustered, games: Sequence[int]) -> list[int]:
    """The position of the measurement nearest to each of these games."""
    at = np.array([moment.game for moment, _ in measured])
    return list(dict.fromkeys(int(np.abs(at - game).argmin()) for game in games))


def _events(run: RunFolder, frames: int) -> Integers:
    """The games of the firings. If they outnumber the frames, only each event's first."""
    events = run.perturbations()
    if events["game"].n_unique() > frames:
        events = events.filter(pl.struct("name", "phase").is_first_distinct())
    games = np.unique(events["game"].to_numpy())
    return games[:: max(-(-len(games) // frames), 1)]


def _motion(run: RunFolder, games: Integers, frames: int) -> Floats:
    """The games that pass, if the society changes all the time, and else zeros."""
    moves = run.has("courses") or (run.has("moves") and run.table("moves").height > 0)
    restless = moves or run.perturbations()["game"].n_unique() > frames
    return np.diff(games, prepend=games[0]) * float(restless)
