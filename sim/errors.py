"""Errors that name a cause in the user's input, and so need no traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A setting, file or folder cannot be used. The message names the cause and the fix."""


def suggest(name: str, known: Iterable[str]) -> str:
    """Say which known name was probably meant, or else list them."""
    names = list(known)
    by_case = {known.lower(): known for known in names}
    if close := get_close_matches(name.lower(), by_case, n=1):
        return f"Did you mean {by_case[close[0]]!r}?"
    shown = ", ".join(names[:30]) + (", ..." if len(names) > 30 else "")
    return f"Choose from: {shown}." if names else "There are none."
