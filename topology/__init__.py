"""Who can meet whom: graphs, pairing, travel and contact sequences."""

from topology.basics.edges import Ties
from topology.basics.encounters import Encounters
from topology.basics.seats import ROLES
from topology.basics.travel import Travel
from topology.kinds.communities import Blocks, Communities
from topology.kinds.families import Lattice, Random, Ring, ScaleFree, SmallWorld, Spatial
from topology.kinds.mixed import Full, Mobile
from topology.kinds.network import Classic, Contacts, GraphFunction, Network
from topology.kinds.topology import Topology
from topology.society.society import Society

TOPOLOGIES: list[type[Topology]] = [
    Full,
    Ring,
    Lattice,
    SmallWorld,
    ScaleFree,
    Random,
    Blocks,
    Spatial,
    Mobile,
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
    "Mobile",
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
