"""How the pages write numbers, shares and lists."""

from collections.abc import Sequence

NEARLY_ONE = 0.9999
"""What a number just short of 1 is shown as, since it may be a share."""


def cell(value: object, column: str = "") -> str:
    """A value as a table shows it. A number has four digits, or all of its whole ones."""
    if value is None:
        return "–"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        value = NEARLY_ONE if NEARLY_ONE < round(value, 9) < 1 else value
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    if isinstance(value, list):
        return ", ".join(cell(one, column) for one in value)
    return f"{value:,}" if isinstance(value, int) and column != "seed" else str(value)


def percent(share: float, decimals: int = 0) -> str:
    """A share, with more decimals where these would round it to none or to all."""
    while 0 < round(share, 9) < 1 and round(100 * share, decimals) in (0, 100):
        decimals += 1
    return f"{share:.{decimals}%}"


def listing(names: Sequence[str], most: int = 8) -> str:
    """Such as "a, b and c", or "a, b and 5 more"."""
    *first, last = names if len(names) <= most else [*names[:most], f"{len(names) - most:,} more"]
    return f"{', '.join(first)} and {last}" if first else last
