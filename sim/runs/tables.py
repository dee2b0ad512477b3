"""The tables of a run folder, besides the log and the evaluations."""

import io
from collections import defaultdict
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sim.folder import inside, replacing, write_table
from sim.games.log_writer import distinct
from sim.metrics.log import read
from sim.state.simulation import Simulation
from topology import Society


def write_ending(folder: Path, sim: Simulation, spoken: NDArray[np.int32]) -> None:
    """The agents, events, worlds and knowledge at the end. `spoken` has the log's words."""
    event_log, catalogue = sim.event_log, sim.stage.catalogue
    tables = {name: event_log.table(name) for name in ("events", "evaluations")}
    tables["agents"] = event_log.lives(sim.groups.with_names(sim.society.agents()))
    tables |= _places(sim.society, tables["agents"])
    tables |= {
        name: event_log.table(name) for name in ("moves", "observations") if event_log.count(name)
    }
    if sim.society.version:
        tables["graph_changes"] = event_log.table("graph_changes")
    if catalogue.worlds:
        tables |= {"sensors": catalogue.sensors_table(), "unsensed": sim.senses.unsensed()}
    for name, table in tables.items():
        write_table(folder / f"{name}.parquet", table, sync_folder=False)  # words.parquet does.
    for world in range(len(catalogue.worlds)):
        write_table(folder / "worlds" / f"{world}.parquet", catalogue.entities_table(world))
        for name, table in catalogue.worlds[world].tables.items():
            write_table(folder / "worlds" / f"{name}-{world}.parquet", table)
    fixed = np.arange(sim.learner.fixed_vocabulary or 0)
    names = set(tables["evaluations"]["table"])
    stored = (inside(folder, f"evaluations/{name}.parquet") for name in names)
    said = ["word", "reply"] if sim.learner.replies else ["word"]
    tested = [column for path in stored if path.exists() for column in read(path, said)]
    if (records := event_log.knowledge).games:
        records.write()
        games = pl.DataFrame({"game": records.games}).with_row_index("record")
        write_table(folder / "knowledge" / "records.parquet", games.cast({"record": pl.Int32}))
    words = distinct(spoken, fixed, records.words, *tested, *_write_knowledge(folder, sim))
    forms = pl.Series(sim.learner.forms(sim.state, words), dtype=pl.String)
    tokens = sim.learner.tokens(words)
    table = pl.DataFrame({"word": words, "form": forms})
    table = table.with_columns(fixed=len(fixed) > 0 or tokens is not None)
    if tokens is not None:
        table = table.with_columns(pl.Series("tokens", tokens, pl.List(pl.Int32)))
    write_table(folder / "words.parquet", table)


def _places(society: Society, agents: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """The agents with `x` and `y`, their space, and each traveller's next move, if it has any."""
    if (homes := society.homes()) is None:
        return {}
    width, height = society.space.sides or (None, None)
    schema = {"kind": pl.String, "width": pl.Float64, "height": pl.Float64}
    tables = {
        "agents": agents.hstack(
            pl.DataFrame(homes[society.seat], ["x", "y"], orient="row").fill_nan(None)
        ),
        "space": pl.DataFrame([(society.space.kind, width, height)], schema, orient="row"),
    }
    if movement := society.movement:
        courses = pl.DataFrame(movement.courses[society.seat], ["x", "y", "dx", "dy"], orient="row")
        tables["courses"] = courses.with_columns(reach=movement.reach)
    if (journeys := society.journeys).travel:
        first = np.unique(society.seat, return_index=True)[1][journeys.seats].astype(np.int32)
        due = {"time": journeys.each["due"], "agent": first, "place": journeys.each["place"]}
        tables["next_moves"] = pl.DataFrame(due)
    return tables


def _write_knowledge(folder: Path, sim: Simulation) -> list[pl.Series]:
    """Write the learner's tables, and return the words in them.

    In a large population these dwarf the state itself, so only compressed parts are held.
    """
    words = []
    parts = defaultdict(list)
    for tables in sim.knowledge():
        for name, table in tables.items():
            if "word" in table.columns:
                words.append(table["word"].unique())
            table.write_parquet(part := io.BytesIO())
            parts[name].append(part.getvalue())
    for name, contents in parts.items():
        with replacing(folder / f"{name}.parquet", sync_folder=False) as draft:
            if len(contents) == 1:
                draft.write_bytes(contents[0])
            else:
                pl.scan_parquet(contents).sink_parquet(draft)
    return words
