"""Switches, the event log and `Who`, each against a plain way of doing the same."""

import copy
from collections import Counter

import numpy as np
import pytest
from scipy import stats

from sim import InputError, Who
from sim.state.event_log import EventLog
from sim.state.switches import Switches
from topology import Communities, Full


def test_each_cell_shows_its_latest_change_that_is_still_in_force():
    random, switches, changes = np.random.default_rng(0), Switches(np.zeros((3, 2))), []
    for step in range(400):
        size, columns = switches.values.shape
        holder = random.choice([None, "a", "b", "c"])
        if step % 50 == 49:
            axis = step // 50 % 2
            switches.extend(np.zeros((size, 1) if axis else (2, columns)), axis)
        elif step % 7 == 0:
            switches.restore(copy.deepcopy(switches.save()))
        elif holder and step % 3 == 0:
            switches.release(holder)
            changes = [change for change in changes if change[0] != holder]
        else:
            rows, value = random.integers(-size, size, random.integers(4)), step % 2 * step
            where = random.random(columns) < 0.6
            switches.set(rows, value, where, holder)
            if holder and len(rows):  # setting again renews all that the holder still covers
                changes.sort(key=lambda change: change[0] == holder)
            cells = {(row % size, column) for row in rows for column in np.flatnonzero(where)}
            if holder is None:
                changes = [(name, held - cells, old) for name, held, old in changes]
            changes.insert(len(changes) if holder else 0, (holder, cells, value))
        expected = np.zeros(switches.values.shape)
        for _, cells, value in changes:
            for cell in cells:
                expected[cell] = value
        assert (switches.values == expected).all()
        assert switches.any == expected.any()
        assert switches.values.flags.c_contiguous


@pytest.mark.parametrize(
    "edit",
    [
        {"rows": np.array([0, 3])},
        {"rows": np.array([1, 1])},
        {"marked": np.ones((2, 3), bool)},
        {"values": np.ones((2, 2), np.float32)},
    ],
)
def test_stored_switches_that_do_not_fit_are_refused(edit):
    switches = Switches(np.zeros((3, 2)))
    switches.set([0, 1], 1, holder="a")
    saved = switches.save()
    with pytest.raises(ValueError, match="shape"):
        switches.restore(saved, (4, 2))
    saved["held"][0][1].update(edit)
    with pytest.raises(ValueError, match="stored"):
        switches.restore(saved)


def test_the_event_log_keeps_every_row_but_not_a_crowd_again_and_again():
    log, crowd = EventLog(), np.arange(10_000, dtype=np.int32)
    hits = [crowd, crowd, [], [3, 4], [3, 4], crowd, crowd[1:]] + [crowd[1:]] * 20_000
    for game, agents in enumerate(hits):
        log.note("events", game=game, time=game / 2, name="a", agents=agents)
        if game in (0, 10_000):
            saved, log = log.save(), EventLog()
            log.restore(saved)
    table = log.table("events")
    assert table["game"].to_list() == list(range(len(hits)))
    assert table["agents"].is_null().sum() == 20_001
    listed = table["agents"].head(9).forward_fill().to_list()
    assert listed == [np.asarray(agents).tolist() for agents in hits[:9]]
    assert log.save()["tables"]["events"]["content"].nbytes < 15 * len(hits)


def test_a_list_of_communities_selects_all_of_them():
    society = Communities(communities=3, agents=6).build(np.random.default_rng(0))
    assert Who(community=["0", 2]).eligible(society).tolist() == [0, 1, 4, 5]
    society.replace([0])
    society.admit([2, 5])
    society.remove([4])
    assert Who(community=["0", 2]).eligible(society).tolist() == [1, 5, 7, 9]
    assert Who(community=["1"]) == Who(community=1)
    with pytest.raises(InputError, match="there is no community '7'"):
        Who(community=["0", "7"]).eligible(society)


def test_a_few_among_many_are_distinct_present_and_equally_likely():
    society, random = Full(agents=700).build(np.random.default_rng(0)), np.random.default_rng(1)
    society.remove(np.arange(0, 700, 7))
    society.replace(np.arange(1, 700, 7))
    who = Who(count=2)
    drawn = np.array([who.select(society, random) for _ in range(5000)])
    assert (drawn[:, 0] < drawn[:, 1]).all()
    counts = Counter(drawn.ravel().tolist())
    assert sorted(counts) == np.flatnonzero(society.present).tolist()
    assert stats.chisquare(list(counts.values())).pvalue > 1e-3
