"""Tables 2 to 7 and Figures 1 to 4 of Botoko Ekila et al. (2024), with each claim judged."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import polars as pl
from matplotlib.figure import Figure

from scenarios.reproductions import Options, Reproduction, publish
from scenarios.reproductions.grounded_paper.claims import Evidence, judge
from scenarios.reproductions.grounded_paper.experiments import (
    AROUND_DEFECT,
    GAMES,
    Findings,
    run_experiments,
)
from scenarios.reproductions.grounded_paper.rows import (
    METRICS,
    PUBLISHED,
    ROWS,
    TABLES,
    VARIANTS,
    PaperTable,
)
from sim.analysis import Results, Section

TOLERANCE = 0.01
HEADINGS = ("success %", "coherence %", "words")


def reproduce(out: Path, options: Options) -> Reproduction:
    """Play the paper's experiments into `out`, judge its claims and write the report there."""
    findings = run_experiments(out, options)
    scores = findings.scores()
    gaps = _gaps(findings.defects) if findings.defects else None
    sections = [
        Section("Method", _method(findings, scores)),
        Section(
            "Claims",
            "Differences are in points of success, paired by seed, with the 95% interval of their "
            "mean in brackets. A rule about a difference must hold for its whole interval. What a "
            "defect loses is measured by a test just before it and one just after it. "
            + _sensors(findings, ["CLEVR", "CoGenT"]),
            judge(Evidence(scores, gaps)),
        ),
        *(_beside_the_paper(table, scores, findings) for table in TABLES),
        *_shared_sensors(findings),
        *_concepts(findings),
        *_dynamics(findings),
    ]
    return publish(out, "Grounded conventions, reproduced", sections)


def _method(findings: Findings, scores: pl.DataFrame) -> str:
    text = (
        "The experiments of Botoko Ekila, Nevens, Verheyen, Beuls and Van Eecke (2024), with 10 "
        f"agents, {findings.games:,} games and {scores['seed'].n_unique()} seeds. Tables give the "
        "mean ± 2 sd on held-out scenes, ours and then the paper's."
    )
    text += "".join(f" {_sensors(findings, [each])}" for each in ("CLEVR", "CoGenT")).rstrip()
    if findings.games != GAMES:
        text += f" The paper plays {GAMES:,} games, so these verdicts are no test of it."
    for condition in ("WINE", "CREDIT"):
        if condition in findings.results:
            file = Path(findings.results[condition].runs()[0].scenario["world"]["path"])
            text += f" {condition} is read from {file.name}."
    return text


def _sensors(findings: Findings, conditions: Iterable[str]) -> str:
    """A sentence for each origin of these conditions' sensors, on CLEVR or CoGenT."""
    origins = {}
    for condition in conditions:
        if origin := findings.sensors.get(condition):
            name = condition if condition in ("CoGenT", *VARIANTS) else "CLEVR"
            origins[name] = f"{name}: sensors {origin}."
    return " ".join(origins.values())


def _marked(chart: Figure, findings: Findings, condition: str) -> Figure:
    """A figure gets copied without its page, so it says itself where its sensors come from."""
    origin = _sensors(findings, [condition]) or f"{condition}."
    chart.supxlabel(f"{origin} {chart.get_supxlabel()}".rstrip(), fontsize=8)
    return chart


def _beside_the_paper(table: PaperTable, scores: pl.DataFrame, findings: Findings) -> Section:
    lines, reasons = [], dict[str, list[str]]()
    for name in table.rows:
        runs = scores.filter(row=name)
        if reason := findings.skipped.get(ROWS[name].condition):
            reasons.setdefault(reason, []).append(name)
        line = {"row": name, "games": "skipped" if reason else f"{runs['game'][0]:,}"}
        published = PUBLISHED.get(name.partition(" (")[0], ("", "", ""))
        for metric, heading, theirs in zip(METRICS, HEADINGS, published, strict=True):
            line |= {heading: _spread(runs[metric]), f"paper's {heading}": theirs}
        lines.append(line)
    notes = [f"Skipped {', '.join(names)}: {reason}" for reason, names in reasons.items()]
    text = f"{table.text} {_sensors(findings, (ROWS[name].condition for name in table.rows))}"
    return Section(table.title, "\n\n".join([text.rstrip(), *notes]), pl.DataFrame(lines))


def _spread(values: pl.Series) -> str:
    if values.is_empty() or values.null_count():
        return ""
    mean, sd = values.to_frame("x").select(mean=pl.mean("x"), sd=pl.std("x")).row(0)
    return f"{mean:.2f}" if sd is None else f"{mean:.2f} ± {2 * sd:.2f}"


