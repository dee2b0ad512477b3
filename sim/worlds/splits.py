"""Holding entities out for the test, so that no test scene holds one that was trained on."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import polars as pl

from sim.core.arrays import Indices, Mask
from sim.errors import counted
from sim.worlds.scenes import FixedScenes, NewTopicScenes, RandomScenes, Scenes
from sim.worlds.world import Divide, Entities, SplitName

REPEAT, ON_SEEN_ROWS = "equal a training row", "the test is on seen rows"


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


def shortage(source: str, split: SplitName, by_share: bool, what: str) -> str:
    """Say what a split has, and how to fill it. `by_share`: whether `test_share` made the split."""
    change = "Lower" if split == "train" else "Raise"
    fix = f"{change} world.test_share" if by_share else f"Put more of the data in the {split} split"
    fix += "." if split == "train" else ", or skip the test with test_games = 0."
    return f"The {split} split of {source} has {what}. {fix}"


def at_random(source: str, size: tuple[int, int], by_share: bool) -> Divide:
    """Scenes of any `size` entities of a split.

    Where too few rows are held out to fill a scene, a test scene has a held-out topic among any.
    """

    def divide(split: SplitName, rows: Indices, training: Mask) -> Scenes | str:
        if (count := len(rows)) >= size[1]:
            return RandomScenes(rows, *size)
        if split == "test" and count and (~training).sum() < size[1] <= training.sum():
            return NewTopicScenes(rows, len(training), *size)
        few = f"{count} of its {len(training)} rows, too few for a scene of {size[1]}"
        reason = shortage(source, split, by_share, f"{few} (world.scene_size)")
        smaller = f" Smaller scenes would fit: world.scene_size = {[min(size[0], count), count]}."
        return reason + smaller * (count > 1)

    return divide


def as_grouped(source: str, scene: Indices, by_share: bool) -> Divide:
    """Scenes as the data groups them. An entity that is alone in its `scene` is in none."""

    def divide(split: SplitName, rows: Indices, _: Mask) -> Scenes | str:
        if len(rows := rows[np.bincount(scene[rows])[scene[rows]] > 1]):
            return FixedScenes(rows, scene[rows])
        return shortage(source, split, by_share, "no scene")

    return divide
