"""Tables 2 to 7 and Figures 1 to 4 of Botoko Ekila et al. (2024), with each claim judged.

Comparisons are paired by seed, and use the 95% Student's t interval of the mean difference.
"""

from collections.abc import Callable, Mapping
from pathlib import Path

import polars as pl
from scipy import stats

from scenarios.reproductions import Estimate, Options, Reproduction
from scenarios.reproductions import grounded_runs as paper
from scenarios.reproductions.grounded_runs import CONTINUAL, DEFECTS, METRICS, ROWS, Findings
from sim.analysis import Results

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
    judge(findings, Evidence(findings.scores))
    for title in paper.TABLES:
        _beside_the_paper(findings, title)
    _shared_sensors(findings)
    _concepts(findings)
    _dynamics(findings)
    origins = findings.origins("CLEVR", "CoGenT")
    seeds = max(map(len, findings.scores.values()), default=0)
    method = (
        "The experiments of Botoko Ekila, Nevens, Verheyen, Beuls and Van Eecke (2024), with 10 "
        f"agents, {findings.games:,} games and {seeds} seeds. Tables give the mean ± 2 sd on "
        f"held-out scenes, ours and then the paper's. {origins}"
    ).rstrip()
    if findings.games != paper.GAMES:
        method += f" The paper plays {paper.GAMES:,} games, so these verdicts are no test of it."
    for condition in ("WINE", "CREDIT"):
        if results := findings.results.get(condition):
            file = Path(results.runs()[0].scenario["world"]["path"])
            method += f" {condition} is read from {file.name}."
    judging = (
        "Differences are in points of success, paired by seed, with the 95% interval of their "
        "mean in brackets. A rule about a difference must hold for its whole interval. What a "
        f"defect loses is measured by a test just before it and one just after it. {origins}"
    )
    return findings.publish("Grounded conventions, reproduced", method, judging)


def _beside_the_paper(findings: Findings, title: str) -> None:
    text, rows = paper.TABLES[title]
    lines, reasons = [], dict[str, list[str]]()
    for name in rows:
        runs = findings.scores.get(name)
        if runs is None:
            reasons.setdefault(findings.skipped[ROWS[name][0]], []).append(name)
        line = {"row": name, "games": "skipped" if runs is None else f"{runs['game'][0]:,}"}
        published = paper.PUBLISHED.get(name.partition(" (")[0], ("", "", ""))
        for metric, heading, theirs in zip(METRICS, HEADINGS, published, strict=True):
            line |= {heading: _spread(runs, metric), f"paper's {heading}": theirs}
        lines.append(line)
    notes = [f"Skipped {', '.join(names)}: {reason}" for reason, names in reasons.items()]
    text = f"{text} {findings.origins(*(ROWS[name][0] for name in rows))}"
    findings.show(title, "\n\n".join([text.rstrip(), *notes]), pl.DataFrame(lines))


def _spread(runs: pl.DataFrame | None, metric: str) -> str:
    if runs is None or runs[metric].has_nulls():
        return ""
    mean, sd = runs.select(mean=pl.mean(metric), sd=pl.std(metric)).row(0)
    return f"{mean:.2f}" if sd is None else f"{mean:.2f} ± {2 * sd:.2f}"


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
    text += f" {findings.origins('DEF-10')}"
    findings.show("Shared sensors", text, pl.concat(frames, how="align"))


def _concepts(findings: Findings) -> None:
    text, figures = "The words that the first agent used most in the test of the first seed.", []
    for condition in ("CLEVR", "WINE", "CREDIT"):
        if results := findings.results.get(condition):
            run = results.runs()[0]
            agent = run.agents()["label"][0]
            spoken = run.evaluation_games().filter(speaker=agent).drop_nulls("form")
            counts = spoken["form"].value_counts().sort("count", "form", descending=True)
            if forms := counts["form"].head(3).to_list():
                figures.append(findings.marked(run.plot_concepts(forms, agent=agent), condition))
            if forms and run.scenario["world"].get("images"):
                objects = run.plot_cutouts(agent=agent, evaluation="test")
                figures.append(findings.marked(objects, condition))
    if figures:
        findings.show("Figure 1: concepts", text, None, *figures)


def _dynamics(findings: Findings) -> None:
    window = min(1000, findings.games // 20)  # The paper's, or fewer games in a short run.
    smoothing = f"Means across seeds with 95% intervals, over windows of {window:,} games."
    if clevr := findings.results.get("CLEVR"):
        chart = findings.marked(clevr.plot(window, every=window), "CLEVR")
        findings.show("Figure 2: CLEVR", smoothing, None, chart)
    if defects := findings.defects:
        chart = findings.marked(defects.plot(window, every=window), "CLEVR")
        # Over few games, chance alone would bring a run back within the tolerance.
        wide = max(findings.games // 100, window)
        text = (
            f"{smoothing} The table uses windows of {wide:,} games. The dip is the widest gap to "
            "the control of the same seed, and a run has recovered once it stays within "
            f"{100 * TOLERANCE:g} point of that control."
        )
        findings.show("Figure 3: defects", text, _recovery(defects, wide), chart)
    if continual := findings.results.get(CONTINUAL):
        brief = max(window // 10, 1)
        text = (
            f"{smoothing} The fall is shorter than that window, so the second chart shows the "
            f"switch over windows of {brief:,} games."
        )
        charts = [findings.marked(continual.plot(n, every=n), CONTINUAL) for n in (window, brief)]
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
    if len(values) < 2:
        raise UnjudgedError("it needs two seeds or more")
    mean, margin = values.to_numpy().mean(), stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    return Estimate(mean, mean - margin, mean + margin)


class Evidence:
    """The scores that claims are judged on. A rule returns whether it holds, and what it found."""

    def __init__(self, scores: Mapping[str, pl.DataFrame]) -> None:
        self.scores = scores

    def values(self, row: str, metric: str = "success") -> pl.Series:
        """A metric of one row of the paper, in the order of the seeds."""
        if row not in self.scores:
            raise UnjudgedError(f"{row} was skipped")
        if self.scores[row][metric].has_nulls():
            raise UnjudgedError(f"the test is too short to measure {metric}")
        return self.scores[row][metric]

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
        ended, control = self.values(row), self.values("CLEVR")
        before, after = (self.values(f"{row} {when}") for when in paper.AROUND_DEFECT)
        lost, behind = before - after, control - ended
        dip, regained, left = interval(lost), interval(lost - behind), interval(behind)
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
