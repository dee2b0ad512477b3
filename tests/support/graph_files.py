"""Saving graph files, and reading a society back as plain values."""

import numpy as np


def save(folder, name, content):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


def build(topology):
    return topology.build(np.random.default_rng(0))


def edges_of(society):
    labels = society.agents()["label"]
    ends = tuple if society.directed else frozenset
    return {ends((labels[a], labels[b])): weight for a, b, weight, _ in society.edges().rows()}


def undirected(edges):
    return {frozenset((source, target)): weight for source, target, weight in edges}


def communities_of(society):
    return dict(society.agents().select("label", "community").rows())
