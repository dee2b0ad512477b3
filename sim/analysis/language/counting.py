"""Tables of `uses`: counted through a log of any length, and with rows for what was never said."""

import logging
from collections.abc import Callable, Iterable

import polars as pl

logger = logging.getLogger("koinesim")
MAX_ROWS = 5_000_000
USES, ONE = pl.col("uses"), pl.lit(1, pl.Int64)


def folded(
    parts: Iterable[pl.DataFrame], merge: Callable[[pl.DataFrame], pl.DataFrame]
) -> pl.DataFrame:
    """`merge` of all the parts in order, in memory that follows the size of the result."""
    held: list[pl.DataFrame] = []
    for part in parts:
        held.append(merge(part))
        if sum(later.height for later in held[1:]) > held[0].height:
            held = [merge(pl.concat(held))]
    return merge(pl.concat(held))


def tally(chunks: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Count equal rows over all chunks as `uses`."""
    return folded((chunk.with_columns(uses=ONE) for chunk in chunks), summed)


def summed(counts: pl.DataFrame, *keys: str) -> pl.DataFrame:
    """Add up the `uses` of rows that agree on these columns, or by default on all the others."""
    return counts.group_by(keys or pl.exclude("uses")).agg(USES.sum())


def share(*within: str) -> pl.Expr:
    """Each row's part of the `uses` of the rows that agree with it on these columns."""
    return USES / USES.sum().over(within)


def with_zeros(
    counts: pl.DataFrame, within: list[str], over: list[str], also: pl.DataFrame | None = None
) -> pl.DataFrame:
    """Give each group of the columns `within` a row for each value of the columns `over`.

    The values are those of any group, and those in `also`. New rows have 0 `uses` and `share`,
    so that a mean across runs counts those zeros.
    """
    groups = counts.select(within).unique(maintain_order=True).with_row_index("#group")
    values = counts if also is None else pl.concat([counts, also], how="diagonal")
    values = summed(values, *over).sort(-USES, *over).select(over)
    if values.height > (most := MAX_ROWS // max(groups.height, 1)):
        logger.warning(
            "Only the %d commonest of %d values of %s get rows for 0 uses, since all would take "
            "too many rows. A mean of the others would leave out their zeros.",
            most,
            values.height,
            " and ".join(over),
        )
    every = groups.join(values.head(most), how="cross")
    absent = every.join(counts, on=[*within, *over], how="anti", nulls_equal=True)
    absent = absent.with_columns(uses=pl.lit(0, pl.Int64), share=0.0)
    whole = pl.concat([counts.join(groups, on=within, nulls_equal=True), absent], how="diagonal")
    return whole.sort("#group", *over, nulls_last=True).drop("#group")


def with_word_numbers(counts: pl.DataFrame, run: list[str]) -> pl.DataFrame:
    """Give new rows the `word` of their `form`: the run's own, or else that of all the others."""
    word = pl.col("word")
    common = pl.when(word.min() == word.max()).then(word.max()).over("form")
    return counts.with_columns(pl.coalesce(word.max().over(*run, "form"), common))