def _window(games: int) -> int:
    """The paper's 1,000 games, or fewer in a short run."""
    return min(1000, games // 20)


def _gaps(defects: Results) -> pl.DataFrame:
    """How far each defect trails its control in a test at once, and in the test at the end."""
    tests = defects.evaluations().pivot("name", index=["condition", "seed"], values="success")
    control = tests.filter(condition="CLEVR").select("seed", control="test")
    before, after = map(pl.col, AROUND_DEFECT)
    return tests.join(control, on="seed", maintain_order="left").select(
        row="condition",
        first=100 * (before - after),
        last=100 * (pl.col("control") - pl.col("test")),
    )


def _shared_sensors(findings: Findings) -> Iterator[Section]:
    """Success by how many sensors a pair shares, which is why DEF-10 ends where HET-10 does."""
    if not {"DEF-10", "HET-10"} <= findings.results.keys():
        return
    frames = []
    for condition in ("DEF-10", "HET-10"):
        results = findings.results[condition]
        lacking = results.unsensed().select("seed", "sensor", speaker="agent")
        # Each agent lacks half of the sensors, so a pair shares as many as they both lack.
        shared = (
            lacking.join(lacking.rename({"speaker": "listener"}), on=["seed", "sensor"])
            .group_by("seed", "speaker", "listener")
            .len("shared")
        )
        games = results.evaluation_games().join(shared, ["seed", "speaker", "listener"], "left")
        frames.append(
            games.group_by(pl.col("shared").fill_null(0).alias("shared sensors")).agg(
                (100 * (pl.col("outcome") == "success").mean()).alias(f"{condition} success %"),
                pl.len().alias(f"{condition} games"),
            )
        )
    text = "The test games of all seeds, by the number of sensors that both players can read."
    text += f" {_sensors(findings, ['DEF-10'])}"
    yield Section("Shared sensors", text, pl.concat(frames, how="align"))


def _concepts(findings: Findings) -> Iterator[Section]:
    text, figures = "The words that the first agent used most in the test of the first seed.", []
    for condition in ("CLEVR", "WINE", "CREDIT"):
        if condition in findings.results:
            run = findings.results[condition].runs()[0]
            agent = run.agents()["label"][0]
            spoken = run.evaluation_games().filter(speaker=agent).drop_nulls("form")
            counts = spoken["form"].value_counts().sort("count", "form", descending=True)
            forms = counts["form"].head(3).to_list()
            if not forms:
                continue
            figures.append(_marked(run.plot_concepts(forms, agent=agent), findings, condition))
            if run.scenario["world"].get("images"):
                objects = run.plot_cutouts(agent=agent, evaluation="test")
                figures.append(_marked(objects, findings, condition))
    if figures:
        yield Section("Figure 1: concepts", text, figures=figures)


def _dynamics(findings: Findings) -> Iterator[Section]:
    window = _window(findings.games)
    smoothing = f"Means across seeds with 95% intervals, over windows of {window:,} games."
    if clevr := findings.results.get("CLEVR"):
        chart = _marked(clevr.plot(window, every=window), findings, "CLEVR")
        yield Section("Figure 2: CLEVR", smoothing, figures=[chart])
    if defects := findings.defects:
        chart = _marked(defects.plot(window, every=window), findings, "CLEVR")
        # Over few games, chance alone would bring a run back within the tolerance.
        wide = max(findings.games // 100, window)
        text = (
            f"{smoothing} The table uses windows of {wide:,} games. The dip is the widest gap to "
            "the control of the same seed, and a run has recovered once it stays within "
            f"{100 * TOLERANCE:g} point of that control."
        )
        yield Section("Figure 3: defects", text, _recovery(defects, wide), [chart])
    if continual := findings.results.get("CLEVR then WINE"):
        brief = max(window // 10, 1)
        text = (
            f"{smoothing} The fall is shorter than that window, so the second chart shows the "
            f"switch over windows of {brief:,} games."
        )
        charts = [
            _marked(continual.plot(each, every=each), findings, "CLEVR then WINE")
            for each in (window, brief)
        ]
        charts[1].axes[0].set_xlim(findings.games - 5 * window, findings.games + 15 * window)
        yield Section("Figure 4: CLEVR, then WINE", text, figures=charts)


def _recovery(defects: Results, window: int) -> pl.DataFrame:
    runs = defects.recovery("CLEVR", tolerance=TOLERANCE, window=window, every=window)
    # The median allows for the runs that never recovered, and is null unless half of them did.
    times = defects.means("recovery_games", frame=runs).select(
        pl.col("median").alias("median games to recover"), row="condition"
    )
    table = runs.group_by(row="condition", maintain_order=True).agg(
        (100 * pl.mean("dip")).alias("dip, points"),
        (100 * pl.mean("final_gap")).alias("gap at the end, points"),
        pl.format("{} of {}", pl.sum("recovered"), pl.len()).alias("runs that recovered"),
    )
    return table.join(times, on="row", how="left", maintain_order="left")
