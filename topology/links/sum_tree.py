"""Binary trees of sums, for drawing among weights that change one at a time.

A tree is an array with one column for each kind of weight. Row 1 is the root, row n has the
children 2n and 2n + 1, and the second half holds the leaves. A sum is always recomputed from
its children, so its bits depend on the leaves alone, and not on how they came about.
"""

from sim.core.arrays import Floats
from sim.core.compiling import called


@called
def set_leaf(tree: Floats, column: int, leaf: int, weight: float) -> bool:
    """Set one weight, and return whether it changed."""
    row = len(tree) // 2 + leaf
    if tree[row, column] == weight:
        return False
    tree[row, column] = weight
    while row > 1:
        row //= 2
        tree[row, column] = tree[2 * row, column] + tree[2 * row + 1, column]
    return True


@called
def descend(tree: Floats, column: int, target: float) -> tuple[int, float]:
    """Return the leaf in which the running sum passes `target`, and how far into it that is."""
    row, leaves = 1, len(tree) // 2
    while row < leaves:
        left = tree[2 * row, column]
        # Rounding may carry the target past the last positive weight.
        right = (target >= left) & (tree[2 * row + 1, column] > 0)
        target -= left * right
        row = 2 * row + int(right)
    return row - leaves, target
