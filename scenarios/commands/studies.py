"""`sweep`, `replay`, `sensitivity` and `reproduce`: the commands for many runs."""

import sys
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import sim
from scenarios.commands import choosing
from scenarios.commands.choosing import SCENARIO_HELP, Script, Settings
from scenarios.commands.closing import UNNAMED, show_sweep
from scenarios.commands.runs import play
from scenarios.commands.terminal import command, say, show_table

Out = Annotated[
    Path, typer.Option(metavar="DIR", help="The folder. Runs that it already holds are kept.")
]
Sweep = Annotated[Path, typer.Argument(metavar="DIR", help="A sweep's folder.")]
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
    design: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A table of settings, with a condition in each row."),
    ] = None,
    sample: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY=LOW..HIGH[..log]", help="Draw a design from ranges, or from KEY=A,B,C."
        ),
    ] = None,
    points: Annotated[int, typer.Option(metavar="N", help="Points for --sample to draw.")] = 64,
    method: Annotated[
        Literal["sobol", "latin"], typer.Option(help="How --sample draws them.")
    ] = "sobol",
    keep: Annotated[
        Literal["all", "curves", "summary"], typer.Option(help="What is stored of each run.")
    ] = "all",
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
    ranges = choosing.once_each(map(_range, sample or []))
    if ranges and design:
        raise sim.InputError("Give --design or --sample, not both.")
    # The scenario's own kind may lack these settings, so they wait for the varied kinds.
    parts = tuple(key.removesuffix("kind") for key in varied | ranges if key.endswith(".kind"))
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
                design=sim.sample_settings(ranges, points, method=method) if ranges else design,
                keep=keep,
                start_from=start_from,
                jobs=jobs,
                scheduler=scheduler,
                patience=patience,
                mix_versions=mix_versions,
                progress=bar.of_sweep,
            )
    except sim.SweepFailed as failure:
        if failure.failed < failure.total:
            show_sweep(failure.results)
        raise
    show_sweep(results)


def replay(
    folder: Sweep,
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder for the run.")],
    script: Script = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="The run's seed.")] = None,
    where: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="The run's condition, or a value in its row."),
    ] = None,
) -> None:
    """Play one run of a sweep again, into a whole run folder."""
    row = sim.Results(folder).one(choosing.changes(where, seed))
    scenario = choosing.chosen(str(script), {}) if script else None
    play(scenario, partial(sim.replay, row, out, scenario=scenario))


def sensitivity(
    folder: Sweep,
    metric: Annotated[str, typer.Argument(help="A column of the table, as in train.success.")],
) -> None:
    """Show how much of a metric's variance each varied setting explains."""
    table = sim.Results(folder).sensitivity(metric)
    show_table(table.columns, table.rows(), f"Sobol indices of {metric}, with 95% intervals")


def reproduce(
    paper: Annotated[
        str, typer.Argument(help="conventions, grounded, models, multilingual or naming.")
    ],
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


def _range(text: str) -> tuple[str, Any]:
    """Read `KEY=LOW..HIGH`, perhaps with `..log`, or else choices as `--vary` has them."""
    key, values = sim.parse_variation(text)
    if len(values) > 1:
        return key, values
    if ".." not in text:
        raise sim.InputError(f"--sample {text}: give a range, as in learner.beta=0.2..1")
    ends = str(values[0]).split("..")
    return key, tuple(sim.parse_setting(f"{key}={end}")[1] for end in ends)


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
