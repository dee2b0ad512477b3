"""The graph, splits and scales that a run began with, kept in its folder for resumes and forks."""

import json
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from sim.errors import InputError
from sim.folder import FORMAT, edited_file, file_checks, read_json, write_table
from sim.metrics.log import read
from sim.runs.checkpoints import blaming, last_state, read_archive, read_checkpoint, write_archive
from sim.runs.migrations import changed_rules
from sim.settings.description import describe, replaced
from sim.state.worlds import Origin
from sim.worlds import Catalogue, Classes, Clevr, Entities, Shapes, World
from sim.worlds.scale import Scale
from sim.worlds.world import redivided
from topology import GraphFunction, Network, Society, Topology
from topology.kinds.cleaning import EDGE_VALUES
from topology.kinds.topology import GraphTopology

ATTRIBUTE = "attribute:"
FOUNDERS = ["agent", "label", "community", "role"]
NEW_SENSORS = (
    "This run began in koinesim 0.1, whose simulated sensors gave other readings. It goes on with "
    "today's, so its scores may dip while the agents adapt."
)
NEW_SPLIT = (
    "koinesim 0.1 stored no split or scales for this run. It goes on with today's, so its test "
    "may hold rows that it trained on."
)


class StoredOrigin(Origin):
    """Supplies what a folder stored, draws the rest from the seed, and can store it all."""

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.statistics: dict[str, Any] = {}
        """Those of the graph at the start."""
        self._folder, self._first_format, self._has_graph = Path(), FORMAT, False
        self._tables: dict[str, pl.DataFrame] = {}
        self._notices: list[str] | None = None
        self._worlds: dict[str, dict[str, Any]] = {}
        self._scales: dict[str, Scale] = {}
        self._unrecorded: list[Any] = []
        """The worlds that a run of format 1, which has no `origin.npz`, has played in."""

    @classmethod
    def of(cls, folder: Path, manifest: dict[str, Any]) -> "StoredOrigin":
        """The origin that a folder stored."""
        origin, path = cls(manifest["origin_seed"]), folder / "origin.npz"
        origin._folder, origin._first_format = folder, manifest["first_format"]
        origin._has_graph = (folder / "graph.parquet").exists()
        origin.changed_rules = changed_rules(manifest)
        if path.exists():
            with blaming(path):
                origin._take(read_archive(path), manifest["renamed"])
        elif origin._first_format == 1 and (state := last_state(folder)):
            with blaming(state):
                in_use = list(read_checkpoint(state)["stage"]["in_use"])
            origin._unrecorded = replaced(in_use, manifest["renamed"])
        return origin

    def _take(self, record: dict[str, Any], renamed: dict[str, str]) -> None:
        folder, files = self._folder, record.get("files", {})
        if record.get("seed", self.seed) != self.seed:
            raise ValueError("it and scenario.json are of different runs")
        if edited := edited_file(folder, files):
            raise InputError(
                f"{edited} is damaged, or has been edited. Put it back as it was. To "
                "change the society, fork the run with an event."
            )
        had_graph = "graph.parquet" in files or (folder / "founders.parquet").exists()
        if had_graph and not self._has_graph:
            raise InputError(f"{folder} cannot be continued: graph.parquet is missing.")
        self._worlds = {_key(w["description"]): w for w in replaced(record["worlds"], renamed)}
        self._scales = {name: _scale(**scale) for name, scale in record["scales"].items()}
        self.statistics = json.loads(json.dumps(dict(record["statistics"]), allow_nan=False))
        self._notices = list(map(str, record["notices"]))

    def write(self, folder: Path, catalogue: Catalogue) -> None:
        """Store all that was supplied so far. A graph that the folder has stays as it is."""
        tables = {folder / f"{name}.parquet": table for name, table in self._tables.items()}
        for path, table in tables.items():
            if not path.exists():
                write_table(path, table)
        self._tables = {}
        numeric = {name: asdict(s) for name, s in catalogue.scales.items() if s.categories is None}
        record = {"seed": self.seed, "files": file_checks(folder, tables), "scales": numeric}
        record |= {"notices": self._notices, "statistics": self.statistics}
        write_archive(folder / "origin.npz", record | {"worlds": [*self._worlds.values()]})

    def society(self, topology: Topology) -> Society:
        society = self._on_stored_graph(topology) if self._has_graph else super().society(topology)
        if self._notices is None:
            self._notices = society.notices
            self.statistics = society.statistics(self.streams.generator("statistics"))
        society.notices = list(self._notices)
        names = pl.Series("community", society.communities, pl.String)
        places = pl.Series("place", np.arange(len(names), dtype=np.int32))
        self._tables = {"communities": pl.DataFrame([places, names])} | graph_tables(society)
        return society

    def _on_stored_graph(self, topology: Topology) -> Society:
        """The topology's society if that has the stored graph, and else one made of that graph."""
        path, build = self._folder / "graph.parquet", super().society
        stored = {"graph": read(path), "founders": self._stored_founders(topology)}
        # A user's function may ignore its seed, or read what is gone, so it is asked last.
        for own in (False, True) if isinstance(topology, GraphFunction) else (True, False):
            if own and _has_tables(society := build(topology), stored):
                return society
            if not own and isinstance(topology, GraphTopology):
                with blaming(path):
                    if _has_tables(society := build(_network(topology, **stored)), stored):
                        return society
        raise InputError(
            f"The topology no longer builds the graph in {path}. One of your own must draw all its "
            "random numbers from the generator that it is given."
        )

    def _stored_founders(self, topology: Topology) -> pl.DataFrame:
        if (path := self._folder / "founders.parquet").exists():
            return read(path)
        with suppress(InputError, TypeError):
            # Format 1 lists them only once the run is finished, among all its agents.
            count = read_json(self._folder / "summary.json")["agents"]
            return read(self._folder / "agents.parquet", FOUNDERS).sort("agent").head(count)
        return _founders(super().society(topology))

    def entities(self, world: World) -> Entities:
        entities, description = super().entities(world), describe(world)
        if stored := self._worlds.get(_key(description)):
            with blaming(self._folder / "origin.npz"):
                entities = self._divided(entities, stored["training"], stored["tests_seen"])
                entities = replace(entities, notices=tuple(map(str, stored["notices"])))
        elif description in self._unrecorded:
            entities = self._as_tabulated(world, entities, self._unrecorded.index(description))
        simulated = isinstance(world, Shapes) or (isinstance(world, Clevr) and not world.images)
        if self._first_format == 1 and simulated and NEW_SENSORS not in entities.notices:
            entities = replace(entities, notices=(*entities.notices, NEW_SENSORS))
        self._worlds[_key(description)] = {
            "description": description,
            "training": entities.training,
            "tests_seen": entities.tests_seen,
            "notices": list(entities.notices),
        }
        return replace(entities, scales={**entities.scales, **self._scales})

    def _as_tabulated(self, world: World, entities: Entities, number: int) -> Entities:
        """Take the split and scales from the tables that format 1 wrote once a run had finished."""
        if not (path := self._folder / "worlds" / f"{number}.parquet").exists():
            # These settings moved rows between the splits, and no longer do.
            moved = isinstance(world, Classes) and bool(world.only or world.label)
            seen = entities.tests_seen or (moved and not entities.split_is_given)
            return replace(entities, tests_seen=seen, notices=(*entities.notices, NEW_SPLIT))
        if (sensors := self._folder / "sensors.parquet").exists():
            with blaming(sensors):
                table = read(sensors, ["sensor", "raw", "scaled"]).drop_nulls()
                for name, raw, scaled in table.rows():
                    if name in entities.readings:
                        ranked = len(raw) > 2 or (len(raw) == 2 and name in entities.ranked)
                        self._scales.setdefault(name, _scale(raw, scaled, ranked))
        return self._divided(entities, read(path, ["split"])["split"] == "train", keep_seen=False)

    def _divided(self, entities: Entities, training: Any, keep_seen: bool) -> Entities:
        training = np.asarray(training, np.bool_)
        same = np.array_equal(training, entities.training)
        if training.shape != entities.training.shape or not (same or entities.divide):
            raise InputError(
                f"A world no longer has the entities and the split that {self._folder} stored. One "
                "of your own must draw all its random numbers from the generator that it is given."
            )
        if same and keep_seen == entities.tests_seen:
            return entities
        divided = redivided(entities, training, keep_seen)
        return replace(divided, tests_seen=keep_seen or divided.tests_seen)


