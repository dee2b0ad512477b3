"""`report` and `explain`: the commands that read a folder."""

from pathlib import Path
from typing import Annotated

import typer

from scenarios.commands import choosing
from scenarios.commands.choosing import Script
from scenarios.commands.runs import Folder
from scenarios.commands.terminal import say


def report(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run's or a sweep's folder.")],
) -> None:
    """Write report.html again."""
    from sim.analysis import Results

    say(f"Report: {Results(folder).report()}")


def explain(
    folder: Folder,
    game: Annotated[int, typer.Option(metavar="N", min=0, help="The game's number, from 0.")],
    script: Script = None,
) -> None:
    """Replay a run up to one game, and show that game."""
    import sim

    say(sim.explain(folder, game, choosing.stored(folder, script)))
