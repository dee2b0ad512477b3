"""A sweep's conditions and measures, as its page names them."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from sim.analysis.plots.style import caption
from sim.analysis.report.played import listing
from sim.metrics.curves import OBSERVED, RATES, main_measures

NAME = "#name"
"""The column that names each run's condition in words."""
TIME = "consensus_game"
PERIODS = ("train", "test", "any_two")
TEST = "the share of games that succeed in a final test with learning off"
NEAR = "between agents who meet. It can be high where no language is shared by all"
SCORES = {
    "success": "the share of games that succeed, between agents who meet",
    "coherence": "the share of games in which the listener would have said the speaker's word",
    "inventory": "the number of distinct words in an agent's last turns as speaker",
    "lost": "the share of games that did not get to their end",
}


@dataclass(frozen=True)
class Measure:
    """A column of the table of runs, with its name in a sentence and its definition."""

    column: str
    name: str
    meaning: str

    @property
    def is_share(self) -> bool:
        """Whether its values are written as percentages."""
        period, _, score = self.column.rpartition(".")
        return self.column == "consensus" or (period in PERIODS and score in RATES)

    def text(self, value: float) -> str:
        """One value. A share just short of all or none is not rounded to it."""
        if self.is_share:
            return f"{value:.3%}" if 0 < min(value, 1 - value) < 0.0005 else f"{value:.1%}"
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"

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


def any_two_differs(table: pl.DataFrame) -> bool:
    """Whether any run's success between any two agents is more than its test over again."""
    return "any_two.success" in table and any(
        table["any_two.success"].ne_missing(table["test.success"])
    )


def chief_measures(table: pl.DataFrame) -> list[Measure]:
    """The measures on which conditions are compared, the most telling first.

    Neighbours can agree where the population does not, so their success never leads.
    """
    found = [
        Measure(OBSERVED + name, name, "the learner's own measure, at the end of a run")
        for name in main_measures(table)
    ]
    if any_two_differs(table):
        anyone = f"{TEST}, between agents drawn from the whole population"
        found.append(Measure("any_two.success", "success between any two agents", anyone))
    elif "any_two.success" in table:
        found.append(Measure("test.success", "test success", TEST))
    found.append(Measure(TIME, "games to consensus", "the games played until all agreed for good"))
    if any_two_differs(table) or "any_two.success" not in table:
        found.append(Measure("test.success", "success between neighbours", f"{TEST}, {NEAR}"))
    if "test.success" not in table:
        last = f"the share of a run's last games that succeed, {NEAR}"
        found.append(Measure("train.success", "success in training", last))
    return [
        one
        for one in found
        if one.column in table and (one.column == TIME or table[one.column].count())
    ]


def varied(table: pl.DataFrame, keys: list[str]) -> list[str]:
    """The keys that have several values."""
    return [key for key in keys if table[key].n_unique() > 1]


def with_names(table: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """Add the name of each run's condition. Conditions that would read alike are numbered."""
    points = table.select(varied(table, keys) or keys).unique(maintain_order=True)
    names = pl.Series(NAME, list(map(caption, points.rows(named=True))), pl.String)
    name = pl.col(NAME)
    numbered = pl.format("{} ({})", name, pl.int_range(1, pl.len() + 1).over(NAME))
    named = points.with_columns(names).with_columns(
        pl.when(name.is_duplicated()).then(numbered).otherwise(name).alias(NAME)
    )
    if "any_two.success" in table:  # Older runs leave it out where everyone meets everyone.
        table = table.with_columns(pl.coalesce("any_two.success", "test.success"))
    return table.join(named, on=points.columns, nulls_equal=True, maintain_order="left")


def what_was_varied(table: pl.DataFrame, keys: list[str]) -> str:
    """A sentence on the settings that differ, their values, and the seeds."""
    parts = []
    for key in varied(table, keys):
        values = table[key].unique(maintain_order=True)
        if values.dtype.is_numeric() and values.count() > 8:
            low, high = (f"{end:.4g}" for end in values.drop_nulls().sort()[[0, -1]])
            parts.append(f"{key} ({len(values):,} values from {low} to {high})")
        else:
            texts = ["none" if one is None else caption({"": one}).strip() for one in values]
            parts.append(f"{'the condition' if key == 'condition' else key} ({listing(texts, 8)})")
    seeds = table["seed"].n_unique()
    over = f"{seeds:,} seeds" if seeds > 1 else "one seed"
    if not parts:
        return f"This sweep has one condition, “{table[NAME][0]}”, and {over}."
    count = table[NAME].n_unique()
    return f"This sweep varies {listing(parts, 20)}: {count:,} conditions and {over}."
