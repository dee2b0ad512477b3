"""Who understands whom, from the evaluations in which every sampled pair plays."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from operator import methodcaller
from typing import Literal

import numpy as np
import polars as pl

from sim.analysis.language.clustering import MIN_CONTRAST, supported_groups
from sim.analysis.language.words import agreed_word
from sim.analysis.reading.graph_history import GraphHistory, hops
from sim.analysis.reading.run_folder import Absent, RunFolder
from sim.analysis.reading.selection import Selection
from sim.core.arrays import Floats, Integers
from sim.core.space import Space
from sim.errors import InputError
from sim.metrics.curves import COUNTS, RATES

Metric = Literal["success", "coherence"]
Unit = Literal["agent", "community"]
SIDES = ["speaker", "listener"]
FRACTIONS = {"success": ("won", "played"), "coherence": ("agreed", "judged")}


@dataclass
class PairMeasurement:
    """One measurement of intelligibility."""

    run: RunFolder
    name: str
    game: int
    time: float
    table: str
    chance: float | None
    among: Integers | None = None
    """If given, only the games between these agents are read."""

    @cached_property
    def pairs(self) -> pl.DataFrame:
        """The counts of each speaker and listener, by id."""
        among = self.among
        kept = True if among is None else pl.all_horizontal(pl.col(SIDES).is_in(among.tolist()))
        return self.run.query(
            f"evaluations/{self.table}",
            lambda games: games.filter(kept).group_by(SIDES).agg(**COUNTS).sort(SIDES),
        )

    @cached_property
    def agents(self) -> Integers:
        """The ids of the agents who were sampled, in order."""
        return np.union1d(*self.pairs[SIDES]).astype(np.int64)

    def edges(self) -> pl.DataFrame | None:
        """The edges at this moment, or None under full mixing."""
        if self.run.has("courses"):
            return GraphHistory(self.run).edges_at(self.game, self.time)
        name = f"evaluations/{self.table}.graph"
        return self.run.table(name) if self.run.has(name) else None

    @property
    def cells(self) -> tuple[Integers, ...]:
        """Where each of the `pairs` stands in a matrix of `agents` by `agents`."""
        return tuple(np.searchsorted(self.agents, self.pairs[side]) for side in SIDES)

    def matrix(self, column: str) -> Floats:
        """A count, by speaker and listener in the order of `agents`."""
        counts = np.zeros((len(self.agents),) * 2)
        counts[self.cells] = self.pairs[column].to_numpy()
        return counts

    def stamped(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Put this measurement's name, game and time in front of each row."""
        time = pl.lit(self.time, pl.Float64)
        stamp = pl.select(name=pl.lit(self.name), game=pl.lit(self.game, pl.Int64), time=time)
        return stamp.join(frame, how="cross", maintain_order="right")


Clustered = list[tuple[PairMeasurement, list[int | None]]]


def thinned(measurements: list[PairMeasurement], most: int = 300) -> list[PairMeasurement]:
    """Limit each measurement to `most` agents, since pairs grow with the agents squared."""
    run, found = measurements[0].run, []
    rank = np.random.default_rng(0).permutation(run.agents().height)
    for moment in measurements:
        sides = pl.col(SIDES).unique().implode()
        sampled = run.query(f"evaluations/{moment.table}", methodcaller("select", sides))
        agents = np.union1d(*sampled.row(0)).astype(np.int64)
        among = agents[rank[agents].argsort()[:most]]
        found.append(replace(moment, among=among) if len(agents) > most else moment)
    return found


def moments(run: RunFolder) -> list[PairMeasurement]:
    """The run's measurements of intelligibility, earliest first."""
    if run.has("evaluations"):
        measured = run.evaluations().filter(pl.col("games") > 0, pairs="all")
        measured = measured.sort("game", maintain_order=True)
        if rows := measured.select("name", "game", "time", "table", "chance").rows():
            return [PairMeasurement(run, *row) for row in rows]
    raise Absent(
        f"{run.folder} did not measure who understands whom. "
        "Add the event Intelligibility() to its scenario."
    )


class AfterConsensus(PairMeasurement):
    """A measurement that a run stopped too early for: all have one word, so each game succeeds."""

    @cached_property
    def pairs(self) -> pl.DataFrame:
        """One game for each two agents of the sample."""
        sample = pl.DataFrame({"speaker": self.among}).cast(pl.Int32)
        pairs = sample.join(sample.rename({"speaker": "listener"}), how="cross").sort(SIDES)
        pairs = pairs.filter(pl.col("speaker") != pl.col("listener"))
        return pairs.with_columns(played=1, won=1, dropped=0, judged=1, agreed=1)

    def edges(self) -> pl.DataFrame | None:
        """The edges at the run's end, or None under full mixing."""
        history, end = GraphHistory(self.run), self.run.summary()["games"]
        return None if history.is_mixed_at(end) else history.edges_at(end)


