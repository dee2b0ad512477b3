"""What every kind of world provides: entities, their readings, and a way to draw scenes."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar, Literal, Protocol

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sim.settings.base import Settings

SplitName = Literal["train", "test"]


class Scenes(Protocol):
    """The scenes of one split."""

    @property
    def largest(self) -> int:
        """The most entities in a scene."""

    @property
    def width(self) -> int:
        """How many uniform numbers one scene uses."""

    def draw(self, uniforms: NDArray[np.float64]) -> NDArray[np.int32]:
        """Turn each row of numbers into a row of `largest` entities, padded at the end with -1."""


@dataclass(frozen=True)
class Entities:
    """A loaded world. An entity is a row number."""

    readings: pl.DataFrame
    """One column per sensor, in the data's own units: Float64, or String for categories."""
    labels: pl.DataFrame
    """What is known of each entity but not sensed, as String columns. May have no columns."""
    scenes: Mapping[SplitName, Scenes]
    """A split that is too small for a scene is absent, and `lacking` says why."""
    lacking: Mapping[SplitName, str]
    training: NDArray[np.bool_]
    """Per entity: whether it is in the training split."""
    ranked: frozenset[str] = frozenset()
    """The sensors that are scaled by rank and not by range."""
    notices: tuple[str, ...] = ()
    """What was understood, and what was left out and why, as lines for the user."""
    tables: Mapping[str, pl.DataFrame] = field(default_factory=dict)
    """Further tables for the run folder, by name. World N's are `worlds/NAME-N.parquet`."""


class World(Settings):
    """Where scenes come from."""

    kind: ClassVar[str] = ""

    @abstractmethod
    def load(self, random: np.random.Generator) -> Entities:
        """Read or generate the entities and split them, or raise `InputError`."""
