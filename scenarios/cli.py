"""The `koinesim` command. `sim` loads its names on first use, so `--help` is quick."""

import atexit
import gc
import io
import sys

import typer

import sim
from scenarios.commands import playing, reading
from scenarios.commands.terminal import complain, showing_warnings

app = typer.Typer(
    help="Simulate populations of agents that evolve a language over a social network.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command()(playing.run)
app.command("list")(reading.list_scenarios)
app.command()(playing.resume)
app.command()(playing.fork)
app.command()(playing.sweep)
app.command()(playing.replay)
app.command()(reading.sensitivity)
app.command("import")(reading.import_games)
app.command()(reading.report)
app.command()(reading.explain)
app.command()(reading.features)
app.command()(reading.measure)
app.command()(playing.reproduce)


def main(arguments: list[str] | None = None) -> None:
    """Exit with 0, or 1 if a run failed, 2 on bad input, and 130 after Ctrl-C."""
    if arguments is None:  # The process is ours.
        # The libraries make a million objects that live to the end. Looking through them for
        # garbage, as they are imported and again on exit, would take a quarter of a short run.
        gc.set_threshold(500_000)
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that the terminal's encoding lacks must not end a run.
        sys.stdout.reconfigure(errors="backslashreplace")
    before = sim.on_command_line.set(True)
    try:
        with showing_warnings():
            app(arguments, prog_name="koinesim")
    except Exception as error:
        from pydantic import ValidationError

        if not isinstance(error, sim.InputError | ValidationError | sim.SweepFailed):
            raise
        cause = sim.explain_invalid(error) if isinstance(error, ValidationError) else error
        complain(f"Error: {cause}")
        sys.exit(1 if isinstance(error, sim.SweepFailed) else 2)
    finally:
        sim.on_command_line.reset(before)
