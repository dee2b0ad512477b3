"""Run folders and sweep folders written without the engine, for testing what reads them."""

import json

import numpy as np
import polars as pl

from sim.metrics import scores as scoring
from sim.metrics.log import SCHEMA, LogReader, as_arrays
from sim.metrics.settled import planned_end, stored_onward

EVENTS = {
    "game": pl.Int64,
    "time": pl.Float64,
    "name": pl.String,
    "kind": pl.String,
    "phase": pl.String,
    "agents": pl.List(pl.Int32),
    "detail": pl.String,
}


def games_of(count=None, **columns):
    """A log in which agent 0 says word 0 to agent 1 with success, but for the given columns."""
    count = len(next(iter(columns.values()))) if count is None else count
    usual = {
        "game": np.arange(count),
        "time": np.arange(count) / 10,
        "duration": [0.0] * count,
        "speaker": [0] * count,
        "listener": [1] * count,
        "place": [None] * count,
        "world": [0] * count,
        "size": [4] * count,
        "topic": [0] * count,
        "word": [0] * count,
        "outcome": ["success"] * count,
        "coherent": [True] * count,
    }
    data = usual | columns
    return pl.DataFrame([pl.Series(n, v, SCHEMA.get(n, pl.Int32)) for n, v in data.items()])


def random_games(seed, count, agents=5, words=12, left=None):
    """Games with every outcome. `left` gives the game before which each leaver goes."""
    random = np.random.default_rng(seed)
    pairs = []
    for game in range(count):
        here = [a for a in range(agents) if (left or {}).get(a, count) > game]
        pairs.append(random.choice(here, 2, replace=False).tolist())
    outcomes = random.choice(["success", "success", "misunderstood", "no-word", "lost"], count)
    return games_of(
        speaker=[pair[0] for pair in pairs],
        listener=[pair[1] for pair in pairs],
        word=[None if o == "no-word" else int(random.integers(words)) for o in outcomes],
        outcome=outcomes.tolist(),
        coherent=[None if o == "lost" else bool(random.random() < 0.6) for o in outcomes],
        total_words=random.integers(100, size=count).tolist(),
    )


def write_parts(folder, games, part=10**9):
    (folder / "games").mkdir(exist_ok=True)
    for rows in games.iter_slices(part):
        rows.write_parquet(folder / "games" / f"{rows['game'][0]:012}.parquet")


def write_agents(folder, agents, labels=None, communities=None, left=None):
    pl.DataFrame(
        [
            pl.Series("agent", range(agents), pl.Int32),
            pl.Series("label", labels or [f"a{i}" for i in range(agents)]),
            pl.Series("community", communities or [None] * agents, pl.String),
            pl.Series("role", ["both"] * agents),
            pl.Series("joined_game", [0] * agents),
            pl.Series("left_game", [(left or {}).get(i) for i in range(agents)], pl.Int64),
        ]
    ).write_parquet(folder / "agents.parquet")


def make_run(
    folder, games, *, agents=5, window=10, turns=4, part=10**9, events=(), summary=None, **who
):
    """Write a finished run. `events` are (game, time, name) or (game, time, name, phase)."""
    folder.mkdir(parents=True)
    settings = {"seed": 1, "window": window, "inventory_window": turns}
    (folder / "scenario.json").write_text(json.dumps({"format": 1, "scenario": settings}))
    write_parts(folder, games, part)
    write_agents(folder, agents, **who)
    rows = [(*e[:3], "shock", (*e, "start")[3], [0, 1], None) for e in events]
    fired = pl.DataFrame(rows, EVENTS, orient="row").with_columns(components=pl.lit(None, pl.Int32))
    fired.write_parquet(folder / "events.parquet")
    whole = {
        "games": games.height,
        "time": games["time"].max(),
        "agents": agents,
        "engine": "blocks",
        "ended": "length",
        "train": closing_scores(folder, window if isinstance(window, int) else 10, turns),
        "test": None,
        "graph": {"clustering": 0.5},
        "notices": [],
    }
    (folder / "summary.json").write_text(json.dumps(whole | (summary or {})))
    return folder


