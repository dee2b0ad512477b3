"""Turning scaled percepts back into the data's own units."""

import numpy as np

from sim.core.arrays import Floats


def unscale(values: Floats, scaled: Floats, raw: Floats) -> Floats:
    """Interpolate, and go on straight past the ends, where noise or a later world can lead."""
    if len(raw) == 1:
        # A sensor that was constant in training has no range to scale by.
        return np.asarray(values + raw[0], np.float64)
    first, last = (np.diff(raw) / np.maximum(np.diff(scaled), 1e-12))[[0, -1]]
    beyond = np.minimum(values - scaled[0], 0) * first + np.maximum(values - scaled[-1], 0) * last
    return np.asarray(np.interp(values, scaled, raw) + beyond, np.float64)
