"""`run`, `resume` and `fork`: the commands that play one run."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from scenarios.commands import choosing
from scenarios.commands.choosing import SCENARIO_HELP, Script, Settings
from scenarios.commands.closing import show_run
from scenarios.commands.terminal import command

if TYPE_CHECKING:
    from sim import Scenario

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
    import sim
    from scenarios.commands.progress import watching

    chosen = choosing.chosen(scenario, choosing.changes(settings, seed))
    with watching(_resuming(chosen)) as bar:
        results = sim.run(chosen, out, progress=bar.of_run)
    show_run(results)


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
    import sim
    from scenarios.commands.progress import watching

    scenario = choosing.stored(folder, script)
    length = None if games is None else choosing.game_count(games)
    with watching(_resuming(scenario)) as bar:
        results = sim.resume(folder, scenario, games=length, duration=duration, progress=bar.of_run)
    show_run(results)


def fork(
    folder: Folder,
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder for the fork.")],
    script: Script = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="A seed for future draws.")] = None,
    settings: Settings = None,
) -> None:
    """Continue a run in a new folder, with other settings."""
    import sim
    from scenarios.commands.progress import watching

    scenario = choosing.stored(folder, script)
    changes = choosing.changes(settings, seed)
    with watching(_resuming(scenario)) as bar:
        results = sim.fork(folder, out, changes, scenario=scenario, progress=bar.of_run)
    show_run(results)


def _resuming(scenario: Scenario | None) -> Callable[[Path], str]:
    script = [scenario.script] if scenario and scenario.script else []
    return lambda folder: command("resume", folder, *script)
