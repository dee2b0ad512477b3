"""What goes into `report.html`, for a run and for a sweep."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from sim.analysis.dialects import Floats, PairMeasurement, clustered
from sim.analysis.languages import EXPLANATION
from sim.analysis.page import Section, png, write_page
from sim.analysis.plots.style import COLOURS, FAINT, INK, caption, colour
from sim.analysis.plots.words import described, favourites, first_agent
from sim.analysis.results import Results
from sim.analysis.run_folder import Absent, RunFolder
from sim.analysis.selection import flatten
from sim.folder import replacing

MAX_SLIDES, MAX_WORDS, MAX_NOTES = 24, 12, 40
MAX_RIVALS = 50_000
"""More agents than this coin so many words that following them all would slow the report."""
ENDINGS = {
    "length": "",
    "stop": " Its stopping rule ended it.",
    "settled": " It ended when the learner had settled.",
    "no-encounters": " It ended early, because no two agents could meet.",
}
Part = Callable[[Results], Iterator[Section]]


def write_report(results: Results, title: str | None, first: Sequence[Section]) -> Path:
    parts: list[Part] = [_run, _dynamics, _languages, _dialects, _words, _happenings, _settings]
    if results.is_sweep:
        parts = [_sweep, _failures, _comparison, _example, _runs]
    sections = [*first, *_sections(results, parts)]
    name = title or results.folder.resolve().name
    return write_page(results.folder / "report.html", name, sections)


def _sections(results: Results, parts: list[Part]) -> Iterator[Section]:
    """Each part goes as far as the learner, the world and the events give it something to show."""
    for part in parts:
        with suppress(Absent):
            yield from part(results)


def _without_blanks(table: pl.DataFrame) -> pl.DataFrame:
    return table.select(c for c in table if c.null_count() < table.height)


def _percent(share: float | None) -> str | None:
    return None if share is None else f"{share:.2%}"


def _run(results: Results) -> Iterator[Section]:
    summary, run = results.summary, RunFolder(results.folder)
    settings = results.scenario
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
    table = _without_blanks(pl.DataFrame(rows))
    yield Section("Result", text, table, notes=summary.get("notices", ()))


def _dynamics(results: Results) -> Iterator[Section]:
    run, chart = RunFolder(results.folder), results.plot()
    picture = png(chart)
    with replacing(results.folder / "dynamics.png") as draft:
        draft.write_bytes(picture)
    text = f"Rates are over the last {run.window:,} games, and success leaves out lost games."
    if "inventory" in chart.frame["metric"]:
        text += (
            " Inventory is the number of distinct words in an agent's last "
            f"{run.inventory_window:,} turns as speaker, from when it has had that many."
        )
    yield Section("Dynamics", text, figures=[picture])


def _languages(results: Results) -> Iterator[Section]:
    if not results.summary.get("divergence"):
        return
    figures = [results.plot_languages(), results.plot_divergence()]
    yield Section("Languages", EXPLANATION, _without_blanks(results.divergences()), figures)
    if not RunFolder(results.folder).has("recent"):
        yield Section("Success by agent", figures=[results.plot_class_success()])
    text = "From what a traveller says in each community to the locals of each other community."
    yield Section("Travellers", text, results.traveller_closeness())


def _dialects(results: Results) -> Iterator[Section]:
    run = RunFolder(results.folder)
    measured = clustered(run, "success", None)
    from sim.analysis.plots.society import MAX_NODES, drawing, spread_out

    slides = [_slide(*frame) for frame in drawing(run, spread_out(measured, MAX_SLIDES))]
    text = (
        "Agents of one colour understand each other, on average, at least halfway from chance to "
        "always. White agents share no dialect, and small grey ones were not sampled. "
        "Point at an agent for its label."
    )
    if run.founders > MAX_NODES:
        text += " Only the sample is drawn, spaced by the agents' distances in the graph."
    agreement = _without_blanks(results.dialect_agreement())
    yield Section("Dialects", text, agreement, slides=slides)
    distances = results.intelligibility_by_distance()
    last = distances.filter(pl.col("game") == distances["game"][-1], name=distances["name"][-1])
    yield Section(
        "Who understands whom",
        "Every sampled pair plays with learning off, whether or not they ever met.",
        last.drop("name", "game", "time") if last.height > 1 else None,
        [results.plot_intelligibility()],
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


def _words(results: Results) -> Iterator[Section]:
    run = RunFolder(results.folder)
    if not run.has("recent") and run.founders <= MAX_RIVALS:
        text = "The words said most at the end, and those that rose highest and then fell."
        yield Section("Competition between words", text, figures=[results.plot_competition()])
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
        _without_blanks(table),
    )


def _happenings(results: Results) -> Iterator[Section]:
    run = RunFolder(results.folder)
    if run.has("evaluations") and (evaluations := results.evaluations()).height > 1:
        yield Section("Evaluations", table=_without_blanks(evaluations))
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
        yield Section("Events", table=_without_blanks(events))


def _settings(results: Results) -> Iterator[Section]:
    record = RunFolder(results.folder).record
    if graph := results.summary.get("graph"):
        yield Section("Graph", table=_without_blanks(pl.DataFrame([graph])), folded=True)
    shown = {**record["scenario"], **{key: record.get(key) for key in ("command", "versions")}}
    flat = flatten(shown)
    values = [json.dumps(value, ensure_ascii=False)[:2000] for value in flat.values()]
    yield Section(
        "Settings", table=pl.DataFrame({"setting": list(flat), "value": values}), folded=True
    )


def _sweep(results: Results) -> Iterator[Section]:
    table = results.table()
    counts = Counter(table["status"])
    text = f"{table.height:,} runs: " + ", ".join(f"{n:,} {name}" for name, n in counts.items())
    if not counts["finished"]:
        yield Section("Result", f"{text}.")
        return
    finished = results.where(status="finished")
    notices = Counter(note for run in finished.runs() for note in run.summary.get("notices", ()))
    notes = [
        note if n == counts["finished"] else f"{note} ({n:,} of the runs)"
        for note, n in notices.most_common(MAX_NOTES)
    ]
    if len(notices) > MAX_NOTES:
        notes.append(f"{len(notices) - MAX_NOTES:,} rarer notices are in the runs' summaries.")
    if left_out := table.height - counts["finished"]:
        notes.insert(0, f"The means and curves leave out the {left_out:,} that did not finish.")
    text += ". Each cell is the mean across seeds ± half its 95% interval."
    if "settled" in finished.table()["ended"]:
        text += " The train scores are over the last window of games, so they lag a consensus."
    yield Section("Result", text, _means(finished), notes=notes)


def _means(finished: Results) -> pl.DataFrame:
    table = finished.table()
    period = "test" if "test.success" in table.columns else "train"
    hidden = ("graph.", "test.chance", "train." if period == "test" else "test.")
    # Size moves every score, so it is shown wherever it differs and no key says so.
    sized = table["agents"].n_unique() > 1 and "topology.agents" not in finished.keys
    names = [
        column.name
        for column in table.drop(*finished.keys, "seed", "time", *([] if sized else ["agents"]))
        if column.dtype.is_numeric() and column.drop_nulls().ne(0).any()
        if not column.name.startswith(hidden) or column.name == "train.lost"
    ]
    keys = finished.keys
    rows = table.group_by(keys, maintain_order=True).agg(seeds=pl.len())
    for name in names:
        cells = [_interval(name, row) for row in finished.means(name, frame=table).rows(named=True)]
        rows = rows.with_columns(pl.Series(name, cells, pl.String))
    return rows.drop("condition") if rows["condition"].n_unique() == 1 else rows


def _interval(name: str, row: dict[str, Any]) -> str:
    if row["mean"] is None:
        return f"none in {row['missing']}"
    style = ",.0f" if abs(row["mean"]) >= 1000 else ".4g"
    style = ".2%" if name.endswith((".success", ".coherence", ".lost")) else style
    text = f"{row['mean']:{style}}"
    if row["sd"]:
        text += f" ± {row['high'] - row['mean']:{style.replace('.4g', '.3g')}}"
    return f"{text} (none in {row['missing']})" if row["missing"] else text


def _name(row: dict[str, Any], keys: list[str]) -> str:
    return caption({key: row[key] for key in [*keys, "seed"] if row[key] is not None})


def _failures(results: Results) -> Iterator[Section]:
    failed = results.table().filter(status="failed")
    cause = pl.col("error").str.strip_chars().str.split("\n").list.last().alias("cause")
    for same in failed.with_columns(cause).partition_by("cause", maintain_order=True)[:10]:
        names = [_name(row, results.keys) for row in same.head(20).rows(named=True)]
        text = "; ".join(names) + (f"; and {same.height - 20:,} more" if same.height > 20 else "")
        yield Section(f"Failed: {same['cause'][0][:120]}", text, code=same["error"][0], folded=True)


def _finished(results: Results) -> Results:
    if "finished" not in results.table()["status"]:
        raise Absent("No run is finished.")
    return results.where(status="finished")


def _comparison(results: Results) -> Iterator[Section]:
    finished = _finished(results)
    yield Section("Dynamics", "Each line is a mean across seeds.", figures=[finished.plot()])
    table = finished.table()
    varied = [key for key in finished.keys if table[key].n_unique() > 1]
    numbers = [key for key in varied if table[key].dtype.is_numeric()]
    if varied:
        metric = "test.success" if "test.success" in table.columns else "train.success"
        x = numbers[0] if numbers else None
        # Success at the moment of consensus only tells how quickly the window was crossed.
        settles = "settled" in table["ended"]
        figures = [] if settles else [finished.plot_means(metric, x)]
        if x or settles:
            figures.append(finished.plot_convergence(x or varied[0]))
        text = "Small dots are runs. Large ones are means, with their 95% intervals."
        yield Section("Conditions compared", text, figures=figures)


def _example(results: Results) -> Iterator[Section]:
    """The languages and the dialects of the first run that has any."""
    finished = _finished(results)
    named = list(zip(finished.table().rows(named=True), finished.runs(), strict=True))
    for part in (_languages, _dialects):
        for row, run in named:
            if section := next(_sections(run, [part]), None):
                title = f"{section.title} in one run: {_name(row, results.keys)}"
                yield replace(section, title=title)
                break


def _runs(results: Results) -> Iterator[Section]:
    table = results.table().drop("error", "folder")
    yield Section("Every run", table=_without_blanks(table), folded=True)
