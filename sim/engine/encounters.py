"""The encounter process, which starts every game."""

from collections.abc import Callable
from math import inf
from typing import Any

import numpy as np

from learning import Outcome, Played
from sim.engine.agents import AgentProcesses, OpenGame
from sim.engine.environment import GAMES, STEPS, WAKE, OrderedEnvironment, Process
from sim.engine.events import EventSchedule
from sim.engine.travellers import TravellerProcesses
from sim.games.log import PART, LogBuffer
from sim.games.sampler import GameSampler, SampledGames, turns
from sim.settings.stop import Stop
from sim.state.knowledge import overrides
from sim.state.simulation import Simulation
from topology import Encounters

# Games prepared at once on the message path. Their turns are Python objects.
MESSAGE_BLOCK = 512
# Repeated events may go on for ever without bringing two agents together again.
MAX_IDLE_MOMENTS = 10_000


class EncounterProcess:
    """Starts each game, in a block or as messages. Where it pauses has no effect on any result."""

    def __init__(
        self,
        sim: Simulation,
        env: OrderedEnvironment,
        log: LogBuffer,
        agents: AgentProcesses,
        schedule: EventSchedule,
        stop: Stop | None,
    ) -> None:
        self._sim, self._env, self._log = sim, env, log
        self._agents, self._schedule, self._stop = agents, schedule, stop
        self._travellers = TravellerProcesses(sim, env)
        self._sampler = GameSampler(sim.stage, sim.senses, sim.streams)
        self._settles = overrides(sim.learner, "settled")
        self._span = max(min(sim.plan.window, sim.count(stop.window)), 1) if stop else 0
        self._ended: str | None = None
        self._updated = 0
        """The game before which the learner was last updated."""
        self._streak = 0
        """For how many games the stopping rule has held."""
        self._settled_since: int | None = None
        self.paths: list[str] = []
        """The paths that have played games: `blocks`, `messages` or both."""

    def save(self) -> dict[str, Any]:
        return {
            "updated": self._updated,
            "streak": self._streak,
            "settled_since": self._settled_since,
            "paths": self.paths,
        }

    def restore(self, saved: dict[str, Any], same_rules: bool) -> None:
        """Take up the saved counts. Under other rules, the stopping rule starts over."""
        self._updated, self._streak = saved["updated"], saved["streak"] if same_rules else 0
        self._settled_since, self.paths = saved["settled_since"], saved["paths"]

    def play(self, pause: Callable[[], bool], games: float = inf) -> str | None:
        """Play to the end and say why it came, or return None as soon as `pause` is true."""
        self._ended = None
        clock = self._env
        clock.run(clock.spawn(self._encounters(pause, min(games, self._sim.plan.games))))
        self._sim.position.now = self._env.now
        return self._ended

    def close(self) -> None:
        """Let the open games end. No event fires and no traveller moves any more."""
        sim = self._sim
        self._env.close()
        sim.position.now = sim.position.time
        while not self._agents.quiet:
            self._env.step()
        self._env.raise_failure()
        self._update()

    def _encounters(self, pause: Callable[[], bool], games: float) -> Process:
        sim, idle = self._sim, 0
        while not self._is_over(games) and not pause():
            horizon = min(self._schedule.next_due(timed=True), self._travellers.next_move())
            encounters = self._upcoming(games, horizon)
            start = float(encounters.time[0]) if len(encounters.time) else inf
            due = self._schedule.next_due(timed=False) <= sim.game or self._update_is_due()
            if start == inf and due:
                start = sim.now
            idle = idle + 1 if start == inf else 0
            if start == inf and (idle > MAX_IDLE_MOMENTS or not self._may_revive()):
                self._ended = "no-encounters"
            elif min(start, horizon) >= sim.plan.duration:
                self._ended = "length"
            elif horizon <= start:
                yield from self._wait(horizon, WAKE)
            elif due:
                yield from self._wait(start, GAMES + sim.game * STEPS)
                self._update()
                self._schedule.fire_before_game()
            else:
                count = np.searchsorted(encounters.time, min(horizon, sim.plan.duration))
                yield from self._play(encounters, int(count))

    def _wait(self, time: float, order: int) -> Process:
        yield self._env.at(time, order)
        self._sim.position.now = self._env.now

    def _upcoming(self, games: float, horizon: float) -> Encounters:
        """The next games, up to whatever must happen before one of them."""
        sim = self._sim
        limit = min(
            games - sim.game,
            max(self._schedule.next_due(timed=False) - sim.game, 1),
            self._sampler.block_size if self._in_blocks() else MESSAGE_BLOCK,
            self._sampler.block_size,
            *(n - sim.game % n for n in (sim.learner.update_every, self._span) if n),
        )
        if horizon < inf:
            limit = min(limit, 16 + 1.5 * sim.society.rate * (horizon - sim.now))
        return sim.society.upcoming(sim.streams.uniforms("encounters", sim.game, int(limit), 3))

    def _blocks_allowed(self) -> bool:
        sim = self._sim
        return sim.plan.blocks and sim.channel.perfect and not self._agents.observer

    def _in_blocks(self) -> bool:
        return self._blocks_allowed() and self._agents.quiet

    def _play(self, encounters: Encounters, count: int) -> Process:
        sim, first = self._sim, self._sim.game
        soon = Encounters._make(column[:count] for column in encounters)
        sampled = self._sampler.sample(first, soon, sim.learns)
        played = self._log.enter(sampled, soon.time)
        path = "blocks" if self._in_blocks() else "messages"
        if path == "blocks":
            self._play_block(sampled, played)
        else:
            yield from self._play_messages(sampled, soon.time.tolist())
        if sim.game == first:
            return
        sim.society.advance(encounters, sim.game - first)
        sim.position.time = float(soon.time[sim.game - first - 1])
        if path not in self.paths:
            self.paths.append(path)
        # Messages without latency arrive before anything else is decided.
        yield from self._wait(max(sim.position.time, self._env.now), GAMES + sim.game * STEPS - 1)
        if (stop := self._stop) and sim.game % self._span == 0:
            holds = stop.holds(self._measure(stop.metric))
            self._streak = self._streak + self._span if holds else 0
        self._log.flush(self._agents.ended_games, sim.game, at_least=PART)

    def _measure(self, metric: str) -> float | None:
        sim, log = self._sim, self._log
        if not log.inventory:
            return log.recent(metric, self._agents.ended_games, self._span)
        log.count_up_to(self._agents.ended_games)
        return log.inventory.mean(sim.society.present)

    def _play_block(self, sampled: SampledGames, played: Played) -> None:
        sim, block = self._sim, sampled.block
        count = sim.learner.play_block(sim.state, block, played)
        sim.position.game += count
        if sim.learner.advises:
            won = np.flatnonzero(played.outcome[:count] == Outcome.SUCCESS)
            for speaking, agents in (True, block.speaker), (False, block.listener):
                rows, fellows = sim.society.advisees(agents[won], block.place[won], speaking)
                hears = sim.learns[fellows]
                sim.learner.hear_block(sim.state, speaking, won[rows[hears]], fellows[hears])

    def _play_messages(self, sampled: SampledGames, times: list[float]) -> Process:
        sim, block = self._sim, sampled.block
        draws = sim.streams.uniforms("channel", block.first, len(times), 6).reshape(-1, 3, 2)
        delays, own_draws = sim.channel.delays(draws).tolist(), block.draws[:, 2].tolist()
        at, begin, may_settle = self._env.at, self._agents.begin, self._may_settle()
        # Blocks take over at the first game that they can, wherever these games were cut.
        draining = self._blocks_allowed()
        for game in map(
            OpenGame, turns(block, True), turns(block, False), times, times, delays, own_draws
        ):
            yield at(game.time, GAMES + sim.game * STEPS)
            if may_settle and self._has_settled():
                self._ended = "settled"
                return
            if draining and self._agents.quiet:
                return
            sim.position.game += 1
            begin(game)

    # Ending

    def _is_over(self, games: float) -> bool:
        sim, stop = self._sim, self._stop
        if stop and self._streak and self._streak >= sim.count(stop.window):
            self._ended = "stop"
        elif sim.game and not self._agents.open and self._may_settle() and self._is_settled():
            self._ended = "settled"
        elif sim.game >= games:
            self._ended = "length"
        return self._ended is not None

    def _may_settle(self) -> bool:
        pending = self._schedule.pending() if self._settles else []
        return self._settles and all(e.event.measures and e.every < inf for e in pending)

    def _is_settled(self) -> bool:
        return self._sim.learner.settled(self._sim.state)

    def _has_settled(self) -> bool:
        """Whether the learner has settled, and no older game is open that could unsettle it."""
        sim = self._sim
        if not sim.game or not self._is_settled():
            self._settled_since = None
            return False
        if self._settled_since is None:
            self._settled_since = sim.game
        return self._agents.ended_games >= self._settled_since

    def _may_revive(self) -> bool:
        """Whether something due in time could let agents meet again."""
        return self._travellers.next_move() < inf or any(
            entry.timed and not entry.event.measures for entry in self._schedule.pending()
        )

    # Learners that train in batches

    def _update_is_due(self) -> bool:
        sim, every = self._sim, self._sim.learner.update_every
        return every is not None and sim.game % every == 0 and sim.game > self._updated

    def _update(self) -> None:
        sim = self._sim
        if self._update_is_due():
            sim.learner.update(sim.state, sim.streams.generator("update", sim.game))
            self._updated = sim.game
