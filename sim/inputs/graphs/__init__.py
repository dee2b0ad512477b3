"""Topologies that are read from users' files."""

from sim.inputs.graphs.files import ContactFile, GraphFile
from topology import Topology

FILE_TOPOLOGIES: list[type[Topology]] = [GraphFile, ContactFile]

__all__ = ["FILE_TOPOLOGIES", "ContactFile", "GraphFile"]
