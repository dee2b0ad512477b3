"""The commands that play: single runs, sweeps and reproductions."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, Literal

import typer

import sim
from scenarios.commands import arguments
from scenarios.commands.arguments import REQUIRED, RUN, SCRIPT, SEED, SETTINGS, SWEEP, option
from scenarios.commands.closing import UNNAMED, show_run, show_sweep
from scenarios.commands.terminal import command, say, show_table, watching

SCENARIO_HELP = "A name from `koinesim list`, a .toml file, or a .py file that defines `scenario`."
OUT = option("DIR", "The folder. Runs that it already holds are kept.", REQUIRED)
JOBS = option("N", "Processes to use. By default, one for each core.")
SCHEDULER = option("ADDRESS", "Run on this dask scheduler's workers.")


def run(
    scenario: str = typer.Argument("shapes", help=SCENARIO_HELP),
    out: Path | None = option("DIR", "By default, a new folder under runs/."),
    seed: int | None = SEED,
    settings: list[str] | None = SETTINGS,
) -> None:
    """Play a scenario, and write its log and report."""
    chosen = arguments.chosen(scenario, arguments.changes(settings, seed))
    _play(chosen, partial(sim.run, chosen, out))


def resume(
    folder: Path = RUN,
    script: Path | None = SCRIPT,
    games: str | None = option("N", "Extend the run to this many games in all."),
    duration: float | None = option("TIME", "Extend the run to this time."),
) -> None:
    """Continue a run that was stopped, or extend one."""
    scenario = arguments.stored(folder, script)
    length = None if games is None else sim.parse_setting(f"games={games}")[1]
    _play(scenario, partial(sim.resume, folder, scenario, games=length, duration=duration))


def fork(
    folder: Path = RUN,
    out: Path = option("DIR", "A new folder for the fork.", REQUIRED),
    script: Path | None = SCRIPT,
    seed: int | None = option("N", "A seed for future draws."),
    settings: list[str] | None = SETTINGS,
) -> None:
    """Continue a run in a new folder, with other settings."""
    scenario, changes = arguments.stored(folder, script), arguments.changes(settings, seed)
    _play(scenario, partial(sim.fork, folder, out, changes, scenario=scenario))


def replay(
    folder: Path = SWEEP,
    out: Path = option("DIR", "A new folder for the run.", REQUIRED),
    script: Path | None = SCRIPT,
    seed: int | None = SEED,
    where: list[str] | None = option("KEY=VALUE", "The run's condition, or a value in its row."),
) -> None:
    """Play one run of a sweep again, into a whole run folder."""
    row = sim.Results(folder).one(arguments.changes(where, seed))
    scenario = arguments.chosen(str(script), {}) if script else None
    _play(scenario, partial(sim.replay, row, out, scenario=scenario))


def _play(scenario: "sim.Scenario | None", playing: Callable[..., "sim.Results"]) -> None:
    """Call `playing` with a progress bar, and show its results, or else how to resume."""
    script = [scenario.script] if scenario and scenario.script else []
    with watching(lambda folder: command("resume", folder, *script)) as bar:
        results = playing(progress=bar.of_run)
    show_run(results)


def sweep(
    scenario: str = typer.Argument(help=SCENARIO_HELP),
    out: Path = OUT,
    seeds: int | None = option("N", "Seeds for each condition: 10, or all those of --from."),
    vary: list[str] | None = option("KEY=A,B,C", "Values to try. Several settings are crossed."),
    condition: list[str] | None = option(
        "NAME[:KEY=VALUE]", "A named condition. Repeat the name to change several settings."
    ),
    design: Path | None = option("FILE", "A table of settings, with a condition in each row."),
    sample: list[str] | None = option(
        "KEY=LOW..HIGH[..log]", "Draw a design from ranges, or from KEY=A,B,C."
    ),
    points: int = option("N", "Points for --sample to draw.", 64),
    method: Literal["sobol", "latin"] = option(None, "How --sample draws them.", "sobol"),
    keep: Literal["all", "curves", "summary"] = option(None, "What is stored of each run.", "all"),
    settings: list[str] | None = SETTINGS,
    start_from: Path | None = option(
        "DIR", "Fork each seed from its run in this sweep.", name="--from"
    ),
    jobs: int | None = JOBS,
    scheduler: str | None = SCHEDULER,
    patience: float = option("SECONDS", "How long the scheduler may lack workers.", 120),
    mix_versions: bool = option(
        None, "Pool runs of different koinesim versions.", False, name="--mix-versions"
    ),
) -> None:
    """Run conditions and values over several seeds."""
    changes, conditions = arguments.changes(settings), _conditions(condition or [])
    varied = arguments.once_each(map(sim.parse_variation, vary or []))
    ranges = arguments.once_each(map(_range, sample or []))
    if ranges and design:
        raise sim.InputError("Give --design or --sample, not both.")
    # The scenario's own kind may lack these settings, so they wait for the varied kinds.
    parts = tuple(key.removesuffix("kind") for key in varied | ranges if key.endswith(".kind"))
    later = {k: changes.pop(k) for k in list(changes) if k.startswith(parts) and k not in varied}
    if later:
        conditions = {name: later | own for name, own in (conditions or {UNNAMED: {}}).items()}
    try:
        with watching() as bar:
            results = sim.sweep(
                arguments.chosen(scenario, changes),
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


def _range(text: str) -> tuple[str, Any]:
    """Read `KEY=LOW..HIGH`, perhaps with `..log`, or else choices as `--vary` has them."""
    key, values = sim.parse_variation(text)
    if len(values) > 1:
        return key, values
    if ".." not in text:
        raise sim.InputError(f"--sample {text}: give a range, as in learner.beta=0.2..1")
    return key, tuple(sim.parse_setting(f"{key}={end}")[1] for end in str(values[0]).split(".."))


def _conditions(texts: list[str]) -> dict[str, dict[str, Any]]:
    grouped: dict[str, list[str]] = {}
    for text in texts:
        name, colon, setting = text.partition(":")
        if "=" in name:
            raise sim.InputError(
                f"--condition {text}: start with a name, as in lossy:channel.loss=0.1"
            )
        grouped.setdefault(name.strip(), []).extend([setting] if colon else [])
    return {name: arguments.changes(settings) for name, settings in grouped.items()}


def reproduce(
    paper: str = typer.Argument(help="conventions, grounded, models, multilingual or naming."),
    out: Path = OUT,
    seeds: int | None = option("N", "Use this many seeds, to save time.", least=1),
    games: int | None = option("N", "Play this many games, to save time.", least=1),
    only: list[str] | None = option("A,B", "Run only these parts."),
    jobs: int | None = JOBS,
    scheduler: str | None = SCHEDULER,
) -> None:
    """Run a paper's experiments, and compare the results."""
    from scenarios.reproductions import Options

    if paper not in (known := arguments.reproductions()):
        listed = ", ".join(known)
        raise sim.InputError(f"There is no reproduction {paper!r}. Choose from: {listed}.")
    sim.refuse_links(out)
    module = import_module(f"scenarios.reproductions.{paper}")
    parts = tuple(part.strip() for listed in only or [] for part in listed.split(","))
    with watching() as bar:
        options = Options(seeds, games, parts, jobs, scheduler, bar.of_sweep)
        reproduction = module.reproduce(out, options)
    for title, table in reproduction.tables.items():
        show_table(table.columns, table.rows(), title)
    say(f"\nReport: {reproduction.report}")
