"""The shape of a graph, in numbers."""
