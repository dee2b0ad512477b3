"""The graph, splits and scales that a run began with, kept in its folder for resumes and forks."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from sim.errors import InputError
from sim.folder import edited_file, file_checks, write_table
from sim.metrics.log import read
from sim.runs.checkpoints import blaming, last_state, read_archive, read_checkpoint, write_archive
from sim.runs.migrations import is_neural
from sim.settings.description import describe, replaced
from sim.state.origin import Origin
from sim.worlds import Catalogue, Classes, Clevr, Entities, Shapes, World
from sim.worlds.scale import Scale
from sim.worlds.world import redivided
from topology import GraphFunction, Network, Society, Topology
from topology.kinds.cleaning import EDGE_VALUES
from topology.kinds.graphs import GraphTopology

ATTRIBUTE = "attribute:"
TABLES = ("communities", "founders", "graph")
NEW_SENSORS = (
    "This run began in koinesim 0.1, whose simulated sensors gave other readings. It goes on with "
    "today's, so its scores may dip while the agents adapt."
)
NEW_SPLIT = (
    "koinesim 0.1 stored no split or scales for this run. It goes on with today's, so its test "
    "may hold rows that it trained on."
)
NEW_DRAWS = (
    "This run began in an earlier koinesim, which drew {} from other random numbers. It goes on "
    "with today's, at the same odds, so a new run of its seed has another history."
)
NEW_TRAINING = (
    "This run began in an earlier koinesim, which trained neural agents by other rules. It goes on "
    "with its own settings under today's: steps and bonuses shrink with success, and not with age."
)


class RecordedOrigin(Origin):
    """An origin that remembers what it supplied, and can write that into a folder."""

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self._tables: dict[str, pl.DataFrame] = {}
        self._notices: list[str] = []
        self._worlds: dict[str, dict[str, Any]] = {}
        self.statistics: dict[str, Any] = {}
        """Those of the graph at the start."""

    def society(self, topology: Topology) -> Society:
        society = self._society(topology)
        self.statistics = self.statistics or society.statistics(
            self.streams.generator("statistics")
        )
        self._notices = list(society.notices)
        names = pl.Series("community", society.communities, pl.String)
        places = pl.Series("place", np.arange(len(names), dtype=np.int32))
        self._tables = {"communities": pl.DataFrame([places, names])} | graph_tables(society)
        return society

    def entities(self, world: World) -> Entities:
        description = describe(world)
        entities = self._entities(world, description)
        self._worlds[_key(description)] = {
            "description": description,
            "training": entities.training,
            "tests_seen": entities.tests_seen,
            "notices": list(entities.notices),
        }
        return entities

    def write(self, folder: Path, catalogue: Catalogue) -> None:
        """Store all that was supplied so far. A graph that the folder has stays as it is."""
        for name, table in self._tables.items():
            if not (path := folder / f"{name}.parquet").exists():
                write_table(path, table)
        self._tables = {}
        numeric = {name: asdict(s) for name, s in catalogue.scales.items() if s.categories is None}
        record: dict[str, Any] = {"notices": self._notices, "statistics": self.statistics}
        record |= {"worlds": [*self._worlds.values()], "scales": numeric}
        tables = filter(Path.exists, (folder / f"{name}.parquet" for name in TABLES))
        record |= {"seed": self.seed, "files": file_checks(folder, tables)}
        write_archive(folder / "origin.npz", record)

    def _society(self, topology: Topology) -> Society:
        return super().society(topology)

    def _entities(self, world: World, description: Any) -> Entities:
        return super().entities(world)


class StoredOrigin(RecordedOrigin):
    """Supplies what a folder stored. Only what is new to the run is drawn from the seed."""

    def __init__(self, folder: Path, manifest: dict[str, Any]) -> None:
        super().__init__(manifest["origin_seed"])
        self._folder, self._first_format = folder, manifest["first_format"]
        if self._first_format < 3:
            redrawn = dict.fromkeys(_redrawn(manifest["scenario"]))
            self.changed_rules = tuple(map(NEW_DRAWS.format, redrawn))
            self.changed_rules += (NEW_TRAINING,) * is_neural(manifest["scenario"])
        self._stored_notices: list[str] | None = None
        self._had_graph = False
        self._scales: dict[str, Scale] = {}
        self._unrecorded: list[Any] = []
        """The worlds that a run of format 1, which has no `origin.npz`, has played in."""
        path = folder / "origin.npz"
        if path.exists():
            with blaming(path):
                record = read_archive(path)
                if record.get("seed", self.seed) != self.seed:
                    raise ValueError("it and scenario.json are of different runs")
                if edited := edited_file(folder, record.get("files", {})):
                    raise InputError(
                        f"{edited} is damaged, or has been edited. Put it back as it was. To "
                        "change the society, fork the run with an event."
                    )
                self._had_graph = "graph.parquet" in record.get("files", {})
                for world in record["worlds"]:
                    world["description"] = replaced(world["description"], manifest["renamed"])
                    self._worlds[_key(world["description"])] = world
                self._scales = {name: _scale(**s) for name, s in record["scales"].items()}
                self.statistics = json.loads(
                    json.dumps(dict(record["statistics"]), allow_nan=False)
                )
                self._stored_notices = list(map(str, record["notices"]))
        elif self._first_format == 1 and (state := last_state(folder)):
            with blaming(state):
                in_use = list(read_checkpoint(state)["stage"]["in_use"])
            self._unrecorded = replaced(in_use, manifest["renamed"])

    def _society(self, topology: Topology) -> Society:
        path = self._folder / "graph.parquet"
        if not path.exists():
            had_one = self._had_graph or (self._folder / "founders.parquet").exists()
            if had_one and self._stored_notices is not None:
                raise InputError(f"{self._folder} cannot be continued: {path.name} is missing.")
            return super()._society(topology)
        edges, founders = read(path), self._stored_founders()
        # A user's function may ignore its seed, or read what is gone, so it is not asked again.
        for stored in (True, False) if isinstance(topology, GraphFunction) else (False, True):
            if not stored:
                society = super()._society(topology)
                founders = _founders(society) if founders is None else founders
            elif founders is not None and isinstance(topology, GraphTopology):
                with blaming(path):
                    society = super()._society(_network(topology, edges, founders))
            else:
                continue
            built = graph_tables(society)
            if _agree(built.get("graph"), edges) and _agree(built.get("founders"), founders):
                if self._stored_notices is not None:
                    society.notices = list(self._stored_notices)
                return society
        raise InputError(
            f"The topology no longer builds the graph in {path}. One of your own must draw all its "
            "random numbers from the generator that it is given."
        )

    def _stored_founders(self) -> pl.DataFrame | None:
        if (path := self._folder / "founders.parquet").exists():
            return read(path)
        with suppress(InputError, KeyError, TypeError, ValueError, OSError):
            # Format 1 lists them only once the run is finished, among all its agents.
            count = json.loads((self._folder / "summary.json").read_bytes())["agents"]
            columns = ["agent", "label", "community", "role"]
            return read(self._folder / "agents.parquet", columns).sort("agent").head(count)
        return None

    def _entities(self, world: World, description: Any) -> Entities:
        entities = super()._entities(world, description)
        if stored := self._worlds.get(_key(description)):
            with blaming(self._folder / "origin.npz"):
                entities = self._divided(entities, stored["training"], stored["tests_seen"])
                entities = replace(entities, notices=tuple(map(str, stored["notices"])))
        elif description in self._unrecorded:
            entities = self._as_tabulated(world, entities, self._unrecorded.index(description))
        simulated = isinstance(world, Shapes) or (isinstance(world, Clevr) and not world.images)
        if self._first_format == 1 and simulated and NEW_SENSORS not in entities.notices:
            entities = replace(entities, notices=(*entities.notices, NEW_SENSORS))
        return replace(entities, scales={**entities.scales, **self._scales})

    def _as_tabulated(self, world: World, entities: Entities, number: int) -> Entities:
        """Take the split and scales from the tables that format 1 wrote once a run had finished."""
        if not (path := self._folder / "worlds" / f"{number}.parquet").exists():
            # These settings moved rows between the splits, and no longer do.
            moved = isinstance(world, Classes) and bool(world.only or world.label)
            seen = entities.tests_seen or (moved and not entities.split_is_given)
            return replace(entities, tests_seen=seen, notices=(*entities.notices, NEW_SPLIT))
        training = (read(path, ["split"])["split"] == "train").to_numpy()
        entities = self._divided(entities, training, keep_seen=False)
        if (path := self._folder / "sensors.parquet").exists():
            with blaming(path):
                for name, raw, scaled in (
                    read(path, ["sensor", "raw", "scaled"]).drop_nulls().rows()
                ):
                    if name in entities.readings:
                        ranked = len(raw) > 2 or (len(raw) == 2 and name in entities.ranked)
                        self._scales.setdefault(name, _scale(raw, scaled, ranked))
        return entities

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


def _redrawn(scenario: dict[str, Any]) -> Iterator[str]:
    """What this scenario draws in another way since format 3."""
    for part in scenario["topology"], *scenario["events"]:
        if part.get("travel"):
            yield "the stays and destinations of travellers"
        if part.get("kind") == "rewire-failing" and part.get("rewire", True):
            yield "the new partners of `RewireFailing`"


def _key(description: Any) -> str:
    return json.dumps(description, sort_keys=True)


def _scale(raw: Any, scaled: Any, ranked: bool, categories: None = None) -> Scale:
    raw, scaled = np.asarray(raw, np.float64), np.asarray(scaled, np.float64)
    if raw.ndim != 1 or raw.shape != scaled.shape or not len(raw) or (raw[1:] <= raw[:-1]).any():
        raise ValueError("a scale must rise")
    if not (np.isfinite(raw).all() and np.isfinite(scaled).all()):
        raise ValueError("a scale must be finite")
    return Scale(raw=raw, scaled=scaled, ranked=bool(ranked))


def _founders(society: Society) -> pl.DataFrame:
    """The agents at the start, with all that a topology says of them."""
    attributes = (pl.Series(ATTRIBUTE + name, held) for name, held in society.attributes.items())
    return society.agents().select("agent", "label", "community", "role", *attributes)


def graph_tables(society: Society) -> dict[str, pl.DataFrame]:
    """The edges at the start, with any latency and loss of their own, and the agents they join."""
    if (edges := society.edges()) is None:
        return {}
    ends = edges["source"].to_numpy(), edges["target"].to_numpy()
    own = {name: society.edge_values(name, *ends) for name in EDGE_VALUES}
    edges = edges.with_columns(
        pl.Series(name, values, nan_to_null=True)
        for name, values in own.items()
        if values is not None
    )
    return {"graph": edges, "founders": _founders(society)}


def _agree(built: pl.DataFrame | None, stored: pl.DataFrame | None) -> bool:
    """Whether a table has all that a stored one says, which may be less in an older folder."""
    if built is None or stored is None or not set(stored.columns) <= set(built.columns):
        return False
    return built.select(stored.columns).equals(stored)


def _network(topology: GraphTopology, edges: pl.DataFrame, founders: pl.DataFrame) -> Network:
    """The topology with a stored graph in place of its own."""
    labels = founders["label"]
    shared = GraphTopology.model_fields.keys() - {"seed", "detect"}
    return Network(
        edges=edges.drop("directed").with_columns(
            labels.gather(edges[end]).alias(end) for end in ("source", "target")
        ),
        nodes=founders.drop("agent").rename(lambda name: name.removeprefix(ATTRIBUTE)),
        directed=bool(edges["directed"].any()),
        **{name: getattr(topology, name) for name in shared},
    )
