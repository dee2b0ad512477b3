"""`run`, `resume`, `fork`, `report` and `explain`: the commands that work on one folder."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

import sim
from scenarios.commands import choosing
from scenarios.commands.choosing import SCENARIO_HELP, Script, Settings
from scenarios.commands.closing import show_run
from scenarios.commands.terminal import command, say

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A run's folder.")]


def run(
    scenario: Annotated[str, typer.Argument(help=SCENARIO_HELP)] = "shapes",
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="By default, a new folder under runs/.")
    ] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="The run's seed.")] = None,
    settings: Settings = None,
) -> None:
    """Play a scenario, and write its log and report."""
    chosen = choosing.chosen(scenario, choosing.changes(settings, seed))
    play(chosen, partial(sim.run, chosen, out))


def resume(
    folder: Folder,
    script: Script = None,
    games: Annotated[
        str | None, typer.Option(metavar="N", help="Extend the run to this many games in all.")
    ] = None,
    duration: Annotated[
        float | None, typer.Option(metavar="TIME", help="Extend the run to this time.")
    ] = None,
) -> None:
    """Continue a run that was stopped, or extend one."""
    scenario = choosing.stored(folder, script)
    length = None if games is None else choosing.game_count(games)
    play(scenario, partial(sim.resume, folder, scenario, games=length, duration=duration))


def fork(
    folder: Folder,
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder for the fork.")],
    script: Script = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="A seed for future draws.")] = None,
    settings: Settings = None,
) -> None:
    """Continue a run in a new folder, with other settings."""
    scenario = choosing.stored(folder, script)
    changes = choosing.changes(settings, seed)
    play(scenario, partial(sim.fork, folder, out, changes, scenario=scenario))


def report(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run's or a sweep's folder.")],
) -> None:
    """Write report.html again."""
    say(f"Report: {sim.Results(folder).report()}")


def explain(
    folder: Folder,
    game: Annotated[int, typer.Option(metavar="N", min=0, help="The game's number, from 0.")],
    script: Script = None,
) -> None:
    """Replay a run up to one game, and show that game."""
    say(sim.explain(folder, game, choosing.stored(folder, script)))


def play(scenario: sim.Scenario | None, playing: Callable[..., sim.Results]) -> None:
    """Call `playing` with a progress bar, and show its results, or else how to resume."""
    from scenarios.commands.progress import watching

    script = [scenario.script] if scenario and scenario.script else []
    with watching(lambda folder: command("resume", folder, *script)) as bar:
        results = playing(progress=bar.of_run)
    show_run(results)
