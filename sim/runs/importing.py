"""Storing recorded games as run folders, so that all analysis works on them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from sim.analysis import Results
from sim.folder import FORMAT, write_json, write_table
from sim.inputs.recorded_games import SIDES, read_games
from sim.inputs.tables import Layout
from sim.metrics.log import SCHEMA, WITH_REPLY, LogReader
from sim.metrics.scores import Speakers, closing_scores
from sim.runs.folders import locked, refuse_used
from sim.runs.starting import results_of
from sim.scenario import Scenario
from sim.settings.counts import in_games
from sim.state.event_log import EventLog

NO_OUTCOMES = "Without a `reply` or a `success` column, no outcome is known: success is undefined."


def import_games(
    table: str | Path | pl.DataFrame,
    out: str | Path,
    *,
    speaker: str = "speaker",
    listener: str = "listener",
    word: str = "word",
    reply: str | None = None,
    group: str | None = None,
    success: str | None = None,
    time: str | None = None,
    scripted: Sequence[object] = (),
    missing: Sequence[str] | None = None,
    window: int | str = "2 per agent",
    inventory_window: int = 5,
    report: bool = True,
    **layout: Any,
) -> Results:
    """Turn a table with a row for each recorded game into results, with a run for each group.

    A game with a missing answer is `lost`, so it is neither a success nor a failure.

    Args:
        table: A file in any format that `Table` reads, or a polars frame.
        out: A new or empty folder.
        speaker, listener: The columns that name the two players.
        word: The column of the speaker's answer.
        reply: The column of the listener's answer. A game succeeds if the two are equal.
        group: The column that tells separate populations apart. Its values become `condition`.
        success: A column of true and false that says how each game ended, in place of `reply`.
        time: A column of numbers that orders the games. By default the rows are in order.
        scripted: The labels of players who followed a script, or two columns of true and false
            that mark the speaker and the listener.
        missing: The cells that stand for no answer, besides empty ones. By default, as for `Table`.
        window, inventory_window: As in `Scenario`.
        report: Whether to write `report.html` too.
        layout: How the file is laid out, as for `Table`: `separator`, `sheet` and so on.

    Example:
        import_games("games.tsv", "runs/people", speaker="a", listener="b", word="a_said")
    """
    Scenario(window=window, inventory_window=inventory_window)  # Checks both.
    named = {"speaker": speaker, "listener": listener, "word": word, "reply": reply}
    named |= {"group": group, "success": success, "time": time}
    columns = {role: name for role, name in named.items() if name is not None}
    marked = [scripted] if isinstance(scripted, str) else list(map(str, scripted))
    file = Layout(**layout, **({} if missing is None else {"missing": missing}))
    games, notices = read_games(table, file, columns, marked)
    notices += [NO_OUTCOMES] * (reply is None and success is None)
    source = "a frame" if isinstance(table, pl.DataFrame) else Path(table).name
    imported = {"table": source, **columns, "scripted": marked, "missing": file.missing}
    settings = {"seed": 0, "window": window, "inventory_window": inventory_window, "keep_log": True}
    record = {"format": FORMAT, "imported": True, "scenario": settings | {"import": imported}}

    folder = Path(out).expanduser()
    refuse_used(folder)
    with locked(folder):
        if group is None:
            _write_run(folder, games, record, notices)
        else:
            runs: list[dict[str, Any]] = []
            for number, own in enumerate(games.partition_by("group", maintain_order=True), 1):
                name = f"runs/group-{number}"  # A group's own name may be no name for a folder.
                _write_run(folder / name, own, record | {"title": own["group"][0]}, notices)
                runs += [{"folder": name, "condition": own["group"][0], "seed": 0, "settings": {}}]
            write_json(folder / "sweep.json", {"format": FORMAT, "imported": True, "runs": runs})
    return results_of(folder, report)


def _write_run(
    folder: Path, games: pl.DataFrame, record: dict[str, Any], notices: list[str]
) -> None:
    """Write one group's folder, with the summary last."""
    agents = _agents(games)
    forms = games.select(pl.concat_list("^(word|reply)$").explode().alias("form")).drop_nulls()
    words = forms.unique(maintain_order=True).with_row_index("word").cast({"word": pl.Int32})
    log = _log(games, agents["label"], words["form"])
    pairs = log.group_by(source=pl.min_horizontal(SIDES), target=pl.max_horizontal(SIDES))
    edges = pairs.agg(weight=pl.len().cast(pl.Float64)).sort("source", "target")
    tables = {
        f"games/{0:012d}": log,
        "agents": agents,
        "words": words.with_columns(fixed=False),
        "graph": edges.with_columns(directed=False),
        "events": EventLog().table("events"),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        write_table(folder / f"{name}.parquet", table, sync_folder=False)
    write_json(folder / "scenario.json", record)
    window = max(in_games(record["scenario"]["window"], agents.height), 1)
    speakers = Speakers.of(agents, log.height, log.height)
    turns = record["scenario"]["inventory_window"]
    summary = {
        "games": log.height,
        "time": log["time"][-1],
        "agents": agents.height,
        "ended": "length",
        "train": closing_scores(LogReader(folder), window, turns, speakers),
        "test": None,
        "graph": {"edges": edges.height, "degree": 2 * edges.height / agents.height},
        "notices": notices,
    }
    write_json(folder / "summary.json", summary)


def _agents(games: pl.DataFrame) -> pl.DataFrame:
    """The players, in the order in which they first appear."""
    turns = games.select(
        label=pl.concat_list(SIDES).explode(),
        scripted=pl.concat_list("^.*_scripted$").explode(),
    )
    players = turns.group_by("label", maintain_order=True).agg(pl.col("scripted").any())
    talks = pl.col("label").is_in(games["speaker"].implode()) | ("reply" in games)
    agents = players.select(
        agent=pl.int_range(pl.len(), dtype=pl.Int32),
        label="label",
        community=pl.lit(None, pl.String),
        role=pl.when(talks).then(pl.lit("both")).otherwise(pl.lit("listener")),
    )
    return EventLog().lives(agents).with_columns(players["scripted"])


def _log(games: pl.DataFrame, labels: pl.Series, forms: pl.Series) -> pl.DataFrame:
    """The games as a run logs them, with ids for players and words."""
    replies = "reply" in games
    coherent = pl.col("word") == pl.col("reply") if replies else pl.lit(None, pl.Boolean)
    won = pl.when(pl.col("word").is_not_null()).then("success") if "success" in games else coherent
    outcome = pl.when(won).then(pl.lit("success")).when(~won).then(pl.lit("misunderstood"))
    unanswered = pl.lit("lost" if replies or "success" in games else None)
    log = games.with_columns(
        pl.col(SIDES).cast(pl.Enum(labels)).to_physical(),
        pl.col("^(word|reply)$").cast(pl.Enum(forms)).to_physical(),
        game=pl.int_range(pl.len()),
        time=pl.col("time") - pl.min("time") if "time" in games else pl.int_range(pl.len()),
        duration=0.0,
        size=1,
        outcome=outcome.otherwise(unanswered),
        coherent=coherent,
        **dict.fromkeys(("place", "world", "topic")),
    )
    schema = WITH_REPLY if replies else SCHEMA
    return log.select(schema.names()).cast(schema)
