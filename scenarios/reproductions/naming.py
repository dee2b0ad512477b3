"""Known results of the naming game and its kin, which check the engine and the topologies."""

import math
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
import polars as pl
from scipy import stats

from learning import BestResponse, Learner, Naming, Voter
from scenarios.reproductions import Options, Reproduction, label
from sim import Commit, Scenario, Who
from sim.analysis import Results, new_chart
from topology import Blocks, Full, Network, Ring, ScaleFree

REFERENCE_SEEDS = 200
REFERENCES = {
    "complete, 100 agents": (Full(agents=100), (2405, 515), (401, 36)),
    "complete, 400 agents": (Full(agents=400), (14_841, 2380), (2830, 143)),
    "complete, 1,600 agents": (Full(agents=1600), (94_355, 11_096), (21_506, 587)),
    "ring, 32 agents": (Ring(agents=32), (10_781, 6358), (44.5, 2.3)),
}
"""Each society, and the mean and sd of each of `MEASURES` in an independent implementation."""
MEASURES = {"consensus_game": "games to consensus", "total_words": "peak of total words"}
CROWD, SHARE = Full(agents=1000), "share of runs"
COMMIT, COMMITTED = Commit(at_game=0, word="new", who=Who(fraction=0.1)), "events.0.who.fraction"
MINORITY, OVERTURNED = pl.col(COMMITTED).alias("committed"), ("committed agents", "runs overturned")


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
    return Reproduction(out, options).play(parts).publish("The naming game, reproduced", text)


def _means(found: Reproduction) -> None:
    scenario = Scenario(learner=Naming(), games=found.options.games or 2_000_000, test_games=0)
    conditions = {name: {"topology": known[0]} for name, known in REFERENCES.items()}
    results = found.sweep("means", scenario, seeds=REFERENCE_SEEDS, conditions=conditions)
    peaks = results.games().group_by("condition", "seed").agg(pl.max("^(total|distinct)_words$"))
    runs = results.table().join(peaks.collect(), ["condition", "seed"], maintain_order="left")

    rows, distances = [], []
    for name, (_, *known) in REFERENCES.items():
        own = runs.filter(condition=name)
        for (column, measure), (mean, sd) in zip(MEASURES.items(), known, strict=True):
            ours, apart = "unfinished", None
            if len(own) > 1 and not own["consensus_game"].has_nulls():
                sample = own[column].to_numpy()
                error = math.sqrt(sample.var(ddof=1) / len(sample) + sd**2 / REFERENCE_SEEDS)
                apart = float((sample.mean() - mean) / error)
                ours = f"{sample.mean():,.1f} ± {sample.std(ddof=1):,.1f}"
                distances.append(abs(apart))
            rows.append((name, measure, ours, f"{mean:,} ± {sd:,}", apart and round(apart, 2)))
    found.claim(
        "Every mean is within three standard errors of the reference",
        f"at most {max(distances):.2f} apart" if distances else "",
        max(distances) <= 3 if len(distances) == len(rows) else None,
    )
    complete = runs.filter(pl.col("condition").str.starts_with("complete"))
    share = (pl.col("distinct_words") / pl.col("agents")).mean()
    by_size = complete.group_by("agents").agg(pl.mean(*MEASURES), share=share).sort("agents")
    finished = not complete["consensus_game"].has_nulls()
    found.claim(
        "Distinct words peak at N/2 on the complete graph, to within 0.025 N",
        ", ".join(f"{row[3]:.3f} N at {row[0]:,}" for row in by_size.rows()),
        ((by_size["share"] - 0.5).abs() <= 0.025).all() if finished else None,
    )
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
    columns = ["society", "measure", "ours", "reference", "standard errors apart"]
    found.show("Consensus and memory", text, pl.DataFrame(rows, columns, orient="row"), figure)


