"""Growing and searching arrays, against plain lists."""

import numpy as np
import pytest

from sim.core.arrays import extended, lengthened, search


@pytest.mark.parametrize("shape", [(0,), (1,), (0, 2), (3, 0), (3, 2)])
def test_growing_equals_concatenating(shape):
    array = plain = np.ones(shape, np.int32)
    for step in range(12):
        rows = np.full((step % 3, *shape[1:]), step, np.int32)
        array = lengthened(extended(array, rows), len(plain) + len(rows) + 1)
        plain = np.concatenate([plain, rows, np.zeros((1, *shape[1:]), np.int32)])
        assert np.array_equal(array, plain)


def test_extending_an_array_twice_or_a_view_of_it_overwrites_nothing():
    first = extended(np.array([1, 2]), np.array([3]))
    second = extended(first, np.array([4]))
    assert np.shares_memory(first, second)
    assert extended(first, np.array([5])).tolist() == [1, 2, 3, 5]
    assert extended(second[1:], np.array([6])).tolist() == [2, 3, 4, 6]
    assert second.tolist() == [1, 2, 3, 4]


def test_search_tells_places_and_presence():
    rows, found = search(np.array([2, 5]), np.array([1, 2, 5, 9]))
    assert (rows.tolist(), found.tolist()) == ([0, 0, 1, 2], [False, True, True, False])
    assert not search(np.empty(0, int), np.array([1]))[1].any()