def gathered(
    runs: Selection, frame_of: Callable[[list[PairMeasurement]], pl.DataFrame]
) -> pl.DataFrame:
    """Stack a frame of each run's measurements.

    A run that stopped at consensus also gets those that a run with the same plan went on to make.
    Without them, a late mean would be that of the runs and conditions that had not agreed.
    """
    usable, own = runs.usable(), defaultdict[RunFolder, list[PairMeasurement]](list)
    alike = defaultdict[str, list[RunFolder]](list)
    for run in usable.runs:
        with suppress(Absent):
            own[run] = moments(run)
        alike[_plan(run)].append(run)
    for group in alike.values():
        longest = max((own[run] for run in group), key=len)
        for run in group:
            if len(own[run]) < len(longest) and agreed_word(run) is not None:
                own[run] += _after_consensus(run, own[run], longest)
    # Each run is let go once it is read, since its measurements keep their pairs.
    return runs.gather(lambda run: frame_of(own.pop(run) or moments(run)))


def _plan(run: RunFolder) -> str:
    """The settings that say when a run is to be measured, and for how long."""
    settings = run.record["scenario"]
    events = [one for one in settings.get("events", ()) if one.get("kind") == "intelligibility"]
    return repr([events or settings.get("processes"), *map(settings.get, ("games", "duration"))])


def _after_consensus(
    run: RunFolder, made: list[PairMeasurement], longest: list[PairMeasurement]
) -> list[PairMeasurement]:
    """The measurements that the run lacks, among its last sample or else one of the same size."""
    present = run.agents().filter(pl.col("left_game").is_null())["agent"].to_numpy()
    end, later = run.summary(), list[PairMeasurement]()
    for name in dict.fromkeys(moment.name for moment in longest):
        ours, theirs = ([at for at in each if at.name == name] for each in (made, longest))
        sample = np.random.default_rng(0).permutation(present)[: len(theirs[-1].agents)]
        sample = ours[-1].agents if ours else sample
        for at in theirs[len(ours) :]:
            # The other run may have been measured before this one agreed, as by a trigger.
            game, time = max(at.game, end["games"]), max(at.time, end["time"])
            later.append(AfterConsensus(run, name, game, time, "", None, sample))
    return sorted(later, key=lambda moment: moment.game)


def over_moments(
    runs: Selection, frame_of: Callable[[PairMeasurement], pl.DataFrame]
) -> pl.DataFrame:
    """Stack a frame of each measurement of each run."""
    return gathered(runs, lambda made: pl.concat(at.stamped(frame_of(at)) for at in made))


def _pooled(pairs: pl.DataFrame, *by: str) -> pl.DataFrame:
    totals = pairs.group_by(by, maintain_order=True).agg(pl.sum(*COUNTS), pairs=pl.len())
    sizes = pl.col("pairs").cast(pl.Int64), pl.col("played").cast(pl.Int64).alias("games")
    return totals.select(*by, *sizes, **{name: RATES[name] for name in FRACTIONS})


def intelligibility(moment: PairMeasurement, by: Unit) -> pl.DataFrame:
    """Success and coherence between each two agents, or each two communities."""
    if by == "agent":
        return moment.run.labelled(_pooled(moment.pairs, *SIDES).drop("pairs"), *SIDES)
    if by != "community":
        raise InputError(f"by is {by!r}: choose 'agent' or 'community'.")
    community = moment.run.agents()["community"]
    if community.null_count() == len(community):
        raise Absent(f"{moment.run.folder} has no communities. Use by='agent'.")
    named = (community.gather(moment.pairs[side]).alias(side) for side in SIDES)
    return _pooled(moment.pairs.with_columns(named), *SIDES)


def by_distance(moment: PairMeasurement) -> pl.DataFrame:
    """Success and coherence by the fewest edges between speaker and listener."""
    edges, distance = moment.edges(), np.ones(moment.pairs.height)
    if edges is not None:
        distance = hops(edges, moment.agents)[moment.cells]
    pairs = moment.pairs.with_columns(distance=pl.Series(distance).cast(pl.Int64, strict=False))
    return _pooled(pairs, "distance").sort("distance", nulls_last=True)


def _placed(run: RunFolder, game: int, time: float) -> tuple[Space, Floats]:
    history = GraphHistory(run)
    if history.space is None or (positions := history.positions_at(game, time)) is None:
        raise Absent(
            f"{run.folder} has no positions. Lattice, Spatial, Mobile and Communities with "
            "`travel` have them, as do nodes with x and y, or longitude and latitude."
        )
    return history.space, positions


def band_width(runs: Iterable[RunFolder]) -> float:
    """A round width, of which 4 to 10 bands reach across the widest of these runs' societies."""
    across = 0.0
    for run in runs:
        with suppress(Absent):
            space, positions = _placed(run, 0, 0.0)
            positions = positions[~np.isnan(positions[:, 0])]
            outermost = positions[space.distances(positions, positions[0]).argmax()]
            across = max(across, space.distances(positions, outermost).max())
    unit = 10.0 ** math.floor(math.log10((across or 10) / 10))
    return next(step * unit for step in (1, 2, 5, 10) if 10 * step * unit >= across)


