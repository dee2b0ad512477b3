"""One game, told as a person would want it."""

from dataclasses import dataclass, field
from typing import Any

import polars as pl
from rich.console import Console
from rich.table import Table
from rich.text import Text

from learning import UNDECIDED, UNKNOWN

MAX_CANDIDATES = 8
MAX_SENSORS = 32
MAX_CHANGES = 60
KEYS = ("word", "channel")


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
    time: float
    speaker: PlayerStory
    listener: PlayerStory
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
            parts.append(f"The scene, with entity {self.topic} as the topic:\n{self._scene()}")
        if speaker.candidates is not None:
            listed = _table(speaker.candidates.head(MAX_CANDIDATES))
            count = len(speaker.candidates)
            noun = "candidate" if count == 1 else "candidates"
            parts.append(f"The speaker has {count} {noun}" + (f":\n{listed}" if count else "."))
        parts.append("\n".join(self._exchange()))
        if self.note:
            parts.append(self.note)
        for role, side in () if self.note else (("speaker", speaker), ("listener", listener)):
            lines = "".join(f"\n  {line}" for line in side.changes[:MAX_CHANGES])
            if (hidden := len(side.changes) - MAX_CHANGES) > 0:
                lines += f"\n  and {hidden:,} more"
            parts.append(f"What changed in the {role}:{lines or ' nothing.'}")
        return "\n\n".join(filter(None, [self.warning, *parts]))

    def _scene(self) -> str:
        assert self.scene is not None
        labels = [name for name in self.scene.columns if name.startswith("label:")]
        sensors = [name for name in self.scene.columns if name not in labels]
        header = [f"{n} (topic)" if n == self.topic else str(n) for n in range(len(self.scene))]
        rows = [
            [name.removeprefix("label:"), *self.scene[name]]
            for name in labels + sensors[:MAX_SENSORS]
        ]
        hidden = len(sensors) - MAX_SENSORS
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
        elif old[key] != new[key]:
            pairs = [(k, _cell(old[key][k]), _cell(value)) for k, value in new[key].items()]
            if moved := [f"{k} {was} -> {now}" for k, was, now in pairs if was != now]:
                lines.append(f"{name}: {', '.join(moved)}")
    return lines


def _cell(value: Any) -> str:
    if value is None:
        return "-"
    return (
        format(value, ".0f" if abs(value) >= 1000 else ".4g")
        if isinstance(value, float)
        else str(value)
    )


def _table(frame: pl.DataFrame) -> str:
    return _grid(frame.columns, frame.rows())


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
