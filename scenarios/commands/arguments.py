"""The arguments that commands share, and the scenario that they stand for."""

from __future__ import annotations

import re
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

import typer

import sim
from scenarios import builtin

Value = TypeVar("Value")
REQUIRED = ...
"""typer's default for an option that must be given."""


def option(
    metavar: str | None, help: str, default: Any = None, name: str = "", least: int | None = None
) -> Any:
    """An option, which is named after its parameter unless it is given a `name`."""
    return typer.Option(default, *filter(None, [name]), metavar=metavar, help=help, min=least)


RUN = typer.Argument(metavar="DIR", help="A run's folder.")
SWEEP = typer.Argument(metavar="DIR", help="A sweep's folder.")
SCRIPT = typer.Argument(None, help="The run's script, needed only if it has classes of its own.")
SEED = option("N", "The run's seed.")
SETTINGS = option("KEY=VALUE", "Change a setting, as in channel.loss=0.1.", name="--set")


def chosen(name: str, changes: dict[str, Any]) -> sim.Scenario:
    """The built-in scenario or the file of this name, with these changes."""
    spelled = re.sub(r"[_.]", "-", name.lower())
    if spelled in builtin.scripts():
        scenario = builtin.load(spelled)
    elif spelled.endswith(("-py", "-toml")) or Path(name).is_file():
        scenario = sim.load_scenario(name)
    else:
        close = get_close_matches(spelled, builtin.scripts(), n=1)
        guess = f"Did you mean {close[0]!r}? " if close else ""
        raise sim.InputError(
            f"There is no scenario {name!r}. {guess}`koinesim list` shows the built-in ones, "
            "and a file's name must end in .toml or .py."
        )
    return scenario.changed(changes) if changes else scenario


def reproductions() -> dict[str, Path]:
    """The modules that define `reproduce`, found without importing them."""
    modules = sorted((Path(__file__).parents[1] / "reproductions").glob("*.py"))
    return {path.stem: path for path in modules if b"\ndef reproduce(" in path.read_bytes()}


def stored(folder: Path, script: Path | None) -> sim.Scenario | None:
    """A run's own settings, which `--set` may have changed, with the classes of its script."""
    return sim.stored_scenario(folder, code_from=chosen(str(script), {})) if script else None


def changes(settings: list[str] | None, seed: int | None = None) -> dict[str, Any]:
    """What `--set` and `--seed` ask for, by dotted key."""
    seeded = [] if seed is None else [("seed", seed)]
    return once_each([*map(sim.parse_setting, settings or []), *seeded])


def once_each(pairs: Iterable[tuple[str, Value]]) -> dict[str, Value]:
    """Make a dict of the pairs, and refuse a key that is given twice."""
    found: dict[str, Value] = {}
    for key, value in pairs:
        if key in found:
            raise sim.InputError(f"{key} is given twice. Keep one.")
        found[key] = value
    return found
