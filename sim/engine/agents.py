"""The message path: each agent is a SimPy process that answers what arrives in its mailbox."""

from collections.abc import Generator
from dataclasses import dataclass, fields
from math import inf
from typing import Any

import numpy as np
import simpy

from learning import GAP, NO_WORD, UNKNOWN, Outcome, Turn
from sim.engine.environment import GAMES, STEPS, Mailbox, OrderedEnvironment
from sim.engine.observer import StepObserver, observed
from sim.games.judge import SUCCESS, judge
from sim.games.log import LogBuffer
from sim.games.steps import Align, checked_steps
from sim.state.simulation import Simulation

UTTERANCE, POINTING, FEEDBACK, SPEAKER_ADVICE, LISTENER_ADVICE = range(1, 6)

Message = tuple[int, int, int, Any]
"""The game, the step, the recipient, and a word, a position in the scene, or advice."""


@dataclass(slots=True)
class OpenGame:
    """What the two agents remember of a game between its messages."""

    speaker: Turn
    listener: Turn
    time: float
    arrival: float
    """When its last message arrives, which is when the next is sent."""
    delays: list[float]
    """Of the three messages, drawn from the channel on which the game started."""
    own_draw: float
    word: int = NO_WORD
    pointing: int = UNKNOWN


class AgentProcesses:
    """The agents' processes, the open games and the messages in flight."""

    def __init__(self, sim: Simulation, env: OrderedEnvironment, log: LogBuffer) -> None:
        self._sim, self._env, self._log = sim, env, log
        self._wake: dict[int, Any] = {}
        self.open: dict[int, OpenGame] = {}
        """By number, oldest first."""
        self.advice_in_flight = 0
        self.observer: StepObserver | None = None
        # Looked up once: that is slow on a pydantic model.
        self._speak, self._interpret = checked_steps(sim.learner)
        self._align: Align = sim.learner.align
        self._read_gauges = sim.learner.read_gauges if sim.learner.gauges else None
        self._advising = sim.learner.advises

    @property
    def quiet(self) -> bool:
        """Whether no message is in flight."""
        return not self.open and not self.advice_in_flight

    @property
    def ended_games(self) -> int:
        """All games before this one have ended."""
        return next(iter(self.open), self._sim.game)

    def observe(self, observer: StepObserver) -> None:
        """Show every step to this observer from now on."""
        self.observer = observer
        steps = observed(observer, self._speak, self._interpret, self._align)
        self._speak, self._interpret, self._align = steps

    def begin(self, game: OpenGame) -> None:
        """The speaker looks for a word, and utters it."""
        sim, turn = self._sim, game.speaker
        self.open[turn.game] = game
        game.word = word = self._speak(sim.state, turn)
        if word == NO_WORD:
            self._close(game, Outcome.NO_WORD, 0 if sim.speaks[game.listener.agent] else -1)
        else:
            self._send(game, UTTERANCE, game.listener.agent, word)

    def _agent(self, mailbox: Mailbox) -> Generator[simpy.Event, Message, None]:
        sim, games = self._sim, self.open
        while True:
            number, step, agent, content = yield mailbox
            if step > FEEDBACK:
                self.advice_in_flight -= 1
                if sim.learns[agent] and sim.society.present[agent]:
                    sim.learner.hear(sim.state, agent, content)
            elif (game := games.get(number)) is None:
                continue  # The game was lost with its edge, while this message was under way.
            elif step == UTTERANCE:
                game.pointing = self._interpret(sim.state, game.listener, content)
                self._send(game, POINTING, game.speaker.agent, game.pointing)
            elif step == POINTING:
                turn = game.speaker
                self._learn(turn, game.word, judge(content, turn.topic))
                self._send(game, FEEDBACK, game.listener.agent, turn.topic)
            else:
                turn, coherent = game.listener, -1
                turn.topic, turn.draw = content, game.own_draw
                if sim.speaks[agent]:
                    learning, turn.learning = turn.learning, False
                    coherent = 1 if self._speak(sim.state, turn) == game.word else 0
                    turn.learning = learning
                outcome = judge(game.pointing, content)
                self._learn(turn, game.word, outcome)
                self._close(game, outcome, coherent)

    def _learn(self, turn: Turn, word: int, outcome: Outcome) -> None:
        sim = self._sim
        if turn.learning:
            self._align(sim.state, turn, word, outcome)
        if self._advising and outcome is SUCCESS:
            self._advise(turn, word)

    def _advise(self, turn: Turn, word: int) -> None:
        sim, step = self._sim, SPEAKER_ADVICE if turn.speaking else LISTENER_ADVICE
        adviser, place = np.array([[turn.agent], [turn.place]], np.int32)
        _, fellows = sim.society.advisees(adviser, place, turn.speaking)
        advice = sim.learner.advice(sim.state, turn, word)
        draws = sim.streams.generator("advice", turn.game, step).random((len(fellows), 2))
        for fellow, delay in zip(fellows.tolist(), sim.channel.delays(draws).tolist(), strict=True):
            if delay < inf:
                self._post(self._env.now + delay, (turn.game, step, fellow, advice))

    def _send(self, game: OpenGame, step: int, agent: int, content: int) -> None:
        """The hot path: it does what `_post` does, without the call."""
        delay, number = game.delays[step - 1], game.speaker.game
        if delay == inf:
            self._close(game, Outcome.LOST, -1)
        else:
            game.arrival = time = game.arrival + delay
            wake = self._wake.get(agent) or self._start(agent)
            order = GAMES + number * STEPS + step
            self._env.at(time, order, wake, (number, step, agent, content))

    def _post(self, time: float, message: Message) -> None:
        number, step, agent, _ = message
        self.advice_in_flight += step > FEEDBACK
        wake = self._wake.get(agent) or self._start(agent)
        self._env.at(time, GAMES + number * STEPS + step, wake, message)

    def _start(self, agent: int) -> Any:
        self._wake[agent] = Mailbox(self._env, self._agent).wake
        return self._wake[agent]

    def _close(self, game: OpenGame, outcome: Outcome, coherent: int) -> None:
        sim, number = self._sim, game.speaker.game
        del self.open[number]
        gauges = self._read_gauges(sim.state) if self._read_gauges else ()
        if self.observer:
            self.observer.ended(number, game.word, outcome)
        self._log.close(number, game.word, outcome, coherent, game.arrival - game.time, gauges)

    def review(self) -> None:
        """After an event: end games whose edge is gone, and bring the others' turns up to date."""
        sim, games = self._sim, list(self.open.values())
        if not games:
            return
        pairs = np.array([(game.speaker.agent, game.listener.agent) for game in games], np.int32)
        channels = len(sim.stage.catalogue.channels)
        for game, linked in zip(games, sim.society.linked(pairs[:, 0], pairs[:, 1]), strict=True):
            if not linked:
                game.arrival = sim.now
                self._close(game, Outcome.LOST, -1)
            for turn in game.speaker, game.listener:
                turn.learning = bool(sim.learns[turn.agent])
                if added := channels - len(turn.readable):
                    turn.readable = np.pad(turn.readable, (0, added))
                    turn.percepts = np.pad(turn.percepts, ((0, 0), (0, added)), constant_values=GAP)

    def save(self) -> dict[str, Any]:
        def values(record: Any) -> list[Any]:
            return [getattr(record, field.name) for field in fields(record)]

        return {
            "open": [
                [values(game.speaker), values(game.listener), *values(game)[2:]]
                for game in self.open.values()
            ],
            "in_flight": [(time, message) for time, _, message in self._env.carried()],
        }

    def restore(self, saved: dict[str, Any]) -> None:
        for speaker, listener, *rest in saved["open"]:
            game = OpenGame(Turn(*speaker), Turn(*listener), *rest)
            self.open[game.speaker.game] = game
        for time, message in saved["in_flight"]:
            self._post(time, tuple(message))
