"""What every kind of world provides: entities, split for training and test, and their scenes.

No test scene holds an entity that was trained on, in this world or in an earlier one of the run.
"""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sim.core.arrays import Indices, Mask
from sim.errors import counted
from sim.settings.base import Settings
from sim.worlds.scale import Scale
from sim.worlds.scenes import Divide, FreshScenes, Scenes

REPEAT, ON_SEEN_ROWS = "equal a training row", "the test is on seen rows"

SplitName = Literal["train", "test"]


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
    training: NDArray[np.bool_]
    """Per entity: whether it is in the training split."""
    ranked: frozenset[str] = frozenset()
    """The sensors that are scaled by rank and not by range."""
    notices: tuple[str, ...] = ()
    """What was understood, and what was left out and why, as lines for the user."""
    tables: Mapping[str, pl.DataFrame] = field(default_factory=dict)
    """Further tables for the run folder, by name. World N's are `worlds/NAME-N.parquet`."""
    seen: NDArray[np.bool_] | None = None
    """Per entity: whether it is held out, and yet reads the same as a training entity."""
    tests_seen: bool = False
    """Whether the test has the `seen` entities too, for want of others."""
    barred: NDArray[np.bool_] | bool = False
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


def hold_out(count: int, share: float, random: np.random.Generator) -> Mask:
    """Say for each of `count` things whether it is for training."""
    training = np.ones(count, np.bool_)
    training[random.permutation(count)[: round(count * share)]] = False
    return training


def split_sizes(training: Mask, noun: str, note: str = "") -> str:
    """Count things and their splits, as in "10 rows (9 train, 1 test)"."""
    train, test = training.sum(), (~training).sum()
    return f"{counted(len(training), noun)} ({train:,} train, {test:,} test{note})"


def divided(entities: Entities, divide: Divide, left_out: Mask | bool = False) -> Entities:
    """The entities with the scenes of each split, in which the `left_out` test rows are not."""
    training = entities.training
    members: dict[SplitName, Mask] = {"train": training, "test": ~(training | left_out)}
    made = {key: divide(key, np.flatnonzero(rows), training) for key, rows in members.items()}
    scenes = {split: one for split, one in made.items() if not isinstance(one, str)}
    lacking = {split: why for split, why in made.items() if isinstance(why, str)}
    return replace(entities, scenes=scenes, lacking=lacking)


def redivided(entities: Entities, training: Mask, keep_seen: bool = False) -> Entities:
    """The entities under this split, whose test leaves out the rows that equal a training row.

    With `keep_seen`, or if no test scene would be left, those rows stay in. A notice says which.
    """
    if (divide := entities.divide) is None:
        return entities
    copies = _seen(entities.readings, training)
    seen = copies | (entities.barred & ~training)
    entities = divided(replace(entities, training=training, seen=seen), divide, seen)
    if keep_seen := keep_seen or "test" in entities.lacking:
        entities = divided(entities, divide)
    tests_seen = keep_seen and bool(seen.any()) and "test" in entities.scenes
    notices = [notice for notice in entities.notices if REPEAT not in notice]
    of_all = f"of its {counted((~training).sum(), 'test row')}"
    if tests_seen:
        why = f"{seen.sum():,} {of_all} {REPEAT} and too few others are left"
        notices.insert(1, f"{entities.source}: {ON_SEEN_ROWS}, since {why}.")
    elif copies.any() and "test" in entities.scenes:
        notices.insert(1, f"{entities.source}: left out {copies.sum():,} {of_all}, which {REPEAT}.")
    return replace(entities, tests_seen=tests_seen, notices=tuple(notices))


def following(entities: Entities, earlier: Iterable[Entities]) -> Entities:
    """The entities, with each row that an earlier world of the run holds in the split it has there.

    Where the data gives the split, a row that the two worlds disagree on is in neither.
    """
    own = entities.training
    trained, held_out = np.zeros((2, len(own)), np.bool_)
    for other in earlier:
        if keys := _row_keys(entities.readings, other.readings):
            trained |= np.isin(keys[0], keys[1][other.training])
            held_out |= np.isin(keys[0], keys[1][~other.training])
    training = np.where(trained == held_out, own, trained)
    unseen = ~own & ~_seen(entities.readings, own) if trained.any() else ~own
    if not (disputed := (training != own) | (trained & unseen)).any():
        return entities
    rows = f"{counted(disputed.sum(), 'row')} that an earlier world has in the other split"
    if entities.split_is_given:
        training, trained = training & own, trained | (training != own)
    moved = redivided(replace(entities, barred=trained), training)
    if entities.divide and moved.scenes.keys() >= entities.scenes.keys():
        done = "Left out" if entities.split_is_given and not moved.tests_seen else "Moved"
        return replace(moved, notices=(*moved.notices, f"{done} {rows}."))
    notice = f"A world cannot move {rows}, so {ON_SEEN_ROWS}."
    kept = redivided(replace(entities, barred=trained), own, keep_seen=True)
    return replace(kept, tests_seen=True, notices=(*entities.notices, notice))


def _row_keys(*tables: pl.DataFrame) -> list[Indices]:
    """Hash the rows of tables on the sensors that they share, if those tell most rows apart.

    Numbers count at single precision, in which a copy of a table may have been saved.
    """
    types = [set(table.schema.items()) for table in tables]
    if not (shared := sorted(name for name, _ in set.intersection(*types))):
        return []
    keys = [table[shared].cast({pl.Float64: pl.Float32}).hash_rows() for table in tables]
    distinct = (2 * k.n_unique() > t.n_unique() for k, t in zip(keys, tables, strict=True))
    return [key.to_numpy() for key in keys] if all(distinct) else []


def _seen(readings: pl.DataFrame, training: Mask) -> Mask:
    """Per row: whether it is held out and equals a training row in every sensor, gaps included."""
    rows = readings.hash_rows()
    known: Mask = rows.is_in(rows.filter(training).implode()).to_numpy()
    return known & ~training
