"""The encounter process, which starts every game, and stops wherever anything else is due."""

from collections import Counter
from collections.abc import Callable
from math import inf, nextafter
from typing import TYPE_CHECKING, Any

import numpy as np

from learning import Convention, StepError
from learning.mixed import kinds_of
from sim.core.arrays import Floats
from sim.engine.ahead import Travellers, replace_ahead, turnover_ahead
from sim.engine.environment import EVENTS, GAMES, RANKS_PER_GAME, WAKE, Process
from sim.engine.events import EventSchedule
from sim.engine.playing import GamePlay
from sim.engine.timetable import IN_GAMES, IN_TIME, ScheduledEvent
from sim.engine.watches import Watch, Watches
from sim.errors import InputError
from sim.events import Turnover
from sim.games.evaluation import EvaluationStopped
from sim.games.log import LogWriter
from sim.randomness import PAGE_GAMES
from sim.state.knowledge import overrides
from topology import Encounters

if TYPE_CHECKING:
    from sim.engine.ties import TieBlock

MAX_IDLE_REPEATS = 10_000
"""Repeats may go on for ever without bringing two agents together. Each gets this many tries."""
FIRST_BLOCK = 512
"""Blocks begin this short, and double, so that a run that soon settles prepares few games."""
LEAST_REACH = 32
"""A block in which events fire is twice as long as the last one got, and this many games more."""
FEWEST_FIRINGS = 3
"""For fewer firings than this, it is quicker to end the block at each."""
NO_GAMES = Encounters(np.empty(0), *[np.empty(0, np.int32)] * 3)


def _firings_before(game: float, entries: list[ScheduledEvent]) -> float:
    return sum(max(game - entry.due[IN_GAMES], 0) / entry.every for entry in entries)


