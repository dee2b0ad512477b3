"""What every kind of world provides: entities, their readings, and a way to draw scenes."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import ClassVar, Literal

import numpy as np
import polars as pl

from sim.core.arrays import Indices, Mask
from sim.settings.base import Settings
from sim.worlds.scale import Scale
from sim.worlds.scenes import FreshScenes, Scenes

SplitName = Literal["train", "test"]
Divide = Callable[[SplitName, Indices, Mask], Scenes | str]
"""Makes a split's scenes of these entities, given which are for training, or says why it cannot."""


@dataclass(frozen=True)
class Entities:
    """A loaded world. An entity is a row number."""

    readings: pl.DataFrame
    """One column per sensor, in the data's own units: Float64, or String for categories."""
    labels: pl.DataFrame
    """What is known of each entity but not sensed, as String columns. May have no columns."""
    scenes: Mapping[SplitName, Scenes | FreshScenes]
    """A split that is too small for a scene is absent, and `lacking` says why."""
    lacking: Mapping[SplitName, str]
    training: Mask
    """Per entity: whether it is in the training split."""
    ranked: frozenset[str] = frozenset()
    """The sensors that are scaled by rank and not by range."""
    notices: tuple[str, ...] = ()
    """What was understood, and what was left out and why, as lines for the user."""
    tables: Mapping[str, pl.DataFrame] = field(default_factory=dict)
    """Further tables for the run folder, by name. World N's are `worlds/NAME-N.parquet`."""
    seen: Mask | None = None
    """Per entity: whether it is held out, and yet reads the same as a training entity."""
    tests_seen: bool = False
    """Whether the test has the `seen` entities too, for want of others."""
    barred: Mask | bool = False
    """Per entity: whether it would count as `seen` if held out, because of an earlier world."""
    split_is_given: bool = False
    """Whether the data says which entities are for the test, or which belong together."""
    divide: Divide | None = None
    """With it, a resumed run can be given the split that its folder stored."""
    scales: Mapping[str, Scale] = field(default_factory=dict)
    """Scales to use in place of fitting them, by sensor. A resumed run brings its own."""
    source: str = "A world"
    """What notices call the data."""

    @property
    def fresh(self) -> bool:
        """Whether scenes are drawn anew. The entities are then a sample, which no game is about."""
        return isinstance(self.scenes.get("train"), FreshScenes)


class World(Settings):
    """Where scenes come from."""

    kind: ClassVar[str] = ""

    @abstractmethod
    def load(self, random: np.random.Generator) -> Entities:
        """Read or generate the entities and split them, or raise `InputError`."""
