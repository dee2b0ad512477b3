"""The sections of one run's page."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import polars as pl

from sim.analysis.comparing.mean_curves import telling
from sim.analysis.language import compositionality, dialects, languages
from sim.analysis.pages.animation import animate, follows_dialects
from sim.analysis.pages.charts import Lines
from sim.analysis.pages.page import Section, cell
from sim.analysis.plots.main_words import MAX_RIVALS, rivals, word_colours
from sim.analysis.plots.style import colour, named
from sim.analysis.reading.light import LightRun
from sim.analysis.reading.run_folder import Absent, RunFolder
from sim.analysis.reading.selection import flatten
from sim.analysis.report import language_charts
from sim.analysis.report.cutouts import cutout_sections
from sim.analysis.report.effects import effect_sections
from sim.analysis.report.knowledge import concept_sections, failed_sensor_sections
from sim.analysis.report.played import how_it_ended, what_was_played
from sim.metrics.curves import OBSERVED, RATES, main_measures

MAX_ANIMATED = 2_000
"""Of a larger society, an animation shows too small a part to be worth its place on the page."""
MAX_MAPPED, MAP_FRAMES = 100_000, 5
"""A map shows everyone, so a larger society has one too, at a few moments."""
MEASURES = {
    "success": "Success is the share of games in which the listener understood the speaker, "
    "leaving out lost games.",
    "coherence": "Coherence is the share of games in which the listener would have said the same "
    "word as the speaker.",
    "inventory": "Inventory is the mean number of distinct words in an agent's last {turns:,} "
    "turns as speaker.",
    "lost": "A game is lost if it breaks off, as when a message never arrives.",
    "chance": "Chance is the success of a listener who guesses.",
    "total_words": "Total words counts the words that all agents hold, each copy separately.",
    "distinct_words": "Distinct words counts the different words that anyone holds.",
}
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
    "games",
    "time",
    "agents",
    "engine",
    "ended",
    "train",
    "test",
    "any_two",
    "tested_on_seen_rows",
    "graph",
    "notices",
    "main_measures",
    "consensus_game",
)
"""The keys of a summary that other sections tell. Any other is the learner's."""
ENGINE_TABLES = (
    *("agents", "communities", "graph", "graph_changes", "events", "moves", "evaluations"),
    *("space", "next_moves", "courses", "founders", "lexicons"),
    *("sensors", "unsensed", "words", "curves", "recent", "observations"),
)
"""The tables that are written for the analysis to read. Any other is the learner's own."""
FIRST_ROWS = 50
Part = Callable[[RunFolder], Iterator[Section]]


def run_sections(run: RunFolder) -> list[Section]:
    """The sections of one run's page."""
    parts = [
        effect_sections,
        _dynamics,
        _learner_summary,
        _society,
        language_sections,
        traveller_sections,
        composition_sections,
        dialect_sections,
        _competition,
        failed_sensor_sections,
        concept_sections,
        cutout_sections,
        _happenings,
        learner_tables,
    ]
    return [run_headline(run), *available(run, parts), settings_section(run)]


def available(run: RunFolder, parts: Sequence[Part]) -> Iterator[Section]:
    """Each part goes as far as the learner, the world and the events give it something to show."""
    for part in parts:
        with suppress(Absent):
            yield from part(run)


def without_blanks(table: pl.DataFrame) -> pl.DataFrame:
    """Drop the columns that hold no value."""
    return table.select(c for c in table if c.null_count() < table.height)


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


def learner_tables(run: RunFolder) -> Iterator[Section]:
    """The first rows of each table that a user's learner supplied."""
    learners = [run.record["scenario"].get(key) for key in ("learner", "learner_groups")]
    if learners[0] and "$code" not in json.dumps(learners):
        return  # Those of the built-in learners are for the analysis to read.
    for name in run.table_names():
        if name not in ENGINE_TABLES:
            rows = run.query(name, lambda table: table.select(pl.len())).item()
            text = f"The first {FIRST_ROWS} of {rows:,} rows" if rows > FIRST_ROWS else "All rows"
            table = run.query(name, lambda table: table.head(FIRST_ROWS))
            yield Section(f"Table: {name}", f"{text} of {name}.parquet.", table, folded=True)


def _percent(share: float | None) -> str | None:
    return None if share is None else f"{share:.2%}"


