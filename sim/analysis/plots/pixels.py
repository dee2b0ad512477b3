"""Painting a crowd that is too large for dots, alike for figures, films and pages."""

import numpy as np
from PIL import Image, ImageColor

from sim.analysis.plots.snapshots import Snapshot, Snapshots

WIDTH = 500
"""The pixels across a map that is no grid."""


def paint(
    society: Snapshots, moment: Snapshot
) -> tuple[Image.Image, tuple[float, float, float, float]]:
    """Paint each agent without a dot as one pixel of a grid, or else as a small square.

    Returns the image, and the places of its left, right, bottom and top edges.
    """
    rows = moment.present[~society.dots[moment.present]]
    rows = rows[np.isfinite(moment.places[rows, 0])]
    side, width = society.cell, 1
    if not side:
        room = 2 * np.linalg.norm([disc.radius for disc in society.discs]) or 1
        side, width = 1 / WIDTH, int(np.clip(WIDTH * room / np.sqrt(len(rows) + 1), 2, 6))
    low, high = np.nanmin(moment.places, axis=0), np.nanmax(moment.places, axis=0)
    x, y = np.rint((moment.places[rows] - low) / side).astype(np.int64).T
    size = np.rint((high - low) / side).astype(np.int64) + width
    clear, shades = len(society.palette.colours), society.palette.of(moment.shown[rows])
    pixels = np.full(size[::-1], clear, np.uint8)
    for across, up in np.ndindex(width, width):
        pixels[y + up, x + across] = shades
    image = Image.fromarray(pixels[::-1])
    colours = [*society.palette.colours, "white"]
    image.putpalette([part for colour in colours for part in ImageColor.getrgb(colour)])
    image.info["transparency"] = clear
    left, bottom = low - side * width / 2
    return image, (left, left + size[0] * side, bottom, bottom + size[1] * side)
