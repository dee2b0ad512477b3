"""Replaying a run up to one game, to show what happened in it."""

import copy
import sys
from pathlib import Path

import numpy as np
import polars as pl

from learning import NO_WORD, Turn
from sim.core.answers import remembering
from sim.engine.engine import Engine
from sim.errors import InputError
from sim.folder import log_parts
from sim.games.log import LogCursor
from sim.games.step_player import StepName
from sim.metrics.log import read
from sim.runs.checkpoints import checkpoints, fork_point
from sim.runs.explanation import Explanation, PlayerStory, changes
from sim.runs.manifest import (
    LENGTH,
    as_played,
    read_manifest,
)
from sim.runs.playing import building
from sim.runs.stored_run import StoredRun
from sim.scenario import Scenario

COMPARED = ["game", "speaker", "listener", "topic", "word", "outcome"]


def explain(folder: Path | str, game: int, scenario: Scenario | None = None) -> Explanation:
    """Replay to a game and show it. The folder is only read.

    `game` counts from 0. `scenario` is needed only where the run uses the user's own classes or
    functions. For example:

        print(explain("runs/wine", 25_000))
    """
    folder = Path(folder)
    manifest = read_manifest(folder)
    if (parent := manifest["parent"]) and 0 <= game < parent["game"]:
        source = Path(parent["folder"])
        gone = not (source / "scenario.json").exists()
        if gone or scenario or read_manifest(source)["fingerprint"] != parent["fingerprint"]:
            raise InputError(f"Game {game:,} was played before the fork: explain it in {source}.")
        return explain(source, game)
    lengths = {name: manifest["scenario"][name] for name in LENGTH}
    run = StoredRun.open(folder, as_played(folder, manifest, scenario).changed(lengths))
    states = [path for path in checkpoints(folder) if int(path.stem) <= game]
    state = states[-1] if states else fork_point(folder) if parent else None
    with building(run.scenario), remembering(folder):
        return _replay(folder, run.restore(state, continuing=False).engine, game)


def _replay(folder: Path, engine: Engine, game: int) -> Explanation:
    sim, games = engine.sim, engine.sim.plan.games
    if not 0 <= game < games:
        raise InputError(f"--game: this run has games 0 to {games - 1:,}, and no {game:,}.")
    engine.encounters.play(lambda: sim.game >= game, game)
    observer = _GameObserver(engine, game)
    engine.games.observe(observer)
    engine.log.keep = sys.maxsize
    # With latency, later games may teach the two agents something before this one ends.
    if engine.encounters.play(observer.has_ended):
        engine.encounters.close()
    if (story := observer.explanation) is None:
        raise InputError(f"--game: this run ended after {sim.game:,} games.")
    observer.has_ended()
    story.outcome = observer.row["outcome"].item()
    if not sim.learner.tables(sim.state, np.zeros(1, np.int32)):
        every = sim.learner.update_every
        story.note = (
            f"Nothing changes within a game: this learner trains in batches of {every:,} games."
            if every
            else "What changed is not shown, because this learner has no `tables` method."
        )
    if not _agrees_with_log(folder, game, observer.row.select(*COMPARED, pl.col("^reply$"))):
        story.warning = (
            "Warning: this replay differs from the log. The run may have been played on another "
            "kind of processor or with other versions of koinesim or its libraries, or its learner "
            "does not repeat."
        )
    return story


def _agrees_with_log(folder: Path, game: int, replayed: pl.DataFrame) -> bool:
    """True also where the log does not hold the game."""
    parts = [part for part in log_parts(folder) if int(part.stem) <= game]
    logged = read(parts[-1], replayed.columns).filter(game=game).rows() if parts else []
    return not logged or logged == replayed.rows()


class _GameObserver:
    """Notes each step of one game."""

    def __init__(self, engine: Engine, game: int) -> None:
        self._sim, self._learner, self._game = engine.sim, engine.sim.learner, game
        self._engine = engine
        self._tables: dict[str, pl.DataFrame] = {}
        self.explanation: Explanation | None = None
        self.row = pl.DataFrame()
        """What the log should say of the game, once it has ended."""

    def before(self, step: StepName, turn: Turn) -> None:
        if not self._concerns(turn):
            return
        side, state = self._side(turn), self._sim.state
        if step == "speak":
            candidates = self._learner.candidates(state, copy.copy(turn))
            side.candidates = None if candidates is None else self._spelt(candidates)
        self._tables = self._learner.tables(state, np.array([turn.agent], np.int32))

    def after(self, step: StepName, turn: Turn, answer: int | None) -> None:
        if not self._concerns(turn) or not self.explanation:
            return
        side, state = self._side(turn), self._sim.state
        for name, table in self._learner.tables(state, np.array([turn.agent], np.int32)).items():
            side.changes += changes(self._spelt(self._tables[name]), self._spelt(table))
        if step == "interpret":
            self.explanation.pointing = answer
        elif step in ("speak", "reply"):
            side.chose, side.replied = step == "speak", step == "reply"
            if answer != NO_WORD:
                side.word = self._learner.forms(state, np.array([answer], np.int32))[0]

    def _concerns(self, turn: Turn) -> bool:
        """Whether this is the speaker's or the listener's turn in the game, not a bystander's."""
        if turn.game != self._game:
            return False
        log = self._engine.log
        return turn.speaking or turn.agent == log.columns.listener[self._game - log.first]

    def has_ended(self) -> bool:
        """Whether the game is over. Its row of the log is then kept."""
        log, game = self._engine.log, self._game
        self._engine.games.messages.update_log()
        if self.row.is_empty() and self._sim.game > game:
            self.row = log.frame(log.read(LogCursor(game), game + 1))
        return not self.row.is_empty()

    def _side(self, turn: Turn) -> PlayerStory:
        self.explanation = self.explanation or self._opening(turn)
        return self.explanation.speaker if turn.speaking else self.explanation.listener

    def _opening(self, turn: Turn) -> Explanation:
        sim, scene = self._sim, None
        if sim.stage.in_use:
            scene = self._engine.games.sampler.scene_table(self._game, turn.place)
        names = sim.society.agents()["label"]
        speaker, listener = PlayerStory(names[turn.agent]), PlayerStory(names[turn.partner])
        return Explanation(self._game, sim.env.now, speaker, listener, scene, turn.topic)

    def _spelt(self, table: pl.DataFrame) -> pl.DataFrame:
        """Put the forms of words and the names of sensors in place of their numbers."""
        if "word" in table.columns:
            forms = self._learner.forms(self._sim.state, table["word"].to_numpy())
            table = table.with_columns(word=pl.Series(forms, dtype=pl.String))
        if "channel" in table.columns:
            sensors = self._sim.stage.catalogue.sensors_table()[table["channel"]]
            table = self._learner.explain_table(table, sensors).with_columns(
                channel=sensors["sensor"]
            )
        return table.drop("agent", strict=False)
