"""Reading a table of games that people or programs played elsewhere."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import polars as pl

from sim.errors import InputError, for_caller, suggest
from sim.inputs.tables import Layout, Records, Source, frame_records, read_table

SECTION = "import"
SIDES = ("speaker", "listener")
YES = ("true", "t", "yes", "y", "1", "1.0", "success", "correct")
NO = ("false", "f", "no", "n", "0", "0.0", "failure", "incorrect")


def read_games(
    table: str | Path | pl.DataFrame,
    layout: Layout,
    columns: Mapping[str, str],
    scripted: Sequence[str],
) -> tuple[pl.DataFrame, list[str]]:
    """Return the games in order, and notices. `columns` has the table's name for each of ours.

    The frame also has `speaker_scripted` and `listener_scripted`. Missing answers are null.
    """
    if isinstance(table, pl.DataFrame):
        records = frame_records(table, Source("The table", SECTION, layout))
    elif isinstance(table, str | Path):
        records = read_table(Path(table).expanduser(), layout, section=SECTION)
    else:
        raise InputError(f"Give the games as a path or a polars frame, not {type(table).__name__}.")
    source, known = records.source, records.cells.columns
    for role, name in columns.items():
        if name not in known:
            raise InputError(f"{role}: {source} has no column {name!r}. {suggest(name, known)}")
        if list(columns.values()).count(name) > 1:
            raise InputError(f"{role}: the column {name!r} is given twice. Each has one use.")
    games = pl.DataFrame({role: _column(records, role, name) for role, name in columns.items()})
    games = _without_decimals(_without_decimals(games, SIDES), ("word", "reply"))
    games = games.with_columns(_scripted(records, games, scripted))
    answers = pl.col("^(word|reply)$")
    # A log of an experiment may end with a game for which no partner was found.
    void = games.select(
        pl.all_horizontal(answers.is_null()) & pl.any_horizontal(pl.col(SIDES).is_null())
    ).to_series()
    fix = "Fill it in, drop the row, or if the cell is a name leave it out of `missing`."
    for role in (*SIDES, "group", "time"):
        if role in columns:
            records.refuse(games[role].is_null() & ~void, f"{columns[role]!r} is missing. {fix}")
    alone = (games["speaker"] == games["listener"]) & ~void
    records.refuse(alone, "the speaker is also the listener. A game needs two players.")
    if not games.select(answers.count()).sum_horizontal().item():
        raise InputError(f"{source} has no answers: all of them are missing.")
    source.left_out("no partner and no answer", records.lines[void.to_numpy()])
    games = games.filter(~void)
    return games.sort("time", maintain_order=True) if "time" in columns else games, source.notices


def _column(records: Records, role: str, name: str) -> pl.Series:
    if role == "time":
        return records.numbers(name)
    if role == "success":
        return _flags(records, name)
    cells = records.as_text(name).replace(list(set(records.source.layout.missing)), None)
    if role in ("word", "reply") and "missing" not in records.source.layout.model_fields_set:
        unclear = cells.str.to_lowercase().is_in(["na", "n/a"])
        cell = cells.filter(unclear).first()
        fix = for_caller(
            f"missing=[{cell!r}], or if it is a word missing=[].",
            f'--missing {cell!s}, or if it is a word --missing "".',
        )
        records.refuse(unclear, f"could be a word or a missing answer. Give {fix}", cells)
    return cells


def _without_decimals(games: pl.DataFrame, roles: Sequence[str]) -> pl.DataFrame:
    """Read `1.0` as `1` where these columns have both, as pandas writes a column with gaps."""
    names = [role for role in roles if role in games]
    cells = pl.concat(games[name] for name in names).unique()
    whole = cells.filter(cells.str.contains(r"^-?\d+$"))
    return games.with_columns(pl.col(names).replace({f"{cell}.0": cell for cell in whole}))


def _flags(records: Records, name: str) -> pl.Series:
    cells = records.text(name).str.to_lowercase()
    records.refuse(~cells.is_in(YES + NO), f"{name!r} must be true or false, yes or no, 1 or 0.")
    return cells.is_in(YES)


def _scripted(records: Records, games: pl.DataFrame, names: Sequence[str]) -> list[pl.Series]:
    """Whether each side is scripted, from two columns of flags or from players' labels."""
    known = records.cells.columns
    if len(names) == len(SIDES) and set(names) <= set(known):
        marks = [_flags(records, name) for name in names]
    else:
        players = pl.concat(games[side] for side in SIDES).drop_nulls().unique(maintain_order=True)
        if strangers := [name for name in names if name not in players]:
            raise InputError(
                f"scripted: no player is called {strangers[0]!r}. Give players' labels, or two "
                "columns that mark the speaker and the listener. "
                + suggest(strangers[0], [n for n in (*known, *players) if n != strangers[0]])
            )
        marks = [games[side].is_in(list(names)) for side in SIDES]
    return [mark.alias(f"{side}_scripted") for side, mark in zip(SIDES, marks, strict=True)]
