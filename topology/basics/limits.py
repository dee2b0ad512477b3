"""The largest societies that are built. Anything larger is refused before it takes memory."""

MAX_MIXED_AGENTS = 10_000_000
"""Under full mixing, and the most ids that any run gives out."""
MAX_GRAPH_AGENTS = 1_000_000
MAX_EDGES = 10_000_000
MAX_CONTACTS = 50_000_000
MAX_COMMUNITIES = 10_000
"""For topologies that lay out communities themselves."""
FASTEST = 1e12
"""The highest rate of an agent."""
LIGHTEST, HEAVIEST = 1e-100, 1e100
"""The range of weights within which their sums and ratios stay finite."""
WEAKEST, STRONGEST = 2.0**-100, 2.0**100
"""The range of affinities."""
HEAVIEST_SUM = HEAVIEST * MAX_CONTACTS
"""The weight that parallel edges can add up to."""


def refuse_above(count: float, limit: int, things: str, fix: str) -> None:
    """Raise `ValueError` if there would be more than `limit` of these things."""
    if count > limit:
        raise ValueError(f"{round(count):,} {things} are more than the limit of {limit:,}: {fix}")
