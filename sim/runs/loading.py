"""Scenarios from TOML files and scripts, and settings from the command line."""

import re
import runpy
import sys
import tomllib
import traceback
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from sim.errors import InputError
from sim.scenario import Scenario
from sim.settings.base import explain_invalid, leaves

BACKSLASH = "Write paths with forward slashes, as in data/wine.csv: they work on Windows too."
ONE_VALUE = re.compile(r""""(?:\\.|[^"\\])*"|(?<!\w)'[^']*'|.""", re.DOTALL)


def load_scenario(path: str | Path) -> Scenario:
    """Read a scenario from a file.

    Args:
        path: A `.toml` file of settings, whose paths are relative to it, or a `.py` script that
            defines `scenario` at its top level. A script is run, but for its `__main__` part.

    Example:
        run(load_scenario("study.toml"), "runs/study")
    """
    file = Path(path).expanduser()
    if not file.is_file():
        raise InputError(f"There is no scenario file {file}. Check the path.")
    match file.suffix.lower():
        case ".toml":
            return _from_toml(file)
        case ".py":
            return _from_script(file.absolute())
    raise InputError(
        f"{file} is not a scenario: its name must end in .toml or .py. A table goes in world.path, "
        "with world.kind=table, and a network in topology.path, with topology.kind=file."
    )


def _from_toml(file: Path) -> Scenario:
    try:
        settings = tomllib.loads(text := file.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise InputError(f"{file} is not UTF-8 text. Save it with the encoding UTF-8.") from error
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{file} is not valid TOML: {error}.{_hint(text, error)}") from error
    if not settings:
        raise InputError(
            f"{file} holds no settings. Write the scenario in it, or name a built-in one from "
            "`koinesim list`."
        )
    for key, value in leaves(settings):
        if not (key.endswith("path") and isinstance(value, str)):
            continue
        # "data\table.csv" is valid TOML, and holds a tab.
        slashed = "\\" in value and not (file.parent / value).exists()
        if slashed or re.search(r"[\b\t\n\f\r]", value):
            raise InputError(f"{file}: {key} has a backslash. {BACKSLASH}")
    try:
        return Scenario.of(settings, base=file.absolute().parent)
    except InputError as error:
        raise InputError(f"{file}: {error}{_headings(settings, error)}") from error


def _headings(settings: dict[str, Any], error: InputError) -> str:
    """Explain the slips that come from TOML's headings, which the scenario cannot see."""
    if isinstance(settings.get("events"), dict):
        return "\nStart each event with [[events]], in double brackets."
    for key in Scenario.model_fields:
        if key not in settings and f"no setting {key!r}" in str(error):
            return f"\nIf you mean the whole run's {key}, move it above the first [heading]."
    return ""


def _hint(text: str, error: tomllib.TOMLDecodeError) -> str:
    """Show the line at fault, and the fix for the slips that editors and habit cause."""
    place = re.search(r"at line (\d+)", str(error))
    line = text.split("\n")[int(place[1]) - 1 if place else -1].strip()
    fixes = {
        r"\\": BACKSLASH,
        "[\u2018\u2019\u201c\u201d]": 'Use straight quotes (") in place of curly ones.',
        "\u00a0": "Replace its non-breaking spaces with plain ones.",
        r"= *-?\d+,\d": "Write numbers as 0.5 and 1_000_000, without commas.",
        r"= *(True|False|TRUE|FALSE)\b": "Write true and false in lower case.",
        r"= *[^\W\d]": "Put text in quotes.",
    }
    fix = next((fix for slip, fix in fixes.items() if re.search(slip, line)), "")
    return f"\n  {line[:200]}\n{fix}".rstrip()


def _from_script(file: Path) -> Scenario:
    # It stays on the path for imports inside functions, and for a sweep's workers.
    if str(file.parent) not in sys.path:
        sys.path.insert(0, str(file.parent))
    try:
        # No module of this name can be imported, so cloudpickle sends its classes whole.
        names = runpy.run_path(str(file), run_name="koinesim_script")
    except (Exception, SystemExit) as error:
        raise _located(error, file) from error
    scenario = names.get("scenario")
    if not isinstance(scenario, Scenario):
        raise InputError(
            f"{file} must define `scenario = Scenario(...)` at its top level, "
            'outside `if __name__ == "__main__":`.'
        )
    return scenario.from_script(file)


def _located(error: BaseException, file: Path) -> InputError:
    """Name the last line of the user's own code that led to the error."""
    places = [
        f"{frame.filename}, line {frame.lineno}"
        for frame in traceback.extract_tb(error.__traceback__)
        if Path(frame.filename).parent == file.parent
    ]
    if isinstance(error, SyntaxError):
        return InputError(f"{error.filename or file}, line {error.lineno}: {error.msg}")
    if isinstance(error, ValidationError):
        cause = explain_invalid(error)
    else:
        cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return InputError(f"{places[-1] if places else file}: {cause}")


def parse_setting(text: str) -> tuple[str, Any]:
    """Read `KEY=VALUE`, as `--set` does. The value is TOML, `none`, or else plain text.

    Example:
        parse_setting("channel.loss=0.1") == ("channel.loss", 0.1)
    """
    key, value = _split(text, "channel.loss=0.1")
    return key, _value(value)


def parse_variation(text: str) -> tuple[str, list[Any]]:
    """Read `KEY=A,B,C`, as `--vary` does. Commas in quotes, brackets or braces separate nothing.

    Example:
        parse_variation("topology.agents=20,40") == ("topology.agents", [20, 40])
    """
    key, listed = _split(text, "channel.loss=0,0.1,0.2")
    values, depth = [""], 0
    for token in ONE_VALUE.findall(listed):
        depth += (token in ("[", "{")) - (token in ("]", "}"))
        if token == "," and depth == 0:
            values.append("")
        else:
            values[-1] += token
    for value in map(str.strip, values):
        if not value:
            raise InputError(f"{text} has an empty value. Remove the stray comma.")
        if re.fullmatch(r"0\d\d", value):
            raise InputError(f"In {text}, commas separate values: write 1000 or 1_000.")
    return key, [_value(value.strip()) for value in values]


def _split(text: str, example: str) -> tuple[str, str]:
    key, _, value = map(str.strip, text.partition("="))
    if not key or not value:
        raise InputError(f"{text!r} needs a setting, = and a value, as in {example}")
    return key, value


def _value(text: str) -> Any:
    if text.lower() in ("true", "false", "none", "null"):
        return {"true": True, "false": False}.get(text.lower())
    if re.fullmatch(r"-?\.\d+", text):
        return float(text)
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError as error:
        if text.startswith("[") and text.endswith("]") and not re.search("[\"'{]", text):
            # The shell took the quotes out of ["a", "b"].
            return [_value(item.strip()) for item in text[1:-1].split(",") if item.strip()]
        if text.startswith(("[", "{")):
            raise InputError(
                f"{text} is not a TOML value. Put the whole argument in single quotes, and text "
                """inside it in double quotes, as in 'topology={kind="ring", agents=20}'."""
            ) from error
        return text
    plain = isinstance(value, int | float | str | list | dict)
    return value if plain and ("#" not in text or text[0] in "\"'[{") else text