class Transition:
    """The share of runs that reach consensus, along one setting."""

    def __init__(self, found: Reproduction, rounds: int, runs: Results, x: pl.Expr) -> None:
        """`rounds` is the games per agent after which a run without consensus counts as divided."""
        self.found, self.rounds, self.x = found, rounds, x.meta.output_name()
        games = found.options.games
        self.length = f"{games:,} games" if games else f"{rounds} games per agent"
        counts = {"runs": pl.len(), "consensus": pl.count("consensus_game")}
        table = runs.table().group_by("agents", x).agg(**counts).sort("agents", self.x)
        self.table = table.with_columns((pl.col("consensus") / pl.col("runs")).alias(SHARE))

    def _claim(self, claim: str, seen: str, holds: bool, agents: int) -> None:
        """Give no verdict on runs that were cut short."""
        games = self.found.options.games
        self.found.claim(claim, seen, None if games and games < self.rounds * agents else holds)

    def tips(self, claim: str, low: float, high: float) -> None:
        """Claim for each number of agents that the share crosses one half in this range."""
        for line in self.table.partition_by("agents"):
            point, agents = _crossing(line[self.x], line[SHARE]), line["agents"][0]
            seen = "outside the range tried" if point is None else f"{point:.1%}"
            holds = point is not None and low <= point <= high
            self._claim(claim.format(agents=agents), seen, holds, agents)

    def ends(self, claim: str, low: float, high: float, agreed: bool) -> None:
        """Claim that all of the runs in this range reach consensus, or that none does."""
        own = self.table.filter(pl.col(self.x).is_between(low, high))
        count, runs = own.select(pl.sum("consensus", "runs")).row(0)
        self._claim(claim, f"{count} of {runs} runs", count == agreed * runs, own["agents"][0])

    def show(self, title: str, text: str, theory: tuple[str, float], x: str, y: str) -> None:
        """Add the table and its figure, with the value at which a theory has the transition."""
        figure, (axes,) = new_chart(self.table, size=(5.5, 3.2))
        for line, style in zip(self.table.partition_by("agents"), ("o-", "x--"), strict=False):
            axes.plot(line[self.x], line[SHARE], style, label=f"{line['agents'][0]:,} agents")
        axes.axvline(theory[1], color="grey", linestyle=":", label=theory[0])
        label(axes, x, y, "xy" if self.x == "committed" else "y")
        self.found.show(title, text, self.table, figure)


def _tipping(found: Reproduction) -> None:
    scenario = _unlogged(found, Naming(preset="old"), 300, events=[COMMIT])
    vary = {"topology.agents": [1000, 4000], COMMITTED: [0.06, 0.07, 0.08, 0.09, 0.1, 0.11, 0.12]}
    runs = Transition(found, 300, found.sweep("tipping", scenario, vary=vary), MINORITY)
    runs.tips("The tipping point lies between 8% and 12% at {agents:,} agents", 0.08, 0.12)
    text = (
        "Everyone starts on one word, and a committed minority on another, under full mixing. "
        "The table gives the share of runs in which all have taken the minority's word within "
        f"{runs.length}. The tipping point is where that share crosses one half, by linear "
        "interpolation. Xie et al. (2011) find about 10%, and 9.79% in mean field."
    )
    runs.show("The tipping point", text, ("mean field", 0.0979), *OVERTURNED)


def _communities(found: Reproduction) -> None:
    p_in, critical, ratios = 0.2, 0.132, [0.033, 0.066, 0.1, 0.132, 0.17, 0.2, 0.264]
    blocks = Blocks(agents=2000, p_in=p_in)
    scenario = _unlogged(found, Naming(preset=("east", "west")), 300, topology=blocks)
    vary = {"topology.p_out": [round(ratio * p_in, 6) for ratio in ratios]}
    ratio = (pl.col("topology.p_out") / p_in).round(6).alias("ratio")
    runs = Transition(found, 300, found.sweep("communities", scenario, vary=vary), ratio)
    always = "Two communities always"
    runs.ends(f"{always} stay apart at half the critical ratio or less", 0, critical / 2, False)
    runs.ends(f"{always} merge at one and a half times it or more", critical * 1.5, 1, True)
    text = (
        f"Two communities of 1,000 start on different words, on a block model with p_in = {p_in}. "
        f"They have merged if all agree within {runs.length}. In mean field, the model of "
        f"Palombi and Toti (2017) keeps both words while p_out/p_in is below {critical}."
    )
    runs.show("Two communities", text, ("mean field", critical), "p_out / p_in", "runs that merged")


def _negotiation(found: Reproduction) -> None:
    scenario = _unlogged(found, Naming(), 1000, topology=CROWD)
    vary = {"learner.beta": [0.25, 0.28, 0.31, 0.34, 0.37, 0.4]}
    beta = pl.col("learner.beta").alias("beta")
    runs = Transition(found, 1000, found.sweep("negotiation", scenario, vary=vary), beta)
    runs.ends("Agents never agree at beta 0.28", 0.28, 0.28, False)
    runs.ends("Agents always agree at beta 0.4", 0.4, 0.4, True)
    text = (
        "After a success, both players drop their other words only with chance beta. The table "
        f"gives the share of runs with consensus within {runs.length}, under full mixing. "
        "Baronchelli et al. (2007) find that it needs beta above 1/3."
    )
    runs.show("Negotiation", text, ("mean field", 1 / 3), "beta", "runs with consensus")


