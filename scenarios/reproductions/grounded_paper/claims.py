"""The paper's claims, each as a rule over our runs.

Comparisons are paired by seed, and use the 95% Student's t interval of the mean difference.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import polars as pl

from scenarios.reproductions.grounded_paper.rows import DEFECTS, METRICS
from sim.analysis import means

MARGIN = 0.3
"""A difference in success of fewer points than this counts as none."""
BANDS = {
    "WINE": ((99.59, 100), (86.7, 90.6), (49.7, 55.6)),
    "CREDIT": ((99.54, 100), (85.2, 90.2), (48.9, 53.9)),
}
"""The paper's mean ± 2 sd of success, coherence and words. Success may be higher."""

Verdict = tuple[bool, str]


class UnjudgedError(Exception):
    """The runs that a claim needs were skipped, or are too few."""


class Interval(NamedTuple):
    """A mean across seeds, with its 95% interval."""

    mean: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.mean:+.2f} [{self.low:+.2f}, {self.high:+.2f}]"


def interval(values: pl.Series) -> Interval:
    """The mean of one value for each seed, with Student's interval."""
    if values.count() < 2:
        raise UnjudgedError("it needs two seeds or more")
    found = means(values.to_frame("value"), "value")
    # Values that are all equal have no scatter, and Student's interval is then a point.
    return Interval(*found.select("mean", pl.col("low", "high").fill_null(pl.col("mean"))).row(0))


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
        values = self.values(row, metric)
        return float(values.sum()) / len(values)

    def gap(self, row: str, other: str) -> Interval:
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
        return gap.low > 0, str(gap)

    def alike(self, row: str, other: str) -> Verdict:
        """Whether the whole interval of the difference lies within `MARGIN`."""
        gap = self.gap(row, other)
        return gap.low >= -MARGIN and gap.high <= MARGIN, str(gap)

    def recovers(self, row: str) -> Verdict:
        """Whether a defect costs success, of which some but not all is regained."""
        if self.gaps is None:
            raise UnjudgedError(f"{row} was skipped")
        gaps = self.gaps.filter(row=row)
        dip, left = interval(gaps["first"]), interval(gaps["last"])
        regained = interval(gaps["first"] - gaps["last"])
        holds = min(dip.low, regained.low, left.low) > 0
        return holds, f"lost {dip}, regained {regained}, still behind {left}"

    def declines(self, slight: str, heavy: str) -> Verdict:
        """Whether each step of noise lowers success, which stays nearer CLEVR's than chance."""
        steps = self.gap("CLEVR", slight), self.gap(slight, heavy)
        chance = self.mean(heavy, "chance")
        halfway = (self.mean("CLEVR") + chance) / 2
        holds = all(step.low > 0 for step in steps) and self.mean(heavy) > halfway
        found = ", ".join(f"{self.mean(row):.2f}%" for row in ("CLEVR", slight, heavy))
        return holds, f"{found}; chance is {chance:.1f}%"


Claim = tuple[str, str, Callable[[], Verdict]]
ABOVE = "The difference in success is above 0"
ALIKE = f"The difference in success is within ±{MARGIN}"


def _claims(seen: Evidence) -> Iterator[Claim]:
    for row, (success, coherence, words) in BANDS.items():
        rule = "Mean success is {}% or more, coherence {} to {}%, words {} to {}"
        bands = rule.format(success[0], *coherence, *words)
        yield f"{row} is in the paper's bands", bands, partial(seen.in_bands, row)
    high = "Mean success is 99% or more"
    yield "CLEVR succeeds", high, partial(seen.between, "CLEVR", 99, 100)
    yield "CoGenT B is like A", ALIKE, partial(seen.alike, "CoGenT B", "CoGenT A")
    for row in ("HOM-10", "HET-19", "DEF-10", "DEF-10 (half)"):
        yield f"{row} ends above HET-10", ABOVE, partial(seen.above, row, "HET-10")
    for row in DEFECTS:
        rule = "Against the control, points lost, regained and still behind are all above 0"
        yield f"{row} dips and partly recovers", rule, partial(seen.recovers, row)
    for kind in ("", " (literal)"):
        for row in (f"SHIFT-0.1{kind}", f"SHIFT-1{kind}"):
            yield f"{row} has no effect", ALIKE, partial(seen.alike, row, "CLEVR")
        rule = "Each step of noise lowers success, and it stays nearer to CLEVR's than to chance"
        declines = partial(seen.declines, f"NOISE-0.1{kind}", f"NOISE-1{kind}")
        yield f"NOISE{kind} brings a graceful decline", rule, declines
    rule = "Before learning on WINE, mean success on it is 1% or less"
    yield "Success falls to zero at the switch", rule, partial(seen.between, "WINE-UNSEEN", 0, 1)
    yield "It recovers on WINE", high, partial(seen.between, "CLEVR-WINE", 99, 100)
    yield "CLEVR is not forgotten", ALIKE, partial(seen.alike, "CLEVR-CONT", "CLEVR before WINE")


def judge(evidence: Evidence) -> pl.DataFrame:
    """One row for each claim: its verdict, what was found, and the rule."""
    rows = []
    for claim, rule, test in _claims(evidence):
        try:
            holds, found = test()
            verdict = "holds" if holds else "does not hold"
        except UnjudgedError as reason:
            verdict, found = "not judged", str(reason)
        rows.append({"claim": claim, "verdict": verdict, "found": found, "rule": rule})
    return pl.DataFrame(rows)
