"""The live simulation: SimPy processes, and the state that they act on."""
