"""The sections of one run's page."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from sim.analysis import dialects, languages
from sim.analysis.dialects import Floats, PairMeasurement, clustered
from sim.analysis.page import Section, cell, png
from sim.analysis.plots import languages as language_plots
from sim.analysis.plots.dynamics import plot_runs
from sim.analysis.plots.style import COLOURS, FAINT, INK, colour
from sim.analysis.plots.words import competition, described, favourites, first_agent
from sim.analysis.run_folder import Absent, RunFolder
from sim.analysis.selection import Selection, flatten
from sim.folder import replacing
from sim.metrics.log import scan

MAX_SLIDES, MAX_WORDS = 24, 12
MAX_RIVALS = 50_000
"""More agents than this coin so many words that following them all would slow the report."""
ENDINGS = {
    "length": "",
    "stop": " Its stopping rule ended it.",
    "settled": " It ended when the learner had settled.",
    "no-encounters": " It ended early, because no two agents could meet.",
}
ENGINE_KEYS = ("games", "time", "agents", "engine", "ended", "train", "test", "graph", "notices")
"""The keys of every summary. Any other is the learner's."""
ENGINE_TABLES = (
    *("agents", "communities", "graph", "events", "moves", "evaluations"),
    *("sensors", "unsensed", "words", "curves", "recent"),
)
"""The tables that the engine writes. Any other is the learner's."""
FIRST_ROWS = 50
Part = Callable[[RunFolder], Iterator[Section]]


def run_sections(run: RunFolder) -> list[Section]:
    """The sections of one run's page."""
    parts = [_run, _learner_summary, _dynamics, language_sections, dialect_sections, _words]
    return list(available(run, [*parts, _happenings, learner_tables, _settings]))


def available(run: RunFolder, parts: list[Part]) -> Iterator[Section]:
    """Each part goes as far as the learner, the world and the events give it something to show."""
    for part in parts:
        with suppress(Absent):
            yield from part(run)


def without_blanks(table: pl.DataFrame) -> pl.DataFrame:
    """Drop the columns that hold no value."""
    return table.select(c for c in table if c.null_count() < table.height)


def _learner_summary(run: RunFolder) -> Iterator[Section]:
    own = flatten({key: value for key, value in run.summary().items() if key not in ENGINE_KEYS})
    own.pop("consensus_game", None)  # The first section says it in words.
    if rows := [(key, cell(value, key)) for key, value in own.items() if value is not None]:
        table = pl.DataFrame(rows, ["name", "value"], orient="row")
        yield Section("From the learner", table=table)


def learner_tables(run: RunFolder) -> Iterator[Section]:
    """The first rows of each table that the learner supplied."""
    for path in sorted(run.folder.glob("[!.]*.parquet")):
        if path.stem not in ENGINE_TABLES:
            rows = scan(path).select(pl.len()).collect().item()
            text = f"The first {FIRST_ROWS} of {rows:,} rows" if rows > FIRST_ROWS else "All rows"
            table = scan(path).head(FIRST_ROWS).collect()
            yield Section(f"Table: {path.stem}", f"{text} of {path.name}.", table, folded=True)


def _percent(share: float | None) -> str | None:
    return None if share is None else f"{share:.2%}"


def _run(run: RunFolder) -> Iterator[Section]:
    summary, settings = run.summary(), run.record["scenario"]
    text = f"{summary['agents']:,} agents played {summary['games']:,} games"
    text += f" with seed {settings['seed']}.{ENDINGS.get(summary['ended'], '')}"
    if parent := run.record.get("parent"):
        text += f" It forks {parent['folder']} at game {parent['game']:,}."
    if summary.get("consensus_game") is not None:
        text += f" They reached consensus after {summary['consensus_game']:,} games."
    periods = {
        f"last {min(run.window, summary['games']):,} training games": summary["train"],
        "held-out test": summary.get("test"),
    }
    rows = [
        {
            "measured on": period,
            **{name: _percent(scores.get(name)) for name in ("success", "coherence")},
            "inventory": scores.get("inventory"),
            **{name: _percent(scores.get(name) or None) for name in ("lost", "chance")},
        }
        for period, scores in periods.items()
        if scores
    ]
    table = without_blanks(pl.DataFrame(rows))
    yield Section("Result", text, table, notes=summary.get("notices", ()))


def _dynamics(run: RunFolder) -> Iterator[Section]:
    chart = plot_runs(Selection.of(run))
    picture = png(chart)
    with replacing(run.folder / "dynamics.png") as draft:
        draft.write_bytes(picture)
    text = f"Rates are over the last {run.window:,} games, and success leaves out lost games."
    if "inventory" in chart.frame["metric"]:
        text += (
            " Inventory is the number of distinct words in an agent's last "
            f"{run.inventory_window:,} turns as speaker, from when it has had that many."
        )
    yield Section("Dynamics", text, figures=[picture])


