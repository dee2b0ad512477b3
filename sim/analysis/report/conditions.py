"""A sweep's conditions and measures, which condition leads on a measure, and how sure that is.

The leader is tested against its rivals by `differences`. It was picked from the same runs, so any
pair of conditions might have been the one tested, and p is adjusted for all pairs.
"""

import math
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from sim.analysis.comparing.comparisons import differences
from sim.analysis.comparing.intervals import ROUNDING, means
from sim.analysis.pages.wording import cell, listing, percent
from sim.analysis.plots.style import caption, colour
from sim.analysis.reading.selection import Selection
from sim.metrics.curves import OBSERVED, RATES, main_measures

NAME, ROW = "#name", "#run"
"""The columns that name each run's condition in words, and give its place in the sweep."""
TIME = "consensus_game"
LEVEL = 0.05
MAX_RIVALS = 50
"""Of more conditions, only this many that come next are tested against the leader."""
MAX_LEVELS = 12
"""A setting with more values than this is cut into ranges."""
TEST = "the share of games that succeed in a final test with learning off"
ANYONE = f"{TEST}, between agents drawn from the whole population"
NEAR = "between agents who meet. It can be high where no language is shared by all"


class Measure(NamedTuple):
    """A column of the table of runs, with its name in a sentence and its definition."""

    column: str
    name: str
    meaning: str
    is_count: bool = False

    @property
    def is_share(self) -> bool:
        """Whether its values are written as percentages."""
        period, _, score = self.column.rpartition(".")
        is_rate = period in ("train", "test", "any_two") and score in RATES
        return is_rate or self.column == "consensus"

    def text(self, value: float) -> str:
        """One value. Only a small mean of counts keeps a decimal."""
        if self.is_count:
            value = round(value, 1 if abs(value) < 10 else 0)
        return percent(value, 1) if self.is_share else cell(value)

    def estimate(self, row: dict[str, Any]) -> str | None:
        """A row of `means` with its interval, or what is known of censored times."""
        if row.get("censored"):
            median = "" if row["median"] is None else f"; median {row['median']:,.0f}"
            never = f"{row['censored']:,} of {row['runs']:,} never got there"
            return f"at least {row['at_least']:,.0f} ({never}{median})"
        if row["mean"] is None:
            return None
        text = self.text(row["mean"])
        if row["low"] != row["high"]:
            text += f" [{self.text(row['low'])}, {self.text(row['high'])}]"
        return f"{text} (undefined in {row['missing']:,})" if row["missing"] else text

    def means(self, runs: pl.DataFrame) -> pl.DataFrame:
        """`means` of each condition, with the estimate as `text`."""
        found = means(runs, self.column, NAME)
        if self.is_count and (runs[self.column] >= 0).all():  # Pooled counts are no longer whole.
            found = found.with_columns(pl.col("low").clip(0))
        texts = [self.estimate(row) for row in found.iter_rows(named=True)]
        return found.with_columns(text=pl.Series(texts, dtype=pl.String))

    def ranked(self, runs: pl.DataFrame) -> pl.DataFrame:
        """Those of the conditions that have the measure, from the highest or the fastest."""
        found = self.means(runs).filter(pl.col("runs") > 0)
        if self.column != TIME:
            return found.sort("mean", descending=True, maintain_order=True)
        # A lower bound is small where runs were short, so those who got there come first.
        none = pl.col("censored") == pl.col("runs")
        return found.sort(none, pl.col("median").is_null(), "at_least", maintain_order=True)


SPEED = Measure(TIME, "games to consensus", "the games played until all agreed for good", True)
NEIGHBOURS = Measure("test.success", "success between neighbours", f"{TEST}, {NEAR}")
TRAINING = Measure(
    "train.success", "success in training", f"the share of a run's last games that succeed, {NEAR}"
)


class Conditions:
    """A sweep's table of runs, with each one's `NAME` and `ROW`. `done` are the finished ones."""

    def __init__(self, selection: Selection, table: pl.DataFrame) -> None:
        self.selection, self.keys = selection, selection.keys
        self.table = with_names(table, self.keys).with_row_index(ROW)
        self.done = self.table.filter(status="finished")
        self.settings, self.measures = varied(self.done, self.keys), _chief_measures(self.done)

    def runs(self, rows: pl.DataFrame) -> Selection:
        """The runs of these rows."""
        return self.selection.take(rows[ROW])

    @cached_property
    def verdicts(self) -> dict[Measure, str]:
        """The `verdict` on each chief measure, the clearest first.

        Neighbours can agree where the population does not, so their success never leads.
        """
        found = {measure: verdict(self.done, measure) for measure in self.measures}
        order = sorted(found, key=lambda one: (one in (NEIGHBOURS, TRAINING), -found[one][0]))
        return {measure: found[measure][1] for measure in order}


def _chief_measures(done: pl.DataFrame) -> list[Measure]:
    """The measures on which conditions are compared, the most telling first."""
    own = "the learner's own measure, at the end of a run"
    found = [Measure(OBSERVED + name, name, own) for name in main_measures(done)]
    if "any_two.success" not in done:
        found += [SPEED, NEIGHBOURS if "test.success" in done else TRAINING]
    elif done["any_two.success"].ne_missing(done["test.success"]).any():
        anyone = Measure("any_two.success", "success between any two agents", ANYONE)
        found += [anyone, SPEED, NEIGHBOURS]
    else:
        found += [Measure("test.success", "test success", TEST), SPEED]
    known = (one for one in found if one.column in done)
    return [one for one in known if one == SPEED or done[one.column].count()]