def by_space(moment: PairMeasurement, width: float) -> pl.DataFrame:
    """Success and coherence by how far apart speaker and listener were, in bands of this width."""
    if not 0 < width < math.inf:
        raise InputError(f"width is {width}: give a distance above 0.")
    space, positions = _placed(moment.run, moment.game, moment.time)
    ends = (positions[moment.pairs[side].to_numpy()] for side in SIDES)
    apart = pl.lit(pl.Series(space.distances(*ends), nan_to_null=True))
    # Rounding must not move a pair that is exactly on a band's end into the next.
    distance = ((apart / width).round(9).ceil() * width).round_sig_figs(12)
    pairs = moment.pairs.with_columns(distance=distance, mean_distance=apart)
    pairs = pairs.with_columns(pl.mean("mean_distance").over("distance"))
    return _pooled(pairs, "distance", "mean_distance").sort("distance", nulls_last=True)


def clustered(
    measurements: list[PairMeasurement], metric: Metric = "success", threshold: float | None = None
) -> Clustered:
    """Each moment, with the dialect of each of its agents. None: the agent shares no dialect.

    A dialect keeps its number for as long as it can be told by its members.
    """
    if metric not in FRACTIONS:
        raise InputError(f"metric is {metric!r}: choose 'success' or 'coherence'.")
    if threshold is not None and not 0 < threshold <= 1:
        raise InputError(f"threshold is {threshold}: give a fraction above 0.")
    found = []
    previous: dict[int, int] = {}
    numbered = 0
    for moment in measurements:
        chance = (moment.chance or 0.0) if metric == "success" else 0.0
        hits, tries = (moment.matrix(column) for column in FRACTIONS[metric])
        merging, least = threshold or (1 + chance) / 2, threshold or chance + MIN_CONTRAST
        current: dict[int, int] = {}
        for group in supported_groups(hits, tries, merging, least):
            members = moment.agents[group].tolist()
            taken = set(current.values())
            were = [previous[a] for a in members if a in previous and previous[a] not in taken]
            number = int(np.bincount(were).argmax()) if were else numbered
            numbered = max(numbered, number + 1)
            current |= dict.fromkeys(members, number)
        previous |= current
        found.append((moment, [current.get(agent) for agent in moment.agents.tolist()]))
    return found


def _members(moment: PairMeasurement, numbers: list[int | None]) -> pl.DataFrame:
    agents, dialect = moment.run.agents()[moment.agents], pl.Series(numbers, dtype=pl.Int64)
    return agents.select(pl.col("label").alias("agent"), "community", "role", dialect=dialect)


def dialects(measured: Clustered) -> pl.DataFrame:
    """Each sampled agent's dialect at each measurement."""
    return pl.concat(at.stamped(_members(at, numbers)) for at, numbers in measured).drop("role")


def agreement(measured: Clustered, metric: Metric = "success") -> pl.DataFrame:
    """How many dialects there are, and how well they match the communities."""
    rows = []
    for moment, numbers in measured:
        members = _members(moment, numbers)
        residents = members.filter(pl.col("role") != "traveller").drop_nulls("community")
        sizes = members["dialect"].drop_nulls().unique_counts().to_numpy()
        counts = pl.select(
            agents=members.height,
            dialects=len(sizes),
            alone=numbers.count(None),
            communities=residents["community"].n_unique(),
        )
        dialect = np.array(numbers, np.float64)
        same = dialect[:, None] == dialect
        hits, tries = (moment.matrix(column) for column in FRACTIONS[metric])
        scores = pl.select(
            largest=sizes.max(initial=0) / members.height,
            adjusted_rand=_adjusted_rand(residents),
            within=hits[same].sum() / (tries[same].sum() or np.nan),
            between=hits[~same].sum() / (tries[~same].sum() or np.nan),
        )
        rows.append(moment.stamped(counts.cast(pl.Int64).hstack(scores.fill_nan(None))))
    return pl.concat(rows)


def _adjusted_rand(members: pl.DataFrame) -> float:
    """Hubert and Arabie's index: 1 if the two partitions are the same, near 0 if unrelated."""

    def pairs(*by: str) -> int:
        sizes = members.drop_nulls(by).group_by(by).len()["len"].to_list()
        return sum(size * (size - 1) // 2 for size in sizes)

    if members["community"].n_unique() < 2:
        return math.nan
    dialect, community = pairs("dialect"), pairs("community")
    expected = dialect * community / (members.height * (members.height - 1) // 2)
    room = (dialect + community) / 2 - expected
    return (pairs("dialect", "community") - expected) / room if room else 1.0
