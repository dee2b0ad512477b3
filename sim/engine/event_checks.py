"""Refusing an event that can never fire, selects nobody, or does not apply to the run."""

from math import inf

from sim.engine.timetable import ScheduledEvent
from sim.errors import InputError
from sim.settings.who import EVERYONE, Who
from sim.state.simulation import Simulation

MAX_FIRINGS = 10_000_000


def check_event(sim: Simulation, entry: ScheduledEvent, new: bool, alone: bool) -> None:
    """Check an event that has not fired. `alone` says that nothing else changes the run.

    One that is not `new` has passed before, and is not judged again by a later state, which could
    make a run impossible to resume. Only the length of the run may have changed under it.
    """
    try:
        if not entry.armed:
            _check_moments(sim, entry, estimate=new, alone=alone)
        if new:
            check_who(sim, entry.event.who)
            if entry.event.when:
                check_who(sim, entry.event.when.who, "when.")
            entry.event.check(sim)
    except ValueError as error:
        raise entry.blame(error) from error


def check_who(sim: Simulation, who: Who, part: str = "") -> None:
    """Refuse a choice of agents that cannot be made, unless others may yet join or come by."""
    if who == EVERYONE if part else sim.plan.processes and not who.has_region:
        return
    try:
        try:
            who.select(sim.society, sim.streams.generator("check"))
        except ValueError:
            join = sim.plan.processes or any(other.event.recruits for other in sim.plan.events)
            if not (join or (who.has_region and sim.society.moving)):
                raise
            if part or who.has_region:  # A rule would wait for ever on a misspelt community.
                who.members(sim.society)
                who.check_reach(sim.society)
    except ValueError as error:
        raise InputError(f"{part}{error}") from error


def _check_moments(sim: Simulation, entry: ScheduledEvent, estimate: bool, alone: bool) -> None:
    (timed, start), plan = entry.earliest, sim.plan
    unit, now, end = ("time", sim.now, plan.duration) if timed else ("game", sim.game, plan.games)
    if start == inf:
        return
    if entry.every == 0:
        raise InputError("`every` comes to less than one game. Lengthen it.")
    if entry.until.value <= start:
        raise InputError(f"`until_{unit}` must come after {unit} {start:,}.")
    if start < now:
        raise InputError(f"it can never fire: the saved state is already at {unit} {now:,}.")
    likely_end = min(end, _latest(sim, timed)) if estimate else inf
    if alone:
        end = min(end, likely_end)
    rule = entry.event.when
    if estimate and rule and (needed := sim.count(rule.window)) >= plan.games - sim.game:
        raise InputError(
            f"it can never fire: its trigger must hold for {needed:,} games, and the run has only "
            f"{plan.games - sim.game:,.0f} to play. Shorten `when.window`, or make the run longer."
        )
    if start >= end and entry.event.at_game == "fork" and not entry.event.measures:
        raise InputError(
            f"it can never fire: the fork is at game {start:,}, where the run ends. `games` counts "
            "from the start of the run that is forked, so raise it."
        )
    if start > end or (start == end and not entry.event.measures):
        raise InputError(
            f"it can never fire: it is due at {unit} {start:,}, and the run ends by {unit} "
            f"{end:,.0f}. Make `at_{unit}` earlier, or the run longer."
        )
    # Where the end is not known, the repeats in one unit of time stand for them all.
    span = min(likely_end if likely_end < inf else start + 1, entry.until.value) - start
    if span / entry.every > MAX_FIRINGS and not (entry.event.for_games or entry.event.for_time):
        raise InputError(f"it would fire over {MAX_FIRINGS:,} times. Lengthen `every`.")


def _latest(sim: Simulation, timed: bool) -> float:
    """The time that a length in games cannot outlast, or the reverse, at a steady rate."""
    society = sim.society
    if not society.steady or not society.rate:
        return inf
    games = sim.plan.games - sim.game if timed else (sim.plan.duration - sim.now) * society.rate
    # Poisson counts do not stray eight standard deviations.
    games += 8 * max(games, 0) ** 0.5 + 20
    return float(sim.now + games / society.rate if timed else sim.game + games)
