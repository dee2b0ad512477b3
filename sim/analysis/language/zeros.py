"""Adding rows of 0 for what was never said, so that a mean across runs counts those zeros."""

import logging

import polars as pl

logger = logging.getLogger("koinesim")
MAX_ROWS = 5_000_000


def with_zeros(
    counts: pl.DataFrame, within: list[str], over: list[str], also: pl.DataFrame | None = None
) -> pl.DataFrame:
    """Give each group of the columns `within` a row for each value of the columns `over`.

    The values are those of any group, and those in `also`. New rows have 0 `uses` and `share`.
    """
    groups = counts.select(within).unique(maintain_order=True).with_row_index("#group")
    values = pl.concat(
        [counts.select(*over, "uses"), *([] if also is None else [also])], how="diagonal"
    )
    values = values.group_by(over).agg(pl.sum("uses")).sort(-pl.col("uses"), *over).select(over)
    if values.height > (most := MAX_ROWS // max(groups.height, 1)):
        logger.warning(
            "Only the %d commonest of %d values of %s get rows for 0 uses, since all would take "
            "too many rows. A mean of the others would leave out their zeros.",
            most,
            values.height,
            " and ".join(over),
        )
    absent = groups.join(values.head(most), how="cross").join(
        counts, on=[*within, *over], how="anti", nulls_equal=True
    )
    present = counts.join(groups, on=within, nulls_equal=True)
    whole = pl.concat(
        [present, absent.with_columns(uses=pl.lit(0, pl.Int64), share=0.0)], how="diagonal"
    )
    return whole.sort("#group", *over, nulls_last=True).drop("#group")


def with_word_numbers(counts: pl.DataFrame, run: list[str]) -> pl.DataFrame:
    """Give new rows the `word` of their `form`: the run's own, or else that of all the others."""
    word = pl.col("word")
    common = pl.when(word.min() == word.max()).then(word.max()).over("form")
    return counts.with_columns(pl.coalesce(word.max().over(*run, "form"), common))