def add_evaluation(folder, games, name="test", game=0, pairs="society", edges=None):
    (folder / "evaluations").mkdir(exist_ok=True)
    table = f"{name}-{game}"
    games.drop("time", "duration").write_parquet(folder / "evaluations" / f"{table}.parquet")
    if edges is not None:
        graph = pl.DataFrame(edges, {"source": pl.Int32, "target": pl.Int32}, orient="row")
        graph.write_parquet(folder / "evaluations" / f"{table}.graph.parquet")
    row = {"name": name, "game": game, "time": game / 10, "pairs": pairs, "split": "test"}
    row |= {"table": table, "games": games.height} | scores(games, 4)
    path = folder / "evaluations.parquet"
    rows = pl.read_parquet(path).to_dicts() if path.exists() else []
    pl.DataFrame([*rows, row]).write_parquet(path)


def make_sweep(folder, runs):
    """`runs` are (condition, seed, settings, arguments of `make_run`, or a traceback, or None)."""
    (folder / "runs").mkdir(parents=True)
    entries = []
    for number, (condition, seed, settings, content) in enumerate(runs):
        name = f"runs/n=[{number}]"
        entries.append({"folder": name, "condition": condition, "seed": seed, "settings": settings})
        if isinstance(content, dict):
            make_run(folder / name, **content)
        elif content:
            (folder / f"{name}.error.txt").write_text(content)
    (folder / "sweep.json").write_text(json.dumps({"format": 1, "parent": None, "runs": entries}))
    return folder


def add_labels(folder, world=0, **labels):
    (folder / "worlds").mkdir(exist_ok=True)
    table = pl.DataFrame({f"label:{name}": values for name, values in labels.items()})
    table.with_row_index("entity").write_parquet(folder / "worlds" / f"{world}.parquet")


def add_words(folder, forms):
    words = pl.DataFrame({"word": pl.Series(range(len(forms)), dtype=pl.Int32), "form": forms})
    words.write_parquet(folder / "words.parquet")


def add_concepts(folder, sensors=("sugar", "mass", "island")):
    """Agent 0 has word 0, on a linear, a ranked and a categorical sensor; agent 1 has word 1."""
    ids = {"agent": pl.Int32, "word": pl.Int32}
    pl.DataFrame(
        {
            "channel": [0, 1, 2],
            "sensor": sensors,
            "categories": [None, None, ["Biscoe", "Dream"]],
            "scaled": [[0.0, 1.0], [0.0, 0.5, 1.0], None],
            "raw": [[2.0, 22.0], [0.0, 10.0, 1010.0], None],
        }
    ).write_parquet(folder / "sensors.parquet")
    lexicons = pl.DataFrame({"agent": [0, 1], "word": [0, 1], "score": [1.0, 0.0]})
    lexicons.cast(ids).write_parquet(folder / "lexicons.parquet")
    pl.DataFrame(
        {
            "agent": [0, 0, 0, 1],
            "word": [0, 0, 0, 1],
            "channel": [0, 1, 2, 0],
            "weight": [0.9, 0.2, 1.0, 0.5],
            "observations": [8, 8, 8, 1],
            "mean": [0.515, 0.75, None, 1.1],
            "sd": [0.07, 0.1, None, 0.01],
            "counts": [None, None, [2, 6], None],
        }
    ).cast(ids).write_parquet(folder / "concepts.parquet")


def everyone_plays(agents, understands, repeats=2):
    """An evaluation of all ordered pairs, in which `understands(speaker, listener)` decides."""
    pairs = [(s, h) for s in agents for h in agents if s != h] * repeats
    return games_of(
        speaker=[s for s, _ in pairs],
        listener=[h for _, h in pairs],
        outcome=["success" if understands(*pair) else "unknown-word" for pair in pairs],
        coherent=[bool(understands(*pair)) for pair in pairs],
    )


def rated_games(seed, rates):
    """A log in which each game succeeds with its own probability."""
    won = pl.Series(np.random.default_rng(seed).random(len(rates)) < rates)
    outcome = pl.when(won).then(pl.lit("success")).otherwise(pl.lit("no-word"))
    return games_of(len(rates)).with_columns(outcome=outcome.cast(SCHEMA["outcome"]))


def scores(games, window, speakers=None):
    """The scores of a frame of an evaluation's games."""
    names = ["speaker", "word", "outcome", "coherent", "size", "world"]
    return scoring.scores(as_arrays(games, names, ()), window, speakers)


def closing_scores(folder, window, turns, settled=None):
    """The closing scores of a folder. `settled` has the games and duration that were planned."""
    log = LogReader(folder)
    end = planned_end(log, *settled) if settled else log.end
    speakers = scoring.Speakers.of(
        pl.read_parquet(folder / "agents.parquet", glob=False), log.end, end
    )
    onward = stored_onward(log) if end > log.end else None
    return scoring.closing_scores(log, window, turns, speakers, end - log.end, onward)
