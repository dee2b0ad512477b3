"""Deciding a game's outcome from where the listener pointed."""

from learning import UNKNOWN, Outcome

SUCCESS, MISUNDERSTOOD, UNKNOWN_WORD = Outcome.SUCCESS, Outcome.MISUNDERSTOOD, Outcome.UNKNOWN_WORD


def judge(pointing: int, topic: int) -> Outcome:
    """Return the outcome of a game in which the listener pointed to this position."""
    if pointing == topic:
        return SUCCESS
    return UNKNOWN_WORD if pointing == UNKNOWN else MISUNDERSTOOD
