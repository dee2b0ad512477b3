"""Errors that name a cause in the user's input, and so need no traceback, and their wording."""

import json
import shlex
from collections.abc import Iterable, Sequence
from contextvars import ContextVar
from difflib import get_close_matches
from importlib.util import find_spec
from typing import SupportsInt

on_command_line = ContextVar("on_command_line", default=False)
"""Whether the `koinesim` command is the caller, so that errors name its options."""


class InputError(ValueError):
    """A setting, file or folder cannot be used. The message names the cause and the fix."""


def for_caller(in_python: str, in_shell: str) -> str:
    """The one of two wordings that the caller can type."""
    return in_shell if on_command_line.get() else in_python


def argument(name: str, value: bool | int | str | None = None) -> str:
    """Name an argument as the caller types it: `keep="all"` in Python, `--keep all` in a shell."""
    option = f"--{name.replace('_', '-')}"
    if value is None or value is True:
        return for_caller(f"`{name}={value or ''}`", f"`{option}`")
    literal = json.dumps(value, ensure_ascii=False)
    return for_caller(f"`{name}={literal}`", f"`{option} {shlex.quote(str(value))}`")


def suggest(name: str, known: Iterable[str]) -> str:
    """Say which known name was probably meant, or else list them."""
    names = list(known)
    by_case = {known.lower(): known for known in names}
    if close := get_close_matches(name.lower(), by_case, n=1):
        return f"Did you mean {by_case[close[0]]!r}?"
    shown = ", ".join(names[:30]) + (", ..." if len(names) > 30 else "")
    return f"Choose from: {shown}." if names else "There are none."


def listing(names: Sequence[str], most: int = 12) -> str:
    """Join names with commas, and count those beyond the first `most`."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def counted(count: SupportsInt, noun: str) -> str:
    """A count with its noun, such as "1 row" or "1,200 rows"."""
    return f"{int(count):,} {noun}{'s' * (int(count) != 1)}"


def require_extra(extra: str, purpose: str, **libraries: str) -> None:
    """Refuse to go on without the libraries of an extra, each given as `module="its name"`."""
    for module, name in libraries.items():
        if find_spec(module) is None:
            raise InputError(
                f'{purpose} needs {name}. In a clone of koinesim: pip install ".[{extra}]"'
            )
