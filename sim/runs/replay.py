"""Replaying a run up to one game, to show what happened in it."""

import copy
import functools
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, cast

import numpy as np
import polars as pl

from learning import NO_WORD, Learner, Outcome, Turn
from sim.engine.encounters import EncounterProcess
from sim.errors import InputError
from sim.folder import log_parts
from sim.games.sampler import GameSampler
from sim.metrics.log import read
from sim.runs.checkpoints import checkpoints, fork_point, read_checkpoint
from sim.runs.explanation import Explanation, PlayerStory, changes, in_own_units
from sim.runs.manifest import (
    LENGTH,
    fingerprint,
    read_manifest,
    refuse_stale,
    stored_scenario,
    stored_world,
)
from sim.scenario import Scenario
from sim.state.simulation import Simulation
from topology import Encounters


def explain(folder: Path | str, game: int, scenario: Scenario | None = None) -> Explanation:
    """Replay to a game and show it. The folder is only read.

    `scenario` is needed only where the run uses the user's own classes or functions.
    """
    folder = Path(folder)
    manifest = read_manifest(folder)
    if (parent := manifest["parent"]) and 0 <= game < parent["game"]:
        source = Path(parent["folder"])
        gone = not (source / "scenario.json").exists()
        if gone or scenario or fingerprint(read_manifest(source)) != parent["fingerprint"]:
            raise InputError(f"Game {game:,} was played before the fork: explain it in {source}.")
        return explain(source, game)
    scenario = scenario or stored_scenario(folder)
    scenario = scenario.changed({name: manifest["scenario"][name] for name in LENGTH})
    refuse_stale(folder, manifest, scenario)
    sim = Simulation(scenario, manifest["origin_seed"])
    if not 0 <= game < sim.games:
        raise InputError(f"--game: this run has games 0 to {sim.games - 1:,}, and no {game:,}.")
    states = [path for path in checkpoints(folder) if int(path.stem) <= game]
    if states or parent:
        saved = read_checkpoint(states[-1] if states else fork_point(folder))
        sim.restore(saved, functools.partial(stored_world, folder))
    else:
        sim.start()
    schedule = EncounterProcess(sim)
    schedule.play(lambda: False, games=game)
    witness = _Witness(sim, game)
    sim.log.keep = sys.maxsize
    sim.post.employ(cast(Learner, witness))
    sim.blocks = False
    # With latency, later games may teach the two agents something before this one ends.
    if schedule.play(lambda: sim.game > game and game not in sim.post.open):
        schedule.close()
    if witness.explanation is None:
        raise InputError(f"--game: this run ended after {sim.game:,} games.")
    story, replayed = witness.explanation, sim.log.frame(game, game + 1)
    story.outcome = replayed["outcome"].item()
    if not sim.learner.tables(sim.state, np.zeros(1, np.int32)):
        every = sim.learner.update_every
        story.note = (
            f"Nothing changes within a game: this learner trains in batches of {every:,} games."
            if every
            else "What changed is not shown, because this learner has no `tables` method."
        )
    if not _agrees_with_log(folder, game, replayed):
        story.warning = (
            "Warning: this replay differs from the log. The run may have been played on another "
            "kind of processor or with other library versions, or its learner does not repeat."
        )
    return story


def _agrees_with_log(folder: Path, game: int, replayed: pl.DataFrame) -> bool:
    """True also where the log does not hold the game."""
    columns = ["game", "speaker", "listener", "topic", "word", "outcome"]
    parts = [part for part in log_parts(folder) if int(part.stem) <= game]
    logged = read(parts[-1], columns).filter(game=game).rows() if parts else []
    return not logged or logged == replayed.select(columns).rows()


class _Witness:
    """Stands in for the learner, and notes each step of one game."""

    def __init__(self, sim: Simulation, game: int) -> None:
        self._sim, self._learner, self._game = sim, sim.learner, game
        self.explanation: Explanation | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._learner, name)

    def speak(self, state: Any, turn: Turn) -> int:
        if turn.game != self._game:
            return self._learner.speak(state, turn)
        side = self._side(turn)
        candidates = self._learner.candidates(state, copy.copy(turn))
        side.candidates = None if candidates is None else self._spelt(candidates)
        with self._noting_changes(turn):
            word = self._learner.speak(state, turn)
        side.chose = True
        if word != NO_WORD:
            side.word = self._learner.forms(state, np.array([word], np.int32))[0]
        return word

    def interpret(self, state: Any, turn: Turn, word: int) -> int:
        pointing = self._learner.interpret(state, turn, word)
        if turn.game == self._game and self.explanation:
            self.explanation.pointing = pointing
        return pointing

    def align(self, state: Any, turn: Turn, word: int, outcome: Outcome) -> None:
        with self._noting_changes(turn) if turn.game == self._game else nullcontext():
            self._learner.align(state, turn, word, outcome)

    def _side(self, turn: Turn) -> PlayerStory:
        self.explanation = self.explanation or self._opening(turn)
        return self.explanation.speaker if turn.speaking else self.explanation.listener

    def _opening(self, turn: Turn) -> Explanation:
        sim, game = self._sim, self._sim.post.open[self._game]
        pair = np.array([[turn.agent], [game.listener.agent], [turn.place]], np.int32)
        sampler = GameSampler(sim.stage, sim.senses, sim.streams)
        sampled = sampler.sample(self._game, Encounters(np.zeros(1), *pair), sim.learns)
        scene = None
        if sim.stage.in_use:
            world, rows = sim.stage.catalogue.worlds[sampled.world[0]], sampled.scenes[0]
            labels = world.labels.rename(lambda name: f"label:{name}")
            scene = world.readings.hstack(labels.get_columns())[rows[rows >= 0]]
        names = sim.society.agents()["label"]
        speaker, listener = PlayerStory(names[turn.agent]), PlayerStory(names[game.listener.agent])
        return Explanation(self._game, game.time, speaker, listener, scene, turn.topic)

    @contextmanager
    def _noting_changes(self, turn: Turn) -> Iterator[None]:
        agents = np.array([turn.agent], np.int32)
        before = self._learner.tables(self._sim.state, agents)
        yield
        for name, after in self._learner.tables(self._sim.state, agents).items():
            self._side(turn).changes += changes(self._spelt(before[name]), self._spelt(after))

    def _spelt(self, table: pl.DataFrame) -> pl.DataFrame:
        """Put the forms of words and the names of sensors in place of their numbers."""
        if "word" in table.columns:
            forms = self._learner.forms(self._sim.state, table["word"].to_numpy())
            table = table.with_columns(word=pl.Series(forms, dtype=pl.String))
        if "channel" in table.columns:
            sensors = self._sim.stage.catalogue.sensors_table()[table["channel"]]
            table = in_own_units(table, sensors).with_columns(channel=sensors["sensor"])
        return table.drop("agent", strict=False)
