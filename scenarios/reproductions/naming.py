"""Known results of the naming game and its kin, which check the engine and the topologies."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
import polars as pl
from matplotlib.figure import Figure
from scipy import stats

from learning import BestResponse, Learner, Naming, Voter
from scenarios.reproductions import Claim, Options, Part, Reproduction, judge
from sim import Commit, Scenario, Who
from sim.analysis import Results, Section, legend, new_chart, percent_axis
from topology import Blocks, Full, Network, Ring, ScaleFree, Topology


class Reference(NamedTuple):
    """Means and standard deviations that an independent implementation gave."""

    topology: Topology
    consensus: tuple[float, float]
    peak: tuple[float, float]


REFERENCE_SEEDS = 200
REFERENCES = {
    "complete, 100 agents": Reference(Full(agents=100), (2405, 515), (401, 36)),
    "complete, 400 agents": Reference(Full(agents=400), (14_841, 2380), (2830, 143)),
    "complete, 1,600 agents": Reference(Full(agents=1600), (94_355, 11_096), (21_506, 587)),
    "ring, 32 agents": Reference(Ring(agents=32), (10_781, 6358), (44.5, 2.3)),
}
MINORITIES = [0.06, 0.07, 0.08, 0.09, 0.1, 0.11, 0.12]
TIPPING_POINT = 0.0979
CRITICAL_RATIO = 0.132
RATIOS = [0.033, 0.066, 0.1, 0.132, 0.17, 0.2, 0.264]
P_IN = 0.2
BETAS, CRITICAL_BETA = [0.25, 0.28, 0.31, 0.34, 0.37, 0.4], 1 / 3
RESOLUTE, RESPONSE_TIPPING_POINT = [0.2, 0.22, 0.23, 0.24, 0.25, 0.26, 0.28], 0.25
CROWD = Full(agents=1000)
ROUNDS = 1000
"""Games per agent in the negotiation and best response models."""
VOTER_RUNS = 300
COMMITTED = "events.0.who.fraction"
SIZES, EXPONENT = [250, 500, 1000, 2000, 4000], (1.4, 0.1)
PATIENCE = 300
"""Games per agent after which a run without consensus counts as divided."""


def reproduce(out: Path, options: Options) -> Reproduction:
    parts = {
        "means": _means,
        "tipping": _tipping,
        "communities": _communities,
        "negotiation": _negotiation,
        "best-response": _best_response,
        "voter": _voter,
        "scale-free": _scale_free,
    }
    text = (
        "The minimal naming game of Baronchelli, Felici, Caglioti, Loreto and Steels (2006). The "
        "speaker is drawn uniformly, and the listener among its neighbours."
    )
    return judge(out, options, "The naming game, reproduced", text, parts)


def _means(out: Path, options: Options) -> Part:
    scenario = Scenario(learner=Naming(), games=options.games or 2_000_000, test_games=0)
    conditions = {name: {"topology": known.topology} for name, known in REFERENCES.items()}
    results = options.sweep(scenario, out, seeds=REFERENCE_SEEDS, conditions=conditions)
    peaks = (
        results.games().group_by("condition", "seed").agg(pl.max("total_words", "distinct_words"))
    )
    runs = results.table().join(peaks.collect(), ["condition", "seed"], maintain_order="left")

    rows, distances = [], []
    for name, known in REFERENCES.items():
        own = runs.filter(condition=name)
        for measure, values, (mean, sd) in (
            ("games to consensus", own["consensus_game"], known.consensus),
            ("peak of total words", own["total_words"], known.peak),
        ):
            ours, distance = "unfinished", None
            if len(own) > 1 and not own["consensus_game"].has_nulls():
                sample = values.to_numpy()
                error = math.sqrt(sample.var(ddof=1) / len(sample) + sd**2 / REFERENCE_SEEDS)
                distance = float((sample.mean() - mean) / error)
                ours = f"{sample.mean():,.1f} ± {sample.std(ddof=1):,.1f}"
            distances.append(distance)
            rows.append(
                (name, measure, ours, f"{mean:,} ± {sd:,}", distance and round(distance, 2))
            )
    table = pl.DataFrame(
        rows, ["society", "measure", "ours", "reference", "standard errors apart"], orient="row"
    )
    largest = max((abs(distance) for distance in distances if distance is not None), default=None)
    complete = runs.filter(pl.col("condition").str.starts_with("complete"))
    by_size = complete.group_by("agents").agg(
        pl.mean("consensus_game", "total_words"),
        share=(pl.col("distinct_words") / pl.col("agents")).mean(),
    )
    by_size, finished = by_size.sort("agents"), not complete["consensus_game"].has_nulls()
    claims: list[Claim] = [
        (
            "Every mean is within three standard errors of the reference",
            "" if largest is None else f"at most {largest:.2f} apart",
            None if largest is None or None in distances else largest <= 3,
        ),
        (
            "Distinct words peak at N/2 on the complete graph, to within 0.025 N",
            ", ".join(f"{row[3]:.3f} N at {row[0]:,}" for row in by_size.rows()),
            bool(((by_size["share"] - 0.5).abs() <= 0.025).all()) if finished else None,
        ),
    ]
    text = (
        f"Mean ± sd over {runs['seed'].n_unique()} seeds. The reference is a small independent "
        f"implementation, over {REFERENCE_SEEDS} seeds. The standard error is that of the "
        "difference between the two means."
    )
    if finished:
        logs = np.log(by_size.select("agents", "consensus_game", "total_words").to_numpy())
        time, memory = np.polyfit(logs[:, 0], logs[:, 1:], 1)[0]
        text += (
            f" On the complete graph, time grows here as N^{time:.2f} and the peak as "
            f"N^{memory:.2f}. The published exponent of both, 1.5, is a limit for large N."
        )
    figure = results.where(condition="complete, 400 agents").plot(
        window=200, metrics=["success", "total_words", "distinct_words"], log=False
    )
    return claims, [Section("Consensus and memory", text, table, [figure])]


def _tipping(out: Path, options: Options) -> Part:
    commit = Commit(at_game=0, word="new", who=Who(fraction=0.1))
    scenario = _unlogged(Naming(preset="old"), options, events=[commit])
    vary = {"topology.agents": [1000, 4000], COMMITTED: MINORITIES}
    results = options.sweep(scenario, out, seeds=10, vary=vary)
    table = _agreed(results, agents=pl.col("agents"), committed=pl.col(COMMITTED))
    claims = [
        (
            f"The tipping point lies between 8% and 12% at {line['agents'][0]:,} agents",
            *_tips_between(0.08, 0.12, line, options, PATIENCE),
        )
        for line in table.partition_by("agents")
    ]
    text = (
        "Everyone starts on one word, and a committed minority on another, under full mixing. "
        "The table gives the share of runs in which all have taken the minority's word within "
        f"{_length(scenario)}. The tipping point is where that share crosses one half, by linear "
        "interpolation. Xie et al. (2011) find about 10%, and 9.79% in mean field."
    )
    figure = _figure(table, "committed", TIPPING_POINT, "committed agents", "runs overturned")
    percent_axis(figure.axes[0].xaxis)
    return claims, [Section("The tipping point", text, table, [figure])]


def _communities(out: Path, options: Options) -> Part:
    blocks = Blocks(agents=2000, p_in=P_IN)
    scenario = _unlogged(Naming(preset=("east", "west")), options, topology=blocks)
    vary = {"topology.p_out": [round(ratio * P_IN, 6) for ratio in RATIOS]}
    results = options.sweep(scenario, out, seeds=10, vary=vary)
    ratio = (pl.col("topology.p_out") / P_IN).round(6)
    table = _agreed(results, agents=pl.col("agents"), ratio=ratio)
    claims: list[Claim] = []
    for claim, side, expected in (
        ("stay apart at half the critical ratio or less", pl.col("ratio") <= CRITICAL_RATIO / 2, 0),
        ("merge at one and a half times it or more", pl.col("ratio") >= CRITICAL_RATIO * 1.5, 1),
    ):
        merged, runs = table.filter(side).select(pl.sum("consensus", "runs")).row(0)
        seen = f"{merged} of {runs} runs merged"
        holds = _if_patient(options, table, merged == expected * runs)
        claims.append((f"Two communities always {claim}", seen, holds))
    text = (
        f"Two communities of 1,000 start on different words, on a block model with p_in = {P_IN}. "
        f"They have merged if all agree within {_length(scenario)}. In mean field, the model of "
        f"Palombi and Toti (2017) keeps both words while p_out/p_in is below {CRITICAL_RATIO}."
    )
    figure = _figure(table, "ratio", CRITICAL_RATIO, "p_out / p_in", "runs that merged")
    return claims, [Section("Two communities", text, table, [figure])]


def _negotiation(out: Path, options: Options) -> Part:
    scenario = _unlogged(Naming(), options, ROUNDS, topology=CROWD)
    results = options.sweep(scenario, out, seeds=10, vary={"learner.beta": BETAS})
    table = _agreed(results, agents=pl.col("agents"), beta=pl.col("learner.beta"))
    claims: list[Claim] = []
    for claim, beta, expected in (("never", 0.28, 0), ("always", 0.4, 1)):
        agreed, runs = table.filter(beta=beta).select("consensus", "runs").row(0)
        holds = _if_patient(options, table, agreed == expected * runs, ROUNDS)
        claims.append((f"Agents {claim} agree at beta {beta}", f"{agreed} of {runs} runs", holds))
    text = (
        "After a success, both players drop their other words only with chance beta. The table "
        f"gives the share of runs with consensus within {_length(scenario)}, under full mixing. "
        "Baronchelli et al. (2007) find that it needs beta above 1/3."
    )
    figure = _figure(table, "beta", CRITICAL_BETA, "beta", "runs with consensus")
    return claims, [Section("Negotiation", text, table, [figure])]


def _best_response(out: Path, options: Options) -> Part:
    commit = Commit(at_game=0, word="new", who=Who(fraction=0.25))
    learner = BestResponse(memory=12, preset="old")
    scenario = _unlogged(learner, options, ROUNDS, topology=CROWD, events=[commit])
    results = options.sweep(scenario, out, seeds=10, vary={COMMITTED: RESOLUTE})
    table = _agreed(results, agents=pl.col("agents"), committed=pl.col(COMMITTED))
    claim = (
        "Best response with a memory of 12 tips between 22% and 28%",
        *_tips_between(0.22, 0.28, table, options, ROUNDS),
    )
    text = (
        "Agents say the commonest of the last 12 words that they heard, and a committed minority "
        f"says another. The table gives the share of runs overturned within {_length(scenario)}. "
        "Centola et al. (2018) find a tipping point near 25%."
    )
    labels = "committed agents", "runs overturned", "published"
    figure = _figure(table, "committed", RESPONSE_TIPPING_POINT, *labels)
    percent_axis(figure.axes[0].xaxis)
    return [claim], [Section("Best response", text, table, [figure])]


def _voter(out: Path, options: Options) -> Part:
    graph, core = nx.lollipop_graph(5, 5), range(5)
    nx.set_node_attributes(graph, {n: "core" if n in core else "tail" for n in graph}, "community")
    scenario = Scenario(
        topology=Network.of(graph),
        learner=Voter(preset=("core", "tail")),
        games=options.games or 100_000,
        test_games=0,
        keep_log=False,
    )
    powers = {"listener-first": 1, "speaker-first": -1}
    vary = {"topology.pairing": list(powers)}
    results = options.sweep(scenario, out, seeds=VOTER_RUNS, vary=vary)
    claims: list[Claim] = []
    rows = []
    for pairing, power in powers.items():
        weights = np.array([degree for _, degree in graph.degree], float) ** power
        exact = weights[core].sum() / weights.sum()
        own = results.where({"topology.pairing": pairing})
        won = own.lexicons().group_by("seed").agg((pl.col("form") == "core").all())["form"]
        share = won.sum() / len(won)
        apart = float((share - exact) / math.sqrt(exact * (1 - exact) / len(won)))
        rows.append((pairing, len(won), share, exact, round(apart, 2)))
        claims.append(
            (
                f"Under {pairing} pairing a voter's word wins with its exact chance",
                f"{share:.3f} against {exact:.3f}",
                None if own.table()["consensus_game"].has_nulls() else abs(apart) <= 3,
            )
        )
    text = (
        "Five agents in a clique start on one word, and five in a path that hangs from it on "
        "another. The clique's word wins with its share of the sum of degrees when the listener is "
        "drawn first, and of inverse degrees when the speaker is."
    )
    columns = ["pairing", "runs", "share won", "exact", "standard errors apart"]
    return claims, [Section("The voter model", text, pl.DataFrame(rows, columns, orient="row"))]


def _scale_free(out: Path, options: Options) -> Part:
    graph = ScaleFree(agents=SIZES[0], neighbours=4)
    scenario = _unlogged(Naming(), options, 100_000, topology=graph)
    runs = options.sweep(scenario, out, seeds=20, vary={"topology.agents": SIZES}).table()
    table = runs.group_by("agents").agg(pl.len().alias("runs"), pl.mean("consensus_game"))
    table = table.sort("agents").rename({"consensus_game": "mean games to consensus"})
    (published, margin), seen, holds = EXPONENT, "unfinished", None
    if not runs["consensus_game"].has_nulls():
        fit = stats.linregress(np.log(runs["agents"]), np.log(runs["consensus_game"]))
        seen = f"N^({fit.slope:.2f} ± {fit.stderr:.2f})"
        holds = bool(abs(fit.slope - published) <= margin + 2 * fit.stderr)
    text = (
        "The minimal game on Barabási and Albert's graphs with 4 neighbours on average. Dall'Asta "
        f"et al. (2006) find that the time grows as N^({published} ± {margin}). Ours is fitted to "
        "the logarithms of all runs, and may lie two standard errors outside that range."
    )
    claim = f"On scale-free graphs the time grows as N^({published} ± {margin})"
    return [(claim, seen, holds)], [Section("Scale-free graphs", text, table)]


def _unlogged(learner: Learner, options: Options, rounds: int = PATIENCE, **rest: Any) -> Scenario:
    """A scenario of so many games per agent, with no log and no test."""
    games = options.games or f"{rounds} per agent"
    return Scenario(learner=learner, games=games, test_games=0, keep_log=False, **rest)


def _tips_between(
    low: float, high: float, table: pl.DataFrame, options: Options, rounds: int
) -> tuple[str, bool | None]:
    """The tipping point as text, and whether it lies in this range."""
    point = _crossing(table["committed"], table["share of runs"])
    holds = _if_patient(options, table, point is not None and low <= point <= high, rounds)
    return "outside the range tried" if point is None else f"{point:.1%}", holds


def _if_patient(
    options: Options, table: pl.DataFrame, holds: bool, rounds: int = PATIENCE
) -> bool | None:
    """Give no verdict on runs that were cut short."""
    return None if options.games and options.games < rounds * table["agents"][0] else holds


def _length(scenario: Scenario) -> str:
    games = scenario.games
    return games.replace(" per ", " games per ") if isinstance(games, str) else f"{games:,} games"


def _agreed(results: Results, **by: pl.Expr) -> pl.DataFrame:
    """Count the runs that reached consensus."""
    counts = (
        results.table()
        .select("consensus_game", **by)
        .group_by(*by)
        .agg(runs=pl.len(), consensus=pl.count("consensus_game"))
    )
    return counts.with_columns((pl.col("consensus") / pl.col("runs")).alias("share of runs")).sort(
        *by
    )


def _crossing(x: pl.Series, share: pl.Series) -> float | None:
    """Return where the share first reaches one half from below."""
    above = (share >= 0.5).arg_true()
    if above.is_empty() or above[0] == 0:
        return None
    return float(np.interp(0.5, share.slice(above[0] - 1, 2), x.slice(above[0] - 1, 2)))


def _figure(
    table: pl.DataFrame, x: str, theory: float, xlabel: str, ylabel: str, source: str = "mean field"
) -> Figure:
    figure, (axes,) = new_chart(table, size=(5.5, 3.2))
    for line, style in zip(table.partition_by("agents"), ("o-", "x--"), strict=False):
        axes.plot(line[x], line["share of runs"], style, label=f"{line['agents'][0]:,} agents")
    axes.axvline(theory, color="grey", linestyle=":", label=source)
    axes.set(xlabel=xlabel, ylabel=ylabel)
    percent_axis(axes.yaxis)
    legend(axes)
    return figure
