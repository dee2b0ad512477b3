"""Tables 2 to 7 and Figures 1 to 4 of Botoko Ekila et al. (2024), with each claim judged.

Comparisons are paired by seed, and use the 95% Student's t interval of the mean difference.
"""

from collections.abc import Callable, Iterable
from pathlib import Path

import polars as pl
from matplotlib.figure import Figure

from scenarios.reproductions import Estimate, Options, Reproduction
from scenarios.reproductions import grounded_runs as paper
from scenarios.reproductions.grounded_runs import DEFECTS, METRICS, ROWS, Findings
from sim.analysis import Results, means

TOLERANCE = 0.01
HEADINGS = ("success %", "coherence %", "words")
MARGIN = 0.3
"""A difference in success of fewer points than this counts as none."""
BANDS = {
    "WINE": ((99.59, 100), (86.7, 90.6), (49.7, 55.6)),
    "CREDIT": ((99.54, 100), (85.2, 90.2), (48.9, 53.9)),
}
"""The paper's mean ± 2 sd of success, coherence and words. Success may be higher."""
ABOVE = "The difference in success is above 0"
ALIKE = f"The difference in success is within ±{MARGIN}"

Verdict = tuple[bool, str]


def reproduce(out: Path, options: Options) -> Reproduction:
    """Play the paper's experiments into `out`, judge its claims and write the report there."""
    findings = Findings(out, options)
    scores = findings.scores()
    judge(findings, Evidence(scores, _gaps(findings.defects) if findings.defects else None))
    for title in paper.TABLES:
        _beside_the_paper(findings, scores, title)
    _shared_sensors(findings)
    _concepts(findings)
    _dynamics(findings)
    return findings.publish(
        "Grounded conventions, reproduced",
        _method(findings, scores),
        "Differences are in points of success, paired by seed, with the 95% interval of their "
        "mean in brackets. A rule about a difference must hold for its whole interval. What a "
        "defect loses is measured by a test just before it and one just after it. "
        + _sensors(findings, ["CLEVR", "CoGenT"]),
    )


def _method(findings: Findings, scores: pl.DataFrame) -> str:
    text = (
        "The experiments of Botoko Ekila, Nevens, Verheyen, Beuls and Van Eecke (2024), with 10 "
        f"agents, {findings.games:,} games and {scores['seed'].n_unique()} seeds. Tables give the "
        "mean ± 2 sd on held-out scenes, ours and then the paper's."
    )
    text += f" {_sensors(findings, ['CLEVR', 'CoGenT'])}".rstrip()
    if findings.games != paper.GAMES:
        text += f" The paper plays {paper.GAMES:,} games, so these verdicts are no test of it."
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
            name = condition if condition in ("CoGenT", *paper.VARIANTS) else "CLEVR"
            origins[name] = f"{name}: sensors {origin}."
    return " ".join(origins.values())


def _marked(chart: Figure, findings: Findings, condition: str) -> Figure:
    """A figure gets copied without its page, so it says itself where its sensors come from."""
    origin = _sensors(findings, [condition]) or f"{condition}."
    chart.supxlabel(f"{origin} {chart.get_supxlabel()}".rstrip(), fontsize=8)
    return chart


def _beside_the_paper(findings: Findings, scores: pl.DataFrame, title: str) -> None:
    text, rows = paper.TABLES[title]
    lines, reasons = [], dict[str, list[str]]()
    for name in rows:
        runs = scores.filter(row=name)
        if reason := findings.skipped.get(ROWS[name].condition):
            reasons.setdefault(reason, []).append(name)
        line = {"row": name, "games": "skipped" if reason else f"{runs['game'][0]:,}"}
        published = paper.PUBLISHED.get(name.partition(" (")[0], ("", "", ""))
        for metric, heading, theirs in zip(METRICS, HEADINGS, published, strict=True):
            line |= {heading: _spread(runs[metric]), f"paper's {heading}": theirs}
        lines.append(line)
    notes = [f"Skipped {', '.join(names)}: {reason}" for reason, names in reasons.items()]
    text = f"{text} {_sensors(findings, (ROWS[name].condition for name in rows))}"
    findings.show(title, "\n\n".join([text.rstrip(), *notes]), pl.DataFrame(lines))


