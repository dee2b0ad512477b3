"""Scenes are exactly uniform: feeding a sampler every possible draw gives each scene once."""

from collections import Counter
from itertools import permutations, product

import numpy as np
import pytest

from sim.worlds.scenes import ClassScenes, FixedScenes, RandomScenes


def every_draw(*choices):
    return (np.array(list(product(*map(range, choices)))) + 0.5) / choices


def tally(scenes):
    return Counter(tuple(entity for entity in scene if entity >= 0) for scene in scenes.tolist())


def test_each_ordered_choice_of_rows_is_equally_likely():
    rows = [3, 5, 8, 13, 21, 34]
    drawn = tally(RandomScenes(np.array(rows), 2, 4).draw(every_draw(3, 6, 5, 4, 3)))
    ways = {2: 4 * 3, 3: 3, 4: 1}
    assert drawn == {scene: ways[size] for size in ways for scene in permutations(rows, size)}


def test_candidates_are_of_different_classes_in_any_order():
    classes = [np.array([0, 4]), np.array([1]), np.array([2, 3])]
    drawn = tally(ClassScenes(classes, 2).draw(every_draw(3, 2, 2, 2)))
    assert drawn == {
        (a, b): 4 // (len(first) * len(second))
        for first, second in permutations(classes, 2)
        for a, b in product(first.tolist(), second.tolist())
    }


def test_fixed_scenes_keep_their_members_and_pad_at_the_end():
    scenes = FixedScenes(np.array([10, 11, 12, 13, 14]), np.array([7, 2, 7, 2, 7]))
    assert scenes.draw(every_draw(2)).tolist() == [[11, 13, -1], [10, 12, 14]]


@pytest.mark.parametrize(
    "scenes",
    [
        RandomScenes(np.arange(10), 3, 10),
        FixedScenes(np.arange(9), np.arange(9) // 3),
        ClassScenes(np.split(np.arange(9), 3), 3),
    ],
)
def test_a_scene_depends_on_its_own_numbers_only(scenes):
    uniforms = np.random.default_rng(0).random((50, scenes.width))
    uniforms[:2] = [[0.0], [np.nextafter(1, 0)]]
    together = scenes.draw(uniforms)
    assert (together.dtype, together.shape) == (np.int32, (50, scenes.largest))
    assert together.tolist() == [scenes.draw(row[None])[0].tolist() for row in uniforms]
    assert all(len(set(scene)) == len(scene) >= 3 for scene in tally(together))
