"""`sweep` and `reproduce`: the commands that play many runs."""

import sys
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer

import sim
from scenarios.commands import choosing
from scenarios.commands.choosing import SCENARIO_HELP, Settings
from scenarios.commands.closing import UNNAMED, show_sweep
from scenarios.commands.terminal import command, say, show_table

Out = Annotated[
    Path, typer.Option(metavar="DIR", help="The folder. Runs that it already holds are kept.")
]
Jobs = Annotated[
    int | None, typer.Option(metavar="N", help="Processes to use. By default, one for each core.")
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on this dask scheduler's workers.")
]


def sweep(
    scenario: Annotated[str, typer.Argument(help=SCENARIO_HELP)],
    out: Out,
    seeds: Annotated[
        int | None,
        typer.Option(metavar="N", help="Seeds for each condition: 10, or all those of --from."),
    ] = None,
    vary: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=A,B,C", help="Values to try. Several settings are crossed."),
    ] = None,
    condition: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME[:KEY=VALUE]",
            help="A named condition. Repeat the name to change several settings.",
        ),
    ] = None,
    settings: Settings = None,
    start_from: Annotated[
        Path | None,
        typer.Option("--from", metavar="DIR", help="Fork each seed from its run in this sweep."),
    ] = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    patience: Annotated[
        float, typer.Option(metavar="SECONDS", help="How long the scheduler may lack workers.")
    ] = 120,
    mix_versions: Annotated[
        bool, typer.Option("--mix-versions", help="Pool runs of different koinesim versions.")
    ] = False,
) -> None:
    """Run conditions and values over several seeds."""
    from scenarios.commands.progress import watching

    changes = choosing.changes(settings)
    varied = choosing.once_each(map(sim.parse_variation, vary or []))
    conditions = _conditions(condition or [])
    # The scenario's own kind may lack these settings, so they wait for the varied kinds.
    parts = tuple(key.removesuffix("kind") for key in varied if key.endswith(".kind"))
    later = {k: changes.pop(k) for k in list(changes) if k.startswith(parts) and k not in varied}
    if later:
        conditions = {name: later | own for name, own in (conditions or {UNNAMED: {}}).items()}
    chosen = choosing.chosen(scenario, changes)
    try:
        with watching(_same_command) as bar:
            results = sim.sweep(
                chosen,
                out,
                seeds=seeds,
                vary=varied,
                conditions=conditions,
                start_from=start_from,
                jobs=jobs,
                scheduler=scheduler,
                patience=patience,
                mix_versions=mix_versions,
                progress=bar.of_sweep,
            )
    except sim.SweepFailed as failure:
        if len(failure.failures) < failure.total:
            show_sweep(failure.results)
        raise
    show_sweep(results)


def reproduce(
    paper: Annotated[str, typer.Argument(help="grounded, multilingual or naming.")],
    out: Out,
    seeds: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Use this many seeds, to save time.")
    ] = None,
    games: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Play this many games, to save time.")
    ] = None,
    only: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="Run only these parts.")
    ] = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Run a paper's experiments, and compare the results."""
    from scenarios.commands.progress import watching
    from scenarios.reproductions import Options

    known = choosing.reproductions()
    if paper not in known:
        raise sim.InputError(
            f"There is no reproduction {paper!r}. Choose from: {', '.join(known)}."
        )
    sim.refuse_links(out)
    module = import_module(f"scenarios.reproductions.{paper}")
    parts = tuple(part.strip() for listed in only or [] for part in listed.split(","))
    with watching(_same_command) as bar:
        options = Options(seeds, games, parts, jobs, scheduler, bar.of_sweep)
        reproduction = module.reproduce(out, options)
    for title, table in reproduction.tables.items():
        show_table(table.columns, table.rows(), title)
    say(f"\nReport: {reproduction.report}")


def _conditions(texts: list[str]) -> dict[str, dict[str, Any]]:

    grouped: dict[str, list[str]] = {}
    for text in texts:
        name, colon, setting = text.partition(":")
        if "=" in name:
            raise sim.InputError(
                f"--condition {text}: start with a name, as in lossy:channel.loss=0.1"
            )
        grouped.setdefault(name.strip(), []).extend([setting] if colon else [])
    return {name: choosing.changes(settings) for name, settings in grouped.items()}


def _same_command(folder: Path) -> str:
    return command(*sys.argv[1:])
