"""Where scenes come from."""

from sim.worlds.attributes import Attributes
from sim.worlds.catalogue import Catalogue
from sim.worlds.classes import Classes
from sim.worlds.clevr import Clevr
from sim.worlds.datasets import MissingData, dataset
from sim.worlds.drawn import Drawn, Line
from sim.worlds.shapes import Shapes
from sim.worlds.table import Table
from sim.worlds.world import Entities, World

WORLDS: list[type[World]] = [Shapes, Table, Clevr, Classes, Attributes, Drawn, Line]

__all__ = [
    "WORLDS",
    "Attributes",
    "Catalogue",
    "Classes",
    "Clevr",
    "Drawn",
    "Entities",
    "Line",
    "MissingData",
    "Shapes",
    "Table",
    "World",
    "dataset",
]