def varied(table: pl.DataFrame, keys: list[str]) -> list[str]:
    """The keys that have several values."""
    return [key for key in keys if table[key].n_unique() > 1]


def with_names(table: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """Add the name of each run's condition. Conditions that would read alike are numbered."""
    points = table.select(varied(table, keys) or keys).unique(maintain_order=True)
    names = pl.Series(NAME, list(map(caption, points.rows(named=True))), pl.String)
    name = pl.col(NAME)
    numbered = pl.format("{} ({})", name, pl.int_range(1, pl.len() + 1).over(NAME))
    unlike = pl.when(name.is_duplicated()).then(numbered).otherwise(name)
    named = points.with_columns(names).with_columns(unlike.alias(NAME))
    if "any_two.success" in table:  # Older runs leave it out where everyone meets everyone.
        table = table.with_columns(pl.coalesce("any_two.success", "test.success"))
    return table.join(named, on=points.columns, nulls_equal=True, maintain_order="left")


def colours(runs: pl.DataFrame) -> dict[str, str]:
    """The colour of each condition of these runs."""
    return {name: colour(i) for i, name in enumerate(runs[NAME].unique(maintain_order=True))}


def by_setting(runs: pl.DataFrame, key: str, column: str) -> pl.DataFrame:
    """Each seed's mean at each value of a setting, or in each fifth of its many values."""
    value = pl.col(key)
    name = value.cast(pl.String)
    if runs[key].dtype.is_numeric() and runs[key].n_unique() > MAX_LEVELS:
        fifth = (value.rank("dense") - 1) * 5 // value.n_unique()
        ends = (end.over(fifth).round_sig_figs(4) for end in (value.min(), value.max()))
        name = pl.format("{} to {}", *ends)
    named = runs.sort(key, maintain_order=True).with_columns(name.fill_null("none").alias(NAME))
    return named.group_by(NAME, "seed", maintain_order=True).agg(pl.mean(column))


def gaps_from(runs: pl.DataFrame, column: str, control: str) -> pl.DataFrame:
    """`differences` of the other conditions from the one of this name, with the scores as given."""
    frame = runs.select(NAME, "seed", column, *([f"^{TIME}_at_least$"] if column == TIME else []))
    named = Selection(Path(), [], frame.select(NAME, "seed"))
    return differences(named, column, {NAME: control}, frame=frame)


def p_text(p: float) -> str:
    """An upper limit of p, rounded up."""
    return "p < 0.001" if p < 0.001 else f"p ≤ {math.ceil(1000 * p) / 1000:g}"


def verdict(runs: pl.DataFrame, measure: Measure) -> tuple[float, str]:
    """The share of rivals that are clearly behind the leader, and what follows "On a measure,".

    The share is -1 if all runs are alike.
    """
    order, values = measure.ranked(runs), runs[measure.column].drop_nulls().to_numpy()
    if runs[NAME].n_unique() == 1:
        return 0, f"“{runs[NAME][0]}” has {measure.means(runs)['text'][0] or 'no value'}."
    if not len(values):
        return -1, "no run got there, so this cannot tell the conditions apart."
    told = {name: f"“{name}” with {text}" for name, text in order[NAME, "text"].iter_rows()}
    first, *rivals = order[NAME].head(MAX_RIVALS + 1)
    if not rivals:
        return 0, f"there is nothing to compare: the only value is that of {told[first]}."
    if len(values) == runs.height and values.max() - values.min() <= ROUNDING * abs(values.max()):
        return -1, f"every run has {measure.text(float(values[0]))}, so none leads."
    top = "fastest" if measure.column == TIME else "best" if measure.is_share else "highest"
    if order["runs"].max() == 1:
        return 0, (
            f"with one run each, this sweep cannot tell a lead from chance. The {top} run is "
            f"{told[first]}, and the last is {told[order[NAME][-1]]}."
        )
    beaten = _beaten(runs, measure, order)
    close = [told[name] for name in rivals if name not in beaten]
    untested = order.height - 1 - len(rivals)
    rest = f" The other {untested:,} lie further behind, and are not tested." if untested else ""
    behind = beaten and listing([told[name] for name in rivals if name in beaten], 3)
    ahead = f"is clearly ahead ({p_text(max(beaten.values(), default=1))}) of {behind}."
    if not close:
        return 1, f"the {top} is {told[first]}. It {ahead}{rest}"
    doubt = (
        f"this sweep cannot tell which is {top}. "
        f"It does not set {told[first]} apart from {listing(close, 3)}.{rest}"
    )
    return len(beaten) / len(rivals), f"“{first}” {ahead} But {doubt}" if beaten else doubt


def _beaten(runs: pl.DataFrame, measure: Measure, order: pl.DataFrame) -> dict[str, float]:
    """The rivals that are clearly behind the leader, each with its p."""
    tested = order.head(MAX_RIVALS + 1)
    among = runs.filter(pl.col(NAME).is_in(tested[NAME].implode()))
    gaps = gaps_from(among, measure.column, order[NAME][0])
    pairs_per_test = math.comb(order.height, 2) / max(gaps["p"].count(), 1)
    # The tests are two-sided, and the seeds that two conditions share may tell another story.
    behind = pl.col("mean") < 0
    if measure.column == TIME:
        later = tested.filter(pl.col("at_least") > pl.col("at_least").first())[NAME]
        behind = pl.coalesce(pl.col("mean") > 0, pl.col(NAME).is_in(later.implode()))
    p = pl.col("p_adjusted") * pairs_per_test
    return dict(gaps.filter(behind, p < LEVEL).select(NAME, p).iter_rows())
