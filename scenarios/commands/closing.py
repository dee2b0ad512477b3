"""The tables that a run and a sweep end with."""

from __future__ import annotations

import re
from itertools import islice
from typing import TYPE_CHECKING, Any

import sim
from scenarios.commands.terminal import say, show_table

if TYPE_CHECKING:
    import polars as pl

ENDINGS = {
    "stop": "ended by the stopping rule",
    "settled": "ended once the language had settled",
    "no-encounters": "ended because nobody could meet",
}
MAX_ROWS = 40
MAX_NAMED = 3
AT_THE_END = "The run ended "
"""How the notices begin that come late: of events that never fired, and of a society in parts."""
UNNAMED = "base"
TESTS = ("test", "any two")
FORMS = {"success": ".2%", "coherence": ".2%", "inventory": ".1f", "lost": ".2%", "chance": ".2%"}
SCALES = {
    "train.success": 100,
    "test.success": 100,
    "any_two.success": 100,
    "test.coherence": 100,
    "test.inventory": 1,
    "consensus_game": 1,
}


def show_run(results: sim.Results) -> None:
    summary = results.summary
    ending = f", {ENDINGS[summary['ended']]}" if summary["ended"] in ENDINGS else ""
    test = "test on seen rows" if summary.get("tested_on_seen_rows") else "held-out test"
    parts = {"end of training": summary["train"], test: summary["test"]}
    if (any_two := summary.get("any_two")) and any_two != summary["test"]:
        parts[f"{test}, between neighbours"] = parts.pop(test)
        parts[f"{test}, between any two agents"] = any_two
    parts |= _evaluations(results)
    rows = [[name, *_scores(part)] for name, part in parts.items() if part]
    games = "1 game" if summary["games"] == 1 else f"{summary['games']:,} games"
    title = f"{games} among {summary['agents']:,} agents{ending}"
    if observed := summary.get("observed"):
        names = summary["main_measures"].split(", ") if "main_measures" in summary else [*observed]
        values = [None if observed[name] is None else f"{observed[name]:,.6g}" for name in names]
        show_table(["measure", "at the end"], [*map(list, zip(names, values, strict=True))], title)
        title = "Games"
    show_table(["", "success", "coherence", "words", "lost", "chance"], rows, title)
    if summary.get("consensus_game") is not None:
        say(f"Consensus at game {summary['consensus_game']:,}")
    divergence = (summary.get("divergence") or {}).items()
    if known := {key: value for key, value in divergence if isinstance(value, float)}:
        show_table(list(known), [list(known.values())], "Divergence between languages")
    for notice in summary.get("notices", ()):
        if notice.startswith(AT_THE_END):
            say(notice)
    folder = results.folder
    say(f"\nReport:  {folder / 'report.html'}\nPicture: {folder / 'dynamics.png'}")


def _scores(part: dict[str, Any]) -> list[str | None]:
    return [None if part.get(key) is None else f"{part[key]:{form}}" for key, form in FORMS.items()]


def _evaluations(results: sim.Results) -> dict[str, dict[str, Any]]:
    """The last evaluation of each name that the scenario's events gave."""
    if not (results.folder / "evaluations.parquet").exists():
        return {}
    named = {row["name"]: row for row in results.evaluations().iter_rows(named=True)}
    last = list(named.items())[-MAX_ROWS:]
    return {f"{name}, game {row['game']:,}": row for name, row in last if name not in TESTS}


def show_sweep(results: sim.Results) -> None:
    try:
        table = results.table(equal_times=True)
    except sim.InputError:  # A light sweep may have kept too little to compare the train scores.
        table = results.table().drop("^train[.].*$")
    table = table.filter(status="finished")
    texts = table["main_measures"].drop_nulls().unique().sort() if "main_measures" in table else ()
    main = {f"observed.{name}": 1 for text in texts for name in text.split(", ")}
    scales = {
        name: by
        for name, by in (main | SCALES).items()
        if name in table and (table[name].count() or f"{name}_at_least" in table)
    }
    if "any_two.success" in scales and table["any_two.success"].equals(table["test.success"]):
        del scales["any_two.success"]
    keys = results.keys
    if len(keys) > 1 and (table["condition"] == UNNAMED).all():
        keys = keys[1:]
    sizes = ["agents"] * (table["agents"].n_unique() > 1 and "topology.agents" not in keys)
    conditions = table.group_by(keys, maintain_order=True)
    rows = [
        [
            *values,
            *(f"{runs[name].to_numpy().mean():,.7g}" for name in sizes),
            len(runs),
            *(_mean_and_sd(runs, name, by) for name, by in scales.items()),
        ]
        for values, runs in islice(conditions, MAX_ROWS)
    ]
    names = [
        re.sub("[._]", " ", name.removeprefix("observed.")) + (" %" if by == 100 else "")
        for name, by in scales.items()
    ]
    show_table([*keys, *sizes, "runs", *names], rows, "Mean ± sd across seeds")
    if (count := table.select(keys).n_unique()) > MAX_ROWS:
        say(f"... and {count - MAX_ROWS:,} more conditions in the report")
    _show_late_notices(results.where(status="finished").notices(), keys, table.height)
    say(f"\nReport: {results.folder / 'report.html'}")


def _show_late_notices(notices: pl.DataFrame, keys: list[str], total: int) -> None:
    """Such runs are in the table under a treatment they never had, or with flattering scores."""
    late = notices.filter(notices["notice"].str.starts_with(AT_THE_END))
    late = late.with_columns(late["notice"].str.replace(r" \(components: .*\)", ""))
    noted = late.partition_by("notice", maintain_order=True)
    for runs in noted[:MAX_ROWS]:
        named = runs.select(keys).unique(maintain_order=True)
        where = f"{named.height:,} conditions"
        if named.height <= MAX_NAMED:
            where = "; ".join(", ".join(map(str, values)) for values in named.rows())
        say(f"In {runs.height:,} of {total:,} runs ({where}): {runs['notice'][0]}")
    if len(noted) > MAX_ROWS:
        say(f"... and {len(noted) - MAX_ROWS:,} more such notices in the report")


def _mean_and_sd(runs: pl.DataFrame, name: str, scale: int) -> str | None:
    """A time that some runs never reached has only a lower bound, and perhaps a median."""
    from sim.analysis import means

    if f"{name}_at_least" in runs and runs[f"{name}_at_least"].count():
        row = means(runs, name).row(0, named=True)
        median = "" if row["median"] is None else f", median {row['median']:,.0f}"
        return f"> {row['at_least']:,.0f} ({row['censored']} never got there{median})"
    values = runs[name] * scale
    if not values.count():
        return None
    digits = ",.4g" if name.startswith("observed.") else ",.2f"  # Its scale is unknown.
    spread = f" ± {values.std():{digits}}" if values.count() > 1 else ""
    partial = f" (of {values.count()})" if values.null_count() else ""
    return f"{values.mean():{digits}}{spread}{partial}"  # type: ignore[str-bytes-safe]