def language_sections(run: RunFolder) -> Iterator[Section]:
    """Languages over classes and their divergences, where the summary has them."""
    if not run.summary().get("divergence"):
        return
    figures = [
        language_plots.plot_languages(languages.languages(run)),
        language_plots.plot_divergence(languages.divergence_matrix(run)),
    ]
    yield Section(
        "Languages",
        languages.EXPLANATION,
        without_blanks(languages.divergence_metrics(run)),
        figures,
    )
    if not run.has("recent"):
        chart = language_plots.plot_class_success(languages.class_curves(run))
        yield Section("Success by agent", figures=[chart])
    text = "From what a traveller says in each community to the locals of each other community."
    yield Section("Travellers", text, languages.traveller_closeness(run))


def dialect_sections(run: RunFolder) -> Iterator[Section]:
    """Dialects and who understands whom, where the run measured them."""
    measured = clustered(run, "success", None)
    from sim.analysis.plots.society import MAX_NODES, drawing, matrix, spread_out

    slides = [_slide(*frame) for frame in drawing(run, spread_out(measured, MAX_SLIDES))]
    text = (
        "Agents of one colour understand each other, on average, at least halfway from chance to "
        "always. White agents share no dialect, and small grey ones were not sampled. "
        "Point at an agent for its label."
    )
    if run.founders > MAX_NODES:
        text += " Only the sample is drawn, spaced by the agents' distances in the graph."
    agreement = without_blanks(dialects.agreement(run, "success", None))
    yield Section("Dialects", text, agreement, slides=slides)
    distances = dialects.over_moments(run, dialects.by_distance)
    last = distances.filter(pl.col("game") == distances["game"][-1], name=distances["name"][-1])
    yield Section(
        "Who understands whom",
        "Every sampled pair plays with learning off, whether or not they ever met.",
        last.drop("name", "game", "time") if last.height > 1 else None,
        [matrix(run, "agent", None, "success")],
    )


def _slide(moment: PairMeasurement, nodes: pl.DataFrame, edges: Floats) -> dict[str, Any]:
    radius = round(float(np.clip(130 / np.sqrt(nodes.height), 6, 24)))
    circles = []
    for label, community, sampled, dialect, x, y in nodes.rows():
        # Once the colours run out, a ring in a second colour tells dialects apart.
        laps = 0 if dialect is None else dialect // len(COLOURS)
        about = {"agent": label, "community": community, "dialect": dialect}
        circles.append(
            {
                "x": round(1000 * x),
                "y": round(1000 * (1 - y)),
                "radius": radius if sampled else radius // 2,
                "fill": FAINT if not sampled else "white" if dialect is None else colour(dialect),
                "ring": colour(dialect + laps) if laps else INK if sampled else FAINT,
                "width": radius // 2 if laps else 1,
                "title": ", ".join(f"{k} {v}" for k, v in about.items() if v is not None),
            }
        )
    lines = (1000 * edges).round().astype(int).tolist()
    count = nodes["dialect"].drop_nulls().n_unique()
    return {
        "caption": f"Game {moment.game:,}: {count} dialect{'' if count == 1 else 's'}",
        "edges": "".join(f"M{x} {1000 - y}L{u} {1000 - v}" for (x, y), (u, v) in lines),
        "nodes": circles,
    }


def _words(run: RunFolder) -> Iterator[Section]:
    if not run.has("recent") and run.founders <= MAX_RIVALS:
        text = "The words said most at the end, and those that rose highest and then fell."
        yield Section("Competition between words", text, figures=[competition(run)])
    agent = first_agent(run)
    concepts = described(run, agent, favourites(run, agent).head(MAX_WORDS))
    table = concepts.group_by("form", maintain_order=True).agg(
        pl.col("score").first().cast(pl.Float64).round(2),
        concept=pl.concat_str(
            pl.col("text").head(4).str.join("; "),
            pl.when(pl.len() > 4).then(pl.format("and {} more", pl.len().cast(pl.Int64) - 4)),
            separator="; ",
            ignore_nulls=True,
        ),
        **{"used for": pl.col("used_for").first()},
    )
    yield Section(
        "Concepts",
        f"The main words of agent {concepts['agent'][0]}, with the sensors that have weight in "
        "them, heaviest first, in the data's own units.",
        without_blanks(table),
    )


def _happenings(run: RunFolder) -> Iterator[Section]:
    if run.has("evaluations") and (evaluations := run.evaluations().drop("table")).height > 1:
        yield Section("Evaluations", table=without_blanks(evaluations))
    events = run.table("events").with_columns(pl.col("agents").list.len())
    if events.height > 20:
        events = events.group_by("name", "kind", "phase", maintain_order=True).agg(
            pl.len().alias("times"),
            pl.col("game").first().alias("first game"),
            pl.col("game").last().alias("last game"),
            pl.col("agents").sum(),
            pl.col("^(isolates|components)$").max().name.prefix("most "),
        )
    if events.height:
        yield Section("Events", table=without_blanks(events))


def _settings(run: RunFolder) -> Iterator[Section]:
    record = run.record
    if graph := run.summary().get("graph"):
        yield Section("Graph", table=without_blanks(pl.DataFrame([graph])), folded=True)
    shown = {**record["scenario"], **{key: record.get(key) for key in ("command", "versions")}}
    flat = flatten(shown)
    values = [json.dumps(value, ensure_ascii=False)[:2000] for value in flat.values()]
    yield Section(
        "Settings", table=pl.DataFrame({"setting": list(flat), "value": values}), folded=True
    )
