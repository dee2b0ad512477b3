"""The encounter process, which starts every game, and the travellers' processes beside it."""

from collections.abc import Callable, Generator
from math import inf

import numpy as np
import simpy

from learning import Outcome, Played
from sim.engine.agents import OpenGame
from sim.engine.environment import GAMES, MOVES, STEPS, WAKE
from sim.games.log import PART
from sim.games.sampler import GameSampler, SampledGames, turns
from sim.games.steps import overrides
from sim.state.simulation import Simulation
from topology import Encounters

Process = Generator[simpy.Event, None, None]

# Games prepared at once on the message path. Their turns are Python objects.
MESSAGE_BLOCK = 512
# Repeated events may go on for ever without bringing two agents together again.
MAX_IDLE_MOMENTS = 10_000


class EncounterProcess:
    """Plays a simulation forward. Where it pauses has no effect on any result."""

    def __init__(self, sim: Simulation) -> None:
        self._sim = sim
        self._sampler = GameSampler(sim.stage, sim.senses, sim.streams)
        self._travelling: set[int] = set()
        self._settles = overrides(sim.learner, "settled")
        stop = sim.scenario.stop
        self._span = max(min(sim.window, sim.count(stop.window)), 1) if stop else 0
        self._ended: str | None = None
        sim.schedule.start()

    def play(self, pause: Callable[[], bool], games: float = inf) -> str | None:
        """Play to the end and say why it came, or return None as soon as `pause` is true."""
        self._ended = None
        clock = self._sim.clock
        clock.run(clock.spawn(self._encounters(pause, min(games, self._sim.games))))
        return self._ended

    def close(self) -> None:
        """Let the open games end. No event fires and no traveller moves any more."""
        sim = self._sim
        sim.closing = True
        while not sim.post.quiet:
            sim.clock.step()
        sim.clock.raise_failure()
        self._update()

    def _encounters(self, pause: Callable[[], bool], games: float) -> Process:
        sim, clock, idle = self._sim, self._sim.clock, 0
        while not self._is_over(games) and not pause():
            horizon = self._next_appointment()
            encounters = self._upcoming(games, horizon)
            start = float(encounters.time[0]) if len(encounters.time) else inf
            due = sim.schedule.next_due(timed=False) <= sim.game or self._update_is_due()
            if start == inf and due:
                start = sim.now
            idle = idle + 1 if start == inf else 0
            if start == inf and (idle > MAX_IDLE_MOMENTS or not self._may_revive()):
                self._ended = "no-encounters"
            elif min(start, horizon) >= sim.duration:
                self._ended = "length"
            elif horizon <= start:
                yield clock.at(horizon, WAKE)
            elif due:
                yield clock.at(start, GAMES + sim.game * STEPS)
                self._update()
                sim.schedule.fire_before_game()
            else:
                count = np.searchsorted(encounters.time, min(horizon, sim.duration))
                yield from self._play(encounters, int(count))

    def _upcoming(self, games: float, horizon: float) -> Encounters:
        """The next games, up to whatever must happen before one of them."""
        sim = self._sim
        limit = min(
            games - sim.game,
            max(sim.schedule.next_due(timed=False) - sim.game, 1),
            self._sampler.block_size if self._in_blocks() else MESSAGE_BLOCK,
            self._sampler.block_size,
            *(n - sim.game % n for n in (sim.learner.update_every, self._span) if n),
        )
        if horizon < inf:
            limit = min(limit, 16 + 1.5 * sim.society.rate * (horizon - sim.now))
        return sim.society.upcoming(sim.streams.uniforms("encounters", sim.game, int(limit), 3))

    def _in_blocks(self) -> bool:
        sim = self._sim
        return sim.blocks and sim.channel.perfect and sim.post.quiet

    def _play(self, encounters: Encounters, count: int) -> Process:
        sim, first = self._sim, self._sim.game
        soon = Encounters._make(column[:count] for column in encounters)
        sampled = self._sampler.sample(first, soon, sim.learns)
        played = sim.log.enter(sampled, soon.time)
        path = "blocks" if self._in_blocks() else "messages"
        if path == "blocks":
            self._play_block(sampled, played)
        else:
            yield from self._play_messages(sampled, soon.time.tolist())
        if sim.game == first:
            return
        sim.society.advance(encounters, sim.game - first)
        sim.time = float(soon.time[sim.game - first - 1])
        if path not in sim.paths:
            sim.paths.append(path)
        # Messages without latency arrive before anything else is decided.
        yield sim.clock.at(max(sim.time, sim.now), GAMES + sim.game * STEPS - 1)
        if (stop := sim.scenario.stop) and sim.game % self._span == 0:
            holds = stop.holds(self._measure(stop.metric))
            sim.streak = sim.streak + self._span if holds else 0
        sim.log.flush(sim.ended_games, sim.game, at_least=PART)

    def _measure(self, metric: str) -> float | None:
        sim, log = self._sim, self._sim.log
        if not log.inventory:
            return log.recent(metric, sim.ended_games, self._span)
        log.count_up_to(sim.ended_games)
        return log.inventory.mean(sim.society.present)

    def _play_block(self, sampled: SampledGames, played: Played) -> None:
        sim, block = self._sim, sampled.block
        count = sim.learner.play_block(sim.state, block, played)
        sim.game += count
        if sim.advising:
            won = np.flatnonzero(played.outcome[:count] == Outcome.SUCCESS)
            for speaking, agents in (True, block.speaker), (False, block.listener):
                rows, fellows = sim.society.advisees(agents[won], block.place[won], speaking)
                hears = sim.learns[fellows]
                sim.learner.hear_block(sim.state, speaking, won[rows[hears]], fellows[hears])

    def _play_messages(self, sampled: SampledGames, times: list[float]) -> Process:
        sim, block = self._sim, sampled.block
        draws = sim.streams.uniforms("channel", block.first, len(times), 6).reshape(-1, 3, 2)
        delays, own_draws = sim.channel.delays(draws).tolist(), block.draws[:, 2].tolist()
        at, begin, may_settle = sim.clock.at, sim.post.begin, self._may_settle()
        # Blocks take over at the first game that they can, wherever these games were cut.
        draining = sim.blocks and sim.channel.perfect
        for game in map(
            OpenGame, turns(block, True), turns(block, False), times, times, delays, own_draws
        ):
            yield at(game.time, GAMES + sim.game * STEPS)
            if may_settle and self._has_settled():
                self._ended = "settled"
                return
            if draining and sim.post.quiet:
                return
            sim.game += 1
            begin(game)

    # Ending

    def _is_over(self, games: float) -> bool:
        sim, stop = self._sim, self._sim.scenario.stop
        if stop and sim.streak and sim.streak >= sim.count(stop.window):
            self._ended = "stop"
        elif sim.game and not sim.post.open and self._may_settle() and self._is_settled():
            self._ended = "settled"
        elif sim.game >= games:
            self._ended = "length"
        return self._ended is not None

    def _may_settle(self) -> bool:
        pending = self._sim.schedule.pending() if self._settles else []
        return self._settles and all(e.event.measures and e.every < inf for e in pending)

    def _is_settled(self) -> bool:
        return self._sim.learner.settled(self._sim.state)

    def _has_settled(self) -> bool:
        """Whether the learner has settled, and no older game is open that could unsettle it."""
        sim = self._sim
        if not sim.game or not self._is_settled():
            sim.settled_since = None
            return False
        if sim.settled_since is None:
            sim.settled_since = sim.game
        return sim.ended_games >= sim.settled_since

    def _may_revive(self) -> bool:
        """Whether something due in time could let agents meet again."""
        sim = self._sim
        return self._next_move() < inf or any(
            entry.timed and not entry.event.measures for entry in sim.schedule.pending()
        )

    # Learners that train in batches

    def _update_is_due(self) -> bool:
        sim, every = self._sim, self._sim.learner.update_every
        return every is not None and sim.game % every == 0 and sim.game > sim.updated

    def _update(self) -> None:
        sim = self._sim
        if self._update_is_due():
            sim.learner.update(sim.state, sim.streams.generator("update", sim.game))
            sim.updated = sim.game

    # Travel

    def _next_appointment(self) -> float:
        """When an event or a traveller next acts. Travellers get their processes here."""
        sim = self._sim
        for agent in sim.society.travellers.tolist():
            if agent not in self._travelling:
                self._travelling.add(agent)
                sim.clock.spawn(self._traveller(agent))
        return min(sim.schedule.next_due(timed=True), self._next_move())

    def _next_move(self) -> float:
        society = self._sim.society
        return min(map(society.next_move, society.travellers.tolist()), default=inf)

    def _traveller(self, agent: int) -> Process:
        sim, society = self._sim, self._sim.society
        while (time := society.next_move(agent)) < inf:
            yield sim.clock.at(time, MOVES + agent)
            if sim.closing:
                return
            if society.next_move(agent) == time:
                society.tick(time)
                random = sim.streams.generator("travel", agent, society.moves_made(agent))
                move, place = society.move(agent, random)
                sim.event_log.note(
                    "moves", game=sim.game, time=time, agent=agent, move=move, place=place
                )
