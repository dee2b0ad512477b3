"""Replaying a run up to one game, and telling what happened in it."""

import copy
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from rich.console import Console
from rich.table import Table
from rich.text import Text

from learning import NO_WORD, UNDECIDED, UNKNOWN, Turn
from sim.core.answers import remembering
from sim.engine.engine import Engine
from sim.errors import InputError, argument, counted
from sim.folder import log_parts
from sim.games.log import LogCursor
from sim.games.step_player import StepName
from sim.metrics.log import read
from sim.runs.checkpoints import checkpoints, fork_point
from sim.runs.manifest import lengths_of, read_manifest
from sim.runs.starting import building
from sim.runs.stored_run import StoredRun, as_played
from sim.scenario import Scenario

MAX_CANDIDATES = 8
MAX_SENSORS = 32
MAX_CHANGES = 60
KEYS = ("word", "channel")
COMPARED = ["game", "speaker", "listener", "topic", "word", "outcome"]
IN_BATCHES = "Nothing changes within a game: this learner trains in batches of {:,} games."
NO_TABLES = "What changed is not shown, because this learner has no `tables` method."
DIFFERS = (
    "Warning: this replay differs from the log. The run may have been played on another kind of "
    "processor or with other versions of koinesim or its libraries, or its learner does not repeat."
)


@dataclass
class PlayerStory:
    """What one agent did."""

    label: str
    candidates: pl.DataFrame | None = None
    chose: bool = False
    """Whether it looked for a word. A listener does so only when the feedback arrives."""
    replied: bool = False
    """Whether it was asked for a reply, which is then its `word`."""
    word: str | None = None
    changes: list[str] = field(default_factory=list)


@dataclass
class Explanation:
    """What `explain` returns. It prints as the story of the game."""

    game: int
    """The game's number, from 0."""
    time: float
    """When it started."""
    speaker: PlayerStory
    """What the speaker weighed and said, and what changed in it."""
    listener: PlayerStory
    """The same for the listener."""
    scene: pl.DataFrame | None
    """One row per entity: its readings in the data's own units, and its labels."""
    topic: int
    pointing: int | None = None
    """None if no utterance arrived."""
    outcome: str = ""
    note: str = ""
    """Why no changes are shown, for a learner that has no tables of what its agents know."""
    warning: str = ""
    """Set if the replay disagrees with the log."""

    def __repr__(self) -> str:
        speaker, listener = self.speaker, self.listener
        parts = [
            f"Game {self.game:,} at time {self.time:,.2f}: "
            f"agent {speaker.label} speaks to agent {listener.label}."
        ]
        if self.scene is not None:
            scene = self._scene(self.scene)
            parts.append(f"The scene, with entity {self.topic} as the topic:\n{scene}")
        if speaker.candidates is not None:
            listed = _grid(speaker.candidates.columns, speaker.candidates[:MAX_CANDIDATES].rows())
            ending = f":\n{listed}" if len(speaker.candidates) else "."
            parts.append(f"The speaker has {counted(len(speaker.candidates), 'candidate')}{ending}")
        parts += ["\n".join(self._exchange()), self.note]
        for role, side in () if self.note else (("speaker", speaker), ("listener", listener)):
            lines = "".join(f"\n  {line}" for line in side.changes[:MAX_CHANGES])
            if (hidden := len(side.changes) - MAX_CHANGES) > 0:
                lines += f"\n  and {hidden:,} more"
            parts.append(f"What changed in the {role}:{lines or ' nothing.'}")
        return "\n\n".join(filter(None, [self.warning, *parts]))

    def _scene(self, scene: pl.DataFrame) -> str:
        labels = [name for name in scene.columns if name.startswith("label:")]
        sensors = [name for name in scene.columns if name not in labels]
        shown, hidden = labels + sensors[:MAX_SENSORS], len(sensors) - MAX_SENSORS
        header = [f"{n} (topic)" if n == self.topic else str(n) for n in range(len(scene))]
        rows = [[name.removeprefix("label:"), *scene[name]] for name in shown]
        return _grid(["", *header], rows) + (f"\nand {hidden} more sensors" if hidden > 0 else "")

    def _exchange(self) -> list[str]:
        word, own = self.speaker.word, self.listener.word
        lines = [f'The speaker says "{word}".' if word else "The speaker has no word for it."]
        if self.listener.replied:
            lines.append(f'The listener replies "{own}".' if own else "The listener has no reply.")
        if self.pointing == UNKNOWN:
            verb = "accept" if self.listener.replied else "know"
            lines.append(f"The listener does not {verb} the word.")
        elif self.pointing == UNDECIDED:
            lines.append("The listener cannot decide between entities.")
        elif self.pointing is not None:
            knows = "accepts the word" if self.listener.replied else "knows the word"
            action = knows if self.scene is None else f"points to entity {self.pointing}"
            lines.append(f"The listener {action}.")
        if self.listener.chose:
            said = f'"{own}"' if own else "nothing"
            lines.append(f"The listener would have said {said}.")
        return [*lines, f"Outcome: {self.outcome}."]


def changes(before: pl.DataFrame, after: pl.DataFrame) -> list[str]:
    """One line for each row of an agent's table that came, went or changed."""
    keys = [key for key in KEYS if key in after.columns] or after.columns
    old, new = (
        table.rows_by_key(keys, named=True, unique=True) if len(table) else {}
        for table in (before, after)
    )
    lines = []
    for key in old | new:
        name = " / ".join(map(str, key)) if isinstance(key, tuple) else str(key)
        if key not in new:
            lines.append(f"{name}: dropped")
        elif key not in old:
            cells = [f"{k} {_cell(v)}" for k, v in new[key].items() if v is not None]
            lines.append(f"{name}: " + ", ".join(["new", *cells]))
        else:
            pairs = [(k, _cell(old[key][k]), _cell(value)) for k, value in new[key].items()]
            if moved := [f"{k} {was} -> {now}" for k, was, now in pairs if was != now]:
                lines.append(f"{name}: {', '.join(moved)}")
    return lines


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return format(value, ".0f" if abs(value) >= 1000 else ".4g")
    return "-" if value is None else str(value)