def _best_response(found: Reproduction) -> None:
    learner = BestResponse(memory=12, preset="old")
    scenario = _unlogged(found, learner, 1000, topology=CROWD, events=[COMMIT])
    vary = {COMMITTED: [0.2, 0.22, 0.23, 0.24, 0.25, 0.26, 0.28]}
    runs = Transition(found, 1000, found.sweep("best-response", scenario, vary=vary), MINORITY)
    runs.tips("Best response with a memory of 12 tips between 22% and 28%", 0.22, 0.28)
    text = (
        "Agents say the commonest of the last 12 words that they heard, and a committed minority "
        f"says another. The table gives the share of runs overturned within {runs.length}. "
        "Centola et al. (2018) find a tipping point near 25%."
    )
    runs.show("Best response", text, ("published", 0.25), *OVERTURNED)


def _voter(found: Reproduction) -> None:
    graph, core = nx.lollipop_graph(5, 5), range(5)
    nx.set_node_attributes(graph, {n: "core" if n in core else "tail" for n in graph}, "community")
    scenario = _unlogged(found, Voter(preset=("core", "tail")), 10_000, topology=Network.of(graph))
    powers, rows = {"listener-first": 1, "speaker-first": -1}, []
    results = found.sweep("voter", scenario, seeds=300, vary={"topology.pairing": list(powers)})
    for pairing, power in powers.items():
        weights = np.array([degree for _, degree in graph.degree], float) ** power
        exact = weights[core].sum() / weights.sum()
        own = results.where({"topology.pairing": pairing})
        won = own.lexicons().group_by("seed").agg((pl.col("form") == "core").all())["form"]
        share = won.sum() / len(won)
        apart = float((share - exact) / math.sqrt(exact * (1 - exact) / len(won)))
        rows.append((pairing, len(won), share, exact, round(apart, 2)))
        found.claim(
            f"Under {pairing} pairing a voter's word wins with its exact chance",
            f"{share:.3f} against {exact:.3f}",
            None if own.table()["consensus_game"].has_nulls() else abs(apart) <= 3,
        )
    text = (
        "Five agents in a clique start on one word, and five in a path that hangs from it on "
        "another. The clique's word wins with its share of the sum of degrees when the listener is "
        "drawn first, and of inverse degrees when the speaker is."
    )
    columns = ["pairing", "runs", "share won", "exact", "standard errors apart"]
    found.show("The voter model", text, pl.DataFrame(rows, columns, orient="row"))


def _scale_free(found: Reproduction) -> None:
    scenario = _unlogged(found, Naming(), 100_000, topology=ScaleFree(agents=250, neighbours=4))
    sizes = {"topology.agents": [250, 500, 1000, 2000, 4000]}
    runs = found.sweep("scale-free", scenario, seeds=20, vary=sizes).table()
    table = runs.group_by("agents").agg(pl.len().alias("runs"), pl.mean("consensus_game"))
    table = table.sort("agents").rename({"consensus_game": "mean games to consensus"})
    published, margin, seen, holds = 1.4, 0.1, "unfinished", None
    if not runs["consensus_game"].has_nulls():
        fit = stats.linregress(np.log(runs["agents"]), np.log(runs["consensus_game"]))
        seen = f"N^({fit.slope:.2f} ± {fit.stderr:.2f})"
        holds = bool(abs(fit.slope - published) <= margin + 2 * fit.stderr)
    text = (
        "The minimal game on Barabási and Albert's graphs with 4 neighbours on average. Dall'Asta "
        f"et al. (2006) find that the time grows as N^({published} ± {margin}). Ours is fitted to "
        "the logarithms of all runs, and may lie two standard errors outside that range."
    )
    found.claim(f"On scale-free graphs the time grows as N^({published} ± {margin})", seen, holds)
    found.show("Scale-free graphs", text, table)


def _unlogged(found: Reproduction, learner: Learner, rounds: int, **rest: Any) -> Scenario:
    """A scenario of so many games per agent, with no log and no test."""
    games = found.options.games or f"{rounds} per agent"
    return Scenario(learner=learner, games=games, test_games=0, keep_log=False, **rest)


def _crossing(x: pl.Series, share: pl.Series) -> float | None:
    """Return where the share first reaches one half from below."""
    above = (share >= 0.5).arg_true()
    if above.is_empty() or above[0] == 0:
        return None
    return float(np.interp(0.5, share.slice(above[0] - 1, 2), x.slice(above[0] - 1, 2)))
