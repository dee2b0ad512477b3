"""Dividing agents into groups that understand each other, only where the games support it.

Average linkage proposes divisions. One is kept if it explains the games better than no division
does, by more than it takes to write down who belongs where. Any set of noisy rates has some best
division, and that charge is what noise cannot pay.
"""

import math
from typing import NamedTuple

import numpy as np

from sim.core.arrays import Floats, Integers

MIN_CONTRAST = 0.1
"""The least by which a group's own rate must exceed its rate with any other."""
MARGIN = 3.0
"""The evidence that is asked for beyond the charge, in nats: odds of 20 to 1."""


class Merge(NamedTuple):
    """Two groups, each named by one of its members, and the sums over the pairs between them."""

    kept: int
    gone: int
    sums: Floats
    """Hits, tries, hits squared over tries, and the number of pairs."""


def _pair_sums(hits: Floats, tries: Floats) -> Floats:
    """The four sums of `Merge` for each two agents, whoever spoke. Shape (4, agents, agents)."""
    sums = np.empty((4, *hits.shape))
    sums[0], sums[1] = hits + hits.T, tries + tries.T
    np.fill_diagonal(sums[0], 0)
    np.fill_diagonal(sums[1], 0)
    sums[2], sums[3] = sums[0] ** 2 / np.maximum(sums[1], 1), sums[1] > 0
    return sums


def _rate(sums: Floats) -> Floats:
    return np.where(sums[1] > 0, sums[0] / np.maximum(sums[1], 1), -1.0)


def _merges(sums: Floats) -> list[Merge]:
    """Merge the two groups that understand each other best, until no two have played together.

    This is average linkage. SciPy's needs every pair, and two pure speakers never play.
    """
    sums, merges = sums.copy(), []
    rate = _rate(sums)
    # A pooled rate is never above both of its parts, so a row's old best stays an upper bound.
    best = rate.max(axis=1)
    while best[kept := int(best.argmax())] >= 0:
        gone = int(rate[kept].argmax())
        if rate[kept, gone] < best[kept]:
            best[kept] = rate[kept, gone]
            continue
        merges.append(Merge(kept, gone, sums[:, kept, gone].copy()))
        sums[:, kept] = sums[:, :, kept] = sums[:, kept] + sums[:, gone]
        sums[:, gone] = sums[:, :, gone] = sums[:, kept, kept] = 0
        rate[kept] = rate[:, kept] = _rate(sums[:, kept])
        rate[gone] = rate[:, gone] = best[gone] = -1
    return merges


def _groups(agents: int, merges: list[Merge]) -> Integers:
    groups = np.arange(agents)
    for merge in merges:
        groups[groups == merge.gone] = merge.kept
    return groups


def _log_likelihood(sums: Floats) -> float:
    hits, tries = sums[:2]
    return sum(part * math.log(part / tries) for part in (hits, tries - hits) if part > 0)


def _evidence(within: Floats, between: Floats) -> float:
    """How much better two rates explain the games than one, in nats.

    Pairs differ for reasons of their own, and their games then count for less.
    """
    if not (within[1] and between[1]) or _rate(within) - _rate(between) < MIN_CONTRAST:
        return 0.0
    scatter = binomial = 0.0
    for hits, tries, squares, pairs in (within, between):
        scatter += squares - hits**2 / tries
        binomial += (pairs - 1) * hits / tries * (1 - hits / tries)
    gain = _log_likelihood(within) + _log_likelihood(between) - _log_likelihood(within + between)
    return gain / (max(scatter / binomial, 1) if binomial else 1)


def _best_division(sums: Floats, threshold: float) -> Integers | None:
    """The best supported cut of the tree of merges, among those below the threshold."""
    agents, merges = sums.shape[1], _merges(sums)
    total, within = sums.sum(axis=(1, 2)) / 2, np.zeros(4)
    sizes = [1] * agents
    # In nats, under the Chinese restaurant process. Listing the merges is shorter if they are few.
    charge = math.lgamma(agents)
    best, cut = MARGIN, None
    for done, merge in enumerate(merges):
        if done and _rate(merge.sums) < threshold:
            least = min(charge, done * math.log(agents * (agents - 1) / 2))
            if (score := _evidence(within, total - within) - least) > best:
                best, cut = score, done
        one, other = sizes[merge.kept], sizes[merge.gone]
        charge += math.lgamma(one) + math.lgamma(other) - math.lgamma(one + other)
        sizes[merge.kept] = one + other
        within = within + merge.sums
    return None if cut is None else _groups(agents, merges[:cut])


def _divide(sums: Floats, threshold: float) -> list[Integers]:
    """Divide, and divide each part again, for as long as the games support it."""
    whole, waiting = [], [np.arange(sums.shape[1])]
    while waiting:
        members = waiting.pop()
        own = sums if len(members) == sums.shape[1] else sums[:, members[:, None], members]
        if len(members) < 3 or (groups := _best_division(own, threshold)) is None:
            whole.append(members)
        else:
            waiting += [members[groups == name] for name in np.unique(groups)]
    return whole


def supported_groups(hits: Floats, tries: Floats, threshold: float, least: float) -> list[Integers]:
    """The groups of two or more agents that the games support, largest first.

    Args:
        hits, tries: Counts by speaker and listener.
        threshold: Groups that reach this rate between them are never divided.
        least: The rate that a group must reach among its own members.
    """
    sums = _pair_sums(hits, tries)
    parts = [part for part in _divide(sums, threshold) if len(part) > 1]
    parts.sort(key=lambda part: (-len(part), part[0]))
    agents, groups, rates = len(hits), list[Integers](), []
    owner = np.full(agents, len(parts))
    for part in parts:
        rows = sums[:, part].sum(axis=1)
        within = rows[:, part].sum(axis=1) / 2
        if _rate(within) < least:
            continue
        if groups:
            # A few agents on the fringe of a dialect can be taken for another by chance.
            outside = rows.sum(axis=1) - 2 * within
            others = np.array([np.bincount(owner, row)[: len(groups)] for row in rows[:2]], float)
            ways = math.log(math.comb(agents, len(part)))
            distinct = _rate(within) - _rate(others).max() >= MIN_CONTRAST
            if not distinct or _evidence(within, outside) < ways + MARGIN:
                continue
        owner[part] = len(groups)
        groups.append(part)
        rates.append(float(_rate(within)))
    # A slow learner is still a member, if it does at least half as well as the others.
    for agent in np.flatnonzero(owner == len(parts)) if groups else ():
        own = _rate(np.array([sums[:2, agent, group].sum(axis=1) for group in groups]).T)
        if own[best := int(own.argmax())] >= rates[best] / 2:
            owner[agent] = best
    return [np.flatnonzero(owner == number) for number in range(len(groups))]