def _grid(header: list[str], rows: list[Any]) -> str:
    table = Table(box=None, padding=(0, 0, 0, 2))
    for number, name in enumerate(header):
        table.add_column(Text(name), justify="right" if number else "left")
    for row in rows:
        table.add_row(*(Text(_cell(value)) for value in row))
    console = Console(width=10_000, color_system=None, force_jupyter=False)
    with console.capture() as captured:
        console.print(table)
    return captured.get().rstrip("\n")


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
    scenario = as_played(folder, manifest, scenario).changed(lengths_of(manifest))
    run = StoredRun.open(folder, scenario)
    states = [path for path in checkpoints(folder) if int(path.stem) <= game]
    state = states[-1] if states else fork_point(folder) if parent else None
    with building(scenario), remembering(folder):
        return _Replay(run.restore(state, continuing=False).engine, game).explained(folder)


class _Replay:
    """Plays up to one game, and notes each step of it."""

    def __init__(self, engine: Engine, game: int) -> None:
        self._engine, self._sim, self._game = engine, engine.sim, game
        self._story: Explanation | None = None
        self._listener = -1
        self._tables: dict[str, pl.DataFrame] = {}
        """What the agent knew before the step that it is taking."""
        self._row = pl.DataFrame()
        """What the log should say of the game, once it has ended."""

    def explained(self, folder: Path) -> Explanation:
        """Play the game, and compare it with the folder's log if that holds it."""
        engine, sim, game = self._engine, self._sim, self._game
        if not 0 <= game < sim.plan.games:
            games = f"games 0 to {sim.plan.games - 1:,}"
            raise InputError(f"{argument('game')}: this run has {games}, and no {game:,}.")
        engine.encounters.play(lambda: sim.game >= game, game)
        engine.games.observe(self)
        engine.log.keep = sys.maxsize
        # With latency, later games may teach the two agents something before this one ends.
        if engine.encounters.play(self._has_ended):
            engine.encounters.close()
        if (story := self._story) is None or not self._has_ended():
            raise InputError(f"{argument('game')}: this run ended after {sim.game:,} games.")
        story.outcome = self._row["outcome"].item()
        if not self._tables:
            every = sim.learner.update_interval(sim.plan.founders)
            story.note = IN_BATCHES.format(every) if every else NO_TABLES
        replayed = self._row.select(*COMPARED, pl.col("^reply$"))
        parts = [part for part in log_parts(folder) if int(part.stem) <= game]
        logged = read(parts[-1], replayed.columns).filter(game=game).rows() if parts else []
        story.warning = DIFFERS if logged and logged != replayed.rows() else ""
        return story

    def _has_ended(self) -> bool:
        log, game = self._engine.log, self._game
        self._engine.games.messages.update_log()
        if self._row.is_empty() and self._sim.game > game:
            self._row = log.frame(log.read(LogCursor(game), game + 1))
        return not self._row.is_empty()

    def before(self, step: StepName, turn: Turn) -> None:
        if side := self._side(turn):
            self._tables = self._knowledge(turn)
            if step == "speak":
                candidates = self._sim.learner.candidates(self._sim.state, copy.copy(turn))
                side.candidates = None if candidates is None else self._spelt(candidates)

    def after(self, step: StepName, turn: Turn, answer: int | None) -> None:
        if not (side := self._side(turn)) or not self._story:
            return
        for name, table in self._knowledge(turn).items():
            side.changes += changes(self._tables[name], table)
        if step == "interpret":
            self._story.pointing = answer
        elif step in ("speak", "reply"):
            side.chose, side.replied = step == "speak", step == "reply"
            if answer != NO_WORD:
                said = np.array([answer], np.int32)
                (side.word,) = self._sim.learner.forms(self._sim.state, said)

    def _side(self, turn: Turn) -> PlayerStory | None:
        """The story of whoever takes this turn, unless it is a bystander or in another game."""
        if turn.game != self._game:
            return None
        if self._story is None:  # The speaker has the first turn.
            sim, sampler = self._sim, self._engine.games.sampler
            scene = sampler.scene_table(turn.game, turn.place) if sim.stage.in_use else None
            labels, self._listener = sim.society.agents()["label"], turn.partner
            speaker, listener = PlayerStory(labels[turn.agent]), PlayerStory(labels[turn.partner])
            self._story = Explanation(turn.game, sim.env.now, speaker, listener, scene, turn.topic)
        if turn.speaking:
            return self._story.speaker
        return self._story.listener if turn.agent == self._listener else None

    def _knowledge(self, turn: Turn) -> dict[str, pl.DataFrame]:
        tables = self._sim.learner.tables(self._sim.state, np.array([turn.agent], np.int32))
        return {name: self._spelt(table) for name, table in tables.items()}

    def _spelt(self, table: pl.DataFrame) -> pl.DataFrame:
        """Put the forms of words and the names of sensors in place of their numbers."""
        sim = self._sim
        if "word" in table.columns:
            forms = sim.learner.forms(sim.state, table["word"].to_numpy())
            table = table.with_columns(word=pl.Series(forms, dtype=pl.String))
        if "channel" in table.columns:
            sensors = sim.stage.catalogue.sensors_table()[table["channel"]]
            table = sim.learner.explain_table(table, sensors)
            table = table.with_columns(channel=sensors["sensor"])
        return table.drop("agent", strict=False)