def run_headline(run: RunFolder) -> Section:
    """What was played, how it ended, and the scores."""
    summary, imported = run.summary(), run.record.get("imported")
    text = f"{what_was_played(run)}\n\n{how_it_ended(run)}"
    if main := main_measures(summary):
        final = {name: summary["observed"].get(name) for name in main}
        values = (
            f"{name} is {'unknown' if v is None else f'{v:,.4g}'}" for name, v in final.items()
        )
        text += f" At the end, {', '.join(values)}."
    any_two = summary.get("any_two") if summary.get("any_two") != summary.get("test") else None
    last = f"last {min(run.window, summary['games']):,} {'' if imported else 'training '}games"
    test = "held-out test" if not isinstance(run, LightRun) and run.has("sensors") else "test"
    test = "test on seen rows" if summary.get("tested_on_seen_rows") else test
    periods = {
        "training, had it gone on to its planned end" if run.settled else last: summary["train"],
        f"{test}, between neighbours" if any_two else test: summary.get("test"),
        f"{test}, between any two agents": any_two,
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
    text += f"\n\n{_definitions(run, table.columns)}"
    if summary.get("test"):
        text += " The test is played after training, with learning off and a perfect channel."
    return Section("Result", text, table, notes=summary.get("notices", ()))


def _definitions(run: RunFolder, names: Sequence[str]) -> str:
    """A sentence for each of these measures, but for those that only the learner knows."""
    known = (MEASURES[name] for name in names if name in MEASURES)
    return " ".join(known).format(turns=run.inventory_window)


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
    text = f"Each rate covers the last {run.window:,} games. {_definitions(run, shown)}"
    if "inventory" in shown:
        text += " The inventory has no line while too few agents have had so many turns."
    if charts:
        yield Section("Dynamics", text, figures=charts)


def language_sections(run: RunFolder) -> Iterator[Section]:
    """Languages over classes and their divergences, where the summary has them."""
    if not run.summary().get("divergence"):
        return
    table = without_blanks(languages.divergences(run))
    yield Section("Languages", languages.EXPLANATION, table, [language_charts.divergence_map(run)])
    text = (
        "How often each word was said for each class of topic in the test. A large run is shown "
        "by a few speakers of each community, and by the commonest classes and words."
    )
    maps = language_charts.language_maps(run)
    yield Section("Each speaker's words", text, figures=maps, folded=len(maps) > 2)
    if run.keeps_log:
        yield Section("Success by agent", figures=language_charts.class_success(run))


def traveller_sections(run: RunFolder) -> Iterator[Section]:
    """How near the travellers' speech is to each community's."""
    if "traveller" in run.agents()["role"]:
        table = without_blanks(languages.traveller_closeness(run))
        yield Section("Travellers", languages.OF_TRAVELLERS, table)


def composition_sections(run: RunFolder) -> Iterator[Section]:
    """How compositional the test's messages are, where they have several tokens."""
    if run.has_columns("words", "tokens"):
        said = compositionality.said(run, None, "test", None)
        scores = compositionality.measured(run, said, FIRST_ROWS)
        table = without_blanks(scores.drop("name", "game"))
        yield Section("Compositionality", compositionality.EXPLANATION, table)


def _society(run: RunFolder) -> Iterator[Section]:
    if MAX_ANIMATED < run.founders <= MAX_MAPPED and run.has("space"):
        yield Section("The society over time", figures=[animate(run, "word", frames=MAP_FRAMES)])
    elif run.founders <= MAX_ANIMATED and not follows_dialects(run):
        yield Section("The society over time", figures=[animate(run, "word")])


def dialect_sections(run: RunFolder) -> Iterator[Section]:
    """Dialects and who understands whom, where the run measured them."""
    moments = dialects.thinned(dialects.moments(run))
    measured = dialects.clustered(moments)
    text = (
        "Agents of one colour understand each other clearly better than they understand the rest. "
        "Point at a dot for the agent's label."
    )
    if moments[-1].among is not None:
        text += f" This page uses {len(moments[-1].agents):,} of the agents who were sampled."
    agreement = without_blanks(dialects.agreement(measured))
    film = animate(run, "dialect", measured=measured)
    yield Section("Dialects", text, figures=[film])
    yield Section("Dialects at each measurement", table=agreement, folded=True)
    distances = dialects.by_distance(moments[-1])
    yield Section(
        "Who understands whom",
        "Every sampled pair plays with learning off, whether or not they ever met.",
        distances if distances.height > 1 else None,
        [language_charts.understanding_map(measured)],
    )
    if run.has("space"):
        text = "A row pools the pairs that were beyond the last row's distance, and up to its own."
        table = dialects.by_space(moments[-1], dialects.band_width([run]))
        yield Section("Understanding by distance in space", text, table, folded=True)


def _competition(run: RunFolder) -> Iterator[Section]:
    if not run.keeps_log or run.founders > MAX_RIVALS:
        return
    shares = rivals(run)
    first, last = shares["game"][0], shares["game"][-1]
    chart = Lines(
        shares.select(name="form", x="game", y="share"),
        colours=word_colours(run),
        fitted=True,
        events=run.perturbations(),
        log_from=first if last > 100 * first else 0,
    )
    text = "How much of all speech each word had: those said most at the end, and those that fell."
    yield Section("Competition between words", text, figures=[chart])


def _happenings(run: RunFolder) -> Iterator[Section]:
    if run.has("evaluations"):
        evaluations = run.evaluations().drop("table")
        if not evaluations["name"].is_in(["test", "any two"]).all():
            text = "Tests with learning off and a perfect channel, which change nothing in the run."
            text += f" {_definitions(run, without_blanks(evaluations).columns)}"
            yield Section(
                "Evaluations", text, without_blanks(evaluations), folded=evaluations.height > 12
            )
    yield from (replace(section, folded=True) for section in event_section(run.table("events")))
    if run.has("graph") and (graph := run.summary().get("graph")):
        rows = [
            (key.replace("_", " "), cell(graph[key], key), meaning)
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


def settings_section(run: RunFolder) -> Section:
    """Every setting, and what played the run."""
    record = run.record
    shown = {
        **record["scenario"],
        **{key: record.get(key) for key in ("command", "versions", "played_by") if key in record},
    }
    flat = flatten(shown)
    values = [json.dumps(value, ensure_ascii=False)[:2000] for value in flat.values()]
    return Section(
        "Settings", table=pl.DataFrame({"setting": list(flat), "value": values}), folded=True
    )
