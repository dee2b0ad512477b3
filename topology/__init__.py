"""Who can meet whom: graphs, pairing, travel and contact sequences."""

from topology.communities import Communities
from topology.contacts import Contacts
from topology.edges import Ties
from topology.encounters import Encounters
from topology.families import (
    Blocks,
    Classic,
    Lattice,
    Random,
    Ring,
    ScaleFree,
    SmallWorld,
    Spatial,
)
from topology.network import GraphFunction, Network
from topology.seats import ROLES
from topology.society import Society
from topology.topology import Full, Topology
from topology.travel import Travel

TOPOLOGIES: list[type[Topology]] = [
    Full,
    Ring,
    Lattice,
    SmallWorld,
    ScaleFree,
    Random,
    Blocks,
    Spatial,
    Classic,
    Communities,
    Network,
    GraphFunction,
    Contacts,
]

__all__ = [
    "ROLES",
    "TOPOLOGIES",
    "Blocks",
    "Classic",
    "Communities",
    "Contacts",
    "Encounters",
    "Full",
    "GraphFunction",
    "Lattice",
    "Network",
    "Random",
    "Ring",
    "ScaleFree",
    "SmallWorld",
    "Society",
    "Spatial",
    "Ties",
    "Topology",
    "Travel",
]
