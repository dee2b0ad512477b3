"""Where scenes come from."""

from sim.worlds.catalogue import Catalogue
from sim.worlds.shapes import Shapes
from sim.worlds.world import Entities, World

WORLDS: list[type[World]] = [Shapes]

__all__ = ["WORLDS", "Catalogue", "Entities", "Shapes", "World"]
