"""The colour of each dialect, word or value in a drawing of a society."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sim.analysis.plots.style import COLOURS, FAINT
from sim.core.arrays import Floats, Integers

NONE, UNKNOWN = -1, -2
"""In place of a group: the agent belongs to none, or was not measured."""
BLANK = [FAINT, "#FFFFFF"]
"""The colours of `UNKNOWN` and `NONE`, with which every palette starts."""
STRONG = COLOURS[:7]
SPARE = ["#882255", "#332288", "#999933", "#44AA99", "#AA4499", "#117733", "#8C510A"]
"""For the groups in the legend, where the strong colours are given to others."""
PALE = ["#9ECAE1", "#FDBF8F", "#A1D99B", "#E7BCD6", "#F0E442", "#BCBDDC", "#C49C94", "#9EDAE5"]
"""For the groups that the legend has no room for."""
STEPS = 65
"""The colours on a scale."""


class Palette(NamedTuple):
    """A few colours, and which of them each group has."""

    colours: list[str]
    groups: Integers
    """In order."""
    shades: Integers
    """Each group's index in `colours`."""
    legend: dict[str, str]
    """The colour of each name."""

    def of(self, groups: Integers) -> Integers:
        """The index in `colours` of each of these groups."""
        return self.shades[np.searchsorted(self.groups, groups)]


def of_kinds(
    pictures: Sequence[Integers],
    name: Callable[[int], str],
    given: Mapping[int, str] = {},
    taken: Collection[str] = (),
) -> Palette:
    """Colours for the groups in these pictures. Those that last and grow get the strong ones.

    A group keeps the colour that it is `given`, and the others get none that is `taken`.
    """
    weights = np.repeat(np.arange(1, len(pictures) + 1), [len(one) for one in pictures])
    groups, index = np.unique(np.concatenate(pictures), return_inverse=True)
    ranked = np.argsort(-np.bincount(index, weights), kind="stable")
    ranked = ranked[groups[ranked] >= 0]
    listed = (np.arange(len(ranked)) < len(STRONG)) | np.isin(groups[ranked], list(given))
    named, others = ranked[listed], ranked[~listed]
    free = (ink for ink in [*STRONG, *SPARE] if ink not in taken)
    inks = [given.get(group) or next(free) for group in groups[named].tolist()]
    colours, shades = [*BLANK, *inks, *PALE], groups - UNKNOWN
    shades[named] = len(BLANK) + np.arange(len(named))
    shades[others] = len(BLANK) + len(named) + np.arange(len(others)) % len(PALE)
    names = {name(int(groups[at])): colours[shades[at]] for at in named}
    # By length first, so that dialect 12 follows dialect 2.
    legend = dict(sorted(names.items(), key=lambda entry: (len(entry[0]), entry[0])))
    if len(others):
        legend[f"pale: {len(others):,} more"] = PALE[0]
    legend |= {name(group): BLANK[group] for group in (NONE, UNKNOWN) if group in groups}
    return Palette(colours, groups, shades, legend)


def of_values(pictures: Sequence[Integers], values: Floats) -> Palette:
    """Colours for groups that stand for these sorted values: one each, or else a scale."""
    if len(values) <= len(STRONG) and not (values % 1).any():  # They are kinds, and not amounts.
        return of_kinds(pictures, lambda group: f"{values[group]:g}" if group >= 0 else "no value")
    from matplotlib import colormaps, colors

    scale = [colors.to_hex(ink) for ink in colormaps["viridis"](np.linspace(0, 1, STEPS))]
    steps = np.linspace(values[0], values[-1], STEPS)
    legend = {f"{steps[at]:.4g}": scale[at] for at in range(STEPS)[:: -(STEPS // 4)]}
    if any(UNKNOWN in one for one in pictures):
        legend["no value"] = FAINT
    shades = np.searchsorted(steps, values) + len(BLANK)
    return Palette(BLANK + scale, np.arange(UNKNOWN, len(values)), np.r_[0, 1, shades], legend)
