"""Writing what the agents know, at the end of a run and whenever it is recorded."""

import io
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

from sim.folder import replacing
from sim.state.simulation import Simulation

AGENTS_AT_ONCE = 200
MAX_PARTS = 100


def write_knowledge(sim: Simulation, path_of: Callable[[str], Path]) -> list[pl.Series]:
    """Write each of the learner's tables to the path for its name, and return the words in them.

    In a large population these dwarf the state itself, so only compressed parts are held.
    """
    agents = np.flatnonzero(sim.society.present).astype(np.int32)
    groups = np.array_split(agents, min(len(agents) // AGENTS_AT_ONCE + 1, MAX_PARTS))
    words = []
    parts = defaultdict(list)
    for group in groups:
        for name, table in sim.learner.tables(sim.state, group).items():
            if "word" in table.columns:
                words.append(table["word"].unique())
            table.write_parquet(part := io.BytesIO(), compression="lz4", statistics=False)
            parts[name].append(part.getvalue())
    for name, contents in parts.items():
        with replacing(path_of(name), sync_folder=False) as draft:
            if len(contents) == 1:
                draft.write_bytes(contents[0])
            else:
                pl.scan_parquet(contents).sink_parquet(draft)
    return words


def record_knowledge(sim: Simulation) -> None:
    """Store the learner's tables as they are now, if the run has a folder."""
    prefix, words = f"knowledge/{sim.event_log.knowledge_records:04d}-{sim.game}", []
    if folder := sim.evaluations.folder:
        words = write_knowledge(sim, lambda name: folder / f"{prefix}-{name}.parquet")
    sim.event_log.note_knowledge(words)
