"""The SimPy environment and its processes: encounters, agents, events and travellers."""
