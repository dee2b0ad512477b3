"""The sections of one run's page, from top to bottom."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

import polars as pl

from sim.analysis.comparing.curves import telling
from sim.analysis.pages.animation import animate, follows_dialects
from sim.analysis.pages.charts import Lines
from sim.analysis.pages.page import ROWS_PER_PAGE, Section
from sim.analysis.pages.wording import cell
from sim.analysis.plots.style import colour, named
from sim.analysis.reading.run_folder import Absent, RunFolder
from sim.analysis.reading.selection import flatten
from sim.analysis.report import language
from sim.analysis.report.effects import effect_sections
from sim.analysis.report.played import definitions, run_headline, without_blanks
from sim.analysis.report.sweep_charts import COINCIDE
from sim.metrics.curves import OBSERVED, RATES, main_measures

MAX_ANIMATED = 2_000
"""Of a larger society, an animation shows too small a part to be worth its place on the page."""
MAX_MAPPED, MAP_FRAMES = 100_000, 5
"""A map shows everyone, so a larger society has one too, at a few moments."""
OF_GRAPH = {
    "edges": "Ties between two agents",
    "degree": "Neighbours of an agent, on average",
    "max_degree": "Neighbours of the agent who has most",
    "clustering": "How often two neighbours of an agent are also each other's",
    "path_length": "Ties on the shortest way between two agents, on average",
    "modularity": "How much more of the ties lie within communities than by chance",
    "components": "Parts with no tie between them",
    "isolates": "Agents with no tie",
}
ENGINE_KEYS = (
    *("games", "time", "agents", "engine", "ended", "graph", "notices", "main_measures"),
    *("train", "test", "any_two", "tested_on_seen_rows", "consensus_game"),
)
"""The keys of a summary that other sections tell. Any other is the learner's."""
ENGINE_TABLES = (
    *("agents", "communities", "graph", "graph_changes", "events", "moves", "evaluations"),
    *("space", "next_moves", "courses", "founders", "lexicons"),
    *("sensors", "unsensed", "words", "curves", "recent", "observations"),
)
"""The tables that are written for the analysis to read. Any other is the learner's own."""


def run_sections(run: RunFolder) -> list[Section]:
    """The sections of one run's page."""
    first = [effect_sections, _dynamics, _learner_summary, _society]
    parts = [*first, *language.PARTS, _happenings, learner_tables]
    middle = (section for part in parts for section in available(part, run))
    return [run_headline(run), *middle, settings_section(run)]


def available(part: Callable[[RunFolder], Iterator[Section]], run: RunFolder) -> Iterator[Section]:
    """A part goes as far as the learner, the world and the events give it something to show."""
    with suppress(Absent):
        yield from part(run)


def _dynamics(run: RunFolder) -> Iterator[Section]:
    # A settled run's curves end at the first point from which they are flat.
    changing = pl.col("game").shift(fill_value=0) <= run.last_change
    curves, summary = run.curves().filter(changing), run.summary()
    shown = telling(curves.drop("game", "time").max().row(0, named=True), main_measures(summary))
    own = [name for name in shown if name in summary.get("observed", ())]
    rates = [name for name in shown if name in RATES]
    counts = [name for name in shown if name not in own + rates]
    colours = {named(name): colour(index) for index, name in enumerate(shown)}
    lines = {
        name: curves.select(name=pl.lit(named(name)), x="game", y=pl.col(name).cast(pl.Float64))
        for name in shown
    }
    # Rates share an axis. Any other measure has its own scale.
    charts = [
        Lines(frame, colours=colours, rates=names is rates, events=run.perturbations())
        for names in (*([name] for name in own), rates, *([name] for name in counts))
        if names and (frame := pl.concat(lines[name] for name in names))["y"].count()
    ]
    text = f"Each rate covers the last {run.window:,} games. {COINCIDE} {definitions(run, shown)}"
    if "inventory" in shown:
        text += " The inventory has no line while too few agents have had so many turns."
    if charts:
        yield Section("Dynamics", text, figures=charts)


def _learner_summary(run: RunFolder) -> Iterator[Section]:
    own = flatten({key: value for key, value in run.summary().items() if key not in ENGINE_KEYS})
    rows = [
        (key.removeprefix(OBSERVED), cell(value, key))
        for key, value in own.items()
        if value is not None and not key.startswith("divergence.")  # "Languages" has those.
    ]
    if rows:
        table = pl.DataFrame(rows, ["measure", "at the end"], orient="row")
        yield Section("From the learner", "Measures that this learner defines.", table, folded=True)


def _society(run: RunFolder) -> Iterator[Section]:
    if MAX_ANIMATED < run.founders <= MAX_MAPPED and run.has("space"):
        yield Section("The society over time", figures=[animate(run, "word", frames=MAP_FRAMES)])
    elif run.founders <= MAX_ANIMATED and not follows_dialects(run):
        yield Section("The society over time", figures=[animate(run, "word")])


def _happenings(run: RunFolder) -> Iterator[Section]:
    if run.has("evaluations") and set(run.evaluations()["name"]) - {"test", "any two"}:
        table = without_blanks(run.evaluations().drop("table"))
        text = "Tests with learning off and a perfect channel, which change nothing in the run."
        text += f" {definitions(run, table.columns)}"
        yield Section("Evaluations", text, table, folded=table.height > 12)
    yield from (replace(section, folded=True) for section in event_section(run.table("events")))
    if run.has("graph") and (graph := run.summary().get("graph")):
        rows = [
            (key.replace("_", " "), cell(graph[key]), meaning)
            for key, meaning in OF_GRAPH.items()
            if graph.get(key) is not None
        ]
        table = pl.DataFrame(rows, ["measure", "value", "meaning"], orient="row")
        yield Section("The network at the start", table=table, folded=True)


def event_section(events: pl.DataFrame) -> Iterator[Section]:
    """Each firing, or if there are many, each event. Yields nothing if none fired."""
    events = events.with_columns(pl.col("agents").list.len().forward_fill().over("name"))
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


def learner_tables(run: RunFolder) -> Iterator[Section]:
    """The first rows of each table that a user's learner supplied."""
    learners = [run.record["scenario"].get(key) for key in ("learner", "learner_groups")]
    if learners[0] and "$code" not in json.dumps(learners):
        return  # Those of the built-in learners are for the analysis to read.
    for name in (name for name in run.table_names() if name not in ENGINE_TABLES):
        rows = run.query(name, lambda table: table.select(pl.len())).item()
        table = run.query(name, lambda table: table.head(ROWS_PER_PAGE))
        text = f"The first {table.height} of {rows:,} rows" if rows > table.height else "All rows"
        yield Section(f"Table: {name}", f"{text} of {name}.parquet.", table, folded=True)


def settings_section(run: RunFolder) -> Section:
    """Every setting, and what played the run."""
    about = {key: run.record.get(key, {}) for key in ("command", "versions", "played_by")}
    flat = flatten(run.record["scenario"] | about)
    values = [json.dumps(value, ensure_ascii=False)[:2000] for value in flat.values()]
    table = pl.DataFrame({"setting": list(flat), "value": values})
    return Section("Settings", table=table, folded=True)
