"""Numbers of games, given outright or per agent so that sizes compare fairly."""

import re
from typing import Annotated

from pydantic import PlainValidator

from sim.errors import InputError

MAX_GAMES = 10**12
PER_AGENT = re.compile(r"\s*(\d+(?:_\d+)*(?:\.\d+)?)\s*(?:per |/)\s*agent\s*")


def _check(count: object) -> int | str:
    match = PER_AGENT.fullmatch(count) if isinstance(count, str) else None
    if match and float(match[1]) <= MAX_GAMES:
        return match[0]
    whole = hasattr(count, "__index__") or (isinstance(count, float) and count.is_integer())
    if whole and not isinstance(count, bool) and 0 <= int(count) <= MAX_GAMES:  # type: ignore[call-overload]
        return int(count)  # type: ignore[call-overload,no-any-return]
    raise InputError(
        f"give a whole number of games from 0 to {MAX_GAMES:,}, or text such as '100 per agent'"
    )


Games = Annotated[int | str, PlainValidator(_check)]


def is_zero(count: object) -> bool:
    """Whether a setting is `0`, `"0 per agent"` or an empty list."""
    return in_games(count, MAX_GAMES) == 0 if isinstance(count, str) else count in (0, ())


def in_games(count: int | str, agents: int) -> int:
    """Turn `5000` or `"100 per agent"` into a number of games."""
    checked = _check(count)
    if isinstance(checked, int):
        return checked
    return round(float(PER_AGENT.sub(r"\1", checked)) * agents)
