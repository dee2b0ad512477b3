"""Holding entities out for the test, so that no test scene holds one that was trained on."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.worlds.scenes import FixedScenes, RandomScenes
from sim.worlds.world import Scenes, SplitName


class Splits(NamedTuple):
    """The scenes of each split, and for a split without any, the reason."""

    scenes: dict[SplitName, Scenes]
    lacking: dict[SplitName, str]


def hold_out(count: int, share: float, random: np.random.Generator) -> NDArray[np.bool_]:
    """Say for each of `count` things whether it is for training."""
    training = np.ones(count, np.bool_)
    training[random.permutation(count)[: round(count * share)]] = False
    return training


def members(training: NDArray[np.bool_]) -> dict[SplitName, NDArray[np.intp]]:
    """The entities in each split."""
    return {"train": np.flatnonzero(training), "test": np.flatnonzero(~training)}


def remedy(split: SplitName, by_share: bool) -> str:
    """The ways to fill a split, or to do without it."""
    change = "Lower" if split == "train" else "Raise"
    fix = f"{change} world.test_share" if by_share else f"Put more of the data in the {split} split"
    return fix + ("." if split == "train" else ", or skip the test with test_games = 0.")


def random_splits(
    source: str, training: NDArray[np.bool_], size: tuple[int, int], by_share: bool
) -> Splits:
    """Scenes of any `size` entities of a split. `by_share`: whether `test_share` made the split."""
    splits = Splits({}, {})
    for split, rows in members(training).items():
        if len(rows) >= size[1]:
            splits.scenes[split] = RandomScenes(rows, *size)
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
