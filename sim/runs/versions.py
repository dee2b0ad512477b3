"""The versions of koinesim and its libraries that played a run."""

import functools
import logging
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

LIBRARIES = ("koinesim", "numpy", "numba", "polars", "networkx", "simpy", "scipy")

_version = functools.cache(version)


def installed() -> dict[str, str]:
    """The versions in this process. torch counts only once it is in use."""
    names = [*LIBRARIES, *(["torch"] if "torch" in sys.modules else [])]
    return {"python": sys.version.split()[0]} | {name: _version(name) for name in names}


def with_this_process(played_by: list[dict[str, Any]], game: int) -> list[dict[str, Any]]:
    """A run's stretches, with one more from this game on if its last had other versions."""
    if played_by and not differing([played_by[-1], installed()]):
        return played_by
    return [*played_by, {"from_game": game} | installed()]


def warn_of_upgrade(folder: Path, played_by: list[dict[str, Any]]) -> None:
    """Say so if a run goes on with other versions than it was last played with."""
    if changed := differing([*played_by[-1:], installed()]):
        logging.getLogger("koinesim").warning(
            "%s goes on with other versions (%s), so it may differ from an unbroken run.",
            folder,
            listed(changed),
        )


def differing(stretches: Iterable[Mapping[str, Any]]) -> dict[str, list[str]]:
    """The packages of which these records name several versions."""
    found: dict[str, dict[str, None]] = defaultdict(dict)
    for stretch in stretches:
        for name, number in stretch.items():
            found[name][str(number)] = None
    return {name: [*seen] for name, seen in found.items() if len(seen) > 1 and name != "from_game"}


def listed(versions: Mapping[str, list[str]]) -> str:
    """Put what `differing` found into words."""
    return ", ".join(f"{name} {' and '.join(numbers)}" for name, numbers in versions.items())
