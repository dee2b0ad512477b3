"""Holding entities out for the test, so that no test scene holds one that was trained on."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sim.errors import counted
from sim.worlds.scenes import FixedScenes, NewTopicScenes, RandomScenes
from sim.worlds.world import Divide, Entities, SplitName, Splits

REPEAT, ON_SEEN_ROWS = "equal a training row", "the test is on seen rows"


def hold_out(count: int, share: float, random: np.random.Generator) -> NDArray[np.bool_]:
    """Say for each of `count` things whether it is for training."""
    training = np.ones(count, np.bool_)
    training[random.permutation(count)[: round(count * share)]] = False
    return training


def split_sizes(training: NDArray[np.bool_], noun: str, note: str = "") -> str:
    """Count things and their splits, as in "10 rows (9 train, 1 test)"."""
    train, test = training.sum(), (~training).sum()
    return f"{counted(len(training), noun)} ({train:,} train, {test:,} test{note})"


def tested_on_unseen(
    source: str,
    readings: pl.DataFrame,
    labels: pl.DataFrame,
    training: NDArray[np.bool_],
    divide: Divide,
) -> Entities:
    """The entities of a table, whose test leaves out the rows that equal a training row.

    If that leaves no test scene, those rows stay in, and a notice says so.
    """
    seen = _seen(readings, training)
    splits = divide(training, seen)
    entities = Entities(readings, labels, *splits, training, seen=seen, divide=divide)
    if not seen.any():
        return entities
    copies = f"{seen.sum():,} of its {counted((~training).sum(), 'test row')}"
    if "test" in entities.scenes:
        return replace(entities, notices=(f"{source}: left out {copies}, which {REPEAT}.",))
    entities = redivided(entities, training, keep_seen=True)
    notice = f"{source}: {ON_SEEN_ROWS}, since {copies} {REPEAT} and too few others are left."
    return replace(entities, notices=(notice,) if entities.tests_seen else ())


def redivided(entities: Entities, training: NDArray[np.bool_], keep_seen: bool) -> Entities:
    """The entities under another split. `keep_seen` tests also on copies of training rows."""
    if entities.divide is None:
        return entities
    seen = _seen(entities.readings, training) | (entities.barred & ~training)
    keep_seen = keep_seen or "test" not in entities.divide(training, seen).scenes
    scenes, lacking = entities.divide(training, seen & (not keep_seen))
    tests_seen = keep_seen and bool(seen.any()) and "test" in scenes
    notices = [notice for notice in entities.notices if REPEAT not in notice]
    if tests_seen:
        notices.append(f"In one world, {ON_SEEN_ROWS}: {seen.sum():,} test rows {REPEAT}.")
    return replace(
        entities,
        scenes=scenes,
        lacking=lacking,
        training=training,
        seen=seen,
        tests_seen=tests_seen,
        notices=tuple(notices),
    )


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
    moved = redivided(replace(entities, barred=trained), training, keep_seen=False)
    if entities.divide and moved.scenes.keys() >= entities.scenes.keys():
        done = "Left out" if entities.split_is_given and not moved.tests_seen else "Moved"
        return replace(moved, notices=(*moved.notices, f"{done} {rows}."))
    notice = f"A world cannot move {rows}, so {ON_SEEN_ROWS}."
    kept = redivided(replace(entities, barred=trained), own, keep_seen=True)
    return replace(kept, tests_seen=True, notices=(*entities.notices, notice))


def _row_keys(*tables: pl.DataFrame) -> list[NDArray[np.uint64]]:
    """Hash the rows of tables on the sensors that they share, if those tell most rows apart.

    Numbers count at single precision, in which a copy of a table may have been saved.
    """
    types = [set(table.schema.items()) for table in tables]
    if not (shared := sorted(name for name, _ in set.intersection(*types))):
        return []
    keys = [table[shared].cast({pl.Float64: pl.Float32}).hash_rows() for table in tables]
    distinct = (2 * k.n_unique() > t.n_unique() for k, t in zip(keys, tables, strict=True))
    return [key.to_numpy() for key in keys] if all(distinct) else []


def _seen(readings: pl.DataFrame, training: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Per row: whether it is held out and equals a training row in every sensor, gaps included."""
    rows = readings.hash_rows()
    known: NDArray[np.bool_] = rows.is_in(rows.filter(training).implode()).to_numpy()
    return known & ~training


def members(
    training: NDArray[np.bool_], left_out: NDArray[np.bool_] | None = None
) -> dict[SplitName, NDArray[np.intp]]:
    """The entities in each split, less the held-out ones that are `left_out`."""
    test = ~training if left_out is None else ~(training | left_out)
    return {"train": np.flatnonzero(training), "test": np.flatnonzero(test)}


def remedy(split: SplitName, by_share: bool) -> str:
    """The ways to fill a split, or to do without it."""
    change = "Lower" if split == "train" else "Raise"
    fix = f"{change} world.test_share" if by_share else f"Put more of the data in the {split} split"
    return fix + ("." if split == "train" else ", or skip the test with test_games = 0.")


def random_splits(
    source: str,
    training: NDArray[np.bool_],
    size: tuple[int, int],
    by_share: bool,
    left_out: NDArray[np.bool_] | None = None,
) -> Splits:
    """Scenes of any `size` entities of a split. `by_share`: whether `test_share` made the split.

    Where too few rows are held out to fill a scene, a test scene has a held-out topic among any.
    """
    splits = Splits({}, {})
    for split, rows in members(training, left_out).items():
        if len(rows) >= size[1]:
            splits.scenes[split] = RandomScenes(rows, *size)
            continue
        if split == "test" and len(rows) and (~training).sum() < size[1] <= training.sum():
            splits.scenes[split] = NewTopicScenes(rows, np.arange(len(training)), *size)
            continue
        smaller = [min(size[0], len(rows)), len(rows)]
        splits.lacking[split] = (
            f"The {split} split of {source} has {len(rows)} of its {len(training)} rows, too few "
            f"for a scene of {size[1]} (world.scene_size). {remedy(split, by_share)}"
            + (f" Smaller scenes would fit: world.scene_size = {smaller}." if len(rows) > 1 else "")
        )
    return splits


def fixed_splits(
    source: str, training: NDArray[np.bool_], scene: NDArray[np.integer], by_share: bool
) -> Splits:
    """Scenes as the data groups them. An entity whose `scene` is -1 is in none."""
    splits = Splits({}, {})
    for split, in_split in members(training).items():
        if len(rows := in_split[scene[in_split] >= 0]):
            splits.scenes[split] = FixedScenes(rows, scene[rows])
        else:
            splits.lacking[split] = (
                f"The {split} split of {source} has no scene. {remedy(split, by_share)}"
            )
    return splits
