"""`import`: a table of recorded games becomes a folder of results."""

from pathlib import Path
from typing import Annotated, Any

import typer

import sim
from scenarios.commands import choosing
from scenarios.commands.terminal import say

LAYOUT = ("separator", "decimal", "header", "skip", "comments", "sheet", "member", "encoding")
SETTABLE = (*LAYOUT, "window", "inventory_window")


def _column(help: str) -> Any:
    return typer.Option(metavar="COLUMN", help=help)


def import_games(
    table: Annotated[Path, typer.Argument(metavar="FILE", help="A row for each game.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder for the results.")],
    speaker: Annotated[str, _column("The first player.")] = "speaker",
    listener: Annotated[str, _column("The second player.")] = "listener",
    word: Annotated[str, _column("The speaker's answer.")] = "word",
    reply: Annotated[str | None, _column("The listener's answer.")] = None,
    group: Annotated[str | None, _column("Each of its values becomes a run.")] = None,
    success: Annotated[str | None, _column("Whether the game succeeded.")] = None,
    time: Annotated[str | None, _column("Numbers that order the games.")] = None,
    scripted: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="A scripted player. Or give it twice, for the columns that mark both players.",
        ),
    ] = None,
    missing: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="A cell that stands for no answer.")
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help=f"One of: {', '.join(SETTABLE)}."),
    ] = None,
) -> None:
    """Turn a table of recorded games into results, and write their report."""
    changes = {key.removeprefix("import."): v for key, v in choosing.changes(settings).items()}
    if unknown := changes.keys() - set(SETTABLE):
        raise sim.InputError(f"--set takes {', '.join(SETTABLE)}, and not {min(unknown)!r}.")
    results = sim.import_games(
        table,
        out,
        speaker=speaker,
        listener=listener,
        word=word,
        reply=reply,
        group=group,
        success=success,
        time=time,
        scripted=scripted or (),
        missing=missing,
        **changes,
    )
    for notice in results.notices()["notice"].unique(maintain_order=True):
        say(notice)
    runs = results.table()
    games, players = runs["games"].sum(), runs["agents"].sum()
    say(f"Imported games: {games:,}; players: {players:,}; groups: {runs.height:,}.")
    say(f"Report: {results.folder / 'report.html'}")
