"""The largest world that is accepted."""

from sim.errors import InputError

MOST_SENSORS = 10_000
MOST_READINGS = 250_000_000
"""Entities times sensors."""
MOST_CATEGORIES = 1_000
"""In one sensor."""
MOST_CATEGORIES_IN_ALL = 20_000
LARGEST_SCENE = 100


def check_size(source: str, entities: int, sensors: int, fix: str) -> None:
    if sensors > MOST_SENSORS:
        raise InputError(
            f"{source} has {sensors:,} sensors, and the limit is {MOST_SENSORS:,}. {fix}"
        )
    if entities * sensors > MOST_READINGS:
        raise InputError(
            f"{source} has {entities:,} rows of {sensors:,} sensors, and the limit is "
            f"{MOST_READINGS:,} readings. {fix}"
        )
