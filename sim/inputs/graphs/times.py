"""Times as people write them: numbers, dates in any order, and times of day."""

import re
from contextlib import suppress
from datetime import datetime
from typing import Literal

import polars as pl

from sim.inputs.tables.records import CLOCK, DATE, MONTH, Records

Dates = Literal["day-first", "month-first", "year-first", "none"]

STAMP = rf"(?i)^(?P<date>{DATE})?(?:(?:^|[T\s,_]+){CLOCK})?$"
COMPACT = r"^((?:19|20)\d\d)(0[1-9]|1[0-2])([0-2]\d|3[01])"
COMPACT_CLOCK = r"[T_ ]?([01]\d|2[0-3]):?([0-5]\d)(?::?([0-5]\d))?Z?$"
GROUPED = r"^(0|[1-9]\d{0,2}(\.\d{3})?)$"
UNIX = (1e8, 4.2e9)
"""Seconds since 1970 that fall between 1973 and 2103."""
SAMPLE = 1000


def _all_match(cells: pl.Series, pattern: str) -> bool:
    """Whether nine in ten cells match, so that one slip does not hide what a column holds."""
    sample = cells.gather_every(len(cells) // SAMPLE + 1).drop_nulls()
    return len(sample) > 0 and sample.str.contains(pattern).sum() >= 0.9 * len(sample)


def holds_dates(cells: pl.Series) -> bool:
    """Whether a column holds dates or times of day, with their punctuation."""
    return _all_match(cells, STAMP)


def holds_timestamps(cells: pl.Series) -> bool:
    """Whether a column holds dates, or numbers that look like Unix times or like `20200913`."""
    if holds_dates(cells) or _all_match(cells, f"{COMPACT}(?:$|{COMPACT_CLOCK})"):
        return True
    values = cells.head(SAMPLE).cast(pl.Float64, strict=False).drop_nulls()
    low, high = UNIX
    units = (1, 1e3, 1e6, 1e9)
    return len(values) > 0 and any(values.is_between(low * u, high * u).all() for u in units)


def splits_a_time(first: pl.Series, second: pl.Series) -> bool:
    """Whether one column holds a date and the next the time of day, or that and `PM`."""
    if _all_match(second, rf"(?i)^{CLOCK}$"):
        return _all_match(first, rf"(?i)^{DATE}$|{COMPACT}$")
    return _all_match(second, r"(?i)^[ap]m$") and holds_dates(first)


def read_times(records: Records, column: str, dates: Dates | None) -> pl.Series:
    """Return a column as times, with dates as seconds since 1970."""
    text = records.required(column)
    if dates != "none" and text.str.contains(f"{COMPACT}(?:$|{COMPACT_CLOCK})").all():
        fix = 'If they are plain numbers, set topology.dates = "none".'
        records.source.note(f"times such as {text[0]} are read as dates. {fix}")
        text = text.str.replace(COMPACT + COMPACT_CLOCK, "${1}-${2}-${3} ${4}:${5}:${6}")
        text = text.str.replace(f"{COMPACT}$", "${1}-${2}-${3}").str.strip_suffix(":")
    if dates != "none" and text.head(SAMPLE).str.contains(STAMP).any():
        times = _seconds(records, text, dates)
    else:
        times = records.numbers(column, "If the times are in another column, set topology.time.")
        if not records.source.layout.decimal and text.str.contains(GROUPED).all():
            doubt = 'could be decimal or group thousands. Set topology.decimal to "." or ",".'
            records.refuse(text.str.contains(".", literal=True), f"has a point that {doubt}", text)
    fix = "Give all times as numbers, or all as dates of one form, such as 2024-01-31 09:00:00."
    records.refuse(times.is_null(), f"is no time. {fix}", text)
    return times


def _seconds(records: Records, text: pl.Series, dates: Dates | None) -> pl.Series:
    """Null where a cell is no time, or lacks the date or the zone that others have."""
    parts = text.str.extract_groups(STAMP).struct.unnest()
    hour, minute, zone_hour, zone_minute = (
        pl.col(name).cast(pl.Int64).fill_null(0)
        for name in ("hour", "minute", "zone_hour", "zone_minute")
    )
    half = pl.col("half").str.to_lowercase()
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "p"))
    west = pl.col("zone_hour").str.starts_with("-").fill_null(False)
    minutes = 60 * (hour - zone_hour) + minute - zone_minute * (1 - 2 * west)
    second = pl.col("second").str.replace(",", ".").cast(pl.Float64).fill_null(0)
    clock = 60_000 * minutes + (second * 1e6).round().cast(pl.Int64) // 1000
    zoned = pl.col("zone").fill_null("") != ""
    if parts["date"].count():
        days = _days(records, parts["date"], dates)
        clock += 86_400_000 * pl.col("date").replace_strict(days, default=None).cast(pl.Int64)
    else:
        clock = pl.when(pl.col("hour").is_not_null()).then(clock)
    times = parts.select(pl.when(zoned | ~zoned.any()).then(clock)).to_series() / 1000
    if not parts["date"].count():
        doubt = "could be earlier than the line above or on the next day"
        fix = "Give the times with their dates, or sort them."
        records.refuse(times.diff() < 0, f"{doubt}. {fix}", text)
    return times


def _days(records: Records, cells: pl.Series, dates: Dates | None) -> dict[str, int]:
    """Return the days since 1970 of each date, in the one order that reads the most of them."""
    distinct = cells.drop_nulls().unique(maintain_order=True).to_list()
    orders = [dates] if dates else ["day-first", "month-first", "year-first"]
    readings = [
        {date: day for date in distinct if (day := _day(date, order, bool(dates))) is not None}
        for order in orders
    ]
    best = max(readings, key=len)
    for other in readings:
        if len(other) == len(distinct) and other != best:
            date = next(date for date in distinct if other[date] != best[date])
            fix = 'Set topology.dates to "day-first", "month-first" or "year-first".'
            records.refuse(cells == date, f"no date shows which part of {date!r} is the day. {fix}")
    return best or {"": 0}


def _day(date: str, order: str, chosen: bool) -> int | None:
    fields = re.findall(rf"\d+|{MONTH}", date.lower())
    if len(fields[0]) == 4:
        order = "year-first"
    elif any(field.isalpha() for field in fields):
        order = "month-first" if fields[0].isalpha() else "day-first"
    elif order == "year-first" and not chosen and "-" not in date:
        return None  # a short year stands first only before dashes
    year = "%Y" if any(len(field) == 4 and field.isdecimal() for field in fields) else "%y"
    month = "%b" if any(field.isalpha() for field in fields) else "%m"
    form = {"day-first": "%d {1} {0}", "month-first": "{1} %d {0}", "year-first": "{0} {1} %d"}
    with suppress(ValueError):
        written = " ".join(field[:3] if field.isalpha() else field for field in fields)
        moment = datetime.strptime(written, form[order].format(year, month))
        return (moment - datetime(1970, 1, 1)).days
    return None