def _key(description: Any) -> str:
    return json.dumps(description, sort_keys=True)


def _scale(raw: Any, scaled: Any, ranked: bool, categories: None = None) -> Scale:
    raw, scaled = points = np.array([raw, scaled], np.float64)
    if raw.ndim != 1 or not len(raw) or not np.isfinite(points).all() or (np.diff(raw) <= 0).any():
        raise ValueError("a scale must be finite, and rise")
    return Scale(raw=raw, scaled=scaled, ranked=bool(ranked))


def _founders(society: Society) -> pl.DataFrame:
    """The agents at the start, with all that a topology says of them."""
    attributes = (pl.Series(ATTRIBUTE + name, held) for name, held in society.attributes.items())
    return society.agents().select(*FOUNDERS, *attributes)


def graph_tables(society: Society) -> dict[str, pl.DataFrame]:
    """The edges at the start, with any latency and loss of their own, and the agents they join."""
    if (edges := society.edges()) is None:
        return {}
    ends = edges["source"].to_numpy(), edges["target"].to_numpy()
    for name in EDGE_VALUES:
        if (values := society.edge_values(name, *ends)) is not None:
            edges = edges.with_columns(pl.Series(name, values, nan_to_null=True))
    return {"graph": edges, "founders": _founders(society)}


def _has_tables(society: Society, stored: dict[str, pl.DataFrame]) -> bool:
    """Whether a society has all that these tables say, which may be less in an older folder."""
    built = graph_tables(society)
    return bool(built) and all(
        set(table.columns) <= set(built[name].columns) and built[name][table.columns].equals(table)
        for name, table in stored.items()
    )


def _network(topology: GraphTopology, graph: pl.DataFrame, founders: pl.DataFrame) -> Network:
    """The topology with a stored graph in place of its own."""
    ends = (founders["label"].gather(graph[end]).alias(end) for end in ("source", "target"))
    shared = GraphTopology.model_fields.keys() - {"seed", "detect"}
    return Network(
        edges=graph.drop("directed").with_columns(ends),
        nodes=founders.drop("agent").rename(lambda name: name.removeprefix(ATTRIBUTE)),
        directed=bool(graph["directed"].any()),
        **{name: getattr(topology, name) for name in shared},
    )