def _spread(values: pl.Series) -> str:
    if values.is_empty() or values.null_count():
        return ""
    mean, sd = values.to_frame("x").select(mean=pl.mean("x"), sd=pl.std("x")).row(0)
    return f"{mean:.2f}" if sd is None else f"{mean:.2f} ± {2 * sd:.2f}"


def _gaps(defects: Results) -> pl.DataFrame:
    """How far each defect trails its control in a test at once, and in the test at the end."""
    tests = defects.evaluations().pivot("name", index=["condition", "seed"], values="success")
    control = tests.filter(condition="CLEVR").select("seed", control="test")
    before, after = map(pl.col, paper.AROUND_DEFECT)
    return tests.join(control, on="seed", maintain_order="left").select(
        row="condition",
        first=100 * (before - after),
        last=100 * (pl.col("control") - pl.col("test")),
    )


def _shared_sensors(findings: Findings) -> None:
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
    findings.show("Shared sensors", text, pl.concat(frames, how="align"))


def _concepts(findings: Findings) -> None:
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
        findings.show("Figure 1: concepts", text, None, *figures)


def _dynamics(findings: Findings) -> None:
    window = min(1000, findings.games // 20)  # The paper's, or fewer games in a short run.
    smoothing = f"Means across seeds with 95% intervals, over windows of {window:,} games."
    if clevr := findings.results.get("CLEVR"):
        chart = _marked(clevr.plot(window, every=window), findings, "CLEVR")
        findings.show("Figure 2: CLEVR", smoothing, None, chart)
    if defects := findings.defects:
        chart = _marked(defects.plot(window, every=window), findings, "CLEVR")
        # Over few games, chance alone would bring a run back within the tolerance.
        wide = max(findings.games // 100, window)
        text = (
            f"{smoothing} The table uses windows of {wide:,} games. The dip is the widest gap to "
            "the control of the same seed, and a run has recovered once it stays within "
            f"{100 * TOLERANCE:g} point of that control."
        )
        findings.show("Figure 3: defects", text, _recovery(defects, wide), chart)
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
        findings.show("Figure 4: CLEVR, then WINE", text, None, *charts)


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


class UnjudgedError(Exception):
    """The runs that a claim needs were skipped, or are too few."""


def interval(values: pl.Series) -> Estimate:
    """The mean of one value for each seed, with Student's interval."""
    if values.count() < 2:
        raise UnjudgedError("it needs two seeds or more")
    found = means(values.to_frame("value"), "value")
    # Values that are all equal have no scatter, and Student's interval is then a point.
    return Estimate(*found.select("mean", pl.col("low", "high").fill_null(pl.col("mean"))).row(0))


class Evidence:
    """The results that claims are judged on. A rule returns whether it holds, and what it found.

    `scores` has the tests by `row` and `seed`. `gaps` has, by `row` and `seed`, the points of
    success by which a defect trails its control `first`, just after it, and `last`, at the end.
    """

    def __init__(self, scores: pl.DataFrame, gaps: pl.DataFrame | None) -> None:
        self.scores, self.gaps = scores, gaps

    def values(self, row: str, metric: str = "success") -> pl.Series:
        """A metric of one row of the paper, in the order of the seeds."""
        values = self.scores.filter(row=row).sort("seed")[metric]
        if values.is_empty():
            raise UnjudgedError(f"{row} was skipped")
        if values.null_count():
            raise UnjudgedError(f"the test is too short to measure {metric}")
        return values

    def mean(self, row: str, metric: str = "success") -> float:
        """The mean of a row's metric across seeds."""
        return float(self.values(row, metric).to_numpy().mean())

    def gap(self, row: str, other: str) -> Estimate:
        """By how many points of success `row` leads `other`, paired by seed."""
        return interval(self.values(row) - self.values(other))

    def in_bands(self, row: str) -> Verdict:
        """Whether success, coherence and words all lie in the paper's `BANDS`."""
        found = [self.mean(row, metric) for metric in METRICS]
        inside = all(low <= x <= high for x, (low, high) in zip(found, BANDS[row], strict=True))
        return inside, "{:.2f}%, {:.2f}%, {:.1f} words".format(*found)

    def between(self, row: str, low: float, high: float) -> Verdict:
        """Whether mean success lies from `low` to `high` per cent."""
        return low <= self.mean(row) <= high, f"{self.mean(row):.2f}%"

    def above(self, row: str, other: str) -> Verdict:
        """Whether `row` leads `other` over the whole interval."""
        gap = self.gap(row, other)
        return gap.low > 0, f"{gap:+.2f}"

    def alike(self, row: str, other: str) -> Verdict:
        """Whether the whole interval of the difference lies within `MARGIN`."""
        gap = self.gap(row, other)
        return gap.low >= -MARGIN and gap.high <= MARGIN, f"{gap:+.2f}"

    def recovers(self, row: str) -> Verdict:
        """Whether a defect costs success, of which some but not all is regained."""
        if self.gaps is None:
            raise UnjudgedError(f"{row} was skipped")
        gaps = self.gaps.filter(row=row)
        dip, left = interval(gaps["first"]), interval(gaps["last"])
        regained = interval(gaps["first"] - gaps["last"])
        holds = min(dip.low, regained.low, left.low) > 0
        return holds, f"lost {dip:+.2f}, regained {regained:+.2f}, still behind {left:+.2f}"

    def declines(self, slight: str, heavy: str) -> Verdict:
        """Whether each step of noise lowers success, which stays nearer CLEVR's than chance."""
        steps = self.gap("CLEVR", slight), self.gap(slight, heavy)
        chance = self.mean(heavy, "chance")
        halfway = (self.mean("CLEVR") + chance) / 2
        holds = all(step.low > 0 for step in steps) and self.mean(heavy) > halfway
        found = ", ".join(f"{self.mean(row):.2f}%" for row in ("CLEVR", slight, heavy))
        return holds, f"{found}; chance is {chance:.1f}%"


def judge(found: Reproduction, seen: Evidence) -> None:
    """Give each claim its verdict, what was found, and its rule."""

    def claim(claim: str, rule: str, test: Callable[..., Verdict], *rows: object) -> None:
        try:
            holds, figures = test(*rows)
            found.claim(claim, figures, holds, rule=rule)
        except UnjudgedError as reason:
            found.claim(claim, str(reason), None, rule=rule)

    for row, (success, coherence, words) in BANDS.items():
        rule = "Mean success is {}% or more, coherence {} to {}%, words {} to {}"
        bands = rule.format(success[0], *coherence, *words)
        claim(f"{row} is in the paper's bands", bands, seen.in_bands, row)
    high = "Mean success is 99% or more"
    claim("CLEVR succeeds", high, seen.between, "CLEVR", 99, 100)
    claim("CoGenT B is like A", ALIKE, seen.alike, "CoGenT B", "CoGenT A")
    for row in ("HOM-10", "HET-19", "DEF-10", "DEF-10 (half)"):
        claim(f"{row} ends above HET-10", ABOVE, seen.above, row, "HET-10")
    for row in DEFECTS:
        rule = "Against the control, points lost, regained and still behind are all above 0"
        claim(f"{row} dips and partly recovers", rule, seen.recovers, row)
    for kind in ("", " (literal)"):
        for row in (f"SHIFT-0.1{kind}", f"SHIFT-1{kind}"):
            claim(f"{row} has no effect", ALIKE, seen.alike, row, "CLEVR")
        rule = "Each step of noise lowers success, and it stays nearer to CLEVR's than to chance"
        steps = f"NOISE-0.1{kind}", f"NOISE-1{kind}"
        claim(f"NOISE{kind} brings a graceful decline", rule, seen.declines, *steps)
    rule = "Before learning on WINE, mean success on it is 1% or less"
    claim("Success falls to zero at the switch", rule, seen.between, "WINE-UNSEEN", 0, 1)
    claim("It recovers on WINE", high, seen.between, "CLEVR-WINE", 99, 100)
    claim("CLEVR is not forgotten", ALIKE, seen.alike, "CLEVR-CONT", "CLEVR before WINE")
