"""The largest world that is accepted."""

from sim.errors import InputError

MAX_SENSORS = 10_000
MAX_READINGS = 250_000_000
"""Entities times sensors."""
MAX_CATEGORIES = 1_000
"""In one sensor."""
MAX_CATEGORIES_IN_ALL = 20_000
MAX_SCENE_SIZE = 100


def check_size(source: str, entities: int, sensors: int, fix: str) -> None:
    """Refuse a world that is too large. `fix` tells the user how to make it smaller."""
    if sensors > MAX_SENSORS:
        raise InputError(
            f"{source} has {sensors:,} sensors, and the limit is {MAX_SENSORS:,}. {fix}"
        )
    if entities * sensors > MAX_READINGS:
        raise InputError(
            f"{source} has {entities:,} rows of {sensors:,} sensors, and the limit is "
            f"{MAX_READINGS:,} readings. {fix}"
        )