class EncounterProcess:
    """Starts each game, in a block or as messages. Where it pauses has no effect on any result."""

    def __init__(self, games: GamePlay, schedule: EventSchedule, watches: Watches) -> None:
        sim = games.sim
        self._sim, self._env, self._log = sim, games.env, games.log
        self._games, self._schedule, self._watches = games, schedule, watches
        self._travellers = Travellers(games)
        self._settles = overrides(sim.learner, "settled")
        self._every = sim.learner.update_interval(sim.plan.founders)
        self._timed = self._settles and any(
            type(kind).settled is not Convention.settled for kind in kinds_of(sim.learner)
        )
        """Whether the time of consensus is taken here. A convention's vocabulary knows it."""
        self._consensus: int | None = None
        """The learner has been settled before every game from this one on."""
        self._last_turn = 0
        """The game at which that last began or ended."""
        self._ended: str | None = None
        self._updated = 0
        """The game before which the learner was last updated."""
        self._settled_since: int | None = None
        self._firing = False
        """Whether the events before the next game have begun to fire."""
        self._idle: Counter[str] = Counter()
        """How often each event had fired, and how often the process woke, since games ran out."""
        self._users_until, self._asked = -inf, 0
        self._inside: list[ScheduledEvent] = []
        """The events that fire inside the block in hand."""
        self._reach = FIRST_BLOCK
        self.stop: Watch | None = None
        """The scenario's stopping rule."""
        self.appointments = 0
        """How often it has stopped for something else. With the game, this says where a run is."""
        self._last_firing = -1, -1
        self.halfway = False
        """Whether a signal stopped it inside an evaluation, and so not at a pause."""

    def save(self) -> dict[str, Any]:
        return {
            "updated": self._updated,
            "settled_since": self._settled_since,
            "consensus": self._consensus,
            "firing": self._firing,
        }

    def restore(self, saved: dict[str, Any]) -> None:
        self._updated, self._settled_since = saved["updated"], saved["settled_since"]
        self._firing, self._consensus = saved["firing"], saved.get("consensus")

    def play(self, pause: Callable[[], bool], games: float = inf) -> str | None:
        """Play to the end and say why it came, or return None as soon as `pause` is true.

        No game from number `games` on is started: `pause` must be true by then.
        """
        self._ended = None
        try:
            self._env.run(self._env.spawn(self._encounters(pause, games)))
        except StepError as error:
            raise InputError(str(error)) from error
        except EvaluationStopped:
            self.halfway = True
            return None
        self._sim.now = self._env.now
        return self._ended

    def close(self) -> None:
        """Let the open games end. No event fires and no traveller moves any more."""
        self._sim.now = self._sim.last_start
        self._games.close()
        self._update()

    def _encounters(self, pause: Callable[[], bool], games: float) -> Process:
        sim, env, schedule = self._sim, self._env, self._schedule
        empty_until = -inf
        if self._firing:
            self._fire()
        while not self._is_over() and not pause():
            users = env.next_users_time()
            others, move = min(schedule.due[IN_TIME], users), self._travellers.next_move()
            horizon = min(others, move)
            end = min(horizon, sim.plan.duration)
            due = schedule.due[IN_GAMES] <= sim.game or self._update_is_due()
            met = NO_GAMES if end <= empty_until else self._upcoming(games - sim.game, end)
            empty_until = -inf
            exhausted = not len(met.time) and sim.society.exhausted
            if len(met.time) and not due:
                if move < (until := min(others, sim.plan.duration)):
                    # An event that fires inside a block may change whom the travellers meet.
                    asked = int(min(self._asked, schedule.due[IN_GAMES] - sim.game))
                    met = self._travellers.look_ahead(met, asked, until)
                last, cut = sim.game + len(met.time), len(met.time) < self._asked
                yield from self._play(met)
                # If `end` cut these games off, there is no need to ask for more before it.
                empty_until = end if cut and sim.game == last else -inf
            elif len(met.time) or (due and exhausted and sim.now < end):
                yield from self._wait_for_game(met.time.item(0) if len(met.time) else sim.now)
                self._fire()
            elif exhausted and not due and not self._may_revive():
                self._ended = "settled" if self._has_settled() else "no-encounters"
            elif horizon >= sim.plan.duration:
                self._ended = "settled" if self._has_settled() else "length"
            else:
                yield from self._wait_for_others(horizon, users)

    def _wait_for_game(self, time: float) -> Process:
        """Let all that comes before the next game happen. It starts at this time."""
        self._games.deliver(time)
        self._sim.now = time
        yield self._env.at(time, GAMES + self._sim.game * RANKS_PER_GAME)

    def _wait_for_others(self, horizon: float, users: float) -> Process:
        """Let users' processes, timed events and travellers act."""
        if users == horizon:
            self._sim.society.tick(horizon)
        self._games.deliver(nextafter(horizon, -inf))
        self._sim.now = horizon
        yield self._env.at(horizon, EVENTS)
        self._games.messages.update_log()
        self._schedule.fire_due(IN_TIME)
        yield self._env.at(horizon, WAKE)
        self._travellers.move_between_blocks(horizon)
        if users == horizon or self._env.users_processes:
            self._games.review()
        self.appointments += 1

    def _fire(self) -> None:
        self._firing = True
        self._update()
        self._games.messages.update_log()
        self._schedule.fire_due(IN_GAMES)
        self._firing = False
        # Events that are fired by hand one after another share a stop when they are played again.
        self.appointments += self._last_firing != (self._sim.game, self.appointments)
        self._last_firing = self._sim.game, self.appointments

    def _upcoming(self, games: float, end: float) -> Encounters:
        """The next games, up to whatever must happen before one of them."""
        sim, game = self._sim, self._sim.game
        self._inside, next_event = self._firing_inside()
        limit = min(
            games,
            sim.plan.games - game,
            self._games.block_size,
            max(game - self._last_turn, FIRST_BLOCK),
            PAGE_GAMES - game % PAGE_GAMES,
            next_event - game,
            self._watches.next_game - game,
            self._every - game % self._every if self._every else inf,
        )
        self._asked = int(limit) if limit > 1 and not self._update_is_due() else 1
        return sim.society.upcoming(*sim.streams.encounters(game, self._asked), end)

    def _firing_inside(self) -> tuple[list[ScheduledEvent], float]:
        """The events that are to fire inside the next block, and the game before which it ends."""
        sim, games, next_event = self._sim, self._games, self._schedule.due[IN_GAMES]
        if not (sim.game < next_event < inf and games.blocks and games.blocks.can_be_driven):
            return [], next_event
        inside, others = self._schedule.in_block()
        if not inside or _firings_before(others, inside) < FEWEST_FIRINGS:
            end = 0.0
        elif type(inside[0].event) is Turnover:
            end = turnover_ahead(sim, inside[0]) if games.can_be_divided and not self._timed else 0
        else:
            end = sim.game + self._reach if sim.society.plays_on_graph else 0
        return inside if end else [], min(others, max(next_event, end))

    def _play(self, met: Encounters) -> Process:
        sim, games, first = self._sim, self._games, self._sim.game
        may_settle, count, ties = self._may_settle(), len(met.time), None
        if not may_settle:
            self._settled_since = None
        if not games.blocks:
            timing = self._time_consensus if self._timed else None
            halts = self._halts_settled if may_settle else timing
            yield from games.messages.play(games.prepare(met), halts)
        else:
            watch, next_event = 0 if may_settle else -1, self._schedule.due[IN_GAMES]
            if self._timed:
                yield from self._wait_for_game(met.time.item(0))
                self._time_consensus()
                watch = int(self._consensus is not None)
            if may_settle and (self._settled_since is not None or sim.settled()):
                yield from self._wait_for_game(met.time.item(0))
                if self._halts_settled():
                    self._travellers.keep(first - 1)
                    return
                count = int(min(self._games_while_settling(met), next_event - first))
                # Agents who agree from the start still play one game.
                watch = int(self._settled_since is not None) if first else -1
            if self._inside and _firings_before(first + count, self._inside) < FEWEST_FIRINGS:
                count = int(min(count, next_event - first))
            soon, stretches = met if count == len(met.time) else met.head(count), None
            if next_event < first + count and type(self._inside[0].event) is Turnover:
                (entry,), fired = self._inside, self._inside[0].fired
                with entry.blamed():
                    stretches = replace_ahead(sim, entry, soon)
                self._note_fired(entry.fired - fired)
            elif next_event < first + count:
                from sim.engine.ties import TieBlock  # It imports numba.

                ties = TieBlock(sim, self._log, self._inside, soon)
                games.blocks.driver = ties.driver
            games.play_blocks(soon, watch, stretches)
            games.blocks.driver = None
            self.appointments += self._travellers.keep(sim.game - 1)
        if sim.game == first:
            sim.now = self._env.now
            return
        if (path := "blocks" if games.blocks else "messages") not in games.paths:
            games.paths.append(path)
        sim.last_start = met.time.item(sim.game - first - 1)
        sim.society.advance(met, sim.game - first)
        self._idle.clear()
        # Messages without latency arrive before anything else is decided.
        sim.now = max(sim.last_start, self._env.now)
        yield self._env.at(sim.now, GAMES + sim.game * RANKS_PER_GAME - 1)
        if ties:
            yield from self._after_rules(ties, met.time[sim.game - first : count], sim.game - first)
        elif self._inside:
            self._reach = min(2 * self._reach, PAGE_GAMES)
        if sim.game >= self._watches.next_game:
            games.messages.update_log()
            self._watches.measure()
        if sim.game - self._log.written >= LogWriter.part_games:
            self.flush(at_least=LogWriter.part_games)

    def _note_fired(self, stops: int) -> None:
        """Plan anew for the events that fire inside the block, which count as so many stops."""
        self._schedule.replan(*self._inside)
        self._games.review()
        self.appointments += stops

    def _after_rules(self, ties: "TieBlock", unplayed: Floats, played: int) -> Process:
        """Take up what fired in a block. If it stopped amid a game's events, finish those."""
        sim, schedule, fired = self._sim, self._schedule, ties.games
        assert self._games.blocks
        # A block that stops early has prepared its later games in vain.
        self._reach = min(2 * (played if len(unplayed) else self._reach) + LEAST_REACH, PAGE_GAMES)
        amid = sim.game in fired[-1:]
        # The clock must catch up with messages that have arrived since the last game started.
        if behind := len(unplayed) and (amid or self._games.blocks.reached > sim.last_start):
            yield from self._wait_for_game(unplayed.item(0))
            sim.society.tick(sim.now, ties.rate)
        if len(fired):
            ties.finish()
            self._note_fired(int(np.count_nonzero(np.diff(fired))) + (not amid))
        if amid or (behind and schedule.due[IN_GAMES] <= sim.game):
            self._fire()

    def flush(self, at_least: int = 1) -> None:
        """Write the games that have ended, if there are enough of them."""
        if (ended := self._games.ended_games) - self._log.written >= at_least:
            cursors = [entry.cursor for entry in self._schedule.waiting if entry.actions]
            cursors += [watch.cursor for watch in self._watches.active]
            needed = min((cursor.oldest for cursor in cursors if cursor), default=self._sim.game)
            self._log.flush(ended, self._sim.game, needed)

    # Ending

    def _is_over(self) -> bool:
        sim = self._sim
        if self.stop and self.stop.has_held:
            self._ended = "stop"
        elif self._has_settled() and (sim.game >= sim.plan.games or not sim.society.journeys):
            # Travellers go on until the next game is due, so that both paths make the same moves.
            self._ended = "settled"
        elif sim.game >= sim.plan.games:
            self._ended = self._ended or "length"
        return self._ended is not None

    def _has_settled(self) -> bool:
        sim = self._sim
        settled = sim.game > 0 and self._may_settle() and sim.settled()
        return settled and self._games.ended_games == sim.game

    def _may_settle(self) -> bool:
        """Whether consensus ends the run: no event or process is left that could disturb it."""
        if not self._settles or self._env.users_wait or self._watches.awaited():
            return False
        for entry in filter(self._schedule.may_act, self._schedule.waiting):
            if entry.every == inf or entry.first is None or entry.event.may_disturb(self._sim):
                return False
        return True

    def _halts_settled(self) -> bool:
        """Before a game: end the run if it has settled, and no older game could unsettle it."""
        sim = self._sim
        if self._timed:
            self._time_consensus()
        if not sim.game or not (self._consensus is not None if self._timed else sim.settled()):
            self._settled_since = None
            return False
        if self._settled_since is None:
            self._settled_since = sim.game
        if self._games.ended_games >= self._settled_since:
            self._ended = "settled"
        return self._ended is not None

    def _time_consensus(self) -> None:
        """Before a game: note whether the learner has just become settled, or ceased to be."""
        if (settled := self._sim.settled()) != (self._consensus is not None):
            self._last_turn = self._sim.game
            self._consensus = self._sim.game if settled else None

    def consensus(self) -> dict[str, int | None]:
        """The summary's `consensus_game`, if it is timed here. The open games must have ended."""
        if not self._timed:
            return {}
        self._time_consensus()
        return {"consensus_game": self._consensus}

    def _games_while_settling(self, met: Encounters) -> int:
        """How many of these games start before `_halts_settled` must be asked again."""
        if self._settled_since is None:
            return len(met.time) if self._sim.game else 1
        return max(int(met.time.searchsorted(self._games.last_arrival(self._settled_since))), 1)

    def _may_revive(self) -> bool:
        """Whether something due in time could still let agents meet again."""
        idle, env = self._idle, self._env
        if not idle:
            self._users_until = max(set(env.users_times()) - {inf}, default=-inf)
        idle[""] += 1
        for entry in filter(self._schedule.may_act, self._schedule.waiting):
            if IN_TIME in entry.actions and not entry.event.measures:
                endless = entry.every < inf and not entry.until.timed
                since = idle.setdefault(entry.name, entry.fired)
                if not endless or entry.fired - since < MAX_IDLE_REPEATS:
                    return True
        others = min(self._travellers.next_move(), env.next_users_time()) < inf
        return others and (idle[""] < MAX_IDLE_REPEATS or env.now < self._users_until)

    # Learners that train in batches

    def _update_is_due(self) -> bool:
        game = self._sim.game
        return self._every is not None and game % self._every == 0 and game > self._updated

    def _update(self) -> None:
        sim = self._sim
        if self._update_is_due():
            sim.learner.update(sim.state, sim.streams.generator("update", sim.game))
            self._updated = sim.game
